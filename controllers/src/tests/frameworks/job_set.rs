//! JobSets and their Jobs.

use sluice_engine::Event;

use super::*;
use crate::kinds::{Integration, Job, JobObject, Phase};

fn in_workers(mut set: Value, patch: Value) -> Value {
    json_patch::merge(&mut set["spec"]["replicatedJobs"][1], &patch);
    set
}

#[test]
fn each_replicated_job_is_a_pod_set_of_all_its_jobs_pods() {
    for (spec, count) in [
        (json!({"parallelism": null, "completions": null}), 3),
        (json!({"parallelism": 4, "completions": null}), 12),
        (json!({"parallelism": 4, "completions": 2}), 6),
        (json!({"parallelism": 2, "completions": 4}), 6),
    ] {
        let mut cluster = Cluster::new(0);
        cluster.create(queued(in_workers(
            job_set("train", 3),
            json!({"name": "Workers", "template": {"spec": spec}}),
        )));
        assert_eq!(pod_sets(&cluster), format!("leader:1 workers:{count}"));
        let topology = &cluster.all("Workload")[0]["spec"]["podSets"][1]["topologyRequest"];
        assert_eq!(topology["subGroupCount"], 3);
    }
}

#[test]
fn what_cannot_become_a_workload_is_refused_with_its_field() {
    let workers = |patch| in_workers(job_set("train", 1), patch);
    for (set, fault) in [
        (
            workers(json!({"name": "gpu_pool"})),
            "spec.replicatedJobs[1].template.spec.template: its name",
        ),
        (workers(json!({"name": "leader"})), "that no other pod template has"),
        (
            workers(json!({"replicas": -1})),
            "spec.replicatedJobs[1]: the JobKind's spec.podSets[0].count is not a number from 0",
        ),
        (
            workers(
                json!({"replicas": i64::MAX, "template": {"spec": {"parallelism": 2, "completions": 2}}}),
            ),
            "spec.podSets[0].count fails",
        ),
        (workers(json!({"replicas": "many"})), "spec.podSets[0].count fails"),
        (workers(json!({"template": {"spec": {"template": null}}})), "must have a spec"),
        (with(job_set("train", 1), json!({"spec": {"replicatedJobs": []}})), "from 1 to 18"),
        (
            with(job_set("train", 1), annotation(keys::ELASTIC_JOB, "true")),
            "not supported for a JobSet",
        ),
    ] {
        let refusal = Cluster::new(9).try_create(queued(set)).unwrap_err();
        assert!(refusal.contains(fault), "{refusal}");
    }
}

#[test]
fn k13_k14_a_stop_restores_each_template_and_no_write_drops_a_field() {
    let metadata = json!({"name": "kept", "labels": {"job-name": "mine"}});
    let spec = json!({"future": 1, "nodeSelector": {"zone": "a"}});
    let template =
        json!({"template": {"spec": {"template": {"metadata": metadata, "spec": spec}}}});
    let mut cluster = Cluster::new(2);
    let set = cluster.create(queued(in_workers(job_set("train", 1), template)));
    let template = |cluster: &Cluster| {
        cluster.get(&set).unwrap()["spec"]["replicatedJobs"][1]["template"]["spec"]["template"]
            .clone()
    };
    assert_eq!(
        template(&cluster)["spec"]["nodeSelector"],
        json!({"pool": "reserved", "zone": "a"})
    );

    let seen = cluster.history.changes.len();
    set_active(&mut cluster, false);
    let is_write = |it: &&Change| it.is_operators && &*it.key.0 == "JobSet";
    assert_eq!(cluster.history.changes[seen..].iter().filter(is_write).count(), 1);
    let submitted = set["spec"]["replicatedJobs"][1]["template"]["spec"]["template"].clone();
    assert_eq!(template(&cluster), with(submitted, json!({"metadata": {"annotations": {}}})));
    assert_eq!(cluster.reserved(), "0");
}

#[test]
fn a_manifest_that_is_applied_again_changes_nothing_and_one_that_grows_is_queued_again() {
    let mut cluster = Cluster::new(2);
    let set = cluster.create(queued(job_set("train", 1)));
    let pods = cluster.running_pods("train");
    cluster.patch(&set, &with(job_set("train", 1), json!({"spec": {"suspend": true}}))).unwrap();
    assert_eq!((pods.len(), &pods), (2, &cluster.running_pods("train")));

    cluster.patch(&set, &job_set("train", 2)).unwrap();
    assert_eq!((cluster.running_pods("train").len(), cluster.reserved()), (0, json!("0")));
    assert_eq!(pod_sets(&cluster), "leader:1 workers:2");
}

