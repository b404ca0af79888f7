//! Feeds JSON objects to a hook.

use k8s_openapi::api::authentication::v1::UserInfo;
use serde_json::{Value, json};
use sluice_crds::config::{Configuration, Extensions};

use super::{Review, Stored, Verdict};
use crate::kinds::{Config, Integration};

pub(super) fn batch_job() -> &'static Integration {
    &Integration::built_in()[0]
}

pub(super) fn config(body: &str) -> Config {
    let file = format!("apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n{body}");
    Configuration::parse(file.as_bytes()).unwrap().into()
}

pub(super) fn extended(config: &Config, edit: impl FnOnce(&mut Extensions)) -> Config {
    let mut file = Configuration::clone(config);
    edit(&mut file.extensions);
    file.into()
}

/// The requesting user, and the cluster's configuration and objects.
#[derive(Default)]
pub(super) struct Request<'a> {
    pub(super) config: Config,
    pub(super) user: UserInfo,
    /// Found by `kind` and name.
    pub(super) stored: &'a [Value],
}

impl Request<'_> {
    pub(super) fn review(
        &self,
        decide: impl Fn(&Review<'_>) -> Verdict,
        old: Option<&Value>,
        new: &Value,
    ) -> Verdict {
        let object = |json: &Value| serde_json::from_value(json.clone()).unwrap();
        let (new, old, mut stored) = (&object(new), old.map(object), Stored::default());
        loop {
            let (config, user) = (&self.config, &self.user);
            let verdict = decide(&Review { config, new, old: old.as_ref(), user, stored: &stored });
            let Some(address) = stored.take_unread() else { return verdict };
            let is_it = |it: &&Value| {
                let metadata = &it["metadata"];
                let name = address.label.map_or(&metadata["name"], |key| &metadata["labels"][key]);
                it["kind"] == address.kind.name && *name == *address.key.name
            };
            let found = self.stored.iter().filter(is_it).map(object).collect();
            stored.insert(address, found);
        }
    }
}

pub(super) fn user(name: &str, groups: &[&str]) -> UserInfo {
    serde_json::from_value(json!({"username": name, "groups": groups})).unwrap()
}

pub(super) fn review(
    config: &Config,
    decide: impl Fn(&Review<'_>) -> Verdict,
    old: Option<&Value>,
    new: &Value,
) -> Verdict {
    Request { config: config.clone(), ..Request::default() }.review(decide, old, new)
}

pub(super) fn create(decide: impl Fn(&Review<'_>) -> Verdict, new: &Value) -> Verdict {
    review(&Config::default(), decide, None, new)
}

pub(super) fn update(decide: impl Fn(&Review<'_>) -> Verdict, old: &Value, new: &Value) -> Verdict {
    review(&Config::default(), decide, Some(old), new)
}

pub(super) fn label(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"labels": {key: value.into()}}})
}

pub(super) fn annotation(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

pub(super) fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

pub(super) fn controlled_by(api_version: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": "o", "uid": "1", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

/// Several JSON merge patches, one after the other.
pub(super) fn all(changes: &[Value]) -> Value {
    (changes.iter()).fold(json!({}), |object, change| merged(&object, change))
}

/// `object` after a JSON merge patch, in which null removes a field.
pub(super) fn merged(object: &Value, change: &Value) -> Value {
    let mut object = object.clone();
    json_patch::merge(&mut object, change);
    object
}

pub(super) fn patched(object: &Value, verdict: &Verdict) -> Value {
    let mut object = object.clone();
    json_patch::patch(&mut object, &verdict.patch).unwrap();
    object
}

#[track_caller]
pub(super) fn assert_refused(verdict: &Verdict, fragment: &str) {
    let found = verdict.faults.iter().any(|fault| fault.to_string().contains(fragment));
    assert!(found, "{fragment:?} is not in {verdict:?}");
}
