//! Keeps the pods of each slice in one domain, once ranks no longer say where each pod goes.

use std::collections::{BTreeMap, HashMap};

use sluice_engine::{Name, Places};

pub(super) struct SliceDomains<'a> {
    places: &'a Places,
    /// By the layer, and the index of the slice in it.
    known: HashMap<(usize, i64), &'a [Name]>,
}

impl<'a> SliceDomains<'a> {
    pub(super) fn new(places: &'a Places) -> Self {
        Self { places, known: HashMap::new() }
    }

    pub(super) fn record(&mut self, rank: i64, position: usize) {
        for (layer, &(depth, size)) in self.places.slices.iter().enumerate() {
            let domain = self.places.places[position].path.get(..depth);
            self.known.extend(domain.map(|it| ((layer, rank / i64::from(size)), it)));
        }
    }

    /// A free place beside the pods of the rank's slice, or else in the tightest domain that has room for all of them.
    pub(super) fn place_for(&self, rank: i64, free: &[i32]) -> Option<usize> {
        let Places { places, slices, .. } = self.places;
        slices.first()?;
        let count: i64 = places.iter().map(|it| i64::from(it.count)).sum();
        let mut open = Vec::from_iter((0..places.len()).filter(|&position| free[position] > 0));
        for (layer, &(depth, size)) in slices.iter().enumerate() {
            let (domain_of, size) =
                (|position: usize| places[position].path.get(..depth), i64::from(size));
            let mut room = BTreeMap::<_, i64>::new();
            open.iter()
                .for_each(|&it| *room.entry(domain_of(it)).or_default() += i64::from(free[it]));
            let pods = size.min(count - rank / size * size);
            let tightest =
                room.iter().filter(|(_, room)| **room >= pods).min_by_key(|(_, room)| **room);
            let known = self
                .known
                .get(&(layer, rank / size))
                .copied()
                .filter(|it| room.contains_key(&Some(*it)));
            if let Some(domain) = known.or(tightest.and_then(|(domain, _)| *domain)) {
                open.retain(|&position| domain_of(position) == Some(domain));
            }
        }
        open.first().copied()
    }
}
