//! A key that takes a map, or a short form that stands for the usual one.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer};

/// A map for which a list, or one value, can stand.
pub trait FromList {
    type Item;
    const EXPECTED: &str;
    fn from_list(items: Vec<Self::Item>) -> Self;
}

#[derive(Debug, Clone, Default)]
pub struct ListOr<T>(pub T);

impl<'de, T: FromList<Item: Deserialize<'de>> + Deserialize<'de>> Deserialize<'de> for ListOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);
        impl<'de, T: FromList<Item: Deserialize<'de>> + Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(T::EXPECTED)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(items)).map(T::from_list)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_seq(Visitor(PhantomData)).map(Self)
    }
}

/// `true` stands for the empty map, and `false` for none.
#[derive(Debug, Clone, Default)]
pub struct SwitchOr<T>(pub Option<T>);

impl<'de, T: Default + Deserialize<'de>> Deserialize<'de> for SwitchOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);
        impl<'de, T: Default + Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Option<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("`true`, `false` or a map")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Option<T>, E> {
                let on: bool = text.parse().map_err(|_| E::invalid_type(de::Unexpected::Str(text), &self))?;
                Ok(on.then(T::default))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Option<T>, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(Some)
            }
        }
        deserializer.deserialize_any(Visitor(PhantomData)).map(Self)
    }
}

macro_rules! schema_of_either {
    ($($wrapper:ident: $short:ty),*) => {$(
        impl<T: JsonSchema> JsonSchema for $wrapper<T> {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                format!("{}{}", stringify!($wrapper), T::schema_name()).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                json_schema!({ "anyOf": [generator.subschema_for::<$short>(), generator.subschema_for::<T>()] })
            }
        }
    )*};
}

schema_of_either!(ListOr: Vec<String>, SwitchOr: bool);
