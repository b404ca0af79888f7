//! Owners whose start did not take effect.

use super::{OwnerRecord, Phase, find};
use crate::cache::{Cache, WorkloadView};
use crate::model::object::ObjectRef;
use crate::model::{OwnerKey, OwnerKind};

/// Takes back [`expect_start`](super::expect_start), once it is known that no attempt was stored.
pub fn forget_start(cache: &mut Cache, target: &ObjectRef) {
    let job = OwnerKey { kind: OwnerKind::Job, key: target.key.clone() };
    if target.kind == OwnerKind::Pod.api() {
        if let Some(pod) = cache.pods.get_mut(&target.key) {
            pod.forget_start(&target.version);
            let owner = pod.owner.clone();
            cache.invalidate_charges(&owner);
        }
    } else if let Some(OwnerRecord::Job(job)) = cache.owners.get_mut(&job) {
        job.forget_start(&target.version);
    }
}

/// The owner's admitted Workload, if nothing of the owner runs or may be starting.
pub fn unstarted<'a>(cache: &'a Cache, key: &'a OwnerKey) -> Option<WorkloadView<'a>> {
    // An elastic Job is resumed first, and its gates still hold every pod then.
    let is_elastic =
        matches!(cache.owners.get(key), Some(OwnerRecord::Job(job)) if job.is_elastic());
    find(cache, key).filter(|owner| owner.phase() == Phase::Suspended || is_elastic)?;
    let admitted =
        cache.workloads_of(key).find(|it| cache.engine.admission(&it.record.key).is_some());
    admitted.filter(|&workload| !cache.has_live_pods(workload))
}
