//! A recipe's matrix, and the cells that it spans.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess};

use super::de::{Placed, refuse};
use super::field::{Field, Fixed};
use super::forms::{AxisName, AxisValue, Text};
use super::limits;
use super::problem::{Place, Problem, quoted, unknown};
use super::template::Term;

#[derive(Debug, Clone, Default)]
pub struct Matrix {
    pub axes: Vec<Axis>,
    excludes: Vec<Exclude>,
}

type Exclude = IndexMap<Fixed<AxisName>, Fixed<AxisValue>>;

#[derive(Debug, Clone)]
pub struct Axis {
    pub name: Fixed<AxisName>,
    pub values: Vec<MatrixValue>,
}

#[derive(Debug, Clone)]
pub struct MatrixValue {
    pub name: Fixed<AxisValue>,
    pub manual: bool,
    pub(super) fields: BTreeMap<String, Field<Text>>,
}

/// An axis and its value, for each axis in order.
pub type Cell<'a> = Vec<(&'a str, &'a MatrixValue)>;

/// The variable in which a container finds its value of an axis.
pub fn axis_variable(axis: &str) -> String {
    format!("MATRIX_{}", axis.to_ascii_uppercase().replace('-', "_"))
}

impl Axis {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|value| value.name.text.as_str())
    }

    pub fn check_has(&self, value: &str, place: Place) -> Result<(), Problem> {
        if self.names().any(|name| name == value) {
            return Ok(());
        }
        let message = format!("{} is not a value of the axis {}", quoted(value), quoted(&self.name.text));
        Err(place.blame(unknown(message, value, self.names())))
    }

    fn check(&self) -> Result<(), Problem> {
        if self.values.is_empty() {
            let message = format!("the axis {} has no value", quoted(&self.name.text));
            return Err(self.name.place.refuse(message, "give it one, or remove it"));
        }
        let mut seen = HashSet::new();
        for MatrixValue { name, fields, .. } in &self.values {
            if !seen.insert(&name.text) {
                let message = format!("duplicate matrix value {}", quoted(&name.text));
                return Err(name.place.refuse(message, "each value needs a name of its own"));
            }
            let reads_matrix = |term: &Term| matches!(term, Term::Matrix { .. });
            if let Some(field) = fields.values().find(|field| field.template.terms().any(reads_matrix)) {
                return Err(field.place.refuse("`matrix` cannot be read in the matrix", "write the value"));
            }
        }
        Ok(())
    }
}

impl Matrix {
    pub fn axis(&self, name: &str, place: Place) -> Result<&Axis, Problem> {
        self.axes.iter().find(|axis| axis.name.text == name).ok_or_else(|| {
            let known = self.axes.iter().map(|axis| axis.name.text.as_str());
            place.blame(unknown(format!("unknown matrix axis {}", quoted(name)), name, known))
        })
    }

    /// The number of cells before `exclude`.
    pub(super) fn size(&self) -> usize {
        self.axes.iter().fold(1, |cells, axis| cells.saturating_mul(axis.values.len()))
    }

