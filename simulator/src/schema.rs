//! What the API server checks before any webhook is asked.

use std::collections::{HashMap, HashSet};

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Node, Pod};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaimTemplate, ResourceSlice};
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube_cel::{CompiledSchema, Validator};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use sluice_controllers::Integration;
use sluice_controllers::model::object::group_of;
use sluice_crds::v1beta1;
use sluice_crds::validation::{self, FieldError};

/// The error is the first fault.
type Checked = Result<(), FieldError>;
type Fields = Map<String, Value>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    ClusterSetup,
    NamespacedSetup,
    Work,
    /// Work if a JobKind in the input is for its kind.
    Unknown,
}

struct KnownKind {
    api_version: &'static str,
    kind: &'static str,
    role: Role,
    /// `None` for a kind whose rules are in its CRD.
    check: Option<fn(&Value) -> Vec<FieldError>>,
}

const fn custom<K: k8s_openapi::Resource>(role: Role) -> KnownKind {
    KnownKind { api_version: K::API_VERSION, kind: K::KIND, role, check: None }
}

const fn built_in<K: k8s_openapi::Resource + DeserializeOwned>(role: Role) -> KnownKind {
    KnownKind { check: Some(validation::built_in::<K>), ..custom::<K>(role) }
}

const KNOWN_KINDS: [KnownKind; 23] = [
    built_in::<Job>(Role::Work),
    built_in::<Pod>(Role::Work),
    built_in::<StatefulSet>(Role::Work),
    built_in::<Deployment>(Role::Work),
    built_in::<LimitRange>(Role::NamespacedSetup),
    built_in::<Namespace>(Role::ClusterSetup),
    built_in::<Node>(Role::ClusterSetup),
    built_in::<PriorityClass>(Role::ClusterSetup),
    built_in::<RuntimeClass>(Role::ClusterSetup),
    built_in::<DeviceClass>(Role::ClusterSetup),
    built_in::<ResourceSlice>(Role::ClusterSetup),
    built_in::<ResourceClaimTemplate>(Role::NamespacedSetup),
    custom::<sluice_crds::Workload>(Role::Work),
    custom::<sluice_crds::LocalQueue>(Role::NamespacedSetup),
    custom::<sluice_crds::AdmissionCheck>(Role::ClusterSetup),
    custom::<sluice_crds::ClusterQueue>(Role::ClusterSetup),
    custom::<sluice_crds::Cohort>(Role::ClusterSetup),
    custom::<sluice_crds::JobKind>(Role::ClusterSetup),
    custom::<sluice_crds::ProvisioningRequestConfig>(Role::ClusterSetup),
    custom::<sluice_crds::QueuePolicy>(Role::ClusterSetup),
    custom::<sluice_crds::ResourceFlavor>(Role::ClusterSetup),
    custom::<sluice_crds::Topology>(Role::ClusterSetup),
    custom::<sluice_crds::WorkloadPriorityClass>(Role::ClusterSetup),
];

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn fault(path: &str, message: impl Into<String>) -> FieldError {
    FieldError { path: path.trim_start_matches('.').to_owned(), message: message.into() }
}

/// `None` for a kind that the simulation ignores.
pub(super) fn role(api_version: &str, kind: &str) -> Result<Option<Role>, FieldError> {
    let group = |api_version: &str| api_version.split_once('/').map_or("", |it| it.0).to_owned();
    let in_group = || KNOWN_KINDS.iter().filter(|it| group(it.api_version) == group(api_version));
    // Only the core API has no group, so another known kind with no group had it left out by mistake.
    let namesake = KNOWN_KINDS.iter().find(|it| it.kind == kind && group(api_version).is_empty());
    match in_group().find(|it| it.kind == kind).or(namesake) {
        Some(known) if known.api_version == api_version => Ok(Some(known.role)),
        Some(known) if api_version == v1beta1::API_VERSION => Ok(Some(known.role)),
        Some(known) => Err(fault("apiVersion", format!("must be {}", known.api_version))),
        None if in_group().any(|it| it.check.is_none())
            && !sluice_crds::definitions().iter().any(|it| it.spec.names.kind == kind) =>
        {
            Err(fault("kind", format!("{api_version} has no such kind")))
        }
        None => role_of_foreign(api_version, kind),
    }
}

