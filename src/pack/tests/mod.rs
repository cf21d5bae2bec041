mod files;
mod fuzz;
mod refusals;

use clap::ValueEnum;

use super::testing::pack;
use super::{RecipeSummary, SchemaKind, schema};

#[test]
fn recipes_are_summed_up_in_one_line_and_fragments_not_at_all() {
    let pack = pack(&[("a", "extends: _b\ndescription: |\n  Two\n  lines"), ("_b", "run: x\nmanual: true")]);
    let expected = RecipeSummary { name: "a".into(), description: "Two lines".into(), manual: true };
    assert_eq!(pack.recipes().collect::<Vec<_>>(), [expected]);
}

#[test]
fn the_published_schemas_are_current() {
    for kind in SchemaKind::value_variants() {
        let name = kind.to_possible_value().unwrap().get_name().to_owned();
        let path = format!("{}/schema/{name}.json", env!("CARGO_MANIFEST_DIR"));
        let current = format!("{:#}\n", schema(*kind));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        let published = std::fs::read_to_string(&path).unwrap();
        assert!(published == current, "{path} is stale: run `UPDATE_SCHEMAS=1 cargo test --lib schemas`");
    }
}

#[test]
fn the_manual_names_every_key() {
    let (recipes, packs) = (include_str!("../../../docs/recipes.md"), include_str!("../../../docs/packs.md"));
    for (kind, page) in [(SchemaKind::Recipe, recipes), (SchemaKind::Image, packs), (SchemaKind::Pack, packs)]
    {
        let schema = schema(kind);
        let inner = schema["definitions"].as_object().into_iter().flat_map(|types| types.values());
        let keys = inner.chain([&schema]).filter_map(|each| each["properties"].as_object()).flatten();
        for (key, _) in keys {
            assert!(page.contains(&format!("`{key}`")), "{kind:?}: `{key}` is not in the manual");
        }
    }
}
