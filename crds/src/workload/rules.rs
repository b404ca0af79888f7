//! The CEL rules that tie a Workload's spec to its status.
//!
//! Every status write evaluates them. Each therefore starts with the cheap test that nearly always
//! settles it, and searches the conditions only when that fails.

use schemars::Schema;

use crate::keys::{ADMITTED, QUOTA_RESERVED};
use crate::schema::cel::{present, rule, unchanged};

const FROZEN: &str = "field is immutable while workload quota reserved";

pub(super) fn across_spec_and_status(schema: &mut Schema) {
    let reserved = is_true("self", QUOTA_RESERVED);
    let was_reserved = was_reserved();

    let path = ".status.admission.podSetAssignments";
    let has_admission = present("self", ".status.admission");
    let (assignments, pod_sets) = (length(path), length(".spec.podSets"));
    let expression = format!("!({has_admission}) || {assignments} == {pod_sets} || !({reserved})");
    rule(path, &expression, "must have one assignment for each pod set")(schema);

    // The group decides the kind, and only a WorkloadPriorityClass may be swapped for another.
    let path = ".spec.priorityClassRef";
    let (new, old) = (present("self", path), present("oldSelf", path));
    let expression = format!(
        "({new} ? {old} && self{path}.kind == oldSelf{path}.kind && \
         (self{path}.kind != 'PriorityClass' || self{path}.name == oldSelf{path}.name) : \
         !({old})) || !({was_reserved})"
    );
    rule(path, &expression, FROZEN)(schema);

    let path = ".spec.queueName";
    let expression = format!("{} || !({was_reserved} && {reserved})", unchanged(path));
    rule(path, &expression, FROZEN)(schema);

    let path = ".spec.maximumExecutionTimeSeconds";
    let (admitted, was_admitted) = (is_true("self", ADMITTED), is_true("oldSelf", ADMITTED));
    let expression = format!("{} || !({was_admitted} && {admitted})", unchanged(path));
    rule(path, &expression, "field is immutable while the workload is admitted")(schema);
}

pub(crate) fn was_reserved() -> String {
    is_true("oldSelf", QUOTA_RESERVED)
}

fn is_true(root: &str, condition: &str) -> String {
    let test = format!("c.type == '{condition}' && c.status == 'True'");
    format!("{} && {root}.status.conditions.exists(c, {test})", present(root, ".status.conditions"))
}

fn length(path: &str) -> String {
    format!("({} ? size(self{path}) : 0)", present("self", path))
}
