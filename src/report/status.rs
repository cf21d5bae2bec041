//! How reports name a job's result: by its verdict, except that a reused pass is set apart.

use crate::event::{JobResult, Verdict};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Ran(Verdict),
    Reused,
}

impl JobResult {
    pub fn status(&self) -> Status {
        if self.reused.is_some() { Status::Reused } else { Status::Ran(self.verdict) }
    }
}

impl Verdict {
    pub fn status(self) -> Status {
        Status::Ran(self)
    }
}

impl Status {
    /// In the order of a tally.
    pub const ALL: [Self; 8] = {
        use {Status::*, Verdict::*};
        [
            Ran(Passed),
            Reused,
            Ran(Flaky),
            Ran(Failed),
            Ran(TimedOut),
            Ran(Error),
            Ran(Skipped),
            Ran(Cancelled),
        ]
    };

    pub fn word(self) -> &'static str {
        self.names().0
    }

    pub fn label(self) -> &'static str {
        self.names().1
    }

    pub fn symbol(self) -> &'static str {
        self.names().2
    }

    pub fn verdict(self) -> Verdict {
        match self {
            Self::Ran(verdict) => verdict,
            Self::Reused => Verdict::Passed,
        }
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Ran(Verdict::Passed) => ("passed", "PASS", "✓"),
            Self::Reused => ("reused", "REUSED", "="),
            Self::Ran(Verdict::Flaky) => ("flaky", "FLAKY", "↻"),
            Self::Ran(Verdict::Failed) => ("failed", "FAIL", "✕"),
            Self::Ran(Verdict::TimedOut) => ("timed out", "TIMEOUT", "◷"),
            Self::Ran(Verdict::Skipped) => ("skipped", "SKIP", "–"),
            Self::Ran(Verdict::Error) => ("errored", "ERROR", "!"),
            Self::Ran(Verdict::Cancelled) => ("cancelled", "CANCEL", "⊘"),
        }
    }
}
