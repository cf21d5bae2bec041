//! The files of a run, its history, and what it prints for CI.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Project, write};

const REPORTS: [&str; 3] = ["summary.json", "junit.xml", "report.html"];

fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

#[test]
fn hostile_output_is_text_in_every_report_and_on_the_runners_console() {
    let project = Project::new();
    let step_summary = project.scratch("step-summary");
    let project =
        project.env("GITHUB_ACTIONS", "true").env("GITHUB_STEP_SUMMARY", step_summary.to_str().unwrap());
    project.recipe(
        "rude",
        r#"
        output: { note: [forged] }
        run: |
          printf '::error::forged\n  ::stop-commands::x\na\r::warning::forged\nb ##[error]forged\n'
          printf '\033[2J\033]0;title\007\377\000]]></failure><script>alert(1)</script>\n'
          exit 1
        "#,
    );
    let run = project.run("rude --verbose --json").exits(1);

    let console = run.stdout() + &run.stderr();
    let commands = console.split(['\n', '\r']).filter_map(|line| line.trim_start().strip_prefix("::"));
    let commands: Vec<_> = commands.filter_map(|command| command.split("::").next()).collect();
    assert_eq!(commands, ["group", "endgroup", "error title=rude failed"], "{run}");
    assert!(!console.contains("##[") && !console.contains(['\x1b', '\0']), "{run}");
    assert_eq!(parse(&run.stdout()), run.summary());

    let html = run.read("report.html").replacen("<!DOCTYPE html>", "", 1);
    for markup in
        [run.read("junit.xml"), html, format!("<div>{}</div>", fs::read_to_string(step_summary).unwrap())]
    {
        let tree = roxmltree::Document::parse(&markup).unwrap();
        assert!(!tree.descendants().any(|node| node.has_tag_name("script")));
        let mut texts = tree.descendants().filter_map(|node| node.text());
        assert!(texts.any(|text| text.contains("]]></failure><script>alert(1)</script>")), "{markup}");
    }
}

#[test]
fn history_tells_what_is_new_and_where_a_job_last_passed() {
    let project = Project::new();
    project.recipe("unit", "run: exit $(cat code)").file("code", "0");
    let good = project.commit();
    assert_eq!(project.run("unit").exits(0).job("unit")["change"], Value::Null);

    let change = |code: &str, flags: &str, exit| {
        project.file("code", code).commit();
        project.run(&format!("unit {flags}")).exits(exit).job("unit")["change"].clone()
    };
    let elsewhere = project.scratch("out");
    project.file("code", "1").commit();
    project
        .run(&format!("unit --out {}", elsewhere.display()))
        .exits(1)
        .says("newly failing")
        .says(&good[..10]);
    assert_eq!(change("0", "--mock", 0), Value::Null);
    assert_eq!(change("1", "", 1), "still-failing");
    assert_eq!(change("77", "", 4), "newly-skipped");

    write(&project.state().join("runs/damaged/events.jsonl"), b"\xff{");
    let history = parse(&project.run("history unit --json").exits(0).stdout());
    let real = &history["histories"][0];
    let results = real["jobs"][0]["results"].as_array().unwrap();
    let verdicts: Vec<_> = results.iter().map(|result| &result["verdict"]).collect();
    assert_eq!(verdicts, ["skipped", "failed", "failed", "passed"]);
    assert_eq!(real["jobs"][0]["last_passed"]["subject"]["commit"], good.as_str());
    assert_eq!(real["runs"][2]["folder"], elsewhere.to_str().unwrap());
    assert_eq!(history["histories"][1]["mock"], true);
    project.run("history").exits(0).says("✓✕✕–").says(&good[..10]);
    project.run("history unti").exits(2).says("did you mean `unit`");

    assert_eq!(change("0", "", 0), "newly-fixed");
}

#[test]
fn gitlab_finds_the_reason_and_the_mock_mark_and_a_shell_the_suggested_command() {
    let project = Project::new();
    project.git("checkout -q --orphan unborn");
    project.recipe("t", "matrix: { v: ['{a,b}', a] }\ncheckout: false\nrun: echo in $MATRIX_V; exit 3");
    let run = project.run("t --mock").exits(1).says("on files that have no commit");

    let xml = run.read("junit.xml");
    let xml = roxmltree::Document::parse(&xml).unwrap();
    let failure = xml.descendants().find(|node| node.has_tag_name("failure")).unwrap();
    assert_eq!(failure.parent().unwrap().attribute("classname"), Some("t (mock)"));
    assert!(failure.text().unwrap().starts_with("exit 3\nmock run"), "{failure:?}");

    run.says("ocdock logs 't:{a,b}'");
    assert_eq!(project.run("logs 't:{a,b}'").exits(0).stdout(), "in {a,b}\n");
}

#[test]
fn pruning_spares_a_live_run_and_an_out_folder() {
    let project = Project::new().env("OCDOCK_KEEP_RUNS", "1");
    project
        .recipe("quick", "{ run: 'true', checkout: false }")
        .recipe("slow", "{ run: sleep 600, checkout: false }");
    let out = project.scratch("out");
    let copy_of_out = project.run(&format!("quick --out {}", out.display())).exits(0).folder();
    let live = project.spawn("slow");
    live.wait_until("the job runs", |run| !run.events("job-started").is_empty());
    let live_folder = live.folder();
    let old = project.run("quick").exits(0).folder();
    let newest = project.run("quick").exits(0).folder();

    let exists =
        [&copy_of_out, &old, &newest, &live_folder, &out.join("summary.json")].map(|path| path.exists());
    assert_eq!(exists, [false, false, true, true, true]);
    live.signal(Signal::INT);
    live.exits(130);
    project.env("OCDOCK_KEEP_RUNS", "week").run("quick").exits(2).says("OCDOCK_KEEP_RUNS");
}

