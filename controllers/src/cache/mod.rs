//! The operator's view of the cluster: the engine, and what only the reconcilers need.
//!
//! Only watches fill the cache. Each change adds the tasks that it concerns to the work queue.

mod abridged;
mod ancestry;
mod charges;
mod details;
mod devices;
mod failures;
mod feeds;
mod filing;
mod index;
mod invalid;
mod job_kinds;
mod jobs;
mod nodes;
mod offline;
mod owners;
mod pods;
mod priorities;
mod provisioning;
mod refusals;
mod rollouts;
mod standby;
mod usage;
mod webhook_namespaces;
mod workload;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{LimitRange, Namespace};
use k8s_openapi::api::node::v1::RuntimeClass;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, JobKind, LocalQueue, MULTI_KUEUE_CONTROLLER,
    PROVISIONING_CONTROLLER, QueuePolicy, ResourceFlavor, Topology, validation,
};
use sluice_engine::{Engine, Name, ObjectKey, Subject};

use self::abridged::Abridged;
use self::charges::ChargeIndex;
pub(crate) use self::charges::Charges;
pub use self::details::{OwnerLink, Ownership, WorkloadDetails, WorkloadView};
use self::devices::Devices;
pub use self::feeds::{Change, Feed, OnWorkload, Reader};
use self::index::OwnerIndex;
use self::invalid::InvalidObject;
pub use self::job_kinds::{Finding, Findings};
use self::pods::Pods;
pub(crate) use self::priorities::{Priorities, Priority};
pub(crate) use self::provisioning::Provisioning;
use self::refusals::EventLookup;
use crate::kinds::{Applications, Config, OwnerRecord, Rollout, Submission};
use crate::model::object::{Kind, ObjectRef};
use crate::model::{OwnerKey, Task, WorkQueue};
use crate::scope::DEFAULT_QUEUE;

