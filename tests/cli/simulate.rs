//! What `sluice simulate` makes of sound manifests.

use std::fs;

use serde_json::{Value, json};

use super::{HEADER, Home, printed};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/samples/simulation");

/// The queue `q`, with 4 CPUs.
pub(super) const QUEUE: &str = "\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: default}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: q
spec:
  namespaceSelector: {}
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - name: default
          resources:
            - name: cpu
              nominalQuota: '4'
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: q}
spec: {clusterQueue: q}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: high}
value: 9
";

pub(super) fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

pub(super) fn labelled(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"labels": {format!("kueue.x-k8s.io/{key}"): value}}}))
}

pub(super) fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// `times` are its arrival and, unless it runs for ever, its length.
pub(super) fn work(kind: &str, name: &str, cpu: u32, times: &str) -> Value {
    let containers = json!([{"name": "c", "image": "i", "resources": {"requests": {"cpu": cpu}}}]);
    let (api_version, spec) = match kind {
        "Pod" => ("v1", json!({"containers": containers})),
        "Job" => (
            "batch/v1",
            json!({"template": {"spec": {"restartPolicy": "Never", "containers": containers}}}),
        ),
        _ => (
            "apps/v1",
            json!({
                "replicas": 2,
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}},
            }),
        ),
    };
    let annotations: Value = ["sluice.dev/submit-after", "sluice.dev/run-for"]
        .into_iter()
        .zip(times.split(' '))
        .collect();
    let metadata = json!({"name": name, "annotations": annotations});
    labelled(
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}),
        "queue-name",
        "q",
    )
}

fn play(config: &str, objects: &[Value]) -> Value {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let home =
        Home::with(&[("q.yaml", QUEUE), ("w.json", &list), ("c", &format!("{HEADER}{config}"))]);
    serde_json::from_str(&printed(&mut home.sluice("simulate w.json q.yaml --config c -o json")))
        .unwrap()
}

/// Each job's name, first admission, end and preemptions.
fn timeline(report: &Value) -> Value {
    let rows = report["workloads"].as_array().unwrap().iter();
    rows.map(|it| json!([it["name"], it["admitted"], it["finished"], it["preemptions"]])).collect()
}

#[test]
fn the_sample_is_reported_and_plotted() {
    let home = Home::with(&[]);
    insta::assert_snapshot!(printed(home.sluice("simulate --plot p.svg").arg(SAMPLE)));
    let plot = fs::read_to_string(home.0.path().join("p.svg")).unwrap();
    assert_eq!(
        plot,
        include_str!("../../docs/images/simulation.svg"),
        "see docs/administer/simulation.md"
    );
}

#[test]
fn work_on_a_topology_is_placed_on_the_nodes_that_are_given() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/config/samples/topology");
    let home = Home::with(&[]);
    insta::assert_snapshot!(printed(home.sluice("simulate").arg(folder)));
    let report: Value =
        serde_json::from_str(&printed(home.sluice("simulate -o json").arg(folder))).unwrap();
    let hosts = json!([{"values": ["b1"], "count": 1}, {"values": ["b2"], "count": 1}]);
    assert_eq!(report["workloads"][1]["places"]["main"], hosts);
}

#[test]
fn a_preempted_job_starts_again_from_the_beginning() {
    let urgent = labelled(work("Job", "urgent", 2, "10s 1.5s"), "priority-class", "high");
    let report = play("", &[work("Job", "low", 4, "0s 1m"), urgent, work("Job", "last", 1, "20s")]);
    let expected = json!([["low", 0, 71.5, 1], ["urgent", 10, 11.5, 0], ["last", 71.5, null, 0]]);
    assert_eq!(timeline(&report), expected);
    let last = &report["workloads"][2];
    assert_eq!(
        [&last["namespace"], &last["queue"], &last["submitted"]],
        [&json!("default"), &json!("q"), &json!(20)]
    );
    let queue = &report["queues"][0];
    assert_eq!((&queue["maxWait"], &queue["preemptions"]), (&json!(51.5), &json!(1)));
    assert_eq!(queue["resources"][0]["mean"], (70.0 * 4.0 + 1.5 * 2.0) / 71.5);
}

