//! The errors that carry more than a message.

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

/// The system that runs the jobs cannot be reached, or was lost: exit 3.
#[derive(Debug)]
pub struct Unreachable {
    message: String,
    hint: Option<String>,
}

impl Unreachable {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// Any other failure whose fix is known: exit 1.
#[derive(Debug)]
pub struct Fixable {
    message: String,
    hint: Option<String>,
}

impl Fixable {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: Some(hint.into()) }
    }
}

macro_rules! errors_with_hints {
    ($($name:ident),*) => {
        $(impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.message)?;
                self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
            }
        }

        impl std::error::Error for $name {})*

        fn parts<'a>(cause: &'a (dyn std::error::Error + 'static)) -> Option<(&'a String, &'a Option<String>)> {
            None$(.or_else(|| cause.downcast_ref().map(|$name { message, hint }| (message, hint))))*
        }
    };
}
errors_with_hints!(UsageError, Unreachable, Fixable);

/// An error's causes on one line, and its hint apart.
pub fn message_and_hint(error: &anyhow::Error) -> (String, Option<String>) {
    let message = |cause| parts(cause).map_or_else(|| cause.to_string(), |(message, _)| message.clone());
    let messages: Vec<_> = error.chain().map(message).collect();
    (messages.join(": "), error.chain().find_map(|cause| parts(cause)?.1.clone()))
}

/// Why a job could not be run, with the evidence. Jobs that share an image share its error.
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
        error.downcast().unwrap_or_else(|error| {
            let (message, hint) = message_and_hint(&error);
            let reason = hint.map_or(message.clone(), |hint| format!("{message}; {hint}"));
            Self { reason, ..Default::default() }
        })
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for JobError {}
