//! What the cache leaves out of an object, and reads again in the rare case that it is needed.
//!
//! An answer is used only if it is the version that the watch has last shown. Any other is one that the watch is
//! about to show, or has gone past.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_crds::keys;
use sluice_engine::{Name, ObjectKey};

use super::Cache;
use crate::kinds::{Job, JobObject, OwnerRecord, Pod, PodObject};
use crate::model::object::ObjectRef;
use crate::model::{Body, OwnerKey, OwnerKind, Task, decode};

#[derive(Default)]
pub(super) struct Abridged {
    is_on: bool,
    /// The version of each pod of a StatefulSet that is in no queue.
    pods: BTreeMap<ObjectKey, Name>,
}

impl Cache {
    /// For a caller that carries out the reads that the reconcilers ask for. To be called before anything is set.
    pub fn abridge(&mut self) {
        self.abridged.is_on = true;
    }

    /// A job's templates are needed only to make its Workload. Until the lists end, it is taken to have one.
    pub(super) fn abridge_job(&mut self, key: &OwnerKey) {
        let Some(job) = self.job_named(key).filter(|_| self.abridged.is_on) else { return };
        let has_workload =
            || self.workloads_of(key).any(|it| it.is_owned_by(&job.submission.object.uid));
        if (!self.is_listed || job.child.is_some() || has_workload())
            && let Some(OwnerRecord::Job(job)) = self.owners.get_mut(key)
        {
            for pod_set in &mut job.pod_sets {
                *pod_set = pod_set.abridged().map_or_else(|| pod_set.clone(), Arc::new);
            }
        }
    }

    /// Returns the pod, unless only its version is to be kept. Its set would replace it if that were queued.
    pub(super) fn abridge_pod(&mut self, key: &ObjectKey, pod: Option<Pod>) -> Option<Pod> {
        self.abridged.pods.remove(key);
        let pod = pod?;
        let is_idle = self.abridged.is_on
            && pod.owner.kind == OwnerKind::StatefulSet
            && is_named_after(key, &pod.owner.key)
            && !self.needs_pods_of(&pod.owner)
            && !(pod.ran_by_admission() || pod.overlay.is_gated() || pod.pod_set.is_some())
            && !pod.finalizers.iter().any(|it| it == keys::MANAGED);
        if is_idle {
            self.abridged.pods.insert(key.clone(), pod.object().version.clone());
        }
        (!is_idle).then_some(pod)
    }

    /// The pods to read before anything is done for the owner.
    pub(crate) fn unread_pods(&self, owner: &OwnerKey) -> impl Iterator<Item = ObjectRef> {
        let is_needed = owner.kind == OwnerKind::StatefulSet && self.needs_pods_of(owner);
        let [first, last] = ["0", ":"]
            .map(|bound| move || owner.key.sibling(&format!("{}-{bound}", owner.key.name)));
        let all =
            is_needed.then(|| self.abridged.pods.range(first()..last())).into_iter().flatten();
        all.filter(|(pod, _)| is_named_after(pod, &owner.key)).map(|(pod, version)| ObjectRef {
            version: version.clone(),
            ..ObjectRef::by_name(OwnerKind::Pod.api(), pod.clone())
        })
    }

    pub(super) fn set_that_waits_for(&self, pod: &ObjectKey) -> Option<OwnerKey> {
        self.abridged.pods.get(pod)?;
        let set = OwnerKey {
            kind: OwnerKind::StatefulSet,
            key: pod.sibling(pod.name.rsplit_once('-')?.0),
        };
        self.needs_pods_of(&set).then_some(set)
    }

    pub(super) fn record_read_pod(&mut self, key: &ObjectKey, Body(text): &Body) -> Option<()> {
        let pod: PodObject = decode::object(text).ok()?;
        (pod.version()? == &**self.abridged.pods.get(key)?)
            .then(|| self.set_pod(key.clone(), Some(pod)))
    }

    pub(super) fn record_read_job(&mut self, key: OwnerKey, Body(text): &Body) -> Option<()> {
        let kind = self.config.queued_kind(key.kind.api())?;
        let whole = self.new_job(kind, JobObject::decode(kind, text).ok()?)?;
        let Job { submission, pod_sets, .. } = whole;
        let OwnerRecord::Job(job) = self.owners.get_mut(&key)? else { return None };
        (job.submission.object == submission.object).then(|| job.pod_sets = pod_sets)?;
        self.enqueue_groups(&key, None);
        self.work_queue.add(Task::Owner(key));
        Some(())
    }

    fn needs_pods_of(&self, set: &OwnerKey) -> bool {
        self.owner(set).is_some_and(OwnerRecord::wants_queue)
            || self.workloads_of(set).next().is_some()
    }
}

fn is_named_after(pod: &ObjectKey, set: &ObjectKey) -> bool {
    let is_ordinal = |it: &str| !it.is_empty() && it.bytes().all(|it| it.is_ascii_digit());
    pod.name
        .rsplit_once('-')
        .is_some_and(|(name, ordinal)| *name == *set.name && is_ordinal(ordinal))
}
