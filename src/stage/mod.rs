//! Puts the checkout at `/checkout`, as an image layer that jobs and runs share.
//!
//! A [`Snapshot`] lists and hashes the files. A [`Stager`] finds or makes the image that holds them: a base
//! stage with every file, or a delta with what has changed since. A light delta may lie on a heavy one.

mod archive;
mod catalog;
mod context;
mod disk;
mod dockerignore;
mod entry;
mod eviction;
mod layer;
mod listing;
mod manifest;
mod repository;
mod snapshot;
mod stager;
mod stat_cache;
#[cfg(test)]
mod testing;

pub use catalog::REPOSITORY;
pub use context::BuildContext;
pub use snapshot::Snapshot;
pub use stager::Stager;
