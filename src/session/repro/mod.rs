//! Repro files: a job's last run in one file, for somebody else to replay.

pub mod file;
mod record;
mod replay;

pub use record::record;
pub use replay::replay;
