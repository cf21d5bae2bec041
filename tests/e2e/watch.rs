//! `--watch`: what starts a round, and what a round runs.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rustix::process::Signal;

use crate::harness::{Project, Run, labelled};
use crate::logins::logged_in;

/// Waits until `text` has been said that many times.
#[track_caller]
fn hear(run: &Run, text: &str, times: usize) {
    run.wait_until(&format!("{text:?} is said {times} times"), |run| {
        run.stderr().matches(text).count() >= times
    });
}

/// Ends the watch, and checks that none of its rounds left anything.
#[track_caller]
fn end(project: &Project, run: Run) -> String {
    let live = || fs::read_dir(project.state().join("live")).unwrap().map(|it| it.unwrap().file_name());
    let ids: Vec<_> = live().collect();
    run.signal(Signal::INT);
    let run = run.exits(130);
    for label in ids.iter().map(|id| format!("ocdock.run={}", id.display())) {
        assert_eq!([labelled("ps -a", &label), labelled("network ls", &label)].concat(), [""; 0]);
    }
    assert_eq!(live().count(), 0);
    run.stderr()
}

#[test]
fn each_change_starts_a_round_and_an_ignored_file_does_not() {
    let project = Project::new();
    project.file(".gitignore", "*.tmp\n").file("src/a", "saw one\n");
    project.recipe("show", "inputs: [src]\nrun: cat $(find src -type f)");
    fs::create_dir(project.checkout.join("src/empty")).unwrap();
    let run = project.spawn("show --watch -v");
    hear(&run, "Watching", 1);

    project.file("scratch.tmp", "").file("src/a", "saw one\n").file("src/empty/b", "saw two\n");
    hear(&run, "saw two", 1);
    hear(&run, "Watching", 2);
    project.file("src/new/deep/c", "");
    hear(&run, "Watching", 3);
    project.file("src/new/deep/c", "saw three\n");
    hear(&run, "saw three", 1);
    hear(&run, "Watching", 4);
    project.file("README", "not an input");
    hear(&run, "REUSED", 1);

    project.recipe("show", "rnu: broken");
    hear(&run, "rnu", 1);
    project.recipe("show", "run: echo mended $((1 + 1))");
    hear(&run, "mended 2", 1);
    let said = end(&project, run);
    assert!(said.contains("Changed src/empty/b\n") && !said.contains("scratch.tmp"), "{said}");
    assert!(!project.state().join("runs").read_dir().is_ok_and(|mut runs| runs.next().is_some()));
}

#[test]
#[cfg(target_os = "linux")]
fn later_rounds_take_no_more_memory_than_the_first_ones() {
    let project = Project::new();
    // Long names make the list of files large with few of them.
    let folder = vec!["long".repeat(50); 8].join("/");
    (0..5000).for_each(|number| _ = project.file(&format!("{folder}/{number}"), ""));
    project.file("saved", "").recipe("show", "inputs: [saved]\nnetwork: none\nrun: cat saved");
    let run = project.spawn("show --watch");
    hear(&run, "Watching", 1);
    let peak_after = |round: usize| {
        project.file("saved", round.to_string());
        hear(&run, "Watching", round);
        run.peak_kilobytes()
    };
    let peaks: Vec<_> = (2..=20).map(peak_after).collect();
    // One list is over 8 MB, and a round may begin before the last has dropped its own.
    assert!(peaks[18] < peaks[0] + 16_000, "{peaks:?}");
    end(&project, run);
}

