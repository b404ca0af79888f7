//! Keeps the Event of an active warning stored, with a write only when the Event is gone or about to expire.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Client;
use serde_json::json;
use sluice_controllers::model::object::ObjectRef;
use sluice_controllers::model::{Write, decode};
use sluice_engine::Urgency;

use crate::api;

/// The API server keeps an Event for an hour after its last change, unless it is told otherwise.
const RENEW_AFTER: SignedDuration = SignedDuration::from_mins(40);

/// `create` is the write that would store the Event for the first time.
pub(super) async fn send(client: &Client, create: &Write) -> kube::Result<String> {
    let stored = match api::send(client, &Write::read(create.target.clone())).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            return api::send(client, create).await;
        }
        stored => stored?,
    };
    match decode::object(&stored).ok().and_then(|event| renewal(&event, Timestamp::now())) {
        Some(renewal) => api::send(client, &renewal).await,
        None => Ok(stored),
    }
}

fn renewal(event: &Event, now: Timestamp) -> Option<Write> {
    let is_fresh =
        event.last_timestamp.as_ref().is_some_and(|last| now.duration_since(last.0) < RENEW_AFTER);
    let count = event.count.unwrap_or(1).saturating_add(1);
    let patch = json!({"lastTimestamp": Time(now), "count": count});
    (!is_fresh).then(|| Write::patch(ObjectRef::of(event), patch, Urgency::Background))
}
