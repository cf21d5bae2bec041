//! `command` and `args`: words that no shell reads.

use std::fmt;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, Deserialize, Deserializer};

use super::de::{Placed, refuse};
use super::field::Field;
use super::forms::Text;
use super::problem::{Place, quoted};
use super::template::{Part, Template};
use crate::error::UsageError;

/// Stands for a `${{ }}` while a line is split. The YAML reader lets no NUL through.
const HOLE: char = '\0';
const OPERATORS: [char; 8] = ['|', '&', ';', '<', '>', '(', ')', '`'];

#[derive(Debug, Clone)]
pub struct Command {
    pub words: Vec<Field<Text>>,
    pub place: Place,
}

enum Written {
    Line(String),
    Words(Vec<Field<Text>>),
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Written;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a command line or a list of words")
            }

            fn visit_str<E>(self, line: &str) -> Result<Written, E> {
                Ok(Written::Line(line.into()))
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, words: A) -> Result<Written, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(words)).map(Written::Words)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl<'de> Deserialize<'de> for Command {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Placed { value, place } = Placed::deserialize(deserializer)?;
        let words = match value {
            Written::Words(words) => words,
            Written::Line(line) => {
                let words = split(&line).map_err(refuse)?;
                words.into_iter().map(|word| Field::new(word, place)).collect()
            }
        };
        if words.is_empty() {
            return Err(refuse(UsageError::new("the command is empty").hint("name a program")));
        }
        Ok(Self { words, place })
    }
}

/// Splits before anything is interpolated, so that a value is never more than part of one word.
fn split(line: &str) -> Result<Vec<Template>, UsageError> {
    let mut choices = Vec::new();
    let mut outline = String::new();
    for part in Template::parse(line)?.0 {
        match part {
            Part::Text(text) => outline.push_str(&text),
            Part::Choice(_) => {
                outline.push(HOLE);
                choices.push(part);
            }
        }
    }
    if let Some(operator) = find_operator(&outline) {
        return Err(UsageError::new(format!("{} needs a shell, and there is none here", quoted(operator)))
            .hint("use `run` for a script, or put the word in quotes"));
    }
    let words = shell_words::split(&outline)
        .map_err(|_| UsageError::new("a quote is never closed").hint("close it, or write a list"))?;
    let mut choices = choices.into_iter();
    let refill = |word: &String| {
        let mut parts = Vec::new();
        for (index, text) in word.split(HOLE).enumerate() {
            parts.extend(if index > 0 { choices.next() } else { None });
            parts.push(Part::Text(text.into()));
        }
        Template(parts)
    };
    Ok(words.iter().map(refill).collect())
}

/// The first operator or comment sign outside quotes.
fn find_operator(line: &str) -> Option<&str> {
    let mut quote = None;
    let mut starts_word = true;
    let mut characters = line.char_indices();
    while let Some((index, character)) = characters.next() {
        match (quote, character) {
            (None | Some('"'), '\\') => starts_word &= matches!(characters.next(), Some((_, '\n'))),
            (Some(open), _) => quote = quote.filter(|_| character != open),
            (None, '\'' | '"') => quote = Some(character),
            (None, '#') if starts_word => return Some("#"),
            (None, _) if OPERATORS.contains(&character) => {
                let rest = &line[index..];
                return Some(&rest[..rest.len() - rest.trim_start_matches(character).len()]);
            }
            (None, _) => {}
        }
        if character != '\\' {
            starts_word = quote.is_none() && character.is_ascii_whitespace();
        }
    }
    None
}
