//! What is particular to `--kube`. Most of it needs the cluster of `make test-cluster`.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Project, wait_until, write};
use crate::kubernetes::{Namespace, WAITS_AT_FIRST, folder, name_of};
use crate::ports::{connect, noise, open_shell, read_all};

const KEY: &str = "sk-made-up-0123456789abcdefghij";

fn with_login(project: Project) -> Project {
    project.login("acme", "files: [.acme/auth.json]\nenv: [ACME_KEY]");
    project.home_file(".acme/auth.json", format!(r#"{{ "api_key": "{KEY}-in-a-file" }}"#));
    project.env("ACME_KEY", KEY)
}

#[test]
fn what_cannot_work_there_is_refused_before_anything_starts() {
    let mut project = Project::new().env("KUBECONFIG", "/no/such/file");
    project.run_flags.clear();
    project.recipe("plain", "run: 'true'");
    project.recipe(
        "shares",
        "{ run: 'true', cache: { a: /a }, services: { b: { run: 'true', cache: { a: /a } } } }",
    );
    let kube = "--kube --registry localhost:1/team";
    for (args, said) in [
        ("plain --kube".to_owned(), "--kube needs --registry"),
        ("plain --registry localhost:1/team".to_owned(), "--registry has no effect without --kube"),
        ("plain --kube --registry team".to_owned(), "HOST/PREFIX"),
        (format!("plain {kube} --kube-namespace A/b"), "lower-case"),
        (format!("plain {kube} --refresh write-back"), "--refresh write-back cannot go with --kube"),
        (format!("plain {kube} --host-port 80"), "--host-port cannot go with --kube"),
        (format!("plain {kube} --allow-privileged"), "--allow-privileged cannot go with --kube"),
        (format!("plain {kube} --watch"), "--watch cannot go with --kube"),
        (format!("shares {kube}"), "share the cache `a`"),
    ] {
        project.run(&format!("run {args}")).exits(2).says(said);
    }
    project.run(&format!("run plain {kube}")).exits(3).says("there is no kubeconfig");

    write(&project.scratch("config"), format!("users: [{{ user: {{ token: {KEY}\n"));
    let broken = project
        .start(project.command(&format!("run plain {kube}")).env("KUBECONFIG", project.scratch("config")));
    assert!(!broken.exits(3).says("not a kubeconfig").to_string().contains(KEY));
    assert_eq!(fs::read_dir(project.state().join("runs")).into_iter().flatten().count(), 0);
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn no_login_variable_or_output_is_in_the_cluster_and_a_kill_leaves_nothing() {
    let namespace = Namespace::new();
    let project = with_login(namespace.project());
    project.recipe(
        "holds",
        r#"
        user: app
        auth: [acme]
        env: { PLAIN: a-plain-value }
        services:
          web: { command: [httpd, -f, -p, '8080', -r, a-service-argument], ready: { tcp: 8080 } }
        run: |
          test ! -e /var/run/secrets
          cat ~/.acme/auth.json
          echo printed-"output" >/proc/1/fd/1
          echo "$ACME_KEY $PLAIN $1" printed-"output" waiting
          sleep 600
        "#,
    );
    let run = project.spawn("run holds -- a-job-argument");
    namespace.waiting_pod(&run, "holds");
    assert!(run.read("logs/holds.log").contains("a-plain-value a-job-argument printed-output"));
    let holders = |text: &str| {
        let places = ["audit.jsonl", "api.log", "etcd", "node1.log", "node1/logs", "node2.log", "node2/logs"];
        let found =
            Command::new("grep").args(["-rlF", "--", text]).args(places).current_dir(folder()).output();
        String::from_utf8(found.unwrap().stdout).unwrap()
    };
    for (text, place) in [(&*run.id(), "audit.jsonl"), (&*run.id(), "etcd"), ("container ready", "/logs/")] {
        assert!(holders(text).contains(place), "the search misses {text} in {place}");
    }
    for text in [KEY, "a-plain-value", "a-job-argument", "a-service-argument", "printed-output"] {
        assert_eq!(holders(text), "", "{text}");
    }

    assert_eq!(run.running().len(), 2);
    run.signal(Signal::KILL);
    run.wait_until("the pods have ended, and are still there", |run| run.running().is_empty());
    assert_ne!(run.leftovers(), [""; 0]);
    run.is_swept();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn an_edit_pushes_only_itself_and_a_second_machine_nothing() {
    let namespace = Namespace::new();
    let [first, second] = [namespace.project(), namespace.project()];
    let store = folder().join("registry/data/docker/registry/v2");
    let blobs = || -> BTreeSet<_> {
        let links = fs::read_dir(store.join(format!("repositories/{}/ocdock/_layers/sha256", namespace.0)));
        links.unwrap().map(|link| link.unwrap().file_name().into_string().unwrap()).collect()
    };
    let size = |blob: &String| {
        store.join(format!("blobs/sha256/{}/{blob}/data", &blob[..2])).metadata().unwrap().len()
    };
    let mut ballast = vec![0; 1 << 20];
    blake3::Hasher::new().finalize_xof().fill(&mut ballast);
    for project in [&first, &second] {
        project.file("ballast", &ballast).file("word", "one").recipe("show", "run: cat word");
    }
    assert_eq!(first.run("show").exits(0).says("can read the source").log("show"), "one");
    let before = blobs();
    assert!(before.iter().map(size).sum::<u64>() > 1 << 20);

    let again = second.run("show").exits(0);
    assert!(!again.to_string().contains("pushing") && blobs() == before, "{again}");
    assert_eq!(first.file("word", "two").run("show").exits(0).log("show"), "two");
    let added: Vec<_> = blobs().difference(&before).map(size).collect();
    assert!(
        added.len() == 2 && added.iter().sum::<u64>() < 8000,
        "not only a layer and a configuration: {added:?}"
    );
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn services_have_names_and_addresses_of_their_own_and_weak_isolation_is_said() {
    let project = Namespace::new().project();
    project.recipe(
        "talks",
        r#"
        user: app
        services:
          one:
            run: |
              mkdir -p /tmp/cgi-bin
              printf '#!/bin/sh\necho; echo "one saw $REMOTE_ADDR"' >/tmp/cgi-bin/who
              chmod +x /tmp/cgi-bin/who
              httpd -f -p 0.0.0.0:8080 -h /tmp
            ready: { tcp: 8080 }
          two:
            user: app
            run: grep -w job /etc/hosts >/tmp/index.html; httpd -f -p 8080 -h /tmp
            ready: { tcp: 8080 }
        run: |
          ask() { printf 'GET %s HTTP/1.0\r\n\r\n' "$2" | nc "$1" 8080; }
          ask one /cgi-bin/who | grep "one saw $(hostname -i)$"
          ask two / | grep "^$(hostname -i) job$"
          sleep 600 &
        "#,
    );
    project.recipe("nested", "{ docker: true, run: 'true' }");
    let run = project.run("all --mock").exits(0).says("does not enforce NetworkPolicies");
    assert_eq!([&run.job("talks")["verdict"], &run.job("nested")["verdict"]], ["passed", "skipped"]);
    run.left_nothing();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn without_a_claim_a_retry_gets_an_empty_cache_and_hands_its_artifacts_over() {
    let project = Namespace::new().project();
    project.recipe(
        "build",
        r"
        user: app
        retries: 1
        cache: { tries: ~/.cache/tries }
        artifacts: [dist]
        run: |
          mkdir ~/.cache/tries/one dist
          case $(hostname) in *-0) touch dist/first-attempt; exit 1;; esac
          printf '#!/bin/sh\necho built' >dist/tool; chmod 700 dist/tool
        ",
    );
    project.recipe("smoke", "{ needs: [build], user: '4242', run: cd /ocdock/needs/build/dist; ls; ./tool }");
    let run = project.run("smoke").exits(0).says("a `cache` lasts only as long as its job");
    assert_eq!((&run.job("build")["verdict"], &*run.log("smoke")), (&json!("flaky"), "tool\nbuilt\n"));
    run.left_nothing();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn a_job_has_its_limits_and_none_of_the_kubelets_variables() {
    let project = Namespace::new().project();
    project.recipe(
        "shows",
        r"
        cpus: 0.25
        env: { KUBERNETES_PORT: own }
        run: |
          env | grep KUBERNETES
          cd /sys/fs/cgroup
          cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null | cut -d ' ' -f 1
        ",
    );
    assert_eq!(project.run("shows").exits(0).log("shows"), "KUBERNETES_PORT=own\n25000\n");
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn a_shells_ports_lead_to_its_pods() {
    let (project, big) = (Namespace::new().project(), noise(1 << 20));
    project.file("big", &big).recipe(
        "r",
        "services: { count: { run: nc -ll -p 81 -e sh -c 'head -c 1048576 | wc -c', ready: { tcp: 81 } } }\nrun: 'false'",
    );
    let (run, keep_open) =
        open_shell(&project, "r -p 0:3000 -p 0:count:81 -p 0:9", "httpd -p 127.0.0.1:3000");
    let answer = |target: &str, question: &[u8]| {
        let mut stream = connect(&run, target);
        stream.write_all(question).unwrap();
        read_all(&stream)
    };
    assert!(answer("job:3000", b"GET /big HTTP/1.0\r\n\r\n").ends_with(&big));
    assert_eq!(answer("count:81", &big), b"1048576\n");
    assert_eq!(answer("job:9", b""), b"");
    run.wait_until("it says why", |run| run.stderr().contains("nothing listened on job:9"));
    drop(keep_open);
    run.exits(0);
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn jobs_use_both_nodes_and_each_costs_the_same_few_requests() {
    let namespace = Namespace::new();
    let project = namespace.project();
    project.recipe("many", "{ matrix: { n: [1, 2, 3, 4] }, run: 'true' }");
    let run = project.run("many").exits(0);
    assert!(run.events("run-started")[0]["engine"].as_str().unwrap().starts_with("Kubernetes v1."));
    let is_for_a_pod =
        |it: &&serde_json::Value| it["verb"] == "create" || it["objectRef"]["name"].is_string();
    let requests = namespace.requests();
    let for_pods = requests.iter().filter(|it| it["objectRef"]["resource"] == "pods").filter(is_for_a_pod);
    // Create, attach, the job, its end, and delete.
    assert_eq!(for_pods.count(), 4 * 5);
    for node in ["node1", "node2"] {
        assert!(
            fs::read_to_string(folder().join(format!("{node}.log"))).unwrap().contains(&run.id()),
            "{node}"
        );
    }
    run.left_nothing();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn an_evicted_job_starts_over_elsewhere_unless_it_holds_a_real_login() {
    let namespace = Namespace::new();
    let project = with_login(namespace.project());
    project.recipe("plain", &format!("run: {WAITS_AT_FIRST}"));
    project.recipe("paid", &format!("auth: [acme]\nrun: {WAITS_AT_FIRST}"));
    let evicted = |id: &str| {
        let run = project.spawn(id);
        let pod = namespace.waiting_pod(&run, id);
        let eviction =
            json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": name_of(&pod) } });
        write(&project.scratch("eviction"), eviction.to_string());
        let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", namespace.0, name_of(&pod));
        namespace.kubectl(&format!("create --raw {path} -f {}", project.scratch("eviction").display()));
        (run, pod["spec"]["nodeName"].as_str().unwrap().to_owned())
    };
    let (run, node) = evicted("plain");
    let job = run.exits(0).job("plain");
    assert_eq!((&job["verdict"], &job["attempts"]), (&json!("passed"), &json!(1)));
    assert!(
        job["notes"][0]
            .as_str()
            .unwrap()
            .starts_with(&format!("started over: on {node}, its pod was evicted"))
    );

    let run = evicted("paid").0.exits(1).says("not started over, as it holds a real login");
    assert_eq!(run.job("paid")["verdict"], "error");
    run.left_nothing();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn a_pod_that_cannot_be_placed_or_pulled_is_an_error_with_the_clusters_reason() {
    let namespace = Namespace::new();
    let project = namespace.project();
    // No node has an image with this file.
    project
        .file("unique", &namespace.0)
        .recipe("huge", "{ memory: 4000g, run: 'true' }")
        .recipe("plain", "run: 'true'");
    namespace.kubectl("delete secret registry");
    let run = project.run("all --timeout 10s").exits(1);
    for (id, words) in [("huge", "Insufficient memory"), ("plain", "ErrImagePull")] {
        assert!(
            run.job(id)["verdict"] == "error" && run.job(id)["reason"].as_str().unwrap().contains(words),
            "{run}"
        );
    }
    run.left_nothing();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn a_full_quota_makes_jobs_wait_and_none_holds_half_its_pods() {
    let namespace = Namespace::new();
    let project = namespace.project();
    let keys = "user: app, memory: 64m, services: { idle: { memory: 64m, run: sleep 600 } }";
    project.recipe("pair", &format!("{{ matrix: {{ n: [1, 2, 3] }}, {keys}, run: 'true' }}"));
    namespace.kubectl("create quota few --hard pods=2,requests.cpu=4,limits.memory=1Gi");
    wait_until("the quota counts", || {
        namespace.kubectl("get quota few -o jsonpath={.status.used.pods}") == "0"
    });
    project.run("pair").exits(0).says("quota is full").left_nothing();
}

#[test]
#[ignore = "needs `make test-cluster`"]
fn doctor_checks_the_rights_the_registry_and_a_pull_through_an_exec_plugin() {
    let namespace = Namespace::new();
    let project = namespace.project();
    let config = fs::read_to_string(std::env::var("KUBECONFIG").unwrap()).unwrap();
    let (before, token) = config.split_once("token: ").unwrap();
    let (token, after) = token.split_once(' ').unwrap();
    let api = "client.authentication.k8s.io/v1";
    let credential =
        format!(r#"{{ "apiVersion": "{api}", "kind": "ExecCredential", "status": {{ "token": {token} }} }}"#);
    let plugin =
        json!({ "apiVersion": api, "command": "echo", "args": [credential], "interactiveMode": "Never" });
    write(&project.home.join(".kube/config"), format!("{before}exec: {plugin} {after}"));
    let project = project.env("KUBECONFIG", "");
    project.run("doctor").exits(0).says("Kubernetes v1.").says("pulled on node");
    project.run("doctor --kube-context tset").exits(3).says("did you mean `test`?");

    namespace.kubectl(r#"patch role ocdock --type json -p '[{ "op": "remove", "path": "/rules/3" }]'"#);
    namespace.kubectl("delete secret registry");
    project
        .run("doctor")
        .exits(1)
        .says("create networkpolicies, delete networkpolicies")
        .says("ErrImagePull");
    let mut no_login = project.command("doctor");
    project.start(no_login.env_remove("DOCKER_AUTH_CONFIG")).exits(1).says("cannot push");
    let mut no_engine = project.recipe("r", "run: 'true'").command("r");
    project.start(no_engine.env("DOCKER_HOST", "unix:///nonexistent")).exits(3);
    assert_eq!(namespace.kubectl("get pods,jobs -o name"), "");
}
