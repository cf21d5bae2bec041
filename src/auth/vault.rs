//! Answers a container's request for logins.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::credential::Terms;
use super::finding::{self, Finding};
use super::host_files::{Home, HostFile};
use super::index::{EVERY, LoginIndex};
use super::{Access, Denial, Grant};
use crate::error::UsageError;
use crate::pack::Login;
use crate::pack::login::FileEntry;
use crate::plan::AuthRequest;

const UNTRUSTED: &str = "this pack gets no logins until you have read it and run `ocdock trust`";
/// A skip's reason names the ways to log in for no more logins than this.
const MOST_HINTS: usize = 4;

pub struct Vault {
    index: LoginIndex,
    access: Access,
    /// The logins whose files `--logins` lets through.
    readable: BTreeSet<String>,
}

/// What the host has of one login. It holds names, never values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoginStatus {
    pub name: String,
    /// Working credentials files, relative to a container's home.
    pub files: Vec<String>,
    pub variables: Vec<String>,
    pub expires: Option<SystemTime>,
    /// Why credentials that exist cannot be used.
    pub problem: Option<String>,
    /// How to log in.
    pub fix: String,
}

type Findings<'a> = BTreeMap<&'a str, (&'a Login, Finding)>;

impl Vault {
    pub fn new(logins: BTreeMap<String, Login>, access: Access) -> Result<Self> {
        let index = LoginIndex::new(logins)?;
        let readable = index.readable(access.only.as_deref())?;
        Ok(Self { index, access, readable })
    }

    /// Reads the host's files anew, for a container that may run for `runs_for`.
    pub fn grant(&self, request: &AuthRequest, runs_for: Duration) -> Result<Grant, Denial> {
        let needed: BTreeSet<&str> = request.all.iter().chain(&request.any).map(String::as_str).collect();
        let named = || needed.iter().copied().chain(request.optional.iter().map(String::as_str));
        if !self.access.trusted && !self.access.mock && !request.is_empty() {
            let without = Grant { notes: vec![UNTRUSTED.to_owned()], ..Grant::default() };
            return if needed.is_empty() { Ok(without) } else { Err(Denial::Skip(UNTRUSTED.to_owned())) };
        }

        let mut findings = Findings::new();
        let providers = named().collect();
        for (name, login) in named().flat_map(|name| self.index.serving(name)) {
            // A store that only goes along gives up just the entries that the job asks for.
            let whole = needed.contains(name)
                || named().all(|only| only == name)
                || named().any(|name| name == EVERY);
            let terms =
                Terms { refresh: self.access.refresh, runs_for, providers: (!whole).then_some(&providers) };
            findings.entry(name).or_insert_with(|| (login, self.find(name, login, terms)));
        }
        let is_stored = |name: &str| findings.values().any(|(_, finding)| finding.providers.contains(name));
        let is_known = |name: &str| name == EVERY || is_stored(name) || !self.index.serving(name).is_empty();
        if let Some(unknown) = named().find(|name| !is_known(name)) {
            let UsageError { message, hint } = self.index.unknown(unknown);
            return Err(Denial::Error(format!("{message}: {}", hint.unwrap_or_default())));
        }

        let is_served = |name: &str| {
            let is_login = |(login, _): &(&str, _)| findings[login].1.is_login();
            self.access.mock
                || self.index.keyless().any(|keyless| keyless == name)
                || is_stored(name)
                || self.index.serving(name).iter().any(is_login)
        };
        if let Some(missing) = request.all.iter().find(|name| !is_served(name)) {
            return Err(self.denial(std::slice::from_ref(missing), &findings));
        }
        if !request.any.is_empty() && !request.any.iter().any(|name| is_served(name)) {
            return Err(self.denial(&request.any, &findings));
        }

        // A tool needs its settings even where another login holds its key.
        let served = needed.iter().copied().filter(|name| *name != EVERY && is_served(name));
        let with_settings: BTreeSet<&str> = (served.chain(request.optional.iter().map(String::as_str)))
            .flat_map(|name| self.index.serving(name))
            .map(|(name, _)| name)
            .collect();
        let mut grant = Grant::default();
        for (name, (login, finding)) in findings {
            let with_settings = finding.is_login() || with_settings.contains(name);
            self.add(&mut grant, name, login, finding, with_settings);
        }
        Ok(grant)
    }

    pub fn status(&self) -> Vec<LoginStatus> {
        let terms = Terms { refresh: self.access.refresh, runs_for: Duration::ZERO, providers: None };
        let status = |(name, login): (&str, &Login)| {
            let finding = match self.access.trusted || self.access.mock {
                true => self.find(name, login, terms),
                false => Finding { faults: vec![Denial::Skip(UNTRUSTED.to_owned())], ..Finding::default() },
            };
            LoginStatus {
                name: name.to_owned(),
                files: finding.files.into_iter().map(|file| file.path).collect(),
                variables: finding.env.into_keys().collect(),
                expires: finding.expires,
                problem: finding.faults.first().map(|fault| fault.reason().to_owned()),
                fix: self.ways_in(login).join(", or "),
            }
        };
        self.index.logins().map(status).collect()
    }

    fn home<'a>(&'a self, login: &'a Login) -> Home<'a> {
        Home { access: &self.access, login }
    }

    /// The credentials files of all logins, which no folder of settings may carry past the rules for them.
    fn credentials(&self) -> Vec<HostFile> {
        let mut credentials = Vec::new();
        for (_, login) in self.index.logins() {
            for FileEntry(rules) in &login.files {
                let files = self.home(login).files(&rules.path).into_iter();
                credentials.extend(files.flat_map(|file| finding::with_side_files(rules, file)));
            }
        }
        credentials
    }

    fn find(&self, name: &str, login: &Login, terms: Terms<'_>) -> Finding {
        if self.access.mock {
            return Finding::made_up(name, login);
        }
        let mut finding = Finding::in_variables(&self.home(login));
        if self.readable.contains(name) {
            finding.add_files(&self.home(login), terms);
        }
        finding
    }

    fn add(&self, grant: &mut Grant, name: &str, login: &Login, mut finding: Finding, with_settings: bool) {
        if finding.is_login() && !self.access.mock {
            let writes_back = finding.files.iter().any(|file| file.write_back.is_some());
            let most = if writes_back { Some(1) } else { login.max_jobs.map(|most| most.get() as usize) };
            grant.limits.extend(most.map(|most| (name.to_owned(), most)));
        }
        if with_settings && !login.settings.is_empty() && !self.access.mock && self.readable.contains(name) {
            finding.add_settings(&self.home(login), &self.credentials());
        }
        if finding.is_login() {
            grant.logins.push(name.to_owned());
        }
        let left_out =
            finding.faults.iter().map(|fault| format!("left out of the {name} login: {}", fault.reason()));
        grant.notes.extend(left_out.chain(finding.notes));
        grant.env.extend(finding.env);
        for file in finding.files {
            // Where two logins name one file, the copy that has been through `withhold` is the one to keep.
            match grant.files.iter_mut().find(|known| known.path == file.path) {
                Some(known) if file.withheld || file.write_back.is_some() => *known = file,
                Some(_) => {}
                None => grant.files.push(file),
            }
        }
    }

    /// Says what is wrong with the logins that would serve `names`, and how to get one.
    fn denial(&self, names: &[String], findings: &Findings<'_>) -> Denial {
        let mut logins: Vec<_> = names.iter().flat_map(|name| self.index.serving(name)).collect();
        let mut seen = BTreeSet::new();
        logins.retain(|(name, _)| seen.insert(*name));
        let is_store = |login: &Login| login.files.iter().any(|file| file.0.provider.is_some());
        let faults: Vec<_> =
            (findings.iter().filter(|(name, (login, _))| seen.contains(*name) || is_store(login)))
                .flat_map(|(_, (_, finding))| &finding.faults)
                .collect();

        let mut parts: Vec<_> = faults.iter().map(|fault| fault.reason().to_owned()).collect();
        let ways = if logins.len() > MOST_HINTS {
            vec!["`ocdock doctor` lists the ways to log in".to_owned()]
        } else {
            let unexplained = logins.iter().filter(|(name, _)| findings[name].1.faults.is_empty());
            parts.extend(unexplained.filter_map(|(name, login)| self.absence(name, login)));
            logins.iter().flat_map(|(_, login)| self.ways_in(login)).collect()
        };
        parts.extend((!ways.is_empty()).then(|| ways.join(", or ")));
        let keyless: Vec<_> = self.index.keyless().collect();
        if names.iter().any(|name| name == EVERY) && !keyless.is_empty() {
            parts
                .push(format!("these need no key, but have to be asked for by name: {}", keyless.join(", ")));
        }
        let wanted =
            if names.iter().any(|name| name == EVERY) { String::new() } else { names.join(" or ") + " " };
        let reason = format!("no {wanted}login: {}", parts.join("; "));
        let is_broken = faults.iter().any(|fault| matches!(fault, Denial::Error(_)));
        if is_broken { Denial::Error(reason) } else { Denial::Skip(reason) }
    }

    /// Why a login's files did not count, where the user may think they would.
    fn absence(&self, name: &str, login: &Login) -> Option<String> {
        let (home, file) = (self.home(login), &login.files.first()?.0);
        if !self.readable.contains(name) {
            return Some(format!("--logins leaves out the files of {name}"));
        }
        let setting = login.settings.iter().flat_map(|pattern| home.files(pattern)).next()?;
        Some(format!(
            "{} is only a setting, and {} is missing (it may be in a keychain that ocdock cannot read)",
            home.show(&setting.on_host),
            home.show_pattern(&file.path)
        ))
    }

    fn ways_in(&self, login: &Login) -> Vec<String> {
        let file =
            login.files.first().map(|file| format!("create {}", self.home(login).show_pattern(&file.0.path)));
        let variable = login.env.first().map(|variable| format!("set {}", &**variable));
        login.hint.clone().or(file).into_iter().chain(variable).collect()
    }
}
