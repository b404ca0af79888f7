//! Manifests that are applied again, as a GitOps controller does, while their work runs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sluice_crds::keys::{ELASTIC_JOB, JOB_MIN_PARALLELISM};
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

const SERVER_SIDE: &[&str] = &["apply", "--server-side", "--force-conflicts"];
const EVERY_WAY: &[&[&str]] = &[SERVER_SIDE, &["apply"], &["replace"]];

/// Returns the warnings.
async fn send(cluster: &Cluster, command: &[&str], manifest: &Value) -> Result<String> {
    let args = [command, &["-f", "-"]].concat();
    let output = cluster.kubectl().output(&args, &manifest.to_string()).await?;
    let warnings = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{command:?}: {warnings}");
    Ok(warnings)
}

#[test]
fn a_manifest_that_is_applied_again_changes_nothing() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        let spot = json!({"tolerations": [{"key": "spot", "operator": "Exists"}]});
        cluster.create(flavor("default").node_label("pool", "spot").spec(spot)).await?;
        cluster.create_queue("q", "5").await?;
        let own = json!({
            "nodeSelector": {"kubernetes.io/hostname": "spot-1"},
            "tolerations": [{"key": "own", "operator": "Exists"}],
        });
        let placed = |name| job(name, "q").cpu("1").pod_spec(own.clone()).pod_label("app", "a");
        let suspended = |name| placed(name).spec(json!({"suspend": true}));
        let manifests: [(Value, _); 5] = [
            (placed("x-placed").into(), EVERY_WAY),
            (suspended("x-suspended").into(), EVERY_WAY),
            (suspended("x-elastic").annotation(ELASTIC_JOB, "true").into(), EVERY_WAY),
            // Kubernetes lets no pod be replaced with its manifest.
            (pod("x-pod", "q").cpu("1").pod_spec(own.clone()).into(), &EVERY_WAY[..2]),
            (placed("x-partial").pods(3).annotation(JOB_MIN_PARALLELISM, "1").into(), EVERY_WAY),
        ];
        for (manifest, _) in &manifests {
            send(cluster, SERVER_SIDE, manifest).await?;
            let workload = cluster.object_of(manifest).await?.workload().await?;
            workload.wait_for_condition("Admitted", "True").await?;
        }
        let pods = cluster.pods("x-");
        pods.wait_for([Running; 5]).await?;
        let before = pods.uids().await?;

        for (manifest, commands) in &manifests {
            let object = cluster.object_of(manifest).await?;
            let spec = object.field("/spec").await?;
            for command in *commands {
                let warnings = send(cluster, command, manifest).await?;
                let is_suspended = manifest["spec"]["suspend"] == true;
                assert_eq!(warnings.contains("sluice stop"), is_suspended, "{object}: {warnings}");
                assert_eq!(object.field("/spec").await?, spec, "{command:?}");
            }
        }
        let edit = placed("x-placed").pod_spec(json!({"nodeSelector": null})).into();
        super::ensure_refused(send(cluster, &["replace"], &edit).await, "field is immutable")?;
        assert_eq!(pods.uids().await?, before);
        pods.wait_for([Running; 5]).await.map(drop)
    })
}
