//! Eliminating each lane's own parameters from the Jacobian of the shared ones.

use la_core::program::Expr;
use la_core::program::build::{Builder, Int, Launch, Program};
use la_core::{Buffer, Context, Matrix, Result, Scalar, Vector};

use crate::fit::criteria::{Bounds, Criteria};
use crate::fit::influence::Influence;
use crate::fit::marquardt::Model;
use crate::fit::marquardt::pass::{Columns, Observations};
use crate::fit::marquardt::staged::Supplied;
use crate::fit::ports::{PORTS, build_program};
use crate::fit::problem::{LaneRows, Problem};
use crate::fit::tree::{Span, Tree};
use crate::fit::triangle::{Block, Triangle};
use crate::fit::{LARGEST_UNROLLED, Loss, over_parameters};
use crate::lane::Unroller;

/// A column that keeps less than this many times the model's precision beside the earlier ones depends on them.
const LEAST_INDEPENDENCE: f64 = 1024.0;

/// Where things lie among the reals that a lane's elimination gives.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    /// How many parameters are the lane's own, and how many are shared.
    pub own: usize,
    pub shared: usize,
}

impl Layout {
    const COST: usize = 0;
    const INFLUENCE: usize = 1;
    /// For each own parameter, 1 if it takes part. For each shared one, 1 if the own ones cannot mimic it.
    const ACTIVE: usize = Self::INFLUENCE + Influence::LEN;

    /// How far each own parameter moves back as each shared one moves on, a column for each shared one.
    fn following(self) -> usize {
        Self::ACTIVE + self.own + self.shared
    }

    /// The inverse of the own parameters' normal matrix.
    fn inverse(self) -> usize {
        self.following() + self.own * self.shared
    }

    fn len(self) -> usize {
        self.inverse() + self.own * self.own
    }
}

pub(super) struct Elimination<C: Context> {
    pub layout: Layout,
    /// The own parameters, and then the shared ones.
    pub order: Vec<usize>,
    order_on_context: Buffer<i64, C>,
    eliminate: Program,
}

/// What [`Elimination::run`] gives, with the parameters that it ran at.
pub(super) struct Eliminated<T: Scalar, C: Context> {
    layout: Layout,
    parts: Buffer<T, C>,
    parameters: Buffer<T, C>,
}

/// The same on the host.
pub(super) struct Parts {
    layout: Layout,
    values: Vec<f64>,
}

impl<T: Scalar, C: Context> Eliminated<T, C> {
    pub fn read(&self) -> Result<Parts> {
        Ok(Parts { layout: self.layout, values: self.parts.to_vec()?.into_iter().map(T::widen).collect() })
    }
}

impl Parts {
    fn get(&self, lane: usize, at: usize) -> f64 {
        self.values[lane * self.layout.len() + at]
    }

    pub fn cost(&self, lane: usize) -> f64 {
        self.get(lane, Layout::COST)
    }

    pub fn influence(&self, lane: usize) -> Influence<f64> {
        Influence::from_fn(|at| self.get(lane, Layout::INFLUENCE + at))
    }

    pub fn following(&self, lane: usize, own: usize, shared: usize) -> f64 {
        self.get(lane, self.layout.following() + shared * self.layout.own + own)
    }

    pub fn inverse(&self, lane: usize, first: usize, second: usize) -> f64 {
        self.get(lane, self.layout.inverse() + first * self.layout.own + second)
    }
}

fn bind_supplied<'a, T: Scalar, C: Context>(
    launch: Launch<'a, T, C>,
    supplied: Option<&'a Supplied<'_, '_, T, C>>,
) -> Launch<'a, T, C> {
    supplied.into_iter().fold(launch, |launch, supplied| supplied.bind(launch))
}

impl<C: Context> Elimination<C> {
    pub fn new<T: Scalar>(model: &Model, problem: &Problem<'_, T, C>) -> Result<Self> {
        let (shared, loss, weighted) = (&problem.options.shared, problem.options.loss, problem.data.sigma.is_some());
        let order: Vec<usize> = (0..model.p).filter(|j| !shared.contains(j)).chain(shared.iter().copied()).collect();
        let (layout, columns) =
            (Layout { own: model.p - shared.len(), shared: shared.len() }, Columns::new(model, weighted));
        Ok(Self {
            layout,
            order_on_context: Buffer::from_vec(problem.context(), order.iter().map(|&j| j as i64).collect())?,
            eliminate: build_program(|b| eliminate(b, model, loss, &columns, &order, layout))?,
            order,
        })
    }

