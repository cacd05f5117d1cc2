//! What differs from lane to lane: sweeps, and the rows of a table.

use std::collections::HashMap;
use std::ops::Range;
use std::str::FromStr;

use manylane::{Context, Matrix, Scalar, Vector};

use super::model::Model;
use super::{Arguments, labels};
use crate::failure::{Failure, Result};
use crate::sheet::{Names, Sheet, is_missing};
use crate::terminal;

const MAX_LANES: u64 = 1 << 36;

#[derive(Clone, Debug)]
pub struct Sweep {
    name: String,
    from: f64,
    to: f64,
    count: usize,
}

impl FromStr for Sweep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, range) = text.split_once('=').unwrap_or_default();
        let [from, to, count] = range.split(':').map(str::trim).collect::<Vec<_>>()[..] else {
            return Err("write it as NAME=FROM:TO:COUNT, such as rho=0:21:1000".into());
        };
        let number = |text: &str| {
            text.parse()
                .ok()
                .filter(|number: &f64| number.is_finite())
                .ok_or_else(|| format!("`{text}` is not a finite number"))
        };
        let whole = number(count)?;
        if whole < 1.0 || whole.fract() != 0.0 {
            return Err(format!("the count must be a whole number from 1, not {count}"));
        }
        Ok(Self { name: name.trim().into(), from: number(from)?, to: number(to)?, count: whole as usize })
    }
}

enum Values {
    Swept(Sweep),
    Listed(Vec<f64>),
}

/// One parameter or start that is not the model's own.
struct Varied {
    /// A position among the parameters and then the states.
    place: usize,
    values: Values,
    /// Consecutive lanes that share a value.
    repeat: usize,
}

impl Varied {
    fn value(&self, lane: usize) -> f64 {
        match &self.values {
            Values::Listed(values) => values[lane / self.repeat],
            Values::Swept(Sweep { from, to, count, .. }) => match lane / self.repeat % count {
                0 => *from,
                k if k + 1 == *count => *to,
                k if (to - from).is_finite() => from + k as f64 * ((to - from) / (count - 1) as f64),
                k => 2.0 * (from / 2.0 + k as f64 * ((to / 2.0 - from / 2.0) / (count - 1) as f64)),
            },
        }
    }
}

/// Every row of the table with every point of the sweeps. The last sweep varies fastest.
pub struct Lanes {
    pub count: usize,
    /// The file that lists the labels of the table's rows, if they have any.
    pub labels: Option<Vec<u8>>,
    varied: Vec<Varied>,
}

/// The inputs of some lanes.
pub struct Inputs<T: Scalar, C: Context> {
    pub start: Vector<T, C>,
    pub parameters: Vector<T, C>,
    pub doses: Option<Matrix<T, C>>,
}

fn unknown(name: &str, names: &[&str]) -> String {
    format!(
        "`{name}` is not a parameter or a state of the model, which has {}",
        names[..names.len().min(20)].join(", ")
    )
}

/// The columns of a table, by their use.
#[derive(Default)]
struct Columns {
    varied: Vec<Varied>,
    labels: Vec<usize>,
}

/// Sorts the columns into those that `names` has and labels. Each row stands for `repeat` lanes.
fn columns(sheet: &Sheet, names: &[&str], repeat: usize) -> Result<Columns> {
    if sheet.row_count() == 0 {
        return Err(sheet.error("there are no rows below the header"));
    }
    let (index, mut columns, mut taken) = (Names::new(names), Columns::default(), HashMap::new());
    for (column, header) in sheet.names().iter().enumerate() {
        let is_filled = (0..sheet.row_count()).any(|row| !is_missing(sheet.text(row, column)));
        if header.is_empty() {
            // R and pandas save the names of the rows in a first column that has no heading.
            columns.labels.extend((column == 0 && is_filled).then_some(column));
            continue;
        }
        let place = match index.meanings(header)[..] {
            [place] => place,
            [] if labels::holds_labels(sheet, column) => {
                let holds = if sheet.has_numbers(column) { "IDs" } else { "no numbers" };
                let fate =
                    if is_filled { format!("only labels the lanes in {}", labels::FILE) } else { "is left out".into() };
                terminal::note(sheet.error(format!("the column `{header}` holds {holds}, and {fate}")));
                columns.labels.extend(is_filled.then_some(column));
                continue;
            }
            [] => {
                let hint = "if it numbers the rows, call it `id`";
                return Err(sheet.error(format!("the column {}; {hint}", unknown(header, names))));
            }
            [first, second, ..] => {
                let (first, second) = (names[first], names[second]);
                return Err(sheet.error(format!("the column `{header}` could be `{first}` or `{second}`; rename it")));
            }
        };
        if let Some(first) = taken.insert(place, column + 1) {
            return Err(sheet.error(format!("columns {first} and {} are both `{}`", column + 1, names[place])));
        }
        if let Some(row) = (0..sheet.row_count()).find(|&row| sheet.text(row, column).trim().is_empty()) {
            return Err(sheet.error(format!("line {}: there is no value for `{header}`", sheet.line(row))));
        }
        sheet.note_case(column, names[place]);
        let values = sheet.numbers(column)?;
        if let Some(row) = values.iter().position(|value| !value.is_finite()) {
            terminal::note(sheet.cell_error(row, column, "is not a finite number, so its lane may fail"));
        }
        columns.varied.push(Varied { place, values: Values::Listed(values), repeat });
    }
    if columns.varied.is_empty() {
        return Err(sheet.error(format!("no column is a parameter or a state; the header holds {}", sheet.listing())));
    }
    Ok(columns)
}

