//! Services, their readiness, and the networks of jobs.

use crate::harness::Project;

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
    let network = crate::harness::labelled("network ls", &format!("ocdock.run={}", run.id())).remove(0);
    assert_eq!(crate::harness::docker(&format!("network inspect -f {{{{.Internal}}}} {network}")), "true");
    run.signal(rustix::process::Signal::INT);
    run.exits(130);
}
