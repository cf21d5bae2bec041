//! Stops ocdock at random moments, over and over. `make soak` runs 200 rounds.
//!
//! Each round edits the checkout, stops one scenario, and checks the five promises with one small job.
//! `OCDOCK_SOAK_NESTED=1` adds `docker: true`, for an engine that can run it.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;

use crate::harness::{ENGINE_IMAGE, IMAGE, Project, Run, labelled, wait_until};
use crate::ports::{echo, host_port, serve};

const SECRET: &str = "made-up-soak-token";
/// The files that `--copy-back` writes, and their size.
const COPIED: ([&str; 2], usize) = (["out/a", "out/b"], 200_000);
const STOPS: [&[Signal]; 8] = [
    &[Signal::KILL],
    &[Signal::KILL],
    &[Signal::KILL],
    &[Signal::KILL],
    &[Signal::INT],
    &[Signal::INT, Signal::INT],
    &[Signal::TERM],
    &[Signal::HUP],
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Scenario {
    Terminal,
    Served,
    Entrypoint,
    OneShot,
    NoShell,
    Setup,
    HostPort,
    ShellPort,
    CopyBack,
    ShellCopyBack,
    Build,
    Nested,
}
use Scenario::*;

/// How many of a hundred rounds each takes. The costly ones are rare.
const SHARES: [(Scenario, usize); 12] = [
    (Terminal, 14),
    (Served, 6),
    (Entrypoint, 8),
    (OneShot, 6),
    (NoShell, 6),
    (Setup, 8),
    (HostPort, 11),
    (ShellPort, 10),
    (CopyBack, 18),
    (ShellCopyBack, 8),
    (Build, 3),
    (Nested, 2),
];

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

/// A project, and what its checkout and caches should hold.
struct Soak {
    project: Project,
    echo_port: u16,
    edits: u64,
    /// The edit at which the image `app` last changed.
    version: u64,
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// What the setup made up when it ran for its present input.
    setup_stamp: Option<String>,
}

impl Soak {
    fn new() -> Self {
        let (project, echo_port) = (Project::new(), serve(echo));
        project.login("tool", "files: [.tool/token]").home_file(".tool/token", SECRET);
        project.image("db", "HEALTHCHECK CMD test -e /tmp/up\nENTRYPOINT [\"sh\", \"-c\"]");
        let bare = format!(
            "FROM {IMAGE} AS full\nFROM scratch\nCOPY --from=full /bin/busybox /httpd\nENTRYPOINT [\"/httpd\", \"-f\"]"
        );
        project.pack_file("images/bare/Dockerfile", bare);

        // Each job prints its login, and writes files that must stay in its container.
        let job = |name: &str, keys: &str, script: &str| {
            let script = format!("cat ~/.tool/token; {script}; echo job | tee stray >edited");
            project.recipe(name, &format!("user: app\nauth: [tool]\n{keys}\nrun: {script}"));
        };
        let service = |keys: &str| format!("services: {{ db: {{ {keys} }} }}");
        let setup = "setup: { inputs: [lock], run: cat lock /proc/sys/kernel/random/uuid >/tmp/installed }";
        let listening = "run: nc -ll -p 80 -e tee /tmp/heard, ready: { tcp: 80 }";
        let nested = format!("image: {ENGINE_IMAGE}\ndocker: {{ images: ['{IMAGE}'] }}");
        let rewrite = format!("for name in out/*; do yes $(cat edited) | head -c {} >$name; done", COPIED.1);
        job("terminal", "tty: true\nartifacts: [edited]", "true");
        job("served", &service(listening), "echo up | nc db 80 | grep up");
        job(
            "entrypoint",
            &service("image: db, args: ['httpd; touch /tmp/up; exec sleep 1000']"),
            "echo | nc db 80",
        );
        job("one-shot", &service("run: 'true', ready: { exit: 0 }"), "true");
        job("no-shell", &service("image: bare, ready: { tcp: 80 }"), "echo | nc db 80");
        job("setup", setup, "grep -x $(cat lock) /tmp/installed");
        job("host-port", "", &format!("echo up | nc host.docker.internal {echo_port} | grep up"));
        job("copy-back", "", &rewrite);
        job("built", "image: app", "true");
        job("nested", &nested, &format!("docker run --network none {IMAGE} true"));

        let shows = "user: app\nrun: cat edited; cat files/* | wc -c; head -qn 1 out/*";
        project.recipe("verify", shows);
        project.recipe("verify-build", &format!("image: app\n{shows}; cat /version"));
        project.recipe("verify-setup", &format!("{setup}\n{shows}; cat /tmp/installed"));
        let files = files_in(&project.checkout);
        let mut soak = Self { project, echo_port, edits: 0, version: 0, files, setup_stamp: None };
        for path in COPIED.0.into_iter().chain(["lock"]) {
            soak.write(path, "0\n".into());
        }
        soak
    }

    fn write(&mut self, path: &str, content: Vec<u8>) {
        self.project.file(path, &content);
        self.files.insert(self.project.checkout.join(path), content);
    }

    fn first_line(&self, path: &str) -> String {
        let content = String::from_utf8_lossy(&self.files[&self.project.checkout.join(path)]);
        format!("{}\n", content.lines().next().unwrap())
    }

    fn edit(&mut self, scenario: Scenario) {
        self.edits += 1;
        let edit = self.edits;
        self.write("edited", format!("{edit}\n").into());
        self.write(&format!("files/{}", edit % 8), vec![b'x'; 100_000 + edit as usize]);
        if scenario == Build {
            self.version = edit;
            self.project.image("app", &format!("RUN echo {edit} > /version"));
        } else if scenario == Setup && !edit.is_multiple_of(4) {
            self.write("lock", format!("{edit}\n").into());
            self.setup_stamp = None;
        }
    }

    fn arguments(&self, scenario: Scenario) -> String {
        match scenario {
            Terminal => "terminal",
            Served => "served",
            Entrypoint => "entrypoint",
            OneShot => "one-shot",
            NoShell => "no-shell",
            Setup => "setup",
            HostPort => return format!("host-port --host-port {}", self.echo_port),
            ShellPort => {
                "shell served --service db -p 0:db:80 -- sh -c 'until [ -s /tmp/heard ]; do sleep 0.1; done'"
            }
            CopyBack => "copy-back --copy-back out",
            ShellCopyBack => "shell copy-back --copy-back out -- /ocdock/job",
            Build => "built",
            Nested => "nested --allow-privileged",
        }
        .to_owned()
    }

    /// Sends `signals` after `delay`, unless it has ended. Says whether it did.
    fn run(&self, scenario: Scenario, delay: Duration, signals: &[Signal]) -> (Run, bool) {
        let (mut run, started, mut client) =
            (self.project.spawn(&self.arguments(scenario)), Instant::now(), None);
        while started.elapsed() < delay && !run.has_ended() {
            if scenario == ShellPort && client.is_none() {
                client =
                    host_port(&run, "db:80").and_then(|port| TcpStream::connect(("127.0.0.1", port)).ok());
                client.iter_mut().for_each(|client| _ = client.write_all(b"hello\n"));
            }
            thread::sleep(delay.saturating_sub(started.elapsed()).min(Duration::from_millis(20)));
        }
        let mut was_stopped = false;
        for &signal in signals {
            if !run.has_ended() {
                run.signal(signal);
                was_stopped = true;
                thread::sleep(Duration::from_millis(20));
            }
        }
        let run = run.wait();
        let is_explained = was_stopped && matches!(run.code(), None | Some(129 | 130 | 143));
        assert!(is_explained || run.code() == Some(0), "it ended with {:?}\n{run}", run.code());
        assert!(!run.to_string().contains(SECRET), "{run}");
        (run, was_stopped)
    }

    fn verify(&mut self, scenario: Scenario, stopped: &Run) {
        // A file that is copied back is the old one or the new one, whole.
        for path in COPIED.0.iter().filter(|_| matches!(scenario, CopyBack | ShellCopyBack)) {
            let (path, line) = (self.project.checkout.join(path), format!("{}\n", self.edits));
            let new: Vec<_> = line.bytes().cycle().take(COPIED.1).collect();
            if stopped.code() == Some(0) || fs::read(&path).unwrap() == new {
                self.files.insert(path, new);
            }
        }
        let recipe = match scenario {
            Build => "verify-build",
            Setup => "verify-setup",
            _ => "verify",
        };
        let run = self.project.run(recipe).exits(0);
        let log = run.log(recipe);

        let folder = self.project.checkout.join("files");
        let bytes: usize =
            self.files.iter().filter(|it| it.0.starts_with(&folder)).map(|it| it.1.len()).sum();
        let mut expected =
            format!("{}\n{bytes}\n{}", self.edits, COPIED.0.map(|it| self.first_line(it)).concat());
        if scenario == Build {
            expected += &format!("{}\n", self.version);
            assert!(stopped.code() != Some(0) || run.summary()["images"][0]["built"] == false, "built twice");
        } else if scenario == Setup {
            expected += &self.first_line("lock");
            expected += self.setup_stamp.get_or_insert_with(|| format!("{}\n", log.lines().last().unwrap()));
        }
        assert_eq!(log, expected, "a cache lies, or a setup ran twice\n{stopped}");
        let found = files_in(&self.project.checkout);
        let wrong =
            found.keys().chain(self.files.keys()).find(|path| found.get(*path) != self.files.get(*path));
        assert_eq!(wrong, None, "the checkout was written\n{stopped}");

        let owner = self.project.owner_label();
        let half_made = "images --filter dangling=true --filter label=ocdock.kind=stage";
        let mut left = ["ps -a", "network ls", half_made].map(|list| labelled(list, &owner)).concat();
        if scenario == Nested {
            left.extend(
                labelled("volume ls", &owner).into_iter().filter(|name| !name.starts_with("ocdock-")),
            );
        }
        assert_eq!(left, [""; 0], "left on the engine\n{stopped}\n{run}");
        for folder in ["live", "locks"] {
            assert_eq!(
                fs::read_dir(self.project.state().join(folder)).unwrap().count(),
                0,
                "left in {folder}"
            );
        }
    }

    fn keeps_no_secret(&self) {
        let holders = self.project.isolated("grep").args(["-rl", SECRET]).arg(self.project.state()).output();
        assert_eq!(String::from_utf8_lossy(&holders.unwrap().stdout), "");
    }
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_file() {
            files.insert(path.clone(), fs::read(path).unwrap());
        } else if !path.ends_with(".git") {
            files.append(&mut files_in(&path));
        }
    }
    files
}

