//! From a pack and a request to jobs, with no I/O.

mod images;
mod job;
mod resolve;
mod script;
mod select;
mod shard;
#[cfg(test)]
mod tests;
mod warnings;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;

pub use job::*;
pub use script::{Interpreter, Script};
pub use warnings::warnings;

pub use crate::pack::forms::SkipLimit;

use crate::digest::Digest;
use crate::error::UsageError;
use crate::event::Shard;
use crate::pack::{Catalog, Listed, Mode, Pack, Problem, Recipe, Scope, limits};
use resolve::Resolver;
use select::{Selector, Slot};

/// The facts about the host that a plan depends on.
#[derive(Debug, Clone, Default)]
pub struct Host {
    /// Empty for a pack that is not trusted.
    pub env: BTreeMap<String, String>,
    pub release: Option<String>,
    /// The name under which a build finds that release, if it is not a published one.
    pub tarball: Option<String>,
    pub mock: bool,
}

impl Host {
    fn mode(&self) -> Mode {
        Mode { release: self.release.is_some(), mock: self.mock }
    }

    /// For what stands outside any matrix.
    fn scope(&self) -> Scope<'_> {
        let (release, tarball) = (self.release.as_deref(), self.tarball.as_deref());
        Scope { env: Some(&self.env), release, tarball, ..Scope::default() }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Selection {
    /// Every job that is not manual.
    #[default]
    All,
    /// Manual jobs too, and whatever `select` says.
    Everything,
    /// A value is one of an axis, or `AXIS=VALUE`.
    Recipe { name: String, values: Vec<String> },
    /// Ids, starts of ids and globs.
    Patterns(Vec<String>),
    /// Exactly these ids, manual or not, and what they need. Those in `needed` run as if only needed by
    /// another job: once, and without [`Request::args`].
    Exact { selected: Vec<String>, needed: Vec<String> },
    /// One job, `shell`, in the pack's default image.
    DefaultImage,
}

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub selection: Selection,
    /// For the selected jobs, and not for those that they need.
    pub args: Vec<String>,
    /// Set in each job, and seen by `${{ env }}` and `pass_env`.
    pub extra_env: BTreeMap<String, String>,
    pub timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub shard: Option<Shard>,
    /// How often each selected job runs. The repeats have the ids `ID#2`, `ID#3` and so on.
    pub repeat: u32,
}

pub fn plan(pack: &Pack, request: &Request, host: &Host) -> Result<Plan> {
    let mut host = host.clone();
    host.env.extend(request.extra_env.clone());
    Ok(make_plan(pack, request, &host).map_err(|problem| pack.explain(problem))?)
}

/// The pack's shell profile as written: it may start with `~/`.
pub fn profile_path(pack: &Pack, host: &Host) -> Option<String> {
    pack.manifest.profile.as_ref().map(|path| path.text(&host.scope())).filter(|path| !path.is_empty())
}

fn make_plan(pack: &Pack, request: &Request, host: &Host) -> Result<Plan, Problem> {
    let blank = Recipe::default();
    let catalog = match request.selection {
        Selection::DefaultImage if pack.manifest.image.is_none() => {
            let hint = "name a job, or set `image` in pack.yaml";
            return Err(UsageError::new("the pack has no default image").hint(hint).into());
        }
        Selection::DefaultImage => {
            Catalog::of(vec![Listed { id: "shell".into(), name: "shell", recipe: &blank, cell: Vec::new() }])
        }
        _ => Catalog::new(pack, host.mode()),
    };
    let slots = repeated(Selector::new(&catalog, host).slots(&request.selection)?, request.repeat)?;
    let unsharded_ids: Vec<_> = slots.iter().map(|slot| slot.id.clone()).collect();
    let mut digest = Digest::new("plan 1");
    for id in &unsharded_ids {
        digest.add(id);
    }
    let slots = match request.shard {
        Some(shard) => shard::take(slots, shard)?,
        None => slots,
    };
    let mut resolver = Resolver::new(pack, request, host);
    let jobs = slots.into_iter().map(|slot| resolver.job(&catalog.jobs[slot.listed], slot));
    let jobs = jobs.collect::<Result<_, _>>()?;
    Ok(Plan { jobs, images: resolver.into_images(), digest: digest.finish(), unsharded_ids })
}

/// Adds the repeats round by round, so that a run stopped early has tried every job about as often.
fn repeated(mut slots: Vec<Slot>, times: u32) -> Result<Vec<Slot>, UsageError> {
    let selected: Vec<_> = slots.iter().filter(|slot| times > 1 && slot.selected).cloned().collect();
    if slots.len() + selected.len() * times.saturating_sub(1) as usize > limits::JOBS {
        let message = format!("repeating {times} times makes more than {} jobs", limits::JOBS);
        return Err(UsageError::new(message).hint("lower --repeat, or select fewer jobs"));
    }
    for round in 2..=times {
        slots.extend(selected.iter().map(|slot| Slot { id: format!("{}#{round}", slot.id), ..slot.clone() }));
    }
    Ok(slots)
}
