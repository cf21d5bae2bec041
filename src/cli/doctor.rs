//! `ocdock doctor`: whether this machine is ready, and the fix for whatever is not.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::console;
use crate::auth::LoginStatus;
use crate::cluster::{Cluster, Facts};
use crate::digest::random_hex;
use crate::engine::Engine;
use crate::report::text;
use crate::session::{self, Caller, Project, RunOptions, Variables, kubernetes};
use crate::worker::kubernetes::trial;
use crate::{error, event, exit, image};

const ENOUGH_MEMORY: u64 = 2 << 30;
const ENOUGH_DISK: u64 = 5 << 30;
const EXPIRES_SOON: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Ok,
    /// Not there, and not always needed.
    Absent,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Check {
    name: String,
    health: Health,
    found: String,
    fix: Option<String>,
}

impl Check {
    fn ok(name: &str, found: impl Into<String>) -> Self {
        Self { name: name.to_owned(), health: Health::Ok, found: found.into(), fix: None }
    }

    fn unless(self, fine: bool, health: Health, fix: &str) -> Self {
        if fine { self } else { Self { health, fix: Some(fix.to_owned()), ..self } }
    }

    fn failed(name: &str, error: &anyhow::Error) -> Self {
        let (found, fix) = error::message_and_hint(error);
        Self { health: Health::Problem, fix, ..Self::ok(name, found) }
    }
}

pub async fn doctor(options: &RunOptions) -> Result<u8> {
    kubernetes::check(options)?;
    let caller = console::caller()?;
    let engine = session::connect(&caller, options, "").await;
    let mut checks = engine.as_ref().map_or_else(|error| vec![Check::failed("engine", error)], engine_checks);
    let mut is_reachable = engine.is_ok();
    if options.kube {
        match kubernetes::connect(options, &random_hex(5)).await {
            Ok(cluster) => {
                checks.extend(cluster_checks(&cluster, engine.as_ref().ok(), &caller, options).await)
            }
            Err(error) => {
                checks.push(Check::failed("cluster", &error));
                is_reachable = false;
            }
        }
    }
    checks.extend(disk("disk for runs", &caller.state.folder("runs")?, "free some, or move XDG_STATE_HOME"));
    checks.push(program("git", "install git, which says what belongs to a checkout"));
    let of_project = Project::open(caller, options).and_then(|project| {
        let mut checks = project_checks(&project, options)?;
        if let Some(version) = engine.as_ref().ok().and_then(|engine| engine.facts().docker_version()) {
            checks.extend(dockerfile_checks(project, options, version));
        }
        Ok(checks)
    });
    match of_project {
        Ok(more) => checks.extend(more),
        Err(error) => checks.push(Check::failed("pack", &error)),
    }
    if options.json {
        console::print_json(&json!({ "checks": checks }));
    } else {
        print(&checks);
    }
    let has_problem = checks.iter().any(|check| check.health == Health::Problem);
    Ok(if !is_reachable {
        exit::NO_ENGINE
    } else if has_problem {
        exit::FAILED
    } else {
        exit::OK
    })
}

fn engine_checks(engine: &Engine) -> Vec<Check> {
    let facts = engine.facts();
    let builder = if facts.buildkit { "BuildKit" } else { "the classic builder, no BuildKit" };
    let size = format!("{}, {}", text::bytes(facts.memory), text::count(facts.cpus as u64, "CPU"));
    let mut checks = vec![
        Check::ok("engine", format!("{} at {}, {}", facts.product, engine.endpoint().host, facts.platform)),
        Check::ok("API version", &facts.api),
        Check::ok("builder", builder).unless(
            facts.buildkit,
            Health::Warning,
            "use Docker for a Dockerfile that needs BuildKit",
        ),
        Check::ok("memory", size).unless(
            facts.memory >= ENOUGH_MEMORY,
            Health::Warning,
            "give the engine 2 GiB or more",
        ),
    ];
    // The API does not tell; only an engine on this machine's own disk can be measured.
    let folder = facts.data_folder.as_ref().filter(|_| engine.endpoint().is_local());
    let fix = "run `ocdock clean` and `docker builder prune`";
    checks.extend(folder.and_then(|folder| disk("disk of engine", Path::new(folder), fix)));
    checks
}

