//! Members of a `.npz` archive.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use zip::{CompressionMethod, ZipArchive};

use super::array::{Array, Source};
use super::npy;
use super::sniff::PICKLE;
use super::store::{MEMORY_LIMIT, Store};
use crate::{Error, Result};

/// Deflate cannot expand its input by more than this factor.
const MAX_EXPANSION: u64 = 1032;

fn open(path: &Path) -> Result<ZipArchive<BufReader<File>>> {
    let file = File::open(path).map_err(|e| Error::input(path.display(), e))?;
    ZipArchive::new(BufReader::new(file)).map_err(|cause| {
        let cause =
            format!("is truncated or damaged: the index at the end of the .npz archive cannot be read ({cause})");
        Error::input(path.display(), cause)
    })
}

/// The names of the arrays, without their `.npy`.
pub(super) fn names(path: &Path) -> Result<Vec<String>> {
    let archive = open(path)?;
    let members: Vec<_> = archive.file_names().flatten().collect();
    if members.iter().any(|name| name.ends_with(".pkl")) {
        return Err(Error::input(path.display(), PICKLE));
    }
    Ok(members.iter().filter_map(|name| name.strip_suffix(".npy")).map(str::to_owned).collect())
}

pub(super) fn array(path: &Path, archive_len: u64, name: &str, place: String) -> Result<Array> {
    let fault = |cause: &dyn Display| Error::input(&place, cause);
    let name = format!("{name}.npy");
    let mut archive = open(path)?;
    let mut member = archive.by_name(&name).map_err(|e| fault(&e))?;
    let stored = member.compression() == CompressionMethod::Stored;
    let (len, packed_len) = (member.size(), member.compressed_size());
    let expansion = if stored { 1 } else { MAX_EXPANSION };
    if packed_len > archive_len || len > packed_len.saturating_mul(expansion) {
        return Err(fault(&format!("claims {len} bytes, more than an archive of {archive_len} can hold")));
    }
    let (layout, header_len) = npy::read_header(&mut member, len).map_err(|e| fault(&e))?;
    let source = match member.data_start() {
        Some(start) if stored && len > MEMORY_LIMIT => {
            let file = File::open(path).map_err(|e| fault(&e))?;
            Source::InPlace(Store::file(file, start + header_len))
        }
        _ => Source::Packed(Member { path: path.to_owned(), name, header_len }),
    };
    Ok(Array::new(place, layout, source))
}

/// A member that is unpacked, and checked against its checksum, when it is first read.
#[derive(Debug)]
pub(super) struct Member {
    path: PathBuf,
    name: String,
    header_len: u64,
}

impl Member {
    pub fn unpack(&self, data_len: u64, place: &str) -> Result<Store> {
        let fault = |cause: &dyn Display| Error::input(place, format!("cannot be unpacked: {cause}"));
        let mut archive = open(&self.path)?;
        let mut member = archive.by_name(&self.name).map_err(|e| fault(&e))?;
        member.read_exact(&mut vec![0; self.header_len as usize]).map_err(|e| fault(&e))?;
        let mut store = Store::scratch(data_len, MEMORY_LIMIT)?;
        let mut buffer = vec![0; 1 << 16];
        let mut done = 0;
        loop {
            let got = member.read(&mut buffer).map_err(|e| fault(&e))?;
            if got == 0 && done == data_len {
                return Ok(store);
            }
            if got == 0 || done + got as u64 > data_len {
                return Err(fault(&format!("it does not hold the {data_len} bytes that it claims")));
            }
            store.write_at(done, &buffer[..got])?;
            done += got as u64;
        }
    }
}
