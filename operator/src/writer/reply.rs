//! Sending one write, and what can be concluded from the reply.

use std::time::Duration;

use kube::Client;
use kube::core::Status;
use sluice_controllers::model::{Body, Purpose, Write};
use tokio::time::{Instant, timeout};

use super::event_refresh;
use crate::api;
use crate::watch::PartialMeta;

/// The API server itself gives a write up after 34 seconds, so none is stored later than this.
const DEADLINE: Duration = Duration::from_secs(35);
const TOO_LARGE: [&str; 2] = ["request is too large", "message larger than max"];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reply {
    Done,
    /// The answer to a [`Purpose::Read`]: the object, if it exists.
    Read(Option<Body>),
    /// The target, by UID, does not exist.
    Gone,
    /// The target is newer than the cache, so the watch is about to deliver an update.
    Stale,
    /// Not applied, and not likely to be until something changes.
    Refused(String),
    /// Accepted, but the target is unchanged.
    Undone,
    /// Not applied, for a transient reason, such as a webhook that is down.
    Failed(String),
    /// Not applied, because the API server or a webhook is overloaded.
    Throttled(String),
    /// The write may have been applied, or may still be.
    Unknown(String),
}

pub(crate) struct Outcome {
    pub(crate) reply: Reply,
    pub(crate) retry_after: Duration,
    /// The write has failed past its time limit, and a read then showed that no attempt was stored.
    pub(crate) should_give_up: bool,
}

impl Reply {
    /// The label `result` of the writer's metric.
    pub(crate) fn result(&self) -> &'static str {
        match self {
            Self::Done | Self::Read(_) => "done",
            Self::Gone => "gone",
            Self::Stale => "conflict",
            Self::Refused(_) | Self::Undone | Self::Failed(_) => "refused",
            Self::Throttled(_) => "throttled",
            Self::Unknown(_) => "unknown",
        }
    }

    /// Why the write did not take effect, if it did not or may not have.
    pub(crate) fn failure(&self) -> Option<&str> {
        match self {
            Self::Refused(why) | Self::Failed(why) | Self::Throttled(why) | Self::Unknown(why) => {
                Some(why)
            }
            Self::Undone => Some("it was accepted and undone, perhaps by a mutating webhook"),
            Self::Done | Self::Read(_) | Self::Gone | Self::Stale => None,
        }
    }

    /// Whether the write failed, and a repeat could well succeed.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Failed(_) | Self::Throttled(_) | Self::Unknown(_))
    }

    pub(super) fn may_have_been_stored(&self) -> bool {
        self.failure().is_none() || matches!(self, Self::Unknown(_))
    }

    /// A 429 that is the API server's own.
    pub(super) fn is_overload(&self) -> bool {
        matches!(self, Self::Throttled(why) if !is_denial(why))
    }
}

/// `limit` is when to stop waiting for a write that quota is held for.
pub(super) async fn send(client: &Client, write: &Write, limit: Option<Instant>) -> Outcome {
    let mut retry_after = Duration::ZERO;
    let reply = match timeout(DEADLINE, exchange(client, write)).await {
        Ok(Ok(body)) => of_success(write, body),
        Ok(Err(kube::Error::Api(status))) => {
            retry_after = api::retry_after(&status).unwrap_or_default();
            of_refusal(write, *status)
        }
        Ok(Err(kube::Error::HttpError(error))) => Reply::Refused(error.to_string()),
        Ok(Err(error)) => Reply::Unknown(error.to_string()),
        Err(_) => Reply::Unknown(format!("no reply within {DEADLINE:?}")),
    };
    let is_late = limit.is_some_and(|limit| limit <= Instant::now() + retry_after);
    let should_give_up = is_late && reply.failure().is_some() && is_unchanged(client, write).await;
    Outcome { reply, retry_after, should_give_up }
}

/// For a caller that repeats the write itself. Also returns the pause that the reply asks for.
pub(crate) async fn send_once(client: &Client, write: &Write) -> (Reply, Duration) {
    let Outcome { reply, retry_after, .. } = send(client, write, None).await;
    (reply, retry_after)
}

