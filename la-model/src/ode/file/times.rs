//! The times at which a model reports.

use toml::Spanned;

use super::schema::{EvenTimes, Times};
use super::source::Source;
use crate::Result;
use crate::ode::lanes::evenly_spaced;

const MAX_EVEN_TIMES: usize = 1 << 24;

pub fn read(source: Source<'_>, times: &Spanned<Times>) -> Result<Vec<f64>> {
    let finite = |time| source.number(time, "a time must be finite", f64::is_finite);
    let list = match times.get_ref() {
        Times::Listed(list) => list,
        Times::Even(EvenTimes { from, to, count: text }) => {
            let (from, to, count) = (finite(from)?, finite(to)?, source.count(text)?);
            if count > MAX_EVEN_TIMES {
                return Err(source.error(text, format!("`count` may be at most {MAX_EVEN_TIMES}")));
            }
            return Ok((0..count).map(|index| evenly_spaced(from, to, count, index)).collect());
        }
    };
    let values = list.iter().map(finite).collect::<Result<Vec<_>>>()?;
    let first = *values.first().ok_or_else(|| source.error(times, "`times` is empty, but its first is the start"))?;
    let falling = values.iter().find(|&&time| time != first).is_some_and(|&time| time < first);
    let is_out_of_order = |&at: &usize| if falling { values[at] > values[at - 1] } else { values[at] < values[at - 1] };
    if let Some(at) = (1..values.len()).find(is_out_of_order) {
        let cause = format!("`times` must be sorted, but {} comes after {}", values[at], values[at - 1]);
        return Err(source.error(&list[at], cause));
    }
    Ok(values)
}
