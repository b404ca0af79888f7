//! The hooks of every kind of job that has a suspend field.
//!
//! They uphold one rule: only the operator starts a managed job, or lets a running one grow. The one
//! exception is a child, which its queued ancestor starts and pays for.

mod managed_by;
#[cfg(test)]
mod tests;

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_crds::{LocalQueue, keys};

use super::ancestry::Ancestor;
use super::{
    CREATE, CREATE_AND_UPDATE, DEFAULT_QUEUE, Faults, Hook, Phase, Review, Scope,
    TEMPLATE_METADATA, TEMPLATE_SPEC, Update, Verdict, annotation, default_queue, gates, label,
    merged, rules, topology,
};
use crate::kinds::adapter::{IMMUTABLE, PodSetSource, Reading};
use crate::kinds::{self, Config, Integration};
use crate::model::Rule;
use crate::model::field::Field;
use crate::model::object::{Kind, controller};
use crate::prepare::items;
use crate::scope::{is_delegated, names_queue, wants_queue};

const TEMPLATE_GATES: &str = "spec.template.spec.schedulingGates";

/// A hook's function, for one kind.
pub(super) fn for_kind(
    kind: &Integration,
    decide: fn(&Integration, &Review<'_>) -> Verdict,
) -> impl Fn(&Review<'_>) -> Verdict + Send + Sync + use<> {
    let kind = kind.clone();
    move |review| decide(&kind, review)
}

pub(super) fn hooks(config: &Config, kind: &Integration) -> [Hook; 3] {
    let (managed, suspended) = (|| wants_queue(config), || kind.suspended());
    let hook = |phase, on_create, on_update, decide| {
        let condition = Rule::on_create(on_create, (managed() | managed().before()) & on_update);
        Hook::new(
            phase,
            kind.api,
            CREATE_AND_UPDATE,
            Scope::Managed,
            condition,
            for_kind(kind, decide),
        )
    };
    let resized = || Rule::any_changed(kind.adapter.size_fields());
    let resumed = || suspended().before() & !suspended();
    let adopted = || {
        (!suspended() & Rule::HAS_CONTROLLER & Field::at("metadata.ownerReferences").changed())
            .only_if(config.has_parents())
    };
    let may_clean_up = (Rule::HAS_CONTROLLER & gates::has(TEMPLATE_SPEC, gates::ELASTIC))
        .only_if(config.has_parents() && !kind.api.is_custom());
    let guarded = (rules::queueing_keys().into_iter())
        .chain(rules::workload_keys())
        .chain(kind.adapter.annotations().iter().map(|key| Field::annotation(key)))
        .chain([Field::at(TEMPLATE_METADATA).key("annotations"), Field::at(TEMPLATE_GATES)]);
    let misplaced = names_queue(TEMPLATE_METADATA) & !is_delegated(config);
    let lacks_gate = Rule::on_create(
        is_elastic(config, kind) & !gates::has(TEMPLATE_SPEC, gates::ELASTIC),
        Rule::NEVER,
    );
    let is_checked = resumed() | resized() | adopted() | Rule::any_changed(guarded);
    let is_completed =
        (resized() | Field::label(keys::QUEUE_NAME).changed()).only_if(kind.api.is_custom());
    [
        default_queue::hook(
            kind.api,
            CREATE,
            default_queue::applies(config),
            for_kind(kind, give_default_queue),
        ),
        hook(
            Phase::Mutating,
            managed() | may_clean_up,
            resumed() | (!suspended() & resized()) | adopted() | is_completed,
            suspend,
        )
        .called_last_if(!suspended() | lacks_gate),
        hook(Phase::Validating, managed() | misplaced, is_checked, validate),
    ]
}

/// How a request would let pods run that no reservation covers.
#[derive(Clone, Copy)]
enum QuotaBypass {
    Created,
    Resumed,
    Grown,
    /// It names another job as its controller, or its pods are no longer gated for the one that it has.
    Moved,
}

/// A job counts as managed if it is so before or after the update. Otherwise one request could both
/// remove the queue label and resume it.
fn quota_bypass(kind: &Integration, review: &Review<'_>) -> Option<QuotaBypass> {
    let &Review { new, old, .. } = review;
    let is_managed =
        review.is_queued(kind, new) || old.is_some_and(|old| review.is_queued(kind, old));
    if kind.suspended().holds_for(new) || !is_managed {
        return None;
    }
    let bypass = match old {
        None => Some(QuotaBypass::Created),
        Some(old) if kind.suspended().holds_for(old) => Some(QuotaBypass::Resumed),
        Some(old) if has_moved(kind, review, old) => Some(QuotaBypass::Moved),
        // An elastic job's new pods wait behind their gate.
        Some(old)
            if is_elastic(review.config, kind).holds_for(old)
                && ungated_templates(kind, review, old).is_empty() =>
        {
            None
        }
        Some(old) => has_grown(kind, review, old).then_some(QuotaBypass::Grown),
    };
    bypass.filter(|_| !may_run_as_child(kind, review))
}

fn has_moved(kind: &Integration, review: &Review<'_>, old: &DynamicObject) -> bool {
    let parent = |job: &DynamicObject| {
        let reference = controller(&job.metadata)?;
        Some((
            review.config.parent_named_by(reference)?.api,
            reference.name.clone(),
            reference.uid.clone(),
        ))
    };
    let lost_its_gates = |ancestor: Ancestor<'_>| {
        let is_gated =
            |job| review.read(kind, job).is_ok_and(|it| ancestor.kind.gates_pods_of(job, &it));
        ancestor.kind.is_gated() && is_gated(old) && !is_gated(review.new)
    };
    parent(review.new).is_some_and(|new| Some(new) != parent(old))
        || review.queued_ancestor(review.new).is_some_and(lost_its_gates)
}

