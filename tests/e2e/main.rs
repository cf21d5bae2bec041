//! The real binary against a real engine. `make test` provides the engine and the image.

mod harness;
mod remote;
mod reports;
mod shards;
