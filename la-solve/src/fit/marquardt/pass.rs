//! One pass over observations: the cost and the triangular factor at a point.

use la_core::program::build::{Builder, Input, Int, Var};
use la_core::program::{Condition, Expr, Function};

use super::Model;
use super::factored::Factored;
use crate::fit::Loss;
use crate::fit::closeness::spread;
use crate::fit::criteria::Criteria;
use crate::fit::influence::Influence;
use crate::fit::loss::weigh_count;
use crate::fit::normal::NormalEquations;
use crate::fit::ports::PORTS;
use crate::fit::problem::LaneRows;
use crate::fit::tree::Span;
use crate::fit::triangle::{Block, Triangle};
use crate::lane::{LocalArray, Unroller};

/// Sums over the observations.
pub(super) struct Pass<'b> {
    unroller: Unroller<'b>,
    pub triangle: Triangle<'b>,
    pub cost: Var,
    /// Roughly the sum of the squares of the weighted observations.
    pub data_squares: Var,
    /// Positive if some observation has a sigma or a count that makes no sense.
    pub invalid: Var,
    /// Only with a robust loss.
    pub influence: Option<Influence<Var>>,
    /// For each denominator that depends on the row, the rows at which it is negative.
    pub negative_rows: Vec<Var>,
}

impl<'b> Pass<'b> {
    fn empty(unroller: Unroller<'b>, model: &Model, loss: Loss) -> Self {
        let zero = || unroller.b.var(0.0);
        Self {
            unroller,
            triangle: Triangle::empty(unroller, Criteria::new().floor),
            cost: zero(),
            data_squares: zero(),
            invalid: zero(),
            influence: loss.is_robust().then(|| Influence::from_fn(|_| zero())),
            negative_rows: model.row_denominators.iter().map(|_| zero()).collect(),
        }
    }

    /// The number of reals that [`store`](Self::store) writes.
    pub fn len(&self) -> usize {
        Triangle::len(self.unroller.size) + self.sums().count()
    }

    /// The sums that each row adds a term to, in the order of [`Row::terms`].
    fn row_sums(&self) -> impl Iterator<Item = Var> {
        let influence = self.influence.into_iter().flat_map(Influence::into_array);
        [self.cost].into_iter().chain(influence).chain(self.negative_rows.iter().copied())
    }

    fn sums(&self) -> impl Iterator<Item = (usize, Var)> {
        (Triangle::len(self.unroller.size)..).zip(self.row_sums().chain([self.data_squares, self.invalid]))
    }

    fn copy_from(&self, other: &Self) {
        self.triangle.copy_from(&other.triangle);
        self.sums().zip(other.sums()).for_each(|((_, own), (_, others))| own.set(others.get()));
    }

    pub fn store(&self) {
        let (array, entries) = (PORTS.parts.output, &self.triangle.entries);
        self.unroller.each(0, entries.len(), |at| array.set(at, entries.get(at)));
        self.sums().for_each(|(at, sum)| array.set(at, sum.get()));
    }

