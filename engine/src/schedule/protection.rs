//! When a protected Workload can start, and whether other work would delay that.

use jiff::Timestamp;

use super::scan::{Attempt, Scan};
use crate::capacity::{AccountUsage, Against, Forecast, Room, TreePosition};
use crate::model::{
    Account, Amount, Assignment, Demand, FlavorResource, Length, Measure, NodeUsage, QueueId,
    QuotaNodeId, Usage, WorkloadId, after, period_around,
};
use crate::queueing::{End, Entry, Queueing, Victim, View};

#[derive(Debug)]
pub(crate) struct Protection {
    pub(super) workload: WorkloadId,
    pub(super) queue: QueueId,
    pub(crate) start: Timestamp,
    /// Only a higher priority or lost capacity can make the start later.
    pub(crate) is_promise: bool,
    /// The first time at which work may turn out to run longer than was expected.
    pub(super) review_at: Timestamp,
    /// The Workload is a preemptor, and starts when its victims have had their minimum runtime.
    awaits_min_runtime: bool,
    borrows: bool,
    usage: Usage,
    /// The tree at the start, with the Workload in it.
    ledger: Forecast,
    places: NodeUsage,
    /// The places that are given back by the start.
    freed: NodeUsage,
    /// What its submitter's limits leave at the start.
    spare: Vec<(Account, Measure, Amount)>,
}

/// A Workload that is to start now, perhaps in place of victims.
#[derive(Clone, Copy)]
pub(super) struct Passing<'a> {
    pub(super) workload: WorkloadId,
    pub(super) queue: QueueId,
    pub(super) node: QuotaNodeId,
    pub(super) assignment: &'a Assignment,
    pub(super) victims: &'a [Victim],
}

struct Ending<'a> {
    end: End,
    entry: &'a Entry,
    queue: QueueId,
    node: QuotaNodeId,
    usage: &'a Usage,
    places: &'a NodeUsage,
}

/// What other queues are taken to do until the start.
#[derive(Clone, Copy, PartialEq)]
enum Outlook {
    StartNothing,
    /// Each fills its own quota, which no protection can keep from it. Only ends that are certain count.
    FillTheirQuota,
}

/// Whether the demand would fit with nothing running but the work that never ends.
pub(super) fn could_ever_fit(queueing: &Queueing, queue: QueueId, demand: &Demand) -> bool {
    let view = queueing.view();
    let fit = |TreePosition { tree, node }| {
        let (mut ledger, mut places) = (queueing.capacity().empty_forecast(tree), Vec::new());
        let base = demand.base.as_ref();
        base.iter().for_each(|base| ledger.apply(node, &base.usage, 1));
        for (node, queue) in queueing.capacity().tree(tree).queues() {
            let others = view.queues[queue]
                .holders
                .iter()
                .filter(|&&id| base.is_none_or(|it| it.predecessor != id));
            let endless = others
                .map(|&id| &view.workloads[id])
                .filter(|it| it.record.is_serving && view.expected_end(it, queue).is_none());
            for (usage, on_nodes) in endless.filter_map(Entry::planned) {
                ledger.apply(node, usage, 1);
                places.extend(on_nodes.iter().map(|(leaf, it)| (leaf, it, 1)));
            }
        }
        let kept = NodeUsage::of(places);
        let scan = Scan::on_forecast(queueing, queue, demand, &mut ledger, Room::Unassigned)?;
        Scan { kept_for_others: &kept, ..scan }.fit_partly()
    };
    queueing.capacity().position(queue).and_then(fit).is_some()
}

impl Protection {
    /// The earliest start of the queue's protected Workload, and then its promised start if that is another.
    /// Empty if the queue protects nobody, or a preemptor.
    pub(crate) fn all_of(queueing: &Queueing, queue: QueueId) -> Vec<Self> {
        let earliest = Self::of(queueing, queue, Outlook::StartNothing);
        let is_open = earliest
            .as_ref()
            .is_some_and(|it| !it.is_promise && it.ledger.tree().queues().nth(1).is_some());
        let promised =
            is_open.then(|| Self::of(queueing, queue, Outlook::FillTheirQuota)).flatten();
        earliest.into_iter().chain(promised.filter(|it| it.is_promise)).collect()
    }

