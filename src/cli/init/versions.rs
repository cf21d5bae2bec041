//! Which versions of its language a project is tested on.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::draft::Draft;
use super::files::{Files, strings};
use crate::pack::quoted;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\d+(\.\d+){0,2}$").expect("a valid pattern"));
static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([<>]=?|[=!~]=|[=^~]?)\s*v?(\d{1,6}(?:\.\d{1,6}){0,2})((?:\.[xX*])*)(?:-[\w.]+|\.?[a-z]+[.\d]*)?(?:[\s,]+|$)")
        .expect("a valid pattern")
});

/// What a file of the project says about versions, in its own words.
pub struct Stated {
    pub source: String,
    pub values: Vec<String>,
}

impl Stated {
    pub fn new(source: &str, values: Vec<String>) -> Self {
        Self { source: source.into(), values }
    }
}

/// What asdf and mise are told. They may know the tool by different `names`.
pub fn of_version_managers(files: &Files, names: &[&str]) -> Result<Vec<Stated>> {
    let lines = files.lines(".tool-versions")?;
    let words = lines.iter().map(|line| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
    let listed =
        words.filter(|words| names.contains(&words[0].as_str())).flat_map(|words| words[1..].to_vec());
    let mut stated = vec![Stated::new(".tool-versions", listed.collect())];
    for path in ["mise.toml", ".mise.toml"] {
        let tool = &files.toml(path)?["tools"][names[0]];
        stated.push(Stated::new(path, strings(tool.get("version").unwrap_or(tool))));
    }
    Ok(stated)
}

/// What `read` makes of the first statement that it understands.
pub fn first_understood<T>(
    stated: impl IntoIterator<Item = Stated>,
    draft: &mut Draft,
    read: impl Fn(&str) -> Option<T>,
) -> Option<Vec<T>> {
    for Stated { source, values } in stated {
        let mut understood = Vec::new();
        for value in &values {
            match read(value.trim()) {
                Some(version) => understood.push(version),
                None => draft.note(format!("{} in {source} is left out: it names no image", quoted(value))),
            }
        }
        if !understood.is_empty() {
            draft.origin = Some(source);
            return Some(understood);
        }
    }
    None
}

pub fn is_number(text: &str) -> bool {
    NUMBER.is_match(text)
}

/// The oldest and the newest of the `usual` release lines that `range` admits, or else the newest of `others`.
/// A line is the start of a version: `[22]` or `[3, 12]`.
pub fn ends_of(range: &str, usual: &[Vec<u64>], others: &[Vec<u64>]) -> Option<Vec<String>> {
    let name = |line: &Vec<u64>| line.iter().map(u64::to_string).collect::<Vec<_>>().join(".");
    let admitted =
        |lines: &[Vec<u64>]| -> Vec<_> { lines.iter().filter(|it| admits(range, it)).map(name).collect() };
    match (&admitted(usual)[..], admitted(others).pop()) {
        ([oldest, .., newest], _) => Some(vec![oldest.clone(), newest.clone()]),
        ([only], _) => Some(vec![only.clone()]),
        ([], other) => other.map(|other| vec![other]),
    }
}

/// Whether a range, as npm, pip or Poetry write it, admits the last release of a line, which is what the
/// line's image holds. The `semver` crate reads only Cargo's ranges.
fn admits(range: &str, line: &[u64]) -> bool {
    let version: Vec<_> = line.iter().copied().chain([u64::MAX; 3]).take(3).collect();
    range.split("||").any(|choice| {
        let choice = match choice.split_once(" - ") {
            Some((from, to)) => format!(">={from} <={to}"),
            None => choice.trim().to_owned(),
        };
        let mut rest = if matches!(choice.as_str(), "*" | "x") { "" } else { choice.as_str() };
        while !rest.is_empty() {
            let Some(found) = COMPARISON.captures(rest) else { return false };
            let bound: Vec<u64> = found[2].split('.').filter_map(|part| part.parse().ok()).collect();
            let start = &version[..bound.len()];
            let shares = |parts: usize| start >= &bound[..] && start[..parts] == bound[..parts];
            let holds = match &found[1] {
                ">=" => start >= &bound[..],
                // For pip, 3.9.1 is above 3.9. For npm, 20.1 is not above 20.
                ">" if line.len() > 1 => start >= &bound[..],
                ">" => start > &bound[..],
                "<=" => start <= &bound[..],
                "<" => start < &bound[..],
                "!=" => start != bound || found[3].is_empty(),
                "^" => shares(1),
                "~" => shares(bound.len().min(2)),
                "~=" => shares(bound.len() - 1),
                _ => bound.iter().zip(line).all(|(bound, part)| bound == part),
            };
            if !holds {
                return false;
            }
            rest = &rest[found[0].len()..];
        }
        true
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_gives_its_oldest_and_newest_line() {
        let node = |range| ends_of(range, &[vec![20], vec![22], vec![24]], &[vec![18], vec![26]]);
        let python = |range| ends_of(range, &(9..=14).map(|minor| vec![3, minor]).collect::<Vec<_>>(), &[]);
        for (found, expected) in [
            (node(">=20.19.0"), "20 24"),
            (node("*"), "20 24"),
            (node(">20"), "22 24"),
            (node("^18.18 || ^22.1.0"), "22"),
            (node(">= 18 < 24"), "20 22"),
            (node("20 - 22"), "20 22"),
            (node("22.x"), "22"),
            (node("v22.3.0"), "22"),
            (node(">=25.0.0-0"), "26"),
            (node("^18"), "18"),
            (node("current"), ""),
            (python(">=3.8"), "3.9 3.14"),
            (python(">3.10, <3.13"), "3.10 3.12"),
            (python(">=3.9,!=3.9.*,!=3.10.1,<4"), "3.10 3.14"),
            (python("~=3.11"), "3.11 3.14"),
            (python("~=3.11.2"), "3.11"),
            (python("==3.12.*"), "3.12"),
            (python("^3.10"), "3.10 3.14"),
            (python("<3"), ""),
        ] {
            assert_eq!(found.unwrap_or_default().join(" "), expected);
        }
    }
}
