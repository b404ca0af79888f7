//! An observer that finds nothing proves something only if it can find something.

use serde_json::{Value, json};
use sluice_crds::keys;

use super::limits::Limits;
use super::world::QuotaState;
use super::{at_rest, places};
use crate::OperatorConfig;
use crate::harness::invariants::charges::Charges;
use crate::harness::invariants::snapshot::Snapshot;
use crate::harness::{Manifest, cluster_queue, local_queue, plain_pod, workload};

/// `a` may run 3 CPUs, and the cohort 4. The cohort has 2Gi of memory.
fn queues() -> Vec<Value> {
    vec![
        cluster_queue("a").cpu("2").borrowing_limit("1").quota("default", "memory", "1Gi").into(),
        cluster_queue("b").cpu("2").quota("default", "memory", "1Gi").into(),
    ]
}

fn pod(name: &str, cpu: &str) -> Value {
    plain_pod(name).cpu(cpu).merge(json!({"metadata": {"uid": name}})).into()
}

fn wrapper(pod: &str, cpu: &str) -> Manifest<sluice_crds::Workload> {
    let metadata = json!({"uid": format!("for-{pod}"), "ownerReferences": [{"uid": pod}]});
    workload(pod, "a").cpu(cpu).merge(json!({"metadata": metadata}))
}

fn admitted(pod: &str, queue: &str, cpu: &str) -> Value {
    let assignment = json!({"name": "main", "count": 1, "flavors": {"cpu": "default"}, "resourceUsage": {"cpu": cpu}});
    let status = json!({
        "admission": {"clusterQueue": queue, "podSetAssignments": [assignment]},
        "conditions": (["QuotaReserved", "Admitted"].map(|it| json!({"type": it, "status": "True"}))),
    });
    wrapper(pod, cpu).merge(json!({"status": status})).into()
}

fn waiting(pod: &str, cpu: &str, message: &str) -> Value {
    let condition = json!({"type": "QuotaReserved", "status": "False", "message": message});
    wrapper(pod, cpu).merge(json!({"status": {"conditions": [condition]}})).into()
}

#[track_caller]
fn assert_finds<T: std::fmt::Debug>(outcome: anyhow::Result<T>, finding: &str) {
    let error = format!("{:#}", outcome.unwrap_err());
    assert!(error.contains(finding), "{error}");
}

fn check(objects: &[Value]) -> anyhow::Result<bool> {
    let mut world = QuotaState::default();
    for object in objects {
        world.apply(object, false);
    }
    world.check(&Limits::of(&queues()), "2026-01-01T00:00:00Z".parse()?)
}

fn check_at_rest(pods: &[Value], workloads: &[Value]) -> anyhow::Result<usize> {
    let snapshot = Snapshot {
        cluster_queues: queues(),
        local_queues: vec![local_queue("a", "a").into()],
        pods: pods.to_vec(),
        workloads: workloads.to_vec(),
        ..Snapshot::default()
    };
    let charges = Charges::of(&snapshot, &OperatorConfig::default());
    let told = json!({"involvedObject": {"uid": "told"}});
    at_rest::check(&snapshot, &[told], &charges, &Limits::of(&queues()))
}

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// A pod of a Job that has gone, and its finished Workload.
fn orphan(cpu: &str) -> [Value; 2] {
    let mark = json!({"metadata": {
        "annotations": {"kueue.x-k8s.io/workload": "job"},
        "labels": {"kueue.x-k8s.io/cluster-queue-name": "a"},
    }});
    let conditions = ["QuotaReserved", "Admitted", "Finished"];
    let status = json!({"conditions": conditions.map(|it| json!({"type": it, "status": "True"}))});
    [merged(pod("orphan", cpu), mark), merged(admitted("job", "a", cpu), json!({"status": status}))]
}

#[test]
fn pods_beyond_a_reservation_a_queue_or_the_cohort_are_found() {
    assert!(check(&[pod("p", "3"), admitted("p", "a", "3")]).unwrap());
    assert_finds(check(&[pod("p", "1")]), "Pod p may run, and is not admitted");
    assert_finds(check(&[pod("p", "2"), admitted("p", "a", "1")]), "2000m of cpu, and 1000m");
    assert_finds(check(&[pod("p", "4"), admitted("p", "a", "4")]), "may run 3000m");
    let both = [pod("p", "3"), admitted("p", "a", "3"), pod("q", "2"), admitted("q", "b", "2")];
    assert_finds(check(&both), "the cohort runs more");
    let job = json!({"kind": "Job", "metadata": {"name": "j", "uid": "j"}});
    assert_finds(check(&[job]), "Job j is started");
}

