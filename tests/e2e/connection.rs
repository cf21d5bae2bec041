//! Finding the engine, and agreeing with it on an API version.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::sync::mpsc;

use crate::harness::{Project, docker};

/// A fake, as no real engine at hand has these versions. It answers every request alike and reports its path.
fn engine_speaking(project: &Project, oldest: &str, newest: &str) -> (String, mpsc::Receiver<String>) {
    let socket = project.scratch("fake.sock");
    let (listener, (paths, asked)) = (UnixListener::bind(&socket).unwrap(), mpsc::channel());
    let body = format!(r#"{{"ApiVersion":"{newest}","MinAPIVersion":"{oldest}"}}"#);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let _ = paths.send(head.first().cloned().unwrap_or_default());
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    (format!("unix://{}", socket.display()), asked)
}

#[test]
fn the_version_is_negotiated_and_sent() {
    let project = Project::new();
    let (host, asked) = engine_speaking(&project, "1.44", "1.52");
    project.recipe("r", "run: 'true'");
    project.env("DOCKER_HOST", &host).run("doctor").says("1.52");
    assert_eq!(asked.try_iter().collect::<Vec<_>>(), ["GET /version HTTP/1.1", "GET /v1.52/info HTTP/1.1"]);
}

#[test]
fn with_no_common_version_both_ranges_are_named() {
    let project = Project::new();
    let (host, _asked) = engine_speaking(&project, "1.90", "1.99");
    project.recipe("r", "run: 'true'");
    project.env("DOCKER_HOST", &host).run("r").exits(3).says("API 1.90 to 1.99, and ocdock 1.41 to");
}

#[test]
fn an_absent_engine_is_exit_3_with_a_fix() {
    let project = Project::new();
    let host = format!("unix://{}", project.scratch("none.sock").display());
    let project = project.env("DOCKER_HOST", &host);
    project.recipe("r", "run: 'true'");
    project.run("r").exits(3).says(&host).says("hint: start Docker");
    project.run("doctor").exits(3).says("fix: start Docker");
    project.run("plan").exits(0);
}

#[test]
fn the_current_context_is_used_and_an_unknown_one_refused() {
    let project = Project::new();
    project.recipe("r", "run: 'true'");
    let (host, config) =
        (docker("context inspect -f {{.Endpoints.docker.Host}}"), project.home.join(".docker"));
    docker(&format!("--config {} context create ours --docker host={host}", config.display()));
    project.home_file(".docker/config.json", r#"{"currentContext":"ours"}"#);
    project.start(project.command("r").env_remove("DOCKER_HOST")).exits(0);
    project.run("r --context theirs").exits(2).says("no docker context `theirs`");
}
