//! The owner's reconcile: gathers the facts, and turns the next step into writes.

use sluice_crds::{CheckState, keys};
use sluice_engine::Event;

use super::lifecycle::{State, Step, StopReason, WorkloadFacts, next_step, retire};
use super::workloads::OwnerWorkloads;
use super::{Owner, Phase, StartContext, StopCause, Submission, ended, find, gates};
use crate::cache::{Cache, WorkloadView};
use crate::model::{Flow, OwnerKey, OwnerKind, Plan, Write};
use crate::prepare::Preparation;
use crate::reconcile;

pub(crate) fn plan(cache: &Cache, key: &OwnerKey) -> Plan {
    let unread = Vec::from_iter(cache.unread_pods(key).map(Write::read));
    if !unread.is_empty() {
        return Plan::of(unread);
    }
    let owner = find(cache, key);
    let OwnerWorkloads { current, slice, replaced, surplus, ownerless_workloads } =
        OwnerWorkloads::new(cache, key, owner.as_deref());
    let (mut plan, mut shared) = (Plan::default(), None);
    if let Some(owner) = owner.as_deref() {
        let (submission, workload) = (owner.submission(), current);
        let mut reconcile =
            Reconcile { cache, key, owner, submission, workload, preparation: None };
        reconcile.preparation = reconcile.choose_preparation();
        plan = reconcile.stop_children();
        plan.merge(reconcile.start_children());
        // A start waits until the children are as they were made.
        if plan.writes.is_empty() || reconcile.step() != Step::Start {
            plan.merge(reconcile.as_child().unwrap_or_else(|| reconcile.plan()));
        }
        // A group is not an API object, so the reason that it has no Workload goes to each member.
        if key.kind == OwnerKind::Group && current.is_none() {
            shared = plan.warnings.values().next().map(|(_, event)| event.clone());
        }
        plan.merge(current.map(|current| reconcile.resize(current, slice)).unwrap_or_default());
        plan.merge(owner.housekeeping(current));
        plan = reconcile.hold_back_mismatched_pods(plan);
        plan.merge(Plan::of(replaced.and_then(|replaced| replaced.release())));
        plan.merge(Plan::of(surplus.into_iter().filter_map(|surplus| reconcile.discard(surplus))));
    }
    let gated_forever = why_gated_forever(cache, key, owner.as_deref(), current);

    for pod in cache.pods().of(key).filter(|pod| pod.is_alive() && pod.overlay.is_gated()) {
        if let Some(event) = &shared {
            plan.warn(pod.object(), event.clone());
        }
        if let Some(why) = gated_forever {
            plan.merge(gates::not_covered(pod, pod.awaited_parent(cache.config()).unwrap_or(why)));
        }
    }
    // Only plain Pods and group members are given a finalizer. Any other pod has it from an older Kueue.
    if matches!(key.kind, OwnerKind::Job(_) | OwnerKind::StatefulSet)
        || cannot_finish(cache, key, current)
    {
        plan.merge(Plan::of(cache.pods().of(key).filter_map(gates::remove_finalizer)));
    }
    let settled = ownerless_workloads.into_iter().filter_map(|it| settle_ownerless(cache, it));
    plan.merge(Plan::of(settled));
    let queue = owner.as_deref().map_or("", |owner| &owner.submission().queue_name);
    Plan { flow: Flow::of(&key.key.namespace, queue), ..plan }
}

/// Whether the owner's pods are all deleted, and would wait for ever for their Workload to say so.
fn cannot_finish(cache: &Cache, key: &OwnerKey, current: Option<WorkloadView<'_>>) -> bool {
    let mut held = cache.pods().of(key).filter(|pod| gates::remove_finalizer(pod).is_some());
    current.is_some_and(|it| it.details.is_status_refused)
        && held.all(|pod| pod.is_deleting() && !pod.occupies(cache.now()))
}

/// Why nothing will ever lift the gates of the owner's pods, if that is so.
fn why_gated_forever(
    cache: &Cache,
    key: &OwnerKey,
    owner: Option<&dyn Owner>,
    current: Option<WorkloadView<'_>>,
) -> Option<&'static str> {
    let is_unmanaged = match owner {
        Some(owner) => !owner.submission().wants_queue && owner.phase() != Phase::Finished,
        None => !cache.config().owner_kinds().any(|kind| kind == key.kind),
    };
    if cache.manages_namespace(&key.key.namespace) == Some(false) {
        Some("its namespace is no longer one that Sluice manages")
    } else if is_unmanaged {
        Some("Sluice no longer manages it, or the owner that had it gated")
    } else {
        let is_left = owner.is_some_and(|owner| {
            !owner.submission().is_deleting && owner.phase() != Phase::Finished
        });
        (is_left && current?.record.is_finished())
            .then_some("its Workload has finished; delete that to be queued again")
    }
}

/// The Workload's watch can run ahead of the owner's, so a missing owner may not have been deleted.
fn settle_ownerless(cache: &Cache, ownerless: WorkloadView<'_>) -> Option<Write> {
    if ownerless.record.is_finished() {
        return ownerless.release().filter(|_| !cache.owner_has_live_pods(ownerless));
    }
    let link = ownerless.details.link().filter(|link| !link.is_gone)?;
    Some(Write::confirm_gone(link.object()))
}

