use super::*;
use crate::pack::PackFiles;

#[test]
fn the_built_in_pack_loads() {
    Pack::load(PackFiles::built_in()).unwrap();
}
