use proptest::prelude::*;

use super::date::DateOrder;
use super::*;
use crate::fuzz;

fn parse(bytes: &[u8]) -> Result<Sheet> {
    Sheet::from_text("f.csv".to_owned(), bytes, &["x", "sigma_y"], SheetFlags::default())
}

fn numbers(bytes: &[u8], name: &str) -> Result<Vec<f64>> {
    let sheet = parse(bytes)?;
    sheet.numbers(sheet.column(name)?)
}

#[test]
fn every_way_of_saving_gives_the_same_numbers() {
    let clean = "x,sigma_y\n1.5,-2\n1000,0.25\n";
    let texts = [
        clean,
        "x;sigma_y\r\n1,5;-2\r\n1.000;0,25\r\n",
        "\u{feff}x\tsigma_y\r1,5\t\u{2212}2\r1 000\t2,5E-1",
        "sep=;\nFit of x, again;\n\"an open title\n;\n X ; Sigma Y ;\n\n1,5;-2;\n;;\n1000;,25;\n\u{1a}",
        "x, \"sigma_y\"\n1.5, \"-2\"\n\"1,000.0\", 0.25\n",
        "Plot of x and sigma_y\n\n# x   sigma_y\n 1.5  -2\n 1D3  .25\n",
        "# x (s),SIGMA-Y [m]\n1.5,-2\n# a remark\n# x (s),SIGMA-Y [m]\n1e3,0.25\n",
        "id,x,sigma_y\na,1.5,-2\nb,1000,0.25\nTotal:,1001.5,-1.75\nMEAN,500.75,-0.875\n",
        "id,x,sigma_y\nsum,1.5,-2\nsum,1\u{a0}000,0.25\n",
        "x,sigma_y,id\n[s],(mg/L),-\n1.5,-2\n1000,0.25\n",
        "```csv\nx,sigma_y\n1.5,-2\n1000,0.25\n```\n",
        "note|sigma_y|x\n\"a\nb\"|-2|1.5\n|0.25|1'000\n",
    ];
    let mut files: Vec<Vec<u8>> = texts.iter().map(|text| text.as_bytes().to_vec()).collect();
    for text in [clean.to_owned(), format!("\u{feff}{clean}")] {
        files.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        files.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
    }
    files.push([b"Gr\xf6\xdfe\n", clean.as_bytes()].concat());
    for file in files {
        let shown = String::from_utf8_lossy(&file);
        assert_eq!(numbers(&file, "x").expect(&shown), [1.5, 1000.0], "{shown}");
        assert_eq!(numbers(&file, "sigma_y").expect(&shown), [-2.0, 0.25], "{shown}");
    }
}

#[test]
fn a_short_windows_1252_header_keeps_its_signs() {
    assert_eq!(numbers(b"t,\xb5g\n1,2\n", "µg").unwrap(), [2.0]);
    assert_eq!(numbers(b"\xa3,y\n1,2\n", "£").unwrap(), [1.0]);
}

#[test]
fn three_decimals_follow_the_rest_of_the_file() {
    for (file, expected) in [
        ("x,y\n1.234,2\n", 1.234),
        ("x;y\n1,234;2\n", 1.234),
        ("x\ty\n1,234\t2,5\n", 1.234),
        ("x;y\n1.234;2.5\n", 1.234),
        ("x,y\n\"1,234\",2.5\n", 1234.0),
        ("x\n0,234\n", 0.234),
    ] {
        assert_eq!(numbers(file.as_bytes(), "x").unwrap(), [expected], "{file}");
    }
    let flags = SheetFlags { decimal: Some(DecimalMark::Comma), ..Default::default() };
    let sheet = Sheet::from_text(String::new(), b"x\n1,234\n", &["x"], flags).unwrap();
    assert_eq!(sheet.numbers(0).unwrap(), [1.234]);
}

