//! A model's value and derivatives in each row of some data sets.

use la_core::program::Expr;
use la_core::program::build::{Input, Int, Interface, Launch, Output, Program, Uniform};
use la_core::{Buffer, Context, Scalar, Vector};

use super::data_sets::{DataSets, rounded};
use super::model::FitModel;
use super::timetable::Timetable;
use crate::ode::batch::Solved;
use crate::{OdeOptions, Result};

/// A program with a worker for each row.
#[derive(Debug)]
pub(super) struct RowProgram {
    program: Program,
    ports: Ports,
}

#[derive(Clone, Copy, Debug)]
struct Ports {
    /// The row's predictors.
    row: Input,
    /// The row's lane, and its place among that lane's times.
    place: Input<i64>,
    /// For every lane: its number among those that are evaluated, or −1.
    active: Input<i64>,
    /// Those of every lane.
    parameters: Input,
    solution: Option<SolutionPorts>,
    value: Output,
    gradient: Output,
}

/// Each input holds all the lanes that are evaluated.
#[derive(Clone, Copy, Debug)]
struct SolutionPorts {
    times: Uniform<Int>,
    states: Input,
    sensitivities: Input,
    parameters: Input,
}

impl RowProgram {
    pub fn new(model: &FitModel) -> Result<Self> {
        let mut interface = Interface::new();
        let ports = Ports {
            row: interface.input("row"),
            place: interface.input_of("place"),
            active: interface.input_of("active"),
            parameters: interface.input("parameters"),
            solution: model.dynamics.as_ref().map(|_| SolutionPorts {
                times: interface.uniform_int("times"),
                states: interface.input("states"),
                sensitivities: interface.input("sensitivities"),
                parameters: interface.input("parameters of the equations"),
            }),
            value: interface.output("value"),
            gradient: interface.output("gradient"),
        };
        let store = |value: Expr, gradient: &[Expr]| {
            ports.value.set(0, value);
            ports.gradient.set_from(0, gradient);
        };
        let program = Program::build(&interface, |b| {
            let active = ports.active.get(ports.place.get(0));
            let evaluate = || {
                let (value, gradient) = linearize(model, ports, active);
                store(value, &gradient);
            };
            b.branch(active.ge(0), evaluate, || {
                store(f64::NAN.into(), &vec![f64::NAN.into(); model.parameters().len()])
            });
        })?;
        Ok(Self { program, ports })
    }
}

fn linearize(model: &FitModel, ports: Ports, active: Int) -> (Expr, Vec<Expr>) {
    let (row_len, p, lane) = (model.row_len(), model.parameters().len(), ports.place.get(0));
    let mut arguments = ports.row.first(row_len);
    arguments.extend((0..p).map(|j| ports.parameters.get(lane * p + j)));
    let mut seeds: Vec<Vec<(usize, Expr)>> = vec![Vec::new(); row_len];
    seeds.extend((0..p).map(|j| vec![(j, 1.0.into())]));
    let mut was_reached = true.into();
    if let Some((dynamics, solution)) = model.dynamics.as_ref().zip(ports.solution) {
        let (ode, fitted, times, place) =
            (&dynamics.model.ode, &dynamics.fitted, solution.times.get(), ports.place.get(1));
        for i in 0..ode.states() {
            arguments.push(solution.states.get((active * times + place) * ode.states() + i));
            let entry =
                |c: usize| solution.sensitivities.get(((active * fitted.len() + c) * times + place) * ode.states() + i);
            seeds.push(fitted.iter().enumerate().map(|(c, &j)| (j, entry(c))).collect());
        }
        for k in 0..dynamics.model.parameters().len() {
            arguments.push(solution.parameters.get(active * ode.parameters() + k));
            let own = fitted.iter().zip(&dynamics.sensitivities.positions).filter(|&(_, &position)| position == k);
            seeds.push(own.map(|(&j, _)| (j, 1.0.into())).collect());
        }
        was_reached = !arguments[row_len + p].is_nan();
    }
    let (values, gradients) = model.function.chain(&arguments, |input| seeds[input].clone());
    let mut gradient = vec![Expr::from(0.0); p];
    gradients[0].iter().for_each(|&(j, entry)| gradient[j] = entry);
    (was_reached.select(values[0], f64::NAN), gradient)
}

