use proptest::prelude::*;

use super::*;
use crate::fuzz;

fn parse(bytes: &[u8]) -> Result<Sheet> {
    Sheet::parse("f.csv".to_owned(), bytes, &["x", "sigma_y"], SheetFlags::default())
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
    let flags = SheetFlags { decimal: Some(DecimalMark::Comma) };
    let sheet = Sheet::parse(String::new(), b"x\n1,234\n", &["x"], flags).unwrap();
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
        ("PK\x03\x04", "workbook"),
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
    let sheet = Sheet::parse(String::new(), file.as_bytes(), &expected, SheetFlags::default()).unwrap();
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
    fn any_number_survives_either_decimal_mark(value in prop::num::f64::NORMAL) {
        for text in [format!("x,y\n{value:?},0.5"), format!("x;y\n{value:?};0.5").replace('.', ",")] {
            prop_assert_eq!(numbers(text.as_bytes(), "x").unwrap(), [value]);
        }
    }
}
