//! The LimitRanges of one namespace.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::LimitRangeItem;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as RawQuantity;
use sluice_crds::{Quantity, ResourceList};

use crate::model::Name;

/// By name. No list is empty.
pub(crate) type LimitRanges = BTreeMap<Name, Vec<LimitRangeItem>>;

/// The rules of every LimitRange for one type, `Container` or `Pod`.
#[derive(Debug, Default)]
pub(super) struct Rules {
    pub(super) default_limits: ResourceList,
    pub(super) default_requests: ResourceList,
    min: ResourceList,
    max: ResourceList,
}

impl Rules {
    /// The first default by name wins, and so does the tightest bound.
    pub(super) fn of(ranges: Option<&LimitRanges>, kind: &str) -> Self {
        let mut rules = Self::default();
        let items = ranges.into_iter().flat_map(BTreeMap::values).flatten();
        for item in items.filter(|item| item.type_ == kind) {
            merge(&mut rules.default_limits, &item.default, |first, _| first);
            merge(&mut rules.default_requests, &item.default_request, |first, _| first);
            merge(&mut rules.min, &item.min, Ord::max);
            merge(&mut rules.max, &item.max, Ord::min);
        }
        rules
    }

    /// Describes the first of `amounts` that is out of bounds.
    pub(super) fn breach(&self, amounts: &ResourceList) -> Option<String> {
        amounts.iter().find_map(|(resource, amount)| {
            let low = self.min.get(resource).filter(|min| amount < min);
            let high = self.max.get(resource).filter(|max| amount > max);
            let low = low.map(|min| ("below the minimum", min));
            low.or(high.map(|max| ("above the maximum", max)))
                .map(|(side, bound)| format!("{resource} of {amount} is {side} of {bound}"))
        })
    }
}

fn merge(
    into: &mut ResourceList,
    from: &Option<BTreeMap<String, RawQuantity>>,
    choose: fn(Quantity, Quantity) -> Quantity,
) {
    for (resource, amount) in parsed(from.iter().flatten()) {
        into.entry(resource).and_modify(|known| *known = choose(*known, amount)).or_insert(amount);
    }
}

/// The API server has already checked the quantities of built-in kinds.
pub(crate) fn parsed<'a>(
    amounts: impl IntoIterator<Item = (&'a String, &'a RawQuantity)>,
) -> ResourceList {
    amounts
        .into_iter()
        .filter_map(|(name, raw)| Some((name.clone(), raw.0.parse().ok()?)))
        .collect()
}
