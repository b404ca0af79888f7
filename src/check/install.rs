//! Finds the objects of Kueue's own install that block Sluice's.
//!
//! Most are read as JSON, since only a few fields are needed and their decoders are slow to compile.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use serde_json::{Value, json};
use sluice_controllers::prepare::items;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE, InternalCertManagement};
use sluice_crds::{VERSION, v1beta1};

use super::report::Report;

pub(super) const MANAGER: &str = "kueue-controller-manager";
pub(super) const USE_OVERLAY: &str = "Set workloadV1beta1.enabled in the chart, or install with: kubectl apply -k config/workload-v1beta1";
pub(super) const SERVICES: [&str; 2] =
    ["kueue-webhook-service", "kueue-controller-manager-metrics-service"];
pub(super) const CHART: &str = "helm.sh/chart";

pub(super) fn is_sluices_chart(chart: &str) -> bool {
    chart.starts_with("sluice-")
}

pub(super) fn is_sluice(manager: &Deployment) -> bool {
    manager.labels().get("sluice.dev/operator").is_some_and(|value| value == "true")
}

/// Other operators' Deployments have the label `control-plane` too.
pub(super) fn is_manager(deployment: &Deployment) -> bool {
    let label = |key: &str| deployment.labels().get(key).map_or("", String::as_str);
    deployment.name_any() == MANAGER
        || label("app.kubernetes.io/name") == "kueue"
        || label(CHART).strip_prefix("kueue-").is_some_and(|it| it.starts_with(char::is_numeric))
        || is_sluice(deployment)
}

pub(super) fn check_manager(manager: &Deployment, report: &mut Report) {
    if is_sluice(manager) {
        return;
    }
    let (namespace, name) = (manager.namespace().unwrap_or_default(), manager.name_any());
    let (object, spec) = (format!("Deployment {namespace}/{name}"), manager.spec.as_ref());
    let running = manager.status.as_ref().and_then(|it| it.replicas);
    if spec.and_then(|it| it.replicas) != Some(0) || running > Some(0) {
        let stop = format!("kubectl -n {namespace} scale deployment {name} --replicas=0");
        let remedy = format!("Stop it last of all: {stop}");
        report.blocker("KueueRunning", "Kueue is still running", remedy, &object);
    }
    let selector = json!({"matchLabels": {"control-plane": "controller-manager"}});
    let is_replaced = namespace == DEFAULT_NAMESPACE && name == MANAGER;
    if is_replaced && json!(spec.map(|it| &it.selector)) != selector {
        let problem = "Sluice's Deployment cannot be applied over this one, whose selector differs";
        let remedy =
            format!("Once Kueue has stopped: kubectl -n {namespace} delete deployment {name}");
        report.blocker("SelectorDiffers", problem, remedy, object);
    }
}

/// An apply merges selectors, so a key of Helm's would stay, and the Service would find no pod.
pub(super) fn check_service(service: &Value, manager: Option<&Deployment>, report: &mut Report) {
    if manager.is_some_and(is_sluice)
        && service["metadata"]["labels"][CHART].as_str().is_some_and(is_sluices_chart)
    {
        return;
    }
    let of_pods = [("app.kubernetes.io/name", "kueue"), ("control-plane", "controller-manager")];
    let mut selector = service["spec"]["selector"].as_object().into_iter().flatten();
    if selector.any(|(key, value)| !of_pods.contains(&(key, text(value)))) {
        let problem = "This Service would not select Sluice's pods";
        let delete = format!("kubectl -n {DEFAULT_NAMESPACE} delete service");
        let remedy = format!("Once Kueue has stopped, delete each with {delete}");
        report.blocker("SelectorDiffers", problem, remedy, name_of(service));
    }
}

/// Sluice replaces the two webhook configurations that have Kueue's usual names, and no others.
pub(super) fn check_webhooks(configuration: &Value, report: &mut Report) {
    let name = name_of(configuration);
    let mut entries = items(&configuration["webhooks"]).iter();
    let is_kueues = entries
        .any(|it| it["name"] == "mclusterqueue.kb.io" || it["name"] == "vclusterqueue.kb.io");
    let replaced = ["mutating", "validating"].map(|it| format!("kueue-{it}-webhook-configuration"));
    if is_kueues && !replaced.iter().any(|it| it == name) {
        let problem = "Sluice would not replace this webhook configuration, and it would go on refusing requests";
        report.blocker("OtherNames", problem, "Once Kueue has stopped, delete each", name);
    }
}

