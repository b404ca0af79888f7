//! What the cache learns from its own writes, before or without any watch event.

use k8s_openapi::api::core::v1::Event;
use sluice_engine::{Name, ObjectKey};

use super::Cache;
use crate::kinds::OwnerRecord;
use crate::model::object::{Kind, ObjectRef};
use crate::model::{Body, OwnerKey, OwnerKind, Purpose, Task, Write};

impl Cache {
    /// To be called as a write is sent, since some count from then on.
    pub fn record_sent(&mut self, write: &Write) {
        if let Some(pod) = write.place.as_ref().and_then(|_| self.pods.get_mut(&write.target.key))
            && pod.object().version == write.target.version
        {
            pod.sent_to.clone_from(&write.place);
        }
        self.provisioning.count_replacement(write);
        match write.purpose {
            Purpose::Start => self.set_starting(&write.target, true),
            Purpose::Shrink { pod_set, count }
                if let Some(details) = self.workloads.get_mut(&write.target.key) =>
            {
                details.shrinking_to = Some((pod_set, count));
            }
            _ => {}
        }
    }

    /// Takes in that the write's target, by UID, does not exist.
    pub fn record_gone(&mut self, write: &Write) {
        let owner = self.config.owner_key(&write.target);
        if let Some(owner) = owner.filter(|_| write.purpose == Purpose::ConfirmGone) {
            self.enqueue_groups(&owner, Some(&write.target.uid));
            self.enqueue_owner(owner, Some(&write.target.uid));
        }
    }

    /// Takes in the answer to a read: an owner's Events, a Spark driver's ConfigMap, or what was abridged.
    pub fn record_read(&mut self, read: &Write, body: Option<Body>) {
        if read.target.kind == Kind::of::<Event>() {
            self.record_refusals(&read.subject, body);
        } else if read.target.kind == OwnerKind::Pod.api() {
            body.and_then(|it| self.record_read_pod(&read.target.key, &it));
        } else if let Some(job) = self.config.owner_key(&read.target) {
            body.and_then(|it| self.record_read_job(job, &it));
        } else if let Some(driver) = self.spark.learn(&read.subject, &read.target, body) {
            self.work_queue.add(Task::Owner(driver));
        }
    }

    /// Takes in that no attempt at a write was stored, or will be. Returns whether that frees quota.
    pub fn record_unstored(&mut self, write: &Write, why: &str) -> bool {
        let ObjectRef { key, version, .. } = &write.target;
        match write.purpose {
            Purpose::Reserve => return self.engine.admission_refused(key, version, why, self.now),
            Purpose::Release => self.engine.release_refused(key, version, why, self.now),
            Purpose::Start => self.set_starting(&write.target, false),
            _ => {}
        }
        false
    }

    pub fn record_refused_status(&mut self, workload: &ObjectKey) {
        if let Some(details) = self.workloads.get_mut(workload).filter(|it| !it.is_status_refused) {
            details.is_status_refused = true;
            self.enqueue_workload(workload.clone());
        }
    }

    /// Gives up the start of a Workload's owner. Returns whether it had quota.
    pub fn record_refused_start(&mut self, workload: &ObjectKey, why: &str) -> bool {
        self.engine.start_refused(workload, why, self.now)
    }

    /// Admits nothing in a namespace whose writes fail. See [`sluice_engine::Engine::defer_namespace`].
    pub fn defer_namespace(
        &mut self,
        namespace: &Name,
        message: String,
        may_be_stored: &dyn Fn(&ObjectKey) -> bool,
    ) {
        self.engine.defer_namespace(namespace, message, may_be_stored);
    }

    pub fn resume_namespace(&mut self, namespace: &str) {
        self.engine.resume_namespace(namespace);
    }

    fn set_starting(&mut self, target: &ObjectRef, is_starting: bool) {
        let ObjectRef { kind, key, version, .. } = target;
        let job = OwnerKey { kind: OwnerKind::Job(kind), key: key.clone() };
        if let Some(OwnerRecord::Job(job)) = self.owners.get_mut(&job) {
            job.set_starting(version, is_starting);
        } else if let Some(pod) = self.pods.get_mut(key).filter(|_| *kind == OwnerKind::Pod.api()) {
            pod.set_starting(version, is_starting);
            let owner = pod.owner.clone();
            self.invalidate_charges(&owner);
        }
    }
}
