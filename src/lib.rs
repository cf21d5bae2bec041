//! ocdock runs a matrix of recipes as parallel containers. The command line is its interface.

mod auth;
mod digest;
mod engine;
mod error;
mod event;
mod exit;
mod mask;
mod pack;
mod plan;
mod report;
mod stage;
mod state;
mod subject;
