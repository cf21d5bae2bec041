//! `auth-mounts/NAME.yaml`, as written.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::forms::is_variable;

/// The files and variables that make up one tool's credentials.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// Further names by which a recipe can ask for this login.
    pub providers: Vec<String>,
    /// How to log in, for the reason of a skip: "run `tool login`".
    pub hint: Option<String>,
    /// Files that hold credentials.
    pub files: Vec<FileEntry>,
    /// Files that go along, but are no login by themselves.
    pub settings: Vec<HomePath>,
    /// Variables that hold credentials.
    pub env: Vec<VariablePattern>,
    /// Providers that need no credential where a recipe names them.
    pub keyless: Vec<String>,
    /// A path under the home folder, and the variable that moves it elsewhere on the host.
    pub relocate: BTreeMap<HomePath, Relocation>,
    /// The most jobs of a run that use this login at once.
    pub max_jobs: Option<NonZeroU32>,
    /// Leaves it out where a recipe asks for `all`.
    pub only_by_name: bool,
    /// Makes each provider a login of its own, with its name for `{PROVIDER}` in `env`.
    pub per_provider: bool,
    /// With `per_provider`: further variables of single providers.
    pub provider_env: BTreeMap<String, Vec<VariablePattern>>,
    /// What the login supplies under `--mock`. Without it, its first variable gets a made-up value.
    pub mock: Option<StandIns>,
}

/// A credentials file, and what its JSON holds where.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginFile {
    pub path: HomePath,
    /// The file is a login only if one of these has a value.
    #[serde(default)]
    pub token: Vec<JsonPointer>,
    /// Refresh tokens. A dummy takes their place.
    #[serde(default)]
    pub withhold: Vec<JsonPointer>,
    /// When the token expires: a timestamp, or a JWT.
    pub expires: Option<JsonPointer>,
    /// In a store of several credentials, the field of each that names its provider.
    pub provider: Option<JsonPointer>,
    /// The item in the macOS keychain that holds this file's content.
    pub keychain: Option<String>,
    /// Holds refresh tokens in a form that cannot be edited: only `--refresh copy` hands it over.
    #[serde(default)]
    pub sealed: bool,
    /// The refresh token does not rotate, so a job that would outlast the token gets it.
    #[serde(default)]
    pub reusable: bool,
    /// The file is an SQLite database, and the JSON is in one of its cells.
    pub sqlite: Option<SqliteCell>,
    /// The tool no longer reads this file once one of the login's databases holds credentials.
    #[serde(default)]
    pub legacy: bool,
}

/// Where a database has its JSON. A job's copy has that row, those of `keep`, and no others.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqliteCell {
    pub table: String,
    pub column: String,
    /// Columns, and the values that tell the row from others.
    #[serde(default)]
    pub row: BTreeMap<String, String>,
    /// Further rows that go along: for each table, columns and their values, or `{}` for all rows.
    #[serde(default)]
    pub keep: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StandIns {
    /// Path and content.
    pub files: BTreeMap<HomePath, String>,
    pub env: BTreeMap<VariableName, String>,
}

/// A [`LoginFile`], written as a map or as just its path.
#[derive(Debug, Clone)]
pub struct FileEntry(pub LoginFile);

impl<'de> Deserialize<'de> for FileEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PathOrMap).map(Self)
    }
}

struct PathOrMap;

impl<'de> Visitor<'de> for PathOrMap {
    type Value = LoginFile;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path, or a map with `path`")
    }

    fn visit_str<E: de::Error>(self, path: &str) -> Result<LoginFile, E> {
        Ok(LoginFile {
            path: path.to_owned().try_into().map_err(E::custom)?,
            token: Vec::new(),
            withhold: Vec::new(),
            expires: None,
            provider: None,
            keychain: None,
            sealed: false,
            reusable: false,
            sqlite: None,
            legacy: false,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<LoginFile, A::Error> {
        LoginFile::deserialize(MapAccessDeserializer::new(map))
    }
}

impl JsonSchema for FileEntry {
    fn schema_name() -> Cow<'static, str> {
        "FileEntry".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<HomePath>(), generator.subschema_for::<LoginFile>()] })
    }
}

/// A string that `$check` has accepted.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident, $check:ident) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                $check(&text).map(|()| Self(text))
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }
    };
}

