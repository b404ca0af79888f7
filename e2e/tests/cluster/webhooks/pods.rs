use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys::{
    ADMISSION_GATE, ELASTIC_JOB, MANAGED, POD_GROUP_NAME, POD_GROUP_TOTAL_COUNT, QUEUE_NAME,
    ROLE_HASH, SUSPENDING_PARENT,
};
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::{Cluster, Scenario, job, local_queue};

use super::{OUTAGE, controlled_by, dry_run, ensure_refused, queue_label, try_create, try_patch};

fn pod(name: &str, mut metadata: Value) -> Value {
    metadata["name"] = json!(name);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [
        {"name": "main", "image": "busybox", "resources": {"requests": {"cpu": "1"}}},
    ]}})
}

fn is_gated(pod: &Value) -> bool {
    pod["spec"]["schedulingGates"] == json!([{"name": ADMISSION_GATE}])
}

async fn try_resize(cluster: &Cluster, pod: &str, cpu: &str) -> Result<(Value, String)> {
    let patch =
        json!([{"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": cpu}]);
    let patch = format!("--patch={patch}");
    dry_run(cluster, &["patch", "pod", pod, "--subresource=resize", "--type=json", &patch], "")
        .await
}

#[test]
fn a_queued_pod_is_gated_and_guarded_and_no_other_needs_the_operator() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        let member = json!({
            "labels": {QUEUE_NAME: "q", POD_GROUP_NAME: "g"},
            "annotations": {POD_GROUP_TOTAL_COUNT: "2"},
        });
        let (member, _) = try_create(cluster, pod("p", member)).await?;
        assert!(is_gated(&member));
        assert_eq!(member["metadata"]["annotations"][ROLE_HASH], "4b0469f7");
        assert_eq!(member["metadata"]["finalizers"], json!([MANAGED]));

        let mut bound = pod("p", queue_label("q"));
        bound["spec"]["nodeName"] = json!("a");
        for (manifest, fragment) in [
            (bound, "cannot wait for admission"),
            (pod("p", json!({"labels": {MANAGED: "true"}})), "this is not one"),
            (pod("p", json!({"annotations": {SUSPENDING_PARENT: "deployment"}})), "forged"),
        ] {
            ensure_refused(try_create(cluster, manifest).await, fragment)?;
        }

        cluster.create(pod("held", queue_label("missing"))).await?;
        cluster
            .create(pod("free", json!({})))
            .await?
            .wait_for_field("/status/phase", "Running")
            .await?;
        let mut elastic = pod("elastic", json!({}));
        elastic["spec"]["schedulingGates"] = json!([{"name": ELASTIC_JOB}]);
        cluster.create(elastic).await?;
        let lift = json!({"spec": {"schedulingGates": null}});
        let relabel = json!({"metadata": queue_label("other")});
        for (name, patch, fragment) in [
            ("pod/held", &lift, "by hand"),
            ("pod/elastic", &lift, "by hand"),
            ("pod/held", &json!({"metadata": {"labels": {MANAGED: null}}}), "immutable"),
            ("pod/free", &relabel, "only a new pod"),
        ] {
            ensure_refused(try_patch(cluster, name, patch.clone()).await, fragment)?;
        }
        try_patch(cluster, "pod/held", relabel).await?;

        cluster.kill_operator().await;
        ensure_refused(try_create(cluster, pod("p", queue_label("q"))).await, OUTAGE)?;
        ensure_refused(try_patch(cluster, "pod/held", lift).await, OUTAGE)?;
        assert!(!is_gated(&try_create(cluster, pod("p", json!({}))).await?.0));
        let tidy = json!({"metadata": {"finalizers": null, "labels": {"team": "a"}}});
        for name in ["held", "free"] {
            try_patch(cluster, &format!("pod/{name}"), tidy.clone()).await?;
            try_resize(cluster, name, "2").await?;
        }
        Ok(())
    })
}

#[test]
fn a_managed_jobs_pods_are_left_alone_but_cannot_grow() -> Result<()> {
    Scenario::default().config(OperatorConfig::EVERY_KIND).run(async |cluster| {
        cluster.create_queue("q", "4").await?;
        let default = cluster.create(local_queue("default", "q")).await?;
        default.wait_for_condition("Active", "True").await?;
        let (defaulted, _) = try_create(cluster, pod("p", json!({}))).await?;
        assert!(is_gated(&defaulted));
        assert_eq!(defaulted["metadata"]["labels"][QUEUE_NAME], "default");

        let running = cluster
            .create(job("j", "q").cpu("1").spec(json!({"parallelism": 1, "completions": 2})))
            .await?;
        let first = running.wait_for_running_pods(1).await?.remove(0);
        first.wait_for_field("/status/phase", "Running").await?;
        ensure_refused(try_resize(cluster, first.name(), "2").await, "cannot grow")?;
        try_resize(cluster, first.name(), "500m").await?;

        let uid = running.field("/metadata/uid").await?;
        for (name, uid, gated) in
            [("j", &uid, false), ("j", &json!("1"), true), ("a b", &uid, true)]
        {
            let mut metadata = controlled_by("batch/v1", "Job")["metadata"].take();
            metadata["ownerReferences"][0]["name"] = json!(name);
            metadata["ownerReferences"][0]["uid"] = uid.clone();
            let (created, _) = try_create(cluster, pod("p", metadata)).await?;
            assert_eq!(is_gated(&created), gated, "{name} {uid}");
        }

        cluster.kill_operator().await;
        first.succeed().await?;
        running.wait_for_field("/status/succeeded", 1).await?;
        running.wait_for_running_pods(1).await?;
        Ok(())
    })
}
