//! Packages that are not published: `--release FILE.tgz` and `--packed`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::harness::{IMAGE, Project, Run, write};

/// A user who is not root installs the package. `read` prints what it holds, and fails on `bad`.
/// `pack` packs the checkout's `content`.
fn project() -> Project {
    let project = Project::new();
    project.pack_file("pack.yaml", format!("image: {IMAGE}\npackage: example\npacking: pack\n"));
    project.pack_file("images/app/image.yaml", "args: { TARBALL: '${{ tarball }}' }");
    project.image(
        "app",
        "ARG TARBALL\nCOPY . /context\nRUN mkdir /package; chown 1000 /package\nUSER 1000\n\
         RUN echo published >/package/content; \
         [ -z \"$TARBALL\" ] || tar -xzf \"/context/$TARBALL\" -C /package --strip-components 1",
    );
    project.recipe(
        "read",
        "image: app\nrun: echo $OCDOCK_RELEASE; ! grep bad /package/content && cat /package/content",
    );
    let script = "mkdir package; cp content package.json package; \
                  cat /proc/sys/kernel/random/uuid >package/stamp; tar -czf example.tgz package";
    project.recipe("pack", &format!("manual: true\nartifacts: ['*.tgz']\nrun: {script}"));
    project.file("package.json", manifest("example")).file("content", "one\n");
    project
}

