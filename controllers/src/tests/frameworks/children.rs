//! What a queued job makes is charged once, at any depth, and a false claim of an owner gains nothing.

use super::*;

fn nested(cluster: &mut Cluster) -> Vec<Value> {
    cluster.create(training_runtime("train"));
    vec![
        train_job("train", 2),
        with(
            ray_job("ray", 0),
            spec(
                json!({"submissionMode": null, "submitterPodTemplate": template("submit", "Never")}),
            ),
        ),
        leader_worker_set("serve", 1),
        app_wrapper("app", &[deployment("web", 1), pod("db")]),
        spark_application("pi", 1),
    ]
}

#[test]
fn nothing_below_a_job_has_a_workload_whatever_would_queue_it() {
    for (settings, has_default_queue) in [(all_work(), false), (every_kind(), true)] {
        let mut cluster = Cluster::configured(&settings, 10);
        if has_default_queue {
            cluster.create(local_queue("default"));
        }
        let step = json!({"prepare": {"initContainers": [{"name": "fetch", "image": "busybox"}]}});
        cluster.create(cluster_scoped("sluice.dev/v1alpha1", "QueuePolicy", QUEUE, step));
        nested(&mut cluster).into_iter().for_each(|it| _ = cluster.create(queued(it)));
        assert_runs(&cluster, 10, "10");
        assert_eq!((cluster.all("Workload").len(), cluster.restart()), (5, 0));
        for pod in cluster.running_pods("") {
            assert_eq!(pod["spec"]["initContainers"][0]["name"], "fetch", "{}", name(&pod));
        }
        for workload in cluster.all("Workload") {
            assert!(
                workload["metadata"]["annotations"][keys::SUBMITTER].to_string().contains("alice")
            );
            cluster.patch(&workload, &spec(json!({"active": false}))).unwrap();
        }
        assert_runs(&cluster, 0, "0");
    }
}

#[test]
fn no_work_runs_beyond_the_quota_by_naming_a_job_as_its_controller() {
    let guests = || {
        [
            pod("guest"),
            job("guest", 2),
            deployment("guest", 2),
            stateful_set("guest", 2),
            ray_cluster("guest", 1),
            leader_worker_set("guest", 1),
        ]
    };
    for (quota, guest) in [0, 2].into_iter().flat_map(|quota| guests().map(|it| (quota, it))) {
        let mut cluster = Cluster::new(quota);
        cluster.api.webhooks.check_conditions = false;
        let host = cluster.create(queued(job_set("host", 1)));
        let kind = cluster.create(controlled_by(queued(guest), &host))["kind"].take();
        assert!(cluster.running_pods("").len() <= quota as usize, "{kind} on a quota of {quota}");
        assert_eq!(cluster.reserved(), cluster.running_pods("").len().to_string(), "{kind}");
    }
}

#[test]
fn a_child_that_comes_when_its_ancestor_has_ended_or_is_being_deleted_is_queued_by_itself() {
    for is_deleted in [false, true] {
        let mut cluster = Cluster::new(2);
        let host = with(
            kubeflow_job("PyTorchJob", "host", 1),
            json!({"metadata": {"finalizers": ["example.com/kept"]}}),
        );
        let host = cluster.create(queued(host));
        cluster.succeed("host");
        cluster.api.has_framework_controllers = false;
        is_deleted.then(|| cluster.delete(&host));
        for guest in [job("small", 1), pod("plain"), job("large", 3)] {
            cluster.create(controlled_by(queued(guest), &host));
        }
        assert_runs(&cluster, 2, "2");
        assert_eq!(cluster.all("Workload").iter().filter(|it| !is_finished(it)).count(), 3);
    }
}

#[test]
fn pods_that_are_larger_than_their_template_are_charged_as_they_are() {
    let mut cluster = Cluster::new(15);
    cluster.api.webhooks.for_pods = Some(Box::new(|pod| {
        pod["spec"]["overhead"] = json!({"cpu": "500m"});
        Ok(())
    }));
    nested(&mut cluster).into_iter().for_each(|it| _ = cluster.create(queued(it)));
    assert_runs(&cluster, 10, "15");
}

#[test]
fn a_pod_that_a_stopped_job_leaves_is_charged_by_itself_after_a_minute() {
    let mut cluster = Cluster::new(3);
    let job = cluster.create(queued(kubeflow_job("PyTorchJob", "train", 3)));
    let marks = cluster.running_pods("train-worker-0").remove(0)["metadata"].take();
    cluster
        .patch(&job, &spec(json!({"pytorchReplicaSpecs": {"Worker": {"replicas": 3}}})))
        .unwrap();
    cluster.succeed("train-worker-0");
    let guest = with(
        pod("guest"),
        json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}}),
    );
    cluster.create(controlled_by(
        guest,
        &with(
            object("example.com/v1", "Other", "other", json!({})),
            json!({"metadata": {"uid": "other"}}),
        ),
    ));
    set_active(&mut cluster, false);
    assert_runs(&cluster, 1, "3");
    cluster.advance(Duration::from_secs(60));
    assert_runs(&cluster, 1, "1");
}

