//! Replacing the last release of Sluice while its work runs, waits and stops.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::Job;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::ClusterQueue;
use sluice_e2e::OperatorConfig;
use sluice_e2e::harness::PodState::*;
use sluice_e2e::harness::*;
use sluice_e2e::nodes::STOP_AFTER;

const NAMESPACE: &str = "released";
const RECORDING: &str = include_str!("../../../../testdata/upgrade/objects.jsonl");

/// The saved objects, with their times moved so that the last was created just now.
fn saved() -> Result<Vec<DynamicObject>> {
    let mut objects: Vec<Value> =
        RECORDING.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let created = objects.iter().filter_map(|it| time(&it["metadata"]["creationTimestamp"]));
    let age = Timestamp::now().as_second() - created.max().context("none has a time")?.as_second();
    objects.iter_mut().for_each(|it| shift(it, SignedDuration::from_secs(age)));
    Ok(objects.into_iter().map(serde_json::from_value).collect::<Result<_, _>>()?)
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn shift(value: &mut Value, by: SignedDuration) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| shift(it, by)),
        Value::Object(fields) => fields.values_mut().for_each(|it| shift(it, by)),
        _ => *value = time(value).map_or(value.take(), |time| json!(time + by)),
    }
}

/// Some fields of each object of a kind, by its name.
async fn census(
    cluster: &Cluster,
    kind: &str,
    fields: &[&str],
) -> Result<BTreeMap<String, String>> {
    let columns = format!("custom-columns=:.metadata.name,:.metadata.uid,:{}", fields.join(",:"));
    let args = ["get", kind, "-n", NAMESPACE, "--no-headers", "-o", &columns];
    let table = cluster.kubectl().run(&args).await?;
    let row = |line: &str| {
        let mut words = line.split_whitespace();
        Some((words.next()?.to_owned(), Vec::from_iter(words).join(" ")))
    };
    Ok(table.lines().filter_map(row).collect())
}

async fn pods(cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    census(cluster, "pods", &[".status.phase", ".metadata.deletionTimestamp"]).await
}

/// Those of work that is not being stopped.
async fn workloads(cluster: &Cluster) -> Result<BTreeMap<String, String>> {
    let fields = [
        ".spec.podSets[*].count",
        ".status.admission",
        ".status.schedulingStats",
        ".status.conditions[?(@.type==\"Admitted\")].lastTransitionTime",
        ".status.conditions[?(@.type==\"Finished\")].reason",
    ];
    let mut all = census(cluster, "workloads", &fields).await?;
    all.retain(|name, _| {
        !["drained-", "preempted-", "inactive-"].iter().any(|it| name.contains(it))
    });
    Ok(all)
}

#[test]
fn work_that_the_last_release_left_goes_on_with_no_pod_restarted() -> Result<()> {
    let scenario = Scenario::default().config(OperatorConfig::EVERY_KIND).flag("--spark");
    scenario.operator_stopped().run(async |cluster| {
        let kubectl = async |line: &str| {
            let args: Vec<_> = line.split(' ').chain(["-n", NAMESPACE]).collect();
            cluster.kubectl().run(&args).await
        };
        let named = |prefix| cluster.pods_in(NAMESPACE, prefix);
        cluster.restore(&saved()?).await?;
        let before = (pods(cluster).await?, workloads(cluster).await?);
        let mut running = before.0.clone();
        running.retain(|_, pod| pod.ends_with("Running <none>"));
        assert_eq!(running.len(), 16, "{before:#?}");

        cluster.start_operator().await?;
        // The old operator was killed in the middle of stopping this Job.
        let halted = cluster.object_in::<Job>(NAMESPACE, "inactive-halted").await?;
        halted.wait_for_field("/spec/template/spec/nodeSelector", Value::Null).await?;
        cluster.wait_for_rest().await?;
        assert_eq!((pods(cluster).await?, workloads(cluster).await?), before);

        // The stops that were under way end, and the preemptor gets what was held for it.
        kubectl(&format!("annotate pods --all {STOP_AFTER}-")).await?;
        named("preemptor-").wait_for([Running; 3]).await?;
        named("inactive-").wait_for([Gated]).await?;
        named("drained-").wait_for([Gated; 2]).await?;

        // With room, all that waited starts or grows. Stopped Pods and drivers are gone for good.
        for name in ["waiting", "growing", "drained", "preempted"] {
            let queue = cluster.object::<ClusterQueue>(name).await?;
            let mut groups = queue.field("/spec/resourceGroups").await?;
            groups[0]["flavors"][0]["resources"][0]["nominalQuota"] = json!(30);
            queue.patch(json!({"spec": {"resourceGroups": groups, "stopPolicy": "None"}})).await?;
        }
        for name in census(cluster, "workloads", &[".spec.active"]).await?.keys() {
            if name.contains("inactive-") {
                kubectl(&format!(
                    r#"patch workload {name} --type=merge -p {{"spec":{{"active":true}}}}"#
                ))
                .await?;
            }
        }
        named("waiting-").wait_for([Running; 9]).await?;
        named("growing-").wait_for([Running; 7]).await?;
        named("drained-").wait_for([Running; 5]).await?;
        named("preempted-set").wait_for([Running]).await?;
        named("inactive-").wait_for([Running; 4]).await?;
        let now = pods(cluster).await?;
        for (name, pod) in &running {
            assert_eq!(now.get(name), Some(pod), "{name}");
        }

        // The stored submitters still count against their limits, and the prepare step still applies.
        named("limited-").wait_for([]).await?;
        cluster.object_in::<Job>(NAMESPACE, "running-intern").await?.succeed().await?;
        kubectl("scale statefulset running-set --replicas=3").await?;
        let [limited] = named("limited-").wait_for([Running]).await?;
        let [.., added] = named("running-set").wait_for([Running; 3]).await?;
        crate::prepare::assert_images(&[limited, added], "fetcher").await
    })
}
