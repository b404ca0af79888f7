//! What an update may not change in a Workload.

use super::workload::{annotation, is_elastic};
use super::{IMMUTABLE, Quoted, Report, template};
use crate::{Admission, CheckState, PodSet, Workload, WorkloadStatus, keys};

const FROZEN: &str = "field is immutable while workload quota reserved";

impl Report {
    pub(super) fn workload_update(&mut self, new: &Workload, old: &Workload) {
        let was_reserved = old.has_condition(keys::QUOTA_RESERVED);
        if was_reserved {
            self.frozen_pod_sets(&new.spec.pod_sets, &old.spec.pod_sets);
        }

        let absent = WorkloadStatus::default();
        let status = new.status.as_ref().unwrap_or(&absent);
        let before = old.status.as_ref().unwrap_or(&absent);
        if let (Some(admission), Some(old)) = (&status.admission, &before.admission)
            && without_topology(admission) != without_topology(old)
        {
            self.add("status.admission", IMMUTABLE);
        }
        if was_reserved && new.has_condition(keys::QUOTA_RESERVED) {
            self.reclaimable_pods_never_shrink(new, before);
        }
        self.frozen_pod_set_updates(status, before);

        // A replacement slice stays in the cluster of the slice that it replaces.
        let is_replacement = is_elastic(new) && annotation(new, keys::SLICE_REPLACES).is_some();
        if let (Some(cluster), None) = (&status.cluster_name, &before.cluster_name)
            && !before.nominated_cluster_names.contains(cluster)
            && !is_replacement
        {
            self.invalid("status.clusterName", cluster, "must be one of the nominatedClusterNames");
        }
    }

    fn frozen_pod_sets(&mut self, new: &[PodSet], old: &[PodSet]) {
        if new.len() != old.len() {
            return self.add("spec.podSets", FROZEN);
        }
        for (i, (new, old)) in new.iter().zip(old).enumerate() {
            let PodSet { name, template, count, min_count, topology_request } = new;
            for (field, allowed) in [
                ("name", *name == old.name),
                ("template", template::equivalent(template, &old.template)),
                ("count", *count <= old.count),
                ("minCount", *min_count == old.min_count),
                ("topologyRequest", *topology_request == old.topology_request),
            ] {
                self.add_if(!allowed, format_args!("spec.podSets[{i}].{field}"), FROZEN);
            }
        }
    }

    /// Quota that was given back may have gone to another Workload, so it cannot be taken again.
    fn reclaimable_pods_never_shrink(&mut self, new: &Workload, before: &WorkloadStatus) {
        for old in &before.reclaimable_pods {
            if is_elastic(new) && is_scaled_down(new, &old.name) {
                continue;
            }
            let mut entries = new.status.iter().flat_map(|it| &it.reclaimable_pods).enumerate();
            match entries.find(|(_, pods)| pods.name == old.name) {
                None => self.add(
                    "status.reclaimablePods",
                    format!("{} cannot be removed while quota is reserved", Quoted(&old.name)),
                ),
                Some((i, pods)) if pods.count < old.count => self.add(
                    format_args!("status.reclaimablePods[{i}].count"),
                    format!("cannot be less than {} while quota is reserved", old.count),
                ),
                Some(_) => {}
            }
        }
    }

    fn frozen_pod_set_updates(&mut self, status: &WorkloadStatus, before: &WorkloadStatus) {
        for (i, check) in status.admission_checks.iter().enumerate() {
            if let Some(old) = before.admission_checks.iter().find(|c| c.name == check.name)
                && (old.state, check.state) == (CheckState::Ready, CheckState::Ready)
                && old.pod_set_updates != check.pod_set_updates
            {
                let path = format!("status.admissionChecks[{i}].podSetUpdates");
                self.add(path, format!("{IMMUTABLE} while the check is Ready"));
            }
        }
    }
}

fn without_topology(admission: &Admission) -> Admission {
    let mut admission = admission.clone();
    for assignment in &mut admission.pod_set_assignments {
        assignment.topology_assignment = None;
        assignment.delayed_topology_request = None;
    }
    admission
}

/// Whether the pod set now has fewer pods than were admitted.
fn is_scaled_down(workload: &Workload, name: &str) -> bool {
    let admission = workload.status.iter().flat_map(|status| &status.admission);
    let mut assignments = admission.flat_map(|admission| &admission.pod_set_assignments);
    let admitted = assignments.find(|it| it.name == name).and_then(|it| it.count);
    let mut pod_sets = workload.spec.pod_sets.iter();
    pod_sets.any(|pod_set| pod_set.name == name && Some(pod_set.count) < admitted)
}
