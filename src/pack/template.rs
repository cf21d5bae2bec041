//! Text with `${{ }}` in it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use super::forms::{Form, Variable};
use super::matrix::MatrixValue;
use super::problem::quoted;
use crate::error::UsageError;

pub const OPEN: &str = "${{";
const TERMS: &str = "`${{ }}` holds `matrix.AXIS`, `matrix.AXIS.FIELD`, `env.NAME`, `release`, \
                     `tarball` or a 'quoted' text, with `||` between them";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Template(pub(super) Vec<Part>);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Text(String),
    /// The first of these that is not empty.
    Choice(Vec<Term>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Literal(String),
    Matrix { axis: String, field: Option<String> },
    Env(String),
    Release,
    Tarball,
}

/// What the terms stand for.
#[derive(Default)]
pub struct Scope<'a> {
    pub cell: &'a [(&'a str, &'a MatrixValue)],
    /// `None` while a pack is checked, when nothing is known about the host.
    pub env: Option<&'a BTreeMap<String, String>>,
    pub release: Option<&'a str>,
    pub tarball: Option<&'a str>,
    /// The variables named by what was expanded so far.
    pub read: RefCell<BTreeSet<String>>,
}

impl Template {
    pub fn parse(mut text: &str) -> Result<Self, UsageError> {
        let mut parts = Vec::new();
        while let Some((before, inside)) = text.split_once(OPEN) {
            let (terms, after) = parse_choice(inside)?;
            parts.extend((!before.is_empty()).then(|| Part::Text(before.into())));
            parts.push(Part::Choice(terms));
            text = after;
        }
        parts.extend((!text.is_empty()).then(|| Part::Text(text.into())));
        Ok(Self(parts))
    }

    pub(super) fn terms(&self) -> impl Iterator<Item = &Term> {
        self.0.iter().flat_map(|part| match part {
            Part::Text(_) => &[][..],
            Part::Choice(terms) => terms,
        })
    }

    /// `None` when the text depends on a host that the scope does not know.
    pub fn expand(&self, scope: &Scope) -> Option<String> {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                Part::Text(part) => text.push_str(part),
                Part::Choice(terms) => {
                    // Every term is looked up, so that `read` does not depend on the host.
                    let values: Vec<_> = terms.iter().map(|term| scope.look_up(term)).collect();
                    match values.iter().flatten().find(|value| !value.is_empty()) {
                        Some(value) => text.push_str(value),
                        None if values.contains(&None) => return None,
                        None => {}
                    }
                }
            }
        }
        Some(text)
    }
}

impl Scope<'_> {
    fn look_up(&self, term: &Term) -> Option<String> {
        match term {
            Term::Literal(text) => Some(text.clone()),
            Term::Release => self.env.map(|_| self.release.unwrap_or_default().into()),
            Term::Tarball => self.env.map(|_| self.tarball.unwrap_or_default().into()),
            Term::Env(name) => {
                self.read.borrow_mut().insert(name.clone());
                self.env.map(|env| env.get(name).cloned().unwrap_or_default())
            }
            Term::Matrix { axis, field } => {
                let (_, value) = self.cell.iter().find(|(name, _)| name == axis)?;
                match field.as_deref() {
                    None | Some("name") => Some(value.name.text.clone()),
                    Some(field) => match value.fields.get(field) {
                        Some(field) => field.template.expand(self),
                        None => Some(String::new()),
                    },
                }
            }
        }
    }
}

/// Reads terms up to the closing braces, and returns what follows those.
fn parse_choice(mut text: &str) -> Result<(Vec<Term>, &str), UsageError> {
    let mut terms = Vec::new();
    loop {
        let (term, rest) = parse_term(text.trim_start())?;
        terms.push(term);
        let rest = rest.trim_start();
        if let Some(after) = rest.strip_prefix("}}") {
            return Ok((terms, after));
        }
        text = rest.strip_prefix("||").ok_or_else(|| unexpected(rest))?;
    }
}

fn parse_term(text: &str) -> Result<(Term, &str), UsageError> {
    if let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) {
        let unclosed =
            || UsageError::new("a quote is never closed in `${{ }}`").hint(format!("add a {quote}"));
        let (literal, rest) = text[1..].split_once(quote).ok_or_else(unclosed)?;
        return Ok((Term::Literal(literal.into()), rest));
    }
    let is_part = |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
    let (word, rest) = text.split_at(text.find(|character| !is_part(character)).unwrap_or(text.len()));
    let term = match word.split('.').collect::<Vec<_>>()[..] {
        [""] => return Err(unexpected(text)),
        ["release"] => Term::Release,
        ["tarball"] => Term::Tarball,
        ["env", name] => Term::Env(Variable::parse(name)?),
        ["matrix", axis] => Term::Matrix { axis: axis.into(), field: None },
        ["matrix", axis, field] => Term::Matrix { axis: axis.into(), field: Some(field.into()) },
        _ => return Err(UsageError::new(format!("unknown term {}", quoted(word))).hint(TERMS)),
    };
    Ok((term, rest))
}

fn unexpected(rest: &str) -> UsageError {
    match rest.split_whitespace().next() {
        None | Some("}") => UsageError::new("`${{` is never closed").hint("end it with `}}`"),
        Some(word) => UsageError::new(format!("unexpected {} in `${{{{ }}}}`", quoted(word))).hint(TERMS),
    }
}
