//! Warnings for whoever applies work or a queue that will wait for ever. They refuse nothing.
//!
//! They come from the cache, which may be behind. So each has a premise, which the caller must find true in the API server.

use std::time::Duration;

use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::{
    AdmissionCheck, ClusterQueue, ClusterQueueSpec, LocalQueue, PodSet, Quantity, ResourceFlavor,
    StopPolicy, Submitter, WorkloadPriorityClass, keys,
};
use sluice_engine::{NewWork, ObjectKey, PodSetShape};

use crate::cache::Cache;
use crate::kinds::{Config, Job, JobObject, MAIN};
use crate::model::object::{Kind, controller, key_of, label};
use crate::prepare::items;

#[derive(Debug)]
pub struct Advice {
    pub message: String,
    pub premise: Option<Premise>,
}

#[derive(Debug)]
pub struct Premise {
    pub kind: &'static Kind,
    pub key: ObjectKey,
    /// `None` says that there is no such object.
    pub generation: Option<i64>,
}

/// What is read from the request. That needs no cache, and so takes none of the operator's time.
pub enum Subject {
    Work { work: NewWork, workload_class: Option<String>, pod_class: Option<String> },
    ClusterQueue(Box<ClusterQueueSpec>),
    LocalQueue { cluster_queue: String },
}

impl Subject {
    /// `None` if there is nobody to tell, or nothing new to say.
    pub fn of(config: &Config, kind: &Kind, object: &DynamicObject, is_new: bool) -> Option<Self> {
        let (metadata, spec) = (&object.metadata, &object.data["spec"]);
        let queue = match &*kind.unique_name() {
            "ClusterQueue" => return Some(Self::ClusterQueue(Box::deserialize(spec).ok()?)),
            "LocalQueue" => {
                return Some(Self::LocalQueue {
                    cluster_queue: spec["clusterQueue"].as_str()?.into(),
                });
            }
            _ if !is_new || controller(metadata).is_some() => return None,
            "Workload" => spec["queueName"].as_str().filter(|it| !it.is_empty())?,
            "Deployment" | "StatefulSet" => label(metadata, keys::QUEUE_NAME)
                .or(spec["template"]["metadata"]["labels"][keys::QUEUE_NAME].as_str())?,
            _ => label(metadata, keys::QUEUE_NAME)?,
        };
        let seconds = label(metadata, keys::MAX_EXEC_TIME).and_then(|it| it.parse().ok());
        let seconds = seconds
            .or(spec["maximumExecutionTimeSeconds"].as_u64())
            .or(spec["activeDeadlineSeconds"].as_u64());
        let (pod_sets, pod_class) = pod_sets(config, kind, object);
        let work = NewWork {
            local_queue: key_of(metadata).sibling(queue),
            submitter: Submitter::of(metadata),
            time_limit: seconds.map(Duration::from_secs),
            pod_sets,
        };
        Some(Self::Work {
            work,
            workload_class: label(metadata, keys::PRIORITY_CLASS).map(str::to_owned),
            pod_class,
        })
    }

    pub fn advice(&self, cache: &Cache) -> Vec<Advice> {
        match self {
            Self::Work { work, workload_class, pod_class } => {
                let is_missing = |workload, pod| cache.priorities().resolve(workload, pod).is_err();
                let own = workload_class.as_deref().filter(|it| is_missing(Some(it), None));
                let of_pods = pod_class.as_deref().filter(|it| is_missing(None, Some(it)));
                let classes = own
                    .map(|it| missing::<WorkloadPriorityClass>("", it, WAITS))
                    .into_iter()
                    .chain(of_pods.map(|it| missing::<PriorityClass>("", it, WAITS)));
                on_work(cache, work).into_iter().chain(classes).collect()
            }
            Self::ClusterQueue(spec) => on_cluster_queue(cache, spec),
            Self::LocalQueue { cluster_queue: name } => {
                let exists = cache.objects().cluster_queues.contains_key(&**name);
                Vec::from_iter((!exists).then(|| missing::<ClusterQueue>("", name, ADMITS_NOTHING)))
            }
        }
    }
}

const WAITS: &str = "this waits";
const ADMITS_NOTHING: &str = "this queue admits nothing";

