//! Binding data to a program, and checking it once for every backend.

use std::any::Any;

use super::builder::Program;
use super::ir::{Cell, Number, Storage, Type};
use super::kernels::{Binding, RunProgram, SinkBuffer, Slices, SourceBuffer};
use crate::backend::{Checked, Layout, check};
use crate::{Buffer, Context, Element, Error, OnProgress, Progress, Result, Scalar, VectorView, VectorViewMut};

const OPERATION: &str = "lane program";

/// One run of a [`Program`]. Data is bound by name; a name that the program lacks is ignored.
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

/// Wraps a buffer of any element type that programs take in the variant for it.
macro_rules! by_element {
    ($buffer:ident as $any:ty, $downcast:ident, $kind:ident, $($variant:ident: $element:ty),*) => {{
        let any = $buffer as $any;
        $(if any.is::<Buffer<$element, C>>() {
            any.$downcast().map(|buffer| ($kind::$variant(buffer), Cell::$variant))
        } else)* {
            None
        }
    }};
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
    pub fn named(self, operation: &'static str) -> Self {
        Self { operation, ..self }
    }

    /// Sets a real uniform.
    pub fn uniform(self, name: &str, value: T) -> Self {
        self.set(name, Type::Real, Number::Real(value))
    }

    /// Sets an integer uniform, saturating.
    pub fn uniform_int(self, name: &str, value: impl TryInto<i64>) -> Self {
        self.set(name, Type::Int, Number::Int(value.try_into().unwrap_or(i64::MAX)))
    }

    /// Sets a uniform that is true or false.
    pub fn uniform_bool(self, name: &str, value: bool) -> Self {
        self.set(name, Type::Bool, Number::Bool(value))
    }

    fn set(mut self, name: &str, kind: Type, value: Number<T>) -> Self {
        if let Some(k) = self.program.code().uniforms.iter().position(|known| known.name == name && known.kind == kind)
        {
            self.uniforms[k] = Some(value);
        }
        self
    }

    /// Binds an input whose lanes broadcast. Every worker of a lane sees that whole lane, so an
    /// input of one lane is shared by all.
    pub fn input(self, name: &str, x: impl Into<VectorView<'a, T, C>>) -> Self {
        let x = x.into();
        let slices = self.slices(x.layout, false);
        self.source(name, x.data, slices)
    }

    /// Binds an input whose lanes broadcast, and which the workers of a lane divide evenly.
    pub fn input_per_item(self, name: &str, x: impl Into<VectorView<'a, T, C>>) -> Self {
        let x = x.into();
        let slices = self.slices(x.layout, true);
        self.source(name, x.data, slices)
    }

    /// Binds all lanes of `x` as one shared input. A worker's slice starts at the element of the
    /// first lane that its item names, so the launch must have one item for each element.
    pub(super) fn input_across_lanes(self, name: &str, x: VectorView<'a, T, C>) -> Self {
        let Layout { offset, len, .. } = x.layout;
        let item_stride = usize::from(len == self.items);
        let reach = x.layout.span().len().saturating_sub(len.saturating_sub(1));
        self.source(name, x.data, Ok(Slices { offset, repeat: 1, lane_stride: 0, item_stride, len: reach }))
    }

    /// Binds a buffer of `T`, `i32`, `u32`, `i64` or `u8` as an input of `lanes` equal lanes.
    pub fn input_buffer<E: Element>(self, name: &str, buffer: &'a Buffer<E, C>, lanes: usize) -> Self {
        let slices = self.dense(buffer.len(), lanes).and_then(|layout| self.slices(layout, false));
        self.source(name, buffer, slices)
    }

    /// Binds an output, which has the launch's number of lanes.
    pub fn output(self, name: &str, y: impl Into<VectorViewMut<'a, T, C>>) -> Self {
        let y = y.into();
        self.sink(name, y.data, Ok(y.layout))
    }

    /// Binds a buffer of `T`, `i32`, `u32`, `i64` or `u8` as an output, divided evenly among the workers.
    pub fn output_buffer<E: Element>(self, name: &str, buffer: &'a mut Buffer<E, C>) -> Self {
        let layout = self.dense(buffer.len(), self.lanes);
        self.sink(name, buffer, layout)
    }

    fn share(&self, len: usize, parts: usize) -> Result<usize> {
        match len.checked_div(parts) {
            Some(share) if share * parts != len => {
                Err(Error::invalid(self.operation, format!("{len} elements do not divide into {parts} parts")))
            }
            share => Ok(share.unwrap_or(0)),
        }
    }

    fn dense(&self, len: usize, lanes: usize) -> Result<Layout> {
        Ok(Layout::dense(self.share(len, lanes)?, lanes))
    }

    fn slices(&self, layout: Layout, per_item: bool) -> Result<Slices> {
        let repeat = check::broadcast(self.operation, self.lanes, layout.lanes)?;
        let (repeat, lane_stride) = if layout.lanes == 1 { (1, 0) } else { (repeat, layout.stride) };
        let len = if per_item { self.share(layout.len, self.items)? } else { layout.len };
        Ok(Slices { offset: layout.offset, repeat, lane_stride, item_stride: if per_item { len } else { 0 }, len })
    }

    fn source<E: Element>(self, name: &str, buffer: &'a Buffer<E, C>, slices: Result<Slices>) -> Self {
        let slices = check::context(self.operation, &self.context, buffer.context()).and(slices);
        let source = by_element!(buffer as &dyn Any, downcast_ref, SourceBuffer, Real: T, I32: i32, U32: u32, I64: i64, Mask: u8);
        let binding =
            slices.map(|slices| source.map(|(source, cell)| (Binding::Input(source, slices.within_any_array()), cell)));
        self.bind(name, Storage::Input, binding)
    }

    fn sink<E: Element>(self, name: &str, buffer: &'a mut Buffer<E, C>, layout: Result<Layout>) -> Self {
        let slices = layout.and_then(|layout| {
            check::context(self.operation, &self.context, buffer.context())?;
            check::size(self.operation, "an output's number of lanes", self.lanes, layout.lanes)?;
            buffer.make_writable()?;
            self.slices(layout, true)
        });
        let sink = by_element!(buffer as &mut dyn Any, downcast_mut, SinkBuffer, Real: T, I32: i32, U32: u32, I64: i64, Mask: u8);
        let binding =
            slices.map(|slices| sink.map(|(sink, cell)| (Binding::Output(sink, slices.within_any_array()), cell)));
        self.bind(name, Storage::Output, binding)
    }

    fn bind(mut self, name: &str, storage: Storage, binding: Result<Option<(Binding<'a, T, C>, Cell)>>) -> Self {
        let mut declared = self.program.code().arrays.iter().zip(&mut self.arrays);
        let Some((array, slot)) = declared.find(|(array, slot)| slot.is_none() && array.name == name) else {
            return self;
        };
        let fault = match binding {
            Ok(Some((binding, cell))) if (cell, storage) == (array.cell, array.storage) => {
                *slot = Some(binding);
                return self;
            }
            Ok(_) => {
                Error::invalid(self.operation, format!("`{name}` is declared as {:?} {:?}", array.cell, array.storage))
            }
            Err(error) => error,
        };
        self.fault.get_or_insert(fault);
        self
    }

    /// Runs every worker to its end. A device may only queue the work.
    pub fn run(self) -> Result<()> {
        self.run_with_progress(None)
    }

    /// Like [`run`](Self::run), reporting finished workers. Cancelling leaves the outputs unspecified.
    pub fn run_with_progress(self, mut progress: Option<&mut OnProgress<'_>>) -> Result<()> {
        let Self { operation, program, context, lanes, items, uniforms, arrays, fault } = self;
        fault.map_or(Ok(()), Err)?;
        let code = program.code();
        let unset = |name| Error::invalid(operation, format!("`{name}` is not bound"));
        for (array, binding) in code.arrays.iter().zip(&arrays) {
            if binding.is_none() && !matches!(array.storage, Storage::Scratch(_)) {
                return Err(unset(array.name));
            }
        }
        let uniforms =
            uniforms.into_iter().zip(&code.uniforms).map(|(value, uniform)| value.ok_or_else(|| unset(uniform.name)));
        let uniforms = uniforms.collect::<Result<_>>()?;
        let workers = check::count(operation, &[lanes, items])?;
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
