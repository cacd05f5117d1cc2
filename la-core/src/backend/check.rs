//! The argument checks that every operation shares.

use crate::{Context, Error, Result};

/// Checks that a size is the one expected.
#[inline]
pub fn size(operation: &'static str, what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Shape { operation, what, expected, found }) }
}

/// Checks that a size is at most `limit`.
#[inline]
pub fn limit(operation: &'static str, what: &'static str, limit: usize, found: usize) -> Result<()> {
    if found <= limit { Ok(()) } else { Err(Error::Limit { operation, what, limit, found }) }
}

/// Checks that `index` is below `len`.
#[inline]
pub fn index(operation: &'static str, what: &'static str, index: usize, len: usize) -> Result<()> {
    if index < len { Ok(()) } else { Err(Error::Index { operation, what, index, len }) }
}

/// Checks that `count` items from `start` on lie within `len`.
#[inline]
pub fn span(operation: &'static str, what: &'static str, start: usize, count: usize, len: usize) -> Result<()> {
    if start <= len && count <= len - start {
        return Ok(());
    }
    Err(Error::Index { operation, what, index: start.saturating_add(count.saturating_sub(1)), len })
}

/// Checks that two contexts are one, or clones of one.
#[inline]
pub fn context<C: Context>(operation: &'static str, a: &C, b: &C) -> Result<()> {
    if a.meter().is(b.meter()) { Ok(()) } else { Err(Error::ContextMismatch { operation }) }
}

/// The number of elements in an array with these dimensions, if it can be counted at all.
#[inline]
pub fn count(operation: &'static str, dimensions: &[usize]) -> Result<usize> {
    let product = dimensions.iter().try_fold(1_usize, |product, &size| product.checked_mul(size));
    product.ok_or_else(|| Error::invalid(operation, format!("an array of shape {dimensions:?} has too many elements")))
}

/// How many consecutive destination lanes read each operand lane: at least 1.
///
/// The destination's lane count must be a multiple of the operand's.
#[inline]
pub fn broadcast(operation: &'static str, destination: usize, operand: usize) -> Result<usize> {
    if destination == operand || destination == 0 {
        Ok(1)
    } else if destination.is_multiple_of(operand) {
        Ok(destination / operand)
    } else {
        Err(Error::Broadcast { operation, destination, operand })
    }
}

/// The lanes of a result computed from operands with these counts: the largest, or 0 if one is 0.
#[inline]
pub fn result_lanes(counts: impl IntoIterator<Item = usize>) -> usize {
    counts.into_iter().reduce(|a, b| if a == 0 || b == 0 { 0 } else { a.max(b) }).unwrap_or(1)
}
