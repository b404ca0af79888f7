//! An engine that is given as much of a cluster as the caller may read.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::cache::{Cache, Feed, Reader};
use sluice_controllers::model::object::{Kind, key_of};
use sluice_controllers::prepare::items;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};
use sluice_crds::keys;
use sluice_engine::{Engine, ExpectedStart, ObjectKey, State, WorkloadRecord};

use super::{Cluster, Error, if_allowed};
use crate::{configuration, terminal};

pub(crate) const CONFIG_MAP: &str = "kueue-manager-config";
const CONFIG_KEY: &str = "controller_manager_config.yaml";
/// A caller who may not read all of these is told nothing about quota.
const QUOTA: [&str; 3] = ["ClusterQueue", "Cohort", "ResourceFlavor"];

pub(crate) struct Snapshot {
    pub(crate) config: Config,
    pub(crate) engine: Engine,
    pub(crate) workloads: BTreeMap<ObjectKey, Details>,
    /// What the caller may not read.
    pub(crate) left_out: Vec<String>,
    pub(crate) sees_every_workload: bool,
    /// The engine has the ClusterQueues, their cohorts and their flavors.
    pub(crate) sees_queues: bool,
}

/// What the engine does not keep of a Workload.
pub(crate) struct Details {
    pub(crate) owner: Option<Owner>,
    pub(crate) created: Timestamp,
}

#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Owner {
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl Owner {
    fn of(workload: &ObjectMeta) -> Option<Self> {
        let references = workload.owner_references.as_deref().unwrap_or_default();
        let owner = references.iter().find(|it| it.controller == Some(true) || it.kind != "Pod");
        match (owner, references) {
            (Some(owner), _) => Some(Self { kind: owner.kind.clone(), name: owner.name.clone() }),
            (None, []) => None,
            (None, _) => Some(Self { kind: "PodGroup".into(), name: workload.name.clone()? }),
        }
    }
}

impl Snapshot {
    /// The Workloads of the caller's own namespace must be readable. All else may be left out.
    pub(crate) async fn take(cluster: &Cluster, config: Option<&Path>) -> Result<Self, Error> {
        let mut left_out = Vec::new();
        let config = match configuration::read(config)? {
            Some(config) => config,
            None => stored_configuration(cluster, &mut left_out).await?,
        };
        let config = Config::new(config, &cluster.job_kinds().await?.unwrap_or_default());
        Reading { left_out, ..Reading::new(cluster, &config) }.read_everything(config).await
    }

    /// The quota alone, with its use as the ClusterQueues report it.
    pub(crate) async fn of_queues(cluster: &Cluster) -> Result<Engine, Error> {
        let mut reading = Reading::new(cluster, &Config::default());
        reading.read_quota().await?;
        Ok(reading.cache.into_engine(false, Timestamp::now()))
    }

    /// The nodes of the topology flavors, with all that takes room on them.
    pub(crate) async fn of_nodes(cluster: &Cluster) -> Result<Engine, Error> {
        let mut reading =
            Reading::new(cluster, &stored_configuration(cluster, &mut Vec::new()).await?.into());
        reading.read_quota().await?;
        let takes_room = |kind: &str| matches!(kind, "Workload" | "LimitRange" | "RuntimeClass");
        if reading.cache.engine().needs_nodes() {
            for feed in reading
                .feeds(|kind| kind == "Topology")
                .into_iter()
                .chain(reading.feeds(takes_room))
            {
                reading.read(&feed, None).await?;
            }
            reading.read_nodes().await?;
        }
        Ok(reading.cache.into_engine(true, Timestamp::now()))
    }

