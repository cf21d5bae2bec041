//! ocdock runs a matrix of recipes as parallel containers. The command line is its interface.

mod auth;
mod cli;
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
mod run;
mod stage;
mod state;
mod subject;

pub use cli::main;
