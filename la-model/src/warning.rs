//! What a user should be told, though the work goes on.

use std::fmt;

use crate::wording::{Wording, plural};

/// Something that a user should be told, though the work goes on. Rows are those of the [`Table`](crate::Table).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Warning {
    /// Some lanes have a dose before the first time or after the last, which is not given.
    #[non_exhaustive]
    DoseOutsideSpan {
        /// The different times of such doses, or the first ten of them.
        times: Vec<f64>,
        /// Whether there are more than those.
        has_more: bool,
        /// The first of the times.
        first: f64,
        /// The last of the times.
        last: f64,
        /// How many lanes have such a dose.
        lanes: usize,
        /// How many lanes were solved.
        total: usize,
    },
    /// Some lanes ran out of steps under a method that is not for stiff equations.
    #[non_exhaustive]
    MayBeStiff,
    /// Some rows lack a value, and are left out of the fits.
    #[non_exhaustive]
    SkippedRows {
        /// Those rows.
        rows: Vec<usize>,
    },
    /// Some rows hold a value that will, or may, make their fit fail.
    #[non_exhaustive]
    BadRows {
        /// What is wrong with them.
        fault: RowFault,
        /// Those rows.
        rows: Vec<usize>,
    },
    /// Some observations have the time of a dose that comes later in the table, and are taken before it.
    #[non_exhaustive]
    ObservedBeforeDose {
        /// Their rows.
        rows: Vec<usize>,
    },
    /// Some fits ran in `f64` though `f32` was asked for, which would have blurred their data.
    #[non_exhaustive]
    FittedInF64 {
        /// How many did.
        fits: usize,
        /// How many fits there are.
        total: usize,
    },
    /// Some fits failed from the given start, and converged from a rescaled one.
    #[non_exhaustive]
    StartRescaled {
        /// How many did.
        fits: usize,
        /// How many fits there are.
        total: usize,
    },
    /// Some fits converged with a parameter on one of its bounds.
    #[non_exhaustive]
    OnBound {
        /// Its name.
        parameter: String,
        /// How many did.
        fits: usize,
        /// How many fits there are.
        total: usize,
    },
}

impl Warning {
    /// The message, in a front end's words. `Display` uses the default ones.
    pub fn describe(&self, wording: &Wording<'_>) -> String {
        let about_rows = |verb: &str, rows: &[usize], reason: &str| {
            format!("{verb} {} row{} {reason} ({})", rows.len(), plural(rows.len()), wording.list_rows(rows))
        };
        match self {
            Self::DoseOutsideSpan { times, has_more, first, last, lanes, total } => {
                let share = if lanes < total { format!(" in {lanes} of {total} lanes") } else { String::new() };
                let listed = times.iter().map(f64::to_string).collect::<Vec<_>>().join(", ");
                let more = if *has_more { " and more" } else { "" };
                let subject = match times.len() {
                    1 => format!("a dose is not given{share}: its time, {listed}, is"),
                    _ => format!("some doses are not given{share}: their times, {listed}{more}, are"),
                };
                format!("{subject} outside the span of `times`, from {first} to {last}")
            }
            Self::MayBeStiff => format!("some lanes ran out of steps: if they are stiff, try {}", wording.stiff_method),
            Self::SkippedRows { rows } => about_rows("skipped", rows, "with an empty cell"),
            Self::ObservedBeforeDose { rows } => {
                about_rows("took", rows, "as observed just before the dose that follows at the same time")
            }
            Self::BadRows { fault, rows } => {
                // A model may be finite at an infinite predictor, as `exp(-x)` is.
                let verb = if matches!(fault, RowFault::InfinitePredictor { .. }) { "found" } else { "cannot fit" };
                about_rows(verb, rows, &format!("in which {}", fault.describe(wording)))
            }
            Self::FittedInF64 { fits, total } => {
                format!("{fits} of {total} fits ran in f64, because f32 cannot hold the differences between their rows")
            }
            Self::StartRescaled { fits, total } => format!(
                "{fits} of {total} fits failed from the start, and converged once a parameter of it was rescaled; give {} \
                 values nearer the answer",
                wording.start
            ),
            Self::OnBound { parameter, fits, total } => {
                format!("in {fits} of {total} fits, `{parameter}` ended on a bound, and so has no standard error")
            }
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Wording::default()))
    }
}

/// What is wrong in a row of a fit: with its data, or with the model there.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum RowFault {
    /// The left side of the equation is NaN or infinite.
    #[non_exhaustive]
    ResponseNotFinite {
        /// The left side, as it was written.
        response: String,
    },
    /// The left side is below zero, though the loss is Poisson's.
    #[non_exhaustive]
    NegativeCount {
        /// The left side, as it was written.
        response: String,
    },
    /// The standard deviation of the left side is zero or negative.
    #[non_exhaustive]
    SigmaNotPositive,
    /// A predictor is infinite.
    #[non_exhaustive]
    InfinitePredictor {
        /// Its name.
        predictor: String,
    },
    /// The standard deviation of a predictor is negative or infinite.
    #[non_exhaustive]
    BadPredictorSigma {
        /// The predictor's name.
        predictor: String,
    },
    /// The time is before the differential equations start.
    #[non_exhaustive]
    BeforeStart {
        /// When they start.
        start: f64,
    },
    /// A dose has no time, or its time or its amount is infinite.
    #[non_exhaustive]
    DoseNotFinite,
    /// No row of the group has a finite value in the column of a parameter of the differential equations.
    #[non_exhaustive]
    CovariateMissing {
        /// The parameter's name.
        name: String,
    },
    /// The right side is NaN or infinite.
    #[non_exhaustive]
    ModelNotFinite,
    /// The right side is a mean that cannot give the count observed, under Poisson's loss.
    #[non_exhaustive]
    MeanNotPositive,
    /// A derivative of the right side is NaN or infinite.
    #[non_exhaustive]
    DerivativeNotFinite {
        /// The parameter that it is taken by.
        parameter: String,
    },
}

impl RowFault {
    /// A clause that says what is wrong.
    pub(crate) fn describe(&self, wording: &Wording<'_>) -> String {
        match self {
            Self::ResponseNotFinite { response } => format!("`{response}` is not finite"),
            Self::NegativeCount { response } => format!("`{response}` is a negative count"),
            Self::SigmaNotPositive => format!("{} is not positive", wording.sigma),
            Self::InfinitePredictor { predictor } => format!("`{predictor}` is infinite"),
            Self::BadPredictorSigma { .. } => format!("{} is negative or infinite", wording.predictor_sigma),
            Self::BeforeStart { start } => {
                format!("the time is before {start}, where the differential equations start,")
            }
            Self::DoseNotFinite => "a dose lacks a finite time or amount".to_owned(),
            Self::CovariateMissing { name } => format!("`{name}` has no finite value"),
            Self::ModelNotFinite => "the model is not finite".to_owned(),
            Self::MeanNotPositive => "the mean count is not positive".to_owned(),
            Self::DerivativeNotFinite { parameter } => format!("the derivative by `{parameter}` is not finite"),
        }
    }
}
