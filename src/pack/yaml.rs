//! YAML as a tree of text and places. No scalar is converted, so `3.10` stays `3.10`.

use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Marker, Parser, ScanError, StrInput};
use indexmap::IndexMap;

use super::limits;
use super::problem::{Place, Problem, quoted};

#[derive(Debug, Clone)]
pub struct Node {
    /// Of the text itself; for a list or map, of its key.
    pub place: Place,
    pub value: Value,
}

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Map(Map),
}

pub type Map = IndexMap<String, MapEntry>;

#[derive(Debug, Clone)]
pub struct MapEntry {
    pub key: Place,
    pub node: Node,
}

impl Node {
    /// Removes a map's entry, and returns it unless it is null.
    pub fn take(&mut self, key: &str) -> Option<Node> {
        let Value::Map(map) = &mut self.value else { return None };
        map.shift_remove(key).map(|entry| entry.node).filter(|node| !matches!(node.value, Value::Null))
    }

    fn children(&self) -> Vec<&Node> {
        match &self.value {
            Value::List(items) => items.iter().collect(),
            Value::Map(map) => map.values().map(|entry| &entry.node).collect(),
            Value::Null | Value::Text(_) => Vec::new(),
        }
    }

    /// Every scalar in it.
    pub fn texts(&self) -> Vec<&str> {
        match &self.value {
            Value::Text(text) => vec![text],
            _ => self.children().into_iter().flat_map(Node::texts).collect(),
        }
    }

    /// About the bytes that a copy takes.
    pub fn weight(&self) -> usize {
        let text = match &self.value {
            Value::Text(text) => text.len(),
            Value::Map(map) => map.keys().map(String::len).sum(),
            Value::Null | Value::List(_) => 0,
        };
        32 + text + self.children().into_iter().map(Node::weight).sum::<usize>()
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(map) => map.iter().map(|(key, entry)| (key, entry.node.to_json())).collect(),
        }
    }

    fn height(&self) -> usize {
        self.children().into_iter().map(|child| child.height() + 1).max().unwrap_or(0)
    }
}

/// Reads one document. An empty one is an empty map, and top-level keys that start with `x-`,
/// which are there to hold anchors, are dropped.
pub fn parse(file: usize, text: &str) -> Result<Node, Problem> {
    let mut reader =
        Reader { file, text, parser: Parser::new_from_str(text), anchors: HashMap::new(), copied: 0 };
    let mut root = Node { place: Place { file, start: 0, end: 0 }, value: Value::Null };
    loop {
        match reader.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. }, _) => {}
            (event, place) => match (reader.node(event, place, 0)?, &root.value) {
                (Node { value: Value::Null, .. }, _) => {}
                (node, Value::Null) => root = node,
                _ => return Err(place.refuse("a second YAML document", "give each one a file of its own")),
            },
        }
    }
    match &mut root.value {
        Value::Null => root.value = Value::Map(Map::new()),
        Value::Map(map) => map.retain(|key, _| !key.starts_with("x-")),
        Value::Text(_) | Value::List(_) => {}
    }
    Ok(root)
}

