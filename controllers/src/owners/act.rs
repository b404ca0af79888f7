//! The owner's reconcile: gathers the facts, and turns the next step into writes.

use sluice_crds::{Workload, keys};
use sluice_engine::{Note, Urgency};

use super::lifecycle::{State, Step, StopReason, WorkloadFacts, next_step, retire};
use super::{
    Owner, OwnerKey, Phase, Submission, amend, ended, find, overlay, pod_set, prebuilt, wrap,
};
use crate::cache::{Cache, WorkloadView};
use crate::object::{Kind, ObjectRef};
use crate::reconcile::{self, Plan};
use crate::writer::Write;

pub(crate) fn plan(cache: &Cache, key: &OwnerKey) -> Plan {
    let owner = find(cache, key);
    let uid = owner.map(|owner| &owner.submission().object.uid);
    let (mut own, strays): (Vec<_>, Vec<_>) = cache
        .workloads_of(key)
        .partition(|workload| workload.details.link().map(|link| &link.uid) == uid);

    let mut plan = Plan::default();
    if let Some(owner) = owner {
        // With several, the one that holds quota is the one to keep.
        let prebuilt = owner.submission().prebuilt.as_ref();
        own.sort_by_key(|workload| {
            (
                !workload.record.is_finished(),
                workload.record.reservation().is_some(),
            )
        });
        let primary = own
            .iter()
            .rposition(|workload| prebuilt.is_none_or(|key| *key == workload.record.key));
        plan = Reconcile {
            cache,
            owner,
            workload: primary.map(|index| own.remove(index)),
        }
        .plan();
        for surplus in own {
            plan.writes.extend(if surplus.record.deleting {
                surplus.release()
            } else {
                Some(delete(owner, surplus))
            });
        }
    }
    plan.writes.extend(
        strays
            .iter()
            .filter(|stray| stray.record.is_finished())
            .filter_map(WorkloadView::release),
    );
    // The Workload's watch can run ahead of the owner's, so a missing owner is not yet a gone one.
    let mut unconfirmed = strays
        .iter()
        .filter(|stray| !stray.record.is_finished())
        .filter_map(|stray| stray.details.link());
    if let Some(link) = unconfirmed.find(|link| !link.is_gone) {
        let target = ObjectRef {
            uid: link.uid.clone(),
            ..ObjectRef::unseen(key.kind.api(), key.key.clone())
        };
        if plan
            .writes
            .iter()
            .all(|write| write.target.kind != target.kind)
        {
            plan.writes.push(Write::confirm_gone(target));
        }
    }
    plan
}

struct Reconcile<'a> {
    cache: &'a Cache,
    owner: &'a dyn Owner,
    workload: Option<WorkloadView<'a>>,
}

