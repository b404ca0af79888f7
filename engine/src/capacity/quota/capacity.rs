//! The two ledgers of a cohort tree, and the rule that ties them together.
//!
//! `actual` has every reservation. `planned` has the tree as it will be when the preemptions under way
//! are over: without their victims, and with their preemptors. A Workload is judged against `planned`,
//! and is admitted only when it fits both.

use std::sync::Arc;

use super::{Ledger, QuotaTree, Usage};
use crate::model::ids::{QueueId, QuotaNodeId};

#[derive(Debug)]
pub(crate) struct Capacity {
    actual: Ledger,
    planned: Ledger,
    /// The number of preemptors that `planned` has.
    holds: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Against {
    /// The tree as it is.
    Actual,
    /// The tree as it will be when the preemptions under way are over.
    Planned,
}

impl Capacity {
    /// `reserved` gives what each ClusterQueue has reserved. No preemption is under way.
    pub(crate) fn new<'a>(tree: QuotaTree, reserved: impl Fn(QueueId) -> &'a Usage) -> Self {
        let mut ledger = Ledger::new(tree);
        for (node, queue) in ledger.tree().clone().queues() {
            ledger.add(node, reserved(queue));
        }
        Self { planned: ledger.clone(), actual: ledger, holds: 0 }
    }

    pub(crate) fn tree(&self) -> &Arc<QuotaTree> {
        self.actual.tree()
    }

    pub(crate) fn ledger(&self, against: Against) -> &Ledger {
        match against {
            Against::Actual => &self.actual,
            Against::Planned => &self.planned,
        }
    }

    /// Lends a ledger to a search, which must undo whatever it tries.
    pub(crate) fn trial(&mut self, against: Against) -> &mut Ledger {
        match against {
            Against::Actual => &mut self.actual,
            Against::Planned => &mut self.planned,
        }
    }

    pub(crate) fn fits(&self, against: Against, node: QuotaNodeId, usage: &Usage) -> bool {
        self.ledger(against).fits(node, usage)
    }

    /// Whether `usage` would fit the planned tree once `leaving` had gone from it too.
    pub(crate) fn fits_without(
        &mut self,
        node: QuotaNodeId,
        usage: &Usage,
        leaving: &[(QuotaNodeId, &Usage)],
    ) -> bool {
        leaving.iter().for_each(|(node, usage)| self.planned.remove(*node, usage));
        let fits = self.planned.fits(node, usage);
        leaving.iter().for_each(|(node, usage)| self.planned.add(*node, usage));
        fits
    }

    pub(crate) fn has_holds(&self) -> bool {
        self.holds > 0
    }

    /// Charges a reservation (`sign` 1), or releases it (`sign` -1). One that is promised to a preemptor
    /// is not in the planned tree.
    pub(crate) fn reserve(
        &mut self,
        node: QuotaNodeId,
        usage: &Usage,
        is_promised: bool,
        sign: i32,
    ) {
        self.actual.apply(node, usage, sign);
        if !is_promised {
            self.planned.apply(node, usage, sign);
        }
    }

    /// Promises a reservation to a preemptor, or takes that promise back.
    pub(crate) fn set_promised(&mut self, node: QuotaNodeId, usage: &Usage, is_promised: bool) {
        self.planned.apply(node, usage, if is_promised { -1 } else { 1 });
    }

    /// Holds quota for a preemptor (`sign` 1), or ends that (`sign` -1).
    pub(crate) fn hold(&mut self, node: QuotaNodeId, usage: &Usage, sign: i32) {
        self.holds = if sign > 0 { self.holds + 1 } else { self.holds - 1 };
        self.planned.apply(node, usage, sign);
    }

    /// Keeps quota from the later heads of one cycle (`sign` 1), or gives it back at the cycle's end (`sign` -1).
    pub(crate) fn claim(&mut self, node: QuotaNodeId, usage: &Usage, sign: i32) {
        self.planned.apply(node, usage, sign);
    }
}
