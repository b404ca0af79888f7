//! The next step for one Workload: finish it, take it back from its worker, follow its copy, or offer it.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_crds::{CheckState, keys};
use sluice_engine::{Event, Name, ObjectKey, SLICE_REPLACED, after};

use super::copies::{self, Copies};
use super::jobs::JobKind;
use super::objects::{Object, text, time};
use super::original::{self, Original};
use super::plan::Plan;
use super::worker::Worker;
use super::{Manager, Site, WORKLOAD, resume, sets, status};

const GONE: &str = "Admitting remote no longer exists";
/// How long the watch of a kind is given to show a last status that nothing else tells from an earlier one.
const WATCH_LAG: Duration = Duration::from_secs(2);

pub(super) struct Dispatch<'a> {
    pub(super) manager: &'a Manager,
    pub(super) original: Original<'a>,
    pub(super) plan: Plan,
    /// The workers whose copies stay. Those of all others are removed.
    pub(super) kept: Vec<Name>,
}

pub(super) fn plan(manager: &Manager, key: &ObjectKey) -> Plan {
    let (mut plan, kept) = Original::find(manager, key).map_or_else(Default::default, |original| {
        let mut dispatch = Dispatch { manager, original, plan: Plan::default(), kept: Vec::new() };
        dispatch.advance();
        (dispatch.plan, dispatch.kept)
    });
    for (name, worker) in manager.connected().filter(|(name, _)| !kept.contains(name)) {
        plan.on_worker(name, worker.copies(key).removal());
    }
    plan
}

