//! `/metrics`, `/healthz` and `/readyz`.

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::{health::Health, metrics::Metrics};

/// Longer than a scrape interval, so that only abandoned connections are closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);

/// Binds the first of `addresses` that it can, and serves in the background.
pub async fn start(addresses: &[SocketAddr], metrics: Arc<Metrics>, health: Arc<Health>) -> anyhow::Result<()> {
    let Some(named) = addresses.last() else { return Ok(()) };
    let listener = TcpListener::bind(addresses)
        .await
        .with_context(|| format!("cannot listen on {named}; change --metrics-bind-address"))?;
    info!(address = %listener.local_addr()?, "serving metrics");
    tokio::spawn(async move {
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    warn!(%error, "cannot accept a connection for metrics");
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    continue;
                }
            };
            let (metrics, health) = (metrics.clone(), health.clone());
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &metrics, &health)))
            });
            tokio::spawn(
                http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(IDLE_TIMEOUT)
                    .serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(())
}

fn respond(path: &str, metrics: &Metrics, health: &Health) -> Response<String> {
    let probe = |passes, failure: &str| {
        if passes { (StatusCode::OK, "ok\n".into()) } else { (StatusCode::SERVICE_UNAVAILABLE, failure.into()) }
    };
    let (status, body) = match path {
        "/metrics" => metrics
            .render()
            .map_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()), |text| (StatusCode::OK, text)),
        "/healthz" => probe(health.is_alive(), "the main loop has stalled\n"),
        "/readyz" => probe(health.is_ready(), "waiting for the API server\n"),
        _ => (StatusCode::NOT_FOUND, "see /metrics, /healthz and /readyz\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(prometheus::TEXT_FORMAT));
    response
}
