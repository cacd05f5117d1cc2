//! Streamed `.npy` output.

use std::fs::File;
use std::io::Read;
use std::marker::PhantomData;
use std::path::Path;

use npyz::{DType, WriteOptions, WriterBuilder};

use super::staging::Sink;
use crate::{Array, Result};

/// A type that can be written to a `.npy` file: `f32`, `f64` and the 32- and 64-bit integers.
pub trait Storable: sealed::Described {}

mod sealed {
    pub trait Described: bytemuck::NoUninit {
        /// NumPy's code for the type, without the byte order.
        const CODE: &str;
    }
}

macro_rules! storable {
    ($($type:ty => $code:literal),*) => {$(
        impl Storable for $type {}
        impl sealed::Described for $type {
            const CODE: &str = $code;
        }
    )*};
}
storable!(f32 => "f4", f64 => "f8", i32 => "i4", i64 => "i8", u32 => "u4", u64 => "u8");

/// Headers are padded to a multiple of this, which also has room for any length's digits.
const ALIGNMENT: usize = 64;

/// Catching up syncs a file at most this many times, and for no fewer bytes than this.
const SYNCS: usize = 32;
const LEAST_SYNCED_BYTES: usize = 1 << 18;

/// Writes one `.npy` file piece by piece, in C order. Made by [`OutputDir`](super::OutputDir).
#[derive(Debug)]
#[must_use = "call `finish`, or the folder cannot be committed"]
pub struct NpyWriter<T> {
    sink: Sink,
    shape: Vec<usize>,
    /// The number of values in `shape`.
    unit: usize,
    /// The bytes set aside for the header of an array that has one more axis in front of `shape`.
    header_room: Option<usize>,
    written: usize,
    /// How many of the values written are on the disk.
    synced: usize,
    element: PhantomData<T>,
}

impl<T: Storable> NpyWriter<T> {
    pub(super) fn new(mut sink: Sink, shape: &[usize], growing: bool) -> Result<Self> {
        let unit = shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len));
        let unit = unit.ok_or_else(|| sink.fault(format!("the shape {shape:?} is too large")))?;
        let mut header = header(T::CODE, shape).map_err(|cause| sink.fault(cause))?;
        let header_room = growing.then(|| header.len().next_multiple_of(ALIGNMENT) + ALIGNMENT);
        header.resize(header_room.unwrap_or(header.len()), b' ');
        if !growing {
            sink.check_room(unit as u128 * size_of::<T>() as u128)?;
        }
        sink.write(&header)?;
        Ok(Self { sink, shape: shape.to_vec(), unit, header_room, written: 0, synced: 0, element: PhantomData })
    }

    /// Appends values.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        self.sink.write(bytemuck::cast_slice(values))?;
        self.written += values.len();
        Ok(())
    }

    /// Waits for the disk if a good share of the values is not there yet. A caller with time to spare thereby
    /// shortens [`finish`](Self::finish).
    #[doc(hidden)]
    pub fn catch_up(&mut self) -> Result<()> {
        if self.written - self.synced > (self.unit / SYNCS).max(LEAST_SYNCED_BYTES / size_of::<T>()) {
            self.sink.sync()?;
            self.synced = self.written;
        }
        Ok(())
    }

    /// Checks that the values fill the shape, and makes the file ready to be committed.
    pub fn finish(self) -> Result<()> {
        let Self { mut sink, mut shape, unit, written, .. } = self;
        match self.header_room {
            None if written == unit => {}
            Some(room) if written.is_multiple_of(unit) => {
                shape.insert(0, written / unit.max(1));
                let header = header(T::CODE, &shape).map_err(|cause| sink.fault(cause))?;
                sink.rewind()?;
                sink.write(&padded(header, room))?;
            }
            _ => return Err(sink.fault(format!("{written} values do not fill the shape {shape:?}"))),
        }
        sink.finish()
    }
}

/// The shape of the array at `path`, if its header is the one that [`NpyWriter`] writes. NumPy spells its own differently.
pub fn written_shape<T: Storable>(path: &Path) -> Option<Vec<usize>> {
    let shape = Array::open(path).ok()?.shape().to_vec();
    let header = header(T::CODE, &shape).ok()?;
    let expected = header.trim_ascii_end();
    let mut found = vec![0; expected.len()];
    File::open(path).ok()?.read_exact(&mut found).ok()?;
    // The first ten bytes end with the header's length, which depends on its padding.
    (found[10..] == expected[10..]).then_some(shape)
}

fn header(code: &str, shape: &[usize]) -> std::io::Result<Vec<u8>> {
    let byte_order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let dtype = DType::parse(&format!("'{byte_order}{code}'"))?;
    let shape: Vec<u64> = shape.iter().map(|&len| len as u64).collect();
    WriteOptions::new_header_only().dtype(dtype).shape(&shape).writer(Vec::new()).write_header_only()
}

/// A version 1 header stretched to `len` bytes by spaces before its final newline.
fn padded(mut header: Vec<u8>, len: usize) -> Vec<u8> {
    header.pop();
    header.resize(len - 1, b' ');
    header.push(b'\n');
    header[8..10].copy_from_slice(&(len as u16 - 10).to_le_bytes());
    header
}
