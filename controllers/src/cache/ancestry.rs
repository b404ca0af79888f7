//! Jobs that other jobs control, such as those of a JobSet. A child has no Workload: its pods are filed
//! under its highest queued ancestor, and charged there. Each link is checked by UID.

use std::collections::BTreeSet;
use std::iter::successors;

use sluice_engine::Name;

use super::Cache;
use crate::kinds::registry::MAX_DEPTH;
use crate::kinds::{Job, Phase, Pod};
use crate::model::{OwnerKey, Task};

impl Cache {
    /// The highest job above `job` that is queued, with its UID.
    pub(crate) fn queued_ancestor<'a>(&'a self, job: &'a Job) -> Option<&'a (OwnerKey, Name)> {
        let parent =
            |child: &'a Job| child.parent.as_deref().and_then(|link| Some((link, self.job(link)?)));
        let ancestors = successors(parent(job), |(_, job)| parent(job)).take(MAX_DEPTH);
        ancestors.filter(|(_, job)| job.submission.wants_queue).last().map(|(link, _)| link)
    }

    pub(crate) fn job(&self, (key, uid): &(OwnerKey, Name)) -> Option<&Job> {
        self.owners.get(key)?.as_job().filter(|job| job.submission.object.uid == *uid)
    }

    /// The jobs that are not suspended, and that run on this one's quota.
    pub(crate) fn running_descendants<'a>(
        &'a self,
        key: &'a OwnerKey,
    ) -> impl Iterator<Item = &'a Job> {
        let jobs =
            self.descendants(key).into_iter().filter_map(|it| self.owners.get(&it)?.as_job());
        jobs.filter(move |job| {
            job.phase == Phase::Running && self.queued_ancestor(job).is_some_and(|it| it.0 == *key)
        })
    }

    /// Sets the pod's owner to the one that pays for it now.
    pub(super) fn file_under_ancestor(&self, pod: &mut Pod) {
        if !pod.owner.kind.is_job() {
            return;
        }
        let maker =
            pod.maker.take().map_or_else(|| (pod.owner.clone(), pod.owner_uid.clone()), |it| *it);
        let ancestor = self.job(&maker).and_then(|job| self.queued_ancestor(job));
        (pod.owner, pod.owner_uid) = ancestor.unwrap_or(&maker).clone();
        pod.maker = ancestor.map(|_| Box::new(maker));
    }

    /// To be called when a job has changed that has a parent or children, or had. `old_ancestor` paid for it before.
    pub(super) fn follow_ancestry(
        &mut self,
        key: &OwnerKey,
        old_ancestor: Option<OwnerKey>,
        is_relinked: bool,
    ) {
        let new_ancestor = self
            .owners
            .get(key)
            .and_then(|it| self.queued_ancestor(it.as_job()?))
            .map(|it| it.0.clone());
        // An ancestor has not stopped while a child of it runs.
        for ancestor in old_ancestor.iter().chain(&new_ancestor) {
            self.enqueue_owner(ancestor.clone(), None);
        }
        if !is_relinked {
            return;
        }
        for owner in self.descendants(key).into_iter().chain(old_ancestor).chain([key.clone()]) {
            let keys: Vec<_> = self.pods.of(&owner).map(|pod| pod.object().key.clone()).collect();
            for key in keys {
                let Some(mut pod) = self.pods.remove(&key) else { continue };
                self.file_under_ancestor(&mut pod);
                if pod.owner != owner {
                    self.enqueue_owner(pod.owner.clone(), None);
                }
                self.pods.insert(key, pod);
            }
            self.review_history(&owner);
            self.invalidate_charges(&owner);
            self.work_queue.add(Task::Owner(owner));
        }
    }

    fn descendants(&self, key: &OwnerKey) -> BTreeSet<OwnerKey> {
        let (mut found, mut next) = (BTreeSet::new(), Vec::from_iter(self.children.get(key)));
        while let Some(child) = next.pop() {
            if found.insert(child.clone()) {
                next.extend(self.children.get(child));
            }
        }
        found
    }
}
