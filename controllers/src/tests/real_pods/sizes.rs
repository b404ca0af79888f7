//! A pod that differs from its estimate is charged what it requests.

use super::work::{Kind, Order};
use super::{create_queue, set_quota};
use crate::tests::harness::*;

/// `kubectl rollout restart` sets it on the template.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[test]
fn an_injected_sidecar_is_charged_and_work_that_it_does_not_fit_waits_at_its_real_size() {
    every_kind().spark().run(|cluster| {
        cluster.create(flavor("default"));
        cluster.inject_sidecars(|_| json!({"cpu": "100m"}));
        let recording = cluster.record();
        for kind in Kind::ALL {
            the_difference_fits(cluster, &recording, kind);
        }
        let elastic = job("tight-elastic", "tight-elastic").annotation(keys::ELASTIC_JOB, "true");
        let tight = [
            (job("tight-job", "tight-job").cpu("1").pods(2).into(), 2, "2200m"),
            (elastic.cpu("2").into(), 1, "2100m"),
            (stateful_set("tight-set", "tight-set").cpu("2").into(), 1, "2100m"),
        ];
        for (work, pods, size) in tight {
            nothing_can_run(cluster, work, pods, size);
        }
        an_elastic_job_that_runs_in_part_counts_as_ready(cluster);
        as_many_pods_run_as_the_reservation_covers(cluster);
    })
}

fn the_difference_fits(cluster: &Cluster, recording: &Recording, kind: Kind) {
    let name = &format!("roomy-{kind:?}").to_lowercase();
    let queue = create_queue(cluster, name, "3");
    let work = Order { kind, name, grace: None, finalizer: None }.run(cluster);
    let (real, missing) = if kind.has_one_pod() { ("2100m", "100m") } else { ("2200m", "200m") };
    queue.wait_for_reserved(real);
    let next = cluster.create(workload(&format!("after-{name}"), name).cpu("1"));
    next.wait_until_waiting(&format!("{missing} more needed"));
    cluster.advance(2);
    let created = recording.created(name);
    assert!(created.len() == work.pods.len(), "pods are restarted: {created:?}");
    work.owners.iter().for_each(Object::delete);
    next.wait_for_condition("Admitted", "True");
    queue.wait_for_reserved("1")
}

/// The work's estimate is all of a queue of 2 CPUs.
fn nothing_can_run(cluster: &Cluster, manifest: Value, pods: usize, real_size: &str) {
    let name = manifest["metadata"]["name"].as_str().unwrap();
    let queue = create_queue(cluster, name, "2");
    let owner = cluster.create(manifest.clone());
    owner.wait_for_event("SuccessfulCreate");
    let next = cluster.create(workload(&format!("after-{name}"), name).cpu("2"));
    next.wait_for_condition("Admitted", "True");
    owner.wait_for_running_pods(0);

    next.delete();
    queue.wait_for_reserved("0");
    queue.wait_for_field("/status/pendingWorkloads", 1);
    set_quota(&queue, real_size);
    owner.wait_for_running_pods(pods);
    queue.wait_for_reserved(real_size)
}

fn as_many_pods_run_as_the_reservation_covers(cluster: &Cluster) {
    let queue = create_queue(cluster, "partial", "3");
    // A set whose pods are seen first asks for their real size, and waits whole.
    cluster.set_pod_webhook(|_| Err("the set is not admitted yet".to_owned()));
    let set = stateful_set("partial", "partial").policy("Parallel").cpu("1").pods(3);
    cluster.create(set).workload().wait_for_condition("Admitted", "True");
    cluster.inject_sidecars(|_| json!({"cpu": "100m"}));
    let pods = cluster.pods("partial");
    pods.wait_for([Running, Running, Gated]);
    let before = pods.uids();
    set_quota(&queue, "3300m");
    pods.wait_for([Running; 3]);
    assert!(pods.uids() == before, "pods are restarted");
    queue.wait_for_reserved("3300m")
}

fn an_elastic_job_that_runs_in_part_counts_as_ready(cluster: &Cluster) {
    create_queue(cluster, "half", "2");
    let job = job("half", "half").annotation(keys::ELASTIC_JOB, "true").cpu("1").pods(2);
    let job = cluster.create(job);
    job.wait_for_running_pods(1);
    job.workload().wait_for_condition("PodsReady", "True");
}

#[test]
fn pods_that_differ_from_their_kin_or_from_what_was_admitted_run_only_as_what_they_are() {
    every_kind().spark().operator_stopped().run(|cluster| {
        cluster.create(flavor("default"));
        let namespace = cluster.new_namespace();
        let range = json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "defaults", "namespace": namespace},
        });
        let range = cluster.create(range);
        set_default_request(&range, "1");
        cluster.start_operator();

        cluster.set_pod_webhook(|pod| {
            match pod["metadata"]["name"].as_str().unwrap() {
                "pair-b" | "uneven-0" | "redone-c" | "redone-d" => {
                    add_sidecar(pod, json!({"cpu": "100m"}))
                }
                "odd-0" => add_sidecar(pod, json!({"cpu": "2"})),
                "uneven-1" => add_sidecar(pod, json!({"memory": "1Gi"})),
                "claiming-1" if is_restarted(pod) => {
                    pod["spec"]["resourceClaims"] =
                        json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
                }
                _ => {}
            }
            Ok(())
        });

        a_raised_default_stops_a_job(cluster, &range, &namespace);
        a_group_of_two_with_one_sidecar_has_two_roles(cluster);
        a_set_runs_although_no_pod_is_the_largest(cluster);
        a_set_that_gains_a_device_claim_waits_and_says_why(cluster);
        one_large_pod_does_not_stand_for_its_set(cluster);
        a_group_whose_replacements_cannot_run_gives_its_quota_back(cluster);
    })
}

