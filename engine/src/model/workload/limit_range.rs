//! The LimitRanges of one namespace.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::LimitRangeItem;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as RawQuantity;
use sluice_crds::ResourceList;

use super::requests::merge;
use crate::model::{Name, Wait};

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
            merge(&mut rules.default_limits, &parsed(&item.default), |first, _| first);
            merge(&mut rules.default_requests, &parsed(&item.default_request), |first, _| first);
            merge(&mut rules.min, &parsed(&item.min), Ord::max);
            merge(&mut rules.max, &parsed(&item.max), Ord::min);
        }
        rules
    }

    /// The error describes the first of `amounts` that is out of bounds.
    pub(super) fn check(&self, amounts: &ResourceList, path: &str) -> Result<(), Wait> {
        for (resource, amount) in amounts {
            let (side, bound) = match (self.min.get(resource), self.max.get(resource)) {
                (Some(min), _) if amount < min => ("below the minimum", min),
                (_, Some(max)) if amount > max => ("above the maximum", max),
                _ => continue,
            };
            let why = format!("{path}: {resource} of {amount} is {side} of {bound}");
            return Err(Wait::OutsideLimitRange(why));
        }
        Ok(())
    }
}

/// The API server has already checked the quantities of built-in kinds.
pub(crate) fn parsed(amounts: &Option<BTreeMap<String, RawQuantity>>) -> ResourceList {
    let amounts = amounts.iter().flatten();
    amounts.filter_map(|(name, raw)| Some((name.clone(), raw.0.parse().ok()?))).collect()
}
