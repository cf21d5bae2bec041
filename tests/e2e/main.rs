//! The real binary against a real engine. `make test` provides the engine and the image.

mod context;
mod harness;
mod init;
mod packs;
mod remote;
mod reports;
mod shards;
mod stage;
mod stand_in;
