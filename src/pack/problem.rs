//! Mistakes in a pack, and how they are shown with the line that holds them.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Deserialize;

use crate::error::UsageError;

/// A range of bytes in one of the [`Sources`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub struct Place {
    pub(super) file: usize,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Place {
    pub fn blame(self, refusal: UsageError) -> Problem {
        Problem { refusal, place: Some(self) }
    }

    pub fn refuse(self, message: impl Into<String>, hint: impl Into<String>) -> Problem {
        self.blame(UsageError::new(message).hint(hint))
    }
}

#[derive(Debug)]
pub struct Problem {
    pub(super) refusal: UsageError,
    pub(super) place: Option<Place>,
}

impl Problem {
    /// The innermost place wins.
    pub fn or_at(self, place: Place) -> Self {
        Self { place: self.place.or(Some(place)), ..self }
    }
}

impl From<UsageError> for Problem {
    fn from(refusal: UsageError) -> Self {
        Self { refusal, place: None }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.refusal.fmt(f)
    }
}

impl std::error::Error for Problem {}

/// The path and text of each YAML file read so far.
#[derive(Debug, Clone, Default)]
pub struct Sources(Vec<(String, String)>);

impl Sources {
    /// Returns the file's number, and its text without a BOM or CRLF.
    pub(super) fn add(&mut self, path: &str, text: &str) -> (usize, &str) {
        let file = self.0.len();
        self.0.push((path.into(), text.trim_start_matches('\u{feff}').replace("\r\n", "\n")));
        (file, &self.0[file].1)
    }

    pub fn explain(&self, Problem { refusal, place }: Problem) -> UsageError {
        let Some(place) = place else { return refusal };
        let (path, text) = &self.0[place.file];
        let span = underline(text, place, &refusal.message);
        let start = text[..span.start].rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[start..].split('\n').next().unwrap_or_default();
        let snippet = Snippet::source(line)
            .line_start(text[..start].matches('\n').count() + 1)
            .path(path)
            .annotation(AnnotationKind::Primary.span(span.start - start..span.end - start));
        let report = [Level::ERROR.no_name().primary_title(&refusal.message).element(snippet)];
        // The renderer shows C0 controls as symbols, but lets C1 controls through.
        let message = Renderer::plain()
            .render(&report)
            .replace(|each| ('\u{80}'..='\u{9f}').contains(&each), "\u{fffd}");
        UsageError { message, hint: refusal.hint.clone() }
    }
}

/// What the message quotes first, if the value holds it, and else the value; one line at most.
fn underline(text: &str, place: Place, message: &str) -> Range<usize> {
    // An error at the end of the file belongs to its last line.
    let start = text.floor_char_boundary(place.start.min(text.trim_end().len()));
    let value = &text[start..text.floor_char_boundary(place.end).max(start)];
    let culprit = message.split('`').nth(1).filter(|culprit| !culprit.is_empty());
    let (offset, part) =
        culprit.and_then(|culprit| Some((value.find(culprit)?, culprit))).unwrap_or((0, value));
    start + offset..start + offset + part.find('\n').unwrap_or(part.len())
}

/// A user's text, fit for a message: short, and with no control characters.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 120;
    let mut shown = String::new();
    for (index, character) in text.chars().take(LONGEST + 1).enumerate() {
        match character {
            _ if index == LONGEST => shown.push('…'),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    format!("`{shown}`")
}

/// Refuses `typed`, with the nearest of the `known` names as the hint, or else a list of them.
pub fn unknown<'a>(message: String, typed: &str, known: impl IntoIterator<Item = &'a str>) -> UsageError {
    const LISTED: usize = 30;
    let known: Vec<&str> = known.into_iter().collect();
    let listed = known.iter().take(LISTED).map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
    let otherwise = match known.len() {
        0 => "there is none to choose from".to_owned(),
        1..=LISTED => format!("choose from {listed}"),
        count => format!("choose from {listed} and {} more", count - LISTED),
    };
    // Comparing takes the product of the lengths, and no name is this long.
    let typed = &typed[..typed.floor_char_boundary(200)];
    UsageError::new(message).suggest(typed, known, otherwise)
}
