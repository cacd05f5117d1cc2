//! Programs that are built on first use, and kept with their model.

use std::sync::{Arc, Mutex, PoisonError};

use la_core::Result;

/// A few values by key. Clones share them.
#[derive(Debug)]
pub(crate) struct Cache<K, V>(Arc<Mutex<Entries<K, V>>>);

type Entries<K, V> = Vec<(K, Arc<V>)>;

impl<K: PartialEq, V> Cache<K, V> {
    pub fn get(&self, key: K, make: impl FnOnce() -> Result<V>) -> Result<Arc<V>> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = entries.iter().find(|(known, _)| *known == key) {
            return Ok(value.clone());
        }
        let value = Arc::new(make()?);
        entries.push((key, value.clone()));
        Ok(value)
    }
}

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, V> Clone for Cache<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
