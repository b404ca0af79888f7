//! Executors whose driver leads no queued application, but is queued as something else.

use super::spark;
use super::submit::{Application, create_queue, queue_of};
use crate::tests::harness::*;

#[test]
fn the_executors_of_a_queued_client_wait_in_its_queue_for_its_submitter() {
    let config = "integrations: {frameworks: [batch/job, deployment]}";
    spark().config(config).run(|cluster| {
        let queue = create_queue(cluster, "3");
        let alice = cluster.user("alice");
        let role = "spark-role";
        alice.create(pod("client-pod", "a").cpu("1").pod_label(role, "driver"));
        alice.create(job("client-job", "a").cpu("1").pod_label(role, "driver"));
        alice.create(deployment("client-web", "a").cpu("1").pod_label(role, "driver"));

        let mut executors = Vec::new();
        for client in cluster.pods("client-").wait_for([Running; 3]) {
            let client = Application::of(client);
            let executor = client.started(cluster).create(client.executor(1, "1"));
            executor.wait_until_waiting("1 more needed");
            let annotations = executor.workload().field("/metadata/annotations");
            assert_contains(&annotations[keys::SUBMITTER], "alice");
            executors.push(executor);
        }
        queue.patch(queue_of("6").into());
        cluster.pods("client-").wait_for([Running; 6]);
        executors[0].delete();
        queue.wait_for_reserved("5")
    })
}
