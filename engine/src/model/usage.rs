//! Amounts of resources, by flavor.

use sluice_crds::Quantity;

use super::{FlavorId, ResourceId};

/// Milli-units for `cpu`, whole units for the rest.
///
/// Every amount that enters the engine is at most [`MAX_AMOUNT`], so sums cannot overflow, and
/// taking a charge back is exact.
pub(crate) type Amount = i128;

pub(crate) const MAX_AMOUNT: Amount = i64::MAX as Amount;

/// Reads a quota or a charge that is already stored, and so may be negative or huge.
pub(crate) fn stored_amount(resource: &str, quantity: Quantity) -> Amount {
    quantity.amount_of(resource).clamp(0, MAX_AMOUNT)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FlavorResource {
    pub(crate) flavor: FlavorId,
    pub(crate) resource: ResourceId,
}

/// An amount for each of a few pairs, sorted by pair.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage(Vec<(FlavorResource, Amount)>);

impl Usage {
    pub(crate) fn add(&mut self, pair: FlavorResource, amount: Amount) {
        match self.position(pair) {
            Ok(index) => self.0[index].1 += amount,
            Err(index) => {
                self.0.reserve_exact(1);
                self.0.insert(index, (pair, amount));
            }
        }
    }

    pub(crate) fn get(&self, pair: FlavorResource) -> Amount {
        self.position(pair).map_or(0, |index| self.0[index].1)
    }

    pub(crate) fn has(&self, pair: FlavorResource) -> bool {
        self.position(pair).is_ok()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (FlavorResource, Amount)> + Clone + '_ {
        self.0.iter().copied()
    }

    /// Whether this has at least as much as `other` of every pair.
    pub(crate) fn covers(&self, other: &Usage) -> bool {
        other.iter().all(|(pair, amount)| amount <= self.get(pair))
    }

    /// What this has above `other`, pair by pair.
    pub(crate) fn beyond(&self, other: &Usage) -> Usage {
        let differences = self.iter().map(|(pair, amount)| (pair, amount - other.get(pair)));
        differences.filter(|(_, amount)| *amount > 0).collect()
    }

    fn position(&self, pair: FlavorResource) -> Result<usize, usize> {
        self.0.binary_search_by_key(&pair, |entry| entry.0)
    }
}

impl FromIterator<(FlavorResource, Amount)> for Usage {
    fn from_iter<T: IntoIterator<Item = (FlavorResource, Amount)>>(amounts: T) -> Self {
        let mut usage = Self::default();
        for (pair, amount) in amounts {
            usage.add(pair, amount);
        }
        usage
    }
}
