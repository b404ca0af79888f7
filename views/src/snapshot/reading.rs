//! Fills a cache through the operator's own feeds, so that the engine is given what the operator's is.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::cache::{Cache, Feed, Reader};
use sluice_controllers::model::decode;
use sluice_controllers::model::object::Kind;
use sluice_crds::config::Configuration;
use sluice_crds::{ClusterQueue, ResourceFlavor, UsageRecord, UsageRecordSpec, keys};
use sluice_engine::{Name, ObjectKey};

use super::{Owner, SETTINGS, Snapshot, settings};
use crate::api::{Cluster, Error, if_allowed};

/// A caller who may not read all of these is told nothing about quota.
const QUOTA: [&str; 3] = ["ClusterQueue", "Cohort", "ResourceFlavor"];

pub(super) struct Reading {
    pub(super) cluster: Cluster,
    pub(super) cache: Cache,
    pub(super) sources: Vec<Source>,
    /// `None` unless they are wanted, and may be read.
    pub(super) usage: Option<BTreeMap<Name, Arc<UsageRecordSpec>>>,
    workloads: BTreeMap<ObjectKey, Option<Owner>>,
    /// By kind, the AdmissionChecks that ClusterQueues name and the Topologies that flavors name.
    named: BTreeSet<(&'static str, String)>,
    /// Those of the two kinds that the caller may not read.
    assumed: Vec<Arc<Feed>>,
    left_out: Vec<String>,
    sees_every_workload: bool,
    sees_queues: bool,
}

/// A list that has been read.
pub(super) struct Source {
    pub(super) feed: Arc<Feed>,
    /// Empty for all.
    pub(super) namespace: String,
    pub(super) keys: HashSet<ObjectKey>,
}

/// The part of an object that decodes whatever else it holds.
#[derive(Default, Deserialize)]
pub(super) struct Named {
    metadata: Identity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    namespace: String,
    name: String,
    owner_references: Vec<OwnerReference>,
}

impl Named {
    pub(super) fn of(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_default()
    }

    pub(super) fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.metadata.namespace, &self.metadata.name)
    }
}

impl Reading {
    fn new(cluster: &Cluster, config: &Config) -> Self {
        let mut cache = Cache::new(Arc::new(config.clone()), Default::default());
        cache.set_time(Timestamp::now());
        let (sources, usage, workloads, named, assumed, left_out) = Default::default();
        let (cluster, sees_every_workload, sees_queues) = (cluster.clone(), false, true);
        Self {
            cluster,
            cache,
            sources,
            usage,
            workloads,
            named,
            assumed,
            left_out,
            sees_every_workload,
            sees_queues,
        }
    }

    pub(super) async fn of_queues(cluster: &Cluster) -> Result<Self, Error> {
        let mut reading = Self::new(cluster, &Config::default());
        reading.read_quota().await.map(|()| reading)
    }

    pub(super) async fn of_nodes(cluster: &Cluster) -> Result<Self, Error> {
        let config = settings::read(cluster).await?.unwrap_or_default().into();
        let mut reading = Self { sees_every_workload: true, ..Self::new(cluster, &config) };
        reading.read_quota().await?;
        if reading.cache.engine().needs_nodes() {
            // A Topology that is only assumed has the wrong levels, so here the refusal is the answer.
            let mut feeds =
                reading.feeds(|it| matches!(it, "Workload" | "LimitRange" | "RuntimeClass"));
            feeds.extend(reading.assumed.iter().filter(|it| it.kind.name == "Topology").cloned());
            for feed in feeds {
                reading.read(&feed, None).await?;
            }
            reading.read_nodes().await?;
        }
        Ok(reading)
    }

