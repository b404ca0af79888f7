//! The changes to several kinds as one sequence. The sandbox has one etcd, so resource versions
//! order them all.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use anyhow::Result;
use futures::stream::{self, BoxStream, SelectAll};
use futures::{AsyncBufReadExt, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::{Client, Resource};
use serde_json::Value;
use sluice_crds::Workload;
use tokio::time::{Instant, timeout_at};

use super::world::QuotaState;
use crate::eventually;
use crate::harness::StandIn;
use crate::harness::invariants::snapshot::{items, name, text};

/// How long a change is kept back, for earlier ones of other kinds to arrive.
const LAG: Duration = Duration::from_secs(1);

pub(super) struct Change {
    pub(super) version: u64,
    pub(super) object: Value,
    pub(super) is_gone: bool,
    /// When the change arrived, which is no earlier than when it was made.
    pub(super) seen: Timestamp,
    due: Instant,
}

pub(super) struct Changes {
    /// Each watch gives `None` when it breaks.
    watches: SelectAll<BoxStream<'static, Option<Value>>>,
    arrived: BTreeMap<u64, Change>,
}

/// Each kind with the path of its list.
pub(super) type Kinds = Vec<(String, String)>;

pub(super) fn kinds(stand_ins: &[StandIn]) -> Kinds {
    let built_in = [
        ApiResource::erase::<Pod>(&()),
        ApiResource::erase::<Workload>(&()),
        ApiResource::erase::<Job>(&()),
        ApiResource::erase::<StatefulSet>(&()),
    ];
    let all = built_in.into_iter().chain(stand_ins.iter().map(|it| it.resource()));
    all.map(|it| (it.kind.clone(), DynamicObject::url_path(&it, None))).collect()
}

fn version_of(object: &Value) -> Option<u64> {
    text(&object["metadata"]["resourceVersion"]).parse().ok()
}

/// Every kind as it was at one version, by default the latest. Retries through an API server outage.
pub(super) async fn list(
    client: &Client,
    kinds: &Kinds,
    version: Option<u64>,
) -> Result<(u64, QuotaState)> {
    eventually("the observer's lists", async || {
        let (mut version, mut world) = (version, QuotaState::default());
        for (kind, path) in kinds {
            let exact =
                version.map(|it| format!("?resourceVersionMatch=Exact&resourceVersion={it}"));
            let request =
                http::Request::get(path.clone() + &exact.unwrap_or_default()).body(Vec::new())?;
            let list: Value = client.request(request).await?;
            version = version.or(version_of(&list));
            items(&list["items"]).iter().for_each(|object| world.insert(kind, object));
        }
        Ok((version.unwrap_or_default(), world))
    })
    .await
}

impl Changes {
    pub(super) async fn after(client: &Client, kinds: &Kinds, version: u64) -> Self {
        let mut watches = SelectAll::new();
        for (_, path) in kinds {
            let events = watch(client, format!("{path}?watch=true&resourceVersion={version}"));
            let events = stream::iter(events.await).flatten();
            watches.push(events.chain(stream::iter([None])).boxed());
        }
        Self { watches, arrived: BTreeMap::new() }
    }

    /// `None` once a watch has broken, and what arrived before that has been handed out.
    pub(super) async fn next(&mut self) -> Option<Change> {
        while !self.watches.is_empty() {
            let event = match self.arrived.first_key_value() {
                Some((_, first)) => match timeout_at(first.due, self.watches.next()).await {
                    Ok(event) => event,
                    Err(_) => break,
                },
                None => self.watches.next().await,
            };
            match event.flatten().and_then(Change::of) {
                Some(change) => drop(self.arrived.insert(change.version, change)),
                None => self.watches.clear(),
            }
        }
        self.arrived.pop_first().map(|(_, change)| change)
    }
}

async fn watch(client: &Client, url: String) -> Result<BoxStream<'static, Option<Value>>> {
    let lines = client.request_stream(http::Request::get(url).body(Vec::new())?).await?.lines();
    Ok(lines.map(|line| serde_json::from_str(&line.ok()?).ok()).boxed())
}

impl Change {
    /// `None` for an error event, which has no version.
    fn of(mut event: Value) -> Option<Self> {
        event["object"]["metadata"]["managedFields"].take();
        Some(Self {
            version: version_of(&event["object"])?,
            is_gone: event["type"] == "DELETED",
            object: event["object"].take(),
            seen: Timestamp::now(),
            due: Instant::now() + LAG,
        })
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { version, object, .. } = self;
        let (kind, name) = (text(&object["kind"]), name(object));
        write!(f, "version {version}, which left {kind} {name} as\n{object}")
    }
}
