//! Steps that several of these tests take.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};
use sluice_e2e::harness::{Cluster, Manifest, Object, job};
use sluice_e2e::workspace_path;

pub(super) const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";

/// A folder of `config/samples`.
pub(super) struct Sample(pub(super) &'static str);

impl Sample {
    pub(super) async fn apply(&self, cluster: &Cluster, file: &str) -> Result<()> {
        let args = ["apply", "-f", &self.path(file)];
        cluster.kubectl().run(&args).await.map(drop)
    }

    fn path(&self, file: &str) -> String {
        let path = workspace_path(&format!("config/samples/{}/{file}", self.0));
        path.to_string_lossy().into_owned()
    }
}

pub(super) fn priority_class(name: &str, value: i32) -> Value {
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "WorkloadPriorityClass",
        "metadata": {"name": name},
        "value": value,
    })
}

/// Creates the classes `low` (1), `medium` (5) and `high` (10).
pub(super) async fn create_priority_classes(cluster: &Cluster) -> Result<()> {
    for (name, value) in [("low", 1), ("medium", 5), ("high", 10)] {
        cluster.create(priority_class(name, value)).await?;
    }
    Ok(())
}

pub(super) fn ranked_job(name: &str, queue: &str, cpu: &str, class: &str) -> Manifest<Job> {
    job(name, queue).cpu(cpu).label(PRIORITY_CLASS, class)
}

/// Waits until the Job of that name runs so many pods.
pub(super) async fn running(cluster: &Cluster, name: &str, pods: usize) -> Result<Object> {
    let job = cluster.object::<Job>(name).await?;
    job.wait_for_running_pods(pods).await?;
    Ok(job)
}

/// Waits for a condition with this status and reason.
pub(super) async fn wait_for_reason(
    object: &Object,
    name: &str,
    status: &str,
    reason: &str,
) -> Result<Condition> {
    let find = |object: &Value| {
        let conditions = object["status"]["conditions"].as_array()?;
        let wanted =
            |it: &&Value| it["type"] == name && it["status"] == status && it["reason"] == reason;
        conditions.iter().find(wanted).cloned()
    };
    let what = format!("be {name}={status} because of {reason}");
    let object = object.wait_until(&what, |it| find(it).is_some()).await?;
    Ok(serde_json::from_value(find(&object).context(what)?)?)
}

/// Waits until the Job is evicted for `reason`, has stopped and holds no quota. Returns `Evicted`.
pub(super) async fn wait_until_evicted(job: &Object, reason: &str) -> Result<Condition> {
    let workload = job.workload().await?;
    let evicted = wait_for_reason(&workload, "Evicted", "True", reason).await?;
    workload.wait_for_field("/status/admission", Value::Null).await?;
    ensure!(job.field("/spec/suspend").await? == true, "{job} runs");
    job.wait_for_running_pods(0).await?;
    Ok(evicted)
}

/// Like [`wait_until_evicted`], for a preemption with this reason. Returns its message.
pub(super) async fn wait_until_preempted(job: &Object, reason: &str) -> Result<String> {
    wait_until_evicted(job, "Preempted").await?;
    let workload = job.workload().await?;
    let preempted = wait_for_reason(&workload, "Preempted", "True", reason).await?;
    Ok(preempted.message)
}

/// How often the Job's Workload has been evicted, for any reason.
pub(super) async fn evictions(job: &Object) -> Result<u64> {
    let workload = job.workload().await?;
    let stats = workload.field("/status/schedulingStats/evictions").await?;
    let counts = stats.as_array().into_iter().flatten();
    Ok(counts.filter_map(|it| it["count"].as_u64()).sum())
}

/// A field of what the Job's pod set was assigned.
pub(super) async fn assigned(job: &Object, field: &str) -> Result<Value> {
    let pointer = format!("/status/admission/podSetAssignments/0/{field}");
    job.workload().await?.field(&pointer).await
}

pub(super) async fn set_active(job: &Object, active: bool) -> Result<()> {
    let patch = json!({"spec": {"active": active}});
    job.workload().await?.patch(patch).await
}
