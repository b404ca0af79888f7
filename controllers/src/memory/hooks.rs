//! Admission, as the API server does it: a hook is called if its rule, scope and condition match.

use k8s_openapi::api::authentication::v1::UserInfo;
use kube::core::{DynamicObject, SelectorExt};
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::validation::FieldError;
use sluice_engine::ObjectKey;

use super::{Api, key_of};
use crate::admission::{Hook, Review, Scope, Stored, Verdict, fault};
use crate::scope::DEFAULT_QUEUE;

/// A create, or an update of what is stored under the same name.
pub(crate) struct Request<'a> {
    api: &'a Api,
    pub(crate) user: &'a UserInfo,
    pub(crate) old: Option<DynamicObject>,
    pub(crate) new: DynamicObject,
    pub(crate) warnings: Vec<String>,
}

impl Api {
    /// The object as the hooks would have it stored, or their first fault.
    pub fn admit(&self, user: &UserInfo, object: &Value) -> Result<Value, FieldError> {
        let mut request = Request::new(self, user, object)?;
        for hook in &self.hooks {
            if request.meets_rule_and_scope(hook) && request.meets_condition(hook) {
                request.call(hook)?;
            }
        }
        Ok(json!(request.new))
    }
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        api: &'a Api,
        user: &'a UserInfo,
        object: &Value,
    ) -> Result<Self, FieldError> {
        let old = api.get(&key_of(object)).map(decode).transpose()?;
        Ok(Self { api, user, old, new: decode(object)?, warnings: Vec::new() })
    }

    /// Any managed namespace may have a Spark driver.
    pub(crate) fn meets_rule_and_scope(&self, hook: &Hook) -> bool {
        let operation = if self.old.is_some() { "UPDATE" } else { "CREATE" };
        let namespace = self.new.metadata.namespace.as_deref().unwrap_or_default();
        let get = |kind: &str, namespace, name| {
            self.api.get(&(kind.into(), ObjectKey::new(namespace, name)))
        };
        let is_managed = || {
            let labels = get("Namespace", "", namespace)
                .map(|it| Deserialize::deserialize(&it["metadata"]["labels"]));
            labels.is_some_and(|it| self.api.managed_namespaces.matches(&it.unwrap_or_default()))
        };
        self.new.types.as_ref().is_some_and(|types| hook.kind.is(&types.api_version, &types.kind))
            && hook.rule.operations.iter().flatten().any(|it| it == operation)
            && (hook.scope == Scope::Everywhere || is_managed())
            && (hook.scope != Scope::DefaultQueue
                || get("LocalQueue", namespace, DEFAULT_QUEUE).is_some())
    }

    pub(crate) fn meets_condition(&self, hook: &Hook) -> bool {
        let user = self.user.username.as_deref().unwrap_or_default();
        hook.condition.matches(&self.new, self.old.as_ref(), user)
    }

    /// Applies the hook's patch, or returns its first fault.
    pub(crate) fn call(&mut self, hook: &Hook) -> Result<(), FieldError> {
        let Verdict { patch, warnings, faults } = self.verdict(hook);
        faults.into_iter().next().map_or(Ok(()), Err)?;
        self.warnings.extend(warnings);
        if !patch.is_empty() {
            let mut object = json!(self.new);
            json_patch::patch(&mut object, &patch).map_err(|error| fault("spec", error))?;
            self.new = decode(&object)?;
        }
        Ok(())
    }

    fn verdict(&self, hook: &Hook) -> Verdict {
        let (Self { api, user, old, new, .. }, mut stored) = (self, Stored::default());
        loop {
            let review =
                Review { config: &api.config, new, old: old.as_ref(), user, stored: &stored };
            let verdict = (hook.decide)(&review);
            let Some(wanted) = stored.take_unread() else { return verdict };
            let ObjectKey { namespace, name } = &wanted.key;
            let found = match wanted.label {
                None => Vec::from_iter(api.get(&(wanted.kind.unique_name(), wanted.key.clone()))),
                Some(label) => {
                    let is_wanted = |metadata: &Value| {
                        metadata["namespace"] == **namespace && metadata["labels"][label] == **name
                    };
                    api.all(wanted.kind.name).filter(|it| is_wanted(&it["metadata"])).collect()
                }
            };
            stored.insert(wanted, found.into_iter().filter_map(|it| decode(it).ok()).collect());
        }
    }
}

fn decode(object: &Value) -> Result<DynamicObject, FieldError> {
    DynamicObject::deserialize(object).map_err(|error| fault("metadata", error))
}
