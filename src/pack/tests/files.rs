use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use tempfile::TempDir;

use crate::pack::testing::pack;
use crate::pack::{Pack, PackFile, PackFiles};

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, text) in files {
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn paths(files: &[PackFile]) -> Vec<&str> {
    files.iter().map(|file| file.path.as_str()).collect()
}

#[test]
fn the_content_is_all_that_a_run_can_read() {
    let recipe =
        "run: x\nfiles: [./bin/]\nrelease: { mock: { services: { s: { run: y, files: [mock.sh] } } } }";
    let root = folder(&[
        ("pack.yml", "image: a"),
        ("recipes/a.yaml", recipe),
        ("images/a/Dockerfile", ""),
        ("images/a/etc/.hidden", ""),
        ("auth-mounts/a.yaml", "env: [A]"),
        ("bin/go", ""),
        ("bin/node_modules/x", ""),
        ("binary", ""),
        ("mock.sh", ""),
        ("target/large", ""),
    ]);
    fs::set_permissions(root.path().join("bin/go"), fs::Permissions::from_mode(0o755)).unwrap();
    let content = Pack::load(PackFiles::read(root.path()).unwrap()).unwrap().content().unwrap();
    let expected =
        "auth-mounts/a.yaml bin/go images/a/Dockerfile images/a/etc/.hidden mock.sh pack.yml recipes/a.yaml";
    assert_eq!(paths(&content).join(" "), expected);
    assert!(content.iter().all(|file| file.executable == (file.path == "bin/go")));
    assert_eq!(Pack::load(PackFiles::in_memory(content.clone())).unwrap().content().unwrap(), content);
}

#[test]
fn links_are_followed_only_inside_the_pack() {
    let root = folder(&[("pack/recipes/a.yaml", "inside"), ("pack/bin/x", ""), ("private/key", "outside")]);
    let link = |target: &str, name: &str| symlink(target, root.path().join("pack").join(name)).unwrap();
    let files = PackFiles::read(&root.path().join("pack")).unwrap();
    link("../recipes/a.yaml", "bin/a");
    link("nowhere", "bin/dangling");
    let found = files.under("bin").unwrap();
    assert_eq!((paths(&found), &found[0].bytes[..]), (vec!["bin/a", "bin/x"], &b"inside"[..]));

    link("../private", "out");
    link("../../private/key", "recipes/b.yaml");
    for path in ["out", "out/key", "recipes", "../private/key"] {
        assert!(files.under(path).unwrap_err().to_string().contains("leads out of the pack"), "{path}");
    }
    link(".", "bin/loop");
    assert!(files.under("bin").unwrap_err().to_string().contains("in the pack"));
}

#[test]
fn a_folder_without_recipes_is_no_pack() {
    let root = folder(&[("pack.yaml", "")]);
    for path in [root.path().to_owned(), root.path().join("gone")] {
        assert!(PackFiles::read(&path).unwrap_err().to_string().contains("is not a pack"));
    }
}

#[test]
fn a_file_that_is_not_utf8_is_refused_with_its_line() {
    let file = PackFile { path: "recipes/a.yaml".into(), executable: false, bytes: b"run: x\n# \xe9".into() };
    let refusal = Pack::load(PackFiles::in_memory(vec![file])).unwrap_err().to_string();
    assert!(refusal.starts_with("recipes/a.yaml:2 is not UTF-8"), "{refusal}");
}

#[test]
fn the_built_in_pack_is_the_repositorys() {
    let content = |files| Pack::load(files).unwrap().content().unwrap();
    let on_disk = content(PackFiles::read(env!("CARGO_MANIFEST_DIR").as_ref()).unwrap());
    let built_in = content(PackFiles::built_in());
    assert_eq!(paths(&built_in), paths(&on_disk));
    assert!(built_in == on_disk);
}

#[test]
fn a_pack_recognises_its_checkout() {
    let picky = pack(&[("pack.yaml", "recognise: { file: name, matches: '^ours' }")]);
    assert!(picky.recognises(folder(&[("name", "ours")]).path()));
    assert!(!picky.recognises(folder(&[("name", "theirs")]).path()));
    assert!(!picky.recognises(folder(&[]).path()));
    assert!(pack(&[]).recognises(folder(&[]).path()));
}

#[test]
fn a_change_on_disk_does_not_reach_a_pack_that_was_read() {
    let root = folder(&[("recipes/a.yaml", "{ image: a, run: x, files: bin }"), ("bin/go", "read")]);
    let pack = Pack::load(PackFiles::read(root.path()).unwrap()).unwrap();
    let content = pack.content().unwrap();
    for path in ["recipes/a.yaml", "bin/go", "bin/new"] {
        fs::write(root.path().join(path), "later").unwrap();
    }
    assert_eq!(pack.content().unwrap(), content);
    assert_eq!(pack.files.under("bin").unwrap(), content[..1]);
    assert_eq!(content[0].bytes, b"read");
}

#[test]
fn a_pack_that_extends_the_built_in_one_replaces_files_by_name_and_adds_the_rest() {
    let own = [
        ("pack.yml", "extends: builtin\nexcludes: [mine]\nname: fork"),
        ("probes/lib/env.ts", "replaced"),
        ("recipes/added.yaml", "extends: _probe\nrun: x"),
        ("recipes/qr.yml", "run: x\ndescription: Replaced"),
    ];
    let built_in = Pack::load(PackFiles::built_in()).unwrap();
    let pack = Pack::load(PackFiles::read(folder(&own).path()).unwrap()).unwrap();
    assert_eq!(paths(&pack.own_files.all()), own.map(|(path, _)| path));

    // A repro file holds the content, and must not depend on the built-in pack of whoever opens it.
    let alone = Pack::load(PackFiles::in_memory(pack.content().unwrap())).unwrap();
    assert!(alone.manifest.extends.is_none());
    for pack in [pack, alone] {
        assert_eq!(pack.recipes().count(), built_in.recipes().count() + 1);
        assert!(pack.recipes().any(|recipe| recipe.name == "qr" && recipe.description == "Replaced"));
        assert_eq!(pack.files.under("probes/lib/env.ts").unwrap()[0].bytes, b"replaced");
        assert_eq!(pack.files.under("probes").unwrap().len(), built_in.files.under("probes").unwrap().len());
        assert_eq!(
            (pack.manifest.name.as_deref(), &pack.manifest.package),
            (Some("fork"), &built_in.manifest.package)
        );
        assert_eq!(pack.manifest.excludes, [&built_in.manifest.excludes[..], &["mine".into()]].concat());
    }
    assert!(PackFiles::read(folder(&own[..1]).path()).is_ok());
}
