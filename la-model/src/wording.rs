//! The words in which front ends differ.

/// How many rows a message lists.
const ROWS_SHOWN: usize = 5;

/// What a front end calls its settings and its rows, so that a message can say what to change there.
///
/// ```
/// use manylane::model::{Warning, Wording};
///
/// fn show(warning: &Warning) {
///     let mut wording = Wording::default();
///     wording.stiff_method = "--method bdf";
///     eprintln!("{}", warning.describe(&wording));
/// }
/// ```
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wording<'a> {
    /// The start of a fit, as in "give … values nearer the answer".
    pub start: &'a str,
    /// The limit on a fit's iterations, as in "raise …".
    pub max_iterations: &'a str,
    /// The standard deviation of a response, as in "… is not positive".
    pub sigma: &'a str,
    /// The standard deviation of a predictor, as in "… is negative or infinite".
    pub predictor_sigma: &'a str,
    /// Computing in `f64`, as in "try …".
    pub double_precision: &'a str,
    /// The methods for stiff equations, as in "try …".
    pub stiff_method: &'a str,
    /// What varies the lanes, as in "given twice by …".
    pub sweeps_and_columns: &'a str,
    /// The line of a file that each row of the table came from. Without them, rows are counted from 0.
    pub lines: Option<&'a [usize]>,
    /// Writes the value of a parameter.
    pub number: fn(f64) -> String,
}

impl Default for Wording<'_> {
    fn default() -> Self {
        Self {
            start: "starting",
            max_iterations: "`max_iterations`",
            sigma: "the sigma",
            predictor_sigma: "the sigma of a predictor",
            double_precision: "f64",
            stiff_method: "the method `Auto`",
            sweeps_and_columns: "the sweeps and columns",
            lines: None,
            number: |value| format!("{value:?}"),
        }
    }
}

impl Wording<'_> {
    /// `line 5`, or `rows 5, 8` and so on up to the first few.
    pub(crate) fn list_rows(&self, rows: &[usize]) -> String {
        let shown = &rows[..rows.len().min(ROWS_SHOWN)];
        let lines: Option<Vec<usize>> =
            self.lines.and_then(|lines| shown.iter().map(|&row| lines.get(row).copied()).collect());
        let noun = if lines.is_some() { "line" } else { "row" };
        let numbers: Vec<String> = lines.as_deref().unwrap_or(shown).iter().map(usize::to_string).collect();
        let more = if rows.len() > ROWS_SHOWN { ", …" } else { "" };
        format!("{noun}{} {}{more}", plural(rows.len()), numbers.join(", "))
    }
}

/// The ending of a noun of which there are `count`.
pub(crate) fn plural(count: usize) -> &'static str {
    if count > 1 { "s" } else { "" }
}
