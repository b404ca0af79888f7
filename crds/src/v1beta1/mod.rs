//! `kueue.x-k8s.io/v1beta1`, which is served by conversion from what is stored.
//!
//! Conversion edits JSON and touches only what differs, so every other field survives it. It accepts
//! whatever it is given, because one object that failed would fail each list that it is in.

mod domains;
pub(crate) mod schema;

use serde_json::{Map, Value, json};

use crate::{GROUP, PriorityClassKind, PriorityClassRef};

/// The older version's name.
pub const VERSION: &str = "v1beta1";
/// The `apiVersion` of the older version.
pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta1";
/// Where the webhook server answers a ConversionReview.
pub const PATH: &str = "/convert";
/// The kinds whose CRDs name the conversion webhook, as Kueue's do.
pub const CONVERTED_PLURALS: [&str; 5] =
    ["clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads"];

/// Fields that only changed their name: the kind, the parent, and the names in v1beta1 and v1beta2.
const RENAMED: [(&str, &str, &str, &str); 3] = [
    ("ClusterQueue", "spec", "cohort", "cohortName"),
    ("LocalQueue", "status", "flavorUsage", "flavorsUsage"),
    (
        "Workload",
        "status",
        "accumulatedPastExexcutionTimeSeconds",
        "accumulatedPastExecutionTimeSeconds",
    ),
];

/// Fields that v1beta2 removed: the kind, the parent's pointer and the name.
const REMOVED: [(&str, &str, &str); 5] = [
    ("AdmissionCheck", "/spec", "retryDelayMinutes"),
    ("ClusterQueue", "/status", "pendingWorkloadsStatus"),
    ("ClusterQueue", "/status/fairSharing", "admissionFairSharingStatus"),
    ("Cohort", "/status/fairSharing", "admissionFairSharingStatus"),
    ("LocalQueue", "/status", "flavors"),
];

/// The fields of `flavorFungibility`, each with its older word for `MayStopSearch`.
const MAY_STOP_SEARCH_ALIASES: [(&str, &str); 2] =
    [("whenCanBorrow", "Borrow"), ("whenCanPreempt", "Preempt")];

const POD_PRIORITY_SOURCE: &str = "scheduling.k8s.io/priorityclass";
const PRIORITY_SOURCES: [(&str, PriorityClassKind); 2] = [
    ("kueue.x-k8s.io/workloadpriorityclass", PriorityClassKind::WorkloadPriorityClass),
    (POD_PRIORITY_SOURCE, PriorityClassKind::PriorityClass),
];

/// What a MultiKueueCluster has in `spec.clusterSource`, and had in `spec`.
const CLUSTER_SOURCES: [&str; 2] = ["kubeConfig", "clusterProfileRef"];

type Fields = Map<String, Value>;

/// A conversion from or to something other than the two versions.
#[derive(Debug, thiserror::Error)]
#[error("cannot convert from {from:?} to {to:?}: {GROUP} has only v1beta1 and v1beta2")]
pub struct UnknownVersion {
    from: String,
    to: String,
}

/// Rewrites an object of any of Kueue's kinds in the version `to`, which is a whole `apiVersion`.
pub fn convert(object: &mut Value, to: &str) -> Result<(), UnknownVersion> {
    let text = |field| object[field].as_str().unwrap_or_default().to_owned();
    let (from, kind) = (text("apiVersion"), text("kind"));
    match (from.as_str(), to) {
        (API_VERSION, crate::API_VERSION) => upgrade(&kind, object),
        (crate::API_VERSION, API_VERSION) => downgrade(&kind, object),
        (API_VERSION, API_VERSION) | (crate::API_VERSION, crate::API_VERSION) => {}
        _ => return Err(UnknownVersion { from, to: to.to_owned() }),
    }
    object["apiVersion"] = to.into();
    Ok(())
}

