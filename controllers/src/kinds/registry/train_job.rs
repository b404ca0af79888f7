//! The adapter for TrainJob. Its pod sets are those of the JobSet that its runtime and its own overrides
//! give, and a start goes into an entry of its `runtimePatches`.

use std::sync::Arc;

use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_engine::ObjectKey;

use super::Integration;
use super::custom_view::{CustomView, Edits, MissingMaps, Placer, State};
use crate::kinds::adapter::{
    Adapter, ManagedBy, OwnRules, PodSetChange, PodSetSource, Reading, outcome,
};
use crate::kinds::overlay::remove_start_marks;
use crate::kinds::suspend::Suspend;
use crate::model::field::{Field, fault, field};
use crate::model::object::{Kind, key_of};
use crate::prepare::items;

const PATCHES: &str = "spec.runtimePatches";
const RUNTIME_REF: &str = "spec.runtimeRef";
/// The `manager` of the entry that a start writes to.
const MANAGER: &str = "kueue.x-k8s.io/manager";
const STEP_LABEL: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
/// The name of the container that trains, and of the Job that has the other nodes under MPI.
const NODE: &str = "node";

const RUNTIME: &Kind = &runtime_kind("TrainingRuntime", "trainingruntimes");
const CLUSTER_RUNTIME: &Kind = &runtime_kind("ClusterTrainingRuntime", "clustertrainingruntimes");

pub(super) struct TrainJob(Arc<Suspend>);

/// Sluice's entry in `runtimePatches`.
#[derive(Debug)]
struct Entry {
    index: Option<usize>,
    is_first: bool,
    has_jobs: bool,
    job_names: Vec<String>,
}

const fn runtime_kind(name: &'static str, plural: &'static str) -> Kind {
    Kind {
        name,
        group: "trainer.kubeflow.org",
        api_version: "trainer.kubeflow.org/v1alpha1",
        plural,
    }
}

impl Default for TrainJob {
    fn default() -> Self {
        Self(Arc::new(Suspend::at("spec.suspend")))
    }
}

impl Adapter for TrainJob {
    fn suspend(&self) -> Option<&Suspend> {
        Some(&self.0)
    }

    fn managed_by(&self) -> Option<ManagedBy> {
        Some(ManagedBy::in_spec("trainer.kubeflow.org/trainjob-controller"))
    }

    fn read(&self, job: &DynamicObject, runtime: Option<&Value>) -> Result<Reading, FieldError> {
        let state = State {
            is_active: items(field(job, "status.jobsStatus"))
                .iter()
                .any(|it| it["active"].as_i64() > Some(0)),
            outcome: outcome(job, "Complete", "Failed"),
            ..State::default()
        };
        let (pod_sets, state, mut first_fault) = match read_job_set(job, runtime) {
            Ok(Reading { pod_sets, view, fault, .. }) => {
                let reclaimable = pod_sets
                    .iter()
                    .enumerate()
                    .map(|(index, it)| view.reclaimable(index, it.count));
                let state = State {
                    is_ready: view.is_ready(0),
                    reclaimable: reclaimable.collect(),
                    ..state
                };
                (pod_sets, state, fault)
            }
            Err(fault) => (Vec::new(), state, Some(fault)),
        };
        let (patches, index) = (items(field(job, PATCHES)), entry_index(job));
        let entry = Entry {
            index,
            is_first: patches.is_empty(),
            has_jobs: index.is_some_and(|index| !patched_jobs(&patches[index]).is_empty()),
            job_names: pod_sets.iter().map(|it| it.name.clone()).collect(),
        };
        if index.is_none() {
            let message = format_args!(
                "lacks the entry of {MANAGER}; the TrainJob CRD has this field since Trainer 2.2"
            );
            first_fault.get_or_insert(fault(PATCHES, message));
        }
        let view =
            CustomView::boxed(job, Some(&self.0), &pod_sets, state, MissingMaps::default(), entry);
        Ok(Reading { pod_sets, view, fault: first_fault, priority_class: None })
    }

