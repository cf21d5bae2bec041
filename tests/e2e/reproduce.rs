//! From a red job to its cause: logs, rerun, --ref, bisect and repro.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Project, Run};

fn ids(run: &Run) -> Vec<String> {
    run.summary()["jobs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|job| job["id"].as_str().unwrap().to_owned())
        .collect()
}

/// Every file of the checkout and its repository, with its content and time.
fn fingerprint(project: &Project) -> Vec<u8> {
    let script = "find . -type f -exec cksum {} + | sort; find . -newer ../mark | sort";
    project.isolated("sh").args(["-c", script]).output().unwrap().stdout
}

#[test]
fn logs_finds_jobs_services_and_earlier_runs() {
    let project = Project::new();
    project.recipe("good", "run: echo fine $N");
    project.recipe("bad", "services: { db: { run: echo serving; sleep 1000, ready: { log: serving } } }\nrun: echo broken; exit 1");
    project.run("logs").exits(2).says("no earlier run");
    let first = project.run("all -e N=1").exits(1);
    assert_eq!(project.run("logs").exits(0).stdout(), "broken\n");
    project.run("good -e N=2").exits(0);
    for (args, log) in [
        ("good", "fine 2\n"),
        (&format!("good --run {}", first.id()), "fine 1\n"),
        ("bad --service db", "serving\n"),
    ] {
        assert_eq!(project.run(&format!("logs {args}")).exits(0).stdout(), log);
    }
    project.run("logs bad --service web").exits(2).says("its services are: db");
    project.run("logs godo").exits(2).says("did you mean `good`");
}

#[test]
fn logs_follows_a_job_to_its_end() {
    let project = Project::new();
    project.recipe("r", "run: echo first; sleep 1000");
    let run = project.spawn("r");
    run.wait_until("it has started", |run| !run.events("run-started").is_empty());
    let follower = project.spawn("logs r --follow");
    follower.wait_until("it shows the line", |follower| follower.stdout() == "first\n");
    run.signal(Signal::INT);
    follower.exits(0);
    run.exits(130);
}

#[test]
fn rerun_takes_the_failures_with_their_options_on_the_new_code() {
    let project = Project::new();
    project.recipe("good", "run: 'true'").recipe("skip", "run: exit 77");
    project.recipe("bad", "run: echo $WORD $OCDOCK_MOCK \"$@\"; test -e fixed");
    project.run("rerun").exits(2).says("no earlier run");
    let out = project.scratch("out");
    project.run(&format!("all --mock -e WORD=private --out {} -- arg", out.display())).exits(1);
    assert!(
        !fs::read_to_string(out.join("events.jsonl")).unwrap().lines().next().unwrap().contains("private")
    );
    let run = project.file("fixed", "").run("rerun").exits(0);
    assert_eq!((ids(&run), run.log("bad").as_str()), (vec!["bad".to_owned()], "private 1 arg\n"));
    project.run("rerun").exits(4).says("Nothing to run again");
}

#[test]
fn repeat_reports_the_rate_of_a_flake() {
    let project = Project::new();
    project.recipe("flake", "cache: { c: /c }\nrun: echo >> /c/runs; test $(wc -l < /c/runs) != 2");
    project.run("flake --repeat 4 -j 1").exits(1).says("1 of 4");
}

#[test]
fn a_ref_is_tested_as_committed_and_nothing_is_written() {
    let project = Project::new();
    project.recipe("show", "run: cat word");
    let old = project.file("word", "old").commit();
    project.file("word", "new").commit();
    project.file("word", "uncommitted").file("../mark", "");
    let before = fingerprint(&project);
    let run = project.run("show --ref HEAD~1").exits(0);
    assert_eq!((run.log("show").as_str(), &run.summary()["subject"]["commit"]), ("old", &old.into()));
    project.run("show --ref nonesuch").exits(2).says("nonesuch");
    assert_eq!(fingerprint(&project), before);
}

#[test]
fn a_platform_is_honoured_or_refused_but_never_ignored() {
    let project = Project::new();
    project.image("app", "RUN true").recipe("r", "image: app\nrun: 'true'");
    let native = crate::harness::docker("version -f {{.Server.Arch}}");
    assert_eq!(project.run(&format!("r --platform {native}")).exits(0).job("r")["verdict"], "passed");
    project.run("r --platform 'not one'").exits(2).says("linux/arm64");
}

#[test]
fn bisect_follows_merges_and_steps_over_what_cannot_be_tested() {
    let project = Project::new();
    project.recipe("check", "run: test ! -e broken || exit 77; test ! -e bug");
    let good = project.commit();
    project.file("broken", "").commit();
    project.git("rm -q broken");
    project.commit();
    project.git("checkout -q -b side");
    project.file("side", "").commit();
    let culprit = project.file("bug", "").commit();
    project.file("more", "").commit();
    project.git("checkout -q main");
    project.file("other", "").commit();
    project.git("merge -q side -m merge");
    project.file("../mark", "");
    let before = fingerprint(&project);
    assert_eq!(
        project.run(&format!("bisect check --good {good} --bad HEAD")).exits(0).stdout().trim(),
        culprit
    );
    project
        .run(&format!("bisect check --good {culprit} --bad HEAD"))
        .exits(1)
        .says("is bad, so there is nothing to bisect");
    project.run(&format!("bisect check --good HEAD --bad {good}")).exits(2).says("does not come before");
    project.run("rerun").exits(2).says("no earlier run");
    assert_eq!(fingerprint(&project), before);
}

#[test]
fn bisect_names_a_range_when_the_culprit_hides_behind_a_broken_build() {
    let project = Project::new();
    let dockerfile = format!("FROM {}\nCOPY . /app\nRUN test ! -e /app/broken\n", crate::harness::IMAGE);
    project
        .pack_file("images/app/image.yaml", "context: .")
        .recipe("check", "image: app\ncheckout: false\nrun: test ! -e /app/bug");
    let good = project.file("Dockerfile", dockerfile).file("unique", project.home.to_str().unwrap()).commit();
    let unbuildable = project.file("broken", "").commit();
    project.git("mv broken bug");
    let bad = project.commit();
    let run = project.run(&format!("bisect check --good {good} --bad {bad}")).exits(1).says("Only a range");
    assert!(
        run.stdout().lines().count() == 2
            && run.stdout().contains(&unbuildable)
            && run.stdout().contains(&bad)
    );
}

#[test]
fn bisect_steps_over_a_commit_on_which_a_needed_job_fails() {
    let project = Project::new();
    project
        .recipe("compile", "run: test ! -e broken")
        .recipe("check", "needs: [compile]\nrun: test ! -e bug");
    let good = project.commit();
    project.file("broken", "").commit();
    project.git("rm -q broken");
    project.commit();
    let bad = project.file("bug", "").commit();
    assert_eq!(project.run(&format!("bisect check --good {good} --bad HEAD")).exits(0).stdout().trim(), bad);
}

#[test]
fn a_repro_replays_elsewhere_with_that_persons_login_once_trusted() {
    let (reporter, maintainer) = (
        Project::new().env("TOOL_KEY", "made-up-reporter-key"),
        Project::new().env("TOOL_KEY", "made-up-maintainer-key"),
    );
    reporter
        .login("tool", "env: [TOOL_KEY]")
        .recipe("bug", "auth: [tool]\nrun: ./go.sh; test ! -e README; echo $TOOL_KEY ${#TOOL_KEY}; exit 1");
    reporter
        .file("go.sh", "#!/bin/sh\necho edited\n")
        .file("pasted", "key=made-up-reporter-key")
        .git("rm -q README");
    reporter.isolated("chmod").args(["+x", "go.sh"]).status().unwrap();
    reporter.run("bug").exits(1);
    let file = reporter
        .run("repro bug")
        .exits(0)
        .says("go.sh")
        .says("A secret in pasted was masked")
        .stdout()
        .trim()
        .to_owned();
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains("edited") && !text.contains("made-up-reporter-key"));

    maintainer.git("commit -q --amend -m unrelated");
    maintainer.git(&format!("fetch -q {}", reporter.checkout.display()));
    maintainer.run(&format!("repro {file}")).exits(4).says("ocdock trust");
    maintainer.run(&format!("trust {file}")).exits(0);
    let log = maintainer.run(&format!("repro {file}")).exits(1).log("bug");
    assert!(log.starts_with("edited\n") && log.ends_with(" 22\n"), "{log}");
    assert_eq!(maintainer.git("status --porcelain"), "");

    for (damaged, cause) in [
        (text[..text.len() / 2].to_owned(), "EOF"),
        (text.replace("\"go.sh\"", "\"../go.sh\""), "climbs out"),
    ] {
        fs::write(&file, damaged).unwrap();
        maintainer.run(&format!("repro {file}")).exits(2).says(cause);
    }
}

#[test]
fn doctor_reports_the_engine_and_the_logins_without_their_values() {
    let project = Project::new().env("TOOL_KEY", "made-up-value");
    project.login("tool", "env: [TOOL_KEY]").login("other", "env: [OTHER_KEY]").recipe("r", "run: 'true'");
    let run = project.run("doctor").exits(0).says("API version").says("TOOL_KEY").says("No login for: other");
    assert!(!run.to_string().contains("made-up-value"));
    project.recipe("r", "rnu: x").run("doctor").exits(1).says("did you mean `run`");
}

#[test]
fn completions_know_the_recipes_and_their_values() {
    let project = Project::with_own_pack();
    project.recipe("unit", "matrix: { node: [22, 24] }\nrun: 'true'");
    let complete = |words: &str| {
        project.start(project.command(&format!("-- ocdock {words}")).env("OCDOCK_COMPLETE", "fish")).exits(0)
    };
    complete("un").says("unit");
    complete("unit 2").says("22").says("24");
    complete("logs unit:").says("unit:22");
    project.run("completions bash").exits(0).says("OCDOCK_COMPLETE");
    project.run("man").exits(0).says(".TH ocdock");
}
