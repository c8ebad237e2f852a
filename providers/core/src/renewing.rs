//! A token, or any other value that expires and is fetched by one caller at a time.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::Instant};

use crate::{CloudError, ErrorKind};

/// Waiting callers share a failure for this long, so a wrong password is not tried by each.
const FAILURE_SHARED_FOR: Duration = Duration::from_secs(1);
/// The least time between renewals, even if clocks disagree about the expiry.
const MIN_LIFETIME: Duration = Duration::from_secs(1);
/// Also keeps a wild lifetime from overflowing the clock.
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub struct Renewing<T> {
    state: Mutex<State<T>>,
}

struct State<T> {
    held: Option<Held<T>>,
    failure: Option<(CloudError, Instant)>,
}

struct Held<T> {
    value: Arc<T>,
    renew_at: Instant,
    expires_at: Instant,
}

impl<T> Default for Renewing<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State { held: None, failure: None }) }
    }
}

impl<T> Renewing<T> {
    /// The value, fetched with its lifetime once four fifths of the last one's have passed.
    pub async fn get<F>(&self, fetch: impl FnOnce() -> F) -> Result<Arc<T>, CloudError>
    where
        F: Future<Output = Result<(T, Duration), CloudError>>,
    {
        let mut state = self.state.lock().await;
        let now = Instant::now();
        let mut usable = None;
        if let Some(held) = state.held.as_mut().filter(|held| now < held.expires_at) {
            if now < held.renew_at {
                return Ok(held.value.clone());
            }
            // If this renewal fails or hangs, the old value serves for half of what it has left.
            held.renew_at = now + (held.expires_at - now) / 2;
            usable = Some(held.value.clone());
        }
        if let Some((error, _)) = state.failure.as_ref().filter(|(_, at)| now < *at + FAILURE_SHARED_FOR) {
            return usable.ok_or_else(|| error.clone());
        }
        match fetch().await {
            Ok((value, lifetime)) => {
                let (value, lifetime) = (Arc::new(value), lifetime.clamp(MIN_LIFETIME, MAX_LIFETIME));
                let held = Held { value: value.clone(), renew_at: now + lifetime * 4 / 5, expires_at: now + lifetime };
                *state = State { held: Some(held), failure: None };
                Ok(value)
            }
            Err(mut error) => {
                // A login service's "not found" must never read as a missing instance.
                if error.kind == ErrorKind::NotFound {
                    error.kind = ErrorKind::Rejected;
                }
                state.failure = Some((error.clone(), Instant::now()));
                usable.ok_or(error)
            }
        }
    }

    /// Drops `refused`, unless another caller has replaced it already.
    pub async fn discard(&self, refused: &Arc<T>) {
        self.state.lock().await.held.take_if(|held| Arc::ptr_eq(&held.value, refused));
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn renews_early_and_rides_out_a_failed_renewal() {
        let token = Renewing::default();
        let issue = |n: u8| move || async move { Ok((n, Duration::from_secs(100))) };
        let refuse = || async { Err(CloudError::new(ErrorKind::Unavailable, "down")) };
        assert_eq!(*token.get(issue(1)).await.unwrap(), 1);
        sleep(Duration::from_secs(79)).await;
        assert_eq!(*token.get(issue(2)).await.unwrap(), 1);
        sleep(Duration::from_secs(2)).await;
        assert_eq!(*token.get(refuse).await.unwrap(), 1);
        sleep(Duration::from_secs(10)).await;
        assert_eq!(*token.get(issue(3)).await.unwrap(), 3);
        sleep(Duration::from_secs(100)).await;
        assert!(token.get(refuse).await.is_err());
    }
}
