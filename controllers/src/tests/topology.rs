//! Pods on a flavor with a topology: how they get their places, and what happens when a node fails.
//!
//! T16, T18 and T22 are failures that users of Kueue reported.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use sluice_crds::keys;

use super::fixture::*;
use crate::memory::key_of;
use crate::prepare::items;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Two racks of three hosts, `a1` to `b3`.
fn two_racks(cpu: u32) -> Cluster {
    Cluster::with_hosts(
        ["a1", "a2", "a3", "b1", "b2", "b3"].map(|name| host(name, &name[..1], cpu)),
    )
}

fn in_one_rack() -> Value {
    annotation(keys::POD_SET_REQUIRED_TOPOLOGY, RACK)
}

fn indexed_job(pods: u32) -> Value {
    let spec = json!({"completionMode": "Indexed", "backoffLimit": 9, "template": in_one_rack()});
    queued(with(job("work", pods), json!({"spec": spec})))
}

/// The node of each pod that runs, by its UID.
fn bindings(cluster: &Cluster) -> BTreeMap<String, Value> {
    let binding =
        |pod: Value| (pod["metadata"]["uid"].to_string(), pod["spec"]["nodeName"].clone());
    cluster.running_pods("work").into_iter().map(binding).collect()
}

fn nodes_by(cluster: &Cluster, label: &str) -> Vec<String> {
    let mut pods = cluster.running_pods("work");
    pods.sort_by_key(|pod| {
        pod["metadata"]["labels"][label].as_str().unwrap().parse::<u32>().unwrap()
    });
    pods.iter().map(|pod| pod["spec"]["nodeName"].as_str().unwrap().to_owned()).collect()
}

fn pod_on(cluster: &Cluster, node: &str) -> Value {
    cluster.running_pods("work").into_iter().find(|pod| pod["spec"]["nodeName"] == node).unwrap()
}

fn taint(cluster: &mut Cluster, node: &str) {
    let taints = json!({"spec": {"taints": [{"key": "broken", "effect": "NoSchedule"}]}});
    cluster.patch(&host(node, "", 0), &taints).unwrap();
}

fn only_workload(cluster: &Cluster) -> Value {
    let [workload] = &cluster.all("Workload")[..] else { panic!("not one Workload") };
    workload.clone()
}

#[track_caller]
fn assert_was_never_evicted(cluster: &Cluster) {
    for workload in cluster.all("Workload") {
        assert_eq!(state(&workload, keys::EVICTED), "absent");
        assert!(workload["status"]["unhealthyNodes"][0].is_null(), "{workload}");
    }
}

#[test]
fn neighbouring_indexes_share_a_host_and_a_new_pod_gets_the_place_of_its_index() {
    let mut cluster = two_racks(4);
    cluster.create(indexed_job(12));
    let expected = ["a1", "a2", "a3"].map(|node| [node; 4]).concat();
    assert_eq!(nodes_by(&cluster, INDEX), expected);

    cluster.kill_operator();
    for node in ["a3", "a1"] {
        cluster.delete(&pod_on(&cluster, node));
    }
    assert_eq!(cluster.running_pods("work").len(), 10);
    cluster.start_operator();
    assert_eq!(nodes_by(&cluster, INDEX), expected);
}

#[test]
fn the_pods_of_another_controllers_workload_are_sent_by_rank_and_a_surplus_pod_stays_gated() {
    let mut cluster = two_racks(1);
    let mut manifest = workload("work", 3, 0);
    manifest["spec"]["podSets"][0]["topologyRequest"] =
        json!({"required": RACK, "podIndexLabel": "rank"});
    cluster.create(manifest);
    let create = |cluster: &mut Cluster, name: &str, rank: &str| {
        let metadata = json!({"labels": {keys::POD_SET: "main", "rank": rank}, "annotations": {keys::WORKLOAD: "work"}});
        let marks = json!({"metadata": metadata, "spec": {"schedulingGates": [{"name": keys::TOPOLOGY_GATE}]}});
        cluster.create(with(with(pod(name), in_one_rack()), marks))
    };
    for (name, rank) in [("work-x", "2"), ("work-y", "0"), ("work-z", "1")] {
        create(&mut cluster, name, rank);
    }
    assert_eq!(nodes_by(&cluster, "rank"), ["a1", "a2", "a3"]);

    create(&mut cluster, "surplus", "not a number");
    assert!(cluster.nodes_of("surplus").is_empty());
    assert!(cluster.warnings_about("surplus").contains("places is free"));
    cluster.delete(&pod_on(&cluster, "a2"));
    assert_eq!(cluster.nodes_of("surplus"), ["a2"]);
}

