//! Keeps what untrusted code built from the runs that trust their code.
//!
//! An untrusted build has tags and a part of the builder's cache of its own. It may take a trusted image,
//! but never the other way round.

use super::{Images, ReadyImage};
use crate::digest::Digest;
use crate::engine::Labels;

/// Which builds `--no-build` may take in place of each other. Version 0.1 gave the label its name.
const DOMAIN_LABEL: &str = "ocdock.realm";
const TRUSTED_LABEL: &str = "ocdock.trusted";

/// How far a run trusts what it builds from.
pub struct Trust {
    pub pack: bool,
    /// False where the files may be a stranger's commit.
    pub checkout: bool,
    /// Names the checkout, and tells its own files from those of a `--ref`.
    pub checkout_domain: String,
}

pub(super) struct TrustDomain {
    pub is_trusted: bool,
    name: String,
}

impl Images {
    /// The build's own domain, and before it the trusted one if that is another.
    pub(super) fn trust_domains(
        &self,
        reads_checkout: bool,
        parent: Option<&ReadyImage>,
    ) -> Vec<TrustDomain> {
        let trust = &self.sources.trust;
        let (name, files_are_trusted) = match reads_checkout {
            true => (trust.checkout_domain.clone(), trust.checkout),
            false => ("pack".to_owned(), true),
        };
        let mut domains = vec![TrustDomain { is_trusted: true, name }];
        // A build runs its parent's programs.
        if !(trust.pack && files_are_trusted && parent.is_none_or(|parent| parent.is_trusted)) {
            let name = Digest::new("untrusted 1").add(&trust.checkout_domain).finish();
            domains.push(TrustDomain { is_trusted: false, name });
        }
        domains
    }
}

impl TrustDomain {
    /// What sets an untrusted build's tag and cache apart.
    pub fn namespace(&self) -> Option<&str> {
        (!self.is_trusted).then_some(&self.name)
    }

    pub fn labels(&self) -> [(String, String); 2] {
        [
            (DOMAIN_LABEL.to_owned(), self.name.clone()),
            (TRUSTED_LABEL.to_owned(), self.is_trusted.to_string()),
        ]
    }

    pub fn made(&self, image: &Labels) -> bool {
        image.get(DOMAIN_LABEL) == Some(&self.name)
    }

    /// Whether to take the image that has this domain's tag. Version 0.1 gave a stranger's image the same.
    pub fn admits(&self, image: &Labels) -> bool {
        self.made(image) || is_trusted(image)
    }
}

pub(super) fn is_trusted(image: &Labels) -> bool {
    image.get(TRUSTED_LABEL).is_some_and(|value| value == "true")
}
