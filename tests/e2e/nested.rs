//! `docker: true`: an engine of the job's own. The engine needs the image of `scripts/engine-image`.

use rustix::process::Signal;

use crate::harness::{ENGINE_IMAGE, IMAGE, Project, docker, wait_until};

/// A recipe in an image that has the docker client, whose engine gets the test image.
fn with_engine(rest: &str) -> String {
    format!("image: {ENGINE_IMAGE}\ndocker: {{ images: ['{IMAGE}'] }}\n{rest}")
}

fn volumes_of(containers: &[String]) -> Vec<String> {
    let names = docker(&format!(
        "inspect -f '{{{{range .Mounts}}}}{{{{.Name}}}} {{{{end}}}}' {}",
        containers.join(" ")
    ));
    names.split_whitespace().map(String::from).collect()
}

fn any_exists(volumes: &[String]) -> bool {
    docker("volume ls -q").lines().any(|name| volumes.iter().any(|volume| volume == name))
}

#[test]
fn a_job_starts_containers_that_see_its_files_and_answer_on_its_loopback() {
    let project = Project::new();
    project.file("www/page", "from the checkout\n").image("own", "RUN echo built >/mark").recipe(
        "suite",
        &format!(
            r#"
            image: {ENGINE_IMAGE}
            user: "1000"
            docker: {{ images: ['{IMAGE}', own] }}
            services: {{ db: {{ run: httpd -f -p 90, ready: {{ tcp: 90 }} }} }}
            artifacts: [www/answer]
            run: |
              test -z "$(docker ps -aq)"
              echo from tmp >/tmp/note
              docker run --rm -v /tmp:/t -v "$PWD/www:/w" own sh -c 'cat /mark /t/note >/w/answer'
              docker run -d -p 8080:80 -v "$PWD/www:/w" {IMAGE} httpd -f -h /w
              until wget -qO- http://127.0.0.1:8080/page; do sleep 0.2; done
              echo | nc db 90
              docker run --rm --network host {IMAGE} sh -c 'echo | nc db 90'
              test -z "$(netstat -ltn | grep ':237[56] ')"
            "#
        ),
    );
    let run = project.run("suite --allow-privileged").exits(0);
    assert!(run.log("suite").contains("from the checkout"));
    assert_eq!(run.read("artifacts/suite/www/answer"), "built\nfrom tmp\n");
    assert!(!project.checkout.join("www/answer").exists());
    run.left_nothing();
}

#[test]
fn only_the_flag_and_trust_together_give_an_engine() {
    let recipe = "docker: true\nrun: 'true'";
    let skipped = |project: &Project, args: &str, why: &str| {
        let run = project.run(args);
        assert_eq!(run.job("r")["verdict"], "skipped", "{run}");
        assert!(run.job("r")["reason"].as_str().unwrap().contains(why), "{run}");
        assert_eq!(run.events("image-ready").len(), 0);
    };
    let project = Project::new();
    project.recipe("r", recipe);
    skipped(&project, "r", "--allow-privileged");
    project.run("shell r -- true").says("--allow-privileged");

    project.git("checkout -q --detach");
    let strangers = project.file("new", "").commit();
    project.git("checkout -q main");
    skipped(&project, &format!("r --allow-privileged --ref {strangers}"), "untrusted commit");

    let untrusted = Project::with_own_pack();
    untrusted.recipe("r", recipe);
    skipped(&untrusted, "r --allow-privileged", "untrusted pack");
}

#[test]
fn a_shell_has_the_engine_too_even_with_no_network() {
    let project = Project::new();
    project.recipe("r", &with_engine("network: none\nrun: 'false'"));
    let run =
        project.run(&format!("shell r --allow-privileged -- docker run --rm {IMAGE} echo nested")).exits(0);
    assert_eq!(run.stdout(), "nested\n");
}

#[test]
fn its_containers_and_disk_go_with_the_job_after_a_kill_too() {
    let project = Project::new();
    project.recipe("r", &with_engine(&format!("run: docker run {IMAGE} sh -c 'echo it runs; sleep 1000'")));
    for signal in [Signal::INT, Signal::KILL] {
        let run = project.spawn("r --allow-privileged --verbose");
        run.wait_until("it runs or has failed", |run| {
            ["it runs", "Summary"].iter().any(|text| run.to_string().contains(text))
        });
        let run = run.says("it runs");
        let containers = run.running();
        let privileged =
            docker(&format!("inspect -f {{{{.HostConfig.Privileged}}}} {}", containers.join(" ")));
        assert_eq!(privileged, "true\nfalse", "the engine is privileged, and the job is not");
        let volumes = volumes_of(&containers);
        assert!(any_exists(&volumes));
        run.signal(signal);
        let run = run.wait();
        wait_until("all is gone", || run.leftovers().is_empty() && !any_exists(&volumes));
    }
}

#[test]
fn an_engine_that_cannot_start_is_the_jobs_error() {
    let project = Project::new().env("OCDOCK_ENGINE_IMAGE", IMAGE);
    project.recipe("r", "docker: true\nrun: 'true'");
    let run =
        project.run("r --allow-privileged").exits(1).says("service docker.engine: ended before its job");
    assert!(run.job("r")["reason"].as_str().unwrap().contains("dockerd"), "{run}");
    run.left_nothing();
}
