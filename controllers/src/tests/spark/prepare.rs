//! An application in a queue that has a prepare step.

use super::spark;
use super::submit::{Application, create_queue};
use crate::tests::harness::*;
use crate::tests::prepare::{assert_images, set_step};

#[test]
fn executors_get_their_drivers_step_and_are_charged_for_it_from_the_start() {
    spark().run(|cluster| {
        let recording = cluster.record();
        let queue = create_queue(cluster, "6");
        set_step(cluster, "a", "first");
        let pi = Application::submit(&cluster.user("alice"), "pi", "");
        let inside = pi.started(cluster);
        queue.wait_for_reserved("6");

        set_step(cluster, "a", "second");
        inside.create(pi.executor(1, "1"));
        inside.create(pi.executor(2, "1").queue("elsewhere"));
        assert_images(&cluster.pods("pi-").wait_for([Running; 3]), "first");
        assert_eq!(pi.driver.workloads().len(), 1);
        recording.ensure_always_covered()
    })
}
