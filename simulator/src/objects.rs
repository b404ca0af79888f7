//! Turns the documents into the objects that `kubectl apply` would create.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Value, json};
use sluice_controllers::memory::key_of;
use sluice_crds::keys;
use sluice_crds::validation::FieldError;
use sluice_engine::Name;

use super::annotations::fill_empty_values;
use super::input::{Input, Origin};
use super::job_kinds::KindNames;
use super::schema::{self, Role, fault, text};
use super::traces::{Queues, TraceOptions};
use super::{Error, MAX_BYTES, MAX_OBJECTS};

const UNKNOWN_KIND: &str = "Sluice does not manage this kind";

pub(super) struct Objects {
    pub(super) setup: Vec<Object>,
    pub(super) work: Vec<Object>,
    pub(super) kind_names: KindNames,
    pub(super) skipped: Skipped,
    /// Some work comes from a cluster.
    pub(super) has_exported_work: bool,
}

/// An object is kept as JSON text, which takes a tenth of the memory.
pub(super) struct Object {
    pub(super) origin: Origin,
    /// With its group, if Sluice does not know that.
    pub(super) kind: Name,
    text: String,
    role: Role,
    /// The owners that would create this object themselves: by UID, or a Deployment by its identity.
    owner_ids: Vec<String>,
    exported_state: ExportedState,
}

/// How far exported work had got. Work is submitted in this order, and then by creation time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum ExportedState {
    Running(String),
    Waiting(String),
    New,
    Ended,
}

impl ExportedState {
    fn of(json: &Value) -> Self {
        let conditions = || json["status"]["conditions"].as_array().into_iter().flatten();
        let holds = |kind| conditions().any(|it| it["type"] == kind && it["status"] == "True");
        let (status, created) = (&json["status"], json["metadata"]["creationTimestamp"].as_str());
        let has_ended =
            ["Complete", "Completed", "Succeeded", "Failed", keys::FINISHED].into_iter().any(holds)
                || matches!(text(&status["phase"]), "Succeeded" | "Failed");
        let runs = holds(keys::ADMITTED)
            || status["startTime"].is_string()
            || status["readyReplicas"].as_u64() > Some(0);
        match created.map(str::to_owned) {
            _ if has_ended => Self::Ended,
            Some(created) if runs => Self::Running(created),
            Some(created) => Self::Waiting(created),
            None => Self::New,
        }
    }
}

