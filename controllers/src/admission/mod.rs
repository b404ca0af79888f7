//! Every webhook: which requests it sees, and what it decides. Nothing here does I/O.

mod ancestry;
mod default_priority;
mod default_queue;
mod gated_job;
mod gates;
mod ignored;
mod job;
mod own_kinds;
mod pod;
mod prepare;
mod reapply;
mod replicated;
mod rules;
mod shape;
mod stored;
mod submitter;
#[cfg(test)]
mod testing;
mod topology;

use std::sync::Arc;

use crate::kinds::Config;
use json_patch::{AddOperation, PatchOperation};
use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;

pub use self::own_kinds::probe;
pub use self::stored::{LookupKey, Stored};
pub use crate::model::field::fault;
use crate::model::field::{Faults, Field, Update, annotation, field};
use crate::model::object::{Kind, parse_bool};
use crate::model::{FIELD_MANAGER, Rule};
use crate::scope::{DEFAULT_QUEUE, wants_queue};

const TEMPLATE_METADATA: &str = "spec.template.metadata";
const TEMPLATE_SPEC: &str = "spec.template.spec";

const POD: &Kind = Kind::of::<Pod>();

const CREATE: &[&str] = &["CREATE"];
const CREATE_AND_UPDATE: &[&str] = &["CREATE", "UPDATE"];

/// The hooks that a configuration calls for, in the order in which they run.
pub fn all(config: &Config) -> Vec<Hook> {
    let mut hooks = own_kinds::hooks();
    for kind in config.queued() {
        match kind.adapter.suspend() {
            Some(_) => {
                hooks.push(reapply::job_hook(config, kind));
                hooks.extend(job::hooks(config, kind));
            }
            None => hooks.extend(gated_job::hooks(config, kind)),
        }
    }
    hooks.extend(replicated::hooks(config));
    hooks.extend(pod::hooks(config));
    hooks.extend(prepare::hooks());
    hooks.extend(submitter::hooks(config));
    let with_default_priority = |hook: Hook| {
        let follows = config.features().gives_default_priority_class
            && hook.name.starts_with("default-queue.");
        let next = follows.then(|| default_priority::hook(config, hook.kind));
        [hook].into_iter().chain(next)
    };
    hooks
        .into_iter()
        .flat_map(with_default_priority)
        .map(|it| ignored::hide_annotations(it, config.features()))
        .collect()
}

/// In CEL. The user name alone would exempt an administrator who runs the operator with their own kubeconfig.
pub fn is_not_own_write(user: &str) -> String {
    let manager = "request.?options.?fieldManager.orValue('')";
    format!("request.userInfo.username != {} || {manager} != {}", json!(user), json!(FIELD_MANAGER))
}

/// One entry of a webhook configuration, and the function behind it.
pub struct Hook {
    pub phase: Phase,
    pub(crate) kind: &'static Kind,
    pub name: String,
    pub path: String,
    pub rule: RuleWithOperations,
    pub scope: Scope,
    /// Which of the requests that match `rule` and `scope` are sent.
    pub condition: Rule,
    pub decide: Decide,
    /// Whether a mutating hook is called again when a later one changes the object.
    pub is_reinvoked: bool,
    /// The object lacks what this mutating hook gives. If this is set, the hook is also
    /// registered behind all other webhooks, for the requests that meet this and `condition` there.
    pub was_missed: Option<Rule>,
    /// The hook only warns, so a request goes through without it.
    pub is_optional: bool,
}

pub type Decide = Arc<dyn Fn(&Review<'_>) -> Verdict + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutating,
    Validating,
}

/// The namespaces that a hook sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Everywhere,
    Managed,
    /// The managed namespaces that have a `default` LocalQueue.
    DefaultQueue,
    /// The managed namespaces that have a queued Spark driver.
    SparkDriver,
}

impl Hook {
    /// A hook with the name and path that Kueue gives to this kind.
    fn new(
        phase: Phase,
        resource: &'static Kind,
        operations: &[&str],
        scope: Scope,
        condition: Rule,
        decide: impl Fn(&Review<'_>) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        let (letter, verb) = match phase {
            Phase::Mutating => ('m', "mutate"),
            Phase::Validating => ('v', "validate"),
        };
        let (group, kind) = (resource.group.replace('.', "-"), resource.name.to_lowercase());
        Self {
            phase,
            kind: resource,
            name: format!("{letter}{}.kb.io", resource.unique_name().to_lowercase()),
            path: format!("/{verb}-{group}-{}-{kind}", resource.version()),
            rule: RuleWithOperations {
                api_groups: Some(vec![resource.group.to_owned()]),
                api_versions: Some(vec![resource.version().to_owned()]),
                operations: Some(operations.iter().map(ToString::to_string).collect()),
                resources: Some(vec![resource.plural.to_owned()]),
                scope: Some("*".to_owned()),
            },
            scope,
            condition,
            decide: Arc::new(decide),
            is_reinvoked: true,
            was_missed: None,
            is_optional: false,
        }
    }

