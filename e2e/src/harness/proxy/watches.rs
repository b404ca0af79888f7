//! A watch stays open after its request, so the fault rules are applied again to each chunk of it.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, BodyDataStream, Bytes};
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::sync::watch;

use super::requests::Summary;
use super::{Fault, Rules, cut};

struct Watch {
    pieces: BodyDataStream,
    request: Summary,
    peer: SocketAddr,
    rules: Arc<Rules>,
    expiry: watch::Receiver<()>,
    is_between_events: bool,
    has_expired: bool,
}

pub(super) fn events(body: Body, request: Summary, peer: SocketAddr, rules: Arc<Rules>) -> Body {
    let watch = Watch {
        pieces: body.into_data_stream(),
        request,
        peer,
        expiry: rules.expiry.subscribe(),
        rules,
        is_between_events: true,
        has_expired: false,
    };
    Body::from_stream(stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch))))
}

impl Watch {
    async fn next(&mut self) -> Option<io::Result<Bytes>> {
        if self.has_expired {
            return None;
        }
        let piece = tokio::select! {
            biased;
            _ = self.expiry.changed(), if self.is_between_events => {
                self.has_expired = true;
                return Some(Ok(expired()));
            }
            piece = self.pieces.next() => piece,
        };
        self.rules.hang_if_silent(self.peer).await;
        let piece = piece?.map_err(io::Error::other);
        self.is_between_events = piece.as_ref().is_ok_and(|piece| piece.ends_with(b"\n"));
        if let Some(rule) = self.rules.match_rule(&self.request) {
            if let Fault::Delay(delay) = rule.fault {
                tokio::time::sleep(delay).await;
            }
            if !rule.lets_through().await {
                return Some(Err(cut()));
            }
        }
        Some(piece)
    }
}

/// What the API server sends when it no longer has the version that a watch is at.
fn expired() -> Bytes {
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "message": "too old resource version",
        "reason": "Expired",
        "code": 410,
    });
    format!("{}\n", json!({"type": "ERROR", "object": status})).into()
}