#[test]
fn what_cannot_be_read_is_named_with_its_line() {
    for (file, cause) in [
        ("x\ty\n1,234\t2\n", "line 2, column `x`: `1,234` could have a decimal mark"),
        ("x;y\n1.234;2\n", "--decimal"),
        ("x;y\n1,5;2\n\n2.5;3\n", "line 4, column `x`: `2.5` has a decimal point"),
        ("t\r\n\r\nx,y\r\n1,2\r\n5%,3\r\n", "line 5, column `x`: `5%` is not a number"),
        ("x,y\n(1.5),(2)\n", "line 2, column `x`: `(1.5)` is not a number"),
        ("x,y\n1,5,2,5\n", "line 2: 4 cells under a header of 2"),
        ("x,y\n1,\"a\n2,b\n", "line 2: a quotation mark is never closed"),
        ("X,y,X\n1,2,3\n", "columns 1 and 3"),
        ("Title\nt,y\n1,2\n", "the header holds `t`, `y`"),
        ("x\n\0\0\0\0a\n", "not a text file"),
        (" \n", "holds no rows"),
    ] {
        let message = numbers(file.as_bytes(), "x").expect_err(file).to_string();
        assert!(message.starts_with("f.csv: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn missing_values_are_nan_and_an_exact_name_wins() {
    let values = numbers(b"X,x\n9,1\n9,\n9\n9,N/A\n9,2\n", "x").unwrap();
    assert_eq!(format!("{values:?}"), "[1.0, NaN, NaN, NaN, 2.0]");
}

#[test]
fn a_header_of_any_width_is_found() {
    let names: Vec<_> = (0..30_000).map(|column| format!("expression_{column}")).collect();
    let row = vec!["1.234"; names.len()].join(",");
    let file = format!("A title\n{}\n{row}\n{row}\n", names.join(","));
    let expected: Vec<_> = names.iter().map(String::as_str).collect();
    let sheet = Sheet::from_text(String::new(), file.as_bytes(), &expected, SheetFlags::default()).unwrap();
    assert_eq!(sheet.names(), names);
    assert!((0..names.len()).all(|column| sheet.numbers(column).unwrap() == [1.234; 2]));
}

#[test]
fn written_text_never_becomes_a_formula() {
    let mut sheet = SheetWriter::new();
    for text in ["=1+1", "@a", "-1+1", "-3", "a,\"b\""] {
        sheet.text(text);
    }
    sheet.number(f64::NAN);
    sheet.number(1e-30);
    sheet.end_row().unwrap();
    assert_eq!(sheet.finish().unwrap(), b"'=1+1,'@a,'-1+1,-3,\"a,\"\"b\"\"\",,1e-30\n");
}

/// The cells of a file, with `|` between them and `/` between the rows.
fn cells(file: &str) -> Result<String> {
    let sheet = parse(file.as_bytes())?;
    let row = |row| (0..sheet.names().len()).map(|column| sheet.text(row, column)).collect::<Vec<_>>().join("|");
    Ok([sheet.names().join("|")].into_iter().chain((0..sheet.row_count()).map(row)).collect::<Vec<_>>().join("/"))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    let message = outcome.expect_err(cause).to_string();
    assert!(message.contains(cause), "`{cause}` is not in {message}");
}

#[test]
fn a_blank_among_spaces_stays_in_its_column() {
    for (file, expected) in [
        ("id  x     y\na   1.25  7\nb         8\n", "id|x|y/a|1.25|7/b||8"),
        ("id  x     y\nb         8\na   1.25  7\n", "id|x|y/b||8/a|1.25|7"),
        ("  id      x    y\n   a  -1.25   17\n          3    8\n   c      4\n", "id|x|y/a|-1.25|17/|3|8/c|4|"),
        ("id  x   y\na       7\nb       8\n", "id|x|y/a||7/b||8"),
        (
            "# x y z\n  1.000  2.000  3.000\n  4.000         6.000\n  7.000  8.000  9.000\n",
            "x|y|z/1.000|2.000|3.000/4.000||6.000/7.000|8.000|9.000",
        ),
        ("名前  x   y\n山田  1   7\n川        8\n", "名前|x|y/山田|1|7/川||8"),
        ("id x y\nfirst 1.25 7\nb  8\n", "id|x|y/first|1.25|7/b||8"),
        ("time  x  temp\n1.0  3.1  25\n2.0    25\n3.0  7.2  25\n", "time|x|temp/1.0|3.1|25/2.0||25/3.0|7.2|25"),
        ("time x temp\n1.0 3.1 25\n 5.2 25\n3.0 7.2 \n", "time|x|temp/1.0|3.1|25/|5.2|25/3.0|7.2|"),
        ("w    x    y\n1.0  3.1  25\n2.0  5.2\n4    5\n", "w|x|y/1.0|3.1|25/2.0|5.2|/4|5|"),
        ("time x note\n1.0 3.1 ok\n2.0 5.2\n3.0 7.2 ok\n", "time|x|note/1.0|3.1|ok/2.0|5.2|/3.0|7.2|ok"),
        ("id x y\n\"a b\" 1 7\n\"\" 2 8\n", "id|x|y/a b|1|7/|2|8"),
        ("x y remark\n1.5 7 ok\n12.25 8\n# 3 9\n", "x|y|remark/1.5|7|ok/12.25|8|"),
        ("id x y\nfirst 1.25 7\nsecond 2 8\nTotal 15\n", "id|x|y/first|1.25|7/second|2|8"),
        ("x y\n2021-03-04 09:30:00 7\n2021-03-05 10:00 8\n", "x|y/2021-03-04 09:30:00|7/2021-03-05 10:00|8"),
    ] {
        assert_eq!(cells(file).expect(file), expected);
    }
    for file in [
        "id x y\nfirst 1.25 7\nb 8\n",
        "x y z\n1 2 3\n10 30\n",
        "x y z\n1 2 3\n4 6\n",
        "time x temp\n1.0 3.1 25\n2.0 25\n3.0 7.2 25\n",
        "time x temp\n1.0 3.1 25 \n2.0 25 \n3.0  7.2 25 \n",
        "time  x  temp\n1.0  3.1  25\n2.0  25\n3.0  7.2  25\n",
        "time  xxxx  temp\n1.0   3.1   25\n2.0 25.0\n",
        "x start end\n1 2021-01-01 2021-01-05\n2 2021-01-09\n",
        "id  x     y\na   1.25  7\nb  1234567890\n",
        "id      x     y\na       1.25  7\nwell 2        8\n",
        "id      x     y\na       1.25  7\nwell 2  2.5\n",
    ] {
        assert_refused(cells(file), "line 3: a cell is blank");
    }
}

#[test]
fn row_names_get_a_column_of_their_own() {
    for separator in [" ", "\t", ",", ";"] {
        for file in [
            "\"id\"_\"x\"\n\"1\"_\"a\"_1.5\n\"2\"_\"b\"_NA\n",
            "\"\"_\"id\"_\"x\"\n\"1\"_\"a\"_1.5\n\"2\"_\"b\"_NA\n",
            "id_x\n1_a_1.5\n2_b_NA\n",
        ] {
            let file = file.replace('_', separator);
            assert_eq!(cells(&file).expect(&file), "|id|x/1|a|1.5/2|b|NA");
        }
        assert_eq!(cells(&"\"x\"\n\"7\"_1.5\n\"3\"_2\n".replace('_', separator)).unwrap(), "|x/7|1.5/3|2");
        assert_eq!(cells(&"\"x\"_\"y\"\n\"a\"_1_2\n\"b\"__3\n".replace('_', separator)).unwrap(), "|x|y/a|1|2/b||3");
        assert_eq!(cells(&"x_y\nTP53_1_2\nMYC_3_4\n".replace('_', separator)).unwrap(), "|x|y/TP53|1|2/MYC|3|4");
    }
    assert_eq!(cells("\"x\" \"y\"\n\"1\" 2021-03-04 09:30:00 7\n").unwrap(), "|x|y/1|2021-03-04 09:30:00|7");
    assert_eq!(cells("x,y\n1,5,\n2,6,\n").unwrap(), "x|y/1|5/2|6");
    assert_eq!(cells("a b x\n1 wt hot 5\n2 ko cold 6\n").unwrap(), "|a|b|x/1|wt|hot|5/2|ko|cold|6");
    assert_eq!(cells("   x  y\n0  5  7\n1  6  8\n").unwrap(), "|x|y/0|5|7/1|6|8");
    for file in [
        "x,y\n1,5.5,2\n2,5,4\n",
        "x y\n0 5 7\n1 6 8\n",
        "x y\n1 5 7\n",
        "x y\n10 2 0.1\n20 4 0.1\n",
        "x\ty\n1\t2\t3\n2\t4\n",
        "x y\na 1 2\na 3 4\n",
    ] {
        assert_refused(cells(file), "line 2: 3 cells under a header of 2");
    }
    assert_refused(cells("id x y who\na 1 2 Ada King\nb 3 4 Al Bo\n"), "text that holds a space needs quotes");
    assert_refused(
        cells("id x y\n1 2021-03-04 09:30 7\n2 2021-03-05 09:30 8\n"),
        "either the first cell is a row name",
    );
}

#[test]
fn text_that_stops_short_loses_the_cell_that_may_be_cut() {
    assert_eq!(cells("x,y,z\n1,2.5,3\n4,5.").unwrap(), "x|y|z/1|2.5|3/4||");
    assert_eq!(cells("x,y,z\n1,2.5,3\n4,5.\n").unwrap(), "x|y|z/1|2.5|3/4|5.|");
    assert_eq!(cells("x,y,note\n1,2.5,a\n4,5").unwrap(), "x|y|note/1|2.5|a/4|5|");
    assert_refused(cells("x,y\n1,\"a"), "may be truncated");
    assert_refused(cells("x y z\n1.25 2 3\n4.125 5"), "may be truncated");
    assert_refused(parse(b"\xff\xfex\0\n\x001\0\n"), "is truncated");
}

#[test]
fn the_closest_spelling_of_a_name_wins() {
    let matching =
        |header: &str, name| names::matching(&header.split(',').map(str::to_owned).collect::<Vec<_>>(), name);
    assert_eq!(matching("mass,body.mass", "body_mass"), [1]);
    assert_eq!(matching("body.mass,body mass", "body_mass"), [1]);
    assert_eq!(matching("OD_600,od.600,OD.600", "OD.600"), [2]);
    assert_eq!(matching("T,t (s)", "t"), [1]);
    assert!(names::differs_in_case("T (K)", "t") && !names::differs_in_case("Body.mass (g)", "Body_mass"));
}

/// The column of these cells, which `|` parts, as a variable.
fn variable(cells: &str, date_order: Option<DateOrder>) -> Result<Vec<f64>> {
    let file = format!("x;y\n{};0\n", cells.replace('|', ";0\n"));
    let sheet = Sheet::from_text(String::new(), file.as_bytes(), &["x"], SheetFlags { date_order, decimal: None })?;
    Ok(sheet.variables(&[0], None)?.remove(0))
}

#[test]
fn dates_are_days_since_the_earliest() {
    for cells in [
        "2020-03-01|2020-02-28|2021-02-28",
        "2020/3/1|2020/2/28|2021/2/28",
        "01.03.2020|28.02.2020|28.02.2021",
        "3/1/2020|2/28/2020|2/28/2021",
        "3/1/20|2/28/20|2/28/21",
        "01Mar2020|28FEB20|28feb2021",
        "Sun 1 Mar 2020|Friday, February 28th, 2020|Sun. 2021-02-28",
        "20200301T090500|20200228T0905|2021-02-28 09:05",
        "20200301T100500+0100|20200228T090500.0Z|Sun, 28 Feb 2021 09:05:00 GMT",
        "20200301_090500|2020-02-28_09-05-00|2021:02:28 09:05:00",
        "Sun Mar  1 09:05:00 2020|28FEB2020:09:05:00|28feb2021 09:05:00",
        "Sun Mar 1 09:05:00 UTC 2020|28/Feb/2020:10:05:00 +0100|Sun Feb 28 08:05:00 2021 -0100",
        "1 Mar 2020|28-Feb-20|February 28, 2021",
        "2020-03-01T06:30|2020-02-28 06:30:00.000|2021-02-28T06:30:00",
        "3/1/2020 1:05 PM|2/28/2020 13:05|2/28/2021 1:05:00 pm",
        "2020-03-01T05:30:00+05:30|2020-02-27T19:00-0500|2021-02-28T00:00:00Z",
        "2020-03-01 01:00:00+01|2020-02-28 00:00:00 UTC|2021-02-28 02:00:00 +0200",
    ] {
        assert_eq!(variable(cells, None).expect(cells), [2.0, 0.0, 366.0], "{cells}");
    }
    assert_eq!(format!("{:?}", variable(".|2021-01-01 18:00|NA|2021-01-01", None).unwrap()), "[NaN, 0.75, NaN, 0.0]");
    assert_eq!(variable("Thu 01/02/2024|30 Sept 2024", None).unwrap(), [0.0, 242.0]);
    assert_eq!(variable("2021-01|2021-03", None).unwrap(), [0.0, 59.0]);
    assert_eq!(variable("01/02/2021|01/03/2021", Some(DateOrder::Dmy)).unwrap(), [0.0, 28.0]);
    assert_eq!(variable("01/02/2021|01/03/2021", Some(DateOrder::Mdy)).unwrap(), [0.0, 1.0]);
    let stays = parse(b"x,y\n2021-01-01,2021-01-11\n2021-01-05,2021-01-06\n").unwrap();
    assert_eq!(stays.variables(&[0, 1], None).unwrap(), [[0.0, 4.0], [10.0, 5.0]]);
}

#[test]
fn times_are_hours() {
    for cells in ["0:30|13:15", "00:30:00|13:15:00,0", "12:30 AM|1:15:00 pm", "30:00.0|0 days 13:15:00"] {
        assert_eq!(variable(cells, None).expect(cells), [0.5, 13.25], "{cells}");
    }
    assert_eq!(variable("-0:30:00|36:00:00|2 days, 1:00:00", None).unwrap(), [-0.5, 36.0, 49.0]);
    assert_eq!(variable("1:00|23:00|1:00|23:00", None).unwrap(), [1.0, 23.0, 1.0, 23.0]);
}

#[test]
fn dates_and_times_that_are_in_doubt_are_refused() {
    for (cells, cause) in [
        ("01/01/2021|01/02/2021", "line 3, column `x`: `01/02/2021` could be 2021-02-01 or 2021-01-02"),
        ("14/03/21|15/03/21", "--date-order"),
        ("13/01/2021|01/13/2021", "`01/13/2021` is not a date, or has its day and month in another order"),
        ("2021-02-28|2021-02-30", "`2021-02-30` is not a date"),
        ("2021-02-28|44256", "`44256` is not a date"),
        ("2021-02-28|12:00", "`12:00` is not a date"),
        ("2021-02-28 10:00 EST", "is not a number"),
        ("2021-02-28T10:00Z|2021-02-28T11:00", "line 3, column `x`: `2021-02-28T11:00` has no time zone"),
        ("1-Jan-65|1-Jan-75", "another century"),
        ("59:30|1:00:30", "`59:30` could be hours and minutes or minutes and seconds"),
        ("23:00|23:30|00:00|00:30", "`00:00` seems to be past midnight"),
        ("10:00|11:00|12:00|1:00|2:00", "line 5, column `x`: `1:00` seems to be past noon; add AM and PM"),
        ("27 Dec 2023|Fri 28 Dec 2023", "`Fri 28 Dec 2023` is not a date"),
        ("20231228T090500|2023111T090500", "`2023111T090500` is not a date"),
        ("1:00|1:60", "`1:60` is not a time"),
    ] {
        assert_refused(variable(cells, None), cause);
    }
}

proptest! {
    #![proptest_config(fuzz::seeded())]

    #[test]
    fn any_text_gives_a_full_column_or_an_error_that_names_the_file(
        start in "(x|x;y|y,x)\n",
        body in "[-+0-9,;.eE\"# \t\r\n\u{0}\u{feff}−’xé]{0,40}",
    ) {
        let column = |sheet: Sheet| Ok((sheet.numbers(sheet.column("x")?)?.len(), sheet.row_count()));
        match parse((start + &body).as_bytes()).and_then(column) {
            Ok((values, rows)) => prop_assert_eq!(values, rows),
            Err(failure) => prop_assert!(failure.to_string().starts_with("f.csv: ")),
        }
    }

    #[test]
    fn a_mutated_file_gives_full_columns_or_an_error_that_names_it(
        text in fuzz::mutated(
            &[
                "Title\r\n# x (s);sigma_y;note\r\n1,5;1.000,5;\"a;\nb\"\r\n2;NA\r\nTota;3\r\n",
                "x  sigma_y\n 1D3 -2\n .5 1'000\n",
            ],
            &[
                "\"", ",", ";", "\t", " ", "|", "\n", "\r", "\0", "\u{1a}", "\u{feff}", "\u{a0}",
                "−", "#", "x", "1,234", "e", "l",
            ],
        ),
        encoding in 0..4,
        stray in prop::option::of((any::<prop::sample::Index>(), any::<u8>())),
    ) {
        let mut bytes: Vec<u8> = match encoding {
            0 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            1 => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        };
        if let Some((at, byte)) = stray {
            bytes.insert(at.index(bytes.len() + 1), byte);
        }
        let columns = |sheet: Sheet| {
            let lengths = (0..sheet.names().len()).map(|column| Ok(sheet.numbers(column)?.len() == sheet.row_count()));
            lengths.collect()
        };
        for outcome in parse(&bytes).map_or_else::<Vec<Result<bool>>, _, _>(|failure| vec![Err(failure)], columns) {
            prop_assert!(outcome.unwrap_or_else(|failure| failure.to_string().starts_with("f.csv: ")));
        }
    }

    #[test]
    fn blanks_in_an_aligned_table_never_move_a_value(
        rows in prop::collection::vec(prop::array::uniform3(prop::option::weighted(0.7, 0..99_999_u32)), 1..6),
        on_the_right in any::<bool>(),
    ) {
        let pad = |cell: &str| if on_the_right { format!("{cell:>7}") } else { format!("{cell:7}") };
        let line = |cells: [&str; 3]| cells.map(pad).concat() + "\n";
        let rows: Vec<_> = rows.iter().map(|row| row.map(|value| value.map_or(String::new(), |v| v.to_string()))).collect();
        let rows: Vec<_> = rows.iter().filter(|row| !row.concat().is_empty()).collect();
        prop_assume!(!rows.is_empty());
        let file = line(["w", "x", "y"]) + &rows.iter().map(|row| line([&row[0], &row[1], &row[2]])).collect::<String>();
        let expected: String = rows.iter().map(|row| format!("/{}", row.join("|"))).collect();
        prop_assert_eq!(cells(&file).unwrap(), format!("w|x|y{expected}"));
    }

    #[test]
    fn a_blank_between_equal_separators_is_read_rightly_or_refused(
        rows in prop::collection::vec(prop::array::uniform3(0..130_u32), 2..6),
        blank in 0..3_usize,
        separator in " {1,3}",
        leaves_its_separator in any::<bool>(),
        header in prop::sample::select(&[["w", "x", "y"], ["time", "x", "temp"], ["ww", "x", "yyy"]][..]),
    ) {
        let mut rows: Vec<_> = rows.iter().map(|row| row.map(|value| value.to_string())).collect();
        rows[1][blank].clear();
        let line = |row: &[String; 3]| {
            let written = row.iter().filter(|cell| leaves_its_separator || !cell.is_empty());
            written.cloned().collect::<Vec<_>>().join(&separator) + "\n"
        };
        let file = header.join(&separator) + "\n" + &rows.iter().map(line).collect::<String>();
        let expected: String = rows.iter().map(|row| format!("/{}", row.join("|"))).collect();
        match cells(&file) {
            Ok(read) => prop_assert_eq!(read, header.join("|") + &expected, "{}", file),
            Err(failure) => prop_assert!(failure.to_string().contains("line 3: a cell is blank"), "{failure}"),
        }
    }

    #[test]
    fn mutated_dates_and_row_names_give_full_columns_or_an_error(
        text in fuzz::mutated(
            &[
                "\"x\" \"y\"\n\"1\" 2021-03-04 09:30:00+01:00 1:05\n\"2\" 2021-03-05 10:00Z 12:00\n",
                "x           y        z\n3/14/21     1 day, 2:00:00\n4 Mar 21    0:00:01  é\n",
                "x;y;z\n20210304T093000Z;Thu Mar 4 09:30:00,5 UTC 2021;4MAR21:09:30\n",
            ],
            &["\"", " ", "   ", "\n", ":", "-", "T", "9999", "PM", "é", "山", ".", "#", "\u{feff}"],
        ),
    ) {
        if let Ok(sheet) = parse(text.as_bytes()) {
            for values in (0..sheet.names().len()).filter_map(|column| sheet.variables(&[column], None).ok()) {
                prop_assert_eq!(values[0].len(), sheet.row_count());
            }
        }
    }

    #[test]
    fn any_number_survives_either_decimal_mark(value in prop::num::f64::NORMAL) {
        for text in [format!("x,y\n{value:?},0.5"), format!("x;y\n{value:?};0.5").replace('.', ",")] {
            prop_assert_eq!(numbers(text.as_bytes(), "x").unwrap(), [value]);
        }
    }
}
