//! What a job gets of the host's logins. Every credential here is made up.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Project, Run, docker, labelled, write};

pub const AUTH: &str = ".tool/auth.json";
pub const ACCESS: &str = "access-token-1";
pub const REFRESH: &str = "refresh-token-1";
pub const KEY: &str = "made-up/key+0123456789";

pub fn login_file(seconds_left: i64) -> String {
    let expires = UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds_left;
    json!({ "access": ACCESS, "refresh": REFRESH, "expires": expires, "model": "large-model", "paid": true })
        .to_string()
}

/// Adds the logins `tool` and `other`, and the host's credentials for both.
pub fn logged_in(project: Project) -> Project {
    let tool = "
        hint: run `tool login`
        files:
          - { path: .tool/auth.json, keychain: Tool, token: [/access], withhold: [/refresh], expires: /expires }
        settings: [.tool/settings.json]
        env: [TOOL_KEY]";
    project.login("tool", tool).login("other", "files: [.other]\nenv: [OTHER_KEY]");
    project.home_file(AUTH, login_file(86_400)).home_file(".other/token", "another-made-up-token");
    project.env("OTHER_KEY", "another-made-up-key")
}

pub fn reason(run: &Run, job: &str) -> String {
    run.job(job)["reason"].as_str().unwrap().to_owned()
}

/// Waits until a job of the run has printed `line`.
pub fn wait_for_line(run: &Run, line: &str) {
    run.wait_until(line, |run| !files_holding(&run.folder().join("logs"), line).is_empty());
}

pub fn files_holding(path: &Path, text: &str) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().flat_map(|entry| files_holding(&entry.path(), text)).collect(),
        Err(_) if String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(text) => {
            vec![path.into()]
        }
        Err(_) => Vec::new(),
    }
}

#[track_caller]
pub fn assert_nowhere(text: &str, project: &Project, run: &Run) {
    assert!(!run.to_string().contains(text), "{text} is on the terminal\n{run}");
    assert_eq!(files_holding(&project.state(), text), [] as [&Path; 0], "{text}");
}

#[test]
fn each_container_gets_only_the_logins_it_names() {
    let project = logged_in(Project::new()).env("TOOL_KEY", KEY);
    let report = r#"'find ~ /host-auth -type f 2>/dev/null | sort; env | grep -o "^[A-Z]*_KEY"; echo end'"#;
    let service = format!(
        "{{ auth: [other], command: [sh, -c, {}; sleep 600'], ready: {{ log: end }} }}",
        report.trim_end_matches('\'')
    );
    project.recipe(
        "named",
        &format!("auth: [tool]\ncommand: [sh, -c, {report}]\nservices: {{ side: {service} }}"),
    );
    project.recipe("unnamed", &format!("command: [sh, -c, {report}]")).home_file(".tool/history", "private");
    let run = project.run("all").exits(0);
    assert_eq!(run.log("named"), "/host-auth/.tool/auth.json\n/root/.tool/auth.json\nTOOL_KEY\nend\n");
    let side = run.read(run.job("named")["service_logs"][0].as_str().unwrap());
    assert_eq!(side, "/host-auth/.other/token\n/root/.other/token\nOTHER_KEY\nend\n");
    assert_eq!(run.log("unnamed"), "end\n");
    assert_eq!(run.job("named")["logins"], json!(["other", "tool"]));
}

#[test]
fn any_user_gets_a_private_copy_and_cannot_touch_the_hosts() {
    let project = logged_in(Project::new());
    project.recipe(
        "copy",
        r#"
        matrix: { uid: [0, 1000, 4321] }
        user: ${{ matrix.uid }}
        auth: [tool]
        run: |
          stat -c '%u %a' ~/.tool ~/.tool/auth.json
          echo changed > ~/.tool/auth.json
          grep -c ' /host-auth .* ro[, ]\| /host-auth ro[, ]' /proc/self/mountinfo || true"#,
    );
    let path = project.home.join(AUTH);
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    let facts = || {
        (fs::read(&path).unwrap(), fs::metadata(&path).map(|m| (m.uid(), m.mode(), m.ctime_nsec())).unwrap())
    };
    let before = facts();
    let run = project.run("copy").exits(0);
    let read_only_mounts = u8::from(cfg!(target_os = "linux") && project.run_flags.is_empty());
    for uid in [0, 1000, 4321] {
        assert_eq!(run.log(&format!("copy:{uid}")), format!("{uid} 700\n{uid} 600\n{read_only_mounts}\n"));
    }
    assert_eq!(facts(), before);
    assert_nowhere(ACCESS, &project, &run);
}

