//! Why a model, or what was asked of it, is refused.

use std::fmt;

use crate::{OPERATION, Wording};

/// The result of reading, solving or fitting a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How many of a model's names a message lists.
const NAMES_SHOWN: usize = 20;

/// Why a model, or what was asked of it, is refused. `?` turns it into a [`la_core::Error`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// The text of an [`OdeModel`](crate::OdeModel) cannot be read, or has a fault.
    #[non_exhaustive]
    Text {
        /// The line of the fault, from 1, unless the fault is in the text as a whole.
        line: Option<usize>,
        /// What is wrong.
        cause: String,
    },
    /// A name is neither a parameter nor a state.
    #[non_exhaustive]
    UnknownName {
        /// The name that was given.
        name: String,
        /// The names that the model has.
        known: Vec<String>,
    },
    /// Two sweeps or columns vary the same thing.
    #[non_exhaustive]
    VariedTwice {
        /// The parameter or state.
        name: String,
    },
    /// The sweeps and the rows make too many lanes.
    #[non_exhaustive]
    TooManyLanes {
        /// The most that there may be.
        limit: u64,
    },
    /// `f32` cannot tell the times apart, and they cannot be counted from the first because the model uses `t`.
    #[non_exhaustive]
    CoarseTimes {
        /// The first time.
        first: f64,
        /// The distance from the first time to the last.
        span: f64,
    },
    /// A name cannot be a parameter of a [`FitModel`](crate::FitModel).
    #[non_exhaustive]
    Parameter {
        /// The name that was given.
        name: String,
        /// What is wrong, as the rest of a sentence that starts with the name.
        cause: String,
    },
    /// A name in a [`FitModel`](crate::FitModel) is neither a parameter nor a column of the table.
    #[non_exhaustive]
    MissingColumn {
        /// The name in the equation.
        name: String,
    },
    /// The column of a parameter of the differential equations has two values in one group.
    #[non_exhaustive]
    CovariateVaries {
        /// The parameter's name.
        name: String,
        /// Two rows of the table that differ.
        rows: [usize; 2],
    },
    /// No row of a table has every value that a fit needs.
    NoCompleteRow,
    /// Any other fault: of a formula, an option, a size, a solver or the device.
    Core(la_core::Error),
}

impl Error {
    /// The message, in a front end's words. `Display` uses the default ones.
    pub fn describe(&self, wording: &Wording<'_>) -> String {
        match self {
            Self::Text { line: Some(line), cause } => format!("line {line}: {cause}"),
            Self::Text { line: None, cause } => cause.clone(),
            Self::UnknownName { name, known } => {
                let shown = known[..known.len().min(NAMES_SHOWN)].join(", ");
                format!("`{name}` is not a parameter or a state of the model, which has {shown}")
            }
            Self::VariedTwice { name } => format!("`{name}` is given twice by {}", wording.sweeps_and_columns),
            Self::TooManyLanes { limit } => format!("there may be at most {limit} lanes"),
            Self::CoarseTimes { first, span } => format!(
                "the model uses `t`, and f32 cannot resolve a span of {span} at the time {first}: use {}, or count \
                 the times from 0",
                wording.double_precision
            ),
            Self::Parameter { name, cause } => format!("`{name}` {cause}"),
            Self::MissingColumn { name } => format!("`{name}` is neither a parameter nor a column"),
            Self::CovariateVaries { name, rows } => format!(
                "`{name}` is a parameter of the differential equations, so its column must be constant in each group, but \
                 {} differ",
                wording.list_rows(rows)
            ),
            Self::NoCompleteRow => "no row has a value in every column that the fit needs".to_owned(),
            Self::Core(error) => error.to_string(),
        }
    }

    /// A fault of a model's text that belongs to no one line.
    pub(crate) fn in_whole_text(cause: impl fmt::Display) -> Self {
        Self::Text { line: None, cause: cause.to_string() }
    }

    /// An argument whose value is not accepted.
    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Core(la_core::Error::invalid(OPERATION, reason))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&Wording::default()))
    }
}

impl std::error::Error for Error {}

impl From<la_core::Error> for Error {
    fn from(error: la_core::Error) -> Self {
        Self::Core(error)
    }
}

impl From<Error> for la_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) => error,
            Error::Text { line: Some(line), cause } => Self::input(format!("{OPERATION}, line {line}"), cause),
            Error::Text { line: None, cause } => Self::input(OPERATION, cause),
            other => Self::invalid(OPERATION, other.to_string()),
        }
    }
}
