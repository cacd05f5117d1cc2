use std::path::Path;

use clap::Parser;
use proptest::prelude::*;

use super::{Arguments, Lanes, Model};
use crate::failure::Result;
use crate::fuzz;

const MODELS: [&str; 2] = [
    r#"times = [0, 0.5, 2e0]
[parameters]
k = 1
[states]
x = { start = "2*k", rate = "-k*x + t", atol = 1e-9 }
y = { start = 0, rate = 'x - y', mass = 0 }
[[events]]
when = "x - 1"
direction = -1
set = { x = "x/2" }
[[doses]]
time = 1
add = { y = "k" }
"#,
    r#"times = [1]
parameters.k = 2
events = [{ when = 1, set.x = 0 }]
[states.x]
start = 1
rate = """
k"""
"#,
];

const PIECES: [&str; 28] = [
    "\n",
    "\r",
    "\"",
    "'",
    "[",
    "]",
    "{",
    "}",
    "=",
    ",",
    ".",
    "#",
    "\\",
    "-",
    "0",
    "x",
    "k",
    "t",
    "é",
    "\0",
    "nan",
    "inf",
    "1e999",
    "9223372036854775808",
    "1979-05-27",
    "[[events]]\nwhen = 0\n",
    "\n[states.z]\n",
    "\\u{0}",
];

fn parse(text: &str) -> Result<Model> {
    Model::parse(Path::new("m.toml"), text)
}

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    arguments: Arguments,
}

#[test]
fn models_past_a_limit_are_refused_with_the_line() {
    let listed = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let states = |count| format!("[states]\n{}", listed(count, |at| format!("y{at} = {{ start = 0, rate = 0 }}\n")));
    for (body, cause) in [
        (
            states(1) + "[parameters]\n" + &listed(65_537, |at| format!("p{at} = 0\n")),
            "line 65541: a model may have at most 65536 parameters",
        ),
        (states(1) + &"[[events]]\nwhen = 0\n".repeat(1025), "line 2053: a model may have at most 1024 events"),
        (states(4095) + &"[[doses]]\ntime = 0\nadd = {}\n".repeat(513), "at most 512 doses with this many states"),
        (states(4097), "m.toml: ode: the number of states is 4097"),
        (format!("a = {}", "[".repeat(100_000)), "line 2"),
        (format!("{}a = 1", "a.".repeat(100_000)), "m.toml, line"),
    ] {
        let message = parse(&format!("times = [0]\n{body}")).err().expect(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #![proptest_config(fuzz::seeded())]

    #[test]
    fn a_mutated_model_is_whole_or_refused_by_name(text in fuzz::mutated(&MODELS, &PIECES)) {
        match parse(&text) {
            Ok(model) => {
                let values: Vec<f64> = model.parameters.iter().map(|&(_, value)| value).collect();
                prop_assert_eq!(model.start.evaluate(&values)?.len(), model.states.len());
                prop_assert!(model.doses.evaluate(&values)?.len().is_multiple_of(1 + model.states.len()));
                prop_assert!(!model.times.is_empty() && model.times.iter().all(|time| time.is_finite()));
            }
            Err(failure) => prop_assert!(failure.to_string().starts_with("m.toml"), "{failure}"),
        }
    }

    #[test]
    fn mutated_sweeps_give_finite_values_or_name_the_flag(
        sweeps in prop::collection::vec(
            fuzz::mutated(
                &["k=0:21:1000", "x=-1e308:1e308:7"],
                &["=", ":", "-", ".", "e", "0", "9", "e9", "e308", "nan", " ", "é"],
            ),
            1..3,
        ),
    ) {
        let flags = ["ode", "--model=m", "--out=o"].map(String::from).into_iter();
        let line = Line::try_parse_from(flags.chain(sweeps.iter().map(|sweep| format!("--sweep={sweep}"))));
        let model = parse("times = [0]\nparameters.k = 0\nstates.x = { start = 0, rate = 0 }")?;
        let lanes = line
            .map_err(|error| error.to_string())
            .and_then(|line| Lanes::new(&model, &line.arguments).map_err(|failure| failure.to_string()));
        match lanes {
            Ok(lanes) => {
                let last = lanes.count.saturating_sub(8)..lanes.count;
                let inputs = lanes.inputs::<f64, _>(&model, last, &manylane::Cpu::with_threads(1)?)?;
                let values = [inputs.start.to_vec()?, inputs.parameters.to_vec()?].concat();
                prop_assert!(values.iter().all(|value| value.is_finite()));
            }
            Err(message) => prop_assert!(message.contains("--sweep"), "{message}"),
        }
    }
}
