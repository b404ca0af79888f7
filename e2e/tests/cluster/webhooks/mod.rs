//! The webhooks as the API server calls them.

mod certificates;
mod jobs;
mod late;
mod own_kinds;
mod pods;
mod reapply;
mod registration;
mod replicated;
mod restored;

use std::fmt::Debug;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sluice_crds::keys::QUEUE_NAME;
use sluice_e2e::harness::Cluster;

/// What the API server says when it needs a webhook that is down.
const OUTAGE: &str = "failed calling webhook";

fn queue_label(queue: impl Into<Value>) -> Value {
    json!({"labels": {QUEUE_NAME: queue.into()}})
}

fn controlled_by(api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "gone", "uid": "1", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// Runs kubectl without storing anything. Returns the object as it would be stored, and the warnings.
async fn dry_run(cluster: &Cluster, args: &[&str], input: &str) -> Result<(Value, String)> {
    let args = [args, &["--dry-run=server", "--output=json"]].concat();
    let output = cluster.kubectl().output(&args, input).await?;
    let stderr = String::from_utf8(output.stderr)?;
    ensure!(output.status.success(), "{stderr}");
    Ok((serde_json::from_slice(&output.stdout)?, stderr))
}

async fn try_create(cluster: &Cluster, manifest: impl Into<Value>) -> Result<(Value, String)> {
    dry_run(cluster, &["create", "-f", "-"], &manifest.into().to_string()).await
}

async fn try_patch(cluster: &Cluster, object: &str, patch: Value) -> Result<(Value, String)> {
    dry_run(cluster, &["patch", object, "--type=merge", "--patch", &patch.to_string()], "").await
}

fn ensure_refused<T: Debug>(outcome: Result<T>, fragment: &str) -> Result<()> {
    let accepted = format!("expected a refusal with {fragment:?}, got {outcome:?}");
    let refusal = format!("{:#}", outcome.err().context(accepted)?);
    ensure!(refusal.contains(fragment), "{fragment:?} is not in {refusal:?}");
    Ok(())
}
