//! Dense integer ids, which stand for names everywhere inside the engine.

use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use indexmap::IndexMap;
use indexmap::IndexSet;
use slab::Slab;
use sluice_crds::{Quantity, ResourceList};

use super::{Amount, FlavorResource, Name};

pub(crate) trait Id: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! ids {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(u32);

        impl Id for $name {
            fn from_index(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids!(
    ClassId,
    FlavorId,
    LeafId,
    LocalQueueId,
    NodeId,
    QuotaNodeId,
    QueueId,
    ResourceId,
    TreeId,
    WorkloadId
);

/// Values addressed by one kind of id, and by a key. The id of a removed value is used again.
#[derive(Clone, Debug)]
pub(crate) struct Table<K, I, T> {
    slots: Slab<T>,
    /// Unlike a `HashMap`, it grows without hashing its keys again, which would take a long turn.
    ids: IndexMap<K, I>,
}

impl<K: Eq + Hash, I: Id, T> Table<K, I, T> {
    /// The key must be new.
    pub(crate) fn insert(&mut self, key: K, value: T) -> I {
        *self.ids.entry(key).or_insert(I::from_index(self.slots.insert(value)))
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<T> {
        Some(self.slots.remove(self.ids.swap_remove(key)?.index()))
    }

    pub(crate) fn id<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<I>
    where
        K: std::borrow::Borrow<Q>,
    {
        self.ids.get(key).copied()
    }

    pub(crate) fn find(&self, key: &K) -> Option<&T> {
        self.get(self.id(key)?)
    }

    pub(crate) fn get(&self, id: I) -> Option<&T> {
        self.slots.get(id.index())
    }

    pub(crate) fn get_mut(&mut self, id: I) -> Option<&mut T> {
        self.slots.get_mut(id.index())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (I, &T)> {
        self.slots.iter().map(|(index, value)| (I::from_index(index), value))
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn ids_where(&self, test: impl Fn(&T) -> bool) -> Vec<I> {
        self.iter().filter(|(_, value)| test(value)).map(|(id, _)| id).collect()
    }
}

impl<K, I, T> Default for Table<K, I, T> {
    fn default() -> Self {
        Self { slots: Slab::new(), ids: IndexMap::new() }
    }
}

impl<K, I: Id, T> Index<I> for Table<K, I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.slots[id.index()]
    }
}

impl<K, I: Id, T> IndexMut<I> for Table<K, I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.slots[id.index()]
    }
}

/// What one layer keeps for the ids of another layer's [`Table`]. Every id starts with the default.
#[derive(Clone, Debug, Default)]
pub(crate) struct SideTable<I, T> {
    values: Vec<T>,
    default: T,
    id: PhantomData<I>,
}

impl<I: Id, T> Index<I> for SideTable<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        self.values.get(id.index()).unwrap_or(&self.default)
    }
}

impl<I: Id, T: Default> IndexMut<I> for SideTable<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        if id.index() >= self.values.len() {
            self.values.resize_with(id.index() + 1, T::default);
        }
        &mut self.values[id.index()]
    }
}

/// Gives each name an id that stays valid for good. It suits the few names of flavors and resources.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interner<I> {
    names: IndexSet<Name>,
    id: PhantomData<I>,
}

impl<I: Id> Interner<I> {
    pub(crate) fn intern(&mut self, name: &str) -> I {
        self.find(name).unwrap_or_else(|| I::from_index(self.names.insert_full(name.into()).0))
    }

    pub(crate) fn find(&self, name: &str) -> Option<I> {
        self.names.get_index_of(name).map(I::from_index)
    }

    pub(crate) fn name(&self, id: I) -> &Name {
        &self.names[id.index()]
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub(crate) flavors: Interner<FlavorId>,
    pub(crate) resources: Interner<ResourceId>,
}

impl Names {
    pub(crate) fn intern_pair(&mut self, flavor: &str, resource: &str) -> FlavorResource {
        let flavor = self.flavors.intern(flavor);
        FlavorResource { flavor, resource: self.resources.intern(resource) }
    }

    pub(crate) fn find_pair(&self, flavor: &str, resource: &str) -> Option<FlavorResource> {
        let flavor = self.flavors.find(flavor)?;
        Some(FlavorResource { flavor, resource: self.resources.find(resource)? })
    }

    pub(crate) fn quantity(&self, resource: ResourceId, amount: Amount) -> Quantity {
        Quantity::from_amount(self.resources.name(resource), amount)
    }

    pub(crate) fn list(&self, amounts: impl Iterator<Item = (ResourceId, Amount)>) -> ResourceList {
        let entry = |(id, amount)| (self.resources.name(id).to_string(), self.quantity(id, amount));
        amounts.map(entry).collect()
    }
}
