//! Work that has no submitter counts against its namespace.

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::{deployment, job, local_queue};

use super::every_kind;

#[test]
fn a_cron_job_and_a_deployment_from_before_sluice_share_the_limit_of_their_namespace() -> Result<()>
{
    every_kind().operator_stopped().run(async |cluster| {
        let other = cluster.new_namespace().await?;
        cluster.create_queue("team", "10").await?;
        cluster.create(local_queue("team", "team").namespace(&other)).await?;
        let policy = json!({
            "apiVersion": "sluice.dev/v1alpha1",
            "kind": "QueuePolicy",
            "metadata": {"name": "team"},
            "spec": {"limits": [{"users": ["*"], "maxResources": {"cpu": "1"}}]},
        });
        let policy = cluster.create(policy).await?;
        // As Kueue's webhook leaves it.
        let web = deployment("web", "team")
            .cpu("1")
            .pods(0)
            .pod_label(keys::QUEUE_NAME, "team")
            .pod_annotation(keys::SUSPENDING_PARENT, "deployment");
        let web = cluster.create(web).await?;
        let template = Value::from(job("yearly", "team").cpu("1"));
        let template = json!({"metadata": template["metadata"], "spec": template["spec"]});
        let cron = json!({
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": {"name": "yearly"},
            "spec": {"schedule": "@yearly", "jobTemplate": template},
        });
        let cron = cluster.create(cron).await?;
        let apart = job("apart", "team").namespace(&other).cpu("1").spec(json!({"suspend": true}));
        let apart = cluster.create(apart).await?;
        cluster.start_operator().await?;

        let user = format!("namespace:{}", cluster.namespace());
        let cause = format!("limits user {user:?} to 1 cpu");
        web.patch(json!({"spec": {"replicas": 2}})).await?;
        let [_, gated] = cluster.pods("web").wait_for([Running, Gated]).await?;
        gated.wait_until_waiting(&cause).await?;
        apart.wait_for_running_pods(1).await?;
        apart.delete().await?;

        // A run that was missed is made up for at once.
        cron.patch_status(json!({"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}})).await?;
        let name = eventually("the CronJob to make a Job", async || {
            let name = cron.field("/status/active/0/name").await?;
            name.as_str().map(str::to_owned).context("it has none")
        })
        .await?;
        let run = cluster.object::<Job>(&name).await?;
        run.wait_until_waiting(&cause).await?;
        web.delete().await?;
        run.wait_for_running_pods(1).await?;
        let usage = json!([{"user": user, "workloads": 1, "resources": {"cpu": "1"}}]);
        policy.wait_for_field("/status/usage", usage).await
    })
}
