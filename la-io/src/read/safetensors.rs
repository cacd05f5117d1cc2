//! The header of a safetensors file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use safetensors::Dtype as Stored;
use safetensors::tensor::Metadata;

use super::Dtype;
use super::array::{Array, Layout, Source};
use super::store::Store;
use crate::{Error, Result};

/// The limit that the format sets.
const MAX_HEADER_BYTES: u64 = 100_000_000;

#[derive(Debug)]
pub(super) struct Header {
    pub metadata: Metadata,
    data_start: u64,
}

impl Header {
    pub fn read(mut file: File, file_len: u64) -> std::result::Result<Self, String> {
        let mut prefix = [0; 8];
        file.read_exact(&mut prefix).map_err(|e| e.to_string())?;
        let text_len = u64::from_le_bytes(prefix);
        if text_len > MAX_HEADER_BYTES {
            return Err(format!("the safetensors header claims {text_len} bytes; the limit is {MAX_HEADER_BYTES}"));
        }
        let room = file_len.saturating_sub(8);
        if text_len > room {
            return Err(format!("is truncated: the safetensors header claims {text_len} bytes, but {room} follow"));
        }
        let mut text = vec![0; text_len as usize];
        file.read_exact(&mut text).map_err(|e| e.to_string())?;
        let metadata: Metadata = serde_json::from_slice(&text).map_err(|e| format!("bad safetensors header: {e}"))?;
        let data_start = 8 + text_len;
        let (needed, available) = (metadata.data_len() as u64, file_len - data_start);
        if needed != available {
            let truncated = if available < needed { "is truncated: " } else { "" };
            return Err(format!("{truncated}the header describes {needed} bytes, but {available} follow it"));
        }
        Ok(Self { metadata, data_start })
    }

    pub fn array(&self, path: &Path, name: &str, place: String) -> Result<Array> {
        let info = self.metadata.info(name).ok_or_else(|| Error::input(&place, "no such tensor"))?;
        let size = (info.dtype.bitsize() / 8) as u8;
        let dtype = match info.dtype {
            Stored::F16 => Dtype::F16,
            Stored::BF16 => Dtype::Bf16,
            Stored::F32 => Dtype::F32,
            Stored::F64 => Dtype::F64,
            Stored::I8 | Stored::I16 | Stored::I32 | Stored::I64 => Dtype::Int(size),
            Stored::U8 | Stored::U16 | Stored::U32 | Stored::U64 => Dtype::Uint(size),
            other => {
                let cause = format!("holds values of type {other}, not f16, bf16, f32, f64 or integers");
                return Err(Error::input(place, cause));
            }
        };
        let layout = Layout { shape: info.shape.clone(), dtype, big_endian: false, fortran: false };
        if layout.checked_bytes().is_none() {
            return Err(Error::input(place, format!("the shape {:?} is too large", layout.shape)));
        }
        let file = File::open(path).map_err(|e| Error::input(&place, e))?;
        let store = Store::file(file, self.data_start + info.data_offsets.0 as u64);
        Ok(Array::new(place, layout, Source::InPlace(store)))
    }
}
