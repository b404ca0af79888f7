//! DRA, with the real claim controller and scheduler.

use anyhow::{Result, ensure};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::resource::v1::{ResourceClaim, ResourceClaimTemplate};
use kube::Api;
use serde_json::{Value, json};
use sluice_e2e::harness::*;
use sluice_e2e::{eventually, workspace_path};

use crate::commands::{assert_says, say};

const CONFIGURATION: &str = include_str!("../../../config/samples/devices/configuration.yaml");

fn template(name: &str, count: u32) -> Value {
    let request =
        json!({"name": "gpus", "exactly": {"deviceClassName": "gpu.example.com", "count": count}});
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": name}, "spec": {"spec": {"devices": {"requests": [request]}}}})
}

fn claiming(name: &str) -> Manifest<Job> {
    job(name, "gpus")
        .pod_spec(json!({"resourceClaims": [{"name": "gpus", "resourceClaimTemplateName": name}]}))
}

async fn wait_for_allocated(cluster: &Cluster, count: usize) -> Result<()> {
    eventually(&format!("{count} devices to be allocated"), async || {
        let claims = Api::<ResourceClaim>::default_namespaced(cluster.client())
            .list(&Default::default())
            .await?;
        let allocated = claims
            .into_iter()
            .filter_map(|it| it.status?.allocation?.devices?.results)
            .flatten()
            .count();
        ensure!(allocated == count, "{allocated} are");
        Ok(())
    })
    .await
}

#[test]
fn jobs_get_devices_and_no_more_than_their_quota() -> Result<()> {
    Scenario::default().config(CONFIGURATION).run(async |cluster| {
        let path = |file: &str| {
            workspace_path(&format!("config/samples/devices/{file}.yaml"))
                .to_string_lossy()
                .into_owned()
        };
        let files = ["1-driver", "2-queues", "3-job"].map(path);
        for file in &files {
            cluster.kubectl().run(&["create", "-f", file]).await?;
        }
        let train = cluster.object::<Job>("train").await?;
        train.wait_for_running_pods(2).await?;
        let next = cluster.create(claiming("next")).await?;
        next.wait_until_waiting("failed to get claim spec for ResourceClaimTemplate next").await?;
        cluster.create(template("next", 2)).await?;
        next.wait_until_waiting("insufficient unused quota for example.com/gpu").await?;
        wait_for_allocated(cluster, 4).await?;

        let (sluice, config) = (cluster.sluice(cluster.kubectl()).await, path("configuration"));
        assert_says(
            &say(&sluice, &format!("explain job/next --config {config}")).await?,
            &["example.com/gpu is 2 short", "/train (4"],
        );
        assert_says(
            &say(&sluice, &format!("simulate {} --config {config}", files.join(" "))).await?,
            &["example.com/gpu"],
        );

        // The claims that were made count, and not what the template has become.
        let replaced = cluster.object::<ResourceClaimTemplate>("two-gpus").await?;
        replaced.delete().await?;
        cluster.create(template("two-gpus", 3)).await?;
        cluster.restart_operator().await?;
        cluster.wait_for_rest().await?;
        let usage = "/status/admission/podSetAssignments/0/resourceUsage";
        assert_eq!(train.workload().await?.field(usage).await?, json!({"example.com/gpu": "4"}));

        // Its next pod has the larger claim, which does not fit beside the other.
        train.wait_for_running_pods(2).await?[0].delete().await?;
        train.workload().await?.wait_for_message("Evicted", "True", "5 of example.com/gpu").await?;
        next.wait_for_running_pods(1).await?;
        wait_for_allocated(cluster, 2).await
    })
}

#[test]
fn other_work_runs_where_the_api_is_not_served() -> Result<()> {
    Scenario::default().config(CONFIGURATION).proxied().operator_stopped().run(async |cluster| {
        let kinds = ["deviceclasses", "resourceclaims", "resourceclaimtemplates", "resourceslices"];
        let _absent: Vec<_> = kinds
            .into_iter()
            .map(|it| cluster.inject(Fault::Fail(404), Requests::reads_of(it)))
            .collect::<Result<_>>()?;
        cluster.start_operator().await?;
        cluster.create_queue("team", "1").await?;
        cluster.create(job("plain", "team")).await?.wait_for_running_pods(1).await.map(drop)
    })
}