#[test]
fn what_never_starts_says_why_and_what_is_not_managed_is_counted() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}});
    let report = play(
        "",
        &[
            work("Job", "large", 5, "0s"),
            labelled(work("Job", "lost", 1, "0s"), "queue-name", "other"),
            labelled(work("Job", "classless", 1, "0s"), "priority-class", "gold"),
            with(work("Job", "free", 1, "0s"), json!({"metadata": {"labels": null}})),
            work("Pod", "pod", 1, "0s"),
            secret.clone(),
            secret,
        ],
    );
    let causes = ["maximum capacity (4)", "LocalQueue other doesn't exist", "gold doesn't exist"];
    assert_eq!(report["workloads"].as_array().unwrap().len(), causes.len());
    for (index, cause) in causes.into_iter().enumerate() {
        let row = &report["workloads"][index];
        assert!(
            row["admitted"].is_null() && row["reason"].as_str().unwrap().contains(cause),
            "{row}"
        );
    }
    let skipped =
        report["skipped"].as_array().unwrap().iter().map(|it| json!([it["kind"], it["count"]]));
    assert_eq!(Value::from_iter(skipped), json!([["Job", 1], ["Pod", 1], ["Secret", 2]]));
}

#[test]
fn each_kind_is_evicted_as_it_would_be_in_a_cluster() {
    let member = |name, times| {
        let pod = labelled(work("Pod", name, 2, times), "pod-group-name", "pair");
        annotated(pod, "kueue.x-k8s.io/pod-group-total-count", "2")
    };
    let report = play(
        "integrations: {frameworks: [batch/job, pod, deployment, statefulset]}",
        &[
            work("Pod", "pod", 1, "0s 1m"),
            work("Deployment", "web", 1, "0s 1m"),
            labelled(work("Job", "urgent", 4, "10s 10s"), "priority-class", "high"),
            work("StatefulSet", "db", 2, "30s 5s"),
            member("late", "200s 1s"),
            member("a", "100s 9s"),
            member("b", "110s 1s"),
        ],
    );
    let expected = json!([
        ["pod", 0, null, 1],
        ["web", 0, 80, 1],
        ["web", 0, 80, 1],
        ["urgent", 10, 20, 0],
        ["db", 80, 85, 0],
        ["pair", 110, 119, 0]
    ]);
    assert_eq!(timeline(&report), expected);
}

#[test]
fn defaults_limits_and_timers_apply() {
    let object = |api_version: &str, kind: &str, name: &str, spec: Value| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let alices = |job| annotated(job, "sluice.dev/submitter", r#"{"user": "alice"}"#);
    let unlabelled =
        with(work("Job", "unlabelled", 4, "0s 5s"), json!({"metadata": {"labels": null}}));
    let report = play(
        "admissionFairSharing: {usageSamplingInterval: 1s}",
        &[
            object(sluice_crds::API_VERSION, "LocalQueue", "default", json!({"clusterQueue": "q"})),
            object(
                "sluice.dev/v1alpha1",
                "QueuePolicy",
                "q",
                json!({"limits": [{"users": ["*"], "maxWorkloads": 1}]}),
            ),
            unlabelled,
            labelled(alices(work("Job", "timed", 1, "1s")), "max-exec-time-seconds", "60"),
            alices(work("Job", "second", 1, "2s 1s")),
        ],
    );
    assert_eq!(
        timeline(&report),
        json!([["unlabelled", 0, 5, 0], ["timed", 5, null, 0], ["second", 65, 66, 0]])
    );
    assert!(report["workloads"][1]["reason"].as_str().unwrap().contains("maximum of 60s"));
}

#[test]
fn an_export_is_played_in_the_order_that_the_cluster_had() {
    let exported = |name, day: u8, status| {
        let metadata =
            json!({"uid": name, "creationTimestamp": format!("2026-01-0{day}T00:00:00Z")});
        with(
            work("Job", name, 4, "0s 1h"),
            json!({"metadata": metadata, "status": status, "spec": {"activeDeadlineSeconds": 9}}),
        )
    };
    let report = play(
        "",
        &[
            exported("done", 1, json!({"conditions": [{"type": "Complete", "status": "True"}]})),
            exported("newer", 3, json!({})),
            exported("older", 2, json!({})),
            exported("running", 4, json!({"startTime": "2026-01-04T00:00:00Z"})),
        ],
    );
    assert_eq!(
        timeline(&report),
        json!([["running", 0, 9, 0], ["older", 9, 18, 0], ["newer", 18, 27, 0]])
    );
    assert_eq!(report["skipped"][0]["reason"], "it has ended");
}

#[test]
fn a_pod_is_charged_the_defaults_of_its_namespace() {
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": 3}}]);
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "r"}, "spec": {"limits": limits}});
    let bare = json!({"spec": {"containers": [{"name": "c", "image": "i"}]}});
    let report = play(
        "integrations: {frameworks: [batch/job, pod]}",
        &[range, with(work("Pod", "pod", 0, "0s 9s"), bare), work("Job", "next", 2, "1s 1s")],
    );
    assert_eq!(timeline(&report), json!([["pod", 0, 9, 0], ["next", 9, 10, 0]]));
}

