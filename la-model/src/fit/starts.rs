//! Starts made from each fit's own data, and random ones.

use std::f64::consts::E;

use la_core::backend::check;
use la_core::program::build::{Builder, Input, Int, Interface, Launch, Output, Program};
use la_core::program::{Expr, Formula, Function};
use la_core::{Buffer, Context, Scalar, Vector};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::data_sets::{DataSets, Layout, download};
use crate::{Error, OPERATION, Result};

/// Where a parameter lacks a bound, its random starts lie within this factor of the given one.
const RANDOM_FACTOR: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
enum Summary {
    Min,
    Max,
    Mean,
    First,
    Last,
}

impl Summary {
    fn named(name: &str) -> Option<Self> {
        let all = [
            ("min", Self::Min),
            ("max", Self::Max),
            ("mean", Self::Mean),
            ("first", Self::First),
            ("last", Self::Last),
        ];
        all.into_iter().find(|&(known, _)| known == name).map(|(_, summary)| summary)
    }

    /// That of the values in the rows from `first` up to `end` that are not NaN.
    fn over(self, b: &Builder, first: Int, end: Int, value: impl Fn(Int) -> Expr) -> Expr {
        let (so_far, count) = (b.var(f64::NAN), b.var(0.0));
        b.for_range(first, end, |row| {
            let (before, x) = (so_far.get(), value(row));
            let after = match self {
                Self::Min => before.min(x),
                Self::Max => before.max(x),
                Self::Mean => before + x,
                Self::First => before,
                Self::Last => x,
            };
            so_far.set(x.is_nan().select(before, count.get().eq(0.0).select(x, after)));
            count.set(count.get() + x.is_nan().select(0.0, 1.0));
        });
        if let Self::Mean = self { so_far.get() / count.get() } else { so_far.get() }
    }
}

/// A formula for each parameter.
#[derive(Clone, Debug)]
pub(super) struct Starts {
    formulas: Vec<Formula>,
    pub columns: Vec<String>,
}

impl Starts {
    pub fn parse(parameters: &[String], texts: &[impl AsRef<str>]) -> Result<Self> {
        check::size(OPERATION, "the number of starts", parameters.len(), texts.len())?;
        let mut starts = Self { formulas: Vec::new(), columns: Vec::new() };
        for (name, text) in parameters.iter().zip(texts) {
            let refuse = |cause: String| Error::Parameter { name: name.clone(), cause };
            let formula = Formula::parse_with(text.as_ref(), |name| Summary::named(name).map(|_| 1));
            let formula = formula.map_err(|error| refuse(format!("has a start that cannot be read: {error}")))?;
            if formula.names().next().is_none() && !constant(&formula)?.is_finite() {
                return Err(refuse(format!("has the start `{}`, which is not a finite number", formula.text())));
            }
            starts.formulas.push(formula);
        }
        starts.settle(true);
        Ok(starts)
    }

    pub fn settle(&mut self, e_is_column: bool) {
        let names = self.formulas.iter().flat_map(Formula::names).filter(|&name| e_is_column || name != "e");
        self.columns = names.map(str::to_owned).collect();
        self.columns.sort();
        self.columns.dedup();
    }

