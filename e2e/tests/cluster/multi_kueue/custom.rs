//! Kinds from CRDs that are installed only once the manager runs.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_crds::{MULTI_KUEUE_CONTROLLER, keys};
use sluice_e2e::eventually;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

use super::worker_of;

pub(super) async fn with_kinds(
    fleet: &Fleet,
    body: impl Future<Output = Result<()>>,
) -> Result<()> {
    // The plural is not the kind with an `s`, so the manager has to ask for it.
    let mut crd = StandIn::Render.crd();
    crd["metadata"]["name"] = json!("queries.example.com");
    crd["spec"]["names"] = json!({"kind": "Query", "plural": "queries"});
    let mut rights = StandIn::rights();
    rights["rules"][0]["resources"] = json!(["queries", "queries/status"]);
    rights["rules"][0]["verbs"] = json!(["*"]);
    let binding = "create clusterrolebinding queries --clusterrole=renders --serviceaccount=kueue-system:multikueue-manager";
    try_join_all(fleet.all().map(async |cluster| {
        cluster.create(rights.clone()).await?;
        cluster.kubectl().run(&Vec::from_iter(binding.split(' '))).await?;
        cluster.create(crd.clone()).await
    }))
    .await?;
    let (kinds, [first, second]) = ([StandIn::LeaderWorkerSet], &fleet.workers);
    let on_workers = first.with_stand_ins(&kinds, second.with_stand_ins(&kinds, body));
    fleet.manager.with_stand_ins(&kinds, on_workers).await
}

pub(super) async fn run_leader_worker_set(Fleet { manager, workers, .. }: &Fleet) -> Result<()> {
    let set = manager.create(StandIn::LeaderWorkerSet.like(job("serve", "batch").cpu("1"))).await?;
    let pods = workers[worker_of(&set).await?].pods("serve");
    pods.wait_for([Running]).await?;
    set.patch(json!({"spec": {"replicas": 2}})).await?;
    pods.wait_for([Running; 2]).await?;
    manager.pods("serve").wait_for([Gated; 2]).await?;
    set.delete().await?;
    pods.wait_for([]).await.map(drop)
}

/// The test does what the kind's own controller would.
pub(super) async fn run_query(Fleet { manager, workers, .. }: &Fleet) -> Result<()> {
    let manifest = json!({
        "apiVersion": "example.com/v1",
        "kind": "Query",
        "metadata": {"name": "count"},
        "spec": {"managedBy": MULTI_KUEUE_CONTROLLER, "table": "visits"},
    });
    let query = manager.create(manifest).await?;
    let mut own = Value::from(workload("count", "batch").cpu("1"));
    let uid = query.field("/metadata/uid").await?;
    own["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "example.com/v1", "kind": "Query", "name": "count", "uid": uid, "controller": true}
    ]);
    let own = manager.create(own).await?;
    own.wait_for_condition("Admitted", "True").await?;
    let worker = &workers[usize::from(own.field("/status/clusterName").await? == "worker-2")];
    let patch = ["patch", "queries/count", "--subresource=status", "--type=merge", "--output=json"];
    let patch = [&patch[..], &["--patch", r#"{"status": {"rows": 7}}"#]].concat();
    let copy = eventually("the copy", async || worker.kubectl().run(&patch).await).await?;
    let copy: Value = serde_json::from_str(&copy)?;
    assert_eq!(copy["spec"], json!({"table": "visits"}));
    assert_eq!(copy["metadata"]["annotations"][keys::PREBUILT_WORKLOAD], "count");
    query.wait_for_field("/status/rows", 7).await?;
    own.delete().await
}
