//! Standard test problems, from `ivp.json` in the folder that `MANYLANE_DATA` names.

use la_core::program::{Expr, Formula, Function};
use la_core::{Context, Result, Scalar};
use la_solve::ode::{Crossing, Ode};
use serde_json::Value;

use super::{METHODS, STIFF_METHODS, solve};
use crate::harness::Outcome;

fn numbers(list: &Value) -> Vec<f64> {
    list.as_array().into_iter().flatten().filter_map(Value::as_f64).collect()
}

fn system(problem: &Value, states: usize, parameters: &[&String]) -> Result<Ode> {
    let names: Vec<_> =
        (1..=states).map(|k| format!("y{k}")).chain(parameters.iter().map(|&name| name.clone())).collect();
    let parse = |text: &Value| Formula::parse(text.as_str().unwrap_or_default())?.function(&names);
    let parse_all = |list: &Value| list.as_array().into_iter().flatten().map(parse).collect::<Result<Vec<_>>>();
    let call = |functions: &[Function], y: &[Expr], p: &[Expr]| -> Vec<Expr> {
        functions.iter().flat_map(|function| function.call(&[y, p].concat())).collect()
    };
    let rates = parse_all(&problem["rhs"])?;
    let ode = Ode::new(states, parameters.len(), |_, y, p| call(&rates, y, p))?;
    let Some(event) = problem.get("event") else { return Ok(ode) };
    let (root, reset) = ([parse(&event["root"])?], parse_all(&event["reset"])?);
    let crossing = if event["direction"] == -1 { Crossing::Falling } else { Crossing::Rising };
    ode.reset_at(crossing, |_, y, p| call(&root, y, p)[0], |_, y, p| call(&reset, y, p))
}

pub fn standard_problems_reach_their_references<C: Context>(context: &C) -> Outcome {
    let folder = std::env::var("MANYLANE_DATA").map_err(|_| "set MANYLANE_DATA to the folder with ivp.json")?;
    let file: Value = serde_json::from_slice(&std::fs::read(std::path::Path::new(&folder).join("ivp.json"))?)?;
    for problem in file["problems"].as_array().ok_or("no problems")? {
        let (start, reference) = (numbers(&problem["y0"]), numbers(&problem["reference"]["y_end"]));
        let (names, values): (Vec<_>, Vec<_>) = problem["params"]
            .as_object()
            .ok_or("no params")?
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_f64()?)))
            .unzip();
        let (ode, atol) = (system(problem, start.len(), &names)?, problem["atol"].as_f64().ok_or("no atol")?);
        for &method in if problem["stiff"] == true { &STIFF_METHODS[..] } else { &METHODS[..] } {
            let mut digits = Vec::new();
            for rtol in [1e-4, 1e-6, 1e-8, 1e-10, 1e-12] {
                let solver = ode.solver::<f64, C>(method).rtol(rtol).atol(atol * rtol / 1e-6);
                let (solved, _) = solve(context, solver, &[&start], &[&values], &[numbers(&problem["span"])])?;
                let errors =
                    solved.states[0][start.len()..].iter().zip(&reference).map(|(y, exact)| (y / exact - 1.0).abs());
                digits.push((-errors.fold(0.0, Scalar::max_or_nan).log10(), solved.reports[0].steps));
            }
            println!("{} {method:?}: digits and steps {digits:.1?}", problem["name"]);
            // The references themselves are good to about 10 digits.
            assert!(digits.windows(3).all(|run| run[2].0 > (run[0].0 + 1.0).min(9.5)) && digits[4].0 > 6.5);
        }
    }
    Ok(())
}
