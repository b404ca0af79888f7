//! Places in an untyped object, and faults that name them.

use std::borrow::Cow;
use std::fmt::{self, Display};

use json_patch::jsonptr::PointerBuf;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;

/// A place in an object. A definition writes it as a JSON pointer.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Field(Vec<Cow<'static, str>>);

/// An object, or its metadata alone.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pub(crate) metadata: &'a ObjectMeta,
    data: &'a Value,
}

/// One object, after an update and before it.
#[derive(Clone, Copy)]
pub(crate) struct Update<'a> {
    pub(crate) new: &'a DynamicObject,
    pub(crate) old: &'a DynamicObject,
}

impl Field {
    /// From a dotted path such as `spec.suspend`.
    pub(crate) fn at(path: &'static str) -> Self {
        Self(path.split('.').map(Cow::from).collect())
    }

    pub(crate) fn parse(pointer: &str) -> Option<Self> {
        let pointer = PointerBuf::parse(pointer).ok()?;
        Some(Self(pointer.tokens().map(|token| token.decoded().into_owned().into()).collect()))
    }

    pub(crate) fn label(key: &'static str) -> Self {
        Self::at("metadata.labels").key(key)
    }

    pub(crate) fn annotation(key: &'static str) -> Self {
        Self::at("metadata.annotations").key(key)
    }

    /// The key of a map, or the index of a list.
    pub(crate) fn key(mut self, key: impl Into<Cow<'static, str>>) -> Self {
        self.0.push(key.into());
        self
    }

    pub(crate) fn join(&self, inner: &Self) -> Self {
        Self([&self.0[..], &inner.0[..]].concat())
    }

    /// The field and each that it lies in, the outermost first.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = Self> {
        (1..=self.0.len()).map(|depth| Self(self.0[..depth].to_vec()))
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|step| &**step)
    }

    pub(crate) fn pointer(&self) -> PointerBuf {
        PointerBuf::from_tokens(self.steps())
    }

    /// The merge patch that sets this field, which must not be in a list.
    pub(crate) fn merge_patch(&self, value: Value) -> Value {
        self.0.iter().rfold(value, |inner, step| json!({&**step: inner}))
    }

    /// The value here, or null.
    pub(crate) fn get<'a>(&self, root: &'a Value) -> &'a Value {
        self.steps().fold(root, |value, step| match (value, step.parse::<usize>()) {
            (Value::Array(_), Ok(index)) => &value[index],
            _ => &value[step],
        })
    }

    /// As [`get`](Self::get), for a place that may be in the metadata.
    pub(crate) fn read<'a>(&self, Object { metadata, data }: Object<'a>) -> Cow<'a, Value> {
        let entry = |map: &Option<std::collections::BTreeMap<String, String>>, key: &str| {
            json!(map.as_ref().and_then(|map| map.get(key)))
        };
        Cow::Owned(match &self.0[..] {
            [first, ..] if first != "metadata" => return Cow::Borrowed(self.get(data)),
            [_, map, key] if map == "labels" => entry(&metadata.labels, key),
            [_, map, key] if map == "annotations" => entry(&metadata.annotations, key),
            [_, map] if map == "labels" => json!(metadata.labels),
            [_, map] if map == "annotations" => json!(metadata.annotations),
            _ => self.get(&json!({"metadata": metadata})).clone(),
        })
    }
}

/// As Kubernetes names a field in a message: `spec.containers[0].image`.
impl Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps().enumerate().try_for_each(|(depth, step)| match depth {
            0 => f.write_str(step),
            _ if is_identifier(step) => write!(f, ".{step}"),
            _ => write!(f, "[{step}]"),
        })
    }
}

impl<'a> From<&'a ObjectMeta> for Object<'a> {
    fn from(metadata: &'a ObjectMeta) -> Self {
        Self { metadata, data: &Value::Null }
    }
}

impl<'a> From<&'a DynamicObject> for Object<'a> {
    fn from(object: &'a DynamicObject) -> Self {
        Self { metadata: &object.metadata, data: &object.data }
    }
}

pub(super) fn is_identifier(step: &str) -> bool {
    step.chars().all(|it| it.is_ascii_alphabetic())
        && !matches!(step, "" | "in" | "true" | "false" | "null")
}

/// The value at a dotted path outside the metadata, or null.
pub(crate) fn field<'a>(object: &'a DynamicObject, path: &str) -> &'a Value {
    path.split('.').fold(&object.data, |value, step| &value[step])
}

pub(crate) fn holds(object: &DynamicObject, condition: &str) -> bool {
    true_conditions(object).any(|it| it["type"] == condition)
}

pub(crate) fn true_conditions(object: &DynamicObject) -> impl Iterator<Item = &Value> {
    let conditions = field(object, "status.conditions").as_array().into_iter().flatten();
    conditions.filter(|condition| condition["status"] == "True")
}

/// An annotation's value, even an empty one, which a hook may have to refuse.
pub(crate) fn annotation<'a>(object: &'a DynamicObject, key: &str) -> Option<&'a str> {
    object.metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn fault(path: impl Display, message: impl Display) -> FieldError {
    FieldError { path: path.to_string(), message: message.to_string() }
}

/// The faults found so far, in the order in which a refusal lists them.
pub(crate) trait Faults {
    fn add_if(&mut self, is_fault: bool, path: impl Display, message: impl Display);
}

impl Faults for Vec<FieldError> {
    fn add_if(&mut self, is_fault: bool, path: impl Display, message: impl Display) {
        self.extend(is_fault.then(|| fault(path, message)));
    }
}
