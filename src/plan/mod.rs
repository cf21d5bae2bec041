//! From a pack and a request to jobs, with no I/O.

mod job;

pub use job::*;
