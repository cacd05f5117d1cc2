//! The reader of model files.

use manylane::Cpu;
use manylane::model::{Error, Lanes, OdeModel, OdeOptions, Simulation};
use manylane::ode::OdeMethod;
use proptest::prelude::*;

use crate::fuzz;

const MODELS: [&str; 3] = [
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
    r#"times = { from = 0, to = 2, count = 3 }
outputs = ["C", "y"]
parameters.k = 2
definitions.C = "f(D, 2)*light(t)"
definitions.D = "x/k"
functions.f = { of = ["x", "n"], is = "x^n" }
tables.light = { x = [0, 1], y = [1, 0], between = "step" }
states = { x = { start = 1, rate = "if(x > 0.5, -C, 0)" }, y = { start = 0 } }
reactions = [{ equation = "2 x + y -> y", rate = "k*x" }]
doses = [{ time = 0, add = { y = 1 }, every = 1, count = 2, over = "1/k" }]
events = [{ when = "C > 5 and t > 1", set = { x = "k/2" } },
    { when = "y > 1", cascade = true, at_start = true, remember = { old = "x" }, set = { y = "old" } }]
"#,
];

const PIECES: [&str; 36] = [
    "->",
    "+",
    "(",
    ")",
    "C",
    "D",
    "f(",
    "light",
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

#[test]
fn a_fault_carries_its_line_and_its_cause() {
    for (from, to, expected_line, start_of_cause) in [
        ("-k*x", "-k*w", 5, "the rate of `x`, column 4: unknown name `w`"),
        ("2*k", "2*y", 5, "the start of `x`, column 3: `y` is a state"),
        ("0.5", "3", 1, "`times` must be sorted, but 2 comes after 3"),
        ("mass", "mas", 6, "unknown field `mas`"),
        ("x - 1", "x >", 8, "`when`, column 4: expected a number"),
        ("{ y =", "{ k =", 13, "`k` is not a state"),
    ] {
        let error = OdeModel::parse(&MODELS[0].replace(from, to)).unwrap_err();
        let Error::Text { line, cause, .. } = &error else { panic!("{error:?}") };
        assert!(*line == Some(expected_line) && cause.starts_with(start_of_cause), "{error:?}");
        assert_eq!(manylane::Error::from(error.clone()).to_string(), format!("model, line {expected_line}: {cause}"));
    }
}

#[test]
fn faults_in_definitions_tables_reactions_and_doses_carry_their_lines() {
    for (from, to, expected_line, part_of_cause) in [
        ("count = 3", "count = 0.5", 1, "count"),
        ("[\"C\", ", "[\"c\", ", 2, "`c` is not a state"),
        ("f(D, 2)", "f(D)", 4, "`f` takes 2 arguments, not 1"),
        ("x/k", "C/k", 4, "`D`"),
        ("x^n", "f(x, n)", 6, "`f`"),
        ("x = [0, 1]", "x = [1, 0]", 7, "`light`"),
        ("y = [1, 0]", "y = [1]", 7, "`light`"),
        ("-> y", "-> z", 9, "`z`"),
        ("every = 1, ", "", 10, "`count` needs `every`"),
        ("1/k", "D", 10, "`D` depends on `x`"),
        ("cascade = true, ", "", 12, "need `cascade = true`"),
        ("at_start = true", "direction = 1", 12, "takes no `direction`"),
        ("old = \"x\"", "old = \"old\"", 12, "unknown name `old`"),
    ] {
        let error = OdeModel::parse(&MODELS[2].replace(from, to)).expect_err(to);
        let Error::Text { line, cause, .. } = &error else { panic!("{error:?}") };
        assert!(*line == Some(expected_line) && cause.contains(part_of_cause), "{to}: {error:?}");
    }
}

#[test]
fn a_definition_is_computed_once() -> Result<(), Error> {
    let doubling: String = (1..=200).map(|at| format!("d{at} = 'sin(d{0}) + cos(d{0})'\n", at - 1)).collect();
    let model = OdeModel::parse(&format!(
        "times = [0]\nstates.y = {{ start = 1, rate = 'd200' }}\n[definitions]\nd0 = 'y'\n{doubling}"
    ))?;
    assert!(Simulation::<f64>::new(Lanes::new(&model), OdeOptions::new())?.workload().operations < 700);
    Ok(())
}

#[test]
fn bytes_may_be_utf_16_but_not_endless() -> Result<(), Error> {
    let utf16: Vec<u8> = format!("\u{feff}{}", MODELS[0]).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let model = OdeModel::read(&utf16[..])?;
    assert!(model.states() == ["x", "y"] && model.parameters() == ["k"] && model.parameter_values() == [1.0]);
    let endless = OdeModel::read(std::io::repeat(b' '));
    assert!(matches!(endless, Err(Error::Text { line: None, cause, .. }) if cause.contains("64 MiB")));
    Ok(())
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
        (states(4097), "ode: the number of states is 4097"),
        (format!("a = {}", "[".repeat(100_000)), "line 2"),
        (format!("{}a = 1", "a.".repeat(100_000)), "line "),
    ] {
        let message = OdeModel::parse(&format!("times = [0]\n{body}")).expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
}

proptest! {
    #![proptest_config(fuzz::seeded())]

    #[test]
    fn a_mutated_model_is_whole_or_refused_by_name(text in fuzz::mutated(&MODELS, &PIECES)) {
        match OdeModel::parse(&text) {
            Ok(model) => {
                let options = OdeOptions::new().method(OdeMethod::Rosenbrock).max_steps(20);
                let simulation = Simulation::<f64>::new(Lanes::new(&model), options);
                prop_assume!(!matches!(simulation, Err(Error::Text { .. })), "only a fit can use a model without times");
                let (simulation, cpu) = (simulation?, Cpu::with_threads(1)?);
                prop_assert!(!simulation.times().is_empty() && simulation.times().iter().all(|time| time.is_finite()));
                let chunk = simulation.chunks(&cpu)?.next().expect("there is a lane")?;
                prop_assert_eq!(chunk.outputs()?.len(), simulation.times().len() * model.outputs().len());
            }
            Err(error) => prop_assert!(matches!(error, Error::Text { .. }), "{error}"),
        }
    }
}
