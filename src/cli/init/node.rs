//! The recipe of a Node project.

use anyhow::Result;
use globset::Glob;
use regex::Regex;
use serde_json::Value;

use super::draft::{Draft, axis, list};
use super::files::{Files, strings};
use super::versions::{self, Stated};

const USUAL_VERSIONS: [u64; 3] = [20, 22, 24];
const DEFAULT_VERSIONS: [&str; 2] = ["22", "24"];
/// The scripts that an install runs. They need the sources, which a setup does not have.
const HOOKS: [&str; 4] = ["preinstall", "install", "postinstall", "prepare"];
const INSTALLS_GIT_HOOKS: &str = r"^((npx|pnpm) )?(husky|simple-git-hooks|lefthook)( install)?( *\|\|.*)?$";
const INSTALL_INPUTS: [&str; 13] = [
    "package-lock.json",
    "npm-shrinkwrap.json",
    "pnpm-lock.yaml",
    "pnpm-workspace.yaml",
    ".pnpmfile.cjs",
    ".pnpmfile.mjs",
    "yarn.lock",
    ".yarnrc.yml",
    ".yarn/releases",
    ".yarn/plugins",
    ".yarn/patches",
    ".npmrc",
    "patches",
];

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Npm,
    Pnpm,
    Yarn,
}

/// How to make a test runner write `junit.xml`.
#[derive(Default)]
struct Reporter {
    install: &'static str,
    options: &'static str,
    node_options: &'static str,
}

pub fn draft(files: &Files, draft: &mut Draft) -> Result<()> {
    let package = files.json("package.json")?;
    let named = package["packageManager"].as_str().and_then(|name| name.split_once('@'));
    let manager = match named {
        Some(("pnpm", _)) => Manager::Pnpm,
        Some(("yarn", _)) => Manager::Yarn,
        None if files.has("pnpm-lock.yaml") || files.has("pnpm-workspace.yaml") => Manager::Pnpm,
        None if files.has("yarn.lock") => Manager::Yarn,
        _ => Manager::Npm,
    };
    let major = named.and_then(|(_, version)| version.split('.').next()?.parse::<u64>().ok());
    // pnpm 11 does not start on Node 20.
    let oldest = if manager == Manager::Pnpm && major >= Some(11) { 22 } else { 0 };
    let versions = node_versions(files, &package, oldest, draft)?;

    let members = workspace_members(files, &package)?;
    let packages: Vec<_> = [&package].into_iter().chain(&members).collect();
    let mut inputs = vec![if members.is_empty() { "package.json" } else { "**/package.json" }.to_owned()];
    inputs.extend(files.existing(&INSTALL_INPUTS));
    inputs.extend(local_dependencies(&package));
    let (remove_hooks, run_hooks) = hooks(&packages, manager);

    let test = package["scripts"]["test"].as_str();
    let reporter = test.and_then(reporter);
    match (test, &reporter) {
        (None, _) => draft.note("package.json has no `test` script: add one, or change `run`"),
        (_, None) => {
            draft.note("To have failed tests named, make the tests write JUnit XML, and add `junit`")
        }
        _ => {}
    }
    let junit = if reporter.is_some() { "junit.xml" } else { "" };
    let Reporter { install: install_reporter, options, node_options } = reporter.unwrap_or_default();
    let run_test = match manager {
        Manager::Npm => "npm test --",
        Manager::Pnpm => "pnpm run test",
        Manager::Yarn => "yarn run test",
    };
    let when = |condition: bool, text: &str| if condition { text.to_owned() } else { String::new() };
    let values = [
        ("VERSIONS", axis("node", &versions)),
        ("INPUTS", list(&inputs)),
        ("REMOVE_HOOKS", remove_hooks),
        ("INSTALL", install(files, manager, named.is_some())),
        ("INSTALL_REPORTER", install_reporter.into()),
        ("PNPM", when(manager == Manager::Pnpm, "pnpm_config_verify_deps_before_run: false")),
        ("NODE_OPTIONS", node_options.into()),
        ("RUN_HOOKS", run_hooks),
        ("TEST", format!("{run_test} {options}").trim_end().into()),
        ("JUNIT", junit.into()),
        // Node's own test runner exits 0 when it finds no test.
        ("SKIP", when(junit.is_empty(), "'^(#|ℹ) pass 0$'")),
    ];
    draft.recipe(include_str!("../../../templates/init/node.yaml"), &values);
    Ok(())
}

fn node_versions(files: &Files, package: &Value, oldest: u64, draft: &mut Draft) -> Result<Vec<String>> {
    let pins = [
        Stated::new(".nvmrc", files.lines(".nvmrc")?),
        Stated::new(".node-version", files.lines(".node-version")?),
        Stated::new("`volta` of package.json", strings(&package["volta"]["node"])),
    ];
    let pins = pins.into_iter().chain(versions::of_version_managers(files, &["node", "nodejs"])?);
    let tag = |pin: &str| match pin.trim_start_matches('v').trim_end_matches(".x") {
        "lts" | "lts/*" => Some("lts".to_owned()),
        "node" | "stable" | "latest" | "current" => Some("current".to_owned()),
        number if versions::is_number(number) => Some(number.to_owned()),
        name => (name.strip_prefix("lts/").map(str::to_ascii_lowercase))
            .filter(|name| !name.is_empty() && name.chars().all(|each| each.is_ascii_lowercase())),
    };
    if let Some(pinned) = versions::first_understood(pins, draft, tag) {
        return Ok(pinned);
    }
    let usual: Vec<_> =
        USUAL_VERSIONS.into_iter().filter(|major| *major >= oldest).map(|it| vec![it]).collect();
    let others: Vec<_> = (8..=26).map(|major| vec![major]).collect();
    let engines = Stated::new("`engines` of package.json", strings(&package["engines"]["node"]));
    let ends =
        versions::first_understood([engines], draft, |range| versions::ends_of(range, &usual, &others));
    Ok(ends.map_or_else(|| DEFAULT_VERSIONS.map(str::to_owned).into(), |ends| ends.concat()))
}

