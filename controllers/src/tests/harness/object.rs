//! Reading and changing an object of any kind.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sluice_engine::Event;

use super::Cluster;
use crate::memory::{Key, key_of};
use crate::prepare::items;
use crate::tests::fixture::node::{FAIL, RUN_FOR};
use crate::tests::fixture::{is_true, with};

/// A reference to an object, which need not exist.
#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) cluster: Cluster,
    pub(super) key: Key,
}

impl Object {
    pub(super) fn new(cluster: &Cluster, key: Key) -> Self {
        Self { cluster: cluster.clone(), key }
    }

    pub(crate) fn name(&self) -> &str {
        &self.key.1.name
    }

    pub(super) fn stored(&self) -> Result<Value, String> {
        self.cluster
            .state()
            .api
            .get(&self.key)
            .cloned()
            .ok_or_else(|| format!("there is no {self}"))
    }

    /// The object as it is now: as its own type, or as a [`Value`].
    #[track_caller]
    pub(crate) fn get<K: DeserializeOwned>(&self) -> K {
        serde_json::from_value(self.stored().unwrap()).unwrap()
    }

    pub(crate) fn exists(&self) -> bool {
        self.stored().is_ok()
    }

    /// The value that a JSON pointer has now, or null.
    #[track_caller]
    pub(crate) fn field(&self, pointer: &str) -> Value {
        self.stored().unwrap().pointer(pointer).cloned().unwrap_or_default()
    }

    /// Whether the condition is true now.
    #[track_caller]
    pub(crate) fn is(&self, condition: &str) -> bool {
        is_true(&self.stored().unwrap(), condition)
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        let state = self.cluster.state();
        state.api.events.iter().filter(|(key, _)| *key == self.key).map(|it| it.1.clone()).collect()
    }

    /// The Workloads that name this object as an owner.
    #[track_caller]
    pub(crate) fn workloads(&self) -> Vec<Self> {
        self.owned("Workload").unwrap()
    }

    pub(super) fn owned(&self, kind: &str) -> Result<Vec<Self>, String> {
        let uid = &self.stored()?["metadata"]["uid"];
        let is_owned = |object: &&Value| {
            items(&object["metadata"]["ownerReferences"]).iter().any(|it| it["uid"] == *uid)
        };
        let all = self.cluster.list(kind);
        Ok(all.iter().filter(is_owned).map(|it| Self::new(&self.cluster, key_of(it))).collect())
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub(crate) fn patch(&self, patch: Value) {
        self.try_patch(patch).unwrap();
    }

    /// The error is the refusal of a hook.
    pub(crate) fn try_patch(&self, patch: Value) -> Result<(), String> {
        self.cluster.admin().update(with(self.stored()?, patch), None)
    }

    /// As [`Cluster::dry_run`], for a JSON merge patch.
    pub(crate) fn dry_run_patch(&self, patch: Value) -> Result<(Value, String), String> {
        self.cluster.dry_run(with(self.stored()?, patch))
    }

    /// Sends a JSON merge patch, which begins `{"status":`, to the status subresource.
    #[track_caller]
    pub(crate) fn patch_status(&self, patch: Value) {
        self.cluster.admin().update(with(self.get(), patch), Some("status")).unwrap();
    }

    /// Sets what this pod's first container requests, through the `resize` subresource.
    pub(crate) fn try_resize(&self, cpu: &str) -> Result<(), String> {
        let mut pod = self.stored()?;
        pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!(cpu);
        self.cluster.admin().update(pod, Some("resize"))
    }

    /// Writes to the `scale` subresource, which no hook sees.
    #[track_caller]
    pub(crate) fn scale(&self, replicas: u32) {
        let scaled = with(self.get(), json!({"spec": {"replicas": replicas}}));
        self.cluster.write(|api| api.store(scaled));
    }

    /// Its dependents are deleted in the background.
    #[track_caller]
    pub(crate) fn delete(&self) {
        assert!(self.exists(), "there is no {self}");
        self.cluster.write(|api| api.delete(&self.key));
    }

    /// As [`delete`](Self::delete), but its dependents stay.
    #[track_caller]
    pub(crate) fn orphan(&self) {
        let finalizers = [items(&self.field("/metadata/finalizers")), &[json!("orphan")]].concat();
        let marked = with(self.get(), json!({"metadata": {"finalizers": finalizers}}));
        self.cluster.write(|api| {
            api.store(marked);
            api.delete(&self.key);
        });
    }

    /// Makes this pod succeed now, or else all of this owner's pods, present and future.
    #[track_caller]
    pub(crate) fn succeed(&self) {
        self.patch(json!({"metadata": {"annotations": {RUN_FOR: "0s"}}}));
    }

    /// Makes this pod fail now.
    #[track_caller]
    pub(crate) fn fail(&self) {
        self.patch(json!({"metadata": {"annotations": {RUN_FOR: "0s", FAIL: "true"}}}));
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.key.0, self.key.1)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
