//! How many executors an application is charged for.

use super::submit::{Application, create_queue, queue_of};
use super::{spark, wait_for_sizes};
use crate::tests::harness::*;

#[test]
fn an_application_is_charged_for_the_executors_that_it_will_really_have() {
    spark().run(|cluster| {
        let queue = create_queue(cluster, "2");
        let alice = cluster.user("alice");
        let dynamic = "dynamicAllocation.enabled=true";
        let first = Application::submit(&alice, "first", dynamic);
        first.started(cluster);
        let second = Application::submit(&alice, "second", dynamic);
        second.driver.wait_until_waiting("2 more needed");
        second.driver.delete();
        first.driver.succeed();

        let local = Application::submit(&alice, "local", "kubernetes.driver.master=local[*]");
        local.started(cluster);
        queue.wait_for_reserved("1");

        // Its code raises the number that it was submitted with.
        queue.patch(queue_of("5").into());
        let pi = Application::submit(&alice, "pi", "executor.instances=1");
        let inside = pi.started(cluster);
        for id in 1..=4 {
            inside.create(pi.executor(id, "1"));
        }
        cluster.pods("pi-exec").wait_for([Running, Running, Running, Gated]);
        wait_for_sizes(&pi.driver, &[3, 4]);
        local.driver.succeed();
        cluster.pods("pi-exec").wait_for([Running; 4]);
        queue.wait_for_reserved("5")
    })
}
