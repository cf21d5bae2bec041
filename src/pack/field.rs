//! The scalars of a pack: text of some [`Form`], with the place where it was written.

use std::borrow::{Borrow, Cow};
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{Deserialize, Deserializer};

use super::de::{Placed, refuse};
use super::forms::Form;
use super::problem::{Place, Problem};
use super::template::{OPEN, Scope, Template};
use crate::error::UsageError;

/// A value that may hold `${{ }}`.
#[derive(Debug, Clone)]
pub struct Field<F> {
    pub(super) template: Template,
    pub place: Place,
    form: PhantomData<F>,
}

impl<F: Form> Field<F> {
    pub(super) fn new(template: Template, place: Place) -> Self {
        Self { template, place, form: PhantomData }
    }

    pub fn text(&self, scope: &Scope) -> String {
        self.template.expand(scope).unwrap_or_default()
    }

    /// `None` when the text is empty, or not known yet.
    pub fn value(&self, scope: &Scope) -> Result<Option<F::Value>, Problem> {
        match self.text(scope).as_str() {
            "" => Ok(None),
            text => F::parse(text).map(Some).map_err(|refusal| self.place.blame(refusal)),
        }
    }
}

impl<'de, F: Form> Deserialize<'de> for Field<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Placed { value, place } = Placed::<String>::deserialize(deserializer)?;
        let field = Self::new(Template::parse(&value).map_err(refuse)?, place);
        field.value(&Scope::default()).map_err(|problem| refuse(problem.refusal))?;
        Ok(field)
    }
}

/// A value that is the same in every run.
#[derive(Debug, Clone)]
pub struct Fixed<F> {
    pub text: String,
    pub place: Place,
    form: PhantomData<F>,
}

impl<F: Form<Value = String>> Fixed<F> {
    pub(super) fn new(text: &str, place: Place) -> Result<Self, UsageError> {
        let text = F::parse(text)?;
        if text.contains(OPEN) {
            return Err(UsageError::new("`${{` cannot be used here").hint("write the value itself"));
        }
        Ok(Self { text, place, form: PhantomData })
    }
}

impl<'de, F: Form<Value = String>> Deserialize<'de> for Fixed<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Placed { value, place } = Placed::<String>::deserialize(deserializer)?;
        Self::new(&value, place).map_err(refuse)
    }
}

// As the key of a map, either kind is compared without its place.
impl<F> PartialEq for Fixed<F> {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl<F> Eq for Fixed<F> {}

impl<F> std::hash::Hash for Fixed<F> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

impl<F> Borrow<str> for Fixed<F> {
    fn borrow(&self) -> &str {
        &self.text
    }
}

impl<F> PartialEq for Field<F> {
    fn eq(&self, other: &Self) -> bool {
        self.template == other.template
    }
}

impl<F> Eq for Field<F> {}

impl<F> std::hash::Hash for Field<F> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.template.hash(state);
    }
}

macro_rules! schema_of_text {
    ($($scalar:ident),*) => {$(
        impl<F> JsonSchema for $scalar<F> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                String::schema_name()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                String::json_schema(generator)
            }
        }
    )*};
}

schema_of_text!(Field, Fixed);
