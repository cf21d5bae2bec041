//! Signals, kills and interference: nothing runs on, and nothing is left behind.

use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{IMAGE, Project, Run, docker, on_signal, wait_until};

const SLEEPER: &str = "services: { db: { run: sleep 1000 } }\nrun: echo started; sleep 1000";

fn sleeping(project: &Project, args: &str, containers: usize) -> Run {
    let run = project.spawn(args);
    run.wait_until("its containers run", |run| run.running().len() == containers);
    run
}

#[test]
fn a_signal_cancels_with_its_exit_code_and_leaves_nothing() {
    let project = Project::new();
    project.recipe("r", SLEEPER).recipe("queued", "needs: [r]\nrun: 'true'");
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let run = sleeping(&project, "all", 2);
        run.signal(signal);
        let run = run.exits(code);
        assert_eq!([&run.job("r")["verdict"], &run.job("queued")["verdict"]], ["cancelled"; 2]);
        assert_eq!(run.summary()["exit_code"], code);
        run.left_nothing();
    }
}

#[test]
fn under_nohup_a_hangup_stops_nothing() {
    let project = Project::new();
    let mut command = project.recipe("r", "run: until [ -e /tmp/go ]; do sleep 0.1; done").command("r");
    on_signal(&mut command, libc::SIGHUP, libc::SIG_IGN);
    let run = project.start(&mut command);
    run.wait_until("it runs", |run| run.running().len() == 1);
    run.signal(Signal::HUP);
    docker(&format!("exec -d {} touch /tmp/go", run.running()[0]));
    run.exits(0);
}

#[test]
fn an_image_removed_during_a_run_errors_the_jobs_still_to_come() {
    let project = Project::new();
    project.image("app", "").recipe("first", "run: until [ -e /tmp/go ]; do sleep 0.1; done");
    project.recipe("second", "needs: [first]\nimage: app\ncheckout: false\nrun: 'true'");
    let run = project.spawn("second");
    let app = |run: &Run| run.events("image-ready").into_iter().find(|image| image["name"] == "app");
    run.wait_until("all is ready", |run| app(run).is_some() && run.running().len() == 1);
    docker(&format!("rmi --force {}", app(&run).unwrap()["id"]));
    docker(&format!("exec -d {} touch /tmp/go", run.running()[0]));
    assert_eq!(run.exits(1).job("second")["verdict"], "error");
}

#[test]
fn a_reused_folder_keeps_nothing_of_the_earlier_run() {
    let project = Project::new();
    project.recipe("r", "run: touch made\nartifacts: [made]").file("results/logs/mine", "");
    project.run("r --out results").exits(0);
    let again = project.run("r --out results --json").exits(0);
    assert!(again.stdout().contains(r#""bytes_sent": 0"#), "the results were staged\n{again}");

    let mut without_engine = project.command("r --out results");
    project.start(without_engine.env("DOCKER_HOST", "unix:///nonexistent")).exits(3);
    let exists = |path: &str| project.checkout.join("results").join(path).exists();
    assert!(
        !["summary.json", "logs/r.log", "artifacts/r/made"].into_iter().any(exists) && exists("logs/mine")
    );
    project.run("report results").exits(2);

    project.file("results/summary.json", "{}").file("results/events.jsonl", "damaged");
    project.start(&mut without_engine).exits(3);
    assert!(!exists("summary.json"));
}

#[test]
fn after_kill_9_all_ends_by_itself_and_the_next_start_sweeps() {
    let project = Project::new();
    let stubborn = "user: app\nservices: { db: { run: sleep 1000 } }\nrun: trap '' TERM HUP; while :; do sleep 1 & wait; done";
    project
        .recipe("plain", stubborn)
        .recipe("tty", &format!("tty: true\n{stubborn}"))
        .recipe("next", "manual: true\nrun: 'true'");
    let run = sleeping(&project, "all -j 2", 4);
    run.signal(Signal::KILL);
    let run = run.wait();
    wait_until("its containers have stopped", || run.running().is_empty());
    assert_eq!(run.leftovers().len(), 6);
    project.run("next").exits(0).says("that dead runs left");
    run.left_nothing();
    assert_eq!(project.state().join("live").read_dir().unwrap().count(), 0);
}

#[test]
fn a_sweep_spares_other_users_runs_and_what_only_bears_the_labels() {
    let (project, other) = (Project::new(), Project::new());
    project.recipe("r", "run: 'true'");
    other.recipe("r", SLEEPER);
    let theirs = sleeping(&other, "r", 2);
    let finished = project.run("r").exits(0);
    project.recipe("r", SLEEPER);
    let ours = sleeping(&project, "r", 2);
    let owner =
        docker(&format!(r#"inspect -f '{{{{index .Config.Labels "ocdock.owner"}}}}' {}"#, ours.running()[0]));
    let lookalike = docker(&format!(
        "create --label ocdock.run={} --label ocdock.owner={owner} {IMAGE} true",
        finished.id()
    ));

    project.run("clean").exits(0).says("The caches stay");
    assert_eq!((ours.running().len(), theirs.running().len()), (2, 2));
    docker(&format!("rm {lookalike}"));
    for run in [ours, theirs] {
        run.signal(Signal::INT);
        run.exits(130);
    }
}

#[test]
fn a_container_removed_from_outside_is_no_pass_and_no_hang() {
    let project = Project::new();
    project.recipe("r", "run: echo started; sleep 1000");
    let run = sleeping(&project, "r", 1);
    docker(&format!("rm -f {}", run.running()[0]));
    let run = run.exits(1);
    assert!(["error", "failed"].contains(&run.job("r")["verdict"].as_str().unwrap()), "{run}");
    run.left_nothing();
}

#[test]
fn closed_output_stops_neither_the_run_nor_its_results() {
    let project = Project::new();
    let served = "services: { db: { run: httpd -f -p 80, ready: { tcp: 80 } } }";
    project.image("app", "RUN seq 1000").recipe("r", &format!("image: app\n{served}\nrun: seq 100000"));
    let out = project.scratch("out");
    let mut command = project.command(&format!("r -v --json --out {}", out.display()));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().unwrap().code(), Some(0));
    assert!(std::fs::read_to_string(out.join("logs/r.log")).unwrap().ends_with("100000\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_under_the_log_is_an_error_that_names_the_file() {
    let project = Project::new();
    project.recipe("r", "run: echo output");
    let out = project.scratch("out");
    std::fs::create_dir_all(out.join("logs")).unwrap();
    std::os::unix::fs::symlink("/dev/full", out.join("logs/r.log")).unwrap();
    project
        .run(&format!("r --out {}", out.display()))
        .exits(1)
        .says("logs/r.log: No space left")
        .left_nothing();
}
