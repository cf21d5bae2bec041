//! Every secret of every login, for masking. Unlike a grant, this asks neither for trust nor for a working login.

use std::collections::BTreeMap;
use std::path::PathBuf;

use secrecy::SecretString;

use super::host_files::Home;
use super::{Access, LoginIndex, credential, finding, secrets, sqlite};

impl LoginIndex {
    pub fn has_variable(&self, name: &str) -> bool {
        self.logins().any(|(_, login)| finding::names_variable(login, name))
    }

    pub fn secrets_in_variables(&self, variables: &BTreeMap<String, String>) -> Vec<SecretString> {
        let set = variables.iter().filter(|(name, _)| self.has_variable(name));
        set.flat_map(|(_, value)| secrets::in_variable(value)).map(SecretString::from).collect()
    }

    /// The keychain is not asked, as it may prompt. A job that gets one of its items adds that.
    pub fn secrets_in_files(&self, home: PathBuf, env: BTreeMap<String, String>) -> Vec<SecretString> {
        let (access, mut found) = (Access { home, env, ..Access::default() }, Vec::new());
        for (_, login) in self.logins() {
            let home = Home { access: &access, login };
            for rules in login.files.iter().map(|entry| &entry.0) {
                let contents = home.files(&rules.path).into_iter().filter_map(|file| match &rules.sqlite {
                    Some(cell) => Some(sqlite::read(&file.on_host, cell).ok()??.json().to_vec()),
                    None => home.read(&file).ok(),
                });
                found.extend(contents.flat_map(|content| credential::secrets_in(rules, &content)));
            }
            let settings = login.settings.iter().flat_map(|pattern| home.files(pattern));
            for file in settings.filter(finding::may_hold_secrets) {
                found.extend(home.read(&file).iter().flat_map(|content| secrets::in_settings(content)));
            }
        }
        found.into_iter().map(SecretString::from).collect()
    }
}
