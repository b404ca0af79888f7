//! Pods, filed under their owners. A pod event triggers the owner's reconcile, and nothing else.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexMap;
use jiff::Timestamp;
use sluice_engine::{Name, ObjectKey};

use super::index::OwnerIndex;
use super::{Cache, OwnerLink};
use crate::failures::{FailureHistory, PodHealth};
use crate::kinds::pod::Filing;
use crate::kinds::{Pod, PodObject};
use crate::model::{OwnerKey, Task};

/// A reconcile reads every pod of its owner. From this many on, pods that only bind, turn ready or crash share one a second.
const MANY_PODS: usize = 50;

#[derive(Debug, Default)]
pub struct Pods {
    by_owner: IndexMap<OwnerKey, BTreeMap<Name, Pod>>,
    owners: IndexMap<ObjectKey, OwnerKey>,
    /// The groups of each job that have pods.
    pub(super) groups: OwnerIndex<OwnerKey>,
    /// The pods that are filed by their marks, with the Workload that those name.
    marked: BTreeSet<(ObjectKey, Name)>,
    /// The pods that have a place in a topology or wait for one, with the Workload that they name.
    placed: BTreeSet<(ObjectKey, Name)>,
    pub(super) histories: HashMap<OwnerKey, FailureHistory>,
    /// When time alone changes something, as when a pod that should have stopped is no longer waited for.
    deadlines: BTreeSet<(Timestamp, OwnerKey)>,
}

impl Pods {
    pub fn of(&self, owner: &OwnerKey) -> impl Iterator<Item = &Pod> {
        self.by_owner.get(owner).into_iter().flat_map(BTreeMap::values)
    }

    /// As [`Self::of`], less the pods of any other object that has had the owner's name.
    pub(crate) fn linked_to(&self, link: &OwnerLink) -> impl Iterator<Item = &Pod> {
        self.of(&link.owner).filter(|pod| pod.owner_uid == link.uid)
    }

    /// The pods that take their places from a Workload or its later slices, by name.
    pub(crate) fn placed_by<'a>(
        &'a self,
        first_slice: &'a ObjectKey,
    ) -> impl Iterator<Item = &'a Pod> {
        let from = self.placed.range((first_slice.clone(), Name::default())..);
        from.take_while(move |(key, _)| key == first_slice).filter_map(|(key, name)| {
            let pod = ObjectKey { namespace: key.namespace.clone(), name: name.clone() };
            self.by_owner.get(self.owners.get(&pod)?)?.get(name)
        })
    }

    pub(super) fn are_many(&self, owner: &OwnerKey) -> bool {
        self.by_owner.get(owner).is_some_and(|it| it.len() >= MANY_PODS)
    }

    pub(super) fn any_takes_place(&self) -> bool {
        !self.placed.is_empty()
    }

    pub(crate) fn owner_of(&self, pod: &ObjectKey) -> Option<&OwnerKey> {
        self.owners.get(pod)
    }

    pub(super) fn get_mut(&mut self, key: &ObjectKey) -> Option<&mut Pod> {
        self.by_owner.get_mut(self.owners.get(key)?)?.get_mut(&key.name)
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = &OwnerKey> {
        self.by_owner.keys()
    }

    pub(super) fn marked_with(&self, workload: &ObjectKey) -> Vec<ObjectKey> {
        let from = self.marked.range((workload.clone(), Name::default())..);
        from.take_while(|(key, _)| key == workload).map(|(key, pod)| key.sibling(pod)).collect()
    }

    pub(super) fn wake_at(&mut self, due: Timestamp, owner: &OwnerKey) {
        self.deadlines.insert((due, owner.clone()));
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) -> Option<Pod> {
        let owner = self.owners.swap_remove(key)?;
        let siblings = self.by_owner.get_mut(&owner)?;
        let pod = siblings.remove(&key.name)?;
        if siblings.is_empty() {
            self.by_owner.swap_remove(&owner);
            self.groups.update(&owner, job_of_group(&owner), None);
        }
        if let Some(entry) = marks_entry(&pod) {
            self.marked.remove(&entry);
        }
        if let Some(entry) = place_entry(&pod) {
            self.placed.remove(&entry);
        }
        Some(pod)
    }

    pub(super) fn insert(&mut self, key: ObjectKey, pod: Pod) {
        self.deadlines.extend(pod.stop_deadlines().map(|due| (due, pod.owner.clone())));
        self.deadlines.extend(pod.retention_ends().map(|due| (due, pod.owner.clone())));
        self.groups.update(&pod.owner, None, job_of_group(&pod.owner));
        self.marked.extend(marks_entry(&pod));
        self.placed.extend(place_entry(&pod));
        self.owners.insert(key.clone(), pod.owner.clone());
        self.by_owner.entry(pod.owner.clone()).or_default().insert(key.name, pod);
    }
}