#[test]
fn k17_jobs_that_succeeded_give_their_quota_back_unless_a_restart_could_run_them_again() {
    for (policy, reserved) in [(Value::Null, "2"), (json!({"maxRestarts": 1}), "3")] {
        let mut cluster = Cluster::new(3);
        cluster
            .create(queued(with(job_set("train", 2), json!({"spec": {"failurePolicy": policy}}))));
        cluster.succeed("train-workers-0");
        assert_eq!((cluster.running_pods("train").len(), cluster.reserved()), (2, json!(reserved)));
    }
}

#[test]
fn children_have_no_workload_whatever_would_queue_them() {
    let labelled =
        || in_workers(job_set("train", 1), json!({"template": label(keys::QUEUE_NAME, QUEUE)}));
    for (settings, has_default_queue) in [
        (&*all_work(), false),
        ("integrations: {frameworks: [batch/job, pod, jobset.x-k8s.io/jobset]}", true),
        ("integrations: {frameworks: [pod, jobset.x-k8s.io/jobset]}", true),
    ] {
        let mut cluster = Cluster::configured(settings, 2);
        if has_default_queue {
            cluster.create(local_queue("default"));
        }
        cluster.create(queued(labelled()));
        assert_eq!(cluster.all("Workload").len(), 1, "{settings}");
        assert_eq!((cluster.running_pods("train").len(), cluster.reserved()), (2, json!("2")));
        assert_eq!((cluster.restart(), cluster.reserved()), (0, json!("2")));
    }
}

#[test]
fn the_job_of_a_set_that_is_not_queued_is_queued_by_itself() {
    let mut cluster = Cluster::new(1);
    cluster.create(in_workers(
        job_set("train", 1),
        json!({"template": label(keys::QUEUE_NAME, QUEUE)}),
    ));
    assert_eq!(pod_sets(&cluster), "main:1");
    assert_eq!(cluster.reserved(), "1");
}

#[test]
fn a_job_that_claims_a_set_as_its_controller_runs_only_on_that_sets_quota() {
    let marks = with(label(keys::POD_SET, "workers"), annotation(keys::WORKLOAD, "any"));
    for (quota, template, running, reserved) in
        [(0, marks.clone(), 0, "0"), (9, json!({}), 0, "2"), (9, marks.clone(), 0, "5")]
    {
        let mut cluster = Cluster::configured(&all_work(), quota);
        let set = cluster.create(queued(job_set("train", 1)));
        cluster.create(controlled_by(
            with(job("guest", 3), json!({"spec": {"template": template}})),
            &set,
        ));
        assert_eq!(
            (cluster.running_pods("guest").len(), cluster.reserved()),
            (running, json!(reserved))
        );

        cluster.patch(&cluster.all("Workload")[0], &json!({"spec": {"active": false}})).unwrap();
        assert_eq!((cluster.running_pods("guest").len(), cluster.reserved()), (0, json!("0")));
    }
}

#[test]
fn pods_get_the_prepare_step_of_their_sets_queue() {
    let mut cluster = Cluster::new(2);
    let step = json!({"prepare": {"initContainers": [{"name": "fetch", "image": "busybox"}]}});
    cluster.create(cluster_scoped("sluice.dev/v1alpha1", "QueuePolicy", QUEUE, step));
    cluster.create(queued(job_set("train", 1)));
    let steps = cluster
        .running_pods("train")
        .into_iter()
        .map(|it| it["spec"]["initContainers"][0]["name"].clone());
    assert_eq!(Vec::from_iter(steps), ["fetch", "fetch"]);
}

#[test]
fn a_set_whose_children_have_more_pods_than_it_says_waits_at_their_size() {
    let mut cluster = Cluster::new(2);
    cluster.create(queued(job_set("train", 1)));
    cluster
        .patch(&cluster.all("Job")[1], &json!({"spec": {"parallelism": 3, "completions": 3}}))
        .unwrap();
    assert_eq!((cluster.running_pods("train").len(), cluster.reserved()), (0, json!("0")));
    assert_eq!(pod_sets(&cluster), "leader:1 workers:3");
    assert_eq!(cluster.restart(), 0);
}

