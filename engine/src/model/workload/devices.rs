//! What a pod is charged for its devices, in logical resources. The caller works out what each claim costs.

use std::collections::{BTreeMap, HashMap};

use sluice_crds::config::{DeviceClaims, Resources};
use sluice_crds::{Quantity, ResourceList};

use super::pod::ResourceClaim;
use super::requests::merge;
use super::{PodShape, WorkloadRecord};
use crate::model::{ObjectKey, Wait};

/// What one claim costs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimCharge {
    pub amounts: ResourceList,
    /// The gravest, with its message.
    pub problem: Option<(ClaimProblem, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClaimProblem {
    /// The cluster has too few such devices. An autoscaler can mend that.
    Shortage,
    /// Something is missing or wrong without which the claim cannot be given devices.
    Unsatisfiable,
    /// The claim could be given devices, but no quota could cover them.
    Unchargeable,
}

/// For each name by which containers can ask for a mapped DeviceClass: its logical resource, or why there is none.
pub type ExtendedResources = BTreeMap<String, Result<String, String>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Devices {
    pub(crate) templates: HashMap<ObjectKey, ClaimCharge>,
    pub(crate) extended: ExtendedResources,
}

/// What the devices of one pod come to.
#[derive(Default)]
pub(super) struct PodDevices {
    pub(super) amounts: ResourceList,
    /// What containers request under names that stand for logical resources.
    pub(super) replaced: ResourceList,
    /// Each with a message that begins with its field.
    pub(super) problems: Vec<(ClaimProblem, String)>,
}

impl Devices {
    /// `containers` is what the pod's containers request. `real` gives the claim that was made for an entry, if it is known.
    pub(super) fn of_pod<'a>(
        &'a self,
        (namespace, pod): (&str, &PodShape),
        containers: impl FnOnce() -> ResourceList,
        rules: &Resources,
        real: &dyn Fn(&str) -> Option<&'a ClaimCharge>,
    ) -> PodDevices {
        let mut all = PodDevices::default();
        for (index, claim) in pod
            .resource_claims
            .iter()
            .enumerate()
            .filter(|_| rules.device_claims != DeviceClaims::Free)
        {
            let (amounts, problem) = match real(&claim.name)
                .map_or_else(|| self.template_of(namespace, claim, rules), Ok)
            {
                Ok(charge) => (Some(&charge.amounts), charge.problem.clone()),
                Err(problem) => (None, Some(problem)),
            };
            amounts
                .into_iter()
                .for_each(|it| merge(&mut all.amounts, it, Quantity::saturating_add));
            all.problems.extend(
                problem.map(|(kind, why)| (kind, format!("resourceClaims[{index}]: {why}"))),
            );
        }
        let requests = (!self.extended.is_empty()).then(containers).unwrap_or_default();
        for (name, amount) in requests.into_iter().filter(|(_, it)| *it > Quantity::ZERO) {
            let why = match self.extended.get(&name) {
                None => continue,
                Some(Err(why)) => why.clone(),
                Some(Ok(_)) if amount != Quantity::from_units(amount.ceil_units()) => {
                    format!("extended resource quantity must be an integer, and {name} is {amount}")
                }
                Some(Ok(logical)) => {
                    merge(
                        &mut all.amounts,
                        &[(logical.clone(), amount)].into(),
                        Quantity::saturating_add,
                    );
                    all.replaced.insert(name, amount);
                    continue;
                }
            };
            all.problems.push((ClaimProblem::Unchargeable, format!("containers: {why}")));
        }
        all
    }

    /// Set if the Workload asks for more of some devices than the cluster has.
    pub(crate) fn shortage(&self, record: &WorkloadRecord) -> Option<Wait> {
        record.pod_sets().iter().enumerate().find_map(|(index, pod_set)| {
            pod_set.pod.as_ref().ok()?.resource_claims.iter().enumerate().find_map(
                |(entry, claim)| {
                    let charge = self
                        .templates
                        .get(&record.key.sibling(claim.resource_claim_template_name.as_ref()?))?;
                    let (ClaimProblem::Shortage, why) = charge.problem.as_ref()? else {
                        return None;
                    };
                    let wait = Wait::Devices(format!("resourceClaims[{entry}]: {why}"))
                        .of_pod_set(&pod_set.name);
                    Some(wait.at(&format!("spec.podSets[{index}].template.spec")))
                },
            )
        })
    }

    fn template_of(
        &self,
        namespace: &str,
        claim: &ResourceClaim,
        rules: &Resources,
    ) -> Result<&ClaimCharge, (ClaimProblem, String)> {
        let why = match &claim.resource_claim_template_name {
            _ if rules.device_claims == DeviceClaims::Refused => "Workload uses DRA resources but the KueueDRAIntegration feature gate is not enabled".into(),
            None => "KueueDRAIntegration feature does not support use of resource claims that pods share by name; use a resourceClaimTemplateName".into(),
            Some(name) if rules.device_class_mappings.is_empty() => {
                format!("resources.deviceClassMappings is empty, so the DeviceClass of ResourceClaimTemplate {name} is not mapped in DRA configuration")
            }
            Some(name) => {
                let missing = || (ClaimProblem::Unsatisfiable, format!("failed to get claim spec for ResourceClaimTemplate {name} (it does not exist)"));
                return self.templates.get(&ObjectKey::new(namespace, name)).ok_or_else(missing);
            }
        };
        Err((ClaimProblem::Unchargeable, why))
    }
}
