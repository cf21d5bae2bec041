//! Choosing what is under test: `--ref` and `--release`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::{IMAGE, Project, write};

#[test]
fn a_ref_is_staged_as_committed_and_the_checkout_is_left_alone() {
    let project = Project::new();
    project.file(".gitattributes", "note export-ignore\n").file("note", "old\n");
    let commit = project.recipe("read", "run: cat note; ls -1").commit();
    project.file("note", "new\n").commit();
    project.file("note", "edited\n").file("untracked", "");
    let index = fs::read(project.checkout.join(".git/index")).unwrap();

    let run = project.run("read --ref main~1").exits(0);
    assert_eq!(run.log("read"), "old\nREADME\nnote\n");
    assert_eq!(run.summary()["subject"], serde_json::json!({ "commit": commit, "dirty": false }));
    assert_eq!(fs::read(project.checkout.join(".git/index")).unwrap(), index);
    assert_eq!(project.run("read --ref main~1").exits(0).summary()["stage"]["bytes_sent"], 0);
    project.run("read --ref mainn").exits(2).says("did you mean `main`");
}

#[test]
fn only_a_moving_release_or_a_bisection_needs_npm() {
    let project = Project::new();
    let programs = project.scratch("bin");
    let project = project.env("PATH", programs.to_str().unwrap());
    project.pack_file("pack.yaml", format!("image: {IMAGE}\npackage: example\n"));
    project.recipe("print", "run: echo $OCDOCK_RELEASE");
    assert_eq!(project.run("print --release 1.2.3").exits(0).log("print"), "1.2.3\n");
    project.run("print --release latest").exits(2).says("`npm` program is missing");

    let npm = r#"#!/bin/sh
        case "$*" in
        *example@latest*) echo '"2.0.0"' ;;
        *versions*) echo '["1.0.0", "1.1.0", "1.2.0-beta.1", "1.2.0", "1.3.0", "2.0.0"]' ;;
        *example@offline*) echo '{"error": {"code": "ECONNREFUSED", "summary": "no answer"}}'; exit 1 ;;
        *) echo '{"error": {"code": "E404"}}'; exit 1 ;;
        esac"#;
    write(&programs.join("npm"), npm);
    fs::set_permissions(programs.join("npm"), Permissions::from_mode(0o755)).unwrap();
    assert_eq!(project.run("print --release latest").exits(0).log("print"), "2.0.0\n");
    project.run("print --release nope").exits(2).says("no release `nope` of example");
    project.run("print --release offline").exits(2).says("no answer");

    project.recipe("old", "run: case $OCDOCK_RELEASE in 1.[01].*) ;; *) exit 1; esac");
    assert_eq!(project.run("bisect old --release --good 1.0.0 --bad latest").exits(0).stdout(), "1.2.0\n");
}
