//! What some pods request together.

use std::collections::BTreeMap;
use std::iter::Sum;

use sluice_crds::{Quantity, ResourceList};

use super::usage::MAX_AMOUNT;
use super::{Amount, ClaimProblem, Name, stored_amount};

/// Stands among the resources for those of a pod's device claims that no quota can cover.
pub(crate) const RESOURCE_CLAIMS: &str = "resourceClaims";
pub(crate) const PODS: &str = "pods";

/// The value of the annotation `sluice.dev/added-requests`, by pod set.
pub type AddedRequests = BTreeMap<String, ResourceList>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Requests {
    pub(crate) pods: i32,
    /// Sorted by resource, and each above zero.
    amounts: Vec<(Name, Amount)>,
}

impl Requests {
    /// What one pod is charged.
    pub(super) fn with_problems(list: &ResourceList, problems: &[(ClaimProblem, String)]) -> Self {
        let mut requests = Self::from_list(1, list);
        let unchargeable = problems.iter().filter(|(kind, _)| *kind == ClaimProblem::Unchargeable);
        requests.increase(&RESOURCE_CLAIMS.into(), unchargeable.count() as Amount);
        requests
    }

    pub(crate) fn from_list(pods: i32, list: &ResourceList) -> Self {
        let amounts =
            list.iter().map(|(name, it)| (name.as_str().into(), stored_amount(name, *it)));
        Self::collect(pods, amounts)
    }

    pub fn to_list(&self) -> ResourceList {
        let amounts = self.amounts();
        amounts.map(|(name, it)| (name.to_string(), Quantity::from_amount(name, it))).collect()
    }

    /// How many pods these are.
    pub fn pods(&self) -> i32 {
        self.pods
    }

    pub fn is_zero(&self) -> bool {
        self.amounts.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.pods = self.pods.saturating_add(other.pods);
        other.amounts().for_each(|(name, amount)| self.increase(name, amount));
    }

    /// What these request above `other`, resource by resource.
    #[must_use]
    pub fn beyond(&self, other: &Self) -> Self {
        Self::collect(0, self.amounts().map(|(name, ours)| (name.clone(), ours - other.get(name))))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.amounts().all(|(name, amount)| amount <= self.get(name))
    }

    /// What `count` pods request, at the average of these. It is rounded down.
    #[must_use]
    pub fn scaled_to(&self, count: i32) -> Self {
        let scale = |amount| amount * Amount::from(count) / Amount::from(self.pods.max(1));
        Self::collect(count, self.amounts().map(|(name, amount)| (name.clone(), scale(amount))))
    }

    pub(crate) fn get(&self, resource: &str) -> Amount {
        self.position(resource).map_or(0, |index| self.amounts[index].1)
    }

    pub(crate) fn amounts(&self) -> impl Iterator<Item = (&Name, Amount)> {
        self.amounts.iter().map(|(name, amount)| (name, *amount))
    }

    /// The amounts, and the pods themselves, of which a queue may have a quota too.
    pub(crate) fn with_pods(&self) -> impl Iterator<Item = (&str, Amount)> {
        let pods = (self.pods > 0).then_some((PODS, self.pods.into()));
        self.amounts().map(|(name, amount)| (&**name, amount)).chain(pods)
    }

    pub(crate) fn plus(&self, other: &Self) -> Self {
        [self, other].into_iter().sum()
    }

    fn collect(pods: i32, sorted: impl Iterator<Item = (Name, Amount)>) -> Self {
        let amounts = sorted.filter(|(_, amount)| *amount > 0);
        Self { pods, amounts: amounts.map(|(name, it)| (name, it.min(MAX_AMOUNT))).collect() }
    }

    fn increase(&mut self, resource: &Name, amount: Amount) {
        match self.position(resource) {
            Ok(index) => self.amounts[index].1 = MAX_AMOUNT.min(self.amounts[index].1 + amount),
            Err(index) if amount > 0 => self.amounts.insert(index, (resource.clone(), amount)),
            Err(_) => {}
        }
    }

    fn position(&self, resource: &str) -> Result<usize, usize> {
        self.amounts.binary_search_by(|(name, _)| (**name).cmp(resource))
    }
}

impl<'a> Sum<&'a Self> for Requests {
    fn sum<I: Iterator<Item = &'a Self>>(all: I) -> Self {
        let mut total = Self::default();
        all.for_each(|requests| total.add(requests));
        total
    }
}
