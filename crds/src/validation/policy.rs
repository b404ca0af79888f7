//! Validation of QueuePolicies.

use std::collections::HashSet;

use super::{FieldError, Quoted, Report};
use crate::{Budget, Quantity, QueuePolicy, Span, SubmitterLimit};

/// Far above any real budget, also of memory in bytes.
const MAX_RESOURCE_HOURS: f64 = 1e18;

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
    let spec = &new.spec;
    spec.budget.iter().for_each(|budget| report.budget("spec.budget", budget));
    report.span("spec.backfill.protectAfter", spec.backfill.as_ref().map(|it| &it.protect_after));
    report.span("spec.minRuntime", spec.min_runtime.as_ref());
    report.span("spec.maxRuntime", spec.max_runtime.as_ref());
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

    fn span(&mut self, path: &str, span: Option<&Span>) {
        if let Some(Span(text)) = span.filter(|it| it.duration().is_none()) {
            self.invalid(
                path,
                text,
                "must be a duration from 1s to 8784h (a year), such as 90m or 72h",
            );
        }
    }

    fn budget(&mut self, path: &str, budget: &Budget) {
        let path = format!("{path}.resourceHours");
        self.add_if(budget.resource_hours.is_empty(), &path, "must name a resource");
        let is_allowed =
            |hours: Quantity| hours.to_f64() > 0.0 && hours.to_f64() <= MAX_RESOURCE_HOURS;
        for (resource, &hours) in &budget.resource_hours {
            if super::is_label_key(resource) {
                self.add_if(
                    !is_allowed(hours),
                    format_args!("{path}[{resource}]"),
                    "must be above 0, and at most 1E",
                );
            } else {
                self.label_key(&path, resource);
            }
        }
    }

    fn maxima(&mut self, path: &str, limit: &SubmitterLimit) {
        let is_unlimited = limit.max_resources.is_empty()
            && limit.max_workloads.is_none()
            && limit.max_priority.is_none()
            && limit.budget.is_none();
        self.add_if(
            is_unlimited,
            path,
            "must set maxResources or maxWorkloads, maxPriority or budget",
        );
        limit.budget.iter().for_each(|budget| self.budget(&format!("{path}.budget"), budget));
        for (resource, &quantity) in &limit.max_resources {
            if super::is_label_key(resource) {
                self.not_negative(format_args!("{path}.maxResources[{resource}]"), quantity);
            } else {
                self.label_key(format_args!("{path}.maxResources"), resource);
            }
        }
    }
}
