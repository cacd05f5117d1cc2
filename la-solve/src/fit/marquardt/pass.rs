//! One pass over observations: the cost and the triangular factor at a point.

use la_core::program::build::{Array, Builder, Int, Var};
use la_core::program::{Condition, Expr, Function};

use crate::fit::Loss;
use crate::fit::cells::{Cells, Space};
use crate::fit::criteria::Criteria;
use crate::fit::loss::weigh_count;
use crate::fit::tree::Span;
use crate::fit::triangle::{Block, Triangle};

/// Where the model's values and derivatives come from.
#[derive(Clone, Debug)]
pub(in crate::fit) enum Model {
    /// A function of the predictors and then the parameters.
    Traced(Function),
    /// Arrays that the caller fills before each pass.
    Supplied,
}

/// Sums over the observations.
pub(super) struct Pass<'b> {
    space: Space<'b>,
    pub triangle: Triangle<'b>,
    pub cost: Var,
    /// Roughly the sum of the squares of the weighted observations.
    pub data_squares: Var,
    /// Positive if some observation has a sigma or a count that makes no sense.
    pub invalid: Var,
}

impl<'b> Pass<'b> {
    /// The number of reals that [`store`](Self::store) writes.
    pub const fn len(p: usize) -> usize {
        Triangle::len(p) + 3
    }

    fn empty(space: Space<'b>, criteria: &Criteria) -> Self {
        let [cost, data_squares, invalid] = [0.0; 3].map(|zero| space.b.var(zero));
        Self { space, triangle: Triangle::empty(space, criteria.floor), cost, data_squares, invalid }
    }

    fn sums(&self) -> impl Iterator<Item = (usize, Var)> {
        (Triangle::len(self.space.p)..).zip([self.cost, self.data_squares, self.invalid])
    }

    pub fn store(&self, array: Array) {
        let cells = &self.triangle.cells;
        self.space.each(0, cells.len(), |at| array.set(at, cells.get(at)));
        self.sums().for_each(|(at, sum)| array.set(at, sum.get()));
    }

    /// A span of the stored passes as one. A single pass keeps its bits.
    pub fn merged(space: Space<'b>, Span { first, end, .. }: Span) -> Self {
        let (pass, stored, p) = (Self::empty(space, &Criteria::new(space.b)), space.b.input("parts"), space.p);
        space.b.for_range(first, end, |part| {
            let start = part * Self::len(p);
            let entry = |row, column| stored.get(start + Triangle::position(p, row, column));
            let copy = || space.fill(&pass.triangle.cells, |at| stored.get(start + at));
            space.b.branch(part.eq(first), copy, || pass.triangle.absorb_triangular(entry));
            pass.sums().for_each(|(at, sum)| sum.set(sum.get() + stored.get(start + at)));
        });
        pass
    }
}

/// One weighted observation.
struct Row {
    /// The derivatives, then the residual.
    entries: Vec<Expr>,
    observed: Expr,
    cost: Expr,
    invalid: Condition,
}

/// A lane's observations and the model for them.
pub(super) struct Observations<'a> {
    model: &'a Model,
    loss: Loss,
    y: Array,
    sigma: Option<Array>,
    /// The predictors, or the supplied values and Jacobian.
    inputs: Vec<Array>,
}

impl<'a> Observations<'a> {
    pub fn declare(space: Space<'_>, model: &'a Model, loss: Loss, weighted: bool) -> Self {
        let b = space.b;
        let y = b.input("column");
        let inputs = match model {
            Model::Traced(function) => (space.p..function.inputs()).map(|_| b.input("column")).collect(),
            Model::Supplied => vec![b.input("values"), b.input("jacobian")],
        };
        Self { model, loss, y, sigma: weighted.then(|| b.input("column")), inputs }
    }

    /// Passes over `count` rows from `first` on.
    pub fn pass<'b>(
        &self,
        space: Space<'b>,
        criteria: &Criteria,
        parameters: &Cells,
        first: Int,
        count: Int,
    ) -> Pass<'b> {
        let (b, pass) = (space.b, Pass::empty(space, criteria));
        let parameters = parameters.values();
        let absorb = |first: Int, rows: usize| {
            let block = Block::new(space, rows);
            // Consecutive loads share cache lines, if nothing comes between them.
            let observed = space.cells(rows);
            space.fill(&observed, |i| self.y.get(first + i));
            let (cost, invalid) = (b.var(pass.cost.get()), b.var_bool(false));
            space.each(0, rows, |i| {
                let row = self.row(b, criteria, &parameters, first + i, observed.get(i));
                row.entries.iter().enumerate().for_each(|(column, entry)| block.set(i, column, entry));
                cost.set(cost.get() + row.cost);
                invalid.set(invalid.get() | row.invalid);
                // Only the order of magnitude matters, so one row stands for its block.
                b.when(i.eq(0), || pass.data_squares.set(pass.data_squares.get() + row.observed.powi(2) * rows as f64));
            });
            pass.cost.set(cost.get());
            pass.invalid.set(invalid.get().select(1.0, pass.invalid.get()));
            pass.triangle.absorb(&block);
        };
        let rows = self.block_rows(space);
        let blocks = count / rows;
        b.for_range(0, blocks, |block| absorb(first + block * rows, rows));
        b.for_range(blocks * rows, count, |row| absorb(first + row, 1));
        pass
    }

    /// A block pays for one square root and one division a parameter, so more rows are cheaper,
    /// until they no longer fit in registers or unrolling the model makes too much code.
    fn block_rows(&self, space: Space<'_>) -> usize {
        match self.model {
            _ if !space.is_unrolled() => 8,
            Model::Traced(function) if function.operations() > 200 => 2,
            _ if space.p > 5 => 4,
            _ => 8,
        }
    }

    fn row(&self, b: &Builder, criteria: &Criteria, parameters: &[Expr], row: Int, y: Expr) -> Row {
        let (value, mut entries) = self.evaluate(parameters, row);
        let sigma = self.sigma.map(|sigma| sigma.get(row));
        let per_sigma = sigma.map_or(1.0.into(), Expr::recip);
        let (weighed, invalid) = match self.loss {
            Loss::Poisson => (weigh_count(y, value, criteria.floor), y.lt(0.0)),
            loss => (loss.weigh(b, (y - value) * per_sigma), sigma.map_or(false.into(), |sigma| sigma.le(0.0))),
        };
        let weight = weighed.weight * per_sigma;

        entries.push(y - value);
        let entries = entries.into_iter().map(|entry| entry * weight).collect();
        Row { entries, observed: y * weight, cost: weighed.cost, invalid }
    }

    fn evaluate(&self, parameters: &[Expr], row: Int) -> (Expr, Vec<Expr>) {
        let p = parameters.len();
        match self.model {
            Model::Traced(function) => {
                let predictors = self.inputs.iter().map(|column| column.get(row));
                let arguments: Vec<Expr> = predictors.chain(parameters.iter().copied()).collect();
                crate::fit::linearized(function, &arguments, p).swap_remove(0)
            }
            Model::Supplied => {
                let (values, jacobian) = (self.inputs[0], self.inputs[1]);
                (values.get(row), (0..p).map(|j| jacobian.get(values.length() * j + row)).collect())
            }
        }
    }
}