impl Lanes {
    pub fn new(model: &Model, arguments: &Arguments) -> Result<Self> {
        let names: Vec<_> =
            model.parameters.iter().map(|(name, _)| name).chain(&model.states).map(String::as_str).collect();
        let (mut count, mut varied) = (1_usize, Vec::new());
        for sweep in arguments.sweep.iter().rev() {
            let place = names.iter().position(|&name| name == sweep.name);
            let place = place.ok_or_else(|| Failure::input(unknown(&sweep.name, &names)).at("--sweep"))?;
            varied.push(Varied { place, values: Values::Swept(sweep.clone()), repeat: count });
            count = count.saturating_mul(sweep.count);
        }
        let mut labels = None;
        if let Some(path) = &arguments.parameters {
            let sheet = Sheet::open(path, &names, arguments.sheet)?;
            let columns = columns(&sheet, &names, count)?;
            varied.extend(columns.varied);
            if !columns.labels.is_empty() {
                labels = Some(labels::csv(&sheet, &columns.labels, count)?);
            }
            count = count.saturating_mul(sheet.row_count());
        }
        varied.sort_by_key(|varied| varied.place);
        if let Some(pair) = varied.windows(2).find(|pair| pair[0].place == pair[1].place) {
            return Err(Failure::input(format!(
                "`{}` is given twice by --sweep and --parameters",
                names[pair[0].place]
            )));
        }
        if count as u64 > MAX_LANES {
            return Err(Failure::input(format!("there may be at most {MAX_LANES} lanes")).at("--sweep"));
        }
        Ok(Self { count, labels, varied })
    }

    pub fn inputs<T: Scalar, C: Context>(
        &self,
        model: &Model,
        lanes: Range<usize>,
        context: &C,
    ) -> Result<Inputs<T, C>> {
        let (n, count) = (model.states.len(), model.parameters.len());
        let (of_parameters, of_states) =
            self.varied.split_at(self.varied.partition_point(|varied| varied.place < count));
        let varies =
            |function: &manylane::program::Function| of_parameters.iter().any(|varied| function.uses(varied.place));
        let (start_varies, doses_vary) = (varies(&model.start), varies(&model.doses));
        let backwards = model.times.last() < model.times.first();
        let mut own: Vec<f64> = model.parameters.iter().map(|&(_, value)| value).collect();
        let (mut state, mut start, mut parameters, mut doses) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for lane in lanes.clone() {
            of_parameters.iter().for_each(|varied| own[varied.place] = varied.value(lane));
            parameters.extend(own.iter().copied().map(T::of));
            if start_varies || lane == lanes.start {
                state = model.start.evaluate(&own)?;
            }
            of_states.iter().for_each(|varied| state[varied.place - count] = varied.value(lane));
            start.extend(state.iter().copied().map(T::of));
            if doses_vary || lane == lanes.start {
                let values = model.doses.evaluate(&own)?;
                let mut columns: Vec<_> = values.chunks(1 + n).collect();
                columns.sort_by(|a, b| if backwards { b[0].total_cmp(&a[0]) } else { a[0].total_cmp(&b[0]) });
                doses.extend(columns.concat().into_iter().map(T::of));
            }
        }
        let (dose_count, dose_lanes) =
            (model.doses.outputs() / (1 + n), if doses_vary { lanes.len() } else { lanes.len().min(1) });
        Ok(Inputs {
            start: Vector::from_vec(context, n, lanes.len(), start)?,
            parameters: Vector::from_vec(context, count, lanes.len(), parameters)?,
            doses: (dose_count > 0)
                .then(|| Matrix::from_vec(context, 1 + n, dose_count, dose_lanes, doses))
                .transpose()?,
        })
    }
}
