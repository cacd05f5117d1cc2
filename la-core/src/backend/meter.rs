//! A context's identity and byte counts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Traffic;

/// Counts the bytes that a context moves. Two contexts are the same if they share a meter.
///
/// A backend makes one with `Meter::default()` when it opens; la-core does the counting.
#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    uploaded: AtomicU64,
    downloaded: AtomicU64,
    portable: AtomicU64,
}

fn add<E>(count: &AtomicU64, elements: usize) {
    count.fetch_add((elements * size_of::<E>()) as u64, Relaxed);
}

impl Meter {
    #[inline]
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn count_upload<E>(&self, elements: usize) {
        add::<E>(&self.0.uploaded, elements);
    }

    pub(crate) fn count_download<E>(&self, elements: usize) {
        add::<E>(&self.0.downloaded, elements);
    }

    pub(crate) fn count_portable<E>(&self, elements: usize) {
        add::<E>(&self.0.portable, elements);
    }

    pub(crate) fn traffic(&self) -> Traffic {
        Traffic {
            uploaded: self.0.uploaded.load(Relaxed),
            downloaded: self.0.downloaded.load(Relaxed),
            portable: self.0.portable.load(Relaxed),
        }
    }
}