    /// For a preemptor that would make this attempt at `start`.
    pub(super) fn of_preemptor(
        queueing: &Queueing,
        workload: WorkloadId,
        queue: QueueId,
        start: Timestamp,
        attempt: Attempt,
    ) -> Option<Self> {
        let (TreePosition { tree, node }, assignment) =
            (queueing.capacity().position(queue)?, attempt.assignment?);
        let (mut ledger, mut freed) = (queueing.capacity().forecast(tree), Vec::new());
        for victim in &attempt.victims {
            let (usage, places) = queueing.view().workloads[victim.workload].planned()?;
            ledger.apply(victim.node, usage, -1);
            freed.extend(places.iter().map(|(leaf, it)| (leaf, it, 1)));
        }
        ledger.apply(node, &assignment.usage, 1);
        Some(Self {
            workload,
            queue,
            start,
            is_promise: false,
            review_at: start,
            awaits_min_runtime: true,
            borrows: assignment.level > 0,
            places: assignment.node_usage().cloned().unwrap_or_default(),
            usage: assignment.usage,
            ledger,
            freed: NodeUsage::of(freed),
            spare: Vec::new(),
        })
    }

    fn of(queueing: &Queueing, queue: QueueId, outlook: Outlook) -> Option<Self> {
        let view = queueing.view();
        let workload = view.queues[queue].front.protected?;
        let (_, _, demand) =
            view.waiting(view.workloads.get(workload).filter(|it| it.hold.is_none())?)?;
        let tree = queueing.capacity().tree(queueing.capacity().position(queue)?.tree);
        let mut endings = Vec::new();
        for (node, queue) in tree.queues() {
            let ids = view.queues[queue].holders.iter().chain(&view.queues[queue].preemptors);
            let ids =
                ids.filter(|&&id| demand.base.as_ref().is_none_or(|base| base.predecessor != id));
            endings.extend(ids.map(|&id| &view.workloads[id]).filter_map(|entry| {
                let ((usage, places), end) = (entry.planned()?, view.expected_end(entry, queue)?);
                Some(Ending { end, entry, queue, node, usage, places })
            }));
        }
        endings.retain(|it| it.end.is_certain || outlook == Outlook::StartNothing);
        endings.sort_by_key(|it| it.end.at);
        let is_cut = |count: &usize| {
            *count == 0
                || endings.get(*count).is_none_or(|next| next.end.at > endings[count - 1].end.at)
        };
        let cuts = Vec::from_iter((0..=endings.len()).filter(is_cut));
        let after_ends = |count: &usize| {
            Self::after_ends(queueing, workload, queue, demand, &endings[..*count], outlook)
        };
        after_ends(cuts.get(cuts.partition_point(|count| after_ends(count).is_none()))?)
    }

