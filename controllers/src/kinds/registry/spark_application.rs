//! The adapter for SparkApplication. It has no pod templates: its fields become the properties that
//! `spark-submit` is given, and its pods are sized from those.

use std::collections::BTreeMap;
use std::sync::Arc;

use json_patch::jsonptr::Token;
use kube::core::DynamicObject;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_crds::validation::FieldError;
use sluice_engine::Outcome;

use super::custom_view::{CustomView, Edits, MissingMaps, Placer, State};
use super::placement::Placement;
use crate::kinds::adapter::{Adapter, OwnRules, PodSetChange, PodSetSource, Reading};
use crate::kinds::overlay::Overlay;
use crate::kinds::spark::sizing::{Sizing, Template};
use crate::kinds::suspend::Suspend;
use crate::model::field::{Faults, Field, annotation, fault, field};
use crate::prepare::items;
use crate::scope::{DRIVER, EXECUTOR};

const DYNAMIC_ALLOCATION: &str = "spark.dynamicAllocation.enabled";
const INSTANCES: &str = "spark.executor.instances";

type Entries = BTreeMap<String, String>;

pub(super) struct SparkApplication(Arc<Suspend>);

/// A role's node selector and the application's exclude each other. So a start moves the application's into
/// the roles, and a stop moves it back.
#[derive(Debug, Default)]
struct Roles {
    /// Each with the entries of its node selector that come from its template or from `sparkConf`.
    roles: Vec<(Placement, Entries)>,
    /// In the order of `roles`.
    gates: Vec<Gates>,
    shared: Entries,
    is_moved: bool,
}

/// A role has no field for scheduling gates, so they go into its pod template, which it need not have.
#[derive(Debug)]
struct Gates {
    role: &'static str,
    listed: Vec<Value>,
    has_template: bool,
    has_spec: bool,
}

impl Default for SparkApplication {
    fn default() -> Self {
        Self(Arc::new(Suspend::at("spec.suspend")))
    }
}

impl Adapter for SparkApplication {
    fn suspend(&self) -> Option<&Suspend> {
        Some(&self.0)
    }

    fn read(&self, job: &DynamicObject, _: Option<&Value>) -> Result<Reading, FieldError> {
        let moved = annotation(job, keys::SHARED_NODE_SELECTOR)
            .and_then(|it| serde_json::from_str(it).ok());
        let is_moved = moved.is_some();
        let shared = moved.unwrap_or_else(|| entries(field(job, "spec.nodeSelector")));
        let (mut placer, mut missing) =
            (Roles { shared, is_moved, ..Roles::default() }, MissingMaps::default());
        missing.add(job, &Field::at("metadata.annotations"));
        let (mut pod_sets, mut first_fault) = (Vec::new(), None);
        for role in [DRIVER, EXECUTOR] {
            match pod_set(job, role, &placer.shared) {
                Ok((pod_set, inherited)) => {
                    placer.roles.push((
                        Placement::new(job, [&pod_set.place; 2], None, &mut missing),
                        inherited,
                    ));
                    placer.gates.push(Gates::of(job, role));
                    pod_sets.push(pod_set);
                }
                Err(why) => _ = first_fault.get_or_insert(fault(Field::at("spec").key(role), why)),
            }
        }
        let state = state(job, pod_sets.last().map_or(0, |it| it.count));
        let view = CustomView::boxed(job, Some(&self.0), &pod_sets, state, missing, placer);
        Ok(Reading { pod_sets, view, fault: first_fault, priority_class: None })
    }

    fn is_controller(&self, user: &str) -> bool {
        user == "system:serviceaccount:spark-operator:spark-operator-controller"
    }
}

impl OwnRules for SparkApplication {
    /// A manifest that is applied again has its node selector where a start has taken it from.
    fn complete(&self, new: &mut DynamicObject, old: Option<&DynamicObject>) {
        let Some(moved) = old.and_then(|old| annotation(old, keys::SHARED_NODE_SELECTOR)) else {
            return;
        };
        new.metadata
            .annotations
            .get_or_insert_default()
            .insert(keys::SHARED_NODE_SELECTOR.to_owned(), moved.to_owned());
        if serde_json::from_str::<Value>(moved)
            .is_ok_and(|it| it == *field(new, "spec.nodeSelector"))
        {
            json_patch::merge(&mut new.data, &json!({"spec": {"nodeSelector": null}}));
        }
    }

