//! Stored objects that do not decode, or that the webhooks would have refused.

use kube::core::ObjectMeta;
use sluice_crds::keys;
use sluice_crds::validation::FieldError;
use sluice_engine::{Event, ObjectKey};

use super::Cache;
use crate::model::object::{Kind, ObjectRef};
use crate::model::{Task, Write};

pub(crate) struct InvalidObject {
    pub(crate) object: ObjectRef,
    pub(crate) warning: Event,
    /// The write that lets an undecodable object be deleted.
    pub(crate) release: Option<Write>,
}

impl Cache {
    pub(crate) fn invalid(&self, kind: &'static Kind, key: &ObjectKey) -> Option<&InvalidObject> {
        self.invalid.get(&(kind, key.clone()))
    }

    /// The last version that decoded stays in force, so that no quota is freed by mistake. The object
    /// must still be possible to delete.
    pub fn set_undecodable(&mut self, object: ObjectRef, metadata: &ObjectMeta, why: &str) {
        let is_deleting = metadata.deletion_timestamp.is_some();
        let stored = metadata.finalizers.as_deref().filter(|_| is_deleting).unwrap_or_default();
        let release = Write::finalizer(object.clone(), stored, keys::RESOURCE_IN_USE, false);
        self.warn(object, "Undecodable", why, release);
    }

    pub(super) fn forget_invalid(&mut self, kind: &'static Kind, key: &ObjectKey) {
        if !self.invalid.is_empty() && self.invalid.remove(&(kind, key.clone())).is_some() {
            self.work_queue.add(Task::Invalid(kind, key.clone()));
        }
    }

    pub(super) fn warn_if_invalid(&mut self, object: ObjectRef, errors: &[FieldError]) {
        if let Some(error) = errors.first() {
            self.warn(object, "Invalid", &error.to_string(), None);
        }
    }

    fn warn(&mut self, object: ObjectRef, reason: &str, why: &str, release: Option<Write>) {
        tracing::warn!("{object} is invalid: {why}");
        let warning = Event::warning(reason, format!("The stored object is invalid: {why}"));
        self.work_queue.add(Task::Invalid(object.kind, object.key.clone()));
        self.invalid
            .insert((object.kind, object.key.clone()), InvalidObject { object, warning, release });
    }
}
