//! The prepare step: who gets which.

use sluice_crds::QueuePolicy;

use crate::tests::harness::*;

const IMAGE: &str = "/spec/initContainers/0/image";

/// Gives a ClusterQueue a step that requests 2 CPUs, or changes that step's image.
pub(crate) fn set_step(cluster: &Cluster, queue: &str, image: &str) {
    let policy = json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": "QueuePolicy",
        "metadata": {"name": queue},
        "spec": {"prepare": {
            "initContainers": [{
                "name": "fetch",
                "image": image,
                "resources": {"requests": {"cpu": 2}},
                "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
                "volumeMounts": [{"name": "key", "mountPath": "/key", "readOnly": true}],
            }],
            "volumes": [{"name": "key", "secret": {"secretName": "store"}}],
            "sharedPath": "/deps",
        }},
    });
    match cluster.object::<QueuePolicy>(queue) {
        stored if stored.exists() => stored.patch(policy),
        _ => _ = cluster.create(policy),
    }
}

pub(crate) fn assert_images(pods: &[Object], image: impl Into<Value>) {
    let image = image.into();
    for pod in pods {
        assert_eq!(pod.field(IMAGE), image, "{pod}");
    }
}

#[test]
fn work_takes_the_step_of_the_queue_that_it_ends_up_in() {
    every_kind().run(|cluster| {
        let full = cluster.create_queue("full", "0");
        cluster.create_queue("team", "20");
        set_step(cluster, "full", "of-full");
        set_step(cluster, "team", "of-team");
        let batch = cluster.create(job("batch", "full").cpu("1"));
        let set = cluster.create(stateful_set("db", "full").cpu("1"));
        let plain = cluster.create(pod("plain", "full").cpu("1"));
        full.wait_for_field("/status/pendingWorkloads", 3);
        assert_images(&cluster.pods("db").wait_for([Gated]), "of-full");
        let workload = plain.workload();
        for owner in [&batch, &set, &plain] {
            set_queue(owner, "team");
        }
        for owner in [&batch, &set] {
            assert_images(&owner.wait_for_running_pods(1), "of-team");
        }
        assert_contains(plain.wait_for_event("PodNotCovered"), "step of ClusterQueue full");
        workload.wait_until_gone();
        cluster.pods("plain").wait_for([Gated]);
        set_queue(&plain, "full");
        plain.wait_until_waiting("insufficient quota");

        let early = cluster.create(job("early", "default").cpu("1"));
        let lone = cluster.create(pod("lone", "default").cpu("1"));
        cluster.create(deployment("web", "default").cpu("1"));
        let [first] = cluster.pods("web").wait_for([Gated]);
        early.workload();
        let default = cluster.create(local_queue("default", "team"));
        assert_images(&early.wait_for_running_pods(1), "of-team");
        first.wait_until_gone();
        assert_images(&cluster.pods("web").wait_for([Running]), "of-team");
        assert_contains(lone.wait_for_event("PodNotCovered"), "lacks the prepare step");
        cluster.pods("lone").wait_for([Gated]);
        default.wait_for_condition("Active", "True");
        assert_images(&[cluster.create(plain_pod("unlabelled"))], "of-team")
    })
}

#[test]
fn a_job_from_before_the_step_has_none_and_its_pods_need_no_operator() {
    every_kind().checking_conditions().run(|cluster| {
        cluster.create_queue("team", "4");
        let forged = json!({"clusterQueue": "team", "step": {"sharedPath": "/mine"}}).to_string();
        let old = job("old", "team").cpu("1").spec(json!({"completions": 2}));
        let old = cluster.create(old.pod_annotation(keys::PREPARE, &forged));
        let [first] = cluster.pods("old").wait_for([Running]);
        set_step(cluster, "team", "first");
        let new = job("new", "team").cpu("1").pod_annotation(keys::PREPARE, "{}");
        let new = cluster.create(new);
        assert_images(&new.wait_for_running_pods(1), "first");

        cluster.kill_operator();
        first.succeed();
        let pods = cluster.pods("old").wait_for([Running, Succeeded]);
        assert_images(&pods, Value::Null);
        cluster.start_operator();
        assert!(old.workload().is("Admitted"));
    })
}
