use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys::{QUEUE_NAME, SUSPENDING_PARENT};
use sluice_e2e::harness::{Scenario, local_queue};

use super::{OUTAGE, dry_run, ensure_refused, queue_label, try_create, try_patch};

const KINDS: [&str; 2] = ["Deployment", "StatefulSet"];
const CONFIG: &str = "integrations: {frameworks: [batch/job, deployment, statefulset]}";

fn manifest(kind: &str, name: &str, replicas: i32, mut metadata: Value) -> Value {
    metadata["name"] = json!(name);
    let labels = json!({"app": name, "kind": kind});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "main", "image": "busybox"}]},
        },
    }})
}

fn parent(object: &Value) -> &Value {
    &object["spec"]["template"]["metadata"]["annotations"][SUSPENDING_PARENT]
}

#[test]
fn templates_are_marked_for_good_and_what_ran_before_is_left_alone() -> Result<()> {
    Scenario::default().config(CONFIG).run(async |cluster| {
        for kind in KINDS {
            let free = cluster.create(manifest(kind, "free", 1, json!({}))).await?;
            free.wait_for_field("/status/readyReplicas", 1).await?;
        }
        cluster.create_queue("q", "1").await?;
        let default = cluster.create(local_queue("default", "q")).await?;
        default.wait_for_condition("Active", "True").await?;
        let relabel = json!({"metadata": queue_label("other")});
        let reshape = json!({"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}});

        for kind in KINDS {
            let original = manifest(kind, "held", 0, json!({}));
            cluster.kubectl().apply(&original.to_string()).await?;
            for verb in ["apply", "replace"] {
                let (kept, _) = dry_run(cluster, &[verb, "-f", "-"], &original.to_string()).await?;
                assert_eq!(kept["metadata"]["labels"][QUEUE_NAME], "default");
                assert_eq!(*parent(&kept), kind.to_lowercase());
            }
            try_patch(cluster, &format!("{kind}/held"), relabel.clone()).await?;
            let moved = try_patch(cluster, &format!("{kind}/free"), relabel.clone()).await;
            ensure_refused(moved, "scale it to 0")?;
        }
        ensure_refused(try_patch(cluster, "statefulset/held", reshape.clone()).await, "immutable")?;

        cluster.kill_operator().await;
        for kind in KINDS {
            let labelled = manifest(kind, "new", 1, queue_label("q"));
            ensure_refused(try_create(cluster, labelled).await, OUTAGE)?;
            let mut elsewhere = manifest(kind, "new", 1, json!({}));
            elsewhere["metadata"]["namespace"] = json!("default");
            try_create(cluster, elsewhere).await?;
            let (free, _) = try_patch(cluster, &format!("{kind}/free"), reshape.clone()).await?;
            assert_eq!(*parent(&free), Value::Null);
            let unguarded =
                json!({"metadata": {"finalizers": ["example.com/x"]}, "spec": {"replicas": 3}});
            try_patch(cluster, &format!("{kind}/held"), unguarded).await?;
        }
        Ok(())
    })
}
