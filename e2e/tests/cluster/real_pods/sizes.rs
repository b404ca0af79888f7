//! A pod that differs from its estimate is charged what it requests.

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::PostParams;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

use super::work::{Kind, Order};
use super::{create_queue, every_kind, set_quota, side_by_side};

#[test]
fn an_injected_sidecar_is_charged_and_work_that_it_does_not_fit_waits_at_its_real_size()
-> Result<()> {
    every_kind().run(async |cluster| {
        cluster.create(flavor("default")).await?;
        let _injector = cluster.sidecar_injector("100m").await?;
        let recording = cluster.record().await?;
        let fitting = Kind::ALL.map(|kind| the_difference_fits(cluster, &recording, kind));
        let elastic = job("tight-elastic", "tight-elastic").annotation(keys::ELASTIC_JOB, "true");
        let tight = [
            (job("tight-job", "tight-job").cpu("1").pods(2).into(), 2, "2200m"),
            (elastic.cpu("2").into(), 1, "2100m"),
            (stateful_set("tight-set", "tight-set").cpu("2").into(), 1, "2100m"),
        ];
        let tight = tight.map(|(work, pods, size)| nothing_can_run(cluster, work, pods, size));
        let mut cases = vec![
            as_many_pods_run_as_the_reservation_covers(cluster).boxed_local(),
            an_elastic_job_that_runs_in_part_counts_as_ready(cluster).boxed_local(),
        ];
        cases.extend(fitting.map(FutureExt::boxed_local));
        cases.extend(tight.map(FutureExt::boxed_local));
        side_by_side(cases).await.map(drop)
    })
}

async fn the_difference_fits(cluster: &Cluster, recording: &Recording, kind: Kind) -> Result<()> {
    let name = &format!("roomy-{kind:?}").to_lowercase();
    let queue = create_queue(cluster, name, "3").await?;
    let work = Order { kind, name, grace: None, finalizer: None }.run(cluster).await?;
    let (real, missing) = if kind.has_one_pod() { ("2100m", "100m") } else { ("2200m", "200m") };
    queue.wait_for_reserved(real).await?;
    let next = cluster.create(workload(&format!("after-{name}"), name).cpu("1")).await?;
    next.wait_until_waiting(&format!("{missing} more needed")).await?;

    cluster.wait_for_rest().await?;
    let created = recording.created(name).await?;
    ensure!(created.len() == work.pods.len(), "pods are restarted: {created:?}");
    side_by_side(work.owners.iter().map(Object::delete)).await?;
    next.wait_for_condition("Admitted", "True").await?;
    queue.wait_for_reserved("1").await
}

/// The work's estimate is all of a queue of 2 CPUs.
async fn nothing_can_run(
    cluster: &Cluster,
    manifest: Value,
    pods: usize,
    real_size: &str,
) -> Result<()> {
    let name = manifest["metadata"]["name"].as_str().context("it has no name")?;
    let queue = create_queue(cluster, name, "2").await?;
    let owner = cluster.create(manifest.clone()).await?;
    owner.wait_for_event("SuccessfulCreate").await?;
    let next = cluster.create(workload(&format!("after-{name}"), name).cpu("2")).await?;
    next.wait_for_condition("Admitted", "True").await?;
    owner.wait_for_running_pods(0).await?;

    next.delete().await?;
    queue.wait_for_reserved("0").await?;
    queue.wait_for_field("/status/pendingWorkloads", 1).await?;
    set_quota(&queue, real_size).await?;
    owner.wait_for_running_pods(pods).await?;
    queue.wait_for_reserved(real_size).await
}

async fn as_many_pods_run_as_the_reservation_covers(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "partial", "3").await?;
    // A set whose pods are seen first asks for their real size, and waits whole.
    let refuse = |review: &Review| match review.name.starts_with("partial-") {
        true => Answer::refuse(403, "the set is not admitted yet"),
        false => Answer::Allow,
    };
    let barrier = cluster.webhook(Hook::validating("barrier", &["pods"]), refuse).await?;
    let set = stateful_set("partial", "partial").policy("Parallel").cpu("1").pods(3);
    cluster.create(set).await?.workload().await?.wait_for_condition("Admitted", "True").await?;
    barrier.answer(|_| Answer::Allow);
    let pods = cluster.pods("partial");
    pods.wait_for([Running, Running, Gated]).await?;
    let before = pods.uids().await?;
    set_quota(&queue, "3300m").await?;
    pods.wait_for([Running; 3]).await?;
    ensure!(pods.uids().await? == before, "pods are restarted");
    queue.wait_for_reserved("3300m").await
}

