//! A throwaway project to run ocdock in.
//!
//! ```ignore
//! let project = Project::new();
//! project.file("greeting", "hello").recipe("greet", "run: cat greeting");
//! let run = project.run("greet").exits(0);
//! assert_eq!(run.job("greet")["verdict"], "passed");
//! assert!(run.log("greet").contains("hello"));
//! run.left_nothing();
//! ```

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use crate::kubernetes;

/// Busybox, with the users `root` and `app` (1000). The default image of a project's pack.
pub const IMAGE: &str = "ocdock-test/busybox:1";

/// [`IMAGE`] with an engine and its client, in place of the official image for `docker: true`.
pub const ENGINE_IMAGE: &str = "ocdock-test/engine:1";

const RUN_NO_JOBS: &str = "build check clean history init list logs plan report trust";

/// Only ends a test that hangs: no test measures time.
const PATIENCE: Duration = Duration::from_secs(180);

/// A home, a git checkout and a pack. What ocdock cached for that home goes when it is dropped.
pub struct Project {
    pub home: PathBuf,
    pub checkout: PathBuf,
    pub pack: PathBuf,
    /// The flags for each command that runs jobs. Under `scripts/cluster` they make it use the cluster.
    pub run_flags: Vec<String>,
    env: Vec<(String, String)>,
    root: TempDir,
}

impl Project {
    /// The pack lies outside the checkout and is passed by `--pack`, so it is trusted.
    pub fn new() -> Self {
        Self::with_pack_at("pack")
    }

    /// The pack is the checkout's `.ocdock/`, which ocdock has to find and does not trust.
    pub fn with_own_pack() -> Self {
        Self::with_pack_at("checkout/.ocdock")
    }

    fn with_pack_at(pack: &str) -> Self {
        require_engine();
        let root = tempfile::Builder::new().prefix("ocdock-e2e-").tempdir().unwrap();
        let path = root.path().canonicalize().unwrap();
        let (home, checkout, pack) = (path.join("home"), path.join("checkout"), path.join(pack));
        fs::create_dir(&home).unwrap();
        fs::create_dir_all(pack.join("recipes")).unwrap();
        let project = Self { home, checkout, pack, run_flags: kubernetes::flags(), env: Vec::new(), root };
        project.pack_file("pack.yaml", format!("image: {IMAGE}\n")).file("README", "A project to test.\n");
        project.git("init -q -b main");
        project.commit();
        project
    }

