//! The operator's view of the cluster: the engine, and what only the reconcilers need.
//!
//! Only watches fill the cache. Each change adds the tasks that it concerns to the work queue.

mod charges;
mod details;
mod failures;
mod feeds;
mod offline;
mod pods;
mod priorities;
mod refusals;
mod rollouts;
mod standby;
mod workload;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::core::{ObjectMeta, Selector, SelectorExt};
use sluice_crds::config::Configuration;
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, LocalQueue, QueuePolicy, ResourceFlavor, Topology, keys,
    validation,
};
use sluice_engine::{Engine, Event, Name, ObjectKey};

use self::charges::ChargeIndex;
pub(crate) use self::charges::Charges;
pub use self::details::{OwnerLink, Ownership, WorkloadDetails, WorkloadView};
pub use self::feeds::{Change, Feed, OnWorkload};
use self::pods::Pods;
pub(crate) use self::priorities::{Priorities, Priority};
use self::refusals::EventLookup;
use self::rollouts::Rollouts;
use crate::kinds::{Applications, OwnerRecord};
use crate::model::object::{Kind, ObjectRef};
use crate::model::{OwnerKey, Task, WorkQueue, Write};
use crate::scope::DEFAULT_QUEUE;

pub struct Cache {
    pub config: Arc<Configuration>,
    pub engine: Engine,
    pub(crate) cluster_queues: HashMap<Name, ClusterQueue>,
    pub(crate) local_queues: HashMap<ObjectKey, LocalQueue>,
    pub(crate) policies: HashMap<Name, QueuePolicy>,
    pub(crate) flavors: HashMap<Name, ResourceFlavor>,
    pub(crate) topologies: HashMap<Name, Topology>,
    pub(crate) cohorts: HashMap<Name, Cohort>,
    pub(crate) admission_checks: HashMap<Name, AdmissionCheck>,
    pub(crate) priorities: Priorities,
    pub(crate) owners: HashMap<OwnerKey, OwnerRecord>,
    pub pods: Pods,
    pub spark: Applications,
    /// The last lookup of each owner's `FailedCreate` Events, by the owner's UID.
    pub(crate) event_lookups: HashMap<Name, EventLookup>,
    /// The time of the current step, or of the changes that are being applied.
    pub now: Timestamp,
    /// The namespaces that have a `default` LocalQueue.
    pub default_queue_namespaces: BTreeSet<String>,
    /// The `default_queue_namespaces` whose unlabelled work the webhooks already see.
    pub(crate) defaulted_namespaces: BTreeSet<String>,
    pub work_queue: WorkQueue,
    /// Warnings about stored objects that the webhooks would have refused.
    pub(crate) warnings: HashMap<(&'static Kind, ObjectKey), (ObjectRef, Event)>,
    /// The writes that let undecodable objects be deleted.
    pub(crate) undecodable: HashMap<(&'static Kind, ObjectKey), Write>,
    /// Something has changed that a task may have warned about, and no index leads from it to that task.
    pub obstacle_cleared: bool,
    /// The number of watches whose first list is still to come.
    pub pending_lists: usize,
    charges: ChargeIndex,
    rollouts: Rollouts,
    managed_namespaces: Selector,
    workloads: HashMap<ObjectKey, Box<WorkloadDetails>>,
    workloads_by_owner: BTreeSet<(OwnerKey, Name)>,
    /// The prebuilt Workloads that owners name, which may not exist or be theirs yet.
    owners_by_prebuilt: HashMap<ObjectKey, BTreeSet<OwnerKey>>,
}

impl Cache {
    pub fn new(config: Arc<Configuration>, managed_namespaces: Selector) -> Self {
        Self {
            engine: Engine::new(&config),
            config,
            cluster_queues: HashMap::new(),
            local_queues: HashMap::new(),
            policies: HashMap::new(),
            flavors: HashMap::new(),
            topologies: HashMap::new(),
            cohorts: HashMap::new(),
            admission_checks: HashMap::new(),
            priorities: Priorities::default(),
            owners: HashMap::new(),
            pods: Pods::default(),
            spark: Applications::default(),
            event_lookups: HashMap::new(),
            now: Timestamp::UNIX_EPOCH,
            default_queue_namespaces: BTreeSet::new(),
            defaulted_namespaces: BTreeSet::new(),
            work_queue: WorkQueue::default(),
            warnings: HashMap::new(),
            undecodable: HashMap::new(),
            obstacle_cleared: false,
            pending_lists: 0,
            charges: ChargeIndex::default(),
            rollouts: Rollouts::new(),
            managed_namespaces,
            workloads: HashMap::new(),
            workloads_by_owner: BTreeSet::new(),
            owners_by_prebuilt: HashMap::new(),
        }
    }

    /// Whether `managedJobsNamespaceSelector` selects the namespace, once the namespace has been seen.
    pub(crate) fn manages_namespace(&self, name: &str) -> Option<bool> {
        self.engine.namespace_labels(name).map(|labels| self.managed_namespaces.matches(labels))
    }

    pub fn set_defaulted_namespaces(&mut self, namespaces: BTreeSet<String>) {
        for namespace in namespaces.difference(&self.defaulted_namespaces) {
            self.work_queue.add_now(Task::LocalQueue(ObjectKey::new(namespace, DEFAULT_QUEUE)));
        }
        self.defaulted_namespaces = namespaces;
    }

    fn set_cluster_queue(&mut self, key: ObjectKey, queue: Option<ClusterQueue>) {
        self.engine.set_cluster_queue(&key.name, queue.as_ref());
        if self.store(|cache| &mut cache.cluster_queues, key.name, queue, Task::ClusterQueue) {
            self.invalidate_leftovers();
            let flavors = deleting(&self.flavors).map(Task::Flavor);
            for task in flavors.chain(deleting(&self.admission_checks).map(Task::AdmissionCheck)) {
                self.work_queue.add(task);
            }
        }
    }

    fn set_policy(&mut self, key: ObjectKey, policy: Option<QueuePolicy>) {
        self.engine.set_queue_policy(&key.name, policy.as_ref());
        self.obstacle_cleared |=
            self.store(|cache| &mut cache.policies, key.name, policy, Task::ClusterQueue);
    }

    fn set_local_queue(&mut self, key: ObjectKey, queue: Option<LocalQueue>) {
        self.engine.set_local_queue(&key, queue.as_ref());
        if &*key.name == DEFAULT_QUEUE && queue.is_some() {
            self.default_queue_namespaces.insert(key.namespace.to_string());
        } else if &*key.name == DEFAULT_QUEUE {
            self.default_queue_namespaces.remove(&*key.namespace);
        }
        if self.store(|cache| &mut cache.local_queues, key, queue, Task::LocalQueue) {
            self.obstacle_cleared = true;
            self.invalidate_leftovers();
        }
    }

    fn set_flavor(&mut self, key: ObjectKey, flavor: Option<ResourceFlavor>) {
        self.engine.set_flavor(&key.name, flavor.as_ref());
        if let Some(flavor) = &flavor {
            self.warn_if_invalid(ObjectRef::of(flavor), &validation::resource_flavor(flavor));
        }
        if self.store(|cache| &mut cache.flavors, key.name, flavor, Task::Flavor) {
            self.obstacle_cleared = true;
            deleting(&self.topologies).for_each(|name| self.work_queue.add(Task::Topology(name)));
        }
    }

    fn set_topology(&mut self, key: ObjectKey, topology: Option<Topology>) {
        self.store(|cache| &mut cache.topologies, key.name, topology, Task::Topology);
    }

    fn set_cohort(&mut self, key: ObjectKey, cohort: Option<Cohort>) {
        self.engine.set_cohort(&key.name, cohort.as_ref());
        if let Some(cohort) = &cohort {
            self.warn_if_invalid(ObjectRef::of(cohort), &validation::cohort(cohort));
        }
        self.store(|cache| &mut cache.cohorts, key.name, cohort, Task::Cohort);
    }

    fn set_admission_check(&mut self, key: ObjectKey, check: Option<AdmissionCheck>) {
        self.engine.set_admission_check(&key.name, check.as_ref());
        self.store(|cache| &mut cache.admission_checks, key.name, check, Task::AdmissionCheck);
    }

    fn set_namespace(&mut self, key: ObjectKey, namespace: Option<Namespace>) {
        let was_managed = self.manages_namespace(&key.name);
        self.engine.set_namespace(&key.name, namespace.as_ref());
        if self.manages_namespace(&key.name) != was_managed {
            self.enqueue_owners(|owner| owner.namespace == key.name);
        }
    }

    fn enqueue_owners(&mut self, test: impl Fn(&ObjectKey) -> bool) {
        for owner in self.owners.keys().chain(self.pods.owners()).filter(|owner| test(&owner.key)) {
            self.charges.stale.insert(owner.clone());
            self.work_queue.add(Task::Owner(owner.clone()));
        }
    }

    /// Keeps an object for its reconciler. Returns whether more than its status changed, in which
    /// case somebody is waiting to see the result.
    fn store<Key: Clone + Eq + std::hash::Hash, K: kube::Resource>(
        &mut self,
        map: fn(&mut Self) -> &mut HashMap<Key, K>,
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
                object.meta_mut().annotations = None;
                map(self).insert(key.clone(), object)
            }
            None => map(self).remove(&key),
        };
        let is_edit = old.as_ref().map(intent) != new;
        if is_edit {
            self.work_queue.add_now(task(key));
        } else {
            self.work_queue.add(task(key));
        }
        is_edit
    }