#[test]
fn a_failing_pod_is_reported_on_the_workload_of_its_ancestor() {
    let mut cluster = Cluster::new(2);
    cluster.create(queued(ray_job("tune", 1)));
    for _ in 0..3 {
        let pod = cluster.running_pods("tune-ray-workers").remove(0);
        node::end(&mut cluster.api, &pod, 1);
        cluster.api.has_framework_controllers = false;
        cluster.run_until_idle();
        assert!(is_true(&only_workload(&cluster), keys::PODS_FAILING));
        cluster.api.has_framework_controllers = true;
        cluster.run_until_idle();
    }
}

#[test]
fn work_that_kueue_sized_in_its_own_way_runs_on() {
    let mut cluster = Cluster::new(2);
    cluster.create(queued(spark_application("pi", 1)));
    let (pods, mut workload) = (cluster.running_pods(""), only_workload(&cluster));
    cluster.kill_operator();
    workload["spec"]["podSets"][1]["template"]["spec"]["containers"][0] =
        json!({"name": "other", "resources": {"requests": {"memory": "1Gi"}}});
    cluster.api.store(with(workload, annotation(keys::SIZE_ENFORCED, Value::Null)));
    cluster.start_operator();
    assert_eq!((cluster.running_pods(""), cluster.reserved()), (pods, json!("2")));
}

fn name_as_controller(cluster: &mut Cluster, job: &Value, controller: &Value) {
    cluster.patch(job, &controlled_by(json!({}), controller)).unwrap();
}

#[test]
fn jobs_that_control_each_other_are_each_queued_by_themselves() {
    for length in [1, 2, 12] {
        let mut cluster = Cluster::new(2 * length);
        let jobs =
            (0..length).map(|it| cluster.create(queued(ray_cluster(&format!("ray-{it}"), 1))));
        let jobs = Vec::from_iter(jobs);
        for (job, next) in jobs.iter().zip(jobs.iter().cycle().skip(1)) {
            name_as_controller(&mut cluster, job, next);
        }
        assert_eq!(cluster.all("Workload").len(), jobs.len());
        assert_runs(&cluster, 2 * jobs.len(), &(2 * length).to_string());
        let mut groups = cluster.get(&jobs[0]).unwrap()["spec"]["workerGroupSpecs"].take();
        groups[0]["replicas"] = json!(9);
        cluster.patch(&jobs[0], &spec(json!({"workerGroupSpecs": groups}))).unwrap();
        assert_runs(&cluster, 2 * jobs.len() - 2, &(2 * length - 2).to_string());
    }
}

#[test]
fn a_running_job_is_stopped_when_it_names_a_controller_that_cannot_pay_for_it() {
    let kept = json!({"metadata": {"finalizers": ["example.com/kept"]}});
    for case in ["gated", "deleted", "absent"] {
        let mut cluster = Cluster::new(4);
        cluster.api.has_framework_controllers = false;
        let first = cluster.create(queued(job_set("first", 1)));
        let guest = cluster.create(controlled_by(queued(job("guest", 1)), &first));
        assert_eq!(guest["spec"]["suspend"], false);
        let host = match case {
            "gated" => cluster.create(queued(leader_worker_set("host", 0))),
            "deleted" => cluster.create(with(queued(job_set("host", 1)), kept.clone())),
            _ => with(app_wrapper("host", &[]), json!({"metadata": {"uid": "none"}})),
        };
        (case == "deleted").then(|| cluster.delete(&host));
        let moved = cluster.dry_run_patch(&guest, &controlled_by(json!({}), &host)).unwrap();
        assert_eq!(moved["spec"]["suspend"], true, "{case}");
    }
}

#[test]
fn a_child_of_a_gated_job_is_stopped_when_its_pods_are_no_longer_gated() {
    let mut cluster = by_hand(2);
    let host = cluster.create(queued(leader_worker_set("host", 0)));
    let gated_by = |parent: Value| {
        let template = annotation(keys::SUSPENDING_PARENT, parent);
        spec(json!({"headGroupSpec": {"template": template}, "workerGroupSpecs": []}))
    };
    let name = "leaderworkerset.x-k8s.io/leaderworkerset";
    let guest = with(queued(ray_cluster("guest", 0)), gated_by(json!(name)));
    let guest = cluster.create(controlled_by(guest, &host));
    assert_eq!(guest["spec"]["suspend"], Value::Null);
    cluster.patch(&guest, &gated_by(Value::Null)).unwrap();
    assert_eq!(cluster.get(&guest).unwrap()["spec"]["suspend"], true);
}

#[test]
fn the_pods_of_an_unlisted_kind_below_a_deleted_job_go_to_the_default_queue() {
    let settings = "integrations: {frameworks: [pod, batch/job, jobset.x-k8s.io/jobset, workload.codeflare.dev/appwrapper]}";
    let mut cluster = Cluster::configured(settings, 0);
    cluster.create(local_queue("default"));
    let kept = json!({"metadata": {"finalizers": ["example.com/kept"]}});
    let host = cluster.create(with(job_set("host", 1), kept));
    cluster.delete(&host);
    cluster.create(controlled_by(kubeflow_job("PyTorchJob", "guest", 2), &host));
    assert_eq!((cluster.all("Pod").len(), cluster.running_pods("").len()), (2, 0));
}