#[test]
fn a_killed_run_is_rebuilt_from_its_events() {
    let project = Project::new();
    project.recipe("first", "run: 'true'").recipe("second", "{ run: sleep 600, needs: [first] }");
    let run = project.spawn("all");
    run.wait_until("both jobs have started", |run| run.events("job-started").len() == 2);
    let report = format!("report {} --json", run.folder().display());
    project.run(&report).exits(2).says("still going");
    run.signal(Signal::KILL);
    let run = run.wait();
    write(&run.folder().join("events.jsonl"), run.read("events.jsonl") + r#"{"at":9.5,"event":"job-fin"#);

    let rebuilt = project.run(&report).exits(1).says("the run was killed");
    assert_eq!(parse(&rebuilt.stdout()), run.summary());
    assert_eq!(["first", "second"].map(|id| run.job(id)["verdict"].clone()), ["passed", "cancelled"]);
}

#[test]
fn rebuilding_gives_the_same_reports_though_nobody_read_the_console() {
    let project = Project::new();
    project.recipe("unit", "{ matrix: { code: [0, 1, 77] }, retries: 1, run: echo bye; exit $MATRIX_CODE }");
    let out = project.scratch("out");
    let mut command = project.command(&format!("unit --json --verbose --out {}", out.display()));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((child.stdout.take(), child.stderr.take()));
    assert_eq!(child.wait().unwrap().code(), Some(1));

    let read = |folder: &Path| REPORTS.map(|name| fs::read_to_string(folder.join(name)).unwrap());
    let copy = project.scratch("copy");
    project.run(&format!("report {} --out {}", out.display(), copy.display())).exits(1);
    assert_eq!(read(&copy), read(&out));
}

#[test]
fn a_refused_run_leaves_nothing_of_the_last_in_its_folder_and_spares_other_files() {
    let project = Project::new();
    project.image("app", "").recipe(
        "unit",
        "{ image: app, retries: 1, artifacts: [README], run: exit 1, services: { db: { run: sleep 600 } } }",
    );
    let out = project.scratch("out");
    let args = format!("unit --out {}", out.display());
    project.run(&args).exits(1);
    assert!(["logs/unit@db~1.log", "artifacts/unit~1/README"].iter().all(|file| out.join(file).exists()));
    let others = ["artifacts/unit/mine", "junit.xml", "logs/mine.log"];
    others.iter().for_each(|file| write(&out.join(file), "<testsuites name=\"mine\"/>"));

    project.recipe("unit", "rum: 'true'").run(&args).exits(2);
    let mut left = crate::shards::files(&out);
    left.retain(|path| out.join(path).is_file() && out.join(path).metadata().unwrap().len() > 0);
    assert_eq!(left, others.map(Path::new));

    project.recipe("unit", "{ run: 'true', checkout: false }").run(&args).exits(0);
    fs::remove_dir_all(project.state().join("runs")).unwrap();
    project.run(&format!("rerun --out {}", out.display())).exits(2).says("no earlier run");
    assert!(!REPORTS.iter().any(|report| out.join(report).exists()));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_never_makes_the_exit_code_and_the_summary_disagree() {
    let project = Project::new();
    project.recipe("unit", "{ run: 'true', checkout: false }");
    let code_with_full_stdout = |args: &str| {
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        project.command(args).stdout(full).stderr(Stdio::null()).status().unwrap().code()
    };
    for args in ["plan --json", "list", "schema recipe", "man", "completions bash", "--help"] {
        assert_eq!(code_with_full_stdout(args), Some(1), "{args}");
    }
    let out = project.scratch("out");
    let recorded = || parse(&fs::read_to_string(out.join("summary.json")).unwrap())["exit_code"].clone();
    let args = format!("unit --json --out {}", out.display());
    assert_eq!((code_with_full_stdout(&args), recorded()), (Some(1), json!(1)));
    project.run(&format!("report {}", out.display())).exits(1);

    fs::remove_dir_all(project.state().join("runs")).unwrap();
    write(&project.state().join("runs"), "in the way");
    project.run(&args).exits(0).says("missing from the history");
    assert_eq!(recorded(), 0);
}

/// The fixture is a folder that the first release wrote. It is never regenerated.
#[test]
fn a_format_1_folder_stays_readable() {
    let project = Project::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let args = format!("report '{}' --out {} --json", fixture.display(), project.scratch("out").display());
    let rebuilt = parse(&project.run(&args).exits(1).stdout());
    let recorded = parse(&fs::read_to_string(fixture.join("summary.json")).unwrap());
    assert_holds(&rebuilt, &recorded);
    assert_eq!(recorded["format"], json!(1));
}

/// Later versions may add fields, but not change or drop one.
fn assert_holds(new: &Value, old: &Value) {
    match old {
        Value::Object(fields) => fields.iter().for_each(|(name, old)| assert_holds(&new[name], old)),
        Value::Array(items) => items.iter().enumerate().for_each(|(at, old)| assert_holds(&new[at], old)),
        _ => assert_eq!(new, old),
    }
}
