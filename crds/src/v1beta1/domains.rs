//! A topology assignment as v1beta1's list of domains, and as v1beta2's compact slices.

use serde::Deserialize;
use serde_json::json;

use super::Fields;
use crate::{AssignedDomain, TopologyAssignment, TopologyAssignmentSlice as Slice};

/// A few bytes of a slice can stand for billions of label values. Beyond this many, slices stay slices.
pub(super) const MAX_VALUES: usize = 100_000;

pub(super) fn into_slices(assignment: &mut Fields) {
    let domains = assignment.remove("domains").map(Vec::<AssignedDomain>::deserialize);
    let Some(Ok(domains)) = domains else { return };
    let levels = assignment.get("levels").and_then(|it| Vec::deserialize(it).ok());
    let slices = TopologyAssignment::new(levels.unwrap_or_default(), &domains).slices;
    assignment.insert("slices".into(), json!(slices));
}

pub(super) fn from_slices(assignment: &mut Fields) {
    let Some(Ok(slices)) = assignment.get("slices").map(Vec::<Slice>::deserialize) else {
        return;
    };
    let values = slices.iter().map(|it| it.size().saturating_mul(it.values_per_level.len().max(1)));
    if values.fold(0, usize::saturating_add) > MAX_VALUES {
        return;
    }
    let domains = slices.iter().flat_map(|it| (0..it.size()).map(|index| it.domain(index)));
    if let Some(domains) = domains.collect::<Option<Vec<_>>>() {
        assignment.remove("slices");
        assignment.insert("domains".into(), json!(domains));
    }
}
