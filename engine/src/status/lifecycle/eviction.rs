//! Eviction in three steps: mark the Workload, release its quota once its owner has stopped, and
//! requeue it.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::{StopPolicy, WorkloadSchedulingStatsEviction, keys};

use super::deactivation::DEACTIVATED;
use super::stop_policy::{CLUSTER_QUEUE_STOPPED, LOCAL_QUEUE_STOPPED};
use super::{Draft, Event, OwnerReport, Urgency};
use crate::capacity::PODS_TOO_LARGE;
use crate::model::{ADMISSION_CHECK, DEACTIVATED_DUE_TO, PODS_READY_TIMEOUT, after, whole_seconds};

pub(super) const NODE_FAILURES: &str = "NodeFailures";
/// A displaced Pod's Workload is expected to end with the Pod, and so is not requeued. A Pod that is
/// still there after this long still had its scheduling gate, and would otherwise wait for ever.
const POD_PAUSE: Duration = Duration::from_secs(10);

impl Draft<'_> {
    pub(super) fn evict_if_preempted(&mut self) {
        let Some(preemption) = &self.entry.preemption else { return };
        self.evict(keys::PREEMPTED, "", &preemption.message);
        self.set(keys::PREEMPTED, true, preemption.reason.into(), &preemption.message);
        self.events.push(Event::normal(keys::PREEMPTED, &preemption.message));
        let why = preemption.reason.explanation();
        let message = format!("Preempted workload {} due to {why}", self.record.key);
        self.preemptor_event =
            Some((preemption.preemptor.clone(), Event::normal("PreemptedWorkload", message)));
    }

    pub(super) fn evict(&mut self, reason: &str, cause: &str, message: &str) {
        let full_reason = match reason {
            DEACTIVATED if !cause.is_empty() => &format!("{DEACTIVATED_DUE_TO}{cause}"),
            _ => reason,
        };
        self.set(keys::EVICTED, true, full_reason, message);
        self.reset_checks();
        self.status.cluster_name = None;
        self.status.nominated_cluster_names.clear();
        self.status.unhealthy_nodes.clear();
        let evictions = &mut self.status.scheduling_stats.get_or_insert_default().evictions;
        match evictions.iter_mut().find(|it| it.reason == reason && it.underlying_cause == cause) {
            Some(past) => past.count = past.count.saturating_add(1),
            None => evictions.push(WorkloadSchedulingStatsEviction {
                reason: reason.to_owned(),
                underlying_cause: cause.to_owned(),
                count: 1,
            }),
        }
        if self.status.admission.is_some() {
            self.events.push(Event::normal(format!("EvictedDueTo{full_reason}"), message));
        }
        self.raise_urgency(Urgency::Urgent);
    }

    /// Waits for the eviction to be stored: until that is seen, a start of the owner can still be decided.
    pub(super) fn release_if_stopped(&mut self, owner: &OwnerReport) {
        let stored = self.record.true_condition(keys::EVICTED);
        let Some(evicted) = stored.and(self.true_condition(keys::EVICTED)).cloned() else { return };
        if owner.stopped && self.record.reservation().is_some() && self.status.admission.is_some() {
            self.unreserve("Pending", &evicted.message);
            let was_displaced = matches!(evicted.reason.as_str(), keys::PREEMPTED | NODE_FAILURES);
            let pauses = was_displaced
                && self.record.is_of_one_pod
                && self.catalog.settings.features.skips_reassignment_of_pods;
            if pauses {
                self.status.requeue_state.get_or_insert_default().requeue_at =
                    Some(Time(after(whole_seconds(self.view.now), POD_PAUSE)));
            }
            let returns_at_once = (was_displaced && !pauses) || evicted.reason == PODS_TOO_LARGE;
            self.set(keys::REQUEUED, returns_at_once, &evicted.reason, &evicted.message);
        }
    }

    /// Requeues a released Workload, once what it was evicted for is over.
    pub(super) fn requeue(&mut self) {
        let Some(held) = self.false_condition(keys::REQUEUED) else { return };
        let local = self.catalog.local_queues[self.entry.local_queue].config;
        let queue = local.map(|local| &self.catalog.queues[local.queue]);
        let is_open = |policy| policy == Some(StopPolicy::None);
        let has_waited = self.record.requeue_at().is_none_or(|due| due <= self.view.now);
        let (reason, message) = match held.reason.as_str() {
            PODS_READY_TIMEOUT | ADMISSION_CHECK | keys::PREEMPTED | NODE_FAILURES
                if has_waited =>
            {
                self.status.requeue_state.iter_mut().for_each(|state| state.requeue_at = None);
                self.status.requeue_state.take_if(|state| state.count.is_none());
                ("BackoffFinished", "The workload backoff was finished")
            }
            CLUSTER_QUEUE_STOPPED if is_open(queue.and_then(|it| Some(it.spec()?.stop_policy))) => {
                ("ClusterQueueRestarted", "The ClusterQueue was restarted after being stopped")
            }
            LOCAL_QUEUE_STOPPED if is_open(local.map(|config| config.stop_policy)) => {
                ("LocalQueueRestarted", "The LocalQueue was restarted after being stopped")
            }
            "Inadmissible" if queue.is_some_and(|queue| queue.active().is_some()) => {
                ("ClusterQueueRestarted", "The ClusterQueue is active again")
            }
            reason if reason.starts_with(DEACTIVATED) => {
                ("Reactivated", "The workload was reactivated")
            }
            _ => return,
        };
        self.set(keys::REQUEUED, true, reason, message);
        self.raise_urgency(Urgency::Urgent);
    }
}