    /// A role has the parts of a template's metadata and spec side by side.
    fn keep_start(&self, job: &mut DynamicObject, pod_set: &PodSetSource, additions: Value) {
        ["metadata", "spec"].iter().for_each(|part| pod_set.merge_in_place(job, &additions[part]));
        if let shared @ Value::Object(_) = field(job, "spec.nodeSelector").clone() {
            pod_set.merge_in_place(job, &json!({"nodeSelector": shared}));
        }
    }

    fn faults(&self, job: &DynamicObject) -> Vec<FieldError> {
        let mut faults = Vec::new();
        let is_in_cluster = matches!(field(job, "spec.mode").as_str(), None | Some("" | "cluster"));
        faults.add_if(
            !is_in_cluster,
            "spec.mode",
            "must be cluster for an application that is queued",
        );
        let message = "cannot be true for an application that is queued, since its executors would grow beyond their quota";
        faults.add_if(
            field(job, "spec.dynamicAllocation.enabled") == true,
            "spec.dynamicAllocation.enabled",
            message,
        );
        let in_conf = field(job, "spec.sparkConf")[DYNAMIC_ALLOCATION].as_str();
        let is_on = in_conf.is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
        faults.add_if(is_on, Field::at("spec.sparkConf").key(DYNAMIC_ALLOCATION), message);
        faults
    }
}

