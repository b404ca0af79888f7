//! Reads the objects that a hook asks for. They are read live, so the server needs no cache and can
//! answer before any list has arrived.

use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use kube::core::{DynamicObject, ObjectList, Request, Status};
use sluice_controllers::admission::{LookupKey, Stored, Verdict, fault};
use sluice_controllers::model::object::ObjectRef;
use sluice_engine::ObjectKey;
use tokio::time::Instant;

use super::api;
use crate::api::set_retry_after;

/// For all reads together, and well inside the ten seconds that the API server waits for a webhook.
const DEADLINE: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(100);

/// Decides until nothing more is asked for. A read that cannot succeed is a fault, since webhooks
/// fail closed.
///
/// After a transient failure the request is neither allowed nor forbidden. The error is then a 429
/// that says when to repeat the request, which Kubernetes' clients do by themselves.
pub(super) async fn decide_with_lookups(
    client: &Client,
    lacks_multi_kueue: bool,
    decide: impl Fn(&Stored) -> Verdict,
) -> Result<Verdict, Box<Status>> {
    let (mut stored, deadline) = (Stored::default(), Instant::now() + DEADLINE);
    stored.lacks_multi_kueue = lacks_multi_kueue;
    loop {
        let verdict = decide(&stored);
        let Some(address) = stored.take_unread() else { return Ok(verdict) };
        match read_by(deadline, client, &address).await {
            Ok(found) => stored.insert(address, found),
            Err(error) => {
                let wanted = ObjectRef::by_name(address.kind, address.key);
                let message = format!("could not be checked: failed to read {wanted}: {error}");
                if !error.is_transient() {
                    return Ok(Verdict::refusing(vec![fault("metadata", message)]));
                }
                let mut status = Status::failure(&message, "TooManyRequests").with_code(429);
                set_retry_after(&mut status, error.pause(Duration::ZERO).as_secs().max(1));
                return Err(status.into());
            }
        }
    }
}

/// Repeats a read whose failure is transient, for as long as there is time.
async fn read_by(
    deadline: Instant,
    client: &Client,
    wanted: &LookupKey,
) -> Result<Vec<DynamicObject>, api::Failure> {
    let mut pause = FIRST_RETRY;
    loop {
        let time_left = deadline.saturating_duration_since(Instant::now());
        match api::within(time_left, read(client, wanted)).await {
            Err(error)
                if error.is_transient() && Instant::now() + error.pause(pause) < deadline =>
            {
                tokio::time::sleep(error.pause(pause)).await;
            }
            outcome => return outcome,
        }
        pause *= 2;
    }
}

pub(super) async fn read(client: &Client, wanted: &LookupKey) -> kube::Result<Vec<DynamicObject>> {
    let ObjectKey { namespace, name } = &wanted.key;
    let collection = Request::new(wanted.kind.path(namespace));
    if let Some(label) = wanted.label {
        let request = collection.list(&ListParams::default().labels(&format!("{label}={name}")));
        let list: ObjectList<_> =
            client.request(request.map_err(kube::Error::BuildRequest)?).await?;
        return Ok(list.items);
    }
    let request = collection.get(name, &Default::default());
    match client.request(request.map_err(kube::Error::BuildRequest)?).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
        outcome => outcome.map(|object| vec![object]),
    }
}
