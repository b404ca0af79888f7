//! The check that asks for nodes. The test answers as an autoscaler would.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::PodTemplate;
use kube::Api;
use serde_json::json;
use sluice_crds::{AdmissionCheck, ProvisioningRequestConfig};
use sluice_e2e::harness::*;
use sluice_e2e::{eventually, workspace_path};

use crate::commands::{assert_says, say};

async fn apply(cluster: &Cluster, file: &str) -> Result<String> {
    let path = workspace_path(&format!("config/samples/provisioning/{file}.yaml"));
    cluster.kubectl().run(&["create", "-f", &path.to_string_lossy()]).await
}

/// Waits for the request, whose template must be there before it.
async fn request(cluster: &Cluster, workload: &Object, attempt: u32) -> Result<Object> {
    let name = format!("{}-nodes-{attempt}", workload.name());
    let request = cluster
        .object_of(&StandIn::ProvisioningRequest.like(json!({"metadata": {"name": name}})))
        .await?;
    request
        .wait_for_field("/spec/podSets/0/podTemplateRef/name", format!("ppt-{name}-main"))
        .await?;
    Api::<PodTemplate>::default_namespaced(cluster.client())
        .get(&format!("ppt-{name}-main"))
        .await?;
    Ok(request)
}

async fn answer(request: &Object, kind: &str, status: &str, message: &str) -> Result<()> {
    let conditions = json!([{"type": "Accepted", "status": "True"}, {"type": kind, "status": status, "message": message}]);
    request.patch_status(json!({"status": {"conditions": conditions}})).await
}

#[test]
fn a_job_is_taken_through_refusal_retry_success_and_rejection() -> Result<()> {
    Scenario::default().proxied().operator_stopped().run(async |cluster| {
        let kinds = ["podtemplates", "provisioningrequests", "provisioningrequestconfigs", "resourceslices"];
        let reads: Vec<_> = kinds.into_iter().map(|it| cluster.inject(Fault::Delay(Duration::ZERO), Requests::reads_of(it))).collect::<Result<_>>()?;
        cluster.start_operator().await?;
        ensure!(reads.iter().all(|it| it.hits().is_empty()), "a kind is read that nothing needs");

        apply(cluster, "1-queues").await?;
        let check = cluster.object::<AdmissionCheck>("nodes").await?;
        check.wait_for_message("Active", "False", "provisioningrequests of autoscaling.x-k8s.io/v1 are not served").await?;
        let crd = cluster.install(StandIn::ProvisioningRequest).await?;
        check.wait_for_condition("Active", "True").await?;
        let config = cluster.object::<ProvisioningRequestConfig>("atomic").await?;
        config.patch(json!({"spec": {"retryStrategy": {"backoffLimitCount": 1, "backoffBaseSeconds": 1}}})).await?;

        let refusal = cluster.inject(Fault::Fail(403), Requests::writes_to(&["provisioningrequests"]))?;
        apply(cluster, "2-job").await?;
        let train = cluster.object::<Job>("train").await?;
        let workload = train.workload().await?;
        let wait_for_message = async |start: &str| {
            eventually(&format!("the check to say {start:?}"), async || {
                let message = workload.field("/status/admissionChecks/0/message").await?;
                ensure!(message.as_str().is_some_and(|it| it.starts_with(start)), "it says {message}");
                Ok(())
            })
            .await
        };
        wait_for_message("Error creating ProvisioningRequest").await?;
        workload.wait_for_event("FailedCreate").await?;
        drop(refusal);
        let first = request(cluster, &workload, 1).await?;
        wait_for_message("No autoscaler has accepted").await?;
        answer(&first, "Provisioned", "False", "nodes in about 5 minutes").await?;
        wait_for_message("nodes in about").await?;
        let sluice = cluster.sluice(cluster.kubectl()).await;
        assert_says(&say(&sluice, "explain job/train").await?, &["nodes is Pending (nodes in about 5 minutes)"]);

        answer(&first, "Failed", "True", "out of stock").await?;
        let second = request(cluster, &workload, 2).await?;
        first.wait_until_gone().await?;
        cluster.restart_operator().await?;
        answer(&second, "Provisioned", "True", "").await?;
        let pods = train.wait_for_running_pods(2).await?;
        let consumed = "/metadata/annotations/autoscaling.x-k8s.io~1consume-provisioning-request";
        assert_eq!(pods[0].field(consumed).await?, second.name());
        let writes = cluster.operator_writes()?;
        assert_eq!(writes.iter().filter(|it| it.resource == "provisioningrequests" && it.code == 201).count(), 2);

        let doomed = cluster.create(job("doomed", "cloud").cpu("1")).await?.workload().await?;
        for attempt in [1, 2] {
            answer(&request(cluster, &doomed, attempt).await?, "Failed", "True", "no such machines").await?;
        }
        doomed.wait_for_field("/spec/active", false).await?;
        assert!(doomed.wait_for_event("AdmissionCheckRejected").await?.contains("no such machines"));
        train.succeed().await?;
        second.wait_until_gone().await?;

        // The garbage collector learns of a new kind only twice a minute.
        cluster.kubectl().run(&["delete", "podtemplates", "--all"]).await?;
        crd.delete().await?;
        check.wait_for_condition("Active", "False").await.map(drop)
    })
}
