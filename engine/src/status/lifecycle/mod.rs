//! What a Workload's status should be, given what is stored, what was decided and what its owner
//! reports. All that is due goes into one write.

mod checks;
mod deactivation;
mod draft;
mod eviction;
mod handover;
mod owner_report;
mod places;
mod pods_ready;
mod real_size;
mod reasons;
mod reserving;
mod stop_policy;
mod waiting;

use sluice_crds::{ReclaimablePod, StopPolicy, WorkloadStatus, keys};

pub use self::checks::UNCOUNTED_RETRY;
use self::draft::Draft;
pub use self::pods_ready::UnreadyPods;
use crate::capacity::{PODS_TOO_LARGE, ReservationPhase};
use crate::catalog::Catalog;
use crate::model::{AddedRequests, ObjectKey, QueueId, SLICE_REPLACED};
use crate::queueing::{Entry, View};

/// What the job behind a Workload is doing. A Workload with no known owner reports the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnerReport {
    pub outcome: Option<Outcome>,
    /// The job has no pods, and will make none until it is started again.
    pub stopped: bool,
    /// For a kind that can be scaled to zero: whether its Workload is to stay out of the pending queue.
    pub on_hold: Option<bool>,
    /// Why, for an owner that has not been scaled to zero.
    pub hold_cause: Option<&'static str>,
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

pub(crate) fn eviction(entry: &Entry) -> Option<(&str, &str)> {
    let Entry { record, preemption, .. } = entry;
    if let Some(preemption) = preemption {
        return Some((keys::PREEMPTED, &preemption.message));
    }
    let stored = record.true_condition(keys::EVICTED).map(|it| (&*it.reason, &*it.message));
    let target = record.true_condition(keys::DEACTIVATION_TARGET);
    let deactivated = target.map_or(deactivation::MESSAGE, |target| &target.message);
    let too_large = entry.too_large().map(|it| (PODS_TOO_LARGE, it.message.as_str()));
    let lost_nodes = entry.revision.as_ref().and_then(|it| it.evicted_at);
    let lost_nodes = lost_nodes.map(|_| (eviction::NODE_FAILURES, places::NO_REPLACEMENT));
    stored
        .or(too_large)
        .or(lost_nodes)
        .or((!record.active).then_some((deactivation::DEACTIVATED, deactivated)))
}

pub(crate) fn is_eviction_due(catalog: &Catalog, entry: &Entry) -> bool {
    let Some(held) = entry.reservation() else { return false };
    catalog.stop_policies(entry.local_queue, held.queue).contains(&Some(StopPolicy::HoldAndDrain))
        || entry.record.is_true(keys::DEACTIVATION_TARGET)
        || entry.record.failed_check().is_some()
}

pub(crate) fn workload_update(
    view: View<'_>,
    entry: &Entry,
    owner: &OwnerReport,
) -> Option<WorkloadUpdate> {
    let record = &entry.record;
    let update = |change, urgency| {
        Some(WorkloadUpdate { change, urgency, events: Vec::new(), preemptor_event: None })
    };
    let expired = || {
        record.retention_deadline(&view.catalog.settings).filter(|due| *due <= view.now)?;
        let deletion =
            if record.is_finished() { WorkloadChange::Delete } else { WorkloadChange::DeleteOwner };
        update(deletion, Urgency::Normal)
    };
    if record.is_finished() {
        return expired();
    }
    if owner.outcome.is_none() && record.active && record.is_true(keys::DEACTIVATION_TARGET) {
        return update(WorkloadChange::Deactivate, Urgency::Urgent);
    }
    if let Some(added) = real_size::unrecorded(entry).filter(|_| owner.outcome.is_none()) {
        return update(WorkloadChange::AddRequests(added.clone()), Urgency::Urgent);
    }
    let mut draft = Draft::new(view, entry);
    draft.advance(owner);
    draft.finish().or_else(expired)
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
        match self.entry.reservation().map(|held| (held.queue, &held.phase)) {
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
        self.detail_reasons();
    }

    /// Applies the rules for a stored reservation, until one of them ends it.
    fn apply_reserved_rules(&mut self, queue: QueueId, owner: &OwnerReport) {
        let rules: [&dyn Fn(&mut Self); 10] = [
            &Self::evict_if_preempted,
            &Self::finish_if_replaced,
            &Self::follow_real_size,
            &Self::follow_revision,
            &|draft| draft.apply_stop_policies(queue),
            &|draft| draft.list_checks(queue),
            &Self::apply_checks,
            &Self::enforce_time_limit,
            &|draft| draft.track_readiness(owner.pods_ready),
            &|draft| draft.enforce_readiness(owner.trouble),
        ];
        for rule in rules {
            let endings = [keys::EVICTED, keys::DEACTIVATION_TARGET, keys::FINISHED];
            if endings.iter().any(|kind| self.is_true(kind)) || self.status.admission.is_none() {
                return;
            }
            rule(self);
        }
    }

    fn wait(&mut self) {
        self.clear_stale_conditions();
        if let Some(queue) = self.catalog.queue_of(self.entry.local_queue) {
            self.list_checks(queue);
        }
        self.requeue();
        self.explain_wait();
    }
}
