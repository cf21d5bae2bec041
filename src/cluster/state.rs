//! From a pod's status to what it means for the container in it. Pure.

use serde_json::Value;

use super::pod::MAIN;
use super::{list, text};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PodState {
    /// With the scheduler's reason, if it has tried.
    Unscheduled(Option<String>),
    /// With the node's reason, if something has failed, such as a pull.
    Starting(Option<String>),
    Running {
        address: String,
    },
    Ended {
        out_of_memory: bool,
        reason: String,
    },
    /// The cluster took it away, for this reason.
    Lost(String),
}

impl PodState {
    pub(super) fn deleted() -> Self {
        Self::Lost("its pod was deleted".to_owned())
    }

    pub(super) fn of(pod: &Value) -> Self {
        let status = &pod["status"];
        let condition = |kind: &str, holds: &str| {
            list(&status["conditions"]).iter().find(|it| it["type"] == kind && it["status"] == holds)
        };
        let main = list(&status["containerStatuses"]).iter().find(|it| it["name"] == MAIN);
        let state = main.map_or(&Value::Null, |main| &main["state"]);
        let (waiting, ended) = (&state["waiting"], &state["terminated"]);
        let refused_by_node = (status["phase"] == "Failed" && status["reason"].is_string()).then_some(status);

        if let Some(disruption) = condition("DisruptionTarget", "True").or(refused_by_node) {
            Self::Lost(format!("its pod was evicted ({})", explained(disruption)))
        } else if pod["metadata"]["deletionTimestamp"].is_string() {
            Self::deleted()
        } else if ended.is_object() {
            Self::Ended { out_of_memory: ended["reason"] == "OOMKilled", reason: explained(ended) }
        } else if let Some(address) = status["podIP"].as_str().filter(|_| state["running"].is_object()) {
            Self::Running { address: address.to_owned() }
        } else if pod["spec"]["nodeName"].is_null() {
            Self::Unscheduled(condition("PodScheduled", "False").map(|it| text(&it["message"]).to_owned()))
        } else {
            let is_stuck = !["", "ContainerCreating", "PodInitializing"].contains(&text(&waiting["reason"]));
            Self::Starting(is_stuck.then(|| explained(waiting)))
        }
    }
}

fn explained(object: &Value) -> String {
    let parts = [text(&object["reason"]), text(&object["message"]).trim()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with_main(state: Value) -> Value {
        let other = json!({ "name": "other", "state": { "terminated": { "reason": "Completed" } } });
        let status =
            json!({ "podIP": "10.0.0.2", "containerStatuses": [other, { "name": MAIN, "state": state }] });
        json!({ "spec": { "nodeName": "one" }, "status": status })
    }

    #[test]
    fn only_the_main_container_counts() {
        let of = |state| PodState::of(&with_main(state));
        assert_eq!(of(json!({ "running": {} })), PodState::Running { address: "10.0.0.2".into() });
        assert_eq!(of(json!({ "waiting": { "reason": "ContainerCreating" } })), PodState::Starting(None));
        assert_eq!(
            of(json!({ "terminated": { "reason": "OOMKilled" } })),
            PodState::Ended { out_of_memory: true, reason: "OOMKilled".into() }
        );
    }

    #[test]
    fn an_eviction_outweighs_how_the_container_ended() {
        let mut pod = with_main(json!({ "terminated": { "reason": "Error" } }));
        for (field, value) in [("phase", "Failed"), ("reason", "Evicted"), ("message", "low on memory. ")] {
            pod["status"][field] = json!(value);
        }
        assert_eq!(
            PodState::of(&pod),
            PodState::Lost("its pod was evicted (Evicted: low on memory.)".into())
        );
    }
}