fn set_default_request(range: &Object, cpu: &str) {
    range.patch(
        json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": cpu}}]}}),
    );
}

fn a_raised_default_stops_a_job(cluster: &Cluster, range: &Object, namespace: &str) {
    let queue = create_queue(cluster, "bare", "2");
    cluster.create(local_queue("bare", "bare").namespace(namespace));
    let job = job("bare", "bare").namespace(namespace);
    let job = cluster.create(job.spec(json!({"parallelism": 2, "completions": 4})));
    let first = job.wait_for_running_pods(2).remove(0);
    queue.wait_for_reserved("2");

    set_default_request(range, "8");
    first.succeed();
    job.wait_for_field("/spec/suspend", true);
    job.wait_for_running_pods(0);
    queue.wait_for_reserved("0");
    job.wait_until_waiting("16");

    set_quota(&queue, "16");
    job.wait_for_running_pods(2);
    queue.wait_for_reserved("16")
}

fn a_group_of_two_with_one_sidecar_has_two_roles(cluster: &Cluster) {
    let queue = create_queue(cluster, "pair", "3");
    for name in ["pair-a", "pair-b"] {
        cluster.create(pod(name, "pair").cpu("1").group("pair", 2));
    }
    let [first, second] = cluster.pods("pair").wait_for([Running; 2]);
    queue.wait_for_reserved("2100m");
    let workload = first.workload();
    let roles = workload.field("/spec/podSets");
    assert!(roles.as_array().map(Vec::len) == Some(2), "its roles are {roles}");
    first.succeed();
    second.succeed();
    workload.wait_for_condition("Finished", "True");
    queue.wait_for_reserved("0")
}

fn a_set_runs_although_no_pod_is_the_largest(cluster: &Cluster) {
    let queue = create_queue(cluster, "uneven", "3");
    cluster.create(stateful_set("uneven", "uneven").policy("Parallel").cpu("1").pods(2));
    cluster.pods("uneven").wait_for([Running; 2]);
    queue.wait_for_reserved_at_least(&[("cpu", "2100m"), ("memory", "1Gi")])
}

fn one_large_pod_does_not_stand_for_its_set(cluster: &Cluster) {
    let queue = create_queue(cluster, "odd", "0");
    let set = cluster.create(stateful_set("odd", "odd").cpu("1").pods(3));
    set.wait_until_waiting("request (5)");
    set_quota(&queue, "5");
    cluster.pods("odd").wait_for([Running; 3]);
}

fn a_group_whose_replacements_cannot_run_gives_its_quota_back(cluster: &Cluster) {
    let queue = create_queue(cluster, "redone", "2");
    let member = |name| pod(name, "redone").cpu("1").group("redone", 2);
    for name in ["redone-a", "redone-b"] {
        cluster.create(member(name));
    }
    let first = cluster.pods("redone").wait_for([Running; 2]);
    first.iter().for_each(Object::fail);
    cluster.pods("redone").wait_for([Failed; 2]);
    let larger = |name| cluster.create(member(name).cpu("2"));
    let second = ["redone-c", "redone-d"].map(larger);
    queue.wait_for_reserved("0");
    set_quota(&queue, "4200m");
    second.iter().for_each(|it| it.wait_for_field("/status/phase", "Running"));
    queue.wait_for_reserved("4200m")
}

fn is_restarted(pod: &Value) -> bool {
    pod["metadata"]["annotations"][RESTARTED_AT].is_string()
}

/// An edit of the template is refused, so the claim comes from the injector.
fn a_set_that_gains_a_device_claim_waits_and_says_why(cluster: &Cluster) {
    create_queue(cluster, "claiming", "2");
    let set = cluster.create(stateful_set("claiming", "claiming").cpu("1").pods(2));
    let pods = cluster.pods("claiming");
    pods.wait_for([Running; 2]);
    let restart = json!({"metadata": {"annotations": {RESTARTED_AT: cluster.now()}}});
    set.patch(json!({"spec": {"template": restart}}));

    let [_, gated] = pods.wait_for([Running, Gated]);

    let mut said: Vec<_> = gated.events().iter().map(|it| json!(it.message)).collect();
    for workload in set.workloads() {
        said.push(workload.field("/status/conditions"));
    }
    let said = json!(said).to_string();
    assert!(said.contains("resourceClaims"), "they say {said}");
    cluster.advance(2);
    pods.wait_for([Running, Gated]);
}
