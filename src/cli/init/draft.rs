//! What `init` is about to write and to say.

use indexmap::IndexSet;
use regex::{Captures, Regex};

#[derive(Default)]
pub struct Draft {
    /// Paths in the pack, and their text.
    pub files: Vec<(&'static str, String)>,
    /// The file that the versions are from.
    pub origin: Option<String>,
    pub notes: Vec<String>,
}

impl Draft {
    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Puts each value in place of its `@NAME@`, with its lines indented alike. A line that holds an empty
    /// value is dropped.
    pub fn recipe(&mut self, template: &str, values: &[(&str, String)]) {
        let hole = Regex::new("@([A-Z_]+)@").expect("a valid pattern");
        let value = |found: &Captures| {
            &values.iter().find(|(name, _)| *name == &found[1]).expect("a value for each name").1
        };
        let mut recipe = String::new();
        for line in template.lines().filter(|line| hole.captures_iter(line).all(|it| !value(&it).is_empty()))
        {
            let next_line = format!("\n{}", &line[..line.len() - line.trim_start().len()]);
            recipe += &hole.replace_all(line, |found: &Captures| value(found).replace('\n', &next_line));
            recipe.push('\n');
        }
        self.files.push(("recipes/test.yaml", recipe));
    }
}

/// A YAML list on one line. A JSON string is a YAML string too.
pub fn list(items: &[String]) -> String {
    let is_plain =
        |item: &str| item.chars().all(|each| each.is_ascii_alphanumeric() || "._-/".contains(each));
    let item =
        |item: &String| if is_plain(item) { item.clone() } else { serde_json::json!(item).to_string() };
    format!("[{}]", items.iter().map(item).collect::<Vec<_>>().join(", "))
}

/// Words for a script, each kept on one line.
pub fn words(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    shell_words::join(words.into_iter().map(|word| word.as_ref().replace(char::is_control, " ")))
}

/// The values of an axis, one for each tag of an image.
pub fn axis(image: &str, tags: &[String]) -> String {
    let value = |tag| format!("- {{ name: {tag}, image: \"{image}:{tag}\" }}");
    tags.iter().collect::<IndexSet<_>>().into_iter().map(value).collect::<Vec<_>>().join("\n")
}
