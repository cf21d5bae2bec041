//! Pulls and builds against a real registry that asks for a login.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use serde_json::json;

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
    refusing_at_first(target, Duration::from_millis(500), drop)
}

/// A way to `target` that answers 429 for longer than the pause before a pull's second try.
fn rate_limited(target: String) -> String {
    refusing_at_first(target, Duration::from_millis(1800), |mut client| {
        let body =
            r#"{"errors":[{"code":"TOOMANYREQUESTS","message":"You have reached your pull rate limit"}]}"#;
        let head = "HTTP/1.1 429 Too Many Requests\r\nContent-Type: application/json\r\nConnection: close";
        let _ = client.read(&mut [0; 8192]);
        let _ = write!(client, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    })
}

fn refusing_at_first(target: String, period: Duration, refuse: fn(TcpStream)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    thread::spawn(move || {
        let mut first = None;
        for near in listener.incoming().flatten() {
            if first.get_or_insert_with(Instant::now).elapsed() < period {
                refuse(near);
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

/// Each use has a port of its own, as the engine remembers both images and logins by address.
#[test]
fn pulls_and_builds_find_a_login_wherever_the_docker_client_does() {
    let project = Project::new();
    let path = format!("{}:{}", project.home.join("bin").display(), env::var("PATH").unwrap());
    let project = project.env("PATH", &path);
    let mut registry = Registry::start(&project);
    registry.publish(&project, "private", "[]");
    for (name, script) in [
        (
            "good",
            r#"grep -q ^127.0.0.1: && echo '{"Username":"tester","Secret":"made-up"}' && exit; echo credentials not found in native keychain"#,
        ),
        ("locked", "echo the keychain is locked"),
    ] {
        let helper = format!("bin/docker-credential-{name}");
        project.home_file(&helper, format!("#!/bin/sh\n{script}\nexit 1\n"));
        fs::set_permissions(project.home.join(helper), fs::Permissions::from_mode(0o755)).unwrap();
    }
    project.pack_file("images/app/Dockerfile", "ARG FROM\nFROM $FROM/private:1\n");
    project.pack_file("images/app/image.yaml", "args: { FROM: '${{ env.FROM }}' }");
    project.recipe("pull", "image: ${{ env.FROM }}/private:1\ncheckout: false\nrun: grep private /origin");
    project.recipe("built", "image: app\ncheckout: false\nrun: grep private /origin");

    let in_variable = format!(r#"{{"auths":{{"HOST":{{"auth":"{LOGIN}"}}}}}}"#);
    for (config, variable, works) in [
        (r#"{"credsStore":"good"}"#, "", true),
        (r#"{"credsStore":"locked","credHelpers":{"HOST":"good"}}"#, "", true),
        (r#"{"auths":{"HOST":{"auth":"d3Jvbmc6d3Jvbmc="}}}"#, &in_variable, true),
        (r#"{"credsStore":"locked"}"#, "", false),
    ] {
        for recipe in ["pull", "built"] {
            let host = refusing_at_first(registry.address.clone(), Duration::ZERO, drop);
            registry.pulled.push(format!("{host}/private:1"));
            project.home_file(".docker/config.json", config.replace("HOST", &host));
            let mut command = project.command(&format!("{recipe} -e FROM={host}"));
            let run = project.start(command.env("DOCKER_AUTH_CONFIG", variable.replace("HOST", &host)));
            match works {
                true => run.exits(0),
                false => run.exits(1).says("docker-credential-locked failed").says("the keychain is locked"),
            };
        }
    }
}

#[test]
fn a_rate_limit_is_waited_out() {
    let project = Project::new();
    let mut registry = Registry::start(&project);
    registry.publish(&project, "limited", "[]");
    project.pack_file("images/app/Dockerfile", "ARG FROM\nFROM $FROM/limited:1\n");
    project.pack_file("images/app/image.yaml", "args: { FROM: '${{ env.FROM }}' }");
    for image in ["${{ env.FROM }}/limited:1", "app"] {
        let host = rate_limited(registry.address.clone());
        registry.pulled.push(format!("{host}/limited:1"));
        log_in(&project, &host);
        project.recipe("r", &format!("image: {image}\ncheckout: false\nrun: grep limited /origin"));
        project.run(&format!("r -e FROM={host}")).exits(0);
    }
}

#[test]
fn a_build_takes_the_local_parent_although_the_registry_has_another() {
    let project = Project::new();
    let mut registry = Registry::start(&project);
    registry.publish(&project, "moved", "[]");
    let parent = format!("{}/moved:1", registry.address);
    docker(&format!("tag {IMAGE} {parent}"));
    project.pack_file("images/app/Dockerfile", "ARG PARENT\nFROM $PARENT\n");
    project.pack_file("images/app/image.yaml", format!("parent: {parent}"));
    project.recipe("r", "image: app\ncheckout: false\nrun: test ! -e /origin").run("r").exits(0);
}

/// Loads busybox as an image that claims `architecture`, and shows it in a variable and its working directory.
fn load_for(project: &Project, architecture: &str, tag: &str) {
    let container = docker(&format!("create {IMAGE}"));
    let layer = Command::new("docker").args(["export", &container]).output().unwrap().stdout;
    docker(&format!("rm {container}"));
    let digest = ring::digest::digest(&ring::digest::SHA256, &layer);
    let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    let config = json!({
        "os": "linux",
        "architecture": architecture,
        "config": { "Env": ["PATH=/bin", format!("VARIANT={architecture}")], "WorkingDir": format!("/{architecture}") },
        "rootfs": { "type": "layers", "diff_ids": [format!("sha256:{digest}")] },
    });
    let manifest = json!([{ "Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"] }]);
    let path = project.scratch("image.tar");
    let mut archive = tar::Builder::new(fs::File::create(&path).unwrap());
    let [config, manifest] = [config, manifest].map(|json| json.to_string().into_bytes());
    for (name, bytes) in [("layer.tar", layer), ("config.json", config), ("manifest.json", manifest)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    archive.finish().unwrap();
    docker(&format!("load --input {}", path.display()));
}

#[test]
fn each_platform_gets_its_own_variant_of_an_image() {
    let project = Project::new();
    let mut registry = Registry::start(&project);
    log_in(&project, &registry.address);
    let client = format!("--config {}", project.home.join(".docker").display());
    let [both, amd64, arm64] =
        ["both", "amd64", "arm64"].map(|tag| format!("{}/many:{tag}", registry.address));
    for (architecture, tag) in [("amd64", &amd64), ("arm64", &arm64)] {
        load_for(&project, architecture, tag);
        docker(&format!("{client} push {tag}"));
        docker(&format!("rmi {tag}"));
    }
    docker(&format!("{client} manifest create --insecure {both} {amd64} {arm64}"));
    docker(&format!("{client} manifest push --insecure {both}"));
    project.recipe("plain", &format!("image: {both}\ncheckout: false\nrun: echo $VARIANT $PWD"));
    project.recipe("staged", &format!("image: {both}\nrun: echo $VARIANT"));
    registry.pulled.push(both);

    let is_too_old = docker("info").contains("io.containerd.snapshotter")
        && docker("version --format {{.Server.APIVersion}}").as_str() < "1.49";
    for architecture in ["arm64", "amd64", "arm64"] {
        let run = project.run(&format!("all --platform linux/{architecture}"));
        if is_too_old && run.job("plain")["verdict"] == "error" {
            run.exits(1).says("before Docker 28.1");
            continue;
        }
        assert_eq!(run.log("plain"), format!("{architecture} /{architecture}\n"), "{run}");
        assert_eq!(run.exits(0).log("staged"), format!("{architecture}\n"));
    }
}
