use sluice_crds::keys::{ELASTIC_JOB, QUEUE_NAME};

use super::{checked, queue_label};
use crate::tests::harness::*;

#[test]
fn a_labelled_job_is_suspended_and_checked_in_managed_namespaces_only() {
    checked().run(|cluster| {
        let (created, warnings) = cluster.dry_run(job("j", "q")).unwrap();
        assert_eq!((&created["spec"]["suspend"], &*warnings), (&json!(true), ""));
        assert_refused(
            cluster.dry_run(job("j", "Q")),
            "metadata.labels[kueue.x-k8s.io/queue-name]",
        );
        let (elastic, _) = cluster.dry_run(job("j", "q").annotation(ELASTIC_JOB, "true")).unwrap();
        assert_eq!(
            elastic["spec"]["template"]["spec"]["schedulingGates"],
            json!([{"name": ELASTIC_JOB}])
        );

        // The API server gives a Job with no labels at all those of its template.
        let misplaced = plain_job("j")
            .label("team", "a")
            .spec(json!({"template": {"metadata": queue_label("q")}}));
        let (created, warnings) = cluster.dry_run(misplaced).unwrap();
        assert_eq!(created["spec"]["suspend"], false);
        assert!(warnings.contains("belongs in the Job's own metadata.labels"), "{warnings}");

        let (outside, _) = cluster.dry_run(job("j", "Q").namespace("kube-system")).unwrap();
        assert_eq!(outside["spec"]["suspend"], false);
    })
}

#[test]
fn a_running_job_is_suspended_if_it_grows_and_keeps_its_queue() {
    checked().run(|cluster| {
        cluster.create_queue("q", "4");
        let running = cluster.create(job("j", "q").cpu("1").spec(json!({"parallelism": 2})));
        running.wait_for_running_pods(2);

        let (grown, warnings) = running.dry_run_patch(json!({"spec": {"parallelism": 3}})).unwrap();
        assert_eq!(grown["spec"]["suspend"], true);
        assert!(warnings.contains("more pods"), "{warnings}");
        let (shrunk, _) = running.dry_run_patch(json!({"spec": {"parallelism": 1}})).unwrap();
        assert_eq!(shrunk["spec"]["suspend"], false);
        assert_refused(
            running.dry_run_patch(json!({"metadata": queue_label("other")})),
            "field is immutable",
        )
    })
}

#[test]
fn an_active_default_queue_takes_the_unlabelled_jobs_of_its_namespace() {
    checked().run(|cluster| {
        cluster.create_queue("q", "1");
        let default = cluster.create(local_queue("default", "q"));
        default.wait_for_condition("Active", "True");

        let held = cluster.create(plain_job("j").cpu("2"));
        let too_big: Value = held.get();
        assert_eq!(too_big["metadata"]["labels"][QUEUE_NAME], "default");
        assert_eq!(too_big["spec"]["suspend"], true);
        let unlabel = json!({"metadata": queue_label(Value::Null)});
        assert_refused(held.dry_run_patch(unlabel), "namespace with default queue");

        let (elsewhere, _) = cluster.dry_run(plain_job("j").namespace("default")).unwrap();
        assert_eq!(elsewhere["spec"]["suspend"], false);
    })
}

#[test]
fn managing_every_job_spares_those_of_an_external_framework() {
    let config =
        "manageJobsWithoutQueueName: true\nintegrations: {externalFrameworks: [Run.v1.ci.example]}";
    checked().config(config).run(|cluster| {
        for manifest in
            [plain_job("j"), plain_job("j").merge(controlled_by("other.example/v1", "Run"))]
        {
            assert_eq!(cluster.dry_run(manifest).unwrap().0["spec"]["suspend"], true);
        }
        cluster.kill_operator();
        for manifest in [plain_job("j"), job("j", "q")] {
            let external = manifest.merge(controlled_by("ci.example/v1", "Run"));
            assert_eq!(cluster.dry_run(external).unwrap().0["spec"]["suspend"], false);
        }
    })
}

fn controlled_by(api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "gone", "uid": "1", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}
