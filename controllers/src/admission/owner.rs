//! The hooks of every kind that is held back by `spec.suspend`.
//!
//! They uphold one rule: only the operator starts a managed owner, or lets a running one grow. An
//! owner's own controller is never looked up, since it may be gone while its children remain.

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::validation::FieldError;
use sluice_crds::{LocalQueue, keys};

use super::cel::{self, Field, IS_CREATE, NEW, OLD};
use super::{
    CREATE, CREATE_AND_UPDATE, DEFAULT_QUEUE, Hook, Phase, Review, Scope, TEMPLATE_METADATA,
    TEMPLATE_SPEC, Verdict, annotation, default_queue, fault, field, gates, label, label_path,
    reapply, resource_of, rules, topology,
};
use crate::model::object::Kind;
use crate::scope::wants_queue;

pub(super) const IMMUTABLE: &str = "field is immutable unless the job is suspended";
const TEMPLATE_GATES: &str = "spec.template.spec.schedulingGates";
pub(super) const SUSPEND: &str = "spec.suspend";

/// What a kind supplies.
pub(super) trait Owner {
    const FRAMEWORK: Framework;
    /// The dotted paths of the fields that decide `pod_count`.
    const SIZE_FIELDS: &[&str];
    /// The annotations that the kind's own rules read.
    const ANNOTATIONS: &[&str];

    /// The most pods that the owner runs at once.
    fn pod_count(owner: &DynamicObject) -> i64;
    fn faults(owner: &DynamicObject) -> Vec<FieldError>;
    fn update_faults(new: &DynamicObject, old: &DynamicObject) -> Vec<FieldError>;
    /// A merge patch that keeps the size of a running owner that was admitted in part, if the update
    /// only asks for the `submitted` number of pods again.
    fn admitted_size(new: &DynamicObject, old: &DynamicObject, submitted: i64) -> Option<Value>;
}

pub(super) fn hooks<K: Owner>(config: &Configuration) -> [Hook; 4] {
    let resource = resource_of(K::FRAMEWORK);
    let managed = |object| cel::wants_queue(config, object);
    let on_create_else = |create: String, update: String| {
        format!("{IS_CREATE} ? {create} : ({} || {}) && {update}", managed(NEW), managed(OLD))
    };
    let suspended = |object| Field::at(SUSPEND).or(object, "false");
    let resized = cel::any(K::SIZE_FIELDS.iter().map(|path| Field::at(path).changed()));

    let defaulter =
        default_queue::hook(&resource, CREATE, default_queue::applies(config), give_default_queue);

    let may_bypass_quota = on_create_else(
        managed(NEW),
        format!("!{} && ({} || {resized})", suspended(NEW), suspended(OLD)),
    );

    let guarded = (rules::queueing_keys().into_iter())
        .chain(rules::workload_keys())
        .chain(K::ANNOTATIONS.iter().map(|key| Field::annotation(key)))
        .chain([Field::at(&format!("{TEMPLATE_METADATA}.annotations")), Field::at(TEMPLATE_GATES)]);
    let resumed = format!("{} && !{}", suspended(OLD), suspended(NEW));
    let misplaced = format!(
        "{} && !{}",
        cel::names_queue(NEW, TEMPLATE_METADATA),
        cel::has_external_controller(config, NEW)
    );
    let needs_check = on_create_else(
        cel::any([managed(NEW), misplaced]),
        cel::any([resumed, resized, cel::any_changed(guarded)]),
    );

    let lacks_gate = format!(
        "{IS_CREATE} && {} && !{}",
        Field::annotation(keys::ELASTIC_JOB).is(NEW, "true"),
        cel::has_gate(NEW, TEMPLATE_SPEC, gates::ELASTIC),
    );

    [
        defaulter,
        reapply::owner_hook::<K>(config),
        Hook::new(
            Phase::Mutating,
            &resource,
            CREATE_AND_UPDATE,
            Scope::Managed,
            may_bypass_quota,
            suspend::<K>,
        )
        .called_last_if(format!("!{} || {lacks_gate}", suspended(NEW))),
        Hook::new(
            Phase::Validating,
            &resource,
            CREATE_AND_UPDATE,
            Scope::Managed,
            needs_check,
            validate::<K>,
        ),
    ]
}

/// How a request would let pods run that no reservation covers.
#[derive(Clone, Copy)]
enum QuotaBypass {
    Created,
    Resumed,
    Grown,
}

/// An owner counts as managed if it is so before or after the update. Otherwise one request could
/// both remove the queue label and resume it.
fn quota_bypass<K: Owner>(&Review { config, new, old, .. }: &Review<'_>) -> Option<QuotaBypass> {
    if is_suspended(new)
        || !(is_managed(config, new) || old.is_some_and(|old| is_managed(config, old)))
    {
        return None;
    }
    match old {
        None => Some(QuotaBypass::Created),
        Some(old) if is_suspended(old) => Some(QuotaBypass::Resumed),
        // An elastic owner's new pods wait behind their gate.
        Some(old) if rules::is_elastic(old) && has_elastic_gate(old) => None,
        Some(old) => (K::pod_count(new) > K::pod_count(old)).then_some(QuotaBypass::Grown),
    }
}

