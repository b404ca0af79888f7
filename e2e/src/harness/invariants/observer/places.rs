//! At rest, each pod that was sent to a host is bound there, and has one of its Workload's places.
//!
//! The real scheduler binds no pod to a full node, so a node that is over-booked shows as a pod that is not bound.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::{TopologyAssignment, keys};

use crate::harness::invariants::snapshot::{Snapshot, holds_quota, is_released, items, name, text};

pub(super) fn check(snapshot: &Snapshot) -> Result<()> {
    let mut free = BTreeMap::new();
    for workload in snapshot.workloads.iter().filter(|it| holds_quota(it)) {
        let unhealthy = &workload["status"]["unhealthyNodes"];
        ensure!(items(unhealthy).is_empty(), "{} still lists {unhealthy}", name(workload));
        let first_slice = annotation(workload, keys::SLICE_NAME).unwrap_or(name(workload));
        for pod_set in items(&workload["status"]["admission"]["podSetAssignments"]) {
            if let Ok(assignment) = TopologyAssignment::deserialize(&pod_set["topologyAssignment"])
            {
                let places = assignment.domains().map(|it| (it.values.concat(), it.count));
                free.insert((first_slice, text(&pod_set["name"])), BTreeMap::from_iter(places));
            }
        }
    }
    for pod in snapshot.pods.iter().filter(|it| is_released(it)) {
        let (name, node) = (name(pod), text(&pod["spec"]["nodeName"]));
        ensure!(!node.is_empty(), "{name} was let run, and no node takes it");
        let first_slice = annotation(pod, keys::SLICE_NAME).or(annotation(pod, keys::WORKLOAD));
        let pod_set =
            (first_slice.unwrap_or_default(), text(&pod["metadata"]["labels"][keys::POD_SET]));
        if let Some(places) = free.get_mut(&pod_set) {
            let left = places.entry(node.to_owned()).or_default();
            *left -= 1;
            ensure!(*left >= 0, "{name} runs on {node}, where {} has no place for it", pod_set.0);
        }
    }
    Ok(())
}

fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}
