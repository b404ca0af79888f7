//! Which Jobs are queued.

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{Scenario, job, plain_job};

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