#[test]
fn a_workload_and_a_job_that_arrive_together_are_served_in_the_order_of_the_input() {
    let job = work("Job", "first", 4, "0s 10s");
    let pod_sets = json!([{"name": "main", "count": 1, "template": job["spec"]["template"]}]);
    let workload = json!({
        "apiVersion": sluice_crds::API_VERSION,
        "kind": "Workload",
        "metadata": {"name": "second", "annotations": job["metadata"]["annotations"]},
        "spec": {"queueName": "q", "podSets": pod_sets},
    });
    let urgent = labelled(work("Job", "urgent", 4, "15s 1s"), "priority-class", "high");
    assert_eq!(
        timeline(&play("", &[job, workload, urgent])),
        json!([["first", 0, 10, 0], ["second", 10, 26, 1], ["urgent", 15, 16, 0]])
    );
}

/// `large` takes its share from both of team b's. The Deployment's new pod reclaims that team's own quota,
/// and `borrower` comes back beside it.
#[test]
fn a_loop_of_preemptions_ends_though_its_pod_is_a_new_one_each_time() {
    let team = |name: &str, cpu: u32| {
        let flavors =
            json!([{"name": "default", "resources": [{"name": "cpu", "nominalQuota": cpu}]}]);
        let spec = json!({
            "cohortName": "all",
            "namespaceSelector": {},
            "preemption": {"reclaimWithinCohort": "Any"},
            "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
        });
        [("ClusterQueue", spec), ("LocalQueue", json!({"clusterQueue": name}))].map(|(kind, spec)| {
            json!({"apiVersion": sluice_crds::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
        })
    };
    let all = [
        labelled(
            labelled(work("Job", "borrower", 8, "0s 1m"), "priority-class", "high"),
            "queue-name",
            "b",
        ),
        labelled(
            with(work("Deployment", "web", 2, "1s 1m"), json!({"spec": {"replicas": 1}})),
            "queue-name",
            "b",
        ),
        labelled(work("Job", "large", 11, "2s 1m"), "queue-name", "a"),
    ];
    let report = play(
        "integrations: {frameworks: [batch/job, deployment]}\nfairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}",
        &[&team("a", 8)[..], &team("b", 4), &all].concat(),
    );
    let runs = report["workloads"].as_array().unwrap();
    assert!(runs.iter().all(|it| it["finished"].is_number()), "{report}");
    assert!((2..=4).contains(&runs[1]["preemptions"].as_u64().unwrap()), "{report}");
}

#[test]
fn the_kinds_from_crds_are_played_and_a_job_kind_can_be_tried() {
    let pod = work("Job", "any", 1, "0s")["spec"]["template"].take();
    let custom = |api_version: &str, kind: &str, name: &str, times: &str, spec: Value| {
        let job = with(work("Job", name, 1, times), json!({"spec": null}));
        with(job, json!({"apiVersion": api_version, "kind": kind, "spec": spec}))
    };
    let job_kind = |name: &str, suspend: Value| {
        let rule = json!({"template": "/spec/pod", "count": "object.spec.workers"});
        let spec = json!({"version": "v1", "suspend": suspend, "podSets": [rule]});
        json!({"apiVersion": "sluice.dev/v1alpha1", "kind": "JobKind", "metadata": {"name": name}, "spec": spec})
    };
    let groups = json!({"replicas": 2, "leaderWorkerTemplate": {"size": 2, "workerTemplate": pod}});
    let urgent =
        custom("example.com/v1", "Query", "urgent", "10s 10s", json!({"workers": 4, "pod": pod}));
    let report = play(
        "waitForPodsReady: {timeout: 5s}\nintegrations: {frameworks: [leaderworkerset.x-k8s.io/leaderworkerset]}",
        &[
            custom("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "serve", "0s 1m", groups),
            labelled(urgent, "priority-class", "high"),
            custom("example.com/v1", "Job", "gated", "30s 5s", json!({"workers": 3, "pod": pod})),
            custom("example.com/v1", "Query", "unreadable", "0s", json!({"pod": pod})),
            custom("example.com/v1", "Other", "other", "0s", json!({})),
            job_kind("queries.example.com", json!({"path": "/spec/paused"})),
            job_kind("jobs.example.com", Value::Null),
        ],
    );
    let expected = json!([
        ["serve", 0, 80, 1],
        ["serve", 0, 80, 1],
        ["urgent", 10, 20, 0],
        ["gated", 80, 85, 0],
        ["unreadable", null, null, 0]
    ]);
    assert_eq!(timeline(&report), expected);
    assert_eq!(
        [&report["workloads"][2]["kind"], &report["skipped"][0]["kind"]],
        ["Query", "Other"]
    );
    assert!(
        report["workloads"][4]["reason"].to_string().contains("spec.podSets[0].count fails"),
        "{report}"
    );
}
