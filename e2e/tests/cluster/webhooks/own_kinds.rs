use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys::{ADMISSION_GATED_BY, RESOURCE_IN_USE};
use sluice_e2e::harness::{Scenario, cluster_queue, cohort, flavor, scenario, workload};

use super::{OUTAGE, ensure_refused, try_create, try_patch};

const QUOTA_PATH: &str = "spec.resourceGroups[0].flavors[0].resources[0].nominalQuota";

fn condition(name: &str) -> Value {
    json!({"status": {"conditions": [
        {"type": name, "status": "True", "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"},
    ]}})
}

#[test]
fn a_new_object_gets_its_finalizer_or_is_refused_with_a_path() -> Result<()> {
    scenario(async |cluster| {
        for manifest in [Value::from(flavor("f")), cluster_queue("q").cpu("1").into()] {
            let (created, _) = try_create(cluster, manifest).await?;
            assert_eq!(created["metadata"]["finalizers"], json!([RESOURCE_IN_USE]));
        }
        let undecodable =
            json!({"podSets": [{"template": {"spec": {"containers": [{"name": 7}]}}}]});
        for (manifest, path) in [
            (Value::from(cluster_queue("q").cpu("-1")), QUOTA_PATH),
            (cohort("c").cpu("-1").into(), QUOTA_PATH),
            (flavor("f").node_label("a b", "c").into(), "spec.nodeLabels"),
            (
                workload("w", "q").cpu("-4").into(),
                "spec.podSets[0].template.spec.containers[0].resources.requests",
            ),
            (workload("w", "q").spec(undecodable).into(), "spec.podSets[0].template"),
        ] {
            ensure_refused(try_create(cluster, manifest).await, path)?;
        }
        Ok(())
    })
}

#[test]
fn a_cohort_cycle_is_refused_and_named() -> Result<()> {
    scenario(async |cluster| {
        cluster.create(cohort("a").parent("b")).await?;
        cluster.create(cohort("b").parent("c")).await?;
        ensure_refused(try_create(cluster, cohort("c").parent("a")).await, "c -> a -> b -> c")?;
        ensure_refused(
            try_patch(cluster, "cohort/b", json!({"spec": {"parentName": "b"}})).await,
            "b -> b",
        )?;
        try_create(cluster, cohort("d").parent("a")).await.map(drop)
    })
}

#[test]
fn a_stored_invalid_object_can_be_labelled_and_repaired() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        let queue = cluster.create(cluster_queue("q").cpu("-1")).await?;
        cluster.create(cohort("a").parent("b")).await?;
        let looped = cluster.create(cohort("b").parent("a")).await?;
        cluster.start_operator().await?;

        queue.patch(json!({"metadata": {"labels": {"team": "a"}}})).await?;
        ensure_refused(queue.patch(cluster_queue("q").cpu("-2").into()).await, QUOTA_PATH)?;
        queue.patch(cluster_queue("q").cpu("1").into()).await?;
        looped.patch(json!({"spec": {"parentName": null}})).await
    })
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
