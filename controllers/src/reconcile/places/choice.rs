//! Which place each waiting pod of one pod set gets.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use sluice_crds::keys;
use sluice_engine::{Event, Name, Places};

use super::ranks::Ranks;
use super::slices::SliceDomains;
use crate::cache::{Cache, WorkloadView};
use crate::kinds::Pod;
use crate::kinds::overlay::Overlay;
use crate::model::Plan;

pub(crate) struct Choice {
    /// False if the pod set has no topology assignment, so that its pods may go anywhere.
    is_placed: bool,
    places: Option<Places>,
    positions: HashMap<Vec<Name>, usize>,
    /// The position of a place, by the name of the pod.
    chosen: HashMap<Name, usize>,
}

impl Choice {
    /// `pods` are all of the pod set's, and `waiting` those of them that are to be sent now.
    pub(crate) fn new(
        cache: &Cache,
        workload: WorkloadView<'_>,
        index: usize,
        pods: &[&Pod],
        waiting: &[&Pod],
    ) -> Self {
        let pod_set = workload
            .record
            .pod_sets()
            .get(index)
            .map(|it| &it.name)
            .filter(|it| workload.is_placed(it));
        let places = pod_set
            .and_then(|name| cache.engine().places(&workload.record.key, name))
            .filter(|it| !it.is_changing);
        let positions = places
            .iter()
            .flat_map(|it| it.places.iter().map(|place| place.values.clone()).zip(0..))
            .collect();
        let mut choice =
            Self { is_placed: pod_set.is_some(), places, positions, chosen: HashMap::new() };
        if let Some(ranks) = Ranks::new(workload, index).filter(|_| !waiting.is_empty()) {
            choice.chosen = choice.choose(&ranks, pods, waiting).unwrap_or_default();
        }
        choice
    }

    /// The pod's overlay with its place and without the topology gate, and that place. `None` if the pod must
    /// wait, in which case the plan is told why.
    pub(crate) fn place(
        &self,
        pod: &Pod,
        overlay: Overlay,
        plan: &mut Plan,
    ) -> Option<(Overlay, Option<Arc<[Name]>>)> {
        let mut overlay = overlay.without_gate(keys::TOPOLOGY_GATE);
        if !self.is_placed {
            return Some((overlay, None));
        }
        let Places { levels, places, .. } = self.places.as_ref()?;
        let Some(&position) = self.chosen.get(&pod.object().key.name) else {
            let message =
                "The pod stays gated until one of its Workload's places is free, on a healthy node";
            plan.warn(pod.object(), Event::normal("Waiting", message));
            return None;
        };
        let values = &places[position].values;
        overlay
            .node_selector
            .extend(levels.iter().zip(values).map(|(key, it)| (key.to_string(), it.to_string())));
        Some((overlay, Some(values[..].into())))
    }

    /// Whether the pod was sent to a host that it will never be bound to, or that is no longer its Workload's.
    pub(super) fn is_stranded(&self, pod: &Pod) -> bool {
        let Some(Places { levels, places, .. }) = &self.places else { return false };
        let was_sent = pod.is_alive()
            && !is_held(pod)
            && !pod.is_bound
            && pod.overlay.node_selector.contains_key(keys::HOSTNAME);
        was_sent
            && *levels == [keys::HOSTNAME.into()]
            && self.position_of(pod).is_none_or(|it| !places[it].is_usable)
    }

    /// A pod gets the place of its rank while every pod that was sent has that of its own. Otherwise, as after the
    /// replacement of a node, the pods take the places that are free, in the order of their ranks and slice by slice.
    fn choose(
        &self,
        ranks: &Ranks<'_>,
        pods: &[&Pod],
        waiting: &[&Pod],
    ) -> Option<HashMap<Name, usize>> {
        let places = &self.places.as_ref()?.places;
        let mut free =
            Vec::from_iter(places.iter().map(|it| if it.is_usable { it.count } else { 0 }));
        let ends = Vec::from_iter(places.iter().scan(0, |end, it| {
            *end += i64::from(it.count);
            Some(*end)
        }));
        let ranked = |pod: &Pod| {
            ranks
                .of(pod)
                .map(|rank| ends.partition_point(|end| *end <= rank))
                .filter(|it| *it < places.len())
        };
        let (mut seen, mut follows_ranks, mut chosen) = (HashSet::new(), true, HashMap::new());
        let mut domains = SliceDomains::new(self.places.as_ref()?);
        let name = |pod: &Pod| pod.object().key.name.clone();
        for &pod in pods.iter().filter(|pod| !pod.is_terminal()) {
            let Some(position) = self.position_of(pod) else { continue };
            free[position] -= 1;
            ranks.of(pod).into_iter().for_each(|rank| domains.record(rank, position));
            follows_ranks &= ranked(pod) == Some(position) && seen.insert(ranks.of(pod));
            // A write that may have landed is repeated as it was.
            chosen.extend(
                (pod.sent_to.is_some() && places[position].is_usable)
                    .then(|| (name(pod), position)),
            );
        }
        let mut waiting =
            Vec::from_iter(waiting.iter().copied().filter(|pod| self.position_of(pod).is_none()));
        follows_ranks &=
            waiting.iter().all(|pod| ranked(pod).is_some() && seen.insert(ranks.of(pod)));
        waiting.sort_by_cached_key(|pod| (ranks.of(pod).unwrap_or(i64::MAX), name(pod)));
        let mut first_free = 0;
        for pod in waiting {
            first_free += free[first_free..].iter().take_while(|it| **it <= 0).count();
            let by_slice = || domains.place_for(ranks.of(pod)?, &free);
            let position =
                ranked(pod).filter(|_| follows_ranks).or_else(by_slice).unwrap_or(first_free);
            if let Some(left) = free.get_mut(position).filter(|left| **left > 0) {
                *left -= 1;
                ranks.of(pod).into_iter().for_each(|rank| domains.record(rank, position));
                chosen.insert(name(pod), position);
            }
        }
        Some(chosen)
    }

    /// The place that the pod has, or is being sent to.
    fn position_of(&self, pod: &Pod) -> Option<usize> {
        if is_held(pod) {
            return self.positions.get(&**pod.sent_to.as_ref()?).copied();
        }
        let value = |level: &Name| Some(Name::from(&**pod.overlay.node_selector.get(&**level)?));
        self.positions
            .get(&self.places.as_ref()?.levels.iter().map(value).collect::<Option<Vec<_>>>()?)
            .copied()
    }
}

fn is_held(pod: &Pod) -> bool {
    pod.overlay.is_gated() || pod.overlay.has_gate(keys::TOPOLOGY_GATE)
}
