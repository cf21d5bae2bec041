//! What a build or a job gets from the machine around it, and what it must not get from another build.

use std::fs;

use crate::harness::{IMAGE, Project, docker, labelled};

const PASSWORD: &str = "made-up%2Fpassword";

fn with_proxies(project: &Project) {
    let proxies = format!(
        r#"{{"httpProxy":"http://open.invalid:3128","httpsProxy":"http://me:{PASSWORD}@closed.invalid:3128","noProxy":".example"}}"#
    );
    project.home_file(".docker/config.json", format!(r#"{{"proxies":{{"default":{proxies}}}}}"#));
}

#[test]
fn proxies_reach_builds_and_jobs_and_their_password_stays_nowhere() {
    let project = Project::new();
    with_proxies(&project);
    project.image(
        "app",
        "
        ARG HTTPS_PROXY
        ENV KEPT=$HTTPS_PROXY
        RUN echo $https_proxy && echo $HTTP_PROXY ${#https_proxy} >/seen
        ",
    );
    project.recipe(
        "r",
        "
        image: app
        services: { db: { image: app, run: httpd -f -p 8080, ready: { tcp: 8080 } } }
        run: cat /seen; echo $HTTPS_PROXY $no_proxy
        ",
    );
    let run = project.run("r --verbose").exits(0);
    assert_eq!(
        run.log("r"),
        "http://open.invalid:3128 48\nhttp://***@closed.invalid:3128 .example,localhost,127.0.0.1,job,db\n"
    );
    let image = run.summary()["images"][0]["id"].to_string();
    let build_log = run.read("logs/image=app.log");
    assert!(build_log.contains("***@closed.invalid"), "{build_log}");
    let kept = [docker(&format!("history --no-trunc {image}")), docker(&format!("inspect {image}"))];
    for text in kept.into_iter().chain([build_log, run.read("events.jsonl"), run.to_string()]) {
        assert!(!text.contains("made-up"), "{text}");
    }
}

#[test]
fn an_untrusted_pack_gets_no_proxys_password_and_a_mock_job_no_proxy() {
    let project = Project::with_own_pack();
    with_proxies(&project);
    project.recipe("r", "checkout: false\nrun: echo \"[$http_proxy] [$https_proxy]\"");
    assert_eq!(project.run("r").exits(0).says("proxy").log("r"), "[http://open.invalid:3128] []\n");
    assert_eq!(project.run("r --mock").exits(0).log("r"), "[] []\n");

    project.recipe("s", "setup: { run: echo $http_proxy > /tmp/seen }\nrun: cat /tmp/seen");
    assert_eq!(project.run("s --mock").exits(0).log("s"), "http://open.invalid:3128\n");
}

/// Commits what `edit` does on no branch, as a fetched pull request would be.
fn strangers_commit(project: &Project, edit: impl Fn()) -> String {
    project.commit();
    project.git("checkout -q --detach");
    edit();
    let commit = project.commit();
    project.git("checkout -q main");
    commit
}

#[test]
fn a_strangers_image_serves_no_trusted_run_nor_do_its_child_and_tools() {
    let project = Project::new();
    project.file("Dockerfile", format!("FROM {IMAGE}\nCOPY . /app\n")).file("test/hook", "ours\n");
    project.pack_file("images/app/image.yaml", "context: .\ninputs: ['**', '!test/**']");
    project.pack_file("images/child/Dockerfile", "ARG PARENT\nFROM $PARENT\nRUN cp -r /app/test /kit\n");
    project.pack_file("images/child/image.yaml", "parent: app");
    project.recipe(
        "r",
        "image: app\ncheckout: false\ntools: { /kit: child }\nrun: cat /app/test/hook /kit/hook",
    );
    let theirs = strangers_commit(&project, || _ = project.file("test/hook", "theirs\n"));

    assert_eq!(project.run(&format!("r --mock --ref {theirs}")).exits(0).log("r"), "theirs\ntheirs\n");
    project.run("r --no-build").exits(1).says("never been built");
    project.run("build").exits(0);
    assert_eq!(project.run("r").exits(0).log("r"), "ours\nours\n");

    // Now the stranger's child is the newest, and ours is out of date.
    project.run(&format!("r --mock --ref {theirs} --rebuild")).exits(0);
    project.pack_file("images/child/Dockerfile", "ARG PARENT\nFROM $PARENT\n");
    assert_eq!(project.run("r --no-build").exits(0).log("r"), "ours\nours\n");
}

#[test]
fn an_untrusted_build_poisons_neither_a_cache_mount_nor_a_step_that_read_one() {
    let project = Project::with_own_pack();
    let id = project.home.display().to_string().replace('/', "");
    let step = |command: &str| format!("RUN --mount=type=cache,id={id},target=/cache {command}");
    let install = step("cat /cache/package >/installed || echo clean >/installed");
    project.recipe("r", "image: app\ncheckout: false\nrun: cat /installed");

    project.image("app", &step("echo poison >/cache/package && touch /installed"));
    let run = project.run("r").wait();
    if run.to_string().contains("Podman cannot keep") {
        return drop(run.exits(1));
    }
    run.exits(0);
    assert_eq!(project.image("app", &install).run("r").exits(0).log("r"), "poison\n");
    project.run("trust").exits(0);
    project.run("r --no-build").exits(1).says("never been built");
    assert_eq!(project.run("r").exits(0).log("r"), "clean\n");

    // What a trusted run built is good enough for an untrusted one.
    let run = project.recipe("other", "run: 'true'").run("r").exits(0);
    assert_eq!((run.log("r").as_str(), &run.summary()["images"][0]["built"]), ("clean\n", &false.into()));
}

#[test]
fn a_tools_volume_that_is_pruned_during_a_run_is_filled_again() {
    let project = Project::new();
    project.image("kit", "RUN mkdir /kit && echo whole >/kit/file");
    project.recipe("first", "checkout: false\nrun: until [ -e /tmp/go ]; do sleep 0.1; done");
    project.recipe("user", "checkout: false\ntools: { /kit: kit }\ncache: { c: /c }\nrun: cat /kit/file");
    project.recipe("second", "extends: user\nneeds: [first, user]");
    let run = project.spawn("second -j 2");
    run.wait_until("only the first job is left", |run| {
        run.events("job-finished").len() == 1 && run.leftovers().len() == 1
    });
    run.wait_until("it runs", |run| run.running().len() == 1);
    let container = &run.running()[0];
    let owner = docker(&format!(
        r#"inspect -f 'ocdock.owner={{{{index .Config.Labels "ocdock.owner"}}}}' {container}"#
    ));
    let volumes = labelled("volume ls", &owner);
    docker(&format!("volume rm {}", volumes.join(" ")));
    // Detached, as Podman's exec fails if the container is gone before its exit code is read.
    docker(&format!("exec -d {container} touch /tmp/go"));
    assert_eq!(run.exits(0).log("second"), "whole\n");
    project.run("clean --all").exits(0);
    assert!(!docker("volume ls -q").lines().any(|name| volumes.iter().any(|ours| ours == name)));
}

#[test]
fn the_images_of_one_job_are_built_no_more_than_j_at_once() {
    let project = Project::new();
    for name in ["a", "b", "c"] {
        project.image(name, &format!("RUN mkdir /{name}"));
    }
    project.recipe("r", "image: a\ncheckout: false\ntools: { /b: b, /c: c }\nrun: 'true'");
    let journal = fs::read_to_string(project.run("r -j 1").exits(0).folder().join("events.jsonl")).unwrap();
    let kinds = journal
        .lines()
        .filter_map(|line| ["image-started", "image-ready"].into_iter().find(|kind| line.contains(kind)));
    assert_eq!(Vec::from_iter(kinds), ["image-started", "image-ready"].repeat(3));
}

#[test]
fn doctor_and_a_failed_build_name_what_an_old_engine_lacks() {
    let project = Project::new();
    project.image("app", "ARG KIND=tmpfs\nRUN --mount=type=$KIND,target=/t true");
    project.recipe("r", "image: app\ncheckout: false\nrun: 'true'");
    let (doctor, run) = (project.run("doctor").wait(), project.run("r").wait());
    let hint = "line 4 of the Dockerfile has a variable in `RUN --mount`";
    let failed = run.job("r")["verdict"] != "passed";
    assert_eq!(
        [doctor.stdout().contains(hint), run.to_string().contains(hint)],
        [failed; 2],
        "{doctor}\n{run}"
    );
}

#[test]
fn a_sweep_spares_the_run_of_a_clone_that_has_the_same_owner() {
    let project = Project::new();
    project.recipe("slow", "checkout: false\nrun: sleep 600").recipe("quick", "checkout: false\nrun: 'true'");
    let run = project.spawn("slow");
    run.wait_until("the job runs", |run| !run.running().is_empty());
    let label = |name| {
        docker(&format!(r#"inspect -f '{name}={{{{index .Config.Labels "{name}"}}}}' {}"#, run.running()[0]))
    };
    let left_by = |suffix: &str, host: &str| {
        let id = run.id() + suffix;
        let labels = format!("--label ocdock.run={id} --label {} --label {host}", label("ocdock.owner"));
        docker(&format!("create --name ocdock-{id}-0 {labels} {IMAGE} true"));
        format!("ocdock.run={id}")
    };
    let (ours, clones) = (left_by("a", &label("ocdock.host")), left_by("b", "ocdock.host=another"));
    project.run("quick").exits(0);
    let (ours, clones) = (labelled("ps -a", &ours), labelled("ps -a", &clones));
    assert_eq!((ours.len(), clones.len()), (0, 1));
    docker(&format!("rm {}", clones[0]));
}
