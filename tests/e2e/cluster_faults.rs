//! A cluster that fails. These tests must run alone, and one at a time.

use crate::kubernetes::{Namespace, WAITS_AT_FIRST, cluster};

/// Mends the cluster, even if the test has failed.
struct Mend(String);

impl Drop for Mend {
    fn drop(&mut self) {
        cluster(&self.0);
    }
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn the_job_of_a_node_that_falls_silent_starts_over_on_the_other() {
    let namespace = Namespace::new();
    let project = namespace.project();
    let run = project.recipe("job", &format!("run: {WAITS_AT_FIRST}")).spawn("job");
    let node = namespace.waiting_pod(&run, "job")["spec"]["nodeName"].as_str().unwrap().to_owned();
    let _plugged = Mend(node.replace("node", "plug "));
    cluster(&node.replace("node", "unplug "));
    let run = run.exits(0).says(&format!("job starts over: on {node}"));
    assert_eq!(run.job("job")["verdict"], "passed");
    run.left_nothing();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn a_short_outage_of_the_api_server_is_survived_and_a_long_one_is_exit_3() {
    let namespace = Namespace::new();
    let project = namespace.project();
    project.recipe("job", &format!("run: {WAITS_AT_FIRST}"));
    let with_api_stopped = || {
        let run = project.spawn("job");
        namespace.waiting_pod(&run, "job");
        cluster("stop-api");
        (run, Mend("start-api".to_owned()))
    };
    let (run, started_again) = with_api_stopped();
    drop(started_again);
    let run = run.exits(0).says("job starts over");
    assert_eq!(run.job("job")["verdict"], "passed");
    run.left_nothing();

    let (run, started_again) = with_api_stopped();
    let run = run.exits(3);
    assert_eq!(run.job("job")["verdict"], "cancelled");
    project.run("job").exits(3).says("cannot reach Kubernetes");
    drop(started_again);
    run.wait_until("all is gone", |run| run.leftovers().is_empty());
}
