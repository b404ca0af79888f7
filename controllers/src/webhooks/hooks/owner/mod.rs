//! The hooks of every kind that is held back by `spec.suspend`.
//!
//! They uphold one rule: only the operator starts a managed owner, or lets a running one grow. An
//! owner's own controller is never looked up, since it may be gone while its children remain.

mod rules;

use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::json;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::keys;
use sluice_crds::validation::FieldError;

pub(super) use self::rules::{IMMUTABLE, is_stopped};
use super::cel::{self, Field, IS_CREATE, NEW, OLD};
use super::{
    CREATE, CREATE_AND_UPDATE, DEFAULT_QUEUE, Hook, Lookup, Phase, Review, Scope, Verdict, fault,
    field, label, resource_of,
};

const SUSPEND: &str = "spec.suspend";

/// What a kind supplies.
pub(super) trait Owner {
    const FRAMEWORK: Framework;
    /// The dotted path of the pod template's metadata.
    const TEMPLATE_METADATA: &str;
    /// The dotted paths of the fields that decide `pod_count`.
    const SIZE_FIELDS: &[&str];
    /// The annotations that the kind's own rules read.
    const ANNOTATIONS: &[&str];

    /// The most pods that it runs at once.
    fn pod_count(owner: &DynamicObject) -> i64;
    fn faults(owner: &DynamicObject) -> Vec<FieldError>;
    fn update_faults(new: &DynamicObject, old: &DynamicObject) -> Vec<FieldError>;
}

