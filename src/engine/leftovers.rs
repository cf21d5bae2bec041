//! The containers and networks of every run on the engine, for the sweep to judge.

use anyhow::Result;
use bollard::models::ContainerSummaryStateEnum;
use bollard::query_parameters::{ListContainersOptions, ListNetworksOptions};

use super::{
    Doing, Engine, HOST_LABEL, Labels, OWNER_LABEL, RUN_LABEL, label_filter, name_prefix,
    past_unknown_states, this_host,
};

#[derive(Debug, Clone)]
pub struct Leftover {
    pub kind: LeftoverKind,
    pub id: String,
    pub run: String,
    pub owner: String,
    /// Seconds since 1970.
    pub created: i64,
    pub labels: Labels,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LeftoverKind {
    RunningContainer,
    StoppedContainer,
    Network,
}

impl Leftover {
    pub fn was_made_under_another_host_name(&self) -> bool {
        self.labels.get(HOST_LABEL).is_some_and(|host| *host != this_host())
    }
}

impl Engine {
    pub async fn leftovers(&self) -> Result<Vec<Leftover>> {
        let filters = label_filter(&[RUN_LABEL.to_owned()]);
        let of_containers =
            ListContainersOptions { all: true, filters: filters.clone(), ..Default::default() };
        let (containers, networks) = futures::try_join!(
            past_unknown_states(|| self.docker().list_containers(Some(of_containers.clone()))),
            self.docker().list_networks(Some(ListNetworksOptions { filters })),
        )
        .doing("list containers and networks")?;
        let containers = containers.into_iter().filter_map(|container| {
            let kind = match container.state {
                Some(ContainerSummaryStateEnum::RUNNING | ContainerSummaryStateEnum::PAUSED) => {
                    LeftoverKind::RunningContainer
                }
                _ => LeftoverKind::StoppedContainer,
            };
            let name = container.names?.into_iter().next()?;
            leftover(kind, container.id?, name.trim_start_matches('/'), container.created?, container.labels?)
        });
        let networks = networks.into_iter().filter_map(|network| {
            let created = network.created?.unix_timestamp();
            leftover(LeftoverKind::Network, network.id?, &network.name?, created, network.labels?)
        });
        Ok(containers.chain(networks).collect())
    }

    pub async fn remove_leftover(&self, leftover: &Leftover) -> Result<()> {
        match leftover.kind {
            LeftoverKind::Network => self.remove_network(&leftover.id).await,
            _ => self.remove_container(&leftover.id).await,
        }
    }
}

/// A container inherits its image's labels, but never its name: only both together make it ours.
fn leftover(kind: LeftoverKind, id: String, name: &str, created: i64, labels: Labels) -> Option<Leftover> {
    let run = labels.get(RUN_LABEL).filter(|run| name.starts_with(&name_prefix(run)))?.clone();
    let owner = labels.get(OWNER_LABEL)?.clone();
    Some(Leftover { kind, id, run, owner, created, labels })
}
