//! The kinds that fill the cache.

use std::sync::LazyLock;

use k8s_openapi::api::apps::v1 as apps;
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
use crate::kinds::registry::{JobKind, watches_batch_jobs};
use crate::kinds::{Job, JobObject, OwnerRecord, WorkKind};
use crate::model::metadata::LeanMeta;
use crate::model::object::{Kind, key_of};
use crate::model::{OwnerKey, OwnerKind, decode};

/// How the objects of one kind get into the cache.
pub struct Feed {
    pub kind: &'static Kind,
    decode: fn(&Self, &str) -> Result<Decoded, String>,
    removal: fn(&Self) -> Change,
    /// Set for a kind that `integrations.frameworks` can name.
    work: Option<&'static WorkKind>,
    pub is_namespaced: bool,
    pub reader: Reader,
}

/// What depends on the objects of a kind, beside their own reconciler.
#[derive(Clone, Copy, PartialEq)]
pub enum Reader {
    Engine,
    /// The reconcilers of owners.
    Owners,
    Both,
    Neither,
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
    ($kind:ty, $reader:ident, $set:expr) => {
        Feed {
            kind: Kind::of::<$kind>(),
            decode: |_, text| decoded(text, |object| change(Some(object), $set)),
            removal: |_| change(None, $set),
            work: None,
            is_namespaced: false,
            reader: Reader::$reader,
        }
    };
}

/// The kinds that an administrator sets up.
static ADMIN_FEEDS: [Feed; 12] = [
    feed!(ClusterQueue, Both, Cache::set_cluster_queue),
    feed!(Cohort, Engine, Cache::set_cohort),
    feed!(ResourceFlavor, Both, Cache::set_flavor),
    feed!(AdmissionCheck, Engine, Cache::set_admission_check),
    Feed { is_namespaced: true, ..feed!(LocalQueue, Both, Cache::set_local_queue) },
    Feed { is_namespaced: true, ..feed!(LimitRange, Both, Cache::set_limit_range) },
    feed!(QueuePolicy, Both, Cache::set_policy),
    feed!(RuntimeClass, Both, Cache::set_runtime_class),
    feed!(Namespace, Both, Cache::set_namespace),
    feed!(WorkloadPriorityClass, Owners, Cache::set_workload_priority_class),
    feed!(PriorityClass, Owners, Cache::set_priority_class),
    feed!(Topology, Neither, Cache::set_topology),
];

static WORKLOAD_FEED: Feed = Feed {
    kind: Kind::of::<Workload>(),
    decode: |_, text| decoded(text, |object| workload_change(Some(object))),
    removal: |_| workload_change(None),
    work: None,
    is_namespaced: true,
    reader: Reader::Both,
};

static WORK_FEEDS: LazyLock<Vec<Feed>> = LazyLock::new(|| {
    let feed = |work: &'static WorkKind| {
        let feed = match work.framework {
            Framework::POD => feed!(Pod, Owners, Cache::set_pod),
            Framework::DEPLOYMENT => feed!(apps::Deployment, Neither, Cache::set_deployment),
            Framework::STATEFUL_SET => feed!(apps::StatefulSet, Owners, Cache::set_stateful_set),
            _ => Feed {
                kind: &work.api,
                decode: decoded_job,
                removal: |it| it.job_change(None),
                reader: Reader::Owners,
                ..WORKLOAD_FEED
            },
        };
        Feed { work: Some(work), is_namespaced: true, ..feed }
    };
    WorkKind::all().iter().filter(|it| it.is_supported()).map(feed).collect()
});

impl Feed {
    /// Pods are always read, so that none keeps a finalizer.
    pub fn all(config: &Configuration) -> impl Iterator<Item = &'static Self> {
        let all = [&WORKLOAD_FEED].into_iter().chain(&ADMIN_FEEDS).chain(&*WORK_FEEDS);
        all.filter(|feed| match feed.work.map(|it| it.framework) {
            None | Some(Framework::POD) => true,
            Some(Framework::JOB) => watches_batch_jobs(config),
            Some(framework) => config.integrations.has(framework),
        })
    }

    /// Whether the kind's CRD need not be installed.
    pub fn is_optional(&self) -> bool {
        self.work.is_some_and(WorkKind::is_custom)
    }

    /// Whether the kind shows what a leader has admitted, or what it has started.
    pub fn shows_decisions(&self) -> bool {
        self.work.is_some_and(WorkKind::is_job)
            || [Kind::of::<Workload>(), Kind::of::<Pod>()].contains(&self.kind)
    }

    /// The error names the field.
    pub fn decode(&self, text: &str) -> Result<Decoded, String> {
        (self.decode)(self, text)
    }

    pub fn removal(&self) -> Change {
        (self.removal)(self)
    }

    fn job_change(&self, job: Option<JobObject>) -> Change {
        let (owner, kind) = (OwnerKind::Job(self.kind), self.job_kind());
        Change(Box::new(move |cache, key, _| {
            let job = kind.zip(job).map(|(kind, job)| Job::new(kind, job, &cache.config));
            cache.set_owner(OwnerKey { kind: owner, key }, job.map(OwnerRecord::Job));
        }))
    }

    fn job_kind(&self) -> Option<JobKind> {
        self.work?.as_job()
    }
}

fn decoded_job(feed: &Feed, text: &str) -> Result<Decoded, String> {
    let job = JobObject::decode(feed.job_kind().ok_or("the kind is no job")?, text)?;
    let metadata = &job.object.metadata;
    let (key, version) = (key_of(metadata), metadata.resource_version.clone());
    Ok(Decoded { key, version, change: feed.job_change(Some(job)) })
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
}