fn job_of_group(owner: &OwnerKey) -> Option<OwnerKey> {
    owner.is_group_of_job().then(|| owner.split().0)
}

fn marks_entry(pod: &Pod) -> Option<(ObjectKey, Name)> {
    let workload = (pod.filing == Filing::Marks).then(|| pod.first_slice())??;
    Some((workload, pod.object().key.name.clone()))
}

fn place_entry(pod: &Pod) -> Option<(ObjectKey, Name)> {
    let workload =
        (pod.overlay.takes_place() && !pod.is_terminal()).then(|| pod.first_slice())??;
    Some((workload, pod.object().key.name.clone()))
}

impl Cache {
    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
        self.engine.set_time(now);
        self.wake_provisioning();
        while self.pods.deadline().is_some_and(|due| due <= now) {
            if let Some((_, owner)) = self.pods.deadlines.pop_first() {
                self.enqueue_owner(owner, None);
            }
        }
    }

    pub(super) fn set_pod(&mut self, key: ObjectKey, object: Option<PodObject>) {
        self.set_pod_on_node(&key, object.as_ref());
        let pod = object.and_then(|object| Pod::new(object, &self.config, &self.engine));
        let pod = pod.and_then(|mut pod| self.file(&mut pod).then_some(pod));
        // The pod may have been the last that its set had yet to read.
        if let Some(set) = self.set_that_waits_for(&key) {
            self.work_queue.add(Task::Owner(set));
        }
        let pod = self.abridge_pod(&key, pod);
        let versions = self.pods.get_mut(&key).zip(pod.as_ref());
        if versions.is_some_and(|(old, new)| old.object() == new.object()) {
            return;
        }
        if self.config.extensions.spark {
            self.spark.drivers.set_pod(&key, pod.as_ref());
        }
        let mut health = PodHealth::default();
        let old = self.pods.remove(&key);
        for (first_slice, _) in old.iter().chain(&pod).filter_map(place_entry) {
            self.work_queue.add(Task::Places(first_slice));
        }
        self.pods.deadlines.extend(self.spark.observe(old.as_ref(), pod.as_ref(), self.now));
        let can_wait = (old.as_ref().zip(pod.as_ref()))
            .is_some_and(|(old, new)| new.runs_as(old) && self.pods.are_many(&new.owner));
        if let Some(old) = old {
            self.owners_by_prebuilt.update(&old.owner, old.prebuilt(), None);
            let is_gone = pod.as_ref().is_none_or(|new| new.object().uid != old.object().uid);
            if !can_wait {
                self.enqueue_owner(old.owner.clone(), is_gone.then_some(&old.object().uid));
            }
            if is_gone {
                self.review_history(&old.owner);
            } else {
                health = old.health;
            }
        }
        if let Some(mut pod) = pod {
            self.follow_health(&mut pod, &health);
            self.owners_by_prebuilt.update(&pod.owner, None, pod.prebuilt());
            let owner = pod.owner.clone();
            self.pods.insert(key.clone(), pod);
            if can_wait {
                self.enqueue_owner_debounced(owner);
            } else {
                self.enqueue_owner(owner, None);
            }
        }
        self.follow_devices_of(&key);
    }
}
