//! The liveness and readiness probes.

use axum::Router;
use http::{StatusCode, Uri};
use sluice_crds::config::{BindAddress, Health};
use tokio::sync::watch;

use crate::listen;

/// Binds the probes' port and answers them in a task of their own. The operator is live for as long
/// as it answers, and ready while `ready` is true.
pub(crate) async fn start(
    health: &Health,
    ready: watch::Receiver<bool>,
) -> Result<(), listen::Error> {
    let BindAddress::On { host, port } = &health.health_probe_bind_address else {
        return Ok(());
    };
    let listener = listen::bind("health probes", host.as_deref(), *port).await?;
    let health = health.clone();
    // The endpoints' names are the user's text, so they are compared rather than made into routes.
    let router = Router::new()
        .fallback(move |uri: Uri| std::future::ready(answer(&health, uri.path(), *ready.borrow())));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(())
}

fn answer(health: &Health, path: &str, ready: bool) -> (StatusCode, &'static str) {
    let asks_for = |endpoint: &str| path.trim_matches('/') == endpoint.trim_matches('/');
    match (asks_for(&health.liveness_endpoint_name), asks_for(&health.readiness_endpoint_name)) {
        (false, false) => (StatusCode::NOT_FOUND, "not found"),
        (false, true) if !ready => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
        _ => (StatusCode::OK, "ok"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_operator_is_live_before_it_is_ready() {
        let status = |path, ready| answer(&Health::default(), path, ready).0.as_u16();
        assert_eq!(status("/healthz", false), 200);
        assert_eq!(status("/readyz", false), 503);
        assert_eq!(status("/readyz", true), 200);
        assert_eq!(status("/", true), 404);
    }
}
