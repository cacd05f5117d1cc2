//! The command's words for the messages of the library.

use manylane::model::Wording;

use crate::report::short_number;

/// Names each setting by its flag.
pub fn flags<'a>() -> Wording<'a> {
    let mut wording = Wording::default();
    wording.start = "--start";
    wording.max_iterations = "--max-iterations";
    wording.sigma = "--sigma-y";
    wording.predictor_sigma = "--sigma-x";
    wording.double_precision = "--dtype f64";
    wording.stiff_method = "--method auto";
    wording.sweeps_and_columns = "--sweep and --parameters";
    wording.number = |value| short_number(value, 6);
    wording
}

/// Also names each row of a table by its line in the file.
pub fn flags_and_lines(lines: &[usize]) -> Wording<'_> {
    let mut wording = flags();
    wording.lines = Some(lines);
    wording
}
