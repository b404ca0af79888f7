//! Steps that several of these tests take.

use std::fs;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::tests::harness::*;

/// A folder of `config/samples`.
pub(super) struct Sample(pub(super) &'static str);

impl Sample {
    /// A scenario whose operator has the sample's configuration file.
    pub(super) fn configured(&self) -> Scenario {
        let path = workspace_path(&format!("config/samples/{}/configuration.yaml", self.0));
        Scenario::default().config(&fs::read_to_string(path).unwrap())
    }

    pub(super) fn apply(&self, cluster: &Cluster, file: &str) {
        cluster.apply_sample(&format!("{}/{file}", self.0));
    }
}

/// Creates the classes `low` (1), `medium` (5) and `high` (10).
pub(super) fn create_priority_classes(cluster: &Cluster) {
    for (name, value) in [("low", 1), ("medium", 5), ("high", 10)] {
        cluster.create(priority_class(name, value));
    }
}

pub(super) fn ranked_job(name: &str, queue: &str, cpu: &str, class: &str) -> Manifest {
    job(name, queue).cpu(cpu).label(keys::PRIORITY_CLASS, class)
}

/// Creates a Job of one pod, and waits until that runs.
#[track_caller]
pub(super) fn run(cluster: &Cluster, job: Manifest) -> Object {
    let job = cluster.create(job);
    job.wait_for_running_pods(1);
    job
}

/// Waits until the Job of that name runs so many pods.
#[track_caller]
pub(super) fn running(cluster: &Cluster, name: &str, pods: usize) -> Object {
    let job = cluster.object::<Job>(name);
    job.wait_for_running_pods(pods);
    job
}

/// Waits until the Job of that name waits because of `cause`.
#[track_caller]
pub(super) fn waiting(cluster: &Cluster, name: &str, cause: &str) -> Object {
    let job = cluster.object::<Job>(name);
    job.wait_until_waiting(cause);
    job
}

/// Waits until the Job is evicted for `reason`, has stopped and holds no quota. Returns `Evicted`.
#[track_caller]
pub(super) fn wait_until_evicted(job: &Object, reason: &str) -> Condition {
    let workload = job.workload();
    let evicted = workload.wait_for_reason("Evicted", "True", reason);
    workload.wait_for_field("/status/admission", Value::Null);
    assert!(job.field("/spec/suspend") == true, "{job} runs");
    job.wait_for_running_pods(0);
    evicted
}

/// Like [`wait_until_evicted`], for a preemption with this reason. Returns its message.
#[track_caller]
pub(super) fn wait_until_preempted(job: &Object, reason: &str) -> String {
    wait_until_evicted(job, "Preempted");
    let workload = job.workload();
    let preempted = workload.wait_for_reason("Preempted", "True", reason);
    preempted.message
}

/// How often the Job's Workload has been evicted, for any reason.
pub(super) fn evictions(job: &Object) -> u64 {
    let workload = job.workload();
    let stats = workload.field("/status/schedulingStats/evictions");
    let counts = stats.as_array().into_iter().flatten();
    counts.filter_map(|it| it["count"].as_u64()).sum()
}

/// A field of what the Job's pod set was assigned.
pub(super) fn assigned(job: &Object, field: &str) -> Value {
    let pointer = format!("/status/admission/podSetAssignments/0/{field}");
    job.workload().field(&pointer)
}

pub(super) fn set_active(job: &Object, active: bool) {
    let patch = json!({"spec": {"active": active}});
    job.workload().patch(patch)
}
