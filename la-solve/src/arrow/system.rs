//! One arrow system, borrowed from the host.

use la_core::Scalar;

use super::ArrowShape;

/// One arrow system on the host. Lengths are checked when it joins a batch.
///
/// It gives the lower triangle of the assembled matrix, each part column-major: the blocks `Aᵢ`,
/// the couplings `Bᵢᵀ` below them, and the border `C`.
#[derive(Clone, Copy, Debug)]
pub struct ArrowSystem<'a, T> {
    pub(super) shape: ArrowShape,
    pub(super) blocks: &'a [T],
    pub(super) couplings: &'a [T],
    pub(super) row_gradients: &'a [T],
    pub(super) border: &'a [T],
    pub(super) border_gradient: &'a [T],
    pub(super) row_ridge: T,
    pub(super) border_ridge: T,
}

impl<'a, T: Scalar> ArrowSystem<'a, T> {
    /// A system with no ridges, which still needs its [`rows`](Self::rows) and its
    /// [`border`](Self::border) if its shape has any.
    pub fn new(shape: ArrowShape) -> Self {
        Self {
            shape,
            blocks: &[],
            couplings: &[],
            row_gradients: &[],
            border: &[],
            border_gradient: &[],
            row_ridge: T::zero(),
            border_ridge: T::zero(),
        }
    }

    /// Sets `Aᵢ` (`d·d` values), `Bᵢ` (`d·k` values, one row of it after another) and `gᵢ`
    /// (`d` values) for every row in turn.
    #[must_use]
    pub fn rows(self, blocks: &'a [T], couplings: &'a [T], gradients: &'a [T]) -> Self {
        Self { blocks, couplings, row_gradients: gradients, ..self }
    }

    /// Sets `C` (`k·k` values) and the border's gradient (`k` values).
    #[must_use]
    pub fn border(self, matrix: &'a [T], gradient: &'a [T]) -> Self {
        Self { border: matrix, border_gradient: gradient, ..self }
    }

    /// Sets what is added to the diagonal of every `Aᵢ`, and to that of `C`.
    #[must_use]
    pub fn ridges(self, rows: T, border: T) -> Self {
        Self { row_ridge: rows, border_ridge: border, ..self }
    }
}
