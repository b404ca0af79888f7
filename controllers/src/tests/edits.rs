//! Changes to a Job or its Workload after submission.

use crate::tests::harness::*;

#[test]
fn an_edited_job_runs_only_as_far_as_its_workload_covers_it() {
    scenario(|cluster| {
        cluster.create_queue("small", "1");
        let large = cluster.create_queue("large", "3");
        let job = cluster.create(job("edited", "small").cpu("1").pods(5));
        job.wait_until_waiting("request (5) > maximum capacity (1)");
        let workload = job.workload();
        let uid = workload.field("/metadata/uid");
        let resize = |pods: i32| job.patch(json!({"spec": {"parallelism": pods}}));

        // While it waits, the same Workload follows each edit.
        job.patch(json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "large"}}}));
        job.wait_until_waiting("request (5) > maximum capacity (3)");
        resize(2);
        job.wait_for_running_pods(2);
        assert_eq!(workload.field("/metadata/uid"), uid);
        job.wait_for_event("UpdatedWorkload");

        // Once it runs, growing means queueing again.
        resize(4);
        assert_eq!(job.field("/spec/suspend"), true);
        job.wait_until_waiting("request (4) > maximum capacity (3)");
        job.wait_for_running_pods(0);
        large.wait_for_reserved("0");
        resize(3);
        let pods = job.wait_for_running_pods(3);
        large.wait_for_reserved("3");

        // So does losing the Workload.
        let uid = workload.field("/metadata/uid");
        workload.delete();
        for pod in pods {
            pod.wait_until_gone();
        }
        job.wait_for_running_pods(3);
        assert_ne!(job.workload().field("/metadata/uid"), uid);
        assert!(!job.is("Failed"));
    })
}
