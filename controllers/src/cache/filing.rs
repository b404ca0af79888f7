//! Which owner a pod is filed under, where the pod alone does not tell.

use sluice_crds::keys;
use sluice_engine::ObjectKey;

use super::Cache;
use crate::kinds::Pod;
use crate::kinds::pod::Filing;
use crate::model::{OwnerId, OwnerKind};

impl Cache {
    /// Sets the pod's owner to the one that pays for it now. Returns false for a pod that nothing queued has made.
    pub(super) fn file(&self, pod: &mut Pod) -> bool {
        if pod.filing == Filing::Name {
            // A pod that ran before the job was created is from another job of that name.
            let job = self.job_named(&pod.owner.split().0).map(|job| &job.submission);
            let job =
                job.filter(|job| pod.overlay.is_gated() || job.created <= pod.submission.created);
            pod.owner_uid = job.map_or(pod.owner_uid.clone(), |job| job.object.uid.clone());
            return true;
        }
        let own = || OwnerId { key: pod.owner.clone(), uid: pod.owner_uid.clone() };
        let maker = pod.maker.take().map_or_else(own, |it| *it);
        let job = self.job(&maker);
        let ancestor = job.and_then(|job| self.queued_ancestor(job)).cloned();
        let is_outside_queues = match maker.key.kind {
            OwnerKind::Job(_) => {
                ancestor.is_none() && job.is_some_and(|job| !job.submission.wants_queue)
            }
            _ => pod
                .overlay
                .label(keys::MANAGED)
                .or(pod.overlay.annotation(keys::SUSPENDING_PARENT))
                .is_none(),
        };
        let marks = is_outside_queues.then(|| pod.first_slice()).flatten();
        pod.filing = if marks.is_some() { Filing::Marks } else { Filing::Reference };
        let payer = ancestor.or_else(|| self.custom_job_of(&marks?)).filter(|it| *it != maker);
        let may_be_paid_for = job.is_none_or(|job| {
            job.child.is_some() || (job.custom.is_some() && job.submission.wants_queue)
        });
        let is_kept = !maker.key.kind.is_job() || pod.ran_by_admission() || may_be_paid_for;
        OwnerId { key: pod.owner, uid: pod.owner_uid } =
            payer.clone().unwrap_or_else(|| maker.clone());
        pod.maker = payer.map(|_| Box::new(maker));
        is_kept
    }

    /// To be called when something has changed that [`Self::file`] reads for these pods.
    pub(super) fn file_again(&mut self, pods: Vec<ObjectKey>) {
        for key in pods {
            let Some(mut pod) = self.pods.remove(&key) else { continue };
            let (owner, uid) = (pod.owner.clone(), pod.owner_uid.clone());
            let is_kept = self.file(&mut pod);
            let moved = (!is_kept || pod.owner != owner || pod.owner_uid != uid)
                .then(|| [owner, pod.owner.clone()]);
            if is_kept {
                self.pods.insert(key, pod);
            }
            for owner in moved.into_iter().flatten() {
                self.review_history(&owner);
                self.enqueue_owner(owner, None);
            }
        }
    }

    /// Such a job may make its pods through objects of any kind.
    fn custom_job_of(&self, first_slice: &ObjectKey) -> Option<OwnerId> {
        let link = self.slices_of(first_slice).find_map(|it| it.details.link())?;
        link.owner
            .kind
            .is_custom_job()
            .then(|| OwnerId { key: link.owner.clone(), uid: link.uid.clone() })
    }
}
