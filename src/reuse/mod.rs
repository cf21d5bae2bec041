//! Lets an earlier pass stand for a job when nothing that the job depends on has changed.
//!
//! [`Conditions`] gathers what a job depends on, a [`Key`] is its hash, and [`Passes`] keeps the results.
//! [`ReusingWorker`] puts them around any worker.

mod conditions;
mod key;
mod passes;
mod worker;

pub use conditions::{Conditions, Reach, file_sets};
pub use key::{Key, Part};
pub use passes::{Pass, Passes, SavedFile};
pub use worker::ReusingWorker;
