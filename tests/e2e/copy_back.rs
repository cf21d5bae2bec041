//! `--copy-back`, the only thing that writes the checkout.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;

use rustix::process::Signal;

use crate::harness::{Project, Run, docker, wait_until, write};
use crate::logins::logged_in;

const SECRET: &str = "made-up-token-41c7e0";

fn read(project: &Project, path: &str) -> String {
    fs::read_to_string(project.checkout.join(path)).unwrap()
}

/// A file that the run refused, in the folder that it named.
#[track_caller]
fn kept(run: &Run, path: &str) -> String {
    let said = run.stderr();
    let folder = said.lines().find_map(|line| line.split_once("what was not copied back is in "));
    fs::read_to_string(PathBuf::from(folder.unwrap_or_else(|| panic!("{run}")).1).join(path)).unwrap()
}

/// From a shell, so that the tests of remote engines can share it.
pub fn a_shell_copies_back(project: &Project) {
    project.file("lock", "old");
    let run = project.run("shell --copy-back lock -- sh -c 'printf new >lock; echo x >README; exit 3'");
    run.exits(3).says("copied back lock");
    assert_eq!([read(project, "lock"), read(project, "README")], ["new", "A project to test.\n"]);
}

#[test]
fn a_shells_changes_come_home() {
    a_shell_copies_back(&Project::new());
}

#[test]
fn only_matching_files_that_the_job_changed_are_written() {
    let project = Project::new();
    for name in ["edited", "touched", "deleted", "tool", "private"] {
        project.file(&format!("snap/{name}"), "old\n");
    }
    fs::set_permissions(project.checkout.join("snap/private"), Permissions::from_mode(0o600)).unwrap();
    project.file(".gitignore", "/snap/ignored\n").commit();
    project.file("snap/ignored", "old\n").recipe("first", "run: echo needed >snap/touched").recipe(
        "update",
        r"
        user: app
        needs: [first]
        workdir: snap
        run: |
          for name in edited private ignored ../README; do echo new >$name; done
          touch touched; rm deleted; chmod +x tool; ln touched twin; ln -s edited link; mkfifo pipe
          mkdir -p a/b; printf '\0\377' >'a/b/new file'
        ",
    );
    let metadata = |path: &str| project.checkout.join(path).metadata().unwrap();
    let untouched = metadata("snap/touched");
    let run = project.run("update --copy-back ./snap/ --copy-back '*.typo'").exits(0);

    let said = run.stderr();
    let listed: Vec<_> =
        said.lines().filter_map(|line| Some(line.split_once("copied back snap/")?.1)).collect();
    assert_eq!(listed, ["a/b/new file", "edited", "ignored", "private", "tool", "twin"], "{run}");
    let status = project.git("status --porcelain");
    assert_eq!(status, " M snap/edited\n M snap/private\n M snap/tool\n?? snap/a/\n?? snap/twin");
    assert_eq!(
        ["edited", "ignored", "twin"].map(|it| read(&project, &format!("snap/{it}"))),
        ["new\n", "new\n", "old\n"]
    );
    assert_eq!(fs::read(project.checkout.join("snap/a/b/new file")).unwrap(), [0, 255]);
    assert_eq!(
        (metadata("snap/private").mode() & 0o777, metadata("snap/tool").mode() & 0o100),
        (0o600, 0o100)
    );
    assert_eq!(metadata("snap/touched").ino(), untouched.ino());
    let unseen = said.lines().filter_map(|line| line.split_once("never saw the host's ")).map(|it| it.1);
    let [unseen] = Vec::from_iter(unseen)[..] else { panic!("{run}") };
    let folder = unseen.strip_prefix("snap/ignored, so that is kept in ").unwrap();
    assert_eq!(fs::read_to_string(format!("{folder}/snap/ignored")).unwrap(), "old\n");
    let run = run.says("kept on the host: snap/deleted").says("are links: snap/link");
    run.says("not regular files: snap/pipe").says("nothing matches `*.typo`").left_nothing();
}

