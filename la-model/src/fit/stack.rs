//! Named arrays that broadcast, read some lanes at a time.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use la_core::backend::check;

use crate::{Error, OPERATION, Result};

/// Fills a slice with an array's values from a position on.
type Read<'a> = dyn Fn(usize, &mut [f64]) -> la_core::Result<()> + Sync + 'a;

/// Named arrays, which are read as they are needed and so may exceed memory.
///
/// The last axis holds the points of a fit, and all axes broadcast as in NumPy. NaN is a missing point.
#[derive(Default)]
#[must_use]
pub struct Arrays<'a> {
    sources: BTreeMap<String, Source<'a>>,
}

struct Source<'a> {
    shape: Vec<usize>,
    read: Box<Read<'a>>,
}

impl<'a> Arrays<'a> {
    /// No arrays yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an array, or replaces the one of this name. One that the model does not use is ignored.
    ///
    /// `read(position, values)` fills `values` from that position on, counted with the last axis varying fastest.
    pub fn array(
        mut self,
        name: impl Into<String>,
        shape: &[usize],
        read: impl Fn(usize, &mut [f64]) -> la_core::Result<()> + Sync + 'a,
    ) -> Self {
        let shape = if shape.is_empty() { vec![1] } else { shape.to_vec() };
        self.sources.insert(name.into(), Source { shape, read: Box::new(read) });
        self
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.sources.contains_key(name)
    }
}

impl fmt::Debug for Arrays<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.sources.iter().map(|(name, source)| (name, &source.shape))).finish()
    }
}

/// The arrays that a model uses, and the shape that they broadcast to.
#[derive(Debug)]
pub(super) struct Stack<'a> {
    arrays: Arrays<'a>,
    /// Without the last axis.
    pub shape: Vec<usize>,
    pub lanes: usize,
    pub points: usize,
}

impl<'a> Stack<'a> {
    pub fn new(mut arrays: Arrays<'a>, used: &[&str]) -> Result<Self> {
        if let Some(name) = used.iter().find(|name| !arrays.has(name)) {
            return Err(Error::MissingColumn { name: (*name).to_owned() });
        }
        arrays.sources.retain(|name, _| used.contains(&name.as_str()));
        // From the last axis on, each length and the array that gave it.
        let mut axes: Vec<(usize, &str)> = vec![(1, "")];
        for (name, source) in &arrays.sources {
            axes.resize(axes.len().max(source.shape.len()), (1, ""));
            for (axis, &len) in axes.iter_mut().zip(source.shape.iter().rev()).filter(|&(_, &len)| len != 1) {
                if axis.0 != 1 && axis.0 != len {
                    return Err(Error::invalid(format!(
                        "the shapes {:?} of `{}` and {:?} of `{name}` do not broadcast; the last axis holds the points, so an \
                         array with one value for each fit needs a last axis of length 1",
                        arrays.sources[axis.1].shape, axis.1, source.shape
                    )));
                }
                *axis = (len, name);
            }
        }
        let (points, shape): (usize, Vec<usize>) = (axes[0].0, axes[1..].iter().rev().map(|&(len, _)| len).collect());
        if points == 0 {
            return Err(Error::invalid(format!("the last axis of `{}` has no points", axes[0].1)));
        }
        let lanes = check::count(OPERATION, &shape)?;
        check::count(OPERATION, &[lanes, points])?;
        Ok(Self { arrays, shape, lanes, points })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.arrays.sources.keys().map(String::as_str)
    }

    /// An array's points in each of `lanes`, or just once if all lanes have the same.
    pub fn read(&self, name: &str, lanes: Range<usize>) -> Result<Vec<f64>> {
        let Source { shape, read } = &self.arrays.sources[name];
        let (&width, leading) = shape.split_last().expect("a shape has an axis");
        let own_lanes: usize = leading.iter().product();
        let read_runs = |runs: &[Range<usize>]| -> Result<Vec<f64>> {
            let mut values = la_core::backend::host_zeros(runs.iter().map(Range::len).sum::<usize>() * width)?;
            let mut rest = &mut values[..];
            for run in runs {
                read(run.start * width, rest.split_off_mut(..run.len() * width).expect("there is room for each run"))?;
            }
            Ok(values)
        };
        let values = if own_lanes == 1 || own_lanes == self.lanes {
            read_runs(&[if own_lanes == 1 { 0..1 } else { lanes }])?
        } else {
            let wanted: Vec<usize> = lanes.map(|lane| self.own_lane(leading, lane)).collect();
            let mut distinct = wanted.clone();
            distinct.sort_unstable();
            distinct.dedup();
            let runs: Vec<_> = distinct.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect();
            let values = read_runs(&runs)?;
            wanted
                .iter()
                .flat_map(|lane| &values[distinct.partition_point(|other| other < lane) * width..][..width])
                .copied()
                .collect()
        };
        Ok(if width == self.points {
            values
        } else {
            values.iter().flat_map(|&value| std::iter::repeat_n(value, self.points)).collect()
        })
    }

    /// Where a lane of the whole stack lies in an array with these leading axes.
    fn own_lane(&self, leading: &[usize], mut lane: usize) -> usize {
        let (mut own, mut stride) = (0, 1);
        for (&len, &own_len) in self.shape.iter().rev().zip(leading.iter().rev()) {
            own += lane % len % own_len * stride;
            (lane, stride) = (lane / len, stride * own_len);
        }
        own
    }
}