fn install(files: &Files, manager: Manager, is_named: bool) -> String {
    match manager {
        Manager::Npm if files.has("package-lock.json") || files.has("npm-shrinkwrap.json") => {
            "npm ci --no-audit".into()
        }
        Manager::Npm => "npm install --no-audit".into(),
        Manager::Pnpm => {
            let pnpm = match is_named {
                true => r#""$(node -p 'require("./package.json").packageManager.split("+")[0]')""#,
                false => "pnpm@10",
            };
            let frozen = if files.has("pnpm-lock.yaml") { " --frozen-lockfile" } else { "" };
            format!("npm install --global --no-audit {pnpm}\npnpm install{frozen}")
        }
        // Node 25 and later come without Corepack.
        Manager::Yarn => {
            "command -v corepack || npm install --global --force corepack\ncorepack enable\nyarn install"
                .into()
        }
    }
}

/// The `package.json` of each package in the workspace.
fn workspace_members(files: &Files, package: &Value) -> Result<Vec<Value>> {
    let mut globs = strings(package["workspaces"].get("packages").unwrap_or(&package["workspaces"]));
    let lines = files.lines("pnpm-workspace.yaml")?;
    let mut lines = lines.iter().skip_while(|line| !line.starts_with("packages:"));
    let inline = lines.next().map(|line| &line["packages:".len()..]);
    let items =
        inline.into_iter().flat_map(|list| list.split(',')).chain(lines.map_while(|it| it.strip_prefix('-')));
    globs.extend(items.map(|item| item.trim_matches([' ', '"', '\'', '[', ']']).to_owned()));
    let matcher = |glob: &String| Glob::new(&format!("{}/package.json", glob.trim_matches(['.', '/']))).ok();
    let globs: Vec<_> = globs.iter().filter_map(matcher).map(|glob| glob.compile_matcher()).collect();
    let paths = if globs.is_empty() { Vec::new() } else { files.named("package.json")? };
    // A test's fixture may be broken on purpose.
    let members = paths.iter().filter(|path| globs.iter().any(|glob| glob.is_match(path)));
    Ok(members.filter_map(|path| files.json(path).ok()).collect())
}

fn local_dependencies(package: &Value) -> Vec<String> {
    let kinds = ["dependencies", "devDependencies", "optionalDependencies"];
    let wanted = kinds.iter().filter_map(|kind| package[kind].as_object()).flat_map(|all| all.values());
    let paths =
        wanted.filter_map(|spec| spec.as_str()?.strip_prefix("file:")).map(|it| it.trim_start_matches("./"));
    paths.filter(|path| !path.is_empty() && !path.starts_with(['.', '/', '~'])).map(globset::escape).collect()
}

/// The lines that keep the project's install scripts out of the setup, and those that run them in the job.
fn hooks(packages: &[&Value], manager: Manager) -> (String, String) {
    let scripts = |hook: &'static str| packages.iter().filter_map(move |it| it["scripts"][hook].as_str());
    let used: Vec<_> = HOOKS.into_iter().filter(|hook| scripts(hook).next().is_some()).collect();
    if used.is_empty() {
        return Default::default();
    }
    let remove = format!(
        "# The project's own install scripts need its sources, so they wait for the job.\n\
         find . -name package.json -execdir npm --workspaces=false pkg delete {} ';'",
        used.iter().map(|hook| format!("scripts.{hook}")).collect::<Vec<_>>().join(" ")
    );
    let run = match (manager, packages.len()) {
        (Manager::Pnpm, 1) => "pnpm run",
        (Manager::Pnpm, _) => "pnpm --recursive --include-workspace-root --if-present run",
        (_, 1) => "npm run",
        _ => "npm --workspaces --include-workspace-root --if-present run",
    };
    let for_git = Regex::new(INSTALLS_GIT_HOOKS).expect("a valid pattern");
    let needed = used.iter().filter(|hook| scripts(hook).any(|script| !for_git.is_match(script)));
    (remove, needed.map(|hook| format!("{run} {hook}")).collect::<Vec<_>>().join("\n"))
}

/// Options reach only the last command of a script, and must not clash with reporters that it names.
fn reporter(script: &str) -> Option<Reporter> {
    let last = script.rsplit("&&").next().filter(|last| !last.contains(['|', ';', '>']))?;
    let has = |word| last.split_whitespace().any(|each| each == word);
    if has("vitest") {
        let options = "--reporter=default --reporter=junit --outputFile.junit=junit.xml";
        Some(Reporter { options, ..Default::default() })
    } else if has("jest") {
        Some(Reporter {
            install: "npm install --no-audit --prefix /opt/reporter jest-junit",
            options: "--reporters=default --reporters=/opt/reporter/node_modules/jest-junit --ci",
            ..Default::default()
        })
    } else if has("--test") && !script.contains("--test-reporter") && script.matches("--test ").count() < 2 {
        let node_options = "--test-reporter=spec --test-reporter-destination=stdout \
                            --test-reporter=junit --test-reporter-destination=junit.xml";
        Some(Reporter { node_options, ..Default::default() })
    } else {
        None
    }
}
