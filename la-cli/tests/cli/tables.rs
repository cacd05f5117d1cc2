//! Tables as R, instruments and people write them, through `fit` and `ode`.

use serde_json::Value;

use crate::sandbox::{Outcome, Sandbox};

fn fit(table: &str, arguments: &str) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("d.txt", table);
    sandbox.run(&format!("fit --data d.txt --json {arguments}"))
}

#[track_caller]
pub fn assert_parameters(outcome: Outcome, expected: &[f64]) {
    let report = outcome.exits(0).json();
    let found: Vec<f64> =
        report["fits"][0]["parameters"].as_object().unwrap().values().filter_map(Value::as_f64).collect();
    let is_near = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 1e-4;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?} is not {expected:?}");
}

const RISE: &str = "--model 'signal = top*(1 - exp(-rate*time))' --start top=1000,rate=1";

#[test]
fn dotted_column() {
    let table = "body.mass,watts\n1,3\n16,24\n81,81\n256,192\n";
    let outcome = fit(table, "--model 'watts = a*body_mass^b' --start a=2,b=0.7");
    assert_eq!(outcome.stderr, "");
    assert_parameters(outcome, &[3.0, 0.75]);
}

#[test]
fn dates_as_x() {
    let line = "--model 'level = a + b*when' --start a=0,b=0";
    let outcome = fit("when,level\n2021-03-04,26\n2021-02-20,20\n2022-01-09,181.5\n", line);
    assert_parameters(outcome.says("the dates of `when` are read as days since 2021-02-20 00:00:00"), &[20.0, 0.5]);
    let outcome = fit("when,level\n9:30,20\n11:00,23\n12:15,25.5\n", line);
    assert_parameters(outcome.says("hours since 0:00, so `9:30` is 9.5"), &[1.0, 2.0]);

    fit("when,level\n20210131,1\n20210201,2\n", line).says("`20210131` is read as a number");

    let open = "when,level\n01/02/2021,1\n01/03/2021,29\n";
    fit(open, line).refused("--date-order");
    assert_parameters(fit(open, &format!("{line} --date-order dmy")), &[1.0, 1.0]);
}

#[test]
fn times_that_step_back_are_replicates_or_get_a_word() {
    let table = |rows: &str| format!("well,t,y\n{}\n", rows.replace(' ', "\n"));
    let line = "--model 'y = a + b*t' --start a=0,b=0";
    let two_wells = table("A,8:00,17 B,8:00,0 A,20:00,41 A,23:00,47 B,9:00,2 C,0:30,1 C,1:00,2");
    for (rows, flags) in [
        (two_wells, "--by well"),
        (table("A,8:00,17 A,8:00,17 A,14:00,29 A,14:00,29"), ""),
        (table("A,23:00,47 A,10:00,21 A,8:00,17"), ""),
        (table("A,0:00,1 A,36:00,73 A,0:00,1 A,12:00,25"), ""),
    ] {
        let outcome = fit(&rows, &format!("{line} {flags}"));
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
        assert_parameters(outcome, &[1.0, 2.0]);
    }
    let repeat = table("A,08:00,17 A,14:00,29 A,20:00,41 A,08:00,17");
    assert_parameters(fit(&repeat, line).says("line 5, column `t`: `08:00` steps back in time"), &[1.0, 2.0]);
    let night = table("A,22:00,1 B,22:00,1 A,23:00,2 B,23:00,2 B,0:00,3");
    fit(&night, &format!("{line} --by well")).refused("line 6, column `t`: `0:00` seems to be past midnight");

    let dated = "day,t,y\n2021-03-04,22:00,45\n2021-03-04,23:00,47\n2021-03-05,0:00,49\n";
    assert_parameters(fit(dated, "--model 'y = a + b*(24*day + t)' --start a=0,b=0"), &[1.0, 2.0]);
}

#[test]
fn a_column_that_loosely_takes_the_name_of_a_constant_gets_a_note() {
    for heading in ["e (mV)", "e[V]", "E", "_e", "e."] {
        let outcome = fit(&format!("x,{heading},y\n1,5,15\n2,4,48\n"), "--model y=a*e^x --start a=1");
        assert_eq!(outcome.stderr.lines().count(), 1);
        assert_parameters(outcome.says(&format!("`{heading}` is read as `e`, in place of the constant")), &[3.0]);
    }
    assert_eq!(fit("x,e,y\n1,5,15\n2,4,48\n", "--model y=a*e^x --start a=1").exits(0).stderr, "");
    let outcome = fit("x,e (mV)\n1,3\n1,5\n", "--model '`e (mV)` = a*e^x' --start a=1");
    assert_parameters(outcome, &[4.0 / std::f64::consts::E]);
    assert_parameters(fit("E,e (mV)\n6,2\n9,3\n", "--model E=a*e --start a=1"), &[3.0]);
}

#[test]
fn name_matched_by_case() {
    let table = "time,T,c\n0,21,9\n5,22,7\n10,23,5\n";
    let outcome = fit(table, "--model 'c = a + b*t' --start a=1,b=1").says("the column `T` is read as `t`");
    assert_eq!(outcome.stderr.lines().count(), 1);
    assert_eq!(fit(table, "--model 'c = a + b*T' --start a=1,b=1").exits(0).stderr, "");
}

