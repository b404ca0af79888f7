use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys::{ELASTIC_JOB, QUEUE_NAME};
use sluice_e2e::eventually;
use sluice_e2e::harness::{Scenario, job, local_queue, plain_job, scenario};

use super::{OUTAGE, controlled_by, dry_run, ensure_refused, queue_label, try_create, try_patch};

#[test]
fn a_labelled_job_is_suspended_and_checked_in_managed_namespaces_only() -> Result<()> {
    scenario(async |cluster| {
        let (created, warnings) = try_create(cluster, job("j", "q")).await?;
        assert_eq!((&created["spec"]["suspend"], &*warnings), (&json!(true), ""));
        ensure_refused(
            try_create(cluster, job("j", "Q")).await,
            "metadata.labels[kueue.x-k8s.io/queue-name]",
        )?;
        let (elastic, _) =
            try_create(cluster, job("j", "q").annotation(ELASTIC_JOB, "true")).await?;
        assert_eq!(
            elastic["spec"]["template"]["spec"]["schedulingGates"],
            json!([{"name": ELASTIC_JOB}])
        );

        // The API server gives a Job with no labels at all those of its template.
        let misplaced = plain_job("j")
            .label("team", "a")
            .spec(json!({"template": {"metadata": queue_label("q")}}));
        let (created, warnings) = try_create(cluster, misplaced).await?;
        assert_eq!(created["spec"]["suspend"], false);
        assert!(warnings.contains("belongs in the Job's own metadata.labels"), "{warnings}");

        let (outside, _) = try_create(cluster, job("j", "Q").namespace("kube-system")).await?;
        assert_eq!(outside["spec"]["suspend"], false);
        Ok(())
    })
}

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
fn a_running_job_is_suspended_if_it_grows_and_keeps_its_queue() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("q", "4").await?;
        let running =
            cluster.create(job("j", "q").cpu("1").spec(json!({"parallelism": 2}))).await?;
        running.wait_for_running_pods(2).await?;

        let (grown, warnings) =
            try_patch(cluster, "job/j", json!({"spec": {"parallelism": 3}})).await?;
        assert_eq!(grown["spec"]["suspend"], true);
        assert!(warnings.contains("more pods"), "{warnings}");
        let (shrunk, _) = try_patch(cluster, "job/j", json!({"spec": {"parallelism": 1}})).await?;
        assert_eq!(shrunk["spec"]["suspend"], false);
        ensure_refused(
            try_patch(cluster, "job/j", json!({"metadata": queue_label("other")})).await,
            "field is immutable",
        )
    })
}

#[test]
fn an_active_default_queue_takes_the_unlabelled_jobs_of_its_namespace() -> Result<()> {
    scenario(async |cluster| {
        cluster.create_queue("q", "1").await?;
        let default = cluster.create(local_queue("default", "q")).await?;
        default.wait_for_condition("Active", "True").await?;

        let too_big = cluster.create(plain_job("j").cpu("2")).await?.get::<Value>().await?;
        assert_eq!(too_big["metadata"]["labels"][QUEUE_NAME], "default");
        assert_eq!(too_big["spec"]["suspend"], true);
        let unlabel = json!({"metadata": queue_label(Value::Null)});
        ensure_refused(try_patch(cluster, "job/j", unlabel).await, "namespace with default queue")?;

        let (elsewhere, _) = try_create(cluster, plain_job("j").namespace("default")).await?;
        assert_eq!(elsewhere["spec"]["suspend"], false);
        Ok(())
    })
}

#[test]
fn managing_every_job_spares_those_of_an_external_framework() -> Result<()> {
    let config =
        "manageJobsWithoutQueueName: true\nintegrations: {externalFrameworks: [Run.v1.ci.example]}";
    Scenario::default().config(config).run(async |cluster| {
        for manifest in
            [plain_job("j"), plain_job("j").merge(controlled_by("other.example/v1", "Run"))]
        {
            assert_eq!(try_create(cluster, manifest).await?.0["spec"]["suspend"], true);
        }
        cluster.kill_operator().await;
        for manifest in [plain_job("j"), job("j", "q")] {
            let external = manifest.merge(controlled_by("ci.example/v1", "Run"));
            assert_eq!(try_create(cluster, external).await?.0["spec"]["suspend"], false);
        }
        Ok(())
    })
}

#[test]
fn a_kind_that_is_not_built_is_refused_only_if_it_names_a_queue() -> Result<()> {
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
            "cannot queue a RayJob",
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