fn missing<K: k8s_openapi::Resource>(namespace: &str, name: &str, consequence: &str) -> Advice {
    let (kind, key) = (Kind::of::<K>(), ObjectKey::new(namespace, name));
    let message = format!("{} {name} doesn't exist, and {consequence} until it does", kind.name);
    Advice { message, premise: Some(Premise { kind, key, generation: None }) }
}

fn on_work(cache: &Cache, work: &NewWork) -> Option<Advice> {
    let key = &work.local_queue;
    let Some(local) = cache.objects().local_queues.get(key) else {
        return Some(missing::<LocalQueue>(&key.namespace, &key.name, WAITS));
    };
    let name = local.spec.cluster_queue.as_deref()?;
    let Some(queue) = cache.objects().cluster_queues.get(name) else {
        return Some(missing::<ClusterQueue>("", name, WAITS));
    };
    let (kind, generation) = (Kind::of::<ClusterQueue>(), queue.metadata.generation);
    let premise = Some(Premise { kind, key: key_of(&queue.metadata), generation });
    Some(Advice { message: cache.engine().foresee(work)?, premise })
}

fn on_cluster_queue(cache: &Cache, spec: &ClusterQueueSpec) -> Vec<Advice> {
    let (objects, flavors) =
        (cache.objects(), || spec.resource_groups.iter().flat_map(|it| &it.flavors));
    let may_have = |it: &sluice_crds::ResourceQuota| {
        it.nominal_quota != Quantity::ZERO
            || (spec.cohort_name.is_some() && it.borrowing_limit != Some(Quantity::ZERO))
    };
    let own = [
        (
            spec.namespace_selector.is_none(),
            "With no namespaceSelector, this queue admits nothing; {} selects every namespace",
        ),
        (
            !flavors().flat_map(|it| &it.resources).any(may_have),
            "This queue has no quota and can borrow none, so it admits nothing that requests a resource",
        ),
    ];
    let own =
        own.into_iter().filter(|it| it.0).map(|it| Advice { message: it.1.into(), premise: None });
    let flavors = flavors().filter(|it| !objects.flavors.contains_key(&*it.name));
    let checks = spec.admission_checks_strategy.iter().flat_map(|it| &it.admission_checks);
    let checks = checks.filter(|it| !objects.admission_checks.contains_key(&*it.name));
    let all = own
        .chain(flavors.map(|it| missing::<ResourceFlavor>("", &it.name, ADMITS_NOTHING)))
        .chain(checks.map(|it| missing::<AdmissionCheck>("", &it.name, ADMITS_NOTHING)));
    // Whoever stops a queue means it to admit nothing.
    all.filter(|_| spec.stop_policy == StopPolicy::None).collect()
}

/// The least that must be admitted at once, which is empty where the object does not tell, and the pods' PriorityClass.
fn pod_sets(
    config: &Config,
    kind: &Kind,
    object: &DynamicObject,
) -> (Vec<PodSetShape>, Option<String>) {
    let spec = &object.data["spec"];
    let shape = |json: &Value| PodSet::deserialize(json).ok().map(|it| PodSetShape::new(&it));
    let one = |count: i64, template: &Value| {
        let class = template["spec"]["priorityClassName"].as_str().filter(|it| !it.is_empty());
        (
            Vec::from_iter(shape(&json!({"name": MAIN, "count": count, "template": template}))),
            class.map(str::to_owned),
        )
    };
    match (config.queued_kind(kind), kind.name) {
        (Some(kind), _) => {
            let job =
                JobObject::read(kind, object.clone(), None).map(|it| Job::new(kind, it, config));
            let all = job.iter().flat_map(|it| &it.pod_sets);
            (
                all.clone().map(|it| it.shape.clone()).collect(),
                all.into_iter().find_map(|it| it.priority_class.clone()),
            )
        }
        (None, "Workload") => (items(&spec["podSets"]).iter().filter_map(shape).collect(), None),
        (None, "Pod") => one(1, &json!({"spec": spec})),
        (None, "StatefulSet") => one(spec["replicas"].as_i64().unwrap_or(1), &spec["template"]),
        (None, _) => one(1, &spec["template"]),
    }
}
