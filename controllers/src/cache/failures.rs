//! Keeps each owner's history of failures as its pods come and go.

use jiff::Timestamp;
use sluice_crds::keys;

use super::Cache;
use crate::failures::{FailureHistory, PodHealth, stored_count};
use crate::kinds::Pod;
use crate::model::OwnerKey;

impl Cache {
    pub(crate) fn history(&self, owner: &OwnerKey, uid: &str) -> Option<&FailureHistory> {
        self.pods.histories.get(owner).filter(|history| *history.owner == *uid)
    }

    /// Counts what is new in `pod`, and sets a time to look again if that may settle something.
    pub(super) fn follow_health(&mut self, pod: &mut Pod, before: &PodHealth) {
        // What the first list shows happened at some unknown time, and may be counted already.
        let is_live = self.is_listed;
        let seen = is_live.then_some(self.now);
        let (now, new_failures) = (seen.unwrap_or(Timestamp::MIN), pod.health.follow(before, seen));
        let is_newly_healthy = pod.health.healthy_since() > before.healthy_since();
        if new_failures == 0 && !is_newly_healthy {
            return;
        }
        let stored = self.stored_failures(&pod.owner).map(|(count, _)| count).max();
        let mut history =
            self.pods.histories.remove(&pod.owner).filter(|it| it.owner == pod.owner_uid);
        if new_failures > 0 {
            history = history
                .or_else(|| FailureHistory::new(pod.owner_uid.clone(), pod.object(), &pod.health));
            if let Some(history) = &mut history {
                history.resume(stored.filter(|_| is_live).unwrap_or(0));
                history.add(pod.object(), &pod.health, new_failures, now);
            }
        }
        let since = pod.health.healthy_since().unwrap_or(now);
        let due = FailureHistory::recovery_wait_end(history.as_ref(), since);
        // While the lists arrive, a stored failure may be still to come.
        if (!is_live || history.is_some() || stored.is_some()) && due > self.now {
            self.pods.wake_at(due, &pod.owner);
        }
        self.pods.histories.extend(history.map(|history| (pod.owner.clone(), history)));
    }

    /// To be called when one of the owner's Workloads has changed, or a pod has gone.
    pub(super) fn review_history(&mut self, owner: &OwnerKey) {
        if !self.pods.histories.contains_key(owner) {
            return;
        }
        let recovery = self.stored_failures(owner).filter(|(_, is_failing)| !is_failing).max();
        if self.pods.of(owner).next().is_none() && self.workloads_of(owner).next().is_none() {
            self.pods.histories.remove(owner);
        } else if let Some((count, _)) = recovery
            && let Some(history) = self.pods.histories.get_mut(owner)
        {
            history.close(count);
        }
    }

    /// The count and the status of each `PodsFailing` that the owner has.
    fn stored_failures(&self, owner: &OwnerKey) -> impl Iterator<Item = (u32, bool)> {
        self.workloads_of(owner)
            .filter(|it| it.details.link().is_some_and(|link| !link.is_gone))
            .filter_map(|workload| workload.record.condition(keys::PODS_FAILING))
            .map(|it| (stored_count(it), it.status == "True"))
    }
}
