//! The Workloads that wait in one ClusterQueue, in the order in which they are tried.
//!
//! Workloads that would get the same verdict form a class. Only the first of a class is ever
//! judged, so the cost of a wake-up follows the number of shapes, not the number of Workloads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;
use std::sync::Arc;

use by_address::ByAddress;
use jiff::Timestamp;

use super::dormant::{Need, Needs};
use super::limit_checks::LimitChecks;
use crate::model::{
    Amount, AppliedLimits, ClassId, Demand, FlavorResource, Length, LocalQueueId, Name, Shape,
    Table, Wait, WorkloadId,
};

/// A Workload's sort key in the pending queue. The least goes first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    /// The last preemptor of a BestEffortFIFO queue stays at its head.
    pub(super) is_sticky: Reverse<bool>,
    pub(crate) priority: Reverse<i32>,
    /// Under backfill, the expected length of work that is to pass the first in line. Otherwise zero.
    pub(super) seconds: u32,
    pub(crate) since: Timestamp,
    pub(crate) uid: Name,
    pub(crate) workload: WorkloadId,
}

impl Rank {
    /// How the heads of different queues compare.
    pub(crate) fn priority_and_age(&self) -> (Reverse<i32>, Timestamp, &str) {
        (self.priority, self.since, &self.uid)
    }

    fn by_age(&self) -> Self {
        Self { is_sticky: Reverse(false), seconds: 0, ..self.clone() }
    }
}

/// Under admission fair sharing each LocalQueue has a sub-queue of its own. Otherwise all share one.
type SubQueue = Option<LocalQueueId>;

