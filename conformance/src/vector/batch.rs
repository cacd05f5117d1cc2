//! Operands in every shape and placement, each with a copy on the host for the oracle.

use std::ops::Range;

use la_core::{Context, Result, Scalar, Vector, VectorView, VectorViewMut};
use proptest::prelude::*;

use crate::harness::Outcome;
use crate::support::{close, for_all, rng, uniform};

/// The lane lengths around the widths of registers, warps and blocks, and one far past them.
pub(crate) const LENGTHS: [usize; 11] = [0, 1, 3, 31, 32, 33, 64, 85, 86, 300, 300_000];
/// More lanes than a 16-bit grid dimension holds.
pub(crate) const MANY_LANES: usize = 70_000;

/// Where a batch lies in the vector that holds it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Placement {
    Whole,
    /// After one other lane, so it may be misaligned.
    Shifted,
    /// The second of two columns, so its lanes have gaps.
    Column,
}

/// One shape of an operation. Slot 0 is the destination, and the others are operands.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) len: usize,
    pub(crate) slots: [(usize, Placement); 4],
}

impl Setup {
    pub(crate) fn whole(len: usize, lanes: usize) -> Self {
        Self { len, slots: [(lanes, Placement::Whole); 4] }
    }

    pub(crate) fn lanes(&self) -> usize {
        self.slots[0].0
    }

    fn fixed() -> Vec<Self> {
        use Placement::*;
        let mut setups = Vec::new();
        for len in LENGTHS {
            for lanes in [0, 1, 2, MANY_LANES].into_iter().filter(|lanes| lanes * len < 1_000_000) {
                let (whole, mixed) = (lanes < 2 || len <= 300, lanes > 1 || len <= 300);
                setups.extend(whole.then_some(Self::whole(len, lanes)));
                setups.extend(
                    mixed.then_some(Self { len, slots: [(lanes, Column), (lanes, Column), (1, Whole), (1, Shifted)] }),
                );
            }
            if len <= 300 {
                setups.push(Self { len, slots: [(6, Whole), (2, Whole), (3, Column), (6, Shifted)] });
                setups.push(Self { len, slots: [(6, Shifted), (6, Shifted), (6, Whole), (2, Column)] });
            }
        }
        setups
    }

    fn arbitrary() -> impl Strategy<Value = Self> {
        let placement = || prop::sample::select(&[Placement::Whole, Placement::Shifted, Placement::Column][..]);
        let operands = prop::array::uniform3((0_usize..4, placement()));
        let len = prop_oneof![4 => 1_usize..20, 3 => 20_usize..300, 1 => 2000_usize..2100];
        (len, 1_usize..5, 1_usize..40, placement(), operands).prop_map(|(len, groups, size, first, operands)| {
            let size = size.min(8192 / len);
            let [x, y, z] =
                operands.map(|(choice, placement)| ([groups * size, groups * size, groups, 1][choice], placement));
            Self { len, slots: [(groups * size, first), x, y, z] }
        })
    }
}

/// Checks `case` on the fixed shapes, then on random ones.
pub(crate) fn for_each_setup(case: &dyn Fn(Setup) -> Outcome) -> Outcome {
    for setup in Setup::fixed() {
        case(setup).map_err(|error| format!("{setup:?}: {error}"))?;
    }
    for_all(32, Setup::arbitrary(), case)
}

/// What an element should be, and the size of the terms that were rounded to reach it.
#[derive(Clone, Copy)]
pub(crate) struct Expected {
    value: f64,
    scale: f64,
}

impl Expected {
    pub(crate) fn exactly(value: f64) -> Self {
        Self { value, scale: 0.0 }
    }

    pub(crate) fn rounded(value: f64) -> Self {
        Self { value, scale: value.abs() }
    }

    /// A sum in any order, whose roundings grow like the square root of the number of terms.
    pub(crate) fn sum(terms: impl IntoIterator<Item = f64>) -> Self {
        let (value, size, count) =
            terms.into_iter().fold((0.0, 0.0, 0.0), |(sum, size, count): (f64, f64, f64), term| {
                (sum + term, size + term.abs(), count + 1.0)
            });
        Self { value, scale: size * (1.0 + count.sqrt() / 4.0) }
    }

