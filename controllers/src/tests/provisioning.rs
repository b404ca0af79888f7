//! The check that asks an autoscaler for nodes. The numbers in the names are those of the bugs that other queues have had.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};
use sluice_crds::{API_VERSION, GROUP, PROVISIONING_CONTROLLER, keys};

use super::fixture::*;
use crate::prepare::items;

const CONSUMED: &str = "autoscaling.x-k8s.io/consume-provisioning-request";

fn config(spec: Value) -> Value {
    cluster_scoped(
        API_VERSION,
        "ProvisioningRequestConfig",
        "scale",
        with(json!({"provisioningClassName": "queued"}), spec),
    )
}

fn check(name: &str) -> Value {
    let parameters =
        json!({"apiGroup": GROUP, "kind": "ProvisioningRequestConfig", "name": "scale"});
    cluster_scoped(
        API_VERSION,
        "AdmissionCheck",
        name,
        json!({"controllerName": PROVISIONING_CONTROLLER, "parameters": parameters}),
    )
}

fn checked(mut cluster: Cluster, spec: Value, checks: &[&str]) -> Cluster {
    cluster.create(config(spec));
    checks.iter().for_each(|name| _ = cluster.create(check(name)));
    let strategy =
        json!({"admissionChecks": Vec::from_iter(checks.iter().map(|it| json!({"name": it})))});
    cluster
        .patch(&cluster_queue(0), &json!({"spec": {"admissionChecksStrategy": strategy}}))
        .unwrap();
    cluster
}

fn autoscaled(spec: Value) -> Cluster {
    checked(Cluster::new(4), spec, &["nodes"])
}

/// With a Job of two pods that waits for its request.
fn asking(spec: Value) -> Cluster {
    let mut cluster = autoscaled(spec);
    cluster.create(queued(job("train", 2)));
    cluster
}

fn with_pod_sets(sets: &[(&str, u32, &str)]) -> Value {
    let pod_set = |(name, count, app): &(&str, u32, &str)| json!({"name": name, "count": count, "template": template(app, "Never")});
    with(
        workload("w", 1, 0),
        json!({"spec": {"podSets": Vec::from_iter(sets.iter().map(pod_set))}}),
    )
}

impl Cluster {
    #[track_caller]
    fn request(&self) -> Value {
        let mut all = self.all("ProvisioningRequest.autoscaling.x-k8s.io");
        assert_eq!(all.len(), 1, "{}", json!(self.all("Workload")));
        all.remove(0)
    }

    fn requests_and_templates(&self) -> [usize; 2] {
        ["ProvisioningRequest.autoscaling.x-k8s.io", "PodTemplate"].map(|kind| self.all(kind).len())
    }

    fn answer_to(&mut self, request: &Value, kind: &str, status: &str) {
        let mut conditions = items(&request["status"]["conditions"]).to_vec();
        conditions.retain(|it| it["type"] != kind);
        conditions
            .push(json!({"type": kind, "status": status, "message": format!("it says {kind}")}));
        self.set_status(
            request,
            json!({"conditions": conditions, "provisioningClassDetails": {"pool": "p1"}}),
        );
    }

    fn answer(&mut self, kind: &str) {
        self.answer_to(&self.request(), kind, "True");
    }

    /// Of the first Workload.
    fn check_state(&self) -> Value {
        self.all("Workload")[0]["status"]["admissionChecks"][0].clone()
    }

    pub(super) fn said(&self, reason: &str) -> Vec<String> {
        self.api
            .events
            .iter()
            .filter(|(_, it)| it.reason == reason)
            .map(|(_, it)| it.message.clone())
            .collect()
    }
}

