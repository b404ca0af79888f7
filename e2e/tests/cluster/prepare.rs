//! The prepare step: who gets which, what it is charged, and what is kept from the rest of the pod.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use sluice_crds::{Workload, keys};
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;

const IMAGE: &str = "/spec/initContainers/0/image";

fn every_kind() -> Scenario {
    Scenario::default().config(OperatorConfig::EVERY_KIND)
}

/// Gives a ClusterQueue a step that requests 2 CPUs, or changes that step's image.
pub(crate) async fn set_step(cluster: &Cluster, queue: &str, image: &str) -> Result<()> {
    let policy = json!({
        "apiVersion": "sluice.dev/v1alpha1",
        "kind": "QueuePolicy",
        "metadata": {"name": queue},
        "spec": {"prepare": {
            "initContainers": [{
                "name": "fetch",
                "image": image,
                "resources": {"requests": {"cpu": 2}},
                "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
                "volumeMounts": [{"name": "key", "mountPath": "/key", "readOnly": true}],
            }],
            "volumes": [{"name": "key", "secret": {"secretName": "store"}}],
            "sharedPath": "/deps",
        }},
    });
    cluster.kubectl().apply(&policy.to_string()).await.map(drop)
}

pub(crate) async fn assert_images(pods: &[Object], image: impl Into<Value>) -> Result<()> {
    let image = image.into();
    for pod in pods {
        assert_eq!(pod.field(IMAGE).await?, image, "{pod}");
    }
    Ok(())
}

#[track_caller]
fn assert_contains(text: &str, fragment: &str) {
    assert!(text.contains(fragment), "{fragment:?} is not in {text:?}");
}

#[test]
fn every_kind_is_prepared_and_charged_and_keeps_its_step_through_an_edit() -> Result<()> {
    every_kind().run(async |cluster| {
        let queue = cluster.create_queue("team", "16").await?;
        set_step(cluster, "team", "first").await?;
        let recording = cluster.record().await?;
        let member = |name| pod(name, "team").cpu("1").group("group", 2);
        let batch = job("batch", "team").cpu("1").spec(json!({"backoffLimit": 5}));
        let batch = cluster.create(batch).await?;
        let elastic = job("elastic", "team").cpu("1").annotation(keys::ELASTIC_JOB, "true");
        let elastic = cluster.create(elastic.spec(json!({"completions": 9}))).await?;
        let set = cluster.create(stateful_set("db", "team").cpu("1")).await?;
        let web = cluster.create(deployment("web", "team").cpu("1")).await?;
        for manifest in [pod("plain", "team").cpu("1"), member("member-0"), member("member-1")] {
            cluster.create(manifest).await?;
        }
        for pod in cluster.pods("").wait_for([Running; 7]).await? {
            let spec = pod.field("/spec").await?;
            assert_eq!(spec["initContainers"].as_array().map(Vec::len), Some(1), "{pod}");
            assert_eq!(spec["initContainers"][0]["image"], "first");
            assert_eq!(spec["initContainers"][0]["terminationMessagePolicy"], "FallbackToLogsOnError");
            let mounts = spec["containers"][0]["volumeMounts"].to_string();
            assert!(mounts.contains("/deps") && !mounts.contains("/key"), "{pod}: {mounts}");
        }
        queue.wait_for_reserved("14").await?;
        for owner in [&batch, &elastic, &set, &web] {
            assert_eq!(owner.field("/spec/template/spec/initContainers").await?, Value::Null);
        }
        let waiting = cluster.create(job("waiting", "team").cpu("1").pods(2)).await?;
        waiting.wait_until_waiting("2 more needed").await?;
        let workload = waiting.workload().await?;

        set_step(cluster, "team", "second").await?;
        let quota = r#"[{"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": "40"}]"#;
        cluster.kubectl().run(&["patch", "clusterqueue", "team", "--type=json", "-p", quota]).await?;
        assert_images(&waiting.wait_for_running_pods(2).await?, "first").await?;
        assert_eq!(workload.field("/metadata/generation").await?, 1);
        // The third slice outlives the first, which the Job's template names.
        for count in 2..=4 {
            elastic.patch(json!({"spec": {"parallelism": count}})).await?;
            assert_images(&elastic.wait_for_running_pods(count).await?, "first").await?;
        }
        set.patch(json!({"spec": {"replicas": 2}})).await?;
        assert_images(&set.wait_for_running_pods(2).await?, "first").await?;
        cluster.object::<Pod>("member-0").await?.fail().await?;
        let replacement = cluster.create(member("member-2")).await?;
        replacement.wait_for_field("/status/phase", "Running").await?;
        assert_images(&[replacement], "first").await?;

        let later = cluster.create(job("later", "team").cpu("1")).await?;
        assert_images(&later.wait_for_running_pods(1).await?, "second").await?;
        assert_eq!(recording.created("batch").await?.len(), 1);
        assert_eq!(recording.created("db").await?, ["db-0", "db-1"]);
        recording.ensure_always_covered().await
    })
}

