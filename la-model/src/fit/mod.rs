//! Equations fitted to each group of rows of a table, or along the last axis of arrays.

mod arrays;
mod course;
mod data_sets;
mod diagnosis;
mod dynamics;
mod evaluator;
mod fitter;
mod fitting;
mod inquiry;
mod model;
mod observations;
mod outcomes;
mod prediction;
mod settings;
mod stack;
mod starts;
mod table;
mod timetable;
mod traces;
mod undetermined;

pub use arrays::{ArrayFits, ArrayFitting, ArraySummary};
pub use diagnosis::{Cause, Diagnosis};
pub use fitting::{FitWorkload, Fitting, GroupFit, GroupFits};
pub use model::FitModel;
pub use observations::{Group, Observations};
pub use prediction::Prediction;
pub use settings::FitSettings;
pub use stack::Arrays;
pub use table::Table;
