//! What a Workload's status should be, given what is stored, what was decided and what its owner
//! reports. All that is due goes into one write.

mod checks;
mod deactivation;
mod draft;
mod eviction;
mod external_conditions;
mod handover;
mod on_hold;
mod pods_ready;
mod real_size;
mod reclaim;
mod reserving;
mod retention;
mod stop_policy;
mod waiting;

use jiff::Timestamp;
use sluice_crds::{ReclaimablePod, StopPolicy, WorkloadStatus, keys};

use self::draft::Draft;
pub(crate) use self::eviction::queued_since;
pub use self::pods_ready::UnreadyPods;
use crate::capacity::real_pods::PODS_TOO_LARGE;
use crate::capacity::reservation::ReservationPhase;
use crate::model::ids::QueueId;
use crate::model::settings::Settings;
use crate::queueing::entry::Entry;
use crate::{AddedRequests, Engine, ObjectKey, WorkloadRecord};

/// The reason of `Finished` on a Workload whose pods now run under a slice.
pub const SLICE_REPLACED: &str = "WorkloadSliceReplaced";

/// What the job behind a Workload is doing. A Workload with no known owner reports the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnerReport {
    pub outcome: Option<Outcome>,
    /// The job has no pods, and will make none until it is started again.
    pub stopped: bool,
    /// For a kind that can be scaled to zero: whether its Workload is to stay out of the pending queue.
    pub on_hold: Option<bool>,
    pub pods_ready: Option<bool>,
    /// Set while the job is not ready, and has a pod that is missing, unschedulable or failing.
    pub trouble: Option<UnreadyPods>,
    /// For a pod group: whether members must be replaced before it can run whole.
    pub lacks_pods: Option<bool>,
    /// Pod sets that are not listed keep what their status says.
    pub reclaimable: Vec<ReclaimablePod>,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone, Debug)]
pub struct WorkloadUpdate {
    pub change: WorkloadChange,
    pub urgency: Urgency,
    /// To be published once the change is stored.
    pub events: Vec<Event>,
    /// An Event to publish, once the change is stored, on the Workload that preempted this one.
    pub preemptor_event: Option<(ObjectKey, Event)>,
}

#[derive(Clone, Debug)]
pub enum WorkloadChange {
    /// Replace the status.
    Status(Box<WorkloadStatus>),
    /// Set `spec.active` to false.
    Deactivate,
    /// Set the annotation `sluice.dev/added-requests`, or remove it if this is empty.
    AddRequests(AddedRequests),
    Delete,
    /// Delete the job that the Workload stands for, if there is one.
    DeleteOwner,
}

/// The order in which writes are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// Admit, evict, start and stop.
    Urgent,
    /// Create and finish.
    Normal,
    /// Waiting messages and queue status.
    Background,
}

/// The content of a Kubernetes Event.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { is_warning: false, reason: reason.into(), message: message.into() }
    }

    pub fn warning(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { is_warning: true, ..Self::normal(reason, message) }
    }
}

impl Engine {
    /// The reason and message of an eviction that is under way. It may not be stored yet.
    pub fn eviction(&self, key: &ObjectKey) -> Option<(&str, &str)> {
        let entry @ Entry { record, preemption, .. } = self.entry(key)?;
        if let Some(preemption) = preemption {
            return Some((keys::PREEMPTED, &preemption.message));
        }
        let stored = record
            .true_condition(keys::EVICTED)
            .map(|evicted| (evicted.reason.as_str(), evicted.message.as_str()));
        let deactivated = record
            .true_condition(keys::DEACTIVATION_TARGET)
            .map_or(deactivation::MESSAGE, |target| &target.message);
        let too_large = entry.too_large().map(|it| (PODS_TOO_LARGE, it.message.as_str()));
        stored
            .or(too_large)
            .or((!record.active).then_some((deactivation::DEACTIVATED, deactivated)))
    }

    /// Whether an admitted Workload's next write will end its admission, so that a start would be in vain.
    pub fn is_eviction_due(&self, key: &ObjectKey) -> bool {
        let Some((entry, held)) =
            self.entry(key).and_then(|entry| Some((entry, entry.queue_state.reservation()?)))
        else {
            return false;
        };
        let local = self.local_queues[entry.local_queue].config.map(|config| config.stop_policy);
        let cluster = self.queues[held.queue].config.as_ref().map(|config| config.spec.stop_policy);
        [local, cluster].contains(&Some(StopPolicy::HoldAndDrain))
            || entry.record.true_condition(keys::DEACTIVATION_TARGET).is_some()
            || entry.record.failed_check().is_some()
    }

