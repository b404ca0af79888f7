//! Offers a Workload to workers, and chooses the first that admits its copy.

use std::time::Duration;

use serde_json::json;
use sluice_crds::config::Dispatcher;
use sluice_crds::{CheckState, keys};
use sluice_engine::{Name, after};

use super::copies::{self, Copies};
use super::dispatch::Dispatch;
use super::objects::{Object, text, time};
use super::worker::{Connection, Worker};
use super::{Site, original, sets};
use crate::prepare::items;

/// How long the incremental dispatcher waits before it nominates more workers.
const ROUND: Duration = Duration::from_mins(5);
/// A worker that finishes each copy as it arrives is not sent the next any sooner.
const PAUSE_AFTER_FINISH: Duration = Duration::from_secs(10);
const OFFERED: &str = "offered";

impl Dispatch<'_> {
    pub(super) fn offer(&mut self) {
        let (original, now) = (&self.original, self.manager.now);
        if !original.is_pending() {
            return;
        }
        if original.workload.is(keys::ADMITTED) {
            let status = original.with_check(
                CheckState::Ready,
                "It was admitted before its queue had the check",
                now,
            );
            return self.plan.on_manager(original.write_status(&status));
        }
        if let Some(why) = original.refusal() {
            return self.end(CheckState::Rejected, &why, None);
        }
        if self.is_resized_set() {
            return self.end(CheckState::Retry, "The StatefulSet was resized", Some(2));
        }
        if original.jobs.is_empty() || original.other_checks().any(|it| it["state"] != "Ready") {
            // The copies of work that Kueue was about to admit stay, until its job has been seen.
            return self.kept.extend(
                self.stored_nominees().into_iter().filter(|_| self.original.jobs.is_empty()),
            );
        }
        let clusters = original.clusters.clone().unwrap_or_default();
        let only = self.only_workers();
        if let Some(winner) = self.winner(only.as_ref().unwrap_or(&clusters)) {
            let write = (!self.has_other_copy(&winner))
                .then(|| self.original.set_dispatched_to(Some(&winner)));
            // Until the choice is stored, another may be, and must then find its copy still there.
            self.kept.extend(clusters.into_iter().filter(|_| write.is_some()));
            self.plan.on_manager(write);
            return self.kept.push(winner);
        }
        let (stored, nominees) =
            (self.stored_nominees(), only.clone().unwrap_or_else(|| self.nominees(&clusters)));
        let mut states = Vec::new();
        for name in &clusters {
            let state = match self.manager.workers.get(name).map(|it| (it, self.obstacle(it))) {
                None => "there is no such MultiKueueCluster".to_owned(),
                Some((_, Some(why))) => why,
                Some(_) if !nominees.contains(name) => "not nominated".to_owned(),
                Some(_) if !stored.contains(name) => OFFERED.to_owned(),
                Some((worker, None)) => self.offer_to(name, worker),
            };
            states.push(format!("{name}: {state}"));
        }
        let message = match &self.original.clusters {
            Some(_) if nominees.is_empty() && self.original.set().is_some() && only.is_some() => {
                "It waits for the first group of its set to be given a worker cluster".to_owned()
            }
            Some(_) => format!("No worker cluster has admitted it. {}", states.join("; ")),
            None => "The check's MultiKueueConfig cannot be read".to_owned(),
        };
        let mut status = self.original.with_check(CheckState::Pending, &message, now);
        if nominees != stored {
            json_patch::merge(
                &mut status,
                &json!({"nominatedClusterNames": (!nominees.is_empty()).then_some(nominees)}),
            );
        }
        self.plan.on_manager(self.original.write_status(&status));
    }

    /// Makes or keeps the Workload's copy. Returns what the worker says of it.
    fn offer_to(&mut self, name: &Name, worker: &Worker) -> String {
        let (workload, key) = (&self.original.workload, self.original.key());
        let (copies, refusal) = (worker.copies(key), worker.refusal(key));
        let may_try =
            !refusal.is_some_and(|it| self.plan.waits_until(it.retry_at, self.manager.now));
        if let Some(copy) = self.usable(&copies).filter(|_| copies.jobs.is_empty()) {
            self.plan.on_worker(name, copies::update_workload(copy, workload));
            self.kept.push(name.clone());
            if let Some(why) = why_waiting(copy) {
                return why;
            }
        } else if let Some(copy) = copies.workload_of(workload).filter(|it| it.is(keys::FINISHED))
            && copies.jobs.is_empty()
            && self.plan.waits_until(after(copy.seen, PAUSE_AFTER_FINISH), self.manager.now)
        {
            self.kept.push(name.clone());
            return text(&copy.condition(keys::FINISHED)["message"]).to_owned();
        } else if copies.is_empty() && may_try {
            let write = copies::create_workload(workload, self.manager.config.multi_kueue.origin());
            self.plan.add(Site::Worker(name.clone()), [write], self.original.progress(name, false));
        }
        refusal.map_or(OFFERED, |it| &it.why).to_owned()
    }

    fn usable<'c>(&self, copies: &'c Copies) -> Option<&'c Object> {
        let workload = &self.original.workload;
        copies
            .workload_of(workload)
            .filter(|it| !it.is(keys::FINISHED) && copies::has_same_shape(it, workload))
    }

    /// A worker that runs the job already comes first, as one does that has come back.
    fn winner(&self, clusters: &[Name]) -> Option<Name> {
        let nominees = self.stored_nominees();
        let rank = |name: &Name| {
            let copies =
                self.manager.reach(name, self.original.api()).ok()?.copies(self.original.key());
            let copy = self
                .usable(&copies)
                .filter(|it| it.is(keys::ADMITTED) && original::is_to_run(it))?;
            let is_sound = |copy: &Object| {
                !copy.is_deleting()
                    && self.original.jobs.iter().any(|it| copies::is_copy_of(copy, it))
            };
            let is_eligible = copies.jobs.iter().all(is_sound)
                && (nominees.contains(name) || !copies.jobs.is_empty());
            is_eligible.then(|| {
                (
                    copies.jobs.is_empty(),
                    time(&copy.condition(keys::ADMITTED)["lastTransitionTime"]),
                )
            })
        };
        let ranked = clusters.iter().filter_map(|name| Some((rank(name)?, name)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, name)| name.clone())
    }

    /// Whether a job may be running on another worker, or under another Workload.
    fn has_other_copy(&self, winner: &Name) -> bool {
        if let Some(set) = self.original.set() {
            return sets::has_other_copy(self.manager, set, winner);
        }
        let own =
            [Some(self.original.key().clone()), original::replaced_by(&self.original.workload)];
        let is_own = |name: &Name| own.iter().flatten().any(|it| it.name == *name);
        self.original.jobs.iter().map(|it| &it.reference).any(|job| {
            let is_copied = self.manager.connected().any(|(name, worker)| {
                let copy = worker.objects.get(job.kind, &job.key);
                copy.is_some_and(|it| {
                    name != winner || !copies::workload_named_by(&it).is_some_and(|it| is_own(&it))
                })
            });
            let is_dispatched = |it: &Object| {
                it.annotation(keys::DISPATCHED_TO).is_some() && !is_own(&it.reference.key.name)
            };
            is_copied
                || self.manager.objects.naming(job.kind, &job.key).any(|it| is_dispatched(&it))
        })
    }

    /// Why the worker cannot be offered this kind of work.
    fn obstacle(&self, worker: &Worker) -> Option<String> {
        match &worker.connection {
            Connection::Connected => Some(worker.unserved.get(self.original.api()?)?.1.clone()),
            Connection::Connecting => Some("not connected".to_owned()),
            Connection::Failed(reason, _) => Some(format!("not connected ({reason})")),
        }
    }

    /// Set if no dispatcher has a say. A slice grows where the job runs, and a group goes where its set is.
    fn only_workers(&self) -> Option<Vec<Name>> {
        if let Some(old) = self.predecessor() {
            return Some(Vec::from_iter(old.annotation(keys::DISPATCHED_TO).map(Name::from)));
        }
        sets::workers_for(self.manager, self.original.set()?, self.original.key())
    }

    fn stored_nominees(&self) -> Vec<Name> {
        items(&self.original.workload.json["status"]["nominatedClusterNames"])
            .iter()
            .map(|it| text(it).into())
            .collect()
    }

    fn nominees(&mut self, clusters: &[Name]) -> Vec<Name> {
        let (stored, now) = (self.stored_nominees(), self.manager.now);
        let worker = |name: &Name| self.manager.workers.get(name);
        let is_usable = |name: &&Name| worker(name).is_some_and(|it| self.obstacle(it).is_none());
        let is_returning = |name: &&Name| {
            stored.contains(name)
                && worker(name).is_some_and(|it| it.connection == Connection::Connecting)
        };
        let usable = Vec::from_iter(clusters.iter().filter(|it| is_usable(it) || is_returning(it)));
        let wanted = match self.manager.config.multi_kueue.dispatcher() {
            Dispatcher::External => return stored,
            Dispatcher::AllAtOnce => Vec::from_iter(usable.into_iter().cloned()),
            Dispatcher::Incremental(step) => {
                // Stored times, so that a restart changes no round.
                let reserved = self.original.workload.condition(keys::QUOTA_RESERVED);
                let times = self
                    .original
                    .other_checks()
                    .chain([reserved])
                    .filter_map(|it| time(&it["lastTransitionTime"]));
                let start = times.max().unwrap_or(now);
                let rounds = u32::try_from(now.duration_since(start).as_secs()).unwrap_or(0)
                    / ROUND.as_secs() as u32
                    + 1;
                let (old, new): (Vec<&Name>, Vec<&Name>) =
                    usable.into_iter().partition(|it| stored.contains(it));
                let room = step.saturating_mul(rounds as usize).saturating_sub(old.len());
                if new.len() > room {
                    self.plan.waits_until(after(start, ROUND * rounds), now);
                }
                let earlier = stored.iter().filter(|it| clusters.contains(it));
                earlier.chain(new.into_iter().take(room)).cloned().collect()
            }
        };
        let is_same = wanted.len() == stored.len() && wanted.iter().all(|it| stored.contains(it));
        if is_same { stored } else { wanted }
    }
}

fn why_waiting(copy: &Object) -> Option<String> {
    let reserved = copy.condition(keys::QUOTA_RESERVED);
    let checks = items(&copy.json["status"]["admissionChecks"]);
    if copy.json["spec"]["active"] == false {
        Some("its copy is deactivated".to_owned())
    } else if reserved["status"] == "False" {
        Some(text(&reserved["message"]).to_owned())
    } else {
        let check = checks.iter().find(|it| it["state"] != "Ready")?;
        Some(format!("its copy waits for the admission check {}", text(&check["name"])))
    }
}
