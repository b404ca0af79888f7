//! The kinds that are queued by their pods' gates: Pods, pod groups, StatefulSets, Deployments and
//! elastic Jobs.

mod finalizers;
mod groups;
mod guards;
mod interruptions;
mod pods;
mod resizing;
mod samples;
mod scope;
mod stateful_sets;

use crate::tests::harness::*;

const FINALIZERS: &str = "/metadata/finalizers";
const UID: &str = "/metadata/uid";
/// A StatefulSet's pod management policies, each with a name for a set that has it.
const POLICIES: [(&str, &str); 2] = [("ordered", "OrderedReady"), ("parallel", "Parallel")];

/// A Workload of an owner that can grow, with its number of pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Slice {
    Replaced,
    Admitted(u64),
    Waiting(u64),
    Ended,
}

/// Waits until these, in the order of [`Slice`], are all of the owner's Workloads.
#[track_caller]
fn wait_for_slices<const N: usize>(owner: &Object, wanted: [Slice; N]) -> [Object; N] {
    owner.cluster.eventually(&format!("{owner} to have {wanted:?}"), || {
        let mut found =
            Vec::from_iter(owner.workloads().into_iter().map(|it| (slice(&it.get()), it)));
        found.sort_by_key(|(slice, _)| *slice);
        if !found.iter().map(|it| it.0).eq(wanted) {
            return Err(format!("it has {found:?}"));
        }
        Ok(std::array::from_fn(|index| found[index].1.clone()))
    })
}

fn slice(workload: &Value) -> Slice {
    let reason = |name| {
        let mut conditions = workload["status"]["conditions"].as_array()?.iter();
        conditions.find(|it| it["type"] == name && it["status"] == "True")?["reason"].as_str()
    };
    let count = workload["spec"]["podSets"][0]["count"].as_u64();
    match (reason("Finished"), reason("Admitted")) {
        (Some("WorkloadSliceReplaced"), _) => Slice::Replaced,
        (Some(_), _) => Slice::Ended,
        (None, Some(_)) => Slice::Admitted(count.unwrap_or_default()),
        (None, None) => Slice::Waiting(count.unwrap_or_default()),
    }
}

/// The JSON pointer of a label.
fn label(key: &str) -> String {
    format!("/metadata/labels/{}", key.replace('/', "~1"))
}

/// The JSON pointer of an annotation.
fn annotation(key: &str) -> String {
    format!("/metadata/annotations/{}", key.replace('/', "~1"))
}

fn set_active(workload: &Object, active: bool) {
    workload.patch(json!({"spec": {"active": active}}))
}

/// Takes one of the nodes' annotations off a pod.
fn remove_annotation(pod: &Object, key: &str) {
    pod.patch(json!({"metadata": {"annotations": {key: null}}}))
}
