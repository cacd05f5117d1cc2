//! `fit` of differential equations and of arrays, and the newer files of `ode`.

use serde_json::json;

use crate::sandbox::Sandbox;

const DECAY: &str =
    "outputs = ['C']\nparameters = { k = 1, V = 1 }\ndefinitions.C = 'A/V'\nstates.A = { start = 0, rate = '-k*A' }";
const DOSED: &str = "fit --data f.csv --by id --ode m.toml --time hour --dose A=amt --model level=C";

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    let near = |(a, b): (&f64, &f64)| (a - b).abs() < 1e-5 || (a.is_nan() && b.is_nan());
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(near), "{found:?} is not {expected:?}");
}

fn dosed(more_rows: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", DECAY);
    let rows = "id,hour,amt,V,level\n=a,0,16,2,\n=a,1,0,,4\n=a,2,,2,2\nb,1,4,1,0\nb,2,0,1,2\nb,3,0,1,1\n";
    sandbox.write("f.csv", format!("{rows}{more_rows}"));
    sandbox
}

#[test]
fn doses_and_covariates_come_from_the_rows() {
    let sandbox = dosed("c,,4,1,\nc,1,0,1,2\n");
    let outcome = sandbox.run(&format!("{DOSED} --start k=1 --share k --json --out o --plot p.svg")).exits(1);
    let report =
        outcome.says("group `c` failed (invalid input): a dose lacks a finite time or amount in line 8").json();
    assert_near(&[0, 1].map(|group| report["fits"][group]["parameters"]["k"].as_f64().unwrap()), &[2_f64.ln(); 2]);
    assert_eq!(report["fits"][0]["degrees_of_freedom"], 3);
    assert!(sandbox.text("o/estimates.csv").contains("note,covariance_k\n'=a,k,0.693147"));
    assert!(sandbox.text("o/fitted.csv").contains("prediction_high,hour\n'=a,3,level,4.0,"));
    assert!(roxmltree::Document::parse(&sandbox.text("p.svg")).is_ok());
    sandbox.run(&format!("{DOSED} --start k=1 --out o --brief")).exits(1);
    assert_eq!(sandbox.listing("o"), ["fits.csv"]);
}

#[test]
fn mistakes_in_a_fit_of_equations_are_refused() {
    for (more_rows, flags, cause) in [
        ("b,4,0,3,1\n", "--start k=1", "must be constant in each group, but lines 5, 8 differ"),
        ("", "--start C=1", "`C` is the time or a definition"),
        ("", "--start k=1 --dose k=amt", "--dose: `k` is not a state"),
        ("", "--start k=1 --share V", "--share: `V` is not in --start"),
        ("", "--start k=max(levl)", "`levl` is neither"),
        ("", "--start k=1/0", "not a finite number"),
        ("", "--start k=1 --confidence 95", "below 1"),
        ("", "--start k=1 --plot m.toml", "would be replaced"),
    ] {
        dosed(more_rows).run(&format!("{DOSED} {flags}")).refused(cause);
    }
    dosed("").run("fit --data f.csv --model level=k --start k=1 --rtol 1e-3").refused("--ode");
}

#[test]
fn random_starts_escape_a_local_minimum() {
    let sandbox = Sandbox::new();
    let rows: String = (0..40).map(|i| f64::from(i) / 8.0).map(|x| format!("{x},{}\n", (4.0 * x).sin())).collect();
    sandbox.write("f.csv", format!("x,y\n{rows}"));
    let frequency = |flags: &str| {
        let fit = format!("fit --data f.csv --model y=sin(w*x) --start w=1 --bound w=0.5:6 --json {flags}");
        sandbox.run(&fit).exits(0).json()["fits"][0]["parameters"]["w"].as_f64().unwrap()
    };
    assert!(frequency("") < 3.0);
    assert_near(&[frequency("--random-starts 40")], &[4.0]);
}

