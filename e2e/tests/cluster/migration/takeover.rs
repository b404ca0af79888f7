//! Replacing Kueue while its work runs.

use anyhow::Result;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use serde_json::json;
use sluice_crds::ClusterQueue;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;
use sluice_e2e::workspace_path;

use super::restore::{NAMESPACE, restore};
use super::{apply_crds, blockers, kueue};

/// Everything about the pods and Workloads that a restart, a replacement or an eviction would change.
async fn census(cluster: &Cluster) -> Result<String> {
    let columns = "custom-columns=:.kind,:.metadata.name,:.metadata.uid,:.metadata.deletionTimestamp,\
        :.status.phase,:.spec.podSets[*].count,:.status.admission,:.status.schedulingStats,\
        :.status.conditions[?(@.type==\"Admitted\")].lastTransitionTime,\
        :.status.conditions[?(@.type==\"Finished\")].reason";
    cluster.kubectl().run(&["get", "pods,workloads", "-n", NAMESPACE, "-o", columns]).await
}

#[test]
fn work_that_kueue_left_goes_on_undisturbed() -> Result<()> {
    let scenario = Scenario::default().config(kueue::CONFIGURATION).operator_stopped();
    scenario.run(async |cluster| {
        let kubectl = cluster.kubectl();
        restore(cluster).await?;
        let (manager, config) = kueue::install(cluster).await?;
        manager.wait_for_field("/status/readyReplicas", 1).await?;
        let before = census(cluster).await?;
        assert_eq!(before.matches("Running").count(), 8, "{before}");

        let earlier = cluster.wait_for_rest().await?.len();
        assert_eq!(
            blockers(cluster, &[]).await?,
            ["KueueRunning", "SelectorDiffers", "VisibilityApi"]
        );
        let sluice = cluster.sluice(kubectl).await;
        let said = String::from_utf8(sluice.output(&["check"], "").await?.stdout)?;
        assert!(said.contains("--replicas=0") && !said.contains("ray.io/rayjob"), "{said}");
        assert!(said.contains("it would admit and evict nothing, and charge the same"), "{said}");
        let mut writes = cluster.writes()?;
        writes.retain(|write| write.resource != "leases");
        assert!(writes[earlier..].iter().all(|it| it.user.starts_with("system:")), "{writes:?}");

        manager.patch(json!({"spec": {"replicas": 0}})).await?;
        manager.wait_for_field("/status/replicas", ()).await?;
        kubectl.run(&[&["delete", "apiservice"][..], &kueue::API_SERVICES].concat()).await?;
        kubectl
            .run(&["delete", "service", "kueue-webhook-service", "-n", kueue::NAMESPACE])
            .await?;
        assert_eq!(blockers(cluster, &[]).await?, [""; 0]);
        // A dry run, since a process stands in for the Deployment, and the sandbox is used again.
        let install = workspace_path("config/default");
        kubectl.run(&["apply", "--dry-run=server", "-k", &install.to_string_lossy()]).await?;
        apply_crds(cluster).await?;
        cluster.start_operator().await?;

        cluster.wait_for_rest().await?;
        assert_eq!(census(cluster).await?, before);
        let both = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
        let entries = kubectl.run(&["get", both, "-o", "jsonpath={..webhooks[*].name}"]).await?;
        assert!(entries.contains("mjob") && !entries.contains(kueue::FOREIGN_ENTRY), "{entries}");

        // There is room for either of the two, and the older must get it.
        let job = async |name| cluster.object_in::<Job>(NAMESPACE, name).await;
        let (older, younger) = (job("preempted").await?, job("later").await?);
        let queue = cluster.object::<ClusterQueue>("team").await?;
        let mut groups = queue.field("/spec/resourceGroups").await?;
        groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = json!(11);
        queue.patch(json!({"spec": {"resourceGroups": groups}})).await?;
        older.wait_for_running_pods(2).await?;
        queue.wait_for_reserved("10").await?;
        assert_eq!(younger.field("/spec/suspend").await?, true);

        // What Kueue started can end, and gives its quota back.
        job("running").await?.succeed().await?;
        younger.wait_for_running_pods(1).await?;
        for name in ["alone", "member-0", "member-1"] {
            cluster.object_in::<Pod>(NAMESPACE, name).await?.succeed().await?;
        }
        queue.wait_for_reserved("8").await?;

        let members = cluster.pods_in(NAMESPACE, "db-");
        let first_two = members.uids().await?;
        let set = cluster.object_in::<StatefulSet>(NAMESPACE, "db").await?;
        set.patch(json!({"spec": {"replicas": 3}})).await?;
        members.wait_for([Running; 3]).await?;
        assert!(members.uids().await?.is_superset(&first_two));

        config.delete().await?;
        let namespace = cluster.object::<Namespace>(NAMESPACE).await?;
        namespace.delete().await?;
        namespace.wait_until_gone().await?;
        queue.wait_for_reserved("0").await
    })
}

