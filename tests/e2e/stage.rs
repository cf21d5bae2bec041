//! What a job finds at /checkout, and what it costs to put it there.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use crate::harness::{Project, Run, docker, labelled};

const BALLAST: u64 = 300_000;

/// Prints each path's type, mode, owner and content.
const DESCRIBE: &str = r#"
    user: app
    run: |
      find . | sort | while read -r path; do
        stat -c '%N %F %a %u:%g' "$path"
        if [ -f "$path" ] && [ ! -L "$path" ]; then md5sum "$path"; fi
      done
"#;

/// Large enough that a small edit is sent as a delta.
fn project_with_ballast() -> Project {
    let project = Project::new();
    project.file("ballast", vec![b'x'; BALLAST as usize]);
    project
}

fn bytes_sent(run: &Run) -> u64 {
    run.summary()["stage"]["bytes_sent"].as_u64().unwrap()
}

#[track_caller]
fn log_of(project: &Project, job: &str) -> String {
    project.run(job).exits(0).log(job)
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// The stages of this project's home, as the engine lists them.
fn stages(project: &Project) -> Vec<String> {
    let record = fs::read_dir(project.state().join("stages")).unwrap().next().unwrap().unwrap();
    let format = r#"--format '{{index .Config.Labels "ocdock.owner"}}'"#;
    let owner = docker(&format!("image inspect {format} ocdock-stage:{}", record.file_name().display()));
    labelled("images -a --filter label=ocdock.kind=stage", &format!("ocdock.owner={owner}"))
}

#[test]
fn a_dangling_link_is_staged_as_it_is() {
    let project = Project::new();
    symlink("missing.txt", project.checkout.join("gone")).unwrap();
    symlink("long/".repeat(40), project.checkout.join("long")).unwrap();
    project.recipe("read", "run: readlink gone; readlink long").commit();
    assert_eq!(log_of(&project, "read"), format!("missing.txt\n{}\n", "long/".repeat(40)));
}

#[test]
fn tracked_files_are_staged_even_if_ignored_or_excluded() {
    let project = Project::new();
    project.file(".gitignore", "dist/\n").file("dist/a/keep.js", "").file("build/keep.js", "");
    project.git("add -f dist/a/keep.js build");
    project.file("dist/junk.js", "").file("build/junk.js", "");
    project.pack_file("pack.yaml", format!("image: {}\nexcludes: [build]\n", crate::harness::IMAGE));
    project.recipe("find", "run: find . -name '*.js' | sort");
    assert_eq!(log_of(&project, "find"), "./build/keep.js\n./dist/a/keep.js\n");
}

#[test]
fn a_worktree_is_staged_with_its_submodule_and_without_git_pointers() {
    let (project, library) = (Project::new(), Project::new());
    let with_files = "-c protocol.file.allow=always";
    project.git(&format!("{with_files} submodule add {} lib", library.checkout.display()));
    let commit = project.commit();
    let worktree = project.scratch("worktree").display().to_string();
    project.git(&format!("worktree add {worktree}"));
    project.git(&format!("-C {worktree} {with_files} submodule update --init"));
    project.file("later", "").commit();

    project.recipe("find", "run: find . ! -type d | sort");
    let run = project.run(&format!("-C {worktree} find")).exits(0);
    assert_eq!(run.log("find"), "./.gitmodules\n./README\n./lib/README\n");
    assert_eq!(run.summary()["subject"]["commit"], commit);
}

#[test]
fn a_change_of_mode_alone_changes_the_stage() {
    let project = project_with_ballast();
    project.file("go.sh", "#!/bin/sh\n").recipe("go", "run: ./go.sh");
    chmod(&project.checkout.join("go.sh"), 0o755);
    project.run("go").exits(0);
    chmod(&project.checkout.join("go.sh"), 0o644);
    assert_eq!(project.run("go").exits(1).job("go")["exit_code"], 126);
}

#[test]
fn a_job_that_is_not_root_writes_to_its_own_copy() {
    let project = Project::new();
    project.recipe(
        "write",
        r#"
        user: "1000"
        run: mkdir out; echo x > out/r; echo y >> README; wc -l < README
        artifacts: [out/*]
        "#,
    );
    for _ in 0..2 {
        let run = project.run("write").exits(0);
        assert_eq!(run.log("write"), "2\n");
        let artifact = run.folder().join(run.job("write")["artifacts"][0].as_str().unwrap());
        assert_eq!(artifact.metadata().unwrap().uid(), project.home.metadata().unwrap().uid());
    }
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn a_second_run_sends_nothing_and_an_edit_sends_little() {
    let project = project_with_ballast();
    project.file("note", "one\n").recipe("read", "run: cat note");
    let sent_for = |note: &str| {
        project.file("note", note);
        let run = project.run("read").exits(0);
        assert_eq!(run.log("read"), note);
        run.left_nothing();
        bytes_sent(&run)
    };
    assert!(sent_for("one\n") > BALLAST);
    assert_eq!(sent_for("one\n"), 0);
    assert!((1..BALLAST / 10).contains(&sent_for("two\n")));
    assert_eq!(sent_for("two\n"), 0);
    assert_eq!(sent_for("one\n"), 0);

    project.file("ballast", vec![b'y'; BALLAST as usize]);
    assert!(sent_for("three\n") > BALLAST);
    assert!(sent_for("four\n") < BALLAST / 10, "the large change did not become a new base");
}

#[test]
fn a_delta_gives_what_a_first_run_would() {
    let project = project_with_ballast();
    let at = |path| project.checkout.join(path);
    for path in ["deleted", "dir/deleted", "dir/kept", "emptied/a/b", "to-folder", "to-file/a/b", "to-link/a"]
    {
        project.file(path, path);
    }
    symlink("dir", at("link-to-folder")).unwrap();
    project.file("private/file", "").recipe("describe", DESCRIBE).commit();
    log_of(&project, "describe");

    for file in ["deleted", "dir/deleted", "emptied/a/b", "to-folder", "link-to-folder"] {
        fs::remove_file(at(file)).unwrap();
    }
    for folder in ["to-file", "to-link"] {
        fs::remove_dir_all(at(folder)).unwrap();
    }
    symlink("dir", at("to-link")).unwrap();
    chmod(&at("private"), 0o700);
    project
        .file("to-folder/new", "1")
        .file("link-to-folder/new", "2")
        .file("to-file", "3")
        .file("new/a/b", "4");
    let delta = project.run("describe").exits(0);
    assert!(bytes_sent(&delta) < BALLAST);

    let newcomer = Project::new();
    newcomer.recipe("describe", DESCRIBE);
    let first = newcomer.run(&format!("-C {} describe", project.checkout.display())).exits(0);
    assert!(bytes_sent(&first) > BALLAST);
    let log = delta.log("describe");
    assert_eq!(log, first.log("describe"));
    assert!(log.contains("./private directory 700 1000:1000"), "{log}");
    assert!(["deleted", "emptied", ".wh.", " 0:0"].iter().all(|text| !log.contains(text)), "{log}");
}

#[test]
fn the_images_own_checkout_does_not_show_through() {
    let project = project_with_ballast();
    project.image("folder", "RUN mkdir -p /checkout/dir && touch /checkout/old /checkout/dir/old");
    project.image("link", "RUN ln -s /etc /checkout");
    project.file("dir/new", "").recipe(
        "find",
        "
        matrix: { image: [folder, link] }
        image: ${{ matrix.image }}
        run: test ! -e /etc/README; find /checkout/ -type f ! -name edit | sort
        ",
    );
    for edit in ["base", "delta"] {
        let run = project.file("edit", edit).run("find").exits(0);
        for job in ["find:folder", "find:link"] {
            assert_eq!(run.log(job), "/checkout/README\n/checkout/ballast\n/checkout/dir/new\n");
        }
    }
}

#[test]
fn jobs_and_processes_share_one_upload_for_each_user() {
    let project = project_with_ballast();
    project.recipe(
        "own",
        "
        matrix: { user: [root, app], n: [a, b] }
        user: ${{ matrix.user }}
        run: test -O . && test -O ballast
        ",
    );
    let runs = [project.spawn("own"), project.spawn("own")].map(|run| run.exits(0));
    assert_eq!(runs.iter().map(bytes_sent).sum::<u64>() / BALLAST, 2);
    assert_eq!(stages(&project).len(), 2);
}

fn remove_from_outside(mut stages: Vec<String>) {
    // A base can go only after its delta.
    stages.sort_by_key(|id| docker(&format!("image inspect --format '{{{{len .RootFS.Layers}}}}' {id}")));
    stages.iter().rev().for_each(|id| drop(docker(&format!("rmi {id}"))));
}

#[test]
fn a_stage_that_was_removed_from_outside_is_made_again() {
    let project = project_with_ballast();
    project.recipe("read", "run: cat note");
    for note in ["base", "delta"] {
        log_of(project.file("note", note), "read");
    }
    remove_from_outside(stages(&project));

    let run = project.run("read").exits(0);
    assert_eq!(run.log("read"), "delta");
    assert!(bytes_sent(&run) > BALLAST);
}

#[test]
fn an_edit_on_a_setup_lies_on_the_last_base_for_as_long_as_the_engine_has_it() {
    let project = project_with_ballast();
    project.recipe("read", "setup: { run: 'echo installed > dep' }\nrun: cat dep note");
    let sent_for = |note: &str| {
        let run = project.file("note", note).run("read").exits(0);
        assert_eq!(run.log("read"), format!("installed\n{note}"));
        bytes_sent(&run)
    };
    assert!(sent_for("base") > BALLAST);
    assert!(sent_for("one") < BALLAST && sent_for("two") < BALLAST);
    remove_from_outside(stages(&project));
    assert!(sent_for("three") > BALLAST);
}

#[test]
fn edits_after_a_wide_change_do_not_send_it_again() {
    const WIDE: u64 = 100 * 512;
    let project = project_with_ballast();
    let at = |path| project.checkout.join(path);
    project.file("back/old", "").file("back-as-file/old", "").file("deleted-late", "");
    log_of(project.recipe("describe", DESCRIBE), "describe");

    let widen = |text: &str| (0..100).for_each(|number| _ = project.file(&format!("wide/{number}"), text));
    widen("1");
    ["back", "back-as-file"].into_iter().for_each(|folder| fs::remove_dir_all(at(folder)).unwrap());
    assert!((WIDE..BALLAST).contains(&bytes_sent(&project.run("describe").exits(0))));

    ["wide/7", "deleted-late"].into_iter().for_each(|file| fs::remove_file(at(file)).unwrap());
    project.file("back/new", "").file("back-as-file", "");
    // More edits than there are layers kept, so the one below them has to outlast eviction.
    let edit = |number: u8| project.file("wide/8", number.to_string()).run("describe").exits(0);
    let edits = [1, 2, 3, 4, 5, 6, 7, 8].map(edit);
    assert!(edits.iter().all(|run| bytes_sent(run) < WIDE / 4));

    let newcomer = Project::new();
    newcomer.recipe("describe", DESCRIBE);
    let first = newcomer.run(&format!("-C {} describe", project.checkout.display())).exits(0);
    assert_eq!(edits[7].log("describe"), first.log("describe"));

    widen("2");
    assert!((WIDE..BALLAST).contains(&bytes_sent(&project.run("describe").exits(0))));
    assert!(bytes_sent(&edit(9)) < WIDE / 4);
    assert_eq!(stages(&project).len(), 1 + 6);
}

#[test]
fn a_stage_that_has_lost_its_tag_goes_with_the_next_upload() {
    let project = Project::new();
    log_of(project.recipe("r", "run: 'true'"), "r");
    let container = docker(&format!("create {}", stages(&project)[0]));
    let untagged = docker(&format!("commit {container}"));
    docker(&format!("rm {container}"));
    let exists =
        || docker("images --all --quiet --no-trunc").contains(untagged.trim_start_matches("sha256:"));
    assert!(exists());
    log_of(project.file("README", "edited"), "r");
    assert!(!exists());
}

#[test]
fn damaged_records_cost_an_upload_and_nothing_else() {
    let project = project_with_ballast();
    log_of(project.file("deleted", "").recipe("find", "run: ls -1"), "find");
    for record in fs::read_dir(project.state().join("stages")).unwrap() {
        File::options().write(true).open(record.unwrap().path()).unwrap().set_len(100).unwrap();
    }
    fs::remove_file(project.checkout.join("deleted")).unwrap();
    assert_eq!(log_of(&project, "find"), "README\nballast\n");
}

#[test]
fn old_stages_are_evicted_but_not_one_in_use() {
    let project = project_with_ballast();
    project.recipe("read", "run: cat note").recipe("wait", "run: sleep 600");
    log_of(project.file("note", "base"), "read");
    let waiting = project.file("note", "in use").spawn("wait");
    waiting.wait_until("the job runs", |run| !run.running().is_empty());

    const EDITS: usize = 14;
    for edit in 0..EDITS {
        assert_eq!(log_of(project.file("note", edit.to_string()), "read"), edit.to_string());
    }
    // A base, six deltas and the one in use.
    assert_eq!(stages(&project).len(), 8);
    assert_eq!(bytes_sent(&project.file("note", "in use").run("read").exits(0)), 0);
    waiting.signal(rustix::process::Signal::INT);
    waiting.exits(130);
}

#[test]
fn files_that_change_while_they_are_staged_do_not_poison_the_cache() {
    let project = project_with_ballast();
    project.file("busy", "0").recipe("read", "run: cat busy");
    let busy = File::options().write(true).open(project.checkout.join("busy")).unwrap();
    let (stop, stopped) = mpsc::channel::<()>();
    let writer = thread::spawn(move || {
        for digit in (b'0'..=b'2').cycle() {
            busy.write_all_at(&[digit], 0).unwrap();
            if stopped.recv_timeout(std::time::Duration::from_millis(1))
                != Err(mpsc::RecvTimeoutError::Timeout)
            {
                return;
            }
        }
    });
    for _ in 0..4 {
        project.run("read").exits(0);
    }
    drop(stop);
    writer.join().unwrap();
    for digit in ["0", "1", "2"] {
        assert_eq!(log_of(project.file("busy", digit), "read"), digit);
    }
}

#[test]
fn an_edit_during_a_build_is_staged_under_its_own_tag() {
    let project = project_with_ballast();
    project.image("slow", "RUN sleep 5");
    project.file("note", "before").recipe("read", "image: slow\nrun: cat note");
    let run = project.spawn("read");
    run.wait_until("the build starts", |run| !run.events("image-started").is_empty());
    project.file("note", "during");
    run.exits(0);
    for note in ["before", "during"] {
        assert_eq!(log_of(project.file("note", note), "read"), note);
    }
}

#[test]
fn a_name_that_would_delete_a_file_is_refused() {
    let project = Project::new();
    project.file(".wh.README", "").recipe("read", "run: cat README");
    project.run("read").exits(1).says(".wh.README").says("rename it");
}

#[test]
fn git_true_gives_the_user_a_clean_repository_of_one_commit() {
    let project = project_with_ballast();
    project.file("untracked", "").file("README", "edited").recipe("plain", "run: test ! -e .git");
    project.recipe(
        "repo",
        r#"
        git: true
        user: app
        run: test -z "$(find . ! -user app)"; tar -cf /tmp/all.tar .; mv /tmp/all.tar .
        artifacts: [all.tar]
        "#,
    );
    let run = project.run("run repo plain").exits(0);

    // The image has no git, so the host's looks at a copy.
    let copy = project.scratch("copy");
    let archive = run.folder().join(run.job("repo")["artifacts"][0].as_str().unwrap());
    tar::Archive::new(File::open(archive).unwrap()).unpack(&copy).unwrap();
    let git = |args| project.git(&format!("-C {} {args}", copy.display()));
    assert_eq!(git("status --porcelain"), "");
    assert_eq!(git("rev-list --count HEAD"), "1");
    assert_eq!(git("ls-tree -r --name-only HEAD"), "README\nballast\nuntracked");
    assert_eq!(bytes_sent(&project.run("repo").exits(0)), 0);
}

#[test]
fn a_job_with_inputs_gets_only_those_and_no_new_stage_for_other_edits() {
    let project = Project::new();
    project.file("src/main.c", "1").file("src/notes.md", "").file("docs/guide", "1");
    project.recipe("find", "inputs: [src, '!**/*.md']\nrun: find . -type f | xargs grep -H .");
    assert_eq!(log_of(&project, "find"), "./src/main.c:1\n");
    assert_eq!(bytes_sent(&project.file("docs/guide", "2").run("find").exits(0)), 0);
    assert_eq!(log_of(project.file("src/main.c", "2"), "find"), "./src/main.c:2\n");
}

#[test]
fn git_history_has_the_commits_and_tags_and_an_edit_does_not_send_them_again() {
    let project = Project::new();
    let noise: Vec<_> =
        (0..BALLAST / 32).flat_map(|it| *blake3::hash(&it.to_le_bytes()).as_bytes()).collect();
    project.file("ballast", noise).commit();
    project.git("tag -a v1.2.0 -m release");
    project.git("remote add origin https://example.com/private.git");
    project.git("rm -q ballast");
    project.commit();
    project
        .recipe("repo", "git: history\nrun: tar -cf /tmp/all.tar .; mv /tmp/all.tar .\nartifacts: [all.tar]");
    assert!(bytes_sent(&project.run("repo").exits(0)) > BALLAST);
    let run = project.file("README", "edited").run("repo").exits(0);
    assert!(bytes_sent(&run) < BALLAST / 10);

    let copy = project.scratch("copy");
    let archive = run.folder().join(run.job("repo")["artifacts"][0].as_str().unwrap());
    tar::Archive::new(File::open(archive).unwrap()).unpack(&copy).unwrap();
    let git = |args| project.git(&format!("-C {} {args}", copy.display()));
    assert!(git("describe").starts_with("v1.2.0-1-g"));
    for question in ["describe --dirty", "status --porcelain", "log --format=%H"] {
        assert_eq!(git(question), project.git(question));
    }
    assert_eq!(git("remote"), "");
}

#[test]
fn a_file_that_differs_from_what_a_cache_last_saw_is_newer_than_the_cache() {
    let project = project_with_ballast();
    project.recipe(
        "make",
        "
        cache: { build: out }
        run: |
          [ -e out/program ] && [ ! source -nt out/program ] || { echo compiled; cp source out/program; }
          cat out/program
        ",
    );
    let broken = project.file("source", "broken").commit();
    assert_eq!(log_of(&project, "make"), "compiled\nbroken");
    let fixed = project.file("source", "fixed").commit();
    assert_eq!(log_of(&project, "make"), "compiled\nfixed");
    assert_eq!(log_of(project.file("README", "edited"), "make"), "fixed");
    project.file("source", "broken").run("shell make -- sh /ocdock/job").exits(0).says("compiled\nbroken");
    assert_eq!(log_of(&project, "make"), "broken");
    for (commit, text) in [(&broken, "broken"), (&fixed, "fixed"), (&broken, "broken")] {
        let run = project.run(&format!("make --ref {commit}")).exits(0);
        assert_eq!(run.log("make"), format!("compiled\n{text}"));
    }
}

#[test]
fn a_ref_has_its_history_and_what_differs_from_a_checkout_is_named() {
    let project = Project::new();
    symlink("/etc/passwd", project.checkout.join("outside")).unwrap();
    project.file(".gitattributes", "*.bat eol=crlf\n").file("go.bat", "go\n").git("add -A");
    project.git(&format!("update-index --add --cacheinfo 160000,{},lib", "1".repeat(40)));
    project.git("commit -q -m submodule");
    let commit = project.git("rev-parse HEAD");
    project.file("later", "").commit();
    project.recipe("head", "git: history\ninputs: ['!README']\nrun: cat .git/HEAD");
    let run = project.run(&format!("head --ref {commit}")).exits(0);
    assert_eq!(run.log("head").trim(), commit);
    for named in ["\"outside\"", "\"go.bat\"", "\"lib\"", "as deleted"] {
        assert!(run.stderr().contains(named), "{named}\n{run}");
    }
}
