use super::*;

fn template_patch(patch: Value) -> Value {
    spec(json!({"leaderWorkerTemplate": patch}))
}

#[test]
fn each_group_is_admitted_by_itself_under_the_name_that_kueue_gives() {
    let mut cluster = Cluster::new(3);
    cluster.api.new_uid = |object, number| match object["kind"].as_str() {
        Some("LeaderWorkerSet") => "5240de19-c670-4761-bcee-9c9fb26c87ed".to_owned(),
        _ => format!("uid-{number}"),
    };
    cluster.create(queued(leader_worker_set("demo", 2)));
    let workloads = cluster.all("Workload");
    assert_eq!((workloads.len(), name(&workloads[0])), (2, "leaderworkerset-demo-0-20de4"));
    assert_runs(&cluster, 2, "2");
    assert_eq!(cluster.running_pods("demo-0").len(), 2);
}

#[test]
fn k23_each_group_of_a_surge_has_a_workload_for_as_long_as_it_exists() {
    for surge in [json!(2), json!("50%")] {
        let mut cluster = Cluster::new(12);
        let strategy =
            json!({"rolloutStrategy": {"rollingUpdateConfiguration": {"maxSurge": surge}}});
        let set = cluster.create(queued(with(leader_worker_set("serve", 4), spec(strategy))));
        cluster.set_status(&set, json!({"replicas": 6, "updatedReplicas": 2}));
        assert_runs(&cluster, 12, "12");
        cluster.set_status(&set, json!({"replicas": 4, "updatedReplicas": 4}));
        assert_runs(&cluster, 8, "8");
        assert_eq!(cluster.all("Workload").len(), 4);
    }
}

#[test]
fn a_rollout_of_another_image_keeps_the_workloads() {
    let mut cluster = Cluster::new(2);
    let set = cluster.create(queued(leader_worker_set("serve", 1)));
    let (before, mut worker) = (only_workload(&cluster), template("worker", "Always"));
    worker["spec"]["containers"][0]["image"] = json!("newer");
    cluster.patch(&set, &template_patch(json!({"workerTemplate": worker}))).unwrap();
    assert_eq!(
        cluster.running_pods("serve-0-worker")[0]["spec"]["containers"][0]["image"],
        "newer"
    );
    let after = only_workload(&cluster);
    assert_eq!(
        (&after["metadata"]["uid"], state(&after, keys::EVICTED)),
        (&before["metadata"]["uid"], "absent".into())
    );
    assert_runs(&cluster, 2, "2");
}

#[test]
fn k24_a_group_keeps_its_size_and_its_pods_their_requests() {
    let mut cluster = Cluster::new(9);
    let set = cluster.create(queued(leader_worker_set("serve", 1)));
    let mut larger = template("worker", "Always");
    larger["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("2");
    for (patch, field) in [
        (json!({"size": 3}), "leaderWorkerTemplate.size"),
        (json!({"leaderTemplate": null}), "leaderWorkerTemplate.size"),
        (json!({"workerTemplate": larger}), "workerTemplate.spec.containers"),
    ] {
        assert_refused(cluster.patch(&set, &template_patch(patch)), field);
    }
    assert_refused(cluster.patch(&set, &label(keys::QUEUE_NAME, Value::Null)), "cannot be removed");
    assert_refused(cluster.patch(&set, &spec(json!({"replicas": 10_001}))), "from 0 to 10000");
}

#[test]
fn k25_a_set_with_a_long_name_scales_down_and_is_deleted() {
    let mut cluster = Cluster::new(4);
    let set = cluster.create(queued(leader_worker_set(&"s".repeat(40), 2)));
    assert_runs(&cluster, 4, "4");
    let labels = cluster
        .all("Pod")
        .into_iter()
        .flat_map(|it| it["metadata"]["labels"].as_object().unwrap().clone());
    assert!(
        labels
            .into_iter()
            .all(|(key, it)| !key.starts_with("kueue") || it.as_str().unwrap().len() <= 63)
    );
    cluster.patch(&set, &spec(json!({"replicas": 1}))).unwrap();
    assert_runs(&cluster, 2, "2");
    assert_eq!(cluster.all("Workload").len(), 1);
    cluster.delete(&set);
    assert_eq!([cluster.all("Pod").len(), cluster.all("Workload").len()], [0, 0]);
}

#[test]
fn k25_pods_need_no_queue_label_of_their_own() {
    let mut cluster = Cluster::new(0);
    let set = cluster.create(queued(leader_worker_set("serve", 1)));
    let unlabelled = label(keys::QUEUE_NAME, Value::Null);
    cluster.api.store(with(
        set,
        template_patch(json!({"leaderTemplate": unlabelled, "workerTemplate": unlabelled})),
    ));
    cluster.all("StatefulSet").iter().for_each(|it| cluster.delete(it));
    assert!(
        cluster.all("Pod").iter().all(|pod| pod["metadata"]["labels"][keys::QUEUE_NAME].is_null())
    );
    cluster.patch(&cluster_queue(2), &cluster_queue(2)).unwrap();
    assert_runs(&cluster, 2, "2");
}

#[test]
fn a_pod_that_claims_a_place_in_a_full_group_stays_gated() {
    let mut cluster = Cluster::new(9);
    let set = cluster.create(queued(leader_worker_set("serve", 1)));
    let worker = cluster.all("StatefulSet").pop().unwrap()["spec"]["template"].take();
    cluster.create(controlled_by(with(pod("guest"), worker), &set));
    assert_runs(&cluster, 2, "2");
}