#[test]
fn a_user_can_neither_reach_the_steps_volumes_nor_alter_or_skip_it() -> Result<()> {
    every_kind().run(async |cluster| {
        cluster.create_queue("team", "20").await?;
        set_step(cluster, "team", "first").await?;
        let limits = json!([{"type": "Container", "default": {"ephemeral-storage": "0"}}]);
        let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "a"}, "spec": {"limits": limits}});
        cluster.create(range).await?;
        let alice = cluster.user("alice").await?;
        let kubectl = alice.kubectl();
        let mounts = json!([{"name": "key", "mountPath": "/key"}]);
        let alias = json!({"volumes": [{"name": "mine", "secret": {"secretName": "store"}}]});
        for (spec, fragment) in [
            (json!({"containers": [{"name": "main", "image": "a", "volumeMounts": mounts}]}), "only for"),
            (alias.clone(), r#"Secret "store""#),
            (json!({"initContainers": [{"name": "fetch", "image": "mine"}]}), "cannot be supplied"),
        ] {
            let refusal = kubectl.apply_refused(&pod("nosy", "team").pod_spec(spec).text()).await?;
            assert_contains(&refusal, fragment);
        }
        let nosy = alice.create(job("nosy", "team").pod_spec(alias)).await?;
        assert_contains(&nosy.wait_for_event("ErrWorkloadCompose").await?, r#"Secret "store""#);
        assert!(nosy.workloads().await?.is_empty());

        let own = alice.create(pod("own", "team").cpu("1")).await?;
        own.wait_for_field("/status/phase", "Running").await?;
        let copy = format!("{}={{}}", keys::PREPARE);
        let its_workload = own.workload().await?;
        let debugger = json!({"name": "debug", "image": "a", "volumeMounts": mounts});
        let debug = json!({"spec": {"ephemeralContainers": [debugger]}}).to_string();
        let resize = json!({"name": "fetch", "resources": {"requests": {"cpu": "1"}}});
        let resize = json!({"spec": {"initContainers": [resize]}}).to_string();
        for (command, fragment) in [
            (vec!["set", "image", "pod/own", "fetch=mine"], "cannot be changed"),
            (vec!["patch", "pod/own", "--subresource=ephemeralcontainers", "-p", &debug], "only for"),
            (vec!["patch", "pod/own", "--subresource=resize", "-p", &resize], "are immutable"),
            (vec!["debug", "own", "--image=a", "--target=fetch"], "process namespace"),
            (vec!["annotate", "--overwrite", "pod/own", &copy], "immutable"),
            (vec!["annotate", "--overwrite", "workload", its_workload.name(), &copy], "immutable"),
        ] {
            assert_contains(&kubectl.run_refused(&command).await?, fragment);
        }
        kubectl.run(&["set", "image", "pod/own", "main=next"]).await?;
        kubectl.run(&["debug", "own", "--image=a", "--target=main"]).await?;

        let mut exported: Value =
            serde_json::from_str(&kubectl.run(&["get", "pod/own", "--output=json"]).await?)?;
        exported["metadata"]["name"] = json!("again");
        for field in ["/spec/nodeName", "/spec/ephemeralContainers", "/metadata/resourceVersion"] {
            exported.pointer_mut(field).map(Value::take);
        }
        let mut altered = exported.clone();
        altered["spec"]["initContainers"][0]["command"] = json!(["cp", "-r", "/key", "/deps"]);
        assert_contains(&kubectl.apply_refused(&altered.to_string()).await?, "or altered");
        let again = alice.create(exported).await?;
        again.wait_for_field("/status/phase", "Running").await?;
        assert_eq!(again.field("/spec/initContainers").await?, own.field("/spec/initContainers").await?);

        let forged = workload("forged", "team").annotation(keys::PREPARE, r#"{"clusterQueue":"team"}"#);
        assert_contains(&kubectl.apply_refused(&forged.text()).await?, "set by Sluice");
        let prebuilt = |name| job(name, "team").cpu("1").label(keys::PREBUILT_WORKLOAD, name);
        let bare = alice.create(workload("bare", "team").cpu("1")).await?;
        alice.create(prebuilt("bare")).await?;
        bare.wait_for_message("Finished", "True", "prepare step").await?;
        let mut whole = Value::from(workload("whole", "team").cpu("1"));
        whole["spec"]["podSets"][0]["template"]["spec"]["initContainers"] =
            json!([{"name": "fetch", "image": "first", "resources": {"requests": {"cpu": "2"}}}]);
        alice.create(whole).await?;
        let user = alice.create(prebuilt("whole")).await?;
        assert_images(&user.wait_for_running_pods(1).await?, "first").await?;
        assert!(cluster.object::<Workload>("whole").await?.is("Admitted").await?);
        Ok(())
    })
}
