//! A second real engine that cannot see ocdock's files, over TLS and over ssh.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{env, fs};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::copy_back::a_shell_copies_back;
use crate::harness::{IMAGE, Project, Run, docker, wait_until};
use crate::ports::{a_job_reaches_the_host, a_shell_forwards};
use crate::shards::{merge, varied_recipes, verdicts};

const SECRET: &str = "made-up-token-6f1d2c";

/// What `scripts/remote-engine` serves. It goes with the script's stdin.
pub struct Remote {
    script: Child,
    answers: BufReader<ChildStdout>,
    keys: TempDir,
    pub socket: String,
    tcp: String,
    ssh: String,
}

impl Remote {
    pub fn start() -> Self {
        let keys = tempfile::tempdir().unwrap();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/remote-engine"));
        command.arg("serve").arg(keys.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut script = command.spawn().unwrap();
        let mut line = String::new();
        let mut answers = BufReader::new(script.stdout.take().unwrap());
        answers.read_line(&mut line).unwrap();
        let mut hosts = line.split_whitespace().map(String::from);
        let [socket, tcp, ssh] = [(); 3].map(|()| hosts.next().unwrap_or_default());
        let remote = Self { script, answers, keys, socket, tcp, ssh };
        assert!(!remote.ssh.is_empty(), "scripts/remote-engine did not start; it says why on stderr");
        remote
    }

    /// `stop` or `start`.
    pub fn tell(&mut self, command: &str) {
        writeln!(self.script.stdin.as_mut().unwrap(), "{command}").unwrap();
        assert_eq!((&mut self.answers).lines().next().unwrap().unwrap(), "done");
    }

    fn key(&self, name: &str) -> PathBuf {
        self.keys.path().join(name)
    }

    pub fn docker(&self, args: &str) -> String {
        docker(&format!("--host {} {args}", self.socket))
    }

    fn over_tls(&self, project: Project) -> Project {
        let project = project.env("DOCKER_CERT_PATH", self.key("tls").to_str().unwrap());
        project.env("DOCKER_HOST", &self.tcp).env("DOCKER_TLS_VERIFY", "1")
    }

    fn over_ssh(&self, project: Project) -> Project {
        let path = format!("{}:{}", self.key("bin").display(), env::var("PATH").unwrap());
        project.env("DOCKER_HOST", &self.ssh).env("PATH", &path)
    }

    /// Makes the docker context `far` in the project's home.
    fn add_context(&self, project: &Project) {
        let [ca, cert, key] = ["ca", "cert", "key"].map(|name| self.key(&format!("tls/{name}.pem")));
        let endpoint =
            format!("host={},ca={},cert={},key={}", self.tcp, ca.display(), cert.display(), key.display());
        let created =
            project.isolated("docker").args(["context", "create", "far", "--docker", &endpoint]).output();
        assert!(created.unwrap().status.success());
    }

    /// The `ssh` processes that use this engine's key.
    fn ssh_clients(&self) -> usize {
        let commands =
            fs::read_dir("/proc").unwrap().flatten().map(|entry| fs::read(entry.path().join("cmdline")));
        let key = self.key("ssh-key").display().to_string();
        commands.flatten().filter(|command| String::from_utf8_lossy(command).contains(&key)).count()
    }

    /// A build, the checkout, a pack file, a login, a service and an artifact all cross over.
    #[track_caller]
    fn runs_everything(&self, project: &Project, flags: &str) -> Run {
        project.image("app", "RUN echo built >/built").pack_file("helper.txt", "helper\n");
        project.login("cloud", "files: [.cloud/token]").home_file(".cloud/token", SECRET);
        project.recipe(
            "everything",
            "
            image: app
            user: app
            auth: [cloud]
            files: [helper.txt]
            artifacts: [gathered]
            services: { db: { image: app, run: httpd -f -p 8080, ready: { tcp: 8080 } } }
            run: |
              cat /built README /ocdock/helper.txt >gathered
              rev ~/.cloud/token >>gathered
              cat ~/.cloud/token
            ",
        );
        let run = project.run(&format!("everything {flags}")).exits(0);
        let gathered = run.read(run.job("everything")["artifacts"][0].as_str().unwrap());
        let reversed: String = SECRET.chars().rev().collect();
        assert_eq!(gathered.trim_end(), format!("built\nA project to test.\nhelper\n{reversed}"));
        assert!(!run.log("everything").contains(SECRET));
        self.docker(&format!("image inspect {}", run.summary()["images"][0]["id"]));
        assert_eq!(
            self.docker("ps --all --quiet") + &self.docker("network ls --quiet --filter type=custom"),
            ""
        );
        run
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        // Waiting closes its stdin first.
        let _ = self.script.wait();
    }
}

#[test]
fn an_engine_behind_tls() {
    let remote = Remote::start();
    let project = remote.over_tls(Project::new());
    let seen = format!("run --rm --network none -v {}:/seen {IMAGE} ls -A /seen", project.checkout.display());
    assert_eq!(remote.docker(&seen), "", "the second engine must not see the checkout");

    remote.runs_everything(&project, "");
    let again = remote.runs_everything(&project, "").summary();
    assert_eq!((&again["stage"]["bytes_sent"], &again["images"][0]["built"]), (&0.into(), &false.into()));

    let by_context = Project::new();
    remote.add_context(&by_context);
    remote.runs_everything(&by_context, "--context far");

    // As with an engine in a VM: the socket is local, and the files are not.
    remote.runs_everything(&Project::new().env("DOCKER_HOST", &remote.socket), "");

    fs::copy(remote.key("tls/cert.pem"), remote.key("tls/ca.pem")).unwrap();
    project.run("everything").exits(3).says("certificate");
    fs::remove_file(remote.key("tls/key.pem")).unwrap();
    project.run("everything").exits(3).says("key.pem");
}

#[test]
fn an_engine_behind_ssh() {
    let remote = Remote::start();
    let project = remote.over_ssh(Project::new());
    remote.runs_everything(&project, "");

    // More at once than the ten unfinished logins that sshd allows.
    project.recipe("quick", "run: cat README").run("quick --repeat 16 -j 16").exits(0);

    project.recipe("slow", "run: sleep 600");
    let run = project.spawn("slow");
    run.wait_until("the job runs", |_| {
        remote
            .docker("ps --quiet")
            .lines()
            .any(|id| remote.docker(&format!("top {id}")).contains("sleep 600"))
    });
    run.signal(Signal::KILL);
    wait_until("the job has ended", || remote.docker("ps --quiet").is_empty());
    wait_until("no ssh is left", || remote.ssh_clients() == 0);

    fs::write(remote.key("known_hosts"), "").unwrap();
    project.run("quick").exits(3).says("Host key verification failed");
}

#[test]
fn ports_and_files_cross_to_the_host_through_the_engine() {
    let remote = Remote::start();
    for project in [remote.over_tls(Project::new()), remote.over_ssh(Project::new())] {
        a_shell_forwards(&project);
        a_job_reaches_the_host(&project);
        a_shell_copies_back(&project);
        assert_eq!(
            remote.docker("ps --all --quiet") + &remote.docker("network ls --quiet --filter type=custom"),
            ""
        );
    }
}

#[test]
fn three_shards_on_two_engines_give_the_verdicts_of_one_run() {
    let remote = Remote::start();
    let project = Project::new();
    remote.add_context(&project);
    varied_recipes(&project);
    let whole = project.run("all --mock").exits(1).summary();
    for (index, flags) in [("1", "--context far"), ("2", ""), ("3", "--context far")] {
        let out = project.scratch(index);
        project.run(&format!("all --mock --shard {index}/3 {flags} --out {}", out.display()));
    }
    let merged = merge(&project, &["1", "2", "3"]).exits(1).stdout();
    assert_eq!(verdicts(&serde_json::from_str(&merged).unwrap()), verdicts(&whole));
}
