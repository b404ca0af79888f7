//! From the figures to the leaves: choose domains at one level, then hand their pods down level by level.
//!
//! Domains are numbered in the order of their paths, so the number settles every tie.

use super::Places;
use super::constraints::Fallback;
use super::figures::{Figures, Holds, round_down};
use crate::model::Name;

/// What one domain is given.
#[derive(Clone, Copy, Debug)]
struct Share {
    domain: usize,
    /// Slices, down to their depth, and pods below it.
    count: i64,
    has_leader: bool,
}

/// `within` is the path of a domain that the first choice must be in.
pub(super) fn assign<'a>(figures: &Figures<'a>, within: &[Name]) -> Option<Places<'a>> {
    let Figures { layout, step, slice, .. } = figures;
    let (mut shares, depth) = figures.choose(within)?;
    // Pods that are spread over the top are in one domain too, which is the whole tree.
    let single_depth = if shares.len() == 1 { depth } else { 0 };
    let is_balanced = step.constraints.is_balanced && single_depth + 1 >= step.constraints.start;
    for _ in depth..slice.depth {
        let children =
            shares.iter().flat_map(|share| layout.domains[share.domain].children.clone());
        shares = figures.distribute(figures.sorted(children), is_balanced)?;
    }
    if is_balanced {
        figures.even_out(&mut shares);
    }
    shares.iter_mut().for_each(|share| share.count *= slice.size);
    for depth in slice.depth + 1..=layout.leaf_depth() {
        shares = shares.iter().flat_map(|share| figures.split(share, depth)).collect();
    }
    shares.sort_unstable_by_key(|share| share.domain);
    let (mut places, mut left) = (Places::new(), step.count);
    for Share { domain, count, has_leader } in shares {
        let (leaf, count) =
            (&layout.leaves[layout.domains[domain].leaves.start].leaf, count.min(left));
        places.extend(step.leader.filter(|_| has_leader).map(|(position, _)| (position, leaf, 1)));
        places.extend((count > 0).then_some((step.workers.0, leaf, count.try_into().ok()?)));
        left -= count;
    }
    Some(places)
}