#[test]
fn blank_in_aligned_columns() {
    let table = "\
well  time  signal     temp
A     1.5   1200.4918  25
A     2.5              25
A     4     1900.2137  25
A     8     2110.7633  25
A     12    2134.0929  25
";
    assert_parameters(fit(table, RISE).says("skipped 1 row with an empty cell (line 3)"), &[2137.0, 0.55]);
    assert_parameters(fit(&table.replace("2.5    ", "2.5   ."), RISE).says("skipped 1 row"), &[2137.0, 0.55]);
    let ragged: String =
        table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect();
    fit(&ragged, RISE).refused("line 3: a cell is blank");
    let no_remarks = fit("x y remark\n1 3\n2 6\n", "--model y=a*x --start a=1");
    assert_parameters(no_remarks.says("line 2: no row is full"), &[3.0]);
    let units = fit("x (s)   y (mV)\n1       3\n2       6\n", "--model y=a*x --start a=1");
    assert_eq!(units.stderr, "");
    assert_parameters(units, &[3.0]);
}

#[test]
fn r_write_table() {
    let table = r#""well" "time" "signal"
"1" "Alpha" 1.5 1200.4918
"2" "Alpha" 2.5 1596.6818
"3" "Alpha" 4 1900.2137
"4" "Alpha" 8 2110.7633
"5" "Alpha" 12 2134.0929
"#;
    for table in [table.to_owned(), table.replace(' ', "\t"), format!("\"\" {table}").replace(' ', ",")] {
        let outcome = fit(&table, &format!("{RISE} --by well"));
        assert_eq!((&outcome.json()["fits"][0]["group"], &*outcome.stderr), (&"Alpha".into(), ""));
        assert_parameters(outcome, &[2137.0, 0.55]);
    }
    assert_parameters(fit(&table.replace('"', ""), RISE).says("its first is read as a row name"), &[2137.0, 0.55]);
}

#[test]
fn a_table_that_stops_in_a_row_is_called_truncated() {
    let outcome = fit("x,y,z\n1,12,0\n2,24,0\n3,3", "--model y=a*x --start a=1");
    assert_parameters(outcome.says("line 4 stops early, so the file may be truncated"), &[12.0]);
}

const ODE: &str = "ode --model m.toml --parameters p.csv --out o";

fn with_model() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", "times = [0]\n[parameters]\nk = 1\n[states]\ny = { start = 'k', rate = 0 }");
    sandbox
}

#[test]
fn ids_label_the_lanes() {
    let sandbox = with_model();
    for (table, labels) in [
        ("ID,k\n101,2\n007,3\n", "ID\n0,0,101\n1,1,007\n"),
        ("ID,k\n007,2\n1.10,3\n", "ID\n0,0,007\n1,1,1.10\n"),
        ("SampleID,cage id,k\n1.1,-4,2\n1.10,2.5,3\n", "SampleID,cage id\n0,0,1.1,-4\n1,1,1.10,2.5\n"),
        ("k,Subject No.,remark\n2,1,=slow\n3,2,\n", "Subject No.,remark\n0,0,1,'=slow\n1,1,2,\n"),
        ("mouse_id,k\n4,2\n5b,3\n", "mouse_id\n0,0,4\n1,1,5b\n"),
        ("\"k\"\n\"Ada\" 2\n\"Bo\" 3\n", "row\n0,0,Ada\n1,1,Bo\n"),
    ] {
        sandbox.write("p.csv", table);
        sandbox.run(ODE).exits(0);
        assert_eq!(sandbox.array("o/y.npy").1, [2.0, 3.0]);
        assert_eq!(sandbox.text("o/lane_labels.csv"), format!("first_lane,last_lane,{labels}"));
    }
    sandbox.write("p.csv", "strain,K\nwt,2\n129,3\nko,4\n");
    sandbox.run(&format!("{ODE} --sweep y=0:1:3")).exits(0).says("`strain` holds IDs").says("`K` is read as `k`");
    assert_eq!(sandbox.text("o/lane_labels.csv"), "first_lane,last_lane,strain\n0,2,wt\n3,5,129\n6,8,ko\n");
    for table in ["k,kk\n1,1\n2,2\n", "k,kk\n1,1\n2,oops\n", "k,k_id\n1,0.5\n", "k,index\n1,1.33\n"] {
        sandbox.write("p.csv", table);
        sandbox.run(ODE).refused("is not a parameter or a state");
    }
}

#[test]
fn labels_do_not_outlive_their_run() {
    let sandbox = with_model();
    sandbox.write("p.csv", "id,k\na,2\n");
    sandbox.run(ODE).exits(0);
    assert!(sandbox.path("o/lane_labels.csv").exists());
    sandbox.run("ode --model m.toml --out o").exits(0);
    assert!(!sandbox.path("o/lane_labels.csv").exists());
    sandbox.write("o/lane_labels.csv", "a file of the user's own, under the same name");
    sandbox.run("ode --model m.toml --out o").exits(0);
    assert!(sandbox.path("o/lane_labels.csv").exists());
}
