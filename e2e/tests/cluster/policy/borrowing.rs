//! Limits in a cohort tree, and the choice between borrowing, preempting and the next flavor.

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use sluice_crds::{ClusterQueue, Cohort};
use sluice_e2e::harness::{Cluster, cluster_queue, cohort, flavor, local_queue, scenario};

use super::support::*;

#[test]
fn the_sample_borrows_through_the_tree_up_to_both_limits() -> Result<()> {
    let sample = Sample("borrowing");
    scenario(async |cluster| {
        sample.apply(cluster, "1-queues.yaml").await?;
        sample.apply(cluster, "2-borrow.yaml").await?;
        running(cluster, "transcribe", 6).await?;
        let speech = cluster.object::<ClusterQueue>("speech").await?;
        speech.wait_for_field("/status/flavorsReservation/0/resources/0/borrowed", "8").await?;

        sample.apply(cluster, "3-others.yaml").await?;
        running(cluster, "detect", 1).await?;
        running(cluster, "report", 1).await?;
        let align = waiting(cluster, "align", "cpu in flavor default, 1 more needed").await?;

        // The company has 2 CPUs to spare, so only the limit is in the way.
        let unlimited = cohort("science").cpu("2");
        cluster.object::<Cohort>("science").await?.patch(unlimited.into()).await?;
        align.wait_for_running_pods(1).await.map(drop)
    })
}

#[test]
fn fungibility_chooses_between_preempting_borrowing_and_a_later_flavor() -> Result<()> {
    let prefer = |preference| json!({"whenCanBorrow": "TryNextFlavor", "preference": preference});
    let cases = [
        ("defaults", json!({}), "1", "lent"),
        ("no-borrowing", json!({"whenCanBorrow": "TryNextFlavor"}), "1", "free"),
        ("preempting", json!({"whenCanPreempt": "MayStopSearch"}), "1", "taken"),
        ("rather-borrow", prefer("BorrowingOverPreemption"), "0", "lent"),
        ("rather-preempt", prefer("PreemptionOverBorrowing"), "0", "taken"),
    ];
    scenario(async |cluster| {
        create_priority_classes(cluster).await?;
        for name in ["taken", "lent", "free"] {
            cluster.create(flavor(name)).await?;
        }
        try_join_all(cases.map(async |(name, fungibility, free, expected)| {
            let (flavor, evicted) = contest(cluster, name, fungibility, free).await?;
            assert_eq!(flavor, expected, "{name}");
            assert_eq!(evicted, u64::from(expected == "taken"), "{name}");
            anyhow::Ok(())
        }))
        .await
        .map(drop)
    })
}

/// Offers an urgent Job one flavor to preempt in, one to borrow, and `free` CPUs of a third.
/// Returns the flavor that it gets, and how often the Job in its way is evicted.
async fn contest(
    cluster: &Cluster,
    name: &str,
    fungibility: Value,
    free: &str,
) -> Result<(Value, u64)> {
    cluster.create(cohort(name).quota("lent", "cpu", "1")).await?;
    let queue = cluster_queue(name)
        .cohort(name)
        .quota("taken", "cpu", "1")
        .quota("lent", "cpu", "0")
        .quota("free", "cpu", free)
        .spec(json!({
            "flavorFungibility": fungibility,
            "preemption": {"withinClusterQueue": "LowerPriority"},
        }));
    cluster.create(queue).await?;
    cluster.create(local_queue(name, name)).await?;
    let ranked = |class| ranked_job(&format!("{name}-{class}"), name, "1", class);
    let low = run(cluster, ranked("low")).await?;
    assert_eq!(assigned(&low, "flavors/cpu").await?, "taken");
    let high = run(cluster, ranked("high")).await?;
    low.wait_for_running_pods(1).await?;
    Ok((assigned(&high, "flavors/cpu").await?, evictions(&low).await?))
}
