//! Time limits that count only the time in which ocdock itself was running.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep};

const STEP: Duration = Duration::from_millis(500);
/// A step that ends later than this was interrupted: by Ctrl-Z, or by a laptop's sleep.
const LATE: Duration = Duration::from_secs(1);

/// The result of `work`, or `None` if it outlasts `limit`.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let (mut work, mut left) = (pin!(work), limit);
    while !left.is_zero() {
        let (step, started) = (left.min(STEP), Instant::now());
        tokio::select! {
            biased;
            result = &mut work => return Some(result),
            () = sleep(step) => {}
        }
        let taken = started.elapsed();
        if taken < step + LATE {
            left = left.saturating_sub(taken);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_that_outlasts_its_limit_is_ended_at_the_limit() {
        let started = Instant::now();
        assert_eq!(timeout(Duration::from_millis(2200), std::future::pending::<()>()).await, None);
        assert_eq!(started.elapsed(), Duration::from_millis(2200));
    }

    #[tokio::test(start_paused = true)]
    async fn a_time_in_which_nothing_ran_does_not_count() {
        let started = Instant::now();
        let waiting = tokio::spawn(timeout(Duration::from_secs(5), std::future::pending::<()>()));
        tokio::task::yield_now().await;
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(waiting.await.unwrap(), None);
        assert_eq!(started.elapsed(), Duration::from_secs(65));
    }
}
