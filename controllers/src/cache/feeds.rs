//! The kinds that fill the cache. With no watches, as in `simulate`, the administrator's kinds and
//! Workloads still come through this list.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Pod};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::Resource;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, QueuePolicy, ResourceFlavor, Topology,
    Workload, WorkloadPriorityClass, WorkloadSpec, WorkloadStatus,
};
use sluice_engine::{ObjectKey, WorkloadRecord};

use super::{Cache, WorkloadDetails};
use crate::kinds::{Job, JobObject, OwnerRecord, StatefulSet, StatefulSetObject};
use crate::model::metadata::LeanMeta;
use crate::model::object::{Kind, key_of};
use crate::model::{OwnerKey, OwnerKind, decode};

/// How the objects of one kind get into the cache.
pub struct Feed {
    pub kind: &'static Kind,
    /// The framework that must be turned on for the kind to be read.
    framework: Option<Framework>,
    decode: fn(&str) -> Result<Decoded, String>,
    removal: fn() -> Change,
}

/// An object that has been decoded, or the lack of one, ready for [`Cache::apply`].
pub struct Change(Box<Setter>);

type Setter = dyn FnOnce(&mut Cache, ObjectKey, &mut OnWorkload<'_>) + Send;

/// Is shown each new version of a Workload, while the engine still has the old one.
pub type OnWorkload<'a> = dyn FnMut(&Cache, &WorkloadRecord, &WorkloadDetails) + 'a;

pub struct Decoded {
    pub key: ObjectKey,
    pub version: Option<String>,
    pub change: Change,
}

/// A Workload as it is watched.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = Workload)]
struct WorkloadObject {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: WorkloadSpec,
    status: Option<WorkloadStatus>,
}

macro_rules! feed {
    ($kind:ty, $set:expr) => {
        feed!($kind, $kind, None, $set)
    };
    ($kind:ty, $decoded:ty, $framework:expr, $set:expr) => {
        Feed {
            kind: Kind::of::<$kind>(),
            framework: $framework,
            decode: |text| decoded(text, |object| change::<$decoded>(Some(object), $set)),
            removal: || change::<$decoded>(None, $set),
        }
    };
}

/// The kinds that an administrator sets up.
static ADMIN_FEEDS: [Feed; 12] = [
    feed!(ClusterQueue, Cache::set_cluster_queue),
    feed!(LocalQueue, Cache::set_local_queue),
    feed!(QueuePolicy, Cache::set_policy),
    feed!(Cohort, Cache::set_cohort),
    feed!(ResourceFlavor, Cache::set_flavor),
    feed!(WorkloadPriorityClass, Cache::set_workload_priority_class),
    feed!(AdmissionCheck, Cache::set_admission_check),
    feed!(Topology, Cache::set_topology),
    feed!(PriorityClass, Cache::set_priority_class),
    feed!(Namespace, Cache::set_namespace),
    feed!(LimitRange, |cache, key, range| cache.engine.set_limit_range(&key, range.as_ref())),
    feed!(RuntimeClass, |cache, key, class| cache
        .engine
        .set_runtime_class(&key.name, class.as_ref())),
];

static WORKLOAD_FEED: Feed = Feed {
    kind: Kind::of::<Workload>(),
    framework: None,
    decode: |text| decoded(text, |object| workload_change(Some(object))),
    removal: || workload_change(None),
};

/// Pods are always read, so that none keeps a finalizer.
static WORK_FEEDS: [Feed; 4] = [
    feed!(apps::Deployment, _, Some(Framework::DEPLOYMENT), Cache::set_deployment),
    feed!(batch::Job, _, Some(Framework::JOB), Cache::set_job),
    feed!(apps::StatefulSet, _, Some(Framework::STATEFUL_SET), Cache::set_stateful_set),
    feed!(Pod, _, None, Cache::set_pod),
];

impl Feed {
    pub fn all(config: &Configuration) -> impl Iterator<Item = &'static Self> {
        let all = [&WORKLOAD_FEED].into_iter().chain(&ADMIN_FEEDS).chain(&WORK_FEEDS);
        all.filter(|feed| feed.framework.is_none_or(|it| config.integrations.has(it)))
    }

    pub(crate) fn of_admin_kind(name: &str) -> Option<&'static Self> {
        ADMIN_FEEDS.iter().find(|feed| feed.kind.name == name)
    }

    pub fn of_workloads() -> &'static Self {
        &WORKLOAD_FEED
    }

    /// The error names the field.
    pub fn decode(&self, text: &str) -> Result<Decoded, String> {
        (self.decode)(text)
    }

    pub fn removal(&self) -> Change {
        (self.removal)()
    }
}

