use super::*;

fn elastic(job: Value) -> Value {
    queued(with(job, annotation(keys::ELASTIC_JOB, "true")))
}

/// Sets the workers of a RayCluster, as its autoscaler does.
fn scale(cluster: &mut Cluster, ray: &Value, group: usize, replicas: u32) {
    let mut groups = cluster.get(ray).unwrap()["spec"]["workerGroupSpecs"].take();
    groups[group]["replicas"] = json!(replicas);
    cluster.patch(ray, &spec(json!({"workerGroupSpecs": groups}))).unwrap();
}

#[test]
fn k1_k2_a_jobs_cluster_has_no_workload_and_comes_back_after_a_preemption() {
    let mut cluster = Cluster::new(2);
    cluster.create(queued(ray_job("tune", 1)));
    assert_eq!(cluster.all("RayCluster")[0]["metadata"]["labels"][keys::QUEUE_NAME], QUEUE);
    assert_eq!(pod_sets(&cluster), "head:1 workers:1");
    assert_runs(&cluster, 2, "2");

    cluster.are_pods_slow_to_stop = true;
    let urgent = cluster.create(workload("urgent", 1, 9));
    assert_eq!(cluster.all("RayJob")[0]["status"]["jobDeploymentStatus"], "Suspended");
    assert_runs(&cluster, 2, "2");
    cluster.are_pods_slow_to_stop = false;
    cluster.run_until_idle();
    assert_runs(&cluster, 0, "1");
    cluster.delete(&urgent);
    assert_runs(&cluster, 2, "2");
}

