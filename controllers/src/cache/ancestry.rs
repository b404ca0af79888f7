//! Jobs that other jobs control, such as those of a JobSet. A child has no Workload: its pods are filed
//! under its highest queued ancestor, and charged there. Each link is checked by UID.

use std::collections::BTreeSet;
use std::iter::successors;

use sluice_engine::Name;

use super::Cache;
use crate::kinds::registry::MAX_DEPTH;
use crate::kinds::{Job, Pod};
use crate::model::{OwnerId, OwnerKey};

/// All of one job that decides where pods are filed.
#[derive(PartialEq)]
pub(super) struct Links {
    uid: Name,
    wants_queue: bool,
    parent: Option<OwnerId>,
    ancestor: Option<OwnerKey>,
}

impl Cache {
    /// The highest job above `job` that is queued. There is none if the chain has no top within reach, as in a
    /// cycle, where each job would otherwise run on the quota of the next.
    pub(crate) fn queued_ancestor<'a>(&'a self, job: &'a Job) -> Option<&'a OwnerId> {
        let parent = |child: &'a Job| child.parent().and_then(|id| Some((id, self.job(id)?)));
        let mut ancestors = successors(parent(job), |(_, job)| parent(job));
        let in_reach = ancestors.by_ref().take(MAX_DEPTH);
        let (highest, _) = in_reach.filter(|(_, job)| job.submission.wants_queue).last()?;
        ancestors.next().is_none().then_some(highest)
    }

    pub(crate) fn job(&self, id: &OwnerId) -> Option<&Job> {
        self.job_named(&id.key).filter(|job| job.submission.object.uid == id.uid)
    }

    pub(super) fn job_named(&self, key: &OwnerKey) -> Option<&Job> {
        self.owners.get(key)?.as_job()
    }

    /// The jobs that run on this one's quota, at any depth. Left out are those that are being deleted, and
    /// their children, which may be what cleans up after them.
    pub(crate) fn children_of(&self, key: &OwnerKey) -> Vec<&Job> {
        let jobs = self.descendants(key).into_iter().filter_map(|it| self.job_named(it));
        let is_paid_for = |job: &&Job| self.queued_ancestor(job).is_some_and(|it| it.key == *key);
        let is_staying = |job: &&Job| {
            let parent = job.parent().and_then(|id| self.job(id));
            !parent.into_iter().chain([*job]).any(|it| it.submission.is_deleting)
        };
        jobs.filter(is_staying).filter(is_paid_for).collect()
    }

    /// `None` unless the job has a parent, children or pods.
    pub(super) fn links(&self, key: &OwnerKey) -> Option<Links> {
        let job = self.job_named(key)?;
        let has_links = job.child.is_some()
            || self.children.contains(key)
            || self.pods.of(key).next().is_some();
        has_links.then(|| Links {
            uid: job.submission.object.uid.clone(),
            wants_queue: job.submission.wants_queue,
            parent: job.parent().cloned(),
            ancestor: self.queued_ancestor(job).map(|it| it.key.clone()),
        })
    }

    /// To be called when a job has changed, with its links from before.
    pub(super) fn follow_ancestry(&mut self, key: &OwnerKey, old: Option<Links>) {
        let new = self.links(key);
        // An ancestor's phase and size depend on its children.
        for ancestor in old.iter().chain(&new).filter_map(|it| it.ancestor.clone()) {
            self.enqueue_owner(ancestor, None);
        }
        if old == new {
            return;
        }
        let [old_parent, new_parent] =
            [&old, &new].map(|it| Some(it.as_ref()?.parent.as_ref()?.key.clone()));
        self.children.update(key, old_parent, new_parent);
        let makers: BTreeSet<_> = self.descendants(key).into_iter().chain([key]).cloned().collect();
        for owner in makers.iter().cloned().chain(old.and_then(|it| it.ancestor)) {
            let may_move =
                |pod: &&Pod| pod.maker.as_ref().is_none_or(|it| makers.contains(&it.key));
            let pods = self.pods.of(&owner).filter(may_move);
            self.file_again(pods.map(|pod| pod.object().key.clone()).collect());
            self.enqueue_owner(owner, None);
        }
    }

    fn descendants(&self, key: &OwnerKey) -> BTreeSet<&OwnerKey> {
        let (mut found, mut next) = (BTreeSet::new(), Vec::from_iter(self.children.get(key)));
        while let Some(child) = next.pop() {
            if found.insert(child) {
                next.extend(self.children.get(child));
            }
        }
        found
    }
}
