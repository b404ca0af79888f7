use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluice_crds::config::Configuration;

use super::*;

fn decode<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

/// The level and reason of each finding.
fn findings(check: impl FnOnce(&mut Report)) -> Vec<String> {
    let mut report = Report::default();
    check(&mut report);
    let word = |it: &Value| format!("{} {}", it["level"], it["reason"]).replace('"', "");
    json!(report)["findings"].as_array().unwrap().iter().map(word).collect()
}

#[test]
fn kueue_stands_in_the_way_until_its_pods_are_gone_and_sluice_never_does() {
    let check = |change: Value| {
        let mut manager = json!({
            "metadata": {"name": install::MANAGER, "namespace": DEFAULT_NAMESPACE},
            "spec": {"replicas": 0, "template": {}, "selector": {"matchLabels": {"control-plane": "controller-manager"}}},
        });
        json_patch::merge(&mut manager, &change);
        findings(|report| install::check_manager(&decode(manager), report))
    };
    assert_eq!(check(json!({})), [""; 0]);
    assert_eq!(check(json!({"status": {"replicas": 1}})), ["Blocker KueueRunning"]);
    let labels = json!({"sluice.dev/operator": "true"});
    assert_eq!(check(json!({"metadata": {"labels": labels}, "spec": {"replicas": 2}})), [""; 0]);
    let helm =
        json!({"spec": {"selector": {"matchLabels": {"app.kubernetes.io/instance": "kueue"}}}});
    assert_eq!(check(helm), ["Blocker SelectorDiffers"]);
}

#[test]
fn a_release_under_other_names_stands_in_the_way() {
    let webhooks = |name: &str| {
        let stored =
            json!({"metadata": {"name": name}, "webhooks": [{"name": "vclusterqueue.kb.io"}]});
        findings(|report| install::check_webhooks(&stored, report))
    };
    assert_eq!(webhooks("kueue-validating-webhook-configuration"), [""; 0]);
    assert_eq!(webhooks("foo-kueue-validating-webhook-configuration"), ["Blocker OtherNames"]);
    let mut config = Configuration::default();
    assert_eq!(findings(|report| install::check_names(&config, report)), [""; 0]);
    config.internal_cert_management.webhook_secret_name.insert_str(0, "foo-");
    assert_eq!(findings(|report| install::check_names(&config, report)), ["Blocker OtherNames"]);
}

#[test]
fn the_overlay_is_asked_for_until_it_is_installed() {
    let check = |stored: &[&str], is_kueues: bool| {
        let mut definition = json!(sluice_crds::workload_v1beta1());
        definition["status"] = json!({"storedVersions": stored});
        if is_kueues {
            definition["spec"]["versions"][0]["schema"].take();
        }
        findings(|report| {
            install::check_versions(&definition, report);
            install::check_overlay(&definition, report);
        })
    };
    assert_eq!(check(&["v1beta2"], true), [""; 0]);
    assert_eq!(check(&["v1beta1", "v1beta2"], true), ["Blocker NeedsOverlay"]);
    assert_eq!(check(&["v1beta1", "v1beta2"], false), [""; 0]);
    assert_eq!(check(&["v1alpha1", "v1beta2"], true), ["Blocker StoredVersion"]);
}

#[test]
fn gates_are_read_from_kueues_command_line_in_each_spelling() {
    for args in [&["--feature-gates=PriorityBoost=true"][..], &["-feature-gates", "Teleport=true"]]
    {
        let pod = json!({"spec": {"containers": [{"name": "manager", "args": args}]}});
        let manager = decode(json!({"spec": {"selector": {}, "template": pod}}));
        let found = findings(|report| drop(settings::check(None, Some(&manager), report)));
        assert_eq!(found, ["Blocker InvalidConfiguration", "Warning NoConfiguration"]);
    }
}

#[test]
fn a_stopped_queue_hides_no_unsupported_feature() {
    let check = |controller: &str| {
        let quota = json!({"name": "f", "resources": [{"name": "cpu", "nominalQuota": 1}]});
        let queues = Queues {
            queues: decode(json!([{"metadata": {"name": "q"}, "spec": {
                "stopPolicy": "Hold",
                "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [quota]}],
                "admissionChecksStrategy": {"admissionChecks": [{"name": "c"}, {"name": "gone"}]},
            }}])),
            cohorts: Vec::new(),
            checks: decode(
                json!([{"metadata": {"name": "c"}, "spec": {"controllerName": controller}}]),
            ),
        };
        findings(|report| queues.check(report))
    };
    assert_eq!(check("example.com/mine"), [""; 0]);
    assert_eq!(check("kueue.x-k8s.io/multikueue"), ["Warning NeedsMultiKueueRights"]);
}

