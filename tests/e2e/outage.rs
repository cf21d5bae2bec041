//! An engine in trouble: stopped, restarted, out of disk, out of networks.

use crate::harness::Project;
use crate::remote::Remote;

#[test]
fn a_stopped_engine_is_exit_3_and_its_restart_is_swept() {
    let mut remote = Remote::start();
    let project = Project::new().env("DOCKER_HOST", &remote.socket);
    project
        .recipe("quick", "run: 'true'")
        .recipe("long", "services: { db: { run: sleep 1000 } }\nrun: sleep 1000");
    let run = project.spawn("all -j 2");
    run.wait_until("one job is done and one runs", |run| {
        !run.events("job-finished").is_empty() && remote.docker("ps -q").lines().count() == 2
    });
    remote.tell("stop");
    remote.tell("start");
    let run = run.exits(3);
    assert_eq!([&run.job("quick")["verdict"], &run.job("long")["verdict"]], ["passed", "cancelled"]);
    assert_eq!(run.job("long")["reason"], "the engine was lost");

    project.run("quick").exits(0);
    assert_eq!(remote.docker("ps -aq") + &remote.docker("network ls -q --filter label=ocdock.run"), "");
}

#[test]
fn a_full_disk_on_the_engine_is_an_error_and_spoils_no_cache() {
    let remote = Remote::start();
    let project = Project::new().env("DOCKER_HOST", &remote.socket);
    project.recipe("size", "run: wc -c < large");
    let large = std::fs::File::create(project.checkout.join("large")).unwrap();
    large.set_len(300_000_000).unwrap();
    assert_eq!(project.run("size").exits(1).says("no space left").job("size")["verdict"], "error");
    assert_eq!(remote.docker("ps -aq"), "");
    large.set_len(1000).unwrap();
    assert_eq!(project.run("size").exits(0).log("size"), "1000\n");
}

#[test]
fn more_jobs_than_networks_take_turns() {
    let remote = Remote::start();
    let project = Project::new().env("DOCKER_HOST", &remote.socket);
    project.recipe(
        "wide",
        "matrix: { n: [1, 2, 3, 4, 5, 6, 7] }\nservices: { db: { run: sleep 1000 } }\nrun: sleep 2",
    );
    project.run("wide -j 7").exits(0).says("7 passed");
}