async fn an_elastic_job_that_runs_in_part_counts_as_ready(cluster: &Cluster) -> Result<()> {
    create_queue(cluster, "half", "2").await?;
    let job = job("half", "half").annotation(keys::ELASTIC_JOB, "true").cpu("1").pods(2);
    let job = cluster.create(job).await?;
    job.wait_for_running_pods(1).await?;
    job.workload().await?.wait_for_condition("PodsReady", "True").await.map(drop)
}

#[test]
fn pods_that_differ_from_their_kin_or_from_what_was_admitted_run_only_as_what_they_are()
-> Result<()> {
    every_kind().operator_stopped().run(async |cluster| {
        cluster.create(flavor("default")).await?;
        let namespace = cluster.new_namespace().await?;
        let range = json!({
            "apiVersion": "v1",
            "kind": "LimitRange",
            "metadata": {"name": "defaults", "namespace": namespace},
        });
        let range = cluster.create(range).await?;
        set_default_request(cluster, &range, &namespace, "1").await?;
        cluster.start_operator().await?;

        let hook = Hook::mutating("sidecar-injector", &["pods"]);
        let inject = |review: &Review| match review.name.as_str() {
            "pair-b" | "uneven-0" => review.add_sidecar(&json!({"cpu": "100m"})),
            "odd-0" => review.add_sidecar(&json!({"cpu": "2"})),
            "redone-c" | "redone-d" => review.add_sidecar(&json!({"cpu": "100m"})),
            "uneven-1" => review.add_sidecar(&json!({"memory": "1Gi"})),
            "claiming-1" if is_restarted(&review.object) => review.mutate(|pod| {
                pod["spec"]["resourceClaims"] =
                    json!([{"name": "gpu", "resourceClaimName": "gpu"}]);
            }),
            _ => Answer::Allow,
        };
        let _injector = cluster.webhook(hook, inject).await?;
        side_by_side([
            a_raised_default_stops_a_job(cluster, &range, &namespace).boxed_local(),
            a_group_of_two_with_one_sidecar_has_two_roles(cluster).boxed_local(),
            a_set_runs_although_no_pod_is_the_largest(cluster).boxed_local(),
            a_set_that_gains_a_device_claim_waits_and_says_why(cluster).boxed_local(),
            one_large_pod_does_not_stand_for_its_set(cluster).boxed_local(),
            a_group_whose_replacements_cannot_run_gives_its_quota_back(cluster).boxed_local(),
        ])
        .await
        .map(drop)
    })
}

/// Waits until the API server gives the default to a new pod.
async fn set_default_request(
    cluster: &Cluster,
    range: &Object,
    namespace: &str,
    cpu: &str,
) -> Result<()> {
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": cpu}}]);
    range.patch(json!({"spec": {"limits": limits}})).await?;
    let probe: Pod = serde_json::from_value(plain_pod("probe").into())?;
    let dry_run = PostParams { dry_run: true, field_manager: None };
    eventually("the default to take effect", async || {
        let pod = Api::namespaced(cluster.client(), namespace).create(&dry_run, &probe).await?;
        let requests = &json!(pod.spec)["containers"][0]["resources"]["requests"];
        ensure!(requests["cpu"] == cpu, "a pod gets {requests}");
        Ok(())
    })
    .await
}

async fn a_raised_default_stops_a_job(
    cluster: &Cluster,
    range: &Object,
    namespace: &str,
) -> Result<()> {
    let queue = create_queue(cluster, "bare", "2").await?;
    cluster.create(local_queue("bare", "bare").namespace(namespace)).await?;
    let job = job("bare", "bare").namespace(namespace);
    let job = cluster.create(job.spec(json!({"parallelism": 2, "completions": 4}))).await?;
    let first = job.wait_for_running_pods(2).await?.remove(0);
    queue.wait_for_reserved("2").await?;

    set_default_request(cluster, range, namespace, "8").await?;
    first.succeed().await?;
    job.wait_for_field("/spec/suspend", true).await?;
    job.wait_for_running_pods(0).await?;
    queue.wait_for_reserved("0").await?;
    job.wait_until_waiting("16").await?;

    set_quota(&queue, "16").await?;
    job.wait_for_running_pods(2).await?;
    queue.wait_for_reserved("16").await
}

