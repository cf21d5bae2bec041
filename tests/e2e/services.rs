//! Services, their readiness, and the networks of jobs.

use std::time::UNIX_EPOCH;

use rustix::process::Signal;

use crate::harness::{IMAGE, Project, docker, labelled, wait_until};
use crate::logins::{AUTH, REFRESH, logged_in, wait_for_line};

#[test]
fn every_kind_of_readiness_is_waited_for() {
    let project = Project::new();
    project.recipe(
        "app",
        r#"
        random: [TOKEN]
        services:
          tcp: { run: sleep 2; httpd -f -p 80, ready: { tcp: 80 } }
          log:
            needs: [tcp]
            run: echo | nc tcp 80; sleep 1; httpd -p 81; echo listening now; sleep 1000
            ready: { log: '^listening' }
          script: { run: sleep 2; httpd -p 82; touch /up; sleep 1000, ready: { run: test -e /up -a -n "$TOKEN" } }
          http:
            run: |
              mkdir -p /www/cgi-bin; echo "$TOKEN" > /www/token
              printf '#!/bin/sh\n[ "$HTTP_X_TOKEN" = "$(cat /www/token)" ] || echo Status: 403\necho\n' > /www/cgi-bin/ok
              chmod +x /www/cgi-bin/ok; sleep 2; httpd -f -p 83 -h /www
            ready: { http: 'http://127.0.0.1:83/cgi-bin/ok', headers: { X-Token: $TOKEN } }
        run: |
          for service in 'tcp 80' 'log 81' 'script 82'; do echo | nc $service >/dev/null; done
          printf 'GET /token HTTP/1.0\r\n\r\n' | nc http 83 | grep -qx "$TOKEN"
          echo "token $TOKEN"
        "#,
    );
    let run = project.run("app").exits(0);
    assert!(run.log("app").len() < "token ".len() + 48, "a random value is masked: {}", run.log("app"));
    assert!(run.read("logs/app@log.log").contains("listening now"));
    run.left_nothing();
}

#[test]
fn a_service_that_ends_stops_its_job_with_its_last_words() {
    let project = Project::new();
    project
        .recipe("early", "services: { db: { run: echo bad config; exit 3, ready: { tcp: 80, timeout: 1h } } }\nrun: 'true'")
        .recipe("late", "services: { db: { run: sleep 2; echo bad config; exit 3 } }\nrun: sleep 1000");
    let run = project.run("all").exits(1);
    for job in [run.job("early"), run.job("late")] {
        assert_eq!([&job["verdict"], &job["reason"]], ["error", "service db: ended before its job: exit 3"]);
        assert_eq!(run.tail(job["id"].as_str().unwrap())[0], "bad config");
    }
    run.left_nothing();
}

#[test]
fn a_service_is_blamed_for_its_end_even_if_its_check_is_killed_seconds_before() {
    let project = Project::new();
    project.recipe(
        "r",
        "
        services:
          db:
            run: until test -e /tmp/asked; do sleep 0.1; done; sleep 4; exit 3
            ready: { run: touch /tmp/asked; kill -9 $PPID }
        run: 'true'
        ",
    );
    assert_eq!(project.run("r").exits(1).job("r")["reason"], "service db: ended before its job: exit 3");
}

#[test]
fn a_service_that_is_never_ready_says_what_was_awaited() {
    let project = Project::new();
    project.recipe("r", "services: { db: { run: echo starting; httpd -f -p 127.0.0.1:80, ready: { tcp: 80, timeout: 2s } } }\nrun: 'true'");
    let run = project
        .run("r")
        .exits(1)
        .says("service db: not ready after 2s: nothing listens on port 80 beyond loopback");
    assert_eq!(run.tail("r")[0], "starting");
}

#[test]
fn the_timeout_counts_the_job_alone() {
    let project = Project::new();
    project.recipe("r", "timeout: 8s\nservices: { db: { run: sleep 9; echo up; sleep 1000, ready: { log: up, timeout: 5m } } }\nrun: 'true'");
    project.run("r").exits(0);
}

#[test]
fn mock_and_offline_jobs_have_no_route_out() {
    let project = Project::new();
    let routes = "run: grep -c '^[a-z0-9]*.00000000' /proc/net/route || true";
    project.recipe("alone", routes).recipe("offline", &format!("network: none\n{routes}"));
    let run = project.run("all").exits(0);
    assert_eq!([run.log("alone"), run.log("offline")], ["1\n", "0\n"]);
    assert_eq!(project.run("alone --mock").exits(0).log("alone"), "0\n");

    project.recipe("served", "services: { db: { run: sleep 1000 } }\nrun: sleep 1000");
    let run = project.spawn("served --mock");
    run.wait_until("both run", |run| run.running().len() == 2);
    let network = labelled("network ls", &format!("ocdock.run={}", run.id())).remove(0);
    assert_eq!(docker(&format!("network inspect -f {{{{.Internal}}}} {network}")), "true");
    run.signal(Signal::INT);
    run.exits(130);
}

