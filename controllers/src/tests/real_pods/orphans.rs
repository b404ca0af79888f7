//! Pods that their owner has let go.

use serde_json::json;
use sluice_crds::keys;

use crate::tests::fixture::*;

#[test]
fn a_job_that_replaces_a_pod_which_it_has_let_go_runs_on_only_if_both_fit() {
    for (quota, evicted) in [(1, "True/PodsTooLarge"), (2, "absent")] {
        let mut cluster = Cluster::new(quota);
        cluster.create(queued(job("train", 1)));
        let first = cluster.running_pods("train").remove(0);
        cluster.patch(&first, &json!({"metadata": {"ownerReferences": null}})).unwrap();
        assert_eq!(state(&cluster.all("Workload")[0], keys::EVICTED), evicted);
        assert_eq!(cluster.running_pods("train").len(), quota as usize);
        assert_eq!(cluster.reserved(), quota.to_string());
        assert_eq!(cluster.restart(), 0);

        cluster.delete(&first);
        assert_eq!((cluster.running_pods("train").len(), cluster.reserved()), (1, json!("1")));
    }
}