/// The messages of the pending admission checks that hold up a reserved Workload.
fn pending_checks_event(workload: WorkloadView<'_>) -> Option<Event> {
    let record = workload.record;
    let messages: Vec<_> = (record.status.admission_checks.iter())
        .filter(|check| check.state == CheckState::Pending && !check.message.is_empty())
        .map(|check| format!("{}: {}", check.name, check.message))
        .collect();
    let is_held_up = workload.is_reserved()
        && record.true_condition(keys::ADMITTED).is_none()
        && record.true_condition(keys::EVICTED).is_none();
    (is_held_up && !messages.is_empty())
        .then(|| Event::normal("UpdatedAdmissionCheck", messages.join("; ")))
}

fn finished_event(workload: WorkloadView<'_>) -> Option<Event> {
    let finished = workload.record.true_condition(keys::FINISHED)?;
    let message = format!("Workload {} is finished: {}", workload.record.key, finished.message);
    let is_warning = matches!(finished.reason.as_str(), "FailedToStart" | "OutOfSync");
    Some(Event { is_warning, ..Event::normal("FinishedWorkload", message) })
}

pub(super) struct Reconcile<'a> {
    pub(super) cache: &'a Cache,
    pub(super) key: &'a OwnerKey,
    pub(super) owner: &'a dyn Owner,
    pub(super) submission: &'a Submission,
    pub(super) workload: Option<WorkloadView<'a>>,
    /// The copy of the prepare step that the owner's Workload is to have.
    pub(super) preparation: Option<Preparation>,
}

