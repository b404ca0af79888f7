use std::collections::HashSet;

use super::{FieldError, Report, is_subdomain};

/// Checks the value of the annotation [`ADMISSION_GATED_BY`](crate::keys::ADMISSION_GATED_BY),
/// reporting at `path`. `old` is `None` on create, and `Some(None)` if the annotation was absent.
pub fn admission_gates(
    path: &str,
    new: Option<&str>,
    old: Option<Option<&str>>,
) -> Vec<FieldError> {
    if old == Some(new) {
        return Vec::new();
    }
    let existing: Option<HashSet<_>> = old.map(|old| gates(old).collect());
    let mut seen = HashSet::new();
    let mut report = Report::default();
    for gate in gates(new) {
        let fault = if gate.is_empty() {
            "is an empty gate name"
        } else if gate.len() > 63 {
            "must be at most 63 characters"
        } else if !is_domain_prefixed_path(gate) {
            "must be a domain-prefixed path, such as example.com/my-gate"
        } else if !seen.insert(gate) {
            "is a duplicate gate name"
        } else if existing.as_ref().is_some_and(|old| !old.contains(gate)) {
            "cannot be added: after creation, gates can only be removed"
        } else {
            continue;
        };
        // One fault is enough, and a value of nothing but commas would give thousands.
        report.invalid(path, gate, fault);
        break;
    }
    report.0
}

fn gates(value: Option<&str>) -> impl Iterator<Item = &str> {
    let value = value.filter(|value| !value.is_empty());
    value.into_iter().flat_map(|v| v.split(',')).map(str::trim)
}

fn is_domain_prefixed_path(text: &str) -> bool {
    let is_path_char = |c: char| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+;=:".contains(c);
    text.split_once('/').is_some_and(|(domain, path)| {
        is_subdomain(domain) && !path.is_empty() && path.chars().all(is_path_char)
    })
}
