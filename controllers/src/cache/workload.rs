//! Workloads, and the indexes between them and their owners.

use sluice_crds::{PriorityClassRef, Workload};
use sluice_engine::{Name, ObjectKey, WorkloadRecord};

use super::{Cache, OnWorkload, Ownership, WorkloadDetails, WorkloadView};
use crate::model::{OwnerKey, OwnerKind, Task};

impl Cache {
    pub fn workload(&self, key: &ObjectKey) -> Option<WorkloadView<'_>> {
        Some(WorkloadView { record: self.engine.workload(key)?, details: self.workloads.get(key)? })
    }

    pub(crate) fn all_workloads(&self) -> impl Iterator<Item = WorkloadView<'_>> {
        self.workloads.keys().filter_map(|key| self.workload(key))
    }

    /// The Workloads of every owner that has had this name.
    pub fn workloads_of(&self, owner: &OwnerKey) -> impl Iterator<Item = WorkloadView<'_>> {
        let entries = self.workloads_by_owner.range((owner.clone(), Name::default())..);
        entries.take_while(move |(key, _)| key == owner).filter_map(|(owner, name)| {
            self.workload(&ObjectKey { namespace: owner.key.namespace.clone(), name: name.clone() })
        })
    }

    /// The groups of a job that have Workloads.
    pub(super) fn groups_with_workloads(&self, job: &OwnerKey) -> impl Iterator<Item = &OwnerKey> {
        let first =
            OwnerKey { kind: job.kind, key: job.key.sibling(&format!("{}/", job.key.name)) };
        let owners =
            self.workloads_by_owner.range((first, Name::default())..).map(|(owner, _)| owner);
        owners.take_while(move |owner| owner.split().0 == *job)
    }

    /// Queues a reconcile of the Workload, and of the owner whose reconcile reads it.
    pub(crate) fn enqueue_workload(&mut self, key: ObjectKey) {
        let owner = self.owner_of(&key);
        self.enqueue_places(&key);
        self.enqueue_provisioning(&key);
        self.work_queue.add(Task::Workload(key));
        owner.into_iter().for_each(|owner| self.work_queue.add(Task::Owner(owner)));
    }

    /// Queues a reconcile of the owner and its Workloads. `gone` is a UID that has ceased to exist under its name.
    pub(crate) fn enqueue_owner(&mut self, owner: OwnerKey, gone: Option<&Name>) {
        let keys: Vec<_> =
            self.workloads_of(&owner).map(|workload| workload.record.key.clone()).collect();
        for key in keys {
            if let Some(WorkloadDetails { ownership: Ownership::Known(link), .. }) =
                self.workloads.get_mut(&key).map(Box::as_mut)
            {
                link.is_gone |= Some(&link.uid) == gone;
            }
            self.work_queue.add(Task::Workload(key));
        }
        let job =
            Some(&owner).filter(|it| it.kind.is_custom_job()).and_then(|it| self.job_named(it));
        let due = job.and_then(|job| job.custom.as_ref()?.pods_due_gone);
        if let Some(due) =
            due.filter(|due| *due > self.now && self.pods.of(&owner).next().is_some())
        {
            self.pods.wake_at(due, &owner);
        }
        if owner.kind.is_custom_job() {
            self.review_job_kinds();
        }
        self.invalidate_charges(&owner);
        self.work_queue.add(Task::Owner(owner));
    }

    /// For a change that leaves the owner's charges as they are.
    pub(super) fn enqueue_owner_debounced(&mut self, owner: OwnerKey) {
        let workloads = self.workloads_of(&owner).map(|it| Task::Workload(it.record.key.clone()));
        let tasks = Vec::from_iter(workloads.chain([Task::Owner(owner.clone())]));
        tasks.into_iter().for_each(|task| self.work_queue.add_debounced(task));
    }

    /// Queues a reconcile of the Workloads that refer to `class` and have another value.
    pub(super) fn enqueue_stale_priorities(&mut self, class: &PriorityClassRef, value: i32) {
        let workloads = self.workloads.iter_mut();
        for (key, details) in workloads.filter(|(_, it)| it.priority_class.as_ref() == Some(class))
        {
            details.has_stale_priority =
                self.engine.workload(key).is_some_and(|record| record.priority != value);
            self.work_queue.add(Task::Workload(key.clone()));
        }
    }

    pub(super) fn set_workload(
        &mut self,
        key: ObjectKey,
        workload: Option<Workload>,
        on_workload: &mut OnWorkload<'_>,
    ) {
        let owner = self.owner_of(&key);
        let first_slice = |cache: &Self| Some(cache.workloads.get(&key)?.first_slice_of(&key));
        let old_first_slice = first_slice(self);
        self.replace_workload(key.clone(), workload, on_workload);
        let new_owner = self.owner_of(&key);
        new_owner.iter().for_each(|it| self.abridge_job(it));
        if owner.iter().chain(&new_owner).any(|it| it.kind.is_custom_job()) {
            self.review_job_kinds();
            if let Some(first) =
                first_slice(self).or(old_first_slice).filter(|_| owner != new_owner)
            {
                self.file_again(self.pods.marked_with(&first));
            }
        }
        owner.iter().for_each(|owner| self.review_history(owner));
    }

    fn owner_of(&self, workload: &ObjectKey) -> Option<OwnerKey> {
        Some(self.workloads.get(workload)?.link()?.owner.clone())
    }

    fn replace_workload(
        &mut self,
        key: ObjectKey,
        workload: Option<Workload>,
        on_workload: &mut OnWorkload<'_>,
    ) {
        for owner in self.owners_by_prebuilt.get(&key) {
            self.work_queue.add(Task::Owner(owner.clone()));
        }
        if let Some(group) = workload.as_ref().and_then(|it| self.group_awaiting(&it.metadata)) {
            self.work_queue.add(Task::Owner(group));
        }
        // A group waits for the Workload of its name to appear, or to go.
        let group = OwnerKey { kind: OwnerKind::Group, key: key.clone() };
        if self.pods.of(&group).next().is_some() {
            self.work_queue.add(Task::Owner(group));
        }
        self.enqueue_places(&key);
        self.index_for_provisioning(&key, workload.as_ref());
        let old = self.workloads.swap_remove(&key);
        old.iter().for_each(|old| self.index_for_charges(&key, old, false));
        let old_link = old.as_ref().and_then(|details| details.link());
        if let Some(link) = old_link {
            self.workloads_by_owner.remove(&(link.owner.clone(), key.name.clone()));
            self.work_queue.add(Task::Owner(link.owner.clone()));
        }
        let Some(workload) = workload else {
            self.engine.remove_workload(&key);
            // The removed Workload's name may be one that another owner is waiting for.
            self.obstacle_cleared |= old_link.is_none();
            return self.work_queue.add(Task::Workload(key));
        };
        let mut details = WorkloadDetails::new(&key, &workload, &self.config);
        if let Ownership::Known(link) = &mut details.ownership {
            link.is_gone = old_link.is_some_and(|old| old.uid == link.uid && old.is_gone);
            self.workloads_by_owner.insert((link.owner.clone(), key.name.clone()));
        }
        self.needs_multi_kueue |= details.is_dispatched;
        // A class can change while the operator is down, or while a Workload is being created.
        let may_have_missed_an_edit = !self.is_listed || details.link().is_some();
        let class =
            details.priority_class.as_ref().and_then(|class| self.priorities.workload_class(class));
        if let Some(class) = class.filter(|class| Some(class.value) != workload.spec.priority) {
            let is_missed = class.was_edited && may_have_missed_an_edit;
            details.has_stale_priority = old.as_ref().map_or(is_missed, |it| it.has_stale_priority);
        }
        let old_version = self.engine.workload(&key).map(|old| &*old.version);
        if old_version == workload.metadata.resource_version.as_deref() {
            details.shrinking_to = old.and_then(|old| old.shrinking_to);
        }
        let mut record = WorkloadRecord::new(workload);
        record.key = key.clone();
        let pod = details.link().filter(|link| link.owner.kind == OwnerKind::Pod);
        record.recreated_by =
            pod.and_then(|link| self.pods.of(&link.owner).next()?.recreated_by.clone());
        on_workload(self, &record, &details);
        self.index_for_charges(&key, &details, true);
        let is_ownerless = details.link().is_none();
        self.workloads.insert(key.clone(), Box::new(details));
        self.engine.set_workload(record);
        // The Workload has no owner any more, so no pods are charged to it.
        if is_ownerless {
            self.engine.set_real_pods(&key, None);
        }
    }
}