    /// The kind, if this is the one hook of that kind whose answer has the [advice](crate::advice).
    pub fn advises_on(&self) -> Option<&'static Kind> {
        let is_plain = self.path.matches('/').count() == 1;
        (self.phase == Phase::Validating && is_plain).then_some(self.kind)
    }

    /// A validating hook for creates and updates.
    fn validating(
        kind: &'static Kind,
        scope: Scope,
        condition: Rule,
        decide: fn(&Review<'_>) -> Verdict,
    ) -> Self {
        Self::new(Phase::Validating, kind, CREATE_AND_UPDATE, scope, condition, decide)
    }

    /// Tells a hook of Sluice's own from the one that Kueue has for the same kind.
    fn named(self, prefix: &str) -> Self {
        let (name, path) = (format!("{prefix}.{}", self.name), format!("{}/{prefix}", self.path));
        Self { name, path, ..self }
    }

    fn with_subresources(mut self, names: &[&str]) -> Self {
        let resources = self.rule.resources.get_or_insert_default();
        let plural = resources.first().cloned().unwrap_or_default();
        resources.extend(names.iter().map(|name| format!("{plural}/{name}")));
        self
    }

    fn called_last_if(self, was_missed: Rule) -> Self {
        Self { was_missed: Some(was_missed), ..self }
    }
}

/// A create or an update that is to be judged. Objects stay untyped, so that a field that is newer
/// than our types is neither lost nor in the way.
pub struct Review<'a> {
    pub config: &'a Config,
    pub new: &'a DynamicObject,
    /// `None` on create.
    pub old: Option<&'a DynamicObject>,
    /// Who asks, as the API server has authenticated them.
    pub user: &'a UserInfo,
    pub stored: &'a Stored,
}

impl<'a> Review<'a> {
    fn meets(&self, rule: &Rule) -> bool {
        rule.matches(self.new, self.old, self.username())
    }

    fn username(&self) -> &str {
        self.user.username.as_deref().unwrap_or_default()
    }

    fn wants_queue(&self, object: &DynamicObject) -> bool {
        wants_queue(self.config).holds_for(object)
    }

    /// Another object of the same namespace.
    fn sibling(&self, kind: &'static Kind, name: &str) -> Option<&'a DynamicObject> {
        self.stored.get(kind, self.new.metadata.namespace.as_deref()?, name)
    }

    /// The object that a reference names, unless it is another of the same name.
    fn owner(&self, kind: &'static Kind, reference: &OwnerReference) -> Option<&'a DynamicObject> {
        let named = kind.is_target_of(reference).then(|| self.sibling(kind, &reference.name))?;
        named.filter(|owner| owner.metadata.uid.as_ref() == Some(&reference.uid))
    }
}

/// A hook's answer. The default lets the request through unchanged.
#[derive(Debug, Default, PartialEq)]
pub struct Verdict {
    pub patch: Vec<PatchOperation>,
    pub warnings: Vec<String>,
    /// Any one fault refuses the request.
    pub faults: Vec<FieldError>,
}

impl Verdict {
    pub fn refusing(faults: Vec<FieldError>) -> Self {
        Self { faults, ..Self::default() }
    }

    /// Has the effect of a JSON merge patch, and names only the fields that it changes.
    fn merging(object: &DynamicObject, change: &Value) -> Self {
        let before = json!(object);
        let mut after = before.clone();
        json_patch::merge(&mut after, change);
        Self { patch: json_patch::diff(&before, &after).0, ..Self::default() }
    }

    /// Turns one object into the other.
    fn between(before: &DynamicObject, after: &DynamicObject) -> Self {
        Self { patch: json_patch::diff(&json!(before), &json!(after)).0, ..Self::default() }
    }

    /// Sets one field, whose parent must exist.
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        self.patch
            .push(PatchOperation::Add(AddOperation { path: field.pointer(), value: value.into() }));
    }
}

/// The object after these JSON merge patches. Merging them with each other would lose their removals.
fn merged(object: &DynamicObject, changes: &[Value]) -> DynamicObject {
    let mut json = json!(object);
    changes.iter().for_each(|change| json_patch::merge(&mut json, change));
    // The hooks put only text into the metadata, which is all that has a type.
    serde_json::from_value(json).unwrap_or_else(|_| object.clone())
}

/// A label's value. An empty one counts as absent.
fn label<'a>(object: &'a DynamicObject, key: &str) -> Option<&'a str> {
    object.labels().get(key).map(String::as_str).filter(|value| !value.is_empty())
}