    /// A function of a sum of positive terms, which does not enlarge its relative error.
    pub(crate) fn then(self, function: impl Fn(f64) -> f64) -> Self {
        let value = function(self.value);
        Self { value, scale: if self.scale == 0.0 { 0.0 } else { value * self.scale / self.value } }
    }

    pub(crate) fn check<T: Scalar>(&self, found: T) -> Outcome {
        let tolerance = if self.scale.is_finite() { 4.0 * T::epsilon().widen() * self.scale } else { 0.0 };
        match close(found.widen(), self.value, tolerance) {
            true => Ok(()),
            false => Err(format!("found {found:e}, expected {:e} ± {tolerance:e}", self.value).into()),
        }
    }
}

/// Checks a whole vector against `expected(lane, index)`.
pub(crate) fn check_vector<T: Scalar, C: Context>(
    found: &Vector<T, C>,
    (len, lanes): (usize, usize),
    expected: &dyn Fn(usize, usize) -> Expected,
) -> Outcome {
    assert_eq!((found.len(), found.lanes()), (len, lanes), "the result's length and lanes");
    for (at, value) in found.to_vec()?.into_iter().enumerate() {
        let (lane, index) = (at / len, at % len);
        expected(lane, index).check(value).map_err(|error| format!("lane {lane}, element {index}: {error}"))?;
    }
    Ok(())
}

/// Random lanes inside a larger vector, whose other elements must never change.
pub(crate) struct Batch<T: Scalar, C: Context> {
    backing: Vector<T, C>,
    host: Vec<T>,
    elements: Range<usize>,
    lanes: Range<usize>,
    destination_lanes: usize,
}

impl<T: Scalar, C: Context> Batch<T, C> {
    pub(crate) fn new(context: &C, setup: Setup, slot: usize) -> Result<Self> {
        Self::with_len(context, setup, slot, setup.len)
    }

    pub(crate) fn with_len(context: &C, setup: Setup, slot: usize, len: usize) -> Result<Self> {
        let (elements, lanes) = match setup.slots[slot] {
            (lanes, Placement::Whole) => (0..len, 0..lanes),
            (lanes, Placement::Shifted) => (0..len, 1..lanes + 1),
            (lanes, Placement::Column) => (len..2 * len, 0..lanes),
        };
        let host = uniform(&mut rng(slot as u64), elements.end * lanes.end);
        let backing = Vector::from_slice(context, elements.end, lanes.end, &host)?;
        Ok(Self { backing, host, elements, lanes, destination_lanes: setup.lanes() })
    }

    /// The same batch with `change` applied to every value.
    pub(crate) fn map(mut self, change: impl Fn(f64) -> f64) -> Result<Self> {
        self.host.iter_mut().for_each(|value| *value = T::of(change(value.widen())));
        self.backing.copy_from_slice(&self.host)?;
        Ok(self)
    }

    pub(crate) fn view(&self) -> VectorView<'_, T, C> {
        match self.lanes.start {
            0 => self.backing.elements(self.elements.clone()),
            _ => self.backing.lane_range(self.lanes.clone()),
        }
        .expect("the batch lies within its backing")
    }

    pub(crate) fn view_mut(&mut self) -> VectorViewMut<'_, T, C> {
        match self.lanes.start {
            0 => self.backing.elements_mut(self.elements.clone()),
            _ => self.backing.lane_range_mut(self.lanes.clone()),
        }
        .expect("the batch lies within its backing")
    }

    /// The original value that destination lane `lane` reads, by the broadcasting rule.
    pub(crate) fn at(&self, lane: usize, index: usize) -> f64 {
        self.read_by(self.destination_lanes, lane, index)
    }

    /// The same for a destination of `lanes` lanes.
    pub(crate) fn read_by(&self, lanes: usize, lane: usize, index: usize) -> f64 {
        let own = lane * self.lanes.len() / lanes;
        self.host[(self.lanes.start + own) * self.elements.end + self.elements.start + index].widen()
    }

    /// Checks the batch against `expected(lane, index)`, and that nothing around it has changed.
    pub(crate) fn check(&self, expected: &dyn Fn(usize, usize) -> Expected) -> Outcome {
        check_vector(
            &self.backing,
            (self.elements.end, self.lanes.end),
            &|lane, index| match self.lanes.contains(&lane) && self.elements.contains(&index) {
                true => expected(lane - self.lanes.start, index - self.elements.start),
                false => Expected::exactly(self.host[lane * self.elements.end + index].widen()),
            },
        )
    }
}