    /// Without `keeps_usage`, the UsageRecords are read only for the sake of budgets.
    pub(super) async fn of_everything(
        cluster: &Cluster,
        file: Option<Configuration>,
        keeps_usage: bool,
    ) -> Result<Self, Error> {
        let file = if file.is_some() { file } else { settings::read(cluster).await? };
        let left_out = Vec::from_iter(file.is_none().then(|| SETTINGS.to_owned()));
        let config =
            Config::new(file.unwrap_or_default(), &cluster.job_kinds().await?.unwrap_or_default());
        let mut it = Self::new(cluster, &config);
        if if_allowed(it.read_quota().await)?.is_none() {
            it = Self { sees_queues: false, ..Self::new(cluster, &config) };
        }
        it.left_out = left_out;
        for feed in it.feeds(|kind| kind == "Workload") {
            it.sees_every_workload = it.read_all_or_own(&feed).await?;
        }
        it.left_out.extend((!it.sees_queues).then(|| "ClusterQueues, cohorts and flavors".into()));
        let is_read = |kind| QUOTA.contains(&kind) || matches!(kind, "AdmissionCheck" | "Workload");
        let is_due = |feed: &Arc<Feed>| {
            matches!(feed.reader, Reader::Engine | Reader::Both) && !is_read(feed.kind.name)
        };
        for feed in it.feeds(|_| true).into_iter().filter(is_due) {
            if it.sees_queues || feed.kind.name == "LocalQueue" {
                match it.read_all_or_own(&feed).await {
                    Err(Error::MissingCrd(_)) if feed.is_optional() => {}
                    outcome => _ = outcome?,
                }
            }
        }
        it.read_usage(keeps_usage).await?;
        if if_allowed(it.read_nodes().await)?.is_none() {
            it.left_out.push("nodes and their pods".into());
        }
        Ok(it)
    }

    pub(super) fn snapshot(&mut self) -> Snapshot {
        let mut left_out = self.left_out.clone();
        // A missing check or Topology would make its queue inactive.
        let active = json!({"type": keys::ACTIVE, "status": "True", "reason": "", "message": "", "lastTransitionTime": Timestamp::UNIX_EPOCH});
        for (kind, name) in &self.named {
            let Some(feed) = self.assumed.iter().find(|it| it.kind.name == *kind) else { continue };
            let object = match *kind {
                "Topology" => {
                    json!({"metadata": {"name": name}, "spec": {"levels": [{"nodeLabel": keys::HOSTNAME}]}})
                }
                _ => json!({"metadata": {"name": name}, "status": {"conditions": [active]}}),
            };
            self.cache.insert(feed, &object).ok();
            left_out.push(format!("{kind} {name}"));
        }
        Snapshot {
            config: (**self.cache.config()).clone(),
            engine: self.cache.decided_engine(self.sees_every_workload, Timestamp::now()),
            workloads: self.workloads.clone(),
            left_out,
            sees_every_workload: self.sees_every_workload,
            sees_queues: self.sees_queues,
        }
    }

    async fn read_quota(&mut self) -> Result<(), Error> {
        for feed in self.feeds(|kind| QUOTA.contains(&kind)) {
            self.read(&feed, None).await?;
        }
        for feed in self.feeds(|kind| matches!(kind, "AdmissionCheck" | "Topology")) {
            let is_needed = feed.kind.name != "Topology" || self.cache.engine().needs_nodes();
            if is_needed && if_allowed(self.read(&feed, None).await)?.is_none() {
                self.assumed.push(feed);
            }
        }
        Ok(())
    }

