//! `ode`.

use crate::sandbox::Sandbox;

const DECAY: &str = "\
times = [0, 1, 2]

[parameters]
k = 1
level = 0.0

[states]
z = { start = 1, rate = \"-k*z\" }
a = { start = \"2*k\", rate = \"t\", atol = 1e-12 }
";

const BALL: &str = "\
times = [0.0, 1.0, 3.0]
[states]
h = { start = 10, rate = \"v\" }
v = { start = 0, rate = -9.81 }
[[events]]
when = \"h\"
direction = -1
";

fn with_model(text: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", text);
    sandbox
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan());
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(near), "{found:?}");
}

#[test]
fn a_sweep_is_solved_by_each_method_in_each_precision() {
    let sandbox = with_model(&format!("\u{feff}{}", DECAY.replace('\n', "\r\n")));
    let exact = [0.5, 1.0, 1.5_f64].map(|k| [0.0, 1.0, 2.0].map(|t| [(-k * t).exp(), 2.0 * k + t * t / 2.0]));
    for method in ["auto", "tsit5", "vern9", "rosenbrock", "bdf"] {
        for (options, tolerance) in [("--rtol 1e-10 --atol 1e-10", 1e-8), ("--dtype f32", 2e-3)] {
            let command = format!("ode --model m.toml --sweep k=0.5:1.5:3 --method {method} {options} --out o --json");
            let json = sandbox.run(&command).exits(0).json();
            assert!(json["lanes"] == 3 && json["states"] == serde_json::json!(["z", "a"]) && json["backend"] == "cpu");
            let (shape, y) = sandbox.array("o/y.npy");
            assert_eq!(shape, [3, 3, 2]);
            assert_near(&y, exact.as_flattened().as_flattened(), tolerance);
        }
    }
    assert_eq!(sandbox.array("o/t.npy").1, [0.0, 1.0, 2.0]);
    assert_eq!(sandbox.integers("o/status.npy"), [0; 3]);
    assert!(sandbox.integers("o/steps.npy").iter().all(|&steps| steps > 3));
    assert_near(&sandbox.array("o/event_t.npy").1, &[f64::NAN; 3], 0.0);
}

#[test]
fn rows_and_sweeps_make_a_grid_and_a_failed_lane_is_nan() {
    let sandbox =
        with_model("times = [0, 0.25, 2]\n[parameters]\nb = 0\n[states]\ny = { start = 1, rate = \"b*y^2\" }");
    sandbox.write("p.csv", "B\n-1\n1\n");
    sandbox
        .run("ode --model m.toml --parameters p.csv --sweep y=0.25:1:2 --out o --plot o/p.svg")
        .exits(1)
        .prints("step too small");
    let lane = |b: f64, y: f64| [0.0, 0.25, 2.0].map(|t| y / (1.0 - b * y * t));
    let expected = [lane(-1.0, 0.25), lane(-1.0, 1.0), lane(1.0, 0.25), [f64::NAN; 3]];
    assert_near(&sandbox.array("o/y.npy").1, expected.as_flattened(), 1e-5);
    assert_eq!(sandbox.integers("o/status.npy"), [0, 0, 0, 11]);
    assert_near(&sandbox.array("o/end_t.npy").1, &[2.0, 2.0, 2.0, 1.0], 1e-3);
    assert!(
        roxmltree::Document::parse(&sandbox.text("o/p.svg")).is_ok()
            && sandbox.text("o/p.svg").contains("4 of 4 lanes")
    );
}

#[test]
fn events_stop_or_set() {
    let landing = (20.0 / 9.81_f64).sqrt();
    let sandbox = with_model(BALL);
    sandbox.run("ode --model m.toml --sweep h=10:100:2 --out o").exits(0);
    assert_near(&sandbox.array("o/event_t.npy").1, &[landing, f64::NAN], 1e-9);
    assert_near(&sandbox.array("o/y.npy").1[..6], &[10.0, 0.0, 5.095, -9.81, f64::NAN, f64::NAN], 1e-9);
    sandbox.write("m.toml", format!("{BALL}set = {{ v = \"-v\", h = 0 }}"));
    sandbox.run("ode --model m.toml --out o").exits(0);
    let past_the_top = 3.0 - 2.0 * landing;
    assert_near(&sandbox.array("o/y.npy").1[4..], &[10.0 - 4.905 * past_the_top.powi(2), -9.81 * past_the_top], 1e-8);
}

#[test]
fn doses_and_constraints() {
    let states = "[states]\ny = { start = 100, rate = \"-0.1*y\" }\nc = { start = 0, rate = \"y - 2*c\", mass = 0 }";
    let doses = "[[doses]]\ntime = 16\nadd = { y = \"d\" }\n[[doses]]\ntime = 8\nadd = { y = 100 }";
    let sandbox = with_model(&format!("times = [0, 24]\n[parameters]\nd = 100\n{states}\n{doses}"));
    for method in ["--method bdf", ""] {
        sandbox.run(&format!("ode --model m.toml {method} --rtol 1e-10 --out o")).exits(0);
        assert_near(&sandbox.array("o/y.npy").1, &[100.0, 50.0, 74.19434354012894, 37.09717177006447], 1e-6);
    }
    sandbox.run("ode --model m.toml --method tsit5 --out p").refused("needs Rosenbrock or BDF");
}

#[test]
fn a_sweep_longer_than_a_chunk_keeps_its_order() {
    let sandbox = with_model("times = [0, 1]\n[parameters]\nk = 0\n[states]\ny = { start = 0, rate = \"k\" }");
    sandbox.run("ode --model m.toml --sweep k=0:599999:6e5 --out o").exits(0);
    let y = sandbox.array("o/y.npy").1;
    assert!(y.len() == 1_200_000 && y.chunks(2).zip(0..).all(|(y, k)| (y[1] - f64::from(k)).abs() < 1e-6));
}

#[test]
fn columns_match_names_as_they_do_in_a_fit() {
    let sandbox = with_model(
        "times = [0]\n[states]\nk_a = { start = 0, rate = 0 }\nK_A = { start = 0, rate = 0 }\n\
        v = { start = 0, rate = 0 }",
    );
    sandbox.write("p.csv", "# V (m/s),K_A,k_a\n1,2,3\n");
    sandbox.run("ode --model m.toml --parameters p.csv --out o").exits(0);
    assert_eq!(sandbox.array("o/y.npy").1, [3.0, 2.0, 1.0]);
    for (file, cause) in [
        ("Ka\n1\n", "p.csv: the column `Ka` could be `k_a` or `K_A`"),
        ("v,V\n1,2\n", "p.csv: columns 1 and 2 are both `v`"),
    ] {
        sandbox.write("p.csv", file);
        sandbox.run("ode --model m.toml --parameters p.csv --out o").refused(cause);
    }
}

#[test]
fn remarks_and_units_make_no_lanes() {
    let sandbox = with_model(DECAY);
    sandbox.write("p.csv", "Remarks,k\n-,[1/s]\nslow,1\n,NA\n");
    let outcome = sandbox.run("ode --model m.toml --parameters p.csv --out o").exits(1);
    outcome.says("line 2 holds units").says("`Remarks` holds no numbers").says("line 4, column `k`: `NA`");
    assert_eq!(sandbox.integers("o/status.npy"), [0, 1]);
    sandbox.write("p.csv", "Remarks\nslow\n");
    sandbox.run("ode --model m.toml --parameters p.csv --out o").refused("no column is a parameter or a state");
}

#[test]
fn a_sweep_may_span_every_float() {
    let sandbox = with_model("times = [0]\n[states]\ny = { start = 0, rate = 0 }");
    sandbox.run("ode --model m.toml --sweep y=-1e308:1e308:5 --out o").exits(0);
    assert_eq!(sandbox.array("o/y.npy").1, [-1e308, -5e307, 0.0, 5e307, 1e308]);
}

#[test]
fn bad_models_are_refused_with_the_line_and_the_cause() {
    for (model, from, to, cause) in [
        (DECAY, "-k*z", "-k*zz", "m.toml, line 8: the rate of `z`, column 4: unknown name `zz`"),
        (DECAY, "-k*z", "-k*(z", "line 8: the rate of `z`, column 6: expected `)`"),
        (DECAY, "2*k", "2*z", "line 9: the start of `a`, column 3: `z` is a state here"),
        (DECAY, "rate = \"t\"", "rat = \"t\"", "line 9: unknown field `rat`"),
        (DECAY, "[parameters]", "[params]", "line 3: unknown field `params`"),
        (DECAY, "0, 1, 2", "0,\n2,\n1", "line 3: `times` must be sorted, but 1 comes after 2"),
        (DECAY, "0, 1, 2", "0, nan", "line 1: a time must be finite"),
        (DECAY, "0, 1, 2", "", "line 1: `times` is empty"),
        (DECAY, "level", "t", "line 5: `t` is the time"),
        (DECAY, "level", "z", "line 8: `z` is both"),
        (DECAY, "level", "k", "line 5: duplicate key"),
        (DECAY, "start = 1", "start = true", "line 8: the start of `z` must be a number or a formula"),
        (DECAY, "k = 1", "k = '1'", "line 4: invalid type: string \"1\", expected a number without quotes"),
        (DECAY, "k = 1", "k =\u{a0}1", "the line holds the typeset character U+00A0"),
        (BALL, "= -1", "= 2", "line 7: `direction` must be 1 or -1"),
        (BALL, "direction = -1", "set = { w = 0 }", "line 7: `w` is not a state"),
    ] {
        let sandbox = with_model(&model.replace(from, to));
        sandbox.run("ode --model m.toml --out o").refused(cause);
        assert!(sandbox.listing("o").is_empty());
    }
}

#[test]
fn bad_options_are_refused() {
    let sandbox = with_model(DECAY);
    sandbox.write("typo.csv", "k,levl\n1,2\n");
    sandbox.write("gap.csv", "k,level\n1,2\n3,\n");
    for (options, cause) in [
        ("--sweep q=0:1:2", "`q` is not a parameter"),
        ("--sweep k=0:1", "NAME=FROM:TO:COUNT"),
        ("--sweep k=0:1:0", "whole number from 1"),
        ("--sweep k=0:1:1e30", "at most"),
        ("--sweep k=0:1:2 --sweep k=0:1:2", "`k` is given twice"),
        ("--parameters typo.csv", "`levl` is not a parameter"),
        ("--parameters gap.csv", "line 3: there is no value for `level`"),
        ("--rtol 1e-9 --dtype f32", "in f32 it must be from"),
        ("--atol -1e-3", "atol is -1e-3"),
    ] {
        sandbox.run(&format!("ode --model m.toml --out o {options}")).refused(cause);
    }
    assert!(!sandbox.path("o").exists());
}
