//! One request to the API server.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use http::Method;
use serde::Serialize;
use serde_json::{Map, Value, json};
use sluice_crds::{WorkloadStatus, keys};
use sluice_engine::{Event, Name, Urgency};

use crate::model::FIELD_MANAGER;
use crate::model::object::ObjectRef;

/// Asks for a reply without the object's body, which the watch delivers anyway.
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

/// Every write is safe to repeat: a create has a fixed name, and the rest are conditional on the
/// version of the target that they were decided from.
#[derive(Clone, Debug)]
pub struct Write {
    pub target: ObjectRef,
    pub urgency: Urgency,
    pub purpose: Purpose,
    /// The object on which the user looks for Events: it gets the write's Events on success, and a warning on refusal.
    pub subject: ObjectRef,
    pub events: Vec<Event>,
    /// An Event for an object other than the subject, on success.
    pub other_event: Option<Box<(ObjectRef, Event)>>,
    /// The place that the write sends a pod to. From the moment it is sent, no other pod may take that place.
    pub(crate) place: Option<Arc<[Name]>>,
    verb: Verb,
    payload: Payload,
}

#[derive(Clone, Debug)]
enum Payload {
    Text(String),
    /// Most Workload status writes are planned and never sent, so the patch is worked out only on demand.
    WorkloadStatus {
        stored: Box<WorkloadStatus>,
        wanted: Box<WorkloadStatus>,
    },
}

/// The writes whose outcome matters before the watch shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Other,
    /// Stores a reservation, which is freed if the write is refused.
    Reserve,
    /// Ends a reservation under which nothing will be started again.
    Release,
    /// Lets an owner run. From the moment it is sent, the owner cannot be taken for stopped.
    Start,
    /// Only asks whether the target, by UID, still exists.
    ConfirmGone,
    /// Fetches an object of a kind that is not watched, for the subject.
    Read,
    /// Lowers the count of one of a Workload's pod sets. From the moment it is sent, only that many may run.
    Shrink {
        pod_set: u8,
        count: i32,
    },
    /// Creates an Event only if it is gone, and renews it if it is about to be.
    RefreshEvent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verb {
    Create,
    Patch,
    PatchStatus,
    JsonPatch,
    /// A strategic merge patch.
    MergeStatus,
    Delete,
    Get,
    /// The payload is the query.
    List,
}

/// An object as JSON. It may hold a user's passwords, so it is never logged.
#[derive(Clone, PartialEq)]
pub struct Body(pub String);

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.0.len())
    }
}

impl Write {
    pub fn create(target: ObjectRef, object: &Value, urgency: Urgency) -> Self {
        Self::new(target, Verb::Create, object, urgency)
    }

    /// `patch` is a JSON merge patch, so fields that Sluice does not know are left alone.
    pub fn patch(target: ObjectRef, patch: Value, urgency: Urgency) -> Self {
        let patch = conditional(patch, &target);
        Self::new(target, Verb::Patch, &patch, urgency)
    }

    pub fn status(
        target: ObjectRef,
        stored: &impl Serialize,
        wanted: &impl Serialize,
        urgency: Urgency,
    ) -> Self {
        let patch = status_patch(stored, wanted, &target);
        Self::new(target, Verb::PatchStatus, &patch, urgency)
    }

    pub fn workload_status(
        target: ObjectRef,
        stored: &WorkloadStatus,
        wanted: Box<WorkloadStatus>,
        urgency: Urgency,
    ) -> Self {
        let payload = Payload::WorkloadStatus { stored: Box::new(stored.clone()), wanted };
        Self::carrying(target, Verb::PatchStatus, payload, urgency)
    }

    /// Sets each field, whose parent must exist, with a JSON patch. A merge patch cannot reach into a list.
    /// Null removes a field. It is added first, so that the patch applies to any version, and fails only as a conflict.
    pub fn set(
        target: ObjectRef,
        fields: impl IntoIterator<Item = (String, Value)>,
        urgency: Urgency,
    ) -> Self {
        let version =
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": target.version});
        let operations = fields.into_iter().flat_map(|(path, value)| {
            let removal = value.is_null().then(|| json!({"op": "remove", "path": path}));
            [Some(json!({"op": "add", "path": path, "value": value})), removal]
        });
        let patch = [version].into_iter().chain(operations.flatten()).collect();
        Self::new(target, Verb::JsonPatch, &patch, urgency)
    }

    /// For a kind of Kubernetes' own. The conditions that `patch` does not name are left alone.
    pub fn merge_status(target: ObjectRef, patch: Value, urgency: Urgency) -> Self {
        Self { verb: Verb::MergeStatus, ..Self::patch(target, patch, urgency) }
    }

