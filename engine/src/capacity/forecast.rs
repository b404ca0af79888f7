//! A copy of a tree's ledger, on which a later time can be played out.

use super::{Capacity, Ledger, TreeUsage, Trial};
use crate::model::{QuotaNodeId, TreeId, Usage};

#[derive(Clone, Debug)]
pub(crate) struct Forecast(Ledger);

impl Capacity {
    /// Starts from `planned`, less the claims of the current cycle.
    pub(crate) fn forecast(&self, tree: TreeId) -> Forecast {
        let mut ledger = self.trees[tree].planned.clone();
        self.trees[tree].claims.iter().for_each(|(node, usage)| ledger.apply(*node, usage, -1));
        Forecast(ledger)
    }

    /// Starts with nothing in use.
    pub(crate) fn empty_forecast(&self, tree: TreeId) -> Forecast {
        Forecast(Ledger::new(self.tree(tree).clone()))
    }
}

impl Forecast {
    pub(crate) fn apply(&mut self, node: QuotaNodeId, usage: &Usage, sign: i32) {
        self.0.apply(node, usage, sign);
    }

    /// A copy in which every queue but these uses at least its nominal quota.
    pub(crate) fn with_queues_full_but(&self, spared: &[QuotaNodeId]) -> Self {
        let mut full = self.clone();
        for (node, _) in self.tree().queues().filter(|(node, _)| !spared.contains(node)) {
            let unused = self.tree().pairs().map(|pair| (pair, self.headroom(node, pair)));
            full.apply(node, &unused.filter(|(_, it)| *it > 0).collect(), 1);
        }
        full
    }

    pub(crate) fn trial(&mut self) -> Trial<'_> {
        Trial::new(&mut self.0)
    }
}

impl std::ops::Deref for Forecast {
    type Target = TreeUsage;

    fn deref(&self) -> &TreeUsage {
        self.0.usage()
    }
}
