//! Each gate in both of its positions. The engine's tests have those that only change its decisions.

use prometheus::TextEncoder;
use serde_json::{Value, json};
use sluice_crds::{API_VERSION, keys};

use super::fixture::*;
use crate::metrics::{self, Metrics, WriterLoad};

/// Runs `body` on a queue of 4 CPUs with the gate off, and then on.
#[track_caller]
fn off_and_on<T>(gate: &str, settings: &str, body: impl Fn(&mut Cluster) -> T) -> [T; 2] {
    [false, true].map(|on| {
        let kinds = "integrations: {frameworks: [batch/job, pod, deployment]}";
        let mut cluster =
            Cluster::configured(&format!("featureGates: {{{gate}: {on}}}\n{kinds}\n{settings}"), 4);
        let outcome = body(&mut cluster);
        assert_eq!(cluster.restart(), 0);
        outcome
    })
}

fn scrape(cluster: &Cluster) -> String {
    let cache = cluster.operator.as_ref().unwrap().cache();
    let mut metrics = Metrics::new(cache.config());
    metrics.begin_counting(cache.config());
    let writer = WriterLoad {
        queued: [(sluice_engine::Urgency::Normal, 0); 3],
        in_flight: 0,
        dropped_events: 0,
    };
    TextEncoder::new().encode_to_string(&metrics::gather(&metrics, cache, &writer, false)).unwrap()
}

fn has_series(cluster: &Cluster, name: &str, parts: &[&str]) -> bool {
    scrape(cluster).lines().any(|line| {
        line.starts_with(&format!("{name}{{")) && parts.iter().all(|it| line.contains(it))
    })
}

fn running(gate: &str, object: Value) -> [usize; 2] {
    off_and_on(gate, "", |cluster| {
        cluster.create(queued(object.clone()));
        cluster.running_pods("").len()
    })
}

#[test]
fn gates_decide_which_annotations_count() {
    assert_eq!(
        running(
            "PartialAdmission",
            with(job("wide", 6), annotation(keys::JOB_MIN_PARALLELISM, "2"))
        ),
        [0, 4]
    );
    assert_eq!(
        running(
            "AdmissionGatedBy",
            with(job("gated", 1), annotation(keys::ADMISSION_GATED_BY, "example.com/a"))
        ),
        [1, 0]
    );
    let member = with(
        with(pod("a"), annotation(keys::POD_GROUP_NAME, "group")),
        annotation(keys::POD_GROUP_TOTAL_COUNT, "2"),
    );
    let [off, on] = off_and_on("WorkloadIdentifierAnnotations", "", |cluster| {
        cluster.try_create(queued(member.clone())).map(|_| cluster.running_pods("").len())
    });
    assert!(off.unwrap_err().contains("labels[kueue.x-k8s.io/pod-group-name]: should be set"));
    assert_eq!(on, Ok(0));
    let grows_in_place = off_and_on("ElasticJobsViaWorkloadSlices", "", |cluster| {
        let elastic = with(
            with(queued(job("a", 3)), annotation(keys::ELASTIC_JOB, "true")),
            json!({"spec": {"parallelism": 1}}),
        );
        cluster.create(elastic.clone());
        let first = cluster.running_pods("a").remove(0);
        cluster.patch(&elastic, &json!({"spec": {"parallelism": 2}})).unwrap();
        assert_eq!(cluster.running_pods("a").len(), 2);
        cluster.running_pods("a").iter().any(|it| it["metadata"]["uid"] == first["metadata"]["uid"])
    });
    assert_eq!(grows_in_place, [false, true]);
}

#[test]
fn done_pods_keep_their_quota_without_reclaimable_pods() {
    let reserved = off_and_on("ReclaimablePods", "", |cluster| {
        cluster.create(queued(job("a", 2)));
        let first = cluster.running_pods("a").remove(0);
        cluster.succeed(name(&first));
        cluster.reserved()
    });
    assert_eq!(reserved, ["2", "1"]);
}

#[test]
fn a_pod_without_queue_labels_is_still_charged_when_it_outlives_its_workload() {
    let labels = off_and_on("AssignQueueLabelsForPods", "", |cluster| {
        cluster.create(queued(job("a", 1)));
        cluster.are_pods_slow_to_stop = true;
        cluster.kill_operator();
        for object in [cluster.workload_of("a"), job("a", 1)] {
            cluster.api.remove(&crate::memory::key_of(&object));
        }
        cluster.start_operator();
        assert_eq!(cluster.reserved(), "1");
        let labels = cluster.running_pods("a").remove(0)["metadata"]["labels"].take();
        json!([labels[keys::LOCAL_QUEUE_NAME], labels[keys::CLUSTER_QUEUE_NAME]])
    });
    assert_eq!(labels, [json!([null, null]), json!([QUEUE, QUEUE])]);
}

