use std::collections::HashSet;

use super::{FieldError, Report};
use crate::ResourceFlavor;

/// Checks a ResourceFlavor that is created or updated.
pub fn resource_flavor(new: &ResourceFlavor) -> Vec<FieldError> {
    let mut report = Report::default();
    report.labels("spec.nodeLabels", &new.spec.node_labels);
    let mut seen = HashSet::new();
    for (i, taint) in new.spec.node_taints.iter().enumerate() {
        let path = format!("spec.nodeTaints[{i}]");
        report.label_key(format_args!("{path}.key"), &taint.key);
        if let Some(value) = &taint.value {
            report.label_value(format_args!("{path}.value"), value);
        }
        let is_repeated = !seen.insert((&taint.key, &taint.effect));
        report.add_if(is_repeated, path, "taints must be unique by key and effect");
    }
    report.tolerations("spec.tolerations", &new.spec.tolerations);
    report.0
}
