//! An equation fitted to each group of rows of a table.

mod diagnosis;
mod fitting;
mod inquiry;
mod model;
mod observations;
mod table;

pub use diagnosis::{Cause, Diagnosis};
pub use fitting::{FitWorkload, Fitting, GroupFit, GroupFits};
pub use model::FitModel;
pub use observations::{Group, Observations};
pub use table::Table;
