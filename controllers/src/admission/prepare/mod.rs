//! Gives a new pod its queue's prepare step, and guards it there and in the pod's Workload.
//!
//! The step is injected once, after whatever the manifest had under its names is taken out. So what
//! a stored pod has under those names is the policy's, with what the cluster's own admission added.

mod source;
#[cfg(test)]
mod tests;

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys::{MANAGED, PREPARE};
use sluice_crds::validation::FieldError;
use sluice_crds::{PrepareStep, Workload};

use super::{CREATE, Hook, POD, Phase, Review, Scope, Verdict, annotation, fault, field, gates};
use crate::model::Rule;
use crate::model::field::{Field, Update, true_conditions};
use crate::model::object::Kind;
use crate::prepare::{Preparation, isolation, items, reserved_names};
use crate::scope::names_queue;

const INIT_CONTAINERS: &str = "spec.initContainers";
const EPHEMERAL_CONTAINERS: &str = "spec.ephemeralContainers";

/// These hooks must be listed after the hooks that gate a pod, and rely on the marks that those add.
pub(super) fn hooks() -> [Hook; 3] {
    let copy = || Field::annotation(PREPARE);
    let has_step = || copy().contains(Preparation::STEP_KEY);
    let is_gated = names_queue("metadata") & gates::has("spec", gates::ADMISSION);
    let is_marked = Field::label(MANAGED).is_set() | copy().is_present() | is_gated;
    let is_unsettled = !copy().is_present()
        | (names_queue("metadata") & copy().is(&Preparation::default().text()));
    let mut injector = Hook::new(Phase::Mutating, POD, CREATE, Scope::Managed, is_marked, inject)
        .called_last_if(is_unsettled);
    // A second call could not tell what other webhooks have added to the step from a forgery.
    injector.is_reinvoked = false;

    let reshaped = Rule::any_changed([INIT_CONTAINERS, EPHEMERAL_CONTAINERS].map(Field::at));
    let condition = Rule::on_create(has_step(), copy().changed() | (has_step() & reshaped));
    let pod_guard = Hook::validating(POD, Scope::Managed, condition, guard_pod)
        .with_subresources(&["resize", "ephemeralcontainers"]);

    let condition = Rule::on_create(copy().is_present(), copy().changed());
    let workload_guard =
        Hook::validating(Kind::of::<Workload>(), Scope::Everywhere, condition, guard_workload);

    [injector, pod_guard, workload_guard].map(|hook| hook.named("prepare"))
}

fn inject(review: &Review<'_>) -> Verdict {
    let pod = review.new;
    let wanted = match source::for_pod(review) {
        Ok(wanted) => wanted,
        Err(fault) => return Verdict::refusing(vec![fault]),
    };
    let mut spec = field(pod, "spec").clone();
    if let Some(wanted) = &wanted {
        // An exported pod has the step that it was given then, which may be another than today's.
        let (claimed, step) = (step_of(pod), wanted.step());
        for step in claimed.iter().chain(&step) {
            let conflicts = reserved_names::conflicts(step, &spec);
            if !conflicts.is_empty() {
                return Verdict::refusing(conflicts);
            }
            step.remove(&mut spec);
        }
        if let Some(step) = step {
            // The API server would refuse some of these faults first, and not say that the step is why.
            let faults = isolation::faults(&step, &spec);
            if !faults.is_empty() {
                return Verdict::refusing(faults);
            }
            step.apply(&mut spec);
        }
    } else if annotation(pod, PREPARE).is_none() {
        return Verdict::default();
    }
    let annotations = json!({PREPARE: wanted.as_ref().map(Preparation::text)});
    Verdict::merging(pod, &json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

fn guard_pod(&Review { new, old, .. }: &Review<'_>) -> Verdict {
    let mut faults = Vec::from_iter(old.and_then(|old| copy_change(new, old)));
    if let Some(step) = step_of(new).filter(|_| faults.is_empty()) {
        faults.extend(isolation::faults(&step, field(new, "spec")));
        for name in step.init_containers.iter().map(|container| &container["name"]) {
            let find =
                |pod| items(field(pod, INIT_CONTAINERS)).iter().find(|it| it["name"] == *name);
            let problem = match (find(new), old.map(find)) {
                (None, None) => "is missing; another webhook removed it",
                (now, Some(before)) if now != before => "cannot be changed",
                _ => continue,
            };
            let message = format!("belongs to the queue's prepare step, and {problem}");
            faults.push(fault(format_args!("{INIT_CONTAINERS}[{name}]"), message));
        }
        if let Some(old) = old {
            faults.extend(ephemeral_container_faults(&step, Update { new, old }));
        }
    }
    Verdict::refusing(faults)
}

/// Only an ephemeral container can run beside the step's, whose processes would show it their files.
fn ephemeral_container_faults(step: &PrepareStep, update: Update<'_>) -> Vec<FieldError> {
    let Update { new, old } = update;
    let is_initialized = true_conditions(old).any(|it| it["type"] == "Initialized");
    let sees_all = ["spec.shareProcessNamespace", "spec.hostPID"].map(|path| field(old, path));
    let sees_step = |container: &Value| {
        step.init_containers.iter().any(|it| it["name"] == container["targetContainerName"])
            || (sees_all.contains(&&json!(true)) && !is_initialized)
    };
    let [now, before] = [new, old].map(|pod| items(field(pod, EPHEMERAL_CONTAINERS)));
    let prying = now.iter().enumerate().filter(|(_, it)| !before.contains(it) && sees_step(it));
    let message = "cannot share a process namespace with the queue's prepare step";
    prying.map(|(i, _)| fault(format_args!("{EPHEMERAL_CONTAINERS}[{i}]"), message)).collect()
}

/// A new Workload may have only the copy of the step that Sluice would give it, as one from a backup does.
fn guard_workload(review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    let fault = match (old, annotation(new, PREPARE)) {
        (Some(old), _) => copy_change(new, old),
        (None, None) => None,
        (None, Some(copy)) => match source::current(review, source::queue_of(new)) {
            Ok(current) if current.text() == copy => None,
            Ok(_) => Some(fault(Field::annotation(PREPARE), "is set by Sluice; remove it")),
            Err(fault) => Some(fault),
        },
    };
    Verdict::refusing(Vec::from_iter(fault))
}

fn copy_change(new: &DynamicObject, old: &DynamicObject) -> Option<FieldError> {
    (annotation(new, PREPARE) != annotation(old, PREPARE))
        .then(|| fault(Field::annotation(PREPARE), "field is immutable, since Sluice sets it"))
}

fn step_of(pod: &DynamicObject) -> Option<PrepareStep> {
    Preparation::of(&pod.metadata)?.step()
}
