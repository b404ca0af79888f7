//! The memory that a waiting Job takes, and a waiting JobSet.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_e2e::eventually;
use sluice_e2e::harness::{StandIn, cluster_queue, job, workload};

use crate::api::{JOBS, WORKLOADS, for_each};
use crate::meters::peak_mebibytes;
use crate::report::{Figure, figure};
use crate::testbed::Testbed;

pub(crate) const CONFIG: &str = "integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset]}";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const JOB_SETS: &str = "/apis/jobset.x-k8s.io/v1alpha2/namespaces/default/jobsets";

/// The first of each kind pays for what is needed once, such as the pages of its code, so the figures are those of the second batch.
pub(crate) async fn run(testbed: &mut Testbed, count: usize) -> Result<Vec<Figure>> {
    testbed.api.create(CRDS, StandIn::JobSet.crd()).await?;
    eventually("the CRD to be served", async || testbed.api.get(JOB_SETS).await).await?;
    testbed.start_with_queues([cluster_queue("full").cpu("2").into()]).await?;
    testbed.api.create(WORKLOADS, workload("holder", "full").cpu("2")).await?;
    let (mut waiting, mut peaks) = (0, Vec::new());
    for (batch, jobs, sets) in
        [("first", count / 4, count / 4), ("job", count, 0), ("set", 0, count)]
    {
        eprintln!("  submitting {jobs} Jobs and {sets} JobSets");
        let manifest = |n| job(&format!("{batch}-{n}"), "full").cpu("1").pods(2);
        for_each(0..jobs, async |n| testbed.api.create(JOBS, manifest(n)).await).await?;
        for_each(jobs..jobs + sets, async |n| {
            create_job_set(testbed, StandIn::JobSet.like(manifest(n))).await
        })
        .await?;
        waiting += jobs + sets;
        testbed.wait_for_rest().await?;
        testbed.api.ensure_pending("full", waiting).await?;
        peaks.push(peak_mebibytes(testbed.operator.pid()?)?);
    }
    // A tiny run may not grow at all.
    let [job, set] =
        [1, 2].map(|batch| ((peaks[batch] - peaks[batch - 1]) * 1024.0 / count as f64).max(0.001));
    Ok(vec![
        figure("Memory for each waiting Job, KiB", job),
        figure("Memory for each waiting JobSet, KiB", set),
        figure("A waiting JobSet over a waiting Job", set / job).at_most(2.0),
    ])
}

/// With the suspended Job that its controller would make.
async fn create_job_set(testbed: &Testbed, set: Value) -> Result<()> {
    let stored = testbed.api.create(JOB_SETS, set.clone()).await?;
    let owner = json!({"apiVersion": set["apiVersion"], "kind": "JobSet", "name": stored.name, "uid": stored.uid, "controller": true});
    let mut child = set["spec"]["replicatedJobs"][0]["template"].clone();
    child["metadata"] =
        json!({"name": format!("{}-workers-0", stored.name), "ownerReferences": [owner]});
    child["spec"]["suspend"] = json!(true);
    testbed.api.create(JOBS, child).await.map(drop)
}