    /// Has an entry for each of the Workloads that is pending.
    pub(crate) fn expected_starts(&self, keys: &[ObjectKey]) -> HashMap<ObjectKey, ExpectedStart> {
        let is_decisive = |it: &String| {
            ["nodes", "usagerecords", "queuepolicies", "deviceclasses", "resource"]
                .iter()
                .any(|kind| it.starts_with(kind))
        };
        if self.sees_every_workload && self.sees_queues && !self.left_out.iter().any(is_decisive) {
            return self.engine.expected_starts(keys);
        }
        let pending = keys
            .iter()
            .filter(|key| self.engine.workload(key).is_some_and(|it| it.state() == State::Pending));
        pending
            .map(|key| {
                (key.clone(), ExpectedStart::unknown("you may not read all that it depends on"))
            })
            .collect()
    }

    /// Names a Workload by its owner, if it has one, for [`Engine::explain`].
    pub(crate) fn name_in(
        workloads: &BTreeMap<ObjectKey, Details>,
        record: &WorkloadRecord,
    ) -> String {
        match workloads.get(&record.key).and_then(|details| details.owner.as_ref()) {
            Some(Owner { kind, name }) => format!("{kind} {}/{name}", record.key.namespace),
            None => format!("Workload {}", record.key),
        }
    }
}

/// Fills a cache through the operator's own feeds, so that the engine is given what the operator's is.
struct Reading<'a> {
    cluster: &'a Cluster,
    cache: Cache,
    workloads: BTreeMap<ObjectKey, Details>,
    /// The AdmissionChecks that ClusterQueues name.
    checks: Vec<String>,
    /// The Topologies that flavors name.
    topologies: BTreeSet<String>,
    left_out: Vec<String>,
}

impl<'a> Reading<'a> {
    fn new(cluster: &'a Cluster, config: &Config) -> Self {
        let mut cache = Cache::new(Arc::new(config.clone()), Default::default());
        cache.set_time(Timestamp::now());
        let (workloads, checks, topologies, left_out) = Default::default();
        Self { cluster, cache, workloads, checks, topologies, left_out }
    }

    async fn read_everything(mut self, config: Config) -> Result<Snapshot, Error> {
        let sees_queues = if_allowed(self.read_quota().await)?.is_some();
        if !sees_queues {
            self.cache = Self::new(self.cluster, &config).cache;
        }
        let mut sees_every_workload = false;
        for feed in self.feeds(|kind| kind == "Workload") {
            sees_every_workload = self.read_all_or_own(&feed).await?;
        }
        self.left_out.extend((!sees_queues).then(|| "ClusterQueues, cohorts and flavors".into()));
        let is_read = |kind| QUOTA.contains(&kind) || matches!(kind, "AdmissionCheck" | "Workload");
        let is_due = |feed: &Arc<Feed>| {
            matches!(feed.reader, Reader::Engine | Reader::Both) && !is_read(feed.kind.name)
        };
        for feed in self.feeds(|_| true).into_iter().filter(is_due) {
            if sees_queues || feed.kind.name == "LocalQueue" {
                match self.read_all_or_own(&feed).await {
                    Err(Error::MissingCrd(_)) if feed.is_optional() => {}
                    outcome => _ = outcome?,
                }
            }
        }
        if self.cache.engine().has_budgets() {
            for feed in self.feeds(|kind| kind == "UsageRecord") {
                match self.read_all_or_own(&feed).await {
                    Err(Error::MissingCrd(_)) => {}
                    outcome => _ = outcome?,
                }
            }
        }
        if if_allowed(self.read_nodes().await)?.is_none() {
            self.left_out.push("nodes and their pods".into());
        }
        let Self { cache, workloads, left_out, .. } = self;
        let engine = cache.into_engine(sees_every_workload, Timestamp::now());
        Ok(Snapshot { config, engine, workloads, left_out, sees_every_workload, sees_queues })
    }

