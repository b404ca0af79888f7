use super::*;

const MANAGER: &str = "kueue.x-k8s.io/manager";

fn managers(job: &Value) -> Vec<&str> {
    items(&job["spec"]["runtimePatches"]).iter().map(|it| it["manager"].as_str().unwrap()).collect()
}

#[test]
fn k18_a_train_jobs_pods_have_the_tolerations_of_their_runtime_and_of_their_flavor() {
    let toleration = |key| json!({"key": key, "operator": "Exists"});
    let (mut cluster, mut runtime) = (Cluster::new(1), training_runtime("tune"));
    runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
        ["tolerations"] = json!([toleration("mine")]);
    cluster.create(runtime);
    cluster.patch(&flavor(), &spec(json!({"tolerations": [toleration("spot")]}))).unwrap();
    cluster.create(queued(train_job("tune", 1)));
    let pod = cluster.running_pods("tune").remove(0);
    assert_eq!(items(&pod["spec"]["tolerations"])[..2], ["mine", "spot"].map(toleration));
}

#[test]
fn k19_a_train_job_has_one_entry_of_sluices_whatever_it_came_with() {
    let mut cluster = Cluster::new(3);
    cluster.create(training_runtime("tune"));
    let own = json!({"runtimePatches": [{"manager": "example.com/mine"}]});
    let first = cluster.create(queued(with(train_job("tune", 1), spec(own.clone()))));
    let exported = |name| {
        with(
            cluster.get(&first).unwrap(),
            json!({"status": null, "metadata": {"name": name, "uid": null}}),
        )
    };
    let (copy, unseen) = (
        exported("copy"),
        with(exported("unseen"), spec(json!({"suspend": true, "runtimePatches": null}))),
    );
    let copy = cluster.create(copy);
    assert_eq!(managers(&copy), ["example.com/mine", MANAGER]);
    assert!(!copy["spec"].to_string().contains(keys::WORKLOAD));
    cluster.api.store(unseen.clone());
    cluster.run_until_idle();
    assert_eq!(managers(&cluster.get(&unseen).unwrap()), [MANAGER]);
    assert_runs(&cluster, 3, "3");

    let started = cluster.get(&first).unwrap();
    cluster.patch(&first, &spec(own)).unwrap();
    assert_eq!(cluster.get(&first).unwrap()["spec"], started["spec"]);
}

#[test]
fn k20_a_train_job_whose_crd_drops_the_entry_is_refused_with_the_field() {
    let mut cluster = Cluster::new(1);
    cluster.create(training_runtime("tune"));
    cluster.api.webhooks.pruned = json!({"spec": {"runtimePatches": null}});
    assert_refused(
        cluster.try_create(queued(train_job("tune", 1))),
        "spec.runtimePatches: lacks the entry",
    );
    assert_runs(&cluster, 0, "0");
}

#[test]
fn k21_a_train_job_is_charged_its_own_number_of_nodes() {
    let mut cluster = Cluster::new(4);
    cluster.create(training_runtime("tune"));
    cluster.create(queued(train_job("tune", 4)));
    assert_runs(&cluster, 4, "4");
}

#[test]
fn a_waiting_train_job_follows_its_runtime_and_a_running_one_does_not() {
    let larger = |mut runtime: Value| {
        runtime["spec"]["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]
            ["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("3");
        runtime
    };
    for (quota, cpu) in [(0, "3"), (1, "1")] {
        let mut cluster = Cluster::new(quota);
        let runtime = cluster.create(training_runtime("tune"));
        cluster.create(queued(train_job("tune", 1)));
        cluster.patch(&runtime, &larger(training_runtime("tune"))).unwrap();
        assert_eq!(
            only_workload(&cluster)["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"]
                ["requests"]["cpu"],
            cpu
        );
        cluster.delete(&runtime);
        assert_runs(&cluster, quota as usize, &quota.to_string());
        assert!(cluster.warnings_about("tune").contains("the runtime \"tune\" was not found"));
    }
}

#[test]
fn k22_every_role_is_charged_whatever_its_name() {
    let role = json!({"template": template("role", "Never")});
    for (kind, roles, expected) in [
        (
            "TFJob",
            json!({"tfReplicaSpecs": {"Worker": null, "worker": role, "ps": role, "Extra": role}}),
            "ps:1 worker:1 extra:1",
        ),
        (
            "MPIJob",
            json!({"mpiReplicaSpecs": {"Launcher": role, "Extra": role}}),
            "launcher:1 worker:1 extra:1",
        ),
    ] {
        let mut cluster = Cluster::new(3);
        let mut job = queued(with(kubeflow_job(kind, "train", 1), spec(roles.clone())));
        job["spec"][roles.as_object().unwrap().keys().next().unwrap()]["Absent"] = Value::Null;
        cluster.create(job);
        assert_eq!(pod_sets(&cluster), expected);
        assert_runs(&cluster, 3, "3");
    }
}

#[test]
fn a_job_that_is_scaled_past_the_webhooks_is_stopped_and_queued_at_its_new_size() {
    let mut cluster = Cluster::new(2);
    let job = cluster.create(queued(kubeflow_job("PyTorchJob", "train", 2)));
    let started = cluster.get(&job).unwrap();
    cluster
        .api
        .store(with(started, spec(json!({"pytorchReplicaSpecs": {"Worker": {"replicas": 3}}}))));
    cluster.run_until_idle();
    assert_runs(&cluster, 0, "0");
    assert_eq!(pod_sets(&cluster), "worker:3");
}
