//! Rewrites replies, so that kube's typed calls lose nothing of them and fail on none.

use axum::BoxError;
use http::header::RETRY_AFTER;
use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use sluice_controllers::model::decode;

use super::watch_duration;
use crate::api;

/// Copies a refusal's `Retry-After` into its body, which is the only part of a reply that a
/// [`kube::Error`] keeps. The API server's own 429 is plain text.
pub(super) async fn with_retry_after(
    response: Response<Body>,
) -> Result<Response<axum::body::Body>, BoxError> {
    let header = response.headers().get(RETRY_AFTER).filter(|_| !response.status().is_success());
    let Some(seconds) = header.and_then(|it| it.to_str().ok()?.parse().ok()) else {
        return Ok(response.map(axum::body::Body::new));
    };
    let (head, body) = response.into_parts();
    let body = body.collect_bytes().await?;
    let mut status = serde_json::from_slice(&body)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(&body).trim(), ""))
        .with_code(head.status.as_u16());
    api::set_retry_after(&mut status, seconds);
    Ok(Response::from_parts(head, serde_json::to_vec(&status)?.into()))
}

/// A client whose replies have only times that [decode](sluice_controllers::model::decode). It reads each reply whole, except for a watch.
pub(crate) fn with_repaired_times(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    Client::new(tower::service_fn(move |request| repair(client.clone(), request)), namespace)
}

async fn repair(client: Client, request: Request<Body>) -> kube::Result<Response<Body>> {
    if watch_duration(request.uri()).is_some() {
        return client.send(request).await;
    }
    let (head, body) = client.send(request).await?.into_parts();
    let body = body.collect_bytes().await?;
    let suspect = str::from_utf8(&body).ok().filter(|text| decode::may_need_repair(text));
    let repaired = suspect.and_then(|text| decode::repaired(text).ok());
    let body = repaired.map_or(body, |json| json.to_string().into());
    Ok(Response::from_parts(head, body.into()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_plain_text_429_keeps_its_retry_after() {
        let busy = tower::service_fn(async |_| {
            let reply = Response::builder().status(429).header(RETRY_AFTER, "7");
            with_retry_after(reply.body(Body::from(b"Too many\n".to_vec()))?).await
        });
        let error = Client::new(busy, "").apiserver_version().await.unwrap_err();
        let failure = api::Failure::from(error);
        assert_eq!(failure.pause(Duration::ZERO), Duration::from_secs(7));
        assert_eq!((failure.is_transient(), failure.to_string().as_str()), (true, "Too many"));
    }
}
