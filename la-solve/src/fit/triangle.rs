//! The triangular factor of a linear least-squares problem, updated a block of rows at a time.

use la_core::program::Expr;
use la_core::program::build::Int;

use crate::lane::{LocalArray, Unroller, known};

/// `[R z]` with `RᵀR = JᵀJ` and `Rᵀz = Jᵀr`, so that the step that minimises `‖r − J·δ‖` is `R⁻¹z`.
///
/// Rows are packed one after another, and `z` is column `p`. The diagonal is positive.
#[derive(Clone)]
pub(super) struct Triangle<'b> {
    unroller: Unroller<'b>,
    pub entries: LocalArray,
}

/// Rows of `[J r]` that are waiting to be absorbed.
pub(super) struct Block {
    entries: LocalArray,
    rows: usize,
}

impl Block {
    pub fn new(unroller: Unroller<'_>, rows: usize) -> Self {
        Self { entries: unroller.array(rows * (unroller.size + 1)), rows }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn get(&self, row: Int, column: Int) -> Expr {
        self.entries.get(column * self.rows + row)
    }

    pub fn set(&self, row: impl Into<Int>, column: impl Into<Int>, value: impl Into<Expr>) {
        self.entries.set(column.into() * self.rows + row, value);
    }
}

impl<'b> Triangle<'b> {
    /// The number of reals in a triangle for `p` parameters.
    pub const fn len(p: usize) -> usize {
        p * (p + 3) / 2
    }

    /// A triangle whose entries are still to be set.
    pub fn new(unroller: Unroller<'b>) -> Self {
        Self { unroller, entries: unroller.array(Self::len(unroller.size)) }
    }

    /// The triangle of no rows.
    ///
    /// Its diagonal is `floor`, whose square is a normal number. Reflections then stay orthogonal
    /// when a column's squares underflow, as those in the tail of a peak do, and never divide by 0.
    pub fn empty(unroller: Unroller<'b>, floor: Expr) -> Self {
        let triangle = Self::new(unroller);
        unroller.fill(&triangle.entries, |_| 0.0.into());
        unroller.each(0, unroller.size, |j| triangle.set(j, j, floor));
        triangle
    }

    /// Where an entry lies in the packed rows.
    pub fn position(p: usize, row: Int, column: Int) -> Int {
        row * (Int::from(2 * p + 1) - row) / 2 + column
    }

    pub fn get(&self, row: Int, column: impl Into<Int>) -> Expr {
        self.entries.get(Self::position(self.unroller.size, row, column.into()))
    }

    pub fn set(&self, row: Int, column: impl Into<Int>, value: impl Into<Expr>) {
        self.entries.set(Self::position(self.unroller.size, row, column.into()), value);
    }

    /// An entry of `z`.
    pub fn rhs(&self, row: Int) -> Expr {
        self.get(row, self.unroller.size)
    }

    pub fn copy_from(&self, other: &Self) {
        self.unroller.fill(&self.entries, |index| other.entries.get(index));
    }

    /// The dot product of two columns of `[J r]`, of which the first is not the later one.
    pub fn column_product(&self, first: Int, second: impl Into<Int>) -> Expr {
        let second = second.into();
        let term = |row| self.get(row, first) * self.get(row, second);
        self.unroller.add(term(first), 0, first, term)
    }

    /// Takes in the rows of `block`, which it overwrites.
    pub fn absorb(&self, block: &Block) {
        self.unroller.each(0, self.unroller.size, |j| self.reflect(block, j, block.rows.into()));
    }

    /// Takes in `p` rows that are zero below the diagonal, and have `entry(row, column)` elsewhere.
    pub fn absorb_triangular(&self, entry: impl Fn(Int, Int) -> Expr) {
        let (unroller, p) = (self.unroller, self.unroller.size);
        let block = Block::new(unroller, p);
        unroller.each(0, p, |j| {
            unroller.each(j, p + 1, |column| block.set(j, column, entry(j, column)));
            self.reflect(&block, j, j + 1);
        });
    }

