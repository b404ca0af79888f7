//! The owners that are objects of their own, other than pods.

use std::collections::BTreeSet;

use kube::core::ObjectMeta;
use sluice_crds::keys;
use sluice_engine::{Name, ObjectKey};

use super::Cache;
use crate::kinds::{Job, OwnerRecord, StatefulSet, StatefulSetObject, Submission};
use crate::model::object::{annotation, key_of, label};
use crate::model::{OwnerKey, OwnerKind};

impl Cache {
    pub(crate) fn owner(&self, key: &OwnerKey) -> Option<&OwnerRecord> {
        self.owners.get(key)
    }

    /// An owner may come more than once.
    pub(crate) fn owner_keys(&self) -> impl Iterator<Item = OwnerKey> {
        let groups = self.owners.keys().flat_map(|key| self.groups_of(key));
        self.owners.keys().chain(self.pods.owners()).cloned().chain(groups)
    }

    pub(super) fn set_stateful_set(&mut self, key: ObjectKey, set: Option<StatefulSetObject>) {
        let set = set.map(|set| OwnerRecord::StatefulSet(StatefulSet::new(set, &self.config)));
        self.set_owner(OwnerKey { kind: OwnerKind::StatefulSet, key }, set);
    }

    pub(super) fn set_owner(&mut self, key: OwnerKey, record: Option<OwnerRecord>) {
        if self.owners.get(&key).map(OwnerRecord::object)
            != record.as_ref().map(OwnerRecord::object)
        {
            self.replace_owner(key, record);
        }
    }

    pub(super) fn replace_owner(&mut self, key: OwnerKey, mut record: Option<OwnerRecord>) {
        let uid = record.as_ref().map(|record| record.object().uid.clone());
        let wants_queue = record.as_ref().is_some_and(OwnerRecord::wants_queue);
        // Pods that a StatefulSet made before it was queued may be filed as plain Pods.
        if key.kind == OwnerKind::StatefulSet
            && self.owners.get(&key).is_some_and(|old| old.wants_queue() != wants_queue)
        {
            self.enqueue_owners(|pod| {
                pod.namespace == key.key.namespace && pod.name.starts_with(&*key.key.name)
            });
        }
        if let Some(OwnerRecord::Job(job)) = &mut record {
            job.follow(self.job_named(&key), self.now);
        }
        if self.config.extensions.spark {
            self.spark.drivers.set_owner(&key, record.as_ref());
        }
        let prebuilt = record.as_ref().and_then(OwnerRecord::prebuilt);
        let links = self.links(&key);
        let old = match record {
            Some(record) => self.owners.insert(key.clone(), record),
            None => self.owners.swap_remove(&key),
        };
        self.abridge_job(&key);
        let old_prebuilt = old.as_ref().and_then(OwnerRecord::prebuilt);
        self.owners_by_prebuilt.update(&key, old_prebuilt, prebuilt);
        self.follow_ancestry(&key, links);
        let gone =
            old.as_ref().map(|old| &old.object().uid).filter(|&old| uid.as_ref() != Some(old));
        // Most changes of such a job are counts in its status, which concern none of its many groups.
        let old_job = old.as_ref().and_then(OwnerRecord::as_job);
        if old_job.and_then(read_by_groups) != self.job_named(&key).and_then(read_by_groups) {
            self.enqueue_groups(&key, gone);
        }
        if let (Some(OwnerRecord::StatefulSet(old)), Some(OwnerRecord::StatefulSet(new))) =
            (&old, self.owner(&key))
            && new.is_as(old)
            && self.pods.are_many(&key)
        {
            return self.enqueue_owner_debounced(key);
        }
        self.enqueue_owner(key, gone);
    }

    pub(super) fn enqueue_groups(&mut self, job: &OwnerKey, gone: Option<&Name>) {
        for group in self.groups_of(job) {
            self.file_again(self.pods.of(&group).map(|pod| pod.object().key.clone()).collect());
            self.enqueue_owner(group, gone);
        }
    }

    /// The group of a job that a manager cluster has made this Workload for.
    pub(super) fn group_awaiting(&self, workload: &ObjectMeta) -> Option<OwnerKey> {
        label(workload, keys::MULTI_KUEUE_ORIGIN)?;
        let index = annotation(workload, keys::GROUP_INDEX)?.parse().ok()?;
        let key = key_of(workload).sibling(annotation(workload, keys::JOB_OWNER_NAME)?);
        let kind = OwnerKind::Job(self.config.queued().find(|it| it.has_groups())?.api);
        Some(OwnerKey { kind, key }.group(index))
    }

    /// The groups that a job wants, or that still have pods or Workloads.
    fn groups_of(&self, key: &OwnerKey) -> BTreeSet<OwnerKey> {
        if !key.kind.is_custom_job() {
            return BTreeSet::new();
        }
        let wanted = self
            .job_named(key)
            .filter(|job| job.submission.wants_queue)
            .map_or(0, |job| job.view.groups());
        let present = self.pods.groups.get(key).chain(self.groups_with_workloads(key));
        (0..wanted).map(|index| key.group(index)).chain(present.cloned()).collect()
    }
}

fn read_by_groups(job: &Job) -> Option<impl PartialEq + '_> {
    let Submission {
        object,
        generation,
        is_deleting,
        wants_queue,
        queue_name,
        priority_class,
        gates,
        ..
    } = &job.submission;
    let submitted =
        (&object.uid, generation, is_deleting, wants_queue, queue_name, priority_class, gates);
    let (limit, stop) = (job.submission.max_execution_seconds, job.submission.stop);
    job.has_groups().then(|| (submitted, limit, stop, job.view.groups()))
}
