//! The search for flavors: greedy, pod set by pod set, with no backtracking.

use std::collections::BTreeMap;

use sluice_crds::{FlavorFungibilityPolicy, FlavorFungibilityPreference};

use super::on_nodes::Excluded;
use super::preempt::{Search, Solution};
use crate::capacity::{Cap, Nodes, Room, Trial};
use crate::catalog::{Catalog, Group, QueueConfig, TopologyUse, flavor_mismatch};
use crate::model::{
    Amount, Assignment, Cause, Demand, FlavorId, FlavorResource, NodeUsage, Obstacle, PodSetChoice,
    QuotaNodeId, ResourceId, Usage,
};
use crate::queueing::Victim;

/// Where the next scan starts, by group of pod sets and resource group. Absent is the first flavor.
pub(super) type Positions = BTreeMap<(usize, usize), usize>;

pub(super) struct Scan<'a> {
    pub(super) queue: &'a QueueConfig,
    pub(super) node: QuotaNodeId,
    pub(super) catalog: &'a Catalog,
    /// The id of the resource `pods`, if the queue covers it.
    pub(super) pods: Option<ResourceId>,
    pub(super) demand: &'a Demand,
    /// What the submitter's limits leave of the demand, which then stands for the full count.
    pub(super) cap: Cap,
    pub(super) trial: Trial<'a>,
    /// Without a search for victims, only free quota is used.
    pub(super) search: Option<Search<'a>>,
    pub(super) topology: TopologyUse,
    pub(super) nodes: &'a Nodes,
    /// What counts as free on the nodes.
    pub(super) room: Room,
    /// Free besides, at the time that is looked at.
    pub(super) freed: &'a NodeUsage,
    /// Not to be taken, though it is free.
    pub(super) kept_for_others: &'a NodeUsage,
    pub(super) excluded: Excluded,
}

#[derive(Debug, Default)]
pub(super) struct Attempt {
    /// Absent if some pod set found no flavor at all.
    pub(super) assignment: Option<Assignment>,
    pub(super) causes: Vec<Cause>,
    pub(super) next: Positions,
    /// Empty if the assignment fits, or if no eviction would help.
    pub(super) victims: Vec<Victim>,
    /// More room on the nodes may change the outcome.
    pub(super) waits_for_nodes: bool,
}

impl Attempt {
    /// Whether the Workload can have its assignment, now or once its victims have gone.
    pub(super) fn is_solved(&self) -> bool {
        !self.victims.is_empty() || self.assignment.as_ref().is_some_and(Assignment::fits)
    }

    /// Adds a cause, unless the attempt has it already.
    pub(super) fn add_cause(&mut self, cause: Cause) {
        if !self.causes.iter().any(|known| known.same_cause(&cause)) {
            self.causes.push(cause);
        }
    }
}

/// How an amount could be had, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    NoFit,
    /// The queue is entitled to the amount, but may evict no Workload that holds it.
    NoCandidates,
    /// By evicting from the own queue.
    Preempt,
    /// By evicting from other queues only.
    Reclaim,
    Fit,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Score {
    pub(super) mode: Mode,
    pub(super) level: u32,
}

/// One flavor, judged for every requested resource of its group.
struct Offer {
    flavor: FlavorId,
    worst: Score,
    scores: Vec<(FlavorResource, Score)>,
}

