//! Training a batch at a time, alone or in a group whose collectives are Python's.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use manylane::sae::{self, AutoencoderKind, Training};
use manylane::{Buffer, Cpu, Cuda, CudaStream, Error, Result, Work};
use pyo3::prelude::*;

use crate::backend::{Backend, Place};
use crate::dictionary::{Dictionary, format_named};
use crate::error::{choose, guarded, invalid};
use crate::input::{Borrower, Input};
use crate::output::Results;

/// `_Settings` of `_trainer.py`.
#[derive(FromPyObject)]
struct Settings {
    width: usize,
    atoms: usize,
    k: usize,
    steps: usize,
    kind: Option<String>,
    widths: Option<Vec<usize>>,
    skip: bool,
    init: Option<Py<Dictionary>>,
    metadata: Option<String>,
    learning_rate: Option<f32>,
    revive: Option<bool>,
    seed: u64,
    log: Option<PathBuf>,
    resume: Option<PathBuf>,
}

impl Settings {
    fn training(&self) -> PyResult<Training> {
        let kinds = [
            ("topk", AutoencoderKind::TopK),
            ("batchtopk", AutoencoderKind::BatchTopK),
            ("matryoshka", AutoencoderKind::Matryoshka),
        ];
        let kind = self.kind.as_ref().map(|name| choose("kind", name, &kinds)).transpose()?;
        let training = Training::new(self.atoms, self.k).skip(self.skip).seed(self.seed);
        let training = kind.into_iter().fold(training, Training::kind);
        let training = self.widths.iter().cloned().fold(training, Training::widths);
        let training = self.init.iter().map(|init| Arc::clone(&init.get().model)).fold(training, Training::init);
        let training = self.metadata.iter().fold(training, Training::metadata);
        let training = self.learning_rate.into_iter().fold(training, Training::learning_rate);
        let training = self.revive.into_iter().fold(training, Training::revive);
        Ok(self.log.iter().fold(training, Training::log))
    }

    fn trainer<C: Borrower>(
        &self,
        training: &Training,
        context: &C,
        group: Option<&Arc<Group>>,
    ) -> Result<sae::Trainer<C>> {
        let trainer = training.trainer(context, self.width, self.steps)?;
        let trainer = group.into_iter().try_fold(trainer, |trainer, group| trainer.in_group(group.clone()))?;
        self.resume.iter().try_fold(trainer, sae::Trainer::resume)
    }
}

/// `Collectives` of `_ranks.py`.
struct Group {
    collectives: Py<PyAny>,
    rank: usize,
    size: usize,
    gpu: Option<Cuda>,
    /// What a collective raised, until the call that it ended raises it again.
    raised: Mutex<Option<PyErr>>,
}

impl Group {
    /// Lends `values` to a method, with the stream that is to wait for its result.
    fn call<C: Borrower>(&self, method: &'static str, values: Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        let (context, mut lent) = (values.context().clone(), Results::for_one_stream(Vec::new(), self.gpu.clone()));
        lent.share("values", &[values.len()], &Arc::new(values), |values| values)?;
        let arguments = (lent.arrays.remove("values"), self.gpu.as_ref().map(|cuda| cuda.stream().as_raw()));
        let returned = Python::attach(|py| self.collectives.call_method1(py, method, arguments)?.extract::<Input>(py));
        let returned = returned.map_err(|error| {
            *self.raised.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            Error::device(method, "the collective failed")
        })?;
        returned.buffer(&context)
    }
}

impl<C: Borrower> sae::ProcessGroup<C> for Group {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn all_reduce(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        self.call("all_reduce", values)
    }

    fn all_gather(&self, values: Buffer<f32, C>) -> Result<Buffer<f32, C>> {
        self.call("all_gather", values)
    }
}

enum Placed {
    Cpu(Cpu, Box<sae::Trainer<Cpu>>),
    Gpu(Cuda, Box<sae::Trainer<Cuda>>),
}

/// Evaluates `$work` with a trainer and its context, whichever the backend is.
macro_rules! with_trainer {
    ($self:ident, $py:ident, |$trainer:ident, $context:pat_param| $work:expr) => {
        $self.locked($py, |placed| match placed {
            Placed::Cpu($context, $trainer) => $work,
            Placed::Gpu($context, $trainer) => $work,
        })
    };
}

#[pyclass(frozen, module = "manylane._native")]
pub struct Trainer {
    placed: Mutex<Placed>,
    gpu: Option<Cuda>,
    group: Option<Arc<Group>>,
}

