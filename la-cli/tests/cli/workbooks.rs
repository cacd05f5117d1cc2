//! `.xlsx` workbooks, put together from the format's XML.

use std::io::{Cursor, Write};

use zip::CompressionMethod::{self, Deflated, Stored};
use zip::write::{SimpleFileOptions, ZipWriter};

use crate::sandbox::{Outcome, Sandbox};
use crate::tables::assert_parameters;

/// The XML of rows of cells, which `|` parts. A cell is XML from its attributes on, a number, or else text.
fn rows(lines: &[&str]) -> String {
    let cell = |cell: &str| match cell {
        "" => "<c/>".to_owned(),
        _ if cell.contains('>') => format!("<c {cell}</c>"),
        _ if cell.parse::<f64>().is_ok() => format!("<c><v>{cell}</v></c>"),
        _ => format!("<c t='inlineStr'><is><t>{cell}</t></is></c>"),
    };
    let rows = lines.iter().map(|line| format!("<row>{}</row>", line.split('|').map(cell).collect::<String>()));
    format!("<sheetData>{}</sheetData>", rows.collect::<String>())
}

/// Named sheets. Style 1 is a date, 2 a time of day and 3 a duration. The one shared text is 32,000 letters long.
fn workbook(sheets: &[(&str, &str)], method: CompressionMethod) -> Vec<u8> {
    let link = |id: &str, kind: &str, target: &str| {
        let kind = format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        format!("<Relationship Id='{id}' Type='{kind}' Target='{target}'/>")
    };
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, root: &str, contents: &str| {
        archive.start_file(name, SimpleFileOptions::default().compression_method(method)).unwrap();
        archive.write_all(format!("<{root}>{contents}</{root}>").as_bytes()).unwrap();
    };
    let (mut list, mut links) = (String::new(), String::new());
    for (name, contents) in sheets {
        list += &format!("<sheet name='{name}' r:id='{name}'/>");
        links += &link(name, "worksheet", &format!("worksheets/{name}.xml"));
        add(&format!("xl/worksheets/{name}.xml"), "worksheet", contents);
    }
    add("_rels/.rels", "Relationships", &link("book", "officeDocument", "xl/workbook.xml"));
    add("xl/_rels/workbook.xml.rels", "Relationships", &links);
    add("xl/workbook.xml", "workbook", &format!("<sheets>{list}</sheets>"));
    let styles = [0, 22, 21, 46].map(|format| format!("<xf numFmtId='{format}'/>")).concat();
    add("xl/styles.xml", "styleSheet", &format!("<cellXfs>{styles}</cellXfs>"));
    add("xl/sharedStrings.xml", "sst", &format!("<si><t>{}</t></si>", "a".repeat(32_000)));
    archive.finish().unwrap().into_inner()
}

fn fit(file: &[u8], arguments: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("b.xlsx", file);
    sandbox.run(&format!("fit --model 'y = a + b*x' --start a=0,b=0 --json --data b.xlsx{arguments}"))
}

fn fit_sheet(contents: &str) -> Outcome {
    fit(&workbook(&[("Data", contents)], Deflated), "")
}

#[test]
fn the_table_is_found_among_titles_and_other_sheets() {
    let notes = rows(&["Read me", "x is the dose"]);
    let first = rows(&[
        "Plate 7",
        "",
        "|x|y",
        "|0|1.234",
        "|0,5|2.234||a side note",
        "|1|><f>C5+1</f><v>3.234</v>",
        "|2|t='e'><v>#N/A</v>",
    ]);
    let second = rows(&["x|y", "0|5", "1|8"]);
    let file = workbook(&[("Notes", &notes), ("First", &first), ("Second", &second)], Deflated);
    let outcome =
        fit(&file, "").says("the sheet `First` is read, and not `Second`").says("b.xlsx:First: skipped 1 row");
    assert_parameters(outcome.says("(line 7)"), &[1.234, 2.0]);
    assert_parameters(fit(&file, ":Second"), &[5.0, 3.0]);
    fit(&file, ":Third").refused("it holds `Notes`, `First`, `Second`");
    fit(&file, ":Second --plot b.xlsx").refused("would be replaced");
}

