//! Spark executors that are not what their driver's properties promised.

use super::create_queue;
use crate::tests::harness::*;
use crate::tests::spark::submit::{Application, driver};

const PHASE: &str = "/status/phase";

#[test]
fn executors_run_with_an_injected_sidecar_and_with_resource_profiles() {
    every_kind().spark().run(|cluster| {
        cluster.create(flavor("default"));
        cluster.inject_sidecars(|name| {
            json!(name.starts_with("meshed").then(|| json!({"cpu": "100m"})))
        });
        two_applications_whose_estimates_fill_the_queue_both_end(cluster);
        neither_has_room_for_one_executor_and_both_end(cluster);
        executors_run_although_none_is_the_largest(cluster);
    })
}

/// Its executors have 1 CPU each, by its properties.
fn submit(cluster: &Cluster, name: &str, queue: &str, executors: u32) -> Application {
    let application = cluster.at_once(|| {
        let application = Application::of(cluster.create(driver(name).queue(queue)));
        cluster.create(application.configuration(&format!("executor.instances={executors}")));
        application
    });
    application.driver.workload();
    application
}

fn two_applications_whose_estimates_fill_the_queue_both_end(cluster: &Cluster) {
    let queue = create_queue(cluster, "meshed", "6200m");
    let both = ["meshed-a", "meshed-b"].map(|it| submit(cluster, it, "meshed", 2));
    let running = both.each_ref().map(|application| {
        application.driver.wait_for_field(PHASE, "Running");
        (&application.driver, [1, 2].map(|id| cluster.create(application.executor(id, "1"))))
    });
    for (driver, executors) in running {
        let phases = executors.map(|it| it.field(PHASE));
        assert!(phases.contains(&json!("Running")), "the executors of {driver} are {phases:?}");
        driver.succeed();
        driver.wait_for_field(PHASE, "Succeeded");
    }
    queue.wait_for_reserved("0");
}

fn neither_has_room_for_one_executor_and_both_end(cluster: &Cluster) {
    let queue = create_queue(cluster, "tight", "4200m");
    let both = ["meshed-tight-a", "meshed-tight-b"].map(|it| submit(cluster, it, "tight", 1));
    both.iter().for_each(|it| it.driver.wait_for_field(PHASE, "Running"));
    let executors = both.each_ref().map(|it| (&it.driver, cluster.create(it.executor(1, "1"))));

    // Either may get its executor first.
    let mut left = Vec::from(executors);
    while !left.is_empty() {
        let first = cluster.eventually("an executor to run", || {
            let running = left.iter().position(|(_, executor)| executor.field(PHASE) == "Running");
            running.ok_or_else(|| format!("none of {left:?} does"))
        });
        let (driver, _) = left.remove(first);
        driver.succeed();
        driver.wait_for_field(PHASE, "Succeeded");
    }
    queue.wait_for_reserved("0");
}

fn executors_run_although_none_is_the_largest(cluster: &Cluster) {
    let queue = create_queue(cluster, "profiles", "10");
    let application = submit(cluster, "profiles", "profiles", 2);
    application.driver.wait_for_field(PHASE, "Running");
    for (id, cpu, memory) in [(1, "2", "1408Mi"), (2, "1", "4Gi")] {
        let mut executor = Value::from(application.executor(id, cpu));
        executor["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": cpu, "memory": memory}});
        cluster.create(executor);
    }
    cluster.pods("profiles").wait_for([Running; 3]);
    queue.wait_for_reserved_at_least(&[("cpu", "4"), ("memory", "6912Mi")])
}