pub(super) fn hooks<K: Owner>(config: &Configuration) -> [Hook; 3] {
    let resource = resource_of(K::FRAMEWORK);
    let labelled = |object| cel::names_queue(object, "metadata");
    let external = |object| {
        let kinds = config.integrations.external_frameworks.iter();
        cel::any(kinds.map(|external| cel::controlled_by(object, &external.group, &external.kind)))
    };
    let managed = |object| match config.manage_jobs_without_queue_name {
        true => format!("({} || !{})", labelled(object), external(object)),
        false => labelled(object),
    };
    let on_create_else = |create: String, update: String| {
        format!(
            "{IS_CREATE} ? {create} : ({} || {}) && {update}",
            managed(NEW),
            managed(OLD)
        )
    };
    let suspended = |object| Field::at(SUSPEND).or(object, "false");
    let resized = cel::any(K::SIZE_FIELDS.iter().map(|path| Field::at(path).changed()));

    let unlabelled = format!("!{} && !{}", labelled(NEW), external(NEW));
    let mut defaulter = Hook::new(
        Phase::Mutating,
        &resource,
        CREATE,
        Scope::DefaultQueue,
        unlabelled,
        give_default_queue,
    );
    defaulter.name.insert_str(0, "default-queue.");
    defaulter.path.push_str("/default-queue");

    let may_escape = on_create_else(
        managed(NEW),
        format!("!{} && ({} || {resized})", suspended(NEW), suspended(OLD)),
    );

    let guarded = (rules::LABELS.iter().map(|key| Field::label(key)))
        .chain(
            rules::ANNOTATIONS
                .iter()
                .chain(K::ANNOTATIONS)
                .map(|key| Field::annotation(key)),
        )
        .chain([Field::at(&format!("{}.annotations", K::TEMPLATE_METADATA))]);
    let resumed = format!("{} && !{}", suspended(OLD), suspended(NEW));
    let needs_check = on_create_else(
        cel::any([managed(NEW), cel::names_queue(NEW, K::TEMPLATE_METADATA)]),
        cel::any(
            [resumed, resized]
                .into_iter()
                .chain(guarded.map(|field| field.changed())),
        ),
    );

    [
        defaulter,
        Hook::new(
            Phase::Mutating,
            &resource,
            CREATE_AND_UPDATE,
            Scope::Managed,
            may_escape,
            suspend::<K>,
        ),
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
enum Escape {
    Created,
    Resumed,
    Grown,
}

/// An owner counts as managed if it is so before or after the update. Otherwise one request could
/// both remove the queue label and resume it.
fn escape<K: Owner>(&Review { config, new, old }: &Review<'_>) -> Option<Escape> {
    if is_suspended(new)
        || !(is_managed(config, new) || old.is_some_and(|old| is_managed(config, old)))
    {
        return None;
    }
    match old {
        None => Some(Escape::Created),
        Some(old) if is_suspended(old) => Some(Escape::Resumed),
        Some(old) => (K::pod_count(new) > K::pod_count(old)).then_some(Escape::Grown),
    }
}

pub(super) fn give_default_queue(&Review { config, new, .. }: &Review<'_>) -> Verdict {
    let mut verdict = Verdict::default();
    if label(new, keys::QUEUE_NAME).is_some()
        || config
            .integrations
            .has_external_controller(new.owner_references())
    {
        return verdict;
    }
    if new.labels().is_empty() {
        verdict.set(
            &["metadata", "labels"],
            json!({keys::QUEUE_NAME: DEFAULT_QUEUE}),
        );
    } else {
        verdict.set(&["metadata", "labels", keys::QUEUE_NAME], DEFAULT_QUEUE);
    }
    if !is_suspended(new) {
        verdict.set(&["spec", "suspend"], true);
    }
    verdict
}

pub(super) fn suspend<K: Owner>(review: &Review<'_>) -> Verdict {
    let mut verdict = Verdict::default();
    let Some(escape) = escape::<K>(review) else {
        return verdict;
    };
    verdict.set(&["spec", "suspend"], true);
    let kind = K::FRAMEWORK.kind;
    verdict.warnings.extend(match escape {
        Escape::Created => None,
        Escape::Resumed | Escape::Grown if !is_managed(review.config, review.new) => Some(format!(
            "the {kind} is left suspended because it was in a queue; now that it is not, another update can resume it"
        )),
        Escape::Resumed => Some(format!(
            "the {kind} stays suspended: Sluice resumes it when its Workload is admitted (see `kubectl get workloads`)"
        )),
        Escape::Grown => Some(format!(
            "the {kind} was suspended because it now needs more pods than it has quota for; it resumes when it is admitted again"
        )),
    });
    verdict
}

pub(super) fn validate<K: Owner>(review: &Review<'_>) -> Verdict {
    let &Review { config, new, old } = review;
    let mut verdict = Verdict::default();
    let managed_old = old.filter(|old| is_managed(config, old));
    if is_managed(config, new) {
        // What was accepted before is no reason to refuse an unrelated edit.
        let known = managed_old.map(rules::faults::<K>).unwrap_or_default();
        verdict.faults = rules::faults::<K>(new);
        verdict.faults.retain(|fault| !known.contains(fault));
    }
    match old {
        None => verdict.warnings.extend(misplaced_label::<K>(new)),
        Some(old) if managed_old.is_some() || is_managed(config, new) => {
            verdict.faults.extend(rules::update_faults::<K>(new, old));
            if label(old, keys::QUEUE_NAME).is_some() && label(new, keys::QUEUE_NAME).is_none() {
                verdict.lookup = new
                    .namespace()
                    .map(|namespace| Lookup::NoDefaultQueue { namespace });
            }
        }
        Some(_) => {}
    }
    // Only a mutating webhook that ran after ours can bring this about.
    if escape::<K>(review).is_some() {
        verdict.faults.push(fault(
            SUSPEND,
            "must be true until the Workload is admitted; a webhook that sets the queue label must set this too",
        ));
    }
    verdict
}

fn misplaced_label<K: Owner>(owner: &DynamicObject) -> Option<String> {
    let in_template = field(owner, K::TEMPLATE_METADATA)["labels"][keys::QUEUE_NAME].as_str()?;
    (in_template != label(owner, keys::QUEUE_NAME).unwrap_or_default()).then(|| {
        format!(
            "the label {} has no effect in {}.labels; it belongs in the {}'s own metadata.labels",
            keys::QUEUE_NAME,
            K::TEMPLATE_METADATA,
            K::FRAMEWORK.kind,
        )
    })
}

fn is_managed(config: &Configuration, owner: &DynamicObject) -> bool {
    label(owner, keys::QUEUE_NAME).is_some()
        || (config.manage_jobs_without_queue_name
            && !config
                .integrations
                .has_external_controller(owner.owner_references()))
}

fn is_suspended(owner: &DynamicObject) -> bool {
    field(owner, SUSPEND) == true
}