#[test]
fn a_change_cancels_only_the_jobs_that_it_outdates() {
    let project = Project::new();
    project.file("a", "3600").file("b", "");
    project.recipe(
        "edited",
        "inputs: [a]\ncache: { c: /c }\nrun: echo naps $(cat a); sleep $(cat a); echo woke",
    );
    project.recipe("steady", "inputs: [b]\nartifacts: [out]\nrun: echo steady $((1 + 1)); until [ -e /tmp/go ]; do sleep 0.1; done; touch out");
    let out = project.scratch("out");
    let run = project.spawn(&format!("all --watch -v -j 2 --out {}", out.display()));
    hear(&run, "naps 3600", 1);
    hear(&run, "steady 2", 1);
    let events = fs::read_to_string(out.join("events.jsonl")).unwrap();
    let started: serde_json::Value = serde_json::from_str(events.lines().next().unwrap()).unwrap();
    let first_round = || labelled("ps", &format!("ocdock.run={}", started["run"].as_str().unwrap()));

    project.file("a", "0");
    hear(&run, "woke", 1);
    run.wait_until("only `steady` is left of the first round", |_| first_round().len() == 1);
    crate::harness::docker(&format!("exec {} touch /tmp/go", first_round()[0]));
    hear(&run, "Watching", 1);
    let said = end(&project, run);
    assert!(said.contains("2 passed") && said.matches("steady 2").count() == 1, "{said}");
    assert_eq!(fs::read_to_string(out.join("logs/steady.log")).unwrap(), "steady 2\n");
    assert!(out.join("artifacts/steady/out").exists());
}

#[test]
fn a_job_with_a_real_login_waits_for_enter() {
    let project = logged_in(Project::new());
    project.recipe("live", "auth: tool\nrun: echo spent $((1 + 1))");
    let (stdin, mut keyboard) = std::io::pipe().unwrap();
    let run = project.start(project.command("live --watch -v").stdin(Stdio::from(stdin)));
    hear(&run, "Watching", 1);
    project.file("README", "edited");
    hear(&run, "Watching", 2);
    assert!(run.stderr().contains("press Enter") && run.stderr().matches("spent 2").count() == 1, "{run}");
    keyboard.write_all(b"\n").unwrap();
    hear(&run, "spent 2", 2);
    end(&project, run);
}

#[test]
fn flags_that_cannot_be_repeated_are_refused() {
    let project = Project::new();
    project.recipe("job", "run: 'true'");
    project.run("job --watch --ref HEAD").exits(2).says("a commit does not change");
    project.run("job --watch --copy-back '*'").exits(2).says("--copy-back");
    project.run("job --watch --out .").exits(2).says("a folder of its own");
}

#[test]
fn each_round_gets_fresh_services_that_were_started_before_it() {
    let project = Project::new();
    let service = "run: 'mkdir /tmp/www; hostname > /tmp/www/name; echo serving; httpd -f -p 80 -h /tmp/www'";
    let job =
        "run: echo round $(cat README) met $(printf 'GET /name HTTP/1.0\\r\\n\\r\\n' | nc web 80 | tail -1)";
    project.file("README", "1");
    project.recipe("job", &format!("services: {{ web: {{ {service}, ready: {{ tcp: 80 }} }} }}\n{job}"));
    let out = project.scratch("out");
    let run = project.spawn(&format!("job --watch -v --out {}", out.display()));
    hear(&run, "Watching", 1);
    // The first round's may not be gone yet.
    let waiting = || {
        let runs = fs::read_dir(project.state().join("live")).unwrap().map(|it| it.unwrap().file_name());
        let running = runs.flat_map(|run| labelled("ps", &format!("ocdock.run={}", run.display())));
        Vec::from_iter(running.filter(|id| !run.stderr().contains(id)))
    };
    run.wait_until("a service waits", |_| waiting().len() == 1);
    let ahead = waiting().remove(0);

    project.file("README", "2");
    hear(&run, "Watching", 2);
    assert!(run.stderr().contains(&format!("round 2 met {ahead}")), "{ahead}\n{run}");
    assert_eq!(crate::logins::files_holding(&out.join("logs"), "serving").len(), 1);
    end(&project, run);
}

#[test]
fn an_ignored_pack_is_watched_and_a_refused_round_leaves_no_green_results() {
    let project = Project::with_own_pack();
    project.git("rm -rq --cached .ocdock");
    project.file(".gitignore", ".ocdock\n").recipe("job", "run: 'true'");
    let out = project.scratch("out");
    let run = project.spawn(&format!("job --watch --out {}", out.display()));
    hear(&run, "Watching", 1);
    assert!(out.join("summary.json").exists());
    project.recipe("job", "rnu: broken");
    hear(&run, "Watching", 2);
    assert!(!out.join("summary.json").exists());
    end(&project, run);
}
