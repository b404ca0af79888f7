//! Single calls to the API server outside the writer.

use std::time::Duration;

use kube::api::PostParams;
use kube::core::response::StatusDetails;
use kube::core::{Request, Status};
use serde_json::{Value, json};
use sluice_controllers::model::object::Kind;
use sluice_controllers::model::{FIELD_MANAGER, Write};

/// Any webhook can ask for a pause, and a mistaken pause must not last long after the webhook is fixed.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(2);

/// Why a call failed.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{message}")]
    Refused { code: u16, message: String, retry_after: Option<Duration> },
    #[error(transparent)]
    Transport(Box<kube::Error>),
    #[error("the API server did not answer in time")]
    Deadline,
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let retry_after = retry_after(&status);
                Self::Refused { code: status.code, message: status.message, retry_after }
            }
            other => Self::Transport(Box::new(other)),
        }
    }
}

impl Failure {
    /// A conflict is transient too, since another attempt starts by reading what the other writer stored.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { code, .. } => matches!(code, 409 | 429 | 500..),
            Self::Transport(_) | Self::Deadline => true,
        }
    }

    /// How long to wait before the next attempt: `usual`, unless the API server asks for more.
    pub(crate) fn pause(&self, usual: Duration) -> Duration {
        match self {
            Self::Refused { retry_after: Some(asked), .. } => usual.max(*asked),
            _ => usual,
        }
    }
}

/// The pause that a refusal asks for.
pub(crate) fn retry_after(status: &Status) -> Option<Duration> {
    let seconds = status.details.as_ref()?.retry_after_seconds;
    (seconds > 0).then(|| MAX_RETRY_AFTER.min(Duration::from_secs(seconds.into())))
}

pub(crate) fn set_retry_after(status: &mut Status, seconds: u64) {
    let details = status.details.get_or_insert_with(|| StatusDetails {
        name: String::new(),
        group: String::new(),
        kind: String::new(),
        uid: String::new(),
        causes: Vec::new(),
        retry_after_seconds: 0,
    });
    details.retry_after_seconds = seconds.try_into().unwrap_or(u32::MAX);
}

/// Marks a write as the operator's own.
pub(crate) fn own_write() -> PostParams {
    PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.to_owned()) }
}

pub(crate) async fn within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, Failure> {
    let answer = tokio::time::timeout(deadline, request).await;
    Ok(answer.map_err(|_| Failure::Deadline)??)
}

/// Returns the body of the reply.
pub(crate) async fn send(client: &kube::Client, write: &Write) -> kube::Result<String> {
    client.request_text(write.request().map_err(kube::Error::HttpError)?).await
}

/// Creates a review, such as a TokenReview, from its `fields`. Returns the answer's `status`.
pub(crate) async fn review(
    client: &kube::Client,
    kind: &Kind,
    mut fields: Value,
) -> kube::Result<Value> {
    json_patch::merge(&mut fields, &json!({"apiVersion": kind.api_version, "kind": kind.name}));
    let request =
        Request::new(kind.path("")).create(&PostParams::default(), fields.to_string().into());
    let mut answer: Value = client.request(request.map_err(kube::Error::BuildRequest)?).await?;
    Ok(answer.get_mut("status").map(Value::take).unwrap_or_default())
}
