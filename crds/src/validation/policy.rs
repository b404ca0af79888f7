//! Validation of QueuePolicies.

use std::collections::HashSet;

use super::{FieldError, Quoted, Report};
use crate::{QueuePolicy, SubmitterLimit};

/// Checks a QueuePolicy that is created or updated.
pub fn queue_policy(new: &QueuePolicy) -> Vec<FieldError> {
    let mut report = Report::default();
    let (mut users, mut groups) = (HashSet::new(), HashSet::new());
    for (i, limit) in new.spec.limits.iter().enumerate() {
        let path = format!("spec.limits[{i}]");
        match (limit.users.is_empty(), limit.groups.is_empty()) {
            (true, true) => report.add(&path, "must name users or groups"),
            (false, false) => report.add(&path, "must name users or groups, not both"),
            _ => {}
        }
        report.subjects(&format!("{path}.users"), &limit.users, &mut users);
        report.subjects(&format!("{path}.groups"), &limit.groups, &mut groups);
        if let Some(j) = limit.groups.iter().position(|group| group == SubmitterLimit::EVERYONE) {
            let message = "\"*\" is for users only: the group of everyone is system:authenticated";
            report.add(format_args!("{path}.groups[{j}]"), message);
        }
        report.maxima(&path, limit);
    }
    if let Some(step) = &new.spec.prepare {
        report.0.extend(super::prepare_step(step, "spec.prepare"));
    }
    report.0
}

impl Report {
    fn subjects<'a>(&mut self, path: &str, names: &'a [String], seen: &mut HashSet<&'a str>) {
        for (i, name) in names.iter().enumerate() {
            let path = format!("{path}[{i}]");
            if name.trim().is_empty() {
                self.add(path, "must not be empty");
            } else if name != SubmitterLimit::EVERYONE && name.contains('*') {
                self.invalid(path, name, "must be a whole name, not a pattern");
            } else if !seen.insert(name) {
                self.add(path, format!("Duplicate value: {}", Quoted(name)));
            }
        }
    }

    fn maxima(&mut self, path: &str, limit: &SubmitterLimit) {
        let is_unlimited = limit.max_resources.is_empty() && limit.max_workloads.is_none();
        self.add_if(is_unlimited, path, "must set maxResources or maxWorkloads");
        for (resource, &quantity) in &limit.max_resources {
            if super::is_label_key(resource) {
                self.not_negative(format_args!("{path}.maxResources[{resource}]"), quantity);
            } else {
                self.label_key(format_args!("{path}.maxResources"), resource);
            }
        }
    }
}