/// A job whose size can no longer be told may have grown.
fn has_grown(kind: &Integration, review: &Review<'_>, old: &DynamicObject) -> bool {
    let [Ok(new), Ok(old)] = [review.new, old].map(|job| review.read(kind, job)) else {
        return review.new.data["spec"] != old.data["spec"];
    };
    let before =
        |name: &str| old.pod_sets.iter().find(|it| it.name == name).map_or(0, |it| it.count);
    (new.fault.is_some() && old.fault.is_none())
        || new.pod_sets.iter().any(|it| it.count > before(&it.name))
}

/// Anybody can name a job as a controller, and the child's pods are charged to that job. The marks of a start
/// say to which pod sets, which then grow with the child. A child without them must be no larger than the job.
fn may_run_as_child(kind: &Integration, review: &Review<'_>) -> bool {
    let Some(ancestor) = review.queued_ancestor(review.new) else { return false };
    if ancestor.is_deleting {
        return review.is_from_controller();
    }
    let (Ok(own), Ok(theirs)) =
        (review.read(kind, review.new), review.read(ancestor.kind, ancestor.job))
    else {
        return false;
    };
    if ancestor.kind.is_gated() {
        return ancestor.kind.gates_pods_of(review.new, &own);
    }
    let size = |it: &Reading| it.pod_sets.iter().map(|it| i64::from(it.count)).sum::<i64>();
    let is_marked = own.pod_sets.iter().all(|it| it.is_started(&review.new.data));
    theirs.view.phase() == kinds::Phase::Running && (is_marked || size(&own) <= size(&theirs))
}

/// KubeRay makes the Job that cleans Redis up from the head's template. In an elastic cluster that has a gate,
/// which nothing lifts once the cluster is being deleted.
fn is_clean_up(review: &Review<'_>) -> bool {
    review.queued_ancestor(review.new).is_some_and(|it| it.is_deleting)
        && review.is_from_controller()
}

/// Whether a new child has an ancestor that will never start it.
fn comes_too_late(review: &Review<'_>) -> bool {
    review.queued_ancestor(review.new).is_some_and(|it| match it.is_deleting {
        true => !review.is_from_controller(),
        false => review.phase(it.kind, it.job) == Some(kinds::Phase::Finished),
    })
}

/// Whether the update is one that a job cannot take while it runs.
pub(super) fn needs_stop(kind: &Integration, review: &Review<'_>) -> bool {
    quota_bypass(kind, review).is_some()
        || review.old.is_some_and(|old| !update_faults(kind, review.new, old).is_empty())
}