fn upgrade(kind: &str, object: &mut Value) {
    for (_, parent, old, new) in RENAMED.iter().filter(|it| it.0 == kind) {
        rename(object.get_mut(parent), old, new);
    }
    for (_, parent, name) in REMOVED.iter().filter(|it| it.0 == kind) {
        fields(object, parent).and_then(|parent| parent.remove(*name));
    }
    if kind == "Workload" {
        topology_assignments(object).for_each(domains::into_slices);
    }
    match (kind, fields(object, "/spec")) {
        ("ClusterQueue", Some(spec)) => upgrade_queue(spec),
        ("Workload", Some(spec)) => upgrade_priority(spec),
        ("MultiKueueCluster", Some(spec)) => {
            let source: Fields =
                CLUSTER_SOURCES.iter().filter_map(|name| spec.remove_entry(*name)).collect();
            if !source.is_empty() {
                spec.insert("clusterSource".into(), source.into());
            }
        }
        _ => {}
    }
}

fn downgrade(kind: &str, object: &mut Value) {
    for (_, parent, old, new) in RENAMED.iter().filter(|it| it.0 == kind) {
        rename(object.get_mut(parent), new, old);
    }
    if kind == "Workload" {
        topology_assignments(object).for_each(domains::from_slices);
    }
    match (kind, fields(object, "/spec")) {
        ("Workload", Some(spec)) => downgrade_priority(spec),
        ("MultiKueueCluster", Some(spec)) => {
            if let Some(Value::Object(source)) = spec.get("clusterSource").cloned()
                && !source.is_empty()
                && source.keys().all(|name| CLUSTER_SOURCES.contains(&name.as_str()))
            {
                spec.remove("clusterSource");
                spec.extend(source);
            }
        }
        _ => {}
    }
}

fn upgrade_queue(spec: &mut Fields) {
    if let Some(Value::Array(names)) = spec.remove("admissionChecks")
        && !names.is_empty()
    {
        let rules: Vec<_> = names.into_iter().map(|name| json!({"name": name})).collect();
        spec.insert("admissionChecksStrategy".into(), json!({"admissionChecks": rules}));
    }
    for (field, word) in MAY_STOP_SEARCH_ALIASES {
        let policy = spec.get_mut("flavorFungibility").and_then(|it| it.get_mut(field));
        if let Some(policy) = policy.filter(|policy| **policy == word) {
            *policy = "MayStopSearch".into();
        }
    }
}

fn upgrade_priority(spec: &mut Fields) {
    let (name, source) = (spec.remove("priorityClassName"), spec.remove("priorityClassSource"));
    let source = source.as_ref().and_then(Value::as_str);
    if let Some(name) = name.as_ref().and_then(Value::as_str).filter(|name| !name.is_empty())
        && let Some((_, kind)) = PRIORITY_SOURCES.into_iter().find(|it| Some(it.0) == source)
    {
        spec.insert("priorityClassRef".into(), json!(PriorityClassRef::new(kind, name)));
    }
}

fn downgrade_priority(spec: &mut Fields) {
    if let Some(class) = spec.remove("priorityClassRef")
        && let Some((source, _)) = PRIORITY_SOURCES.iter().find(|it| json!(it.1) == class["kind"])
    {
        spec.insert("priorityClassName".into(), class["name"].clone());
        spec.insert("priorityClassSource".into(), json!(source));
    }
}

fn topology_assignments(workload: &mut Value) -> impl Iterator<Item = &mut Fields> {
    let all = workload.pointer_mut("/status/admission/podSetAssignments");
    let all = all.and_then(Value::as_array_mut).into_iter().flatten();
    all.filter_map(|assignment| fields(assignment, "/topologyAssignment"))
}

fn fields<'a>(object: &'a mut Value, pointer: &str) -> Option<&'a mut Fields> {
    object.pointer_mut(pointer)?.as_object_mut()
}

fn rename(parent: Option<&mut Value>, from: &str, to: &str) {
    if let Some(Value::Object(fields)) = parent
        && let Some(value) = fields.remove(from)
    {
        fields.insert(to.to_owned(), value);
    }
}
