//! Every way to stop ocdock, in each phase of a run.

use std::fs::{self, File};
use std::net::TcpListener;

use rustix::process::Signal;

use crate::harness::{Project, Run, wait_until};

const STOPS: [(&[Signal], Option<i64>); 5] = [
    (&[Signal::INT], Some(130)),
    (&[Signal::TERM], Some(143)),
    (&[Signal::HUP], Some(129)),
    (&[Signal::INT, Signal::INT], Some(130)),
    (&[Signal::KILL], None),
];
const SLEEPER: &str = "auth: [tool]\nservices: { db: { run: sleep 1000 } }\nrun: sleep 1000";

fn project() -> Project {
    let project = Project::new();
    project.login("tool", "files: [.tool/token]").home_file(".tool/token", "made-up-token");
    project.recipe("next", "run: cat edited");
    project
}

/// Stops the recipe `r` in every way once it has `reached` the phase. `while_running` hears when each
/// such run is about to start, and when it is over.
fn stop_in_every_way(project: &Project, while_running: impl Fn(bool), reached: impl Fn(&Run) -> bool) {
    for (round, (signals, code)) in STOPS.into_iter().enumerate() {
        project.file("edited", round.to_string());
        while_running(true);
        let run = project.spawn("r");
        run.wait_until("the phase is reached", &reached);
        run.signal(signals[0]);
        for &again in &signals[1..] {
            let is_heard = |run: &Run| has(run, "cancelling") || has(run, "run-finished");
            run.wait_until("the first signal is heard", is_heard);
            run.signal(again);
        }
        let run = run.wait();

        if let Some(code) = code {
            // A signal that comes with the last removal finds the run over.
            let was_over = run.events("cancelling").is_empty() && run.job("r")["verdict"] == "passed";
            assert_eq!(run.summary()["exit_code"], if was_over { 0 } else { code }, "{run}");
            assert!(["cancelled", "passed"].contains(&run.job("r")["verdict"].as_str().unwrap()), "{run}");
        }
        if code.is_some() && signals.len() == 1 {
            run.left_nothing();
        }
        wait_until("nothing of it runs", || run.running().is_empty());
        while_running(false);
        assert_eq!(project.run("next").exits(0).log("next"), round.to_string());
        run.is_swept();
        for folder in ["live", "locks"] {
            assert_eq!(fs::read_dir(project.state().join(folder)).unwrap().count(), 0, "left in {folder}");
        }
    }
}

fn has(run: &Run, event: &str) -> bool {
    !run.events(event).is_empty()
}

#[test]
fn while_it_pulls() {
    let (project, silent_registry) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    project.recipe("r", &format!("image: {}/app:1\n{SLEEPER}", silent_registry.local_addr().unwrap()));
    stop_in_every_way(&project, |_| {}, |run| has(run, "image-started"));
}

#[test]
fn while_it_builds() {
    let project = project();
    project.recipe("r", &format!("image: slow\n{SLEEPER}"));
    project.image("slow", "RUN echo step $((6 * 7)); sleep 1000");
    let is_building = |run: &Run| {
        fs::read_to_string(run.folder().join("logs/image=slow.log")).is_ok_and(|log| log.contains("step 42"))
    };
    stop_in_every_way(&project, |_| {}, is_building);
}

#[test]
fn while_it_uploads() {
    let project = project();
    project.recipe("r", SLEEPER);
    let large = File::create(project.checkout.join("large")).unwrap();
    let resize = |is_wanted| large.set_len(if is_wanted { 300_000_000 } else { 0 }).unwrap();
    stop_in_every_way(&project, resize, |run| !run.leftovers().is_empty());
}

#[test]
fn while_a_service_starts() {
    let project = project();
    let never_ready = "{ auth: [tool], run: sleep 1000, ready: { tcp: 80, timeout: 1h } }";
    project.recipe("r", &format!("services: {{ db: {never_ready} }}\nrun: sleep 1000"));
    stop_in_every_way(&project, |_| {}, |run| run.running().len() == 1);
}

#[test]
fn while_the_job_runs() {
    let project = project();
    project.recipe("r", SLEEPER);
    stop_in_every_way(&project, |_| {}, |run| run.running().len() == 2);
}

#[test]
fn while_it_tears_down() {
    let project = project();
    project.recipe(
        "r",
        "auth: [tool]\nservices: { a: { run: sleep 1000 }, b: { run: sleep 1000 } }\nrun: 'true'",
    );
    stop_in_every_way(&project, |_| {}, |run| has(run, "job-finished"));
}
