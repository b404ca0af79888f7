//! Every webhook: which requests it sees, and what it decides. Nothing here does I/O.

pub mod cel;
mod default_queue;
mod gates;
mod job;
mod offline;
mod own_kinds;
mod owner;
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
mod unsupported;

use std::fmt::Display;

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use k8s_openapi::api::admissionregistration::v1::RuleWithOperations;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::validation::FieldError;

pub(crate) use self::offline::OfflineHooks;
pub use self::own_kinds::probe;
use self::replicated::{Deployment, StatefulSet};
pub use self::stored::Stored;
use crate::model::object::{Kind, parse_bool};
use crate::scope::DEFAULT_QUEUE;

const TEMPLATE_METADATA: &str = "spec.template.metadata";
const TEMPLATE_SPEC: &str = "spec.template.spec";

const CREATE: &[&str] = &["CREATE"];
const CREATE_AND_UPDATE: &[&str] = &["CREATE", "UPDATE"];

/// The hooks that a configuration calls for, in the order in which they run.
pub fn all(config: &Configuration) -> Vec<Hook> {
    let mut hooks = own_kinds::hooks();
    for &framework in &config.integrations.frameworks {
        match framework {
            Framework::JOB => hooks.extend(owner::hooks::<job::Job>(config)),
            Framework::DEPLOYMENT => hooks.extend(replicated::hooks::<Deployment>(config)),
            Framework::STATEFUL_SET => hooks.extend(replicated::hooks::<StatefulSet>(config)),
            // Every supported kind has pods, so their hooks follow from the whole list.
            Framework::POD => {}
            _ => hooks.push(unsupported::hook(framework)),
        }
    }
    hooks.extend(pod::hooks(config));
    hooks.extend(prepare::hooks());
    hooks.extend(submitter::hooks(config));
    hooks
}

/// One entry of a webhook configuration, and the function behind it.
pub struct Hook {
    pub phase: Phase,
    pub name: String,
    pub path: String,
    pub rule: RuleWithOperations,
    pub scope: Scope,
    /// In CEL: which of the requests that match `rule` and `scope` are sent.
    pub condition: String,
    pub decide: Decide,
    /// Whether a mutating hook is called again when a later one changes the object.
    pub is_reinvoked: bool,
    /// In CEL: the object lacks what this mutating hook gives. If this is set, the hook is also
    /// registered behind all other webhooks, for the requests that meet this and `condition` there.
    pub was_missed: Option<String>,
}

pub type Decide = fn(&Review<'_>) -> Verdict;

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
        resource: &ApiResource,
        operations: &[&str],
        scope: Scope,
        condition: String,
        decide: Decide,
    ) -> Self {
        let (letter, verb) = match phase {
            Phase::Mutating => ('m', "mutate"),
            Phase::Validating => ('v', "validate"),
        };
        let (group, kind) = (resource.group.replace('.', "-"), resource.kind.to_lowercase());
        Self {
            phase,
            name: format!("{letter}{kind}.kb.io"),
            path: format!("/{verb}-{group}-{}-{kind}", resource.version),
            rule: RuleWithOperations {
                api_groups: Some(vec![resource.group.clone()]),
                api_versions: Some(vec![resource.version.clone()]),
                operations: Some(operations.iter().map(ToString::to_string).collect()),
                resources: Some(vec![resource.plural.clone()]),
                scope: Some("*".to_owned()),
            },
            scope,
            condition,
            decide,
            is_reinvoked: true,
            was_missed: None,
        }
    }

    /// Tells a hook of Sluice's own from the one that Kueue has for the same kind.
    fn named(self, prefix: &str) -> Self {
        Self {
            name: format!("{prefix}.{}", self.name),
            path: format!("{}/{prefix}", self.path),
            ..self
        }
    }

    fn called_last_if(self, was_missed: String) -> Self {
        Self { was_missed: Some(was_missed), ..self }
    }
}

fn resource_of(framework: Framework) -> ApiResource {
    let kind = GroupVersionKind::gvk(framework.group, framework.version, framework.kind);
    ApiResource::from_gvk_with_plural(&kind, framework.plural)
}

/// A create or an update that is to be judged. Objects stay untyped, so that a field that is newer
/// than our types is neither lost nor in the way.
pub struct Review<'a> {
    pub config: &'a Configuration,
    pub new: &'a DynamicObject,
    /// `None` on create.
    pub old: Option<&'a DynamicObject>,
    /// Who asks, as the API server has authenticated them.
    pub user: &'a UserInfo,
    pub stored: &'a Stored,
}

impl Review<'_> {
    /// Another object of the same namespace.
    fn sibling(&self, kind: &'static Kind, name: &str) -> Option<&DynamicObject> {
        self.stored.get_as(kind, self.new.metadata.namespace.as_deref()?, name)
    }

    /// The object that a reference names, unless it is another of the same name.
    fn owner(&self, kind: &'static Kind, reference: &OwnerReference) -> Option<&DynamicObject> {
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
    fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        self.patch.push(PatchOperation::Add(AddOperation {
            path: PointerBuf::from_tokens(path.iter().copied()),
            value: value.into(),
        }));
    }
}

/// The object after these JSON merge patches. Merging them with each other would lose their removals.
fn merged(object: &DynamicObject, changes: &[Value]) -> DynamicObject {
    let mut json = json!(object);
    changes.iter().for_each(|change| json_patch::merge(&mut json, change));
    // The hooks put only text into the metadata, which is all that has a type.
    serde_json::from_value(json).unwrap_or_else(|_| object.clone())
}

pub fn fault(path: impl Display, message: impl Display) -> FieldError {
    FieldError { path: path.to_string(), message: message.to_string() }
}

fn label_path(key: &str) -> String {
    format!("metadata.labels[{key}]")
}

fn annotation_path(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

/// A label's value. An empty one counts as absent.
fn label<'a>(object: &'a DynamicObject, key: &str) -> Option<&'a str> {
    object.labels().get(key).map(String::as_str).filter(|value| !value.is_empty())
}

fn annotation<'a>(object: &'a DynamicObject, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(String::as_str)
}

/// The value at a dotted path outside the metadata, or null.
fn field<'a>(object: &'a DynamicObject, path: &str) -> &'a Value {
    path.split('.').fold(&object.data, |value, step| &value[step])
}
