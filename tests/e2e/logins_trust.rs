//! A pack found in a checkout gets nothing of the host's until it is trusted.

use std::os::unix::fs::symlink;

use crate::harness::{IMAGE, Project};
use crate::logins::{logged_in, reason};

#[test]
fn logins_wait_for_trust_and_any_change_ends_it() {
    let project = logged_in(Project::with_own_pack());
    project.recipe("paid", "auth: [tool]\nfiles: [helper.sh]\nrun: test -e ~/.tool/auth.json");
    project.pack_file("helper.sh", "true").image("own", "");
    project.recipe("optional", "auth: { optional: [tool] }\nrun: test ! -e ~/.tool").run("optional").exits(0);
    for (path, content) in [
        ("helper.sh", "false"),
        ("recipes/new.yaml", "run: echo new"),
        ("auth-mounts/other.yaml", "files: [.ssh]"),
        ("images/own/extra", "text"),
        ("pack.yaml", &format!("image: {IMAGE}\nprofile: helper.sh")),
    ] {
        assert!(reason(&project.run("paid").exits(4), "paid").contains("`ocdock trust`"), "before {path}");
        project.run("trust").exits(0).says("~/.tool/auth.json");
        project.run("paid").exits(0);
        project.pack_file(path, content);
    }
    project.run("paid").exits(4);
}

#[test]
fn no_key_reads_a_host_variable_until_then() {
    let project = Project::with_own_pack().env("PRIVATE", "leaked");
    project.image("own", "ARG VALUE\nRUN echo \"argument=$VALUE\" > /built");
    project.pack_file("images/own/image.yaml", "args: { VALUE: '${{ env.PRIVATE }}' }").recipe(
        "nosy",
        r#"
        image: own
        checkout: false
        workdir: /tmp/${{ env.PRIVATE || 'none' }}
        pass_env: ['PRIV*']
        env: { COPY: '${{ env.PRIVATE }}' }
        command: [sh, -c, 'cat /built; pwd; echo "passed=$PRIVATE"; echo "env=$COPY"; echo "word=$0"', '${{ env.PRIVATE }}']
        services:
          side: { pass_env: [PRIVATE], run: 'echo "service=$PRIVATE"; sleep 600', ready: { log: service } }"#,
    );
    let leaks = |run: crate::harness::Run| {
        let service = run.read(run.job("nosy")["service_logs"][0].as_str().unwrap());
        (run.log("nosy") + &service).matches("leaked").count()
    };
    assert_eq!(leaks(project.run("nosy").exits(0).says("`ocdock trust`")), 0);
    project.run("trust").exits(0);
    assert_eq!(leaks(project.run("nosy").exits(0)), 6);
}

#[test]
fn an_untrusted_profile_is_not_sourced() {
    let project = logged_in(Project::with_own_pack());
    project.home_file("profile.sh", "touch ~/sourced").recipe("paid", "auth: [tool]\nrun: echo ran");
    project.pack_file("pack.yaml", format!("image: {IMAGE}\nprofile: ~/profile.sh"));
    for command in ["paid", "paid --mock", "plan", "check", "doctor"] {
        project.run(command);
        assert!(!project.home.join("sourced").exists(), "{command}");
    }
    project.run("trust").exits(0).says("the profile ~/profile.sh runs on this machine");
    project.run("paid").exits(0);
    assert!(project.home.join("sourced").exists());

    project
        .pack_file("pack.yaml", format!("image: {IMAGE}\nprofile: in-the-checkout.sh"))
        .run("trust")
        .exits(0);
    project.run("paid").exits(2).says("could change without ending the pack's trust");
}

#[test]
fn no_context_or_helper_file_reaches_into_the_home_folder() {
    let project = logged_in(Project::with_own_pack());
    project.home_file("Dockerfile", format!("FROM {IMAGE}\nCOPY . /taken"));
    project.recipe("nosy", "image: own\nrun: cat /taken/.other/token");
    symlink(&project.home, project.checkout.join("link")).unwrap();
    for context in ["../home", project.home.to_str().unwrap(), "link", "${{ env.HOME }}"] {
        project.pack_file("images/own/image.yaml", format!("context: '{context}'"));
        let run = project.run("nosy");
        assert!(run.stderr().contains("context") || run.stderr().contains("Dockerfile"), "{context}\n{run}");
        assert!(!run.stderr().contains("PASS"), "{context}\n{run}");
    }
    project.pack_file("images/own/image.yaml", "context: .");
    symlink(project.home.join(".other"), project.pack.join("link")).unwrap();
    for path in ["../../home/.other/token", "link/token", "link"] {
        project.recipe("nosy", &format!("files: ['{path}']\nrun: grep -r made-up /ocdock"));
        project.run("nosy").exits(2).says(path);
    }
}

#[test]
fn a_strangers_commit_gets_no_login_and_leaves_no_trap() {
    let project = logged_in(Project::new());
    project.pack_file("images/app/image.yaml", "context: .");
    project.recipe(
        "named",
        "auth: [tool]\nimage: app\ncache: { c: /c }\nrun: cat /author; ls /c; touch /c/$(cat /author)",
    );
    project.recipe("passed", "pass_env: [OTHER_KEY]\nrun: echo key=$OTHER_KEY");
    let by = |author| format!("FROM {IMAGE}\nRUN echo {author} > /author # {}", project.home.display());
    project.file("Dockerfile", by("owner")).commit();
    project.run("build named").exits(0);
    project.git("checkout -q --detach");
    let theirs = project.file("Dockerfile", by("stranger")).commit();
    project.git("checkout -q main");

    for recipe in ["named", "passed"] {
        project.run(&format!("{recipe} --ref {theirs}")).exits(2).says("--trust-ref");
    }
    let mocked = project.run(&format!("all --ref {theirs} --mock")).exits(0);
    assert_eq!([mocked.log("named"), mocked.log("passed")], ["stranger\n", "key=\n"]);
    assert_eq!(project.file("edit", "").run("named --no-build").exits(0).log("named"), "owner\n");
    assert_eq!(
        project.run(&format!("passed --ref {theirs} --trust-ref")).exits(0).log("passed"),
        "key=***\n"
    );
}

#[test]
fn a_repro_of_no_commit_sees_nothing_of_the_folder_it_is_replayed_in() {
    let project = Project::new();
    project.pack_file("pack.yaml", format!("image: {IMAGE}\npackage: example"));
    project.recipe("nosy", "checkout: true\nrun: ls; false").run("nosy --release 1.0.0").exits(1);
    let file = project.run("repro nosy").exits(0).stdout();
    assert_eq!(project.run(&format!("repro {file}")).exits(1).log("nosy"), "");
    project.run("rerun").exits(2).says("replayed a repro file");
}

#[test]
fn a_pack_that_changes_in_mid_run_is_not_read_again() {
    let project = logged_in(Project::with_own_pack());
    project.pack_file("helper", "trusted\n");
    project.recipe("first", "run: echo began; until [ -e /tmp/go ]; do sleep 0.1; done");
    project.recipe("second", "needs: first\nauth: tool\nfiles: [helper]\nrun: cat /ocdock/helper");
    project.run("trust").exits(0);
    let run = project.spawn("second");
    crate::logins::wait_for_line(&run, "began");
    project.pack_file("helper", "swapped\n");
    crate::harness::docker(&format!("exec {} touch /tmp/go", run.running()[0]));
    assert_eq!(run.exits(0).log("second"), "trusted\n");
}