#[test]
fn memory_orphans_and_terminating_pods_count() {
    let large = plain_pod("p").request("memory", "3Gi").merge(json!({"metadata": {"uid": "p"}}));
    let mut workload = admitted("p", "a", "0");
    workload["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]["memory"] =
        "3Gi".into();
    assert_finds(check(&[large.into(), workload]), "more memory than its quota");

    let beside_next = |pod| check(&[pod, self::pod("next", "2"), admitted("next", "a", "2")]);
    let [orphan, _] = orphan("2");
    let deleted = |end| merged(orphan.clone(), json!({"metadata": {"deletionTimestamp": end}}));
    assert_finds(beside_next(orphan.clone()), "a runs 4000m of cpu");
    assert_finds(beside_next(deleted("2026-01-01T00:00:01Z")), "a runs 4000m of cpu");
    assert!(!beside_next(deleted("2026-01-01T00:00:00Z")).unwrap());

    let set = json!({"kind": "StatefulSet", "metadata": {"uid": "set"}});
    let owned = merged(orphan, json!({"metadata": {"ownerReferences": [{"uid": "set"}]}}));
    assert_finds(check(&[set, owned]), "Pod orphan may run, and is not admitted");
}

#[test]
fn a_jobs_pod_may_be_too_large_but_not_at_rest() {
    let labels = json!({"batch.kubernetes.io/controller-uid": "job"});
    let owned = json!({"metadata": {"labels": labels, "ownerReferences": [{"uid": "job"}]}});
    let objects = [merged(pod("p", "8"), owned), admitted("job", "a", "1")];
    assert!(!check(&objects).unwrap());
    assert_finds(check_at_rest(&objects[..1], &objects[1..]), "a runs 8000m of cpu");
}

#[test]
fn what_is_stuck_or_silent_is_found() {
    let mut gated = pod("p", "1");
    gated["spec"]["schedulingGates"] = json!([{"name": "kueue.x-k8s.io/admission"}]);
    let check = |workload| check_at_rest(std::slice::from_ref(&gated), &[workload]);
    assert_eq!(check(waiting("p", "4", "too large")).unwrap(), 1);
    assert_finds(check(waiting("p", "3", "too large")), "are free");
    assert_finds(check(waiting("p", "4", "")), "waits in silence");
    assert_finds(check(admitted("p", "a", "1")), "p is held");
    assert_finds(check(admitted("gone", "a", "1")), "holds quota for nothing");

    let told = |cpu| {
        let spec = json!({"schedulingGates": gated["spec"]["schedulingGates"]});
        check_at_rest(
            &[merged(pod("told", cpu), json!({"spec": spec}))],
            &[admitted("told", "a", "1")],
        )
    };
    assert_eq!(told("4").unwrap(), 0);
    assert_finds(told("3"), "told is held for no reason");

    let [orphan, finished] = orphan("2");
    let workloads = [finished, waiting("p", "2", "too large")];
    assert_eq!(check_at_rest(&[gated.clone(), orphan], &workloads).unwrap(), 1);
    assert_finds(check_at_rest(&[gated], &workloads), "are free");
}

#[test]
fn a_pod_that_is_not_bound_or_has_no_place_on_its_node_is_found() {
    let slice = json!({"domainCount": 1, "valuesPerLevel": [{"universal": "a1"}], "podCounts": {"universal": 1}});
    let mut workload = admitted("w", "a", "1");
    workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"] =
        json!({"levels": [keys::HOSTNAME], "slices": [slice]});
    let check = |nodes: &[&str]| {
        let marked = || plain_pod("p").label(keys::POD_SET, "main").annotation(keys::WORKLOAD, "w");
        let pods =
            nodes.iter().map(|it| marked().pod_spec(json!({"nodeName": it})).into()).collect();
        places::check(&Snapshot { pods, workloads: vec![workload.clone()], ..Snapshot::default() })
    };
    check(&["a1"]).unwrap();
    assert_finds(check(&[""]), "no node takes it");
    assert_finds(check(&["a2"]), "has no place");
    assert_finds(check(&["a1", "a1"]), "has no place");
}
