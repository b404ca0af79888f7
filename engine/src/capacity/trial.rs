//! A ledger that a search may change, and that is as it was once the search is over.

use super::{Ledger, TreeUsage};
use crate::model::{QuotaNodeId, Usage};

pub(crate) struct Trial<'a, T = ()> {
    ledger: &'a mut Ledger,
    /// The undo log. Each entry has the caller's tag.
    removed: Vec<(QuotaNodeId, &'a Usage, T)>,
}

impl<'a, T> Trial<'a, T> {
    pub(super) fn new(ledger: &'a mut Ledger) -> Self {
        Self { ledger, removed: Vec::new() }
    }

    /// A trial that starts from this one, and leaves it as it is.
    pub(crate) fn nested<U>(&mut self) -> Trial<'_, U> {
        Trial::new(self.ledger)
    }

    pub(crate) fn remove(&mut self, node: QuotaNodeId, usage: &'a Usage, tag: T) {
        self.ledger.apply(node, usage, -1);
        self.removed.push((node, usage, tag));
    }

    /// The tag of each removal, in order.
    pub(crate) fn removed(&self) -> impl ExactSizeIterator<Item = &T> {
        self.removed.iter().map(|(.., tag)| tag)
    }

    /// Undoes one removal, if the result passes the test. The test is given the removal's tag.
    pub(crate) fn restore_if(&mut self, index: usize, test: impl FnOnce(&TreeUsage, &T) -> bool) {
        let (node, usage, ref tag) = self.removed[index];
        self.ledger.apply(node, usage, 1);
        if test(self.ledger.usage(), tag) {
            self.removed.remove(index);
        } else {
            self.ledger.apply(node, usage, -1);
        }
    }

    pub(crate) fn restore_all(&mut self) {
        for (node, usage, _) in self.removed.drain(..) {
            self.ledger.apply(node, usage, 1);
        }
    }

    /// Looks at the tree as it would be with `usage` added (`sign` 1) or taken out (`sign` -1).
    pub(crate) fn supposing<R>(
        &mut self,
        node: QuotaNodeId,
        usage: &Usage,
        sign: i32,
        look: impl FnOnce(&TreeUsage) -> R,
    ) -> R {
        self.ledger.apply(node, usage, sign);
        let seen = look(self);
        self.ledger.apply(node, usage, -sign);
        seen
    }

    /// Runs a trial on the same tree, with nothing in use but `usage`.
    pub(crate) fn alone<R>(
        &self,
        node: QuotaNodeId,
        usage: Option<&Usage>,
        run: impl FnOnce(Trial<'_>) -> R,
    ) -> R {
        let mut ledger = Ledger::new(self.tree().clone());
        usage.into_iter().for_each(|usage| ledger.apply(node, usage, 1));
        run(Trial::new(&mut ledger))
    }
}

impl<T> std::ops::Deref for Trial<'_, T> {
    type Target = TreeUsage;

    fn deref(&self) -> &TreeUsage {
        self.ledger.usage()
    }
}

impl<T> Drop for Trial<'_, T> {
    fn drop(&mut self) {
        self.restore_all();
    }
}
