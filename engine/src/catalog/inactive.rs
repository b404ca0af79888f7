//! What keeps a ClusterQueue from admitting.

use sluice_crds::StopPolicy;

use super::{Catalog, Check, QueueConfig};
use crate::model::{Name, QueueId};

/// The most that the schema allows in a Workload's status, though a ClusterQueue may list more.
const MAX_CHECKS: usize = 8;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Inactive {
    pub(crate) reason: &'static str,
    pub(crate) why: String,
}

impl Catalog {
    /// The first such thing. `cycle` has the cohorts of the cycle that the queue is under, if any.
    pub(crate) fn why_inactive(&self, id: QueueId, cycle: &[Name]) -> Option<Inactive> {
        let config = self.queues[id].config.as_ref()?;
        let missing = config.flavors().filter(|id| !self.flavors.contains_key(id));
        let checks = |test: fn(Option<&Check>) -> bool| {
            let names = config.checks().map(|rule| rule.name.as_str());
            listed(names.filter(|&name| test(self.checks.get(name))))
        };
        let lacks_topology = |id| {
            let topology = self.topology_of(id).filter(|_| self.levels_of(id).is_none())?;
            let flavor = self.names.flavors.name(id);
            Some(format!("there is no Topology {topology:?} for TAS flavor {flavor:?}"))
        };
        let unsupported = |what: &str| ("Unsupported", format!("Sluice does not support {what}"));
        let invalid = |why: &str| ("Invalid", format!("it is invalid: {why}"));
        let (reason, why) = if config.deleting {
            ("Terminating", "it is being deleted".into())
        } else if config.spec.stop_policy != StopPolicy::None {
            ("Stopped", "it is stopped".into())
        } else if let Some(error) = &config.invalid {
            invalid(error)
        } else if let Some(names) = listed(missing.map(|id| &**self.names.flavors.name(id))) {
            ("FlavorNotFound", format!("it references missing ResourceFlavor(s): {names}"))
        } else if let Some(names) = checks(|it| it.is_none()) {
            ("AdmissionCheckNotFound", format!("it references missing AdmissionCheck(s): {names}"))
        } else if let Some(conflict) = self.multi_kueue_conflict(config) {
            conflict
        } else if let Some(names) = checks(|it| it.is_some_and(|it| !it.is_active)) {
            ("AdmissionCheckInactive", format!("it references inactive AdmissionCheck(s): {names}"))
        } else if let Some(first) = cycle.first() {
            ("CohortCycle", format!("its cohorts form a cycle: {} -> {first}", cycle.join(" -> ")))
        } else if let Some(why) = config.flavors().find_map(lacks_topology) {
            ("TopologyNotFound", why)
        } else if config.checks().filter(|rule| rule.on_flavors.is_empty()).count() > MAX_CHECKS {
            invalid(&format!("a Workload can have at most {MAX_CHECKS} AdmissionChecks"))
        } else if config.spec.concurrent_admission_policy.is_some() {
            unsupported("concurrentAdmissionPolicy")
        } else {
            return None;
        };
        Some(Inactive { reason, why })
    }

    fn multi_kueue_conflict(&self, queue: &QueueConfig) -> Option<(&'static str, String)> {
        let with = |test: fn(&Check) -> bool| {
            queue.checks().filter(move |rule| self.checks.get(&*rule.name).is_some_and(test))
        };
        let rules = Vec::from_iter(with(|it| it.is_multi_kueue));
        let names = listed(rules.iter().map(|it| it.name.as_str()))?;
        let mut flavors = queue.flavors().map(|id| self.names.flavors.name(id).to_string());
        let limited_to = &rules[0].on_flavors;
        if rules.len() > 1 {
            let why = format!("it has more than one MultiKueue AdmissionCheck: {names}");
            Some(("MultipleMultiKueueAdmissionChecks", why))
        } else if !limited_to.is_empty() && !flavors.all(|it| limited_to.contains(&it)) {
            let why = format!("its MultiKueue AdmissionCheck {names} is limited to some flavors");
            Some(("MultiKueueAdmissionCheckAppliedPerFlavor", why))
        } else {
            let other = &with(|it| it.asks_for_nodes).next()?.name;
            let why = format!(
                "its MultiKueue AdmissionCheck {names} cannot be used beside {other}, which asks for nodes"
            );
            Some(("MultiKueueWithProvisioningRequest", why))
        }
    }
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(names.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}
