//! The minimal state that "never over quota" depends on, so that it can be checked after every change.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;

use super::limits::Limits;
use crate::harness::invariants::amount::{Amount, Amounts, total};
use crate::harness::invariants::reservation::{LivePod, Reservation};
use crate::harness::invariants::snapshot::{has_ended, is, is_deleting, made_for, name, text, uid};

/// Each collection is keyed by UID.
#[derive(Default)]
pub(super) struct QuotaState {
    /// The jobs of every kind, and the pods, that have not ended and are not being deleted.
    owners: HashSet<String>,
    /// The names of the Jobs that are not suspended.
    started_jobs: HashMap<String, String>,
    pods: HashMap<String, LivePod>,
    reservations: HashMap<String, Reservation>,
    preempted: HashSet<String>,
}

impl QuotaState {
    /// Takes in a watch event, and says whether it was the start of a preemption.
    pub(super) fn apply(&mut self, object: &Value, is_gone: bool) -> bool {
        let uid = uid(object);
        self.started_jobs.remove(uid);
        self.owners.remove(uid);
        self.pods.remove(uid);
        self.reservations.remove(uid);
        let was_preempted = self.preempted.remove(uid);
        if !is_gone {
            self.insert(text(&object["kind"]), object);
        }
        !was_preempted && self.preempted.contains(uid)
    }

    pub(super) fn insert(&mut self, kind: &str, object: &Value) {
        let uid = uid(object).to_owned();
        let is_there = !has_ended(object) && !is_deleting(object);
        self.owners.extend(is_there.then(|| uid.clone()));
        match kind {
            "Workload" => {
                self.preempted.extend(is(object, "Preempted").then(|| uid.clone()));
                self.reservations.extend(Reservation::of(object).map(|it| (uid, it)));
            }
            "Pod" => self.pods.extend(LivePod::of(object).map(|it| (uid, it))),
            "Job"
                if is_there && object["spec"]["suspend"] != true && made_for(object).is_none() =>
            {
                self.started_jobs.insert(uid, name(object).to_owned());
            }
            _ => {}
        }
    }

    /// The CPU that each ClusterQueue is charged: for reservations, and for pods beyond or after them.
    pub(super) fn held_cpu(&self, now: Timestamp) -> BTreeMap<&str, Amount> {
        let cpu = |amounts: &Amounts| amounts.get("cpu").copied().unwrap_or(0);
        let reservations: Vec<_> = self.reservations.values().collect();
        let (mut held, mut running) = (BTreeMap::<_, Amount>::new(), vec![0; reservations.len()]);
        for pod in self.pods.values().filter(|pod| pod.counts_at(now)) {
            match pod.runs_on(&reservations).filter(|&index| !reservations[index].is_finished) {
                Some(index) => running[index] += cpu(&pod.requests),
                None => *held.entry(&*pod.queue).or_default() += cpu(&pod.requests),
            }
        }
        for (it, running) in
            reservations.into_iter().zip(running).filter(|(it, running)| it.is_held || *running > 0)
        {
            *held.entry(&*it.queue).or_default() += cpu(&it.amounts).max(running);
        }
        held
    }

    /// Fails unless the live pods are within their reservations and, with those that have outlived
    /// theirs, within their queues' limits and the cohort's quota. Says whether a queue borrows.
    pub(super) fn check(&self, limits: &Limits, now: Timestamp) -> Result<bool> {
        let reservations: Vec<_> = self.reservations.values().collect();
        for (uid, job) in &self.started_jobs {
            let mut admitted = reservations.iter().filter(|it| it.is_held && it.is_admitted);
            ensure!(
                admitted.any(|it| it.owners.contains(uid)),
                "Job {job} is started, and not admitted"
            );
        }

        let mut by_queue = BTreeMap::<&str, Amounts>::new();
        let mut pods_of = BTreeMap::<_, Vec<_>>::new();
        for pod in self.pods.values().filter(|pod| pod.counts_at(now)) {
            match pod.runs_on(&reservations).filter(|&index| reservations[index].is_held) {
                Some(index) => pods_of.entry(index).or_default().push(pod),
                None if pod.is_left_behind(|uid| self.owners.contains(uid)) => {
                    let used = by_queue.entry(&pod.queue).or_default();
                    *used = total([used, &pod.requests]);
                }
                None => bail!("Pod {} may run, and is not admitted", pod.name),
            }
        }
        for (index, pods) in pods_of {
            let reservation = reservations[index];
            (reservation.ensure_room_for(&pods).and(reservation.ensure_admission_covers(&pods)))
                .with_context(|| {
                    format!("Workload {} does not cover its pods", reservation.name)
                })?;
            // A Job's pods may be too large until it has stopped. `at_rest` checks that the Job does stop.
            let excess = match reservation.has_no_gate_on(&pods) {
                true => reservation.excess_of(&pods),
                false => Amounts::new(),
            };
            let used = by_queue.entry(&reservation.queue).or_default();
            for (resource, requested) in total(pods.iter().map(|pod| &pod.requests)) {
                let covered = requested - excess.get(&resource).unwrap_or(&0);
                *used.entry(resource).or_default() += covered;
            }
        }
        limits.check(&by_queue)
    }
}
