//! Keeps the engine, and the pods' requests, up to date with what devices cost.

use std::collections::{BTreeSet, HashMap, HashSet};

use sluice_engine::{ClaimCharge, ObjectKey};

use super::Cache;
use crate::devices::{Claim, ClaimSpec, ClaimTemplate, Class, Inventory, Slice};
use crate::model::object::controller;

#[derive(Default)]
pub(super) struct Devices {
    inventory: Inventory,
    templates: HashMap<ObjectKey, ClaimSpec>,
    claims: HashMap<ObjectKey, MadeClaim>,
    /// The pods whose requests may depend on any of this.
    pods: BTreeSet<ObjectKey>,
    stale: Stale,
    /// The engine has been told of the extended resources.
    has_begun: bool,
}

/// What has changed since the prices were worked out.
#[derive(Default)]
struct Stale {
    inventory: bool,
    templates: HashSet<ObjectKey>,
    claims: HashSet<ObjectKey>,
    pods: HashSet<ObjectKey>,
}

struct MadeClaim {
    spec: ClaimSpec,
    pod: Option<ObjectKey>,
    /// The first price that could be worked out stays, since the claim keeps the devices that it was given.
    charge: Option<ClaimCharge>,
}

impl Cache {
    /// To be called before the engine is told of pods, or decides.
    pub(crate) fn price_devices(&mut self) {
        let (config, devices) = (self.config.clone(), &mut self.devices);
        let mappings = &config.resources.device_class_mappings;
        if mappings.is_empty() {
            return;
        }
        let Stale { inventory, mut templates, mut claims, mut pods } =
            std::mem::take(&mut devices.stale);
        let is_all_stale = !std::mem::replace(&mut devices.has_begun, true) || inventory;
        if is_all_stale {
            templates.extend(devices.templates.keys().cloned());
            claims.extend(devices.claims.keys().cloned());
            if self.engine.set_extended_resources(devices.inventory.extended_resources(&config)) {
                pods.extend(devices.pods.iter().cloned());
            }
        }
        let (mut prices, mut namespaces) = (HashMap::new(), BTreeSet::new());
        for key in templates {
            let charge = devices.templates.get(&key).map(|spec| {
                prices
                    .entry(spec)
                    .or_insert_with(|| devices.inventory.price_template(spec, mappings))
                    .clone()
            });
            if self.engine.set_claim_template(&key, charge) {
                namespaces.insert(key.sibling(""));
            }
        }
        for first in namespaces {
            pods.extend(
                devices
                    .pods
                    .range(&first..)
                    .take_while(|it| it.namespace == first.namespace)
                    .cloned(),
            );
        }
        for key in claims {
            if let Some(claim) = devices
                .claims
                .get_mut(&key)
                .filter(|it| it.charge.as_ref().is_none_or(|it| it.problem.is_some()))
            {
                claim.charge = Some(devices.inventory.price_claim(&claim.spec, mappings));
                pods.extend(claim.pod.clone());
            }
        }
        if is_all_stale {
            devices.inventory.forget_unused();
        }
        pods.iter().for_each(|key| _ = self.price_pod(key));
    }

    /// To be called for each new version of a pod, and when it is gone.
    pub(super) fn follow_devices_of(&mut self, key: &ObjectKey) {
        if self.pods.get_mut(key).is_some_and(|it| it.devices.is_some()) {
            self.devices.pods.insert(key.clone());
            self.price_pod(key);
        } else {
            self.devices.pods.remove(key);
        }
    }

    fn price_pod(&mut self, key: &ObjectKey) -> Option<()> {
        let pod = self.pods.get_mut(key)?;
        let devices = pod.devices.as_ref()?;
        let claim = |entry: &str| {
            self.devices.claims.get(&key.sibling(devices.claim_for(entry)?))?.charge.as_ref()
        };
        let requests = self.engine.requests_of_pod(&key.namespace, &devices.shape, &claim);
        if pod.requests != requests {
            pod.requests = requests;
            let owner = pod.owner.clone();
            self.enqueue_owner(owner, None);
        }
        Some(())
    }

    pub(super) fn set_device_class(&mut self, key: ObjectKey, class: Option<Class>) {
        self.devices.inventory.set_class(key.name, class);
        self.devices.stale.inventory = true;
    }

    pub(super) fn set_resource_slice(&mut self, key: ObjectKey, slice: Option<Slice>) {
        self.devices.inventory.set_slice(key.name, slice);
        self.devices.stale.inventory = true;
    }

    pub(super) fn set_claim_template(&mut self, key: ObjectKey, template: Option<ClaimTemplate>) {
        let Devices { templates, stale, .. } = &mut self.devices;
        let old = match template {
            Some(template) => templates.insert(key.clone(), template.spec.spec),
            None => templates.remove(&key),
        };
        // Only a pass over all templates shows which searches are left over.
        stale.inventory |=
            old.is_some_and(|old| old.has_selectors() && templates.get(&key) != Some(&old));
        stale.templates.insert(key);
    }

    pub(super) fn set_claim(&mut self, key: ObjectKey, claim: Option<Claim>) {
        let Devices { claims, stale, .. } = &mut self.devices;
        let Some(Claim { metadata, spec }) = claim else {
            return stale.pods.extend(claims.remove(&key).and_then(|it| it.pod));
        };
        if claims.get(&key).is_none_or(|it| it.spec != spec) {
            let pod = controller(&metadata).map(|it| key.sibling(&it.name));
            claims.insert(key.clone(), MadeClaim { spec, pod, charge: None });
            stale.claims.insert(key);
        }
    }
}