#[test]
fn k3_what_kuberay_adds_is_charged_and_the_default_submitter_is_placed() {
    let mut small_head = ray_job("tune", 0);
    small_head["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "50m"}});
    for (job, reserved) in [
        (with(ray_job("tune", 0), spec(json!({"submissionMode": "SidecarMode"}))), "1500m"),
        (
            elastic(with(
                ray_job("tune", 0),
                spec(json!({"rayClusterSpec": {"enableInTreeAutoscaling": true}})),
            )),
            "1500m",
        ),
        (with(small_head, annotation("ray.io/ft-enabled", "True")), "200m"),
    ] {
        let mut cluster = by_hand(2);
        let job = cluster.create(queued(job));
        assert_eq!(cluster.reserved(), reserved);
        let containers = |job: &Value| {
            job["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"].clone()
        };
        assert_eq!(containers(&cluster.get(&job).unwrap()), containers(&job));
    }

    let mut cluster = Cluster::new(2);
    cluster.patch(&flavor(), &spec(json!({"nodeLabels": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}))).unwrap();
    let manifest = queued(with(ray_job("tune", 0), spec(json!({"submissionMode": null}))));
    cluster.create(manifest.clone());
    assert_runs(&cluster, 2, "1500m");
    assert!(cluster.running_pods("").iter().all(|pod| pod["spec"]["nodeName"] == "spot-1"));

    let pods = cluster.running_pods("");
    cluster.patch(&manifest, &with(manifest.clone(), json!({}))).unwrap();
    cluster.patch(&manifest, &spec(json!({"submitterPodTemplate": null}))).unwrap();
    assert_eq!(cluster.running_pods(""), pods);
}

#[test]
fn k4_a_group_is_charged_the_pods_that_kuberay_makes() {
    for (fields, count) in [
        (json!({"replicas": null, "minReplicas": 3}), 3),
        (json!({"replicas": 9, "maxReplicas": 2, "numOfHosts": 4}), 8),
        (json!({"replicas": 2, "suspend": true}), 0),
    ] {
        let mut cluster = by_hand(0);
        cluster.create(queued(with(
            ray_cluster("ray", 0),
            spec(json!({"workerGroupSpecs": [with(worker_group("workers", 0), fields)]})),
        )));
        assert_eq!(pod_sets(&cluster), format!("head:1 workers:{count}"));
    }
}

#[test]
fn k5_a_job_on_an_existing_cluster_is_left_alone() {
    let mut cluster = Cluster::new(0);
    cluster.create(local_queue("default"));
    let guest = |name| {
        with(
            ray_job(name, 0),
            spec(json!({"rayClusterSpec": null, "clusterSelector": {"ray.io/cluster": "shared"}})),
        )
    };
    for manifest in [guest("plain"), queued(guest("labelled"))] {
        assert_eq!(cluster.create(manifest.clone())["spec"], manifest["spec"]);
    }
    assert_eq!(cluster.all("Workload"), [(); 0].map(|()| Value::Null));
}

#[test]
fn k6_a_job_that_fails_validation_frees_its_quota() {
    let mut cluster = by_hand(2);
    let job = cluster.create(queued(ray_job("tune", 1)));
    assert_eq!(cluster.reserved(), "2");
    cluster.set_status(&job, json!({"jobDeploymentStatus": "ValidationFailed"}));
    assert_eq!(
        (cluster.reserved(), state(&only_workload(&cluster), keys::QUOTA_RESERVED)),
        (json!("0"), "False/OnHold".into())
    );
    assert_eq!(cluster.restart(), 0);
}

#[test]
fn k7_a_cluster_that_gains_a_group_is_queued_again_with_no_stale_selector() {
    let mut cluster = Cluster::new(2);
    let ray = cluster.create(queued(ray_cluster("ray", 1)));
    let started = cluster.get(&ray).unwrap()["spec"]["workerGroupSpecs"][0].take();
    let groups = [with(started.clone(), json!({"groupName": "copied"})), started];
    cluster.patch(&ray, &spec(json!({"workerGroupSpecs": groups}))).unwrap();
    assert_runs(&cluster, 0, "0");
    assert_eq!(pod_sets(&cluster), "head:1 copied:1 workers:1");
    let stored = cluster.get(&ray).unwrap()["spec"].to_string();
    assert!(!stored.contains("nodeSelector") && !stored.contains("kueue"), "{stored}");
}

#[test]
fn k8_a_running_job_cannot_leave_its_queue() {
    for manifest in [
        ray_cluster("work", 1),
        ray_job("work", 1),
        ray_service("work", 1),
        spark_application("work", 1),
    ] {
        let mut cluster = Cluster::new(2);
        let job = cluster.create(queued(manifest));
        assert_refused(
            cluster.patch(&job, &label(keys::QUEUE_NAME, Value::Null)),
            "immutable unless the job is suspended",
        );
    }
}

#[test]
fn k9_the_job_that_cleans_up_after_a_deleted_cluster_runs() {
    let mut cluster = Cluster::configured(&all_work(), 2);
    let service = cluster.create(queued(ray_service("serve", 1)));
    let child = cluster.all("RayCluster").remove(0);
    cluster
        .patch(
            &child,
            &json!({"metadata": {"finalizers": ["ray.io/gcs-ft-redis-cleanup-finalizer"]}}),
        )
        .unwrap();
    cluster.delete(&service);
    cluster
        .api
        .create_as(&authenticate(KUBERAY), controlled_by(queued(job("cleanup", 1)), &child))
        .unwrap();
    cluster.run_until_idle();
    assert_eq!(cluster.running_pods("cleanup").len(), 1);
    assert!(cluster.all("Workload").iter().all(|it| !name(it).contains("cleanup")));
}

#[test]
fn k10_the_second_cluster_of_an_upgrade_never_runs_beyond_the_quota() {
    let upgrade = json!({"pendingServiceStatus": {"rayClusterName": "serve-b"}});
    let mut cluster = Cluster::new(3);
    let service = cluster.create(elastic(ray_service("serve", 1)));
    cluster.set_status(&service, upgrade.clone());
    assert_runs(&cluster, 2, "2");
    cluster.patch(&cluster_queue(4), &cluster_queue(4)).unwrap();
    assert_runs(&cluster, 4, "4");

    let mut cluster = Cluster::new(3);
    let service = cluster.create(queued(ray_service("serve", 1)));
    let before = cluster.running_pods("");
    cluster.set_status(&service, upgrade);
    assert_runs(&cluster, 2, "2");
    assert!(cluster.running_pods("").iter().all(|pod| !before.contains(pod)), "it was not stopped");
    set_active(&mut cluster, false);
    assert_eq!(cluster.get(&service).unwrap()["spec"]["suspend"], true);
}

#[test]
fn k11_quota_is_held_until_the_pods_of_a_half_started_job_have_ended() {
    for manifest in [ray_cluster("work", 1), ray_service("work", 1), spark_application("work", 1)] {
        let mut cluster = Cluster::new(2);
        let job = cluster.create(queued(manifest));
        cluster.api.has_framework_controllers = false;
        let status =
            json!({"state": null, "conditions": null, "applicationState": {"state": "SUBMITTED"}});
        cluster
            .all("RayCluster")
            .iter()
            .chain([&job])
            .for_each(|it| cluster.set_status(it, status.clone()));
        cluster.create(workload("urgent", 1, 9));
        assert_runs(&cluster, 2, "2");
        cluster.api.has_framework_controllers = true;
        cluster.run_until_idle();
        assert_runs(&cluster, 0, "1");
    }
}

#[test]
fn k12_a_job_whose_pod_sets_could_not_go_into_a_workload_is_refused() {
    let many = Vec::from_iter((0..17).map(|it| worker_group(&format!("group-{it}"), 1)));
    for (groups, why) in [
        (vec![worker_group("submitter", 1)], "its name, \"submitter\""),
        (vec![worker_group("gpu_pool", 1)], "its name, \"gpu_pool\""),
        (many, "from 1 to 18 pod templates"),
    ] {
        let job = with(
            ray_job("tune", 0),
            spec(json!({"submissionMode": null, "rayClusterSpec": {"workerGroupSpecs": groups}})),
        );
        assert_refused(by_hand(0).try_create(queued(job)), why);
    }
}

#[test]
fn an_autoscaled_cluster_grows_by_slices_and_shrinks_with_no_pod_restarted() {
    let two_groups =
        json!({"workerGroupSpecs": [worker_group("workers", 1), worker_group("more", 0)]});
    for manifest in [
        with(ray_cluster("ray", 1), spec(two_groups.clone())),
        with(ray_job("ray", 1), spec(json!({"rayClusterSpec": two_groups}))),
        with(ray_service("ray", 1), spec(json!({"rayClusterConfig": two_groups}))),
    ] {
        let mut cluster = Cluster::new(4);
        cluster.create(elastic(manifest));
        let (ray, first) = (cluster.all("RayCluster").remove(0), cluster.running_pods(""));
        assert_runs(&cluster, 2, "2");
        scale(&mut cluster, &ray, 0, 2);
        scale(&mut cluster, &ray, 1, 1);
        assert_runs(&cluster, 4, "4");
        scale(&mut cluster, &ray, 1, 2);
        assert_runs(&cluster, 4, "4");
        assert_eq!(cluster.restart(), 0);
        scale(&mut cluster, &ray, 0, 1);
        assert_runs(&cluster, 4, "4");
        assert_eq!(pod_sets(&cluster), "head:1 workers:1 more:2");
        scale(&mut cluster, &ray, 1, 0);
        assert_runs(&cluster, 2, "2");
        assert_eq!(cluster.running_pods(""), first);
    }
}

#[test]
fn the_cluster_that_outlives_its_job_stays_charged() {
    let mut cluster = Cluster::new(2);
    let job = cluster.create(queued(ray_job("tune", 1)));
    cluster.set_status(&job, json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}));
    assert_runs(&cluster, 2, "2");
    cluster.delete(&cluster.all("RayCluster")[0]);
    assert_runs(&cluster, 0, "0");
}

