//! Quota for DRA devices. The numbers in the names are those of the bugs that other queues have had.

use std::time::Duration;

use serde_json::{Value, json};
use sluice_crds::keys;

use super::fixture::*;
use crate::cache::Feed;
use crate::kinds::Config;
use crate::prepare::items;

const API: &str = "resource.k8s.io/v1";
const GPU: &str = "example.com/gpu";
const MEMORY: &str = "gpu.memory";
const DRIVER: &str = "gpu.example.com";
const MAPPINGS: &str = "
integrations: {frameworks: [batch/job, pod]}
resources:
  deviceClassMappings:
  - {name: example.com/gpu, deviceClassNames: [gpu, other-gpu]}
  - {name: example.com/nic, deviceClassNames: [nic]}
  - name: gpu.memory
    deviceClassNames: [mig]
    sources: [{counter: {name: memory, driver: gpu.example.com, deviceSelector: {cel: {expression: \"device.driver == 'gpu.example.com'\"}}}}]
";

fn with_devices(more_settings: &str) -> Cluster {
    let mut cluster = Cluster::configured(&format!("{MAPPINGS}{more_settings}"), 100);
    let quotas = [
        ("cpu", "100"),
        (GPU, "4"),
        ("example.com/nic", "4"),
        ("vendor.com/a", "4"),
        (MEMORY, "80Gi"),
    ];
    let resources = quotas.map(|(name, quota)| json!({"name": name, "nominalQuota": quota}));
    let group = json!({"coveredResources": quotas.map(|it| it.0), "flavors": [{"name": "default", "resources": resources}]});
    cluster.patch(&cluster_queue(0), &json!({"spec": {"resourceGroups": [group]}})).unwrap();
    cluster
}

fn claim_spec(requests: Value) -> Value {
    json!({"devices": {"requests": Vec::from_iter(items(&requests).iter().map(|it| json!({"name": "r", "exactly": it})))}})
}

fn claim_template(name: &str, requests: Value) -> Value {
    object(API, "ResourceClaimTemplate", name, json!({"spec": claim_spec(requests)}))
}

fn of(class: &str, count: i64) -> Value {
    json!({"deviceClassName": class, "count": count})
}

fn selecting(class: &str, count: i64, expression: &str) -> Value {
    with(of(class, count), json!({"selectors": [{"cel": {"expression": expression}}]}))
}

fn class(name: &str, spec: Value) -> Value {
    cluster_scoped(API, "DeviceClass", name, spec)
}

fn backing(name: &str, resource: &str) -> Value {
    class(name, json!({"extendedResourceName": resource}))
}

/// Each device has, and consumes, that much memory.
fn slice(name: &str, sizes: &[&str]) -> Value {
    let device = |size: &&str| {
        let memory = json!({"memory": {"value": size}});
        let attributes = json!({"model": {"string": "A100"}, "driverVersion": {"version": "1.2.3"}, "pci.io/bus": {"int": 3}});
        json!({"name": "d", "attributes": attributes, "capacity": memory, "consumesCounters": [{"counterSet": "card", "counters": memory}]})
    };
    let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
    cluster_scoped(
        API,
        "ResourceSlice",
        name,
        json!({"driver": DRIVER, "pool": pool, "devices": Vec::from_iter(sizes.iter().map(device))}),
    )
}

fn job_with(name: &str, pods: u32, spec: Value) -> Value {
    with(queued(job(name, pods)), json!({"spec": {"template": {"spec": spec}}}))
}

fn claiming(name: &str, pods: u32, template: &str) -> Value {
    job_with(
        name,
        pods,
        json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": template}]}),
    )
}

fn container(limits: Value) -> Value {
    json!({"name": "c", "image": "busybox", "resources": {"limits": limits}})
}

fn limited(name: &str, limits: Value) -> Value {
    job_with(name, 1, json!({"containers": [container(limits)]}))
}

impl Cluster {
    fn submit_claim(&mut self, name: &str, requests: Value) {
        self.create(claim_template(name, requests));
        self.create(claiming(name, 1, name));
    }

    fn replace(&mut self, object: Value) {
        self.delete(&object);
        self.create(object);
    }

    /// What is reserved for the owner, less CPU.
    #[track_caller]
    fn charge(&self, owner: &str) -> Value {
        let usage =
            self.workload_of(owner)["status"]["admission"]["podSetAssignments"][0]["resourceUsage"]
                .clone();
        assert!(!usage.is_null(), "{}", self.why(owner));
        with(usage, json!({"cpu": null}))
    }
}

#[test]
fn every_entry_and_request_of_every_pod_is_charged_and_the_rest_waits() {
    let mut cluster = with_devices("");
    cluster.create(claim_template("pair", json!([of("gpu", 1), {"deviceClassName": "nic"}])));
    let twice = json!({"resourceClaims": [{"name": "a", "resourceClaimTemplateName": "pair"}, {"name": "b", "resourceClaimTemplateName": "pair"}]});
    cluster.create(job_with("first", 2, twice));
    assert_eq!(cluster.charge("first"), json!({GPU: "4", "example.com/nic": "4"}));
    cluster.submit_claim("second", json!([of("other-gpu", 1)]));
    cluster.assert_waits("second", "insufficient unused quota for example.com/gpu");
    assert_eq!(cluster.restart(), 0);
    cluster.succeed("first");
    assert_eq!(cluster.running_pods("second").len(), 1);
}

#[test]
fn a_claim_that_cannot_be_charged_says_why_holds_up_nobody_and_goes_on_when_mended_d9() {
    let first_available =
        json!({"spec": {"spec": {"devices": {"requests": [{"name": "r", "firstAvailable": []}]}}}});
    let one = |request| Some(claim_template("t", json!([request])));
    for (template, fragment) in [
        (None, "failed to get claim spec for ResourceClaimTemplate t"),
        (
            Some(with(claim_template("t", json!([])), first_available)),
            "FirstAvailable device selection is not supported",
        ),
        (
            one(json!({"deviceClassName": "gpu", "allocationMode": "All"})),
            "AllocationMode 'All' is not supported",
        ),
        (
            one(json!({"deviceClassName": "gpu", "adminAccess": true})),
            "AdminAccess is not supported",
        ),
        (one(of("tpu", 1)), "DeviceClass tpu is not mapped in DRA configuration for podset main"),
        (one(selecting("nic", 1, "true")), "failed to get DeviceClass nic"),
        (one(selecting("gpu", 1, "device.(")), "CEL compilation failed"),
        (
            one(selecting("gpu", 1, "device.attributes['gpu.example.com'].lacking")),
            "CEL evaluation failed for DeviceClass gpu",
        ),
        (
            one(selecting(
                "gpu",
                1,
                &format!("{}true{}", "[1,2,3,4,5,6,7,8].all(a, ".repeat(7), ")".repeat(7)),
            )),
            "steps for all devices",
        ),
        (one(selecting("gpu", 1, r"device.driver.matches('\\pL{100}')")), "too large"),
        (one(selecting("gpu", 2, "true")), "1 device(s) match in the cluster but 2 requested"),
    ] {
        let mut cluster = with_devices("");
        cluster
            .patch(&cluster_queue(0), &json!({"spec": {"queueingStrategy": "StrictFIFO"}}))
            .unwrap();
        for object in [class("gpu", json!({})), slice("a", &["40Gi"])].into_iter().chain(template) {
            cluster.create(object);
        }
        cluster.create(claiming("bad", 1, "t"));
        cluster.assert_waits("bad", "spec.podSets[0].template.spec.resourceClaims[0]: ");
        cluster.assert_waits("bad", fragment);
        assert_eq!(state(&cluster.workload_of("bad"), keys::QUOTA_RESERVED), "False/Inadmissible");
        let version = cluster.api.version();
        cluster.advance(Duration::from_secs(3));
        assert_eq!((cluster.api.version(), cluster.restart()), (version, 0), "{fragment}");
        cluster.create(queued(job("good", 1)));
        assert_eq!(cluster.running_pods("good").len(), 1, "{fragment}");
        cluster.replace(claim_template("t", json!([of("gpu", 1)])));
        assert_eq!(cluster.running_pods("bad").len(), 1, "{fragment}");
    }
}

#[test]
fn a_claim_that_pods_share_by_name_is_refused() {
    let mut cluster = with_devices("");
    cluster.create(job_with(
        "shared",
        1,
        json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}),
    ));
    cluster.assert_waits("shared", "does not support use of resource claims");
}

#[test]
fn selectors_see_devices_as_the_scheduler_does() {
    let mut cluster = with_devices("");
    cluster.create(class(
        "gpu",
        json!({"selectors": [{"cel": {"expression": "device.driver == 'gpu.example.com'"}}]}),
    ));
    cluster.create(slice("a", &["20Gi", "40Gi"]));
    cluster.create(with(slice("b", &["80Gi"]), json!({"spec": {"driver": "another.com"}})));
    for (expression, found) in [
        ("device.attributes['gpu.example.com'].model == 'A100'", 2),
        ("device.attributes['gpu.example.com'].model.lowerAscii().matches('^h')", 0),
        ("device.attributes['pci.io'].bus == 3", 2),
        ("has(device.attributes['unknown.io'].bus) || 'x' in device.capacity['unknown.io']", 0),
        ("device.capacity['gpu.example.com'].memory.compareTo(quantity('30Gi')) >= 0", 1),
        ("device.attributes['gpu.example.com'].driverVersion.isGreaterThan(semver('1.2.0'))", 2),
        (
            "cel.bind(own, device.capacity['gpu.example.com'], own.memory.isLessThan(quantity('21Gi')))",
            1,
        ),
    ] {
        cluster.submit_claim("probe", json!([selecting("gpu", 3, expression)]));
        cluster.assert_waits("probe", &format!("{found} device(s) match in the cluster but 3"));
        cluster.delete(&job("probe", 1));
        cluster.delete(&claim_template("probe", json!([])));
    }
}

#[test]
fn a_device_serves_one_request_and_a_new_slice_lets_the_work_go_on() {
    let mut cluster = with_devices("");
    cluster.create(class("gpu", json!({})));
    cluster.submit_claim("from-zero", json!([selecting("gpu", 1, "true")]));
    assert_eq!(cluster.charge("from-zero"), json!({GPU: "1"}));
    cluster.create(slice("a", &["40Gi"]));
    cluster
        .submit_claim("two", json!([selecting("gpu", 1, "true"), selecting("gpu", 1, "1 == 1")]));
    cluster.assert_waits("two", "0 device(s) match");
    cluster.create(slice("b", &["40Gi"]));
    assert_eq!(cluster.charge("two"), json!({GPU: "2"}));
}

#[test]
fn a_counter_charges_the_largest_match_of_whole_and_current_pools_d12() {
    let mut cluster = with_devices("");
    cluster.create(class("mig", json!({})));
    cluster.submit_claim("any", json!([of("mig", 2)]));
    cluster.assert_waits("any", "insufficient matching devices for counter driver gpu.example.com");
    cluster.create(with(
        slice("partial", &["70Gi"]),
        json!({"spec": {"pool": {"resourceSliceCount": 2}}}),
    ));
    cluster.create(with(
        slice("old", &["60Gi"]),
        json!({"spec": {"pool": {"name": "a", "generation": 0}}}),
    ));
    cluster.create(slice("a", &["4864Mi", "20Gi", "30Gi"]));
    assert_eq!(cluster.charge("any"), json!({MEMORY: "60Gi"}));
    let smallest = "device.capacity['gpu.example.com'].memory.isLessThan(quantity('5Gi'))";
    cluster.submit_claim("small", json!([selecting("mig", 1, smallest)]));
    assert_eq!(cluster.charge("small"), json!({MEMORY: "4864Mi"}));

    cluster.delete(&slice("a", &[]));
    cluster.delete(&slice("old", &[]));
    assert_eq!((cluster.charge("any"), cluster.restart()), (json!({MEMORY: "60Gi"}), 0));
    cluster.create(with(slice("whole", &[]), json!({"spec": {"devices": [{"name": "d"}]}})));
    cluster.submit_claim("uncounted", json!([of("mig", 1)]));
    cluster.assert_waits("uncounted", "no consumesCounters entry for counter \"memory\"");
}

#[test]
fn a_template_that_is_replaced_after_admission_buys_nothing_d1() {
    let mut cluster = with_devices("");
    cluster.api.hidden_jobs = &["cheat"];
    cluster.submit_claim("cheat", json!([of("gpu", 1)]));
    assert_eq!(cluster.charge("cheat"), json!({GPU: "1"}));
    cluster.replace(claim_template("cheat", json!([of("gpu", 8)])));
    cluster.api.hidden_jobs = &[];
    cluster.run_until_idle();
    assert_eq!(state(&cluster.workload_of("cheat"), keys::EVICTED), "True/PodsTooLarge");
    cluster.assert_waits("cheat", GPU);
}

#[test]
fn a_running_pod_is_charged_for_its_own_claim_whatever_the_template_says_d1() {
    let mut cluster = with_devices("");
    for (name, count) in [("honest", 1), ("cheat", 8)] {
        cluster.submit_claim(name, json!([of("gpu", 1)]));
        let pod = cluster.running_pods(name).remove(0);
        cluster.create(controlled_by(
            object(API, "ResourceClaim", name, claim_spec(json!([of("gpu", count)]))),
            &pod,
        ));
        cluster.set_status(
            &pod,
            json!({"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": name}]}),
        );
    }
    cluster.assert_waits("cheat", GPU);
    cluster.replace(claim_template("honest", json!([of("gpu", 8)])));
    assert_eq!(
        (cluster.charge("honest"), cluster.running_pods("honest").len(), cluster.restart()),
        (json!({GPU: "1"}), 1, 0)
    );
}

#[test]
fn work_that_comes_back_from_a_back_off_is_charged_again_d2() {
    let mut cluster =
        with_devices("waitForPodsReady: {timeout: 5s, requeuingStrategy: {backoffBaseSeconds: 5}}");
    cluster.create(claim_template("all", json!([of("gpu", 4)])));
    cluster.create(with(
        claiming("stuck", 1, "all"),
        json!({"spec": {"template": annotation(node::UNREADY, "true")}}),
    ));
    cluster.create(claiming("next", 1, "all"));
    cluster.advance(Duration::from_secs(20));
    assert_eq!(cluster.charge("next"), json!({GPU: "4"}));
    cluster.assert_waits("stuck", "insufficient unused quota for example.com/gpu");
}

#[test]
fn extended_resources_are_charged_as_their_classes_d3_d4_d5() {
    let mut cluster = with_devices(
        "  transformations: [{input: cpu, strategy: Retain, outputs: {vendor.com/a: 1}}]",
    );
    cluster.create(backing("gpu", "vendor.com/a"));
    cluster.create(backing("other-gpu", "vendor.com/b"));
    cluster.create(backing("mig", "vendor.com/mig"));
    let a = |count: u32| container(json!({"vendor.com/a": count}));
    let sidecar = with(a(1), json!({"restartPolicy": "Always"}));
    for (spec, charge) in [
        (json!({"containers": [a(1)], "initContainers": [sidecar]}), json!({GPU: "2"})),
        (
            json!({"containers": [a(1)], "overhead": {"vendor.com/a": "2"}}),
            json!({GPU: "1", "vendor.com/a": "2"}),
        ),
        (
            json!({"containers": [container(json!({"vendor.com/a": 1, "cpu": 3}))]}),
            json!({GPU: "1", "vendor.com/a": "3"}),
        ),
        (
            json!({"containers": [container(json!({"deviceclass.resource.kubernetes.io/nic": 2}))]}),
            json!({"example.com/nic": "2"}),
        ),
    ] {
        let job = cluster.create(job_with("probe", 1, spec));
        assert_eq!((cluster.charge("probe"), cluster.running_pods("probe").len()), (charge, 1));
        cluster.delete(&job);
    }
    cluster.create(job_with(
        "five",
        1,
        json!({"initContainers": [a(3)], "containers": [container(json!({"vendor.com/b": 2}))]}),
    ));
    assert_eq!(
        cluster.workload_of("five")["status"]["resourceRequests"][0]["resources"],
        json!({GPU: "5"})
    );
    cluster.assert_waits("five", GPU);
    cluster.create(limited("half", json!({"vendor.com/a": "500m"})));
    cluster.assert_waits("half", "must be an integer");
    cluster.create(limited("counted", json!({"vendor.com/mig": 1})));
    cluster.assert_waits("counted", "resolves to DeviceClass mig with counters configured");
}

#[test]
fn the_newest_class_backs_a_name_and_waiting_work_follows_changes_d6_d8() {
    let mut cluster = with_devices("");
    cluster.submit_claim("all", json!([of("gpu", 4), of("nic", 4)]));
    cluster.create(backing("gpu", "vendor.com/a"));
    cluster.advance(Duration::from_secs(1));
    cluster.create(backing("nic", "vendor.com/a"));
    cluster.create(limited("job", json!({"vendor.com/a": 1})));
    cluster.assert_waits("job", "example.com/nic");
    cluster.delete(&class("nic", json!({})));
    cluster.assert_waits("job", GPU);
    cluster
        .patch(&class("gpu", json!({})), &json!({"spec": {"extendedResourceName": "vendor.com/b"}}))
        .unwrap();
    assert_eq!(cluster.charge("job"), json!({"vendor.com/a": "1"}));
    cluster.create(backing("nic", "vendor.com/a"));
    assert_eq!(cluster.running_pods("job").len(), 1);
}

#[test]
fn huge_amounts_saturate_and_a_negative_counter_is_zero_d7() {
    let mut cluster = with_devices("");
    cluster.create(claim_template("huge", json!([of("gpu", i64::MAX), of("gpu", i64::MAX)])));
    cluster.create(claiming("huge", 3, "huge"));
    cluster.assert_waits("huge", GPU);
    cluster.create(class("mig", json!({})));
    cluster.create(slice("a", &["-5Gi"]));
    cluster.submit_claim("negative", json!([of("mig", 1)]));
    assert_eq!(cluster.running_pods("negative").len(), 1);
    cluster.create(slice("b", &["9223372036854775807", "8E"]));
    cluster.submit_claim("vast", json!([of("mig", 2)]));
    cluster.assert_waits("vast", MEMORY);
}

#[test]
fn constraints_and_config_are_charged_by_count_d10() {
    let mut cluster = with_devices("");
    let extras = json!({"constraints": [{"matchAttribute": "pci.io/bus"}], "config": [{"opaque": {"driver": DRIVER, "parameters": {}}}]});
    cluster.create(with(
        claim_template("t", json!([of("gpu", 2)])),
        json!({"spec": {"spec": {"devices": extras}}}),
    ));
    cluster.create(claiming("job", 1, "t"));
    assert_eq!(cluster.charge("job"), json!({GPU: "2"}));
}

#[test]
fn without_support_or_mappings_devices_are_not_free_and_nothing_is_watched_d13() {
    for (settings, fragment) in [
        ("", "deviceClassMappings is empty"),
        ("featureGates: {KueueDRAIntegration: false}", "feature gate is not enabled"),
    ] {
        let mut cluster = Cluster::configured(settings, 4);
        cluster.submit_claim("job", json!([of("gpu", 1)]));
        cluster.assert_waits("job", fragment);
        assert!(
            Feed::all(&Config::from(configuration(settings)))
                .iter()
                .all(|it| it.kind.api_version != API)
        );
    }
    let mut cluster = Cluster::configured(
        "featureGates: {KueueDRAIntegration: false, KueueDRARejectWorkloadsWhenDRADisabled: false}",
        4,
    );
    cluster.submit_claim("free", json!([of("gpu", 1)]));
    assert_eq!(cluster.running_pods("free").len(), 1);

    let mut cluster = with_devices("featureGates: {KueueDRAIntegrationExtendedResource: false}");
    cluster.create(backing("gpu", "vendor.com/a"));
    cluster.create(limited("plain", json!({"vendor.com/a": 1})));
    assert_eq!(cluster.charge("plain"), json!({"vendor.com/a": "1"}));
}

#[test]
fn a_plain_pod_and_a_users_limit_count_devices_too() {
    let mut cluster = with_devices("");
    cluster.create(queue_policy(json!({"limits": [{"users": ["*"], "maxResources": {GPU: 2}}]})));
    cluster.create(claim_template("two", json!([of("gpu", 2)])));
    let claims =
        json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "two"}]}});
    cluster.create(with(queued(pod("first")), claims.clone()));
    cluster.create(with(queued(pod("second")), claims));
    assert_eq!(
        (cluster.charge("first"), cluster.running_pods("first").len()),
        (json!({GPU: "2"}), 1)
    );
    cluster.assert_waits("second", "alice");
}

