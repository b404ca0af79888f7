//! What is left to try in one tree, and what must be tried again if things move.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use crate::model::{Assignment, ClassId, QueueId};

/// A class, within the pending queue of its ClusterQueue.
pub(crate) type QueueClass = (QueueId, ClassId);

#[derive(Clone, Debug, Default)]
pub(crate) struct Worklist {
    /// Queues that may have a head.
    pub(crate) ready: BTreeSet<QueueId>,
    /// Queues that have turned a class down since the last wake-up, or that have a preemptor.
    pub(crate) inadmissible: BTreeSet<QueueId>,
    /// The quota that each blocked head of a StrictFIFO queue keeps others from borrowing.
    pub(crate) claims: BTreeMap<QueueId, (ClassId, Assignment)>,
    /// Counts admissions and evictions.
    pub(crate) decisions: u64,
    /// Counts decisions, and verdicts that do not depend on other heads.
    pub(crate) progress: u64,
    /// Classes that lost to another head, with `progress` as it was when their round began.
    pub(crate) lost_to_head: BTreeMap<QueueClass, u64>,
    /// Classes that another admission can help, with `decisions` as it was when their round began.
    pub(crate) retry_on_admission: BTreeSet<(u64, QueueClass)>,
    /// Queues whose dormant classes another admission can help, with `decisions` as it was when they were passed over.
    pub(crate) dormant_reclaimers: BTreeSet<(u64, QueueId)>,
    /// The queues that have been looked at since the tree was last at rest.
    pub(crate) visited: BTreeSet<QueueId>,
    /// How often the tree has been woken while a run was put off, since it was last at rest.
    pub(crate) restarts: u32,
    pub(crate) is_woken: bool,
    pub(super) is_runnable: bool,
}

impl Worklist {
    /// For a new tree, in which every queue is to be tried.
    pub(super) fn new(queues: impl Iterator<Item = QueueId>) -> Self {
        Self { inadmissible: queues.collect(), is_woken: true, ..Self::default() }
    }

    pub(super) fn notify(&mut self, queue: QueueId) {
        self.ready.insert(queue);
        // The claimant may have left, or have been overtaken.
        if self.claims.contains_key(&queue) {
            self.progress += 1;
        }
    }

    /// The queues whose pending queues are to be woken.
    pub(crate) fn take_woken(&mut self) -> Option<BTreeSet<QueueId>> {
        if !mem::take(&mut self.is_woken) {
            return None;
        }
        self.claims.clear();
        self.lost_to_head.clear();
        self.retry_on_admission.clear();
        self.dormant_reclaimers.clear();
        Some(mem::take(&mut self.inadmissible))
    }

    pub(crate) fn record_decision(&mut self) {
        self.decisions += 1;
        self.progress += 1;
    }

    /// The classes that lost to a head which has since been dealt with.
    pub(crate) fn take_lost_to_head(&mut self) -> Vec<QueueClass> {
        let progress = self.progress;
        self.lost_to_head.extract_if(.., |_, since| *since < progress).map(|(it, _)| it).collect()
    }

    /// The classes whose verdict predates an admission that may have changed it.
    pub(crate) fn take_retry_on_admission(&mut self) -> Vec<QueueClass> {
        let current = (self.decisions, QueueClass::default());
        self.retry_on_admission.extract_if(..current, |_| true).map(|(_, it)| it).collect()
    }

    /// As [`Self::take_retry_on_admission`], for the queues whose dormant classes were passed over.
    pub(crate) fn take_dormant_reclaimers(&mut self) -> Vec<QueueId> {
        let current = (self.decisions, QueueId::default());
        self.dormant_reclaimers.extract_if(..current, |_| true).map(|(_, it)| it).collect()
    }
}
