//! What decides a job's verdict besides its exit code: its output, its memory and its tests' results.

use serde_json::json;

use crate::harness::Project;

const PASSING: &str = "<testsuite><testcase name='adds'/></testsuite>";

#[test]
fn patterns_see_secrets_but_results_do_not() {
    let project = Project::new().env("DB_PASSWORD", "postgres");
    project.login("db", "env: [DB_PASSWORD]").recipe(
        "unit",
        r#"
        checkout: false
        services:
          db: { checkout: false, run: 'printf "postgres is \033[1mready"; sleep 600', ready: { log: ^postgres is ready } }
        output: { fail: ['^postgres:\tFATAL: (?<reason>.*)'], note: [^postgres] }
        run: printf 'wait\r\033[31mpostgres:\033[0m\tFATAL:\040no role postgres\n'
        "#,
    );
    let run = project.run("unit --verbose").exits(1);
    assert_eq!(run.job("unit")["reason"], "no role ***");
    assert_eq!(run.job("unit")["notes"], json!(["***:\tFATAL: no role ***"]));
    assert!(!(run.stderr() + &run.read("events.jsonl")).contains("postgres"), "{run}");
}

#[test]
fn a_process_killed_for_memory_fails_a_job_that_exits_0() {
    let project = Project::new();
    // The ulimit spares the machine where the engine cannot limit memory.
    project.recipe("pipe", "{ checkout: false, memory: 32m, run: ulimit -v 1000000; tail /dev/zero | cat }");
    let job = project.run("pipe").exits(1).job("pipe");
    assert_eq!(job["exit_code"], 0);
    assert!(job["reason"].as_str().unwrap().starts_with("out of memory (limit 32 MiB)"), "{job}");
}

#[test]
fn test_results_decide_the_verdict_and_name_what_failed() {
    let project = Project::new();
    project
        .file("samples/pytest.xml", include_str!("../fixtures/junit/pytest.xml"))
        .file("samples/passing.xml", PASSING)
        .file(
            "samples/skipping.xml",
            "<testsuite><testcase name='a'/><testcase name='b'><skipped/></testcase></testsuite>",
        )
        .file("samples/broken.xml", "<testsuite><testcase name='a'/>")
        .recipe(
            "unit",
            "
            matrix: { file: [pytest, passing, skipping, broken] }
            junit: { files: out/*.xml, max_skipped: 10% }
            run: mkdir out; cp samples/$MATRIX_FILE.xml out; echo $OCDOCK_JOB ended
            ",
        )
        .recipe("huge", "{ checkout: false, workdir: /tmp, junit: a.xml, run: truncate -s 1000G a.xml }");
    let run = project.run("all").exits(1).says("✕ test_cart > test_saves: failed on setup");

    let verdicts = ["unit:pytest", "unit:passing", "unit:skipping", "unit:broken", "huge"];
    assert_eq!(
        verdicts.map(|id| run.job(id)["verdict"].clone()),
        ["failed", "passed", "skipped", "error", "error"]
    );
    assert_eq!(run.job("unit:pytest")["reason"], "exit 0, but 2 tests failed");
    assert_eq!(run.job("unit:pytest")["tests"], json!({ "passed": 2, "failed": 2, "skipped": 2 }));
    assert_eq!(run.tail("unit:pytest"), json!(["unit:pytest ended"]));
    assert!(["junit.xml", "report.html"].iter().all(|report| run.read(report).contains("test_rounds[250]")));
    run.says("out/broken.xml is not JUnit XML").says("a.xml is past the limit of 50 MiB");
}

#[test]
fn results_are_found_outside_the_working_directory_and_count_once() {
    let project = Project::new();
    let write = format!("checkout: false\nrun: mkdir -p /tmp/out; echo \"{PASSING}\" > /tmp/out/a.xml");
    let places = [
        ("absolute", "/home", "['*.xml', /tmp/out/a.xml]"),
        ("wild", "/home", "/tmp/*/*.xml"),
        ("from-root", "/", "'t?p/out/*.xml'"),
        ("twice", "/tmp", "[out/a.xml, /tmp/out]"),
    ];
    for (name, workdir, globs) in places {
        project.recipe(name, &format!("workdir: {workdir}\njunit: {globs}\n{write}"));
    }
    let run = project.run("all --strict").exits(0);
    for (name, ..) in places {
        assert_eq!(run.job(name)["tests"]["passed"], 1, "{name}");
    }
}

#[test]
fn results_that_the_job_did_not_write_do_not_count() {
    let project = Project::new();
    project.file("passing.xml", PASSING).recipe("committed", "{ junit: passing.xml, run: 'true' }").recipe(
        "cached",
        "
        cache: { results: out }
        junit: out/*.xml
        run: if [ -z \"$IDLE\" ]; then cp passing.xml out; fi
        ",
    );
    project.run("committed").exits(4).says("the job wrote no passing.xml");
    // The same bytes, and perhaps within the same second.
    project.run("cached --repeat 2 --strict").exits(0).says("1 test: 1 passed");
    project.run("cached -e IDLE=1").exits(4).says("the job did not write them: out/passing.xml");
}

#[test]
fn history_names_the_test_that_needed_a_retry() {
    let project = Project::new();
    project
        .file("passing.xml", PASSING)
        .file("failing.xml", PASSING.replace("/>", "><failure/></testcase>"))
        .recipe(
            "unit",
            "
        retries: 1
        cache: { tries: /tries }
        junit: out.xml
        run: if mkdir /tries/one; then cp failing.xml out.xml; else cp passing.xml out.xml; fi
        ",
        );
    let job = project.run("unit").exits(0).job("unit");
    assert_eq!([&job["verdict"], &job["flaky_tests"][0]["name"]], ["flaky", "adds"]);
    project.run("history").exits(0).says("unit  1 of 1  adds");
}