#[test]
fn a_pod_that_asks_for_a_domain_gets_the_topology_gate_and_loses_it_as_it_starts() {
    let mut cluster = two_racks(1);
    let stored = cluster.create(queued(with(pod("work"), in_one_rack())));
    let gates = json!([{"name": keys::ADMISSION_GATE}, {"name": keys::TOPOLOGY_GATE}]);
    assert_eq!(stored["spec"]["schedulingGates"], gates);
    assert_eq!(
        pod_on(&cluster, "a1")["spec"]["nodeSelector"],
        json!({"pool": "reserved", keys::HOSTNAME: "a1"})
    );
}

#[test]
fn a_leader_and_its_workers_run_in_one_rack_with_the_leader_first() {
    let mut cluster = two_racks(1);
    cluster.create(with(pod("unmanaged"), json!({"spec": {"nodeName": "a1"}})));
    let template = with(in_one_rack(), annotation(keys::POD_SET_GROUP_NAME, "all"));
    let templates = json!({"size": 3, "leaderTemplate": template, "workerTemplate": template});
    cluster.create(queued(with(
        leader_worker_set("work", 1),
        json!({"spec": {"leaderWorkerTemplate": templates}}),
    )));
    assert_eq!(cluster.nodes_of("work-0-leader"), ["b1"]);
    assert_eq!(cluster.nodes_of("work-0-worker"), ["b2", "b3"]);
}

/// `grow` asks for two pods more. The three hosts have no room for a second copy of the first two.
fn assert_grows_in_place(
    submit: impl FnOnce(&mut Cluster) -> Value,
    grow: impl FnOnce(&mut Cluster, &Value),
) {
    let mut cluster =
        Cluster::with_hosts([host("a", "r", 1), host("b", "r", 1), host("c", "r", 2)]);
    let unmanaged = cluster.create(with(pod("unmanaged"), json!({"spec": {"nodeName": "c"}})));
    let owner = submit(&mut cluster);
    let before = bindings(&cluster);
    assert_eq!(before.len(), 2);
    cluster.delete(&unmanaged);
    grow(&mut cluster, &owner);
    cluster.advance(Duration::from_secs(2));

    assert_eq!(cluster.nodes_of("work"), ["a", "b", "c", "c"]);
    let after = bindings(&cluster);
    assert!(before.iter().all(|(uid, node)| after.get(uid) == Some(node)), "{before:?} {after:?}");
    assert_eq!((cluster.reserved(), cluster.restart()), (json!("4"), 0));
}

#[test]
fn a_stateful_set_grows_in_place() {
    assert_grows_in_place(
        |cluster| cluster.create(queued(stateful_set("work", 2))),
        |cluster, set| cluster.patch(set, &json!({"spec": {"replicas": 4}})).unwrap(),
    );
}

#[test]
fn an_elastic_job_grows_in_place() {
    let elastic = with(job("work", 2), annotation(keys::ELASTIC_JOB, "true"));
    assert_grows_in_place(
        |cluster| cluster.create(queued(with(elastic, json!({"spec": {"completions": 9}})))),
        |cluster, job| cluster.patch(job, &json!({"spec": {"parallelism": 4}})).unwrap(),
    );
}

#[test]
fn a_spark_application_grows_in_place() {
    let submit = |cluster: &mut Cluster| {
        cluster.create(spark_properties("work", 1));
        let driver = cluster.create(queued(spark_driver("work")));
        cluster.create(spark_executor("work", 1, &driver));
        driver
    };
    assert_grows_in_place(submit, |cluster, driver| {
        for id in [2, 3] {
            cluster.create(spark_executor("work", id, driver));
        }
    });
}

#[test]
fn a_stateful_set_that_shrinks_keeps_the_places_of_the_pods_that_stay() {
    let mut cluster = Cluster::with_hosts(["a", "b", "c"].map(|name| host(name, "r", 1)));
    let set = cluster.create(queued(stateful_set("work", 3)));
    cluster.create(queued(job("other", 2)));
    cluster.patch(&set, &json!({"spec": {"replicas": 1}})).unwrap();
    cluster.advance(Duration::from_secs(2));
    assert_eq!([cluster.nodes_of("work"), cluster.nodes_of("other")].concat(), ["a", "b", "c"]);
    assert_eq!(cluster.restart(), 0);
}

