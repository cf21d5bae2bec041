//! Splitting a run with `--shard`, and merging it with `ocdock report`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Project, Run};

/// Jobs that pass, fail and skip, a chain of `needs`, and artifacts.
pub fn varied_recipes(project: &Project) {
    project.recipe("unit", "{ matrix: { code: [0, 1, 77] }, run: echo in $OCDOCK_JOB; exit $MATRIX_CODE }");
    project.recipe("build", "{ run: cp README built, artifacts: [built] }");
    project.recipe("smoke", "{ run: echo in $OCDOCK_JOB, needs: [build] }");
}

pub fn verdicts(summary: &Value) -> BTreeMap<String, String> {
    let jobs = summary["jobs"].as_array().unwrap().iter();
    jobs.map(|job| (job["id"].as_str().unwrap().into(), job["verdict"].as_str().unwrap().into())).collect()
}

fn shard(project: &Project, args: &str, name: &str) -> Run {
    project.run(&format!("{args} --out {}", project.scratch(name).display()))
}

/// Merges the scratch folders `names` into `merged`.
pub fn merge(project: &Project, names: &[&str]) -> Run {
    let mut command = project.command("report --json --out");
    command.arg(project.scratch("merged")).args(names.iter().map(|name| project.scratch(name)));
    project.start(&mut command).wait()
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let entries =
        ignore::WalkBuilder::new(folder).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    entries.map(|entry| entry.unwrap().path().strip_prefix(folder).unwrap().into()).collect()
}

#[test]
fn three_shards_merge_into_the_same_run() {
    let project = Project::new();
    varied_recipes(&project);
    let whole = project.run("all").exits(1);
    let (whole, whole_files) = (whole.summary(), files(&whole.folder()));
    for index in ["1", "2", "3"] {
        shard(&project, &format!("all --shard {index}/3"), index);
    }

    let merged: Value = serde_json::from_str(&merge(&project, &["3", "1", "2"]).exits(1).stdout()).unwrap();
    assert_eq!(verdicts(&merged), verdicts(&whole));
    assert_eq!(verdicts(&merged).len(), 5);
    let folder = project.scratch("merged");
    assert_eq!(files(&folder), whole_files);
    let failed = merged["jobs"].as_array().unwrap().iter().find(|job| job["verdict"] == "failed").unwrap();
    assert_eq!(fs::read_to_string(folder.join(failed["log"].as_str().unwrap())).unwrap(), "in unit:1\n");

    let rebuilt = project.run(&format!("report {} --json", folder.display())).exits(1);
    assert_eq!(serde_json::from_str::<Value>(&rebuilt.stdout()).unwrap(), merged);
    merge(&project, &["1", "2", "3"]).exits(1);
    project.run("history").exits(0).says("2 runs in");
}

#[test]
fn only_all_the_shards_of_one_plan_merge() {
    let project = Project::new();
    project.recipe("unit", "{ matrix: { n: [1, 2] }, run: 'true', checkout: false }");
    project.recipe("other", "{ matrix: { n: [1, 2] }, run: 'true', checkout: false }");
    shard(&project, "unit --shard 1/2", "first").exits(0);
    shard(&project, "unit --shard 2/2", "second").exits(0);
    shard(&project, "unit --shard 2/2", "second-again").exits(0);
    shard(&project, "other --shard 2/2", "foreign").exits(0);

    merge(&project, &["first"]).exits(2).says("missing: 2/2");
    merge(&project, &["first", "second", "second-again"]).exits(2).says("shard 2/2 is given twice");
    merge(&project, &["first", "foreign"]).exits(2).says("their plans differ");
    merge(&project, &["first", "nowhere"]).exits(2).says("nowhere/events.jsonl");
    assert!(!project.scratch("merged").exists());

    let [first, second] = ["first", "second"].map(|name| project.scratch(name).display().to_string());
    project.run(&format!("report {first} {second}")).exits(2).says("--out");
    project.run(&format!("report {first} {second} --out {first}")).exits(2).says("one of the folders");
    project.run(&format!("report {first}")).exits(0);
    merge(&project, &["first", "second"]).exits(0);
}

#[test]
fn an_empty_shard_merges_and_does_not_make_a_run_green() {
    let project = Project::new();
    project.recipe("only", "{ run: exit 77, checkout: false }");
    shard(&project, "all --shard 1/2", "full").exits(4);
    shard(&project, "all --shard 2/2", "empty").exits(0);
    merge(&project, &["full", "empty"]).exits(4).says("nothing was tested");
}

#[test]
fn shards_of_different_edits_do_not_merge() {
    let project = Project::new();
    project.recipe("unit", "{ matrix: { n: [1, 2] }, run: 'true' }").file("README", "one");
    shard(&project, "unit --shard 1/2", "first").exits(0);
    shard(&project, "unit --shard 2/2", "second").exits(0);
    project.file("README", "two");
    shard(&project, "unit --shard 2/2", "edited").exits(0);
    project.file("README", "one").recipe("unit", "{ matrix: { n: [1, 2] }, run: exit 0 }");
    shard(&project, "unit --shard 2/2", "other-pack").exits(0);

    merge(&project, &["first", "edited"]).exits(2).says("their uncommitted files differ");
    merge(&project, &["first", "other-pack"]).exits(2).says("the pack's files");
    merge(&project, &["first", "second"]).exits(0);
}
