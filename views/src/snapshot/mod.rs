//! An engine that is given as much of a cluster as the caller may read.

mod live;
mod reading;
pub mod settings;

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Serialize;
use sluice_controllers::Config;
use sluice_crds::config::Configuration;
use sluice_engine::{Engine, ExpectedStart, Explanation, ObjectKey, State, WorkloadRecord};

pub use self::live::Live;
use self::reading::Reading;
use crate::api::{Cluster, Error};

const SETTINGS: &str = "the operator's configuration";

#[derive(Clone)]
pub struct Snapshot {
    pub config: Config,
    pub engine: Engine,
    /// Each with its owner, which the engine does not keep.
    pub workloads: BTreeMap<ObjectKey, Option<Owner>>,
    /// What the caller may not read.
    pub left_out: Vec<String>,
    pub sees_every_workload: bool,
    /// The engine has the ClusterQueues, their cohorts and their flavors.
    pub sees_queues: bool,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

impl Owner {
    fn of(workload: &str, references: &[OwnerReference]) -> Option<Self> {
        match Self::among(references) {
            [] => None,
            [it] if it.controller == Some(true) || it.kind != "Pod" => {
                Some(Self { kind: it.kind.clone(), name: it.name.clone() })
            }
            _ => Some(Self { kind: "PodGroup".into(), name: workload.into() }),
        }
    }

    /// Of a Workload's references, the one to its job, or else those to the pods of its group.
    pub(crate) fn among(references: &[OwnerReference]) -> &[OwnerReference] {
        let job = references.iter().find(|it| it.controller == Some(true) || it.kind != "Pod");
        job.map_or(references, std::slice::from_ref)
    }
}

impl Snapshot {
    /// The Workloads of the caller's own namespace must be readable. All else may be left out.
    pub async fn take(cluster: &Cluster, config: Option<Configuration>) -> Result<Self, Error> {
        Ok(Reading::of_everything(cluster, config, false).await?.snapshot())
    }

    /// The quota alone, with its use as the ClusterQueues report it.
    pub async fn of_queues(cluster: &Cluster) -> Result<Engine, Error> {
        Ok(Reading::of_queues(cluster).await?.snapshot().engine)
    }

    /// The nodes of the topology flavors, with all that takes room on them.
    pub async fn of_nodes(cluster: &Cluster) -> Result<Engine, Error> {
        Ok(Reading::of_nodes(cluster).await?.snapshot().engine)
    }

    pub fn knows_positions(&self) -> bool {
        self.sees_every_workload && self.sees_queues
    }

    /// Whether the objects whose plural begins so are left out.
    pub fn lacks(&self, plural: &str) -> bool {
        self.left_out.iter().any(|it| it.starts_with(plural))
    }

    /// Has an entry for each of the Workloads that is pending.
    pub fn expected_starts(&self, keys: &[ObjectKey]) -> HashMap<ObjectKey, ExpectedStart> {
        let decisive = ["nodes", "usagerecords", "queuepolicies", "deviceclasses", "resource"];
        if self.knows_positions() && !decisive.iter().any(|it| self.lacks(it)) {
            return self.engine.expected_starts(keys);
        }
        let is_pending = |it: &WorkloadRecord| it.state() == State::Pending;
        let pending = keys.iter().filter(|key| self.engine.workload(key).is_some_and(is_pending));
        let unknown = ExpectedStart::unknown("you may not read all that it depends on");
        pending.map(|key| (key.clone(), unknown.clone())).collect()
    }

    /// Other work is named only in the namespaces that the reader `sees`. If the snapshot is incomplete,
    /// the engine's explanation is used only where the Workload's status agrees.
    pub fn explain(&mut self, key: &ObjectKey, sees: &dyn Fn(&str) -> bool) -> Option<Explanation> {
        let name = |WorkloadRecord { key, .. }: &WorkloadRecord| {
            sees(&key.namespace).then(|| match self.workloads.get(key) {
                Some(Some(Owner { kind, name })) => format!("{kind} {}/{name}", key.namespace),
                _ => format!("Workload {key}"),
            })
        };
        let mut full = self.engine.explain(key, &name)?;
        let is_trusted =
            self.left_out.is_empty() || (self.sees_queues && full.agrees_with_status());
        if !is_trusted {
            return Some(Explanation::of_status(self.engine.workload(key)?));
        }
        if self.lacks(SETTINGS) {
            full = full.without_rules_of_preemption();
        }
        Some(if self.sees_every_workload { full } else { full.without_position() })
    }
}
