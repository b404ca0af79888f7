//! Pods that are done, and whose quota can go to others before the Workload ends.

use sluice_crds::ReclaimablePod;

use super::Urgency;
use super::draft::Draft;

impl Draft<'_> {
    /// Whether the status says that more pods are done than the owner does, as it may after an edit.
    pub(super) fn overstates_reclaimable(&self, reported: &[ReclaimablePod]) -> bool {
        reported.iter().any(|pods| pods.count < self.reclaimable(&pods.name))
    }

    /// Under a reservation the counts only grow: quota that was given up may be reserved by another Workload.
    pub(super) fn track_reclaimable(&mut self, reported: &[ReclaimablePod]) {
        for pods in reported {
            let stored = self.reclaimable(&pods.name);
            if pods.count == stored || (pods.count < stored && self.status.admission.is_some()) {
                continue;
            }
            self.status.reclaimable_pods.retain(|other| other.name != pods.name);
            self.status.reclaimable_pods.extend((pods.count > 0).then(|| pods.clone()));
            self.raise_urgency(Urgency::Normal);
        }
    }

    fn reclaimable(&self, pod_set: &str) -> i32 {
        self.status.reclaimable_pods.iter().find(|it| it.name == pod_set).map_or(0, |it| it.count)
    }
}
