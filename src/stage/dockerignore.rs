//! `.dockerignore`, read as the docker client reads it. Unlike in git, every pattern starts at the top, and
//! `!` can bring back a file inside an excluded folder.

use regex::RegexSet;

use crate::error::UsageError;

#[derive(Default)]
pub struct Dockerignore {
    patterns: RegexSet,
    /// For each pattern, whether it began with `!`.
    brings_back: Vec<bool>,
}

impl Dockerignore {
    /// `file` names the text in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self, UsageError> {
        let (mut expressions, mut brings_back) = (Vec::new(), Vec::new());
        for (index, line) in text.strip_prefix('\u{feff}').unwrap_or(text).lines().enumerate() {
            if line.starts_with('#') || line.trim().is_empty() {
                continue;
            }
            let negated = line.trim().strip_prefix('!');
            let pattern = negated.unwrap_or(line).trim();
            expressions.push(translate(pattern).map_err(|cause| {
                UsageError::new(format!("{file}:{}: bad pattern {:?}: {cause}", index + 1, line.trim()))
                    .hint("put a backslash before a character that stands for itself")
            })?);
            brings_back.push(negated.is_some());
        }
        let patterns = RegexSet::new(expressions).map_err(|_| {
            UsageError::new(format!("{file} is too large to match")).hint("use fewer or shorter patterns")
        })?;
        Ok(Self { patterns, brings_back })
    }

    /// The last pattern that matches the path, or a folder above it, decides.
    pub fn ignores(&self, path: &[u8]) -> bool {
        let last = self.patterns.matches(&String::from_utf8_lossy(path)).iter().next_back();
        last.is_some_and(|index| !self.brings_back[index])
    }
}

/// A relative path without `.`, `..` or needless slashes; `..` stays only where it leads out.
pub fn clean(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match (part, parts.last()) {
            ("" | ".", _) => {}
            ("..", Some(last)) if *last != ".." => _ = parts.pop(),
            ("..", None) if path.starts_with('/') => {}
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

fn translate(pattern: &str) -> Result<String, &'static str> {
    if pattern.is_empty() {
        return Err("nothing follows the `!`");
    }
    let pattern = clean(pattern);
    let mut expression = String::from("(?s)^");
    let mut rest = pattern.as_str();
    // Docker takes `**` and then plain text for a suffix, so `**.log` matches `a/b.log`.
    if let Some(suffix) = rest.strip_prefix("**")
        && !suffix.starts_with('/')
        && !suffix.contains(['*', '?', '[', ']', '\\'])
    {
        expression.push_str(".*");
        rest = suffix;
    }
    while let Some(character) = next(&mut rest) {
        match character {
            '*' if rest.starts_with('*') => {
                rest = rest.strip_prefix("*/").unwrap_or(&rest[1..]);
                expression.push_str(if rest.is_empty() { ".*" } else { "(?:.*/)?" });
            }
            '*' => expression.push_str("[^/]*"),
            '?' => expression.push_str("[^/]"),
            '[' => expression.push_str(&translate_class(&mut rest)?),
            '\\' => expression.push_str(&literal(next(&mut rest).ok_or("it ends in a backslash")?)),
            _ => expression.push_str(&literal(character)),
        }
    }
    Ok(expression + "(?:/|$)")
}

/// Reads what follows a `[`.
fn translate_class(rest: &mut &str) -> Result<String, &'static str> {
    let mut class = String::from(if eat(rest, '^') { "[^" } else { "[" });
    loop {
        let low = class_member(rest)?;
        let high = if eat(rest, '-') { class_member(rest)? } else { low };
        if low > high {
            return Err("a range runs backwards");
        }
        class.push_str(&format!("{}-{}", literal(low), literal(high)));
        if eat(rest, ']') {
            return Ok(class + "]");
        }
    }
}

fn class_member(rest: &mut &str) -> Result<char, &'static str> {
    match next(rest) {
        Some('-' | ']') => return Err("a `[…]` lacks a character"),
        Some('\\') => next(rest),
        member => member,
    }
    .ok_or("a `[` is not closed")
}

fn next(rest: &mut &str) -> Option<char> {
    let character = rest.chars().next()?;
    *rest = &rest[character.len_utf8()..];
    Some(character)
}

fn eat(rest: &mut &str, character: char) -> bool {
    rest.starts_with(character) && next(rest).is_some()
}

fn literal(character: char) -> String {
    regex::escape(character.encode_utf8(&mut [0; 4]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::stage::testing::seeded;

    fn ignores(text: &str, path: &str) -> bool {
        Dockerignore::parse(".dockerignore", text).unwrap().ignores(path.as_bytes())
    }

    #[test]
    fn patterns_mean_what_they_do_to_docker() {
        for (text, ignored, kept) in [
            ("*.md", "a.md", "docs/a.md"),
            ("**/*.md", "docs/deep/a.md", "a.mdx"),
            ("**.md", "docs/a.md", "a.mdx"),
            ("docs/", "docs", "src/docs"),
            ("/./x/../docs", "docs/a", "docs2"),
            ("a/**", "a/b/c", "a"),
            ("a/**/c", "a/c", "a/bc"),
            ("a?c", "aéc", "a/c"),
            ("[^a-c\\]]x", "dx", "]x"),
            ("a+(b)|{c}$", "a+(b)|{c}$", "aab"),
            ("\\*", "*", "a"),
            ("#a\n #b", "#b", "#a"),
            ("*\n!src/**/*.c", "src/n.txt", "src/a/b/x.c"),
            ("!a\na\nb\n! b", "a", "b"),
            ("\u{feff}a \r\n\r\n.\r\n", "a", "b"),
        ] {
            assert!(ignores(text, ignored), "{text:?} must ignore {ignored}");
            assert!(!ignores(text, kept), "{text:?} must keep {kept}");
        }
    }

    #[test]
    fn a_bad_pattern_is_refused_with_its_line() {
        for pattern in ["!", "[a", "[]", "[a-]", "[z-a]", "a\\"] {
            let refusal = Dockerignore::parse("x.dockerignore", &format!("good\n{pattern}")).err().unwrap();
            assert!(refusal.message.starts_with("x.dockerignore:2: "), "{refusal}");
        }
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn any_text_gives_a_matcher_or_names_a_line(text in r"[-\]\[ab/.*?!\\^#&~é \r\n]{0,16}", path: Vec<u8>) {
            match Dockerignore::parse("file", &text) {
                Ok(_) => {
                    let ignores = |last| Dockerignore::parse("file", &format!("{text}\n{last}")).unwrap().ignores(&path);
                    prop_assert!(ignores("**") && !ignores("!**"));
                }
                Err(refusal) => prop_assert!(refusal.message.contains("bad pattern"), "{refusal}"),
            }
        }

        #[test]
        fn an_escaped_name_matches_itself_and_what_is_below(name in r"[!-\-0-~é]{1,8}") {
            let pattern: String = name.chars().flat_map(|character| ['\\', character]).collect();
            for (suffix, ignored) in [("", true), ("/x", true), ("x", false)] {
                prop_assert_eq!(ignores(&pattern, &(name.clone() + suffix)), ignored);
            }
        }
    }
}