/// Sluice's two replicas share the Lease with each other, and during an upgrade with Kueue.
pub(super) fn check_election(config: &Configuration, report: &mut Report) {
    if config.leader_election().is_none() {
        let problem = "With leader election off, two pods would hand out the same quota";
        let remedy = "Set it to true for Kueue first";
        report.blocker("NoLeaderElection", problem, remedy, "leaderElection.leaderElect");
    }
}

pub(super) fn check_names(config: &Configuration, report: &mut Report) {
    let (given, shipped) = (&config.internal_cert_management, InternalCertManagement::default());
    let has_shipped_service = given.webhook_service_name == shipped.webhook_service_name;
    let has_shipped_secret = given.webhook_secret_name == shipped.webhook_secret_name;
    for (field, is_shipped) in [
        ("internalCertManagement.webhookServiceName", has_shipped_service),
        ("internalCertManagement.webhookSecretName", has_shipped_secret),
        ("namespace", config.namespace.as_deref().is_none_or(|it| it == DEFAULT_NAMESPACE)),
    ] {
        if !is_shipped {
            let problem = "The Configuration names something that Sluice's install does not create";
            report.blocker("OtherNames", problem, "Remove each of these fields", field);
        }
    }
}

pub(super) fn has_flag(manager: &Deployment, flag: &str) -> bool {
    let pod = manager.spec.as_ref().and_then(|it| it.template.spec.as_ref());
    let mut words = pod
        .iter()
        .flat_map(|it| &it.containers)
        .flat_map(|it| [&it.command, &it.args])
        .flatten()
        .flatten();
    words.any(|it| it == flag)
}

/// `is_served` says that Sluice runs with `--visibility`.
pub(super) fn check_api_service(service: &Value, is_served: bool, report: &mut Report) {
    let (name, conditions) = (name_of(service), items(&service["status"]["conditions"]));
    let is_available =
        conditions.iter().any(|it| it["type"] == "Available" && it["status"] == "True");
    if name.ends_with(".visibility.kueue.x-k8s.io") && !(is_served && is_available) {
        let problem = "Sluice does not serve this APIService, and one that nobody serves hangs every namespace deletion";
        let remedy = "Turn on Sluice's visibility API, or once Kueue has stopped, delete each with kubectl delete apiservice";
        report.blocker("VisibilityApi", problem, remedy, name);
    }
}

pub(super) fn check_versions(definition: &Value, report: &mut Report) {
    let object = format!("CRD {}", name_of(definition));
    let mut stored = items(&definition["status"]["storedVersions"]).iter().map(text);
    if definition["spec"]["group"] != sluice_crds::GROUP {
        return;
    }
    if !serves(definition, VERSION) {
        let problem = "This Kueue is too old to serve v1beta2";
        report.blocker("KueueTooOld", problem, "Upgrade it to v0.19 first", &object);
    }
    if let Some(unknown) = stored.find(|it| *it != VERSION && *it != v1beta1::VERSION) {
        let problem = format!("Objects may be stored as {unknown}, which Sluice does not serve");
        let remedy =
            "Rewrite every object of the kind, then take that version out of status.storedVersions";
        report.blocker("StoredVersion", problem, remedy, &object);
    }
}

pub(super) fn stores_v1beta1(definition: &Value) -> bool {
    items(&definition["status"]["storedVersions"]).iter().any(|it| it == v1beta1::VERSION)
}

pub(super) fn check_overlay(definition: &Value, report: &mut Report) {
    let is_of_workloads = definition["spec"]["names"]["kind"] == "Workload";
    if is_of_workloads && stores_v1beta1(definition) && !has_overlay(definition) {
        let object = format!("CRD {}", name_of(definition));
        let problem = "Workloads may be stored as v1beta1, so the default install would be refused";
        report.blocker("NeedsOverlay", problem, USE_OVERLAY, object);
    }
}

/// Kueue's Workload CRD serves v1beta1 too, but spells out the pod template's schema.
pub(super) fn has_overlay(workloads: &Value) -> bool {
    let template = "/0/schema/openAPIV3Schema/properties/spec/properties/podSets/items/properties/template/x-kubernetes-preserve-unknown-fields";
    serves(workloads, v1beta1::VERSION) && workloads["spec"]["versions"].pointer(template).is_some()
}

fn serves(definition: &Value, version: &str) -> bool {
    let versions = items(&definition["spec"]["versions"]);
    versions.iter().any(|it| it["name"] == version && it["served"] == true)
}

pub(super) fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