#[test]
fn what_changed_on_the_host_meanwhile_stays_and_so_does_the_jobs_version() {
    let project = Project::new();
    for name in ["edited", "deleted", "saved-again", "left-alone", "agreed"] {
        project.file(&format!("out/{name}"), "old\n");
    }
    project.file(".gitignore", "/out/ignored\n").file("out/ignored", "old\n").recipe(
        "r",
        "
        run: |
          for name in edited deleted saved-again agreed created ignored; do echo job >out/$name; done
          echo waiting; until [ -e /tmp/go ]; do sleep 0.1; done
        ",
    );
    let run = project.spawn("r --copy-back 'out/*' --verbose");
    run.wait_until("the job waits", |run| run.to_string().contains("waiting"));
    for name in ["edited", "created", "ignored", "left-alone"] {
        project.file(&format!("out/{name}"), "you\n");
    }
    project.file("out/saved-again", "old\n").file("out/agreed", "job\n");
    fs::remove_file(project.checkout.join("out/deleted")).unwrap();
    docker(&format!("exec -d {} touch /tmp/go", run.running()[0]));

    let run = run.exits(1).says("did not copy back out/edited: it has changed on the host meanwhile");
    assert_eq!([&run.job("r")["verdict"], &run.job("r")["reason"]], ["error", "--copy-back refused 4 files"]);
    for path in ["out/edited", "out/created", "out/ignored"] {
        assert_eq!([read(&project, path), kept(&run, path)], ["you\n", "job\n"]);
    }
    assert!(!project.checkout.join("out/deleted").exists() && kept(&run, "out/deleted") == "job\n");
    assert_eq!([read(&project, "out/saved-again"), read(&project, "out/left-alone")], ["job\n", "you\n"]);
}

#[test]
fn nothing_goes_through_a_link_or_into_git() {
    let project = Project::new();
    let outside = project.scratch("outside");
    write(&outside.join("file"), "outside\n");
    project.file("real/file", "old\n").file("was-file", "old\n").file("shared", "outside\n");
    fs::hard_link(project.checkout.join("shared"), outside.join("shared")).unwrap();
    let links = [
        ("folder", outside.clone()),
        ("file", outside.join("file")),
        ("up", "..".into()),
        ("hooks", ".git/hooks".into()),
    ];
    for (name, target) in links.into_iter().chain([("alias", "real".into())]) {
        symlink(target, project.checkout.join(name)).unwrap();
    }
    project.recipe(
        "r",
        "
        git: true
        run: |
          rm folder file up hooks was-file
          for path in folder/file file up/new hooks/new was-file/new shared alias/file .git/config .GIT/new deep/.Git/new; do
            mkdir -p $(dirname $path); echo job >$path
          done
        ",
    );
    let config = read(&project, ".git/config");
    let run = project.run("r --copy-back '**' --copy-back 'alias/*'").exits(1).says("they are in .git");
    let run = run.says("folder/file: folder is a link on the host").says("file: it is a link on the host");
    for path in ["folder/file", "file", "up/new", "hooks/new", "was-file/new", "alias/file"] {
        assert_eq!(kept(&run, path), "job\n");
    }
    assert_eq!(
        ["file", "shared"].map(|name| fs::read_to_string(outside.join(name)).unwrap()),
        ["outside\n"; 2]
    );
    for path in ["../new", ".git/hooks/new", ".GIT/new", "deep"] {
        assert!(!project.checkout.join(path).exists(), "{path}");
    }
    assert_eq!(
        [".git/config", "shared", "real/file"].map(|path| read(&project, path)),
        [&config, "job\n", "job\n"]
    );
}

#[test]
fn a_secret_stays_out_of_the_checkout() {
    let project = Project::new();
    project.login("tool", "files: [.tool/token]").home_file(".tool/token", SECRET).recipe(
        "r",
        "
        auth: [tool]
        random: [WORD]
        run: |
          mkdir out; cd out; token=$(cat ~/.tool/token)
          echo key=$token >plain; printf $token | base64 >encoded; echo $WORD >random; echo x >$token; echo x >clean
        ",
    );
    for args in ["r --copy-back out", "shell r --copy-back out -- /ocdock/job"] {
        let run = project.run(args).exits(1).says("did not copy back out/plain: it holds a secret");
        assert_eq!(project.git("status --porcelain -uall"), "?? out/clean");
        assert_eq!([kept(&run, "out/plain"), kept(&run, "out/***")], ["key=***\n", "x\n"]);
        assert!(!run.to_string().contains(SECRET));
        fs::remove_dir_all(project.checkout.join("out")).unwrap();
    }
    let holders = project.isolated("grep").args(["-rl", SECRET]).arg(project.state()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&holders.stdout), "");
}

