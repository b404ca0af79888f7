//! Writes that other people's webhooks hold up, refuse or undo, and warnings that must last.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Event;
use kube::api::{DeleteParams, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;
use sluice_crds::keys;
use sluice_e2e::harness::*;
use sluice_e2e::{OperatorConfig, eventually};

fn status_writes() -> Hook {
    Hook::validating("policy", &["workloads/status"]).operations(&["UPDATE"])
}

/// A second tenant of the ClusterQueue `team`.
async fn other_namespace(cluster: &Cluster) -> Result<String> {
    let namespace = cluster.new_namespace().await?;
    cluster.create(local_queue("team", "team").namespace(&namespace)).await?;
    Ok(namespace)
}

async fn warnings(object: &Object) -> Result<Vec<Event>> {
    let events = object.events().await?.into_iter();
    Ok(events.filter(|it| it.type_.as_deref() == Some("Warning")).collect())
}

#[test]
fn a_namespace_whose_statuses_are_never_stored_holds_no_quota_and_its_owners_are_told() -> Result<()>
{
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "1").await?;
        let other = other_namespace(cluster).await?;
        let ending = cluster.create(job("ending", "team").cpu("1")).await?;
        ending.workload().await?.wait_for_condition("Admitted", "True").await?;
        let webhook = cluster.webhook(status_writes(), |_| Answer::Down).await?;
        ending.succeed().await?;
        let mut stuck = Vec::new();
        for n in 0..4 {
            stuck.push(cluster.create(job(&format!("stuck-{n}"), "team").cpu("1")).await?);
        }
        let last = stuck.last().context("no job")?;
        last.workload().await?;

        let next = cluster.create(job("next", "team").cpu("1").namespace(&other)).await?;
        next.wait_for_running_pods(1).await?;
        for job in &stuck {
            let message = job.wait_for_event("WriteFailed").await?;
            assert!(message.contains("policy.example.com"), "{message}");
        }
        let sluice = cluster.sluice(cluster.kubectl()).await;
        let answer = sluice.run(&["explain", "job", last.name()]).await?;
        assert!(answer.contains("policy.example.com"), "{answer}");

        queue.patch(cluster_queue("team").cpu("5").into()).await?;
        drop(webhook);
        ending.workload().await?.wait_for_condition("Finished", "True").await?;
        queue.wait_for_field("/status/admittedWorkloads", 5).await
    })
}

#[test]
fn work_that_has_stopped_holds_no_quota_though_its_eviction_is_never_stored() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        let queue = cluster.create_queue("team", "3").await?;
        queue
            .patch(json!({"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}}))
            .await?;
        let other = other_namespace(cluster).await?;
        let recording = cluster.record().await?;
        let victim = cluster.create(job("victim", "team").cpu("1")).await?;
        let stopped = cluster.create(job("stopped", "team").cpu("1")).await?;
        let set = cluster.create(stateful_set("set", "team").cpu("1")).await?;
        for owner in [&victim, &stopped, &set] {
            owner.workload().await?.wait_for_condition("PodsReady", "True").await?;
        }

        let webhook = cluster.webhook(status_writes(), |_| Answer::Down).await?;
        stopped.workload().await?.patch(json!({"spec": {"active": false}})).await?;
        set.patch(json!({"spec": {"replicas": 0}})).await?;
        queue.wait_for_reserved("1").await?;
        let urgent = workload("urgent", "team").cpu("3").priority(10).namespace(&other);
        let urgent = cluster.create(urgent).await?;
        urgent.wait_for_condition("Admitted", "True").await?;

        // The victim's Workload still says that it is admitted.
        cluster.restart_operator().await?;
        drop(webhook);
        victim.wait_until_waiting("1 more needed").await?;
        assert_eq!(recording.created("victim").await?.len(), 1);
        urgent.delete().await?;
        victim.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn deleted_work_goes_though_its_workload_cannot_be_finished() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let owners = [
            cluster.create(job("job", "team").cpu("1")).await?,
            cluster.create(pod("pod", "team").cpu("1")).await?,
            cluster.create(pod("pair-a", "team").cpu("1").group("pair", 2)).await?,
            cluster.create(pod("pair-b", "team").cpu("1").group("pair", 2)).await?,
        ];
        let mut workloads = Vec::new();
        for owner in &owners {
            let workload = owner.workload().await?;
            workload.wait_for_condition("PodsReady", "True").await?;
            workloads.push(workload);
        }
        let _webhook = cluster.webhook(status_writes(), |_| Answer::refuse(403, "frozen")).await?;
        for owner in &owners {
            owner.delete().await?;
        }
        for object in owners.iter().chain(&workloads) {
            object.wait_until_gone().await?;
        }
        queue.wait_for_reserved("0").await
    })
}

