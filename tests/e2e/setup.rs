//! `setup`: what it sees, what it leaves, and when it runs again.

use std::fs;

use rustix::process::Signal;

use crate::harness::{Project, Run, docker, labelled};

/// Its jobs print something that differs each time that the setup runs, and then the lockfile that it saw.
const STAMPED: &str = "
    setup:
      run: cat /proc/sys/kernel/random/uuid lock > installed
      inputs: [lock]
    run: cat installed
";

fn stamped() -> Project {
    let project = Project::new();
    project.file("lock", "one").recipe("t", STAMPED);
    project
}

#[track_caller]
fn log_of(project: &Project, args: &str) -> String {
    project.run(&format!("t {args}")).exits(0).log("t")
}

fn setups_run(run: &Run) -> usize {
    let is_setup = |name: &str| name.starts_with("setup:");
    let ready = run.events("image-ready");
    ready.iter().filter(|image| is_setup(image["name"].as_str().unwrap()) && image["built"] == true).count()
}

fn owner_label(project: &Project) -> String {
    project.run("t").exits(0);
    project.owner_label()
}

fn tagged_setups(owner: &str) -> usize {
    labelled("images --filter reference=ocdock-setup", owner).len()
}

#[test]
fn it_runs_once_for_each_content_of_its_inputs_and_cells_and_runs_share_it() {
    let project = stamped();
    project.recipe("cells", &format!("    matrix: {{ n: [a, b] }}{STAMPED}"));
    let runs = [project.spawn("cells"), project.spawn("t")].map(|run| run.exits(0));
    assert_eq!(runs.iter().map(setups_run).sum::<usize>(), 1);
    let first = runs[1].log("t");
    assert_eq!([runs[0].log("cells:a"), runs[0].log("cells:b")], [first.as_str(); 2]);
    assert_eq!(log_of(project.file("README", "edited"), ""), first);
    assert!(log_of(project.file("lock", "two"), "").ends_with("two"));
    assert_eq!(log_of(project.file("lock", "one"), ""), first);
    project.run("shell t -- cat installed").exits(0).says(&first);
    runs.iter().for_each(Run::left_nothing);
}

#[test]
fn it_sees_only_its_own_inputs_and_variables() {
    let project = Project::new().env("TOOL_KEY", "made-up-key-0123456789");
    project.login("tool", "env: [TOOL_KEY]").file("web/lock", "").file("web/source", "");
    project.recipe(
        "t",
        r#"
        matrix: { n: [a] }
        user: app
        workdir: web
        auth: tool
        env: { OF_JOB: x }
        setup:
          run: |
            { id -un; pwd; find /checkout -type f; echo "$OWN ${OF_JOB-} ${MATRIX_N-} ${TOOL_KEY-}."; } > ~/seen
          inputs: ['**/lock']
          env: { OWN: "only-for-${{ matrix.n }}-setup" }
        run: test -z "${OWN-}"; test -n "$TOOL_KEY"; cat ~/seen
        "#,
    );
    let run = project.run("t").exits(0);
    assert_eq!(run.log("t:a"), "app\n/checkout/web\n/checkout/web/lock\nonly-for-a-setup   .\n");
    let image = docker(&format!("image inspect {}", run.events("image-ready").pop().unwrap()["id"]));
    assert!(!image.contains("only-for"), "{image}");
}

#[test]
fn all_that_it_writes_is_there_and_writable_and_staged_files_win() {
    let project = Project::new();
    project.image("data", "RUN mkdir /data && chown app /data\nVOLUME /data");
    project.file("lock", "staged\n").file("lib/source", "staged\n").file("lib/gone", "").file("other", "");
    project.file("ballast", vec![0; 300_000]).recipe(
        "t",
        "
        image: data
        user: '1000'
        inputs: [lib, ballast]
        setup:
          run: |
            mkdir -p lib/modules; echo dep > lib/modules/dep; ln lib/modules/dep ~/dep; ln -s ../source lib/modules/self
            echo volume > /data/file; echo setup > lock; echo setup > lib/source; touch ~/stamp
          inputs: [lock]
        run: |
          echo more | tee -a lib/modules/dep /data/file > /dev/null; touch lib/modules/new
          test ! -e other; test ballast -nt ~/stamp; test lock -ot ~/stamp
          cat lock lib/modules/self lib/modules/dep /data/file; ls lib
        ",
    );
    let written = "dep\nmore\nvolume\nmore\n";
    assert_eq!(log_of(&project, ""), format!("staged\nstaged\n{written}gone\nmodules\nsource\n"));
    fs::remove_file(project.checkout.join("lib/gone")).unwrap();
    assert_eq!(log_of(&project, ""), format!("staged\nstaged\n{written}modules\nsource\n"));
    fs::remove_file(project.checkout.join("lib/source")).unwrap();
    assert_eq!(log_of(&project, ""), format!("staged\nsetup\n{written}modules\nsource\n"));
}