#[test]
fn a_token_that_the_job_rotated_is_a_secret_too() {
    let project = logged_in(Project::new());
    let rotate = r#"echo '{"access":"access-token-2","refresh":"refresh-token-2"}' >~/.tool/auth.json"#;
    project.recipe("r", &format!("auth: [tool]\nrun: |\n  {rotate}\n  echo refresh-token-2 >note"));
    let run = project.run("r --refresh write-back --copy-back note").exits(1).says("it holds a secret");
    assert!(!project.checkout.join("note").exists() && kept(&run, "note") == "***\n");
}

#[test]
fn a_failure_is_copied_once_and_a_killed_job_is_not() {
    let project = Project::new();
    project
        .file("file", "old\n")
        .recipe("mends", "retries: 1\nrun: echo $$-$(hostname) >file; cat file; exit 1");
    let run = project.run("mends --copy-back file").exits(1);
    assert_eq!((read(&project, "file"), &run.job("mends")["attempts"]), (run.log("mends"), &2.into()));
    assert!(!run.stderr().contains("did not copy"), "{run}");

    project.file("file", "old\n").recipe("dies", "run: echo half >file; kill -9 $$");
    let run = project.run("dies --copy-back file").exits(1).says("may be half written");
    assert_eq!([read(&project, "file"), kept(&run, "file")], ["old\n", "half\n"]);
    project.recipe("starved", "memory: 16m\nrun: (echo half; tail /dev/zero) | cat >file");
    project.run("starved --copy-back file").exits(1).says("may be half written");
    assert_eq!(read(&project, "file"), "old\n");
}

#[test]
fn a_kill_in_mid_write_leaves_each_file_whole() {
    let project = Project::new();
    let names: Vec<_> = (10..40).map(|number| format!("out/{number}")).collect();
    names.iter().for_each(|name| _ = project.file(name, "old"));
    project.recipe("r", "run: for name in out/*; do head -c 2000000 /dev/zero >$name; done");
    let size = |name: &String| project.checkout.join(name).metadata().unwrap().len();
    let mut run = project.spawn("r --copy-back out");
    // More often than `wait_until` looks, to come in time.
    while size(&names[0]) == 3 {
        assert!(!run.has_ended() || size(&names[0]) != 3, "{run}");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    if !run.has_ended() {
        run.signal(Signal::KILL);
    }
    let run = run.wait();
    assert!(names.iter().all(|name| [3, 2_000_000].contains(&size(name))));

    project.run("r --copy-back out").exits(0);
    assert!(names.iter().all(|name| size(name) == 2_000_000));
    assert_eq!(project.checkout.join("out").read_dir().unwrap().count(), names.len());
    wait_until("nothing is left", || run.leftovers().is_empty());
}

#[test]
fn what_cannot_be_copied_back_is_refused_before_anything_starts() {
    let project = Project::new().env("DOCKER_HOST", "unix:///nonexistent");
    project.recipe("r", "matrix: { n: [1, 2] }\nrun: 'true'").recipe("bare", "checkout: false\nrun: 'true'");
    for (args, complaint) in [
        ("r 1 --copy-back ../x", "inside the checkout"),
        ("r 1 --copy-back /etc/x", "inside the checkout"),
        ("r 1 --copy-back 'sub/.GIT/*'", "into .git"),
        ("r 1 --copy-back 'a['", "unclosed"),
        ("r --copy-back x", "2 are selected"),
        ("r 1 --repeat 2 --copy-back x", "2 are selected"),
        ("r 1 --ref HEAD --copy-back x", "tests other files"),
        ("bare --copy-back x", "has no checkout"),
    ] {
        project.run(args).exits(2).says(complaint);
    }
}