    /// A span of the stored passes as one. A single pass keeps its bits.
    pub fn merged(unroller: Unroller<'b>, model: &Model, loss: Loss, Span { first, end, .. }: Span) -> Self {
        let (pass, stored, p) = (Self::empty(unroller, model, loss), PORTS.parts.input, unroller.size);
        unroller.b.for_range(first, end, |part| {
            let start = part * pass.len();
            let entry = |row, column| stored.get(start + Triangle::position(p, row, column));
            let copy = || unroller.fill(&pass.triangle.entries, |at| stored.get(start + at));
            unroller.b.branch(part.eq(first), copy, || pass.triangle.absorb_triangular(entry));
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
    /// The cost, the influence if the loss is robust, and 1 for each negative denominator.
    terms: Vec<Expr>,
    invalid: Condition,
}

/// A lane's columns of data.
pub(super) struct Columns {
    y: Input,
    predictors: Vec<Input>,
    sigma: Option<Input>,
}

impl Columns {
    pub fn new(model: &Model, weighted: bool) -> Self {
        let (predictors, later) = PORTS.columns[1..].split_at(model.predictors());
        Self { y: PORTS.columns[0], predictors: predictors.to_vec(), sigma: weighted.then_some(later[0]) }
    }

    /// A row's observed value, and its sigma if there are any.
    pub fn observation(&self, row: Int) -> (Expr, Option<Expr>) {
        (self.y.get(row), self.sigma.map(|sigma| sigma.get(row)))
    }

    /// The [`spread`] of the observations in these rows.
    pub fn spread(&self, b: &Builder, loss: Loss, rows: LaneRows) -> Expr {
        let first = rows.first;
        spread(b, rows, |row| {
            let (y, origin) = (self.y.get(row), self.y.get(first));
            let sigma = match self.sigma {
                Some(sigma) => sigma.get(row).max(sigma.get(first)),
                None if loss == Loss::Poisson => y.max(origin).max(1.0).sqrt(),
                None => 1.0.into(),
            };
            ((y - origin) / sigma).powi(2)
        })
    }
}

/// A lane's observations and the model for them.
pub(super) struct Observations<'b> {
    unroller: Unroller<'b>,
    model: &'b Model,
    loss: Loss,
    columns: &'b Columns,
    /// If there is one, rows hold only the varying factors of the derivatives.
    factored: Option<&'b Factored>,
}

impl<'b> Observations<'b> {
    pub fn new(unroller: Unroller<'b>, model: &'b Model, loss: Loss, columns: &'b Columns) -> Self {
        Self { unroller, model, loss, columns, factored: None }
    }

    /// Passes over these rows, with this threshold if the loss is robust.
    pub fn pass(&self, parameters: &LocalArray, threshold: Expr, rows: LaneRows) -> Pass<'b> {
        let pass = Pass::empty(self.unroller, self.model, self.loss);
        self.visit(&pass, &parameters.values(), threshold, rows, &|block| pass.triangle.absorb(block));
        pass
    }

    /// The same by the normal equations, until they fail in a lane. That sets `needs_reflections`.
    pub fn quick_pass(
        &self,
        factored: &'b Factored,
        parameters: &LocalArray,
        threshold: Expr,
        rows: LaneRows,
        needs_reflections: Var<Condition>,
    ) -> Pass<'b> {
        let (unroller, b) = (self.unroller, self.unroller.b);
        let pass = Pass::empty(unroller, self.model, self.loss);
        b.when(!needs_reflections.get(), || {
            let normal = NormalEquations::empty(unroller);
            // A derivative that is NaN for want of its guard makes the equations fail too.
            let (quick, parameters) = (Self { factored: Some(factored), ..*self }, parameters.values());
            quick.visit(&pass, &parameters, threshold, rows, &|block| normal.absorb(block));
            let is_accurate =
                normal.factor_into(&pass.triangle, &factored.shared_factors(&parameters), &Criteria::new());
            needs_reflections.set(!is_accurate & pass.cost.get().is_finite());
        });
        b.when(needs_reflections.get(), || pass.copy_from(&self.pass(parameters, threshold, rows)));
        pass
    }