    pub fn run<T: Scalar>(
        &self,
        problem: &Problem<'_, T, C>,
        parameters: &Vector<T, C>,
        supplied: Option<&Supplied<'_, '_, T, C>>,
    ) -> Result<Eliminated<T, C>> {
        let mut parts = Buffer::scratch(problem.context(), self.layout.len() * problem.lanes())?;
        bind_supplied(problem.bind_columns(problem.launch_lanes(&self.eliminate)), supplied)
            .input(PORTS.trials.input, parameters)
            .input_buffer(PORTS.order, &self.order_on_context, 1)
            .output_buffer(PORTS.parts.output, &mut parts)
            .run()?;
        Ok(Eliminated { layout: self.layout, parts, parameters: parameters.to_vector()?.into_buffer() })
    }
}

/// A parameter's place in the model's order, from its place in `order`.
fn ordered(order: &[usize], place: Int) -> Int {
    place.as_constant().map_or_else(|| PORTS.order.get(place), |place| order[place as usize].into())
}

/// One worker for each lane.
fn eliminate(b: &Builder, model: &Model, loss: Loss, columns: &Columns, order: &[usize], layout: Layout) {
    let (all, criteria, out) = (over_parameters(b, model.p), Criteria::new(), PORTS.parts.output);
    let (Layout { own: d, .. }, p, bounds) = (layout, model.p, Bounds::new(all));
    let parameters = all.vector(|j| PORTS.trials.input.get(j));
    let pass = Observations::new(all, model, loss, columns).pass(&parameters, criteria.threshold, LaneRows::load());
    out.set(Layout::COST, pass.cost.get());
    out.set_from(
        Layout::INFLUENCE,
        &Influence::from_fn(|at| pass.influence.map_or(0.0.into(), |sums| sums.into_array()[at].get())).into_array(),
    );

    // The same factor with the own parameters first.
    let (triangle, row) = (Triangle::empty(all, criteria.floor), Block::new(all, 1));
    all.each(0, p, |i| {
        let natural = all.zeros();
        all.each(i, p, |j| natural.set(j, pass.triangle.get(i, j)));
        all.each(0, p, |place| row.set(0, place, natural.get(ordered(order, place))));
        row.set(0, p, 0.0);
        triangle.absorb(&row);
    });
    let lengths = all.vector(|j| triangle.column_product(j, j).sqrt());
    let is_new = |left: Expr, place: Int| {
        left.gt(LEAST_INDEPENDENCE * criteria.precision * lengths.get(place)) & !criteria.has_vanished(left)
    };
    all.each(0, d, |place| {
        let j = ordered(order, place);
        let is_free = !bounds.holds(j, parameters.get(j), pass.triangle.column_product(j, p));
        let takes_part = is_free & is_new(triangle.get(place, place), place);
        out.set(place + Layout::ACTIVE, takes_part.select(1.0, 0.0));
        b.when(!takes_part, || triangle.remove_column(place));
    });
    all.each(d, p, |place| {
        let left = all.add(0.0, d, place + 1, |i| triangle.get(i, place).powi(2)).sqrt();
        out.set(place + Layout::ACTIVE, is_new(left, place).select(1.0, 0.0));
    });
    if d == 0 {
        return;
    }

    let over_own = Unroller::new(b, d, if p <= LARGEST_UNROLLED { d } else { 0 });
    let (own, step) = (Triangle::new(over_own), over_own.array(d));
    all.each(0, d, |i| all.each(i, d, |j| own.set(i, j, triangle.get(i, j))));
    all.each(d, p, |place| {
        all.each(0, d, |i| own.set(i, d, triangle.get(i, place)));
        own.solve(&step);
        all.each(0, d, |i| out.set((place - d) * d + i + layout.following(), step.get(i)));
    });
    own.inverse_normal_matrix(|i, j, entry| {
        let entry = entry * out.get(i + Layout::ACTIVE) * out.get(j + Layout::ACTIVE);
        [i * d + j, j * d + i].into_iter().for_each(|at| out.set(at + layout.inverse(), entry));
    });
}

/// One worker for each row. A lane that takes no part has rows that any model fits, so it adds nothing to any sum.
fn observe(b: &Builder, columns: &Columns) {
    let (span, outputs) = (Span::load(), [PORTS.projected_values, PORTS.projected_column]);
    outputs.iter().for_each(|output| output.set(0, 1.0));
    b.when(PORTS.takes_part.get(span.lane), || {
        let (y, sigma) = columns.observation(span.first);
        outputs[0].set(0, y);
        sigma.into_iter().for_each(|sigma| outputs[1].set(0, sigma));
    });
}