    /// Adds or removes one finalizer, if it needs to. The version guards the finalizers of other controllers.
    pub fn finalizer(
        target: ObjectRef,
        stored: &[String],
        name: &str,
        is_wanted: bool,
    ) -> Option<Self> {
        let others = stored.iter().map(String::as_str).filter(|finalizer| *finalizer != name);
        let wanted: Vec<&str> = others.chain(is_wanted.then_some(name)).collect();
        (stored.iter().any(|finalizer| finalizer == name) != is_wanted).then(|| {
            Self::patch(target, json!({"metadata": {"finalizers": wanted}}), Urgency::Normal)
        })
    }

    pub fn delete(target: ObjectRef, urgency: Urgency) -> Self {
        Self::delete_with("Background", target, urgency)
    }

    /// The target stays until all that it owns has gone.
    pub(crate) fn delete_in_foreground(target: ObjectRef, urgency: Urgency) -> Self {
        Self::delete_with("Foreground", target, urgency)
    }

    fn delete_with(propagation: &str, target: ObjectRef, urgency: Urgency) -> Self {
        let preconditions = json!({"uid": target.uid, "resourceVersion": target.version});
        let options = json!({"preconditions": preconditions, "propagationPolicy": propagation});
        Self::new(target, Verb::Delete, &options, urgency)
    }

    pub fn confirm_gone(target: ObjectRef) -> Self {
        Self::read(target).for_purpose(Purpose::ConfirmGone)
    }

    /// A read is repeated, ever more slowly, for as long as it is asked for.
    pub fn read(target: ObjectRef) -> Self {
        Self::carrying(target, Verb::Get, Payload::Text(String::new()), Urgency::Normal)
            .for_purpose(Purpose::Read)
    }

    /// Lists the objects of the target's kind and namespace that `query` selects. A list is repeated as a read is.
    pub fn list(target: ObjectRef, query: String) -> Self {
        Self::carrying(target, Verb::List, Payload::Text(query), Urgency::Background)
            .for_purpose(Purpose::Read)
    }

    pub fn for_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    pub(crate) fn with_place(self, place: Option<Arc<[Name]>>) -> Self {
        Self { place, ..self }
    }

    pub fn about(self, subject: &ObjectRef) -> Self {
        Self { subject: subject.clone(), ..self }
    }

    pub fn with_events(mut self, events: impl IntoIterator<Item = Event>) -> Self {
        self.events.extend(events);
        self
    }

    pub fn with_other_event(self, other_event: Option<(ObjectRef, Event)>) -> Self {
        Self { other_event: other_event.map(Box::new), ..self }
    }

    /// Whether the write reserves quota, and does not also evict the Workload.
    pub fn only_admits(&self) -> bool {
        let Payload::WorkloadStatus { wanted, .. } = &self.payload else { return false };
        let evicts =
            wanted.conditions.iter().any(|it| it.type_ == keys::EVICTED && it.status == "True");
        self.purpose == Purpose::Reserve && !evicts
    }

    /// The object as JSON, if the write creates one.
    pub(crate) fn created(&self) -> Option<&str> {
        let Payload::Text(text) = &self.payload else { return None };
        (self.verb == Verb::Create).then_some(text)
    }

    pub(crate) fn verb(&self) -> Verb {
        self.verb
    }

    pub fn is_create(&self) -> bool {
        self.verb == Verb::Create
    }

    pub fn is_update(&self) -> bool {
        matches!(self.verb, Verb::Patch | Verb::JsonPatch) || self.is_status()
    }

    pub fn is_status(&self) -> bool {
        matches!(self.verb, Verb::PatchStatus | Verb::MergeStatus)
    }

    /// Hashes what the write does, whichever version of the target it is conditional on.
    pub fn hash_effect(&self, hasher: &mut impl Hasher) {
        let ObjectRef { kind, key, uid, version } = &self.target;
        (kind.name, key, uid, self.verb).hash(hasher);
        self.text().split(&format!("\"{version}\"")).for_each(|piece| piece.hash(hasher));
    }

    /// What the write does, for a message.
    pub fn action(&self) -> String {
        let verb = match self.verb {
            Verb::Create => "create",
            Verb::Patch | Verb::JsonPatch => "update",
            Verb::PatchStatus | Verb::MergeStatus => "update the status of",
            Verb::Delete => "delete",
            Verb::Get => "look up",
            Verb::List => {
                return format!("list the {} of {}", self.target.kind.plural, self.subject);
            }
        };
        format!("{verb} {}", self.target)
    }

