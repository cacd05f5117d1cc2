//! The `manylane` binary, run as a user runs it.

#[cfg(target_os = "linux")]
mod claims;
mod dictionary;
mod dictionary_kinds;
mod dictionary_rows;
mod everywhere;
mod fit;
mod fit_cases;
mod fit_models;
#[cfg(unix)]
mod folders;
#[cfg(unix)]
mod headers;
#[cfg(unix)]
mod manual;
mod ode;
mod ode_cases;
#[cfg(unix)]
mod outputs;
mod sandbox;
mod solver;
#[cfg(target_os = "linux")]
mod stub_driver;
mod system;
mod tables;
mod workbooks;