#[test]
fn k15_the_jobs_of_a_set_do_not_keep_the_nodes_of_an_earlier_flavor() {
    let mut cluster = Cluster::new(2);
    cluster.create(queued(job_set("train", 1)));
    let workload = cluster.all("Workload").remove(0);
    cluster.patch(&workload, &json!({"spec": {"active": false}})).unwrap();
    cluster
        .patch(&flavor(), &json!({"spec": {"nodeLabels": {"pool": null, "zone": "b"}}}))
        .unwrap();
    cluster.patch(&workload, &json!({"spec": {"active": true}})).unwrap();
    let selectors =
        cluster.running_pods("train").into_iter().map(|it| it["spec"]["nodeSelector"].clone());
    assert_eq!(Vec::from_iter(selectors), [json!({"zone": "b"}), json!({"zone": "b"})]);
}

#[test]
fn a_job_that_was_queued_by_itself_gives_up_its_workload_when_its_set_is_queued() {
    let mut cluster = Cluster::new(2);
    let set = in_workers(job_set("train", 1), json!({"template": label(keys::QUEUE_NAME, QUEUE)}));
    let set = cluster.create(set);
    cluster.patch(&set, &queued(json!({"spec": {"suspend": true}}))).unwrap();
    assert_eq!(cluster.all("Workload").len(), 1);
    assert_eq!((cluster.running_pods("train").len(), cluster.reserved()), (2, json!("2")));
}

#[test]
fn a_stop_makes_a_new_version_of_a_set_whose_start_may_be_on_its_way() {
    let kind = Integration::built_in().iter().find(|it| it.api.name == "JobSet").unwrap();
    let mut set = with(job_set("train", 1), json!({"spec": {"suspend": true}}));
    for (phase, next) in [(Phase::Starting, Phase::Stopping), (Phase::Stopping, Phase::Suspended)] {
        let read = |set: &Value| {
            Job::new(kind, JobObject::decode(kind, &set.to_string()).unwrap(), &Default::default())
        };
        let job = read(&set);
        let write = job
            .view
            .stop(job.submission.object.clone(), phase, &[], Event::normal("Stopped", ""))
            .unwrap();
        set = with(set, write.body());
        assert_eq!(read(&set).phase, next);
    }
}

#[test]
fn a_job_that_its_running_set_has_not_started_is_told_so() {
    let mut cluster = Cluster::configured(&all_work(), 9);
    let set = cluster.create(queued(job_set("train", 1)));
    cluster.create(controlled_by(job("guest", 3), &set));
    let operator = cluster.operator.as_ref().unwrap();
    let warnings: Vec<_> =
        operator.warnings().map(|(job, it)| (&*job.key.name, &*it.message)).collect();
    assert_eq!(
        warnings,
        [("guest", "Waiting: its controller, JobSet train, runs, and has not started it")]
    );
}

#[test]
fn the_jobs_of_a_set_outside_the_managed_namespaces_are_not_touched() {
    let settings =
        format!("{}\nmanagedJobsNamespaceSelector: {{matchLabels: {{queued: 'yes'}}}}", all_work());
    let mut cluster = Cluster::configured(&settings, 9);
    let set = cluster.create(queued(job_set("train", 1)));
    cluster.patch(&set, &json!({"spec": {"suspend": true}})).unwrap();
    assert!(cluster.all("Job").iter().all(|job| !job["status"]["startTime"].is_null()));
}

#[test]
fn k16_only_the_jobs_that_may_start_are_awaited() {
    let mut cluster = by_hand(2);
    let later = json!({"dependsOn": [{"name": "leader", "status": "Complete"}]});
    let set = cluster.create(queued(in_workers(job_set("train", 1), later)));
    for (leader, workers, is_ready) in [(0, 0, false), (1, 0, true), (1, 1, false)] {
        let jobs = json!([{"name": "workers", "active": workers}, {"name": "leader", "active": 1, "ready": leader}]);
        cluster.set_status(&set, json!({"replicatedJobsStatus": jobs}));
        assert_eq!(is_true(&only_workload(&cluster), keys::PODS_READY), is_ready, "{jobs}");
    }
}
