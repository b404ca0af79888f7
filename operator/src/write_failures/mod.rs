//! What follows when writes do not take effect: quota that cannot be used goes to others, a loop is
//! slowed down, and the owner gets a warning.

mod loops;
mod reservations;
mod starts;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use sluice_controllers::cache::{Cache, WorkloadView};
use sluice_controllers::model::object::ObjectRef;
use sluice_controllers::model::{OwnerKind, Plan, Purpose, Task, Write};
use sluice_controllers::reconcile::owners;
use sluice_engine::{Event, Name, ObjectKey, Urgency};
use tokio::time::Instant;

use self::loops::{Fingerprint, Loops};
use self::reservations::ReservationFailures;
use self::starts::StartFailures;
use crate::writer::{Backlog, Completion, Reply, undone_warning};

#[derive(Default)]
pub(crate) struct WriteFailures {
    loops: Loops,
    reservations: ReservationFailures,
    starts: StartFailures,
    wakes: BTreeSet<(Instant, Task)>,
}

impl WriteFailures {
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let wake = self.wakes.first().map(|(due, _)| *due);
        [wake, self.reservations.deadline(), self.starts.deadline()].into_iter().flatten().min()
    }

    /// Ends the pauses that are over. To be called before the engine schedules.
    pub(crate) fn advance(&mut self, cache: &mut Cache, now: Instant) {
        self.loops.sweep(now);
        for (_, task) in self.wakes.extract_if(.., |(due, _)| *due <= now) {
            cache.work_queue().add_now(task);
        }
        for namespace in self.reservations.take_expired(now).chain(self.starts.take_resumed(now)) {
            cache.resume_namespace(&namespace);
        }
    }

    pub(crate) fn learn(&mut self, cache: &mut Cache, backlog: &Backlog, completion: &Completion) {
        let Completion { task, write, reply, in_doubt, should_give_up, .. } = completion;
        let Some(task) = task else { return };
        let (now, target) = (Instant::now(), &write.target);
        let is_workload_status = matches!(task, Task::Workload(_)) && write.is_status();
        let Some(why) = reply.failure() else {
            if *reply == Reply::Done {
                self.count(cache, task, write, now);
                let namespace = &target.key.namespace;
                if (is_workload_status && self.reservations.record_success(namespace))
                    || (write.purpose == Purpose::Start && self.starts.record_success(namespace))
                {
                    cache.resume_namespace(namespace);
                }
            }
            return;
        };
        if is_workload_status {
            self.reservations.record_failure(&target.key.namespace, now);
            if *should_give_up || !reply.is_transient() {
                cache.record_refused_status(&target.key);
            }
        }
        if matches!(task, Task::Provisioning(_)) && write.is_create() {
            cache.record_refused_provisioning(write, why);
        }
        match write.purpose {
            _ if *in_doubt => {}
            Purpose::Reserve if *should_give_up || !reply.is_transient() => {
                cache.record_unstored(write, why);
                if reply.is_transient() && self.reservations.record_given_up(&target.key, now) {
                    let message =
                        format!("The API server stores no reservation in this namespace: {why}");
                    defer_namespace(cache, backlog, &target.key.namespace, message);
                }
            }
            Purpose::Release if *should_give_up && has_stopped(cache, &target.key) => {
                cache.record_unstored(write, why);
            }
            Purpose::Start => {
                cache.record_unstored(write, why);
                if *should_give_up {
                    let why = format!("failed to {}: {why}", write.action());
                    self.give_up_start(cache, backlog, task, &why, now);
                }
            }
            _ => {}
        }
    }

    /// Takes the writes of a loop out of a plan, and adds the warnings about writes.
    pub(crate) fn amend(
        &mut self,
        cache: &mut Cache,
        backlog: &Backlog,
        task: &Task,
        plan: &mut Plan,
        now: Instant,
    ) {
        let mut warnings: Vec<_> = backlog.warnings(task).cloned().collect();
        // A reservation that may be stored stays in the backlog, and so keeps its quota, until the watch shows the outcome.
        let is_in_doubt = |write: &Write| {
            write.purpose == Purpose::Reserve
                && backlog.version_in_doubt(task) == Some(&write.target.version)
        };
        let is_held_back = |write: &mut Write| {
            self.loops.has_any(task)
                && !is_in_doubt(write)
                && fingerprint(cache, task, write)
                    .is_some_and(|it| self.loops.holds_back(task, it, now))
        };
        for write in plan.writes.extract_if(.., is_held_back).collect::<Vec<_>>() {
            let event = undone_warning(&write);
            let has_freed = match write.purpose {
                Purpose::Start => self.give_up_start(cache, backlog, task, &event.message, now),
                Purpose::Reserve => cache.record_unstored(&write, &event.message),
                _ => false,
            };
            // The engine has already scheduled in this step, so freed quota needs another step.
            self.wakes.extend(has_freed.then(|| (now, task.clone())));
            warnings.push((write.subject, event));
        }
        if let Task::Workload(key) = task {
            let refusal = cache.engine().unstored_refusal(key);
            let event = warnings.first().map(|(_, event)| event.clone());
            let event = event.or(refusal.map(|message| Event::warning("WriteFailed", message)));
            if let Some((workload, event)) = cache.workload(key).zip(event) {
                warnings
                    .extend(owners_of(cache, workload).into_iter().map(|it| (it, event.clone())));
            }
        }
        warnings.into_iter().for_each(|(subject, event)| plan.warn(&subject, event));
    }

    /// Returns whether the owner had quota under which nothing runs.
    fn give_up_start(
        &mut self,
        cache: &mut Cache,
        backlog: &Backlog,
        task: &Task,
        why: &str,
        now: Instant,
    ) -> bool {
        let Task::Owner(owner) = task else { return false };
        let key = owners::unstarted(cache, owner).map(|workload| workload.record.key.clone());
        let Some(key) = key.filter(|key| cache.record_refused_start(key, why)) else {
            return false;
        };
        if self.starts.record_given_up(&key, now) {
            let message = format!("Work in this namespace cannot be started: {why}");
            defer_namespace(cache, backlog, &key.namespace, message);
        }
        true
    }

    fn count(&mut self, cache: &mut Cache, task: &Task, write: &Write, now: Instant) {
        let is_stop = write.urgency == Urgency::Urgent
            && matches!(write.purpose, Purpose::Other | Purpose::Release);
        // A reservation that Sluice has ended itself may rightly be made again.
        if (is_stop || is_evicted_at_once(write)) && matches!(task, Task::Workload(_)) {
            self.loops.forget(task.clone(), of_reservation(write));
        }
        let until = fingerprint(cache, task, write)
            .and_then(|fingerprint| self.loops.record(task, fingerprint, is_stop, now));
        if let Some(until) = until {
            self.wakes.insert((until, task.clone()));
            // The watch may have come before the reply, and the next round be queued already.
            cache.work_queue().add(task.clone());
        }
    }
}

