//! Tries a pull or a build again when a registry limits its rate, so that a night's run is not lost to that.

use std::time::Duration;

use anyhow::Result;

use crate::error::Fixable;
use crate::event::Sender;

/// Enough for a limit on bursts. A quota for several hours cannot be waited out.
const PAUSES: [Duration; 4] =
    [Duration::from_secs(2), Duration::from_secs(6), Duration::from_secs(18), Duration::from_secs(54)];

pub struct Backoff<'a> {
    image: &'a str,
    events: &'a Sender,
    pauses: std::slice::Iter<'static, Duration>,
}

impl<'a> Backoff<'a> {
    pub fn new(image: &'a str, events: &'a Sender) -> Self {
        Self { image, events, pauses: PAUSES.iter() }
    }

    /// Returns when it is time for the next try, or gives `error` back if there is to be none.
    pub async fn pause_after(&mut self, error: anyhow::Error) -> Result<()> {
        if !is_rate_limit(&error) {
            return Err(error);
        }
        let Some(pause) = self.pauses.next() else {
            return Err(Fixable::new(
                format!("{error:#}"),
                "`docker login` usually raises a registry's limit",
            )
            .into());
        };
        self.events.notice(format!("image {}: the registry limits its rate, so ocdock waits", self.image));
        tokio::time::sleep(*pause).await;
        Ok(())
    }
}

/// The engine passes on only the registry's words, or those of its status 429.
pub fn is_rate_limit(error: &anyhow::Error) -> bool {
    let message = format!("{error:#}").to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    // The error of a failed step quotes its command, which can hold any words.
    says(&["toomanyrequests", "too many requests", "rate limit", "rate exceeded"])
        && !says(&["exit code: ", "exit status "])
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_rate_limit_is_waited_for_and_not_for_ever() {
        let (events, _receiver) = crate::event::channel();
        let mut backoff = Backoff::new("app", &events);
        let step =
            r#"process "/bin/sh -c echo rate limit; false" did not complete successfully: exit code: 1"#;
        assert!(backoff.pause_after(anyhow!(step)).await.is_err());
        let limited = || anyhow!("unexpected status: 429 Too Many Requests");
        for _ in PAUSES {
            backoff.pause_after(limited()).await.unwrap();
        }
        assert!(backoff.pause_after(limited()).await.unwrap_err().to_string().contains("docker login"));
    }
}
