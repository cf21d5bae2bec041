//! ocdock runs a matrix of recipes as parallel containers. The command line is its interface.

mod allocator;
mod auth;
mod cli;
mod clock;
mod cluster;
mod digest;
mod engine;
mod error;
mod event;
mod exit;
mod image;
mod log;
mod mask;
mod once;
mod pack;
mod plan;
mod report;
mod reuse;
mod run;
mod session;
mod stage;
mod state;
mod stderr;
mod stdout;
mod subject;
mod worker;

pub use cli::main;
