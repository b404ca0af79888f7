//! Eviction in three steps: mark the Workload, release its quota once its owner has stopped, and
//! requeue it.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::config::RequeuingTimestamp;
use sluice_crds::{StopPolicy, WorkloadSchedulingStatsEviction, keys};

use super::checks::ADMISSION_CHECK;
use super::deactivation::{DEACTIVATED, DEACTIVATED_DUE_TO};
use super::pods_ready::PODS_READY_TIMEOUT;
use super::stop_policy::{CLUSTER_QUEUE_STOPPED, LOCAL_QUEUE_STOPPED};
use super::{Draft, Event, OwnerReport, Urgency};
use crate::WorkloadRecord;
use crate::capacity::real_pods::PODS_TOO_LARGE;
use crate::model::conditions::whole_seconds;
use crate::model::settings::{Settings, after};

const NODE_FAILURES: &str = "NodeFailures";
/// A displaced Pod's Workload is expected to end with the Pod, and so is not requeued. A Pod that is
/// still there after this long still had its scheduling gate, and would otherwise wait for ever.
const POD_PAUSE: Duration = Duration::from_secs(10);

/// The time by which a Workload is ordered. One that was evicted through no fault of its own keeps its position.
pub(crate) fn queued_since(record: &WorkloadRecord, settings: &Settings) -> Timestamp {
    let by_eviction = settings
        .pods_ready
        .is_none_or(|policy| policy.requeuing_strategy.timestamp == RequeuingTimestamp::Eviction);
    let goes_to_back =
        |reason: &str| reason == ADMISSION_CHECK || (reason == PODS_READY_TIMEOUT && by_eviction);
    let evicted =
        record.true_condition(keys::EVICTED).filter(|evicted| goes_to_back(&evicted.reason));
    evicted.map_or(record.created, |evicted| evicted.last_transition_time.0)
}

impl Draft<'_> {
    pub(super) fn evict_if_preempted(&mut self) {
        let Some(preemption) = &self.entry.preemption else {
            return;
        };
        self.evict(keys::PREEMPTED, "", &preemption.message);
        self.set(keys::PREEMPTED, true, preemption.reason.name(), &preemption.message);
        self.events.push(Event::normal(keys::PREEMPTED, &preemption.message));
        let message = format!(
            "Preempted workload {} due to {}",
            self.record.key,
            preemption.reason.explanation()
        );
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
        match evictions
            .iter_mut()
            .find(|past| past.reason == reason && past.underlying_cause == cause)
        {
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
        let Some(evicted) = self
            .record
            .true_condition(keys::EVICTED)
            .and(self.true_condition(keys::EVICTED))
            .cloned()
        else {
            return;
        };
        if owner.stopped && self.record.reservation().is_some() && self.status.admission.is_some() {
            self.unreserve("Pending", &evicted.message);
            let was_displaced = matches!(evicted.reason.as_str(), keys::PREEMPTED | NODE_FAILURES);
            let pauses = was_displaced
                && self.record.is_of_one_pod
                && self.engine.settings.skips_reassignment_of_pods;
            if pauses {
                self.status.requeue_state.get_or_insert_default().requeue_at =
                    Some(Time(after(whole_seconds(self.engine.now), POD_PAUSE)));
            }
            let returns_at_once = (was_displaced && !pauses) || evicted.reason == PODS_TOO_LARGE;
            self.set(keys::REQUEUED, returns_at_once, &evicted.reason, &evicted.message);
        }
    }

    /// Requeues a released Workload, once what it was evicted for is over.
    pub(super) fn requeue(&mut self) {
        let Some(held) = self.false_condition(keys::REQUEUED) else {
            return;
        };
        let local = self.engine.local_queues[self.entry.local_queue].config;
        let cluster = local.and_then(|local| self.engine.queues[local.queue].config.as_ref());
        let has_waited = self.record.requeue_at().is_none_or(|due| due <= self.engine.now);
        let (reason, message) = match held.reason.as_str() {
            PODS_READY_TIMEOUT | ADMISSION_CHECK | keys::PREEMPTED | NODE_FAILURES
                if has_waited =>
            {
                self.status.requeue_state.iter_mut().for_each(|state| state.requeue_at = None);
                self.status.requeue_state.take_if(|state| state.count.is_none());
                ("BackoffFinished", "The workload backoff was finished")
            }
            CLUSTER_QUEUE_STOPPED
                if cluster.is_some_and(|config| config.spec.stop_policy == StopPolicy::None) =>
            {
                ("ClusterQueueRestarted", "The ClusterQueue was restarted after being stopped")
            }
            LOCAL_QUEUE_STOPPED
                if local.is_some_and(|config| config.stop_policy == StopPolicy::None) =>
            {
                ("LocalQueueRestarted", "The LocalQueue was restarted after being stopped")
            }
            "Inadmissible"
                if local
                    .is_some_and(|local| self.engine.queues[local.queue].active().is_some()) =>
            {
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
