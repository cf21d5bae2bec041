//! Embeds the built-in pack as a table of paths, exec bits and contents.

use std::fmt::Write as _;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const PACK: [&str; 5] = ["pack.yaml", "recipes", "images", "auth-mounts", "probes"];

fn main() -> io::Result<()> {
    let folder = |name| PathBuf::from(env::var_os(name).expect("cargo sets this for a build script"));
    let root = folder("CARGO_MANIFEST_DIR");
    let mut rows = String::new();
    for path in PACK {
        println!("cargo::rerun-if-changed={path}");
        add_rows(&root, path, &mut rows)?;
    }
    fs::write(folder("OUT_DIR").join("built_in.rs"), format!("&[\n{rows}]\n"))
}

fn add_rows(root: &Path, path: &str, rows: &mut String) -> io::Result<()> {
    let metadata = fs::metadata(root.join(path))?;
    if metadata.is_file() {
        let executable = metadata.permissions().mode() & 0o100 != 0;
        let bytes = format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?}))");
        return writeln!(rows, "({path:?}, {executable}, {bytes}),").map_err(io::Error::other);
    }
    let mut entries = fs::read_dir(root.join(path))?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| entry.file_name() != "node_modules") {
        add_rows(root, &format!("{path}/{}", entry.file_name().to_string_lossy()), rows)?;
    }
    Ok(())
}
