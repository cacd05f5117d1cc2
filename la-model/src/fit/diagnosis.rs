//! Why a fit failed, as a value and in words.

use std::fmt;

use la_core::{ScalarKind, Status};

use crate::{RowFault, Wording};

/// Why a fit failed, from [`Fitting::diagnose`](crate::Fitting::diagnose). Its message also says what to try.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// What was found.
    pub cause: Cause,
    /// Each parameter's name, and its value where the fit stopped.
    pub parameters: Vec<(String, f64)>,
    /// The parameters that the data do not settle, if the others could be fitted.
    pub undetermined: Vec<String>,
    /// The type that the fit was computed in.
    pub precision: ScalarKind,
}

/// What made a fit fail. Rows are those of the [`Table`](crate::Table), counted from 0.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cause {
    /// There are fewer complete rows than free parameters.
    #[non_exhaustive]
    TooFewRows {
        /// How many complete rows there are.
        count: usize,
    },
    /// No start could fit some rows.
    #[non_exhaustive]
    BadData {
        /// What is wrong with them.
        fault: RowFault,
        /// Those rows.
        rows: Vec<usize>,
    },
    /// The formula of a start gives no finite number for this group.
    #[non_exhaustive]
    NoStart {
        /// The parameter whose start it is.
        parameter: String,
    },
    /// At the start, the differential equations do not reach the last observation.
    #[non_exhaustive]
    NotIntegrated {
        /// Why they end. It is a success if an event stops them.
        status: Status,
        /// When they end.
        time: f64,
    },
    /// The model cannot be used at the start.
    #[non_exhaustive]
    BadStart {
        /// What is wrong with it.
        fault: RowFault,
        /// The rows in which it is.
        rows: Vec<usize>,
        /// Whether those are all the rows of the group.
        in_every_row: bool,
        /// Whether another start was found at which the model can be used in some of them.
        depends_on_start: bool,
    },
    /// The model is finite at the start, but the sum of squares is not.
    #[non_exhaustive]
    Overflow,
    /// The fit was still moving at its last iteration.
    #[non_exhaustive]
    IterationLimit,
    /// Where the fit stopped, the model does not change with some parameters.
    #[non_exhaustive]
    NoEffect {
        /// Their names.
        parameters: Vec<String>,
    },
    /// Where the fit stopped, two parameters have nearly the same effect.
    #[non_exhaustive]
    SameEffect {
        /// The name of the earlier.
        first: String,
        /// The name of the later.
        second: String,
    },
    /// Some parameters can stand in for others, though no two alone can.
    #[non_exhaustive]
    Undetermined,
    /// No step improves the fit, as at a kink or at the edge of the model's domain.
    #[non_exhaustive]
    Stalled,
}

impl Diagnosis {
    /// The message, in a front end's words. `Display` uses the default ones.
    pub fn describe(&self, wording: &Wording<'_>) -> String {
        let pairs = self.parameters.iter().map(|(name, value)| format!("{name}={}", (wording.number)(*value)));
        let point = pairs.collect::<Vec<_>>().join(",");
        let blame_start = format!("the start is the likely cause, so give {} values nearer the answer", wording.start);
        let named = match self.undetermined.len() {
            0 => String::new(),
            count if count == self.parameters.len() => "no parameter is determined: ".to_owned(),
            _ => format!(
                "the data do not settle `{}`, and the rest are given all the same: ",
                self.undetermined.join("` or `")
            ),
        };
        let dead_end = |finding: &str| {
            format!("{named}at {point}, {finding}; unless the data cannot settle this model, {blame_start}")
        };
        let message = match &self.cause {
            // Precision has no part in these two, so they get no advice about it.
            Cause::TooFewRows { count } => {
                return format!("it needs a complete row for each free parameter, and has {count}");
            }
            Cause::BadData { fault, rows } => {
                return format!("{} in {}", fault.describe(wording), wording.list_rows(rows));
            }
            Cause::BadStart { fault, in_every_row: true, .. } => {
                format!("at the start {point}, {} in every row; {blame_start}", fault.describe(wording))
            }
            Cause::BadStart { fault, rows, depends_on_start: true, .. } => {
                format!(
                    "at the start {point}, {} in {}; {blame_start}",
                    fault.describe(wording),
                    wording.list_rows(rows)
                )
            }
            Cause::BadStart { fault, rows, .. } => format!(
                "at the start {point}, {} in {}; change the start or the model, or leave that out of the data",
                fault.describe(wording),
                wording.list_rows(rows)
            ),
            Cause::NoStart { parameter } => format!("the start of `{parameter}` is not a finite number for its data"),
            Cause::NotIntegrated { status, time } => {
                let why = match status {
                    Status::Success => "an event stops them".to_owned(),
                    Status::InvalidInput => {
                        "a dose has no time, a negative length, or a lag that puts it before the start".to_owned()
                    }
                    other => other.to_string(),
                };
                let time = (wording.number)(*time);
                format!("at the start {point}, the differential equations end at t = {time} ({why}); {blame_start}")
            }
            Cause::Overflow => format!("the sum of squares overflows at {point}; {blame_start}"),
            Cause::IterationLimit => {
                format!("it had reached {point}; raise {}, or else {blame_start}", wording.max_iterations)
            }
            Cause::NoEffect { parameters } => {
                dead_end(&format!("the model does not change with `{}`", parameters.join("` or `")))
            }
            Cause::SameEffect { first, second } => {
                dead_end(&format!("`{first}` and `{second}` have nearly the same effect"))
            }
            Cause::Undetermined => dead_end("some parameters can stand in for others"),
            Cause::Stalled => dead_end("no step improves the fit, as at a kink or at the edge of the model's domain"),
        };
        match self.precision {
            ScalarKind::F32 => format!("{message}; or f32 is too coarse: try {}", wording.double_precision),
            _ => message,
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Wording::default()))
    }
}