    /// Sets a variable for every later call of ocdock.
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// A path beside the home and the checkout, for `--out` and the like.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.home.with_file_name(name)
    }

    pub fn file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        write(&self.checkout.join(path), content);
        self
    }

    pub fn home_file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        write(&self.home.join(path), content);
        self
    }

    pub fn pack_file(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        write(&self.pack.join(path), content);
        self
    }

    /// Here and below, the text may be indented as a whole.
    pub fn recipe(&self, name: &str, yaml: &str) -> &Self {
        self.pack_file(&format!("recipes/{name}.yaml"), unindent(yaml))
    }

    pub fn login(&self, name: &str, yaml: &str) -> &Self {
        self.pack_file(&format!("auth-mounts/{name}.yaml"), unindent(yaml))
    }

    /// An image of `steps` on top of [`IMAGE`]. It is this project's own, so no other test has built it.
    pub fn image(&self, name: &str, steps: &str) -> &Self {
        let project = self.root.path().file_name().unwrap().display();
        let dockerfile = format!("FROM {IMAGE}\nENV TEST_PROJECT={project}\n{}", unindent(steps));
        self.pack_file(&format!("images/{name}/Dockerfile"), dockerfile)
    }

    #[track_caller]
    pub fn git(&self, args: &str) -> String {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        stdout_of(self.isolated("git").args(identity).args(words(args)))
    }

    /// Commits everything, and returns the commit.
    pub fn commit(&self) -> String {
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
        self.git("rev-parse HEAD")
    }

    /// `program` in the checkout, with nothing of this machine's environment but the way to the engine.
    pub fn isolated(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.checkout).env_clear().env("HOME", &self.home).stdin(Stdio::null());
        command.envs(env::vars_os().filter(|(name, _)| name == "PATH" || name == "DOCKER_HOST"));
        command.envs(kubernetes::variables());
        command.env("OCDOCK_HELPER_IMAGE", IMAGE).env("OCDOCK_ENGINE_IMAGE", ENGINE_IMAGE);
        command
    }

    /// ocdock with `args`, split as a shell would. Adjust it, then hand it to [`Self::start`].
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.isolated(env!("CARGO_BIN_EXE_ocdock"));
        if !self.pack.starts_with(&self.checkout) {
            command.arg("--pack").arg(&self.pack);
        }
        if !words(args).first().is_some_and(|name| RUN_NO_JOBS.split(' ').any(|other| other == name)) {
            command.args(&self.run_flags);
        }
        command.args(words(args)).envs(self.env.iter().cloned());
        // The tests themselves may run under `nohup`, or in the background of a script, and so ignore these.
        for signal in [libc::SIGHUP, libc::SIGINT] {
            on_signal(&mut command, signal, libc::SIG_DFL);
        }
        command
    }

    /// Runs ocdock to its end.
    #[track_caller]
    pub fn run(&self, args: &str) -> Run {
        self.spawn(args).wait()
    }

    pub fn spawn(&self, args: &str) -> Run {
        self.start(&mut self.command(args))
    }

    pub fn start(&self, command: &mut Command) -> Run {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(&self.root).unwrap());
        let runs = self.state().join("runs");
        let earlier = entries(&runs);
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Run { child: command.spawn().unwrap(), code: None, stdout, stderr, runs, earlier }
    }

    /// The label of all that ocdock makes for this home, once it has run.
    pub fn owner_label(&self) -> String {
        let files = fs::read_dir(self.state().join("owners")).unwrap().map(|entry| entry.unwrap().path());
        format!("ocdock.owner={}", text(&files.max().unwrap()).trim())
    }

    /// ocdock's state folder in this home.
    pub fn state(&self) -> PathBuf {
        let base = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/state" };
        self.home.join(base).join("ocdock")
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        if self.state().exists() {
            let mut clean = self.isolated(env!("CARGO_BIN_EXE_ocdock"));
            let _ = clean.current_dir(&self.home).args(["clean", "--all"]).output();
        }
    }
}

/// One call of ocdock, running or ended. Displays as its output.
pub struct Run {
    child: Child,
    code: Option<i32>,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    runs: PathBuf,
    earlier: BTreeSet<PathBuf>,
}

impl Run {
    #[track_caller]
    pub fn wait(mut self) -> Self {
        let ended = holds_in_time(|| self.child.try_wait().unwrap().is_some());
        assert!(ended, "ocdock does not end\n{self}");
        self.code = self.child.wait().unwrap().code();
        self
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// `None` until it has been waited for, and if a signal ended it.
    pub fn code(&self) -> Option<i32> {
        self.code
    }

    /// Waits for the end and checks the exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let run = self.wait();
        assert_eq!(run.code, Some(code), "wrong exit code\n{run}");
        run
    }

