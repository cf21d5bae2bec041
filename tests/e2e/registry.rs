//! Pulls and builds against a real registry that asks for a login.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::harness::{IMAGE, Project, docker, wait_until};

/// `tester:made-up`
const LOGIN: &str = "dGVzdGVyOm1hZGUtdXA=";

struct Registry {
    server: Child,
    address: String,
    pulled: Vec<String>,
}

impl Registry {
    fn start(project: &Project) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folder = project.scratch("registry");
        fs::create_dir(&folder).unwrap();
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/registry"));
        let server = command.arg("serve").arg(folder).arg(address.port().to_string()).spawn().unwrap();
        wait_until("the registry listens", || TcpStream::connect(address).is_ok());
        Self { server, address: address.to_string(), pulled: Vec::new() }
    }

    /// Publishes an image that the engine then lacks, and returns its digest.
    fn publish(&mut self, project: &Project, name: &str, entrypoint: &str) -> String {
        log_in(project, &self.address);
        let reference = format!("{}/{name}:1", self.address);
        let container = docker(&format!("run -d --network none {IMAGE} sh -c 'echo {name} > /origin'"));
        docker(&format!("wait {container}"));
        docker(&format!("commit --change 'ENTRYPOINT {entrypoint}' {container} {reference}"));
        docker(&format!("rm {container}"));
        let pushed = docker(&format!("--config {} push {reference}", project.home.join(".docker").display()));
        docker(&format!("rmi {reference}"));
        self.pulled.push(reference);
        pushed.split(' ').rfind(|word| word.starts_with("sha256:")).unwrap().to_owned()
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
        let _ = Command::new("docker").args(["rmi", "--force"]).args(&self.pulled).output();
    }
}

fn log_in(project: &Project, address: &str) {
    project.home_file(".docker/config.json", format!(r#"{{"auths":{{"{address}":{{"auth":"{LOGIN}"}}}}}}"#));
}

/// A way to `target` that drops every connection for half a second after the first.
fn hiccuping(target: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut first = None;
        for near in listener.incoming().flatten() {
            if first.get_or_insert_with(Instant::now).elapsed() < Duration::from_millis(500) {
                continue;
            }
            let far = TcpStream::connect(&target).unwrap();
            for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    address
}

#[test]
fn a_missing_image_is_pulled_with_the_users_login_despite_a_hiccup() {
    let project = Project::new();
    let mut registry = Registry::start(&project);
    registry.publish(&project, "private", "[]");
    project.recipe("r", "image: ${{ env.FROM }}/private:1\ncheckout: false\nrun: cat /origin");
    project.home_file(".docker/config.json", "{}");
    project.run(&format!("r -e FROM={}", registry.address)).exits(1).says("cannot pull");

    let address = hiccuping(registry.address.clone());
    registry.pulled.push(format!("{address}/private:1"));
    log_in(&project, &address);
    assert_eq!(project.run(&format!("r -e FROM={address}")).exits(0).log("r"), "private\n");
    project.run(&format!("r -e FROM={address} --platform linux/s390x")).exits(1).says("linux/s390x");
}

#[test]
fn a_build_pulls_a_base_pinned_by_digest_and_has_cache_mounts() {
    let project = Project::new();
    let mut registry = Registry::start(&project);
    let digest = registry.publish(&project, "base", "[]");
    let steps = "RUN --mount=type=cache,target=/cache cp /origin /cache/x && cp /cache/x /built\nFROM scratch AS later";
    project.file("Dockerfile", format!("FROM {}/base:1@{digest} AS build\n{steps}\n", registry.address));
    project
        .pack_file("images/app/image.yaml", "context: .\ntarget: build")
        .recipe("r", "image: app\nrun: cat /built");
    assert_eq!(project.run("r").exits(0).log("r"), "base\n");
}

/// No Dockerfile frontend can be had without a public registry, so this one only says that it was started.
#[test]
fn a_syntax_line_pulls_and_starts_its_frontend() {
    let project = Project::new();
    let mut registry = Registry::start(&project);
    registry.publish(&project, "frontend", r#"["sh", "-c", "exit 42"]"#);
    project.pack_file(
        "images/app/Dockerfile",
        format!("# syntax={}/frontend:1\nFROM {IMAGE}\n", registry.address),
    );
    let run = project.recipe("r", "image: app\nrun: 'true'").run("r").exits(1);
    let reason = run.job("r")["reason"].to_string();
    assert!(reason.contains("exit code: 42") || reason.contains("frontend grpc server closed"), "{run}");
}
