//! The ways in which a Job ends or goes, and what it leaves behind.

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{Fault, Requests, Scenario, job, local_queue, scenario};

const FOREIGN: &str = "example.com/keep";

#[test]
fn a_job_that_fails_or_is_deleted_in_any_way_gives_its_quota_back() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "4").await?;
        let failing = cluster.create(job("failing", "team").cpu("1")).await?;
        let mut deleted = Vec::new();
        for cascade in ["background", "foreground", "orphan"] {
            deleted.push(cluster.create(job(cascade, "team").cpu("1")).await?);
        }
        queue.wait_for_reserved("4").await?;
        let next = cluster.create(job("next", "team").cpu("4")).await?;

        failing.wait_for_running_pods(1).await?[0].fail().await?;
        for job in deleted {
            let pods = job.wait_for_running_pods(1).await?;
            let workload = job.workload().await?;
            let cascade = format!("--cascade={}", job.name());
            cluster.kubectl().run(&["delete", "job", job.name(), &cascade, "--wait=false"]).await?;
            job.wait_until_gone().await?;
            if job.name() == "orphan" {
                let finished = workload.wait_for_condition("Finished", "True").await?;
                assert_eq!(finished.reason, "OwnerNotFound");
                workload.wait_for_field("/metadata/finalizers", Value::Null).await?;
                queue.wait_for_reserved("1").await?;
                pods[0].succeed().await?;
            } else {
                workload.wait_until_gone().await?;
            }
        }
        let failed = failing.workload().await?;
        let finished = failed.wait_for_message("Finished", "True", "backoff limit").await?;
        assert_eq!(finished.reason, "Failed");
        next.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn a_cron_jobs_job_is_queued_and_does_not_hold_up_the_deletion_of_its_namespace() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "1").await?;
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "doomed"}});
        let namespace = cluster.create(namespace).await?;
        cluster.create(local_queue("team", "team").namespace("doomed")).await?;
        let template = Value::from(job("yearly", "team").cpu("1"));
        let cron = cluster
            .create(json!({
                "apiVersion": "batch/v1",
                "kind": "CronJob",
                "metadata": {"name": "yearly", "namespace": "doomed"},
                "spec": {
                    "schedule": "@yearly",
                    "jobTemplate": {"metadata": template["metadata"], "spec": template["spec"]},
                },
            }))
            .await?;
        // A run that was missed is made up for at once.
        cron.patch_status(json!({"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}})).await?;
        let name = eventually("the CronJob to make a Job", async || {
            let name = cron.field("/status/active/0/name").await?;
            name.as_str().map(str::to_owned).context("it has none")
        })
        .await?;
        let job = cluster.object_in::<Job>("doomed", &name).await?;
        job.wait_for_running_pods(1).await?;
        queue.wait_for_reserved("1").await?;

        job.patch(json!({"metadata": {"finalizers": [FOREIGN]}})).await?;
        namespace.delete().await?;
        cron.wait_until_gone().await?;
        job.patch(json!({"metadata": {"finalizers": null}})).await?;
        namespace.wait_until_gone().await?;
        queue.wait_for_reserved("0").await
    })
}

#[test]
fn a_finalizer_and_a_condition_that_others_add_unseen_survive() -> Result<()> {
    Scenario::default().proxied().run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let job = cluster.create(job("shared", "team").cpu("1")).await?;
        job.wait_for_running_pods(1).await?;
        let workload = job.workload().await?;
        let writes_to = |resource| Requests::writes_to(&[resource]).named(workload.name());

        // Each of the operator's two last writes is made to fail until its copy is out of date.
        let finishing = cluster.inject(Fault::Fail(500), writes_to("workloads/status"))?;
        let releasing = cluster.inject(Fault::Fail(500), writes_to("workloads"))?;
        job.succeed().await?;
        let mut condition = workload.field("/status/conditions/0").await?;
        condition["type"] = json!("example.com/Audited");
        for (failing, resource, path, value) in [
            (finishing, "workloads/status", "/status/conditions/-", condition),
            (releasing, "workloads", "/metadata/finalizers/-", json!(FOREIGN)),
        ] {
            failing.wait_for_hits(1).await?;
            let _blind = cluster.inject(Fault::HoldReply, Requests::watches_of("workloads"))?;
            let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
            let mut args = vec!["patch", "workload", workload.name(), "--type=json", "-p", &patch];
            args.extend(resource.ends_with("/status").then_some("--subresource=status"));
            cluster.kubectl().run(&args).await?;
            drop(failing);
            eventually("a write from the old copy to be turned down", async || {
                let mut writes = cluster.operator_writes()?.into_iter();
                writes
                    .find(|write| {
                        write.resource == resource
                            && write.name == workload.name()
                            && write.code == 409
                    })
                    .context("there was no conflict")
            })
            .await?;
        }

        workload.wait_for_field("/metadata/finalizers", json!([FOREIGN])).await?;
        assert!(workload.is("Finished").await?);
        assert!(workload.is("example.com/Audited").await?);
        workload.patch(json!({"metadata": {"finalizers": null}})).await
    })
}