/// How many objects were skipped, by kind and reason.
#[derive(Default)]
pub(super) struct Skipped(pub(super) BTreeMap<(String, &'static str), usize>);

impl Skipped {
    pub(super) fn add(&mut self, kind: &str, reason: &'static str) {
        *self.0.entry((kind.to_owned(), reason)).or_default() += 1;
    }
}

impl Object {
    pub(super) fn was_running(&self) -> bool {
        matches!(self.exported_state, ExportedState::Running(_))
    }

    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_default()
    }
}

/// A later object takes the place of an earlier one of the same name, so a change can follow an export.
pub(super) fn collect(
    input: &Input,
    namespace: &str,
    options: &TraceOptions,
) -> Result<Objects, Error> {
    let (mut all, mut skipped) = (IndexMap::new(), Skipped::default());
    let (mut known_owners, mut count, mut bytes) = (HashSet::new(), 0, 0);
    let (mut kind_names, mut unknown_owners) = (KindNames::default(), Vec::new());
    let mut add = |origin, mut json: Value, queues: Option<&mut Queues>| {
        fill_empty_values(&mut json);
        kind_names.learn(&json);
        count += 1;
        if count > MAX_OBJECTS {
            return Err(Error::TooMany);
        }
        let Some(role) = role_of(&json).map_err(|fault| input.fault(origin, &json, &fault))? else {
            skipped.add(text(&json["kind"]), UNKNOWN_KIND);
            return Ok(());
        };
        let owner_ids = owner_ids_of(&json, namespace);
        let exported_state = ExportedState::of(&json);
        let (uid, unique_kind) =
            (json["metadata"]["uid"].as_str().map(str::to_owned), key_of(&json).0);
        match role {
            Role::Unknown => unknown_owners.extend(uid.map(|uid| (unique_kind.clone(), uid))),
            _ => known_owners.extend(uid),
        }
        as_submitted(&mut json, role, namespace, count);
        queues.into_iter().for_each(|it| it.learn(&json));
        let (kind, metadata) = (text(&json["kind"]), &json["metadata"]);
        let name = identity(&unique_kind, text(&metadata["namespace"]), text(&metadata["name"]));
        known_owners.extend((&*unique_kind == "Deployment").then(|| name.clone()));
        let object = Object {
            origin,
            kind: unique_kind,
            text: json.to_string(),
            role,
            owner_ids,
            exported_state,
        };
        bytes += object.text.len() as u64;
        if all.insert(name, object).is_some() {
            skipped.add(kind, "a later one has the same name");
        }
        if bytes > MAX_BYTES { Err(Error::TooLarge) } else { Ok(()) }
    };
    let mut queues = Queues::default();
    input.visit(|origin, json| {
        add(origin, json, (!input.traces.is_empty()).then_some(&mut queues))
    })?;
    let mut names = HashSet::new();
    for (file, trace) in &input.traces {
        for job in trace.jobs(&queues, options) {
            let (line, mut json) = job.map_err(|fault| input.trace_fault(*file, fault))?;
            // Job IDs wrap, and two traces may both count from 1.
            let name = &mut json["metadata"]["name"];
            if !names.insert(text(name).to_owned()) {
                *name = json!(format!("{}-{file}-{line}", text(name)));
            }
            add(Origin::in_trace(*file, line), json, None)?;
        }
    }
    (0..input.traces.iter().map(|(_, it)| it.skipped).sum()).for_each(|_: usize| {
        skipped.add("Row", "it is a step, or a job with no size or no run time")
    });
    if count == 0 {
        return Err(Error::Empty);
    }
    let job_kinds = all.values().filter(|it| &*it.kind == "JobKind").map(Object::json);
    let defined: HashSet<_> = job_kinds
        .filter_map(|it| kind_names.unique_name_of(text(&it["metadata"]["name"])))
        .collect();
    known_owners.extend(
        unknown_owners.into_iter().filter(|(kind, _)| defined.contains(kind)).map(|(_, uid)| uid),
    );
    let mut objects = Objects {
        setup: Vec::new(),
        work: Vec::new(),
        kind_names,
        skipped,
        has_exported_work: false,
    };
    for object in all.into_values() {
        match if defined.contains(&object.kind) { Role::Work } else { object.role } {
            Role::Unknown => objects.skipped.add(text(&object.json()["kind"]), UNKNOWN_KIND),
            Role::Work if object.owner_ids.iter().any(|id| known_owners.contains(id)) => {
                objects.skipped.add(text(&object.json()["kind"]), "its owner is in the input");
            }
            Role::Work if object.exported_state == ExportedState::Ended => {
                objects.skipped.add(text(&object.json()["kind"]), "it has ended")
            }
            Role::Work => objects.work.push(object),
            _ => objects.setup.push(object),
        }
    }
    objects.has_exported_work =
        objects.work.iter().any(|it| it.exported_state != ExportedState::New);
    objects.work.sort_by(|a, b| a.exported_state.cmp(&b.exported_state));
    Ok(objects)
}

fn role_of(json: &Value) -> Result<Option<Role>, FieldError> {
    let missing = ["apiVersion", "kind"].into_iter().find(|field| text(&json[field]).is_empty());
    if let Some(field) = missing {
        return Err(fault(field, "must be set, as in every Kubernetes object"));
    }
    let role = schema::role(text(&json["apiVersion"]), text(&json["kind"]))?;
    match role {
        _ if json["metadata"].is_object() => Ok(role),
        None | Some(Role::Unknown) => Ok(None),
        Some(_) => Err(fault("metadata", "must be set, and have a name")),
    }
}

fn identity(kind: &str, namespace: &str, name: &str) -> String {
    format!("{kind}/{namespace}/{name}")
}

fn owner_ids_of(json: &Value, namespace: &str) -> Vec<String> {
    let owners = json["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let namespace = json["metadata"]["namespace"].as_str().unwrap_or(namespace);
    let owner_ids = owners.map(|owner| match text(&owner["name"]).rsplit_once('-') {
        Some((deployment, _)) if owner["kind"] == "ReplicaSet" => {
            identity("Deployment", namespace, deployment)
        }
        _ => text(&owner["uid"]).to_owned(),
    });
    owner_ids.collect()
}

/// Fills in what the API server would, and takes off what a cluster has put on an exported object.
fn as_submitted(json: &mut Value, role: Role, namespace: &str, number: usize) {
    let metadata = &json["metadata"];
    let is_exported = metadata["uid"].is_string();
    let mut patch = json!({"status": null, "metadata": {
        "uid": format!("{number:09}"),
        "resourceVersion": null,
        "creationTimestamp": null,
        "deletionTimestamp": null,
        "deletionGracePeriodSeconds": null,
        "managedFields": null,
    }});
    if let (None, Some(prefix)) = (metadata["name"].as_str(), metadata["generateName"].as_str()) {
        patch["metadata"]["name"] = json!(format!("{prefix}{number}"));
    }
    if role == Role::ClusterSetup {
        patch["metadata"]["namespace"] = Value::Null;
    } else if metadata["namespace"].is_null() || metadata["namespace"] == "" {
        patch["metadata"]["namespace"] = json!(namespace);
    }
    if is_exported && matches!(role, Role::Work | Role::Unknown) {
        let marks = json!({keys::WORKLOAD: null, keys::PREPARE: null, keys::STOPPING: null});
        patch["metadata"]["annotations"] = marks.clone();
        match &*key_of(json).0 {
            "Job" => patch["spec"]["template"]["metadata"]["annotations"] = marks,
            "Pod" => patch["spec"]["nodeName"] = Value::Null,
            _ => {}
        }
    }
    if matches!(&*key_of(json).0, "Deployment" | "StatefulSet")
        && json["spec"]["template"]["spec"].is_object()
    {
        patch["spec"]["template"]["spec"]["restartPolicy"] = json!("Always");
    }
    if json["kind"] == "Node" && role == Role::ClusterSetup {
        json_patch::merge(&mut patch, &as_registered(json));
    }
    json_patch::merge(json, &patch);
}

/// A merge patch that keeps a node's status, and fills in what a kubelet would where the node is written by hand.
fn as_registered(node: &Value) -> Value {
    let (metadata, status) = (&node["metadata"], &node["status"]);
    let or = |given: &Value, default: Value| if given.is_null() { default } else { given.clone() };
    let mut allocatable = json!({"pods": "110"});
    json_patch::merge(
        &mut allocatable,
        &or(&status["allocatable"], or(&status["capacity"], json!({}))),
    );
    let conditions = or(&status["conditions"], json!([{"type": "Ready", "status": "True"}]));
    let hostname = or(&metadata["labels"][keys::HOSTNAME], metadata["name"].clone());
    json!({"metadata": {"labels": {keys::HOSTNAME: hostname}}, "status": {"allocatable": allocatable, "conditions": conditions}})
}
