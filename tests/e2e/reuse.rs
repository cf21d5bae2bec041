//! `--reuse`: a pass stands in for a job only while nothing that the job depends on has changed.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Project, Run, docker};
use crate::logins::logged_in;

/// The jobs whose pass was reused.
fn reused(run: &Run) -> Vec<String> {
    let jobs = run.summary()["jobs"].as_array().unwrap().clone();
    jobs.iter()
        .filter(|job| job["reused"].is_string())
        .map(|job| job["id"].as_str().unwrap().into())
        .collect()
}

fn forecast(project: &Project, job: &str) -> Value {
    let plan: Value = serde_json::from_str(&project.run("plan --reuse --json").exits(0).stdout()).unwrap();
    plan["jobs"].as_array().unwrap().iter().find(|it| it["id"] == job).unwrap()["forecast"].clone()
}

#[test]
fn a_pass_comes_back_with_its_files_and_without_a_container() {
    let project = Project::new();
    project.recipe("make", "artifacts: [tool]\nrun: echo built; echo made > tool; chmod 755 tool");
    let first = project.run("make").exits(0);
    let since = jiff::Timestamp::now().as_second();
    let second = project.run("make --reuse").exits(0).says("REUSED");
    assert_eq!(
        (&second.job("make")["verdict"], &second.job("make")["reused"]),
        (&json!("passed"), &json!(first.id()))
    );
    assert_eq!((&*second.read("artifacts/make/tool"), &*second.log("make")), ("made\n", "built\n"));
    let events = |run: &Run| {
        let until = jiff::Timestamp::now().as_second() + 1;
        docker(&format!("events --since {since} --until {until} --filter label=ocdock.run={}", run.id()))
    };
    assert_eq!(events(&second), "");

    let history: Value = serde_json::from_str(&project.run("history --json").exits(0).stdout()).unwrap();
    assert_eq!(history["histories"][0]["jobs"][0]["tested"], 1, "{history:#}");
    assert_eq!(reused(&project.run("make").exits(0)), [""; 0]);
}

#[test]
fn only_the_jobs_that_a_change_reaches_run_again() {
    let project = Project::new();
    project.file("src/a", "1").file("docs/b", "1").pack_file("probe", "1").image("app", "ENV V=1");
    project.recipe("code", "inputs: [src]\nrun: grep 1 src/a").recipe("whole", "run: 'true'");
    project.recipe("other", "checkout: false\nimage: app\nfiles: [probe]\nrun: 'true'");
    assert_eq!(forecast(&project, "other")["builds"], json!(["app"]));
    let first = project.run("all --reuse").exits(0);
    assert_eq!(forecast(&project, "code")["reused"], first.id());

    project.file("docs/b", "2");
    assert_eq!(forecast(&project, "whole")["changed_files"], json!(["docs/b"]));
    project.run("plan --reuse").exits(0).says("changed files    docs/b");
    assert_eq!(reused(&project.run("all --reuse").exits(0)), ["code", "other"]);

    project.file("src/a", "2").pack_file("probe", "2");
    assert_eq!(forecast(&project, "other")["changed"], json!(["the pack's files"]));
    assert_eq!(reused(&project.run("all --reuse").exits(1)), [""; 0]);

    project.file("src/a", "1").image("app", "ENV V=2");
    assert_eq!(reused(&project.run("other --reuse --no-build").exits(0)), [""; 0]);
    assert_eq!(reused(&project.run("all --reuse").exits(0)), ["code", "whole"]);
    assert_eq!(reused(&project.run("code --reuse -- -k slow").exits(0)), [""; 0]);
    assert_eq!(reused(&project.run("code --reuse --repeat 2").exits(0)), [""; 0]);
}

#[test]
fn a_job_runs_again_only_if_its_need_hands_over_something_else() {
    let project = Project::new();
    project.file("source", "good # one\n");
    project.recipe("build", "inputs: [source]\nartifacts: [out]\nrun: cut -d' ' -f1 source > out");
    project.recipe("test", "needs: build\ncheckout: false\nrun: grep good /ocdock/needs/build/out");
    let first = project.run("test --reuse").exits(0);
    assert_eq!(forecast(&project, "test")["reused"], first.id());

    project.file("source", "good # two\n");
    assert_eq!(forecast(&project, "test")["reused"], Value::Null);
    let second = project.run("test --reuse").exits(0);
    assert_eq!(reused(&second), ["test"]);

    fs::write(second.folder().join("artifacts/build/out"), "edited by hand").unwrap();
    let third = project.run("test --reuse").exits(0).says("build is not reused");
    assert_eq!(third.read("artifacts/build/out"), "good\n");

    project.file("source", "bad\n");
    assert_eq!(project.run("test --reuse").exits(1).job("test")["verdict"], "failed");
}

#[test]
fn a_setups_inputs_count_and_a_stale_setup_leaves_no_pass() {
    let project = Project::new();
    project.file("lock", "good").file("src", "");
    project.recipe("job", "setup: { run: cp lock deps, inputs: [lock] }\ninputs: [src]\nrun: grep good deps");
    assert_eq!(forecast(&project, "job")["setups"], json!(["job"]));
    project.run("job --reuse").exits(0);
    project.file("src", "edited");
    assert_eq!(forecast(&project, "job")["setups"], json!([]));
    project.file("lock", "bad").run("job --reuse --no-build").exits(0);
    project.run("job --reuse").exits(1);
}

#[test]
fn luck_is_never_reused() {
    let project = Project::new();
    let fails_the_second_time = "echo >> /c/runs; test $(wc -l < /c/runs) != 2";
    project.recipe("later", &format!("cache: {{ later: /c }}\nrun: {fails_the_second_time}"));
    project.run("later").exits(0);
    project.run("later").exits(1);
    assert_eq!(reused(&project.run("later --reuse").exits(0)), [""; 0]);

    project.recipe("retried", "retries: 1\ncache: { retried: /c }\nrun: test -e /c/seen || ! touch /c/seen");
    assert_eq!(project.run("retried").exits(0).job("retried")["verdict"], "flaky");
    assert_eq!(reused(&project.run("retried --reuse").exits(0)), [""; 0]);
}

#[test]
fn a_real_login_is_never_reused_and_no_pass_crosses_trust() {
    let project = logged_in(Project::with_own_pack());
    project.recipe("live", "auth: tool\nrun: 'true'").recipe("plain", "checkout: false\nrun: 'true'");
    project.run("plain").exits(0);
    project.run("trust").exits(0);
    assert_eq!(reused(&project.run("all --reuse").exits(0)), [""; 0]);
    assert_eq!(reused(&project.run("all --reuse").exits(0)), ["plain"]);
    assert_eq!(forecast(&project, "live")["reason"], "it has a real login");
    assert_eq!(reused(&project.run("all --reuse --mock").exits(0)), [""; 0]);
    assert_eq!(reused(&project.run("all --reuse --mock").exits(0)), ["live", "plain"]);
    project
        .login("tool", "env: [TOOL_KEY]\nmock: { env: { TOOL_KEY: another-stand-in } }")
        .run("trust")
        .exits(0);
    assert_eq!(reused(&project.run("all --reuse --mock").exits(0)), ["plain"]);

    project.recipe("keyed", "command: [echo, '${{ env.OTHER_KEY }}']").run("trust").exits(0);
    project.run("keyed").exits(0);
    assert_eq!(forecast(&project, "keyed")["reason"], "it has a real login");
}
