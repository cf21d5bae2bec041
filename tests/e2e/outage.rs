//! An engine in trouble: stopped, restarted, out of disk, out of networks.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc;
use std::thread;

use crate::harness::{Project, wait_until};
use crate::remote::Remote;

#[test]
fn a_stopped_engine_is_exit_3_and_its_restart_is_swept() {
    let mut remote = Remote::start();
    let project = Project::new().env("DOCKER_HOST", &remote.socket);
    project
        .recipe("quick", "run: 'true'")
        .recipe("long", "services: { db: { run: sleep 1000 } }\nrun: sleep 1000");
    let run = project.spawn("all -j 2");
    run.wait_until("one job is done and one runs", |run| {
        !run.events("job-finished").is_empty() && remote.docker("ps -q").lines().count() == 2
    });
    remote.tell("stop");
    remote.tell("start");
    let run = run.exits(3);
    assert_eq!([&run.job("quick")["verdict"], &run.job("long")["verdict"]], ["passed", "cancelled"]);
    assert_eq!(run.job("long")["reason"], "the engine was lost");

    project.run("quick").exits(0);
    assert_eq!(remote.docker("ps -aq") + &remote.docker("network ls -q --filter label=ocdock.run"), "");
}

/// Relays each connection to `engine`, and hands over those on which events are asked for. Like systemd,
/// it lets a client wait while the engine is down.
fn relay(listener: UnixListener, engine: String) -> mpsc::Receiver<UnixStream> {
    let (event_streams, received) = mpsc::channel();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let socket = engine.trim_start_matches("unix://");
            wait_until("the engine is back", || UnixStream::connect(socket).is_ok());
            let mut server = UnixStream::connect(socket).unwrap();
            let (mut answers, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || (io::copy(&mut answers, &mut back), back.shutdown(Shutdown::Write)));
            let event_streams = event_streams.clone();
            thread::spawn(move || {
                let mut buffer = [0; 8192];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    if String::from_utf8_lossy(&buffer[..length]).contains("/events?") {
                        let _ = event_streams.send(client.try_clone().unwrap());
                    }
                    let _ = server.write_all(&buffer[..length]);
                }
                server.shutdown(Shutdown::Write)
            });
        }
    });
    received
}

/// As under systemd, which holds the socket: no request fails, and only open streams end.
#[test]
fn a_restart_that_no_ping_notices_is_exit_3_too() {
    let (mut remote, project) = (Remote::start(), Project::new());
    let socket = project.scratch("relay.sock");
    let _event_streams = relay(UnixListener::bind(&socket).unwrap(), remote.socket.clone());
    let mut command = project.recipe("long", "run: sleep 1000").command("long");
    let run = project.start(command.env("DOCKER_HOST", format!("unix://{}", socket.display())));
    run.wait_until("the job runs", |_| !remote.docker("ps -q").is_empty());
    remote.tell("stop");
    remote.tell("start");
    assert_eq!(run.exits(3).job("long")["reason"], "the engine was lost");
}

/// As behind a proxy that closes idle connections.
#[test]
fn a_closed_event_stream_alone_is_not_a_lost_engine() {
    let (remote, project) = (Remote::start(), Project::new());
    let socket = project.scratch("relay.sock");
    let event_streams = relay(UnixListener::bind(&socket).unwrap(), remote.socket.clone());
    let mut command = project.recipe("r", "run: until [ -e /tmp/go ]; do sleep 0.1; done").command("r");
    let run = project.start(command.env("DOCKER_HOST", format!("unix://{}", socket.display())));
    run.wait_until("the job runs", |_| !remote.docker("ps -q").is_empty());
    for _ in 0..2 {
        let events = event_streams.recv_timeout(std::time::Duration::from_secs(180)).unwrap();
        events.shutdown(Shutdown::Both).unwrap();
    }
    remote.docker(&format!("exec -d {} touch /tmp/go", remote.docker("ps -q").trim()));
    run.exits(0);
}

#[test]
fn a_full_disk_on_the_engine_is_an_error_and_spoils_no_cache() {
    let remote = Remote::start();
    let project = Project::new().env("DOCKER_HOST", &remote.socket);
    project.recipe("size", "run: wc -c < large");
    let large = std::fs::File::create(project.checkout.join("large")).unwrap();
    large.set_len(300_000_000).unwrap();
    assert_eq!(project.run("size").exits(1).says("no space left").job("size")["verdict"], "error");
    assert_eq!(remote.docker("ps -aq"), "");
    large.set_len(1000).unwrap();
    assert_eq!(project.run("size").exits(0).log("size"), "1000\n");
}

#[test]
fn more_jobs_than_networks_take_turns() {
    let remote = Remote::start();
    let project = Project::new().env("DOCKER_HOST", &remote.socket);
    project.recipe(
        "wide",
        "matrix: { n: [1, 2, 3, 4, 5, 6, 7] }\nservices: { db: { run: sleep 1000 } }\nrun: sleep 2",
    );
    project.run("wide -j 7").exits(0).says("7 passed");
}
