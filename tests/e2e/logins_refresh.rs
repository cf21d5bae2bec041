//! The three ways with a refresh token, against an endpoint that honours each token once.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use rustix::process::Signal;

use crate::harness::{Project, Run, docker};
use crate::logins::{AUTH, REFRESH, assert_nowhere, files_holding, logged_in, login_file, wait_for_line};

/// Its count lives in a cache, so it lasts from job to job.
const ENDPOINT: &str = r#"#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n'
valid=$(cat /state/valid 2>/dev/null || echo 1)
[ "$QUERY_STRING" = "refresh-token-$valid" ] || { echo refused; exit; }
next=$((valid + 1))
echo $next > /state/valid
echo "{\"access\":\"access-token-$next\",\"refresh\":\"refresh-token-$next\"}"
"#;

const CLIENT: &str = r#"
token=$(sed 's/.*"refresh":"\([^"]*\)".*/\1/' ~/.tool/auth.json)
reply=$(printf 'GET /cgi-bin/endpoint.sh?%s HTTP/1.0\r\n\r\n' "$token" | nc tokens 80 | tail -n 1)
case $reply in
    '{'*) echo "$reply" > ~/.tool/auth.json; echo refreshed ;;
    *) echo "$reply"; exit 1 ;;
esac
"#;

/// `refresh` ends at once, and `linger` when it is released.
fn project() -> Project {
    let project = logged_in(Project::new());
    project.pack_file("endpoint.sh", ENDPOINT).pack_file("client.sh", CLIENT).recipe(
        "refresh",
        "
        user: app
        auth: [tool]
        checkout: false
        files: [client.sh]
        run: sh /ocdock/client.sh
        services:
          tokens:
            files: [endpoint.sh]
            cache: { state: /state }
            run: mkdir -p /www/cgi-bin; cp /ocdock/endpoint.sh /www/cgi-bin; chmod +x /www/cgi-bin/*; httpd -f -h /www
            ready: { tcp: 80 }",
    );
    project.recipe(
        "linger",
        "extends: refresh\nrun: sh /ocdock/client.sh; until [ -e ~/go ]; do sleep 0.1; done",
    );
    project
}

fn lingering(project: &Project) -> Run {
    let run = project.spawn("linger --refresh write-back");
    wait_for_line(&run, "refreshed");
    run
}

fn release(run: &Run) {
    let job = docker(&format!(
        "ps -q --filter label=ocdock.run={} --filter label=ocdock.holds-refresh-token",
        run.id()
    ));
    docker(&format!("exec -d {job} touch /home/app/go"));
}

fn on_host(project: &Project) -> String {
    fs::read_to_string(project.home.join(AUTH)).unwrap()
}

#[test]
fn withhold_leaves_the_token_unspent_and_copy_spends_it() {
    let project = project();
    let before = on_host(&project);
    assert_eq!(project.run("refresh").exits(1).log("refresh"), "refused\n");
    assert_eq!(project.run("refresh --refresh copy").exits(0).log("refresh"), "refreshed\n");
    assert_eq!(project.run("refresh --refresh copy").exits(1).log("refresh"), "refused\n");
    assert_eq!(on_host(&project), before);
}

#[test]
fn write_back_passes_the_login_from_job_to_job_and_run_to_run() {
    let project = project();
    let (link, file) = (project.home.join(AUTH), project.home.join("dotfiles.json"));
    fs::write(&file, login_file(-60)).unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(&link).unwrap();
    symlink(&file, &link).unwrap();

    let runs = [(); 2].map(|()| project.spawn("refresh --refresh write-back --repeat 2 -j 2"));
    for run in runs {
        run.exits(0).says("saved a job's refreshed login").left_nothing();
    }
    assert!(on_host(&project).contains("refresh-token-5"));
    assert!(link.is_symlink());
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn a_failed_or_timed_out_job_returns_its_token_and_shows_it_nowhere() {
    let project = project();
    let script = "sh /ocdock/client.sh; cat ~/.tool/auth.json | tee ~/copy";
    project.recipe(
        "fails",
        &format!("extends: refresh\nworkdir: '~'\nartifacts: [copy]\nrun: {script}; exit 1"),
    );
    let run = project.run("fails --refresh write-back").exits(1);
    assert!(on_host(&project).contains("refresh-token-2"));
    assert_eq!(run.read("artifacts/fails/copy"), "{\"access\":\"***\",\"refresh\":\"***\"}\n");
    assert_nowhere("-token-2", &project, &run);

    let run = project.run("linger --refresh write-back --timeout 10s").exits(1);
    assert_eq!(run.job("linger")["verdict"], "timed-out");
    assert!(on_host(&project).contains("refresh-token-3"));
    run.left_nothing();
}

#[test]
fn an_interrupted_job_and_a_shell_return_their_tokens() {
    let project = project();
    let run = lingering(&project);
    run.signal(Signal::INT);
    run.exits(130).left_nothing();
    assert!(on_host(&project).contains("refresh-token-2"));
    project.run("shell refresh --refresh write-back -- /ocdock/job").exits(0).says("saved a job's");
    assert!(on_host(&project).contains("refresh-token-3"));
}

#[test]
fn a_change_on_the_host_loses_neither_login() {
    let project = project();
    let run = lingering(&project);
    let newer = login_file(3600).replace(REFRESH, "from-a-new-login");
    project.home_file(AUTH, &newer);
    release(&run);
    let run = run.exits(0).says("it changed while the job ran");
    assert_eq!(on_host(&project), newer);
    let kept = files_holding(&project.state(), "refresh-token-2");
    assert_eq!(kept.len(), 1);
    assert_eq!(kept[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
    run.says(kept[0].to_str().unwrap()).left_nothing();
}

#[test]
fn the_sweep_recovers_the_token_of_a_killed_run() {
    let project = project();
    let run = lingering(&project);
    project.run("clean").exits(0);
    assert_eq!(run.running().len(), 2, "a live run keeps its containers");
    run.signal(Signal::KILL);
    run.wait_until("the containers have ended", |run| run.running().is_empty());
    assert!(on_host(&project).contains(REFRESH));
    project.run("clean").exits(0).says("saved a job's refreshed login");
    assert!(on_host(&project).contains("refresh-token-2"));
    run.left_nothing();
}

#[test]
fn a_waiting_run_recovers_the_token_before_it_takes_its_turn() {
    let project = project();
    let first = lingering(&project);
    let second = project.spawn("refresh --refresh write-back");
    second.wait_until("it waits", |run| run.stderr().contains("waiting for another job"));
    first.signal(Signal::KILL);
    second.exits(0);
    assert!(on_host(&project).contains("refresh-token-3"));
}

#[test]
fn a_container_that_was_removed_by_hand_is_reported_once() {
    let project = project();
    let run = lingering(&project);
    let containers = run.running().join(" ");
    run.signal(Signal::KILL);
    docker(&format!("rm -f {containers}"));
    project.run("clean").exits(0).says("you may have to log in again");
    assert!(!project.run("clean").exits(0).stderr().contains("log in again"));
}