async fn exchange(client: &Client, write: &Write) -> kube::Result<String> {
    match write.purpose {
        Purpose::RefreshEvent => event_refresh::send(client, write).await,
        _ => api::send(client, write).await,
    }
}

/// False too if the API server does not say, since nothing else could then be admitted either.
async fn is_unchanged(client: &Client, write: &Write) -> bool {
    let read = Write::confirm_gone(write.target.clone());
    let body = api::within(DEADLINE, api::send(client, &read)).await;
    body.is_ok_and(|body| has_version(&PartialMeta::of(&body), write))
}

fn has_version(stored: &PartialMeta, write: &Write) -> bool {
    stored.resource_version.as_deref() == Some(&write.target.version)
}

fn of_success(write: &Write, body: String) -> Reply {
    match write.purpose {
        Purpose::Read => Reply::Read(Some(Body(body))),
        Purpose::ConfirmGone => match PartialMeta::of(&body).uid {
            Some(uid) if *uid != *write.target.uid => Reply::Gone,
            _ => Reply::Done,
        },
        _ if write.is_update() => {
            // The removal of the last finalizer deletes the object, and is answered with the old version.
            let stored = PartialMeta::of(&body);
            let is_undone = has_version(&stored, write) && !stored.is_deleting();
            if is_undone { Reply::Undone } else { Reply::Done }
        }
        _ => Reply::Done,
    }
}

fn of_refusal(write: &Write, Status { code, message, .. }: Status) -> Reply {
    match code {
        429 => Reply::Throttled(message),
        // A webhook chooses its own code, which says nothing about the target.
        500.. if is_denial(&message) => Reply::Failed(message),
        _ if is_denial(&message) => Reply::Refused(message),
        404 if write.purpose == Purpose::Read => Reply::Read(None),
        404 if !write.is_create() => Reply::Gone,
        409 => Reply::Stale,
        400 | 403 | 404 | 405 | 413 | 415 | 422 => Reply::Refused(message),
        _ if TOO_LARGE.iter().any(|text| message.contains(text)) => Reply::Refused(message),
        _ if code == 401 || message.contains("failed calling webhook") => Reply::Failed(message),
        _ => Reply::Unknown(message),
    }
}

fn is_denial(message: &str) -> bool {
    message.starts_with("admission webhook ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use sluice_crds::Workload;
    use sluice_engine::{ObjectKey, Urgency};

    use super::*;
    use sluice_controllers::model::object::{Kind, ObjectRef};

    fn patch() -> Write {
        let unseen = ObjectRef::by_name(Kind::of::<Workload>(), ObjectKey::new("team", "a"));
        Write::patch(ObjectRef { version: "7".into(), ..unseen }, json!({}), Urgency::Urgent)
    }

    #[test]
    fn a_500_leaves_no_doubt_if_it_says_that_nothing_was_stored() {
        type Expected = fn(String) -> Reply;
        let cases: [(u16, &str, Expected); 6] = [
            (500, "etcdserver: request is too large", Reply::Refused),
            (500, r#"Internal error occurred: failed calling webhook "a": EOF"#, Reply::Failed),
            (503, r#"admission webhook "a" denied the request"#, Reply::Failed),
            (409, r#"admission webhook "a" denied the request"#, Reply::Refused),
            (500, "etcdserver: request timed out", Reply::Unknown),
            (504, "Timeout", Reply::Unknown),
        ];
        for (code, message, expected) in cases {
            let status = Status::failure(message, "").with_code(code);
            assert_eq!(of_refusal(&patch(), status), expected(message.to_owned()));
        }
    }

    #[test]
    fn an_update_that_leaves_the_version_as_it_was_is_undone_unless_it_ends_a_deletion() {
        let reply = |metadata| of_success(&patch(), json!({"metadata": metadata}).to_string());
        assert_eq!(reply(json!({"resourceVersion": "8"})), Reply::Done);
        assert_eq!(reply(json!({"resourceVersion": "7"})), Reply::Undone);
        assert_eq!(reply(json!({"resourceVersion": "7", "deletionTimestamp": ""})), Reply::Done);
    }
}
