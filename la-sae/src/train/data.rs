//! The rows of a training run, with their targets.

use la_core::backend::host_zeros;
use la_core::{Buffer, Context};

use crate::source::read_finite;
use crate::{Error, Result, RowSource};

/// What [`Training::run_on`](super::Training::run_on) learns from.
#[derive(Clone, Copy)]
#[must_use]
pub struct TrainingData<'a> {
    pub(super) examples: Examples<'a>,
    pub(super) heldout: Option<Examples<'a>>,
}

impl<'a> TrainingData<'a> {
    /// Rows to reconstruct.
    pub fn new(rows: &'a dyn RowSource) -> Self {
        Self { examples: Examples { rows, targets: None }, heldout: None }
    }

    /// Trains a transcoder, which predicts each row's target instead.
    pub fn targets(mut self, targets: &'a dyn RowSource) -> Self {
        self.examples.targets = Some(targets);
        self
    }

    /// Scores the model now and then on rows that it never learns from. A transcoder needs their `targets`.
    pub fn heldout(self, rows: &'a dyn RowSource, targets: Option<&'a dyn RowSource>) -> Self {
        Self { heldout: Some(Examples { rows, targets }), ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        self.examples.check("train on")?;
        self.heldout.map_or(Ok(()), |heldout| heldout.check_held_out(self.examples.widths()))
    }
}

impl std::fmt::Debug for TrainingData<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("TrainingData").field("rows", &self.examples.rows.name()).finish_non_exhaustive()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Widths {
    pub(super) row: usize,
    /// `None` for an autoencoder.
    pub(super) target: Option<usize>,
}

impl Widths {
    pub(super) fn output(self) -> usize {
        self.target.unwrap_or(self.row)
    }

    pub(super) fn joined(self) -> usize {
        self.row + self.target.unwrap_or(0)
    }

    /// Refuses `name`, which has these widths, unless they are the model's.
    pub(super) fn check(self, name: &str, model: Self) -> Result<()> {
        let cause = match (self.target, model.target) {
            _ if self.row != model.row => {
                format!("its rows have {} columns, but the model's have {}", self.row, model.row)
            }
            (None, Some(_)) => "the model is a transcoder, so each row needs a target".into(),
            (Some(_), None) => "the model is an autoencoder, so it takes no targets".into(),
            (Some(own), Some(output)) if own != output => {
                format!("the targets have {own} columns, but the model's outputs have {output}")
            }
            _ => return Ok(()),
        };
        Err(Error::input(name, cause))
    }
}

/// As a source, each row is followed by its target, so that they are shuffled together.
#[derive(Clone, Copy)]
pub(super) struct Examples<'a> {
    pub(super) rows: &'a dyn RowSource,
    pub(super) targets: Option<&'a dyn RowSource>,
}

impl Examples<'_> {
    pub(super) fn widths(&self) -> Widths {
        Widths { row: self.rows.width(), target: self.targets.map(RowSource::width) }
    }

    pub(super) fn check(&self, purpose: &str) -> Result<()> {
        let count = self.rows.count();
        if count == 0 {
            return Err(Error::input(self.rows.name(), format!("there are no rows to {purpose}")));
        }
        match self.targets.filter(|targets| targets.count() != count) {
            Some(targets) => {
                Err(Error::input(targets.name(), format!("there are {} targets, but {count} rows", targets.count())))
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_held_out(&self, model: Widths) -> Result<()> {
        self.check("hold out")?;
        self.widths().check(&format!("held out, {}", self.rows.name()), model)
    }
}

impl RowSource for Examples<'_> {
    fn count(&self) -> usize {
        self.rows.count()
    }

    fn width(&self) -> usize {
        self.widths().joined()
    }

    fn read(&self, first: usize, out: &mut [f32]) -> Result<()> {
        let Some(targets) = self.targets else { return self.rows.read(first, out) };
        for (source, start) in [(self.rows, 0), (targets, self.rows.width())] {
            let mut part = host_zeros(out.len() / self.width() * source.width())?;
            read_finite(source, first, &mut part)?;
            for (joined, values) in out.chunks_exact_mut(self.width()).zip(part.chunks_exact(source.width())) {
                joined[start..][..values.len()].copy_from_slice(values);
            }
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.rows.name()
    }
}

/// Rows and their targets on a context.
pub(super) struct Batch<C: Context> {
    pub(super) rows: Buffer<f32, C>,
    pub(super) targets: Option<Buffer<f32, C>>,
}

impl<C: Context> Batch<C> {
    /// Uploads what was read from [`Examples`].
    pub(super) fn of_joined(context: &C, joined: Vec<f32>, widths: Widths) -> Result<Self> {
        let joined = Buffer::from_vec(context, joined)?;
        if widths.target.is_none() {
            return Ok(Self { rows: joined, targets: None });
        }
        let examples = joined.as_vector(widths.joined(), joined.len() / widths.joined())?;
        Ok(Self {
            rows: examples.elements(..widths.row)?.to_vector()?.into_buffer(),
            targets: Some(examples.elements(widths.row..)?.to_vector()?.into_buffer()),
        })
    }
}
