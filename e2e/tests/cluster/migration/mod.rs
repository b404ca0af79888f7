//! Coming from Kueue, as `docs/get-started/migration.md` describes it.

mod conversion;
mod kueue;
mod restore;
mod takeover;
mod upgrade;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use sluice_e2e::harness::Cluster;
use sluice_e2e::workspace_path;

/// Runs `sluice check`, and returns the reason of each blocker.
async fn blockers(cluster: &Cluster, flags: &[&str]) -> Result<Vec<String>> {
    let sluice = cluster.sluice(cluster.kubectl()).await;
    let output = sluice.output(&[&["check", "-o", "json"], flags].concat(), "").await?;
    let report: Value = serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    let findings = report["findings"].as_array().into_iter().flatten();
    let blockers = findings.filter(|finding| finding["level"] == "Blocker");
    let reasons: Vec<_> =
        blockers.filter_map(|it| Some(it["reason"].as_str()?.to_owned())).collect();
    ensure!(output.status.code() == Some((!reasons.is_empty()).into()), "{output:?}");
    Ok(reasons)
}

async fn apply_crds(cluster: &Cluster) -> Result<String> {
    cluster.kubectl().run(&["apply", "-k", &workspace_path("config/crd").to_string_lossy()]).await
}
