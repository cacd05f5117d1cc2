//! The files of `torch.save`: a zip of a [pickle](super::pickle) that describes the tensors, and of their storages.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use zip::{CompressionMethod, ZipArchive};

use super::array::{Array, Layout, Source};
use super::pickle::{self, Tensor};
use super::store::Store;
use crate::{Error, Result};

const MAX_PICKLE_BYTES: u64 = 256 << 10;
const PICKLE: &str = "data.pkl";

#[derive(Debug)]
pub(super) struct Contents {
    pub tensors: Vec<(String, Tensor)>,
    /// The folder in the zip that holds everything, with its slash.
    folder: String,
    big_endian: bool,
}

fn open(path: &Path) -> std::result::Result<ZipArchive<BufReader<File>>, String> {
    let file = File::open(path).map_err(|cause| cause.to_string())?;
    ZipArchive::new(BufReader::new(file)).map_err(|cause| format!("is truncated or damaged ({cause})"))
}

fn small_member(archive: &mut ZipArchive<BufReader<File>>, name: &str) -> std::result::Result<Vec<u8>, String> {
    let (member, mut bytes) = (archive.by_name(name).map_err(|cause| format!("{name}: {cause}"))?, Vec::new());
    member.take(MAX_PICKLE_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| format!("{name}: {cause}"))?;
    if bytes.len() as u64 > MAX_PICKLE_BYTES {
        return Err(format!("{name} may have at most {MAX_PICKLE_BYTES} bytes"));
    }
    Ok(bytes)
}

/// Whether values follow each other without gaps, along these lengths and strides from the fastest.
fn is_dense<'a>(axes: impl Iterator<Item = (&'a usize, &'a usize)>) -> bool {
    let next = |dense: usize, (&len, &stride): (&usize, &usize)| dense.checked_mul(len).filter(|_| stride == dense);
    axes.filter(|(len, _)| **len > 1).try_fold(1, next).is_some()
}

impl Contents {
    pub fn read(path: &Path) -> std::result::Result<Self, String> {
        let mut archive = open(path)?;
        let folder = archive.file_names().flatten().find_map(|name| name.strip_suffix(PICKLE).map(str::to_owned));
        let folder = folder.ok_or_else(|| format!("is not a PyTorch file: it has no {PICKLE}"))?;
        let tensors = pickle::tensors(&small_member(&mut archive, &format!("{folder}{PICKLE}"))?)?;
        // Files from before PyTorch 2.1 do not say, and are little-endian.
        let order = format!("{folder}byteorder");
        let big_endian = archive.index_for_name(&order).is_some() && small_member(&mut archive, &order)? == b"big";
        Ok(Self { tensors, folder, big_endian })
    }

    pub fn array(&self, path: &Path, file_len: u64, name: &str, place: String) -> Result<Array> {
        let fault = |cause: &dyn Display| Error::input(&place, cause);
        // As in Python, the last of equal keys holds.
        let (_, tensor) =
            self.tensors.iter().rfind(|(known, _)| known == name).ok_or_else(|| fault(&"no such tensor"))?;
        let axes = || tensor.shape.iter().zip(&tensor.strides);
        let fortran = !is_dense(axes().rev());
        if fortran && !is_dense(axes()) {
            return Err(fault(&format!("its strides {:?} leave gaps or repeat: save it contiguous", tensor.strides)));
        }
        let layout = Layout { shape: tensor.shape.clone(), dtype: tensor.dtype, big_endian: self.big_endian, fortran };

        let mut archive = open(path).map_err(|cause| fault(&cause))?;
        let mut storage = archive.by_name(&format!("{}data/{}", self.folder, tensor.storage)).map_err(|e| fault(&e))?;
        let start = storage.data_start().filter(|_| storage.compression() == CompressionMethod::Stored);
        let start = start.ok_or_else(|| fault(&"its values are compressed, as torch.save never leaves them"))?;
        let room = storage.size().min(file_len.saturating_sub(start));
        let skipped = (tensor.offset as u64).saturating_mul(tensor.dtype.size() as u64);
        if layout.checked_bytes().is_none_or(|bytes| bytes.saturating_add(skipped) > room) {
            return Err(fault(&format!("the shape {:?} does not fit in its storage of {room} bytes", layout.shape)));
        }
        // Reading to the end verifies the checksum. PyTorch leaves it 0 when told not to compute one.
        if storage.crc32() != 0 {
            std::io::copy(&mut storage, &mut std::io::sink())
                .map_err(|cause| fault(&format!("is damaged ({cause})")))?;
        }
        let store = Store::file(File::open(path).map_err(|cause| fault(&cause))?, start + skipped);
        Ok(Array::new(place, layout, Source::InPlace(store)))
    }
}