/// A map with an entry for each job or pod is an `IndexMap`, which grows without hashing its keys again. A `HashMap`
/// of 50,000 takes a turn of 100 ms to grow.
#[derive(Default)]
pub struct Cache {
    config: Arc<Config>,
    engine: Engine,
    objects: AdminObjects,
    priorities: Priorities,
    owners: IndexMap<OwnerKey, OwnerRecord>,
    pods: Pods,
    abridged: Abridged,
    spark: Applications,
    devices: Devices,
    provisioning: Provisioning,
    /// The last lookup of each owner's `FailedCreate` Events, by the owner's UID.
    event_lookups: HashMap<Name, EventLookup>,
    /// The time of the current step, or of the changes that are being applied.
    now: Timestamp,
    /// The namespaces that have a `default` LocalQueue.
    default_queue_namespaces: BTreeSet<String>,
    /// The `default_queue_namespaces` whose unlabelled work the webhooks already see.
    defaulted_namespaces: BTreeSet<String>,
    /// The API server is known to call the hooks of this configuration.
    are_webhooks_registered: bool,
    findings: Findings,
    /// The `spec` of each object that a job may be sized from.
    referenced: HashMap<(&'static Kind, ObjectKey), Value>,
    work_queue: WorkQueue,
    /// The owners and Workloads that a new leader has yet to reconcile for the first time. The last is next.
    unreconciled: Vec<Task>,
    invalid: HashMap<(&'static Kind, ObjectKey), InvalidObject>,
    /// Something has changed that a task may have warned about, and no index leads from it to that task.
    obstacle_cleared: bool,
    /// Every watch has delivered its first list.
    is_listed: bool,
    /// A job of a kind from a CRD has no pods, and counts as ready once it is admitted.
    is_simulated: bool,
    /// The engine is told of nodes, and of the pods on them.
    follows_nodes: bool,
    needs_multi_kueue: bool,
    charges: ChargeIndex,
    rollouts: BTreeMap<ObjectKey, Rollout>,
    managed_namespaces: Selector,
    workloads: IndexMap<ObjectKey, Box<WorkloadDetails>>,
    workloads_by_owner: BTreeSet<(OwnerKey, Name)>,
    /// The prebuilt Workloads that owners name, which may not exist or be theirs yet.
    owners_by_prebuilt: OwnerIndex<ObjectKey>,
    /// The jobs that name each job as their controller.
    children: OwnerIndex<OwnerKey>,
}

/// The objects that an administrator sets up, as they are stored.
#[derive(Default)]
pub(crate) struct AdminObjects {
    pub(crate) cluster_queues: HashMap<Name, ClusterQueue>,
    pub(crate) local_queues: HashMap<ObjectKey, LocalQueue>,
    pub(crate) policies: HashMap<Name, QueuePolicy>,
    pub(crate) flavors: HashMap<Name, ResourceFlavor>,
    pub(crate) topologies: HashMap<Name, Topology>,
    pub(crate) cohorts: HashMap<Name, Cohort>,
    pub(crate) job_kinds: HashMap<Name, JobKind>,
    pub(crate) admission_checks: HashMap<Name, AdmissionCheck>,
}

impl Cache {
    pub fn new(config: Arc<Config>, managed_namespaces: Selector) -> Self {
        Self { engine: Engine::new(&config), config, managed_namespaces, ..Self::default() }
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    pub fn pods(&self) -> &Pods {
        &self.pods
    }

    pub fn work_queue(&mut self) -> &mut WorkQueue {
        &mut self.work_queue
    }

    pub(crate) fn objects(&self) -> &AdminObjects {
        &self.objects
    }

    pub(crate) fn priorities(&self) -> &Priorities {
        &self.priorities
    }

    pub(crate) fn spark(&self) -> &Applications {
        &self.spark
    }

    /// Lets the engine decide at the cache's time, and queues a reconcile of what it has decided on.
    pub(crate) fn schedule(&mut self, must_stop: &dyn Fn() -> bool) {
        self.engine.schedule_until(self.now, must_stop);
        while let Some(subject) = self.engine.poll_urgent() {
            match subject {
                Subject::Workload(key) => self.enqueue_workload(key),
                Subject::ClusterQueue(name) => {
                    self.work_queue.add_debounced(Task::ClusterQueue(name))
                }
                Subject::LocalQueue(key) => self.work_queue.add_debounced(Task::LocalQueue(key)),
                Subject::Usage(name) => self.work_queue.add(Task::Usage(name)),
                Subject::Cohort(name) => self.work_queue.add_debounced(Task::Cohort(name)),
            }
        }
    }

    /// The tasks to reconcile, each with whether its background writes may go out. Waiting Workloads and what
    /// a new leader has found come a `batch` at a time, so that they hold up no admission, start or stop.
    pub fn take_tasks(&mut self, batch: usize) -> IndexMap<Task, bool> {
        for _ in 0..batch {
            let Some(key) = self.engine.poll_waiting() else { break };
            self.enqueue_workload(key);
        }
        self.enqueue_unreconciled(batch);
        let tasks = self.work_queue.take();
        for task in tasks.keys() {
            if let Task::Owner(owner) = task {
                self.review_rollouts(owner);
            }
        }
        tasks
    }

    /// Whether the task is among the next to be taken.
    pub fn is_due(&self, task: &Task) -> bool {
        self.work_queue.is_ready(task)
    }

    pub fn has_tasks(&self) -> bool {
        self.work_queue.has_ready()
            || self.engine.has_touched_waiting()
            || !self.unreconciled.is_empty()
    }

    /// When time alone next changes something.
    pub fn deadline(&self) -> Option<Timestamp> {
        [self.engine.poll_deadline(), self.pods.deadline(), self.provisioning.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// To be called when every kind has been listed. What changes from then on is known to be new.
    pub fn set_listed(&mut self) {
        self.is_listed = true;
    }

    /// Whether this cluster is, or has been, the manager of others.
    pub fn needs_multi_kueue(&self) -> bool {
        self.needs_multi_kueue
    }

    pub fn take_obstacle_cleared(&mut self) -> bool {
        std::mem::take(&mut self.obstacle_cleared)
    }

    /// Whether `managedJobsNamespaceSelector` selects the namespace, once the namespace has been seen.
    pub(crate) fn manages_namespace(&self, name: &str) -> Option<bool> {
        self.engine.namespace_labels(name).map(|labels| self.managed_namespaces.matches(labels))
    }

    /// Whether the owner asks for a queue, in a namespace that is known to be selected.
    pub(crate) fn manages(&self, owner: &Submission) -> bool {
        owner.wants_queue && self.manages_namespace(&owner.object.key.namespace) == Some(true)
    }

    fn set_cluster_queue(&mut self, key: ObjectKey, queue: Option<ClusterQueue>) {
        self.engine.set_cluster_queue(&key.name, queue.as_ref());
        if self.store(|it| &mut it.cluster_queues, key.name, queue, Task::ClusterQueue) {
            self.invalidate_leftovers();
            let flavors = deleting(&self.objects.flavors).map(Task::Flavor);
            let checks = deleting(&self.objects.admission_checks).map(Task::AdmissionCheck);
            flavors.chain(checks).for_each(|task| self.work_queue.add(task));
        }
    }

    fn set_policy(&mut self, key: ObjectKey, policy: Option<QueuePolicy>) {
        self.engine.set_queue_policy(&key.name, policy.as_ref());
        self.obstacle_cleared |=
            self.store(|it| &mut it.policies, key.name, policy, Task::ClusterQueue);
    }

    fn set_local_queue(&mut self, key: ObjectKey, queue: Option<LocalQueue>) {
        self.engine.set_local_queue(&key, queue.as_ref());
        if &*key.name == DEFAULT_QUEUE && queue.is_some() {
            self.default_queue_namespaces.insert(key.namespace.to_string());
        } else if &*key.name == DEFAULT_QUEUE {
            self.default_queue_namespaces.remove(&*key.namespace);
        }
        if self.store(|it| &mut it.local_queues, key, queue, Task::LocalQueue) {
            self.obstacle_cleared = true;
            self.invalidate_leftovers();
        }
    }

    fn set_flavor(&mut self, key: ObjectKey, flavor: Option<ResourceFlavor>) {
        self.engine.set_flavor(&key.name, flavor.as_ref());
        if let Some(flavor) = &flavor {
            self.warn_if_invalid(ObjectRef::of(flavor), &validation::resource_flavor(flavor));
        }
        if self.store(|it| &mut it.flavors, key.name, flavor, Task::Flavor) {
            self.obstacle_cleared = true;
            deleting(&self.objects.topologies)
                .for_each(|name| self.work_queue.add(Task::Topology(name)));
        }
    }

    fn set_topology(&mut self, key: ObjectKey, topology: Option<Topology>) {
        self.engine.set_topology(&key.name, topology.as_ref());
        self.store(|it| &mut it.topologies, key.name, topology, Task::Topology);
    }

    fn set_cohort(&mut self, key: ObjectKey, cohort: Option<Cohort>) {
        self.engine.set_cohort(&key.name, cohort.as_ref());
        if let Some(cohort) = &cohort {
            self.warn_if_invalid(ObjectRef::of(cohort), &validation::cohort(cohort));
        }
        self.store(|it| &mut it.cohorts, key.name, cohort, Task::Cohort);
    }

    fn set_admission_check(&mut self, key: ObjectKey, check: Option<AdmissionCheck>) {
        self.engine.set_admission_check(&key.name, check.as_ref());
        self.needs_multi_kueue |= self.config.features().has_multi_kueue
            && check.as_ref().is_some_and(|it| it.spec.controller_name == MULTI_KUEUE_CONTROLLER);
        self.provisioning.is_needed |=
            check.as_ref().is_some_and(|it| it.spec.controller_name == PROVISIONING_CONTROLLER);
        if self.store(|it| &mut it.admission_checks, key.name, check, Task::AdmissionCheck) {
            self.enqueue_provisioning_checks();
        }
    }

    fn set_limit_range(&mut self, key: ObjectKey, range: Option<LimitRange>) {
        self.engine.set_limit_range(&key, range.as_ref());
    }

    fn set_runtime_class(&mut self, key: ObjectKey, class: Option<RuntimeClass>) {
        self.engine.set_runtime_class(&key.name, class.as_ref());
    }

    fn set_namespace(&mut self, key: ObjectKey, namespace: Option<Namespace>) {
        let was_managed = self.manages_namespace(&key.name);
        self.engine.set_namespace(&key.name, namespace.as_ref());
        if self.manages_namespace(&key.name) != was_managed {
            self.enqueue_owners(|owner| owner.namespace == key.name);
        }
    }

    fn enqueue_owners(&mut self, test: impl Fn(&ObjectKey) -> bool) {
        for owner in Vec::from_iter(self.owner_keys().filter(|owner| test(&owner.key))) {
            self.charges.stale.insert(owner.clone());
            self.work_queue.add(Task::Owner(owner));
        }
    }

    /// Keeps an object for its reconciler. Returns whether more than its status changed, in which
    /// case somebody is waiting to see the result.
    fn store<Key: Clone + Eq + std::hash::Hash, K: kube::Resource>(
        &mut self,
        map: fn(&mut AdminObjects) -> &mut HashMap<Key, K>,
        key: Key,
        object: Option<K>,
        task: fn(Key) -> Task,
    ) -> bool {
        let intent = |object: &K| {
            let metadata = object.meta();
            (metadata.uid.clone(), metadata.generation, metadata.finalizers.clone())
        };
        let new = object.as_ref().map(intent);
        let old = match object {
            Some(mut object) => {
                object.meta_mut().managed_fields = None;
                let is_read = |key: &String, _: &mut _| {
                    self.config.all_custom_labels().any(|it| it.source() == (key, true))
                };
                let annotations = &mut object.meta_mut().annotations;
                annotations.iter_mut().for_each(|it| it.retain(is_read));
                annotations.take_if(|it| it.is_empty());
                map(&mut self.objects).insert(key.clone(), object)
            }
            None => map(&mut self.objects).remove(&key),
        };
        let is_edit = old.as_ref().map(intent) != new;
        if is_edit {
            self.work_queue.add_now(task(key));
        } else {
            self.work_queue.add(task(key));
        }
        is_edit
    }
}

fn deleting<K: kube::Resource>(objects: &HashMap<Name, K>) -> impl Iterator<Item = Name> {
    let deleting = objects.iter().filter(|(_, object)| object.meta().deletion_timestamp.is_some());
    deleting.map(|(name, _)| name.clone())
}
