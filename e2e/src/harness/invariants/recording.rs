//! Every version of the pods and Workloads of a test, for what must hold throughout and not just
//! at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, ListParams, WatchEvent, WatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use sluice_crds::Workload;
use tokio::task::JoinSet;

use super::pods;
use super::snapshot::{Snapshot, is_deleting, is_released, name, text, uid};
use crate::harness::Cluster;
use crate::{OperatorConfig, eventually};

/// By resource version. The sandbox has one etcd, so these order the changes of all kinds.
type Changes = BTreeMap<u64, Change>;

pub struct Recording {
    client: Client,
    config: OperatorConfig,
    changes: Arc<Mutex<Changes>>,
    _watches: JoinSet<Result<()>>,
}

#[derive(Clone)]
struct Change {
    object: Value,
    is_gone: bool,
    seen: Timestamp,
}

impl Cluster {
    /// Starts to record. Call it before the first pod or Workload exists.
    pub async fn record(&self) -> Result<Recording> {
        let changes = Arc::<Mutex<Changes>>::default();
        let mut watches = JoinSet::new();
        for kind in [ApiResource::erase::<Pod>(&()), ApiResource::erase::<Workload>(&())] {
            let api = Api::<DynamicObject>::all_with(self.client(), &kind);
            let list = api.list(&ListParams::default()).await?;
            ensure!(list.items.is_empty(), "a {} exists already", kind.kind);
            let start = list.metadata.resource_version.unwrap_or_default();
            let mut events = api.watch(&WatchParams::default(), &start).await?.boxed();
            let changes = changes.clone();
            watches.spawn(async move {
                while let Some(event) = events.try_next().await? {
                    let (object, is_gone) = match event {
                        WatchEvent::Added(it) | WatchEvent::Modified(it) => (json!(it), false),
                        WatchEvent::Deleted(it) => (json!(it), true),
                        WatchEvent::Bookmark(_) => continue,
                        WatchEvent::Error(error) => bail!(error),
                    };
                    let mut changes = changes.lock().unwrap_or_else(PoisonError::into_inner);
                    changes.insert(
                        version(&object)?,
                        Change { object, is_gone, seen: Timestamp::now() },
                    );
                }
                Ok(())
            });
        }
        Ok(Recording {
            client: self.client(),
            config: self.config.clone(),
            changes,
            _watches: watches,
        })
    }
}

impl Recording {
    /// Fails if at any version a pod ran that no reservation covered. Deactivation ends a
    /// reservation before the pods stop, so this is not for tests that use it.
    pub async fn ensure_always_covered(&self) -> Result<()> {
        let (mut snapshot, changes) = self.catch_up().await?;
        (snapshot.now, snapshot.pods, snapshot.workloads) = Default::default();
        for (version, Change { object, is_gone, seen }) in changes {
            snapshot.now = snapshot.now.max(seen);
            let change = format!("{} {}", text(&object["kind"]), name(&object));
            let objects = match text(&object["kind"]) {
                "Pod" => &mut snapshot.pods,
                _ => &mut snapshot.workloads,
            };
            objects.retain(|it| uid(it) != uid(&object));
            objects.extend((!is_gone).then_some(object));
            pods::check(&snapshot, &self.config)
                .with_context(|| format!("after the change to {change} at version {version}"))?;
        }
        Ok(())
    }

    /// The names, in order, of the pods with this prefix that were ever free to run. A name comes
    /// once for each pod that had it.
    pub async fn started(&self, prefix: &str) -> Result<Vec<String>> {
        self.pods_ever(prefix, |pod| is_released(pod) && !is_deleting(pod)).await
    }

    /// As [`started`](Self::started), including the pods that never left their gate.
    pub async fn created(&self, prefix: &str) -> Result<Vec<String>> {
        self.pods_ever(prefix, |_| true).await
    }

    async fn pods_ever(&self, prefix: &str, were: fn(&Value) -> bool) -> Result<Vec<String>> {
        let (_, changes) = self.catch_up().await?;
        let pods: BTreeSet<_> = (changes.values().map(|change| &change.object))
            .filter(|it| it["kind"] == "Pod" && name(it).starts_with(prefix) && were(it))
            .map(|pod| (name(pod), uid(pod)))
            .collect();
        Ok(pods.into_iter().map(|(name, _)| name.to_owned()).collect())
    }

    /// The cluster as it is now, and the changes that led there.
    async fn catch_up(&self) -> Result<(Snapshot, Changes)> {
        eventually("the recording to catch up", async || {
            let now = Snapshot::take(&self.client).await?;
            let changes = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
            let mut latest = BTreeMap::new();
            for (version, change) in changes.iter() {
                latest.insert(uid(&change.object), (!change.is_gone).then_some(*version));
            }
            let recorded: BTreeSet<_> = latest.into_values().flatten().collect();
            let stored = now.pods.iter().chain(&now.workloads).map(version);
            let stored = stored.collect::<Result<BTreeSet<_>>>()?;
            ensure!(recorded == stored, "it has {recorded:?} for {stored:?}");
            Ok((now, changes.clone()))
        })
        .await
    }
}

fn version(object: &Value) -> Result<u64> {
    Ok(text(&object["metadata"]["resourceVersion"]).parse()?)
}