    async fn read_quota(&mut self) -> Result<(), Error> {
        for feed in self.feeds(|kind| QUOTA.contains(&kind)) {
            self.read(&feed, None).await?;
        }
        for feed in self.feeds(|kind| kind == "AdmissionCheck") {
            if if_allowed(self.read(&feed, None).await)?.is_none() {
                // No role for users covers AdmissionChecks. A missing check would make its queue inactive.
                let active = json!({"type": keys::ACTIVE, "status": "True", "reason": "", "message": "", "lastTransitionTime": Timestamp::now()});
                for name in std::mem::take(&mut self.checks) {
                    let status = json!({"conditions": [active]});
                    self.add(&feed, &json!({"metadata": {"name": name}, "status": status}));
                    self.left_out.push(format!("AdmissionCheck {name}"));
                }
            }
        }
        for feed in self.feeds(|kind| kind == "Topology") {
            if !self.topologies.is_empty() && if_allowed(self.read(&feed, None).await)?.is_none() {
                // A missing Topology would make its queue inactive.
                let spec = json!({"levels": [{"nodeLabel": keys::HOSTNAME}]});
                for name in std::mem::take(&mut self.topologies) {
                    self.add(&feed, &json!({"metadata": {"name": name}, "spec": spec}));
                    self.left_out.push(format!("Topology {name}"));
                }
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
    async fn read_all_or_own(&mut self, feed: &Feed) -> Result<bool, Error> {
        let (cluster, Kind { name, plural, .. }) = (self.cluster, feed.kind);
        if if_allowed(self.read(feed, None).await)?.is_some() {
            return Ok(true);
        }
        let own = match *name {
            "Workload" => Some(self.read(feed, Some(&cluster.namespace)).await?),
            _ if feed.is_namespaced => if_allowed(self.read(feed, Some(&cluster.namespace)).await)?,
            "Namespace" => {
                let own = if_allowed(cluster.get_json(feed.kind, None, &cluster.namespace).await)?;
                own.and_then(|own| self.cache.insert(feed, &own).ok().and(None))
            }
            _ => None,
        };
        self.left_out.push(format!("{plural}{}", own.map_or("", |()| " of other namespaces")));
        Ok(false)
    }

    async fn read(&mut self, feed: &Feed, namespace: Option<&str>) -> Result<(), Error> {
        let cluster = self.cluster;
        let add = &mut |object: &_| self.add(feed, object);
        cluster.visit_json(feed.kind, namespace, ListParams::default(), add).await
    }

    fn add(&mut self, feed: &Feed, object: &Value) {
        let kind = feed.kind.name;
        if let Err(why) = self.cache.insert(feed, object) {
            terminal::note(&format!("{kind} {} is left out: {why}", object["metadata"]["name"]));
        } else if kind == "Workload" {
            let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
            let created = metadata.creation_timestamp.as_ref().map(|it| it.0).unwrap_or_default();
            self.workloads
                .insert(key_of(&metadata), Details { owner: Owner::of(&metadata), created });
        }
        self.topologies.extend(object["spec"]["topologyName"].as_str().map(str::to_owned));
        let checks = items(&object["spec"]["admissionChecksStrategy"]["admissionChecks"]);
        self.checks.extend(checks.iter().filter_map(|it| Some(it["name"].as_str()?.to_owned())));
    }
}

/// The file that the shipped manifests give the operator. Without one, every setting is at its default.
async fn stored_configuration(
    cluster: &Cluster,
    left_out: &mut Vec<String>,
) -> Result<Configuration, Error> {
    let text = match stored_file(cluster, DEFAULT_NAMESPACE, CONFIG_MAP).await {
        Ok(text) => text,
        Err(Error::NotFound(_)) => return Ok(Configuration::default()),
        Err(Error::Forbidden(_)) => None,
        Err(error) => return Err(error),
    };
    let config = text.and_then(|text| Configuration::parse(text.as_bytes()).ok());
    left_out.extend(config.is_none().then(|| "the operator's configuration".into()));
    Ok(config.unwrap_or_default())
}

/// The Configuration file in a ConfigMap, if it holds one.
pub(crate) async fn stored_file(
    cluster: &Cluster,
    namespace: &str,
    name: &str,
) -> Result<Option<String>, Error> {
    let stored = cluster.get_json(Kind::of::<ConfigMap>(), Some(namespace), name).await?;
    Ok(stored["data"][CONFIG_KEY].as_str().map(str::to_owned))
}
