//! Binding data to a program, and checking it once for every backend.

use std::ops::ControlFlow;

use super::{Input, Int, Output, Program, Stored, Uniform};
use crate::backend::{Binding, Checked, Layout, RunProgram, Slices, check};
use crate::program::Condition;
use crate::program::ir::{Number, Storage};
use crate::program::trace::Port;
use crate::{Buffer, Context, Error, OnProgress, Progress, Result, Scalar, VectorView, VectorViewMut};

const OPERATION: &str = "lane program";

/// One run of a [`Program`], with data bound to the handles of its [`Interface`](super::Interface).
///
/// A fault in any step is reported by [`run`](Self::run).
#[must_use]
pub struct Launch<'a, T: Scalar, C: Context> {
    operation: &'static str,
    program: &'a Program,
    context: C,
    lanes: usize,
    items: usize,
    uniforms: Vec<Option<Number<T>>>,
    arrays: Vec<Option<Binding<'a, T, C>>>,
    fault: Option<Error>,
}

/// A worker counts its lane in a signed integer, and backends round the number of workers up.
const MAX_WORKERS: usize = usize::MAX / 4;

/// What the workers see of an input.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::program) enum Sharing {
    /// Each sees its whole lane.
    Lane,
    /// Those of a lane divide it evenly.
    Item,
}

impl<'a, T: Scalar, C: Context> Launch<'a, T, C> {
    /// A launch of one worker for each lane.
    pub fn new(program: &'a Program, context: &C, lanes: usize) -> Self {
        Self::with_items(program, context, lanes, 1)
    }

    /// A launch of `items` workers for each lane. They divide each lane of an output evenly.
    pub fn with_items(program: &'a Program, context: &C, lanes: usize, items: usize) -> Self {
        let code = program.code();
        Self {
            operation: OPERATION,
            program,
            context: context.clone(),
            lanes,
            items,
            uniforms: vec![None; code.uniforms.len()],
            arrays: code.arrays.iter().map(|_| None).collect(),
            fault: None,
        }
    }

    /// Names the operation in errors from here on.
    pub fn named(mut self, operation: &'static str) -> Self {
        self.operation = operation;
        self
    }

    /// Sets a real uniform.
    pub fn uniform(self, uniform: Uniform, value: T) -> Self {
        self.set(uniform.port, Ok(Number::Real(value)))
    }

    /// Sets an integer uniform, which must fit an `i64`.
    pub fn uniform_int(self, uniform: Uniform<Int>, value: impl TryInto<i64>) -> Self {
        let value = value.try_into().map_err(|_| self.invalid(uniform.port, "does not fit 64 bits"));
        self.set(uniform.port, value.map(Number::Int))
    }

    /// Sets a uniform that is true or false.
    pub fn uniform_bool(self, uniform: Uniform<Condition>, value: bool) -> Self {
        self.set(uniform.port, Ok(Number::Bool(value)))
    }

    /// Binds an input whose lanes broadcast. Every worker of a lane sees that whole lane, so an
    /// input of one lane is shared by all.
    pub fn input(self, input: Input, x: impl Into<VectorView<'a, T, C>>) -> Self {
        let x = x.into();
        self.source(input, x.data, Ok(x.layout), Sharing::Lane)
    }

    /// Binds a buffer as an input of `lanes` equal lanes, which broadcast.
    pub fn input_buffer<E: Stored>(self, input: Input<E>, buffer: &'a Buffer<E::Element<T>, C>, lanes: usize) -> Self {
        let layout = self.dense(input.port, buffer.len(), lanes);
        self.source(input, buffer, layout, Sharing::Lane)
    }

    /// Binds an output, which has the launch's number of lanes.
    pub fn output(self, output: Output, y: impl Into<VectorViewMut<'a, T, C>>) -> Self {
        let y = y.into();
        self.sink(output, y.data, Ok(y.layout))
    }

    /// Binds a buffer as an output, divided evenly among the workers.
    pub fn output_buffer<E: Stored>(self, output: Output<E>, buffer: &'a mut Buffer<E::Element<T>, C>) -> Self {
        let layout = self.dense(output.port, buffer.len(), self.lanes);
        self.sink(output, buffer, layout)
    }

    fn invalid(&self, port: Port, fault: impl std::fmt::Display) -> Error {
        Error::invalid(self.operation, format!("`{}` {fault}", port.name))
    }

    fn share(&self, port: Port, len: usize, parts: usize) -> Result<usize> {
        match len.checked_div(parts) {
            Some(share) if share * parts != len => {
                Err(self.invalid(port, format_args!("has {len} elements, which do not divide into {parts} parts")))
            }
            share => Ok(share.unwrap_or(0)),
        }
    }

    fn dense(&self, port: Port, len: usize, lanes: usize) -> Result<Layout> {
        Ok(Layout::dense(self.share(port, len, lanes)?, lanes))
    }

