//! What an admission adds to the pods of each pod set.

use serde_json::json;
use sluice_crds::{keys, validation};
use sluice_engine::{Engine, PodSetShape};

use crate::cache::WorkloadView;
use crate::kinds::PodSetInfo;
use crate::kinds::overlay::{MAX_LABEL_VALUE, Overlay};

/// What an admission adds to each pod set. The error says what is missing.
pub(super) fn pod_set_infos(
    engine: &Engine,
    workload: WorkloadView<'_>,
) -> Result<Vec<PodSetInfo>, String> {
    let record = workload.record;
    let admission = engine.admission(&record.key).ok_or("The Workload is not admitted")?;
    let info = |pod_set: &PodSetShape| {
        let assignment = (admission
            .pod_set_assignments
            .iter()
            .find(|assignment| assignment.name == *pod_set.name))
        .ok_or_else(|| format!("The admission has no assignment for pod set {}", pod_set.name))?;
        let queue = admission.cluster_queue.as_deref().unwrap_or_default();
        let labels = [
            (keys::POD_SET, &*pod_set.name),
            (keys::LOCAL_QUEUE_NAME, &record.queue_name),
            (keys::CLUSTER_QUEUE_NAME, queue),
        ];
        // An object's name can be longer than a label's value may be.
        let labels = labels.into_iter().filter(|(key, value)| match *key {
            keys::CLUSTER_QUEUE_NAME => validation::is_dns_label(value),
            _ => value.len() <= MAX_LABEL_VALUE,
        });
        let first_slice =
            workload.details.first_slice.as_ref().map(|name| (keys::SLICE_NAME, name));
        let names = [(keys::WORKLOAD, &record.key.name)].into_iter().chain(first_slice);
        let mut additions = vec![Overlay {
            labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            annotations: names.map(|(key, name)| (key.to_owned(), name.to_string())).collect(),
            ..Overlay::default()
        }];
        for name in assignment.flavors.values() {
            let flavor = engine
                .flavor(name)
                .ok_or_else(|| format!("ResourceFlavor {name} doesn't exist"))?;
            additions.push(Overlay {
                node_selector: flavor.node_labels.clone(),
                tolerations: flavor
                    .tolerations
                    .iter()
                    .map(|toleration| json!(toleration))
                    .collect(),
                ..Overlay::default()
            });
        }
        let updates =
            record.status.admission_checks.iter().flat_map(|check| &check.pod_set_updates);
        additions.extend(updates.filter(|update| update.name == *pod_set.name).map(|update| {
            Overlay {
                labels: update.labels.clone(),
                annotations: update.annotations.clone(),
                node_selector: update.node_selector.clone(),
                tolerations: update
                    .tolerations
                    .iter()
                    .map(|toleration| json!(toleration))
                    .collect(),
                scheduling_gates: Vec::new(),
            }
        }));
        let is_resized = record.pod_sets().last().is_some_and(|last| last.name == pod_set.name);
        let shrinking_to = workload.details.shrinking_to.filter(|_| is_resized);
        let limits = assignment.count.into_iter().chain(shrinking_to);
        Ok(PodSetInfo {
            capacity: limits.fold(pod_set.live_count(), i32::min),
            count: started_count(pod_set, assignment.count),
            additions,
        })
    };
    record.pod_sets().iter().map(info).collect()
}

/// The size to run at. Pods that were left out only because they are done do not shrink the owner.
pub(super) fn started_count(pod_set: &PodSetShape, admitted: Option<i32>) -> i32 {
    admitted.filter(|&admitted| admitted < pod_set.live_count()).unwrap_or(pod_set.count)
}
