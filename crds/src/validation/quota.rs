//! Validation of ClusterQueues and Cohorts.

use std::collections::HashSet;

use super::{FieldError, IMMUTABLE, Quoted, Report};
use crate::{
    AdmissionCheckStrategyRule, ClusterQueue, ClusterQueueSpec, Cohort, FairSharing, Quantity,
    ResourceGroup, ResourceQuota,
};

const MAX_FLAVORS: usize = 256;
const MAX_RESOURCES: usize = 256;
const MAX_PAIRS_PER_GROUP: usize = 512;

/// Checks a ClusterQueue that is created, or updated from `old`.
///
/// An update that leaves the spec alone always passes, so that a queue that was stored with a fault
/// can still be deleted.
pub fn cluster_queue(new: &ClusterQueue, old: Option<&ClusterQueue>) -> Vec<FieldError> {
    let (spec, old) = (&new.spec, old.map(|old| &old.spec));
    if old == Some(spec) {
        return Vec::new();
    }
    let mut report = Report::default();
    let owner = QuotaOwner::ClusterQueue;
    report.resource_groups(&spec.resource_groups, owner, spec.cohort_name.is_some());
    report.totals(&spec.resource_groups);
    report.weight(spec.fair_sharing.as_ref());
    report.check_flavors(spec, old);
    if let Some(selector) = &spec.namespace_selector {
        report.selector("spec.namespaceSelector", selector);
    }
    if old.is_some_and(|old| old.concurrent_admission_policy != spec.concurrent_admission_policy) {
        report.add("spec.concurrentAdmissionPolicy", IMMUTABLE);
    }
    report.0
}

/// Checks a Cohort that is created or updated. Finding a cycle takes the other Cohorts, and is left
/// to the caller.
pub fn cohort(new: &Cohort) -> Vec<FieldError> {
    let spec = &new.spec;
    let mut report = Report::default();
    report.resource_groups(&spec.resource_groups, QuotaOwner::Cohort, spec.parent_name.is_some());
    report.weight(spec.fair_sharing.as_ref());
    report.0
}

/// The kind whose quota is checked.
#[derive(Clone, Copy, PartialEq)]
enum QuotaOwner {
    ClusterQueue,
    Cohort,
}

impl Report {
    fn resource_groups(&mut self, groups: &[ResourceGroup], owner: QuotaOwner, has_parent: bool) {
        let (mut resources, mut flavors) = (HashSet::new(), HashSet::new());
        for (i, group) in groups.iter().enumerate() {
            let path = format!("spec.resourceGroups[{i}]");
            for (j, resource) in group.covered_resources.iter().enumerate() {
                let path = format!("{path}.coveredResources[{j}]");
                self.label_key(&path, resource);
                let message = format_args!("Duplicate value: {}", Quoted(resource));
                self.add_if(!resources.insert(resource), path, message);
            }
            for (j, flavor) in group.flavors.iter().enumerate() {
                let path = format!("{path}.flavors[{j}]");
                let message = format_args!("Duplicate value: {}", Quoted(&flavor.name));
                self.add_if(!flavors.insert(&flavor.name), format_args!("{path}.name"), message);
                for (k, quota) in flavor.resources.iter().enumerate() {
                    let path = format!("{path}.resources[{k}]");
                    if group.covered_resources.get(k) != Some(&quota.name) {
                        let rule = "must match the name in coveredResources";
                        self.invalid(format_args!("{path}.name"), &quota.name, rule);
                    }
                    self.quota(&path, quota, owner, has_parent);
                }
            }
        }
    }

    fn quota(&mut self, path: &str, quota: &ResourceQuota, owner: QuotaOwner, has_parent: bool) {
        let nominal = quota.nominal_quota;
        self.not_negative(format_args!("{path}.nominalQuota"), nominal);
        for (field, limit) in
            [("borrowingLimit", quota.borrowing_limit), ("lendingLimit", quota.lending_limit)]
        {
            let Some(limit) = limit else { continue };
            let path = format!("{path}.{field}");
            self.not_negative(&path, limit);
            let parent = if owner == QuotaOwner::Cohort { "parent" } else { "cohort" };
            self.add_if(!has_parent, path, format_args!("must be nil when {parent} is empty"));
        }
        // A cohort also lends what its members lend to it, so it may lend more than it has.
        if owner == QuotaOwner::ClusterQueue && quota.lending_limit > Some(nominal) {
            let message = format!("must be less than or equal to the nominalQuota, {nominal}");
            self.add(format_args!("{path}.lendingLimit"), message);
        }
    }

    pub(super) fn not_negative(&mut self, path: impl std::fmt::Display, quantity: Quantity) {
        let message = format_args!("{quantity} must be greater than or equal to 0");
        self.add_if(quantity.is_negative(), path, message);
    }

    fn totals(&mut self, groups: &[ResourceGroup]) {
        let mut at_most = |path: &str, limit: usize, what: &str, count: usize| {
            let message = format_args!("must have at most {limit} {what}, not {count}");
            self.add_if(count > limit, path, message);
        };
        let path = "spec.resourceGroups";
        let flavors = groups.iter().map(|g| g.flavors.len()).sum();
        at_most(path, MAX_FLAVORS, "flavors in total", flavors);
        let resources = groups.iter().map(|g| g.covered_resources.len()).sum();
        at_most(path, MAX_RESOURCES, "covered resources in total", resources);
        for (i, group) in groups.iter().enumerate() {
            let pairs = group.flavors.len() * group.covered_resources.len();
            let path = format!("{path}[{i}]");
            at_most(&path, MAX_PAIRS_PER_GROUP, "flavor-resource pairs", pairs);
        }
    }

    fn weight(&mut self, fair_sharing: Option<&FairSharing>) {
        let Some(&FairSharing { weight }) = fair_sharing else { return };
        let path = "spec.fairSharing.weight";
        self.not_negative(path, weight);
        self.add_if(weight == Quantity::SMALLEST, path, "must be 0 or greater than 1n");
    }

    fn check_flavors(&mut self, spec: &ClusterQueueSpec, old: Option<&ClusterQueueSpec>) {
        let flavors = flavor_names(spec);
        let already_stored = match old {
            Some(old) if flavor_names(old) == flavors => check_rules(old),
            _ => &[],
        };
        for (i, rule) in check_rules(spec).iter().enumerate() {
            if already_stored.contains(rule) {
                continue;
            }
            let path = format!("spec.admissionChecksStrategy.admissionChecks[{i}].onFlavors");
            for (j, flavor) in rule.on_flavors.iter().enumerate() {
                let message =
                    format_args!("{} is not a flavor of this ClusterQueue", Quoted(flavor));
                self.add_if(!flavors.contains(flavor), format_args!("{path}[{j}]"), message);
            }
        }
    }
}

fn flavor_names(spec: &ClusterQueueSpec) -> HashSet<&String> {
    let flavors = spec.resource_groups.iter().flat_map(|group| &group.flavors);
    flavors.map(|flavor| &flavor.name).collect()
}

fn check_rules(spec: &ClusterQueueSpec) -> &[AdmissionCheckStrategyRule] {
    let strategy = spec.admission_checks_strategy.as_ref();
    strategy.map_or(&[], |strategy| &strategy.admission_checks)
}
