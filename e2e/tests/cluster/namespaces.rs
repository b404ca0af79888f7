//! Which Jobs are queued.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::harness::{Scenario, job, local_queue, plain_job, scenario};

const QUEUE_LABEL: &str = "/metadata/labels/kueue.x-k8s.io~1queue-name";

#[test]
fn the_default_queue_takes_unlabelled_jobs_from_the_moment_it_is_active() -> Result<()> {
    scenario(async |cluster| {
        let queue = cluster.create_queue("team", "1").await?;
        let earlier = cluster.create(plain_job("earlier").cpu("5")).await?;
        let default = cluster.create(local_queue("default", "team")).await?;
        default.wait_for_condition("Active", "True").await?;
        let later = cluster.create(plain_job("later").cpu("1")).await?;
        assert_eq!(later.field(QUEUE_LABEL).await?, "default");
        later.wait_for_running_pods(1).await?;
        default.wait_for_reserved("1").await?;

        let named = cluster.create(job("named", "team").cpu("1")).await?;
        assert_eq!(named.field(QUEUE_LABEL).await?, "team");
        let elsewhere = plain_job("elsewhere").namespace(&cluster.new_namespace().await?);
        for unqueued in [earlier, cluster.create(elsewhere).await?] {
            unqueued.wait_for_running_pods(1).await?;
            assert_eq!(unqueued.field(QUEUE_LABEL).await?, Value::Null);
            assert!(unqueued.workloads().await?.is_empty());
        }
        queue.wait_for_field("/status/pendingWorkloads", 1).await
    })
}

#[test]
fn every_job_in_a_selected_namespace_is_held_and_none_outside_is_touched() -> Result<()> {
    let config = "
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, kueue-system]}
    - {key: exempt, operator: DoesNotExist}
";
    Scenario::default().config(config).run(async |cluster| {
        cluster.create_queue("team", "1").await?;
        let exempt = cluster.new_namespace().await?;
        cluster.kubectl().run(&["label", "namespace", &exempt, "exempt=yes"]).await?;
        let held = cluster.create(plain_job("held").cpu("1")).await?;
        held.wait_until_waiting("set the label kueue.x-k8s.io/queue-name").await?;
        assert_eq!(held.field("/spec/suspend").await?, true);

        for manifest in [plain_job("plain"), job("labelled", "team")] {
            let job = cluster.create(manifest.namespace(&exempt)).await?;
            job.wait_for_running_pods(1).await?;
        }
        held.patch(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "team"}}})).await?;
        held.wait_for_running_pods(1).await?;
        let mut writes = cluster.operator_writes()?;
        writes.retain(|write| write.namespace == exempt);
        assert!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
}
