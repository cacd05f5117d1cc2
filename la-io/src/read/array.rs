//! One array in a file.

use std::fmt::{self, Display};
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};

use super::sniff::{self, Format};
use super::store::{MEMORY_LIMIT, Store};
use super::{Archive, Dtype, Float, Rows, fortran, npy, npz};
use crate::{Error, Result};

/// Values are read and converted this many bytes at a time, which stays in cache.
const RUN_BYTES: usize = 1 << 18;

#[derive(Debug)]
pub(super) struct Layout {
    pub shape: Vec<usize>,
    pub dtype: Dtype,
    pub big_endian: bool,
    pub fortran: bool,
}

impl Layout {
    /// The size of the data, unless the product of some of the lengths overflows.
    pub fn checked_bytes(&self) -> Option<u64> {
        let bytes = self.shape.iter().try_fold(self.dtype.size(), |bytes, &len| bytes.checked_mul(len.max(1)))?;
        Some(if self.shape.contains(&0) { 0 } else { bytes as u64 })
    }
}

#[derive(Debug)]
pub(super) enum Source {
    InPlace(Store),
    Packed(npz::Member),
}

/// An array of numbers in a file, read on demand and always in C order.
///
/// Data that is compressed or in Fortran order is rewritten once, on the first read: in memory up
/// to 128 MiB, and in a temporary file beyond. Threads may share an array.
pub struct Array {
    place: String,
    layout: Layout,
    source: Source,
    rewritten: OnceLock<Store>,
    rewriting: Mutex<()>,
}

impl Array {
    pub(super) fn new(place: String, mut layout: Layout, source: Source) -> Self {
        let long_axes = layout.shape.iter().filter(|&&len| len > 1).count();
        layout.fortran &= long_axes > 1 && !layout.shape.contains(&0);
        Self { place, layout, source, rewritten: OnceLock::new(), rewriting: Mutex::new(()) }
    }

    /// Opens `X.npy`, or `FILE:NAME` in a `.npz` or safetensors file.
    ///
    /// `:NAME` may be left out when the file holds one array.
    pub fn open(spec: impl AsRef<Path>) -> Result<Self> {
        let path = spec.as_ref();
        if let Some((file, name)) = split_name(path) {
            return Archive::open(file)?.array(name);
        }
        let mut opened = sniff::open(path)?;
        if opened.format != Format::Npy {
            return Archive::from_opened(path, opened)?.only_array();
        }
        let place = path.display().to_string();
        let (layout, header_len) =
            npy::read_header(&mut opened.file, opened.len).map_err(|cause| Error::input(&place, cause))?;
        Ok(Self::new(place, layout, Source::InPlace(Store::file(opened.file, header_len))))
    }

    /// The file, followed by `:NAME` for an array inside an archive.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The type of the stored numbers.
    pub fn dtype(&self) -> Dtype {
        self.layout.dtype
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// An input error that names this array.
    pub fn error(&self, cause: impl Display) -> Error {
        Error::input(&self.place, cause)
    }

    /// The lengths of exactly `N` axes, whose names go into the error for any other number.
    pub fn axes<const N: usize>(&self, names: [&str; N]) -> Result<[usize; N]> {
        let wrong = |_| self.error(format!("has shape {:?}, but must be [{}]", self.shape(), names.join(", ")));
        self.shape().try_into().map_err(wrong)
    }

    /// Treats the last axis as a row and flattens those before it.
    pub fn into_rows(self) -> Result<Rows> {
        Rows::new(self)
    }

    /// Reads every value.
    pub fn read<T: Float>(&self) -> Result<Vec<T>> {
        let mut values = self.allocate(self.len())?;
        self.read_into(0, &mut values)?;
        Ok(values)
    }

    /// Fills `out` with the values from position `start` on, counted in C order.
    pub fn read_into<T: Float>(&self, start: usize, out: &mut [T]) -> Result<()> {
        let dtype = self.dtype();
        self.for_each_run(start, out.len(), &mut |done, bytes| {
            dtype.decode(bytes, &mut out[done..][..bytes.len() / dtype.size()]);
            Ok(())
        })
    }

    /// Reads every value as an integer. Floats are accepted if they are whole.
    pub fn read_integers(&self) -> Result<Vec<i64>> {
        let dtype = self.dtype();
        let mut values = self.allocate(self.len())?;
        self.for_each_run(0, self.len(), &mut |done, bytes| {
            for (at, raw) in (done..).zip(bytes.chunks_exact(dtype.size())) {
                values[at] = dtype
                    .decode_integer(raw)
                    .map_err(|text| self.error(format!("value {at} is {text}, not a 64-bit integer")))?;
            }
            Ok(())
        })?;
        Ok(values)
    }

    pub(super) fn allocate<T: Copy + Default>(&self, len: usize) -> Result<Vec<T>> {
        // The size of a compressed array is only a claim until it is unpacked.
        self.store()?;
        let mut values = Vec::new();
        values.try_reserve_exact(len).map_err(|_| self.error(format!("{len} values do not fit in memory")))?;
        values.resize(len, T::default());
        Ok(values)
    }

    /// Hands `visit` runs of little-endian bytes, each with the number of values before it.
    fn for_each_run(&self, start: usize, len: usize, visit: &mut dyn FnMut(usize, &[u8]) -> Result<()>) -> Result<()> {
        if start.checked_add(len).is_none_or(|end| end > self.len()) {
            return Err(self.error(format!("cannot read {len} values from position {start} of {}", self.len())));
        }
        let store = self.store()?;
        let size = self.dtype().size();
        let run = RUN_BYTES / size;
        let mut buffer = vec![0; run.min(len) * size];
        for done in (0..len).step_by(run) {
            let bytes = &mut buffer[..run.min(len - done) * size];
            store.read_at(((start + done) * size) as u64, bytes).map_err(|e| self.error(e))?;
            if self.layout.big_endian {
                bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse);
            }
            visit(done, bytes)?;
        }
        Ok(())
    }

    /// The values in C order.
    fn store(&self) -> Result<&Store> {
        if let (Source::InPlace(store), false) = (&self.source, self.layout.fortran) {
            return Ok(store);
        }
        let _one_at_a_time = self.rewriting.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(store) = self.rewritten.get() {
            return Ok(store);
        }
        let size = self.dtype().size();
        let reorder = |store: &Store| fortran::to_c_order(store, self.shape(), size, MEMORY_LIMIT, &self.place);
        let store = match &self.source {
            Source::InPlace(store) => reorder(store)?,
            Source::Packed(member) => {
                let store = member.unpack((self.len() * size) as u64, &self.place)?;
                if self.layout.fortran { reorder(&store)? } else { store }
            }
        };
        Ok(self.rewritten.get_or_init(|| store))
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({}, {} {:?})", self.place, self.dtype(), self.shape())
    }
}

/// Splits `FILE:NAME` where `FILE` exists. Both parts may hold colons of their own.
pub fn split_name(spec: &Path) -> Option<(&Path, &str)> {
    let text = spec.to_str().filter(|_| !spec.exists())?;
    let mut splits = text.rmatch_indices(':').map(|(at, _)| (Path::new(&text[..at]), &text[at + 1..]));
    splits.find(|(file, _)| file.is_file())
}