    /// The last axis changes fastest. Without axes there is one empty cell.
    pub fn cells(&self) -> Vec<Cell<'_>> {
        let mut cells = vec![Cell::new()];
        for axis in &self.axes {
            let mut longer = Vec::new();
            for cell in &cells {
                let with = |value| [cell.as_slice(), &[(axis.name.text.as_str(), value)]].concat();
                longer.extend(axis.values.iter().map(with));
            }
            cells = longer;
        }
        cells.retain(|cell| !self.excludes.iter().any(|exclude| covers(exclude, cell)));
        cells
    }

    /// Must pass before [`Self::cells`] is called, as it bounds their number.
    pub(super) fn check(&self) -> Result<(), Problem> {
        let mut variables = HashSet::new();
        let mut size = 1;
        for (index, axis) in self.axes.iter().enumerate() {
            size *= axis.values.len();
            if size > limits::MATRIX_CELLS || index >= limits::MATRIX_AXES {
                let (cells, axes) = (limits::MATRIX_CELLS, limits::MATRIX_AXES);
                let message = format!("the matrix has more than {cells} cells or {axes} axes");
                return Err(axis.name.place.refuse(message, "drop an axis or some values"));
            }
            axis.check()?;
            let variable = axis_variable(&axis.name.text);
            if !variables.insert(variable.clone()) {
                return Err(axis.name.place.refuse(format!("two axes would set {variable}"), "rename one"));
            }
        }
        for (axis, value) in self.excludes.iter().flatten() {
            self.axis(&axis.text, axis.place)?.check_has(&value.text, value.place)?;
        }
        match self.axes.first() {
            Some(axis) if !self.excludes.is_empty() && self.cells().is_empty() => {
                Err(axis.name.place.refuse("`exclude` leaves no cell of this matrix", "exclude fewer"))
            }
            _ => Ok(()),
        }
    }
}

fn covers(exclude: &Exclude, cell: &Cell) -> bool {
    exclude.iter().all(|(axis, excluded)| {
        cell.iter().any(|(name, value)| value.name.text == excluded.text && *name == axis.text)
    })
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Matrix;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of axes")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Matrix, A::Error> {
                let mut matrix = Matrix::default();
                while let Some(name) = map.next_key::<Fixed<AxisName>>()? {
                    match name.text.as_str() {
                        "exclude" => matrix.excludes = map.next_value()?,
                        _ => matrix.axes.push(Axis { name, values: map.next_value()? }),
                    }
                }
                let most = limits::MATRIX_EXCLUDES;
                if matrix.excludes.len() > most || matrix.excludes.iter().any(Exclude::is_empty) {
                    let message = format!("`exclude` takes up to {most} maps of `AXIS: VALUE`, none empty");
                    return Err(de::Error::custom(message));
                }
                Ok(matrix)
            }
        }
        deserializer.deserialize_map(Visitor)
    }
}

enum Written {
    Plain(String),
    Map(MatrixValue),
}

impl<'de> Deserialize<'de> for Written {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Written;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value, or a map with a `name`")
            }

            fn visit_str<E>(self, name: &str) -> Result<Written, E> {
                Ok(Written::Plain(name.into()))
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Written, A::Error> {
                let (mut name, mut manual, mut fields) = (None, false, BTreeMap::new());
                while let Some(key) = map.next_key::<String>()? {
                    match key.as_str() {
                        "name" => name = Some(map.next_value()?),
                        "manual" => manual = map.next_value()?,
                        _ => drop(fields.insert(key, map.next_value()?)),
                    }
                }
                let name = name.ok_or_else(|| de::Error::missing_field("name"))?;
                Ok(Written::Map(MatrixValue { name, manual, fields }))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl<'de> Deserialize<'de> for MatrixValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Placed { value, place } = Placed::deserialize(deserializer)?;
        match value {
            Written::Map(value) => Ok(value),
            Written::Plain(name) => {
                let name = Fixed::new(&name, place).map_err(refuse)?;
                Ok(Self { name, manual: false, fields: BTreeMap::new() })
            }
        }
    }
}

impl JsonSchema for Matrix {
    fn schema_name() -> Cow<'static, str> {
        "Matrix".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "properties": {
                "exclude": {
                    "description": "Cells to leave out: each map names some axes and their values.",
                    "type": "array",
                    "items": { "type": "object", "additionalProperties": { "type": "string" } },
                },
            },
            "additionalProperties": {
                "type": "array",
                "items": {
                    "type": ["string", "object"],
                    "properties": {
                        "name": { "type": "string" },
                        "manual": { "description": "Runs only when named.", "type": "boolean" },
                    },
                    "required": ["name"],
                    "additionalProperties": { "type": "string" },
                },
            },
        })
    }
}