async fn cluster_checks(
    cluster: &Cluster,
    engine: Option<&Engine>,
    caller: &Caller,
    options: &RunOptions,
) -> Vec<Check> {
    let Facts { product, server, namespace } = cluster.facts();
    let rights = match cluster.missing_rights().await {
        Ok(missing) if missing.is_empty() => Check::ok("rights", "all that a run needs"),
        Ok(missing) => Check::ok("rights", format!("missing: {}", missing.join(", "))).unless(
            false,
            Health::Problem,
            "have the Role in docs/kubernetes-role.yaml bound to you in that namespace",
        ),
        Err(error) => Check::failed("rights", &error),
    };
    let mut checks =
        vec![Check::ok("cluster", format!("{product} at {server}, namespace {namespace}")), rights];
    let Some(engine) = engine else { return checks };
    let registry = kubernetes::registry(options, engine, &caller.state, event::channel().0);
    let failed = |name, error, fix| Check::failed(name, &error).unless(false, Health::Problem, fix);
    match trial::push(engine, &registry).await {
        Ok(pushed) => {
            checks.push(Check::ok("registry", format!("pushed to {}", registry.repository)));
            let fix = "see that the nodes reach the registry, and name their login with --kube-pull-secret";
            checks.push(match trial::run(cluster, &registry, options.kube_cache.clone(), pushed).await {
                Ok(node) => Check::ok("pod", format!("pulled on {node}, and ran a command")),
                Err(error) => failed("pod", error, fix),
            });
        }
        Err(error) => checks.push(failed("registry", error, "check --registry, and run `docker login`")),
    }
    engine.settle().await;
    checks
}

fn disk(name: &str, folder: &Path, fix: &str) -> Option<Check> {
    let space = rustix::fs::statvfs(folder).ok()?;
    let free = space.f_bavail * space.f_frsize;
    Some(Check::ok(name, format!("{} free in {}", text::bytes(free), folder.display())).unless(
        free >= ENOUGH_DISK,
        Health::Warning,
        fix,
    ))
}

fn program(name: &str, fix: &str) -> Check {
    let output = Command::new(name).arg("--version").output().ok().filter(|output| output.status.success());
    let version = output.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned());
    Check::ok(name, version.as_deref().unwrap_or("not found")).unless(version.is_some(), Health::Warning, fix)
}

fn project_checks(project: &Project, options: &RunOptions) -> Result<Vec<Check>> {
    let place = project.source.path().map_or("built in".to_owned(), |path| path.display().to_string());
    let found = format!("{place}, {}", text::count(project.pack.recipes().count() as u64, "recipe"));
    let fix = "it gets no logins or host variables until you run `ocdock trust`";
    let mut checks = vec![Check::ok("pack", found).unless(project.trusted, Health::Warning, fix)];
    if project.pack.manifest.package.is_some() {
        checks.push(program("npm", "install npm, or give --release an exact version"));
    }
    if project.trusted {
        let mut variables = Variables::new(project, options)?;
        variables.source_profile(project)?;
        checks.extend(variables.vault(project, options)?.status().into_iter().map(login));
    }
    Ok(checks)
}

fn dockerfile_checks(project: Project, options: &RunOptions, docker: (usize, usize)) -> Vec<Check> {
    // Why a pack cannot be planned is for `ocdock check` to say.
    let dockerfiles = session::dockerfiles(project, options).unwrap_or_default();
    let checks = dockerfiles.into_iter().filter_map(|(image, text)| {
        let missing = image::missing_feature(&text, docker)?;
        Some(Check::ok(&format!("image {image}"), missing.cause).unless(false, Health::Warning, &missing.fix))
    });
    checks.collect()
}

fn login(status: LoginStatus) -> Check {
    let name = format!("login {}", status.name);
    let parts = [status.files, status.variables].concat();
    if let Some(problem) = status.problem {
        return Check::ok(&name, problem).unless(false, Health::Warning, &status.fix);
    }
    if parts.is_empty() {
        return Check::ok(&name, "none").unless(false, Health::Absent, &status.fix);
    }
    let left = status.expires.map(|expires| expires.duration_since(SystemTime::now()).unwrap_or_default());
    let expiry = left.map(|left| {
        format!("; expires in {}", humantime::format_duration(Duration::from_secs(left.as_secs() / 60 * 60)))
    });
    let check = Check::ok(&name, parts.join(", ") + &expiry.unwrap_or_default());
    check.unless(left.is_none_or(|left| left > EXPIRES_SOON), Health::Warning, &status.fix)
}

fn print(checks: &[Check]) {
    let (absent, others): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.health == Health::Absent);
    let width = others.iter().map(|check| check.name.len()).max().unwrap_or(0);
    for check in others {
        let health = format!("{:?}", check.health).to_uppercase();
        console::print(format!("{health:>7}  {:width$}  {}", check.name, check.found));
        if let Some(fix) = &check.fix {
            console::print(format!("{:7}  {:width$}  fix: {fix}", "", ""));
        }
    }
    if !absent.is_empty() {
        let names: Vec<_> = absent.iter().map(|check| check.name.trim_start_matches("login ")).collect();
        console::print(format!(
            "\nNo login for: {}.\n`ocdock plan` says which jobs need one, and how to log in.",
            names.join(", ")
        ));
    }
}
