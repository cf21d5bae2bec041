//! `ocdock init`.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{IMAGE, Project};

fn without_a_pack() -> Project {
    let project = Project::with_own_pack();
    fs::remove_dir_all(&project.pack).unwrap();
    project
}

fn recipe(project: &Project) -> String {
    fs::read_to_string(project.pack.join("recipes/test.yaml")).unwrap()
}

#[test]
fn each_kind_of_project_gets_a_matrix() {
    for (files, step, ids) in [
        (&["Cargo.toml"][..], "cargo test", ["test:dev", "test:release"]),
        (&["package.json", "package-lock.json"], "npm ci", ["test:22", "test:24"]),
        (&["package.json", "pnpm-lock.yaml"], "pnpm install", ["test:22", "test:24"]),
        (&["pyproject.toml"], "pytest -e .", ["test:3.12", "test:3.14"]),
        (&["requirements.txt"], "-r requirements.txt", ["test:3.12", "test:3.14"]),
    ] {
        let project = without_a_pack();
        for file in files {
            project.file(file, "");
        }
        project.run("init").exits(0);
        assert!(recipe(&project).contains(step), "{}", recipe(&project));
        let plan: Value = serde_json::from_str(&project.run("plan --json").exits(0).stdout()).unwrap();
        assert_eq!(plan["jobs"].as_array().unwrap().iter().map(|job| &job["id"]).collect::<Vec<_>>(), ids);
    }
}

#[test]
fn the_recipe_points_editors_at_the_schema() {
    let project = without_a_pack();
    project.run("init --language rust").exits(0);
    let recipe = recipe(&project);
    let path = recipe.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
    let schema = fs::read_to_string(project.pack.join("recipes").join(path)).unwrap();
    assert!(schema.trim_end() == project.run("schema recipe").exits(0).stdout().trim_end());
    assert!(schema.contains("\"matrix\""));
}