impl Dispatch<'_> {
    fn advance(&mut self) {
        let manager = self.manager;
        if self.original.api().is_some_and(|it| manager.unserved.contains(it)) {
            return self.kept.extend(manager.workers.keys().cloned());
        }
        let api = self.original.api();
        if manager
            .workers
            .keys()
            .any(|name| manager.reach(name, api).is_ok_and(|it| self.finish(name, it)))
        {
            return;
        }
        let workload = &self.original.workload;
        let dispatched_to = workload.annotation(keys::DISPATCHED_TO).map(Name::from);
        match (dispatched_to, workload.json["status"]["clusterName"].as_str()) {
            (Some(name), _) if original::is_to_run(workload) => self.follow(&name),
            (Some(name), _) => self.withdraw(&name),
            _ if !original::is_to_run(workload) => {}
            // Kueue has sent it there.
            (None, Some(name)) => {
                self.kept.push(name.into());
                self.plan.on_manager([self.original.set_dispatched_to(Some(name))]);
            }
            (None, None) => self.offer(),
        }
    }

    /// Returns whether the work has ended on that worker. The jobs get their last status first.
    fn finish(&mut self, name: &Name, worker: &Worker) -> bool {
        let (Ok(kind), original) = (self.original.kind.clone(), &self.original) else {
            return false;
        };
        let (copies, now) = (worker.copies(original.key()), self.manager.now);
        let pairs =
            Vec::from_iter(original.jobs.iter().filter_map(|job| Some((job, copies.job_of(job)?))));
        let finished = copies.workload_of(&original.workload).filter(|it| it.is(keys::FINISHED));
        let ending = finished
            .map(|it| it.condition(keys::FINISHED))
            .map(|it| (text(&it["reason"]), text(&it["message"])));
        let own =
            pairs.first().filter(|_| !original.is_group()).and_then(|(_, copy)| kind.outcome(copy));
        let is_whole = !pairs.is_empty()
            && pairs.iter().all(|(_, copy)| !copy.is_deleting() && !copy.is("TerminationTarget"));
        // A pod that is stopped may well exit with 0.
        let was_stopped = matches!(kind, JobKind::Pod)
            && !original.is_group()
            && (!pairs.is_empty() || finished.is_some_and(|it| it.is(keys::EVICTED)));
        let is_external = matches!(kind, JobKind::External(_));
        let result = match (&own, ending) {
            (Some(outcome), _) => Some((outcome.reason, outcome.message.as_str())),
            (None, Some(("OutOfSync" | "OwnerNotFound" | SLICE_REPLACED, _))) if is_external => {
                return false;
            }
            // The watch of the jobs may be behind that of the Workloads.
            (None, Some(_)) if is_external => {
                let due = finished.map(|it| after(it.seen, WATCH_LAG));
                ending.filter(|_| !due.is_some_and(|due| self.plan.waits_until(due, now)))
            }
            (None, Some(("Succeeded" | "Failed", _))) if is_whole => {
                ending.filter(|_| pairs.iter().all(|(_, copy)| kind.outcome(copy).is_some()))
            }
            (None, Some(("Succeeded", _))) if !was_stopped => ending,
            (None, Some(("Failed", _))) if matches!(kind, JobKind::Managed(_)) => ending,
            (None, Some(("FailedToStart", _))) => ending,
            // A member that has ended is recorded before its copy can be removed, and so is not run again.
            _ if pairs.iter().any(|(job, copy)| {
                kind.outcome(copy).is_some()
                    && !job.is_status_refused
                    && status::follow(kind, job, copy).is_some()
            }) =>
            {
                None
            }
            _ => return false,
        };
        let mut is_due = true;
        for job in &original.jobs {
            let write = match copies.job_of(job) {
                Some(copy) => status::follow(kind, job, copy),
                None if original.is_group() => None,
                None => result.and_then(|result| status::conclude(kind, job, result, now)),
            };
            is_due &= write.is_none() || job.is_status_refused;
            self.plan.on_manager(write);
        }
        if let Some((reason, message)) = result.filter(|_| is_due) {
            self.plan.on_manager(original.finish(reason, message, now));
        }
        self.kept.push(name.clone());
        true
    }

    /// Removes the annotation once nothing can be running on the worker. That lets the quota go.
    fn withdraw(&mut self, name: &Name) {
        let (now, key) = (self.manager.now, self.original.key().clone());
        match self.manager.reach(name, self.original.api()) {
            Err(since) if self.waits_out_timeout(since) => return,
            Err(_) => {}
            Ok(worker) => {
                let Copies { workload, mut jobs } = worker.copies(&key);
                let has_no_job = jobs.is_empty();
                if let Some(set) = self.original.set() {
                    let copy = worker.objects.get(set.reference.kind, &set.reference.key);
                    let last =
                        copy.filter(|it| !sets::is_in_use(self.manager, set, name, it, Some(&key)));
                    self.plan.on_worker(name, last.as_ref().and_then(copies::delete_job));
                    jobs.extend(last);
                }
                if let Some((reason, since)) = jobs.iter().find_map(status::ending) {
                    if !self.waits_out_timeout(since) {
                        self.plan.on_manager(self.original.finish(
                            reason,
                            "Its last pods have not stopped",
                            now,
                        ));
                    }
                    return self.kept.push(name.clone());
                }
                if let (Ok(kind), [job], [copy]) =
                    (&self.original.kind, &self.original.jobs[..], &jobs[..])
                    && let Some(write) = resume::save_counts(*kind, job, copy)
                {
                    self.plan.on_manager([write]);
                    return self.kept.push(name.clone());
                }
                let deleted = |it: &Object| time(&it.json["metadata"]["deletionTimestamp"]);
                let group = workload.as_ref().filter(|it| it.is_of_set());
                let may_run = jobs
                    .iter()
                    .chain(group)
                    .any(|it| deleted(it).is_none_or(|since| self.waits_out_timeout(since)))
                    || (has_no_job && workload.is_some_and(|it| !it.is_deleting()))
                    || worker
                        .may_get_job_until(&key)
                        .is_some_and(|until| self.plan.waits_until(until, now));
                if may_run {
                    return;
                }
            }
        }
        let mut is_due = true;
        if let Ok(kind) = self.original.kind.clone()
            && !self.predecessor().is_some_and(|it| original::is_to_run(&it))
        {
            for job in self
                .original
                .jobs
                .iter()
                .filter(|it| !it.is_deleting() && kind.outcome(it).is_none())
            {
                let write = status::reset(kind, job, now).filter(|_| kind.is_held(job));
                is_due &= kind.is_held(job) && (write.is_none() || job.is_status_refused);
                self.plan.on_manager(write);
            }
        }
        self.plan.on_manager(is_due.then(|| self.original.set_dispatched_to(None)));
    }

    fn follow(&mut self, name: &Name) {
        if self.original.clusters.as_ref().is_some_and(|all| !all.contains(name)) {
            return self.give_up(name, GONE);
        }
        let worker = match self.manager.reach(name, self.original.api()) {
            Ok(worker) => worker,
            Err(since) if self.waits_out_timeout(since) => return self.kept.push(name.clone()),
            Err(_) => return self.give_up(name, "Admitting remote lost"),
        };
        let (copies, workload) = (worker.copies(self.original.key()), &self.original.workload);
        let copy = copies.workload_of(workload);
        let finished = copy
            .filter(|it| it.is(keys::FINISHED))
            .map(|it| text(&it.condition(keys::FINISHED)["reason"]));
        let has_successor = self
            .manager
            .objects
            .naming(WORKLOAD, self.original.key())
            .any(|it| original::is_to_run(&it));
        if has_successor && (finished == Some(SLICE_REPLACED) || copies.jobs.is_empty()) {
            return self.kept.push(name.clone());
        }
        match copy {
            None => self.give_up(name, GONE),
            Some(copy) if copy.json["spec"]["active"] == false => {
                let why = text(&copy.condition(keys::EVICTED)["message"]);
                self.end(
                    CheckState::Rejected,
                    format!("Workload deactivated on worker cluster {name:?}. {why}").trim_end(),
                    None,
                );
            }
            Some(_) if finished == Some("OutOfSync") => {
                let why = format!(
                    "Remote workload on worker cluster {name:?} is out of sync with its user job, resetting for re-dispatch"
                );
                self.end(CheckState::Retry, &why, Some(10));
            }
            Some(copy) if copy.is(keys::EVICTED) || !copy.is(keys::ADMITTED) => {
                self.give_up(
                    name,
                    &format!(
                        "Workload evicted on worker cluster: {name:?}, resetting for re-admission"
                    ),
                );
            }
            Some(copy) if finished.is_some() || !copies::has_same_shape(copy, workload) => {
                self.give_up(name, GONE)
            }
            Some(_) if self.is_resized_set() => {
                self.end(
                    CheckState::Retry,
                    "The StatefulSet was resized, and is sent to a worker anew",
                    Some(2),
                );
            }
            // Its stop ends only once the copy has gone.
            Some(_)
                if self.original.jobs.iter().any(|it| it.annotation(keys::STOPPING).is_some()) =>
            {
                self.end(
                    CheckState::Retry,
                    "The Job was changed, and is sent to a worker anew",
                    Some(2),
                );
            }
            Some(copy) => self.run(name, worker, copy),
        }
    }

    /// The Workload's copy is admitted. Makes the copies of its jobs, and keeps them and their originals in line.
    fn run(&mut self, name: &Name, worker: &Worker, workload_copy: &Object) {
        let Ok(kind) = self.original.kind.clone() else {
            return self.kept.push(name.clone());
        };
        let (now, is_pending, is_group) =
            (self.manager.now, self.original.is_pending(), self.original.is_group());
        let retry_at =
            worker.refusal(self.original.key()).filter(|it| it.is_of_job).map(|it| it.retry_at);
        let is_refused = retry_at.is_some_and(|due| self.plan.waits_until(due, now));
        let takes_counts = worker.takes_counts_for(self.original.key());
        let Original { workload, jobs, .. } = &self.original;
        let (mut on_worker, mut on_manager) =
            (Vec::from_iter(copies::update_workload(workload_copy, workload)), Vec::new());
        let (mut is_complete, mut is_lost) = (!jobs.is_empty(), false);
        for job in jobs.iter().filter(|it| !it.is_deleting() && kind.outcome(it).is_none()) {
            match worker
                .objects
                .get(kind.api(), &job.reference.key)
                .filter(|it| copies::is_copy_of(it, job))
            {
                Some(copy) if copy.is_deleting() => is_lost = !is_group,
                Some(_) if kind.has_groups() => {}
                Some(copy) if resume::is_waiting(&copy) => {
                    (is_complete, is_lost) = (false, !takes_counts);
                    on_worker.push(resume::next_write(&copy, job));
                }
                Some(copy) => {
                    is_complete &= copies::workload_named_by(&copy).as_ref()
                        == Some(&workload.reference.key.name);
                    on_worker.extend(copies::update_job(kind, &copy, job, Some(workload)));
                    on_manager.extend(status::follow(kind, job, &copy));
                }
                None if (is_pending && is_refused)
                    || !(is_pending || is_group)
                    || !kind.is_held(job) =>
                {
                    is_lost = true
                }
                None => {
                    is_complete = false;
                    let origin = self.manager.config.multi_kueue.origin();
                    let has_counts = resume::is_needed(kind, job);
                    let warning = (has_counts && !takes_counts).then(|| {
                        let why = "which does not let the manager patch jobs and jobs/status";
                        Event::warning(
                            "MultiKueue",
                            format!("It starts from nothing on {name:?}, {why}"),
                        )
                    });
                    let create =
                        copies::create_job(kind, job, workload, origin, has_counts && takes_counts);
                    on_worker.extend(
                        (!is_refused).then(|| create.about(&job.reference).with_events(warning)),
                    );
                }
            }
        }
        if is_lost {
            return self.give_up(name, GONE);
        }
        let is_left = |copy: &&Object| {
            let original = self.manager.objects.get(copy.reference.kind, &copy.reference.key);
            original.is_none_or(|it| it.is_deleting() || !copies::is_copy_of(copy, &it))
        };
        let members = if is_group { worker.copies(self.original.key()).jobs } else { Vec::new() };
        on_worker.extend(members.iter().filter(is_left).filter_map(copies::delete_job));
        self.plan.on_worker(name, on_worker);
        self.plan.on_manager(on_manager);
        self.kept.push(name.clone());
        if is_pending && is_complete {
            self.admit(name);
        }
    }

    fn admit(&mut self, name: &Name) {
        let message = format!("The workload was admitted on {name:?}");
        let mut status = self.original.with_check(CheckState::Ready, &message, self.manager.now);
        json_patch::merge(
            &mut status,
            &json!({"clusterName": name, "nominatedClusterNames": null}),
        );
        let assignments =
            status.pointer_mut("/admission/podSetAssignments").and_then(Value::as_array_mut);
        for delay in
            assignments.into_iter().flatten().filter_map(|it| it.get_mut("delayedTopologyRequest"))
        {
            *delay = json!("Ready");
        }
        let write = self
            .original
            .write_status(&status)
            .map(|it| it.with_events([Event::normal("MultiKueue", message)]));
        self.plan.add(Site::Manager, write, self.original.progress(name, true));
    }

    /// Work that was never admitted keeps its quota, and is offered again.
    fn give_up(&mut self, name: &Name, why: &str) {
        let is_slice = self.predecessor().is_some();
        if self.original.is_pending() && !is_slice {
            self.withdraw(name)
        } else {
            self.end(CheckState::Retry, why, None)
        }
    }

    /// Has the Workload evicted, or deactivated. Its copies are left for [`Self::withdraw`] to judge.
    pub(super) fn end(&mut self, state: CheckState, why: &str, pause_seconds: Option<i32>) {
        self.kept.extend(self.original.workload.annotation(keys::DISPATCHED_TO).map(Name::from));
        let before = if self.original.is_pending() { "Pending" } else { "Ready" };
        let message = format!("{why}, Previously: {before:?}");
        let mut status = self.original.with_check(state, &message, self.manager.now);
        match self.original.check_mut(&mut status) {
            Some(check) => json_patch::merge(check, &json!({"requeueAfterSeconds": pause_seconds})),
            // The queue has lost its check since, so there is no other way to stop the job.
            None => {
                status = Original::with_condition(
                    status,
                    keys::EVICTED,
                    "AdmissionCheck",
                    why,
                    self.manager.now,
                );
                json_patch::merge(&mut status, &json!({"clusterName": null}));
            }
        }
        let event = Event::warning("MultiKueue", message);
        self.plan.on_manager(self.original.write_status(&status).map(|it| it.with_events([event])));
    }

    /// The slice that this Workload is to replace, while that holds quota.
    pub(super) fn predecessor(&self) -> Option<Object> {
        self.manager.objects.get(WORKLOAD, &original::replaced_by(&self.original.workload)?)
    }

    pub(super) fn is_resized_set(&self) -> bool {
        let count = &self.original.workload.json["spec"]["podSets"][0]["count"];
        matches!(self.original.kind, Ok(JobKind::StatefulSet))
            && self.original.jobs.iter().any(|it| it.json["spec"]["replicas"] != *count)
    }

    /// Whether `workerLostTimeout` has yet to pass.
    fn waits_out_timeout(&mut self, since: Timestamp) -> bool {
        let due = after(since, self.manager.config.multi_kueue.worker_lost_timeout());
        self.plan.waits_until(due, self.manager.now)
    }
}
