//! A pod's rank, which says which of its pod set's places it should have.

use sluice_crds::{PodSetTopologyRequest, keys};

use crate::cache::WorkloadView;
use crate::kinds::Pod;

pub(super) struct Ranks<'a> {
    request: &'a PodSetTopologyRequest,
    count: i64,
    /// The pods of a leader in another pod set, which come first in the numbering.
    leaders: i64,
}

impl<'a> Ranks<'a> {
    pub(super) fn new(workload: WorkloadView<'a>, index: usize) -> Option<Self> {
        let (requests, pod_sets) =
            (&workload.details.topology_requests, workload.record.pod_sets());
        let (request, count) = (requests.get(index)?, pod_sets.get(index)?.count);
        let group = request.pod_set_group_name.as_ref();
        let others = pod_sets.iter().zip(requests).enumerate();
        let mut members = others
            .filter(|(_, (_, it))| group.is_some() && it.pod_set_group_name.as_ref() == group);
        let leader = members.find(|(position, (it, _))| (it.count, *position) < (count, index));
        Some(Self {
            request,
            count: count.into(),
            leaders: leader.map_or(0, |(_, (it, _))| it.count.into()),
        })
    }

    /// `None` if the pod's labels do not tell.
    pub(super) fn of(&self, pod: &Pod) -> Option<i64> {
        let number = |text: &str| text.parse::<u32>().ok().map(i64::from);
        let mut rank = number(pod.overlay.label(self.request.pod_index_label.as_ref()?)?)?;
        if let Some(label) = &self.request.sub_group_index_label {
            let size =
                self.count / i64::from(self.request.sub_group_count.filter(|count| *count > 0)?);
            rank = rank.checked_add(number(pod.overlay.label(label)?)? * size)?;
        }
        let offset = pod.overlay.annotation(keys::POD_INDEX_OFFSET).map_or(Some(0), number)?;
        Some(rank - offset - self.leaders).filter(|rank| *rank >= 0)
    }
}
