//! `ode` with default options, on models as people write them.

use crate::sandbox::{Outcome, Sandbox};

const METHODS: [&str; 5] = ["auto", "tsit5", "vern9", "rosenbrock", "bdf"];

fn run(model: &str, options: &str) -> (Sandbox, Outcome) {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", model);
    let outcome = sandbox.run(&format!("ode --model m.toml --out o {options}"));
    (sandbox, outcome)
}

/// Checks the last values of one of the arrays, to a share of each.
#[track_caller]
fn assert_ends_with(model: &str, options: &str, array: &str, expected: &[f64], rtol: f64) {
    let (sandbox, outcome) = run(model, options);
    outcome.exits(0);
    let found = sandbox.array(&format!("o/{array}.npy")).1;
    let is_near = |(found, expected): (&f64, &f64)| (found - expected).abs() <= rtol * expected.abs();
    assert!(found[found.len() - expected.len()..].iter().zip(expected).all(is_near), "{options}: {found:?}");
}

#[test]
fn a_formula_may_test_the_time_and_use_any_name() {
    let model = r#"times = [0, 100]
        [parameters]
        "rate (mg/h)" = 2000
        "t.on" = 5
        gamma = 0.001
        [states]
        A = { start = "e - exp(1)", rate = "if(`t.on` < t < t.on + gamma, `rate (mg/h)`*gamma(2), 0)" }"#;
    for method in METHODS {
        assert_ends_with(model, &format!("--method {method}"), "y", &[2.0], 1e-6);
    }
    let own_e = "times = [0, 1]\n[parameters]\ne = 3\n[states]\nx = { start = 0, rate = \"e\" }";
    assert_ends_with(own_e, "", "y", &[3.0], 1e-9);
    run("times = [0, 1]\n[states]\ne = { start = \"e\", rate = 0 }", "").1.refused("`e` is a state");
}

#[test]
fn an_event_that_is_a_test_fires_when_it_becomes_true() {
    let with = |when: &str| {
        format!("times = [0, 10]\n[states]\nx = {{ start = 0, rate = \"cos(t)\" }}\n[[events]]\nwhen = \"{when}\"")
    };
    let sixth = std::f64::consts::FRAC_PI_6;
    for (when, time) in [
        ("x > 0.5", sixth),
        ("x < 0.5 and t > 1", 5.0 * sixth),
        ("x > 0.5 and t > 4", 13.0 * sixth),
        ("x == -0.5", 7.0 * sixth),
        ("3 <= t <= 3.000001", 3.0),
        ("t >= 0", 0.0),
    ] {
        assert_ends_with(&with(when), "", "event_t", &[time], 1e-5);
    }
}

#[test]
fn a_strict_test_of_the_first_time_fires_once() {
    let model =
        "times = [0, 1]\n[states]\nn = { start = 0, rate = 0 }\n[[events]]\nwhen = 't > 0'\nset = { n = 'n + 1' }";
    for method in METHODS {
        assert_ends_with(model, &format!("--method {method}"), "y", &[0.0, 1.0], 0.0);
    }
}

#[test]
fn a_timed_event_at_the_first_time_fires() {
    let model = r#"times = [0, 6]
        [parameters]
        on = 1
        [states]
        u = { start = 0, rate = "0" }
        x = { start = 0, rate = "u - 0.5*x" }
        [[events]]
        when = "t - on"
        set = { u = "4" }"#;
    assert_ends_with(model, "--sweep on=2:0:3", "y", &[4.0, 0.0, 4.0, 8.0 * (1.0 - (-3_f64).exp())], 1e-5);
}

#[test]
fn a_state_without_its_own_tolerance_follows_its_scale() {
    let model = r#"times = [0, 6]
        [states]
        big = { start = 1, rate = 0, atol = 1e-3 }
        c = { start = 4e-12, rate = "-0.7*c" }"#;
    for method in METHODS {
        assert_ends_with(model, &format!("--method {method}"), "y", &[4e-12 * (-4.2_f64).exp()], 1e-4);
    }
    let steps = |options| run(model, options).0.integers("o/steps.npy")[0];
    assert!(steps("--atol 1e-9 --method bdf") < steps("--method bdf"));
}

#[test]
fn unix_seconds_work_in_f32_or_are_refused() {
    let model = r#"times = [1700000000, 1700000010, 1700000020]
        [states]
        x = { start = 1, rate = "-0.2*x" }
        [[doses]]
        time = 1700000015
        add = { x = 1 }"#;
    let expected = [(-2_f64).exp(), (-4_f64).exp() + (-1_f64).exp()];
    assert_ends_with(model, "--dtype f32", "y", &expected, 1e-3);
    assert_ends_with(model, "--dtype f32", "end_t", &[1_700_000_020.0], 0.0);
    run(&model.replace("-0.2*x", "sin(t)"), "--dtype f32").1.refused("use --dtype f64");
}

#[test]
fn a_dose_outside_the_span_gets_a_note() {
    let model = r#"times = [0.25, 3, 4]
        [parameters]
        at = 0
        [states]
        A = { start = 0, rate = "-A" }
        [[doses]]
        time = "at"
        add = { A = 100 }"#;
    run(model, "").1.exits(0).says("a dose is not given: its time, 0, is outside");
    run(model, "--sweep at=1:6:6").1.exits(0).says("in 2 of 6 lanes: their times, 5, 6, are outside");
    run(model, "--sweep at=5:16:12").1.exits(0).says("13, 14 and more, are outside");
    let late = format!("{model}\n[[doses]]\ntime = 11\nadd = {{ A = 1 }}");
    run(&late, "").1.exits(0).says("some doses are not given: their times, 0, 11, are outside");
    assert!(!run(model, "--sweep at=0.25:4:2").1.exits(0).stderr.contains("dose"));
}
