//! `ocdock init`.

use std::fs;

use serde_json::Value;

use crate::harness::Project;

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
