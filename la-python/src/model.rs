//! Model files.

use std::sync::{Arc, Mutex, PoisonError};

use manylane::model::{Lanes, OdeModel, OdeOptions, Simulation};
use manylane::{Buffer, Error, Result, ScalarKind};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch, identity};
use crate::error::{guarded, invalid};
use crate::input::{Borrower, Input};
use crate::ode::Stepping;
use crate::output::{Real, Results};

/// A model that has been read, with what has been compiled from it.
#[pyclass(frozen, module = "manylane._native")]
pub struct Model(OdeModel);

#[derive(FromPyObject)]
struct Variation {
    times: Vec<f64>,
    /// Values of `f64` on the host, one for each lane, by the name of a parameter or a state.
    columns: Vec<(String, Input)>,
    is_f32: bool,
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, file: &[u8]) -> PyResult<Self> {
        py.detach(|| guarded(|| Ok(Self(OdeModel::read(file)?))))
    }

    /// The text in the bytes of a model file.
    #[staticmethod]
    fn text(file: &[u8]) -> String {
        encoding_rs::UTF_8.decode(file).0.into_owned()
    }

    #[getter]
    fn parameters(&self) -> Vec<(&String, &f64)> {
        self.0.parameters().iter().zip(self.0.parameter_values()).collect()
    }

    #[getter]
    fn states(&self) -> &[String] {
        self.0.states()
    }

    #[getter]
    fn outputs(&self) -> &[String] {
        self.0.outputs()
    }

    #[getter]
    fn times(&self) -> &[f64] {
        self.0.times()
    }

    fn with_outputs(&self, names: Vec<String>) -> PyResult<Self> {
        guarded(|| Ok(Self(self.0.clone().with_outputs(&names)?)))
    }

    /// Returns the arrays, and what the user should be warned of.
    fn solve(
        slf: Bound<'_, Self>,
        call: Call,
        variation: Variation,
        stepping: Stepping,
    ) -> PyResult<(Arrays, Vec<String>)> {
        let Variation { times, columns, is_f32 } = variation;
        let (model, options) = (guarded(|| Ok(slf.get().0.clone().with_times(times)?))?, options(&stepping)?);
        let mut workload = guarded(|| Ok(Simulation::<f64>::new(Lanes::new(&model), options.clone())?.workload()))?;
        workload.lanes = call.lanes();
        let size = Size {
            kind: if is_f32 { ScalarKind::F32 } else { ScalarKind::F64 },
            work: workload.into(),
            most_operations: stepping.most_operations(workload.states, workload.operations, workload.times),
            identity: identity((slf.as_ptr(), stepping.identity())),
        };
        let warnings = Arc::default();
        let arrays = call.run(slf.py(), size, Sweeping { model, columns, options, warnings: Arc::clone(&warnings) })?;
        Ok((arrays, std::mem::take(&mut warnings.lock().unwrap_or_else(PoisonError::into_inner))))
    }
}

fn options(stepping: &Stepping) -> PyResult<OdeOptions> {
    if stepping.atol.len() > 1 {
        return Err(PyValueError::new_err("atol must be one number: a state's own goes in the model file"));
    }
    let mut options = OdeOptions::new().method(stepping.method()?);
    options = stepping.rtol.into_iter().fold(options, OdeOptions::rtol);
    options = stepping.atol.iter().copied().fold(options, OdeOptions::atol);
    options = stepping.max_step.into_iter().fold(options, OdeOptions::max_step);
    Ok(stepping.max_steps.into_iter().fold(options, OdeOptions::max_steps))
}

struct Sweeping {
    model: OdeModel,
    columns: Vec<(String, Input)>,
    options: OdeOptions,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Task for Sweeping {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        let on_host = |(_, column): &(String, Input)| column.on_host()?.ok_or_else(|| invalid("a column is on a GPU"));
        let columns = self.columns.iter().map(on_host).collect::<Result<Vec<_>>>()?;
        let mut lanes = Lanes::new(&self.model);
        for ((name, _), values) in self.columns.iter().zip(&columns) {
            lanes = lanes.column(name, values.as_slice().unwrap_or_default())?;
        }
        let simulation = Simulation::<T>::new(lanes, self.options.clone())?;
        let axes = [simulation.times().len(), simulation.outputs().len()];
        let (mut chunks, per_lane) = (simulation.chunks(context)?, axes[0] * axes[1]);
        let (len, is_resident) = (simulation.lanes().saturating_mul(per_lane), results.resident.is_some());
        let mut y = Gathered::OnHost(Vec::new());
        let (mut status, mut end_times) = (Vec::new(), Vec::new());
        while let Some(chunk) = match watch {
            Some(watch) => chunks.next_with_progress(watch),
            None => chunks.next(),
        } {
            let chunk = chunk?;
            status.extend(chunk.reports().iter().map(|report| report.status.code()));
            end_times.extend(chunk.reports().iter().map(|report| report.end_time));
            let (offset, outputs) = (chunk.lanes().start * per_lane, chunk.into_outputs()?.into_buffer());
            if outputs.len() == len {
                y = Gathered::OnContext(outputs);
                continue;
            }
            if offset == 0 {
                y = Gathered::new(context, len, is_resident)?;
            }
            y.put(offset, &outputs)?;
        }
        let warnings = chunks.warnings().iter().map(ToString::to_string).collect();
        *self.warnings.lock().unwrap_or_else(PoisonError::into_inner) = warnings;
        match y {
            Gathered::OnHost(values) => results.add("y", &axes, values),
            Gathered::OnContext(buffer) => results.share("y", &axes, &Arc::new(buffer), |buffer| buffer),
        }?;
        results.add("end_time", &[], end_times)?;
        results.add("status", &[], status)
    }
}

/// The outputs of all chunks. Those bound for the host need not fit on a GPU together.
enum Gathered<T: Real, C: Borrower> {
    OnHost(Vec<T>),
    OnContext(Buffer<T, C>),
}

impl<T: Real, C: Borrower> Gathered<T, C> {
    fn new(context: &C, len: usize, is_resident: bool) -> Result<Self> {
        if is_resident {
            return Buffer::scratch(context, len).map(Self::OnContext);
        }
        let mut values = Vec::new();
        values.try_reserve_exact(len).map_err(|_| Error::allocation::<T>("host", len))?;
        Ok(Self::OnHost(values))
    }

    fn put(&mut self, offset: usize, chunk: &Buffer<T, C>) -> Result<()> {
        match self {
            Self::OnContext(all) => all.copy_from(offset, chunk, 0, chunk.len()),
            Self::OnHost(all) => {
                all.resize(offset + chunk.len(), T::zero());
                chunk.read(0, &mut all[offset..])
            }
        }
    }
}
