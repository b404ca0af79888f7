//! The recount must pass a cluster that is in order, and catch each way of being wrong.

use serde_json::{Value, json};

use super::*;
use crate::harness::{
    cluster_queue, flavor, job, local_queue, plain_pod, pod, stateful_set, workload,
};

fn conditions(names: &[&str]) -> Value {
    names.iter().map(|name| json!({"type": name, "status": "True"})).collect()
}

/// A queue of 4 CPUs. A Job of three pods of 1 runs, one of them done, and a Workload of 3 waits.
fn in_order() -> Snapshot {
    let usage = json!([{"name": "default", "resources": [{"name": "cpu", "total": "2"}]}]);
    let status = json!({"status": {
        "conditions": conditions(&["Active"]),
        "reservingWorkloads": 1,
        "admittedWorkloads": 1,
        "flavorsReservation": usage,
        "flavorsUsage": usage,
    }});
    let owned = json!({"namespace": "team", "ownerReferences": [{"uid": "job"}]});
    let running = workload("running", "a").cpu("1").pods(3).merge(json!({
        "metadata": owned,
        "status": {
            "conditions": conditions(&["QuotaReserved", "Admitted"]),
            "reclaimablePods": [{"name": "main", "count": 1}],
            "admission": {"clusterQueue": "a", "podSetAssignments": [{
                "name": "main",
                "count": 3,
                "flavors": {"cpu": "default"},
                "resourceUsage": {"cpu": "3"},
            }]},
        },
    }));
    let job = job("x", "a").namespace("team").cpu("1").pods(3);
    let pod = plain_pod("x")
        .cpu("1")
        .label("batch.kubernetes.io/controller-uid", "job")
        .label("kueue.x-k8s.io/local-queue-name", "a")
        .annotation("kueue.x-k8s.io/workload", "running")
        .merge(json!({"metadata": owned}));
    Snapshot {
        now: "2026-01-01T00:00:00Z".parse().unwrap(),
        namespaces: vec![json!({"metadata": {"name": "team"}})],
        flavors: vec![flavor("default").into()],
        cluster_queues: vec![cluster_queue("a").cpu("4").merge(status.clone()).into()],
        local_queues: vec![local_queue("a", "a").namespace("team").merge(status).into()],
        workloads: vec![running.into(), workload("waiting", "a").namespace("team").cpu("3").into()],
        jobs: vec![job.merge(json!({"metadata": {"uid": "job"}})).into()],
        pods: vec![pod.into(); 2],
        ..Snapshot::default()
    }
}

fn verdict(change: impl FnOnce(&mut Snapshot)) -> String {
    let mut snapshot = in_order();
    change(&mut snapshot);
    let config = OperatorConfig::from_yaml(OperatorConfig::EVERY_KIND).unwrap();
    let outcome = recount(&snapshot, &config);
    outcome.map_or_else(|error| format!("{error:#}"), |()| "in order".to_owned())
}

#[track_caller]
fn assert_verdict(expected: &str, change: impl FnOnce(&mut Snapshot)) {
    let verdict = verdict(change);
    assert!(verdict.contains(expected), "{verdict}");
}

fn small_workload() -> Value {
    workload("small", "a").namespace("team").cpu("2").into()
}

#[test]
fn a_cluster_that_is_in_order_passes() {
    assert_verdict("in order", |_| {});
}

#[test]
fn usage_that_differs_from_the_sum_is_caught() {
    assert_verdict("ClusterQueue a is wrong: flavorsReservation has \"2\"", |cluster| {
        cluster.workloads[0]["status"]["reclaimablePods"].take();
    });
    assert_verdict("ClusterQueue a is wrong: reservingWorkloads is 1", |cluster| {
        cluster.workloads[0]["spec"]["active"] = false.into();
        cluster.pods.clear();
    });
    assert_verdict("LocalQueue team/a is wrong: flavorsUsage has null", |cluster| {
        cluster.local_queues[0]["status"]["flavorsUsage"].take();
    });
}

fn report(cluster: &mut Snapshot, workloads: u32, cpu: &str) {
    let usage = json!([{"name": "default", "resources": [{"name": "cpu", "total": cpu}]}]);
    let status = json!({
        "reservingWorkloads": workloads,
        "admittedWorkloads": workloads,
        "flavorsReservation": usage,
        "flavorsUsage": usage,
    });
    for queue in cluster.cluster_queues.iter_mut().chain(&mut cluster.local_queues) {
        json_patch::merge(&mut queue["status"], &status);
    }
}

fn orphan(cluster: &mut Snapshot) {
    cluster.jobs.clear();
    cluster.workloads.truncate(1);
    cluster.workloads[0]["status"]["conditions"] =
        conditions(&["QuotaReserved", "Admitted", "Finished"]);
    for object in cluster.pods.iter_mut().chain(&mut cluster.workloads) {
        object["metadata"]["ownerReferences"].take();
    }
}