/// Some data sets on a context, ready to be evaluated at many points.
pub(super) struct Evaluator<'a, T: Scalar, C: Context> {
    program: &'a RowProgram,
    sets: &'a DataSets,
    p: usize,
    rows: Vector<T, C>,
    places: Buffer<i64, C>,
    timetable: Option<Timetable<'a>>,
}

/// Each vector has a lane for each row.
pub(super) struct Evaluated<T: Scalar, C: Context> {
    pub values: Vector<T, C>,
    pub gradients: Vector<T, C>,
    /// That of the lanes that were integrated.
    pub solved: Option<Solved<T, C>>,
}

impl<'a, T: Scalar, C: Context> Evaluator<'a, T, C> {
    /// `sets` must be ragged.
    pub fn new(
        context: &C,
        model: &'a FitModel,
        program: &'a RowProgram,
        sets: &'a DataSets,
        options: &OdeOptions,
    ) -> Result<Self> {
        let timetable = model.dynamics.as_ref().map(|dynamics| Timetable::new::<T>(dynamics, sets, options));
        let place = |row: usize| timetable.as_ref().map_or(0, |timetable| timetable.places[row]);
        let places =
            (0..sets.lanes()).flat_map(|lane| sets.rows(lane).flat_map(move |row| [lane as i64, place(row) as i64]));
        Ok(Self {
            rows: Vector::from_fn(context, model.row_len(), sets.total_rows(), |row, k| {
                T::of(sets.predictors[k].values[row])
            })?,
            places: Buffer::from_vec(context, places.collect())?,
            p: model.parameters().len(),
            program,
            sets,
            timetable,
        })
    }

    /// Evaluates each lane at its own parameters. One with a NaN among them costs nothing, and gives NaN.
    pub fn evaluate(&self, parameters: &[f64]) -> Result<Evaluated<T, C>> {
        let (context, rows, p, ports) = (self.rows.context(), self.rows.lanes(), self.p, self.program.ports);
        let is_active = |&lane: &usize| {
            !parameters[lane * p..][..p].iter().any(|value| value.is_nan())
                && self.sets.courses.get(lane).is_none_or(|course| course.fault.is_none())
        };
        let lanes: Vec<usize> = (0..self.sets.lanes()).filter(is_active).collect();
        let mut active = vec![-1; self.sets.lanes()];
        lanes.iter().zip(0..).for_each(|(&lane, number)| active[lane] = number);
        let solved =
            self.timetable.as_ref().map(|timetable| timetable.solve(context, &lanes, parameters, p)).transpose()?;

        let (mut values, mut gradients) = (Vector::scratch(context, 1, rows)?, Vector::scratch(context, p, rows)?);
        let (active, parameters) =
            (Buffer::from_vec(context, active)?, Buffer::<T, C>::from_slice(context, &rounded(parameters))?);
        let mut launch = Launch::new(&self.program.program, context, rows)
            .input(ports.row, &self.rows)
            .input_buffer(ports.place, &self.places, rows)
            .input_buffer(ports.active, &active, 1)
            .input_buffer(ports.parameters, &parameters, 1);
        if let (Some(ports), Some(solved), Some(timetable)) = (ports.solution, &solved, &self.timetable) {
            launch = launch
                .uniform_int(ports.times, timetable.times_per_lane)
                .input_buffer(ports.states, solved.solution.states().as_buffer(), 1)
                .input_buffer(ports.sensitivities, solved.solution.sensitivities().as_buffer(), 1)
                .input_buffer(ports.parameters, solved.parameters.as_buffer(), 1);
        }
        if rows > 0 {
            launch.output(ports.value, &mut values).output(ports.gradient, &mut gradients).run()?;
        }
        Ok(Evaluated { values, gradients, solved })
    }
}
