//! `manylane demo`.

use manylane::{Context, Job, Work};
use serde_json::json;

use super::showcase::{self, Outcome};
use crate::failure::Result;
use crate::report::{Report, short_number};
use crate::session::Session;

struct Demo;

impl Job for Demo {
    type Output = manylane::Result<Vec<Outcome>>;

    fn work(&self) -> Work {
        Work::new(1e10, 2e8) + Work::routing(4096, 256, 8192)
    }

    fn run<C: Context>(self, context: &C) -> Self::Output {
        showcase::all().into_iter().map(|show| show(context)).collect()
    }
}

pub fn run(session: &Session) -> Result<Report> {
    let outcomes = session.run(Demo)?;
    let mut table = vec![["solver", "problem", "ms", "largest error", "check"].map(String::from).to_vec()];
    table.extend(outcomes.iter().map(|outcome| {
        let check = if outcome.passed() { "ok" } else { "WRONG" };
        let (ms, error) = (short_number(outcome.ms, 3), short_number(outcome.error, 2));
        vec![outcome.solver.to_owned(), outcome.problem.clone(), ms, error, check.to_owned()]
    }));
    let describe = |outcome: &Outcome| {
        let Outcome { solver, problem, ms, error, tolerance } = outcome;
        json!({"solver": solver, "problem": problem, "ms": ms, "error": error, "tolerance": tolerance, "ok": outcome.passed()})
    };
    let demos: Vec<_> = outcomes.iter().map(describe).collect();
    Ok(Report::new().table(table).json("demos", demos).fail_if(!outcomes.iter().all(Outcome::passed)))
}
