//! The recipe of a Python project.
//!
//! The setup installs what the project depends on. The job then links the project itself, offline, as only
//! there are its sources and the history that gives its version.

use anyhow::Result;
use regex::Regex;
use serde_json::Value;

use super::draft::{Draft, axis, list, words};
use super::files::{Files, strings};
use super::versions::{self, Stated};

const DEFAULT_VERSIONS: [&str; 2] = ["3.12", "3.14"];
/// Extras and groups that hold what tests need. The first that exists is taken.
const FOR_TESTS: [&str; 4] = ["test", "tests", "testing", "dev"];
const TEST_REQUIREMENTS: [&str; 8] = [
    "requirements-test.txt",
    "requirements_test.txt",
    "test-requirements.txt",
    "requirements/test.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements/dev.txt",
];
const VERSION_FROM_GIT: &str = r#"(?i)[-_]scm\b|hatch[-_]vcs|versioneer|versioningit|dunamai|dynamic[-_]versioning|git[-_]versioning|"scm""#;
/// What a `setup.py` tends to read.
const PACKAGING_FILES: [&str; 7] = [
    "*.{py,toml,cfg,txt,md,rst}",
    "README*",
    "LICEN[CS]E*",
    "VERSION",
    "**/__init__.py",
    "**/*version*.py",
    "**/__about__.py",
];

struct Steps {
    inputs: Vec<String>,
    install: Vec<String>,
    link: String,
    python: String,
}

struct Project<'a> {
    files: &'a Files<'a>,
    pyproject: Value,
    has_version_from_git: bool,
}

pub fn draft(files: &Files, draft: &mut Draft) -> Result<()> {
    let pyproject = files.toml("pyproject.toml")?;
    let setup = files.text("setup.py")? + &files.text("setup.cfg")?;
    let building = format!("{} {} {setup}", pyproject["build-system"], pyproject["tool"]["pdm"]["version"]);
    let has_version_from_git = Regex::new(VERSION_FROM_GIT).expect("a valid pattern").is_match(&building);
    let versions = python_versions(files, &pyproject, &setup, draft)?;
    let project = Project { files, pyproject, has_version_from_git };
    let steps = if files.has("uv.lock") { project.with_uv()? } else { project.with_pip()? };
    let values = [
        ("VERSIONS", axis("python", &versions)),
        ("GIT", if has_version_from_git { "history" } else { "" }.into()),
        ("INPUTS", list(&steps.inputs)),
        ("INSTALL", steps.install.join("\n")),
        ("LINK", steps.link),
        ("PYTHON", steps.python),
    ];
    draft.recipe(include_str!("../../../templates/init/python.yaml"), &values);
    Ok(())
}

