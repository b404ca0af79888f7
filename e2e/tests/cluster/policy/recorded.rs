//! A few of the scenarios in `testdata/oracle`, through the API server. The engine's tests replay all.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::Workload;
use sluice_e2e::harness::{Cluster, Object, Scenario, flavor, local_queue, workload};
use sluice_e2e::{eventually, workspace_path};

/// How many scenarios are taken from each file, at even distances.
const SAMPLES: usize = 3;

#[derive(Deserialize)]
struct Recording {
    objects: Vec<Value>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    finish: Vec<String>,
    submit: String,
    queue: String,
    priority: i32,
    pod_sets: Vec<Value>,
    expect: Decision,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Decision {
    Admit(Value),
    Preempt(BTreeMap<String, String>),
    Wait(serde::de::IgnoredAny),
}

#[test]
fn classic_decisions_are_those_recorded_from_kueue() -> Result<()> {
    replay_sample("classic.jsonl", "")
}

#[test]
fn fair_sharing_decisions_are_those_recorded_from_kueue() -> Result<()> {
    let config =
        "fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}";
    replay_sample("fair.jsonl", config)
}

/// The scenarios share only their flavors, so they are played side by side.
fn replay_sample(file: &str, config: &str) -> Result<()> {
    let text = fs::read_to_string(workspace_path("testdata/oracle").join(file))?;
    let distance = text.lines().count().div_ceil(SAMPLES);
    let lines = text.lines().skip(distance / 2).step_by(distance);
    let recordings: Vec<Recording> = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert_eq!(recordings.len(), SAMPLES);
    Scenario::default().config(config).run(async |cluster| {
        create_flavors(cluster).await?;
        let replays = recordings.iter().map(|it| Replay::prepare(cluster, it));
        let replays = try_join_all(replays).await?;
        // A Cohort need not show that it has been seen, but a new operator begins with a full list.
        cluster.restart_operator().await?;
        try_join_all(replays.iter().map(Replay::play)).await.map(drop)
    })
}

async fn create_flavors(cluster: &Cluster) -> Result<()> {
    let pool = |name| flavor(name).node_label("pool", name);
    let taint = json!({"key": "spot", "value": "true", "effect": "NoSchedule"});
    let spot = pool("spot").spec(json!({"nodeTaints": [taint]}));
    for flavor in [pool("reserved"), pool("on-demand"), spot, flavor("gpu-a"), flavor("gpu-b")] {
        cluster.create(flavor).await?;
    }
    Ok(())
}

struct Replay<'a> {
    cluster: &'a Cluster,
    namespace: String,
    steps: &'a [Step],
}

impl<'a> Replay<'a> {
    async fn prepare(cluster: &'a Cluster, recording: &'a Recording) -> Result<Self> {
        let namespace = cluster.new_namespace().await?;
        for mut object in recording.objects.iter().cloned() {
            object["apiVersion"] = json!("kueue.x-k8s.io/v1beta2");
            let is_queue = object["kind"] == "ClusterQueue";
            let created = cluster.create(object).await?;
            if is_queue {
                let name = created.name();
                cluster.create(local_queue(name, name).namespace(&namespace)).await?;
            }
        }
        Ok(Self { cluster, namespace, steps: &recording.steps })
    }

    async fn play(&self) -> Result<()> {
        for step in self.steps {
            let context = || format!("{} in {} is decided otherwise", step.submit, step.queue);
            self.take(step).await.with_context(context)?;
        }
        Ok(())
    }

    async fn take(&self, step: &Step) -> Result<()> {
        self.delete(&step.finish).await?;
        let pod_sets: Vec<_> = step.pod_sets.iter().map(pod_set).collect();
        let manifest = workload(&step.submit, &step.queue)
            .namespace(&self.namespace)
            .priority(step.priority)
            .spec(json!({"podSets": pod_sets}));
        let submitted = self.cluster.create(manifest).await?;
        let is_judged = |it: &Workload| condition(it, "QuotaReserved").is_some();
        let judged = submitted.wait_until("be judged", is_judged).await?;
        let verdict = condition(&judged, "QuotaReserved").context("it has no verdict")?;

        let no_victims = BTreeMap::new();
        let (admission, victims) = match &step.expect {
            Decision::Admit(admission) => (admission, &no_victims),
            Decision::Preempt(victims) => (&Value::Null, victims),
            Decision::Wait(_) => (&Value::Null, &no_victims),
        };
        let assigned = assignments(&submitted).await?;
        ensure!(assigned == *admission, "it got {assigned}, not {admission}: {}", verdict.message);
        eventually(&format!("the victims to be {victims:?}"), async || {
            let preempted = self.preempted().await?;
            ensure!(preempted == *victims, "they are {preempted:?}");
            Ok(())
        })
        .await?;

        if admission.is_null() {
            self.delete([&step.submit].into_iter().chain(victims.keys())).await
        } else {
            // Stored times are whole seconds, and no two recorded reservations share one.
            let reserved = verdict.last_transition_time.0.as_second();
            eventually("the next second", async || {
                ensure!(Timestamp::now().as_second() > reserved);
                Ok(())
            })
            .await
        }
    }

    async fn delete(&self, names: impl IntoIterator<Item = &String>) -> Result<()> {
        for name in names {
            let workload = self.cluster.object_in::<Workload>(&self.namespace, name).await?;
            workload.delete().await?;
            workload.wait_until_gone().await?;
        }
        Ok(())
    }

    /// The preempted Workloads, each with its reason.
    async fn preempted(&self) -> Result<BTreeMap<String, String>> {
        let api = Api::<Workload>::namespaced(self.cluster.client(), &self.namespace);
        let workloads = api.list(&ListParams::default()).await?;
        let reason =
            |it: &Workload| Some((it.name_any(), condition(it, "Preempted")?.reason.clone()));
        Ok(workloads.iter().filter_map(reason).collect())
    }
}

fn condition<'a>(workload: &'a Workload, name: &str) -> Option<&'a Condition> {
    let conditions = &workload.status.as_ref()?.conditions;
    conditions.iter().find(|it| it.type_ == name)
}

fn pod_set(recorded: &Value) -> Value {
    let container = json!({"name": "main", "image": "busybox", "resources": {"requests": recorded["requests"]}});
    let mut pod_set = json!({});
    // Merging leaves out the fields that were not recorded.
    let fields = json!({
        "name": recorded["name"],
        "count": recorded["count"],
        "minCount": recorded["minCount"],
        "template": {"spec": {
            "containers": [container],
            "nodeSelector": recorded["nodeSelector"],
            "tolerations": recorded["tolerations"],
        }},
    });
    json_patch::merge(&mut pod_set, &fields);
    pod_set
}

/// The Workload's admission in the recordings' form, or null.
async fn assignments(workload: &Object) -> Result<Value> {
    let stored = workload.field("/status/admission/podSetAssignments").await?;
    let mut recorded = Value::Null;
    for it in stored.as_array().into_iter().flatten() {
        let name = it["name"].as_str().context("a pod set has no name")?;
        recorded[name] = json!({"count": it["count"], "flavors": it["flavors"]});
    }
    Ok(recorded)
}
