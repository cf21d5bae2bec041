//! `ocdock plan`: what a run would do. It names variables and login files, and never shows a value.

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::console;
use crate::auth::Vault;
use crate::exit;
use crate::plan::{Container, Job};
use crate::report::text;
use crate::session::{Forecast, Project, RunOptions, Session};

#[derive(Serialize)]
struct JobView<'a> {
    id: &'a str,
    recipe: &'a str,
    matrix: serde_json::Map<String, serde_json::Value>,
    needs: &'a [String],
    timeout_seconds: u64,
    retries: u32,
    #[serde(flatten)]
    main: ContainerView<'a>,
    services: Vec<ServiceView<'a>>,
    /// Only under `--reuse`, as it needs the engine.
    #[serde(skip_serializing_if = "Option::is_none")]
    forecast: Option<Forecast>,
}

#[derive(Serialize)]
struct ServiceView<'a> {
    name: &'a str,
    #[serde(flatten)]
    container: ContainerView<'a>,
}

#[derive(Serialize)]
struct ContainerView<'a> {
    image: &'a str,
    user: Option<&'a str>,
    checkout: bool,
    env: Vec<&'a String>,
    logins: Vec<String>,
    login_files: Vec<String>,
    login_env: Vec<String>,
    /// The files among them whose refresh tokens are withheld.
    withheld: Vec<String>,
    login_notes: Vec<String>,
    /// Why it would not get its logins.
    blocked: Option<String>,
}

pub async fn show((project, options): (Project, RunOptions)) -> Result<u8> {
    let session = Session::new(project, options)?;
    let mut forecasts =
        if session.options.reuse { session.forecast().await? } else { Vec::new() }.into_iter();
    let Session { plan, vault, options, .. } = session;
    let jobs: Vec<_> = plan.jobs.iter().map(|job| JobView::of(job, &vault, forecasts.next())).collect();
    if options.json {
        console::print_json(
            &json!({ "format": 1, "mock": options.mock, "release": options.release, "jobs": jobs }),
        );
        return Ok(exit::OK);
    }
    for job in &jobs {
        console::print(job.id);
        job.forecast.iter().for_each(print_forecast);
        row("  ", "needs", job.needs);
        job.main.print("  ");
        for service in &job.services {
            console::print(format!("  service {}", service.name));
            service.container.print("    ");
        }
    }
    Ok(exit::OK)
}

impl<'a> JobView<'a> {
    fn of(job: &'a Job, vault: &Vault, forecast: Option<Forecast>) -> Self {
        let view = |container| ContainerView::of(container, job, vault);
        Self {
            id: &job.id,
            recipe: &job.recipe,
            matrix: job.cell.iter().map(|(axis, value)| (axis.clone(), value.as_str().into())).collect(),
            needs: &job.needs,
            timeout_seconds: job.timeout.as_secs(),
            retries: job.retries,
            main: view(&job.main),
            services: job
                .services
                .iter()
                .map(|service| ServiceView { name: &service.name, container: view(&service.container) })
                .collect(),
            forecast,
        }
    }
}

impl<'a> ContainerView<'a> {
    fn of(container: &'a Container, job: &'a Job, vault: &Vault) -> Self {
        let granted = if container.auth.is_empty() {
            Ok(Default::default())
        } else {
            vault.grant(&container.auth, job.timeout)
        };
        let blocked = granted.as_ref().err().map(|denial| denial.reason().to_owned());
        let grant = granted.unwrap_or_default();
        Self {
            image: &container.image,
            user: container.user.as_deref(),
            checkout: container.checkout,
            env: container.env.keys().chain(&job.random).collect(),
            withheld: grant.files.iter().filter(|file| file.withheld).map(|file| file.path.clone()).collect(),
            login_notes: grant.notes,
            logins: grant.logins,
            login_files: grant.files.into_iter().map(|file| file.path).collect(),
            login_env: grant.env.into_keys().collect(),
            blocked,
        }
    }

    fn print(&self, indent: &str) {
        let user = self.user.map(|user| format!("as {user}"));
        let checkout = self.checkout.then(|| "with the checkout".to_owned());
        row(indent, "image", [Some(self.image.to_owned()), user, checkout].into_iter().flatten());
        row(indent, "variables", &self.env);
        row(indent, "logins", &self.logins);
        row(indent, "login files", &self.login_files);
        row(indent, "login variables", &self.login_env);
        row(indent, "refresh withheld", &self.withheld);
        self.login_notes.iter().for_each(|note| row(indent, "note", [note]));
        row(indent, "will not run", &self.blocked);
    }
}

fn print_forecast(forecast: &Forecast) {
    row("  ", "would reuse", forecast.reused.iter().map(|run| format!("its pass in run {run}")));
    row("  ", "would run", &forecast.reason);
    row("  ", "would pull", &forecast.pulls);
    row("  ", "would build", &forecast.builds);
    row("  ", "would set up", &forecast.setups);
    row("  ", "changed", &forecast.changed);
    let files = &forecast.changed_files;
    row("  ", "changed files", (!files.is_empty()).then(|| text::some_of(files)));
}

fn row(indent: &str, label: &str, items: impl IntoIterator<Item = impl ToString>) {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if !items.is_empty() {
        console::print(format!("{indent}{label:16} {}", items.join(", ")));
    }
}