#[cfg(target_os = "linux")]
#[test]
fn an_engine_that_cannot_see_the_snapshot_gets_an_upload() {
    // The usual state folder, by a path that leads there for ocdock alone.
    let project = logged_in(Project::new()).env("XDG_STATE_HOME", "/proc/self/cwd/../home/.local/state");
    let script = "grep -c host-auth /proc/mounts || true; stat -c '%U %a' ~/.tool/auth.json; grep -o large-model ~/.tool/*";
    project.recipe("copy", &format!("user: app\ncheckout: false\nauth: [tool]\nrun: {script}"));
    assert_eq!(project.run("copy").exits(0).log("copy"), "0\napp 600\nlarge-model\n");
}

#[test]
fn settings_alone_and_a_lapsing_login_skip_the_job() {
    let project = logged_in(Project::new());
    project.recipe("paid", "auth: [tool]\ntimeout: 10m\nrun: echo ran").home_file(AUTH, login_file(90));
    assert!(reason(&project.run("paid").exits(4), "paid").contains("~/.tool/auth.json expires in"));

    fs::remove_file(project.home.join(AUTH)).unwrap();
    project.home_file(".tool/settings.json", "{}");
    let reason = reason(&project.run("paid").exits(4), "paid");
    assert!(reason.contains("keychain") && reason.ends_with("run `tool login`, or set TOOL_KEY"), "{reason}");
}

#[test]
fn links_into_a_dotfiles_folder_arrive_or_are_named() {
    let project = Project::new();
    project.login("tool", "files: [.tool/token]\nsettings: [.tool/config, .tool/prompts]");
    project.home_file("shared/token", KEY).home_file("shared/text", "linked\n");
    project.home_file("dotfiles/prompts/a", "plain\n");
    for (link, target) in [
        (".tool", "dotfiles"),
        ("dotfiles/token", "../shared/token"),
        ("dotfiles/config", "../shared/text"),
        ("dotfiles/prompts/b", "../../shared/text"),
    ] {
        std::os::unix::fs::symlink(target, project.home.join(link)).unwrap();
    }
    project
        .recipe("r", "auth: [tool]\nuser: app\ncheckout: false\nrun: cd ~/.tool; cat config prompts/* token");
    assert_eq!(project.run("r").exits(0).says("~/.tool/prompts/b (a link").log("r"), "linked\nplain\n***");
}

#[test]
fn any_takes_the_logins_that_exist() {
    let project = logged_in(Project::new());
    project.login("absent", "env: [ABSENT_KEY]");
    project.recipe("some", "auth: { any: \"${{ env.LIST || 'all' }}\" }\nrun: echo ran");
    assert_eq!(project.run("some").exits(0).job("some")["logins"], json!(["other", "tool"]));
    assert_eq!(project.run("some -e 'LIST=absent, tool'").exits(0).job("some")["logins"], json!(["tool"]));
    project.run("some -e LIST=absent").exits(4).says("set ABSENT_KEY");
    project.run("some -e LIST=tool,othre").exits(1).says("did you mean `other`?");
}

#[test]
fn a_broken_file_is_named_and_stays_on_the_host() {
    let project = logged_in(Project::new());
    project.recipe("paid", "auth: [tool]\nrun: test ! -e ~/.tool/auth.json");
    for content in ["", login_file(86_400).trim_end_matches('}')] {
        project.home_file(AUTH, content);
        let run = project.run("paid").exits(1).says("~/.tool/auth.json is ");
        assert_eq!(run.job("paid")["verdict"], "error");
        assert_nowhere(REFRESH, &project, &run);
    }
    // Root can read a file of any mode, but nobody can read a link to itself.
    fs::remove_file(project.home.join(AUTH)).unwrap();
    std::os::unix::fs::symlink("auth.json", project.home.join(AUTH)).unwrap();
    project.run("paid").exits(1).says("cannot read ~/.tool/auth.json");
    project.env("TOOL_KEY", KEY).run("paid").exits(0).says("cannot read ~/.tool/auth.json");
}

