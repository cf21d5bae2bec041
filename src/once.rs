//! Work that many jobs need and only the first does.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::error::JobError;

type Cell<V> = Arc<OnceCell<Result<V, JobError>>>;

/// One result per key. A failure is shared too, so that a broken build is tried once.
pub struct OncePerKey<K, V>(Mutex<HashMap<K, Cell<V>>>);

impl<K, V> Default for OncePerKey<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> OncePerKey<K, V> {
    pub async fn get(&self, key: K, make: impl Future<Output = Result<V>>) -> Result<V> {
        let cell = self.0.lock().expect("no holder panics").entry(key).or_default().clone();
        Ok(cell.get_or_init(|| async { make.await.map_err(JobError::of) }).await.clone()?)
    }
}
