//! The two errors that carry more than a message.

use std::fmt;

/// Bad arguments or a bad pack, which start nothing and exit 2: the place and the cause, then the fix.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UsageError {
    pub message: String,
    pub hint: Option<String>,
}

impl UsageError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Hints at the candidate nearest to `typed`, or else gives the `otherwise` hint.
    pub fn suggest<'a>(
        self,
        typed: &str,
        candidates: impl IntoIterator<Item = &'a str>,
        otherwise: impl Into<String>,
    ) -> Self {
        let nearest = candidates
            .into_iter()
            .map(|candidate| (strsim::normalized_damerau_levenshtein(typed, candidate), candidate))
            .filter(|(likeness, _)| *likeness >= 0.55)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match nearest {
            Some((_, candidate)) => self.hint(format!("did you mean `{candidate}`?")),
            None => self.hint(otherwise),
        }
    }
}

impl fmt::Display for UsageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.hint {
            Some(hint) => write!(f, "\nhint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for UsageError {}

/// Why a job could not be run, with the evidence. Jobs that share an image share its failure.
#[derive(Debug, Clone, Default)]
pub struct JobError {
    pub reason: String,
    /// The last lines of the build or service at fault.
    pub tail: Vec<String>,
    /// Its whole log, relative to the run's folder.
    pub log: Option<String>,
}

impl JobError {
    pub fn of(error: anyhow::Error) -> Self {
        (error.downcast()).unwrap_or_else(|error| Self {
            reason: format!("{error:#}").replace("\nhint: ", "; "),
            ..Default::default()
        })
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for JobError {}