#[test]
fn a_fit_that_ends_on_a_bound_and_a_plot_of_another_name_get_notes() {
    let sandbox = Sandbox::new();
    sandbox.write("f.csv", "g,x,µg\nlow,1,0.01\nlow,2,0.02\nmid,1,0.5\nmid,2,1.1\nhigh,1,3\nhigh,2,6\n");
    for precision in ["f32", "f64"] {
        let fit = "fit --data f.csv --by g --model µg=a*x+b --start a=1,b=0 --bound a=0.1:0.7,b=0:0 --out o";
        let outcome = sandbox.run(&format!("{fit} --dtype {precision} --plot p.png")).exits(0);
        outcome.says("in 2 of 3 fits, `a` ended on a bound").says("p.png holds SVG");
        let estimates = sandbox.text("o/estimates.csv");
        let noted = estimates.lines().filter(|line| line.contains("on a bound"));
        assert!(noted.map(|line| line.split_once(",a,").unwrap().0).eq(["low", "high"]), "{estimates}");
    }
}

#[test]
fn arrays_of_several_chunks_give_maps() {
    let (sandbox, pixels) = (Sandbox::new(), 300 * 300);
    let slope = |pixel: usize| if pixel % 1001 == 7 { f64::NAN } else { (1 + pixel % 977) as f64 };
    let y: Vec<f64> = (0..pixels)
        .flat_map(|pixel| [1.0, 2.0, if pixel == 80_000 { f64::NAN } else { 3.0 }].map(|x| x * slope(pixel)))
        .collect();
    sandbox.write_npy("y.npy", &[300, 300, 3], &y);
    sandbox.write_npy("x.npy", &[3], &[1_i32, 2, 3]);
    let fit = "fit --array y=y.npy --model y=a*x --start a=first(y)/2 --out o";
    let report = sandbox.run(&format!("{fit} --array x=x.npy --covariance --plot p.svg --json")).exits(1).json();
    assert_eq!(report["failures"], json!({ "too few points": 90 }));
    let (shape, found) = sandbox.array("o/parameters.npy");
    assert_eq!([shape, sandbox.array("o/status.npy").0], [vec![300, 300, 1], vec![300, 300]]);
    assert_near(&found, &(0..pixels).map(slope).collect::<Vec<_>>());
    assert_eq!(
        roxmltree::Document::parse(&sandbox.text("p.svg"))
            .unwrap()
            .descendants()
            .filter(|node| node.has_tag_name("image"))
            .count(),
        4
    );
    sandbox.run(&format!("{fit} --array x=x.npy")).exits(1);
    assert!(!sandbox.path("o/covariance.npy").exists());

    sandbox.run(fit).refused("`x` is neither in --start nor an --array");
    sandbox.run(&format!("{fit} --array x=o/rss.npy")).refused("do not broadcast");
}

#[test]
fn a_sweep_writes_sensitivities_and_labels_its_axes() {
    let sandbox = Sandbox::new();
    sandbox.write("m.toml", DECAY);
    sandbox.run("ode --model m.toml --out o").refused("m.toml: the model has no `times`");
    sandbox.write("m.toml", format!("times = [0, 1]\n{}", DECAY.replace("start = 0", "start = 1")));
    sandbox.run("ode --model m.toml --sweep V=1:100:3:log --sensitivities V,A --out o").exits(0);
    let left = (-1_f64).exp();
    assert_near(&sandbox.array("o/parameters.npy").1, &[1.0, 1.0, 1.0, 10.0, 1.0, 100.0]);
    assert_near(&sandbox.array("o/end_y.npy").1, &[left; 3]);
    let (shape, found) = sandbox.array("o/sensitivities.npy");
    assert_eq!(shape, [3, 2, 1, 2]);
    assert_near(&found[4..8], &[-0.01, 0.1, -0.01 * left, 0.1 * left]);
    assert!(sandbox.text("o/names.json").contains(r#""outputs":["C"]"#));

    sandbox.run("ode --model m.toml --sweep k=1:2:50 --out o --plot p.svg").exits(0);
    assert!(!sandbox.path("o/sensitivities.npy").exists() && sandbox.text("p.svg").contains("percentiles"));
    sandbox.run("ode --model m.toml --sweep V=0:1:3:log --out o").refused("cannot reach or cross 0");
}