impl Scan<'_> {
    /// `reduced` gives one pod set, by index, a smaller count.
    pub(super) fn run(&mut self, from: &Positions, reduced: Option<(usize, i32)>) -> Attempt {
        let choice = |count| PodSetChoice { count, usage: Usage::default() };
        let choices = self.demand.pod_sets.iter().map(|set| choice(set.count));
        let mut assignment = Assignment { pod_sets: choices.collect(), ..Assignment::default() };
        if let Some((index, count)) = reduced.or(self.cap) {
            assignment.pod_sets[index].count = count;
        }
        // A slice starts with its predecessor's usage subtracted, so every amount that is tested is
        // what it needs on top.
        let paid = self.demand.base.iter().flat_map(|base| base.usage.iter());
        assignment.usage = paid.map(|(pair, amount)| (pair, -amount)).collect();
        let mut attempt = Attempt::default();
        for (index, members) in self.demand.groups.iter().enumerate() {
            let mut obstacles = Vec::new();
            let contested_before = assignment.contested.len();
            let next = self.assign(index, from, &mut assignment, &mut obstacles);
            if next.is_none() || assignment.contested.len() > contested_before {
                let pod_set = &self.demand.shape.pod_sets[members[0]].name;
                let cause = |obstacle| Cause { pod_set: pod_set.clone(), obstacle };
                attempt.causes.extend(obstacles.into_iter().map(cause));
            }
            let Some(mut next) = next else { return attempt };
            attempt.next.append(&mut next);
        }
        if self.demand.base.is_some() {
            assignment.usage = assignment.usage.iter().filter(|&(_, amount)| amount > 0).collect();
        }
        Attempt { assignment: Some(assignment), ..attempt }
    }

    /// Gives one group of pod sets a flavor in each resource group. Returns its new positions.
    fn assign(
        &mut self,
        index: usize,
        from: &Positions,
        assignment: &mut Assignment,
        obstacles: &mut Vec<Obstacle>,
    ) -> Option<Positions> {
        let members = &self.demand.groups[index];
        let mut requests: BTreeMap<ResourceId, Amount> = BTreeMap::new();
        for &member in members {
            for (resource, amount) in self.requests(member, assignment.pod_sets[member].count) {
                *requests.entry(resource).or_default() += amount;
            }
        }
        let uncovered = requests.iter().filter(|&(&resource, &amount)| {
            amount > 0 && !self.catalog.settings.ignores_uncovered && !self.queue.covers(resource)
        });
        obstacles.extend(uncovered.map(|(&resource, _)| Obstacle::NotCovered(resource)));
        if !obstacles.is_empty() {
            return None;
        }

        let mut next = Positions::new();
        for (group_index, group) in self.queue.groups.iter().enumerate() {
            let wanted: Vec<_> =
                group.resources.iter().filter_map(|id| Some((*id, *requests.get(id)?))).collect();
            if wanted.is_empty() {
                continue;
            }
            let start = from.get(&(index, group_index)).copied().unwrap_or(0);
            let mut met = Vec::new();
            let (offer, resume) =
                self.choose(group, start, index, &wanted, &assignment.usage, &mut met);
            if offer.as_ref().is_none_or(|offer| offer.worst.mode != Mode::Fit) {
                obstacles.append(&mut met);
            }
            let offer = offer?;
            next.extend(resume.map(|position| ((index, group_index), position)));
            for &(pair, score) in &offer.scores {
                assignment.level = assignment.level.max(score.level);
                if score.mode != Mode::Fit {
                    assignment.contested.push(pair);
                }
            }
            for &member in members {
                let requests = self.requests(member, assignment.pod_sets[member].count);
                for (resource, amount) in requests.filter(|it| group.resources.contains(&it.0)) {
                    let pair = FlavorResource { flavor: offer.flavor, resource };
                    assignment.pod_sets[member].usage.add(pair, amount);
                    assignment.usage.add(pair, amount);
                }
            }
        }
        Some(next)
    }

    fn requests(&self, pod_set: usize, count: i32) -> impl Iterator<Item = (ResourceId, Amount)> {
        let pods = self.pods.map(|pods| (pods, Amount::from(count)));
        self.demand.pod_sets[pod_set].requests(count).chain(pods)
    }

    /// The flavor to take, and where to resume if the scan stopped short of the last one.
    fn choose(
        &mut self,
        group: &Group,
        start: usize,
        index: usize,
        wanted: &[(ResourceId, Amount)],
        taken: &Usage,
        obstacles: &mut Vec<Obstacle>,
    ) -> (Option<Offer>, Option<usize>) {
        let members = &self.demand.groups[index];
        let kept =
            self.demand.base.as_ref().and_then(|base| base.flavor(members[0], &group.resources));
        let withdrawn = kept.filter(|kept| !group.flavors.contains(kept));
        obstacles.extend(withdrawn.map(Obstacle::FlavorWithdrawn));
        let mut best: Option<Offer> = None;
        for (position, &flavor) in group.flavors.iter().enumerate().skip(start) {
            if kept.is_some_and(|kept| kept != flavor) || self.excluded.contains(&(index, flavor)) {
                continue;
            }
            if let Some(obstacle) = self.mismatch(flavor, group, members) {
                obstacles.push(obstacle);
                continue;
            }
            let mut offer =
                Offer { flavor, worst: Score { mode: Mode::Fit, level: 0 }, scores: Vec::new() };
            for &(resource, amount) in wanted {
                let pair = FlavorResource { flavor, resource };
                let score = self.score(pair, amount + taken.get(pair), obstacles);
                if self.rank(score) < self.rank(offer.worst) {
                    offer.worst = score;
                }
                offer.scores.push((pair, score));
            }
            if self.is_good_enough(offer.worst) {
                return (Some(offer), Some(position + 1).filter(|&it| it < group.flavors.len()));
            }
            let is_better =
                best.as_ref().is_none_or(|best| self.rank(offer.worst) > self.rank(best.worst));
            if offer.worst.mode != Mode::NoFit && is_better {
                best = Some(offer);
            }
        }
        (best, None)
    }

    fn mismatch(&self, flavor: FlavorId, group: &Group, members: &[usize]) -> Option<Obstacle> {
        let spec = self.catalog.flavors.get(&flavor)?;
        let mut pods = members.iter().flat_map(|&member| &self.demand.shape.pod_sets[member].pod);
        let of_topology =
            members.iter().find_map(|&it| self.topology_mismatch(flavor, &group.resources, it));
        Some(Obstacle::Mismatch(
            flavor,
            of_topology.or_else(|| pods.find_map(|pod| flavor_mismatch(spec, pod)))?,
        ))
    }

    fn score(
        &mut self,
        pair: FlavorResource,
        amount: Amount,
        obstacles: &mut Vec<Obstacle>,
    ) -> Score {
        let capacity = self.trial.tree().bounds_of(self.node, pair).potential;
        if amount > capacity {
            obstacles.push(Obstacle::AboveCapacity { pair, request: amount, capacity });
            return Score { mode: Mode::NoFit, level: 0 };
        }
        let reach = self.trial.borrowing_level(self.node, pair, amount);
        let available = self.trial.available(self.node, pair);
        if amount <= available {
            return Score { mode: Mode::Fit, level: reach.level };
        }
        obstacles.push(Obstacle::Short { pair, missing: amount - available });
        let is_entitled = amount <= self.trial.tree().bounds_of(self.node, pair).declared.nominal
            || reach.below_root;
        let search = self.search.as_ref();
        let Some(search) = search.filter(|it| is_entitled || it.may_preempt_to_borrow()) else {
            return Score { mode: Mode::NoFit, level: reach.level };
        };
        match search.run(&mut self.trial, &Usage::from_iter([(pair, amount)]), &[pair], None) {
            None => Score { mode: Mode::NoCandidates, level: reach.level },
            Some(Solution { victims, level }) => {
                let evicts_own = victims.iter().any(|victim| victim.node == self.node);
                Score { mode: if evicts_own { Mode::Preempt } else { Mode::Reclaim }, level }
            }
        }
    }

    /// Greater is better.
    fn rank(&self, score: Score) -> (Mode, i64, i64) {
        let (mode, level) = (score.mode as i64, -i64::from(score.level));
        match (score.mode, self.queue.spec.flavor_fungibility.preference) {
            (Mode::NoFit, _) => (Mode::NoFit, 0, 0),
            (Mode::NoCandidates, _) => (Mode::NoCandidates, level, 0),
            (_, Some(FlavorFungibilityPreference::PreemptionOverBorrowing)) => {
                (Mode::Fit, level, mode)
            }
            _ => (Mode::Fit, mode, level),
        }
    }

    fn is_good_enough(&self, score: Score) -> bool {
        let policy = &self.queue.spec.flavor_fungibility;
        let may_stop = |when| when == FlavorFungibilityPolicy::MayStopSearch;
        score.mode > Mode::NoCandidates
            && (score.mode == Mode::Fit || may_stop(policy.when_can_preempt))
            && (score.level == 0 || may_stop(policy.when_can_borrow))
    }
}
