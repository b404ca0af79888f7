use std::fs;

use anyhow::{Result, ensure};
use sluice_e2e::harness::*;
use sluice_e2e::{eventually, workspace_path};

use crate::{log, on_node, shell_job};

#[test]
fn the_shipped_deployment_admits_a_job_and_is_called_through_its_service() -> Result<()> {
    on_node(Scenario::default().operator_stopped(), async |cluster, node| {
        let (kubectl, image) = (cluster.kubectl(), node.load_operator().await?);
        let (name, tag) = image.split_once(':').unwrap_or_default();
        let overlay = tempfile::tempdir_in(workspace_path("target"))?;
        let kustomization = format!(
            "resources: [../../config/manager]\nimages: [{{name: sluice, newName: {name}, newTag: {tag}}}]"
        );
        fs::write(overlay.path().join("kustomization.yaml"), kustomization)?;
        let overlay = overlay.path().to_string_lossy();
        kubectl.run(&["apply", "-k", &overlay]).await?;
        let deployment = ["deployment/kueue-controller-manager", "--namespace=kueue-system"];
        kubectl.run(&[&["rollout", "status", "--timeout=2m"], &deployment[..]].concat()).await?;
        println!("  two replicas run from {image}");

        let manifest = shell_job("answer", "a", "echo $((6 * 7))");
        let probe = ["create", "--dry-run=server", "-o=jsonpath={.spec.suspend}", "-f", "-"];
        eventually("the webhooks to be called", async || {
            let output = kubectl.output(&probe, &manifest.text()).await?;
            ensure!(output.stdout == b"true", "{output:?}");
            Ok(())
        })
        .await?;
        let webhooks = "mutatingwebhookconfiguration/kueue-mutating-webhook-configuration";
        let service = kubectl
            .run(&["get", webhooks, "-o=jsonpath={.webhooks[0].clientConfig.service.name}"])
            .await?;
        assert_eq!(service, "kueue-webhook-service");
        println!("  a new Job is suspended by a call to the Service {service}");

        cluster.create_queue("a", "100m").await?.wait_for_condition("Active", "True").await?;
        let converted = kubectl
            .run(&["get", "clusterqueues.v1beta1.kueue.x-k8s.io/a", "-o=jsonpath={.apiVersion}"])
            .await?;
        assert_eq!(converted, "kueue.x-k8s.io/v1beta1");
        let job = cluster.create(manifest).await?;
        job.workload().await?.wait_for_condition("Finished", "True").await?;
        assert_eq!(log(cluster, "job/answer").await?, "42\n");
        println!("  the Job got the event {:?}, and ran", job.wait_for_event("Started").await?);

        kubectl.run(&[&["delete", "--cascade=foreground"], &deployment[..]].concat()).await?;
        kubectl.run(&["delete", "--ignore-not-found", "-k", &overlay]).await.map(drop)
    })
}