struct Reader<'a> {
    file: usize,
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// The weight of what anchors and aliases have copied.
    copied: usize,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Place), Problem> {
        loop {
            match self.parser.next_event() {
                Some(Ok((Event::Comment { .. } | Event::Anchor { .. }, _))) => {}
                Some(Ok((event, span))) => {
                    let (start, end) =
                        (self.offset(&span.tag_start.unwrap_or(span.start)), self.offset(&span.end));
                    return Ok((event, Place { file: self.file, start, end }));
                }
                Some(Err(error)) => return Err(self.syntax_error(&error)),
                None => unreachable!("reading stops at the end of the stream and at the first error"),
            }
        }
    }

    fn offset(&self, marker: &Marker) -> usize {
        self.text.floor_char_boundary(marker.byte_offset().unwrap_or(marker.index()))
    }

    fn syntax_error(&self, error: &ScanError) -> Problem {
        let start = self.offset(error.marker());
        let line = self.text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
        let hint = match error.kind() {
            ErrorKind::UnknownAnchor => "put a value that starts with `*` in quotes",
            _ if line.starts_with("```") => "remove the Markdown fence",
            _ if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
            // After a colon, it makes the key run on into the next line.
            _ if self.text[..start].contains(":\u{a0}") || line.contains(":\u{a0}") => {
                "a colon here or above has a no-break space after it; type a plain one"
            }
            _ if line.contains("${{") => "inside `{ }` and `[ ]`, put a value that holds `${{ }}` in quotes",
            _ => "check the indentation, and put a value that holds `: ` or starts with a sign in quotes",
        };
        Place { file: self.file, start, end: start }.refuse(format!("not YAML: {}", error.info()), hint)
    }

    fn node(&mut self, event: Event<'a>, place: Place, depth: usize) -> Result<Node, Problem> {
        check_depth(depth, place)?;
        let tagged = event.tag().is_some();
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema_tag("str")) {
            let message = format!("{} is read as a YAML tag", quoted(&tag.original()));
            return Err(place.refuse(message, "put a value that starts with `!` in quotes"));
        }
        let anchor = event.anchor_id();
        let value = match event {
            Event::Scalar { value, style, .. } => match &*value {
                "~" | "null" if style.is_plain() && !tagged => Value::Null,
                text if text.contains('\0') => return Err(place.refuse("a NUL character", "remove it")),
                _ => Value::Text(value.into_owned()),
            },
            Event::SequenceStart { .. } => Value::List(self.list(depth)?),
            Event::MappingStart { .. } => Value::Map(self.map(depth)?),
            Event::Alias { anchor_id, .. } => {
                let Some(node) = self.anchors.get(&anchor_id).cloned() else {
                    return Err(place.refuse("an alias inside its own anchor", "no value can hold itself"));
                };
                check_depth(depth + node.height(), place)?;
                self.count_copy(&node, place)?;
                return Ok(node);
            }
            _ => return Err(place.refuse("a value is missing here", "check the indentation")),
        };
        let node = Node { place, value };
        if let Some(anchor) = anchor {
            self.count_copy(&node, place)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn count_copy(&mut self, node: &Node, place: Place) -> Result<(), Problem> {
        self.copied += node.weight();
        if self.copied > limits::ALIAS_KIB << 10 {
            let message = format!("anchors and aliases expand to more than {} KiB", limits::ALIAS_KIB);
            return Err(place.refuse(message, "use fewer aliases of aliases"));
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Result<Vec<Node>, Problem> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(items),
                (event, place) => items.push(self.node(event, place, depth + 1)?),
            }
        }
    }

    fn map(&mut self, depth: usize) -> Result<Map, Problem> {
        let mut map = Map::new();
        loop {
            let (event, key) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return apply_merge_key(map);
            }
            let Value::Text(name) = self.node(event, key, depth + 1)?.value else {
                return Err(key.refuse("a key must be text", "put it in quotes"));
            };
            let (event, place) = self.next()?;
            let mut node = self.node(event, place, depth + 1)?;
            if !matches!(node.value, Value::Text(_)) {
                node.place = key;
            }
            if map.contains_key(&name) {
                return Err(key.refuse(format!("duplicate key {}", quoted(&name)), "keep one of the two"));
            }
            map.insert(name, MapEntry { key, node });
        }
    }
}

fn check_depth(depth: usize, place: Place) -> Result<(), Problem> {
    if depth > limits::YAML_DEPTH {
        let message = format!("values are nested more than {} deep", limits::YAML_DEPTH);
        return Err(place.refuse(message, "look for brackets that are never closed"));
    }
    Ok(())
}

/// `<<` brings in the entries of other maps. A map's own keys win, and then the earlier source.
fn apply_merge_key(mut own: Map) -> Result<Map, Problem> {
    let Some(MapEntry { key, node }) = own.shift_remove("<<") else { return Ok(own) };
    let sources = match node.value {
        Value::List(sources) => sources,
        _ => vec![node],
    };
    let mut merged = Map::new();
    for source in sources {
        let Value::Map(source) = source.value else {
            return Err(key.refuse("`<<` takes a map or a list of maps", "write `<<: *anchor`"));
        };
        for (name, entry) in source {
            merged.entry(name).or_insert(entry);
        }
    }
    merged.extend(own);
    Ok(merged)
}
