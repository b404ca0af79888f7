//! StatefulSets of a fixed size.

use super::Slice::*;
use super::*;
use crate::tests::harness::*;

#[test]
fn a_set_can_be_given_another_queue_until_a_replica_is_ready() {
    every_kind().run(|cluster| {
        let old = cluster.create_queue("old", "4");
        let new = cluster.create_queue("new", "8");
        let wait_until_moved = |set: &Object, count| {
            set.workload().wait_for_field("/status/admission/clusterQueue", "new");
            wait_for_slices(set, [Admitted(count)]);
        };

        let misspelled = |(name, policy)| {
            let set = stateful_set(name, "missing").policy(policy).cpu("1").pods(2);
            let set = cluster.create(set);
            set.wait_until_waiting("LocalQueue missing doesn't exist");
            set_queue(&set, "new");
            cluster.pods(name).wait_for([Running; 2]);
            wait_until_moved(&set, 2);
            set.wait_for_field("/status/readyReplicas", 2);
            assert_refused(try_set_queue(&set, "old"), "scale it to 0");
        };
        POLICIES.into_iter().for_each(misspelled);

        let unready = |(name, policy, queue): (&str, &str, Option<&str>)| {
            let set =
                plain_stateful_set(name).policy(policy).cpu("1").pod_annotation(UNREADY, "true");
            let set = match queue {
                Some(queue) => cluster.create(set.queue(queue)),
                None => cluster.create(set),
            };
            let pods = cluster.pods(name);
            pods.wait_for([Running]);
            let before = pods.uids();
            set_queue(&set, "new");
            pods.wait_until_replaced(&before);
            let [pod] = pods.wait_for([Running]);
            assert_eq!(pod.field(&label(keys::CLUSTER_QUEUE_NAME)), "new");
            wait_until_moved(&set, 1)
        };
        let cases = [
            ("moved-ordered", "OrderedReady", Some("old")),
            ("moved-parallel", "Parallel", Some("old")),
            ("added-ordered", "OrderedReady", None),
            ("added-parallel", "Parallel", None),
        ];
        cases.into_iter().for_each(unready);
        old.wait_for_reserved("0");
        new.wait_for_reserved("8")
    })
}
