//! Borrowing Python's arrays: NumPy's as buffers, and other libraries' as DLPack capsules.

use std::sync::Arc;

use dlpark::TensorRef;
use dlpark::ffi::{DLDeviceType, DLManagedTensor};
use manylane::{Access, Buffer, Context, Cpu, Cuda, Element, Result, Scalar, ScalarKind, Vector};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::invalid;

/// A C-contiguous array of `f32`, `f64` or `i32`, whose leading axes are lanes.
pub struct Input {
    pub shape: Vec<usize>,
    /// It is `F32` for indices.
    pub kind: ScalarKind,
    holds_indices: bool,
    address: usize,
    is_on_gpu: bool,
    owner: Arc<dyn Send + Sync>,
}

impl<'py> FromPyObject<'_, 'py> for Input {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let input = match array.cast::<PyCapsule>() {
            Ok(capsule) => Self::of_capsule(&capsule)?,
            Err(_) => Self::of_buffer(PyUntypedBuffer::get(&array)?),
        };
        input.ok_or_else(|| PyValueError::new_err("an array must be contiguous, of native float32 or float64"))
    }
}

impl Input {
    fn of_buffer(buffer: PyUntypedBuffer) -> Option<Self> {
        // NumPy marks an array that is not aligned with `=`.
        let (kind, holds_indices) = match buffer.format().to_bytes() {
            b"f" | b"=f" => (ScalarKind::F32, false),
            b"d" | b"=d" => (ScalarKind::F64, false),
            // Windows calls a 32-bit integer a long.
            b"i" | b"=i" | b"l" | b"=l" if buffer.item_size() == 4 => (ScalarKind::F32, true),
            _ => return None,
        };
        let (shape, address) = (buffer.shape().to_vec(), buffer.buf_ptr().expose_provenance());
        buffer.is_c_contiguous().then(|| Self {
            shape,
            kind,
            holds_indices,
            address,
            is_on_gpu: false,
            owner: Arc::new(buffer),
        })
    }

    /// The capsule is kept rather than consumed, so that the producer's deleter runs with the interpreter's lock.
    fn of_capsule(capsule: &Bound<'_, PyCapsule>) -> PyResult<Option<Self>> {
        let managed = capsule.pointer_checked(Some(c"dltensor"))?.cast::<DLManagedTensor>();
        let malformed = |error: dlpark::tensor::Error| PyValueError::new_err(error.to_string());
        // SAFETY: by DLPack's protocol, a capsule of this name holds a valid tensor for as long as it lives.
        let tensor = unsafe { TensorRef::from_raw(&managed.as_ref().dl_tensor) }.map_err(malformed)?;
        let kind = match tensor.dtype() {
            dtype if dtype.is::<f32>() || dtype.is::<i32>() => ScalarKind::F32,
            dtype if dtype.is::<f64>() => ScalarKind::F64,
            _ => return Ok(None),
        };
        let shape: Vec<usize> = tensor.shape().iter().map(|&len| len as usize).collect();
        // The stride of an axis of one element means nothing, and libraries differ on it.
        let mut axes = shape.iter().zip(tensor.strides().unwrap_or_default()).rev().filter(|(len, _)| **len > 1);
        let is_dense = axes.try_fold(1, |dense, (&len, &stride)| (stride as usize == dense).then_some(dense * len));
        Ok((is_dense.is_some() || shape.contains(&0)).then(|| Self {
            shape,
            kind,
            holds_indices: tensor.dtype().is::<i32>(),
            address: tensor.data_ptr().expose_provenance() + tensor.byte_offset() as usize,
            is_on_gpu: ![DLDeviceType::CPU, DLDeviceType::CUDAHOST].contains(&tensor.device().device_type),
            owner: Arc::new(capsule.clone().unbind()),
        }))
    }

    /// The same array, whose buffers do not keep it alive.
    ///
    /// # Safety
    /// The array outlives those buffers, and its memory is not reused before the work queued on them has ended.
    pub unsafe fn unowned(&self) -> Self {
        Self { shape: self.shape.clone(), owner: Arc::new(()), ..*self }
    }

    /// The length of an axis, counted back from the last, which is 0.
    pub fn axis_from_end(&self, axis: usize) -> usize {
        self.shape.iter().rev().nth(axis).copied().unwrap_or(1)
    }

    pub fn buffer<T: Scalar, C: Borrower>(&self, context: &C) -> Result<Buffer<T, C>> {
        if self.kind != T::KIND || self.holds_indices {
            return Err(invalid("the arrays of a call must have one type"));
        }
        self.borrowed(context, Access::ReadOnly)
    }

    /// A negative index becomes one past any dictionary.
    pub fn indices<C: Borrower>(&self, context: &C) -> Result<Buffer<u32, C>> {
        if self.holds_indices {
            self.borrowed(context, Access::ReadOnly)
        } else {
            Err(invalid("indices must be int32"))
        }
    }

    /// A buffer whose changes reach an array of `f32`.
    ///
    /// # Safety
    /// The array may be written, and nothing else uses it meanwhile.
    pub unsafe fn writable<C: Borrower>(&self, context: &C) -> Result<Buffer<f32, C>> {
        let buffer = (self.kind == ScalarKind::F32).then(|| self.borrowed(context, Access::ReadWrite)).transpose()?;
        buffer
            .filter(|buffer| buffer.borrowed().is_some())
            .ok_or_else(|| invalid("an output must be float32, where the call runs"))
    }

    /// `T` has the size of the array's elements.
    fn borrowed<T: Element, C: Borrower>(&self, context: &C, access: Access) -> Result<Buffer<T, C>> {
        let len = self.shape.iter().product();
        if self.is_on_gpu {
            return context.borrow_from_gpu(self, len, access);
        }
        let start = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: the owner keeps `len` contiguous values of `T` alive. As in any extension that releases the
        // interpreter's lock, the caller must not write them from another thread during the call.
        unsafe { Buffer::from_raw_parts(context, start, len, access, Arc::clone(&self.owner)) }
    }

    /// The values where they are, unless that is a GPU.
    pub fn on_host<T: Scalar>(&self) -> Result<Option<Buffer<T, Cpu>>> {
        (!self.is_on_gpu).then(|| self.buffer(&Cpu::with_threads(1)?)).transpose()
    }

    /// The vectors whose elements are the last `axes` axes.
    pub fn vector<T: Scalar, C: Borrower>(&self, context: &C, axes: usize) -> Result<Vector<T, C>> {
        let (lanes, elements) = self.shape.split_at(self.shape.len().saturating_sub(axes));
        Vector::from_buffer(elements.iter().product(), lanes.iter().product(), self.buffer(context)?)
    }
}

/// A context that can say what becomes of an array on a GPU.
pub trait Borrower: Context {
    fn borrow_from_gpu<T: Element>(&self, input: &Input, len: usize, access: Access) -> Result<Buffer<T, Self>>;
}

impl Borrower for Cpu {
    fn borrow_from_gpu<T: Element>(&self, _: &Input, _: usize, _: Access) -> Result<Buffer<T, Self>> {
        Err(invalid("the CPU cannot read an array on a GPU"))
    }
}

impl Borrower for Cuda {
    fn borrow_from_gpu<T: Element>(&self, input: &Input, len: usize, access: Access) -> Result<Buffer<T, Self>> {
        // SAFETY: the owner keeps the values alive. This context's stream has waited for the producer's, which
        // waits for ours in turn: by DLPack's protocol, or by `Call::callers_stream`.
        unsafe { self.borrow_address(input.address as u64, len, access, Arc::clone(&input.owner)) }
    }
}