    pub fn request(&self) -> Result<http::Request<Vec<u8>>, http::Error> {
        let (collection, name) = (self.target.collection_path(), &self.target.key.name);
        let (method, uri) = match self.verb {
            Verb::Create => (Method::POST, format!("{collection}?fieldManager={FIELD_MANAGER}")),
            Verb::Patch | Verb::JsonPatch => {
                (Method::PATCH, format!("{collection}/{name}?fieldManager={FIELD_MANAGER}"))
            }
            Verb::PatchStatus | Verb::MergeStatus => {
                (Method::PATCH, format!("{collection}/{name}/status?fieldManager={FIELD_MANAGER}"))
            }
            Verb::Delete => (Method::DELETE, format!("{collection}/{name}")),
            Verb::Get => (Method::GET, format!("{collection}/{name}")),
            Verb::List => (Method::GET, format!("{collection}?{}", self.text())),
        };
        let content_type = match self.verb {
            Verb::Patch | Verb::PatchStatus => "application/merge-patch+json",
            Verb::JsonPatch => "application/json-patch+json",
            Verb::MergeStatus => "application/strategic-merge-patch+json",
            Verb::Create | Verb::Delete | Verb::Get | Verb::List => "application/json",
        };
        let accept = if self.purpose == Purpose::Read { "application/json" } else { METADATA_ONLY };
        http::Request::builder()
            .method(method)
            .uri(uri)
            .header(http::header::CONTENT_TYPE, content_type)
            .header(http::header::ACCEPT, accept)
            .body(if self.verb == Verb::List { Vec::new() } else { self.text().into_bytes() })
    }

    pub fn body(&self) -> Value {
        match &self.payload {
            Payload::Text(text) => serde_json::from_str(text).unwrap_or_default(),
            Payload::WorkloadStatus { stored, wanted } => {
                status_patch(stored, wanted, &self.target)
            }
        }
    }

    fn text(&self) -> String {
        match &self.payload {
            Payload::Text(text) => text.clone(),
            Payload::WorkloadStatus { stored, wanted } => {
                status_patch(stored, wanted, &self.target).to_string()
            }
        }
    }

    fn new(target: ObjectRef, verb: Verb, body: &Value, urgency: Urgency) -> Self {
        Self::carrying(target, verb, Payload::Text(body.to_string()), urgency)
    }

    fn carrying(target: ObjectRef, verb: Verb, payload: Payload, urgency: Urgency) -> Self {
        Self {
            subject: target.clone(),
            target,
            urgency,
            purpose: Purpose::Other,
            events: Vec::new(),
            other_event: None,
            place: None,
            verb,
            payload,
        }
    }
}

fn conditional(mut patch: Value, target: &ObjectRef) -> Value {
    patch["metadata"]["resourceVersion"] = json!(target.version);
    patch
}

fn status_patch(stored: &impl Serialize, wanted: &impl Serialize, target: &ObjectRef) -> Value {
    let status = merge_diff(&json!(stored), json!(wanted));
    conditional(Value::from_iter([("status", status)]), target)
}

/// The JSON merge patch that turns `stored` into `wanted`, naming nothing that stays the same.
pub(crate) fn merge_diff(stored: &Value, wanted: Value) -> Value {
    let (Value::Object(stored), Value::Object(_)) = (stored, &wanted) else {
        return wanted;
    };
    let removed = stored.keys().filter(|key| wanted.get(key).is_none());
    let mut patch: Map<String, Value> = removed.map(|key| (key.clone(), Value::Null)).collect();
    if let Value::Object(wanted) = wanted {
        for (key, value) in wanted {
            let old = stored.get(&key).unwrap_or(&Value::Null);
            if *old != value {
                patch.insert(key, merge_diff(old, value));
            }
        }
    }
    Value::Object(patch)
}

#[cfg(test)]
mod tests {
    use sluice_crds::Workload;
    use sluice_engine::ObjectKey;

    use super::*;
    use crate::model::object::Kind;

    #[test]
    fn a_diff_names_only_what_changes_and_applies_cleanly() {
        let mut stored =
            json!({"same": 1, "gone": 2, "inner": {"same": 1, "gone": 2}, "list": [1, 2]});
        let wanted = json!({"same": 1, "inner": {"same": 1, "new": 3}, "list": [1]});
        let patch = merge_diff(&stored, wanted.clone());
        assert_eq!(patch, json!({"gone": null, "inner": {"gone": null, "new": 3}, "list": [1]}));
        json_patch::merge(&mut stored, &patch);
        assert_eq!(stored, wanted);
    }

    #[test]
    fn removing_a_finalizer_keeps_the_others_and_is_conditional() {
        let target = ObjectRef {
            version: "7".into(),
            ..ObjectRef::by_name(Kind::of::<Workload>(), ObjectKey::new("a", "b"))
        };
        let stored = ["theirs".to_owned(), "ours".to_owned()];
        let write = Write::finalizer(target.clone(), &stored, "ours", false).unwrap();
        assert_eq!(
            write.body(),
            json!({"metadata": {"finalizers": ["theirs"], "resourceVersion": "7"}})
        );
        assert!(Write::finalizer(target, &stored, "ours", true).is_none());
    }
}
