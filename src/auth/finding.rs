//! What there is of one login: on the host, or made up for `--mock`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use secrecy::{ExposeSecret, SecretString};

use super::credential::{self, Credential, Source, Terms};
use super::host_files::{Home, HostFile};
use super::left_out::{self, LeftOut, Why};
use super::{Denial, GrantedFile, Refresh, secrets, sqlite};
use crate::pack::Login;
use crate::pack::login::{LoginFile, SqliteCell};

/// In a folder of settings, only these are searched for secrets: prose and code are full of false ones.
const CONFIGURATION: [&str; 7] = ["env", "ini", "json", "json5", "toml", "yaml", "yml"];

#[derive(Default)]
pub struct Finding {
    pub env: BTreeMap<String, SecretString>,
    /// Working credentials only.
    pub files: Vec<GrantedFile>,
    /// Those for which a store has a working entry.
    pub providers: BTreeSet<String>,
    pub expires: Option<SystemTime>,
    /// Why credentials that exist were passed over.
    pub faults: Vec<Denial>,
    pub notes: Vec<String>,
    /// The database that has taken the place of `legacy` files.
    pub(super) database: Option<String>,
}

impl Finding {
    pub fn is_login(&self) -> bool {
        !self.env.is_empty() || !self.files.is_empty()
    }

    pub fn made_up(name: &str, login: &Login) -> Self {
        let Some(mock) = &login.mock else {
            let first = login.env.first().map(|pattern| pattern.replace('*', "1"));
            let env = first.map(|variable| (variable, format!("made-up-key-for-{name}").into()));
            return Self { env: env.into_iter().collect(), ..Self::default() };
        };
        let file = |path: &str, content: &String| {
            GrantedFile::new(path, content.clone().into(), secrets::in_credentials(content.as_bytes()))
        };
        Self {
            env: mock.env.iter().map(|(name, value)| (name.to_string(), value.as_str().into())).collect(),
            files: mock.files.iter().map(|(path, content)| file(path, content)).collect(),
            ..Self::default()
        }
    }

    pub fn in_variables(home: &Home<'_>) -> Self {
        let set = home
            .access
            .env
            .iter()
            .filter(|(name, value)| names_variable(home.login, name) && !value.trim().is_empty());
        Self {
            env: set.map(|(name, value)| (name.clone(), value.as_str().into())).collect(),
            ..Self::default()
        }
    }

    pub fn add_files(&mut self, home: &Home<'_>, terms: Terms<'_>) {
        // A file that several entries name falls to the one that guards its refresh tokens.
        // Databases come before the `legacy` files that they replace.
        let mut entries: Vec<_> = home.login.files.iter().map(|entry| &entry.0).collect();
        entries.sort_by_key(|rules| (!rules.sealed && rules.withhold.is_empty(), rules.legacy));
        let (mut seen, mut left_out) = (Vec::<HostFile>::new(), Vec::new());
        for rules in entries {
            let Some(files) = self.find(home, &rules.path, &mut left_out) else { continue };
            if self.add_keychain_item(home, rules, !files.is_empty(), terms) {
                continue;
            }
            let earlier = seen.len();
            for file in files {
                if !is_among(&file, &seen[..earlier], &mut left_out) {
                    let added = self.add_file(home, rules, &file, terms);
                    self.faults.extend(added.err());
                    seen.extend(with_side_files(rules, file));
                }
            }
        }
        self.faults.extend(left_out::describe(home, &left_out, &seen).into_iter().map(Denial::Skip));
    }

    /// Adds the files that the login's `settings` name, less any of `credentials`.
    pub fn add_settings(&mut self, home: &Home<'_>, credentials: &[HostFile]) {
        let (mut seen, mut left_out) = (Vec::new(), Vec::new());
        for pattern in &home.login.settings {
            for file in self.find(home, pattern, &mut left_out).unwrap_or_default() {
                if is_among(&file, credentials, &mut left_out) {
                    continue;
                }
                match home.read(&file) {
                    Ok(content) => self.files.push(setting(&file, content)),
                    Err(cause) => self.faults.push(Denial::Error(cause)),
                }
                seen.push(file);
            }
        }
        self.faults.extend(left_out::describe(home, &left_out, &seen).into_iter().map(Denial::Skip));
    }

    fn find(&mut self, home: &Home<'_>, pattern: &str, left_out: &mut Vec<LeftOut>) -> Option<Vec<HostFile>> {
        let found = home.find(pattern).map_err(|cause| self.faults.push(Denial::Error(cause))).ok()?;
        left_out.extend(found.left_out);
        Some(found.files)
    }

