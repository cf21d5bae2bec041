//! Serde over the YAML tree, so that derived types get errors with a place.
//!
//! Every scalar is text until a type asks for a number or a boolean. A null entry counts as
//! absent, and one scalar stands for a list of one.

use std::fmt::Display;
use std::marker::PhantomData;

use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Visitor};

use super::foreign;
use super::problem::{Place, Problem, quoted, unknown};
use super::yaml::{MapEntry, Node, Value};
use crate::error::UsageError;

/// `what` names the node in messages: "a recipe".
pub fn from_node<T: DeserializeOwned>(node: &Node, what: &str) -> Result<T, Problem> {
    Tree { node, name: Name::Root(what) }.read(PhantomData)
}

/// A value and where it was written.
#[derive(Debug, Clone, Default)]
pub struct Placed<T> {
    pub value: T,
    pub place: Place,
}

/// The name by which [`Placed`] asks the tree for a place along with the value.
const PLACED: &str = "$placed";

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Placed<T> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(serde::Deserialize)]
        #[serde(rename = "$placed")]
        struct Pair<T>(Place, T);
        Pair::deserialize(deserializer).map(|Pair(place, value)| Self { value, place })
    }
}

/// Hands a refusal to serde as what was found and what was expected, which keeps its hint apart.
pub fn refuse<E: de::Error>(UsageError { message, hint }: UsageError) -> E {
    match hint {
        Some(hint) => E::invalid_value(de::Unexpected::Other(&message), &hint.as_str()),
        None => E::custom(message),
    }
}

impl de::Error for Problem {
    fn custom<T: Display>(message: T) -> Self {
        UsageError::new(message.to_string()).into()
    }

    fn invalid_value(found: de::Unexpected, wanted: &dyn de::Expected) -> Self {
        match found {
            de::Unexpected::Other(message) => UsageError::new(message).hint(wanted.to_string()).into(),
            _ => Self::custom(format_args!("invalid value: {found}, expected {wanted}")),
        }
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        unknown(format!("unknown key {}", quoted(key)), key, known.iter().copied()).into()
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        unknown(format!("unknown value {}", quoted(value)), value, known.iter().copied()).into()
    }

    fn invalid_type(found: de::Unexpected, wanted: &dyn de::Expected) -> Self {
        let found = match found {
            de::Unexpected::Str(text) => quoted(text),
            de::Unexpected::Seq => "a list".into(),
            other => format!("a {other}"),
        };
        let wanted = wanted.to_string().replace("a sequence", "a list");
        UsageError::new(format!("{found} cannot stand here")).hint(format!("write {wanted}")).into()
    }

    fn missing_field(key: &'static str) -> Self {
        UsageError::new(format!("the key `{key}` is missing")).hint(format!("add `{key}:` here")).into()
    }
}

#[derive(Clone, Copy)]
enum Name<'a> {
    Root(&'a str),
    Key(&'a str),
    ItemOf(&'a str),
}

impl Display for Name<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Root(what) => f.write_str(what),
            Self::Key(key) => f.write_str(&quoted(key)),
            Self::ItemOf(key) => write!(f, "an item of {}", quoted(key)),
        }
    }
}

#[derive(Clone, Copy)]
struct Tree<'a> {
    node: &'a Node,
    name: Name<'a>,
}

impl<'a> Tree<'a> {
    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Problem> {
        seed.deserialize(self).map_err(|problem| problem.or_at(self.node.place))
    }

    fn mismatch(self, wanted: &str, hint: &str) -> Problem {
        let found = match &self.node.value {
            Value::Null => "empty".into(),
            Value::Text(text) => quoted(text),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "a map".into(),
        };
        self.node.place.refuse(format!("{} must be {wanted}, but is {found}", self.name), hint)
    }

