//! The liveness and readiness probes.

use axum::Router;
use http::{StatusCode, Uri};
use sluice_crds::config::{BindAddress, Health};
use tokio::sync::watch;

use crate::connection::{ConnectionHealth, ConnectionState};
use crate::listen;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Status {
    /// The process is starting, or stopping.
    Down,
    /// The process answers webhooks. A list can need the conversion webhook, so the webhooks' Service
    /// must not wait for the lists.
    Serving,
    /// The process answers webhooks, and has listed every kind.
    Ready,
}

/// Binds the probes' port and answers them in a task of their own.
pub(crate) async fn start(
    health: &Health,
    status: watch::Receiver<Status>,
    connection_health: ConnectionHealth,
) -> Result<(), listen::Error> {
    let BindAddress::On { host, port } = &health.health_probe_bind_address else { return Ok(()) };
    let listener = listen::bind("health probes", host.as_deref(), *port).await?;
    let health = health.clone();
    // The endpoints' names are the user's text, so they are compared rather than made into routes.
    let router = Router::new().fallback(move |uri: Uri| {
        let connection_state = connection_health.connection_state();
        std::future::ready(answer(&health, uri.path(), *status.borrow(), connection_state))
    });
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}

fn answer(
    health: &Health,
    path: &str,
    status: Status,
    connection_state: ConnectionState,
) -> (StatusCode, &'static str) {
    let [path, liveness, readiness] =
        [path, &health.liveness_endpoint_name, &health.readiness_endpoint_name]
            .map(|it| it.trim_matches('/'));
    let needed = match path.strip_prefix(readiness) {
        _ if path == liveness => Status::Down,
        Some("") => Status::Ready,
        Some("/webhook") => Status::Serving,
        _ => return (StatusCode::NOT_FOUND, "not found"),
    };
    let failure = match connection_state {
        ConnectionState::Rejected => "the API server rejects the operator's credentials",
        _ if status < needed => "not ready",
        ConnectionState::Interrupted if needed == Status::Ready => "a watch is interrupted",
        ConnectionState::Interrupted | ConnectionState::Good => return (StatusCode::OK, "ok"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operator_is_live_before_it_is_ready() {
        let status =
            |path, ready| answer(&Health::default(), path, ready, ConnectionState::Good).0.as_u16();
        assert_eq!(status("/healthz", Status::Down), 200);
        assert_eq!(status("/readyz/webhook", Status::Down), 503);
        assert_eq!(status("/readyz/webhook", Status::Serving), 200);
        assert_eq!(status("/readyz", Status::Serving), 503);
        assert_eq!(status("/readyz", Status::Ready), 200);
        assert_eq!(status("/", Status::Ready), 404);
    }

    #[test]
    fn an_interrupted_watch_fails_readiness_and_rejected_credentials_fail_every_probe() {
        let codes = |connection_state| {
            ["/healthz", "/readyz/webhook", "/readyz"].map(|path| {
                answer(&Health::default(), path, Status::Ready, connection_state).0.as_u16()
            })
        };
        assert_eq!(codes(ConnectionState::Interrupted), [200, 200, 503]);
        assert_eq!(codes(ConnectionState::Rejected), [503; 3]);
    }
}
