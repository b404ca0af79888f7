//! Whether a Workload that waits should have been admitted.
//!
//! There is no victim search here, only a bound on it: evicting every candidate. Where the scan's
//! outcome hangs on more than that, the Workload is given the benefit of the doubt.

use std::cmp::Reverse;

use sluice_crds::{
    BorrowWithinCohortPolicy, FlavorFungibilityPolicy::MayStopSearch, FlavorFungibilityPreference,
    PreemptionPolicy, QueueingStrategy, Workload,
};

use super::rules::{Rules, combinations, created, live_count, sum};
use crate::tests::fixture::*;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Fit,
    MayFindVictims,
    NoCandidates,
    NoFit,
}

impl Rules<'_> {
    /// Returns the number of Workloads that may be tried, and wait.
    pub(super) fn assert_nothing_fits(&self) -> usize {
        let waiting = self.waiting();
        for &(workload, queue) in &waiting {
            let counts = [Some(live_count(workload)), workload.spec.pod_sets[0].min_count];
            let mut fitting =
                counts.into_iter().flatten().filter_map(|count| self.scan(workload, queue, count));
            let Some(amounts) = fitting.next() else {
                continue;
            };
            let level = self.level(queue, &amounts);
            let others = waiting.iter().filter(|(_, other)| {
                *other != queue && self.model.root(other) == self.model.root(queue)
            });
            let claims: Vec<_> =
                others.map(|&(head, other)| self.claim(head, other, (level, workload))).collect();
            let request = Charge { queue: queue.into(), amounts };
            assert!(
                !self.model.clone().with(&claims, 1).fits(&request),
                "{:?} waits, though {request:?} fits beside {claims:?}: {:?}",
                workload.metadata.name,
                find(workload, "QuotaReserved"),
            );
        }
        waiting.len()
    }

    /// The Workloads that may be tried, with their queues. In a strict queue that is only the first.
    fn waiting(&self) -> Vec<(&Workload, &str)> {
        let unreserved =
            self.cluster.seen.iter().filter(|(name, _)| !self.charges.contains_key(*name));
        let unreserved = unreserved.filter(|(_, workload)| !self.is_at_a_limit(workload));
        let all: Vec<_> = unreserved.filter_map(|(_, w)| Some((w, self.open_queue(w)?))).collect();
        let is_held_up = |workload, queue| {
            let mut ahead = all.iter().filter(|(other, _)| merit(other) < merit(workload));
            self.is_strict(queue) && ahead.any(|(_, other)| *other == queue)
        };
        all.iter().copied().filter(|&(workload, queue)| !is_held_up(workload, queue)).collect()
    }

    /// What the scan assigns, if its outcome is sure to be Fit.
    fn scan(&self, workload: &Workload, queue: &str, count: i32) -> Option<Amounts> {
        let policy = &self.spec(queue).flavor_fungibility;
        let prefers_victims =
            policy.preference == Some(FlavorFungibilityPreference::PreemptionOverBorrowing);
        let mut taken = Amounts::new();
        'pod_sets: for options in self.options(workload, count) {
            let (mut fitting, mut has_rival) = (Vec::new(), false);
            for option in options {
                let total = sum(taken.clone(), &option);
                let mut judged = total.clone();
                judged.retain(|pair, _| option.contains_key(pair));
                let level = self.level(queue, &judged);
                match self.mode(workload, queue, &judged) {
                    Mode::Fit if level == 0 || policy.when_can_borrow == MayStopSearch => {
                        taken = total;
                        continue 'pod_sets;
                    }
                    Mode::Fit => fitting.push((level, total)),
                    Mode::MayFindVictims if policy.when_can_preempt == MayStopSearch => {
                        return None;
                    }
                    Mode::MayFindVictims => has_rival |= prefers_victims,
                    Mode::NoCandidates | Mode::NoFit => {}
                }
            }
            let best = fitting.into_iter().min_by_key(|(level, _)| *level);
            taken = best.filter(|_| !has_rival)?.1;
        }
        Some(taken)
    }

    fn mode(&self, workload: &Workload, queue: &str, amounts: &Amounts) -> Mode {
        let policy = &self.spec(queue).preemption;
        let preempts_to_borrow = policy.borrow_within_cohort.policy
            != BorrowWithinCohortPolicy::Never
            || (self.is_fair() && policy.reclaim_within_cohort != PreemptionPolicy::Never);
        let modes = amounts.iter().map(|(pair, &amount)| {
            let cell = self.model.at(queue, pair);
            let is_entitled = amount <= cell.own().nominal || cell.climb(amount).1;
            if amount > cell.potential() {
                return Mode::NoFit;
            } else if amount <= cell.available() {
                return Mode::Fit;
            } else if !is_entitled && !preempts_to_borrow {
                return Mode::NoFit;
            }
            let candidates = self.candidates(workload, &[pair]).into_iter();
            let emptied = self.model.clone().with(candidates.map(|(_, charge)| charge), -1);
            if amount <= emptied.at(queue, pair).available() {
                Mode::MayFindVictims
            } else {
                Mode::NoCandidates
            }
        });
        modes.max().unwrap()
    }

    fn level(&self, queue: &str, amounts: &Amounts) -> usize {
        let levels =
            amounts.iter().map(|(pair, &amount)| self.model.at(queue, pair).climb(amount).0);
        levels.max().unwrap()
    }

    /// The most that a blocked head may hold against a later one, whichever flavors its scan is at.
    fn claim(&self, head: &Workload, queue: &str, later: (usize, &Workload)) -> Charge {
        let mut claim = Charge { queue: queue.into(), amounts: Amounts::new() };
        if !self.is_strict(queue)
            || self.spec(queue).preemption.reclaim_within_cohort == PreemptionPolicy::Any
        {
            return claim;
        }
        for amounts in combinations(&self.options(head, live_count(head))) {
            if matches!(self.mode(head, queue, &amounts), Mode::Fit | Mode::NoFit) {
                continue;
            }
            // A level is measured with the victims gone, so candidates can lower it.
            let level = self.level(queue, &amounts);
            let has_candidates = !self.candidates(head, &Vec::from_iter(amounts.keys())).is_empty();
            let lowest = if has_candidates { 0 } else { level };
            // Under fair sharing the order moves with every claim, so any head may come first.
            if !self.is_fair() && (lowest, merit(head)) > (later.0, merit(later.1)) {
                continue;
            }
            for (pair, request) in amounts {
                let cell = self.model.at(queue, &pair);
                let extra = if level > 0 { cell.own().borrowing_limit } else { Some(0) };
                let room = extra.map_or(request, |extra| cell.own().nominal + extra - cell.used());
                let held = claim.amounts.entry(pair).or_default();
                *held = room.min(request).max(*held);
            }
        }
        claim
    }

    fn is_strict(&self, queue: &str) -> bool {
        self.spec(queue).queueing_strategy == QueueingStrategy::StrictFIFO
    }
}

/// The least goes first.
fn merit(workload: &Workload) -> impl Ord + '_ {
    (Reverse(workload.spec.priority), created(workload), &workload.metadata.uid)
}
