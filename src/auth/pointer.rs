//! JSON pointers with `*`.

use serde_json::Value;

/// The places in `document` that `pattern` names, as plain pointers, and their values.
pub fn matches<'a>(document: &'a Value, pattern: &str) -> Vec<(String, &'a Value)> {
    let mut found = vec![(String::new(), document)];
    for wanted in pattern.split('/').skip(1) {
        let mut below = Vec::new();
        for (place, value) in found {
            let children = children(value).into_iter().filter(|(step, _)| wanted == "*" || step == wanted);
            below.extend(children.map(|(step, child)| (format!("{place}/{step}"), child)));
        }
        found = below;
    }
    found
}

fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(map) => map.iter().map(|(key, child)| (escape(key), child)).collect(),
        Value::Array(list) => {
            list.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => Vec::new(),
    }
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub fn parent(place: &str) -> &str {
    place.rsplit_once('/').map_or("", |(parent, _)| parent)
}

pub fn is_within(place: &str, ancestor: &str) -> bool {
    place.strip_prefix(ancestor).is_some_and(|rest| rest.starts_with('/'))
}

/// An item of a list becomes `null`, so that the places of the others stay as they are.
pub fn remove(document: &mut Value, place: &str) {
    if let Some(Value::Object(map)) = document.pointer_mut(parent(place)) {
        map.retain(|key, _| escape(key) != place.rsplit('/').next().unwrap_or_default());
    } else if let Some(item) = document.pointer_mut(place) {
        *item = Value::Null;
    }
}
