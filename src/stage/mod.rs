//! Puts the checkout at `/checkout`, as an image layer that jobs and runs share.
//!
//! A [`Snapshot`] lists and hashes the files. A [`Stager`] finds or makes the image that holds them: a base
//! stage with every file, or a delta with what has changed since. A light delta may lie on a heavy one.
//! Each is written as an OCI layer, which the engine then loads.

mod archive;
mod caches;
mod context;
mod difference;
mod disk;
mod dockerignore;
mod entry;
mod eviction;
mod files;
mod history;
mod inputs;
mod layer;
mod links;
mod listing;
mod manifest;
mod oci;
mod repository;
mod setup_inputs;
mod snapshot;
mod stager;
mod stat_cache;
mod store;
#[cfg(test)]
mod testing;
mod top_layer;
mod upload;

pub use caches::{CACHE_RECORDS_FOLDER, CacheClaim, CachePlace};
pub use context::BuildContext;
pub use listing::Listing;
pub use setup_inputs::SetupInputs;
pub use snapshot::Snapshot;
pub use stager::{StageSpec, Stager};
pub use store::REPOSITORY;
pub use top_layer::add_layer;