    /// Adds the rows to the sums of `pass`, and hands them to `take` a block at a time.
    fn visit(&self, pass: &Pass<'b>, parameters: &[Expr], threshold: Expr, rows: LaneRows, take: &dyn Fn(&Block)) {
        let (unroller, b, criteria) = (self.unroller, self.unroller.b, Criteria { threshold, ..Criteria::new() });
        let LaneRows { first, count } = rows;
        let absorb = |first: Int, rows: usize| {
            let block = Block::new(unroller, rows);
            // Consecutive loads share their check and their cache lines, if nothing comes between them.
            let load = |column: &Input| {
                let values = unroller.array(rows);
                unroller.fill(&values, |i| column.get(first + i));
                values
            };
            let (observed, predictors) =
                (load(&self.columns.y), self.columns.predictors.iter().map(load).collect::<Vec<_>>());
            let sigmas = self.columns.sigma.as_ref().map(load);
            let sums: Vec<Var> = pass.row_sums().map(|sum| b.var(sum.get())).collect();
            let invalid = b.var_bool(false);
            unroller.each(0, rows, |i| {
                let arguments = predictors.iter().map(|column| column.get(i)).chain(parameters.iter().copied());
                let sigma = sigmas.as_ref().map(|sigmas| sigmas.get(i));
                let row = self.row(&criteria, &arguments.collect::<Vec<_>>(), first + i, observed.get(i), sigma);
                row.entries.iter().enumerate().for_each(|(column, entry)| block.set(i, column, entry));
                sums.iter().zip(&row.terms).for_each(|(sum, term)| sum.set(sum.get() + term));
                invalid.set(invalid.get() | row.invalid);
                // Only the order of magnitude matters, so one row stands for its block.
                b.when(i.eq(0), || pass.data_squares.set(pass.data_squares.get() + row.observed.powi(2) * rows as f64));
            });
            pass.row_sums().zip(&sums).for_each(|(total, sum)| total.set(sum.get()));
            pass.invalid.set(invalid.get().select(1.0, pass.invalid.get()));
            take(&block);
        };
        let rows = self.block_rows();
        let blocks = count / rows;
        b.for_range(0, blocks, |block| absorb(first + block * rows, rows));
        b.for_range(blocks * rows, count, |row| absorb(first + row, 1));
    }

    /// A block pays for one square root and one division a parameter, so more rows are cheaper,
    /// until they no longer fit in registers or unrolling the model makes too much code.
    fn block_rows(&self) -> usize {
        match &self.model.function {
            _ if !self.unroller.is_unrolled() => 12,
            Some(function) if function.operations() > 200 => 2,
            _ if self.unroller.size > 5 => 4,
            _ => 8,
        }
    }

    /// `arguments` are the row's predictors, and then the parameters.
    fn row(&self, criteria: &Criteria, arguments: &[Expr], row: Int, y: Expr, sigma: Option<Expr>) -> Row {
        let (value, mut entries) = self.evaluate(arguments, row);
        let per_sigma = sigma.map_or(1.0.into(), Expr::recip);
        let residual = (y - value) * per_sigma;
        let (weighed, invalid) = match self.loss {
            Loss::Poisson => (weigh_count(y, value, criteria.floor), y.lt(0.0)),
            loss => (loss.weigh(criteria.threshold, residual), sigma.map_or(false.into(), |sigma| sigma.le(0.0))),
        };
        let weight = weighed.weight * per_sigma;

        let mut terms = vec![weighed.cost];
        if self.loss.is_robust() {
            terms.extend(weighed.influence(residual).into_array());
        }
        let is_negative = |denominator: &Function| denominator.call(arguments)[0].lt(0.0).select(1.0, 0.0);
        terms.extend(self.model.row_denominators.iter().map(is_negative));

        entries.push(y - value);
        let entries = entries.into_iter().map(|entry| entry * weight).collect();
        Row { entries, observed: y * weight, terms, invalid }
    }

    /// The model's value in a row, and its derivatives.
    pub fn linearize(&self, parameters: &[Expr], row: Int) -> (Expr, Vec<Expr>) {
        let predictors = self.columns.predictors.iter().map(|column| column.get(row));
        self.evaluate(&predictors.chain(parameters.iter().copied()).collect::<Vec<_>>(), row)
    }

    fn evaluate(&self, arguments: &[Expr], row: Int) -> (Expr, Vec<Expr>) {
        let p = self.unroller.size;
        match (self.factored, &self.model.function) {
            (Some(factored), _) => factored.row(arguments),
            (None, Some(function)) => crate::fit::linearized(function, arguments, p).swap_remove(0),
            (None, None) => {
                let (values, jacobian) = (PORTS.supplied_values, PORTS.supplied_jacobian);
                (values.get(row), (0..p).map(|j| jacobian.get(values.length() * j + row)).collect())
            }
        }
    }
}