/// Whether the update is one that an owner cannot take while it runs.
pub(super) fn needs_stop<K: Owner>(review: &Review<'_>) -> bool {
    quota_bypass::<K>(review).is_some()
        || review.old.is_some_and(|old| !update_faults::<K>(review.new, old).is_empty())
}

fn update_faults<K: Owner>(new: &DynamicObject, old: &DynamicObject) -> Vec<FieldError> {
    let mut faults = rules::update_faults(new, old, is_stopped, IMMUTABLE);
    faults.extend(K::update_faults(new, old));
    faults
}

pub(super) fn give_default_queue(review: &Review<'_>) -> Verdict {
    let mut verdict = default_queue::give(review);
    if !verdict.patch.is_empty() && !is_suspended(review.new) {
        verdict.set(&["spec", "suspend"], true);
    }
    verdict
}

pub(super) fn suspend<K: Owner>(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    let mut verdict = Verdict::default();
    if old.is_none() && is_managed(config, new) && rules::is_elastic(new) {
        let gated = gates::adding(field(new, TEMPLATE_SPEC), gates::ELASTIC);
        verdict = Verdict::merging(new, &json!({"spec": {"template": {"spec": gated}}}));
    }
    let Some(quota_bypass) = quota_bypass::<K>(review) else {
        return verdict;
    };
    verdict.set(&["spec", "suspend"], true);
    let kind = K::FRAMEWORK.kind;
    verdict.warnings.extend(match quota_bypass {
        QuotaBypass::Created => None,
        QuotaBypass::Resumed | QuotaBypass::Grown if !is_managed(config, new) => Some(format!(
            "the {kind} is left suspended because it was in a queue; now that it is not, another update can resume it"
        )),
        QuotaBypass::Resumed => Some(format!(
            "the {kind} stays suspended: Sluice resumes it when its Workload is admitted (see `kubectl get workloads`)"
        )),
        QuotaBypass::Grown => Some(format!(
            "the {kind} was suspended because it now needs more pods than it has quota for; it resumes when it is admitted again"
        )),
    });
    verdict
}

pub(super) fn validate<K: Owner>(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old, .. } = review;
    let mut verdict = Verdict::default();
    let managed_old = old.filter(|old| is_managed(config, old));
    if is_managed(config, new) {
        verdict.faults = rules::new_faults(faults::<K>, new, managed_old);
    }
    match old {
        None => verdict.warnings.extend(
            rules::overruled_label(config, new)
                .or_else(|| rules::misplaced_label(config, new, K::FRAMEWORK.kind)),
        ),
        Some(old) if managed_old.is_some() || is_managed(config, new) => {
            verdict.faults.extend(update_faults::<K>(new, old));
            if label(old, keys::QUEUE_NAME).is_some()
                && label(new, keys::QUEUE_NAME).is_none()
                && review.sibling(Kind::of::<LocalQueue>(), DEFAULT_QUEUE).is_some()
            {
                verdict.faults.push(fault(
                    label_path(keys::QUEUE_NAME),
                    "queue-name must not be empty in namespace with default queue",
                ));
            }
        }
        Some(_) => {}
    }
    // Only a mutating webhook that ran after ours can bring this about.
    if quota_bypass::<K>(review).is_some() {
        verdict.faults.push(fault(
            SUSPEND,
            "must be true until the Workload is admitted; another webhook queued the job too late or resumed it",
        ));
    }
    verdict
}

/// What is wrong with a managed owner, whatever it was before.
fn faults<K: Owner>(owner: &DynamicObject) -> Vec<FieldError> {
    let mut faults = rules::queueing_faults(owner);
    faults.extend(rules::workload_faults(owner));
    let annotations = &field(owner, TEMPLATE_METADATA)["annotations"];
    faults.extend(topology::faults(TEMPLATE_METADATA, annotations, K::pod_count(owner)));
    if rules::is_elastic(owner) {
        faults.extend(topology::elastic_faults(TEMPLATE_METADATA, annotations));
        if !has_elastic_gate(owner) {
            faults.push(fault(
                TEMPLATE_GATES,
                format_args!(
                    "must hold {}, which keeps an elastic job's new pods waiting for quota",
                    gates::ELASTIC
                ),
            ));
        }
    }
    faults.extend(K::faults(owner));
    faults
}

fn is_managed(config: &Configuration, owner: &DynamicObject) -> bool {
    wants_queue(config, &owner.metadata)
}

fn has_elastic_gate(owner: &DynamicObject) -> bool {
    gates::has(field(owner, TEMPLATE_SPEC), gates::ELASTIC)
}

/// Suspended, with no stop still under way.
pub(super) fn is_stopped(owner: &DynamicObject) -> bool {
    is_suspended(owner) && annotation(owner, keys::STOPPING) != Some("true")
}

pub(super) fn is_suspended(owner: &DynamicObject) -> bool {
    field(owner, SUSPEND) == true
}