impl Reconcile<'_> {
    fn plan(&self) -> Plan {
        let Submission {
            object, prebuilt, ..
        } = self.owner.submission();
        match (self.step(), self.workload) {
            (Step::CreateWorkload, _) => match prebuilt {
                Some(key) => prebuilt::adopt(self.cache, object, key),
                None => self.create(),
            },
            (Step::RewriteWorkload | Step::DeleteWorkload, Some(workload))
                if prebuilt.is_some() =>
            {
                self.finish(
                    workload,
                    "OutOfSync",
                    format!("The prebuilt Workload does not match {object}"),
                )
            }
            (Step::Wait, Some(workload)) => {
                amend::plan(self.cache, self.owner.submission(), workload)
            }
            (Step::Stop(reason), workload) => {
                Plan::of(self.owner.stop(workload, self.describe(reason)))
            }
            (Step::Start, Some(workload)) => self.start(workload),
            (Step::RewriteWorkload, Some(workload)) => self.rewrite(workload),
            (Step::DeleteWorkload, Some(workload)) => Plan::of([delete(self.owner, workload)]),
            (Step::ReleaseWorkload, Some(workload)) => {
                let finished = workload.record.holding(keys::FINISHED).map(|finished| {
                    let message = format!(
                        "Workload {} is finished: {}",
                        workload.record.key, finished.message
                    );
                    Note {
                        is_warning: matches!(
                            finished.reason.as_str(),
                            "FailedToStart" | "OutOfSync"
                        ),
                        ..Note::normal("FinishedWorkload", message)
                    }
                });
                Plan::of(
                    workload
                        .release()
                        .map(|write| write.about(object).noting(finished)),
                )
            }
            (_, None) => Plan::default(),
        }
    }

    fn step(&self) -> Step {
        let (submission, phase) = (self.owner.submission(), self.owner.phase());
        let facts = self.workload.map(|workload| self.facts(workload));
        let is_selected = self
            .cache
            .manages_namespace(&submission.object.key.namespace);
        match (is_selected, facts) {
            // Its pods go with it, so there is nothing to stop.
            (_, Some(facts)) if submission.is_deleting => retire(Phase::Finished, facts),
            (None, _) => Step::Wait,
            (Some(true), _) if submission.wants_queue && !submission.is_deleting => {
                next_step(phase, facts)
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
        } else if self.cache.engine.admission(&record.key).is_some() {
            State::Admitted
        } else if record.reservation().is_some() {
            State::Reserved
        } else {
            State::Waiting
        };
        WorkloadFacts {
            state,
            is_deleting: record.deleting,
            matches: pod_set::describes(workload, self.owner),
        }
    }

    fn describe(&self, reason: StopReason) -> &str {
        let evicted = self
            .workload
            .and_then(|workload| self.cache.engine.eviction_message(&workload.record.key));
        match (reason, evicted) {
            (StopReason::NoMatchingWorkload, _) => "No matching Workload",
            (StopReason::WorkloadDeleted, _) => "Workload is deleted",
            (StopReason::NotAdmitted, Some(evicted)) => evicted,
            (StopReason::NotAdmitted, None) => "Not admitted by cluster queue",
        }
    }

    fn create(&self) -> Plan {
        let object = &self.owner.submission().object;
        let key = object.key.sibling(&wrap::workload_name(object));
        if self.cache.workload(&key).is_some() {
            let message = format!("Workload {key} exists and belongs to something else; delete it");
            return Plan::complain(object, "WorkloadNameConflict", message);
        }
        self.with_priority(|priority| {
            let workload = wrap::workload(self.owner, &key.name, priority);
            Write::create(
                ObjectRef::unseen(Kind::of::<Workload>(), key.clone()),
                &workload,
                Urgency::Normal,
            )
            .noting([Note::normal(
                "CreatedWorkload",
                format!("Created Workload: {key}"),
            )])
        })
    }

    fn rewrite(&self, workload: WorkloadView<'_>) -> Plan {
        self.with_priority(|priority| {
            // A priority that was edited by hand stands for as long as the class is the same.
            let priority =
                Some(priority).filter(|priority| priority.class != workload.details.priority_class);
            let patch = serde_json::json!({"spec": wrap::spec(self.owner, priority)});
            Write::patch(workload.object(), patch, Urgency::Normal).noting([Note::normal(
                "UpdatedWorkload",
                format!("Updated Workload: {}", workload.record.key),
            )])
        })
    }

    fn with_priority(&self, write: impl FnOnce(crate::cache::Priority) -> Write) -> Plan {
        let submission = self.owner.submission();
        let pod_class = self
            .owner
            .pod_sets()
            .iter()
            .find_map(|pod_set| pod_set.priority_class.as_deref());
        match self
            .cache
            .priorities
            .resolve(submission.priority_class.as_deref(), pod_class)
        {
            Ok(priority) => Plan::of([write(priority).about(&submission.object)]),
            Err(missing) => Plan::complain(
                &submission.object,
                "ErrWorkloadCompose",
                format!("Waiting: {missing}"),
            ),
        }
    }

    fn start(&self, workload: WorkloadView<'_>) -> Plan {
        let engine = &self.cache.engine;
        let Some(admission) = engine.admission(&workload.record.key) else {
            return Plan::default();
        };
        let placements = match overlay::placements(engine, workload.record, admission) {
            Ok(placements) => placements,
            Err(why) => return Plan::complain(&self.owner.submission().object, "CannotStart", why),
        };
        match self.owner.start(&placements) {
            Ok(mut writes) => {
                let queue = admission.cluster_queue.as_deref().unwrap_or_default();
                if let Some(last) = writes.last_mut() {
                    last.notes.push(Note::normal(
                        "Started",
                        format!("Admitted by clusterQueue {queue}"),
                    ));
                }
                Plan::of(writes)
            }
            Err(conflict) => self.finish(workload, "FailedToStart", conflict.to_string()),
        }
    }

    fn finish(&self, workload: WorkloadView<'_>, reason: &'static str, message: String) -> Plan {
        Plan::of(reconcile::workload::update(
            self.cache,
            workload,
            &ended(reason, message),
        ))
    }
}

fn delete(owner: &dyn Owner, workload: WorkloadView<'_>) -> Write {
    let note = Note::normal(
        "DeletedWorkload",
        format!("Deleted not matching Workload: {}", workload.record.key),
    );
    Write::delete(workload.object(), Urgency::Normal)
        .about(&owner.submission().object)
        .noting([note])
}
