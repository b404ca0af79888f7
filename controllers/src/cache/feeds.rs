//! The kinds that fill the cache.

use std::sync::Arc;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Node, Pod, PodTemplate};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::resource::v1 as resource;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::Resource;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluice_crds::config::Framework;
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, JobKind, LocalQueue, ProvisioningRequestConfig,
    QueuePolicy, ResourceFlavor, Topology, UsageRecord, Workload, WorkloadPriorityClass,
    WorkloadSpec, WorkloadStatus,
};
use sluice_engine::{ObjectKey, WorkloadRecord};

use super::{Cache, WorkloadDetails};
use crate::kinds::{Config, Integration, JobObject};
use crate::model::decode;
use crate::model::metadata::LeanMeta;
use crate::model::object::{Kind, key_of};
use crate::provisioning::{self, ProvisioningRequest};

/// How the objects of one kind get into the cache.
pub struct Feed {
    pub kind: &'static Kind,
    decode: fn(&Self, &str) -> Result<Decoded, String>,
    removal: fn(&Self) -> Change,
    job: Option<Integration>,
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
    /// The engine, while a flavor has a topology.
    Topology,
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

/// An object that jobs are sized from.
#[derive(Deserialize)]
struct Referenced {
    #[serde(with = "LeanMeta")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
}

macro_rules! feed {
    ($kind:ty, $reader:ident, $set:expr) => {
        Feed {
            kind: Kind::of::<$kind>(),
            decode: |_, text| decoded(text, |object| change(Some(object), $set)),
            removal: |_| change(None, $set),
            job: None,
            is_namespaced: false,
            reader: Reader::$reader,
        }
    };
}

impl Feed {
    /// Pods are always read, so that none keeps a finalizer. Nodes need be read only as
    /// [`Cache::take_need_for_nodes`] says, and the kinds for provisioning as [`Cache::needs_provisioning`] does.
    pub fn all(config: &Config) -> Vec<Arc<Self>> {
        let namespaced = |feed| Self { is_namespaced: true, ..feed };
        let workloads = Self {
            kind: Kind::of::<Workload>(),
            decode: |_, text| decoded(text, |object| workload_change(Some(object))),
            removal: |_| workload_change(None),
            job: None,
            is_namespaced: true,
            reader: Reader::Both,
        };
        let mut all = vec![
            workloads,
            feed!(ClusterQueue, Both, Cache::set_cluster_queue),
            feed!(Cohort, Engine, Cache::set_cohort),
            feed!(ResourceFlavor, Both, Cache::set_flavor),
            feed!(AdmissionCheck, Engine, Cache::set_admission_check),
            namespaced(feed!(LocalQueue, Both, Cache::set_local_queue)),
            namespaced(feed!(LimitRange, Both, Cache::set_limit_range)),
            feed!(QueuePolicy, Both, Cache::set_policy),
            feed!(RuntimeClass, Both, Cache::set_runtime_class),
            feed!(Namespace, Both, Cache::set_namespace),
            feed!(WorkloadPriorityClass, Owners, Cache::set_workload_priority_class),
            feed!(PriorityClass, Owners, Cache::set_priority_class),
            feed!(Topology, Topology, Cache::set_topology),
            feed!(Node, Topology, Cache::set_node),
            feed!(UsageRecord, Neither, Cache::set_usage_record),
            feed!(JobKind, Neither, Cache::set_job_kind),
            feed!(ProvisioningRequestConfig, Neither, Cache::set_provisioning_config),
            namespaced(feed!(ProvisioningRequest, Neither, Cache::set_provisioning_request)),
            namespaced(feed!(PodTemplate, Neither, Cache::set_pod_template)),
        ];
        if !config.resources.device_class_mappings.is_empty() {
            all.extend([
                feed!(resource::DeviceClass, Engine, Cache::set_device_class),
                feed!(resource::ResourceSlice, Engine, Cache::set_resource_slice),
                namespaced(feed!(
                    resource::ResourceClaimTemplate,
                    Engine,
                    Cache::set_claim_template
                )),
                namespaced(feed!(resource::ResourceClaim, Neither, Cache::set_claim)),
            ]);
        }
        all.extend(config.queued().flat_map(|it| it.referenced_kinds()).map(Self::of_referenced));
        all.extend(config.watched().map(Self::of_job));
        all.push(namespaced(feed!(Pod, Owners, Cache::set_pod)));
        if config.integrations.has(Framework::DEPLOYMENT) {
            all.push(namespaced(feed!(apps::Deployment, Neither, Cache::set_deployment)));
        }
        if config.integrations.has(Framework::STATEFUL_SET) {
            all.push(namespaced(feed!(apps::StatefulSet, Owners, Cache::set_stateful_set)));
        }
        all.into_iter().map(Arc::new).collect()
    }

    /// Whether the API server need not serve the kind.
    pub fn is_optional(&self) -> bool {
        let is_foreign = self.kind.is_custom()
            && self.kind.group != sluice_crds::GROUP
            && self.kind != Kind::of::<QueuePolicy>();
        is_foreign
            || self.is_for_provisioning()
            || self.kind.group == Kind::of::<resource::DeviceClass>().group
    }

    pub fn is_for_provisioning(&self) -> bool {
        provisioning::KINDS.contains(&self.kind)
    }

    /// Whether the kind shows what a leader has admitted, or what it has started.
    pub fn shows_decisions(&self) -> bool {
        self.job.is_some() || [Kind::of::<Workload>(), Kind::of::<Pod>()].contains(&self.kind)
    }

    /// The error names the field.
    pub fn decode(&self, text: &str) -> Result<Decoded, String> {
        (self.decode)(self, text)
    }

    pub fn removal(&self) -> Change {
        (self.removal)(self)
    }

    fn of_job(kind: &Integration) -> Self {
        let decode = |feed: &Self, text: &str| {
            let job = JobObject::decode(feed.job.as_ref().ok_or("the kind is no job")?, text)?;
            let metadata = &job.object.metadata;
            let (key, version) = (key_of(metadata), metadata.resource_version.clone());
            Ok(Decoded { key, version, change: feed.job_change(Some(job)) })
        };
        let (removal, job) = (|feed: &Self| feed.job_change(None), Some(kind.clone()));
        Self { kind: kind.api, decode, removal, job, is_namespaced: true, reader: Reader::Owners }
    }

    fn job_change(&self, job: Option<JobObject>) -> Change {
        let kind = self.job.clone();
        Change(Box::new(move |cache, key, _| {
            if let Some(kind) = kind {
                cache.set_job(&kind, key, job);
            }
        }))
    }

    fn of_referenced(&(kind, is_namespaced): &(&'static Kind, bool)) -> Self {
        let decode = |feed: &Self, text: &str| {
            let Referenced { metadata, spec } = decode::object(text)?;
            Ok(Decoded {
                key: key_of(&metadata),
                version: metadata.resource_version,
                change: feed.referenced_change(Some(spec)),
            })
        };
        let removal = |feed: &Self| feed.referenced_change(None);
        Self { kind, decode, removal, job: None, is_namespaced, reader: Reader::Owners }
    }

    fn referenced_change(&self, spec: Option<Value>) -> Change {
        let kind = self.kind;
        Change(Box::new(move |cache, key, _| cache.set_referenced(kind, key, spec)))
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
}
