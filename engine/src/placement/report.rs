//! Why a step found no place.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::constraints::{Fallback, Layer};
use super::figures::Figures;
use super::pod_fit::times;
use crate::model::{Amount, BestDomain, Misfit, NoRoom, Oversized};

pub(super) fn misfit(figures: &Figures<'_>) -> Misfit {
    let Figures { layout, step, slice, wanted, domains, .. } = figures;
    let (constraints, spec) = (&step.constraints, &step.tree.spec);
    let level = |depth: usize| spec.levels[depth - 1].clone();
    if layout.leaves.is_empty() {
        return Misfit::NoDomains(level(constraints.start));
    }
    let depth = if constraints.fallback == Fallback::Fail { constraints.start } else { 0 };
    let best = figures.roomiest(depth);
    let counts = match &constraints.layers[..] {
        [] | [_] => {
            vec![(level(slice.depth), domains[best].slices, wanted + i64::from(step.rest() > 0))]
        }
        layers => {
            let domain = figures.roomiest(depth.max(1));
            let count = |layer: &Layer| {
                (
                    level(layer.depth),
                    figures.slices_in(domain, *layer),
                    (step.count + step.rest() + layer.size - 1) / layer.size,
                )
            };
            layers.iter().map(count).collect()
        }
    };
    Misfit::NoRoom(Arc::new(NoRoom {
        topology: spec.topology.clone(),
        counts,
        is_sliced: slice.size > 1 || constraints.layers.len() > 1,
        lacks_leader: step.leader.is_some() && figures.has_enough(),
        leaves: layout.leaves.len(),
        excluded: figures.excluded(),
        oversized: figures.oversized(),
        best: figures.describe(best, depth),
    }))
}

impl Figures<'_> {
    /// Among those that the step may use.
    fn roomiest(&self, depth: usize) -> usize {
        let all = self.layout.depths[depth].clone();
        let allowed = all.clone().filter(|&it| {
            self.layout.path(it, depth).iter().zip(&self.step.within).all(|(a, b)| a == b)
        });
        allowed
            .min_by_key(|&it| Reverse((self.domains[it].slices, self.domains[it].pods)))
            .unwrap_or(all.start)
    }

    fn slices_in(&self, domain: usize, layer: Layer) -> i64 {
        let leaves = &self.layout.domains[domain].leaves;
        let below = self.layout.depths[layer.depth]
            .clone()
            .filter(|&it| leaves.contains(&self.layout.domains[it].leaves.start));
        below.map(|it| self.domains[it].pods / layer.size).sum()
    }

    /// A leaf counts once: under its first failed test, or else the first resource by name that allows no pod.
    fn excluded(&self) -> Vec<(String, usize)> {
        let (excludes, within) =
            (self.view.exclusions(self.step.workers.1), self.layout.under(&self.step.within));
        let names = &self.view.catalog.names.resources;
        let (mut by_test, mut by_resource) =
            (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
        for (index, leaf) in self.layout.leaves.iter().enumerate() {
            if let Some(free) = self.workers.free(index) {
                let lacking = self
                    .workers
                    .size
                    .iter()
                    .zip(free)
                    .filter(|((_, request), free)| *free < request);
                let first = lacking.map(|((resource, _), _)| names.name(resource)).min();
                first.into_iter().for_each(|name| *by_resource.entry(name).or_default() += 1);
            } else {
                let test = leaf
                    .nodes
                    .iter()
                    .find_map(|&node| excludes(node))
                    .filter(|_| within.contains(&index));
                *by_test
                    .entry(test.map_or("topologyDomain".into(), |it| it.describe()))
                    .or_default() += 1;
            }
        }
        by_test.extend(
            by_resource.into_iter().map(|(name, count)| (format!("resource {name:?}"), count)),
        );
        by_test.into_iter().collect()
    }

    fn oversized(&self) -> Option<Oversized> {
        let nodes = || {
            self.layout
                .leaves
                .iter()
                .flat_map(|it| &it.nodes)
                .filter_map(|&id| self.view.nodes.node(id).record.as_ref())
        };
        let mut requests =
            self.workers.size.iter().chain(self.leader.iter().flat_map(|it| it.size.iter()));
        let (resource, request) = requests.find(|&(resource, request)| {
            nodes().all(|it| it.allocatable.get(resource) < request)
        })?;
        Some(Oversized {
            resource,
            request,
            largest: nodes().map(|it| it.allocatable.get(resource)).max()?,
        })
    }

    fn describe(&self, domain: usize, depth: usize) -> BestDomain {
        let free_of = |column: usize| {
            let leaves = self.layout.domains[domain].leaves.clone();
            leaves.filter_map(move |leaf| Some(self.workers.free(leaf)?[column].max(0)))
        };
        let pods_by = |(column, (_, request)): &(usize, (_, Amount))| {
            free_of(*column).map(|free| times(free, *request)).sum::<i64>()
        };
        let (column, (resource, request)) =
            self.workers.size.iter().enumerate().min_by_key(pods_by).unwrap_or_default();
        BestDomain {
            path: self.layout.path(domain, depth).to_vec(),
            pods: self.domains[domain].slices * self.slice.size,
            wanted: self.step.count + self.step.rest(),
            resource,
            request,
            free: free_of(column).sum(),
            most_in_one_leaf: free_of(column).max().unwrap_or(0),
        }
    }
}
