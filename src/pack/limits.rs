//! What a pack may hold. `docs/packs.md` states the same figures.

pub const YAML_KIB: u64 = 256;
pub const YAML_DEPTH: usize = 32;
/// What the aliases of one file may add to it.
pub const ALIAS_KIB: usize = 1024;
/// Recipes, images or logins.
pub const DEFINITIONS: usize = 1000;
/// The files that one recipe extends, directly or not.
pub const EXTENDS: usize = 32;
/// The cells of one matrix, before `exclude`.
pub const MATRIX_CELLS: usize = 5000;
pub const MATRIX_AXES: usize = 16;
pub const MATRIX_EXCLUDES: usize = 1000;
/// The jobs of a pack, and of a plan with its repeats.
pub const JOBS: usize = 20_000;
/// The recipes of a pack, each counted once for each of its jobs.
pub const EXPANDED_MIB: usize = 64;
/// Pairs of a job and one that it needs.
pub const NEEDS: usize = 1_000_000;
pub const FOLDER_ENTRIES: usize = 10_000;
pub const FOLDER_MIB: u64 = 256;
/// All the files that can affect a run, which are held in memory.
pub const PACK_MIB: u64 = 1024;