    fn text(self) -> Result<&'a str, Problem> {
        match &self.node.value {
            Value::Text(text) => Ok(text),
            _ => Err(self.mismatch("one value", "put it in quotes if it is meant as text")),
        }
    }

    fn parsed<T: std::str::FromStr>(self, wanted: &str, hint: &str) -> Result<T, Problem> {
        self.text().ok().and_then(|text| text.parse().ok()).ok_or_else(|| self.mismatch(wanted, hint))
    }
}

macro_rules! numbers {
    ($wanted:literal, $visit:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
            visitor.$visit(self.parsed($wanted, "write it in digits, such as `2`")?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Tree<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match &self.node.value {
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
            Value::Text(_) | Value::Null => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_bool(self.parsed("true or false", "write `true` or `false`")?)
    }

    numbers!("a whole number", visit_u64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!("a whole number", visit_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    numbers!("a number", visit_f64: deserialize_f32 deserialize_f64);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let items = match &self.node.value {
            Value::List(items) => items,
            Value::Text(_) => std::slice::from_ref(self.node),
            // The visitor may take either, as the one for `auth` does.
            Value::Map(_) => return self.deserialize_map(visitor),
            Value::Null => return Err(self.mismatch("a list", "write `[a, b]`")),
        };
        let (Name::Root(key) | Name::Key(key) | Name::ItemOf(key)) = self.name;
        visitor.visit_seq(Items { items: items.iter(), name: Name::ItemOf(key) })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let Value::Map(map) = &self.node.value else {
            return Err(self.mismatch("a map", "write `key: value` on each line, a space after the colon"));
        };
        visitor.visit_map(Entries { entries: map.iter(), keys: None, name: self.name, pending: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let Value::Map(map) = &self.node.value else { return self.deserialize_map(visitor) };
        visitor.visit_map(Entries { entries: map.iter(), keys: Some(keys), name: self.name, pending: None })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match name {
            PLACED => visitor.visit_seq(PlaceThenValue { place: Some(self.node.place), tree: self }),
            _ => self.deserialize_seq(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_enum(StrDeserializer::new(self.text()?))
    }

    serde::forward_to_deserialize_any! { char bytes byte_buf unit unit_struct tuple identifier ignored_any }
}

struct Items<'a> {
    items: std::slice::Iter<'a, Node>,
    name: Name<'a>,
}

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        self.items.next().map(|node| Tree { node, name: self.name }.read(seed)).transpose()
    }
}

struct Entries<'a> {
    entries: indexmap::map::Iter<'a, String, MapEntry>,
    /// Those of a struct.
    keys: Option<&'static [&'static str]>,
    name: Name<'a>,
    pending: Option<Tree<'a>>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        for (key, entry) in self.entries.by_ref() {
            if let Some(keys) = self.keys.filter(|keys| !keys.contains(&key.as_str())) {
                let message = format!("unknown key {} in {}", quoted(key), self.name);
                let is_container = keys.contains(&"workdir");
                return Err(match foreign::advice(key).filter(|_| is_container) {
                    Some(advice) => entry.key.refuse(message, advice),
                    None => entry.key.blame(unknown(message, key, keys.iter().copied())),
                });
            }
            if !matches!(entry.node.value, Value::Null) {
                self.pending = Some(Tree { node: &entry.node, name: Name::Key(key) });
                let node = Node { place: entry.key, value: Value::Text(key.clone()) };
                return Tree { node: &node, name: self.name }.read(seed).map(Some);
            }
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        self.pending.take().expect("serde asks for a key before its value").read(seed)
    }
}

struct PlaceThenValue<'a> {
    place: Option<Place>,
    tree: Tree<'a>,
}

impl<'de> de::SeqAccess<'de> for PlaceThenValue<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        let element = match self.place.take() {
            Some(Place { file, start, end }) => {
                seed.deserialize(SeqDeserializer::new([file, start, end].into_iter()))
            }
            None => self.tree.read(seed),
        };
        element.map(Some)
    }
}
