//! Work that has no submitter counts against its namespace.

use crate::tests::harness::*;
use k8s_openapi::api::batch::v1::Job;

#[test]
fn a_cron_job_and_a_deployment_from_before_sluice_share_the_limit_of_their_namespace() {
    every_kind().spark().operator_stopped().run(|cluster| {
        let other = cluster.new_namespace();
        cluster.create_queue("team", "10");
        cluster.create(local_queue("team", "team").namespace(&other));
        let policy = json!({
            "apiVersion": "sluice.dev/v1alpha1",
            "kind": "QueuePolicy",
            "metadata": {"name": "team"},
            "spec": {"limits": [{"users": ["*"], "maxResources": {"cpu": "1"}}]},
        });
        let policy = cluster.create(policy);
        // As Kueue's webhook leaves it.
        let web = deployment("web", "team")
            .cpu("1")
            .pods(0)
            .pod_label(keys::QUEUE_NAME, "team")
            .pod_annotation(keys::SUSPENDING_PARENT, "deployment");
        let web = cluster.create(web);
        let template = Value::from(job("yearly", "team").cpu("1"));
        let template = json!({"metadata": template["metadata"], "spec": template["spec"]});
        let cron = json!({
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": {"name": "yearly"},
            "spec": {"schedule": "@yearly", "jobTemplate": template},
        });
        let cron = cluster.create(cron);
        let apart = job("apart", "team").namespace(&other).cpu("1").spec(json!({"suspend": true}));
        let apart = cluster.create(apart);
        cluster.start_operator();

        let user = format!("namespace:{}", cluster.namespace());
        let cause = format!("limits user {user:?} to 1 cpu");
        web.patch(json!({"spec": {"replicas": 2}}));
        let [_, gated] = cluster.pods("web").wait_for([Running, Gated]);
        gated.wait_until_waiting(&cause);
        apart.wait_for_running_pods(1);
        apart.delete();

        // A run that was missed is made up for at once.
        cron.patch_status(json!({"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}}));
        let run = cluster.object::<Job>(cron.field("/status/active/0/name").as_str().unwrap());
        run.wait_until_waiting(&cause);
        web.delete();
        run.wait_for_running_pods(1);
        let usage = json!([{"user": user, "workloads": 1, "resources": {"cpu": "1"}}]);
        policy.wait_for_field("/status/usage", usage)
    })
}