/// The first member of each of some classes.
type Line = BTreeMap<SubQueue, BTreeSet<(Rank, ClassId)>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ClassKey {
    /// Equal shapes share one allocation.
    pub(crate) shape: ByAddress<Arc<Shape>>,
    pub(crate) priority: i32,
    pub(crate) local_queue: LocalQueueId,
    pub(super) has_own_sub_queue: bool,
    /// Absent where no limit applies, so that the submitter then splits no class.
    pub(crate) limits: Option<Arc<AppliedLimits>>,
    /// Set for a Workload whose verdict is its own, such as a preemptor.
    pub(super) only_member: Option<WorkloadId>,
    /// Set where the queue reads the length.
    pub(super) timing: Option<Box<Timing>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Timing {
    pub(super) length: Length,
    /// Set where the length follows the user's later work.
    pub(super) user: Option<Name>,
    pub(super) backfills: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Class {
    pub(crate) key: ClassKey,
    pub(crate) demand: Result<Arc<Demand>, Wait>,
    /// Never empty.
    members: BTreeSet<Rank>,
    verdict: Option<Wait>,
    /// The verdict at the last [`PendingQueue::settle`]. One that changes and changes back needs no write.
    settled_verdict: Option<Wait>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PendingQueue {
    classes: Table<ClassKey, ClassId, Class>,
    /// The classes that may be tried.
    ready: Line,
    /// The classes that have [`Needs`]. They keep their verdicts, and are tried with the others while they are due.
    dormant: Line,
    is_dormant_due: bool,
    needs: Needs,
    /// Under backfill, the first member of every class, by priority and age alone.
    by_age: BTreeSet<(Rank, ClassId)>,
    /// What each LocalQueue has used lately. The sub-queue that has used least goes first.
    pub(super) usage: HashMap<LocalQueueId, f64>,
    /// Classes that are out of `ready` until the next wake-up.
    /// One that has its needs here becomes dormant then.
    parked: BTreeMap<ClassId, Option<Box<[Need]>>>,
    /// A class that failed but stays in `ready`, and so blocks the queue while it is first.
    blocker: Option<ClassId>,
    /// Classes whose verdict may be out of date, or has changed.
    stale_verdicts: Vec<ClassId>,
    /// Classes that are out of `ready` while their submitter is at a limit. No wake-up concerns them.
    parked_at_limit: BTreeSet<ClassId>,
    pub(super) limit_checks: LimitChecks,
}

impl Class {
    /// Why the class was turned down. There is none while it has not come up for a decision.
    pub(crate) fn verdict(&self) -> Option<&Wait> {
        self.defect().or(self.verdict.as_ref())
    }

    pub(crate) fn first(&self) -> Option<&Rank> {
        self.members.first()
    }

    pub(super) fn members(&self) -> impl Iterator<Item = WorkloadId> {
        self.members.iter().map(|rank| rank.workload)
    }

    fn age_key(&self, id: ClassId) -> Option<(Rank, ClassId)> {
        self.key.timing.as_ref().filter(|it| it.backfills)?;
        Some((self.first()?.by_age(), id))
    }

    fn sub_queue(&self) -> SubQueue {
        self.key.has_own_sub_queue.then_some(self.key.local_queue)
    }

    fn defect(&self) -> Option<&Wait> {
        self.demand.as_ref().err().filter(|wait| wait.is_defect())
    }
}

impl PendingQueue {
    pub(crate) fn class(&self, id: ClassId) -> &Class {
        &self.classes[id]
    }

    pub(crate) fn usage(&self, queue: LocalQueueId) -> f64 {
        self.usage.get(&queue).copied().unwrap_or(0.0)
    }

    pub(super) fn insert(
        &mut self,
        key: ClassKey,
        rank: Rank,
        demand: impl FnOnce() -> Result<Demand, Wait>,
    ) -> ClassId {
        let id = self.classes.id(&key).unwrap_or_else(|| {
            let (demand, members) = (demand().map(Arc::new), BTreeSet::new());
            let class = Class { key, demand, members, verdict: None, settled_verdict: None };
            let id = self.classes.insert(class.key.clone(), class);
            self.classes[id].key.limits.iter().for_each(|limits| self.limit_checks.add(id, limits));
            id
        });
        let is_first = self.classes[id].members.first().is_none_or(|first| rank < *first);
        if is_first {
            self.unlist(id);
        }
        self.change_members(id, |members| members.insert(rank));
        if is_first {
            // An older Workload may preempt some that the one it displaces could not.
            self.reconsider(id);
            self.list(id);
        }
        id
    }

    pub(super) fn remove(&mut self, id: ClassId, rank: &Rank) {
        let was_listed = self.classes[id].members.first() == Some(rank) && self.unlist(id);
        self.change_members(id, |members| members.remove(rank));
        let class = &self.classes[id];
        if class.members.is_empty() {
            let key = class.key.clone();
            self.classes.remove(&key);
            key.limits.iter().for_each(|limits| self.limit_checks.remove(id, limits));
            self.parked_at_limit.remove(&id);
            self.parked.remove(&id);
            self.needs.remove(id);
            self.blocker.take_if(|blocker| *blocker == id);
        } else if was_listed {
            self.list(id);
        }
    }

    fn change_members(&mut self, id: ClassId, change: impl FnOnce(&mut BTreeSet<Rank>) -> bool) {
        let class = &mut self.classes[id];
        class.age_key(id).iter().for_each(|old| _ = self.by_age.remove(old));
        change(&mut class.members);
        self.by_age.extend(class.age_key(id));
    }

    /// The first member of each class whose submitter is at no limit, by priority and age. Empty without backfill.
    pub(crate) fn oldest(&self) -> impl Iterator<Item = WorkloadId> {
        self.by_age
            .iter()
            .filter(|(_, id)| !self.parked_at_limit.contains(id))
            .map(|(rank, _)| rank.workload)
    }

    /// Whether the class is passed over until something changes.
    pub(crate) fn is_set_aside(&self, id: ClassId) -> bool {
        self.is_parked(id) || self.classes[id].defect().is_some()
    }

    fn is_parked(&self, id: ClassId) -> bool {
        self.parked.contains_key(&id) || self.needs.has(id) || self.parked_at_limit.contains(&id)
    }

    /// Every pending Workload, in the order in which they would be tried if none were set aside.
    pub(crate) fn order(&self) -> Vec<WorkloadId> {
        let mut all = Vec::new();
        for (_, class) in self.classes.iter() {
            let usage = class.sub_queue().map_or(0.0, |queue| self.usage(queue));
            all.extend(class.members.iter().map(|rank| (usage, rank)));
        }
        all.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(b.1)));
        all.into_iter().map(|(_, rank)| rank.workload).collect()
    }

    /// The Workload to try next.
    pub(crate) fn head(&self) -> Option<(ClassId, &Rank)> {
        self.first().filter(|(class, _)| Some(*class) != self.blocker)
    }

    /// The Workload that blocks the queue.
    pub(crate) fn blocked_head(&self) -> Option<(ClassId, &Rank)> {
        self.first().filter(|(class, _)| Some(*class) == self.blocker)
    }

    /// Sets the class aside.
    pub(crate) fn park(&mut self, id: ClassId, verdict: Wait) {
        self.unlist(id);
        self.parked.insert(id, None);
        self.judge(id, verdict);
    }

    /// As [`PendingQueue::park`], but no Workload behind the class is tried.
    pub(crate) fn block(&mut self, id: ClassId, verdict: Wait) {
        self.stale_verdicts.extend(self.blocker.replace(id));
        self.judge(id, verdict);
    }

    /// As [`PendingQueue::park`], but until [`PendingQueue::unpark_at_limit`].
    pub(super) fn park_at_limit(&mut self, id: ClassId, verdict: Wait) {
        self.unlist(id);
        self.parked.remove(&id);
        self.needs.remove(id);
        self.blocker.take_if(|blocker| *blocker == id);
        self.parked_at_limit.insert(id);
        self.judge(id, verdict);
    }

    pub(super) fn unpark_at_limit(&mut self, id: ClassId) {
        if self.parked_at_limit.remove(&id) {
            self.stale_verdicts.push(id);
            self.list(id);
        }
    }

    pub(crate) fn wake(&mut self) {
        for (id, needs) in mem::take(&mut self.parked) {
            match needs {
                Some(needs) => self.needs.insert(id, self.classes[id].key.priority, needs),
                None => self.stale_verdicts.push(id),
            }
            self.list(id);
        }
        self.blocker.into_iter().for_each(|id| self.reconsider(id));
        self.is_dormant_due = true;
    }

    /// Lets one parked, dormant or blocking class be tried again.
    pub(crate) fn reconsider(&mut self, id: ClassId) {
        let was_dormant = self.needs.has(id);
        if was_dormant {
            self.unlist(id);
            self.needs.remove(id);
        }
        if was_dormant
            || self.parked.remove(&id).is_some()
            || self.blocker.take_if(|it| *it == id).is_some()
        {
            self.stale_verdicts.push(id);
            self.list(id);
        }
    }

    pub(crate) fn class_count(&self) -> usize {
        self.classes.len()
    }

    /// For a class that has just been parked, and whose verdict follows from these alone.
    pub(crate) fn set_needs(&mut self, id: ClassId, needs: Box<[Need]>) {
        self.parked.entry(id).and_modify(|it| *it = Some(needs));
    }

    /// To be called when anything but usage changes what a verdict depends on.
    pub(super) fn forget_needs(&mut self) {
        self.parked.values_mut().for_each(|it| *it = None);
        Vec::from_iter(self.needs.classes()).into_iter().for_each(|id| self.reconsider(id));
    }

    /// Whether any class that is not dormant may be tried.
    pub(crate) fn has_ready(&self) -> bool {
        self.ready.values().any(|it| !it.is_empty())
    }

    /// The highest priority among the dormant classes, if there are any and they are due.
    pub(crate) fn due_priority(&self) -> Option<i32> {
        self.needs.highest_priority().filter(|_| self.is_dormant_due)
    }

    pub(crate) fn are_needs_as_before(&self, available: impl Fn(FlavorResource) -> Amount) -> bool {
        self.needs.are_as_before(available)
    }

    pub(crate) fn set_dormant_due(&mut self, is_due: bool) {
        self.is_dormant_due = is_due;
    }

    /// Call when nothing more can be tried. Drops the verdicts of classes that woke but were not tried,
    /// and returns the classes that now wait for another cause than before.
    pub(super) fn settle(&mut self) -> Vec<ClassId> {
        let mut affected = Vec::new();
        for id in mem::take(&mut self.stale_verdicts) {
            let keeps_verdict = self.is_parked(id) || self.blocker == Some(id);
            let Some(class) = self.classes.get_mut(id) else { continue };
            if !keeps_verdict {
                class.verdict = None;
            }
            let is_news = match (&class.verdict, &class.settled_verdict) {
                (Some(new), Some(old)) => !new.same_cause(old),
                (new, old) => new != old,
            };
            if is_news {
                class.settled_verdict = class.verdict.clone();
                affected.push(id);
            }
        }
        affected
    }

    fn first(&self) -> Option<(ClassId, &Rank)> {
        let usage = |sub_queue: &SubQueue| sub_queue.map_or(0.0, |queue| self.usage(queue));
        let dormant = self.dormant.iter().filter(|_| self.is_dormant_due);
        let firsts = self
            .ready
            .iter()
            .chain(dormant)
            .filter_map(|(it, all)| Some((usage(it), all.first()?)));
        let (_, (rank, class)) =
            firsts.min_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(b.1)))?;
        Some((*class, rank))
    }

    fn judge(&mut self, id: ClassId, verdict: Wait) {
        self.classes[id].verdict = Some(verdict);
        self.stale_verdicts.push(id);
    }

    fn list(&mut self, id: ClassId) {
        let class = &self.classes[id];
        let may_be_tried = class.defect().is_none() && !self.parked_at_limit.contains(&id);
        if let Some(first) = class.members.first().filter(|_| may_be_tried) {
            let line = if self.needs.has(id) { &mut self.dormant } else { &mut self.ready };
            line.entry(class.sub_queue()).or_default().insert((first.clone(), id));
        }
    }

    fn unlist(&mut self, id: ClassId) -> bool {
        let class = &self.classes[id];
        let Some(first) = class.members.first() else { return false };
        let line = if self.needs.has(id) { &mut self.dormant } else { &mut self.ready };
        let Some(sub_queue) = line.get_mut(&class.sub_queue()) else { return false };
        let was_listed = sub_queue.remove(&(first.clone(), id));
        if sub_queue.is_empty() && class.key.has_own_sub_queue {
            line.remove(&class.sub_queue());
        }
        was_listed
    }
}
