//! Which Jobs are queued.

use crate::tests::harness::*;

const QUEUE_LABEL: &str = "/metadata/labels/kueue.x-k8s.io~1queue-name";

#[test]
fn the_default_queue_takes_unlabelled_jobs_from_the_moment_it_is_active() {
    scenario(|cluster| {
        let queue = cluster.create_queue("team", "1");
        let earlier = cluster.create(plain_job("earlier").cpu("5"));
        let default = cluster.create(local_queue("default", "team"));
        default.wait_for_condition("Active", "True");
        let later = cluster.create(plain_job("later").cpu("1"));
        assert_eq!(later.field(QUEUE_LABEL), "default");
        later.wait_for_running_pods(1);
        default.wait_for_reserved("1");

        let named = cluster.create(job("named", "team").cpu("1"));
        assert_eq!(named.field(QUEUE_LABEL), "team");
        let elsewhere = plain_job("elsewhere").namespace(&cluster.new_namespace());
        for unqueued in [earlier, cluster.create(elsewhere)] {
            unqueued.wait_for_running_pods(1);
            assert_eq!(unqueued.field(QUEUE_LABEL), Value::Null);
            assert!(unqueued.workloads().is_empty());
        }
        queue.wait_for_field("/status/pendingWorkloads", 1)
    })
}
