use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys::ADMISSION_GATED_BY;
use sluice_e2e::harness::{scenario, workload};

use super::{OUTAGE, ensure_refused};

fn condition(name: &str) -> Value {
    json!({"status": {"conditions": [
        {"type": name, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"},
    ]}})
}

#[test]
fn only_guarded_edits_of_a_workload_need_the_operator() -> Result<()> {
    scenario(async |cluster| {
        let waiting = cluster.create(workload("w", "missing")).await?;
        let gate = json!({"metadata": {"annotations": {ADMISSION_GATED_BY: "example.com/late"}}});
        let reclaim = json!({"status": {"reclaimablePods": [{"name": "unknown", "count": 1}]}});
        ensure_refused(waiting.patch(gate).await, "can only be removed")?;
        ensure_refused(waiting.patch_status(reclaim).await, "status.reclaimablePods")?;
        ensure_refused(waiting.patch_status(condition("QuotaReserved")).await, "status.admission")?;

        cluster.kill_operator().await;
        ensure_refused(waiting.patch(json!({"spec": {"priority": 1}})).await, OUTAGE)?;
        waiting.patch_status(condition("Reviewed")).await?;
        waiting.patch(json!({"metadata": {"finalizers": ["example.com/x"]}})).await?;
        waiting.patch(json!({"metadata": {"finalizers": null}})).await
    })
}