    /// Takes parameter `j` out of the problem, so that its step is zero.
    pub fn remove_column(&self, j: Int) {
        let (unroller, p) = (self.unroller, self.unroller.size);
        let row = Block::new(unroller, 1);
        unroller.each(j + 1, p + 1, |column| {
            row.set(0, column, self.get(j, column));
            self.set(j, column, 0.0);
        });
        unroller.each(0, j, |above| self.set(above, j, 0.0));
        self.set(j, j, 1.0);
        unroller.each(j + 1, p, |later| self.reflect(&row, later, 1.into()));
    }

    /// The Householder reflection that clears column `j` of the first `rows` rows of `block`.
    fn reflect(&self, block: &Block, j: Int, rows: Int) {
        let (unroller, over_rows) = (self.unroller, self.unroller.unrolling_to(rows));
        // Where the rows are unrolled, a column's loads and stores then come together, and share their checks.
        let at_once = |entry: &dyn Fn(Int) -> Expr| {
            over_rows.is_unrolled().then(|| (0..known(rows)).map(|i| entry(i.into())).collect::<Vec<_>>())
        };
        let column = |k: Int| {
            let values = at_once(&|i| block.get(i, k));
            move |i: Int| values.as_ref().map_or_else(|| block.get(i, k), |values| values[known(i)])
        };
        let (diagonal, own) = (self.get(j, j), column(j));
        let product =
            |top: Expr, other: &dyn Fn(Int) -> Expr| over_rows.add(diagonal * top, 0, rows, |i| own(i) * other(i));
        let length = product(diagonal, &own).sqrt();
        // With half of the head, the product overflows only where the length's square has.
        let half_head = 0.5 * (diagonal + length);
        let both = (length * half_head).recip();
        let (per_length, per_head) = (both * half_head, 0.5 * both * length);
        unroller.each(j + 1, unroller.size + 1, |k| {
            let (top, other) = (self.get(j, k), column(k));
            let updated = product(top, &other) * per_length;
            let share = (updated + top) * per_head;
            self.set(j, k, updated);
            let reflected = |i: Int| other(i) - share * own(i);
            // Equal operations are recorded once, so this only computes them ahead of the stores.
            at_once(&reflected);
            over_rows.each(0, rows, |i| block.set(i, k, reflected(i)));
        });
        self.set(j, j, length);
    }

    /// Sets `step` to `R⁻¹z`.
    pub fn solve(&self, step: &LocalArray) {
        let (unroller, p) = (self.unroller, self.unroller.size);
        unroller.each(0, p, |done| {
            let j = Int::from(p - 1) - done;
            let excess = unroller.add(-self.rhs(j), j + 1, p, |k| self.get(j, k) * step.get(k));
            step.set(j, -excess / self.get(j, j));
        });
    }

    /// `R⁻ᵀv`, for a `v` that is zero before `first`. Earlier entries of the result are not set.
    pub fn solve_transposed(&self, first: impl Into<Int>, v: impl Fn(Int) -> Expr) -> LocalArray {
        let (unroller, first) = (self.unroller, first.into());
        let x = unroller.array(unroller.size);
        unroller.each(first, unroller.size, |j| {
            let excess = unroller.add(-v(j), first, j, |i| self.get(i, j) * x.get(i));
            x.set(j, -excess / self.get(j, j));
        });
        x
    }

    /// Entry `row` of `R·v`.
    pub fn apply(&self, row: Int, v: &LocalArray) -> Expr {
        self.apply_from(row, row, v)
    }

    /// Hands `visit` each entry `(i, j)` of `(RᵀR)⁻¹` with `j ≤ i`.
    pub fn inverse_normal_matrix(&self, visit: impl Fn(Int, Int, Expr)) {
        let (unroller, p) = (self.unroller, self.unroller.size);
        let inverse = Self::new(unroller);
        unroller.each(0, p, |i| {
            let row = self.solve_transposed(i, |j| j.eq(i).select(1.0, 0.0));
            unroller.each(i, p, |k| inverse.set(i, k, row.get(k)));
            unroller.each(0, i + 1, |j| visit(i, j, inverse.apply_from(j, i, &row)));
        });
    }

    fn apply_from(&self, row: Int, first: Int, v: &LocalArray) -> Expr {
        let term = |column| self.get(row, column) * v.get(column);
        self.unroller.add(term(first), first + 1, self.unroller.size, term)
    }
}
