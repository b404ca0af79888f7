//! How many pods of one pod set each leaf of a tree holds.

use std::ops::Range;

use super::{NodeView, PodSetToPlace};
use crate::capacity::Layout;
use crate::catalog::{Exclusion, exclusion};
use crate::model::{Amount, Amounts, NodeId};

pub(super) struct PodFit<'a> {
    pub(super) size: &'a Amounts,
    /// For each leaf in turn, what is free of each resource in `size`.
    free: Vec<Amount>,
    /// For each leaf, whether the pods may run on any of its nodes.
    is_eligible: Vec<bool>,
}

impl<'a> PodFit<'a> {
    /// Only the leaves at the positions `within` hold any pod.
    pub(super) fn new(
        view: NodeView<'_>,
        layout: &Layout,
        pod_set: &PodSetToPlace<'a>,
        within: Range<usize>,
    ) -> Self {
        let (size, leaves) = (pod_set.size, layout.leaves.len());
        let mut fit = Self {
            size,
            free: vec![0; leaves * size.iter().len()],
            is_eligible: vec![false; leaves],
        };
        let (excludes, mut eligible) = (view.exclusions(pod_set), Vec::new());
        for (index, it) in layout.leaves.iter().enumerate().take(within.end).skip(within.start) {
            eligible.clear();
            eligible.extend(it.nodes.iter().filter(|&&node| excludes(node).is_none()));
            fit.is_eligible[index] = !eligible.is_empty();
            for (free, (resource, _)) in fit.free_mut(index).iter_mut().zip(size.iter()) {
                *free = view.nodes.free(&it.leaf, &eligible, resource, view.room);
            }
        }
        fit
    }

    pub(super) fn charge(&mut self, leaf: usize, amounts: &Amounts, times: i32) {
        let size = self.size;
        for (free, (resource, _)) in self.free_mut(leaf).iter_mut().zip(size.iter()) {
            *free -= amounts.get(resource) * Amount::from(times);
        }
    }

    pub(super) fn pods(&self, leaf: usize) -> i64 {
        self.pods_beside(leaf, &Amounts::default())
    }

    /// How many pods fit once `other` is taken out.
    pub(super) fn pods_beside(&self, leaf: usize, other: &Amounts) -> i64 {
        let Some(free) = self.free(leaf) else { return 0 };
        let each = free
            .iter()
            .zip(self.size.iter())
            .map(|(free, (resource, request))| times(free - other.get(resource), request));
        each.min().unwrap_or(0)
    }

    /// `None` for a leaf on which the pods may not run.
    pub(super) fn free(&self, leaf: usize) -> Option<&[Amount]> {
        let width = self.size.iter().len();
        self.is_eligible[leaf].then(|| &self.free[leaf * width..][..width])
    }

    fn free_mut(&mut self, leaf: usize) -> &mut [Amount] {
        let width = self.size.iter().len();
        &mut self.free[leaf * width..][..width]
    }
}

/// How often a request fits. No pod set has more pods than an `i32` holds, so sums of these cannot overflow.
pub(super) fn times(free: Amount, request: Amount) -> i64 {
    let [free, request] = [free, request].map(|it| it.clamp(0, i64::MAX.into()) as i64);
    (free / request.max(1)).min(i32::MAX.into())
}

impl<'a> NodeView<'a> {
    /// What keeps the pod set off each node, if anything does.
    pub(super) fn exclusions(
        self,
        pod_set: &PodSetToPlace<'a>,
    ) -> impl Fn(NodeId) -> Option<Exclusion<'a>> + use<'a> {
        let (flavor, pod) = (self.catalog.flavors.get(&pod_set.flavor), pod_set.pod);
        move |id| {
            let node = self.nodes.node(id);
            exclusion(flavor?, pod, &node.name, node.record.as_ref()?)
        }
    }
}
