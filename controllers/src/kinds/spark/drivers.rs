//! Where Spark drivers are queued, and whether the webhook sees the executors there yet.
//!
//! Executors have no label to select them by, so the webhook sees all those of a namespace, for as
//! long as that has a queued driver. No driver starts before then, or its executors would not be gated.

use std::collections::{BTreeMap, HashMap};

use sluice_crds::keys;
use sluice_engine::{Name, ObjectKey};

use crate::kinds::{OwnerRecord, Pod};
use crate::model::{OwnerKey, OwnerKind};
use crate::scope::{DRIVER, SPARK_ROLE_LABEL};

#[derive(Debug, Default)]
pub(crate) struct Drivers {
    namespaces: BTreeMap<String, Namespace>,
    /// The namespaces that the webhook is known to see, each with its serial.
    covered: BTreeMap<String, u64>,
    last_serial: u64,
}

#[derive(Debug)]
struct Namespace {
    /// New each time that the namespace gets a first driver. An earlier registration proves nothing
    /// then, since its withdrawal may be under way.
    serial: u64,
    /// For each driver pod, and each Job that makes such pods: the owner whose start lets it run.
    owners: HashMap<(OwnerKind, Name), OwnerKey>,
}

impl Drivers {
    /// A driver that is being deleted can make executors until it has stopped.
    pub(crate) fn set_pod(&mut self, key: &ObjectKey, pod: Option<&Pod>) {
        let is_driver = |pod: &&Pod| {
            let label = |key| pod.overlay.label(key);
            label(SPARK_ROLE_LABEL) == Some(DRIVER)
                && label(keys::MANAGED).or(label(keys::POD_SET)).is_some()
                && !pod.is_terminal()
        };
        self.set(OwnerKind::Pod, key, pod.filter(is_driver).map(|pod| &pod.owner));
    }

    /// A Job's pods are not gated, so the Job stands for them before they exist.
    pub(crate) fn set_owner(&mut self, key: &OwnerKey, record: Option<&OwnerRecord>) {
        let makes_drivers = matches!(record, Some(OwnerRecord::Job(job))
            if job.makes_pods_labelled(SPARK_ROLE_LABEL, DRIVER));
        self.set(key.kind, &key.key, makes_drivers.then_some(key));
    }

    /// The namespaces, in order, in which the webhook should see executors, each with its serial.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = (&String, &u64)> {
        self.namespaces.iter().map(|(name, namespace)| (name, &namespace.serial))
    }

    /// Returns the owners that may have waited for the webhook to cover their namespace.
    pub(crate) fn set_covered(&mut self, namespaces: BTreeMap<String, u64>) -> Vec<OwnerKey> {
        let before = std::mem::replace(&mut self.covered, namespaces);
        let waited =
            self.namespaces.iter().filter(|(name, it)| before.get(*name) != Some(&it.serial));
        waited.flat_map(|(_, namespace)| namespace.owners.values().cloned()).collect()
    }

    /// Whether a start of the owner could let a driver run whose executors the webhook would miss.
    pub(crate) fn holds_back(&self, owner: &OwnerKey) -> bool {
        let name = &*owner.key.namespace;
        self.namespaces.get(name).is_some_and(|namespace| {
            self.covered.get(name) != Some(&namespace.serial)
                && namespace.owners.values().any(|it| it == owner)
        })
    }

    fn set(&mut self, kind: OwnerKind, key: &ObjectKey, owner: Option<&OwnerKey>) {
        if let Some(owner) = owner {
            let namespace = self.namespaces.entry(key.namespace.to_string()).or_insert_with(|| {
                self.last_serial += 1;
                Namespace { serial: self.last_serial, owners: HashMap::new() }
            });
            namespace.owners.insert((kind, key.name.clone()), owner.clone());
        } else if let Some(namespace) = self.namespaces.get_mut(&*key.namespace) {
            namespace.owners.remove(&(kind, key.name.clone()));
            if namespace.owners.is_empty() {
                self.namespaces.remove(&*key.namespace);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_driver_waits_for_a_registration_that_was_asked_for_while_its_namespace_had_drivers() {
        let [first, second, third] = ["first", "second", "third"]
            .map(|name| OwnerKey { kind: OwnerKind::Pod, key: ObjectKey::new("team", name) });
        let wanted = |drivers: &Drivers| -> BTreeMap<_, _> {
            drivers.namespaces().map(|(name, serial)| (name.clone(), *serial)).collect()
        };
        let mut drivers = Drivers::default();
        drivers.set(OwnerKind::Pod, &first.key, Some(&first));
        assert!(drivers.holds_back(&first) && !drivers.holds_back(&second));
        let earlier = wanted(&drivers);
        assert_eq!(drivers.set_covered(earlier.clone()), std::slice::from_ref(&first));
        drivers.set(OwnerKind::Pod, &second.key, Some(&second));
        assert!(!drivers.holds_back(&first) && !drivers.holds_back(&second));

        drivers.set(OwnerKind::Pod, &first.key, None);
        drivers.set(OwnerKind::Pod, &second.key, None);
        assert_eq!(wanted(&drivers), BTreeMap::new());
        drivers.set(OwnerKind::Pod, &third.key, Some(&third));
        drivers.set_covered(earlier);
        assert!(drivers.holds_back(&third));
        assert_eq!(drivers.set_covered(wanted(&drivers)), std::slice::from_ref(&third));
        assert!(!drivers.holds_back(&third));
    }
}