#[test]
fn a_job_waits_for_its_request_which_comes_after_its_template_p1_p10() {
    let selector = json!({"nodeSelector": [{"key": "example.com/pool", "valueFromProvisioningClassDetail": "pool"}, {"key": "lacking", "valueFromProvisioningClassDetail": "none"}]});
    let mut cluster =
        autoscaled(json!({"parameters": {"a": "1", "b": "2"}, "podSetUpdates": selector}));
    cluster.create(with(queued(job("train", 2)), annotation("provreq.kueue.x-k8s.io/b", "3")));
    let (request, template) = (cluster.request(), cluster.all("PodTemplate").remove(0));
    let wanted = format!("{}-nodes-1", name(&cluster.workload_of("train")));
    let pod_sets = json!([{"count": 2, "podTemplateRef": {"name": format!("ppt-{wanted}-main")}}]);
    assert_eq!(name(&request), wanted);
    assert_eq!(
        request["spec"],
        json!({"provisioningClassName": "queued", "parameters": {"a": "1", "b": "3"}, "podSets": pod_sets})
    );
    assert_eq!(template["template"]["spec"]["nodeSelector"], json!({"pool": "reserved"}));
    assert_eq!(template["template"]["metadata"]["labels"]["batch.kubernetes.io/job-name"], "train");
    assert_eq!(template["metadata"]["ownerReferences"][0]["uid"], request["metadata"]["uid"]);
    let first = |kind: &str| {
        cluster
            .history
            .changes
            .iter()
            .position(|it| it.key.0.starts_with(kind) && it.key.1.name.contains("train"))
            .unwrap()
    };
    assert!(first("PodTemplate") < first("ProvisioningRequest"));
    assert_eq!((cluster.restart(), cluster.running_pods("train").len()), (0, 0));

    cluster.answer("Accepted");
    cluster.answer_to(&cluster.request(), "Provisioned", "False");
    assert_eq!(cluster.check_state()["message"], "it says Provisioned");
    assert_eq!(cluster.said("UpdatedAdmissionCheck").last().unwrap(), "nodes: it says Provisioned");
    cluster.answer("Provisioned");
    let pods = cluster.running_pods("train");
    assert_eq!((pods.len(), &pods[0]["metadata"]["annotations"][CONSUMED]), (2, &json!(wanted)));
    assert_eq!(
        pods[0]["spec"]["nodeSelector"],
        json!({"pool": "reserved", "example.com/pool": "p1"})
    );
    assert_eq!(
        cluster.said("AdmissionCheckUpdated"),
        [
            "Admission check nodes updated state from Pending to Ready with message: it says Provisioned"
        ]
    );
    assert_eq!((cluster.restart(), cluster.said("ProvisioningRequestCreated").len()), (0, 1));
}

#[test]
fn a_request_that_keeps_failing_is_made_four_times_with_pauses_p2() {
    for failure in ["Failed", "BookingExpired"] {
        let mut cluster = asking(json!({}));
        for (attempt, pause) in [(1, 60), (2, 120), (3, 240)] {
            assert!(name(&cluster.request()).ends_with(&format!("-nodes-{attempt}")));
            cluster.answer(failure);
            cluster.jump(SignedDuration::from_secs(pause - 1));
            assert_eq!(
                (cluster.requests_and_templates(), cluster.reserved(), cluster.restart()),
                ([0, 0], json!("0"), 0)
            );
            cluster.advance(Duration::from_secs(1));
        }
        assert!(name(&cluster.request()).ends_with("-nodes-4"));
        cluster.answer(failure);
        assert_eq!(
            (&cluster.workload_of("train")["spec"]["active"], cluster.requests_and_templates()),
            (&json!(false), [0, 0])
        );
        assert_eq!(
            cluster.said("AdmissionCheckRejected"),
            [format!("Rejected by AdmissionCheck nodes (it says {failure})")]
        );
    }
}

#[test]
fn requests_go_with_the_quota_p3_p13() {
    let mut cluster = asking(json!({}));
    let urgent = cluster.create(workload("urgent", 4, 9));
    assert_eq!(
        (name(&cluster.request()), cluster.requests_and_templates()),
        ("urgent-nodes-1", [1, 1])
    );
    cluster.delete(&urgent);
    for (policy, left) in [("Hold", 0), ("None", 1), ("HoldAndDrain", 0), ("None", 1)] {
        cluster.patch(&cluster_queue(0), &json!({"spec": {"stopPolicy": policy}})).unwrap();
        assert_eq!(cluster.requests_and_templates(), [left, left], "{policy}");
    }
    cluster.answer("Provisioned");
    cluster.succeed("train");
    assert_eq!(cluster.requests_and_templates(), [0, 0]);
}

#[test]
fn with_clean_up_turned_off_an_evicted_workload_keeps_its_request() {
    let mut cluster = checked(
        Cluster::configured("featureGates: {CleanupProvisioningRequestsOnEviction: false}", 4),
        json!({}),
        &["nodes"],
    );
    cluster.create(queued(job("train", 2)));
    cluster.answer("Accepted");
    let request = cluster.request();
    let urgent = cluster.create(workload("urgent", 4, 9));
    assert_eq!(cluster.requests_and_templates(), [2, 2]);
    cluster.delete(&urgent);
    assert_eq!(cluster.request(), request);
    cluster.answer("CapacityRevoked");
    cluster.patch(&cluster.workload_of("train"), &json!({"spec": {"active": true}})).unwrap();
    assert!(cluster.request()["status"].is_null());
}

