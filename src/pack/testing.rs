//! Packs for unit tests.

use proptest::test_runner::{Config, RngSeed};

use super::{Pack, PackFile, PackFiles};
use crate::error::UsageError;

/// A bare name is a recipe. Unless given, `pack.yaml` sets the default image `base:1`.
pub fn try_pack(files: &[(&str, &str)]) -> Result<Pack, UsageError> {
    let manifest = [("pack.yaml", "image: base:1")];
    let manifest = manifest.iter().filter(|_| files.iter().all(|(path, _)| *path != "pack.yaml"));
    let files = files.iter().chain(manifest).map(|(path, text)| PackFile {
        path: if path.contains(['/', '.']) { (*path).into() } else { format!("recipes/{path}.yaml") },
        executable: false,
        bytes: text.as_bytes().into(),
    });
    Pack::load(PackFiles::in_memory(files.collect())).map_err(|error| error.downcast().expect("a refusal"))
}

#[track_caller]
pub fn pack(files: &[(&str, &str)]) -> Pack {
    match try_pack(files) {
        Ok(pack) => pack,
        Err(refusal) => panic!("{refusal}"),
    }
}

#[track_caller]
pub fn parse<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
    let parsed = super::yaml::parse(0, yaml).and_then(|tree| super::de::from_node(&tree, "a value"));
    parsed.unwrap_or_else(|problem| panic!("{problem:?}"))
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
