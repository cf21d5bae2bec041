//! The files that a job keeps, and hands to the jobs that need it.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Project, write};

#[test]
fn each_artifact_arrives_or_is_named_in_a_note() {
    let project = Project::new();
    project.recipe(
        "make",
        "
        artifacts: [bin/tool*, results/*.xml, lib, '*.log', missing]
        run: |
          mkdir -p bin/deps lib/empty /tmp/real
          echo tool > bin/deps/tool-1a; chmod 4750 bin/deps/tool-1a; ln bin/deps/tool-1a bin/tool
          echo xml > /tmp/real/a.xml; ln -s /tmp/real results
          echo lib > lib/a.so.1.2; ln -s a.so.1.2 lib/a.so.1; ln -s a.so.1 lib/a.so; ln lib/a.so.1.2 lib/b.so
          ln -s /etc/passwd lib/users; mkfifo pipe.log
        ",
    );
    // Sparse, and too large to be read before it is refused.
    project.recipe("huge", "{ artifacts: [disk], run: truncate -s 1000G disk }");
    let dying = "{ db: { run: 'nc -l -p 80 -e true; exit 3' } }";
    let knocking = "while :; do echo | nc db 80; sleep 0.1; done";
    project.recipe("cut", &format!("artifacts: [README]\nservices: {dying}\nrun: {knocking}"));
    let run = project.run("all").exits(1).says("disk is past the limit of 10 GiB");

    let files = ["bin/tool", "lib/a.so", "lib/a.so.1", "lib/a.so.1.2", "lib/b.so", "results/a.xml"];
    let files = files.map(|file| format!("artifacts/make/{file}"));
    assert_eq!(run.job("make")["artifacts"], json!(files));
    assert_eq!(files.each_ref().map(|file| run.read(file)).concat(), "tool\nlib\nlib\nlib\nlib\nxml\n");
    assert_eq!(run.folder().join(&files[0]).metadata().unwrap().permissions().mode() & 0o7777, 0o750);
    let notes = [
        "artifacts: links that were not followed: lib/users",
        "artifacts: left out, as they are not regular files: pipe.log",
        "artifacts: left out, as they are empty folders: lib/empty",
        "artifacts: nothing matches `missing`",
    ];
    assert_eq!(run.job("make")["notes"], json!(notes));
    assert_eq!(run.job("cut")["notes"], json!(["artifacts: not collected, as the job was cut short"]));
    assert_eq!(run.job("huge")["verdict"], "error");
}

#[test]
fn a_job_gets_the_artifacts_of_its_needs_last_attempt() {
    let project = Project::new();
    project.recipe(
        "build",
        "
        matrix: { os: [linux] }
        retries: 1
        random: [TOKEN]
        cache: { tries: /tries }
        artifacts: [dist]
        run: |
          mkdir dist
          if mkdir /tries/one; then touch dist/first-attempt; exit 1; fi
          printf '#!/bin/sh\\necho built' > dist/tool; chmod 700 dist/tool
          echo token $TOKEN > dist/settings
        ",
    );
    project.recipe(
        "smoke",
        "
        needs: [build]
        user: app
        run: cd /ocdock/needs/build+linux/dist; ls; ./tool; stat -c %a tool; cat settings
        ",
    );
    let out = project.scratch("out");
    write(&out.join("artifacts/build+linux/dist/of-another-run"), "");
    let run = project.run(&format!("smoke --out {}", out.display())).exits(0);
    assert_eq!(
        std::fs::read_to_string(out.join("logs/smoke.log")).unwrap(),
        "settings\ntool\nbuilt\n700\ntoken ***\n"
    );
    run.says("differ from the job's files: dist/settings")
        .says("differ from what was built: /ocdock/needs/build+linux/dist/settings");

    project.run("shell smoke -- test ! -e /ocdock/needs").exits(0).says("--shell-on-failure");
}

#[test]
fn runs_at_the_same_time_each_hand_over_their_own_files() {
    let project = Project::new();
    // Neither build ends before both have written their file.
    let build = "echo $SIDE > made; touch /met/$SIDE; until [ -e /met/a -a -e /met/b ]; do sleep 0.1; done";
    project
        .recipe(
            "build",
            &format!(
                "checkout: false\nworkdir: /tmp\ncache: {{ met: /met }}\nartifacts: [made]\nrun: {build}"
            ),
        )
        .recipe("use", "{ checkout: false, needs: [build], run: cat /ocdock/needs/build/made }");
    for (side, run) in ["a", "b"].map(|side| (side, project.spawn(&format!("use -e SIDE={side}")))) {
        assert_eq!(run.exits(0).log("use").trim(), side);
    }
}
