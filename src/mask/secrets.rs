//! The one set of secrets. Whatever learns of a secret adds it here, and all text leaves through it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use secrecy::{ExposeSecret, SecretString};

use super::Masker;

#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    values: BTreeSet<String>,
    masker: Masker,
}

impl Secrets {
    pub fn add(&self, secrets: impl IntoIterator<Item = SecretString>) {
        let secrets: Vec<_> = secrets.into_iter().map(|secret| secret.expose_secret().to_owned()).collect();
        let mut known = self.0.lock().expect("no holder panics");
        let before = known.values.len();
        known.values.extend(secrets);
        if known.values.len() > before {
            known.masker = Masker::new(known.values.iter().cloned().map(SecretString::from));
        }
    }

    /// Masks the secrets that are known now.
    pub fn masker(&self) -> Masker {
        self.0.lock().expect("no holder panics").masker.clone()
    }

    /// Masks `others` too, which only one attempt has and so are not worth keeping.
    pub fn masker_with<'a>(&self, others: impl IntoIterator<Item = &'a String>) -> Masker {
        let mut values: Vec<_> = others.into_iter().cloned().collect();
        if values.is_empty() {
            return self.masker();
        }
        values.extend(self.0.lock().expect("no holder panics").values.iter().cloned());
        Masker::new(values.into_iter().map(SecretString::from))
    }

    pub fn mask(&self, text: &str) -> String {
        self.masker().mask_str(text)
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.mask(text) != text
    }
}