impl Figures<'_> {
    /// The first shares, and their depth.
    fn choose(&self, within: &[Name]) -> Option<(Vec<Share>, usize)> {
        let constraints = &self.step.constraints;
        let last = if constraints.fallback == Fallback::Climb { 1 } else { constraints.start };
        for depth in (last..=constraints.start).rev() {
            let holding = self.layout.depths[depth].clone().filter_map(|domain| {
                let Holds { pods, slices, .. } =
                    self.beside_leader(domain).filter(|it| self.is_enough(*it))?;
                self.layout
                    .path(domain, depth)
                    .starts_with(within)
                    .then_some((slices, pods, domain))
            });
            if let Some((.., domain)) = holding.min() {
                return Some((vec![self.all_in(domain)], depth));
            }
        }
        if constraints.fallback == Fallback::Fail {
            return None;
        }
        let (mut list, is_balanced) = (
            self.sorted(self.layout.depths[last].clone()),
            constraints.is_balanced && constraints.start == 1,
        );
        if self.leader.is_none() {
            return Some((self.fill(&list, self.wanted, is_balanced)?, last));
        }
        let hosts = list.iter().copied().filter(self.can_seat_leader(&list));
        let seat = hosts
            .min_by_key(|&domain| self.beside_leader(domain).map(|it| self.sort_key(it, domain)))?;
        list.retain(|&domain| domain != seat);
        Some((self.fill_around_leader(seat, &list, is_balanced)?, last))
    }

    /// Shares all the slices out again, among the children of the domains that had them.
    fn distribute(&self, mut list: Vec<usize>, is_balanced: bool) -> Option<Vec<Share>> {
        if self.leader.is_none() {
            return self.fill(&list, self.wanted, is_balanced);
        }
        let seat = list.iter().position(self.can_seat_leader(&list))?;
        list[..=seat].rotate_right(1);
        let room = |domain: usize| {
            Some(self.beside_leader(domain)?.slices).filter(|&it| it >= self.wanted)
        };
        match room(list[0]) {
            None => self.fill_around_leader(list[0], &list[1..], is_balanced),
            Some(_) if self.step.constraints.is_least_free => Some(vec![self.all_in(list[0])]),
            Some(_) => {
                let holding = list.iter().filter_map(|&domain| Some((room(domain)?, domain)));
                holding.min_by_key(|(room, _)| *room).map(|(_, domain)| vec![self.all_in(domain)])
            }
        }
    }

    /// Gives each domain all that it holds, until one holds all that remains. Under best fit the tightest
    /// such domain takes that, unless the pods are to be evened out afterwards.
    fn fill(&self, list: &[usize], mut left: i64, is_balanced: bool) -> Option<Vec<Share>> {
        let (mut shares, slices) = (Vec::new(), |domain: usize| self.domains[domain].slices);
        for (index, &domain) in list.iter().enumerate().filter(|(_, domain)| slices(**domain) > 0) {
            if left == 0 {
                break;
            }
            let is_last =
                slices(domain) >= left && !self.step.constraints.is_least_free && !is_balanced;
            let holding = list[index..].iter().copied().filter(|&it| slices(it) >= left);
            let domain = if is_last { holding.min_by_key(|&it| slices(it))? } else { domain };
            let count = slices(domain).min(left);
            shares.push(Share { domain, count, has_leader: false });
            left -= count;
        }
        (left == 0).then_some(shares)
    }

    fn fill_around_leader(
        &self,
        seat: usize,
        others: &[usize],
        is_balanced: bool,
    ) -> Option<Vec<Share>> {
        let count = self.beside_leader(seat)?.slices.min(self.wanted);
        let mut shares = self.fill(others, self.wanted - count, is_balanced)?;
        shares.push(Share { domain: seat, count, has_leader: true });
        Some(shares)
    }

    /// Whether the leader can go to a domain of the list, and leave the list enough room for the workers.
    fn can_seat_leader(&self, list: &[usize]) -> impl Fn(&usize) -> bool + use<'_> {
        let spare =
            list.iter().map(|&domain| self.domains[domain].slices).sum::<i64>() - self.wanted;
        move |&domain| self.domains[domain].leader_cost.is_some_and(|cost| cost <= spare)
    }

    /// Moves slices from the domains that have most to those that have room.
    fn even_out(&self, shares: &mut [Share]) {
        let room = |share: &Share| {
            let Holds { slices, leader_cost, .. } = self.domains[share.domain];
            slices - leader_cost.filter(|_| share.has_leader).unwrap_or(0)
        };
        shares.sort_by_key(|share| (room(share), std::cmp::Reverse(share.domain)));
        let (mut left, count) = (self.wanted, shares.len() as i64);
        for (share, sharing) in shares.iter_mut().zip((1..=count).rev()) {
            share.count = room(share).min(left / sharing);
            left -= share.count;
        }
    }

    /// Below the depth of the slices, a domain hands its own pods to its own children, the fullest first.
    fn split(&self, share: &Share, depth: usize) -> Vec<Share> {
        let mut children = Vec::from_iter(self.layout.domains[share.domain].children.clone());
        children.sort_unstable_by_key(|&child| (self.domains[child].pods, child));
        let (mut left, unit) = (share.count, self.step.constraints.unit(depth));
        let shares = children.into_iter().map(|domain| {
            let count = round_down(self.domains[domain].pods, unit).min(left);
            left -= count;
            Share { domain, count, has_leader: false }
        });
        shares.filter(|share| share.count > 0).collect()
    }

    /// Domains that hold nothing are left out.
    fn sorted(&self, domains: impl Iterator<Item = usize>) -> Vec<usize> {
        let is_useful = |it: &Holds| it.slices > 0 || it.leader_cost.is_some();
        let useful = domains.filter(|&domain| is_useful(&self.domains[domain]));
        let mut keys =
            Vec::from_iter(useful.map(|domain| self.sort_key(self.domains[domain], domain)));
        keys.sort_unstable();
        keys.into_iter().map(|(.., domain)| domain).collect()
    }

    fn sort_key(&self, Holds { pods, slices, .. }: Holds, domain: usize) -> (i64, i64, usize) {
        (if self.step.constraints.is_least_free { slices } else { -slices }, pods, domain)
    }

    /// What a domain holds beside the leader, if there is one. `None` if it has no room for the leader.
    fn beside_leader(&self, domain: usize) -> Option<Holds> {
        let holds = self.domains[domain];
        let cost = if self.leader.is_some() { holds.leader_cost? } else { 0 };
        Some(Holds { pods: holds.pods - cost, slices: holds.slices - cost, ..holds })
    }

    fn all_in(&self, domain: usize) -> Share {
        Share { domain, count: self.wanted, has_leader: self.leader.is_some() }
    }
}
