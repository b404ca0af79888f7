//! A client that does as little as it can, since it shares the machine with what it measures.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::stream::LocalBoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::Client;
use kube::core::WatchEvent;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const NAMESPACE: &str = "default";
pub(crate) const WORKLOADS: &str = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads";
pub(crate) const LOCAL_QUEUES: &str = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/localqueues";
pub(crate) const CLUSTER_QUEUES: &str = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues";
pub(crate) const FLAVORS: &str = "/apis/kueue.x-k8s.io/v1beta2/resourceflavors";
pub(crate) const TOPOLOGIES: &str = "/apis/kueue.x-k8s.io/v1beta2/topologies";
pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const PODS: &str = "/api/v1/namespaces/default/pods";
pub(crate) const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
pub(crate) const CONCURRENT_REQUESTS: usize = 16;

/// The `Accept` header that the operator sends, so that a bare write costs no more than one of the operator's.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const WATCH_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub(crate) struct Api(pub(crate) Client);

/// What the benchmarks read of a Workload or a Job.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ObjectView {
    pub(crate) metadata: Metadata,
    pub(crate) spec: Spec,
    pub(crate) status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) resource_version: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Spec {
    pub(crate) suspend: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) conditions: Vec<Condition>,
}

impl ObjectView {
    pub(crate) fn is(&self, name: &str) -> bool {
        self.status.conditions.iter().any(|it| it.type_ == name && it.status == "True")
    }
}

pub(crate) fn condition(name: &str, holds: bool, reason: &str, message: &str) -> Condition {
    Condition {
        type_: name.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: Some(1),
        last_transition_time: Time(jiff::Timestamp::now()),
    }
}

impl Api {
    pub(crate) async fn create(&self, kind: &str, object: impl Into<Value>) -> Result<Metadata> {
        self.send(Method::POST, kind, &object.into()).await
    }

    pub(crate) async fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<()> {
        self.send(Method::PATCH, &format!("{kind}/{name}"), patch).await.map(drop)
    }

    /// Fails with a conflict unless the Workload is still at the version of `seen`.
    pub(crate) async fn patch_status(&self, seen: &Metadata, status: Value) -> Result<()> {
        let patch =
            json!({"metadata": {"resourceVersion": seen.resource_version}, "status": status});
        self.patch(WORKLOADS, &format!("{}/status", seen.name), &patch).await
    }

    pub(crate) async fn delete(&self, kind: &str, name: &str) -> Result<()> {
        self.0.request_text(Request::delete(format!("{kind}/{name}")).body(Vec::new())?).await?;
        Ok(())
    }

    pub(crate) async fn get(&self, path: &str) -> Result<String> {
        Ok(self.0.request_text(Request::get(path).body(Vec::new())?).await?)
    }

    /// Watches every change to the kind from now on.
    pub(crate) async fn watch(&self, kind: &str) -> Result<Watch> {
        let list: ObjectView = serde_json::from_str(&self.get(&format!("{kind}?limit=1")).await?)?;
        let (api, kind) = (self.clone(), kind.to_owned());
        let events = api.events(&kind, &list.metadata.resource_version).await?;
        let start = (api, kind, events, list.metadata.resource_version);
        // The API server ends a watch whose reader falls behind. Resuming from the last version leaves no gap.
        let changes = stream::try_unfold(start, async |(api, kind, mut events, version)| {
            loop {
                let Some(event) = events.next().await else {
                    events = api.events(&kind, &version).await?;
                    continue;
                };
                let seen = changed(event?)?;
                let version = seen.metadata.resource_version.clone();
                return Ok(Some((seen, (api, kind, events, version))));
            }
        });
        Ok(Watch(changes.boxed_local()))
    }

    async fn events(&self, kind: &str, version: &str) -> Result<Events> {
        let request = Request::get(format!("{kind}?watch=true&resourceVersion={version}"));
        Ok(self.0.request_events(request.body(Vec::new())?).await?.boxed_local())
    }

    pub(crate) async fn ensure_pending(&self, queue: &str, count: usize) -> Result<()> {
        let stored = self.get(&format!("{CLUSTER_QUEUES}/{queue}")).await?;
        let status = &serde_json::from_str::<Value>(&stored)?["status"];
        ensure!(
            status["pendingWorkloads"] == count,
            "{count} should wait, and {queue} reports {status}"
        );
        Ok(())
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Metadata> {
        let format = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, format!("application/{format}"))
            .header(header::ACCEPT, METADATA_ONLY)
            .body(serde_json::to_vec(body)?)?;
        Ok(self.0.request::<ObjectView>(request).await?.metadata)
    }
}

type Events = LocalBoxStream<'static, kube::Result<WatchEvent<ObjectView>>>;

pub(crate) struct Watch(LocalBoxStream<'static, Result<ObjectView>>);

impl Watch {
    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<ObjectView> {
        let change = tokio::time::timeout(WATCH_TIMEOUT, self.0.next()).await;
        change.context("nothing happens any more")?.context("the watch has ended")?
    }
}

fn changed(event: WatchEvent<ObjectView>) -> Result<ObjectView> {
    match event {
        WatchEvent::Added(seen) | WatchEvent::Modified(seen) => Ok(seen),
        WatchEvent::Deleted(seen) => bail!("{} was deleted", seen.metadata.name),
        WatchEvent::Error(status) => bail!("the watch failed: {}", status.message),
        WatchEvent::Bookmark(_) => bail!("the watch sent a bookmark that was not asked for"),
    }
}

/// Keeps [`CONCURRENT_REQUESTS`] requests in flight.
pub(crate) async fn for_each<T, R>(
    items: impl IntoIterator<Item = T>,
    request: impl AsyncFn(T) -> Result<R>,
) -> Result<Vec<R>> {
    stream::iter(items)
        .map(|item| request(item))
        .buffer_unordered(CONCURRENT_REQUESTS)
        .try_collect()
        .await
}