#[test]
fn check_fails_on_what_is_in_use_and_unsupported() -> Result<()> {
    Scenario::default().operator_stopped().run(async |cluster| {
        assert_eq!(blockers(cluster, &[]).await?, [""; 0]);
        let racks = flavor("racks").node_label("pool", "reserved");
        cluster.create(racks.spec(json!({"topologyName": "hall"}))).await?;
        let queue = cluster.create(cluster_queue("placed").quota("racks", "cpu", "1")).await?;
        assert_eq!(blockers(cluster, &[]).await?, [""; 0], "a topology is supported");

        queue.delete().await?;
        let policy = json!({"migration": {"mode": "TryPreferredFlavors"}});
        let concurrent = cluster_queue("concurrent").quota("racks", "cpu", "1");
        cluster.create(concurrent.spec(json!({"concurrentAdmissionPolicy": policy}))).await?;
        let gates = json!({"preemptionGates": [{"name": "a"}]});
        cluster.create(workload("gated", "placed").spec(gates)).await?;
        let file = tempfile::NamedTempFile::new()?;
        let header = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n";
        std::fs::write(&file, format!("{header}featureGates: {{PriorityBoost: true}}\n"))?;
        assert_eq!(
            blockers(cluster, &["--config", &file.path().to_string_lossy()]).await?,
            ["InactiveQueue", "InvalidConfiguration", "UnsupportedFeature"]
        );
        Ok(())
    })
}

#[test]
fn check_says_what_a_takeover_would_change_and_the_takeover_does_that() -> Result<()> {
    scenario(async |cluster| {
        let (drained, full) =
            (cluster.create_queue("drained", "1").await?, cluster.create_queue("full", "0").await?);
        let running = cluster.create(job("running", "drained").cpu("1")).await?;
        running.wait_for_running_pods(1).await?;
        let waiting = cluster.create(job("waiting", "full").cpu("1")).await?;
        waiting.wait_until_waiting("cpu").await?;
        cluster.uninstall_operator().await?;
        full.patch(
            json!({"spec": {"resourceGroups": drained.field("/spec/resourceGroups").await?}}),
        )
        .await?;
        drained.patch(json!({"spec": {"stopPolicy": "HoldAndDrain"}})).await?;

        let earlier = cluster.wait_for_rest().await?.len();
        let report = cluster.sluice(cluster.kubectl()).await.run(&["check", "-o=json"]).await?;
        let changes = serde_json::from_str::<serde_json::Value>(&report)?["changes"].take();
        let found =
            changes.as_array().into_iter().flatten().map(|it| json!([it["action"], it["name"]]));
        let wanted = [
            json!(["Evict", running.workload().await?.name()]),
            json!(["Admit", waiting.workload().await?.name()]),
        ];
        assert_eq!(Vec::from_iter(found), wanted, "{report}");
        assert!(cluster.writes()?[earlier..].iter().all(|it| it.user.starts_with("system:")));

        cluster.start_operator().await?;
        waiting.wait_for_running_pods(1).await?;
        running.wait_for_running_pods(0).await.map(drop)
    })
}