    fn after_ends(
        queueing: &Queueing,
        workload: WorkloadId,
        queue: QueueId,
        demand: &Demand,
        ended: &[Ending<'_>],
        outlook: Outlook,
    ) -> Option<Self> {
        let (view, capacity) = (queueing.view(), queueing.capacity());
        let TreePosition { tree, node } = capacity.position(queue)?;
        let (mut ledger, mut spare) =
            (capacity.forecast(tree), capacity.spare_under_limits(view.catalog, queue, demand));
        for it in ended {
            ledger.apply(it.node, it.usage, -1);
            if it.queue == queue {
                change_spare(&mut spare, it.entry, it.usage, 1);
            }
        }
        spare.iter().all(|(.., left)| *left >= 0).then_some(())?;
        let freed = NodeUsage::of(
            ended.iter().flat_map(|it| it.places.iter()).map(|(leaf, it)| (leaf, it, 1)),
        );
        let mut filled =
            (outlook == Outlook::FillTheirQuota).then(|| ledger.with_queues_full_but(&[node]));
        let assignment = Scan::on_forecast(
            queueing,
            queue,
            demand,
            filled.as_mut().unwrap_or(&mut ledger),
            Room::Planned,
        )
        .and_then(|scan| Scan { freed: &freed, ..scan }.fit_partly())?;
        let is_safe = assignment.level == 0
            && ledger.with_queues_full_but(&[node]).fits(node, &assignment.usage);
        ledger.apply(node, &assignment.usage, 1);
        let start = ended.last().map_or(view.now, |it| it.end.at);
        let guessed = ended.iter().find(|it| !it.end.is_certain);
        Some(Self {
            workload,
            queue,
            start,
            is_promise: guessed.is_none()
                && is_safe
                && has_nothing_else_in_its_way(view, workload, queue, start, &assignment),
            awaits_min_runtime: false,
            review_at: guessed.map_or(start, |it| it.end.at),
            borrows: assignment.level > 0,
            places: assignment.node_usage().cloned().unwrap_or_default(),
            usage: assignment.usage,
            ledger,
            freed,
            spare,
        })
    }

    /// Whether the protection binds a Workload that would still run at the start. In another queue it binds only what
    /// is borrowed, and of two protected Workloads only the one that has the lesser claim.
    fn binds(&self, view: View<'_>, id: WorkloadId, queue: QueueId) -> bool {
        let [ours, theirs] = [self.workload, id]
            .map(|it| view.waiting(&view.workloads[it]).map(|(_, rank, _)| rank));
        let Some((ours, theirs)) = ours.zip(theirs).filter(|_| id != self.workload) else {
            return false;
        };
        let is_protected = view.is_protected(&view.workloads[id]);
        // Work that will have had its minimum runtime by then can be preempted too.
        let is_too_young = view.catalog.queues[queue]
            .min_runtime()
            .is_some_and(|it| after(view.now, it) > self.start);
        if self.awaits_min_runtime
            && (!is_too_young || (is_protected && ours.priority >= theirs.priority))
        {
            return false;
        }
        if queue == self.queue {
            return ours.priority <= theirs.priority;
        }
        !is_protected || !self.borrows || ours.priority_and_age() < theirs.priority_and_age()
    }

    /// A prediction is often wrong, so it counts twice, and not at all against a promise.
    fn is_outlasted(&self, view: View<'_>, entry: &Entry, queue: QueueId) -> bool {
        let length = match view.length(entry, queue) {
            Length::Limit(limit) => Some(limit),
            guess => guess.expected().filter(|_| !self.is_promise).map(|it| it.saturating_mul(2)),
        };
        length.is_none_or(|it| after(view.now, it) > self.start)
    }

    pub(super) fn is_delayed_by(&self, queueing: &Queueing, passing: Passing<'_>) -> bool {
        let (view, Passing { workload, queue, node, assignment, victims }) =
            (queueing.view(), passing);
        let entry = &view.workloads[workload];
        if !self.binds(view, workload, queue) || !self.is_outlasted(view, entry, queue) {
            return false;
        }
        let outlasting = victims.iter().filter_map(|victim| {
            let entry = &view.workloads[victim.workload];
            let ends_by_itself = view
                .expected_end(entry, entry.reservation()?.queue)
                .is_some_and(|it| it.at <= self.start);
            entry.planned().filter(|_| !ends_by_itself).map(|planned| (victim.node, planned))
        });
        let mut ledger = self.ledger.clone();
        outlasting.clone().for_each(|(node, (usage, _))| ledger.apply(node, usage, -1));
        let ledger = self.as_seen_from(queueing, node, ledger);
        let mut spare = if queue == self.queue { self.spare.clone() } else { Vec::new() };
        change_spare(&mut spare, entry, &assignment.usage, -1);
        let lacks_quota = assignment.usage.iter().any(|(pair, amount)| {
            self.usage.get(pair) > 0
                && amount
                    > ledger.available(node, pair).max(self.own_quota(
                        queueing,
                        passing.queue,
                        pair,
                    ))
        });
        let places =
            assignment.node_usage().filter(|_| queue == self.queue || assignment.level > 0);
        let lacks_nodes = places.into_iter().flat_map(NodeUsage::iter).any(|(leaf, amounts)| {
            let of = |usage: &NodeUsage, resource| usage.get(leaf).map_or(0, |it| it.get(resource));
            self.places.get(leaf).is_some()
                && amounts.iter().any(|(resource, amount)| {
                    let free =
                        view.nodes.free(leaf, view.nodes.nodes_in(leaf), resource, Room::Planned);
                    let evicted: Amount =
                        outlasting.clone().map(|(_, (_, places))| of(places, resource)).sum();
                    amount > free + evicted + of(&self.freed, resource) - of(&self.places, resource)
                })
        });
        lacks_quota || lacks_nodes || spare.iter().any(|(.., left)| *left < 0)
    }

    /// A promise must hold though the other queues take back what they have lent.
    fn as_seen_from(&self, queueing: &Queueing, node: QuotaNodeId, ledger: Forecast) -> Forecast {
        match queueing.capacity().position(self.queue).filter(|_| self.is_promise) {
            Some(ours) => ledger.with_queues_full_but(&[ours.node, node]),
            None => ledger,
        }
    }

    /// What a queue can have without borrowing, which no protection in another queue takes from it.
    fn own_quota(&self, queueing: &Queueing, queue: QueueId, pair: FlavorResource) -> Amount {
        let position = queueing.capacity().position(queue).filter(|_| queue != self.queue);
        position.map_or(0, |at| {
            queueing.capacity().usage(at.tree, Against::Planned).headroom(at.node, pair)
        })
    }

    /// Takes out of `ledger` what the Workload must leave alone, and returns the places that it must.
    pub(super) fn set_aside(
        &self,
        queueing: &Queueing,
        passing: Passing<'_>,
        ledger: &mut Forecast,
    ) -> NodeUsage {
        let (view, Passing { workload, queue, node, .. }) = (queueing.view(), passing);
        if !self.binds(view, workload, queue)
            || !self.is_outlasted(view, &view.workloads[workload], queue)
        {
            return NodeUsage::default();
        }
        let at_start = self.as_seen_from(queueing, node, self.ledger.clone());
        let kept = Usage::from_iter(self.usage.iter().map(|(pair, _)| {
            let allowed = at_start.available(node, pair).max(self.own_quota(queueing, queue, pair));
            (pair, (ledger.available(node, pair) - allowed).max(0))
        }));
        ledger.apply(node, &kept, 1);
        self.places.beyond(&self.freed)
    }

    /// Takes in a Workload that is about to be admitted. Returns false if the start must be worked out again.
    pub(super) fn admit(&mut self, queueing: &Queueing, passing: Passing<'_>) -> bool {
        let (view, Passing { workload, queue, node, assignment, .. }) = (queueing.view(), passing);
        let entry = &view.workloads[workload];
        if queue != self.queue
            || !self.binds(view, workload, queue)
            || self.is_delayed_by(queueing, passing)
        {
            return false;
        }
        if self.is_outlasted(view, entry, queue) {
            self.ledger.apply(node, &assignment.usage, 1);
            change_spare(&mut self.spare, entry, &assignment.usage, -1);
        } else if let Some(places) = assignment.node_usage() {
            self.places = self.places.beyond(places);
        }
        true
    }
}

/// Whether no admission check, no other queue's work on the same nodes, and no budget of a later period can delay the start.
fn has_nothing_else_in_its_way(
    view: View<'_>,
    id: WorkloadId,
    queue: QueueId,
    start: Timestamp,
    assignment: &Assignment,
) -> bool {
    let pairs =
        Vec::from_iter(assignment.usage.iter().filter(|(_, it)| *it > 0).map(|(pair, _)| pair));
    let shares_nodes = assignment.on_nodes.is_some()
        && view.catalog.queues.iter().any(|(other, it)| {
            other != queue
                && it
                    .config
                    .iter()
                    .flat_map(|it| it.flavors())
                    .any(|flavor| pairs.iter().any(|pair| pair.flavor == flavor))
        });
    let has_checks =
        view.catalog.queues[queue].config.iter().any(|it| it.checks().next().is_some());
    let policy = view.catalog.queues[queue].policy.iter();
    let mut budgets = policy.flat_map(|it| it.budgets_of(&view.workloads[id].record.identity));
    !shares_nodes
        && !has_checks
        && budgets.all(|(_, it)| start < period_around(it.period, view.now).1)
}

/// For a Workload that ends (`sign` 1) or starts (`sign` -1).
fn change_spare(
    spare: &mut [(Account, Measure, Amount)],
    entry: &Entry,
    usage: &Usage,
    sign: Amount,
) {
    for (_, measure, left) in
        spare.iter_mut().filter(|(account, ..)| entry.record.identity.accounts.contains(account))
    {
        *left += sign * AccountUsage::of(usage, entry.record.leftover.is_none()).get(*measure);
    }
}
