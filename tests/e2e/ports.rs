//! Ports between the host's loopback and a job: `shell -p` and `--host-port`.

use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::harness::{Project, Run, docker, wait_until};

/// As many connections as a browser opens to one host.
const AT_ONCE: usize = 6;

/// A server on the host's loopback, for as long as the tests run. Returns its port.
pub fn serve(answer: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> u16 {
    let (listener, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(answer));
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || answer(stream));
        }
    });
    port
}

pub fn echo(stream: TcpStream) -> io::Result<()> {
    io::copy(&mut &stream, &mut &stream).map(drop)
}

/// The host's port for `target`, such as `db:80`, once a shell has named it.
pub fn host_port(run: &Run, target: &str) -> Option<u16> {
    let (said, end) = (run.stderr(), format!(" to {target}"));
    said.lines().find_map(|line| line.strip_suffix(&end)?.rsplit_once("localhost:")?.1.parse().ok())
}

pub fn connect(run: &Run, target: &str) -> TcpStream {
    let stream = TcpStream::connect(("127.0.0.1", host_port(run, target).unwrap())).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(180))).unwrap();
    stream
}

pub fn read_all(mut stream: &TcpStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).unwrap();
    bytes
}

/// Every byte value, in no short cycle.
pub fn noise(length: u32) -> Vec<u8> {
    (0..length).map(|at| (at.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

/// A shell that has run `script`, and stays open until the writer is dropped.
pub fn open_shell(project: &Project, args: &str, script: &str) -> (Run, PipeWriter) {
    let (input, keep_open) = io::pipe().unwrap();
    let mut command = project.command(&format!("shell {args} -- sh -c '{script}; echo open; cat'"));
    let mut run = project.start(command.stdin(input));
    wait_until("the shell is open", || run.has_ended() || run.stdout().contains("open"));
    assert!(!run.has_ended(), "{run}");
    (run, keep_open)
}

/// On a network with no way out, to a service and to a server on the job's own loopback.
pub fn a_shell_forwards(project: &Project) {
    let big = noise(1 << 20);
    project.file("big", &big).recipe(
        "forwarded",
        "
        network: none
        user: app
        services: { sum: { run: nc -ll -p 81 -e wc -c, ready: { tcp: 81 } } }
        run: 'false'
        ",
    );
    let (run, keep_open) =
        open_shell(project, "forwarded -p 0:3000 -p 0:sum:81 -p 0:9", "httpd -p 127.0.0.1:3000");

    // The last is answered while the others wait, and each answer ends only by its connection's end.
    let browser: Vec<_> = (0..AT_ONCE).map(|_| connect(&run, "job:3000")).collect();
    for mut stream in browser.iter().rev() {
        stream.write_all(b"GET /big HTTP/1.0\r\n\r\n").unwrap();
        assert!(read_all(stream).ends_with(&big));
    }
    // This server answers only once the client has finished.
    let mut stream = connect(&run, "sum:81");
    stream.write_all(&big).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    assert_eq!(read_all(&stream), b"1048576\n");
    assert_eq!(read_all(&connect(&run, "job:9")), b"");
    run.wait_until("it says why", |run| run.stderr().contains("nothing listened on job:9"));

    // Had it taken every address of the host, another one of the loopback's would answer too.
    assert!(TcpStream::connect(("127.0.0.2", host_port(&run, "job:3000").unwrap())).is_err());
    drop(keep_open);
    run.exits(0);
}

/// From the job and from a service, to the ports that are named and to no other.
pub fn a_job_reaches_the_host(project: &Project) -> Run {
    let all_are_in = Barrier::new(AT_ONCE);
    let together = serve(move |mut stream| {
        all_are_in.wait();
        stream.write_all(b"together\n")
    });
    let (echoing, other) = (serve(echo), serve(|mut stream| stream.write_all(b"other\n")));
    project.file("big", noise(1 << 20)).recipe(
        "reaching",
        &format!(
            r#"
            user: app
            services:
              proxy: {{ run: echo from-service | nc host.docker.internal {echoing}, ready: {{ exit: 0 }} }}
            run: |
              host=host.docker.internal
              for _ in $(seq {AT_ONCE}); do nc $host {together} </dev/null & done; wait
              nc $host {echoing} <big | cmp - big
              (echo one; until [ -s heard ]; do sleep 0.1; done; echo two) | nc $host {echoing} | tee heard
              nc $host {other} </dev/null 2>/dev/null || echo closed
            "#
        ),
    );
    let run =
        project.run(&format!("reaching --host-port {together} --host-port {echoing} --host-port {echoing}"));
    let run = run.exits(0);
    assert_eq!(run.log("reaching"), format!("{}one\ntwo\nclosed\n", "together\n".repeat(AT_ONCE)));
    assert_eq!(run.read("logs/reaching@proxy.log"), "from-service\n");
    run
}

#[test]
fn a_shells_ports_are_on_the_hosts_loopback() {
    a_shell_forwards(&Project::new());
}

#[test]
fn the_hosts_named_ports_are_reached() {
    let project = Project::new();
    a_job_reaches_the_host(&project).left_nothing();
}

#[test]
fn a_stream_ends_when_its_reader_goes_and_all_ends_with_a_kill() {
    let project = Project::new();
    let (ended, hears_end) = std::sync::mpsc::channel();
    let endless = serve(move |mut stream| {
        while stream.write_all(&b"token\n".repeat(1000)).is_ok() {}
        ended.send(()).map_err(io::Error::other)
    });
    let service = "nc -ll -p 80 -e sh -c 'yes token; touch /tmp/ended'";
    project.recipe(
        "r",
        &format!("services: {{ s: {{ run: \"{service}\", ready: {{ tcp: 80 }} }} }}\nrun: 'false'"),
    );
    let (run, _keep_open) = open_shell(
        &project,
        &format!("r --service s -p 0:s:80 --host-port {endless}"),
        &format!("nc host.docker.internal {endless} </dev/null | head -n 1"),
    );
    assert_eq!(run.stdout(), "token\nopen\n");
    hears_end.recv_timeout(Duration::from_secs(180)).unwrap();

    assert_eq!(BufReader::new(connect(&run, "s:80")).lines().next().unwrap().unwrap(), "token");
    let running = || docker(&format!("ps --format {{{{.Names}}}} --filter label={}", project.owner_label()));
    let names = running();
    let service = names.lines().find(|name| name.ends_with("-r-s")).unwrap();
    wait_until("the server has lost its client", || docker(&format!("exec {service} ls /tmp")) == "ended");

    assert_eq!(names.lines().count(), 3, "the service and two relays, and not the job: {names}");
    run.signal(Signal::KILL);
    wait_until("nothing runs", || running().is_empty());
}

#[test]
fn what_cannot_be_reached_is_said() {
    let project = Project::new().env("MODEL_URL", "http://me:made-up-password@localhost:11434/v1");
    project.recipe("r", "pass_env: [MODEL_URL]\nenv: { OWN: 'http://localhost:3000' }\nrun: 'true'");
    let unneeded = Project::new().env("OCDOCK_HELPER_IMAGE", "never/needed:1");
    unneeded.recipe("closed", "network: none\nrun: '! grep host.docker /etc/hosts'");
    unneeded.run("closed --host-port 9").exits(0).says("--host-port is not for closed");

    let run = project.run("r -e OTHER=ws://127.0.0.1:9").exits(0).says("OTHER names localhost");
    let run =
        run.says("MODEL_URL names localhost").says("host.docker.internal:11434 and add --host-port 11434");
    assert!(!run.stderr().contains("OWN") && !run.stderr().contains("made-up-password"), "{run}");
    project.login("model", "env: [MODEL_URL]").recipe("lent", "auth: [model]\nrun: 'true'");
    project.run("lent").exits(0).says("MODEL_URL names localhost");

    // Bound, so that no other test takes the port, but not listening.
    let silent = tokio::net::TcpSocket::new_v4().unwrap();
    silent.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let port = silent.local_addr().unwrap().port();
    let run =
        project.run(&format!("shell --host-port {port} -- sh -c 'nc host.docker.internal {port}; true'"));
    run.exits(0).says(&format!("--host-port {port}: cannot reach that port"));
}

#[test]
fn bad_ports_are_refused_before_anything_starts() {
    let project = Project::new().env("DOCKER_HOST", "unix:///nonexistent");
    let services = "{ web: { run: httpd -f }, seed: { run: 'true', ready: { exit: 0 } } }";
    project.recipe("r", &format!("services: {services}\nrun: 'true'"));
    let taken = serve(echo);
    for (args, complaint) in [
        ("r --mock --host-port 80", "under --mock"),
        ("shell r -p 0.0.0.0:80:80 -- true", "always its loopback"),
        ("shell r -p wbe:80 -- true", "did you mean `web`?"),
        ("shell r --service db -- true", "r has no service `db`"),
        ("shell r --service seed -- true", "is meant to end"),
        ("shell r --service web --copy-back x -- true", "has no checkout"),
        (&format!("shell r -p {taken}:web:80 -- true"), "-p 0:web:80"),
    ] {
        project.run(args).exits(2).says(complaint);
    }
}
