//! Other objects, for the decisions that need them.
//!
//! A hook does no I/O. It asks for an object and is told that there is none; the server then reads
//! that object and has the hook decide again. Only a verdict that asked for nothing new counts.

use std::cell::Cell;
use std::collections::HashMap;

use kube::core::DynamicObject;
use sluice_crds::validation::is_subdomain;
use sluice_engine::ObjectKey;

use crate::model::object::Kind;

/// One object, or those of a namespace that have a label.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LookupKey {
    pub kind: &'static Kind,
    /// With `label`, the name is that label's value.
    pub key: ObjectKey,
    pub label: Option<&'static str>,
}

#[derive(Default)]
pub struct Stored {
    /// No AdmissionCheck sends work to other clusters, which spares every job the search for one.
    pub lacks_multi_kueue: bool,
    /// Untyped, so that an object that does not decode is no obstacle.
    objects: HashMap<LookupKey, Vec<DynamicObject>>,
    /// The first object that was asked for and has not been read. Later lookups may depend on its absence.
    unread: Cell<Option<LookupKey>>,
}

impl Stored {
    /// The namespace is empty for a cluster-scoped kind.
    pub(super) fn get(
        &self,
        kind: &'static Kind,
        namespace: &str,
        name: &str,
    ) -> Option<&DynamicObject> {
        self.find(LookupKey { kind, key: ObjectKey::new(namespace, name), label: None }).first()
    }

    pub(super) fn labelled<K: k8s_openapi::Resource>(
        &self,
        namespace: &str,
        label: &'static str,
        value: &str,
    ) -> &[DynamicObject] {
        let key = ObjectKey::new(namespace, value);
        self.find(LookupKey { kind: Kind::of::<K>(), key, label: Some(label) })
    }

    fn find(&self, address: LookupKey) -> &[DynamicObject] {
        let known = self.objects.get(&address);
        // A reference may hold any text, and the name goes into a URL.
        if known.is_none() && is_subdomain(&address.key.name) {
            self.unread.set(self.unread.take().or(Some(address)));
        }
        known.map_or(&[], Vec::as_slice)
    }

    pub fn take_unread(&self) -> Option<LookupKey> {
        self.unread.take()
    }

    pub fn insert(&mut self, address: LookupKey, found: Vec<DynamicObject>) {
        self.objects.insert(address, found);
    }
}
