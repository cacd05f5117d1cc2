//! Safetensors output, streamed from the caller's slices.

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::staging::Sink;
use crate::Result;

/// A named `f32` tensor in C order, for [`OutputDir::write_safetensors`](super::OutputDir::write_safetensors).
#[derive(Clone, Debug)]
pub struct Tensor<'a> {
    name: String,
    shape: Vec<usize>,
    values: &'a [f32],
}

impl<'a> Tensor<'a> {
    /// The shape is checked against the values when the tensor is written.
    pub fn new(name: impl Into<String>, shape: &[usize], values: &'a [f32]) -> Self {
        Self { name: name.into(), shape: shape.to_vec(), values }
    }
}

pub(super) fn write(mut sink: Sink, tensors: &[Tensor<'_>], metadata: &[(&str, &str)]) -> Result<()> {
    let mut index: Vec<(String, TensorInfo)> = Vec::new();
    let mut end = 0;
    for Tensor { name, shape, values } in tensors {
        if index.iter().any(|(known, _)| known == name) {
            return Err(sink.fault(format!("two tensors are named `{name}`")));
        }
        let data_offsets = (end, end + size_of_val(*values));
        end = data_offsets.1;
        index.push((name.clone(), TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets }));
    }
    let pairs = metadata.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
    let header = Metadata::new((!metadata.is_empty()).then(|| pairs.collect()), index).map_err(|e| sink.fault(e))?;
    let mut header = serde_json::to_value(&header).map_err(|e| sink.fault(e))?;
    // The metadata is a hash map, and equal inputs must give equal files.
    header.sort_all_objects();
    let mut text = header.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    sink.write(&(text.len() as u64).to_le_bytes())?;
    sink.write(&text)?;
    for run in tensors.iter().flat_map(|tensor| tensor.values.chunks(1 << 16)) {
        let bytes: Vec<[u8; 4]> = run.iter().map(|value| value.to_le_bytes()).collect();
        sink.write(bytes.as_flattened())?;
    }
    sink.finish()
}
