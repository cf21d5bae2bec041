//! JSON Schemas of a pack's files, for editors.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::{ImageSpec, Login, Manifest, Recipe};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum SchemaKind {
    /// recipes/NAME.yaml
    Recipe,
    /// images/NAME/image.yaml
    Image,
    /// auth-mounts/NAME.yaml
    Login,
    /// pack.yaml
    Pack,
}

pub fn schema(kind: SchemaKind) -> Value {
    // Draft 7 is the one that every YAML editor knows.
    let generator = SchemaSettings::draft07().with_transform(RecursiveTransform(as_read)).into_generator();
    let mut schema = match kind {
        SchemaKind::Recipe => generator.into_root_schema_for::<Recipe>(),
        SchemaKind::Image => generator.into_root_schema_for::<ImageSpec>(),
        SchemaKind::Login => generator.into_root_schema_for::<Login>(),
        SchemaKind::Pack => generator.into_root_schema_for::<Manifest>(),
    };
    schema.insert("patternProperties".into(), json!({ "^x-": true }));
    schema.to_value()
}

/// Widens a type to what the reader takes: any scalar for text, one scalar for a list, and null.
fn as_read(schema: &mut Schema) {
    schema.remove("default");
    let Some(given) = schema.get("type").filter(|_| schema.get("enum").is_none()) else { return };
    let has =
        |name: &str| given == name || given.as_array().is_some_and(|all| all.iter().any(|one| one == name));
    let text = has("string") || has("array");
    let types = ["object", "array", "string", "number", "integer", "boolean", "null"].into_iter();
    let types = types.filter(|name| {
        has(name) || *name == "null" || text && matches!(*name, "string" | "number" | "boolean")
    });
    let types = json!(types.collect::<Vec<_>>());
    schema.insert("type".into(), types);
}
