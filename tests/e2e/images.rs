//! Building, finding and pulling images.

use std::process::Command;

use serde_json::Value;

use crate::harness::{IMAGE, Project, Run, docker};

fn image(run: &Run, name: &str) -> Value {
    run.summary()["images"].as_array().unwrap().iter().find(|image| image["name"] == name).unwrap().clone()
}

fn exists(id: &str) -> bool {
    Command::new("docker").args(["image", "inspect", id]).output().unwrap().status.success()
}

#[test]
fn an_image_is_built_once_for_each_change_of_its_inputs() {
    let project = Project::new();
    let dockerfile =
        format!("FROM {IMAGE}\nARG WORD\nCOPY . /app\nRUN echo $WORD {} > /word\n", project.home.display());
    project.file("Dockerfile", dockerfile).file("src", "one\n").file("notes.md", "a");
    project.pack_file(
        "images/app/image.yaml",
        "context: .\ninputs: ['!*.md']\nargs: { WORD: '${{ env.WORD }}' }",
    );
    project.recipe("r", "image: app\nmatrix: { n: [1, 2] }\nrun: cat /app/src");
    let built = |args| image(&project.run(args).exits(0), "app")["built"] == true;
    assert!(built("r") && !built("r"));
    project.file("notes.md", "b");
    assert!(!built("r"), "it is no input");
    assert!(built("r -e WORD=new") && built("r --rebuild"));

    let commit = project.file("src", "two\n").commit();
    let run = project.run("r --no-build").exits(0);
    assert_eq!((run.log("r:1").as_str(), &image(&run, "app")["stale"]), ("one\n", &true.into()));
    let run = project.run("r").exits(0);
    assert_eq!((run.log("r:1").as_str(), &image(&run, "app")["built_from"]), ("two\n", &commit.into()));
}

#[test]
fn one_users_clean_spares_anothers_copy_of_the_same_image_and_tools() {
    let users = [Project::new(), Project::new()];
    for user in &users {
        user.pack_file("images/kit/Dockerfile", format!("FROM {IMAGE}\nRUN mkdir /kit && touch /kit/made"));
        user.recipe("r", "checkout: false\ntools: { /kit: kit }\nrun: test -e /kit/made").run("r").exits(0);
    }
    users[0].run("clean --all").exits(0);
    assert_eq!(image(&users[1].run("r").exits(0), "kit")["built"], false);
}

#[test]
fn a_child_is_rebuilt_with_its_parent() {
    let project = Project::new();
    project.pack_file("images/child/Dockerfile", "ARG PARENT\nFROM $PARENT\nRUN cp /word /copy\n");
    project.pack_file("images/child/image.yaml", "parent: base").recipe("r", "image: child\nrun: cat /copy");
    for word in ["one", "two"] {
        project.image("base", &format!("RUN echo {word} > /word"));
        assert_eq!(project.run("r").exits(0).log("r").trim(), word);
    }
}

#[test]
fn a_broken_build_shows_its_cause_and_spares_the_other_jobs() {
    let project = Project::new();
    project.image("broken", "RUN echo the-$((6*7))-cause && exit 7");
    project.recipe("a", "image: broken\nmatrix: { n: [1, 2] }\nrun: 'true'").recipe("b", "run: 'true'");
    let run = project.run("all").exits(1).says("the-42-cause");
    assert_eq!(
        [&run.job("a:1")["verdict"], &run.job("a:2")["verdict"], &run.job("b")["verdict"]],
        ["error", "error", "passed"]
    );
    assert!(run.log("a:1").contains("the-42-cause"));
    assert_eq!(run.events("image-started").len(), 1);
    project.run("build").exits(1).says("the-42-cause");
}

#[test]
fn build_prepares_what_no_build_then_takes() {
    let project = Project::new();
    project.image("app", "RUN touch /built").recipe("r", "image: app\nrun: test -e /built");
    project.run("r --no-build").exits(1).says("never been built");
    project.run("build r").exits(0);
    assert_ne!(image(&project.run("r --no-build").exits(0), "app")["stale"], true);
}

#[test]
fn an_image_removed_from_outside_is_built_again_and_old_ones_are_evicted() {
    let project = Project::new();
    project.recipe("r", "image: app\ncheckout: false\nrun: 'true'");
    let ids: Vec<_> = (0..5)
        .map(|edit| {
            project.image("app", &format!("ENV EDIT={edit}"));
            image(&project.run("r").exits(0), "app")["id"].as_str().unwrap().to_owned()
        })
        .collect();
    assert_eq!(ids.iter().map(|id| exists(id)).collect::<Vec<_>>(), [false, true, true, true, true]);
    docker(&format!("rmi {}", ids[4]));
    assert_eq!(image(&project.run("r").exits(0), "app")["built"], true);
    project.run("clean").exits(0);
    assert!(!ids.iter().any(|id| exists(id)));
}

#[test]
fn a_rebuild_leaves_no_image_behind_and_a_stale_tool_marks_its_job() {
    let project = Project::new();
    project.image("kit", "RUN mkdir /kit && echo $RANDOM$RANDOM > /kit/made");
    project.recipe("r", "checkout: false\ntools: { /kit: kit }\nrun: cat /kit/made");
    let first = image(&project.run("r").exits(0), "kit")["id"].as_str().unwrap().to_owned();
    project.run("r --rebuild").exits(0);
    assert!(!exists(&first));
    let run = project.image("kit", "RUN mkdir /kit").run("r --no-build").exits(0);
    assert_eq!(run.job("r")["stale_image"], true);
}