#[test]
fn the_pods_of_deleted_nodes_run_again_in_the_same_rack() {
    let mut cluster = Cluster::with_hosts(
        ["a1", "a2", "a3", "a4", "a5", "b1"].map(|name| host(name, &name[..1], 1)),
    );
    cluster.create(indexed_job(3));
    let survivor = pod_on(&cluster, "a2");
    for node in ["a1", "a3"] {
        let pod = pod_on(&cluster, node);
        cluster.api.delete(&key_of(&host(node, "", 0)));
        cluster.api.delete(&key_of(&pod));
    }
    cluster.advance(Duration::from_secs(2));
    assert_eq!(cluster.nodes_of("work"), ["a2", "a4", "a5"]);
    assert_eq!(pod_on(&cluster, "a2"), survivor);
    assert_was_never_evicted(&cluster);
    assert_eq!(cluster.restart(), 0);
}

#[test]
fn slices_stay_whole_when_nodes_are_replaced() {
    let mut cluster =
        Cluster::with_hosts([host("a1", "a", 2), host("b1", "b", 1), host("b2", "b", 1)]);
    let slices = json!({
        keys::POD_SET_REQUIRED_TOPOLOGY: null,
        keys::POD_SET_SLICE_REQUIRED_TOPOLOGY: RACK,
        keys::POD_SET_SLICE_SIZE: "2",
    });
    cluster.create(with(
        indexed_job(4),
        json!({"spec": {"template": {"metadata": {"annotations": slices}}}}),
    ));
    assert_eq!(nodes_by(&cluster, INDEX), ["a1", "a1", "b1", "b2"]);
    cluster.create(host("b3", "b", 1));
    cluster.create(host("c1", "c", 2));
    for pod in cluster.running_pods("work").iter().filter(|pod| pod["spec"]["nodeName"] != "b1") {
        cluster.api.delete(&key_of(&host(pod["spec"]["nodeName"].as_str().unwrap(), "", 0)));
        cluster.api.delete(&key_of(pod));
    }
    cluster.advance(Duration::from_secs(2));
    assert_eq!(nodes_by(&cluster, INDEX), ["c1", "c1", "b1", "b3"]);
}

#[test]
fn a_pod_that_is_admitted_and_still_gated_when_its_node_goes_gets_another() {
    let mut cluster = two_racks(1);
    let gated = cluster.api.create_as(&authenticate("alice"), queued(pod("work"))).unwrap();
    while !cluster.all("Workload").iter().any(|it| is_true(it, keys::ADMITTED)) {
        assert!(cluster.operator.as_mut().unwrap().take_turn(&mut cluster.api));
    }
    assert_eq!(
        cluster.get(&gated).unwrap()["spec"]["schedulingGates"],
        gated["spec"]["schedulingGates"]
    );
    cluster.delete(&host("a1", "", 0));
    assert_eq!(cluster.nodes_of("work"), ["a2"]);
}

#[test]
fn a_worker_that_a_webhook_enlarges_leaves_the_node_that_it_shared_with_its_leader() {
    let mut cluster = Cluster::with_hosts([host("a1", "a", 2), host("a2", "a", 2)]);
    cluster.api.webhooks.for_pods = Some(Box::new(|pod| {
        if name(pod).contains("workers") {
            pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("1500m");
        }
        Ok(())
    }));
    cluster.create(queued(job_set("work", 1)));
    cluster.advance(Duration::from_secs(30));
    assert_eq!(cluster.nodes_of("work"), ["a1", "a2"]);
}

#[test]
fn a_job_whose_rack_has_no_spare_node_is_evicted_and_runs_in_another() {
    let mut cluster = two_racks(1);
    cluster.create(indexed_job(3));
    cluster.delete(&host("a1", "", 0));
    cluster.advance(Duration::from_secs(2));
    assert_eq!(cluster.nodes_of("work"), ["b1", "b2", "b3"]);
    let evictions = &only_workload(&cluster)["status"]["schedulingStats"]["evictions"];
    assert_eq!(*evictions, json!([{"reason": "NodeFailures", "underlyingCause": "", "count": 1}]));
}

#[test]
fn t16_a_pod_that_is_made_again_gets_another_place_while_its_neighbour_stays_on_the_tainted_node() {
    let mut cluster = two_racks(2);
    cluster.create(indexed_job(2));
    taint(&mut cluster, "a1");
    cluster.delete(&pod_on(&cluster, "a1"));
    cluster.advance(Duration::from_secs(2));
    assert_eq!(cluster.nodes_of("work"), ["a1", "a2"]);
    assert_eq!(cluster.all("Job")[0]["status"]["failed"], 1, "only the pod that was deleted");
    assert_was_never_evicted(&cluster);
    assert_eq!(cluster.restart(), 0);
}