#[test]
fn a_service_without_the_checkout_has_one_too() {
    let project = Project::new();
    project.image("data", "VOLUME /data").recipe(
        "t",
        "
        services:
          web:
            image: data
            setup: { run: 'test ! -e /checkout; echo seeded > /data/page' }
            run: while :; do nc -l -p 80 < /data/page; done
            ready: { tcp: 80 }
        run: until nc web 80 | grep .; do sleep 1; done 2> /dev/null
        ",
    );
    assert_eq!(log_of(&project, ""), "seeded\n");
}

#[test]
fn its_failure_is_each_jobs_error_and_is_not_kept() {
    let project = stamped();
    let owner = owner_label(&project);
    project
        .recipe("bad", "matrix: { n: [a, b] }\nsetup: { run: 'echo no such package; exit 7' }\nrun: 'true'");
    for _ in 0..2 {
        let run = project.run("bad").exits(1).says("no such package");
        assert_eq!(run.events("image-started").len(), 1);
        for id in ["bad:a", "bad:b"] {
            assert_eq!(run.job(id)["verdict"], "error");
            assert_eq!(run.job(id)["reason"], "setup: it ended with exit 7");
            assert_eq!(run.log(id), "no such package\n");
        }
        run.left_nothing();
    }
    assert_eq!(tagged_setups(&owner), 1);
}

#[test]
fn no_build_never_runs_it_and_rebuild_always_does() {
    let project = stamped();
    project.run("t --no-build").exits(1).says("ocdock build");
    project.run("build t").exits(0);
    let first = log_of(&project, "--no-build");
    let stale = project.file("lock", "two").run("t --no-build").exits(0).says("STALE");
    assert_eq!((stale.log("t"), &stale.job("t")["stale_image"]), (first.clone(), &true.into()));

    let again = log_of(project.file("lock", "one"), "--rebuild");
    assert_ne!(again, first);
    assert_eq!(log_of(&project, ""), again);
}

#[test]
fn one_that_a_strangers_commit_made_serves_no_trusted_run() {
    let project = stamped();
    project.git("checkout -q --detach");
    let strangers = project.commit();
    project.git("checkout -q main");
    let theirs = log_of(&project, &format!("--ref {strangers}"));
    project.file("lock", "one").run("t --no-build").exits(1);
    assert_ne!(log_of(&project, ""), theirs);
}

#[test]
fn old_ones_are_evicted_with_their_stages_and_clean_finds_the_rest() {
    let project = stamped();
    let owner = owner_label(&project);
    for lock in ["two", "three", "four"] {
        log_of(project.file("lock", lock), "");
    }
    assert_eq!(tagged_setups(&owner), 3);
    assert_eq!(labelled("images --filter reference=ocdock-stage", &owner).len(), 3);
    project.run("clean").exits(0);
    assert_eq!(labelled("images -a", &owner), [""; 0]);
}

#[test]
fn a_killed_run_leaves_no_half_made_setup() {
    let project = stamped();
    let owner = owner_label(&project);
    let killed = project.recipe("slow", "setup: { run: sleep 600 }\nrun: 'true'").spawn("slow");
    killed.wait_until("the setup runs", |run| !run.running().is_empty());
    killed.signal(Signal::KILL);
    let killed = killed.wait();
    killed.wait_until("the setup ends", |run| run.running().is_empty());
    log_of(&project, "");
    killed.is_swept();
    assert_eq!(tagged_setups(&owner), 1);
}

#[test]
fn a_cache_that_hides_its_files_is_named() {
    let project = Project::new();
    project.recipe("t", "setup: { run: 'mkdir a; touch a/dep' }\ncache: { a: a, b: b }\nrun: 'true'");
    for _ in 0..2 {
        let run = project.run("t").exits(0).says("hides what `setup` left at /checkout/a");
        assert!(!run.to_string().contains("/checkout/b"));
    }
}

#[test]
fn a_logins_secret_is_refused_in_its_variables() {
    let project = Project::new().env("TOOL_KEY", "made-up-key-0123456789");
    project.login("tool", "env: [TOOL_KEY]");
    project.recipe("t", "setup: { run: env > kept, env: { KEY: '${{ env.TOOL_KEY }}' } }\nrun: 'true'");
    project.run("t").exits(2).says("holds a login's secret");
}
