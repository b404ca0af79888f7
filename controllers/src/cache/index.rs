//! From something that owners name, to those owners.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::OwnerKey;

#[derive(Debug)]
pub(super) struct OwnerIndex<K>(BTreeMap<K, BTreeSet<OwnerKey>>);

impl<K> Default for OwnerIndex<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> OwnerIndex<K> {
    pub(super) fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a OwnerKey> + use<'a, K> {
        self.0.get(key).into_iter().flatten()
    }

    pub(super) fn contains(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    /// Takes in that the owner names `new` in place of `old`.
    pub(super) fn update(&mut self, owner: &OwnerKey, old: Option<K>, new: Option<K>) {
        if let Some(old) = old
            && self.0.get_mut(&old).is_some_and(|owners| owners.remove(owner) && owners.is_empty())
        {
            self.0.remove(&old);
        }
        if let Some(new) = new {
            self.0.entry(new).or_default().insert(owner.clone());
        }
    }
}