fn update_faults(kind: &Integration, new: &DynamicObject, old: &DynamicObject) -> Vec<FieldError> {
    let is_stopped = |job: &DynamicObject| {
        kind.suspended().holds_for(job) && annotation(job, keys::STOPPING) != Some("true")
    };
    let mut faults = rules::update_faults(Update { new, old }, &is_stopped, IMMUTABLE);
    faults.extend(kind.adapter.update_faults(Update { new, old }, is_stopped(new)));
    faults
}

/// JSON merge patches that hold a job, or release it.
pub(super) fn holding(kind: &Integration, is_held: bool) -> Vec<Value> {
    kind.adapter.suspend().map(|it| it.patches(is_held)).unwrap_or_default()
}

/// A child gets the label too, so that these hooks go on seeing it.
fn give_default_queue(kind: &Integration, review: &Review<'_>) -> Verdict {
    let &Review { config, new, .. } = review;
    if !default_queue::applies(config).holds_for(new) || kind.adapter.ignores(new) {
        return Verdict::default();
    }
    let mut changes = vec![default_queue::label()];
    if !kind.suspended().holds_for(new) && !may_run_as_child(kind, review) {
        changes.extend(holding(kind, true));
    }
    Verdict::between(new, &merged(new, &changes))
}

pub(super) fn suspend(kind: &Integration, review: &Review<'_>) -> Verdict {
    let &Review { new: asked, old, .. } = review;
    let mut new = asked.clone();
    if review.is_queued(kind, asked) {
        kind.adapter.complete(&mut new, old);
        if old.is_none() {
            managed_by::give(kind, review, &mut new);
        }
        if old.is_none() && comes_too_late(review) {
            new.metadata
                .annotations
                .get_or_insert_default()
                .insert(keys::QUEUED_ALONE.to_owned(), "true".to_owned());
        }
        if old.is_none() && is_elastic(review.config, kind).holds_for(asked) {
            for spec in ungated_templates(kind, review, asked) {
                let Some(spec) = new.data.pointer_mut(spec.pointer().as_str()) else { continue };
                json_patch::merge(spec, &gates::adding(spec, gates::ELASTIC));
            }
        }
    }
    if old.is_none() && is_clean_up(review) {
        let gates = new.data.pointer_mut(Field::at(TEMPLATE_GATES).pointer().as_str());
        gates
            .and_then(Value::as_array_mut)
            .into_iter()
            .for_each(|all| all.retain(|it| it["name"] != gates::ELASTIC));
    }
    let Some(quota_bypass) = quota_bypass(kind, &Review { new: &new, ..*review }) else {
        return Verdict::between(asked, &new);
    };
    let name = kind.api.name;
    let warning = match quota_bypass {
        QuotaBypass::Created => None,
        _ if !review.is_queued(kind, asked) => Some(format!(
            "the {name} is left suspended because it was in a queue; now that it is not, another update can resume it"
        )),
        QuotaBypass::Resumed => Some(format!(
            "the {name} stays suspended: Sluice resumes it when its Workload is admitted (see `kubectl get workloads`)"
        )),
        QuotaBypass::Grown => Some(format!(
            "the {name} was suspended because it now needs more pods than it has quota for; it resumes when it is admitted again"
        )),
        QuotaBypass::Moved => Some(format!(
            "the {name} was suspended because the job that it names as its controller has no quota for its pods"
        )),
    };
    Verdict {
        warnings: Vec::from_iter(warning),
        ..Verdict::between(asked, &merged(&new, &holding(kind, true)))
    }
}