fn role_of_foreign(api_version: &str, kind: &str) -> Result<Option<Role>, FieldError> {
    let jobs = Integration::built_in().iter().map(|it| (it.api, Role::Work));
    let referenced = Integration::built_in().iter().flat_map(|it| it.referenced_kinds());
    let setup = referenced.map(|&(kind, is_namespaced)| {
        (kind, if is_namespaced { Role::NamespacedSetup } else { Role::ClusterSetup })
    });
    match jobs.chain(setup).find(|(known, _)| known.is(api_version, kind)) {
        Some((known, role)) if known.api_version == api_version => Ok(Some(role)),
        Some((known, _)) => Err(fault("apiVersion", format!("must be {}", known.api_version))),
        None => Ok(group_of(api_version).contains('.').then_some(Role::Unknown)),
    }
}

/// The CRDs' schemas, with their rules compiled when first needed.
#[derive(Default)]
pub(super) struct Schemas {
    /// By kind and `apiVersion`.
    by_kind: HashMap<(String, String), (Value, CompiledSchema)>,
    patterns: Patterns,
    validator: Validator,
}

impl Schemas {
    /// Gives an object of one of Sluice's kinds its defaults and the stored version, and returns the
    /// first fault.
    pub(super) fn admit(&mut self, object: &mut Value) -> Checked {
        self.check(object)?;
        if object["apiVersion"] == v1beta1::API_VERSION {
            v1beta1::convert(object, sluice_crds::API_VERSION)
                .map_err(|error| fault("apiVersion", error.to_string()))?;
        }
        Ok(())
    }

    fn check(&mut self, object: &mut Value) -> Checked {
        let first = |faults: Vec<FieldError>| faults.into_iter().next().map_or(Ok(()), Err);
        first(validation::metadata(object))?;
        let kind = text(&object["kind"]).to_owned();
        let group = group_of(text(&object["apiVersion"]));
        // The CRDs of other projects are not at hand.
        let Some(known) =
            KNOWN_KINDS.iter().find(|it| it.kind == kind && group_of(it.api_version) == group)
        else {
            return Ok(());
        };
        if let Some(check) = known.check {
            return first(check(object));
        }
        let key = (kind, text(&object["apiVersion"]).to_owned());
        let (schema, rules) = self.by_kind.entry(key).or_insert_with_key(|(kind, api_version)| {
            let mut definitions =
                [sluice_crds::workload_v1beta1()].into_iter().chain(sluice_crds::definitions());
            let versions =
                definitions.find(|it| it.spec.names.kind == *kind).map(|it| it.spec.versions);
            let version = versions.into_iter().flatten().find(|it| api_version.ends_with(&it.name));
            let mut schema = json!(version)["schema"]["openAPIV3Schema"].take();
            for field in ["apiVersion", "kind", "metadata"] {
                schema["properties"][field] = json!({"x-kubernetes-preserve-unknown-fields": true});
            }
            let rules = kube_cel::compile_schema(&schema);
            (schema, rules)
        });
        self.patterns.conform(schema, object, "")?;
        let broken = self.validator.validate_compiled(rules, object, None).err();
        let broken = broken.into_iter().flat_map(|all| all.into_vec());
        first(broken.map(|it| fault(&it.field_path, it.message)).collect())
    }
}

#[derive(Default)]
struct Patterns(HashMap<String, Option<Regex>>);

