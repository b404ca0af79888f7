//! Tells without a search that fair sharing would let a preemptor take nothing from other queues.
//!
//! All heads of a cycle are judged against the same usage, so the shares are worked out once for them all.

use std::cell::OnceCell;

use super::Search;
use crate::capacity::{Share, TreeUsage, Trial};
use crate::model::{Id, QuotaNodeId, Usage};

/// Valid for as long as the planned ledger does not change.
#[derive(Default)]
pub(crate) struct Rivals(OnceCell<Vec<Children>>);

/// What is known of the children of one node.
#[derive(Clone, Default)]
struct Children {
    /// The two with the highest shares.
    highest: [Option<(Share, QuotaNodeId)>; 2],
    /// The highest share that one of them would have after losing one Workload.
    highest_after_loss: OnceCell<Share>,
}

impl Rivals {
    /// A victim's side must have a higher share than the preemptor's would, or keep an equal one without the victim.
    pub(super) fn may_yield_to(
        &self,
        search: &Search<'_>,
        trial: &mut Trial<'_>,
        request: &Usage,
    ) -> bool {
        let (all, tree) = (self.0.get_or_init(|| children(trial)), trial.tree().clone());
        tree.path(search.node).zip(tree.path(search.node).skip(1)).any(|(side, parent)| {
            let Children { highest, highest_after_loss } = &all[parent.index()];
            let Some(&(theirs, _)) = highest.iter().flatten().find(|(_, node)| *node != side)
            else {
                return false;
            };
            let ours = trial.supposing(search.node, request, 1, |ledger| Share::of(ledger, side));
            ours < theirs
                || (ours == theirs
                    && ours
                        <= *highest_after_loss.get_or_init(|| after_loss(search, trial, parent)))
        })
    }
}

fn children(ledger: &TreeUsage) -> Vec<Children> {
    let mut all = vec![Children::default(); ledger.tree().nodes().count()];
    for (node, parent) in ledger.tree().nodes().filter_map(|(id, it)| Some((id, it.parent?))) {
        let [first, second] = &mut all[parent.index()].highest;
        let entrant = Some((Share::of(ledger, node), node));
        (*first, *second) = (entrant.max(*first), entrant.min(*first).max(*second));
    }
    all
}

fn after_loss(search: &Search<'_>, trial: &mut Trial<'_>, parent: QuotaNodeId) -> Share {
    let (tree, view, mut highest) = (trial.tree().clone(), search.view, Share::default());
    for (node, queue) in tree.queues() {
        let side = tree.path(node).find(|&it| tree.node(it).parent == Some(parent));
        let Some(side) = side.filter(|&it| Share::of(trial, it) > highest) else { continue };
        let mut last = None;
        for held in
            view.queues[queue].holders.iter().filter_map(|&id| view.workloads[id].reservation())
        {
            if last.replace(&held.usage) != Some(&held.usage) {
                highest =
                    highest.max(trial.supposing(node, &held.usage, -1, |it| Share::of(it, side)));
            }
        }
    }
    highest
}