    /// Checks that stdout or stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout().contains(text) || self.stderr().contains(text), "{text:?} is not said\n{self}");
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The most memory that it has had so far.
    #[cfg(target_os = "linux")]
    pub fn peak_kilobytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Like [`wait_until`], but shows ocdock's output if it never comes true.
    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&Self) -> bool) {
        assert!(holds_in_time(|| condition(self)), "gave up waiting until {what}\n{self}");
    }

    pub fn stdout(&self) -> String {
        text(self.stdout.path())
    }

    pub fn stderr(&self) -> String {
        text(self.stderr.path())
    }

    /// The run's folder in the state folder, once there is one. Of runs that start at the same
    /// moment, each is sure of its own only after it has named it in its output.
    #[track_caller]
    pub fn folder(&self) -> PathBuf {
        let candidates = || &entries(&self.runs) - &self.earlier;
        self.wait_until("the run has a folder", |run| run.code.is_some() || !candidates().is_empty());
        let output = self.to_string();
        let unnamed = |folder: &PathBuf| !output.contains(folder.file_name().unwrap().to_str().unwrap());
        let folder = candidates().into_iter().min_by_key(unnamed);
        folder.unwrap_or_else(|| panic!("ocdock started no run\n{self}"))
    }

    #[track_caller]
    pub fn id(&self) -> String {
        self.folder().file_name().unwrap().to_str().unwrap().into()
    }

    /// A file in the run's folder.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        let file = self.folder().join(path);
        assert!(file.exists(), "the run has no {path}\n{self}");
        text(&file)
    }

    #[track_caller]
    pub fn summary(&self) -> Value {
        serde_json::from_str(&self.read("summary.json")).unwrap()
    }

    /// The job's entry in the summary.
    #[track_caller]
    pub fn job(&self, id: &str) -> Value {
        let summary = self.summary();
        let job = summary["jobs"].as_array().unwrap().iter().find(|job| job["id"] == id);
        job.unwrap_or_else(|| panic!("no job {id} in {summary:#}")).clone()
    }

    #[track_caller]
    pub fn log(&self, id: &str) -> String {
        let job = self.job(id);
        self.read(job["log"].as_str().unwrap_or_else(|| panic!("no log in {job:#}")))
    }

    /// The last lines that the job's result keeps as evidence.
    #[track_caller]
    pub fn tail(&self, id: &str) -> Value {
        self.events("job-finished").iter().find(|event| event["id"] == id).unwrap()["tail"].clone()
    }

    /// The events of one kind, such as `job-started`, that have been written so far.
    pub fn events(&self, kind: &str) -> Vec<Value> {
        let lines = fs::read_to_string(self.folder().join("events.jsonl")).unwrap_or_default();
        let whole = lines.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let events = whole.map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["event"] == kind).collect()
    }

    /// The ids of the run's containers and pods that are running.
    pub fn running(&self) -> Vec<String> {
        let label = format!("ocdock.run={}", self.id());
        [labelled("ps", &label), kubernetes::labelled("pods --field-selector status.phase=Running", &label)]
            .concat()
    }

    /// The ids of the run's containers and networks, running or not, and its objects in the cluster.
    pub fn leftovers(&self) -> Vec<String> {
        let label = format!("ocdock.run={}", self.id());
        let in_cluster = kubernetes::labelled("pods,jobs,networkpolicies", &label);
        [labelled("ps -a", &label), labelled("network ls", &label), in_cluster].concat()
    }

    #[track_caller]
    pub fn left_nothing(&self) {
        assert_eq!(self.leftovers(), [""; 0], "left on the engine\n{self}");
    }

    /// For a run that was killed, after the next start. A cluster needs none, but takes up to a minute.
    #[track_caller]
    pub fn is_swept(&self) {
        let label = format!("ocdock.run={}", self.id());
        if !kubernetes::labelled("jobs", &label).is_empty() {
            self.wait_until("the cluster has removed all", |run| {
                thread::sleep(Duration::from_secs(3));
                run.leftovers().is_empty()
            });
        }
        self.left_nothing();
    }
}

impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "--- stdout\n{}--- stderr\n{}", self.stdout(), self.stderr())
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn on_signal(command: &mut Command, signal: libc::c_int, action: libc::sighandler_t) {
    let set = move || {
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { libc::signal(signal, action) };
        Ok(())
    };
    // SAFETY: the closure does nothing else.
    unsafe { command.pre_exec(set) };
}

/// What the `docker` client prints for `args`; it must succeed.
#[track_caller]
pub fn docker(args: &str) -> String {
    stdout_of(Command::new("docker").args(words(args)))
}

/// The ids that `list` (`ps -a`, `images`, `volume ls`…) finds with `label`.
#[track_caller]
pub fn labelled(list: &str, label: &str) -> Vec<String> {
    docker(&format!("{list} -q --filter label={label}")).lines().map(String::from).collect()
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "gave up waiting until {what}");
}

/// Writes a file, and the folders above it.
pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(50));
    }
    true
}

fn require_engine() {
    static CHECKED: Once = Once::new();
    // Forced, so that every test fails with the advice rather than with a poisoned lock.
    CHECKED.call_once_force(|_| {
        let found = Command::new("docker").args(["image", "inspect", IMAGE]).output();
        assert!(
            found.is_ok_and(|output| output.status.success()),
            "these tests need a Docker engine that has {IMAGE}: \
             run `make test`, or `scripts/with-engine cargo test`"
        );
    });
}

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}

pub fn words(args: &str) -> Vec<String> {
    shell_words::split(args).unwrap()
}

fn text(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_dir() && !path.is_symlink()).collect()
}

fn unindent(text: &str) -> String {
    let indents = text.lines().filter_map(|line| line.find(|c| c != ' '));
    let indent = indents.min().unwrap_or(0);
    let lines = text.trim_start_matches('\n').lines();
    lines.map(|line| format!("{}\n", line.get(indent..).unwrap_or(""))).collect()
}