    /// Whether the keychain has the item. On a Mac it wins over a file, which may be a leftover.
    fn add_keychain_item(
        &mut self,
        home: &Home<'_>,
        rules: &LoginFile,
        has_file: bool,
        terms: Terms<'_>,
    ) -> bool {
        // The item belongs to the usual folder: a relocated one may be another account's.
        let applies = (cfg!(target_os = "macos") || !has_file) && home.relocation(&rules.path).is_none();
        let Some(item) = rules.keychain.as_ref().filter(|_| applies) else { return false };
        let content = home.read_keychain(item).unwrap_or_else(|cause| {
            self.faults.push(Denial::Skip(cause));
            None
        });
        let Some(content) = content else { return false };
        let shown = format!("the keychain's `{item}`");
        let source = Source { path: &rules.path, shown, on_host: None, executable: false, content };
        match credential::examine(rules, source, terms) {
            Ok(credential) => self.add(credential),
            Err(fault) => self.faults.push(fault),
        }
        true
    }

    fn add_file(
        &mut self,
        home: &Home<'_>,
        rules: &LoginFile,
        file: &HostFile,
        terms: Terms<'_>,
    ) -> Result<(), Denial> {
        let shown = home.show(&file.on_host);
        if let Some(database) = self.database.as_ref().filter(|_| rules.legacy) {
            return Err(Denial::Skip(format!("{shown} is a leftover, which {database} has replaced")));
        }
        let mut why_sealed = "holds refresh tokens that ocdock cannot withhold";
        if let Some(cell) = &rules.sqlite {
            match self.add_database(rules, cell, file, &shown, terms) {
                Ok(added) => return added,
                Err(error) if rules.sealed && sqlite::is_not_a_database(&error) => {
                    why_sealed = "is damaged or encrypted, and may hold refresh tokens";
                }
                Err(error) => return Err(Denial::Error(format!("cannot read {shown}: {error}"))),
            }
        }
        if rules.sealed && terms.refresh != Refresh::Copy {
            return Err(Denial::Skip(format!(
                "{shown} {why_sealed}, so only `--refresh copy` hands it over"
            )));
        }
        let content = home.read(file).map_err(Denial::Error)?;
        // A lock file in a folder, or a database's journal, is empty without being broken.
        if content.is_empty() && (file.folder.is_some() || rules.sealed) {
            return Ok(());
        }
        let (on_host, executable) = (Some(&*file.on_host), file.executable);
        let source = Source { path: &file.path, shown, on_host, executable, content };
        // The pointers of a database are for its cell.
        let credential = match rules.sqlite {
            Some(_) => Credential::opaque(source),
            None => credential::examine(rules, source, terms)?,
        };
        self.add(credential);
        Ok(())
    }

    /// The outer error is about the database, and the inner one about the credentials in it.
    fn add_database(
        &mut self,
        rules: &LoginFile,
        cell: &SqliteCell,
        file: &HostFile,
        shown: &str,
        terms: Terms<'_>,
    ) -> anyhow::Result<Result<(), Denial>> {
        let Some(extract) = sqlite::read(&file.on_host, cell)? else { return Ok(Ok(())) };
        self.database.get_or_insert_with(|| shown.to_owned());
        let (shown, content) = (shown.to_owned(), extract.json().to_vec());
        let source = Source { path: &file.path, shown, on_host: None, executable: false, content };
        let mut credential = match credential::examine(rules, source, terms) {
            Ok(credential) => credential,
            Err(denial) => return Ok(Err(denial)),
        };
        credential.file.content = extract.into_database(credential.file.content.expose_secret())?.into();
        self.add(credential);
        Ok(Ok(()))
    }

    fn add(&mut self, credential: Credential) {
        self.files.push(credential.file);
        self.providers.extend(credential.providers);
        self.notes.extend(credential.notes);
        self.expires = self.expires.into_iter().chain(credential.expires).min();
    }
}

/// A database's log holds its credentials too.
pub fn with_side_files(rules: &LoginFile, file: HostFile) -> Vec<HostFile> {
    let side_file = |suffix: &str| HostFile {
        path: format!("{}{suffix}", file.path),
        on_host: sqlite::side_file(&file.on_host, suffix),
        ..HostFile::default()
    };
    let mut files =
        if rules.sqlite.is_some() { sqlite::SIDE_FILES.map(side_file).into() } else { Vec::new() };
    files.push(file);
    files
}

pub fn names_variable(login: &Login, name: &str) -> bool {
    login.env.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'),
        None => name == &**pattern,
    })
}

/// Whether `file` is one of `credentials`. Under a second name it would get past the rules for them.
fn is_among(file: &HostFile, credentials: &[HostFile], left_out: &mut Vec<LeftOut>) -> bool {
    if credentials.iter().any(|known| known.path == file.path || known.on_host == file.on_host) {
        return true;
    }
    let is_link = credentials.iter().any(|known| known.id == file.id);
    left_out.extend(is_link.then(|| LeftOut::new(&file.on_host, Why::LinkToCredentials)));
    is_link
}

pub fn may_hold_secrets(setting: &HostFile) -> bool {
    setting.folder.is_none()
        || setting.path.rsplit('.').next().is_some_and(|end| CONFIGURATION.contains(&end))
}

fn setting(file: &HostFile, content: Vec<u8>) -> GrantedFile {
    let secrets = if may_hold_secrets(file) { secrets::in_settings(&content) } else { Vec::new() };
    GrantedFile { executable: file.executable, ..GrantedFile::new(&file.path, content, secrets) }
}