#[test]
fn cells_of_dates_and_times_are_read_as_their_text_is() {
    let dates = rows(&["x|y", "s='1'><v>44247</v>|1", "s='1'><v>44248.5</v>|4", "2021-02-22|5"]);
    assert_parameters(fit_sheet(&dates).says("days since 2021-02-20"), &[1.0, 2.0]);
    let times = rows(&["x|y", "s='2'><v>0.25</v>|13", "s='2'><v>0.5</v>|25", "s='3'><v>1.5</v>|73"]);
    assert_parameters(fit_sheet(&times).says("hours since 0:00"), &[1.0, 2.0]);

    // A clock's format shows 36 hours as 12:00:00, and hides the date of a whole timestamp.
    for long in [["s='2'><v>0.5</v>|25", "s='2'><v>1</v>|49"], ["s='2'><v>1.5</v>|73", "s='2'><v>70</v>|3361"]] {
        assert_parameters(fit_sheet(&rows(&["x|y", long[0], long[1]])).says("hours since 0:00"), &[1.0, 2.0]);
    }
    let stamps = rows(&["x|y", "s='2'><v>44247.75</v>|1", "s='2'><v>44248.25</v>|2"]);
    assert_parameters(fit_sheet(&stamps).says("days since 2021-02-20 18:00"), &[1.0, 2.0]);
    let old = rows(&["x|y", "s='1'><v>367</v>|1", "s='1'><v>368</v>|3"]);
    assert_parameters(fit_sheet(&old).says("days since 1901-01-01"), &[1.0, 2.0]);
}

#[test]
fn a_merged_label_counts_in_each_of_its_rows() {
    let merged = "<mergeCells><mergeCell ref='A2:A3'/><mergeCell ref='A4:A5'/></mergeCells>";
    let sheet = rows(&["well|x|y", "7|0|1", "|1|3", "B|0|1", "|1|2", "|2|9"]) + merged;
    let outcome = fit(&workbook(&[("Data", &sheet)], Deflated), " --by well").says("skipped 1 row");
    assert_eq!(outcome.json()["fits"][0]["group"], "7");
    assert_parameters(outcome, &[1.0, 2.0]);
}

#[test]
fn ode_takes_its_parameters_from_a_workbook() {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", "times = [0]\n[states]\ny = { start = 0, rate = 0 }");
    sandbox.write("p.xlsx", workbook(&[("Data", &rows(&["id|y", "1|0.1", "2|1e-30"]))], Deflated));
    sandbox.run("ode --model m.toml --parameters p.xlsx --out o").exits(0);
    assert_eq!(sandbox.array("o/y.npy").1, [0.1, 1e-30]);
}

#[test]
fn what_cannot_be_trusted_is_refused() {
    fit_sheet(&rows(&["x|y", "1|t='e'><v>#DIV/0!</v>"])).refused("b.xlsx:Data: line 2, column `y`: `#DIV/0!`");
    fit_sheet(&rows(&["x|y", "1|><f>A2</f>"])).refused("a formula that was saved without");
    fit_sheet(&rows(&[])).refused("holds no sheet with rows");
    let mut file = workbook(&[("Data", &rows(&["x|y", "1|777", "2|3"]))], Stored);
    for len in [4, 100, file.len() - 1] {
        fit(&file[..len], "").refused("b.xlsx: is truncated");
    }
    let digit = file.windows(5).position(|bytes| bytes == b">777<").unwrap() + 1;
    file[digit] = b'8';
    fit(&file, "").refused("the workbook is damaged");
}

#[test]
fn a_small_file_cannot_claim_much_memory() {
    let corner = "<sheetData><row><c r='A1'><v>1</v></c></row><row><c r='XFD1048576'><v>1</v></c></row></sheetData>";
    fit_sheet(&format!("<dimension ref='A1:XFD1048576'/>{corner}")).refused("`y` is neither");
    fit_sheet(&" ".repeat(17 << 20)).refused("past the limit of 16777216");
    fit_sheet(&rows(&[&["t='s'><v>0</v>"; 9000].join("|")])).refused("256 MiB of text");
    let far: String = (1..3000).map(|row| format!("<row><c r='XFD{row}'><v>1</v></c></row>")).collect();
    fit_sheet(&format!("<sheetData>{far}</sheetData>")).refused("at most 33554432 cells");
}
