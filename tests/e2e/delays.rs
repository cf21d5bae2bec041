//! ocdock's own delays and limits change no verdict.

use std::io::Read;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Project, wait_until};
use crate::logins::{files_holding, wait_for_line};

#[test]
fn a_stalled_reader_of_stderr_holds_up_neither_a_job_nor_a_signal() {
    let project = Project::new();
    project.recipe("loud", "run: seq 100000").recipe("endless", "needs: loud\nrun: echo began; sleep 3600");
    let out = project.scratch("out");
    let mut command = project.command(&format!("all -v --out {}", out.display()));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the second job runs", || !files_holding(&out.join("logs"), "began").is_empty());
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    wait_until("ocdock ends", || child.try_wait().unwrap().is_some());
    assert_eq!(child.wait().unwrap().code(), Some(143));
    assert!(out.join("summary.json").exists());
    let mut said = String::new();
    child.stderr.unwrap().read_to_string(&mut said).unwrap();
    assert!(!said.contains("100000"), "the pipe never filled");
}

#[test]
fn the_time_that_ocdock_is_stopped_counts_for_no_timeout() {
    let project = Project::new();
    project.recipe("job", "timeout: 12s\nrun: echo began; sleep 2");
    let run = project.spawn("job");
    wait_for_line(&run, "began");
    run.signal(Signal::STOP);
    sleep(Duration::from_secs(13));
    run.signal(Signal::CONT);
    run.exits(0);
}

#[test]
fn descriptors_follow_the_slots_and_not_the_jobs() {
    let project = Project::new();
    let cells = Vec::from_iter((0..300).map(|n| n.to_string())).join(", ");
    project.recipe("many", &format!("matrix: {{ n: [{cells}] }}\ncache: {{ c: /c }}\nrun: 'true'"));
    let mut command = project.isolated("sh");
    command.args([
        "-c",
        "ulimit -n 128; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_ocdock"),
        "many",
        "-j2",
        "--pack",
    ]);
    let run = project.start(command.arg(&project.pack));
    run.wait_until("jobs have ended", |run| run.events("job-finished").len() >= 6);
    run.signal(Signal::INT);
    let run = run.exits(130);
    let verdicts = run.events("job-finished");
    assert!(verdicts.iter().all(|job| job["verdict"] == "passed" || job["reason"] == "interrupted"), "{run}");
}