fn defer_namespace(cache: &mut Cache, backlog: &Backlog, namespace: &Name, message: String) {
    let may_be_stored =
        |key: &ObjectKey| backlog.version_in_doubt(&Task::Workload(key.clone())).is_some();
    cache.defer_namespace(namespace, message, &may_be_stored);
}

/// Whether nothing of the Workload's owner runs, or may be starting.
fn has_stopped(cache: &Cache, key: &ObjectKey) -> bool {
    cache.workload(key).is_some_and(|workload| {
        let report = workload.details.link().map(|it| owners::report(cache, it, workload.record));
        !cache.has_live_pods(workload) && report.is_none_or(|it| it.stopped || it.outcome.is_some())
    })
}

/// `None` for a write that has good reasons to recur, such as a count that goes up and down.
fn fingerprint(cache: &Cache, task: &Task, write: &Write) -> Option<Fingerprint> {
    let mut hasher = DefaultHasher::new();
    match (task, write.purpose) {
        (_, Purpose::Read | Purpose::ConfirmGone) => return None,
        (_, Purpose::Reserve) => return write.only_admits().then(|| of_reservation(write)),
        // After an eviction, an owner is rightly stopped and started again.
        (Task::Owner(owner), _) => {
            cache.workloads_of(owner).map(evictions).sum::<i64>().hash(&mut hasher);
        }
        _ if write.is_status() => return None,
        _ => {}
    }
    write.hash_effect(&mut hasher);
    // After an edit, an owner's Workload is rightly written again.
    if write.subject != write.target {
        write.subject.version.hash(&mut hasher);
    }
    Some(hasher.finish())
}

/// The Workload was preempted before its reservation was stored, so one write has both.
fn is_evicted_at_once(write: &Write) -> bool {
    write.purpose == Purpose::Reserve && !write.only_admits()
}

fn of_reservation(write: &Write) -> Fingerprint {
    let mut hasher = DefaultHasher::new();
    write.target.uid.hash(&mut hasher);
    hasher.finish()
}

fn evictions(workload: WorkloadView<'_>) -> i64 {
    let stats = workload.record.status.scheduling_stats.iter();
    stats.flat_map(|it| &it.evictions).map(|it| i64::from(it.count)).sum()
}

/// The objects on which a Workload's user looks for Events. A pod group is no object, so each of its pods is one.
fn owners_of(cache: &Cache, workload: WorkloadView<'_>) -> Vec<ObjectRef> {
    match workload.details.link() {
        None => vec![workload.object()],
        Some(link) if link.owner.kind == OwnerKind::Group => {
            cache.pods().of(&link.owner).map(|pod| pod.object().clone()).collect()
        }
        Some(link) => vec![link.object()],
    }
}

#[cfg(test)]
mod tests;
