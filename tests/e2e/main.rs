//! The real binary against a real engine. `make test` provides the engine and the image.

mod connection;
mod context;
mod faults;
mod harness;
mod images;
mod init;
mod jobs;
mod logins;
mod logins_built_in;
mod logins_refresh;
mod logins_trust;
mod outage;
mod packs;
mod phases;
mod registry;
mod remote;
mod reports;
mod reproduce;
mod scheduling;
mod services;
mod shards;
mod shell;
mod soak;
mod stage;
mod stand_in;
mod subject;
