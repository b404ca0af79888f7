//! No queued Job is started without an admitted Workload that covers what it asks for.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::amount::{Amount, amount, requests};
use super::snapshot::{
    Snapshot, has_ended, holds_quota, is, is_deleting, made_for, name, namespace, owns, pod_counts,
};
use crate::OperatorConfig;

pub(super) fn check(snapshot: &Snapshot, config: &OperatorConfig) -> Result<()> {
    for job in &snapshot.jobs {
        let queued = job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"].is_string()
            || config.settings["manageJobsWithoutQueueName"] == true;
        let managed = snapshot.namespace_of(job).is_some_and(|it| config.manages("batch/job", it));
        if queued && managed && !is_deleting(job) && made_for(job).is_none() {
            check_job(job, snapshot, config).with_context(|| {
                format!("Job {}/{} runs beyond its reservation", namespace(job), name(job))
            })?;
        }
    }
    Ok(())
}

fn check_job(job: &Value, snapshot: &Snapshot, config: &OperatorConfig) -> Result<()> {
    if job["spec"]["suspend"] == true || has_ended(job) {
        return Ok(());
    }

    let admitted = |it: &&Value| owns(job, it) && holds_quota(it) && is(it, "Admitted");
    let workload = snapshot.workloads.iter().find(admitted).context("no admitted Workload")?;
    let assignment = &workload["status"]["admission"]["podSetAssignments"][0];
    let (assigned, _) = pod_counts(workload, assignment);

    // An elastic Job may ask for more, since its surplus pods are gated.
    if job["metadata"]["annotations"]["kueue.x-k8s.io/elastic-job"] != "true" {
        let parallelism = job["spec"]["parallelism"].as_i64().unwrap_or(1);
        let completions = job["spec"]["completions"].as_i64().unwrap_or(parallelism);
        let succeeded = job["status"]["succeeded"].as_i64().unwrap_or(0);
        let wanted = parallelism.min(completions - succeeded);
        ensure!(
            Amount::from(wanted) <= assigned,
            "it wants {wanted} pods, and {assigned} are admitted"
        );
    }

    // These settings exclude and rename resources.
    if !config.settings["resources"].is_null() {
        return Ok(());
    }
    for (resource, request) in requests(&job["spec"]["template"]["spec"]) {
        let requested = request * assigned;
        let reserved = amount(&resource, &assignment["resourceUsage"][&resource]).unwrap_or(0);
        ensure!(
            requested <= reserved,
            "it requests {requested}m of {resource}, and holds {reserved}m"
        );
    }
    Ok(())
}
