use std::fs;
use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use sluice_e2e::harness::*;
use sluice_e2e::{RealNode, workspace_path};

use crate::{log, on_node, shell_job};

#[test]
fn the_shipped_static_pod_admits_a_job() -> Result<()> {
    on_node(Scenario::default().operator_stopped(), async |cluster, node| {
        let (scratch, state) =
            (tempfile::tempdir()?, cluster.kubectl().kubeconfig().with_file_name(""));
        let image = node.load_operator().await?;
        let settings = scratch.path().join("settings");
        fs::create_dir(&settings)?;
        fs::write(settings.join("kubeconfig"), fs::read(state.join("sluice.kubeconfig"))?)?;
        fs::copy(
            workspace_path("config/static-pod/configuration.yaml"),
            settings.join("configuration.yaml"),
        )?;
        for path in
            [settings.join("kubeconfig"), settings.join("configuration.yaml"), settings.clone()]
        {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
        }
        let manifest = fs::read_to_string(workspace_path("config/static-pod/sluice.yaml"))?
            .replace("image: sluice:0.1.0", &format!("image: {image}"))
            .replace("path: /etc/sluice}", &format!("path: {}}}", settings.display()));
        fs::write(state.join("static-pods/sluice.yaml"), manifest)?;

        let pod =
            cluster.object_in::<Pod>("kube-system", &format!("sluice-{}", RealNode::NAME)).await?;
        pod.wait_for_condition("Ready", "True").await?;
        assert!(!pod.field("/spec/volumes").await?.to_string().contains("serviceAccountToken"));
        let lease = cluster.object_in::<Lease>("kueue-system", "c1f6bfd2.kueue.x-k8s.io").await?;
        cluster.create_queue("a", "100m").await?.wait_for_condition("Active", "True").await?;
        println!(
            "  {pod} has no service account, and leads as {}",
            lease.field("/spec/holderIdentity").await?
        );

        let manifest = shell_job("answer", "a", "echo $((6 * 7))");
        let probe = ["create", "--dry-run=server", "-o=jsonpath={.spec.suspend}", "-f", "-"];
        sluice_e2e::eventually("the webhooks to be called", async || {
            let output = cluster.kubectl().output(&probe, &manifest.text()).await?;
            anyhow::ensure!(output.stdout == b"true", "{output:?}");
            Ok(())
        })
        .await?;
        let job = cluster.create(manifest).await?;
        job.workload().await?.wait_for_condition("Finished", "True").await?;
        assert_eq!(log(cluster, "job/answer").await?, "42\n");
        println!("  the Job got the event {:?}, and ran", job.wait_for_event("Started").await?);

        fs::remove_file(state.join("static-pods/sluice.yaml"))?;
        lease.wait_for_field("/spec/holderIdentity", "").await?;
        pod.wait_until_gone().await?;
        println!("  with its manifest removed, it released the Lease");
        Ok(())
    })
}
