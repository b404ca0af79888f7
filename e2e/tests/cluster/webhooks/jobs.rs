use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{Scenario, job, plain_job, scenario};

use super::{OUTAGE, dry_run, ensure_refused, queue_label, try_create, try_patch};

#[test]
fn a_waiting_job_cannot_be_resumed_by_hand() -> Result<()> {
    scenario(async |cluster| {
        cluster.create(job("j", "missing")).await?;
        for patch in [
            json!({"spec": {"suspend": false}}),
            json!({"spec": {"suspend": null}, "metadata": queue_label(Value::Null)}),
        ] {
            let (patched, warnings) = try_patch(cluster, "job/j", patch).await?;
            assert_eq!(patched["spec"]["suspend"], true);
            assert!(warnings.contains("suspended"), "{warnings}");
        }

        let posing = [
            "patch",
            "job/j",
            "--field-manager=sluice",
            "--patch",
            r#"{"spec":{"suspend":false}}"#,
        ];
        assert_eq!(dry_run(cluster, &posing, "").await?.0["spec"]["suspend"], true);
        Ok(())
    })
}

#[test]
fn a_kind_from_a_crd_is_judged_only_if_it_names_a_queue() -> Result<()> {
    let config = "integrations: {frameworks: [batch/job, ray.io/rayjob]}";
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "rayjobs.ray.io"},
        "spec": {
            "group": "ray.io",
            "scope": "Namespaced",
            "names": {"kind": "RayJob", "plural": "rayjobs"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {
                "openAPIV3Schema": {"type": "object"},
            }}],
        },
    });
    let ray_job = |mut metadata: Value| {
        metadata["name"] = json!("r");
        json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata})
    };
    Scenario::default().config(config).run(async |cluster| {
        cluster.kubectl().apply(&definition.to_string()).await?;
        eventually("RayJobs to be served", async || try_create(cluster, ray_job(json!({}))).await)
            .await?;
        ensure_refused(
            try_create(cluster, ray_job(queue_label("q"))).await,
            "shutdownAfterJobFinishes",
        )?;

        cluster.kill_operator().await;
        try_create(cluster, ray_job(json!({}))).await?;
        cluster.kubectl().run(&["delete", "crd", "rayjobs.ray.io"]).await?;
        Ok(())
    })
}

#[test]
fn an_outage_blocks_only_what_could_start_managed_work() -> Result<()> {
    scenario(async |cluster| {
        cluster
            .create(
                job("managed", "missing")
                    .merge(json!({"metadata": {"finalizers": ["example.com/x"]}})),
            )
            .await?;
        cluster.create(plain_job("free").spec(json!({"suspend": true}))).await?;
        cluster.kill_operator().await;

        let resume = json!({"spec": {"suspend": false}});
        ensure_refused(try_create(cluster, job("j", "q")).await, OUTAGE)?;
        ensure_refused(try_patch(cluster, "job/managed", resume.clone()).await, OUTAGE)?;
        assert_eq!(try_create(cluster, plain_job("j")).await?.0["spec"]["suspend"], false);
        assert_eq!(try_patch(cluster, "job/free", resume).await?.0["spec"]["suspend"], false);

        let tidy = r#"{"metadata":{"finalizers":null,"labels":{"team":"a"}}}"#;
        cluster.kubectl().run(&["patch", "job/managed", "--type=merge", "--patch", tidy]).await?;
        Ok(())
    })
}
