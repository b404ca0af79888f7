//! An engine that is given as much of a cluster as the caller may read.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, LimitRange};
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::ObjectMeta;
use serde::Serialize;
use serde_json::json;
use sluice_controllers::model::object::{Kind, key_of};
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};
use sluice_crds::{ClusterQueue, LocalQueue, Workload, keys};
use sluice_engine::{Engine, ObjectKey, WorkloadRecord};

use super::{Cluster, Error, Typed, if_allowed};
use crate::configuration;

pub(crate) const CONFIG_MAP: &str = "kueue-manager-config";
const CONFIG_KEY: &str = "controller_manager_config.yaml";

pub(crate) struct Snapshot {
    pub(crate) config: Configuration,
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
        let mut it = Self { left_out, ..Self::new(config) };
        it.sees_every_workload = it.read_all_or_own(cluster, Self::add_workload, true).await?;
        let queues = match it.read_queues(cluster).await {
            Err(Error::Forbidden(_)) => {
                it.left_out.push("ClusterQueues, cohorts and flavors".into());
                Vec::new()
            }
            queues => queues?,
        };
        it.read_all_or_own(cluster, Self::add_local_queue, false).await?;
        if it.sees_queues {
            it.read_limits_and_namespaces(cluster).await?;
        }
        for queue in &queues {
            it.engine.charge_unseen(queue, it.sees_every_workload);
        }
        it.engine.schedule(Timestamp::now());
        Ok(it)
    }

    /// The quota alone, with its use as the ClusterQueues report it.
    pub(crate) async fn of_queues(cluster: &Cluster) -> Result<Self, Error> {
        let mut it = Self::new(Configuration::default());
        for queue in it.read_queues(cluster).await? {
            it.engine.charge_unseen(&queue, false);
        }
        it.engine.schedule(Timestamp::now());
        Ok(it)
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

    fn new(config: Configuration) -> Self {
        Self {
            engine: Engine::new(&config),
            config,
            workloads: BTreeMap::new(),
            left_out: Vec::new(),
            sees_every_workload: false,
            sees_queues: false,
        }
    }

    fn add_workload(&mut self, workload: Workload) {
        let created = workload.creation_timestamp().map(|time| time.0).unwrap_or_default();
        let details = Details { owner: Owner::of(&workload.metadata), created };
        self.workloads.insert(key_of(&workload.metadata), details);
        self.engine.set_workload(WorkloadRecord::new(workload));
    }

    fn add_local_queue(&mut self, queue: LocalQueue) {
        self.engine.set_local_queue(&key_of(&queue.metadata), Some(&queue));
    }

    async fn read_queues(&mut self, cluster: &Cluster) -> Result<Vec<ClusterQueue>, Error> {
        let engine = &mut self.engine;
        let queues = cluster.list::<ClusterQueue>(None, ListParams::default()).await?;
        feed(engine, cluster, Engine::set_cohort).await?;
        feed(engine, cluster, Engine::set_flavor).await?;
        queues.iter().for_each(|it| engine.set_cluster_queue(&it.name_any(), Some(it)));
        if if_allowed(feed(engine, cluster, Engine::set_admission_check).await)?.is_none() {
            // No role for users covers AdmissionChecks. A missing check would make its queue inactive.
            let active = json!({"type": keys::ACTIVE, "status": "True", "reason": "", "message": "", "lastTransitionTime": Timestamp::now()});
            let check = serde_json::from_value(json!({"status": {"conditions": [active]}})).ok();
            let strategies = queues.iter().flat_map(|it| &it.spec.admission_checks_strategy);
            for rule in strategies.flat_map(|it| &it.admission_checks) {
                engine.set_admission_check(&rule.name, check.as_ref());
                self.left_out.push(format!("AdmissionCheck {}", rule.name));
            }
        }
        self.sees_queues = true;
        Ok(queues)
    }

    /// Reads what changes a Workload's requests or limits who may submit it, such as LimitRanges and QueuePolicies.
    async fn read_limits_and_namespaces(&mut self, cluster: &Cluster) -> Result<(), Error> {
        let add_range = |it: &mut Self, range: LimitRange| {
            it.engine.set_limit_range(&key_of(&range.metadata), Some(&range))
        };
        self.read_all_or_own(cluster, add_range, false).await?;
        self.read(cluster, Engine::set_queue_policy).await?;
        self.read(cluster, Engine::set_runtime_class).await?;
        if !self.read(cluster, Engine::set_namespace).await?
            && let Some(own) = if_allowed(cluster.get(None, &cluster.namespace).await)?
        {
            self.engine.set_namespace(&cluster.namespace, Some(&own));
        }
        Ok(())
    }

    /// Returns whether the caller may list the kind.
    async fn read<K: Typed>(&mut self, cluster: &Cluster, set: Setter<K>) -> Result<bool, Error> {
        let is_allowed = if_allowed(feed(&mut self.engine, cluster, set).await)?.is_some();
        self.left_out.extend((!is_allowed).then(|| K::plural(&()).into_owned()));
        Ok(is_allowed)
    }

    /// Returns whether the caller may list the kind in every namespace.
    async fn read_all_or_own<K: Typed>(
        &mut self,
        cluster: &Cluster,
        add: fn(&mut Self, K),
        is_needed: bool,
    ) -> Result<bool, Error> {
        let (all, plural) = (ListParams::default, K::plural(&()));
        if if_allowed(cluster.visit(None, all(), |it| add(self, it)).await)?.is_some() {
            return Ok(true);
        }
        let own = cluster.visit(Some(&cluster.namespace), all(), |it| add(self, it)).await;
        let own = if is_needed { Some(own?) } else { if_allowed(own)? };
        self.left_out
            .push(own.map_or(plural.to_string(), |()| format!("{plural} of other namespaces")));
        Ok(false)
    }
}

type Setter<K> = fn(&mut Engine, &str, Option<&K>);

/// Gives the engine every object of a cluster-scoped kind.
async fn feed<K: Typed>(
    engine: &mut Engine,
    cluster: &Cluster,
    set: Setter<K>,
) -> Result<(), Error> {
    cluster.visit(None, ListParams::default(), |it: K| set(engine, &it.name_any(), Some(&it))).await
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