#[test]
fn work_blocks_while_it_lasts_and_needs_what_sluice_lacks() {
    let check = |workload: Value| {
        let work = WorkloadChecker { config: Some(&Configuration::default()), has_overlay: false };
        findings(|report| work.check(decode(workload), report))
    };
    let owned_by = |api_version: &str, kind: &str| {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": "a", "uid": "1"});
        json!({"metadata": {"ownerReferences": [owner]}})
    };
    assert_eq!(check(owned_by("batch/v1", "Job")), [""; 0]);
    assert_eq!(check(owned_by("v1", "Pod")), ["Blocker FrameworkNotEnabled"]);
    let mut ray = owned_by("ray.io/v1", "RayJob");
    assert_eq!(check(ray.clone()), ["Blocker FrameworkNotEnabled"]);
    ray["status"] = json!({"conditions": [{
        "type": "Finished", "status": "True", "reason": "Succeeded", "message": "",
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    }]});
    assert_eq!(check(ray), ["Warning FrameworkNotEnabled"]);
    let placed =
        json!({"spec": {"podSets": [{"template": {}, "topologyRequest": {"required": "rack"}}]}});
    assert_eq!(check(placed), [""; 0]);
    let claims = json!({"spec": {"resourceClaims": [{"name": "gpu"}]}});
    assert_eq!(check(json!({"spec": {"podSets": [{"template": claims}]}})), [""; 0]);
    assert_eq!(
        check(json!({"spec": {"preemptionGates": [{"name": "a"}]}})),
        ["Blocker UnsupportedFeature"]
    );
    let old = json!({"metadata": {"managedFields": [{"apiVersion": "kueue.x-k8s.io/v1beta1"}]}});
    assert_eq!(check(old), ["Blocker NeedsOverlay"]);
}

#[test]
fn crds_of_a_release_stand_in_the_way_unless_it_is_sluices() {
    let check = |metadata: Value| {
        findings(|report| helm::check_definition(&json!({"metadata": metadata}), report))
    };
    let of = |chart| json!({"helm.sh/chart": chart, "app.kubernetes.io/managed-by": "Helm"});
    let annotations =
        json!({"meta.helm.sh/release-name": "kueue", "helm.sh/resource-policy": "keep"});
    assert_eq!(check(json!({})), [""; 0]);
    assert_eq!(check(json!({"labels": of("sluice-0.1.0"), "annotations": annotations})), [""; 0]);
    assert_eq!(check(json!({"labels": of("kueue-0.19.2")})), ["Blocker HelmOwnsCrds"]);
    assert_eq!(check(json!({"annotations": annotations})), ["Blocker HelmOwnsCrds"]);
}

#[test]
fn a_monitor_that_would_lose_its_service_stands_in_the_way() {
    let lasting = json!({"app.kubernetes.io/name": "kueue", "app.kubernetes.io/component": "metrics-service"});
    let mut of_release =
        json!({"helm.sh/chart": "kueue-0.19.2", "app.kubernetes.io/instance": "kueue"});
    json_patch::merge(&mut of_release, &lasting);
    let service: Service = decode(json!({"metadata": {"labels": of_release}}));
    let blocks = |stored, is_upgrade, labels: &Value, selector: &Value| {
        let metadata = json!({"namespace": DEFAULT_NAMESPACE, "labels": labels});
        let monitor =
            json!({"metadata": metadata, "spec": {"selector": {"matchLabels": selector}}});
        let scraped = monitors::MetricsService::new(stored, None, is_upgrade);
        findings(|report| scraped.check_monitor(&monitor, report))
            == ["Blocker MonitorMatchesNothing"]
    };
    let (stored, none, by_instance) =
        (Some(&service), json!({}), json!({"app.kubernetes.io/instance": "kueue"}));
    assert!(blocks(stored, false, &of_release, &of_release));
    assert!(blocks(None, false, &of_release, &of_release), "its Service has been deleted");
    assert!(!blocks(stored, true, &of_release, &of_release), "the upgrade replaces it");
    assert!(blocks(stored, true, &none, &of_release), "it is somebody's own");
    assert!(
        blocks(stored, false, &none, &by_instance) && !blocks(stored, true, &none, &by_instance)
    );
    assert!(!blocks(stored, false, &none, &lasting));
    assert!(!blocks(stored, false, &none, &json!({"app": "other"})));
}

#[test]
fn kueue_is_found_under_any_name_and_must_elect_a_leader() {
    let is_manager = |chart: &str| {
        let labels = json!({"app.kubernetes.io/name": "batch", "helm.sh/chart": chart});
        install::is_manager(&decode(
            json!({"metadata": {"name": "x-controller-manager", "labels": labels}}),
        ))
    };
    assert_eq!(
        ["kueue-0.19.2", "kueue-populator-1.0", "jobset-0.9.0"].map(is_manager),
        [true, false, false]
    );

    let check = |elects: bool| {
        let file = json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "leaderElection": {"leaderElect": elects}});
        let config = Configuration::parse(file.to_string().as_bytes()).unwrap();
        findings(|report| install::check_election(&config, report))
    };
    assert_eq!([check(true), check(false)], [&[][..], &["Blocker NoLeaderElection"]]);
}
