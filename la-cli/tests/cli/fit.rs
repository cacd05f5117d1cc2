//! `fit`.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const LINE: &str = "fit --data f.csv --model 'y = a + b*x' --start a=0,b=1";
const WELLS: &str = "well,x,y\nA,0,1.5\nA,1,2.5\nA,2,5.5\nB,0,4\nB,1,3.5\nB,2,3\nB,3,2.5\n";

fn sandbox_with(contents: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("f.csv", contents);
    sandbox
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!(found.as_f64().is_some_and(|found| (found - expected).abs() < 1e-6), "{found} is not {expected}");
}

#[test]
fn each_group_gets_its_regression_line() {
    let sandbox = sandbox_with(WELLS);
    let report = sandbox.run(&format!("{LINE} --by well --json --backend cpu --out out")).exits(0).json();
    let (first, second) = (&report["fits"][0], &report["fits"][1]);
    assert_eq!([&report["backend"], &first["group"], &first["status"]], ["cpu", "A", "converged"]);
    assert_near(&first["parameters"]["a"], 7.0 / 6.0);
    assert_near(&first["rss"], 2.0 / 3.0);
    assert_near(&first["standard_errors"]["b"], (1.0f64 / 3.0).sqrt());
    assert_near(&second["parameters"]["b"], -0.5);
    let csv = sandbox.text("out/fits.csv");
    assert!(csv.starts_with("group,status,a,b,a_se,b_se,rss,iterations,points\nA,converged,1.16666666"), "{csv}");

    let absolute = sandbox.run(&format!("{LINE} --by well --json --absolute-sigma --dtype f32")).exits(0).json();
    assert_near(&absolute["fits"][0]["standard_errors"]["b"], 0.5f64.sqrt());
    let bounded = sandbox.run(&format!("{LINE} --by well --json --bound b=0:")).exits(0).json();
    assert_near(&bounded["fits"][1]["parameters"]["a"], 3.25);
    sandbox.run(&format!("{LINE} --by well")).exits(0).prints("A      converged  1.166667 ± 0.745  2 ± 0.577");
}

#[test]
fn a_spreadsheet_export_gives_the_clean_result() {
    let arguments = format!("{LINE} --by well --json");
    let clean = sandbox_with(WELLS).run(&arguments).exits(0).json();
    let saved = "\u{feff}Plate 7;;\r\n;;\r\n Y ;Well;X\r\n1,5;A;0\r\n4;B;0\r\n\r\n3,5;B;1\r\n2,5;A;1\r\n;A;7\r\n\
        3;B;2\r\n5,5;A;2\r\n2,5;B;3\r\n9;;9\r\n";
    let utf16: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let outcome = sandbox_with(utf16).run(&arguments).exits(0).says("skipped 2 rows with an empty cell (lines 9, 13)");
    assert_eq!([&outcome.json()["fits"], &outcome.json()["skipped_rows"]], [&clean["fits"], &json!(2)]);
}

#[test]
fn a_small_group_fails_alone_and_names_stay_text() {
    let sandbox = sandbox_with("g,x,y\n=1+1,0,1\n=1+1,1,3\n<b>,0,1\n");
    let report = sandbox.run(&format!("{LINE} --by g --json --out out --plot plots/fit.svg")).exits(1).json();
    let (exact, small) = (&report["fits"][0], &report["fits"][1]);
    assert_eq!([&exact["group"], &exact["status"], &small["status"]], ["=1+1", "converged", "too few points"]);
    assert!(exact["standard_errors"]["a"].is_null() && small["parameters"]["a"].is_null() && small["rss"].is_null());
    let csv = sandbox.text("out/fits.csv");
    assert!(csv.contains("\n'=1+1,converged,") && csv.ends_with("\n<b>,too few points,,,,,,0,1\n"), "{csv}");
    let svg = sandbox.text("plots/fit.svg");
    let svg = roxmltree::Document::parse(&svg).unwrap();
    assert!(["=1+1", "<b>"].iter().all(|&name| svg.descendants().any(|node| node.text() == Some(name))));
}

#[test]
fn the_left_side_may_be_a_formula_and_the_right_have_two_predictors() {
    let rows = [(1.0, 0.0), (2.0, 1.0), (0.0, 3.0), (4.0, 4.0)]
        .map(|(u, v): (f64, f64)| format!("{u},{v},{}\n", (0.5 * u - v).exp()));
    let sandbox = sandbox_with(format!("u,v,y\n{}", rows.concat()));
    let report = sandbox
        .run("fit --data f.csv --model 'log(y) = a*u + b*v' --start a=1,b=1 --json --plot f.svg")
        .exits(0)
        .json();
    assert_near(&report["fits"][0]["parameters"]["a"], 0.5);
    assert_near(&report["fits"][0]["parameters"]["b"], -1.0);
    assert!(sandbox.text("f.svg").contains(">fitted value<"));
    sandbox.run("fit --data f.csv --model 'log(v) = a*u' --start a=1").exits(1).says("`log(v)` is not finite (line 2)");
}

#[test]
fn a_sigma_for_x_makes_the_fit_orthogonal() {
    // The points are symmetric about y = x, where the ordinary slope is 0.6.
    let sandbox = sandbox_with("x,y,s\n2,2,1\n-2,-2,1\n1,-1,1\n-1,1,1\n");
    let slope = |flags: &str| {
        let arguments = format!("fit --data f.csv --model 'y = a + b*x' --start a=1,b=2 --json {flags}");
        sandbox.run(&arguments).exits(0).json()["fits"][0]["parameters"]["b"].clone()
    };
    assert_near(&slope("--sigma-y s"), 0.6);
    assert_near(&slope("--sigma-y s --sigma-x s"), 1.0);
    assert_near(&slope("--sigma-x x=s"), 1.0);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let sandbox = sandbox_with(WELLS);
    for (arguments, cause) in [
        ("--model 'y = a + b*t' --start a=0,b=1", "f.csv: `t` is neither in --start nor a column"),
        ("--model 'y = a*x' --start a=0,b=1", "`b` is not in the model"),
        ("--model 'y = a*x' --start a=0,a=1", "`a` is given twice"),
        ("--model 'y/a = x' --start a=1", "left side"),
        ("--model 'y = a*(x' --start a=1", "--model: "),
        ("--model 'y = a*x' --start a=1,5", "decimal point"),
        ("--model 'y = a*well' --start a=1", "line 2, column `well`: `A` is not a number"),
        ("--model 'y = a*x' --start a=1 --by plate", "no column is named `plate`"),
        ("--model 'y = a*x' --start a=1 --bound a=2:1", "2 is above 1"),
        ("--model 'y = a' --start a=1 --sigma-x x", "no predictor"),
    ] {
        sandbox.run(&format!("fit --data f.csv {arguments}")).refused(cause);
    }
    sandbox_with("x,y\n1,\n").run(LINE).refused("the column `y` has no values");
    sandbox_with("x,y\n1,\n,1\n").run(LINE).refused("no row has a value");
    Sandbox::new().run(LINE).refused("f.csv");
}