fn manifest(name: &str) -> String {
    format!(r#"{{ "name": "{name}", "version": "1.1.0" }}"#)
}

fn tarball(project: &Project, file: &str, name: &str, content: &str) -> PathBuf {
    let folder = project.scratch("tarballs");
    write(&folder.join("package/package.json"), manifest(name));
    write(&folder.join("package/content"), format!("{content}\n"));
    let packed = project.isolated("tar").current_dir(&folder).args(["-czf", file, "package"]).status();
    assert!(packed.unwrap().success());
    folder.join(file)
}

fn hash(run: &Run) -> String {
    run.summary()["subject"]["tarball"]["sha256"].as_str().unwrap().to_owned()
}

#[test]
fn a_file_is_tested_and_known_by_its_content() {
    let project = project();
    let file = tarball(&project, "my build.tgz", "example", "first");
    let command = format!("read --reuse --release '{}'", file.display());
    let first = project.run(&command).exits(0);
    assert_eq!(first.log("read"), "1.1.0\nfirst\n");
    let sum = project.isolated("sha256sum").arg(&file).output().unwrap().stdout;
    assert_eq!(hash(&first).as_bytes(), &sum[..64]);
    let named = format!("my build.tgz (SHA-256 {})", &hash(&first)[..10]);
    assert!(
        [first.stderr(), first.read("junit.xml"), first.read("report.html")]
            .iter()
            .all(|it| it.contains(&named))
    );
    assert_eq!(project.run("read --reuse --release 1.1.0").exits(0).log("read"), "1.1.0\npublished\n");

    // The same name and version: neither reused, nor a flake of the one before.
    tarball(&project, "my build.tgz", "example", "bad");
    project.run(&command).exits(1);
    let history: serde_json::Value =
        serde_json::from_str(&project.run("history --json").exits(0).stdout()).unwrap();
    assert_eq!(history["histories"][0]["jobs"][0]["flaky"], 0, "{history}");
    tarball(&project, "my build.tgz", "example", "mended");
    assert_eq!(project.run("rerun").exits(0).log("read"), "1.1.0\nmended\n");
}

#[test]
fn a_wrong_file_or_a_pack_that_would_not_use_it_is_refused() {
    let project = project();
    let run = |file: PathBuf| project.run(&format!("read --release {}", file.display())).exits(2);
    run(tarball(&project, "other.tgz", "other", "")).says("other.tgz: it is the package \"other\"");
    run("gone.tgz".into()).says("gone.tgz: No such file");
    project.pack_file("images/app/image.yaml", "args: { VERSION: '${{ release }}' }");
    run(tarball(&project, "right.tgz", "example", "")).says("no image of the pack takes a package");
    project.run("read --packed").exits(2).says("no image of the pack takes a package");
    project.pack_file("pack.yaml", format!("image: {IMAGE}\npackage: example\npacking: pakc\n"));
    project.run("check").exits(2).says("pack.yaml:3").says("did you mean `pack`");
}

#[test]
fn shards_and_repros_need_the_same_package() {
    let project = project();
    project.recipe("second", "image: app\nrun: 'true'");
    let [one, two] = [("one.tgz", "bad"), ("two.tgz", "bad too")]
        .map(|(file, content)| tarball(&project, file, "example", content).display().to_string());
    let shard = |index, file: &str| {
        let run = project.run(&format!("all --shard {index}/2 --release {file}"));
        run.folder().display().to_string()
    };
    let merged = project.scratch("merged");
    let merge = format!("report {} {} --out {}", shard(1, &one), shard(2, &two), merged.display());
    project.run(&merge).exits(2).says("one tested one.tgz").says("the other two.tgz");

    let failed = project.run(&format!("read --release {one}")).exits(1);
    let repro = project.run("repro read").exits(0).stdout();
    assert_eq!(hash(&project.run(&format!("repro {repro}")).exits(1)), hash(&failed));
    let elsewhere = Project::new();
    elsewhere.run(&format!("repro {repro}")).exits(2).says("this machine does not have it");
    elsewhere.run(&format!("repro {repro} --release {two}")).exits(2).says("two.tgz is another");
    assert_eq!(elsewhere.run(&format!("repro {repro} --release {one}")).exits(1).log("read"), "1.1.0\nbad\n");
}

#[test]
fn the_checkout_is_packed_once_for_each_content() {
    let project = project();
    let out = project.scratch("out");
    let run = || project.run(&format!("read --packed --out {}", out.display()));
    let read = |path| fs::read_to_string(out.join(path)).unwrap();
    let summary = || serde_json::from_str::<serde_json::Value>(&read("summary.json")).unwrap();
    run().exits(0);
    let first = summary()["subject"]["tarball"].clone();
    assert_eq!(
        (read("logs/read.log").as_str(), first["file"].as_str()),
        ("1.1.0\none\n", Some("example.tgz"))
    );
    run().exits(0).says("REUSED");
    assert_eq!(summary()["subject"]["tarball"], first);
    project.file("content", "two\n");
    run().exits(0);
    assert_eq!(read("logs/read.log"), "1.1.0\ntwo\n");
    assert!(project.run("shell read --packed -- cat /package/content").exits(0).stdout().ends_with("two\n"));

    fs::remove_file(project.checkout.join("content")).unwrap();
    project.run("raed --packed").exits(2).says("did you mean `read`");
    run().exits(1).says("there is no package to test");
    assert_eq!([&summary()["jobs"][0]["id"], &summary()["jobs"][0]["verdict"]], ["pack", "failed"]);
}

#[test]
fn a_bisection_packs_each_commit_or_ends_at_a_file() {
    let project = project();
    let good = project.commit();
    project.file("content", "before the gap\n").commit();
    // The middle of four suspects, so that it is tried first.
    fs::remove_file(project.checkout.join("content")).unwrap();
    project.commit();
    project.file("content", "two\n").commit();
    let first_bad = project.file("content", "bad\n").commit();
    let run = project.run(&format!("bisect read --packed --good {good} --bad main")).exits(0);
    assert_eq!(run.says("is not testable").stdout(), format!("{first_bad}\n"));

    let npm = project.scratch("bin").join("npm");
    write(&npm, "#!/bin/sh\necho '[\"1.0.0\", \"1.1.0\", \"1.2.0\"]'");
    fs::set_permissions(&npm, Permissions::from_mode(0o755)).unwrap();
    let file = tarball(&project, "next.tgz", "example", "bad").display().to_string();
    let project = project.env("PATH", npm.parent().unwrap().to_str().unwrap());
    let run = project.run(&format!("bisect read --good 1.0.0 --bad {file}")).exits(0).says("1.1.0 is good");
    assert!(run.stdout().starts_with("next.tgz@"), "{run}");
    project.run(&format!("bisect read --good {file} --bad {file}")).exits(2).says("the same package");
}
