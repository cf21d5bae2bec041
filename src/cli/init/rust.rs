//! The recipe of a Cargo project.

use anyhow::Result;

use super::draft::{Draft, axis, list};
use super::files::{Files, strings};
use super::versions::{self, Stated};

const TOOLCHAIN_FILES: [&str; 2] = ["rust-toolchain", "rust-toolchain.toml"];

pub fn draft(files: &Files, draft: &mut Draft) -> Result<()> {
    let manifest = files.toml("Cargo.toml")?;
    let mut pins = Vec::new();
    for path in TOOLCHAIN_FILES {
        pins.push(match &files.lines(path)?[..] {
            [channel] if !channel.contains(['=', '[']) => Stated::new(path, vec![channel.clone()]),
            _ => Stated::new(path, strings(&files.toml(path)?["toolchain"]["channel"])),
        });
    }
    pins.extend(versions::of_version_managers(files, &["rust"])?);
    // For a channel without an image of its own, rustup follows the toolchain file in the setup.
    let tag = |pin: &str| Some(if versions::is_number(pin) { pin } else { "1" }.to_owned());
    let (mut image, mut versions, mut exclude) = ("'rust:1'".to_owned(), String::new(), String::new());
    if let Some(pinned) = versions::first_understood(pins, draft, tag) {
        image = format!("'rust:{}'", pinned[0]);
    } else {
        let stated = [&manifest["package"], &manifest["workspace"]["package"]]
            .map(|package| Stated::new("`rust-version` of Cargo.toml", strings(&package["rust-version"])));
        let number = |text: &str| versions::is_number(text).then(|| text.to_owned());
        if let Some(oldest) = versions::first_understood(stated, draft, number) {
            image = "matrix.rust.image".into();
            versions = format!(
                "rust:\n  {}",
                axis("rust", &[oldest[0].clone(), "latest".into()]).replace('\n', "\n  ")
            );
            exclude = format!("[{{ rust: {}, profile: release }}]", oldest[0]);
        }
    }
    let mut inputs = vec!["**/Cargo.toml".to_owned()];
    inputs.extend(files.existing(&[&["Cargo.lock", ".cargo", "vendor"][..], &TOOLCHAIN_FILES].concat()));
    let values = [
        ("CACHE", if versions.is_empty() { "target" } else { "target-${{ matrix.rust }}" }.into()),
        ("VERSIONS", versions),
        ("EXCLUDE", exclude),
        ("IMAGE", image),
        ("INPUTS", list(&inputs)),
        (
            "TEST",
            if manifest["workspace"].is_null() { "cargo test" } else { "cargo test --workspace" }.into(),
        ),
    ];
    draft.recipe(include_str!("../../../templates/init/rust.yaml"), &values);
    draft.files.push(("cargo-junit.awk", include_str!("../../../templates/init/cargo-junit.awk").into()));
    Ok(())
}
