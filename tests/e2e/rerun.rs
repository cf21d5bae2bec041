//! `rerun` is the run that it repeats.

use crate::harness::Project;

#[test]
fn what_was_skipped_for_a_failed_need_runs_too() {
    let project = Project::new();
    project.recipe("compile", "run: test -e fixed").recipe("unit", "needs: compile\nrun: exit 1");
    assert_eq!(project.run("all").exits(1).job("unit")["verdict"], "skipped");
    project.file("fixed", "");
    assert_eq!(project.run("rerun").exits(1).job("unit")["verdict"], "failed");
}

#[test]
fn a_need_gets_no_arguments_the_second_time_either() {
    let project = Project::new();
    project.recipe("compile", "run: echo \"args=[$*]\"; test -e fixed");
    project.recipe("unit", "needs: compile\nrun: echo \"args=[$*]\"");
    project.run("unit -- -k slow").exits(1);
    let run = project.file("fixed", "").run("rerun").exits(0);
    assert_eq!([run.log("compile"), run.log("unit")], ["args=[]\n", "args=[-k slow]\n"]);
}

#[test]
fn options_that_decide_the_verdict_are_kept() {
    let project = Project::new();
    project.recipe("job", "run: exit 77").run("job --strict --retries 2 -j 3").exits(1);
    let run = project.recipe("job", "run: exit 1").run("rerun").exits(1);
    assert_eq!(run.job("job")["attempts"], 3);
    assert_eq!(run.events("run-started")[0]["parallel"], 3);
    project.recipe("job", "run: exit 77").run("rerun").exits(1);
}