#[pymethods]
impl Trainer {
    /// `rows` is the size of a batch, by which a backend is chosen.
    #[new]
    fn new(
        py: Python<'_>,
        backend: &Backend,
        settings: Settings,
        rows: usize,
        collectives: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (training, work) = (settings.training()?, Work::routing(rows, settings.width, settings.atoms));
        let place = py.detach(|| guarded(|| backend.place(work.repeated(settings.steps as f64))))?;
        let gpu = if let Place::Gpu { cuda, .. } = &place { Some(cuda.clone()) } else { None };
        let group = collectives.map(|collectives| -> PyResult<_> {
            let (rank, size) = (collectives.getattr("rank")?.extract()?, collectives.getattr("size")?.extract()?);
            Ok(Arc::new(Group {
                collectives: collectives.unbind(),
                rank,
                size,
                gpu: gpu.clone(),
                raised: Mutex::default(),
            }))
        });
        let group = group.transpose()?;
        let placed = py.detach(|| {
            guarded(|| match place {
                Place::Cpu(cpu) => {
                    settings.trainer(&training, &cpu, group.as_ref()).map(|trainer| Placed::Cpu(cpu, trainer.into()))
                }
                Place::Gpu { cuda, .. } => {
                    backend.note_use_of_gpu();
                    settings.trainer(&training, &cuda, group.as_ref()).map(|trainer| Placed::Gpu(cuda, trainer.into()))
                }
            })
        })?;
        Ok(Self { placed: Mutex::new(placed), gpu, group })
    }

    /// The rows are read after what is queued on `callers_stream`, and no longer once this returns.
    fn step(
        &self,
        py: Python<'_>,
        rows: Input,
        targets: Option<Input>,
        callers_stream: Option<usize>,
    ) -> PyResult<f64> {
        // SAFETY: the package has just asked PyTorch for this stream, and PyTorch never destroys one.
        let stream = callers_stream.map(|handle| unsafe { CudaStream::from_raw(handle) });
        guarded(|| self.gpu.iter().zip(stream).try_for_each(|(cuda, stream)| cuda.wait_for(stream)))?;
        with_trainer!(self, py, |trainer, context| {
            let outcome = step(trainer, context, &rows, targets.as_ref());
            manylane::Context::synchronize(context).and(outcome)
        })
    }

    /// The arrays are on the host.
    fn hold_out(&self, py: Python<'_>, rows: Input, targets: Option<Input>) -> PyResult<()> {
        let on_host =
            |array: &Input| array.on_host::<f32>()?.ok_or_else(|| invalid("the rows must be on the host"))?.to_vec();
        let (rows, targets) = guarded(|| Ok((on_host(&rows)?, targets.as_ref().map(on_host).transpose()?)))?;
        with_trainer!(self, py, |trainer, _| trainer.hold_out(&rows, targets.as_deref()))
    }

    fn steps_done(&self, py: Python<'_>) -> PyResult<usize> {
        with_trainer!(self, py, |trainer, _| Ok(trainer.steps_done()))
    }

    fn heldout_losses(&self, py: Python<'_>) -> PyResult<Vec<(u64, f64)>> {
        with_trainer!(self, py, |trainer, _| Ok(trainer.heldout_losses().to_vec()))
    }

    fn model(&self, py: Python<'_>) -> PyResult<Dictionary> {
        with_trainer!(self, py, |trainer, _| trainer.model()).map(|model| Arc::new(model).into())
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, format: &str) -> PyResult<()> {
        match format_named(format)? {
            Some(format) => with_trainer!(self, py, |trainer, _| trainer.export(format, folder)),
            None => with_trainer!(self, py, |trainer, _| trainer.save(folder)),
        }
    }
}

fn step<C: Borrower>(trainer: &mut sae::Trainer<C>, context: &C, rows: &Input, targets: Option<&Input>) -> Result<f64> {
    let targets = targets.map(|targets| targets.buffer(context)).transpose()?;
    trainer.step_resident(&rows.buffer(context)?, targets.as_ref())
}

impl Trainer {
    /// Runs `work` without the interpreter's lock, and raises what a collective raised meanwhile.
    fn locked<R: Send>(&self, py: Python<'_>, work: impl FnOnce(&mut Placed) -> Result<R> + Send) -> PyResult<R> {
        let broken = |_| invalid("an earlier fault has left the trainer unusable: resume from its last checkpoint");
        let outcome = py.detach(|| guarded(|| work(&mut *self.placed.lock().map_err(broken)?)));
        let raised = self.group.as_ref().and_then(|group| group.raised.lock().ok()?.take());
        raised.map_or(outcome, Err)
    }
}