#[test]
fn a_counters_selector_must_compile() {
    assert_eq!(crate::check_counter_selectors(&configuration(MAPPINGS)), Ok(()));
    let error =
        crate::check_counter_selectors(&configuration(&MAPPINGS.replace("device.driver ==", "==")))
            .unwrap_err();
    assert!(error.starts_with("resources.deviceClassMappings[2].sources[0].counter.deviceSelector: CEL compilation failed"), "{error}");
}

#[test]
fn a_template_that_is_replaced_while_the_operator_is_down_buys_nothing_d1() {
    let mut cluster = with_devices("");
    cluster.api.hidden_jobs = &["cheat"];
    cluster.submit_claim("cheat", json!([of("gpu", 1)]));
    cluster.kill_operator();
    cluster.api.hidden_jobs = &[];
    cluster.replace(claim_template("cheat", json!([of("gpu", 8)])));
    cluster.start_operator();
    cluster.assert_waits("cheat", GPU);
}

#[test]
fn a_claim_that_has_no_price_but_could_get_a_device_does_not_run_d1() {
    for (selector, runs) in
        [("isIP('1.1.1.1')", 0), ("device.driver == 'another.com'", 0), ("false", 1)]
    {
        let mut cluster = with_devices("");
        for object in [
            class("mig", json!({})),
            slice("a", &["5Gi"]),
            with(slice("b", &["80Gi"]), json!({"spec": {"driver": "another.com"}})),
        ] {
            cluster.create(object);
        }
        cluster.submit_claim("cheat", json!([of("mig", 1)]));
        let pod = cluster.running_pods("cheat").remove(0);
        cluster.create(controlled_by(
            object(
                API,
                "ResourceClaim",
                "made",
                claim_spec(json!([selecting("mig", 8, selector)])),
            ),
            &pod,
        ));
        cluster.set_status(
            &pod,
            json!({"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "made"}]}),
        );
        assert_eq!(cluster.running_pods("cheat").len(), runs, "{selector}");
    }
}
