//! The members that have failed or been deleted, and are kept for their creator to see and replace.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use sluice_crds::keys;

use super::Group;
use super::members::Member;
use crate::cache::WorkloadView;
use crate::kinds::pod::State;
use crate::reconcile::owners::Pod;

/// A deletion must end even if no replacement comes. Somebody waits for a member that they deleted,
/// and nobody for one that was preempted.
const RETENTION: SignedDuration = SignedDuration::from_secs(10);
const RETENTION_IF_PREEMPTED: SignedDuration = SignedDuration::from_hours(1);

impl Pod {
    /// The times at which a deleted member may be due to lose its finalizer.
    pub(crate) fn retention_ends(&self) -> impl Iterator<Item = Timestamp> {
        let retentions =
            [Some(RETENTION), self.is_termination_target.then_some(RETENTION_IF_PREEMPTED)];
        retentions.into_iter().flatten().filter_map(|retention| self.retention_end(retention))
    }

    fn retention_end(&self, retention: SignedDuration) -> Option<Timestamp> {
        self.membership.as_ref()?.deleted?.checked_add(retention).ok()
    }
}

impl<'a> Group<'a> {
    /// The UIDs of the members that keep their finalizer: in each role, the newest, one for each empty place.
    pub(super) fn unreplaced(&self, workload: WorkloadView<'_>) -> HashSet<&'a str> {
        let eviction = self.cache.engine().eviction(&workload.record.key);
        let was_preempted = eviction.is_some_and(|(reason, _)| reason == keys::PREEMPTED);
        let mut lapsed: Vec<_> =
            self.members.iter().filter(|it| self.may_be_retained(it, was_preempted)).collect();
        lapsed.sort_by_key(|member| Reverse(member.pod.submission.created));
        let mut empty: Vec<_> = (self.roles.iter())
            .map(|role| role.count.saturating_sub(role.succeeded).saturating_sub(role.alive()))
            .collect();
        let mut kept = HashSet::new();
        for member in lapsed {
            let role = member.place_in(workload).ok();
            if let Some(places) = role.and_then(|it| empty.get_mut(it)).filter(|it| **it > 0) {
                *places -= 1;
                kept.insert(&*member.pod.object().uid);
            }
        }
        kept
    }

    fn may_be_retained(&self, member: &Member<'_>, was_preempted: bool) -> bool {
        let pod = member.pod;
        if !pod.is_deleting() {
            return pod.state == State::Failed;
        }
        // The replacement of a serving member, or of one that a controller makes, may need its name.
        let awaits_its_creator = !member.membership.is_serving
            && pod.recreated_by.is_none()
            && self.submission.prebuilt.is_none()
            && pod.state != State::Gated
            && !member.has_succeeded();
        let is_preempted = was_preempted && pod.is_termination_target;
        let retention = if is_preempted { RETENTION_IF_PREEMPTED } else { RETENTION };
        awaits_its_creator && pod.retention_end(retention).is_some_and(|end| self.cache.now() < end)
    }
}