checked_text!(
    /// A file, folder or glob, relative to the home folder.
    HomePath,
    check_home_path
);
checked_text!(
    /// A JSON pointer, in which `*` stands for every key or index.
    JsonPointer,
    check_pointer
);
checked_text!(
    /// A variable's name.
    VariableName,
    check_variable
);
checked_text!(
    /// A variable's name, or the start of one and `*`.
    VariablePattern,
    check_variable_pattern
);
checked_text!(
    /// A variable that holds a path, alone or followed by `/` and a path below it. Of several, with `||`
    /// between them, the first that is set counts.
    Relocation,
    check_relocation
);

fn check_home_path(path: &str) -> Result<(), String> {
    let parts = || path.strip_suffix('/').unwrap_or(path).split('/');
    if path.starts_with('~') || path.contains('\0') || parts().any(|part| matches!(part, "" | "." | "..")) {
        return Err(format!(
            "`{path}` is not a path under the home folder: write it like `.tool/auth.json`, \
             without `.`, `..`, `~` or a leading `/`"
        ));
    }
    if path.contains("**") {
        return Err(format!("`{path}` has `**`: name the folder instead, which brings all that is in it"));
    }
    match parts().find_map(|part| globset::Glob::new(part).err()) {
        Some(error) => Err(format!("`{path}` is not a valid glob: {}", error.kind())),
        None => Ok(()),
    }
}

fn check_pointer(pointer: &str) -> Result<(), String> {
    if pointer.starts_with('/') {
        return Ok(());
    }
    Err(format!("`{pointer}` is not a JSON pointer: write it like `/tokens/refresh_token`"))
}

fn check_variable(name: &str) -> Result<(), String> {
    if is_variable(name) {
        return Ok(());
    }
    Err(format!("`{name}` is not a variable name: use letters, digits and `_`"))
}

fn check_variable_pattern(pattern: &str) -> Result<(), String> {
    if is_variable(&pattern.strip_suffix('*').unwrap_or(pattern).replace("{PROVIDER}", "P")) {
        return Ok(());
    }
    Err(format!("`{pattern}` is not a variable name: use letters, digits and `_`, and `*` only after them"))
}

impl Relocation {
    /// Each variable, and the path below it, if any.
    pub fn choices(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        relocation_choices(self)
    }
}

fn relocation_choices(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split("||").map(str::trim).map(|place| match place.split_once('/') {
        Some((variable, below)) => (variable, Some(below)),
        None => (place, None),
    })
}

fn check_relocation(text: &str) -> Result<(), String> {
    relocation_choices(text).try_for_each(|(variable, below)| {
        check_variable(variable).and_then(|()| below.map_or(Ok(()), check_home_path))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(login: serde_json::Value) -> String {
        serde_json::from_value::<Login>(login).unwrap_err().to_string()
    }

    #[test]
    fn a_file_is_a_path_or_a_map() {
        let files = json!({ "files": [".a/*.json", { "path": ".b/", "withhold": ["/*/refresh"] }] });
        let login: Login = serde_json::from_value(files).unwrap();
        assert_eq!(&*login.files[0].0.path, ".a/*.json");
        assert_eq!(&*login.files[1].0.withhold[0], "/*/refresh");
    }

    #[test]
    fn paths_stay_under_the_home_folder() {
        for path in ["", ".", "..", "../x", "a/../../x", "/etc/passwd", "~/x", "a//b", "./a", "/"] {
            assert!(refusal(json!({ "files": [path] })).contains("under the home folder"), "{path}");
            assert!(refusal(json!({ "settings": [path] })).contains("under the home folder"), "{path}");
        }
        assert!(refusal(json!({ "relocate": { ".a": "A_HOME/../x" } })).contains("under the home folder"));
    }

    #[test]
    fn a_pattern_cannot_take_every_variable() {
        for pattern in ["*", "*_KEY", "A B", "1A", ""] {
            assert!(refusal(json!({ "env": [pattern] })).contains("not a variable name"), "{pattern}");
        }
    }

    #[test]
    fn a_misspelt_withhold_is_refused() {
        assert!(refusal(json!({ "files": [{ "path": "a", "withold": ["/r"] }] })).contains("withold"));
        assert!(refusal(json!({ "files": [{ "path": "a", "withhold": ["a.r"] }] })).contains("pointer"));
    }
}