/// One worker for each row, which gives the model's value and one entry of the projected Jacobian.
fn project(b: &Builder, model: &Model, loss: Loss, columns: &Columns, order: &[usize], layout: Layout) {
    let (all, span, column) = (over_parameters(b, model.p), Span::load(), PORTS.column.get());
    PORTS.projected_values.set(0, 1.0);
    PORTS.projected_column.set(0, 0.0);
    b.when(PORTS.takes_part.get(span.lane), || {
        let parameters: Vec<_> = (0..model.p).map(|j| PORTS.trials.input.get(span.lane * model.p + j)).collect();
        let (value, derivatives) = Observations::new(all, model, loss, columns).linearize(&parameters, span.first);
        let part = |at: Int| PORTS.parts.input.get(span.lane * layout.len() + at);
        let (own, shared) = order.split_at(layout.own);
        let direct = shared
            .iter()
            .enumerate()
            .fold(Expr::from(0.0), |other, (c, &j)| column.eq(c).select(derivatives[j], other));
        let following = |(i, &j): (usize, &usize)| derivatives[j] * part(column * layout.own + layout.following() + i);
        let projected = direct - own.iter().enumerate().map(following).sum::<Expr>();
        PORTS.projected_values.set(0, value);
        PORTS.projected_column.set(0, projected * part(column + Layout::ACTIVE + layout.own));
    });
}

/// The rows of all lanes, as the one data set of the outer fit.
pub(super) struct Projection<C: Context> {
    rows: Tree<C>,
    takes_part: Buffer<u8, C>,
    observe: Program,
    project: Program,
}

impl<C: Context> Projection<C> {
    pub fn new<T: Scalar>(
        model: &Model,
        elimination: &Elimination<C>,
        problem: &Problem<'_, T, C>,
        takes_part: &[u8],
    ) -> Result<Self> {
        let (loss, columns) = (problem.options.loss, Columns::new(model, problem.data.sigma.is_some()));
        let ranges: Vec<_> = (0..problem.lanes()).map(|lane| problem.layout.rows(lane)).collect();
        Ok(Self {
            rows: Tree::new(problem.context(), &ranges, 1)?,
            takes_part: Buffer::from_slice(problem.context(), takes_part)?,
            observe: build_program(|b| observe(b, &columns))?,
            project: build_program(|b| project(b, model, loss, &columns, &elimination.order, elimination.layout))?,
        })
    }

    fn launch<'a, T: Scalar>(&'a self, problem: &'a Problem<'_, T, C>, program: &'a Program) -> Launch<'a, T, C> {
        let launch = problem.bind_columns(problem.launch(program, self.rows.leaves.workers()));
        self.rows.leaves.bind(launch).input_buffer(PORTS.takes_part, &self.takes_part, 1)
    }

    /// The observed values and their sigmas.
    pub fn observations<T: Scalar>(&self, problem: &Problem<'_, T, C>) -> Result<[Vector<T, C>; 2]> {
        let rows = self.rows.leaves.workers();
        let (mut y, mut sigma) =
            (Vector::scratch(problem.context(), rows, 1)?, Vector::scratch(problem.context(), rows, 1)?);
        self.launch(problem, &self.observe)
            .output(PORTS.projected_values, y.view_mut().reshape(1, rows)?)
            .output(PORTS.projected_column, sigma.view_mut().reshape(1, rows)?)
            .run()?;
        Ok([y, sigma])
    }

    pub fn fill<T: Scalar>(
        &self,
        problem: &Problem<'_, T, C>,
        eliminated: &Eliminated<T, C>,
        supplied: Option<&Supplied<'_, '_, T, C>>,
        values: &mut Vector<T, C>,
        jacobian: &mut Matrix<T, C>,
    ) -> Result<()> {
        let rows = values.len();
        (0..jacobian.cols()).try_for_each(|column| {
            bind_supplied(self.launch(problem, &self.project), supplied)
                .uniform_int(PORTS.column, column)
                .input_buffer(PORTS.trials.input, &eliminated.parameters, 1)
                .input_buffer(PORTS.parts.input, &eliminated.parts, 1)
                .output(PORTS.projected_values, values.view_mut().reshape(1, rows)?)
                .output(PORTS.projected_column, jacobian.column_mut(column)?.reshape(1, rows)?)
                .run()
        })
    }
}
