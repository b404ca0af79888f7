//! A Spark driver and its executors are queued as one unit.

mod client_mode;
mod counts;
mod prepare;
pub(crate) mod submit;
mod users;

use sluice_crds::LocalQueue;

use self::submit::{Application, create_queue, wait_until_running};
use crate::tests::harness::*;

const GATES: &str = "/spec/schedulingGates";

fn spark() -> Scenario {
    Scenario::default().spark()
}

/// Waits until the driver's unfinished Workloads have these numbers of executors, in ascending order.
#[track_caller]
fn wait_for_sizes(driver: &Object, wanted: &[u64]) {
    driver.cluster.eventually(&format!("{driver} to have Workloads of {wanted:?}"), || {
        let unfinished = driver.workloads().into_iter().filter(|it| !it.is("Finished"));
        let mut sizes =
            Vec::from_iter(unfinished.filter_map(|it| it.field("/spec/podSets/1/count").as_u64()));
        sizes.sort_unstable();
        if sizes == wanted { Ok(()) } else { Err(format!("they are of {sizes:?}")) }
    });
}

#[test]
fn an_application_waits_whole_and_its_executors_and_their_replacements_share_one_workload() {
    spark().run(|cluster| {
        let recording = cluster.record();
        let queue = create_queue(cluster, "3");
        let blocker = cluster.create(job("blocker", "a").cpu("1"));
        queue.wait_for_reserved("1");
        let alice = cluster.user("alice");
        let pi = Application::submit(&alice, "pi", "");
        let workload = pi.driver.workload();
        workload.wait_until_waiting("1 more needed");
        cluster.pods("pi-").wait_for([Gated]);
        let events = pi.driver.events();
        assert!(events.iter().all(|it| !it.is_warning), "{events:?}");

        blocker.succeed();
        let inside = pi.started(cluster);
        queue.wait_for_reserved("3");
        let executors = cluster.pods("pi-exec");
        inside.create(pi.executor(1, "1"));
        inside.create(pi.executor(2, "1").queue("elsewhere"));
        let [first, second] = executors.wait_for([Running; 2]);
        for pod in [&pi.driver, &second] {
            assert_eq!(pod.field("/spec/nodeSelector/pool"), "reserved");
            assert_eq!(pod.field("/metadata/finalizers"), Value::Null);
            let policy = pod.field("/spec/containers/0/terminationMessagePolicy");
            assert_eq!(policy, "FallbackToLogsOnError");
        }

        // A replacement that comes early asks for quota, and takes the place if that is free first.
        let third = inside.create(pi.executor(3, "1"));
        wait_for_sizes(&pi.driver, &[2, 3]);
        for change in [
            json!({"labels": {"spark-role": null}}),
            json!({"annotations": {keys::SPARK_ROLE: "driver"}}),
            json!({"ownerReferences": null}),
        ] {
            assert_refused(third.try_patch(json!({"metadata": change})), "is immutable");
        }
        assert_refused(third.try_patch(json!({"spec": {"schedulingGates": null}})), "by hand");
        first.fail();
        executors.wait_for([Running, Running, Failed]);
        wait_for_sizes(&pi.driver, &[2]);
        assert_eq!(pi.driver.workloads().len(), 1);

        // Executors stay under control when the namespace loses its last LocalQueue.
        let local = cluster.object::<LocalQueue>("a");
        local.delete();
        local.wait_until_gone();
        cluster.restart_operator();
        inside.create(pi.executor(4, "1"));
        executors.wait_for([Running, Running, Gated, Failed]);

        // A driver that is killed has no time to delete its executors.
        pi.driver.fail();
        assert_eq!(workload.wait_for_condition("Finished", "True").reason, "Failed");
        executors.wait_for([Failed]);
        queue.wait_for_reserved("0");
        recording.ensure_always_covered()
    })
}

#[test]
fn ten_applications_that_arrive_together_run_three_at_a_time_and_all_finish() {
    spark().run(|cluster| {
        let recording = cluster.record();
        let queue = create_queue(cluster, "10");
        let alice = cluster.user("alice");
        let names: Vec<_> = (0..10).map(|index| format!("app{index}")).collect();
        let submissions =
            names.iter().map(|name| Application::submit(&alice, name, "executor.instances=2"));
        let mut waiting = cluster.at_once(|| Vec::from_iter(submissions));
        for wave in [3, 3, 3, 1] {
            queue.wait_for_field("/status/pendingWorkloads", waiting.len() - wave);
            let running =
                Vec::from_iter(waiting.extract_if(.., |it| it.driver.field(GATES).is_null()));
            assert_eq!(running.len(), wave);
            for application in &running {
                let inside = application.started(cluster);
                for id in [1, 2] {
                    inside.create(application.executor(id, "1"));
                }
            }
            for application in &running {
                application.driver.wait_for_running_pods(2);
            }
            for application in &running {
                application.driver.succeed();
            }
            for application in &running {
                let workload = application.driver.workload();
                assert_eq!(workload.wait_for_condition("Finished", "True").reason, "Succeeded");
            }
        }
        queue.wait_for_reserved("0");
        recording.ensure_always_covered()
    })
}

#[test]
fn dynamic_allocation_takes_what_fits_and_gives_it_back_down_to_its_minimum() {
    spark().run(|cluster| {
        let recording = cluster.record();
        let queue = create_queue(cluster, "6");
        let alice = cluster.user("alice");
        let properties = "dynamicAllocation.enabled=true dynamicAllocation.minExecutors=1 dynamicAllocation.initialExecutors=3";
        let pi = Application::submit(&alice, "pi", properties);
        let (inside, executors) = (pi.started(cluster), cluster.pods("pi-exec"));

        // Nothing is given up before the initial executors have all come, also by a new operator.
        cluster.restart_operator();
        for id in 1..=3 {
            wait_until_running(&inside.create(pi.executor(id, "1")));
        }
        pi.driver.workload().wait_for_field("/spec/podSets/1/count", 3);

        // It asks for more than the queue could ever hold.
        cluster.kill_operator();
        assert_refused(inside.try_create(pi.executor(4, "1")), "failed calling webhook");
        cluster.start_operator();
        for id in 4..=9 { inside.create(pi.executor(id, "1")); }
        let all = [Running, Running, Running, Running, Running, Gated, Gated, Gated, Gated];
        let all = executors.wait_for(all);
        wait_for_sizes(&pi.driver, &[5, 6]);

        for executor in all.iter().rev() {
            executor.delete();
        }
        executors.wait_for([]);
        cluster.restart_operator();
        wait_for_sizes(&pi.driver, &[1]);
        queue.wait_for_reserved("2");

        // An application with no minimum starts with one executor, and may give it up.
        let lazy = Application::submit(&alice, "lazy", "dynamicAllocation.enabled=true");
        let inside = lazy.started(cluster);
        queue.wait_for_reserved("4");
        let only = inside.create(lazy.executor(1, "1"));
        wait_until_running(&only);
        wait_for_sizes(&lazy.driver, &[1]);
        only.delete();
        wait_for_sizes(&lazy.driver, &[0]);
        recording.ensure_always_covered()
    })
}