#[test]
fn t18_a_pod_that_was_sent_to_a_node_which_then_fails_is_failed_once_and_replaced() {
    let mut cluster = two_racks(1);
    let gate = json!({"spec": {"template": {"spec": {"schedulingGates": [{"name": "example.com/wait"}]}}}});
    cluster.create(with(indexed_job(1), gate));
    let sent = cluster.all("Pod").remove(0);
    assert_eq!(sent["spec"]["nodeSelector"][keys::HOSTNAME], "a1");
    taint(&mut cluster, "a1");
    cluster.advance(Duration::from_secs(2));

    let sent = cluster.get(&sent).unwrap();
    assert_eq!(sent["status"]["phase"], "Failed");
    assert_eq!(state(&sent, "TerminatedByKueue"), "True/UnschedulableOnAssignedNode");
    let mut others = cluster.all("Pod");
    others.retain(|pod| *pod != sent);
    assert_eq!(
        Vec::from_iter(others.iter().map(|it| &it["spec"]["nodeSelector"][keys::HOSTNAME])),
        ["a2"]
    );
    assert_was_never_evicted(&cluster);
}

#[test]
fn t22_a_pod_that_the_scheduler_will_not_put_in_its_place_is_reported_on_the_workload() {
    let mut cluster = two_racks(2);
    let term = json!({"topologyKey": keys::HOSTNAME, "labelSelector": {}});
    let affinity =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    cluster.create(with(
        indexed_job(2),
        json!({"spec": {"template": {"spec": {"affinity": affinity}}}}),
    ));
    cluster.advance(Duration::from_secs(90));
    let workload = only_workload(&cluster);
    assert_eq!(state(&workload, keys::PODS_FAILING), "True/Unschedulable");
    assert!(
        condition(&workload, keys::PODS_FAILING)["message"]
            .as_str()
            .unwrap()
            .contains("nodes are available")
    );
}

#[test]
fn pods_that_a_webhook_enlarges_never_share_a_node_that_has_room_for_one() {
    let mut cluster = two_racks(2);
    cluster.api.webhooks.for_pods = Some(Box::new(|pod| {
        let sidecar =
            json!({"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "500m"}}});
        pod["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
        Ok(())
    }));
    cluster.create(indexed_job(2));
    cluster.advance(Duration::from_secs(30));
    assert_eq!(cluster.nodes_of("work"), ["a1", "a2"]);
    assert_eq!((cluster.reserved(), cluster.restart()), (json!("3"), 0));
}

#[test]
fn an_orphan_that_never_got_its_place_holds_no_quota_and_says_why_it_stays_gated() {
    let mut cluster = two_racks(1);
    let job = cluster.create(indexed_job(2));
    cluster.kill_operator();
    cluster.delete(&pod_on(&cluster, "a2"));
    let orphaning =
        with(cluster.get(&job).unwrap(), json!({"metadata": {"finalizers": ["orphan"]}}));
    cluster.api.store(orphaning);
    cluster.delete(&job);
    let workload = only_workload(&cluster);
    let finished = json!({"type": keys::FINISHED, "status": "True", "reason": "OwnerNotFound", "message": "", "lastTransitionTime": cluster.api.now});
    let conditions = [items(&workload["status"]["conditions"]), &[finished]].concat();
    cluster.set_status(&workload, json!({"conditions": conditions}));
    cluster.start_operator();
    assert_eq!((cluster.nodes_of("work"), cluster.reserved()), (vec!["a1".to_owned()], json!("1")));
    let gated =
        cluster.all("Pod").into_iter().find(|pod| pod["spec"]["nodeName"].is_null()).unwrap();
    assert!(cluster.warnings_about(name(&gated)).contains("gave it no place"));

    cluster.delete(&pod_on(&cluster, "a1"));
    assert_eq!(cluster.reserved(), "0");
    assert!(only_workload(&cluster)["metadata"]["finalizers"][0].is_null());
}

#[test]
fn an_eviction_gives_a_job_its_template_back() {
    let mut cluster = two_racks(1);
    let job = cluster.create(queued(job("work", 1)));
    let marks = |cluster: &Cluster| {
        let template = cluster.get(&job).unwrap()["spec"]["template"].take();
        let mode = &template["metadata"]["annotations"][keys::POD_SET_UNCONSTRAINED_TOPOLOGY];
        json!([mode, template["spec"]["schedulingGates"][0]["name"]])
    };
    assert_eq!(marks(&cluster), json!(["true", keys::TOPOLOGY_GATE]));
    cluster.patch(&only_workload(&cluster), &json!({"spec": {"active": false}})).unwrap();
    assert_eq!(marks(&cluster), json!([null, null]));
}
