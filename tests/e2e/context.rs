//! Build contexts from the checkout.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::{IMAGE, Project, docker};

const LIST: &str = "find /c -type f | sort";

/// An image `name` that copies the checkout's folder `name` to /c, and a recipe `name` that lists it.
fn copy_context(project: &Project, name: &str, dockerignore: &str) {
    let dockerfile = format!("FROM {IMAGE}\nLABEL project={:?}\nCOPY . /c\n", project.home);
    project
        .file(&format!("{name}/Dockerfile"), dockerfile)
        .file(&format!("{name}/.dockerignore"), dockerignore);
    project.pack_file(&format!("images/{name}/image.yaml"), format!("context: {name}\n"));
    project.recipe(name, &format!("image: {name}\ncheckout: false\nrun: {LIST}"));
}

#[test]
fn only_what_dockerignore_lets_through_enters_the_image_and_its_tag() {
    let project = Project::new();
    copy_context(&project, "app", "*\n!src/**/*.c\n");
    project.file("app/src/a/b/x.c", "").file("app/src/n.txt", "");
    project.file(".gitignore", "private.c\n").file("app/src/private.c", "");
    let first = project.run("app").exits(0);
    assert_eq!(first.log("app"), "/c/src/a/b/x.c\n");

    let is_built_after =
        |path| project.file(path, "edited").run("app").exits(0).summary()["images"][0]["built"] == true;
    assert!(!is_built_after("app/src/n.txt"));
    assert!(is_built_after("app/src/a/b/x.c"));
}

#[test]
fn a_context_keeps_its_bytes_modes_and_links_whatever_the_order_of_its_names() {
    let project = Project::new();
    project.file("docker/app.Dockerfile", format!("FROM {IMAGE}\nCOPY . /c\n"));
    project.pack_file("images/app/image.yaml", "context: .\ndockerfile: ./docker/app.Dockerfile");
    project.file("a/large", "0123456789".repeat(100_000)).file("a.empty", "").file("a-b/run", "echo ran");
    fs::set_permissions(project.checkout.join("a-b/run"), Permissions::from_mode(0o755)).unwrap();
    symlink("a//missing", project.checkout.join("link")).unwrap();
    let script = "cd /c; cmp a/large /checkout/a/large; cat a.empty; a-b/run; readlink link; ls docker";
    project.recipe("r", &format!("image: app\nrun: {script}"));
    assert_eq!(project.run("r").exits(0).log("r"), "ran\na//missing\napp.Dockerfile\n");
}

#[test]
fn a_context_may_have_thousands_of_files() {
    let project = Project::new();
    copy_context(&project, "app", "Dockerfile\n.dockerignore");
    (0..8000).for_each(|number| _ = project.file(&format!("app/{}/{number}", number % 50), [b'x'; 2000]));
    assert_eq!(project.run("app").exits(0).log("app").lines().count(), 8000);
}

fn any_dockerignore() -> impl Strategy<Value = String> {
    let part = select(&["a", "b", "ab", "*", "**", "?", "a*", "*.c", "[a-b]", "[^a]*", "x.c", "."][..]);
    let line = (
        select(&["", "", "/", "!", "! /"][..]),
        prop::collection::vec(part, 1..4),
        select(&["", "", "/", " "][..]),
    );
    let line = line.prop_map(|(start, parts, end)| format!("{start}{}{end}\n", parts.join("/")));
    prop::collection::vec(line, 2..6).prop_map(|lines| lines.concat())
}

#[test]
fn generated_dockerignores_keep_what_the_docker_client_keeps() {
    let (project, mut runner) = (Project::new(), TestRunner::deterministic());
    let folder = prop::collection::vec(select(&["a/", "b/", "ab/"][..]), 0..4);
    let paths = prop::collection::vec((folder, select(&["x.c", "y", ".z"][..])), 40);
    let mut cases = Vec::new();
    for number in 0..10 {
        let (name, dockerignore) =
            (format!("case{number}"), any_dockerignore().new_tree(&mut runner).unwrap());
        copy_context(&project, &name, &dockerignore.current());
        for (folders, file) in paths.new_tree(&mut runner).unwrap().current() {
            project.file(&format!("{name}/{}{file}", folders.concat()), "");
        }
        cases.push((name, dockerignore.current()));
    }
    let run = project.run("all").exits(0);
    for (name, dockerignore) in cases {
        let tag = format!("ocdock-test/context:{}-{name}", run.id());
        docker(&format!("build --quiet --no-cache --tag {tag} {}", project.checkout.join(&name).display()));
        let theirs = docker(&format!("run --rm --network none {tag} sh -c '{LIST}'"));
        docker(&format!("rmi {tag}"));
        assert_eq!(run.log(&name).trim_end(), theirs, "with this .dockerignore:\n{dockerignore}");
    }
}