/// An image of nothing but a web server, which is the first process and does not heed SIGTERM.
fn from_scratch(project: &Project, name: &str, more: &str) {
    let dockerfile = format!(
        "FROM {IMAGE} AS full\nFROM scratch\nCOPY --from=full /bin/busybox /httpd\n\
         COPY --from=full /etc/group /www/page\nENTRYPOINT [\"/httpd\", \"-f\"]\nCMD [\"-h\", \"/www\"]\n{more}"
    );
    project.pack_file(&format!("images/{name}/Dockerfile"), dockerfile);
}

#[test]
fn args_go_to_the_entrypoint_which_is_the_first_process() {
    let project = Project::new().env("OCDOCK_HELPER_IMAGE", "never/needed:1");
    project.image(
        "db",
        r#"ENTRYPOINT ["sh", "-c", "echo pid $$ got $0 $*; exec httpd -f"]
CMD ["default"]"#,
    );
    project.recipe(
        "r",
        "
        services:
          given: { image: db, args: [-c, 'a  b'], ready: { tcp: 80 } }
          plain: { image: db, ready: { http: 'http://127.0.0.1/etc/group' } }
        run: 'true'
        ",
    );
    let run = project.run("r").exits(0);
    assert_eq!(run.read("logs/r@given.log"), "pid 1 got -c a b\n");
    assert_eq!(run.read("logs/r@plain.log"), "pid 1 got default\n");
    run.left_nothing();
}

#[test]
fn a_health_check_is_waited_for_and_sees_the_variables() {
    let project = Project::new();
    project
        .image("slow", "HEALTHCHECK CMD test \"$(cat /www/up)\" = \"$WORD\"")
        .image("sick", "HEALTHCHECK --interval=1s --timeout=1s --retries=2 CMD [\"sleep\", \"1000\"]")
        .recipe(
            "slow",
            r#"
            random: [WORD]
            services:
              api: { image: slow, run: 'mkdir /www; echo no >/www/up; sleep 2; httpd -h /www; echo $WORD >/www/up; sleep 1000' }
            run: printf 'GET /up HTTP/1.0\r\n\r\n' | nc api 80 | grep -x "$WORD"
            "#,
        )
        .recipe("sick", "services: { api: { image: sick, run: sleep 1000 } }\nrun: 'true'");
    let run = project.run("all").exits(0);
    assert!(run.job("slow")["notes"].as_array().is_none_or(Vec::is_empty), "{run}");
    let note = "service api: its HEALTHCHECK had not passed after 4s; the job started all the same";
    assert_eq!(run.job("sick")["notes"][0], note);
}

#[test]
fn a_service_may_be_meant_to_end() {
    let project = Project::new();
    project
        .recipe(
            "seeded",
            r#"
            services:
              db: { run: 'mkdir /www; httpd -h /www; nc -l -p 81 >/www/rows; sleep 1000', ready: { tcp: 81 } }
              seed: { needs: [db], run: 'sleep 1; echo seeded | nc db 81; exit 4', ready: { exit: 4 } }
            run: printf 'GET /rows HTTP/1.0\r\n\r\n' | nc db 80 | grep -x seeded
            "#,
        )
        .recipe(
            "broken",
            "services: { seed: { run: echo no table; exit 1, ready: { exit: 0 } } }\nrun: 'true'",
        )
        .recipe(
            "endless",
            "services: { seed: { run: sleep 1000, ready: { exit: 0, timeout: 1s } } }\nrun: 'true'",
        )
        .recipe(
            "early",
            "services: { db: { command: [sh, -c, echo no password; exit 2] } }\nrun: sleep 1000",
        );
    let run = project.run("all").exits(1);
    assert_eq!(run.job("seeded")["verdict"], "passed", "{run}");
    assert_eq!(
        run.job("broken")["reason"],
        "service seed: was to end with exit 0, and ended with exit 1: no table"
    );
    assert_eq!(run.job("endless")["reason"], "service seed: not ready after 1s: it has not ended");
    assert_eq!(run.job("early")["reason"], "service db: ended before its job: exit 2: no password");
    run.left_nothing();
}

#[test]
fn names_with_dots_reach_the_program() {
    let project = Project::new();
    project.image("search", "ENV from.image=1 both.of-them=image\nCMD [\"env\"]").recipe(
        "r",
        r#"
        services:
          search: { image: search, env: { both.of-them: "it's $X" }, ready: { exit: 0 } }
        tty: true
        env: { of.job: "2" }
        command: [env]
        "#,
    );
    let run = project.run("r").exits(0);
    let service = run.read("logs/r@search.log");
    let mut dotted: Vec<_> = service.lines().filter(|line| line.contains(".")).collect();
    dotted.sort();
    assert_eq!(dotted, ["both.of-them=it's $X", "from.image=1"]);
    assert!(run.log("r").contains("of.job=2"));
}

