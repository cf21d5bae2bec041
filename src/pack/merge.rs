//! Lays one YAML tree over another, for `extends` and for the `release` and `mock` overlays.

use super::yaml::{Map, Node, Value};

/// What a map stands for, which decides the exceptions to plain merging.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Manifest,
    Recipe,
    Services,
    Service,
    Ready,
    Plain,
}

impl Shape {
    fn of_child(self, key: &str) -> Self {
        match (self, key) {
            (Self::Recipe, "release" | "mock") => Self::Recipe,
            (Self::Recipe, "services") => Self::Services,
            (Self::Services, _) => Self::Service,
            (Self::Service, "ready") => Self::Ready,
            _ => Self::Plain,
        }
    }

    fn adds_up(self, key: &str) -> bool {
        matches!(
            (self, key),
            (Self::Recipe | Self::Service, "pass_env" | "files" | "random") | (Self::Manifest, "excludes")
        )
    }

    /// The keys that giving `key` removes.
    fn displaced_by(self, key: &str) -> &'static [&'static str] {
        match (self, key) {
            (Self::Recipe | Self::Service, "run" | "command" | "args") => &["run", "command", "args"],
            (Self::Ready, "http") => &["tcp", "log", "run", "exit"],
            (Self::Ready, "tcp" | "log" | "run" | "exit") => {
                &["tcp", "log", "run", "exit", "http", "headers"]
            }
            _ => &[],
        }
    }
}

/// Maps merge, and all else replaces. A null stays in the tree, where it reads as absent, because
/// one inside an overlay must still remove its key when that overlay is applied.
pub fn merge(base: &mut Node, top: &Node, shape: Shape) {
    match (&mut base.value, &top.value) {
        (Value::Map(base), Value::Map(top)) => merge_maps(base, top, shape),
        _ => *base = top.clone(),
    }
}

fn merge_maps(base: &mut Map, top: &Map, shape: Shape) {
    for (key, _) in top.iter().filter(|(_, entry)| !matches!(entry.node.value, Value::Null)) {
        for displaced in shape.displaced_by(key) {
            base.shift_remove(*displaced);
        }
    }
    for (key, entry) in top {
        match base.get_mut(key) {
            Some(below) if shape.adds_up(key) && !matches!(entry.node.value, Value::Null) => {
                below.node.value = Value::List([items(&below.node), items(&entry.node)].concat());
            }
            Some(below) => merge(&mut below.node, &entry.node, shape.of_child(key)),
            None => drop(base.insert(key.clone(), entry.clone())),
        }
    }
}

fn items(node: &Node) -> &[Node] {
    match &node.value {
        Value::Null => &[],
        Value::List(items) => items,
        Value::Text(_) | Value::Map(_) => std::slice::from_ref(node),
    }
}