    fn referenced_kinds(&self) -> &'static [(&'static Kind, bool)] {
        &[(RUNTIME, true), (CLUSTER_RUNTIME, false)]
    }

    fn reference(&self, job: &DynamicObject) -> Option<(&'static Kind, ObjectKey)> {
        let reference = field(job, RUNTIME_REF);
        let name = reference["name"].as_str()?;
        match reference["kind"].as_str().unwrap_or(CLUSTER_RUNTIME.name) {
            _ if reference["apiGroup"].as_str().is_some_and(|group| group != RUNTIME.group) => None,
            kind if kind == RUNTIME.name => Some((RUNTIME, key_of(&job.metadata).sibling(name))),
            kind => {
                (kind == CLUSTER_RUNTIME.name).then(|| (CLUSTER_RUNTIME, ObjectKey::new("", name)))
            }
        }
    }

    fn is_controller(&self, user: &str) -> bool {
        user == "system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager"
    }
}

impl OwnRules for TrainJob {
    fn clean_copy(&self, job: &mut Value) {
        if let Some(Value::Array(patches)) = job.pointer_mut("/spec/runtimePatches") {
            patches.retain(|it| it["manager"] != MANAGER);
        }
    }

    /// Only Sluice writes its entry. That comes last, so that no other takes a flavor's tolerations away.
    fn complete(&self, new: &mut DynamicObject, old: Option<&DynamicObject>) {
        let mut patches = items(field(new, PATCHES)).to_vec();
        patches.retain(|it| it["manager"] != MANAGER);
        let stored = old.and_then(|old| Some((old, entry_index(old)?)));
        let entry =
            stored.map_or_else(empty_entry, |(old, index)| field(old, PATCHES)[index].clone());
        let fixed = stored.filter(|(old, _)| !self.0.holds(old)).map(|(_, index)| index);
        patches.insert(fixed.unwrap_or(usize::MAX).min(patches.len()), entry);
        json_patch::merge(&mut new.data, &json!({"spec": {"runtimePatches": patches}}));
    }
}

