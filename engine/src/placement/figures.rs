//! What each domain of a tree holds of the pods of one step, kept up to date as the room changes.

use super::NodeView;
use super::constraints::{Fallback, Layer};
use super::pod_fit::PodFit;
use super::steps::Step;
use crate::capacity::Layout;
use crate::model::{Amounts, Leaf};

pub(super) struct Figures<'a> {
    pub(super) view: NodeView<'a>,
    pub(super) step: Step<'a>,
    pub(super) layout: &'a Layout,
    pub(super) workers: PodFit<'a>,
    pub(super) leader: Option<PodFit<'a>>,
    pub(super) slice: Layer,
    /// The number of slices to place. Only slices within slices can leave the last one short of pods.
    pub(super) wanted: i64,
    /// By domain.
    pub(super) domains: Vec<Holds>,
    /// How many domains at the start depth hold every slice.
    large_enough: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Holds {
    pub(super) pods: i64,
    /// Zero below the depth of the slices.
    pub(super) slices: i64,
    /// How many domains of slices could take the rest of the pods beside all the slices that they hold.
    pub(super) rests: i64,
    /// How many workers fewer the domain holds beside the leader. Absent if it has no room for the leader.
    pub(super) leader_cost: Option<i64>,
}

impl<'a> Figures<'a> {
    pub(super) fn new(view: NodeView<'a>, step: Step<'a>) -> Self {
        let layout = step.tree.layout();
        let fit = |(_, pod_set)| PodFit::new(view, layout, pod_set, layout.under(&step.within));
        let (workers, leader) = (fit(step.workers), step.leader.map(fit));
        let slice = step.constraints.slice(layout.leaf_depth());
        let wanted = (step.count + slice.size - 1) / slice.size;
        let domains = vec![Holds::default(); layout.domains.len()];
        let mut figures =
            Self { view, step, layout, workers, leader, slice, wanted, domains, large_enough: 0 };
        for (depth, domains) in layout.depths.iter().enumerate().rev() {
            for domain in domains.clone() {
                figures.set(domain, depth, figures.count(domain, depth));
            }
        }
        figures
    }

    /// Takes `amounts` out of a leaf so many times, which may be negative.
    pub(super) fn charge(&mut self, leaf: &Leaf, amounts: &Amounts, times: i32) {
        for &leaf in self.layout.affected_by(leaf) {
            self.workers.charge(leaf, amounts, times);
            self.leader.iter_mut().for_each(|leader| leader.charge(leaf, amounts, times));
            let (mut domain, mut depth) = (self.layout.domain_of(leaf), self.layout.leaf_depth());
            let mut new = self.count(domain, depth);
            while let old = self.set(domain, depth, new)
                && old != new
                && depth > 0
            {
                (domain, depth) = (self.layout.domains[domain].parent, depth - 1);
                new = self.with_child(domain, depth, old, new);
            }
        }
    }

    /// Whether the workers fit, if their leader is left out.
    pub(super) fn has_enough(&self) -> bool {
        match self.step.constraints.fallback {
            Fallback::Fail => self.large_enough > 0,
            Fallback::Climb | Fallback::Spread => self.is_enough(self.domains[0]),
        }
    }

    /// Whether a domain holds every slice, and the rest of the pods after them.
    pub(super) fn is_enough(&self, Holds { slices, rests, .. }: Holds) -> bool {
        let lacks_rest = self.step.rest() > 0 && rests == 0;
        slices >= self.wanted + i64::from(lacks_rest)
    }

    /// Returns what the domain held before.
    fn set(&mut self, domain: usize, depth: usize, new: Holds) -> Holds {
        let old = std::mem::replace(&mut self.domains[domain], new);
        if depth == self.step.constraints.start {
            self.large_enough += usize::from(self.is_enough(new));
            self.large_enough -= usize::from(self.is_enough(old));
        }
        old
    }

    fn count(&self, domain: usize, depth: usize) -> Holds {
        if depth == self.layout.leaf_depth() {
            let leaf = self.layout.domains[domain].leaves.start;
            let pods = self.workers.pods(leaf);
            let leader = self.leader.as_ref().filter(|leader| leader.pods(leaf) > 0);
            let leader_cost = leader.map(|it| pods - self.workers.pods_beside(leaf, it.size));
            return self.at_depth(depth, Holds { pods, leader_cost, ..Holds::default() });
        }
        let (children, unit) = (self.children(domain), self.step.constraints.unit(depth + 1));
        let pods = children.iter().map(|it| round_down(it.pods, unit)).sum();
        let (slices, rests) =
            children.iter().fold((0, 0), |sum, it| (sum.0 + it.slices, sum.1 + it.rests));
        self.at_depth(depth, Holds { pods, slices, rests, leader_cost: self.leader_cost(domain) })
    }

    /// What a domain holds now that one of its children has changed, without a look at the others if possible.
    fn with_child(&self, domain: usize, depth: usize, old: Holds, new: Holds) -> Holds {
        let (was, unit) = (self.domains[domain], self.step.constraints.unit(depth + 1));
        let pods = was.pods + round_down(new.pods, unit) - round_down(old.pods, unit);
        let leader_cost = if old.leader_cost == new.leader_cost {
            was.leader_cost
        } else {
            self.leader_cost(domain)
        };
        let (slices, rests) =
            (was.slices + new.slices - old.slices, was.rests + new.rests - old.rests);
        self.at_depth(depth, Holds { pods, slices, rests, leader_cost })
    }

    /// At the depth of the slices they are counted from the pods, and above it they are the children's.
    fn at_depth(&self, depth: usize, sums: Holds) -> Holds {
        if depth != self.slice.depth {
            return sums;
        }
        let has_rest = self.step.rest() > 0 && sums.pods % self.slice.size >= self.step.rest();
        Holds { slices: sums.pods / self.slice.size, rests: has_rest.into(), ..sums }
    }

    fn leader_cost(&self, domain: usize) -> Option<i64> {
        self.leader
            .as_ref()
            .and_then(|_| self.children(domain).iter().filter_map(|it| it.leader_cost).min())
    }

    fn children(&self, domain: usize) -> &[Holds] {
        &self.domains[self.layout.domains[domain].children.clone()]
    }
}

pub(super) fn round_down(pods: i64, unit: i64) -> i64 {
    if unit == 1 { pods } else { pods / unit * unit }
}