    /// The last version that decoded stays in force, so that no quota is freed by mistake. The object
    /// must still be possible to delete.
    pub fn set_undecodable(&mut self, object: ObjectRef, metadata: &ObjectMeta, why: &str) {
        let finalizers =
            metadata.finalizers.as_deref().filter(|_| metadata.deletion_timestamp.is_some());
        let release = Write::finalizer(
            object.clone(),
            finalizers.unwrap_or_default(),
            keys::RESOURCE_IN_USE,
            false,
        );
        if let Some(release) = release {
            self.undecodable.insert((object.kind, object.key.clone()), release);
        }
        self.warn(object, "Undecodable", why);
    }

    fn forget_invalid(&mut self, kind: &'static Kind, key: &ObjectKey) {
        if !self.warnings.is_empty() && self.warnings.remove(&(kind, key.clone())).is_some() {
            self.undecodable.remove(&(kind, key.clone()));
            self.work_queue.add(Task::Invalid(kind, key.clone()));
        }
    }

    fn warn_if_invalid(&mut self, object: ObjectRef, errors: &[validation::FieldError]) {
        if let Some(error) = errors.first() {
            self.warn(object, "Invalid", &error.to_string());
        }
    }

    fn warn(&mut self, object: ObjectRef, reason: &str, why: &str) {
        tracing::warn!("{object} is invalid: {why}");
        let event = Event::warning(reason, format!("The stored object is invalid: {why}"));
        self.work_queue.add(Task::Invalid(object.kind, object.key.clone()));
        self.warnings.insert((object.kind, object.key.clone()), (object, event));
    }
}

fn deleting<K: kube::Resource>(objects: &HashMap<Name, K>) -> impl Iterator<Item = Name> {
    objects
        .iter()
        .filter(|(_, object)| object.meta().deletion_timestamp.is_some())
        .map(|(name, _)| name.clone())
}