impl Placer for Entry {
    /// A patch replaces the tolerations, so it has the runtime's too.
    fn start(&self, changes: &[PodSetChange<'_>]) -> Edits {
        let job = |(name, change): (&String, &PodSetChange<'_>)| {
            let mut added = change.added.clone();
            if !added.tolerations.is_empty() {
                added.tolerations.clone_from(&change.to.tolerations);
            }
            let template = json!({"metadata": added.metadata(), "spec": added.placement()});
            json!({"name": name, "template": {"spec": {"template": template}}})
        };
        self.set(json!({"replicatedJobs": self.job_names.iter().zip(changes).map(job).collect::<Value>()}))
    }

    fn restore(&self, _: &[PodSetChange<'_>]) -> Edits {
        if self.has_jobs { self.set(json!({})) } else { Edits::new() }
    }

    fn restores_last(&self) -> bool {
        true
    }

    fn repair(&self) -> Edits {
        match self.index {
            Some(_) => Edits::new(),
            None if self.is_first => {
                vec![("/spec/runtimePatches".to_owned(), json!([empty_entry()]))]
            }
            None => vec![("/spec/runtimePatches/-".to_owned(), empty_entry())],
        }
    }
}

impl Entry {
    fn set(&self, spec: Value) -> Edits {
        let pointer =
            self.index.map(|index| format!("/spec/runtimePatches/{index}/trainingRuntimeSpec"));
        Edits::from_iter(pointer.map(|pointer| (pointer, json!({"template": {"spec": spec}}))))
    }
}

fn empty_entry() -> Value {
    json!({"manager": MANAGER, "trainingRuntimeSpec": {"template": {"spec": {}}}})
}

fn entry_index(job: &DynamicObject) -> Option<usize> {
    items(field(job, PATCHES)).iter().rposition(|it| it["manager"] == MANAGER)
}

fn patched_jobs(entry: &Value) -> &[Value] {
    items(&entry["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"])
}

fn read_job_set(job: &DynamicObject, runtime: Option<&Value>) -> Result<Reading, FieldError> {
    let kind = Integration::built_in().iter().find(|it| it.api.name == "JobSet");
    let (Some(runtime), Some(kind)) = (runtime, kind) else {
        let name = field(job, RUNTIME_REF)["name"].as_str().unwrap_or_default();
        return Err(fault(RUNTIME_REF, format_args!("the runtime {name:.253?} was not found")));
    };
    let spec = &runtime["template"]["spec"];
    let jobs: Value = items(&spec["replicatedJobs"])
        .iter()
        .map(|it| rendered(it, job, &runtime["mlPolicy"]))
        .collect();
    let data = json!({
        "spec": {"replicatedJobs": jobs, "failurePolicy": spec["failurePolicy"]},
        "status": {"replicatedJobsStatus": field(job, "status.jobsStatus")},
    });
    let job_set = DynamicObject { types: None, metadata: ObjectMeta::default(), data };
    let mut reading = kind.adapter.read(&job_set, None)?;
    reading.fault =
        reading.fault.map(|it| fault(RUNTIME_REF, format_args!("in the runtime's JobSet, {it}")));
    for pod_set in &mut reading.pod_sets {
        let computed = Some(pod_set.template(&job_set.data).clone());
        *pod_set = PodSetSource {
            computed,
            place: Field::at(RUNTIME_REF),
            is_written_in_place: false,
            ..std::mem::take(pod_set)
        };
    }
    Ok(reading)
}

/// One of the runtime's replicated jobs, as far as admission depends on it.
fn rendered(replicated: &Value, job: &DynamicObject, policy: &Value) -> Value {
    let (name, trainer) = (&replicated["name"], field(job, "spec.trainer"));
    let step = replicated["template"]["metadata"]["labels"][STEP_LABEL].as_str();
    let (is_trainer, is_mpi) = (step == Some("trainer"), policy["mpi"].is_object());
    let launcher_is_node = policy["mpi"]["runLauncherAsNode"] == true;

    let own = replicated["template"]["spec"]["parallelism"].as_i64().unwrap_or(1);
    let count = match trainer["numNodes"].as_i64() {
        Some(nodes) if is_mpi && name == NODE => {
            nodes.saturating_sub(launcher_is_node.into()).max(1)
        }
        Some(nodes) if is_trainer && !is_mpi => nodes,
        _ if is_trainer && policy.is_object() => policy["numNodes"].as_i64().unwrap_or(1),
        _ => own,
    };

    let mut template = patched(&replicated["template"]["spec"]["template"], name, job);
    let containers = template.pointer_mut("/spec/containers").and_then(Value::as_array_mut);
    if let Some(Value::Object(node)) =
        containers.into_iter().flatten().find(|it| it["name"] == NODE)
    {
        let takes_resources = is_trainer || (launcher_is_node && name == NODE);
        let programs = ["image", "command", "args"].map(|key| (key, &trainer[key], is_trainer));
        let overrides = programs.into_iter().chain([(
            "resources",
            &trainer["resourcesPerNode"],
            takes_resources,
        )]);
        let given = overrides.filter(|(_, value, applies)| *applies && !value.is_null());
        node.extend(given.map(|(key, value, _)| (key.to_owned(), value.clone())));
    }
    let is_single = matches!(step, Some("trainer" | "dataset-initializer" | "model-initializer"));
    json!({
        "name": name,
        "replicas": if is_single { json!(1) } else { replicated["replicas"].clone() },
        "dependsOn": replicated["dependsOn"],
        "template": {"spec": {"parallelism": count, "template": template}},
    })
}

/// A patch cannot set resources, so its containers are passed over. Only Sluice's entry can mark a start.
fn patched(template: &Value, name: &Value, job: &DynamicObject) -> Value {
    let mut template = template.clone();
    remove_start_marks(&mut template);
    for entry in items(field(job, PATCHES)) {
        for patch in patched_jobs(entry).iter().filter(|it| it["name"] == *name) {
            let mut patch = patch["template"]["spec"]["template"].clone();
            if let Some(spec) = patch.get_mut("spec").and_then(Value::as_object_mut) {
                spec.retain(|key, _| {
                    !matches!(key.as_str(), "containers" | "initContainers" | "volumes")
                });
            }
            if entry["manager"] != MANAGER {
                remove_start_marks(&mut patch);
            }
            if patch.is_object() {
                json_patch::merge(&mut template, &patch);
            }
        }
    }
    template
}
