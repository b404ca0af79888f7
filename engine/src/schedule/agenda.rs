//! What is left to try in one tree, and what must be tried again if things move.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::Assignment;
use crate::ids::{ClassId, QueueId};

/// A class, within the pending queue of its ClusterQueue.
pub(super) type Contender = (QueueId, ClassId);

#[derive(Debug, Default)]
pub(crate) struct Agenda {
    /// Queues that may have a head.
    pub(super) ready: BTreeSet<QueueId>,
    /// Queues that have turned a class down since the last wake-up.
    pub(super) resting: BTreeSet<QueueId>,
    /// The quota that each blocked head of a StrictFIFO queue keeps others from borrowing.
    pub(crate) claims: BTreeMap<QueueId, (ClassId, Assignment)>,
    /// Counts admissions and evictions.
    pub(super) decisions: u64,
    /// Counts decisions, and verdicts that do not depend on other heads.
    pub(super) progress: u64,
    /// Classes that lost to another head, with `progress` as it was when their round began.
    pub(super) outrun: BTreeMap<Contender, u64>,
    /// Classes that another admission can help, with `decisions` as it was when their round began.
    pub(super) sensitive: BTreeSet<(u64, Contender)>,
    is_woken: bool,
}

impl Agenda {
    /// For a new tree, in which every queue is to be tried.
    pub(crate) fn new(queues: impl Iterator<Item = QueueId>) -> Self {
        Self { resting: queues.collect(), is_woken: true, ..Self::default() }
    }

    /// Has the next wake-up look at the queue, for the sake of a preemptor in it.
    pub(crate) fn keep_in_view(&mut self, queue: QueueId) {
        self.resting.insert(queue);
    }

    pub(crate) fn notify(&mut self, queue: QueueId) {
        self.ready.insert(queue);
        // The claimant may have left, or have been overtaken.
        if self.claims.contains_key(&queue) {
            self.progress += 1;
        }
    }

    pub(crate) fn wake(&mut self) {
        self.is_woken = true;
    }

    /// The queues whose pending queues are to be woken.
    pub(super) fn take_woken(&mut self) -> Option<BTreeSet<QueueId>> {
        if !mem::take(&mut self.is_woken) {
            return None;
        }
        self.claims.clear();
        self.outrun.clear();
        self.sensitive.clear();
        Some(mem::take(&mut self.resting))
    }

    pub(super) fn record_decision(&mut self) {
        self.decisions += 1;
        self.progress += 1;
    }

    /// The classes that lost to a head which has since been dealt with.
    pub(super) fn take_outrun(&mut self) -> Vec<Contender> {
        let progress = self.progress;
        self.outrun
            .extract_if(.., |_, since| *since < progress)
            .map(|(contender, _)| contender)
            .collect()
    }

    /// The classes whose verdict predates an admission that may have changed it.
    pub(super) fn take_sensitive(&mut self) -> Vec<Contender> {
        let mut stale = Vec::new();
        while self.sensitive.first().is_some_and(|(since, _)| *since < self.decisions) {
            stale.extend(self.sensitive.pop_first().map(|(_, contender)| contender));
        }
        stale
    }
}
