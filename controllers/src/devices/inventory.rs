//! The cluster's DeviceClasses and devices, and which devices each chain of selectors finds.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use sluice_crds::Quantity;
use sluice_crds::config::{Configuration, DeviceClassMapping};
use sluice_engine::{ExtendedResources, Name};

use super::objects::{Class, Slice, SliceSpec};
use super::selector::Evaluation;
use crate::model::expression::Expression;

/// With a class's name after it, the scheduler takes this for an extended resource of that class.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Default)]
pub(crate) struct Inventory {
    pub(super) classes: BTreeMap<Name, Class>,
    slices: BTreeMap<Name, SliceSpec>,
    /// Kept so that a change of one slice costs an evaluation of that slice alone.
    searches: HashMap<Query, Search>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub(super) selectors: Vec<Name>,
    /// A driver, and one of its counters. Only that driver's whole and current pools are then searched.
    pub(super) counter: Option<(String, String)>,
}

struct Search {
    selectors: Vec<Expression>,
    by_slice: HashMap<Name, Result<Vec<Found>, String>>,
    is_used: bool,
}

#[derive(Clone)]
pub(super) struct Found {
    /// The device's slice, and its position there.
    pub(super) id: (Name, usize),
    pub(super) consumed: Option<Quantity>,
}

impl Inventory {
    pub(crate) fn set_class(&mut self, name: Name, class: Option<Class>) {
        match class {
            Some(class) => self.classes.insert(name, class),
            None => self.classes.remove(&name),
        };
    }

    pub(crate) fn set_slice(&mut self, name: Name, slice: Option<Slice>) {
        self.searches.values_mut().for_each(|it| _ = it.by_slice.remove(&name));
        match slice {
            Some(slice) => self.slices.insert(name, slice.spec),
            None => self.slices.remove(&name),
        };
    }

    /// Drops the searches that nothing has asked for since the last call.
    pub(crate) fn forget_unused(&mut self) {
        self.searches.retain(|_, it| std::mem::take(&mut it.is_used));
    }

    pub(crate) fn extended_resources(&self, config: &Configuration) -> ExtendedResources {
        let mappings = &config.resources.device_class_mappings;
        if !config.features().charges_extended_resources_as_devices {
            return ExtendedResources::new();
        }
        // Of several classes the scheduler takes the newest, and then the first by name. The last entry wins here.
        let mut classes = Vec::from_iter(&self.classes);
        classes.sort_by_key(|(name, it)| (&it.metadata.creation_timestamp, Reverse(*name)));
        let declared = classes
            .into_iter()
            .filter_map(|(class, it)| Some((it.spec.extended_resource_name.clone()?, &**class)));
        let implicit = mappings
            .iter()
            .flat_map(|it| &it.device_class_names)
            .map(|class| (format!("{IMPLICIT_PREFIX}{class}"), &**class));
        let charge = |(name, class): (String, &str)| {
            let mapping = mappings_of(mappings, class).next()?;
            let charge = match mapping.counters().next() {
                Some(_) => Err(format!(
                    "{name} resolves to DeviceClass {class} with counters configured; use a ResourceClaimTemplate"
                )),
                None => Ok(mapping.name.clone()),
            };
            Some((name, charge))
        };
        BTreeMap::from_iter(declared.chain(implicit)).into_iter().filter_map(charge).collect()
    }

    /// Whether the scheduler could take one of these devices.
    pub(super) fn is_any_current(&self, found: &[Found]) -> bool {
        let slices = BTreeSet::from_iter(found.iter().map(|it| &it.id.0));
        let drivers =
            BTreeSet::from_iter(slices.iter().filter_map(|it| Some(&self.slices.get(*it)?.driver)));
        drivers
            .into_iter()
            .flat_map(|it| current_slices(&self.slices, it))
            .any(|(name, _)| slices.contains(name))
    }

    /// Stops once it has `enough` devices. The error says why a selector failed.
    pub(super) fn find(&mut self, query: &Query, enough: usize) -> Result<Vec<Found>, String> {
        let Search { selectors, by_slice, is_used } =
            self.searches.entry(query.clone()).or_insert_with(|| Search {
                selectors: query
                    .selectors
                    .iter()
                    .map(|it| Expression::device_selector(it))
                    .collect(),
                by_slice: HashMap::new(),
                is_used: false,
            });
        *is_used = true;
        let compiled: Result<Vec<_>, _> = selectors.iter().map(Expression::compiled).collect();
        let compiled =
            compiled.map_err(|why| format!("CEL compilation failed: a selector {why}"))?;
        let bytes = query.selectors.iter().map(|it| it.len()).sum();
        let (mut evaluation, mut all) = (None, Vec::new());
        let slices = match &query.counter {
            Some((driver, _)) => current_slices(&self.slices, driver),
            None => self.slices.iter().collect(),
        };
        for (name, slice) in slices {
            let found = by_slice.entry(name.clone()).or_insert_with(|| {
                let evaluation = evaluation.get_or_insert_with(Evaluation::new);
                let mut found = Vec::new();
                for (position, device) in slice.devices().unwrap_or_default().iter().enumerate() {
                    if evaluation.passes(&compiled, bytes, &slice.driver, device)? {
                        let consumed = query
                            .counter
                            .as_ref()
                            .and_then(|(_, counter)| device.consumed(counter));
                        found.push(Found { id: (name.clone(), position), consumed });
                    }
                }
                Ok(found)
            });
            all.extend_from_slice(
                found.as_ref().map_err(|why| {
                    format!("CEL evaluation error in ResourceSlice {name}: {why}")
                })?,
            );
            if all.len() >= enough {
                break;
            }
        }
        Ok(all)
    }
}

pub(super) fn mappings_of<'a>(
    all: &'a [DeviceClassMapping],
    class: &'a str,
) -> impl Iterator<Item = &'a DeviceClassMapping> {
    all.iter().filter(move |it| it.device_class_names.iter().any(|name| name == class))
}

/// Each pool's newest generation, if all of its slices are there.
fn current_slices<'a>(
    all: &'a BTreeMap<Name, SliceSpec>,
    driver: &str,
) -> Vec<(&'a Name, &'a SliceSpec)> {
    let mut pools: BTreeMap<&str, Vec<(&Name, &SliceSpec)>> = BTreeMap::new();
    for (name, slice) in all.iter().filter(|(_, it)| it.driver == driver) {
        pools.entry(&slice.pool.name).or_default().push((name, slice));
    }
    let current = |mut pool: Vec<(&'a Name, &'a SliceSpec)>| {
        let newest = pool.iter().map(|(_, it)| it.pool.generation).max();
        pool.retain(|(_, it)| Some(it.pool.generation) == newest);
        pool.iter().all(|(_, it)| it.pool.resource_slice_count == pool.len()).then_some(pool)
    };
    pools.into_values().filter_map(current).flatten().collect()
}
