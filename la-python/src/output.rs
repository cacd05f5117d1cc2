//! Lending results to Python: by NumPy's array interface, or by DLPack.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use dlpark::ffi::{DLDataType, DLDevice, DLManagedTensor};
use dlpark::metadata::Dynamic;
use dlpark::{DlpackElement, Managed};
use manylane::{Buffer, Context, Cuda, CudaStream, Element, Result, Scalar};
use pyo3::exceptions::PyBufferError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::error::{guarded, invalid};

/// What a result may hold, as Python sees it.
pub trait Exported: Element {
    const DLPACK: DLDataType;
    const NUMPY: &'static str;
}

impl Exported for f32 {
    const DLPACK: DLDataType = Self::DTYPE;
    const NUMPY: &'static str = "=f4";
}

impl Exported for f64 {
    const DLPACK: DLDataType = Self::DTYPE;
    const NUMPY: &'static str = "=f8";
}

/// Statuses and indices appear as signed, which every library can index with. `NO_BLOCK` is then −1.
impl Exported for u32 {
    const DLPACK: DLDataType = i32::DTYPE;
    const NUMPY: &'static str = "=i4";
}

impl Exported for i64 {
    const DLPACK: DLDataType = Self::DTYPE;
    const NUMPY: &'static str = "=i8";
}

pub trait Real: Scalar + Exported {}

impl<T: Scalar + Exported> Real for T {}

/// Keeps memory valid. Dropping it on any thread leaves that thread's CUDA device alone.
pub struct Owner(Option<Box<dyn Any + Send + Sync>>);

impl Owner {
    pub fn of(value: impl Any + Send + Sync) -> Self {
        Self(Some(Box::new(value)))
    }

    pub fn get<V: Any>(&self) -> Option<&V> {
        self.0.as_ref()?.downcast_ref()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        Cuda::keeping_current_device(|| drop(self.0.take()));
    }
}

/// What is kept for each kind of context that one [`Backend`](crate::backend::Backend) has chosen.
#[derive(Default)]
pub struct PerContext(Mutex<Vec<Owner>>);

impl PerContext {
    /// The one value of the type `V`.
    pub fn get_or_make<V: Any + Send + Sync>(&self, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = kept.iter().find_map(Owner::get::<Arc<V>>) {
            return Ok(Arc::clone(value));
        }
        let value = Arc::new(make()?);
        kept.push(Owner::of(Arc::clone(&value)));
        Ok(value)
    }
}

/// One buffer of a solution, which it keeps alive.
struct Field<S, B> {
    solution: Arc<S>,
    get: fn(&S) -> &B,
}

impl<S, E: Element> Borrow<Buffer<E, Cuda>> for Field<S, Buffer<E, Cuda>> {
    fn borrow(&self) -> &Buffer<E, Cuda> {
        (self.get)(&self.solution)
    }
}

/// Memory that Python may use for as long as it holds the owner.
#[derive(Clone)]
struct Lent {
    address: usize,
    owner: Arc<Owner>,
}

/// Makes a stream wait for a buffer on a GPU, and lends it.
type Lend = Box<dyn Fn(&Cuda, CudaStream<'static>) -> Result<Lent> + Send + Sync>;

impl<S: Send + Sync + 'static, E: Element> Field<S, Buffer<E, Cuda>> {
    fn lender(self, inputs: Option<Arc<Owner>>) -> Lend {
        let field = Owner::of(self);
        Box::new(move |cuda, stream| {
            let Self { solution, get } = field.get().expect("it was made of one");
            let loan = cuda.lend::<E, _>(Self { solution: Arc::clone(solution), get: *get }, stream)?;
            let loan = if inputs.is_some() { loan.for_any_stream() } else { loan };
            Ok(Lent { address: loan.address() as usize, owner: Arc::new(Owner::of((loan, inputs.clone()))) })
        })
    }
}

/// A context keeps the inputs of queued work until its next call. This lets go of them when the last result is dropped.
struct ReleaseInputs(Cuda);

impl Drop for ReleaseInputs {
    fn drop(&mut self) {
        // A fault is sticky, so the next call reports it.
        let _ = self.0.synchronize();
    }
}

enum Memory {
    Host(Lent),
    Gpu(Cuda, Lend),
}

impl Memory {
    fn host(address: usize, owner: impl Any + Send + Sync) -> Self {
        Self::Host(Lent { address, owner: Arc::new(Owner::of(owner)) })
    }
}

/// A result, which an array of a Python library takes over.
#[pyclass(frozen, module = "manylane._native")]
pub struct Array {
    shape: Vec<usize>,
    dlpack_type: DLDataType,
    numpy_type: &'static str,
    memory: Memory,
}

