//! Many jobs: order, turns, and several ocdock processes at once.

use crate::harness::{IMAGE, Project, Run};

/// The most jobs that were running at one moment, by the order of the events.
fn widest(run: &Run) -> i32 {
    let (mut now, mut most) = (0, 0);
    for line in run.read("events.jsonl").lines() {
        now += i32::from(line.contains(r#""job-started""#)) - i32::from(line.contains(r#""job-finished""#));
        most = most.max(now);
    }
    most
}

#[test]
fn jobs_run_side_by_side_up_to_the_limit() {
    let project = Project::new();
    // Neither of a pair can end unless the other is running.
    project.recipe("meet", "matrix: { n: [1, 2] }\ncache: { c: /c }\nrun: touch /c/$MATRIX_N; until [ -e /c/1 -a -e /c/2 ]; do sleep 0.1; done");
    project.recipe("many", "matrix: { n: [1, 2, 3, 4, 5] }\nrun: 'true'");
    project.run("meet -j 2").exits(0);
    assert!(widest(&project.run("many -j 2").exits(0)) <= 2);
}

#[test]
fn the_job_that_took_longest_starts_first() {
    let project = Project::new();
    project.recipe("nap", "matrix: { s: [0, 0.0, 8] }\nrun: sleep $MATRIX_S").run("nap -j 3").exits(0);
    let run = project.spawn("nap -j 1");
    run.wait_until("a job starts", |run| !run.events("job-started").is_empty());
    assert_eq!(run.events("job-started")[0]["id"], "nap:8");
    run.exits(0);
}

#[test]
fn require_sees_the_variables_given_with_e() {
    let project = Project::new();
    project.recipe("r", "image: ${{ env.CHOSEN }}\nrun: exit 77");
    project.run(&format!("r -e CHOSEN={IMAGE} --require r")).exits(1);
    project.run("repro r").exits(0);
}

#[test]
fn a_lock_makes_jobs_take_turns_even_across_runs() {
    let project = Project::new();
    project.recipe(
        "turn",
        "matrix: { n: [1, 2] }\nlocks: [db]\ncache: { c: /c }\nrun: mkdir /c/held; sleep 1; rmdir /c/held",
    );
    let runs = [project.spawn("turn -j 4"), project.spawn("turn -j 4")].map(|run| run.exits(0));
    assert_eq!(widest(&runs[0]), 1);
}

#[test]
fn a_job_follows_what_it_needs_and_skips_if_that_fails() {
    let project = Project::new();
    project
        .recipe("build", "cache: { c: /c }\nrun: sleep 1; touch /c/built; exit ${CODE:-0}")
        .recipe("test", "needs: [build]\ncache: { c: /c }\nrun: test -e /c/built")
        .recipe("ship", "needs: [test]\nrun: 'true'");
    assert_eq!(project.run("ship").exits(0).job("test")["verdict"], "passed");
    let run = project.run("ship -e CODE=1").exits(1);
    assert_eq!(run.job("test")["reason"], "needs build, which did not pass");
    assert_eq!(run.job("ship")["verdict"], "skipped");
}

#[test]
fn fail_fast_cancels_the_rest() {
    let project = Project::new();
    project.recipe("bad", "run: exit 1").recipe("long", "run: sleep 1000");
    let run = project.run("all --fail-fast -j 2").exits(1);
    assert_eq!(run.job("long")["verdict"], "cancelled");
    run.left_nothing();
}

#[test]
fn concurrent_runs_share_one_build_and_spare_each_other() {
    let project = Project::new();
    project.image("app", "RUN sleep 2");
    project.recipe("r", "image: app\nservices: { web: { run: httpd -f -p 80, ready: { tcp: 80 } } }\nrun: sleep 3; echo | nc web 80");
    let first = [project.spawn("r"), project.spawn("r"), project.spawn("r")];
    first[0].wait_until("a job runs", |run| !run.running().is_empty());
    let late = project.spawn("r");
    let runs: Vec<_> = first.into_iter().chain([late]).map(|run| run.exits(0)).collect();
    let built =
        |run: &&Run| run.summary()["images"].as_array().unwrap().iter().any(|image| image["built"] == true);
    assert_eq!(runs.iter().filter(built).count(), 1);
    assert_eq!(runs.iter().filter(|run| run.summary()["stage"]["bytes_sent"] != 0).count(), 1);
    runs.iter().for_each(Run::left_nothing);
}

#[test]
fn four_checkouts_at_once_each_see_their_own_files() {
    let project = Project::new();
    project.recipe("show", "run: cat name");
    let names = ["a", "b", "c", "d"];
    let runs = names.map(|name| {
        crate::harness::write(&project.scratch(name).join("name"), name);
        project.spawn(&format!("show -C {}", project.scratch(name).display()))
    });
    assert_eq!(runs.map(|run| run.exits(0).log("show")), names);
}

#[test]
fn a_mistyped_selection_starts_nothing() {
    let project = Project::new();
    project.recipe("plugins", "run: 'true'");
    project.run("plugns").exits(2).says("did you mean `plugins`");
    project.run("run 'nope:*'").exits(2);
    project.run("all --shard 3/2").exits(2).says("K/N");
    assert!(!project.state().join("runs").exists());
}