#[test]
fn whenever_it_is_stopped_nothing_stays_and_no_cache_lies() {
    let (rounds, seed) = (setting("OCDOCK_SOAK_ROUNDS", 6), setting("OCDOCK_SOAK_SEED", 1));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
    let mut choices: Vec<_> = SHARES.iter().flat_map(|&(scenario, share)| vec![scenario; share]).collect();
    choices.retain(|&scenario| scenario != Nested || setting("OCDOCK_SOAK_NESTED", 0) == 1);
    let (mut soak, bystander) = (Soak::new(), Project::new());
    let untouched = bystander.recipe("long", "timeout: 24h\nrun: sleep 86400").spawn("long");
    untouched.wait_until("it runs", |run| run.running().len() == 1);
    let (mut spans, mut stopped_rounds) = (HashMap::new(), 0);

    for round in 1..=rounds {
        let scenario = choices[random.next_u32() as usize % choices.len()];
        let signals = STOPS[random.next_u32() as usize % STOPS.len()];
        let (moment, waits) =
            (f64::from(random.next_u32()) / f64::from(u32::MAX), random.next_u32().is_multiple_of(2));
        let span = spans.entry(scenario).or_insert_with(|| {
            soak.edit(scenario);
            let started = Instant::now();
            let (run, span) = (soak.run(scenario, Duration::from_secs(600), &[]).0, started.elapsed());
            soak.verify(scenario, &run);
            span
        });
        soak.edit(scenario);
        let (delay, started) = (span.mul_f64(moment), Instant::now());
        println!("round {round} of seed {seed}: {scenario:?}, {signals:?} after {delay:.2?}");
        let (run, was_stopped) = soak.run(scenario, delay, signals);
        stopped_rounds += u64::from(was_stopped);
        // The span follows the machine's load, so that the stops keep falling all over a run.
        *span = if was_stopped { span.mul_f64(1.03) } else { started.elapsed() };
        // In the other rounds the next run meets what is still ending.
        if waits && run.code().is_none() {
            wait_until("all ends with no sweep", || labelled("ps", &soak.project.owner_label()).is_empty());
        }
        soak.verify(scenario, &run);
        // Before the run's folders are pruned.
        if round % 40 == 0 || round == rounds {
            soak.keeps_no_secret();
        }
    }
    assert_eq!(untouched.running().len(), 1);
    untouched.signal(Signal::INT);
    untouched.exits(130);
    println!("{rounds} rounds of seed {seed} passed; {stopped_rounds} were stopped before their end");
}