#[test]
fn a_long_line_of_work_that_cannot_be_started_lets_another_namespace_through() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let other = other_namespace(cluster).await?;
        let updates = Hook::validating("policy", &["jobs"]).operations(&["UPDATE"]);
        let webhook = cluster.webhook(updates, |_| Answer::Down).await?;
        let mut stuck = Vec::new();
        for n in 0..10 {
            stuck.push(cluster.create(job(&format!("stuck-{n}"), "team").cpu("1")).await?);
        }
        let last = stuck.last().context("no job")?;
        last.workload().await?;

        let next = cluster.create(job("next", "team").cpu("1").namespace(&other)).await?;
        next.wait_for_running_pods(1).await?;
        assert!(last.wait_for_event("WriteFailed").await?.contains("policy.example.com"));

        drop(webhook);
        for job in &stuck[..stuck.len() - 1] {
            job.delete().await?;
        }
        next.delete().await?;
        last.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn the_doubt_about_an_admission_ends_though_no_reply_says_what_became_of_it() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let admissions = Requests::writes_to(&["workloads/status"]).containing("podSetAssignments");
        let timeouts = cluster.inject(Fault::Fail(504), admissions.named("first"))?;
        let first = cluster.create(workload("first", "team").cpu("1")).await?;
        let second = cluster.create(workload("second", "team").cpu("1")).await?;
        second.wait_for_condition("Admitted", "True").await?;
        assert!(first.wait_for_event("WriteFailed").await?.contains("injected fault"));

        drop(timeouts);
        second.delete().await?;
        first.wait_for_condition("Admitted", "True").await.map(drop)
    })
}

#[test]
fn work_whose_start_is_never_stored_gives_its_quota_back_and_starts_once_it_can() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        cluster.create_queue("team", "2").await?;
        let other = other_namespace(cluster).await?;
        let updates = Hook::validating("policy", &["jobs", "pods"]).operations(&["UPDATE"]);
        let webhook = cluster.webhook(updates, |_| Answer::refuse(403, "frozen")).await?;
        let owners = [
            cluster.create(job("job", "team").cpu("1")).await?,
            cluster.create(pod("pod", "team").cpu("1")).await?,
        ];
        for owner in &owners {
            assert!(owner.wait_for_event("WriteRefused").await?.contains("frozen"));
        }

        let next = cluster.create(job("next", "team").cpu("2").namespace(&other)).await?;
        owners[0].wait_until_waiting("could not be started").await?;
        next.wait_for_running_pods(1).await?;

        drop(webhook);
        next.delete().await?;
        owners[0].wait_for_running_pods(1).await?;
        owners[1].wait_for_field("/status/phase", "Running").await
    })
}

#[test]
fn a_workload_that_is_too_large_to_admit_frees_its_quota() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "0").await?;
        let padded = |bytes: usize| {
            let container = json!({"name": "main", "image": "busybox", "args": ["x".repeat(bytes)],
                "resources": {"requests": {"cpu": "1"}}});
            let template = json!({"spec": {"containers": [container]}});
            json!({"spec": {"podSets": [{"name": "main", "template": template}]}})
        };
        let large = cluster.create(workload("large", "team").merge(padded(1))).await?;
        large.wait_until_waiting("maximum capacity (0)").await?;
        // The API server drops `managedFields` before it gives up, and the search uses that room too.
        let mut fits = (3 << 19) - 4096;
        for step in (6..12).rev() {
            if large.patch(padded(fits + (1 << step))).await.is_ok() {
                fits += 1 << step;
            }
        }
        let small = cluster.create(workload("small", "team").cpu("1")).await?;
        small.wait_until_waiting("maximum capacity (0)").await?;

        queue.patch(cluster_queue("team").cpu("1").into()).await?;
        small.wait_for_condition("Admitted", "True").await?;
        assert!(large.wait_for_event("WriteRefused").await?.contains("too large"));
        large.delete().await
    })
}

#[test]
fn a_job_that_is_as_large_as_etcd_allows_holds_no_quota() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "0").await?;
        let padded = |bytes: usize| {
            let container = json!({"name": "main", "image": "busybox", "args": ["x".repeat(bytes)],
                "resources": {"requests": {"cpu": "1"}}});
            job("large", "team").pod_spec(json!({"containers": [container]}))
        };
        let mut large = None;
        for spare in (512..8192).step_by(512) {
            large = cluster.create(padded((3 << 19) - spare)).await.ok();
            if large.is_some() {
                break;
            }
        }
        let large = large.context("no size is accepted")?;
        let small = cluster.create(job("small", "team").cpu("1")).await?;
        small.wait_until_waiting("maximum capacity (0)").await?;

        queue.patch(cluster_queue("team").cpu("1").into()).await?;
        small.wait_for_running_pods(1).await?;
        assert!(large.wait_for_event("WriteRefused").await?.contains("too large"));
        let workloads = large.workloads().await?;
        large.delete().await?;
        for workload in workloads {
            workload.wait_until_gone().await?;
        }
        Ok(())
    })
}