#[test]
fn the_keychain_stands_in_for_a_missing_file() {
    let project = logged_in(Project::new());
    let (security, item) = (project.scratch("bin/security"), project.scratch("item"));
    fs::rename(project.home.join(AUTH), &item).unwrap();
    let script = format!(
        "#!/bin/sh\n[ \"$*\" = 'find-generic-password -s Tool -w' ] || exit 44\ncat {}\n",
        item.display()
    );
    write(&security, script);
    fs::set_permissions(&security, Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.scratch("bin").display(), std::env::var("PATH").unwrap());
    let project = project.env("PATH", &path);
    project.recipe("paid", "auth: [tool]\nrun: cat ~/.tool/auth.json");
    for flags in ["", "--refresh write-back"] {
        let log = project.run(&format!("paid {flags}")).exits(0).log("paid");
        assert!(log.starts_with(r#"{"access":"***","refresh":"withheld-by-ocdock","#), "{log}");
    }
    fs::remove_file(item).unwrap();
    project.run("paid").exits(4).says("cannot read `Tool` from the keychain");
}

#[test]
fn a_profile_lends_only_the_variables_that_a_job_names() {
    let project = logged_in(Project::new());
    project.pack_file("pack.yaml", format!("image: {}\nprofile: ~/.profile", crate::harness::IMAGE));
    let profile = "echo >> ~/sourced; export TOOL_KEY=from-profile OTHER_KEY=loses READ=yes UNREAD=no";
    project.home_file(".profile", profile).recipe("free", "run: echo ran").recipe(
        "paid",
        r#"
        matrix: { n: [1, 2] }
        auth: [tool, other]
        pass_env: [READ]
        run: test "$TOOL_KEY $OTHER_KEY $READ ${UNREAD-unset}" = "from-profile another-made-up-key yes unset""#,
    );
    project.run("free").exits(0);
    project.run("paid --mock").exits(1);
    assert!(!project.home.join("sourced").exists());
    project.run("paid").exits(0);
    assert_eq!(fs::read_to_string(project.home.join("sourced")).unwrap(), "\n");
}

#[test]
fn mock_hands_over_nothing_real() {
    let project = logged_in(Project::new()).env("TOOL_KEY", KEY);
    project.recipe("paid", "auth: [tool]\nrun: test ! -e ~/.tool && test $TOOL_KEY = made-up-key-for-tool");
    let run = project.run(&format!("paid --mock -- {KEY}")).exits(0);
    assert_eq!(run.events("run-started")[0]["args"][0], "***");
}

#[test]
fn a_login_caps_its_jobs() {
    let project = Project::new().env("ONE_KEY", KEY);
    project.login("one", "env: [ONE_KEY]\nmax_jobs: 1");
    let alone = "cache: { shared: /shared }\nrun: mkdir /shared/turn; sleep 1; rmdir /shared/turn";
    project.recipe("paid", &format!("matrix: {{ n: [1, 2, 3] }}\nauth: [one]\n{alone}"));
    project.run("paid -j 3").exits(0);
}

#[test]
fn a_cache_cannot_keep_a_login() {
    let project = logged_in(Project::new());
    project.recipe("paid", "auth: [tool]\ncache: { all: ~/.tool }\nrun: echo ran");
    project.run("paid").exits(1).says("would keep the login file ~/.tool/auth.json");
}

#[test]
fn plan_names_files_and_variables_but_no_value() {
    let project = logged_in(Project::new()).env("TOOL_KEY", KEY);
    project.recipe("paid", "auth: [tool]\nrun: echo ran");
    let text = project.run("plan paid").exits(0).says(AUTH).says("TOOL_KEY").stdout();
    let json = project.run("plan paid --json").exits(0).stdout();
    for hidden in [KEY, ACCESS, REFRESH, "OTHER_KEY"] {
        assert!(!text.contains(hidden) && !json.contains(hidden), "{hidden}");
    }
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["jobs"][0]["withheld"], json!([AUTH]));
}

#[test]
fn secrets_are_masked_in_every_output() {
    let project = logged_in(Project::new()).env("TOOL_KEY", KEY).env("RUST_LOG", "trace");
    project.recipe(
        "loud",
        r#"
        auth: [tool]
        pass_env: [OTHER_KEY]
        artifacts: [out]
        output: { note: [whole] }
        services: { side: { auth: [tool], run: 'echo $TOOL_KEY up; sleep 600', ready: { log: up } } }
        run: |
          echo "whole $TOOL_KEY $OTHER_KEY"
          echo "$TOOL_KEY" | cut -c-9 | tr -d '\n'; sleep 1; echo "$TOOL_KEY" | cut -c10-
          echo "$TOOL_KEY" | sed 's|/|%2F|; s|+|%2B|'
          echo "$TOOL_KEY" | sed 's|/|\\/|'
          printf '%050d%s' 0 "$TOOL_KEY" | base64 | tee wrapped
          test "$(wc -l < wrapped)" = 2
          mkdir out; cp ~/.tool/auth.json out; echo "$TOOL_KEY" > out/$OTHER_KEY
          cat ~/.tool/auth.json
          exit 3"#,
    );
    let run = project.run("loud --verbose --json").exits(1);
    let log = run.log("loud");
    let lines: Vec<_> = log.lines().collect();
    assert_eq!(lines[..4], ["whole *** ***", "***", "***", "***"]);
    assert!(
        lines[4].ends_with("***") && lines[5].ends_with(r#""model":"large-model","paid":true}"#),
        "{log}"
    );
    assert!(run.read("artifacts/loud/out/auth.json").contains(r#""access":"***""#));
    for secret in [KEY, ACCESS, REFRESH, "another-made-up-key", "0123456789"] {
        assert_nowhere(secret, &project, &run);
    }
}

#[test]
fn the_engine_and_the_process_list_show_no_secret() {
    let key = format!("key-of-process-{}", std::process::id());
    let project = logged_in(Project::new()).env("TOOL_KEY", &key);
    project.image("own", "RUN env > /built-with");
    project.recipe("idle", "image: own\nauth: [tool]\nrun: echo \"$TOOL_KEY is set\"; sleep 600");
    let run = project.spawn("idle");
    wait_for_line(&run, "*** is set");
    let container = run.running().remove(0);
    let image = docker(&format!("inspect -f {{{{.Image}}}} {container}"));
    let saved = project.scratch("image.tar");
    let unstarted = docker(&format!("create {image} true"));
    docker(&format!("export -o {} {unstarted}", saved.display()));
    docker(&format!("rm {unstarted}"));
    let processes = project.isolated("ps").args(["axww", "-o", "args"]).output().unwrap().stdout;
    let views = [
        docker(&format!("inspect {container} {image}")),
        docker(&format!("history --no-trunc {image}")),
        String::from_utf8_lossy(&processes).into_owned(),
        String::from_utf8_lossy(&fs::read(saved).unwrap()).into_owned(),
    ];
    assert!(views[2].contains("idle") && views[3].contains("A project to test"));
    for (number, view) in views.iter().enumerate() {
        assert!(!view.contains(&key) && !view.contains(ACCESS), "view {number} holds a secret");
    }
    assert_eq!(docker(&format!("inspect -f {{{{.HostConfig.LogConfig.Type}}}} {container}")), "none");
    run.signal(Signal::INT);
    run.exits(130).left_nothing();
}

#[test]
fn after_a_kill_the_container_wipes_its_copy_and_the_next_start_the_snapshot() {
    let project = logged_in(Project::new());
    project
        .recipe("idle", "user: app\nauth: [tool]\nrun: echo started; sleep 600")
        .recipe("next", "run: echo ran");
    let run = project.spawn("idle");
    wait_for_line(&run, "started");
    let snapshot = files_holding(&project.state(), ACCESS).remove(0);
    assert!(snapshot.ancestors().any(|folder| folder.starts_with(project.state())
        && folder.is_dir()
        && folder.metadata().unwrap().mode() & 0o077 == 0));
    let changes = || docker(&format!("diff {}", labelled("ps -a", &format!("ocdock.run={}", run.id()))[0]));
    assert!(changes().contains("/home/app/.tool/auth.json"));

    run.signal(Signal::KILL);
    run.wait_until("the container has ended", |run| run.running().is_empty());
    assert!(!changes().contains("auth.json"));
    project.run("next").exits(0);
    run.left_nothing();
    assert_nowhere(ACCESS, &project, &run);
}

#[test]
fn a_key_is_masked_under_any_name_and_kept_out_of_images() {
    let project = logged_in(Project::new()).env("TOOL_KEY", KEY);
    project
        .recipe("renamed", "env: { ALIAS: '${{ env.TOOL_KEY }}' }\nrun: echo $ALIAS $1; test $ALIAS != $1");
    let run = project.run(&format!("renamed -- {KEY}")).exits(1);
    assert_eq!(run.log("renamed"), "*** ***\n");
    assert_eq!(files_holding(&run.folder(), KEY), [] as [&Path; 0]);
    project.run("rerun").exits(1);
    assert_eq!(project.run("shell renamed -- sh -c 'echo $ALIAS'").exits(0).stdout(), "***\n");

    project
        .image("app", "ARG AUTH")
        .pack_file("images/app/image.yaml", "args: { AUTH: 'Bearer ${{ env.TOOL_KEY }}' }");
    project
        .recipe("built", "image: app\nrun: 'true'")
        .run("built")
        .exits(2)
        .says("AUTH holds a login's secret");
}
