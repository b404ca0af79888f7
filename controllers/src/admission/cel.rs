//! Pieces of `matchConditions`.
//!
//! An expression that fails refuses the request, so every step into an object is optional, and
//! [`OLD`] is read only behind [`IS_CREATE`].

use serde_json::Value;
use sluice_crds::config::Configuration;
use sluice_crds::keys;

pub(super) const NEW: &str = "object";
pub(super) const OLD: &str = "oldObject";
pub(super) const IS_CREATE: &str = "request.operation == 'CREATE'";

/// A place in an object, written as what follows the object's name.
pub(super) struct Field(String);

impl Field {
    /// From a dotted path such as `spec.suspend`.
    pub(super) fn at(path: &str) -> Self {
        Self(path.split('.').map(|step| format!(".?{step}")).collect())
    }

    pub(super) fn label(key: &str) -> Self {
        Self::at("metadata.labels").key(key)
    }

    pub(super) fn annotation(key: &str) -> Self {
        Self::at("metadata.annotations").key(key)
    }

    pub(super) fn key(self, key: &str) -> Self {
        Self(format!("{}[?{}]", self.0, quoted(key)))
    }

    pub(super) fn or(&self, object: &str, default: &str) -> String {
        format!("{object}{}.orValue({default})", self.0)
    }

    pub(super) fn is(&self, object: &str, text: &str) -> String {
        format!("({} == {})", self.or(object, "''"), quoted(text))
    }

    /// Whether the field holds text that is not empty.
    pub(super) fn is_set(&self, object: &str) -> String {
        format!("({} != '')", self.or(object, "''"))
    }

    pub(super) fn is_present(&self, object: &str) -> String {
        format!("{object}{}.hasValue()", self.0)
    }

    pub(super) fn changed(&self) -> String {
        format!("{NEW}{0} != {OLD}{0}", self.0)
    }
}

pub(super) fn any(conditions: impl IntoIterator<Item = String>) -> String {
    let conditions: Vec<_> = conditions.into_iter().collect();
    if conditions.is_empty() {
        return "false".to_owned();
    }
    format!("({})", conditions.join(" || "))
}

/// Whether the metadata at this dotted path has a queue label that is not empty.
pub(super) fn names_queue(object: &str, metadata: &str) -> String {
    let label = Field::at(&format!("{metadata}.labels")).key(keys::QUEUE_NAME);
    label.is_set(object)
}

pub(super) fn any_changed(fields: impl IntoIterator<Item = Field>) -> String {
    any(fields.into_iter().map(|field| field.changed()))
}

/// [`crate::scope::wants_queue`] in CEL. The two must agree.
pub(super) fn wants_queue(config: &Configuration, object: &str) -> String {
    let external = has_external_controller(config, object);
    match config.manage_jobs_without_queue_name {
        true => format!("(!{external})"),
        false => format!("({} && !{external})", names_queue(object, "metadata")),
    }
}

pub(super) fn has_external_controller(config: &Configuration, object: &str) -> String {
    let kinds = config.integrations.external_frameworks.iter();
    any(kinds.map(|external| controlled_by(object, &external.group, &external.kind)))
}

pub(super) fn has_controller(object: &str) -> String {
    let references = Field::at("metadata.ownerReferences").or(object, "[]");
    format!("{references}.exists(o, o.?controller.orValue(false))")
}

/// Whether the pod spec at this dotted path has the scheduling gate.
pub(super) fn has_gate(object: &str, spec: &str, gate: &str) -> String {
    let gates = Field::at(&format!("{spec}.schedulingGates")).or(object, "[]");
    format!("{gates}.exists(g, g.name == {})", quoted(gate))
}

pub(super) fn controlled_by(object: &str, group: &str, kind: &str) -> String {
    let in_group = match group {
        "" => "!o.apiVersion.contains('/')".to_owned(),
        _ => format!("o.apiVersion.startsWith({})", quoted(&format!("{group}/"))),
    };
    format!(
        "{}.exists(o, o.?controller.orValue(false) && o.kind == {} && {in_group})",
        Field::at("metadata.ownerReferences").or(object, "[]"),
        quoted(kind),
    )
}

/// The user name alone would exempt an administrator who runs the operator with their own kubeconfig.
pub fn not_own_write(user: &str) -> String {
    format!(
        "request.userInfo.username != {} || {} != {}",
        quoted(user),
        Field::at("options.fieldManager").or("request", "''"),
        quoted(crate::model::FIELD_MANAGER),
    )
}

/// Every JSON string is also a CEL string with the same value.
pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}
