//! Keeps the engine up to date with the real pods, owner by owner.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use sluice_engine::{Leftover, Name, ObjectKey, RealPods};

use super::index::OwnerIndex;
use super::{Cache, WorkloadDetails, WorkloadView};
use crate::kinds::Pod;
use crate::model::{OwnerKey, Task};

/// An orphaned pod still names the Workload that let it run. Slices go by the name of their first.
#[derive(Debug, Default)]
pub(super) struct ChargeIndex {
    /// The owners whose pods or Workloads have changed since the engine was told.
    pub(super) stale: IndexSet<OwnerKey>,
    /// What the engine was last told, kept only for owners that have pods which no Workload of their own covers.
    reported: HashMap<OwnerKey, Reported>,
    owners_by_first_slice: OwnerIndex<ObjectKey>,
    later_slices: BTreeSet<(ObjectKey, Name)>,
}

#[derive(Debug, Default)]
struct Reported {
    leftovers: Vec<ObjectKey>,
    first_slices: BTreeSet<ObjectKey>,
}

/// All that the engine is to know of the pods that are filed under one owner's name.
#[derive(Default)]
pub(crate) struct Charges {
    /// The real pods of each of the owner's Workloads.
    pub(crate) real_pods: Vec<(ObjectKey, Option<RealPods>)>,
    pub(crate) leftovers: Vec<(ObjectKey, Leftover)>,
    /// The owner's Workload, with the leftover that the Workload is to take over when it is admitted.
    pub(crate) adoption: Option<(ObjectKey, Option<ObjectKey>)>,
    /// The first slices, of any owner, that this owner's pods name and that were looked up for them.
    pub(crate) first_slices: BTreeSet<ObjectKey>,
}

impl Cache {
    /// How many owners' pods or Workloads have changed since their charges were last set.
    pub fn stale_charges(&self) -> usize {
        self.charges.stale.len()
    }

    pub(crate) fn take_stale_charges(&mut self, most: usize) -> Vec<OwnerKey> {
        let stale = &mut self.charges.stale;
        if stale.len() <= most {
            return Vec::from_iter(std::mem::take(stale));
        }
        stale.drain(stale.len() - most..).collect()
    }

    pub(crate) fn invalidate_charges(&mut self, owner: &OwnerKey) {
        if !self.charges.stale.contains(owner) {
            self.charges.stale.insert(owner.clone());
        }
    }

    /// The engine's stand-ins for pods that no reservation covers, each with the owner of those pods.
    pub(crate) fn leftovers(&self) -> impl Iterator<Item = (&OwnerKey, &ObjectKey)> {
        let all = self.charges.reported.iter();
        all.flat_map(|(owner, it)| it.leftovers.iter().map(move |key| (owner, key)))
    }

    /// The Workload of that name, and the slices that have followed it.
    pub(crate) fn slices_of(
        &self,
        first: &ObjectKey,
    ) -> impl Iterator<Item = WorkloadView<'_>> + use<'_> {
        let later = self.charges.later_slices.range((first.clone(), Name::default())..);
        let later = later.take_while(|(key, _)| key == first).map(|(_, name)| first.sibling(name));
        let keys: Vec<_> = later.chain([first.clone()]).collect();
        keys.into_iter().filter_map(|key| self.workload(&key))
    }

    /// Whether a pod that the Workload let run may still be using a node.
    pub fn has_live_pods(&self, workload: WorkloadView<'_>) -> bool {
        let first = workload.first_slice();
        self.owner_has_live_pods(workload) || self.charges.owners_by_first_slice.contains(&first)
    }

    /// The pods that the Workload let run, and that are filed under other owners now.
    pub(crate) fn pods_that_left(&self, workload: &ObjectKey) -> impl Iterator<Item = &Pod> {
        let owners = self.charges.owners_by_first_slice.get(workload);
        owners.flat_map(|owner| self.pods.of(owner)).filter(|pod| pod.occupies(self.now))
    }

    /// To be called for the version of a Workload that goes, and for the one that comes.
    pub(super) fn index_for_charges(
        &mut self,
        key: &ObjectKey,
        details: &WorkloadDetails,
        is_there: bool,
    ) {
        let (index, first) = (&mut self.charges, details.first_slice_of(key));
        index.stale.extend(details.link().map(|link| link.owner.clone()));
        index.stale.extend(index.owners_by_first_slice.get(&first).cloned());
        if first != *key && is_there {
            index.later_slices.insert((first, key.name.clone()));
        } else if first != *key {
            index.later_slices.remove(&(first, key.name.clone()));
        }
    }

    /// Where leftover pods count depends on the queues and their flavors.
    pub(super) fn invalidate_leftovers(&mut self) {
        self.charges.stale.extend(self.charges.reported.keys().cloned());
    }

    /// Whether a pod of the Workload's owner may still be using a node.
    pub(crate) fn owner_has_live_pods(&self, workload: WorkloadView<'_>) -> bool {
        let link = workload.details.link().filter(|_| !workload.was_replaced());
        let is_live = |pod: &Pod| pod.occupies(self.now) && !pod.waits_for_place();
        link.is_some_and(|link| self.pods.linked_to(link).any(is_live))
    }

    pub(crate) fn set_charges(&mut self, owner: OwnerKey, charges: Charges) {
        for (key, pods) in charges.real_pods {
            self.engine.set_real_pods(&key, pods);
        }
        for (key, leftover) in &charges.leftovers {
            self.engine.set_leftover(key, Some(leftover));
        }
        if let Some((workload, leftover)) = &charges.adoption {
            self.engine.set_adopted(workload, leftover.as_ref());
        }
        let leftovers = charges.leftovers.into_iter().map(|(key, _)| key).collect();
        let new = Reported { leftovers, first_slices: charges.first_slices };
        let old = self.charges.reported.remove(&owner).unwrap_or_default();
        for key in old.leftovers.iter().filter(|key| !new.leftovers.contains(key)) {
            self.engine.set_leftover(key, None);
        }
        // The owner of such a Workload counts the pods that name it.
        for first in old.first_slices.symmetric_difference(&new.first_slices) {
            let link = self.workloads.get(first).and_then(|details| details.link());
            self.charges.stale.extend(link.map(|link| link.owner.clone()));
        }
        for first in old.first_slices.difference(&new.first_slices) {
            self.forget_first_slice(first, &owner);
        }
        for first in &new.first_slices {
            self.charges.owners_by_first_slice.update(&owner, None, Some(first.clone()));
        }
        if !new.leftovers.is_empty() || !new.first_slices.is_empty() {
            self.charges.reported.insert(owner, new);
        }
    }

    /// The retention of the slices of `first` may have been waiting for this owner's pods.
    fn forget_first_slice(&mut self, first: &ObjectKey, owner: &OwnerKey) {
        self.charges.owners_by_first_slice.update(owner, Some(first.clone()), None);
        if !self.charges.owners_by_first_slice.contains(first) {
            let keys: Vec<_> = self.slices_of(first).map(|it| it.record.key.clone()).collect();
            keys.into_iter().for_each(|key| self.work_queue.add(Task::Workload(key)));
        }
    }
}