#[test]
fn nothing_is_written_when_the_language_is_unclear() {
    let project = without_a_pack();
    project.run("init").exits(2).says("--language");
    project.file("Cargo.toml", "").file("package.json", "").commit();
    project.run("init").exits(2).says("rust and node");
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn a_pack_is_never_overwritten() {
    let project = Project::with_own_pack();
    project.recipe("test", "run: mine").file("Cargo.toml", "").commit();
    project.run("init").exits(2).says("is already there");
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn the_pack_of_a_node_project_runs_its_tests() {
    let project = without_a_pack();
    let test =
        |sum| format!("require('node:test')('adds', () => require('node:assert').equal(1 + 1, {sum}));");
    project.file("package.json", r#"{ "scripts": { "test": "node --test" } }"#).file("sum.test.js", test(2));
    project.run("init").exits(0);
    let image = std::env::var("OCDOCK_BASE_IMAGE").unwrap_or_else(|_| "node:24-bookworm".into());
    let command = format!("test 24 -e TEST_IMAGE={image}");
    assert!(project.run(&command).exits(0).log("test:24").contains("pass 1"));
    project.file("sum.test.js", test(3));
    assert!(project.run(&command).exits(1).log("test:24").contains("fail 1"));
    fs::remove_file(project.checkout.join("sum.test.js")).unwrap();
    project.run(&command).exits(4);
}

fn ids(project: &Project) -> String {
    let plan: Value = serde_json::from_str(&project.run("plan --json").exits(0).stdout()).unwrap();
    let job = |job: &Value| format!("{}@{}", job["id"].as_str().unwrap(), job["image"].as_str().unwrap());
    plan["jobs"].as_array().unwrap().iter().map(job).collect::<Vec<_>>().join(" ")
}

#[test]
fn versions_come_from_the_project_however_its_files_were_saved() {
    let engines = ("package.json", "{\n\"engines\": { \"node\": \">=20.19\" }\n}\n");
    let pnpm = ("package.json", r#"{ "engines": { "node": ">=20" }, "packageManager": "pnpm@11.0.4" }"#);
    let requires = ("pyproject.toml", "[project]\nrequires-python = '>=3.10,<3.14'\n");
    let cargo = ("Cargo.toml", "[package]\nrust-version = '1.80'\n");
    let pinned = "test:dev@rust:1.85.0 test:release@rust:1.85.0";
    for (files, expected) in [
        (&[engines][..], "test:20@node:20 test:24@node:24"),
        (&[pnpm], "test:22@node:22 test:24@node:24"),
        (&[engines, (".nvmrc", "v22.11.0 # ours\n")], "test:22.11.0@node:22.11.0"),
        (&[engines, (".nvmrc", "lts/Jod\n")], "test:jod@node:jod"),
        (&[engines, (".tool-versions", "ruby 3\nnodejs 22.1.0\n")], "test:22.1.0@node:22.1.0"),
        (&[requires], "test:3.10@python:3.10 test:3.13@python:3.13"),
        (
            &[requires, (".python-version", "3.10\nmy-venv\n3.11\n")],
            "test:3.10@python:3.10 test:3.11@python:3.11",
        ),
        (&[("setup.py", "setup(python_requires='>=3.13')\n")], "test:3.13@python:3.13 test:3.14@python:3.14"),
        (&[cargo], "test:1.80:dev@rust:1.80 test:latest:dev@rust:latest test:latest:release@rust:latest"),
        (&[cargo, ("rust-toolchain", "1.85.0\n")], pinned),
        (&[cargo, ("rust-toolchain.toml", "[toolchain]\nchannel = '1.85.0'\n")], pinned),
    ] {
        let project = without_a_pack();
        for (path, text) in files {
            project.file(path, format!("\u{feff}\n{text}\n").replace('\n', "\r\n"));
        }
        project.run("init").exits(0).says("The versions are taken from");
        assert_eq!(ids(&project), expected);
        assert!(!project.run("check").exits(0).stderr().contains("warning"));
    }
}

#[test]
fn the_setup_follows_the_projects_files() {
    let scm = "[project]\n[project.optional-dependencies]\ndev = []\n[build-system]\nrequires = ['setuptools-scm>=8']";
    let vitest = r#"{ "scripts": { "test": "tsc && vitest", "prepare": "husky" } }"#;
    let member = r#"{ "scripts": { "prepare": "tsc" } }"#;
    let workspace = ("pnpm-workspace.yaml", "packages:\n  - 'libs/*'\n");
    for (files, wanted, unwanted) in [
        (&[("pyproject.toml", scm)][..], &["git: history", "--extra dev 'setuptools-scm>=8'"][..], "uv sync"),
        (&[("pyproject.toml", "[project]"), ("uv.lock", "")], &["uv sync --frozen", "uv.lock"], "git:"),
        (&[("package.json", vitest)], &["--reporter=junit", "delete scripts.prepare"], "run prepare"),
        (
            &[("package.json", "{}"), workspace, ("libs/a/package.json", member)],
            &["**/package.json", "run prepare"],
            "junit",
        ),
    ] {
        let project = without_a_pack();
        files.iter().for_each(|(path, text)| _ = project.file(path, text));
        project.run("init").exits(0);
        project.run("check").exits(0);
        let recipe = recipe(&project);
        assert!(wanted.iter().all(|text| recipe.contains(text)) && !recipe.contains(unwanted), "{recipe}");
    }
}

#[test]
fn a_broken_project_file_is_named_and_nothing_is_written() {
    for (path, text, place) in
        [("Cargo.toml", "[a]\nb =", "Cargo.toml:2"), ("package.json", "{\n,", "line 2")]
    {
        let project = without_a_pack();
        project.file(path, text).run("init").exits(2).says(path).says(place);
        assert!(!project.pack.exists());
    }
}

#[test]
fn a_failed_cargo_test_is_named() {
    let project = without_a_pack();
    project.file("Cargo.toml", "").run("init").exits(0);
    let output = "     Running unittests src/lib.rs (target/debug/deps/a-1)\n\
                  test adds ... ok\ntest slow ... ignored, later\ntest less - should panic ... FAILED\n\nfailures:\n\n\
                  ---- less stdout ----\ntest printed ... ok\nthread 'less' panicked at src/lib.rs:1:1:\n\
                  \x1b2 < 1 & \"so\"\n\nfailures:\n    less\n";
    let convert =
        "files: [cargo-junit.awk]\nrun: awk -f /ocdock/cargo-junit.awk output >junit.xml\njunit: junit.xml";
    project.file("output", output).recipe("convert", &format!("image: {IMAGE}\n{convert}"));
    let run = project.run("convert").exits(1).says("less").says("2 < 1 & \"so\"");
    assert_eq!(run.job("convert")["tests"], json!({ "passed": 1, "failed": 1, "skipped": 1 }));
}

#[test]
fn a_checkout_of_the_built_in_pack_keeps_its_lanes() {
    let project = without_a_pack().env("GIVEN", "by the host");
    project.file("package.json", r#"{ "name": "openclaw" }"#);
    let lanes = project.run("list").exits(0).stdout();
    project.run("init").exits(0).says("ocdock trust");
    assert_eq!(project.run("list").exits(0).stdout(), lanes);

    project.recipe("mine", &format!("image: {IMAGE}\npass_env: [GIVEN]\nrun: echo \"<$GIVEN>\""));
    assert_eq!(project.run("list").exits(0).stdout().lines().count(), lanes.lines().count() + 1);
    assert!(project.run("mine").exits(0).log("mine").contains("<>"));
    project.run("trust").exits(0).says("(2 files)");
    assert!(project.run("mine").exits(0).log("mine").contains("<by the host>"));
}
