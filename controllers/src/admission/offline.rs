//! The hooks, called as an API server would call them on a create, with no API server.

use std::collections::HashMap;

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::LocalQueue;
use sluice_crds::config::Configuration;
use sluice_crds::validation::FieldError;
use sluice_engine::ObjectKey;

use super::{Hook, Phase, Review, Scope, Stored, Verdict, fault};
use crate::model::object::{Kind, key_of};
use crate::scope::DEFAULT_QUEUE;

pub(crate) struct OfflineHooks {
    hooks: Vec<Hook>,
    /// By the name of the kind, and the object's key.
    objects: HashMap<(&'static str, ObjectKey), DynamicObject>,
}

impl OfflineHooks {
    pub(crate) fn new(config: &Configuration) -> Self {
        let mut hooks = super::all(config);
        // Nobody is authenticated, so the submitter annotation stays as it was written.
        hooks.retain(|hook| !hook.path.ends_with("submitter"));
        hooks.sort_by_key(|hook| hook.phase == Phase::Validating);
        Self { hooks, objects: HashMap::new() }
    }

    /// Lets later decisions read the object.
    pub(crate) fn store(&mut self, kind: &'static Kind, object: DynamicObject) {
        self.objects.insert((kind.name, key_of(&object.metadata)), object);
    }

    /// The object as it would be stored. No `matchConditions` are evaluated: each hook checks its own
    /// conditions again in Rust.
    pub(crate) fn admit(
        &self,
        config: &Configuration,
        kind: &Kind,
        object: &Value,
        is_managed: bool,
    ) -> Result<DynamicObject, FieldError> {
        let decode = |json: Value| serde_json::from_value(json).map_err(|it| fault("metadata", it));
        let mut new: DynamicObject = decode(object.clone())?;
        let default_queue =
            (Kind::of::<LocalQueue>().name, key_of(&new.metadata).sibling(DEFAULT_QUEUE));
        let sees = |hook: &&Hook| {
            let has =
                |list: &Option<Vec<String>>, item: &str| list.iter().flatten().any(|it| it == item);
            let is_in_scope = match hook.scope {
                Scope::Everywhere => true,
                Scope::Managed | Scope::SparkDriver => is_managed,
                Scope::DefaultQueue => is_managed && self.objects.contains_key(&default_queue),
            };
            is_in_scope
                && has(&hook.rule.resources, kind.plural)
                && has(&hook.rule.operations, "CREATE")
        };
        for hook in self.hooks.iter().filter(sees) {
            let Verdict { patch, faults, .. } = self.decide(config, hook, &new);
            if let Some(fault) = faults.into_iter().next() {
                return Err(fault);
            }
            if !patch.is_empty() {
                let mut json = json!(new);
                json_patch::patch(&mut json, &patch).map_err(|error| fault("spec", error))?;
                new = decode(json)?;
            }
        }
        Ok(new)
    }

    fn decide(&self, config: &Configuration, hook: &Hook, new: &DynamicObject) -> Verdict {
        let (mut stored, user) = (Stored::default(), &Default::default());
        loop {
            let verdict = (hook.decide)(&Review { config, new, old: None, user, stored: &stored });
            let Some(address) = stored.take_unread() else { return verdict };
            let found = self.objects.get(&(address.kind.name, address.key.clone()));
            let found = Vec::from_iter(found.filter(|_| address.label.is_none()).cloned());
            stored.insert(address, found);
        }
    }
}
