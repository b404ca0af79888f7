//! Classes that were turned down only because too little quota was free.
//!
//! Such a class gets the same verdict for as long as each amount that it needs stays on the same side of what is
//! available. That is asked of all of them at once, so a full queue costs the same however many shapes wait in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{Amount, ClassId, FlavorResource};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub(crate) pair: FlavorResource,
    pub(crate) amount: Amount,
    pub(crate) was_short: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Needs {
    by_class: HashMap<ClassId, (i32, Box<[Need]>)>,
    /// By the pair, and whether it was short.
    amounts: BTreeMap<(FlavorResource, bool), BTreeSet<(Amount, ClassId)>>,
    priorities: BTreeSet<(i32, ClassId)>,
}

impl Needs {
    pub(super) fn has(&self, id: ClassId) -> bool {
        self.by_class.contains_key(&id)
    }

    pub(super) fn classes(&self) -> impl Iterator<Item = ClassId> {
        self.priorities.iter().map(|(_, id)| *id)
    }

    pub(super) fn highest_priority(&self) -> Option<i32> {
        self.priorities.last().map(|(priority, _)| *priority)
    }

    pub(super) fn insert(&mut self, id: ClassId, priority: i32, needs: Box<[Need]>) {
        for need in &needs {
            self.amounts.entry((need.pair, need.was_short)).or_default().insert((need.amount, id));
        }
        self.priorities.insert((priority, id));
        self.by_class.insert(id, (priority, needs));
    }

    pub(super) fn remove(&mut self, id: ClassId) {
        let Some((priority, needs)) = self.by_class.remove(&id) else { return };
        self.priorities.remove(&(priority, id));
        for need in needs {
            if let Some(all) = self.amounts.get_mut(&(need.pair, need.was_short)) {
                all.remove(&(need.amount, id));
            }
        }
    }

    /// Whether each class is short of just what it was short of.
    pub(super) fn are_as_before(&self, available: impl Fn(FlavorResource) -> Amount) -> bool {
        self.amounts.iter().all(|(&(pair, was_short), all)| match was_short {
            true => all.first().is_none_or(|(least, _)| *least > available(pair)),
            false => all.last().is_none_or(|(most, _)| *most <= available(pair)),
        })
    }
}
