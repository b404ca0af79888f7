//! The searches that place a Workload: one for each pod set or group, and more for one that keeps places.

use std::collections::BTreeMap;

use super::constraints::{Constraints, Fallback};
use super::{NodeView, PodSetToPlace, Unplaced};
use crate::capacity::DomainTree;
use crate::model::{Leaf, Misfit, Name, TopologyRequest};

/// A pod set, with its position among those to place.
pub(super) type Member<'a> = (usize, &'a PodSetToPlace<'a>);

pub(super) struct Step<'a> {
    pub(super) tree: &'a DomainTree,
    pub(super) workers: Member<'a>,
    /// One more pod, which must share the workers' domain.
    pub(super) leader: Option<Member<'a>>,
    pub(super) count: i64,
    pub(super) constraints: Constraints,
    /// The path of the domain that the pods must stay in. Empty for the whole tree.
    pub(super) within: Vec<Name>,
    pub(super) part: Part,
}

/// Pods that do not fill their last slice are placed in two steps.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    All,
    /// The full slices, in a domain that also has room for a slice of so many pods.
    BeforeRest(i64),
    /// The last slice, in the domain of this depth that has the pods of the step before.
    Rest(usize),
}

impl Step<'_> {
    /// How many pods the next step needs room for, in one slice.
    pub(super) fn rest(&self) -> i64 {
        if let Part::BeforeRest(pods) = self.part { pods } else { 0 }
    }

    /// The path of the domain to choose in, given the last leaf that was chosen.
    pub(super) fn domain_beside(&self, view: NodeView<'_>, last: Option<&Leaf>) -> Vec<Name> {
        let Part::Rest(depth) = self.part else { return Vec::new() };
        let path = last.and_then(|leaf| view.nodes.path_of(leaf, &self.tree.spec.levels));
        path.and_then(|it| Some(it.get(..depth)?.to_vec())).unwrap_or_default()
    }
}

/// Flavor by flavor in the order of their names, then in the order of the pod sets, a group at its first member.
pub(super) fn plan<'a>(
    view: NodeView<'a>,
    pod_sets: &'a [PodSetToPlace<'a>],
) -> Result<Vec<Step<'a>>, Unplaced> {
    let mut groups: Vec<Vec<Member<'a>>> = Vec::new();
    for member @ (_, pod_set) in pod_sets.iter().enumerate() {
        let is_with = |other: &PodSetToPlace<'_>| {
            pod_set.shape.group.is_some()
                && (&other.shape.group, other.flavor) == (&pod_set.shape.group, pod_set.flavor)
        };
        match groups.iter_mut().find(|group| is_with(group[0].1)) {
            Some(group) => group.push(member),
            None => groups.push(vec![member]),
        }
    }
    groups.sort_by_key(|group| view.catalog.names.flavors.name(group[0].1.flavor));
    let mut steps = Vec::new();
    for group in groups {
        steps.extend(of_group(view, &group).map_err(|misfit| group[0].1.unplaced(misfit))?);
    }
    Ok(steps)
}