impl Placer for Roles {
    fn start(&self, changes: &[PodSetChange<'_>]) -> Edits {
        self.edits(changes, true)
    }

    fn restore(&self, changes: &[PodSetChange<'_>]) -> Edits {
        self.edits(changes, false)
    }
}

impl Roles {
    fn edits(&self, changes: &[PodSetChange<'_>], is_moved: bool) -> Edits {
        let mut edits = Edits::new();
        for ((placement, inherited), change) in self.roles.iter().zip(changes) {
            let of_role = |overlay: &Overlay, has_shared: bool| {
                let is_elsewhere = |key: &String, value: &String| {
                    inherited.get(key) == Some(value)
                        || (!has_shared && self.shared.get(key) == Some(value))
                };
                let mut overlay = overlay.clone().without_gate(keys::TOPOLOGY_GATE);
                overlay.node_selector.retain(|key, value| !is_elsewhere(key, value));
                overlay
            };
            edits.extend(
                placement
                    .edits(&of_role(change.from, self.is_moved), &of_role(&change.to, is_moved)),
            );
        }
        let gates = self.gates.iter().zip(changes);
        edits.extend(
            gates.filter_map(|(it, change)| it.edit(change.to.has_gate(keys::TOPOLOGY_GATE))),
        );
        if is_moved != self.is_moved && !self.shared.is_empty() && !changes.is_empty() {
            let (shared, key) = (json!(self.shared), Token::new(keys::SHARED_NODE_SELECTOR));
            edits.push((
                format!("/metadata/annotations/{}", key.encoded()),
                json!(is_moved.then(|| shared.to_string())),
            ));
            edits.push(("/spec/nodeSelector".to_owned(), json!((!is_moved).then_some(shared))));
        }
        edits
    }
}

impl Gates {
    fn of(job: &DynamicObject, role: &'static str) -> Self {
        let template = &field(job, "spec")[role]["template"];
        let listed = items(&template["spec"]["schedulingGates"]).to_vec();
        Self {
            role,
            listed,
            has_template: template.is_object(),
            has_spec: template["spec"].is_object(),
        }
    }

    /// Adds the topology gate, or removes it.
    fn edit(&self, is_wanted: bool) -> Option<(String, Value)> {
        let ours = json!({"name": keys::TOPOLOGY_GATE});
        (self.listed.contains(&ours) != is_wanted).then_some(())?;
        let others = self.listed.iter().filter(|gate| **gate != ours);
        let gates = json!(
            Some(Vec::from_iter(others.chain(is_wanted.then_some(&ours))))
                .filter(|it| !it.is_empty())
        );
        let spec = json!({"containers": [{"name": format!("spark-kubernetes-{}", self.role)}], "schedulingGates": gates});
        let (place, value) = match (self.has_template, self.has_spec) {
            (_, true) => ("/spec/schedulingGates", gates),
            (true, _) => ("/spec", spec),
            _ => ("", json!({"spec": spec})),
        };
        Some((format!("/spec/{}/template{place}", self.role), value))
    }
}

fn entries(map: &Value) -> Entries {
    Entries::deserialize(map).unwrap_or_default()
}

/// With the entries of the node selector that neither the role nor the application has.
fn pod_set(
    job: &DynamicObject,
    role: &'static str,
    shared: &Entries,
) -> Result<(PodSetSource, Entries), String> {
    let place = Field::at("spec").key(role);
    let fields = place.get(&job.data);
    let sizing = Sizing::of_role(properties(job, role), role)?;
    let mut spec = Template::of(fields["template"]["spec"].clone())?.pod(&sizing);
    let (mut selector, own) = (entries(&spec["nodeSelector"]), entries(&fields["nodeSelector"]));
    selector.retain(|key, _| !own.contains_key(key) && !shared.contains_key(key));
    let inherited = selector.clone();
    selector.extend(shared.clone().into_iter().chain(own));
    for (list, more) in [("containers", "sidecars"), ("initContainers", "initContainers")] {
        if let more @ [_, ..] = items(&fields[more]) {
            spec[list] = [items(&spec[list]), more].concat().into();
        }
    }
    let mut changes = json!({"nodeSelector": selector, "tolerations": fields["tolerations"], "schedulingGates": null});
    for key in ["affinity", "priorityClassName"].into_iter().filter(|key| !fields[key].is_null()) {
        changes[key] = fields[key].clone();
    }
    json_patch::merge(&mut spec, &changes);
    let metadata = json!({"labels": entries(&fields["labels"]), "annotations": entries(&fields["annotations"])});
    let pod_set = PodSetSource {
        name: role.to_owned(),
        computed: Some(json!({"metadata": metadata, "spec": spec})),
        count: if role == DRIVER { 1 } else { sizing.executors.initial },
        place,
        ..PodSetSource::default()
    };
    Ok((pod_set, inherited))
}

/// `sparkConf`, with the fields that take precedence over it.
fn properties(job: &DynamicObject, role: &str) -> Entries {
    let spec = field(job, "spec");
    let (fields, mut properties) = (&spec[role], entries(&spec["sparkConf"]));
    properties.entry(INSTANCES.to_owned()).or_insert_with(|| "1".to_owned());
    let (vendor, device) = fields["gpu"]["name"].as_str().and_then(|it| it.split_once('/')).unzip();
    let device = format!("spark.{role}.resource.{}", device.unwrap_or("gpu"));
    let overrides = [
        (format!("spark.{role}.cores"), &fields["cores"]),
        (format!("spark.{role}.memory"), &fields["memory"]),
        (format!("spark.{role}.memoryOverhead"), &fields["memoryOverhead"]),
        (format!("spark.kubernetes.{role}.request.cores"), &fields["coreRequest"]),
        (format!("spark.kubernetes.{role}.limit.cores"), &fields["coreLimit"]),
        (format!("spark.kubernetes.{role}.container.image"), &fields["image"]),
        (format!("{device}.amount"), &fields["gpu"]["quantity"]),
        (format!("{device}.vendor"), &json!(vendor)),
        (INSTANCES.to_owned(), &spec[EXECUTOR]["instances"]),
        ("spark.kubernetes.container.image".to_owned(), &spec["image"]),
        ("spark.kubernetes.memoryOverheadFactor".to_owned(), &spec["memoryOverheadFactor"]),
        (
            "spark.kubernetes.resource.type".to_owned(),
            &json!(spec["type"].as_str().map(str::to_lowercase)),
        ),
    ];
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    properties.extend(
        overrides.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, text(it))),
    );
    properties
}

fn state(job: &DynamicObject, executors: i32) -> State {
    let status = field(job, "status.applicationState");
    let state = status["state"].as_str().unwrap_or_default();
    let may_retry =
        matches!(field(job, "spec.restartPolicy.type").as_str(), Some("Always" | "OnFailure"));
    let reason = match state {
        "COMPLETED" => Some("Succeeded"),
        "FAILED" => Some("Failed"),
        "SUBMISSION_FAILED" if !may_retry => Some("Failed"),
        _ => None,
    };
    let states =
        field(job, "status.executorState").as_object().into_iter().flat_map(|it| it.values());
    let up = states.filter(|it| *it == "RUNNING" || *it == "COMPLETED").count();
    let message = || status["errorMessage"].as_str().unwrap_or_default().to_owned();
    State {
        is_active: matches!(state, "SUBMITTED" | "RUNNING" | "SUSPENDING"),
        is_ready: state == "RUNNING" && usize::try_from(executors).is_ok_and(|wanted| up >= wanted),
        outcome: reason.map(|reason| Outcome { reason, message: message() }),
        ..State::default()
    }
}
