//! Reading a pack, and choosing jobs from it.

use std::os::unix::fs::symlink;

use crate::harness::{IMAGE, Project, Run};

#[track_caller]
fn refused(project: &Project, args: &str) -> Run {
    let run = project.run(args).exits(2);
    assert_eq!(run.stdout(), "");
    let runs = project.state().join("runs").read_dir();
    assert_eq!(runs.map_or(0, Iterator::count), 0, "a run was started");
    run
}

#[test]
fn a_bad_recipe_stops_even_the_good_ones() {
    let project = Project::new();
    project.recipe("good", "run: 'true'").recipe("bad", "run: 'true'\ntimout: 20m\n");
    let expected = "\
error: unknown key `timout` in a recipe
 --> recipes/bad.yaml:2:1
  |
2 | timout: 20m
  | ^^^^^^
hint: did you mean `timeout`?
";
    for args in ["good", "all", "check", "list", "plan"] {
        assert_eq!(refused(&project, args).stderr(), expected, "{args}");
    }
}

#[test]
fn a_mistake_in_an_overlay_is_found_without_its_flag() {
    let project = Project::new();
    project.recipe("a", "run: 'true'\nmock: { needs: [gone] }");
    refused(&project, "check").says("no job matches `gone` (with --mock)").says("recipes/a.yaml:2:17");
}

#[test]
fn a_mistyped_selection_starts_nothing() {
    let project = Project::new();
    project.recipe("plugins", "run: 'true'\nmatrix: { from: [folder, tarball] }");
    refused(&project, "plugns").says("did you mean `plugins`?");
    refused(&project, "plugins tarbal").says("did you mean `tarball`?");
    refused(&project, "run plugins 'nope:*'").says("no job matches `nope:*`");
}

#[test]
fn a_link_cannot_bring_a_host_file_into_a_job() {
    let project = Project::with_own_pack();
    project
        .home_file("private/key", "made-up")
        .pack_file("bin/go", "")
        .recipe("a", "run: 'true'\nfiles: [bin]");
    symlink(project.home.join("private/key"), project.pack.join("bin/key")).unwrap();
    refused(&project, "a").says("`bin/key` leads out of the pack");
}

#[test]
fn matrix_values_reach_the_job_as_typed() {
    let project = Project::new();
    let saved_on_windows =
        "\u{feff}matrix:\r\n  v: [3.1, 3.10, 3.0, no]\r\n\r\nrun: |\r\n  cd /\r\n  echo \"<$MATRIX_V>\"\r\n";
    project.pack_file("recipes/a.yml", saved_on_windows);
    let run = project.run("a").exits(0);
    for value in ["3.1", "3.10", "3.0", "no"] {
        assert!(run.log(&format!("a:{value}")).contains(&format!("<{value}>\n")), "{run}");
    }
}

#[test]
fn a_host_value_stays_text() {
    let value = "a b'; echo \"$(echo ran)\" ${{ env.HOME }}";
    let project = Project::new().env("GIVEN", value);
    project.recipe("script", "env: { A: '${{ env.GIVEN }}' }\nrun: printf '<%s>' \"$A\"");
    project.recipe("words", "command: printf '<%s>' ${{ env.GIVEN }}");
    let run = project.run("all").exits(0);
    for job in ["script", "words"] {
        assert!(run.log(job).contains(&format!("<{value}>")), "{}", run.log(job));
    }
}

#[test]
fn a_recipe_named_like_a_command_is_reached_by_run() {
    let project = Project::new();
    project.recipe("check", "run: echo the recipe");
    project.run("check").exits(0).says("ocdock run check");
    assert!(project.run("run check").exits(0).log("check").contains("the recipe"));
}

#[test]
fn the_repositorys_own_pack_is_valid() {
    let project = Project::with_own_pack();
    let mut list = project.command("list -C");
    project.start(list.arg(env!("CARGO_MANIFEST_DIR"))).exits(0).says("shellcheck");
}

#[test]
fn a_recipe_that_needs_a_variable_is_listed_without_it() {
    let project = Project::new();
    project.recipe("custom", "run: 'true'\nimage: ${{ env.MY_IMAGE }}");
    project.run("list").exits(0).says("custom");
    refused(&project, "custom").says("`image` comes out empty");
}

#[test]
fn check_refuses_all_that_plan_would() {
    let project = Project::new();
    project.recipe("a", "run: 'true'\ntimeout: ${{ env.LIMIT }}");
    project.run("check").exits(0);
    for flags in ["-e LIMIT=soon", "--require b", "--ref nowhere", "--release 1.0.0"] {
        let [check, plan] = ["check", "plan"].map(|command| refused(&project, &format!("{command} {flags}")));
        assert_eq!(check.stderr(), plan.stderr());
    }
}