    fn slices(&self, port: Port, layout: Layout, sharing: Sharing) -> Result<Slices> {
        let repeat = check::broadcast(self.operation, self.lanes, layout.lanes)?;
        let (repeat, lane_stride) = if layout.lanes == 1 { (1, 0) } else { (repeat, layout.stride) };
        let len = if sharing == Sharing::Item { self.share(port, layout.len, self.items)? } else { layout.len };
        let item_stride = if sharing == Sharing::Item { len } else { 0 };
        Ok(Slices { offset: layout.offset, repeat, lane_stride, item_stride, len }.within_any_array())
    }

    pub(in crate::program) fn source<E: Stored>(
        self,
        input: Input<E>,
        buffer: &'a Buffer<E::Element<T>, C>,
        layout: Result<Layout>,
        sharing: Sharing,
    ) -> Self {
        let slices = layout.and_then(|layout| {
            check::context(self.operation, &self.context, buffer.context())?;
            self.slices(input.port, layout, sharing)
        });
        self.bind(input.port, slices.map(|slices| Binding::Input(E::source(buffer), slices)))
    }

    fn sink<E: Stored>(
        self,
        output: Output<E>,
        buffer: &'a mut Buffer<E::Element<T>, C>,
        layout: Result<Layout>,
    ) -> Self {
        let slices = layout.and_then(|layout| {
            check::context(self.operation, &self.context, buffer.context())?;
            check::size(self.operation, "an output's number of lanes", self.lanes, layout.lanes)?;
            buffer.make_writable()?;
            self.slices(output.port, layout, Sharing::Item)
        });
        self.bind(output.port, slices.map(|slices| Binding::Output(E::sink(buffer), slices)))
    }

    fn set(self, port: Port, value: Result<Number<T>>) -> Self {
        self.fill(port, value, |launch| &mut launch.uniforms)
    }

    fn bind(self, port: Port, binding: Result<Binding<'a, T, C>>) -> Self {
        self.fill(port, binding, |launch| &mut launch.arrays)
    }

    /// Puts `value` into the port's place among `slots`, if the program has one for it.
    fn fill<V>(mut self, port: Port, value: Result<V>, slots: impl FnOnce(&mut Self) -> &mut [Option<V>]) -> Self {
        let fault = match (value, self.program.position_of(port)) {
            _ if !self.program.has_interface_of(port) => self.invalid(port, "is not of this program's interface"),
            (Err(error), _) => error,
            (Ok(_), None) => return self,
            (Ok(value), Some(position)) => match slots(&mut self)[position].replace(value) {
                Some(_) => self.invalid(port, "is bound twice"),
                None => return self,
            },
        };
        self.fault.get_or_insert(fault);
        self
    }

    /// Runs every worker to its end. A device may only queue the work.
    ///
    /// # Errors
    /// If a handle that the program touches is not bound, or one is bound twice or is of another interface;
    /// if lanes or contexts disagree; or if an array is too short for a constant index that every worker uses.
    pub fn run(self) -> Result<()> {
        self.start(None)
    }

    /// Like [`run`](Self::run), reporting finished workers.
    ///
    /// # Errors
    /// Also [`Error::Cancelled`] if `progress` breaks, which leaves the outputs unspecified.
    pub fn run_with_progress(self, mut progress: impl FnMut(Progress) -> ControlFlow<()>) -> Result<()> {
        self.start(Some(&mut progress))
    }

    fn start(self, mut progress: Option<&mut OnProgress<'_>>) -> Result<()> {
        let Self { operation, program, context, lanes, items, uniforms, arrays, fault } = self;
        fault.map_or(Ok(()), Err)?;
        let (code, workers) = (program.code(), check::count(operation, &[lanes, items])?);
        check::limit(operation, "the number of workers", MAX_WORKERS, workers)?;
        let unbound = |name| Error::invalid(operation, format!("`{name}` is not bound"));
        for (array, binding) in code.arrays.iter().zip(&arrays) {
            let least = array.least_len;
            match binding.as_ref().map(|binding| binding.slices().len) {
                None if !matches!(array.storage, Storage::Scratch(_)) => return Err(unbound(array.name)),
                Some(len) if workers > 0 && (len as u64) < least => {
                    let reason = format!("`{}` has {len} elements a worker, but the program uses {least}", array.name);
                    return Err(Error::invalid(operation, reason));
                }
                _ => {}
            }
        }
        let values = uniforms.into_iter().zip(&code.uniforms);
        let uniforms =
            values.map(|(value, uniform)| value.ok_or_else(|| unbound(uniform.name))).collect::<Result<_>>()?;
        if let Some(callback) = &mut progress {
            Progress::report(callback, 0, workers as u64)?;
        }
        if workers > 0 {
            let progress = progress.as_mut().map(|callback| &mut **callback as &mut OnProgress<'_>);
            context.run_program(Checked::new(RunProgram { program, workers, items, uniforms, arrays, progress }))?;
        }
        progress.map_or(Ok(()), |callback| Progress::report(callback, workers as u64, workers as u64))
    }
}