    pub fn prepare(&self) -> Result<Start> {
        if self.columns.is_empty() {
            return self.formulas.iter().map(constant).collect::<Result<_>>().map(Start::Same);
        }
        // From the columns and the summaries to each summary's argument, which needs only earlier ones, and the starts.
        let (width, mut summaries) = (self.columns.len(), Vec::new());
        let count = self.formulas.iter().flat_map(Formula::calls).count();
        let function = Function::trace(width + count, |inputs| {
            let mut outputs = Vec::new();
            let column =
                |name: &str| self.columns.iter().position(|known| known == name).map_or(E.into(), |at| inputs[at]);
            let mut call = |name: &str, arguments: &[Expr]| {
                summaries.extend(Summary::named(name));
                outputs.push(arguments[0]);
                inputs[width + outputs.len() - 1]
            };
            let starts: Vec<Expr> = self.formulas.iter().map(|formula| formula.record(column, &mut call)).collect();
            [outputs, starts].concat()
        })?;
        let starts = Function::trace(function.inputs(), |inputs| function.call(inputs).split_off(count))?;

        let mut interface = Interface::new();
        let (rows, output) = (interface.input_of::<i64>("rows"), interface.output("starts"));
        let columns: Vec<Input> = self.columns.iter().map(|_| interface.input("column")).collect();
        let program = Program::build(&interface, |b| {
            let (first, end, mut inputs) = (rows.get(0), rows.get(1), vec![Expr::from(f64::NAN); width + count]);
            for (k, summary) in summaries.iter().enumerate() {
                let in_row = |row| {
                    columns
                        .iter()
                        .map(|column| column.get(row))
                        .chain(inputs[width..].iter().copied())
                        .collect::<Vec<_>>()
                };
                inputs[width + k] = summary.over(b, first, end, |row| function.call(&in_row(row))[k]);
            }
            for at in (0..width).filter(|&at| starts.uses(at)) {
                inputs[at] = Summary::First.over(b, first, end, |row| columns[at].get(row));
            }
            output.set_from(0, &starts.call(&inputs));
        })?;
        Ok(Start::FromData(Box::new(StartProgram { program, rows, columns, output, p: self.formulas.len() })))
    }
}

/// The value of a formula that has no columns.
fn constant(formula: &Formula) -> Result<f64> {
    Ok(Function::trace(0, |_| [formula.record(|_| E.into(), |_, arguments| arguments[0])])?.evaluate(&[])?[0])
}

#[derive(Debug)]
pub(super) enum Start {
    Same(Vec<f64>),
    FromData(Box<StartProgram>),
}

/// One worker for each fit.
#[derive(Debug)]
pub(super) struct StartProgram {
    program: Program,
    /// The first row, and the end.
    rows: Input<i64>,
    columns: Vec<Input>,
    output: Output,
    p: usize,
}

impl Start {
    /// The start of each lane, one after another.
    pub fn of<T: Scalar, C: Context>(&self, context: &C, sets: &DataSets) -> Result<Vec<f64>> {
        let StartProgram { program, rows, columns, output, p } = match self {
            Self::Same(start) => return Ok(start.repeat(sets.lanes())),
            Self::FromData(program) => &**program,
        };
        let distinct = if let Layout::Even { .. } = sets.layout { 1 } else { sets.lanes() };
        let ends = (0..distinct).map(|lane| sets.rows(lane)).flat_map(|rows| [rows.start as i64, rows.end as i64]);
        let (ends, mut starts) =
            (Buffer::from_vec(context, ends.collect())?, Vector::<T, C>::scratch(context, *p, sets.lanes())?);
        sets.with_columns(context, sets.start_columns.iter(), |views| {
            let launch = Launch::new(program, context, sets.lanes()).input_buffer(*rows, &ends, distinct);
            let launch = columns.iter().zip(views).fold(launch, |launch, (&port, &view)| launch.input(port, view));
            Ok(launch.output(*output, &mut starts).run()?)
        })?;
        Ok(download(starts.view())?)
    }
}

/// For each lane its own start, and then `count − 1` random ones. Every lane gets the same draws.
pub(super) fn scattered(starts: &[f64], bounds: &[[f64; 2]], count: usize, seed: u64) -> Vec<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let shares: Vec<f64> = (bounds.len()..count * bounds.len()).map(|_| random.random()).collect();
    let draw = |share: f64, start: f64, [low, high]: [f64; 2]| match (
        low.is_finite() && high.is_finite(),
        low > 0.0 || high < 0.0,
    ) {
        (true, true) => (low.abs().ln() * (1.0 - share) + high.abs().ln() * share).exp().copysign(low),
        (true, false) => low * (1.0 - share) + high * share,
        _ if start == 0.0 => 2.0 * share - 1.0,
        _ => start * RANDOM_FACTOR.powf(2.0 * share - 1.0),
    };
    let mut all = Vec::with_capacity(starts.len() * count);
    for start in starts.chunks(bounds.len()) {
        all.extend(start);
        all.extend(
            shares
                .iter()
                .zip(start.iter().zip(bounds).cycle())
                .map(|(&share, (&start, &bounds))| draw(share, start, bounds)),
        );
    }
    all
}