#[pymethods]
impl Array {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let Memory::Host(lent) = &self.memory else { return Err(PyBufferError::new_err("the array is on a GPU")) };
        let interface = PyDict::new(py);
        interface.set_item(intern!(py, "version"), 3)?;
        interface.set_item(intern!(py, "shape"), PyTuple::new(py, &self.shape)?)?;
        interface.set_item(intern!(py, "typestr"), self.numpy_type)?;
        interface.set_item(intern!(py, "data"), (lent.address, false))?;
        Ok(interface)
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        (self.device().device_type.0, self.device().device_id)
    }

    /// The other options can only ask for a newer capsule, which is optional, or a copy, which the package never does.
    #[pyo3(signature = (*, stream = None, **_options))]
    fn __dlpack__(
        &self,
        stream: Option<isize>,
        _options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Managed<DLManagedTensor>> {
        guarded(|| {
            // No stream means the legacy default one, and −1 that the consumer orders its own work.
            let Lent { address, owner } = match (&self.memory, usize::try_from(stream.unwrap_or(1))) {
                (Memory::Host(lent), _) => lent.clone(),
                // SAFETY: by DLPack's protocol, this is a live stream of the consumer's. A loan keeps it only if the
                // array is for one stream of PyTorch's, which never destroys one.
                (Memory::Gpu(cuda, lend), Ok(handle)) => lend(cuda, unsafe { CudaStream::from_raw(handle) })?,
                (Memory::Gpu(cuda, lend), Err(_)) => {
                    // SAFETY: a loan keeps its context, and so this stream.
                    lend(cuda, unsafe { CudaStream::from_raw(cuda.stream().as_raw()) })?
                }
            };
            let shape: Vec<i64> = self.shape.iter().map(|&len| len as i64).collect();
            let strides: Vec<i64> = (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
            let prepared = Dynamic::new(&shape[..], &strides[..]).prepare_as::<DLManagedTensor>();
            let mut tensor = prepared.map_err(|error| invalid(error.to_string()))?.initialize(owner);
            let data = std::ptr::with_exposed_provenance_mut(address);
            tensor.set_device(self.device()).set_dtype(self.dlpack_type).set_data(data);
            // SAFETY: the tensor holds the owner of its contiguous elements, which Rust does not read again.
            Ok(unsafe { tensor.finish() })
        })
    }
}

impl Array {
    fn device(&self) -> DLDevice {
        match &self.memory {
            Memory::Host(_) => DLDevice::CPU,
            Memory::Gpu(cuda, _) => DLDevice::cuda(cuda.info().ordinal as i32),
        }
    }
}

/// The arrays that a call returns.
pub struct Results {
    /// The leading axes of every array.
    lane_shape: Vec<usize>,
    /// The GPU on which they stay, or `None` to have them on the host.
    pub resident: Option<Cuda>,
    /// The [`ReleaseInputs`] of that GPU, which the arrays share, or `None` if they are [for one stream](Self::for_one_stream).
    inputs: Option<Arc<Owner>>,
    pub arrays: HashMap<&'static str, Array>,
}

impl Results {
    pub fn new(lane_shape: Vec<usize>, resident: Option<Cuda>) -> Self {
        let inputs = Some(Arc::new(Owner::of(resident.clone().map(ReleaseInputs))));
        Self { lane_shape, resident, inputs, arrays: HashMap::new() }
    }

    /// For arrays that the package uses on one stream of PyTorch's, and hands to no user. Freeing one waits for nothing.
    pub fn for_one_stream(lane_shape: Vec<usize>, resident: Option<Cuda>) -> Self {
        Self { lane_shape, resident, inputs: None, arrays: HashMap::new() }
    }

    /// Adds a buffer of a solution, with these `axes` in each lane. It is copied only if it must leave a GPU.
    pub fn share<S: Send + Sync + 'static, E: Exported, C: Context>(
        &mut self,
        name: &'static str,
        axes: &[usize],
        solution: &Arc<S>,
        get: fn(&S) -> &Buffer<E, C>,
    ) -> Result<()> {
        let buffer = get(solution);
        let field: Box<dyn Any> = Box::new(Field { solution: Arc::clone(solution), get });
        let memory = match (buffer.as_slice(), &self.resident, field.downcast::<Field<S, Buffer<E, Cuda>>>()) {
            (Some(values), ..) => Memory::host(values.as_ptr().expose_provenance(), Arc::clone(solution)),
            (None, Some(cuda), Ok(field)) => Memory::Gpu(cuda.clone(), field.lender(self.inputs.clone())),
            _ => return self.add(name, axes, buffer.to_vec()?),
        };
        self.insert::<E>(name, axes, buffer.len(), memory)
    }

    /// Adds values from the host, with these `axes` in each lane.
    pub fn add<E: Exported>(&mut self, name: &'static str, axes: &[usize], mut values: Vec<E>) -> Result<()> {
        if let Some(cuda) = &self.resident {
            return self.share(name, axes, &Arc::new(Buffer::from_vec(cuda, values)?), |buffer| buffer);
        }
        self.insert::<E>(name, axes, values.len(), Memory::host(values.as_mut_ptr().expose_provenance(), values))
    }

    fn insert<E: Exported>(&mut self, name: &'static str, axes: &[usize], len: usize, memory: Memory) -> Result<()> {
        let shape = [&self.lane_shape, axes].concat();
        if shape.iter().product::<usize>() != len {
            return Err(invalid(format!("`{name}` has {len} values, which do not make an array of {shape:?}")));
        }
        self.arrays.insert(name, Array { shape, dlpack_type: E::DLPACK, numpy_type: E::NUMPY, memory });
        Ok(())
    }
}