#[test]
fn k9_the_job_that_cleans_up_after_an_elastic_cluster_is_not_gated() {
    let mut cluster = Cluster::new(2);
    let kept = json!({"metadata": {"finalizers": ["ray.io/gcs-ft-redis-cleanup-finalizer"]}});
    let ray = cluster.create(with(elastic(ray_cluster("ray", 1)), kept));
    let head = cluster.get(&ray).unwrap()["spec"]["headGroupSpec"]["template"].take();
    cluster.delete(&ray);
    let clean_up = controlled_by(with(job("cleanup", 1), spec(json!({"template": head}))), &ray);
    cluster.api.create_as(&authenticate(KUBERAY), clean_up).unwrap();
    cluster.run_until_idle();
    assert_eq!(cluster.running_pods("cleanup").len(), 1);
}

#[test]
fn a_cluster_that_kuberay_keeps_through_a_stop_is_stopped_and_started_with_its_job() {
    let mut cluster = Cluster::new(2);
    let job = cluster.create(queued(ray_job("tune", 1)));
    let child = cluster.all("RayCluster").remove(0);
    cluster.api.has_framework_controllers = false;
    cluster.set_status(&job, json!({"jobDeploymentStatus": "Waiting"}));
    set_active(&mut cluster, false);
    assert_eq!(cluster.get(&child).unwrap()["spec"]["suspend"], true);
    cluster.all("Pod").iter().for_each(|pod| cluster.delete(pod));
    cluster.set_status(&child, json!({"state": "suspended"}));
    assert_runs(&cluster, 0, "0");
    set_active(&mut cluster, true);
    assert_eq!(
        (cluster.get(&child).unwrap()["spec"].take(), cluster.reserved()),
        (with(child["spec"].clone(), json!({"suspend": false})), json!("2"))
    );
}

#[test]
fn a_service_that_its_user_suspends_does_not_keep_quota_with_no_pods() {
    let mut cluster = Cluster::new(2);
    let service = cluster.create(queued(ray_service("serve", 1)));
    cluster.patch(&service, &spec(json!({"suspend": true}))).unwrap();
    assert_runs(&cluster, 2, "2");
}