#[test]
fn orphans_and_terminating_pods_that_are_not_charged_are_caught() {
    let freed = |grace_end: Option<&'static str>| {
        move |cluster: &mut Snapshot| {
            orphan(cluster);
            report(cluster, 0, "0");
            for pod in &mut cluster.pods {
                pod["metadata"]["deletionTimestamp"] = json!(grace_end);
            }
        }
    };
    assert_verdict("in order", |cluster| {
        orphan(cluster);
        cluster.pods.pop();
        report(cluster, 0, "1");
    });
    assert_verdict("ClusterQueue a is wrong", freed(None));
    assert_verdict("ClusterQueue a is wrong", freed(Some("2026-01-01T00:00:01Z")));
    assert_verdict("in order", freed(Some("2026-01-01T00:00:00Z")));
    assert_verdict("hold 2000m", |cluster| {
        freed(None)(cluster);
        cluster.workloads.clear();
    });
}

#[test]
fn a_job_beyond_its_reservation_is_caught() {
    assert_verdict("no admitted Workload", |cluster| {
        cluster.workloads[0]["metadata"]["ownerReferences"].take();
    });
    assert_verdict("3 pods run, and 2 are charged", |cluster| {
        cluster.pods.push(cluster.pods[0].clone());
        report(cluster, 1, "3");
    });
    assert_verdict("it wants 4 pods", |cluster| {
        cluster.jobs[0]["spec"] = json!({"parallelism": 4});
    });
    assert_verdict("it requests 6000m of cpu", |cluster| {
        cluster.jobs[0]["spec"] = Value::from(job("x", "a").cpu("2").pods(3))["spec"].take();
    });
}

#[test]
fn an_init_container_that_is_not_charged_is_caught() {
    let spec = json!({"initContainers": [{"resources": {"requests": {"cpu": "3"}}}]});
    assert_verdict("hold 4000m", |cluster| cluster.pods[0]["spec"] = spec.clone());
    assert_verdict("in order", |cluster| {
        cluster.pods[0]["spec"] = spec.clone();
        report(cluster, 1, "4");
    });
    assert_verdict("request 4000m of cpu, and 2000m", |cluster| {
        make_group(cluster);
        cluster.pods[0]["spec"] = spec.clone();
        report(cluster, 1, "4");
    });
}

/// Turns the Job's two running pods into a group, which owns the Workload.
fn make_group(cluster: &mut Snapshot) {
    cluster.jobs.clear();
    cluster.pods = vec![member("job"), member("second")];
    cluster.workloads[0]["metadata"]["ownerReferences"] =
        json!([{"uid": "job"}, {"uid": "second"}, {"uid": "third"}]);
}

fn member(uid: &str) -> Value {
    let pod = pod(uid, "a").namespace("team").cpu("1");
    pod.merge(json!({"metadata": {"uid": uid}})).into()
}

#[test]
fn a_pod_beyond_its_reservation_is_caught() {
    let with = |pod: Value| {
        |cluster: &mut Snapshot| {
            make_group(cluster);
            cluster.pods.push(pod);
        }
    };
    assert_verdict("in order", make_group);
    assert_verdict("no admitted Workload", with(member("stranger")));
    assert_verdict("3 pods run, and 2 are charged", |cluster| {
        with(member("third"))(cluster);
        report(cluster, 1, "3");
    });
    let mut terminating = member("stranger");
    terminating["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:30Z".into();
    assert_verdict("no admitted Workload", with(terminating));
    assert_verdict("request 3000m of cpu, and 2000m", |cluster| {
        make_group(cluster);
        cluster.pods[0]["spec"] = Value::from(pod("x", "a").cpu("2"))["spec"].take();
        report(cluster, 1, "3");
    });
    for excuse in [
        json!({"spec": {"schedulingGates": [{"name": "any"}]}}),
        json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        json!({"status": {"phase": "Failed"}}),
    ] {
        let mut pod = member("stranger");
        json_patch::merge(&mut pod, &excuse);
        assert_verdict("in order", with(pod));
    }
}

#[test]
fn a_stateful_set_beyond_its_reservation_is_caught() {
    let with_replicas = |count| {
        move |cluster: &mut Snapshot| {
            let set = stateful_set("db", "a").namespace("team");
            let owner = json!({"uid": "job", "controller": true});
            let pod = json!({"metadata": {"namespace": "team", "ownerReferences": [owner]}});
            cluster.jobs.clear();
            cluster.stateful_sets = vec![set.merge(json!({"metadata": {"uid": "job"}})).into()];
            cluster.pods = vec![pod; count];
        }
    };
    assert_verdict("in order", with_replicas(2));
    assert_verdict("3 pods run, and 2 are charged", with_replicas(3));
}

#[test]
fn a_workload_that_fits_and_waits_is_caught() {
    assert_verdict("team/small waits", |cluster| cluster.workloads.push(small_workload()));
}

#[test]
fn a_workload_that_policy_holds_back_may_wait() {
    for patch in [json!({"queueingStrategy": "StrictFIFO"}), json!({"namespaceSelector": null})] {
        assert_verdict("in order", |cluster| {
            cluster.workloads.push(small_workload());
            json_patch::merge(&mut cluster.cluster_queues[0]["spec"], &patch);
        });
    }
}