async fn a_group_of_two_with_one_sidecar_has_two_roles(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "pair", "3").await?;
    for name in ["pair-a", "pair-b"] {
        cluster.create(pod(name, "pair").cpu("1").group("pair", 2)).await?;
    }
    let [first, second] = cluster.pods("pair").wait_for([Running; 2]).await?;
    queue.wait_for_reserved("2100m").await?;
    let workload = first.workload().await?;
    let roles = workload.field("/spec/podSets").await?;
    ensure!(roles.as_array().map(Vec::len) == Some(2), "its roles are {roles}");
    tokio::try_join!(first.succeed(), second.succeed())?;
    workload.wait_for_condition("Finished", "True").await?;
    queue.wait_for_reserved("0").await
}

async fn a_set_runs_although_no_pod_is_the_largest(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "uneven", "3").await?;
    cluster.create(stateful_set("uneven", "uneven").policy("Parallel").cpu("1").pods(2)).await?;
    cluster.pods("uneven").wait_for([Running; 2]).await?;
    queue.wait_for_reserved_at_least(&[("cpu", "2100m"), ("memory", "1Gi")]).await
}

async fn one_large_pod_does_not_stand_for_its_set(cluster: &Cluster) -> Result<()> {
    let queue = create_queue(cluster, "odd", "0").await?;
    let set = cluster.create(stateful_set("odd", "odd").cpu("1").pods(3)).await?;
    set.wait_until_waiting("request (5)").await?;
    set_quota(&queue, "5").await?;
    cluster.pods("odd").wait_for([Running; 3]).await.map(drop)
}

async fn a_group_whose_replacements_cannot_run_gives_its_quota_back(
    cluster: &Cluster,
) -> Result<()> {
    let queue = create_queue(cluster, "redone", "2").await?;
    let member = |name| pod(name, "redone").cpu("1").group("redone", 2);
    for name in ["redone-a", "redone-b"] {
        cluster.create(member(name)).await?;
    }
    let first = cluster.pods("redone").wait_for([Running; 2]).await?;
    side_by_side(first.iter().map(Object::fail)).await?;
    cluster.pods("redone").wait_for([Failed; 2]).await?;
    let larger = |name| cluster.create(member(name).cpu("2"));
    let second = side_by_side(["redone-c", "redone-d"].map(larger)).await?;
    queue.wait_for_reserved("0").await?;
    set_quota(&queue, "4200m").await?;
    side_by_side(second.iter().map(|it| it.wait_for_field("/status/phase", "Running"))).await?;
    queue.wait_for_reserved("4200m").await
}

fn is_restarted(pod: &Value) -> bool {
    pod["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string()
}

/// An edit of the template is refused, so the claim comes from the injector.
async fn a_set_that_gains_a_device_claim_waits_and_says_why(cluster: &Cluster) -> Result<()> {
    create_queue(cluster, "claiming", "2").await?;
    let set = cluster.create(stateful_set("claiming", "claiming").cpu("1").pods(2)).await?;
    let pods = cluster.pods("claiming");
    pods.wait_for([Running; 2]).await?;
    cluster.kubectl().run(&["rollout", "restart", "statefulset/claiming"]).await?;

    let [_, gated] = pods.wait_for([Running, Gated]).await?;
    eventually(&format!("{gated} or a Workload to say why it waits"), async || {
        let mut said: Vec<_> = gated.events().await?.iter().map(|it| json!(it.message)).collect();
        for workload in set.workloads().await? {
            said.push(workload.field("/status/conditions").await?);
        }
        let said = json!(said).to_string();
        ensure!(said.contains("resourceClaims"), "they say {said}");
        Ok(())
    })
    .await?;
    cluster.wait_for_rest().await?;
    pods.wait_for([Running, Gated]).await.map(drop)
}