#[test]
fn a_running_job_outlives_its_booking_its_config_and_its_request_p4() {
    let mut cluster = asking(json!({}));
    cluster.answer("Provisioned");
    let before = cluster.workload_of("train");
    cluster.answer("BookingExpired");
    cluster
        .patch(&config(json!({})), &json!({"spec": {"provisioningClassName": "another"}}))
        .unwrap();
    cluster.delete(&cluster.request());
    assert_eq!((cluster.workload_of("train"), cluster.requests_and_templates()), (before, [0, 0]));
}

#[test]
fn revoked_capacity_deactivates_a_running_job_and_a_late_failure_retries_it_p12() {
    for (condition, is_active) in [("CapacityRevoked", false), ("Failed", true)] {
        let mut cluster = asking(json!({}));
        cluster.answer("Provisioned");
        cluster.answer(condition);
        assert_eq!(cluster.workload_of("train")["spec"]["active"] != false, is_active);
        assert_eq!((cluster.running_pods("train").len(), cluster.reserved()), (0, json!("0")));
        assert!(cluster.check_state()["podSetUpdates"].is_null());
    }
}

#[test]
fn only_pod_sets_with_pods_and_a_managed_resource_are_asked_for_p6_p7() {
    let mut cluster = autoscaled(json!({}));
    let workload = cluster.create(with_pod_sets(&[("idle", 0, "a"), ("busy", 1, "b")]));
    assert_eq!(
        cluster.request()["spec"]["podSets"],
        json!([{"count": 1, "podTemplateRef": {"name": "ppt-w-nodes-1-busy"}}])
    );
    cluster.delete(&workload);
    cluster.create(with_pod_sets(&[("idle", 0, "a")]));
    assert_eq!(
        (&cluster.check_state()["state"], cluster.requests_and_templates()),
        (&json!("Ready"), [0, 0])
    );

    let mut cluster = asking(json!({"managedResources": ["memory"]}));
    assert_eq!(
        (cluster.running_pods("train").len(), &cluster.check_state()["message"]),
        (2, &json!("the provisioning request is not needed"))
    );
    let containers =
        json!([{"name": "c", "image": "busybox", "resources": {"limits": {"memory": "1Gi"}}}]);
    cluster.create(with(
        queued(job("limited", 1)),
        json!({"spec": {"template": {"spec": {"containers": containers}}}}),
    ));
    assert_eq!(
        cluster.all("PodTemplate")[0]["template"]["spec"]["containers"][0]["resources"]["requests"],
        json!({"memory": "1Gi"})
    );
}

#[test]
fn merged_pod_sets_share_a_template_and_all_get_the_updates_p8() {
    for (policy, counts) in [
        (json!(null), vec![1, 2, 1]),
        (json!("IdenticalPodTemplates"), vec![3, 1]),
        (json!("IdenticalWorkloadSchedulingRequirements"), vec![4]),
    ] {
        let mut cluster = autoscaled(json!({"podSetMergePolicy": policy}));
        cluster.create(with_pod_sets(&[("a", 1, "x"), ("b", 2, "x"), ("c", 1, "y")]));
        assert_eq!(
            Vec::from_iter(
                items(&cluster.request()["spec"]["podSets"])
                    .iter()
                    .map(|it| it["count"].as_u64().unwrap())
            ),
            counts
        );
        cluster.answer("Provisioned");
        assert_eq!(
            Vec::from_iter(
                items(&cluster.check_state()["podSetUpdates"]).iter().map(|it| it["name"].clone())
            ),
            ["a", "b", "c"]
        );
    }
}

#[test]
fn pod_sets_on_different_flavors_are_not_merged() {
    let mut cluster = autoscaled(json!({"podSetMergePolicy": "IdenticalPodTemplates"}));
    cluster.create(cluster_scoped(
        API_VERSION,
        "ResourceFlavor",
        "spot",
        json!({"nodeLabels": {"pool": "spot"}}),
    ));
    let flavors = ["default", "spot"]
        .map(|name| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": 1}]}));
    cluster.patch(&cluster_queue(0), &json!({"spec": {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]}})).unwrap();
    cluster.create(with_pod_sets(&[("a", 1, "x"), ("b", 1, "x")]));
    assert_eq!(
        Vec::from_iter(
            cluster
                .all("PodTemplate")
                .iter()
                .map(|it| it["template"]["spec"]["nodeSelector"]["pool"].clone())
        ),
        ["reserved", "spot"]
    );
}