#[test]
fn a_webhook_that_hangs_or_throttles_holds_up_only_its_own_namespace() -> Result<()> {
    const STUCK: usize = 20;
    const PAUSE: Duration = Duration::from_secs(3);
    Scenario::default().proxied().run(async |cluster| {
        let queue = cluster.create_queue("team", "0").await?;
        let other = other_namespace(cluster).await?;
        let mut stuck = Vec::new();
        for n in 0..STUCK {
            let waiting = cluster.create(workload(&format!("stuck-{n}"), "team").cpu("1")).await?;
            stuck.push(waiting);
        }
        for workload in &stuck {
            workload.wait_until_waiting("maximum capacity (0)").await?;
        }
        let hook = status_writes().timeout(Duration::from_secs(30));
        let webhook = cluster.webhook(hook, |_| Answer::Hang).await?;
        queue.patch(cluster_queue("team").cpu("100").into()).await?;
        webhook.wait_for_calls(16).await?;

        // It runs while every one of the first calls still hangs.
        let calm = cluster.create(job("calm", "team").cpu("1").namespace(&other)).await?;
        calm.wait_for_running_pods(1).await?;
        assert_eq!(webhook.calls(), 16);

        // A reservation whose write has hung for long is given up, so the next write need not be one.
        let writes = Requests::writes_to(&["workloads/status"]).named(stuck[0].name());
        let later = cluster.inject(Fault::Delay(Duration::ZERO), writes)?;
        let throttled_at = jiff::Timestamp::now();
        webhook.answer(|_| Answer::retry_after(PAUSE));
        later.wait_for_hits(1).await?;
        assert!(later.hits()[0] >= throttled_at + PAUSE, "{:?}", later.hits());
        let told = &stuck[0];
        assert!(told.wait_for_event("WriteFailed").await?.contains("try again later"));

        drop(webhook);
        queue.wait_for_field("/status/admittedWorkloads", STUCK + 1).await
    })
}

#[test]
fn a_policy_that_undoes_a_write_brings_a_back_off_and_one_warning() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("team", "2").await?;
        let hook =
            Hook::mutating("policy", &["jobs", "workloads"]).operations(&["CREATE", "UPDATE"]);
        let policy = |review: &Review| {
            review.mutate(|object| {
                if review.name == "suspended" {
                    object["spec"]["suspend"] = json!(true);
                } else if review.name.starts_with("job-mirrored") {
                    let pod = &mut object["spec"]["podSets"][0]["template"]["spec"];
                    pod["containers"][0]["image"] = json!("mirror/busybox");
                }
            })
        };
        let webhook = cluster.webhook(hook, policy).await?;
        let jobs = [
            cluster.create(job("suspended", "team").cpu("1")).await?,
            cluster.create(job("mirrored", "team").cpu("1")).await?,
        ];
        for job in &jobs {
            job.wait_for_event("WriteUndone").await?;
        }
        let writes = cluster.wait_for_rest().await?.len();
        assert!(writes < 150, "{writes} writes");
        for job in &jobs {
            assert_eq!(warnings(job).await?.len(), 1);
        }

        drop(webhook);
        for job in &jobs {
            job.wait_for_running_pods(1).await?;
        }
        Ok(())
    })
}

#[test]
fn a_standing_warning_outlasts_its_event() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let events = Api::<Event>::default_namespaced(cluster.client());
        let the_warning = async |owner: &Object| {
            owner.wait_for_event("ErrWorkloadCompose").await?;
            anyhow::Ok(warnings(owner).await?.remove(0).name_any())
        };
        let odd = |name| job(name, "team").label(keys::PRIORITY_CLASS, "gold");
        let (expired, old) =
            (cluster.create(odd("expired")).await?, cluster.create(odd("old")).await?);
        let member = cluster.create(pod("member", "team").group("pair", 2)).await?;
        let names = [the_warning(&expired).await?, the_warning(&member).await?];
        let old_name = the_warning(&old).await?;

        cluster.operator().await.pause()?;
        for name in &names {
            events.delete(name, &DeleteParams::default()).await?;
        }
        let long_ago = Patch::Merge(json!({"lastTimestamp": "2020-01-01T00:00:00Z"}));
        events.patch(&old_name, &Default::default(), &long_ago).await?;
        let sluice = cluster.sluice(cluster.kubectl()).await;
        for (target, cause) in [("job/expired", "gold doesn't exist"), ("pod/member", "Waiting: ")]
        {
            let answer = sluice.run(&["explain", target]).await?;
            assert!(answer.contains(cause), "{answer}");
        }

        cluster.operator().await.resume()?;
        assert_eq!([the_warning(&expired).await?, the_warning(&member).await?], names);
        eventually("the old Event to be renewed", async || {
            let event = json!(events.get(&old_name).await?);
            ensure!(event["count"] == 2, "{event}");
            Ok(())
        })
        .await
    })
}
