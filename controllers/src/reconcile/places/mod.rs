//! Sends each pod to its place in a topology.
//!
//! A pod is sent by adding the place's labels to its node selector in the write that lifts its last gate. This goes
//! by the pods' marks alone, so it serves every kind, also one whose Workloads another controller makes.

mod choice;
mod ranks;
mod slices;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use sluice_crds::keys;
use sluice_engine::{Event, ObjectKey, Urgency};

pub(super) use self::choice::Choice;
use crate::cache::{Cache, WorkloadView};
use crate::kinds::Pod;
use crate::model::{Flow, Plan, Write};

pub(super) fn plan(cache: &Cache, first_slice: &ObjectKey) -> Plan {
    let Some(workload) = newest_admitted(cache, first_slice) else {
        return warn_if_ended(cache, first_slice);
    };
    let mut plan = Plan {
        flow: Flow::of(&first_slice.namespace, &workload.record.queue_name),
        ..Plan::default()
    };
    let all = Vec::from_iter(cache.pods().placed_by(first_slice));
    for (index, pod_set) in workload.record.pod_sets().iter().enumerate() {
        let pods = Vec::from_iter(
            all.iter().copied().filter(|pod| pod.overlay.pod_set() == Some(&pod_set.name)),
        );
        let waiting = Vec::from_iter(pods.iter().copied().filter(has_only_topology_gate));
        let choice = Choice::new(cache, workload, index, &pods, &waiting);
        for pod in waiting {
            if let Some((placed, place)) = choice.place(pod, pod.overlay.clone(), &mut plan) {
                let write = Write::patch(
                    pod.object().clone(),
                    pod.overlay.patch_to(&placed),
                    Urgency::Urgent,
                );
                plan.writes.push(write.with_place(place));
            }
        }
        plan.writes.extend(
            pods.iter().filter(|pod| choice.is_stranded(pod)).map(|pod| fail(pod, cache.now())),
        );
    }
    plan
}

fn has_only_topology_gate(pod: &&Pod) -> bool {
    pod.is_alive() && !pod.overlay.is_gated() && pod.overlay.has_gate(keys::TOPOLOGY_GATE)
}

/// The pods of a Workload that was evicted are about to be deleted. Those of one that has ended are orphans.
fn warn_if_ended(cache: &Cache, first_slice: &ObjectKey) -> Plan {
    let mut plan = Plan::default();
    if cache.slices_of(first_slice).all(|it| it.record.is_finished()) {
        let message = format!(
            "The pod stays gated: its Workload {} has finished or does not exist, and gave it no place",
            first_slice.name
        );
        for pod in cache.pods().placed_by(first_slice).filter(has_only_topology_gate) {
            plan.warn(pod.object(), Event::warning("PodNotCovered", &message));
        }
    }
    plan
}

/// For a moment a slice and the Workload that it replaces are both admitted. The slice has the places of both.
fn newest_admitted<'a>(cache: &'a Cache, first_slice: &ObjectKey) -> Option<WorkloadView<'a>> {
    let admitted = Vec::from_iter(
        cache
            .slices_of(first_slice)
            .filter(|it| cache.engine().admission(&it.record.key).is_some()),
    );
    let is_replaced = |it: &WorkloadView<'_>| {
        admitted.iter().any(|slice| slice.record.replaces.as_ref() == Some(&it.record.key))
    };
    admitted.iter().copied().find(|it| !is_replaced(it))
}

/// A node selector cannot be changed once the gates are lifted. The pod is failed, so that its owner makes another.
fn fail(pod: &Pod, now: Timestamp) -> Write {
    let message =
        "The pod cannot run on the node that it was assigned to, which has failed or was replaced";
    let condition = json!({
        "type": "TerminatedByKueue",
        "status": "True",
        "reason": "UnschedulableOnAssignedNode",
        "message": message,
        "lastTransitionTime": Time(now),
    });
    let patch = json!({"status": {"phase": "Failed", "conditions": [condition]}});
    Write::merge_status(pod.object().clone(), patch, Urgency::Urgent)
        .with_events([Event::normal("PodTerminatedByKueue", message)])
}