fn python_versions(files: &Files, pyproject: &Value, setup: &str, draft: &mut Draft) -> Result<Vec<String>> {
    let lines = files.lines(".python-version")?;
    let pin = Stated::new(
        ".python-version",
        lines.iter().flat_map(|it| it.split_whitespace()).map(Into::into).collect(),
    );
    let pins = [pin].into_iter().chain(versions::of_version_managers(files, &["python"])?);
    let tag = |pin: &str| {
        let number =
            pin.trim_start_matches("cpython").trim_start_matches("python").trim_start_matches(['-', '@']);
        versions::is_number(number).then(|| number.to_owned())
    };
    if let Some(pinned) = versions::first_understood(pins, draft, tag) {
        return Ok(pinned);
    }
    let in_setup = Regex::new(r#"python_requires\s*=\s*["']?([<>=!~][^"'\n]*)"#).expect("a valid pattern");
    let ranges = [
        Stated::new("`requires-python` of pyproject.toml", strings(&pyproject["project"]["requires-python"])),
        Stated::new("pyproject.toml", strings(&pyproject["tool"]["poetry"]["dependencies"]["python"])),
        Stated::new("`python_requires`", in_setup.captures(setup).iter().map(|it| it[1].into()).collect()),
    ];
    let [usual, others] =
        [9..=14, 6..=15].map(|minors| minors.map(|minor| vec![3, minor]).collect::<Vec<_>>());
    let ends = versions::first_understood(ranges, draft, |range| versions::ends_of(range, &usual, &others));
    Ok(ends.map_or_else(|| DEFAULT_VERSIONS.map(str::to_owned).into(), |ends| ends.concat()))
}

impl Project<'_> {
    fn with_uv(&self) -> Result<Steps> {
        let is_workspace = !self.pyproject["tool"]["uv"]["workspace"].is_null();
        let mut inputs = vec![if is_workspace { "**/pyproject.toml" } else { "pyproject.toml" }.to_owned()];
        inputs.extend(self.files.existing(&["uv.lock", "uv.toml"]));
        let mut tools = build_tools(&self.pyproject);
        let mut options = vec!["--python".to_owned(), "python".to_owned()];
        if is_workspace {
            let members = self.files.named("pyproject.toml")?;
            tools.extend(
                members.iter().filter_map(|it| self.files.toml(it).ok()).flat_map(|it| build_tools(&it)),
            );
            tools.sort();
            tools.dedup();
            options.push("--all-packages".into());
        }
        options.extend(self.test_options());
        let mut install = vec![
            "python -m pip install --quiet uv".to_owned(),
            format!("uv sync --frozen --no-install-workspace {}", words(&options)),
            "uv pip install --python .venv pytest".to_owned(),
        ];
        if !tools.is_empty() {
            install.push("# Leaves in uv's cache what the job needs to link the project.".into());
            install.push(format!("uv pip install --python .venv --target /tmp/build-tools {}", words(tools)));
        }
        let python = format!("uv run --offline --locked {} python", words(options));
        Ok(Steps { inputs, install, link: String::new(), python })
    }

    fn with_pip(&self) -> Result<Steps> {
        let (files, project) = (self.files, &self.pyproject["project"]);
        let options = self.test_options();
        let mut requirements = files.existing(&["requirements.txt"]);
        requirements
            .extend(files.existing(&TEST_REQUIREMENTS).into_iter().take(usize::from(options.is_empty())));
        let mut lines = Vec::new();
        for path in &requirements {
            lines.extend(files.lines(path)?);
        }
        let names_itself =
            lines.iter().any(|line| line.trim_start_matches("-e").trim_start().starts_with('.'));
        let is_dynamic = strings(&project["dynamic"]).iter().any(|field| field.ends_with("dependencies"));
        let is_listed = project.is_object() && !is_dynamic && !names_itself;
        let is_package = names_itself
            || files.has("setup.py")
            || !self.pyproject["build-system"].is_null()
            || files.has("pyproject.toml")
                && !files.has("requirements.txt")
                && (!is_listed || files.0.join("src").is_dir());

        let mut inputs = files.existing(&["pyproject.toml", "requirements"]);
        if !requirements.is_empty() {
            inputs.push("*{requirements,constraints}*.txt".into());
        }
        let mut wanted = vec!["pytest".to_owned()];
        let mut tools = build_tools(&self.pyproject);
        if is_package && tools.is_empty() {
            tools = vec!["setuptools".into(), "wheel".into()];
            tools.extend(
                self.files.text("setup.py")?.contains("use_scm_version").then(|| "setuptools-scm".into()),
            );
        }
        let mut install = Vec::new();
        let mut link = "python -m pip install --quiet --no-deps --no-build-isolation -e .";
        let installer = if is_listed {
            install.push("# pip cannot install a project's dependencies without the project.".to_owned());
            install.push("python -m pip install --quiet uv".to_owned());
            wanted.extend(["-r".into(), "pyproject.toml".into()].into_iter().chain(options));
            link = "uv pip install --quiet --system --offline --no-deps --no-build-isolation -e .";
            "uv pip install --system"
        } else {
            if is_package {
                // Only building the project tells what it depends on.
                inputs.extend(PACKAGING_FILES.map(str::to_owned));
                wanted.extend(["-e".into(), self.test_extra().map_or(".".into(), |it| format!(".[{it}]"))]);
                if self.has_version_from_git {
                    install.push("export SETUPTOOLS_SCM_PRETEND_VERSION=0".into());
                }
            }
            "python -m pip install"
        };
        wanted.extend(requirements.into_iter().flat_map(|path| ["-r".into(), path]));
        install.push(format!("{installer} {}", words(wanted.into_iter().chain(tools))));
        Ok(Steps {
            inputs,
            install,
            link: if is_package { link } else { "" }.into(),
            python: "python".into(),
        })
    }

    fn test_extra(&self) -> Option<&'static str> {
        for_tests(&self.pyproject["project"]["optional-dependencies"])
    }

    /// uv's options for the extra and the group that the tests need.
    fn test_options(&self) -> Vec<String> {
        let chosen =
            [("--extra", self.test_extra()), ("--group", for_tests(&self.pyproject["dependency-groups"]))];
        chosen.into_iter().filter_map(|(flag, name)| Some([flag, name?])).flatten().map(Into::into).collect()
    }
}

fn for_tests(table: &Value) -> Option<&'static str> {
    FOR_TESTS.into_iter().find(|name| table.get(name).is_some())
}

/// What an editable install needs, with what the backend asks for only once it runs.
fn build_tools(pyproject: &Value) -> Vec<String> {
    let mut tools = strings(&pyproject["build-system"]["requires"]);
    if let Some("hatchling.build" | "pdm.backend") = pyproject["build-system"]["build-backend"].as_str() {
        tools.push("editables".into());
    }
    tools
}
