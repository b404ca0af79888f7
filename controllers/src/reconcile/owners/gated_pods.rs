//! Which of a pod set's gated pods its reservation covers, each by what it really requests.

use sluice_engine::{PodSetQuota, WorkloadRecord};

use super::Pod;
use crate::cache::{Cache, WorkloadView};
use crate::kinds::pod::State;

/// Each list is in the order in which the pods were given.
#[derive(Default)]
pub(super) struct GatedPods<'a> {
    /// The pods to ungate now. Pods whose ungating is still unconfirmed keep their places, and come first.
    pub(super) next: Vec<&'a Pod>,
    /// The pods that fit once the pods that are terminating have gone.
    pub(super) after_stops: Vec<&'a Pod>,
    /// The pods that have a free place but too little of some resource, which the text names.
    pub(super) too_large: Vec<(&'a Pod, String)>,
    /// The first gated pods, one for each free place, whatever their size.
    pub(super) placed: Vec<&'a Pod>,
    has_running_pods: bool,
}

impl<'a> GatedPods<'a> {
    /// `pods` are all of the pod set's, and at most `capacity` of them may run.
    pub(super) fn new(
        cache: &Cache,
        workload: &WorkloadRecord,
        index: usize,
        pods: &[&'a Pod],
        capacity: i32,
        is_eligible: impl Fn(&Pod) -> bool,
    ) -> Self {
        let room = |is_counted: &dyn Fn(&Pod) -> bool| -> Option<PodSetQuota<'_>> {
            let name = &workload.pod_sets().get(index)?.name;
            let mut room = cache.engine().room(&workload.key, name, capacity)?;
            pods.iter().filter(|pod| is_counted(pod)).for_each(|pod| room.occupy(&pod.requests));
            Some(room)
        };
        let runs = |pod: &Pod| pod.is_alive() && pod.is_ungated();
        let in_state =
            |state| pods.iter().copied().filter(move |pod| pod.is_alive() && pod.state == state);
        let mut gated_pods = Self {
            next: in_state(State::Starting).collect(),
            has_running_pods: pods.iter().any(|pod| runs(pod)),
            ..Self::default()
        };
        let mut gated = in_state(State::Gated).filter(|pod| is_eligible(pod)).peekable();
        let rooms =
            gated.peek().and_then(|_| room(&runs).zip(room(&|pod| pod.occupies(cache.now()))));
        let Some((mut eventual_room, mut current_room)) = rooms else {
            return gated_pods;
        };
        let places = eventual_room.free_slots();
        for pod in gated {
            gated_pods.placed.extend((gated_pods.placed.len() < places).then_some(pod));
            if eventual_room.free_slots() == 0 {
                break;
            } else if let Err(why) = eventual_room.check(&pod.requests) {
                gated_pods.too_large.push((pod, why));
                continue;
            }
            eventual_room.occupy(&pod.requests);
            if current_room.free_slots() > 0 && current_room.check(&pod.requests).is_ok() {
                current_room.occupy(&pod.requests);
                gated_pods.next.push(pod);
            } else {
                gated_pods.after_stops.push(pod);
            }
        }
        gated_pods
    }

    /// Whether the reservation is of no use: no pod runs under it, and none of those that wait could.
    pub(super) fn is_stalled(&self) -> bool {
        !self.has_running_pods
            && !self.too_large.is_empty()
            && self.next.is_empty()
            && self.after_stops.is_empty()
    }

    /// As [`Self::is_stalled`], for a kind that first asks for a larger slice and may preempt for it.
    pub(super) fn is_stalled_despite(
        &self,
        cache: &Cache,
        slice: Option<WorkloadView<'_>>,
    ) -> bool {
        self.is_stalled()
            && slice.is_some_and(|slice| {
                let is_judged = slice.record.condition(sluice_crds::keys::QUOTA_RESERVED).is_some();
                is_judged && cache.engine().was_passed_over(&slice.record.key)
            })
    }
}