#[test]
fn an_image_needs_no_shell_and_no_http_client() {
    let project = Project::new();
    from_scratch(&project, "bare", "USER 4242\nHEALTHCHECK CMD [\"/httpd\", \"-d\", \"x\"]");
    project.recipe(
        "r",
        r#"
        services:
          http: { image: bare, args: [-p, "8081", -h, /www], ready: { http: 'http://localhost:8081/page' } }
          tcp: { image: bare, args: [-p, "8082", -h, /www], ready: { tcp: 8082 } }
          healthy: { image: bare, args: [-p, "8083", -h, /www] }
        run: for port in 'http 8081' 'tcp 8082'; do printf 'GET /page HTTP/1.0\r\n\r\n' | nc $port | grep root; done
        "#,
    );
    let run = project.run("r").exits(0);
    assert!(run.job("r")["notes"].as_array().is_none_or(Vec::is_empty), "{run}");
    run.left_nothing();
}

#[test]
fn no_variable_or_argument_is_in_the_engines_records_and_nothing_outlives_a_kill() {
    let (project, secret) = (Project::new(), "made-up-0123456789abcdef");
    from_scratch(&project, "bare", "HEALTHCHECK CMD [\"/httpd\", \"-d\", \"x\"]");
    project.image(
        "drops-root",
        "ENTRYPOINT [\"su\", \"app\", \"-c\", \"trap '' TERM; while :; do sleep 1; done\"]",
    );
    project.recipe(
        "r",
        &format!(
            "
            services:
              healthy: {{ image: bare, env: {{ KEY: {secret}, a.key: {secret} }} }}
              http: {{ image: bare, args: [-r, {secret}, -h, /www], ready: {{ http: 'http://127.0.0.1/page?{secret}' }} }}
              script: {{ image: drops-root, ready: {{ run: 'true {secret}' }} }}
            tty: true
            command: [sh, -c, 'echo it runs; sleep 1000', {secret}]
            "
        ),
    );
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let since = now();
    let run = project.spawn("r --verbose");
    run.wait_until("it runs or has failed", |run| {
        ["it runs", "Summary"].iter().any(|text| run.to_string().contains(text))
    });
    let run = run.says("it runs");
    let containers = run.running();
    assert_eq!(containers.len(), 4);
    let events = docker(&format!(
        "events --since {since} --until {} --filter label=ocdock.run={}",
        now() + 1,
        run.id()
    ));
    assert!(events.contains("container exec") && !events.contains(secret), "{events}");
    assert!(!docker(&format!("inspect {}", containers.join(" "))).contains(secret));
    run.signal(Signal::KILL);
    wait_until("nothing runs", || run.running().is_empty());
}

#[test]
fn a_debian_image_keeps_its_dotted_names_and_needs_no_http_client() {
    let base = std::env::var("OCDOCK_BASE_IMAGE").unwrap_or_else(|_| "node:24-bookworm".into());
    let dockerfile = format!(
        "FROM {base}\nENV cluster.mode=solo\nENTRYPOINT []\n\
         RUN ln -s $(command -v node) /server && rm -f /usr/bin/curl /usr/bin/wget\n"
    );
    let project = Project::new();
    project.pack_file("images/debian/Dockerfile", dockerfile).recipe(
        "r",
        r#"
        services:
          api:
            image: debian
            env: { PATH: /usr/bin }
            command:
              - /server
              - -e
              - http.createServer((q, a) => a.end(console.log(q.headers.host, q.headers.key, process.env["cluster.mode"]))).listen(80)
            ready: { http: 'http://localhost/', headers: { Key: $PATH } }
        run: 'true'
        "#,
    );
    let run = project.run("r").exits(0).says("ocdock helper");
    assert_eq!(run.read("logs/r@api.log"), "localhost /usr/bin solo\n");
}

#[test]
fn a_number_has_a_name_and_shm_its_size() {
    let project = Project::new();
    let script = "echo $(whoami) $(id -gn) $(df -k /dev/shm | awk 'END { print $2 }'); id -u app";
    project.recipe("r", &format!("user: '4242:4343'\nshm: 200m\nrun: {script}"));
    assert_eq!(project.run("r").exits(0).log("r"), "ocdock ocdock 204800\n1000\n");
}

#[test]
fn after_a_kill_a_first_process_is_stopped_and_keeps_only_the_token_to_write_back() {
    let project = logged_in(Project::new());
    project.recipe(
        "r",
        &format!(r#"
        services:
          api:
            auth: [tool, other]
            command: [sh, -c, 'sed -i s/{REFRESH}/rotated-token/ ~/.tool/auth.json; echo api runs; exec httpd -f']
        run: sleep 1000
        "#),
    );
    let run = project.spawn("r --refresh write-back");
    wait_for_line(&run, "api runs");
    let service =
        labelled(&format!("ps --filter label=ocdock.run={}", run.id()), "ocdock.holds-refresh-token")
            .remove(0);
    let files = || docker(&format!("diff {service}"));
    assert!(files().contains("/root/.other/token"));
    run.signal(Signal::KILL);
    wait_until("nothing runs", || run.running().is_empty());
    assert!(
        !files().contains("/root/.other/token") && files().contains("/root/.tool/auth.json"),
        "{}",
        files()
    );
    run.wait();
    project.run("clean").exits(0).says("saved a job's refreshed login");
    assert!(std::fs::read_to_string(project.home.join(AUTH)).unwrap().contains("rotated"));
}
