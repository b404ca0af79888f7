//! An admission that is ready to be carried out, and what it adds to the pods of each pod set.

use serde::Serialize;
use serde_json::{Value, json};
use sluice_crds::{PodSetTopologyRequest, keys, validation};
use sluice_engine::{Event, PodSetShape};

use crate::cache::{Cache, WorkloadView};
use crate::kinds::PodSetInfo;
use crate::kinds::overlay::{MAX_LABEL_VALUE, Overlay};

pub(super) struct StartContext<'a> {
    pub(super) cache: &'a Cache,
    pub(super) workload: WorkloadView<'a>,
    /// One for each pod set of the Workload.
    pub(super) pod_set_infos: Vec<PodSetInfo>,
}

impl<'a> StartContext<'a> {
    /// The error says what is missing.
    pub(super) fn new(cache: &'a Cache, workload: WorkloadView<'a>) -> Result<Self, String> {
        let (engine, record) = (cache.engine(), workload.record);
        let admission = engine.admission(&record.key).ok_or("The Workload is not admitted")?;
        let queue = admission.cluster_queue.as_deref().unwrap_or_default();
        let mut pod_set_infos = Vec::new();
        for (index, pod_set) in record.pod_sets().iter().enumerate() {
            let name = &*pod_set.name;
            let assignment = (admission.pod_set_assignments.iter().find(|it| it.name == name))
                .ok_or_else(|| format!("The admission has no assignment for pod set {name}"))?;
            let mut additions = vec![marks(
                workload,
                name,
                queue,
                cache.config().features().labels_pods_with_queues,
            )];
            for flavor in assignment.flavors.values() {
                let missing = || format!("ResourceFlavor {flavor} doesn't exist");
                let flavor = engine.flavor(flavor).ok_or_else(missing)?;
                additions.push(Overlay {
                    node_selector: flavor.node_labels.clone(),
                    tolerations: to_json(&flavor.tolerations),
                    ..Overlay::default()
                });
            }
            let request = workload.details.topology_requests.get(index);
            additions.extend(
                request.filter(|_| assignment.topology_assignment.is_some()).map(wait_for_place),
            );
            let updates = record.status.admission_checks.iter().flat_map(|it| &it.pod_set_updates);
            additions.extend(updates.filter(|it| it.name == name).map(|update| Overlay {
                labels: update.labels.clone(),
                annotations: update.annotations.clone(),
                node_selector: update.node_selector.clone(),
                tolerations: to_json(&update.tolerations),
                scheduling_gates: Vec::new(),
            }));
            // The worker places the pods. The job stays as it was submitted, which is what each copy needs.
            if workload.runs_on_worker() {
                additions.clear();
            }
            let shrinking_to =
                workload.details.shrinking_to.filter(|(it, _)| usize::from(*it) == index);
            let limits = assignment.count.into_iter().chain(shrinking_to.map(|(_, count)| count));
            let capacity = limits.fold(pod_set.live_count(), i32::min);
            let count = started_count(pod_set, assignment.count);
            pod_set_infos.push(PodSetInfo { count, capacity, additions });
        }
        Ok(Self { cache, workload, pod_set_infos })
    }

    pub(super) fn started(&self) -> Event {
        let queue = self.workload.record.reservation().and_then(|it| it.cluster_queue.as_deref());
        Event::normal("Started", format!("Admitted by clusterQueue {}", queue.unwrap_or_default()))
    }
}

/// The labels and annotations that say under which admission a pod runs.
fn marks(
    workload: WorkloadView<'_>,
    pod_set: &str,
    cluster_queue: &str,
    names_queues: bool,
) -> Overlay {
    let labels = [
        (keys::POD_SET, pod_set),
        (keys::LOCAL_QUEUE_NAME, &workload.record.queue_name),
        (keys::CLUSTER_QUEUE_NAME, cluster_queue),
    ];
    // An object's name can be longer than a label's value may be.
    let labels = labels.into_iter().filter(|(key, value)| match *key {
        keys::LOCAL_QUEUE_NAME | keys::CLUSTER_QUEUE_NAME if !names_queues => false,
        keys::CLUSTER_QUEUE_NAME => validation::is_dns_label(value),
        _ => value.len() <= MAX_LABEL_VALUE,
    });
    let of_copy = workload.details.is_copy.then_some((keys::MULTI_KUEUE_WORKER_POD, "true"));
    let labels = labels.chain(of_copy);
    let first_slice = workload.details.first_slice.as_ref().map(|name| (keys::SLICE_NAME, name));
    // A pod that outlives its Workload must still be charged.
    let queue = (!names_queues).then_some((keys::LOCAL_QUEUE, &workload.record.queue_name));
    let names =
        [(keys::WORKLOAD, &workload.record.key.name)].into_iter().chain(first_slice).chain(queue);
    Overlay {
        labels: labels.map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        annotations: names.map(|(key, name)| (key.to_owned(), name.to_string())).collect(),
        ..Overlay::default()
    }
}

/// What makes the pods wait for their places, and shows that they have any.
fn wait_for_place(request: &PodSetTopologyRequest) -> Overlay {
    let has_mode = request.required.is_some()
        || request.preferred.is_some()
        || request.unconstrained.is_some();
    let mode =
        (!has_mode).then(|| (keys::POD_SET_UNCONSTRAINED_TOPOLOGY.to_owned(), "true".to_owned()));
    let scheduling_gates = vec![json!({"name": keys::TOPOLOGY_GATE})];
    Overlay { annotations: mode.into_iter().collect(), scheduling_gates, ..Overlay::default() }
}

fn to_json(items: &[impl Serialize]) -> Vec<Value> {
    items.iter().map(|item| json!(item)).collect()
}

/// The size to run at. Pods that were left out only because they are done do not shrink the owner.
fn started_count(pod_set: &PodSetShape, admitted: Option<i32>) -> i32 {
    admitted.filter(|&admitted| admitted < pod_set.live_count()).unwrap_or(pod_set.count)
}