#[test]
fn require_takes_the_words_that_select_jobs() {
    let project = Project::new();
    project.recipe("two", "matrix: { a: [x, y], b: [1] }\nrun: exit 77");
    project.run("run two:x").exits(4);
    project.run("run two:x --require two:x").exits(1);
}

#[test]
fn check_warns_of_a_failure_that_a_pipe_would_lose() {
    let project = Project::new();
    project.recipe("a", "run: make | tee log");
    project.run("check").exits(0).says("warning: ").says("recipes/a.yaml:1:").says("shell: bash");
    project.recipe("a", "shell: bash\nrun: make | tee log");
    assert!(!project.run("check").exits(0).stderr().contains("warning"));
}

#[test]
fn a_first_line_names_the_interpreter_of_every_script() {
    let project = Project::new();
    project.recipe(
        "a",
        r#"
        run: |
          #!/bin/awk -f
          BEGIN { getline made <"/tmp/made"; print made, "job by awk", ARGV[1] }
        setup:
          run: |
            #!/bin/awk -f
            BEGIN { print "setup and" >"/tmp/made" }
        services:
          s:
            run: |
              #!/bin/awk -f
              BEGIN { system("touch /tmp/up; sleep 600") }
            ready:
              run: |
                #!/bin/awk -f
                BEGIN { exit system("test -e /tmp/up") }
        "#,
    );
    assert!(project.run("a -- word").exits(0).log("a").contains("setup and job by awk word"));
    project.run("shell a -- /ocdock/job again").exits(0).says("job by awk again");
}

#[test]
fn a_dockerfile_of_the_pack_builds_a_commit_older_than_the_pack() {
    let project = Project::with_own_pack();
    std::fs::remove_dir_all(&project.pack).unwrap();
    project.file("v", "old").file("Dockerfile", "theirs").file("big", "").file(".dockerignore", "big\n");
    let old = project.commit();
    project.file("v", "new").recipe("a", "image: app\ncheckout: false\nrun: cat /app/v; echo; ls -A /app");
    project.image("app", "COPY . /app");
    project.pack_file("images/app/image.yaml", "context: .\ndockerfile_in: pack");
    let log = project.run(&format!("a --ref {old}")).exits(0).log("a");
    let lines: Vec<_> = log.lines().collect();
    assert!(lines.contains(&"old") && lines.contains(&"Dockerfile") && !lines.contains(&"big"), "{log}");
    assert!(!log.contains(".Dockerfile"), "{log}");
    assert!(project.run("a").exits(0).log("a").contains("new\n"));

    project.image("app", "COPY . /app\nRUN echo edited >/app/v");
    project.pack_file("images/app/Dockerfile.dockerignore", "README\n");
    let log = project.run(&format!("a --ref {old}")).exits(0).log("a");
    assert!(log.contains("edited\n") && log.contains("big\n") && !log.contains("README"), "{log}");
}

#[test]
fn bisect_builds_each_commit_with_a_dockerfile_of_the_pack() {
    let project = Project::with_own_pack();
    std::fs::remove_dir_all(&project.pack).unwrap();
    let [good, _, culprit, _] =
        ["fine 1", "fine 2", "bug 3", "bug 4"].map(|text| project.file("v", text).commit());
    project.recipe("a", "image: app\ncheckout: false\nrun: grep fine /app/v").image("app", "COPY . /app");
    project.pack_file("images/app/image.yaml", "context: .\ndockerfile_in: pack");
    assert_eq!(project.run(&format!("bisect a --good {good} --bad HEAD")).exits(0).stdout().trim(), culprit);
}

#[test]
fn check_notices_a_missing_dockerfile() {
    let project = Project::new();
    project.recipe("a", "image: app\nrun: 'true'");
    project.pack_file("images/app/image.yaml", "context: .\ndockerfile_in: pack");
    refused(&project, "check").says("the pack has no file `images/app/Dockerfile`");
    project.pack_file("images/app/image.yaml", "context: web");
    refused(&project, "check").says("`web/Dockerfile`, is not in the checkout");
    project.file("web/Dockerfile", format!("FROM {IMAGE}")).file(".gitignore", "Dockerfile");
    refused(&project, "check").says("is ignored by git");
    project.file(".gitignore", "").run("check").exits(0);
    refused(&project, "check --ref HEAD").says("is not in the commit");
    project.commit();
    project.run("check --ref HEAD").exits(0);
}