fn decoded<K: Resource + DeserializeOwned>(
    text: &str,
    into_change: fn(K) -> Change,
) -> Result<Decoded, String> {
    let object: K = decode::object(text)?;
    let (key, version) = (key_of(object.meta()), object.meta().resource_version.clone());
    Ok(Decoded { key, version, change: into_change(object) })
}

fn change<K: Send + 'static>(
    object: Option<K>,
    set: fn(&mut Cache, ObjectKey, Option<K>),
) -> Change {
    Change(Box::new(move |cache, key, _| set(cache, key, object)))
}

fn workload_change(object: Option<WorkloadObject>) -> Change {
    let workload =
        object.map(|WorkloadObject { metadata, spec, status }| Workload { metadata, spec, status });
    Change(Box::new(move |cache, key, on_workload| cache.set_workload(key, workload, on_workload)))
}

impl Cache {
    pub fn apply(
        &mut self,
        feed: &Feed,
        key: ObjectKey,
        Change(set): Change,
        on_workload: &mut OnWorkload<'_>,
    ) {
        self.forget_invalid(feed.kind, &key);
        set(self, key, on_workload);
    }

    fn set_job(&mut self, key: ObjectKey, job: Option<JobObject>) {
        let job = job.map(|job| OwnerRecord::Job(Job::new(job, &self.config)));
        self.set_owner(OwnerKey { kind: OwnerKind::Job, key }, job);
    }

    fn set_stateful_set(&mut self, key: ObjectKey, set: Option<StatefulSetObject>) {
        let set = set.map(|set| OwnerRecord::StatefulSet(StatefulSet::new(set, &self.config)));
        self.set_owner(OwnerKey { kind: OwnerKind::StatefulSet, key }, set);
    }

    fn set_owner(&mut self, key: OwnerKey, record: Option<OwnerRecord>) {
        let object = record.as_ref().map(|record| record.object().clone());
        if self.owners.get(&key).map(OwnerRecord::object) == object.as_ref() {
            return;
        }
        let wants_queue =
            |record: Option<&OwnerRecord>| record.is_some_and(OwnerRecord::wants_queue);
        // Pods that a StatefulSet made before it was queued may be filed as plain Pods.
        if key.kind == OwnerKind::StatefulSet
            && self.owners.contains_key(&key)
            && wants_queue(record.as_ref()) != wants_queue(self.owners.get(&key))
        {
            self.enqueue_owners(|pod| {
                pod.namespace == key.key.namespace && pod.name.starts_with(&*key.key.name)
            });
        }
        self.spark.drivers.set_owner(&self.config, &key, record.as_ref());
        let prebuilt = record.as_ref().and_then(OwnerRecord::prebuilt);
        let old = match record {
            Some(record) => self.owners.insert(key.clone(), record),
            None => self.owners.remove(&key),
        };
        self.index_prebuilt(&key, old.as_ref().and_then(OwnerRecord::prebuilt), prebuilt);
        let gone = old
            .as_ref()
            .map(|old| &old.object().uid)
            .filter(|&old| object.as_ref().is_none_or(|new| new.uid != *old));
        self.enqueue_owner(key, gone);
    }
}
