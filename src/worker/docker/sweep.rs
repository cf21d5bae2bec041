//! Removes what dead runs left, and never what a live one uses.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use futures::future::join_all;

use super::write_back::{WRITE_BACK_LABEL, WriteBacks};
use crate::engine::{Engine, Leftover, LeftoverKind};
use crate::event::Sender;
use crate::report::text;
use crate::state::State;

/// Another user's or machine's run cannot be asked. But its containers end within seconds of its death,
/// and while it lives it is never this long without a running or a new one.
const FOREIGN_GRACE_SECONDS: i64 = 6 * 3600;

/// The sweep with which a run begins, so that it finds the engine clean.
pub struct FirstSweep {
    /// The engine may not have finished that run's last requests, so the sweep is repeated at the end.
    pub(super) met_killed_run: bool,
}

impl FirstSweep {
    pub async fn run(engine: &Engine, state: &State, events: &Sender) -> Result<Self> {
        let met_killed_run = !state.dead_runs()?.is_empty();
        if let removed @ 1.. = sweep_or_tell(engine, state, events).await {
            events.notice(format!("removed {} that dead runs left", text::count(removed as u64, "object")));
        }
        Ok(Self { met_killed_run })
    }
}

/// A sweep that fails does not stop a run.
pub(super) async fn sweep_or_tell(engine: &Engine, state: &State, events: &Sender) -> usize {
    let swept = sweep(engine, state, |text| events.notice(text)).await;
    swept
        .inspect_err(|error| events.notice(format!("cannot remove all that dead runs left: {error:#}")))
        .unwrap_or(0)
}

/// Returns how many containers and networks it removed.
pub async fn sweep(engine: &Engine, state: &State, notice: impl Fn(String) + Send + Sync) -> Result<usize> {
    let now = UNIX_EPOCH.elapsed()?.as_secs() as i64;
    let (mut objects, killed) = (engine.leftovers().await?, state.dead_runs()?);
    // A clone of this machine has our owner id, and runs that our locks know nothing of.
    for object in &mut objects {
        if object.was_made_under_another_host_name() && !killed.contains(&object.run) {
            object.owner.clear();
        }
    }
    let mut dead = dead_ones(objects, &engine.identity().owner, now, |run| state.is_live(run));
    // A dead run's container may have the only working copy of a login.
    let write_backs = WriteBacks { engine, state, notice: Box::new(notice) };
    write_backs.recover_abandoned().await?;
    let holders = write_backs.holders()?;
    dead.retain(|object| !holders.contains(&object.id));
    let (networks, containers): (Vec<_>, Vec<_>) =
        dead.iter().partition(|object| object.kind == LeftoverKind::Network);
    let mut outcomes = Vec::new();
    for objects in [containers, networks] {
        outcomes.extend(join_all(objects.into_iter().map(|object| engine.remove_leftover(object))).await);
    }
    state.sweep()?;
    outcomes.into_iter().collect::<Result<Vec<()>>>().map(|removed| removed.len())
}

fn dead_ones(objects: Vec<Leftover>, owner: &str, now: i64, is_live: impl Fn(&str) -> bool) -> Vec<Leftover> {
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for object in objects {
        runs.entry((object.owner.clone(), object.run.clone())).or_default().push(object);
    }
    runs.retain(|(its_owner, run), objects| match its_owner == owner {
        true => !is_live(run),
        false => objects.iter().all(|object| {
            object.kind != LeftoverKind::RunningContainer
                && !object.labels.contains_key(WRITE_BACK_LABEL)
                && now - object.created > FOREIGN_GRACE_SECONDS
        }),
    });
    runs.into_values().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use LeftoverKind::*;

    #[test]
    fn only_dead_runs_are_swept() {
        let now = 10 * FOREIGN_GRACE_SECONDS;
        let object = |owner: &str, run: &str, kind, created| Leftover {
            kind,
            id: run.into(),
            run: run.into(),
            owner: owner.into(),
            created,
            labels: Default::default(),
        };
        let objects = vec![
            object("me", "alive", StoppedContainer, 0),
            object("me", "killed", RunningContainer, now),
            object("other", "long", RunningContainer, 0),
            object("other", "long", Network, 0),
            object("other", "starting", Network, now - 5),
            object("other", "abandoned", StoppedContainer, 0),
            Leftover {
                labels: [(WRITE_BACK_LABEL.into(), String::new())].into(),
                ..object("other", "lent", StoppedContainer, 0)
            },
        ];
        let dead: Vec<_> =
            dead_ones(objects, "me", now, |run| run == "alive").into_iter().map(|o| o.run).collect();
        assert_eq!(dead, ["killed", "abandoned"]);
    }
}
