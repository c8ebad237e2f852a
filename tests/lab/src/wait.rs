//! Polling for a state, so that no test depends on the speed of the machine.

use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::time::{Instant, sleep, timeout_at};

/// Long enough for a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `probe` until it succeeds. On giving up, the error holds its last complaint.
pub async fn until<T>(what: &str, probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    within(PATIENCE, what, probe).await
}

pub async fn within<T>(patience: Duration, what: &str, mut probe: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + patience;
    let mut pause = Duration::from_millis(20);
    let mut complaint = anyhow!("the check itself did not finish");
    while Instant::now() < deadline {
        match timeout_at(deadline, probe()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => complaint = error,
            Err(_) => break,
        }
        sleep(pause).await;
        pause = pause.mul_f32(1.3).min(Duration::from_millis(250));
    }
    Err(anyhow!("gave up after {patience:?} waiting for {what}: {complaint:#}"))
}