    /// The write that is due, if any. It must be conditional on the Workload's stored version.
    pub fn workload_update(&self, key: &ObjectKey, owner: &OwnerReport) -> Option<WorkloadUpdate> {
        let entry = self.entry(key)?;
        let record = &entry.record;
        let update = |change, urgency| WorkloadUpdate {
            change,
            urgency,
            events: Vec::new(),
            preemptor_event: None,
        };
        let expired = || {
            let (_, deletion) = retention::expiry(record, &self.settings.retention)
                .filter(|(due, _)| *due <= self.now)?;
            Some(update(deletion, Urgency::Normal))
        };
        if record.is_finished() {
            return expired();
        }
        if owner.outcome.is_none()
            && record.active
            && record.true_condition(keys::DEACTIVATION_TARGET).is_some()
        {
            return Some(update(WorkloadChange::Deactivate, Urgency::Urgent));
        }
        if let Some(added) = real_size::unrecorded(entry).filter(|_| owner.outcome.is_none()) {
            return Some(update(WorkloadChange::AddRequests(added.clone()), Urgency::Urgent));
        }
        let mut draft = Draft::new(self, entry);
        draft.advance(owner);
        draft.finish().or_else(expired)
    }
}

/// The times at which a Workload's status may be due to change by itself.
pub(crate) fn deadlines(
    record: &WorkloadRecord,
    settings: &Settings,
    now: Timestamp,
) -> [Option<Timestamp>; 4] {
    [
        record.requeue_at(),
        deactivation::execution_deadline(record),
        settings.pods_ready.and_then(|policy| pods_ready::next_review(record, &policy, now)),
        retention::expiry(record, &settings.retention).map(|(due, _)| due),
    ]
}

impl Draft<'_> {
    fn advance(&mut self, owner: &OwnerReport) {
        if let Some(outcome) = &owner.outcome {
            // A preempted Pod ends by being deleted, and that can be seen before the eviction is stored.
            if self.record.reservation().is_some() {
                self.evict_if_preempted();
            }
            self.set(keys::FINISHED, true, outcome.reason, &outcome.message);
            return self.raise_urgency(Urgency::Normal);
        }
        match self.entry.queue_state.reservation().map(|held| (held.queue, &held.phase)) {
            // The Workload was judged on a status that is out of date. The correction alone is written,
            // and it is judged again.
            Some((_, ReservationPhase::Assumed(_)))
                if self.overstates_reclaimable(&owner.reclaimable)
                    || owner.lacks_pods == Some(true)
                    || owner.on_hold == Some(true) => {}
            Some((queue, ReservationPhase::Assumed(grant))) => {
                self.reserve(queue, grant);
                self.evict_if_preempted();
            }
            Some((_, ReservationPhase::Withdrawn)) => self.withdraw(),
            _ if !self.record.active => self.evict_deactivated(),
            Some((queue, _)) => self.apply_reserved_rules(queue, owner),
            None if self.entry.is_released() => self.retry_release(owner),
            None => self.wait(),
        }
        self.release_if_stopped(owner);
        self.track_hold(owner);
        self.track_replacements(owner.lacks_pods);
        self.track_reclaimable(&owner.reclaimable);
        self.track_readiness(owner.pods_ready);
    }

    /// Applies the rules for a stored reservation, until one of them ends it.
    fn apply_reserved_rules(&mut self, queue: QueueId, owner: &OwnerReport) {
        let rules: [&dyn Fn(&mut Self); 9] = [
            &Self::evict_if_preempted,
            &Self::finish_if_replaced,
            &Self::follow_real_size,
            &|draft| draft.apply_stop_policies(queue),
            &|draft| draft.list_checks(queue),
            &Self::apply_checks,
            &Self::enforce_time_limit,
            &|draft| draft.track_readiness(owner.pods_ready),
            &|draft| draft.enforce_readiness(owner.trouble),
        ];
        for rule in rules {
            let is_ending = [keys::EVICTED, keys::DEACTIVATION_TARGET, keys::FINISHED]
                .iter()
                .any(|kind| self.true_condition(kind).is_some());
            if is_ending || self.status.admission.is_none() {
                return;
            }
            rule(self);
        }
    }

    fn wait(&mut self) {
        self.clear_stale_conditions();
        if let Some(local) = self.engine.local_queues[self.entry.local_queue].config {
            self.list_checks(local.queue);
        }
        self.requeue();
        self.explain_wait();
    }
}