fn of_group<'a>(view: NodeView<'a>, group: &[Member<'a>]) -> Result<Vec<Step<'a>>, Misfit> {
    let tree = view
        .nodes
        .tree(group[0].1.flavor)
        .filter(|_| !view.nodes.is_listing)
        .ok_or(Misfit::Unlisted)?;
    let whole = |workers: Member<'a>| {
        let implied = TopologyRequest::default();
        let request = workers.1.shape.topology.as_deref().unwrap_or(&implied);
        let constraints =
            Constraints::new(request, &tree.spec.levels, view.catalog.settings.features);
        let (count, constraints) = (workers.1.count.into(), constraints.map_err(Misfit::Request)?);
        Ok(Step {
            tree,
            workers,
            leader: None,
            count,
            constraints,
            within: Vec::new(),
            part: Part::All,
        })
    };
    let is_new = group.iter().all(|(_, it)| it.kept.is_empty());
    let is_explicit = group.iter().any(|(_, it)| it.shape.topology.is_some());
    let (leader, workers) = match *group {
        [first, second] if is_new && second.1.count == 1 => (second, first),
        [first, second] if is_new && first.1.count == 1 => (first, second),
        [_, _, ..] if is_new && is_explicit => {
            return Err(Misfit::Request(
                "a podSetGroupName needs two pod sets, of which one has a single pod".into(),
            ));
        }
        _ => {
            let steps =
                group.iter().map(|&member| Ok(for_missing_pods(view, whole(member)?, group)));
            return Ok(steps.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect());
        }
    };
    let step = whole(workers)?;
    if !step.constraints.layers.is_empty() {
        return Err(Misfit::Request("a podSetGroupName cannot be combined with slices".into()));
    }
    Ok(vec![Step { leader: Some(leader), ..step }])
}

/// The slices that the kept places leave incomplete are completed where they are, innermost first. The
/// other pods stay in the required domain, if the group is in one already.
fn for_missing_pods<'a>(
    view: NodeView<'a>,
    whole: Step<'a>,
    group: &[Member<'a>],
) -> Vec<Step<'a>> {
    let Step { tree, workers, constraints, .. } = &whole;
    let kept_by = |pod_set: &'a PodSetToPlace<'a>| {
        let path_of = move |leaf| {
            view.nodes
                .path_of(leaf, &tree.spec.levels)
                .filter(|it| it.len() == tree.spec.levels.len())
        };
        pod_set
            .kept
            .iter()
            .filter_map(move |(leaf, count)| Some((path_of(leaf)?.to_vec(), i64::from(*count))))
    };
    let mut missing =
        whole.count - workers.1.kept.iter().map(|(_, count)| i64::from(*count)).sum::<i64>();
    let (mut steps, mut placed) = (Vec::new(), BTreeMap::<_, i64>::new());
    kept_by(workers.1).for_each(|(path, count)| *placed.entry(path).or_default() += count);
    let last = kept_by(workers.1).next_back().map(|(path, _)| path).unwrap_or_default();
    for (index, layer) in constraints.layers.iter().enumerate().rev() {
        for (path, count) in std::mem::take(&mut placed) {
            *placed.entry(path[..layer.depth].to_vec()).or_default() += count;
        }
        for (path, present) in &mut placed {
            let (begun, rest) = (*present % layer.size, whole.count % layer.size);
            let size = if last.starts_with(path) && begun <= rest { rest } else { layer.size };
            let count = if begun > 0 { missing.min(size - begun) } else { 0 };
            if count > 0 {
                let constraints = constraints.completing(index).narrowed_to(count);
                steps.push(Step { count, constraints, within: path.clone(), ..whole });
                (*present, missing) = (*present + count, missing - count);
            }
        }
    }
    if missing > 0 {
        let neighbour = group.iter().flat_map(|(_, member)| kept_by(member)).next();
        let required = neighbour.filter(|_| constraints.fallback == Fallback::Fail);
        let within =
            required.map(|(path, _)| path[..constraints.start].to_vec()).unwrap_or_default();
        let constraints = constraints.clone().narrowed_to(missing);
        let rest = constraints.layers.first().map_or(0, |slice| missing % slice.size);
        let last_slice = (rest > 0).then(|| {
            let depth = if constraints.fallback == Fallback::Fail { constraints.start } else { 0 };
            let constraints = constraints.clone().for_one_slice(rest);
            Step {
                count: rest,
                constraints,
                within: within.clone(),
                part: Part::Rest(depth),
                ..whole
            }
        });
        let room = last_slice.as_ref().and_then(|it| it.constraints.layers.first());
        let part = room.map_or(Part::All, |slice| Part::BeforeRest(slice.size));
        steps.push(Step { count: missing - rest, constraints, within, part, ..whole });
        steps.extend(last_slice);
    }
    steps
}
