use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value as Json, json};

use crate::pack::template::{Scope, Template};
use crate::pack::testing::{pack, seeded, try_pack};
use crate::pack::yaml::{self, Node, Value};
use crate::plan::{Action, Host, Request, Selection, plan};

fn soup(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..14).prop_map(|pieces| pieces.concat())
}

fn text() -> impl Strategy<Value = String> {
    soup(&[
        "a", "é", " ", "'", "\"", "\\", "${{", "}}", "||", "&&", ";", "#", "$A", "\n", "env.A", ": ", "3.10",
    ])
}

fn tree() -> impl Strategy<Value = Json> {
    prop_oneof![Just(Json::Null), text().prop_map(Json::from)].prop_recursive(4, 30, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
            prop::collection::btree_map(text(), inner, 0..4).prop_map(|map| json!(map)),
        ]
    })
}

fn as_json(node: &Node) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Text(text) => json!(text),
        Value::List(items) => items.iter().map(as_json).collect(),
        Value::Map(map) => map.iter().map(|(key, entry)| (key.clone(), as_json(&entry.node))).collect(),
    }
}

const RECIPE: &str = "\
x-env: &env { A: '${{ matrix.v.f || env.A }}' }
matrix:
  v: [1, { name: é, f: x }]
  exclude: [{ v: 1 }]
env: { <<: *env }
run: |
  true
services:
  db: { command: a \"b\", ready: { log: 'u+p' } }
mock: { command: [x], timeout: 1m }
";

const SIGNS: &[&str] = &[
    "\n", "\r", "\t", "  ", ": ", "- ", "? ", ",", "[", "]", "{", "}", "'", "\"", "|", ">", "#", "&env ",
    "*env", "!", "%", "---", "...", "<<", "~", "${{", "}}", "é", "\u{feff}", "\u{2028}", "\0", "\\", "`", "",
];

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn the_tree_holds_what_was_written(value in tree()) {
        let document = json!({ "key": value });
        for written in [format!("{document}"), format!("{document:#}")] {
            prop_assert_eq!(&as_json(&yaml::parse(0, &written).unwrap()), &document);
        }
    }

    #[test]
    fn a_damaged_recipe_is_planned_or_refused_with_a_place(
        edits in prop::collection::vec((0..RECIPE.chars().count(), 0..4usize, select(SIGNS)), 1..4),
    ) {
        let mut recipe: Vec<char> = RECIPE.chars().collect();
        for (at, removed, added) in edits {
            recipe.splice(at.min(recipe.len())..(at + removed).min(recipe.len()), added.chars());
        }
        let request = Request { selection: Selection::Everything, ..Request::default() };
        let planned = try_pack(&[("a", &String::from_iter(recipe))])
            .and_then(|pack| plan(&pack, &request, &Host::default()).map_err(|error| error.downcast().unwrap()));
        match planned {
            Ok(plan) => prop_assert!(!plan.jobs.is_empty()),
            Err(refusal) => prop_assert!(refusal.message.contains("--> recipes/a.yaml:"), "{refusal}"),
        }
    }

    #[test]
    fn only_text_with_an_expression_is_changed_or_refused(text in text()) {
        let expanded = Template::parse(&text).ok().and_then(|template| template.expand(&Scope::default()));
        prop_assert_eq!(expanded.as_ref() == Some(&text), !text.contains("${{"));
    }

    #[test]
    fn a_value_is_never_interpolated_again(value in text()) {
        let env = BTreeMap::from([("A".to_owned(), value.clone())]);
        let scope = Scope { env: Some(&env), ..Scope::default() };
        let expanded = Template::parse("<${{env.B||env.A || '}}'}}>").unwrap().expand(&scope).unwrap();
        prop_assert_eq!(expanded, format!("<{}>", if value.is_empty() { "}}" } else { &value }));
    }

    #[test]
    fn a_value_stays_inside_its_word(value in text(), word in text().prop_map(|word| word.replace("${{", ""))) {
        let line = format!("x {} --a=${{{{ env.A }}}} \"${{{{ env.A || '' }}}}\"", shell_words::quote(&word));
        let pack = pack(&[("a", &json!({ "command": line }).to_string())]);
        let host = Host { env: [("A".into(), value.clone())].into(), ..Host::default() };
        let job = plan(&pack, &Request::default(), &host).unwrap().jobs.remove(0);
        prop_assert_eq!(job.main.action, Action::Command(vec!["x".into(), word, format!("--a={value}"), value]));
    }
}