#[test]
fn the_default_priority_class_goes_to_new_work_that_names_none() {
    let priorities = off_and_on("WorkloadPriorityClassDefaulting", "", |cluster| {
        cluster.create(local_queue("default"));
        cluster.create(queued(job("a-early", 1)));
        for (name, value) in [("default", 7), ("own", 3)] {
            cluster.create(with(
                cluster_scoped(API_VERSION, "WorkloadPriorityClass", name, Value::Null),
                json!({"value": value}),
            ));
        }
        cluster.create(with(queued(job("b-own", 1)), label(keys::PRIORITY_CLASS, "own")));
        for object in [job("c-unlabelled", 1), queued(pod("d")), queued(deployment("e", 1))] {
            cluster.create(object);
        }
        Vec::from_iter(
            cluster.all("Workload").iter().map(|it| it["spec"]["priority"].as_i64().unwrap_or(0)),
        )
    });
    assert_eq!(priorities, [[0, 3, 0, 0, 0], [0, 3, 7, 7, 7]]);
}

#[test]
fn gates_decide_what_is_refused() {
    let is_refused = |gate, object: Value| {
        off_and_on(gate, "", |cluster| cluster.try_create(object.clone()).is_err())
    };
    let with_template = |patch: Value| {
        let mut workload = workload("w", 1, 0);
        json_patch::merge(&mut workload["spec"]["podSets"][0]["template"], &patch);
        workload
    };
    assert_eq!(
        is_refused(
            "ElasticJobsViaWorkloadSlices",
            with(queued(pod("a")), annotation(keys::ELASTIC_JOB, "true"))
        ),
        [false, true]
    );
    assert_eq!(
        is_refused(
            "AdmissionGatedBy",
            with(queued(job("a", 1)), annotation(keys::ADMISSION_GATED_BY, "no domain"))
        ),
        [false, true]
    );
    let negative =
        json!({"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "-1"}}}]}});
    assert_eq!(
        is_refused("WorkloadValidateResourcesAreNonNegative", with_template(negative)),
        [false, true]
    );
    assert_eq!(
        is_refused("WorkloadValidationForPodSetMetadata", with_template(label("a b", "c"))),
        [false, true]
    );
    let layers = annotation(
        keys::POD_SET_SLICE_REQUIRED_TOPOLOGY_CONSTRAINTS,
        json!([{"topology": RACK, "size": 1}]).to_string(),
    );
    assert_eq!(
        is_refused(
            "TASMultiLayerTopology",
            with(queued(job("a", 1)), json!({"spec": {"template": layers}}))
        ),
        [true, false]
    );
}

#[test]
fn detailed_reasons_are_in_conditions_and_a_metric() {
    let seen = off_and_on("UnadmittedWorkloadsObservability", "", |cluster| {
        for (name, pods) in [("a", 4), ("b", 1), ("c", 5)] {
            cluster.create(queued(job(name, pods)));
        }
        cluster.create(with(job("d", 1), label(keys::QUEUE_NAME, "nowhere")));
        let counted =
            ["kueue_unadmitted_workloads", "kueue_local_queue_unadmitted_workloads"].map(|name| {
                has_series(
                    cluster,
                    name,
                    &[
                        "cluster_queue=\"team\"",
                        "reason=\"NoReservation\"",
                        "underlying_cause=\"WaitingForQuota\"",
                        "} 1",
                    ],
                )
            });
        (
            ["b", "c", "d"]
                .map(|it| state(&cluster.workload_of(it), keys::QUOTA_RESERVED))
                .join(" "),
            counted,
        )
    });
    let wanted = [
        ("False/Pending False/Pending False/Inadmissible", [false; 2]),
        ("False/WaitingForQuota False/ExceedsMaxQuota False/Misconfigured", [true; 2]),
    ];
    assert_eq!(seen, wanted.map(|(reasons, counted)| (reasons.to_owned(), counted)));
}

#[test]
fn gates_decide_which_series_are_served() {
    for (gate, name) in [
        ("LocalQueueMetrics", "kueue_local_queue_status"),
        ("MetricsForCohorts", "kueue_cluster_queue_info"),
    ] {
        assert_eq!(
            off_and_on(gate, "", |cluster| has_series(cluster, name, &[])),
            [false, true],
            "{gate}"
        );
    }
    let labels = "metrics: {customLabels: [{name: team}, {name: cost, sourceAnnotationKey: example.com/cost, sourceKind: LocalQueue}, {name: tier, sourceKind: Workload, trackedValues: [gold]}]}";
    let found = off_and_on("CustomMetricLabels", labels, |cluster| {
        cluster.patch(&cluster_queue(0), &label("team", "vision")).unwrap();
        cluster.patch(&local_queue(QUEUE), &annotation("example.com/cost", "a\"b")).unwrap();
        cluster.create(with(queued(job("a", 1)), label("tier", "gold")));
        cluster.create(with(queued(job("b", 1)), label("tier", "anything")));
        [
            has_series(cluster, "kueue_pending_workloads", &["custom_team=\"vision\""]),
            has_series(cluster, "kueue_local_queue_status", &[r#"custom_cost="a\"b""#]),
            has_series(
                cluster,
                "kueue_admitted_active_workloads",
                &["custom_team=\"vision\"", "custom_tier=\"gold\"", "} 1"],
            ),
            has_series(cluster, "kueue_admitted_active_workloads", &["_UNTRACKED_VALUE_", "} 1"]),
        ]
    });
    assert_eq!(found, [[false; 4], [true; 4]]);
}