    async fn read_usage(&mut self, is_kept: bool) -> Result<(), Error> {
        let has_budgets = self.cache.engine().has_budgets();
        for feed in
            self.feeds(|kind| kind == "UsageRecord").into_iter().filter(|_| is_kept || has_budgets)
        {
            self.usage = is_kept.then(BTreeMap::new);
            match self.read(&feed, None).await {
                Err(Error::MissingCrd(_)) => {}
                Err(Error::Forbidden(_)) => {
                    self.usage = None;
                    self.left_out.extend(has_budgets.then(|| feed.kind.plural.to_owned()));
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Reads nothing unless a flavor has a topology.
    async fn read_nodes(&mut self) -> Result<(), Error> {
        if self.cache.take_need_for_nodes() == Some(true) {
            for feed in self.feeds(|kind| matches!(kind, "Node" | "Pod")) {
                self.read(&feed, None).await?;
            }
            self.cache.set_nodes_listed();
        }
        Ok(())
    }

    fn feeds(&self, is_wanted: fn(&str) -> bool) -> Vec<Arc<Feed>> {
        Feed::all(self.cache.config())
            .into_iter()
            .filter(|feed| is_wanted(feed.kind.name))
            .collect()
    }

    /// Returns whether the caller may list all objects of the kind.
    async fn read_all_or_own(&mut self, feed: &Arc<Feed>) -> Result<bool, Error> {
        let (namespace, Kind { name, plural, .. }) = (self.cluster.namespace.clone(), feed.kind);
        if if_allowed(self.read(feed, None).await)?.is_some() {
            return Ok(true);
        }
        let own = match *name {
            "Workload" => Some(self.read(feed, Some(&namespace)).await?),
            _ if feed.is_namespaced => if_allowed(self.read(feed, Some(&namespace)).await)?,
            "Namespace" => {
                let own = if_allowed(self.cluster.get_json(feed.kind, None, &namespace).await)?;
                own.and_then(|own| self.cache.insert(feed, &own).ok().and(None))
            }
            _ => None,
        };
        self.left_out.push(format!("{plural}{}", own.map_or("", |()| " of other namespaces")));
        Ok(false)
    }

    async fn read(&mut self, feed: &Arc<Feed>, namespace: Option<&str>) -> Result<(), Error> {
        let (cluster, mut keys) = (self.cluster.clone(), HashSet::new());
        let add = &mut |object: &Value| _ = keys.insert(self.add(feed, &object.to_string()));
        cluster.visit_json(feed.kind, namespace, ListParams::default(), add).await?;
        let namespace = namespace.unwrap_or_default().into();
        self.sources.push(Source { feed: feed.clone(), namespace, keys });
        Ok(())
    }

    pub(super) fn add(&mut self, feed: &Feed, text: &str) -> ObjectKey {
        let decoded = match feed.decode(text) {
            Ok(decoded) => decoded,
            Err(why) => {
                let key = Named::of(text).key();
                (self.cluster.note)(&format!(
                    "{} {:?} is left out: {why}",
                    feed.kind.name, key.name
                ));
                self.remove(feed, key.clone());
                return key;
            }
        };
        let key = decoded.key;
        self.cache.apply(feed, key.clone(), decoded.change, &mut |_, _, _| {});
        match feed.kind.name {
            "Workload" => {
                let owner = Owner::of(&key.name, &Named::of(text).metadata.owner_references);
                self.workloads.insert(key.clone(), owner);
            }
            "ClusterQueue" if let Ok(ClusterQueue { spec, .. }) = decode::object(text) => {
                let checks =
                    spec.admission_checks_strategy.into_iter().flat_map(|it| it.admission_checks);
                self.named.extend(checks.map(|it| ("AdmissionCheck", it.name)));
            }
            "ResourceFlavor" if let Ok(ResourceFlavor { spec, .. }) = decode::object(text) => {
                self.named.extend(spec.topology_name.map(|it| ("Topology", it)));
            }
            "UsageRecord" if let Some(all) = &mut self.usage => {
                all.extend(
                    decode::object(text).map(|it: UsageRecord| (key.name.clone(), it.spec.into())),
                );
            }
            _ => {}
        }
        key
    }

    pub(super) fn remove(&mut self, feed: &Feed, key: ObjectKey) {
        match feed.kind.name {
            "Workload" => _ = self.workloads.remove(&key),
            "UsageRecord" if let Some(all) = &mut self.usage => _ = all.remove(&key.name),
            _ => {}
        }
        self.cache.apply(feed, key, feed.removal(), &mut |_, _, _| {});
    }
}