impl Patterns {
    /// Kubernetes' own dialect of JSON Schema, as far as the CRDs use it.
    fn conform(&mut self, schema: &Value, value: &mut Value, path: &str) -> Checked {
        let refuse = |message: String| Err(fault(path, message));
        let is_quantity = schema["x-kubernetes-int-or-string"] == true;
        if is_quantity && value.is_f64() {
            *value = value.to_string().into();
        }
        let (wanted, has_type) = match text(&schema["type"]) {
            "object" => ("a mapping", value.is_object()),
            "array" => ("a list", value.is_array()),
            "string" => ("a string", value.is_string()),
            "integer" => ("an integer", value.is_i64()),
            "boolean" => ("true or false", value.is_boolean()),
            _ if is_quantity => ("a quantity", value.is_number() || value.is_string()),
            _ => return Ok(()),
        };
        if !has_type {
            return refuse(format!("must be {wanted}"));
        }
        if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
            return refuse(format!("must be one of {}", schema["enum"]));
        }
        let entries = value.as_object().map_or(0, Map::len);
        let (size, least, most, unit) = match &*value {
            Value::Number(number) => (number.as_i64().unwrap_or(0), "minimum", "maximum", ""),
            Value::String(text) => {
                (text.chars().count() as i64, "minLength", "maxLength", " characters")
            }
            Value::Array(items) => (items.len() as i64, "minItems", "maxItems", " items"),
            _ => (entries as i64, "minProperties", "maxProperties", " entries"),
        };
        if let Some(least) = schema[least].as_f64().filter(|&least| least > size as f64) {
            return refuse(format!("must be at least {least}{unit}"));
        }
        if let Some(most) = schema[most].as_f64().filter(|&most| most < size as f64) {
            return refuse(format!("must be at most {most}{unit}"));
        }
        match value {
            Value::String(text) => {
                let unmet = schema["pattern"].as_str().filter(|it| !self.matches(it, text));
                unmet.map_or(Ok(()), |pattern| refuse(format!("{text:.64?} must match {pattern}")))
            }
            Value::Array(items) => self.conform_items(schema, items, path),
            Value::Object(fields) => self.conform_fields(schema, fields, path),
            _ => Ok(()),
        }
    }

    fn conform_items(&mut self, schema: &Value, items: &mut [Value], path: &str) -> Checked {
        let mut seen = HashSet::new();
        for (index, item) in items.iter_mut().enumerate() {
            let path = format!("{path}[{index}]");
            self.conform(&schema["items"], item, &path)?;
            let keys = schema["x-kubernetes-list-map-keys"].as_array().into_iter().flatten();
            let identity = match text(&schema["x-kubernetes-list-type"]) {
                "map" => keys.map(|key| item[text(key)].to_string()).collect(),
                "set" => item.to_string(),
                _ => continue,
            };
            if let Some(twice) = seen.replace(identity) {
                return Err(fault(&path, format!("{twice:.64} is listed twice")));
            }
        }
        Ok(())
    }

    fn conform_fields(&mut self, schema: &Value, fields: &mut Fields, path: &str) -> Checked {
        if schema["x-kubernetes-preserve-unknown-fields"] == true {
            return Ok(());
        }
        fields.retain(|_, value| !value.is_null());
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            if let Some(default) = field.get("default") {
                fields.entry(name).or_insert_with(|| default.clone());
            }
        }
        for (name, value) in &mut *fields {
            let path = format!("{path}.{name}");
            let field = schema["properties"].get(name).or(schema.get("additionalProperties"));
            self.conform(field.ok_or_else(|| fault(&path, "unknown field"))?, value, &path)?;
        }
        let mut required = schema["required"].as_array().into_iter().flatten().map(text);
        let missing = required.find(|name| !fields.contains_key(*name));
        missing.map_or(Ok(()), |name| Err(fault(&format!("{path}.{name}"), "must be set")))
    }

    fn matches(&mut self, pattern: &str, text: &str) -> bool {
        let compiled = self.0.entry(pattern.to_owned()).or_insert_with(|| Regex::new(pattern).ok());
        compiled.as_ref().is_none_or(|it| it.is_match(text))
    }
}