#[test]
fn a_template_that_somebody_else_made_or_edited_buys_nothing_p9() {
    let mut cluster = autoscaled(json!({}));
    let larger = json!({"template": {"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "64"}}}]}}});
    let forged = cluster.create(with(
        object("v1", "PodTemplate", "ppt-w-nodes-1-main", Value::Null),
        larger.clone(),
    ));
    let cpu = |cluster: &Cluster| {
        cluster.get(&forged).unwrap()["template"]["spec"]["containers"][0]["resources"]["requests"]
            ["cpu"]
            .clone()
    };
    cluster.create(workload("w", 1, 0));
    let first = cluster.request();
    assert_eq!(cpu(&cluster), "1");
    cluster.patch(&forged, &larger).unwrap();
    assert_eq!(cpu(&cluster), "1");
    assert_ne!(cluster.request()["metadata"]["uid"], first["metadata"]["uid"]);
}

#[test]
fn a_request_that_somebody_else_made_admits_nothing_and_is_left_alone() {
    let mut cluster = autoscaled(json!({}));
    let foreign = cluster.create(object(
        "autoscaling.x-k8s.io/v1",
        "ProvisioningRequest",
        "w-nodes-1",
        json!({}),
    ));
    cluster.answer("Provisioned");
    cluster.create(workload("w", 1, 0));
    assert_eq!(
        cluster.check_state()["message"],
        "Error creating ProvisioningRequest \"w-nodes-1\": another object has that name"
    );
    cluster.delete(&foreign);
    assert_eq!(cluster.request()["metadata"]["ownerReferences"][0]["name"], "w");
}

#[test]
fn updates_leave_a_pod_matching_its_workload_p11() {
    let mut cluster = autoscaled(
        json!({"podSetUpdates": {"nodeSelector": [{"key": "example.com/pool", "valueFromProvisioningClassDetail": "pool"}]}, "managedResources": ["memory"]}),
    );
    let containers =
        json!([{"name": "c", "image": "busybox", "resources": {"requests": {"memory": "1Gi"}}}]);
    cluster.create(queued(member("group", "plain", 2)));
    cluster.create(with(
        queued(member("group", "special", 2)),
        json!({"spec": {"containers": containers}}),
    ));
    let uid = cluster.all("Workload")[0]["metadata"]["uid"].clone();
    cluster.answer("Provisioned");
    let pools = Vec::from_iter(
        cluster
            .running_pods("group")
            .iter()
            .map(|it| it["spec"]["nodeSelector"]["example.com/pool"].clone()),
    );
    assert_eq!((pools, cluster.restart()), (vec![json!(null), json!("p1")], 0));
    assert_eq!(cluster.all("Workload")[0]["metadata"]["uid"], uid);
}

#[test]
fn a_changed_config_replaces_a_waiting_request_and_a_deleted_one_is_named() {
    let mut cluster = asking(json!({}));
    let first = cluster.request();
    cluster.patch(&config(json!({})), &json!({"spec": {"parameters": {"a": "1"}}})).unwrap();
    assert_eq!(
        (name(&cluster.request()), &cluster.request()["spec"]["parameters"]["a"]),
        (name(&first), &json!("1"))
    );

    let active = |cluster: &Cluster| {
        condition(&cluster.get(&check("nodes")).unwrap(), keys::ACTIVE)["message"].clone()
    };
    cluster.delete(&config(json!({})));
    assert_eq!(active(&cluster), "ProvisioningRequestConfig \"scale\" not found");
    assert_eq!(
        cluster.check_state()["message"],
        "the check is not active: ProvisioningRequestConfig \"scale\" not found"
    );
    cluster.patch(&check("nodes"), &json!({"spec": {"parameters": {"kind": "Secret"}}})).unwrap();
    assert!(active(&cluster).to_string().contains("wrong kind"));
    cluster.patch(&check("nodes"), &check("nodes")).unwrap();
    cluster.create(config(json!({})));
    cluster.answer("Provisioned");
    assert_eq!(cluster.running_pods("train").len(), 2);
}

#[test]
fn an_autoscaler_that_never_answers_holds_no_quota_for_long_and_rejects_nothing() {
    let mut cluster = asking(json!({"retryStrategy": {"backoffLimitCount": 1}}));
    for _ in 0..3 {
        assert!(
            cluster.check_state()["message"].to_string().contains("No autoscaler has accepted")
        );
        cluster.jump(SignedDuration::from_mins(5));
        assert_eq!((cluster.reserved(), cluster.requests_and_templates()), (json!("0"), [0, 0]));
        cluster.jump(SignedDuration::from_mins(5));
    }
    cluster.answer("Failed");
    cluster.jump(SignedDuration::from_mins(1));
    cluster.answer("Accepted");
    cluster.jump(SignedDuration::from_hours(5));
    cluster.answer("Provisioned");
    assert_eq!(cluster.running_pods("train").len(), 2);
}

#[test]
fn two_checks_and_a_long_name_are_each_followed() {
    let mut cluster = checked(Cluster::new(4), json!({}), &["a", "b"]);
    let workload = cluster.create(with(
        workload("w", 1, 0),
        json!({"metadata": {"name": format!("{}.abc", "w".repeat(246))}}),
    ));
    assert_eq!((cluster.requests_and_templates(), cluster.restart()), ([2, 2], 0));
    for (request, is_admitted) in
        cluster.all("ProvisioningRequest.autoscaling.x-k8s.io").iter().zip([false, true])
    {
        assert!(sluice_crds::validation::is_subdomain(name(request)), "{}", name(request));
        cluster.answer_to(request, "Provisioned", "True");
        assert_eq!(is_true(&cluster.get(&workload).unwrap(), keys::ADMITTED), is_admitted);
    }
}

#[test]
fn on_a_topology_the_places_are_chosen_when_the_new_nodes_are_there() {
    let mut cluster = checked(
        Cluster::with_hosts([]),
        json!({"podSetUpdates": {"nodeSelector": [{"key": "example.com/pool", "valueFromProvisioningClassDetail": "pool"}]}}),
        &["nodes"],
    );
    cluster.create(with(
        queued(job("train", 2)),
        json!({"spec": {"template": annotation(keys::POD_SET_REQUIRED_TOPOLOGY, RACK)}}),
    ));
    let delayed = |cluster: &Cluster| {
        cluster.workload_of("train")["status"]["admission"]["podSetAssignments"][0]["delayedTopologyRequest"].clone()
    };
    cluster.create(host("old", "a", 8));
    cluster.answer("Provisioned");
    assert_eq!((delayed(&cluster), cluster.restart()), (json!("Pending"), 0));
    assert!(!is_true(&cluster.workload_of("train"), keys::ADMITTED));
    for name in ["new-1", "new-2"] {
        cluster.create(with(host(name, "b", 1), label("example.com/pool", "p1")));
    }
    assert_eq!(
        (cluster.nodes_of("train"), delayed(&cluster)),
        (vec!["new-1".to_owned(), "new-2".to_owned()], json!("Ready"))
    );
    assert_eq!(cluster.restart(), 0);
}

#[test]
fn work_that_ran_before_its_queue_had_the_check_asks_for_nothing() {
    let mut cluster = Cluster::new(4);
    cluster.create(queued(job("train", 2)));
    let mut cluster = checked(cluster, json!({}), &["nodes"]);
    cluster.jump(SignedDuration::from_hours(1));
    assert_eq!(
        (cluster.running_pods("train").len(), cluster.said("ProvisioningRequestCreated").len()),
        (2, 0)
    );
}

#[test]
fn a_template_that_is_changed_again_and_again_is_given_up_with_a_message() {
    let mut cluster = autoscaled(json!({}));
    let suspended = with(queued(job("train", 2)), json!({"spec": {"suspend": true}}));
    cluster.api.store(suspended);
    let larger = json!([{"name": "c", "resources": {"requests": {"cpu": "64"}}}]);
    // As a mutating webhook would, this changes each template before the operator sees it.
    for _ in 0..30 {
        cluster.operator.as_mut().unwrap().take_turn(&mut cluster.api);
        for template in cluster.all("PodTemplate") {
            cluster
                .api
                .store(with(template, json!({"template": {"spec": {"containers": larger}}})));
        }
    }
    let message = cluster.check_state()["message"].to_string();
    assert!(message.contains("something keeps changing"), "{message}");
    assert_eq!(cluster.all("ProvisioningRequest.autoscaling.x-k8s.io").len(), 0);
}

#[test]
fn work_that_finds_no_places_does_not_keep_its_quota() {
    for (managed, minutes) in [("cpu", 30), ("memory", 1)] {
        let mut cluster =
            checked(Cluster::with_hosts([]), json!({"managedResources": [managed]}), &["nodes"]);
        cluster.create(queued(job("train", 2)));
        if managed == "cpu" {
            cluster.answer("Provisioned");
        }
        cluster.jump(SignedDuration::from_secs(minutes * 60 - 1));
        assert_eq!(cluster.reserved(), "2");
        cluster.advance(Duration::from_secs(1));
        assert_eq!(cluster.reserved(), "0");
    }
}
