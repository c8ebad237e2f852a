//! How a call to the API server fails.

use std::time::Duration;

use nodeaddr_core::{error_chain, plain_text};

/// The deadline of every call but a watch. It differs from the cloud's, so that a log tells them apart.
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("the object has changed")]
    Conflict,
    #[error("the object does not exist")]
    NotFound,
    #[error("the API server gave no answer in time")]
    Timeout,
    #[error("{0}")]
    Refused(String),
    #[error("the API server asks for a pause of {0:?}")]
    Throttled(Duration),
    #[error("{0}")]
    Other(String),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code == 409 => Self::Conflict,
            kube::Error::Api(status) if status.code == 404 => Self::NotFound,
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
                Self::Refused(plain_text(&status.message, 600))
            }
            kube::Error::Api(status) if status.code == 429 => {
                let seconds = status.details.as_ref().map_or(1, |details| details.retry_after_seconds);
                Self::Throttled(Duration::from_secs(seconds.clamp(1, 600).into()))
            }
            kube::Error::Api(status) => Self::Other(plain_text(&status.message, 600)),
            // A credential plugin's error can hold its output, and so a token.
            kube::Error::Auth(_) => Self::Other("the kubeconfig's credentials cannot be used".into()),
            error => Self::Other(plain_text(&error_chain(&error), 600)),
        }
    }
}

/// Runs one call under the deadline.
pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    Ok(tokio::time::timeout(DEADLINE, request).await.map_err(|_| Error::Timeout)??)
}
