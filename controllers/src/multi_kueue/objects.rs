//! The objects that are known of one cluster. They are kept as text, which takes the least memory, and stay
//! untyped, so that a copy gets every field.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{Name, ObjectKey};

use super::WORKLOAD;
use crate::model::object::{Kind, ObjectRef};
use crate::prepare::items;

/// Objects of the same namespace.
pub(super) type Names = Vec<(&'static Kind, Name)>;
pub(super) type Key = (&'static Kind, ObjectKey);

pub(super) struct Object {
    pub(super) reference: ObjectRef,
    pub(super) json: Value,
    /// The API server has refused a status over this version.
    pub(super) is_status_refused: bool,
    /// When the watch showed this version.
    pub(super) seen: Timestamp,
}

#[derive(Default)]
pub(super) struct Objects {
    entries: BTreeMap<Key, Entry>,
    named_by: HashMap<Key, BTreeSet<(&'static Kind, Name)>>,
}

struct Entry {
    text: Box<str>,
    names: Names,
    is_status_refused: bool,
    seen: Timestamp,
}

impl Object {
    pub(super) fn parse(kind: &'static Kind, source: &str, seen: Timestamp) -> Option<Self> {
        let mut json: Value = serde_json::from_str(source).ok()?;
        json.get_mut("metadata")?.as_object_mut()?.remove("managedFields");
        let [namespace, name, uid, version] =
            ["namespace", "name", "uid", "resourceVersion"].map(|it| text(&json["metadata"][it]));
        let key = ObjectKey::new(namespace, name);
        let reference = ObjectRef { kind, key, uid: uid.into(), version: version.into() };
        Some(Self { reference, json, is_status_refused: false, seen })
    }

    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["labels"][key].as_str().filter(|it| !it.is_empty())
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][key].as_str().filter(|it| !it.is_empty())
    }

    /// The condition of that type, or null.
    pub(super) fn condition(&self, kind: &str) -> &Value {
        let mut all = items(&self.json["status"]["conditions"]).iter();
        all.find(|it| it["type"] == kind).unwrap_or(&Value::Null)
    }

    pub(super) fn is(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    /// For a Workload: whether it is that of one group of a set.
    pub(super) fn is_of_set(&self) -> bool {
        self.annotation(keys::GROUP_INDEX).is_some()
    }

    pub(super) fn is_deleting(&self) -> bool {
        !self.json["metadata"]["deletionTimestamp"].is_null()
    }

    pub(super) fn status(&self) -> Value {
        Some(self.json["status"].clone()).filter(Value::is_object).unwrap_or_else(|| json!({}))
    }
}

impl Objects {
    /// Keeps the object with what it `names`, or else forgets it. Returns what the one before it named.
    pub(super) fn set(&mut self, object: Object, names: Option<Names>) -> Option<Names> {
        let ObjectRef { kind, key, .. } = object.reference;
        let old = self.entries.remove(&(kind, key.clone())).map(|it| it.names);
        for (named_kind, name) in old.iter().flatten() {
            let named = (*named_kind, key.sibling(name));
            let is_last = self.named_by.get_mut(&named).is_some_and(|all| {
                all.remove(&(kind, key.name.clone()));
                all.is_empty()
            });
            if is_last {
                self.named_by.remove(&named);
            }
        }
        if let Some(names) = names {
            for (named_kind, name) in &names {
                let all = self.named_by.entry((*named_kind, key.sibling(name))).or_default();
                all.insert((kind, key.name.clone()));
            }
            let text = object.json.to_string().into();
            let entry = Entry { text, names, is_status_refused: false, seen: object.seen };
            self.entries.insert((kind, key), entry);
        }
        old
    }

    pub(super) fn get(&self, kind: &'static Kind, key: &ObjectKey) -> Option<Object> {
        let entry = self.entries.get(&(kind, key.clone()))?;
        Some(Object {
            is_status_refused: entry.is_status_refused,
            ..Object::parse(kind, &entry.text, entry.seen)?
        })
    }

    pub(super) fn keys(&self, kind: &'static Kind) -> impl Iterator<Item = &ObjectKey> {
        let from = self.entries.range((kind, ObjectKey::new("", ""))..);
        from.take_while(move |((it, _), _)| *it == kind).map(|((_, key), _)| key)
    }

    pub(super) fn all(&self, kind: &'static Kind) -> impl Iterator<Item = Object> {
        self.keys(kind).filter_map(move |key| self.get(kind, key))
    }

    /// The objects that name this one, which need not exist.
    pub(super) fn naming(
        &self,
        kind: &'static Kind,
        key: &ObjectKey,
    ) -> impl Iterator<Item = Object> {
        self.keys_naming(kind, key).filter_map(|(kind, key)| self.get(kind, &key))
    }

    pub(super) fn keys_naming(
        &self,
        kind: &'static Kind,
        key: &ObjectKey,
    ) -> impl Iterator<Item = Key> {
        let all = self.named_by.get(&(kind, key.clone())).into_iter().flatten();
        all.map(|(kind, name)| (*kind, key.sibling(name)))
    }

    /// The Workloads that are named by any object.
    pub(super) fn named_workloads(&self) -> impl Iterator<Item = &ObjectKey> {
        self.named_by.keys().filter(|(kind, _)| *kind == WORKLOAD).map(|(_, key)| key)
    }

    /// The Workloads that a change of the object concerns. `old` is what it named before.
    pub(super) fn workloads_around(
        &self,
        kind: &'static Kind,
        key: &ObjectKey,
        old: Option<Names>,
    ) -> impl Iterator<Item = ObjectKey> + use<> {
        let of = |key: &Key| self.named_by.get(key).into_iter().flatten().cloned();
        let own = (kind, key.clone());
        let mut all = Vec::from_iter(old.into_iter().flatten().chain([(kind, key.name.clone())]));
        all.extend(self.entries.get(&own).into_iter().flat_map(|it| it.names.iter().cloned()));
        // Two Workloads that name one job wait for each other.
        all.extend(Vec::from_iter(
            all.iter().flat_map(|(kind, name)| of(&(*kind, key.sibling(name)))),
        ));
        let key = key.clone();
        all.into_iter()
            .filter(|(kind, _)| *kind == WORKLOAD)
            .map(move |(_, name)| key.sibling(&name))
    }

    /// Returns whether that is news.
    pub(super) fn refuse_status(&mut self, target: &ObjectRef) -> bool {
        let is_current =
            self.get(target.kind, &target.key).is_some_and(|it| it.reference == *target);
        let entry = self.entries.get_mut(&(target.kind, target.key.clone())).filter(|_| is_current);
        entry.is_some_and(|it| !std::mem::replace(&mut it.is_status_refused, true))
    }
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}
