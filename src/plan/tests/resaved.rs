//! The built-in pack, saved again as people and their editors do.

use super::request;
use crate::pack::{Mode, Pack, PackFile, PackFiles};
use crate::plan::{Host, Selection, plan};

fn described(files: Vec<PackFile>) -> String {
    let pack = Pack::load(PackFiles::in_memory(files)).unwrap();
    let plans = Mode::ALL.map(|mode| {
        let host = Host { release: mode.release.then(|| "1.2.3".into()), mock: mode.mock, ..Host::default() };
        plan(&pack, &request(Selection::Everything), &host).unwrap()
    });
    format!("{plans:?} {:?} {:?}", pack.logins, (&pack.manifest.excludes, &pack.manifest.flags))
}

/// Only above top-level keys: anywhere else it could land inside a script.
fn above_each_key(text: &str, extra: &str) -> String {
    let is_key = |line: &str| line.starts_with(|first: char| first.is_ascii_alphabetic());
    text.lines().map(|line| format!("{}{line}\n", if is_key(line) { extra } else { "" })).collect()
}

#[test]
fn every_way_of_saving_gives_the_same_plan() {
    let files = Pack::load(PackFiles::built_in()).unwrap().content().unwrap();
    let expected = described(files.clone());
    let check = |way: &str, extension: &str, save: &dyn Fn(&str) -> String| {
        let mut files = files.clone();
        for file in &mut files {
            if let Some(stem) = file.path.strip_suffix(".yaml") {
                file.bytes = save(str::from_utf8(&file.bytes).unwrap()).into();
                file.path = format!("{stem}.{extension}");
            }
        }
        assert!(described(files) == expected, "{way} changes the plan");
    };
    check(".yml", "yml", &str::to_owned);
    check("CRLF", "yaml", &|text| text.replace('\n', "\r\n"));
    check("a BOM", "yaml", &|text| format!("\u{feff}{text}"));
    check("blank lines", "yaml", &|text| above_each_key(text, "\n\n") + "\n\n");
    check("comments", "yaml", &|text| above_each_key(text, "# a: [comment\n"));
    check("document marks", "yaml", &|text| format!("---\n{text}...\n"));
    check("no last line break", "yaml", &|text| text.trim_end().into());
    check("an anchor and a merge key", "yaml", &|text| {
        format!(
            "x-all: &all\n{}<<: *all\n",
            text.lines().map(|line| format!("  {line}\n")).collect::<String>()
        )
    });
}