pub(super) fn validate(kind: &Integration, review: &Review<'_>) -> Verdict {
    let &Review { new, old, .. } = review;
    let mut verdict = Verdict::default();
    let (is_managed, managed_old) =
        (review.is_queued(kind, new), old.filter(|&old| review.is_queued(kind, old)));
    if is_managed {
        verdict.faults = rules::new_faults(|job| faults(kind, review, job), new, managed_old);
        verdict.faults.extend(managed_by::fault_of(kind, review));
        let unreadable = (!kind.is_built_in).then(|| review.read(kind, new).ok()?.fault).flatten();
        verdict.warnings.extend(
            unreadable.map(|fault| {
                format!("the {} is held, and cannot be queued: {fault}", kind.api.name)
            }),
        );
    }
    match old {
        None => verdict.warnings.extend(rules::void_label(review, kind.api.name)),
        Some(old) if managed_old.is_some() || is_managed => {
            verdict.faults.extend(update_faults(kind, new, old));
            let leaves_queue = label(old, keys::QUEUE_NAME).is_some()
                && label(new, keys::QUEUE_NAME).is_none()
                && review.sibling(Kind::of::<LocalQueue>(), DEFAULT_QUEUE).is_some();
            let message = "queue-name must not be empty in namespace with default queue";
            verdict.faults.add_if(leaves_queue, Field::label(keys::QUEUE_NAME), message);
        }
        Some(_) => {}
    }
    // Only a mutating webhook that ran after ours can bring this about, or a CRD that lacks the field.
    if let Some(suspend) = kind.adapter.suspend().filter(|_| quota_bypass(kind, review).is_some()) {
        let message = format_args!(
            "must be {} until the Workload is admitted; another webhook queued the job too late or resumed it, or the CRD lacks the field",
            suspend.held()
        );
        verdict.faults.push(super::fault(suspend.field(), message));
    }
    verdict
}

/// What is wrong with a managed job, whatever it was before. A job that an administrator's JobKind cannot read
/// is let in and held, if it can be held, since the fault may be the JobKind's.
pub(super) fn faults(
    kind: &Integration,
    review: &Review<'_>,
    job: &DynamicObject,
) -> Vec<FieldError> {
    let mut faults = rules::queueing_faults(job);
    faults.extend(rules::workload_faults(job));
    let pod_sets = match review.read(kind, job) {
        Ok(Reading { pod_sets, fault, .. }) => {
            faults.extend(fault.filter(|_| kind.is_built_in || kind.is_gated()));
            pod_sets
        }
        Err(fault) => return [faults, vec![fault]].concat(),
    };
    for pod_set in &pod_sets {
        let (path, annotations) = (
            pod_set.place.clone().key("metadata").to_string(),
            &pod_set.template(&job.data)["metadata"]["annotations"],
        );
        faults.extend(topology::faults(&path, annotations, pod_set.count.into()));
        faults.extend(topology::layers_fault(review.config, &path, annotations));
        if is_elastic(review.config, kind).holds_for(job) {
            faults.extend(topology::elastic_faults(&path, annotations));
        }
    }
    if !kind.adapter.can_be_elastic() {
        faults.extend(rules::elastic_fault(job, kind.api.name));
    } else if is_elastic(review.config, kind).holds_for(job) {
        let message = format!(
            "must hold {}, which keeps an elastic job's new pods waiting for quota",
            gates::ELASTIC
        );
        faults.extend(
            ungated_templates(kind, review, job)
                .into_iter()
                .map(|spec| super::fault(spec.key("schedulingGates"), &message)),
        );
    }
    faults.extend(kind.adapter.faults(job));
    faults
}

fn is_elastic(config: &Config, kind: &Integration) -> Rule {
    Field::annotation(keys::ELASTIC_JOB)
        .is("true")
        .only_if(kind.adapter.can_be_elastic() && config.features().has_elastic_jobs)
}

/// The places of the pod specs that lack an elastic job's gate. A RayJob's submitter never grows, and has none.
fn ungated_templates(kind: &Integration, review: &Review<'_>, job: &DynamicObject) -> Vec<Field> {
    let pod_sets = review.read(kind, job).map(|it| it.pod_sets).unwrap_or_default();
    let can_grow = |it: &PodSetSource| it.place != Field::at("spec.submitterPodTemplate");
    let specs = pod_sets.into_iter().filter(can_grow).map(|it| it.place.key("spec"));
    let has_gate = |spec: &Field| {
        items(&spec.get(&job.data)["schedulingGates"]).contains(&json!({"name": gates::ELASTIC}))
    };
    specs.filter(|spec| !has_gate(spec)).collect()
}