impl Reconcile<'_> {
    fn plan(&self) -> Plan {
        let Submission { object, prebuilt, .. } = self.submission;
        let step = self.step();
        if let Some(write) = self
            .follow_stop()
            .or_else(|| self.update_preparation())
            .filter(|_| !matches!(step, Step::Stop(_)))
        {
            return Plan::of([write]);
        }
        match (step, self.workload) {
            (Step::CreateWorkload | Step::RewriteWorkload, _) if !self.owner.is_sized() => {
                Plan::default()
            }
            (Step::CreateWorkload, _) if self.owner.is_on_hold() => Plan::default(),
            (Step::CreateWorkload, _) => match prebuilt {
                Some(key) => self.adopt(key),
                None => self.with_priority(|priority| self.create(None, priority)),
            },
            (Step::Stop(reason), workload) => {
                Plan::of(self.owner.stop(workload, &self.explain(reason)))
            }
            (_, None) => Plan::default(),
            (Step::RewriteWorkload | Step::DeleteWorkload, Some(workload))
                if prebuilt.is_some() && self.submission.wants_queue =>
            {
                let has_step = self.preparation.as_ref().is_some_and(Preparation::has_step);
                let hint = if has_step { " with its queue's prepare step" } else { "" };
                let message = format!("The prebuilt Workload does not match {object}{hint}");
                self.finish(workload, "OutOfSync", message)
            }
            (Step::Wait, Some(workload)) => {
                let mut plan = self.amend(workload);
                if let Some(checks_event) = pending_checks_event(workload) {
                    plan.warn(object, checks_event);
                }
                if let Some(why) = self.cache.engine().lasting_obstacle(&workload.record.key) {
                    plan.warn(object, Event::warning("Inadmissible", why));
                }
                plan
            }
            (Step::Start, Some(workload))
                if self.cache.engine().is_eviction_due(&workload.record.key)
                    || self.cache.spark().drivers.holds_back(self.key) =>
            {
                Plan::default()
            }
            // A job's controller makes no pods for a worker's job. Any other kind has only its gates.
            (Step::Start, Some(workload))
                if workload.runs_on_worker()
                    && (!self.key.kind.is_job() || self.key.is_group_of_job()) =>
            {
                self.amend(workload)
            }
            (Step::Start, Some(workload)) => self.start(workload),
            (Step::RewriteWorkload, Some(workload)) => {
                self.with_priority(|priority| self.rewrite(workload, None, priority))
            }
            (Step::DeleteWorkload, Some(workload)) => {
                // Removing the finalizer first tells this deletion apart from a user's, which would take the pods too.
                let release = workload.release().filter(|_| self.owner.is_deleted_with_workload());
                Plan::of([release.unwrap_or_else(|| self.delete(workload))])
            }
            // The Workload's admission says where the remaining pods are charged, also after a restart.
            (Step::ReleaseWorkload, Some(workload))
                if (workload.record.is_finished() || self.submission.is_deleting)
                    && self.cache.owner_has_live_pods(workload) =>
            {
                Plan::default()
            }
            (Step::ReleaseWorkload, Some(workload))
                if workload.details.is_dispatched
                    && !workload.record.is_finished()
                    && !self.submission.is_deleting =>
            {
                Plan::default()
            }
            (Step::ReleaseWorkload, Some(workload)) => {
                let finished = finished_event(workload);
                Plan::of(workload.release().map(|write| write.about(object).with_events(finished)))
            }
        }
    }

    fn step(&self) -> Step {
        let (submission, phase) = (self.submission, self.owner.phase());
        let facts = self.workload.map(|workload| self.facts(workload));
        let is_selected = self.cache.manages_namespace(&submission.object.key.namespace);
        let is_withdrawn = self.workload.is_some_and(|workload| {
            workload.record.deleting
                && !workload.record.is_finished()
                && workload.release().is_some()
        });
        match (is_selected, facts) {
            // The owner's pods are deleted with it, or are orphaned, so there is nothing to stop.
            (_, Some(facts)) if submission.is_deleting => retire(Phase::Finished, facts),
            (None, _) => Step::Wait,
            (Some(true), _)
                if is_withdrawn
                    && phase != Phase::Finished
                    && self.owner.is_deleted_with_workload() =>
            {
                Step::Stop(StopReason::WorkloadDeleted)
            }
            // An owner that is scaled to zero keeps the Workload that it has, and needs no new one.
            (Some(true), Some(facts)) if submission.wants_queue && submission.is_idle => {
                next_step(phase, Some(WorkloadFacts { matches: true, ..facts }))
            }
            (Some(true), _)
                if submission.wants_queue && !submission.is_deleting && !submission.is_idle =>
            {
                self.step_for_mismatched_pods(phase, facts)
                    .unwrap_or_else(|| next_step(phase, facts))
            }
            (_, None) => Step::Wait,
            (Some(true), Some(_)) if phase == Phase::Stopping => {
                Step::Stop(StopReason::NoMatchingWorkload)
            }
            (Some(_), Some(facts)) => retire(phase, facts),
        }
    }

    fn facts(&self, workload: WorkloadView<'_>) -> WorkloadFacts {
        let record = workload.record;
        let state = if record.is_finished() {
            State::Finished
        } else if self.cache.engine().admission(&record.key).is_some() && !self.owner.is_on_hold() {
            State::Admitted
        } else if workload.is_reserved() {
            State::Reserved
        } else {
            State::Waiting
        };
        let matches = self.owner.is_described_by(workload);
        WorkloadFacts { state, is_deleting: record.deleting, matches }
    }

    fn explain(&self, reason: StopReason) -> StopCause {
        let eviction =
            self.workload.and_then(|workload| self.cache.engine().eviction(&workload.record.key));
        let cause = |reason: &str, message: &str| StopCause {
            reason: reason.into(),
            message: message.into(),
        };
        match (reason, eviction) {
            (StopReason::NoMatchingWorkload, _) => {
                cause("NoMatchingWorkload", "No matching Workload")
            }
            (StopReason::WorkloadDeleted, _) => cause("WorkloadDeleted", "Workload is deleted"),
            (StopReason::NotAdmitted, Some((reason, message))) => {
                let by = self.preemptor().filter(|_| reason == keys::PREEMPTED).unwrap_or_default();
                cause(&format!("WorkloadEvictedDueTo{reason}"), &format!("{by}{message}"))
            }
            (StopReason::NotAdmitted, None) => {
                cause("NotAdmitted", "Not admitted by cluster queue")
            }
        }
    }

    /// A sentence that names the preemptor, of which the Workload's condition has only the UID.
    fn preemptor(&self) -> Option<String> {
        let engine = self.cache.engine();
        let record = engine.preemptor_of(&self.workload?.record.key)?;
        let title = self.cache.workload(&record.key)?.title();
        let user = record.submitter().map(|it| format!(" of {}", it.user)).unwrap_or_default();
        let (priority, queue) = (record.priority, engine.cluster_queue_of(&record.key)?);
        Some(format!(
            "Preempted by {title}{user}, with priority {priority} in ClusterQueue {queue}. "
        ))
    }

    fn start(&self, workload: WorkloadView<'_>) -> Plan {
        let job = self.cache.owner(self.key).and_then(|it| it.as_job());
        // A simulation passes every check, and runs the job itself.
        let is_run_by_nobody = !workload.runs_on_worker() && !self.cache.is_simulated();
        if is_run_by_nobody && job.is_some_and(|it| it.is_for_workers) {
            let why =
                "Its managedBy is MultiKueue's, and its queue has no such check; submit it again";
            return self.finish(workload, "FailedToStart", why.to_owned());
        }
        let context = match StartContext::new(self.cache, workload) {
            Ok(context) => context,
            Err(why) => return Plan::warning(&self.submission.object, "CannotStart", why),
        };
        match self.owner.start(&context) {
            Ok(mut plan) => {
                // A gated pod may stay gated for long, and must not hold up an edit of the priority.
                if plan.writes.is_empty() {
                    plan.merge(self.amend(workload));
                }
                plan
            }
            Err(conflict) => self.finish(workload, "FailedToStart", conflict.to_string()),
        }
    }

    fn finish(&self, workload: WorkloadView<'_>, reason: &'static str, message: String) -> Plan {
        Plan::of(reconcile::workload::update(self.cache, workload, &ended(reason, message)))
    }
}
