//! What one claim costs, and whether the cluster has its devices.

use std::collections::HashSet;

use sluice_crds::Quantity;
use sluice_crds::config::{CounterSource, DeviceClassMapping};
use sluice_engine::ClaimProblem::{self, Shortage, Unchargeable, Unsatisfiable};
use sluice_engine::{ClaimCharge, Name};

use super::inventory::{Inventory, Query, mappings_of};
use super::objects::{ClaimSpec, ExactRequest, Selector};

type Problem = (ClaimProblem, String);

impl Inventory {
    /// For a claim that has yet to be made. A device serves one of its requests at most.
    pub(crate) fn price_template(
        &mut self,
        spec: &ClaimSpec,
        mappings: &[DeviceClassMapping],
    ) -> ClaimCharge {
        let mut charge = self.price(spec, mappings, ExactRequest::count);
        if charge.problem.is_none() {
            let mut taken = HashSet::new();
            let mut requests = spec
                .devices
                .requests
                .iter()
                .flat_map(|it| &it.exactly)
                .filter(|it| !it.selectors.is_empty());
            charge.problem = requests.find_map(|it| self.take_devices(it, &mut taken).err());
        }
        charge
    }

    /// For a claim that a pod has. If that cannot be priced, it is free only while it cannot be given a device either.
    pub(crate) fn price_claim(
        &mut self,
        spec: &ClaimSpec,
        mappings: &[DeviceClassMapping],
    ) -> ClaimCharge {
        let mut charge = self.price(spec, mappings, |_| 1);
        let mut requests = spec.devices.requests.iter().flat_map(|it| &it.exactly);
        let mut escapes = |request: &ExactRequest| {
            self.add(request, mappings, 1, &mut ClaimCharge::default()).is_err()
                && self.may_be_served(request)
        };
        if let Some((kind, _)) = charge.problem.as_mut().filter(|_| requests.any(&mut escapes)) {
            *kind = Unchargeable;
        }
        charge
    }

    fn may_be_served(&mut self, request: &ExactRequest) -> bool {
        let Ok(of_class) = self.class_selectors(request) else { return false };
        let query =
            Query { selectors: [of_class, texts(&request.selectors)].concat(), counter: None };
        self.find(&query, usize::MAX).ok().is_none_or(|found| self.is_any_current(&found))
    }

    /// `fewest` gives the number of devices that must match for a counter to be read.
    fn price(
        &mut self,
        spec: &ClaimSpec,
        mappings: &[DeviceClassMapping],
        fewest: fn(&ExactRequest) -> usize,
    ) -> ClaimCharge {
        let mut charge = ClaimCharge::default();
        for request in &spec.devices.requests {
            let outcome = match &request.exactly {
                Some(request) => self.add(request, mappings, fewest(request), &mut charge),
                None => Err((
                    Unchargeable,
                    "FirstAvailable device selection is not supported".to_owned(),
                )),
            };
            charge.problem = charge.problem.max(outcome.err());
        }
        charge
    }

    fn add(
        &mut self,
        request: &ExactRequest,
        mappings: &[DeviceClassMapping],
        fewest: usize,
        charge: &mut ClaimCharge,
    ) -> Result<(), Problem> {
        let class = &request.device_class_name;
        let refusal = match request.allocation_mode.as_deref() {
            Some(mode) if mode != "ExactCount" => {
                Some(format!("AllocationMode '{mode}' is not supported"))
            }
            _ if request.admin_access == Some(true) => {
                Some("AdminAccess is not supported".to_owned())
            }
            _ if mappings_of(mappings, class).next().is_none() => {
                Some(format!("DeviceClass {class} is not mapped in DRA configuration"))
            }
            _ => None,
        };
        refusal.map_or(Ok(()), |why| Err((Unchargeable, why)))?;
        for mapping in mappings_of(mappings, class) {
            let mut each = if mapping.counters().next().is_some() {
                Quantity::ZERO
            } else {
                Quantity::from_units(1)
            };
            for source in mapping.counters() {
                each = each.saturating_add(self.most_consumed(request, source, fewest)?);
            }
            let total = charge.amounts.entry(mapping.name.clone()).or_default();
            *total = total
                .saturating_add(each.saturating_mul(Quantity::from_units(request.count() as i128)));
        }
        Ok(())
    }

    /// The scheduler may pick any device that matches, so the largest counts.
    fn most_consumed(
        &mut self,
        request: &ExactRequest,
        source: &CounterSource,
        fewest: usize,
    ) -> Result<Quantity, Problem> {
        let CounterSource { name, driver, .. } = source;
        let selectors = [
            vec![source.selector().into()],
            self.class_selectors(request)?,
            texts(&request.selectors),
        ]
        .concat();
        let found = self
            .find(&Query { selectors, counter: Some((driver.clone(), name.clone())) }, usize::MAX)
            .map_err(|why| (Unsatisfiable, why))?;
        let why = match found.iter().filter_map(|it| it.consumed).max() {
            _ if found.len() < fewest => format!(
                "insufficient matching devices for counter driver {driver}: {}",
                request.shortfall(found.len())
            ),
            Some(most) => return Ok(most),
            None => format!("matched devices have no consumesCounters entry for counter {name:?}"),
        };
        Err((Unsatisfiable, why))
    }

    fn take_devices(
        &mut self,
        request: &ExactRequest,
        taken: &mut HashSet<(Name, usize)>,
    ) -> Result<(), Problem> {
        let class = &request.device_class_name;
        let failure =
            |why| (Unsatisfiable, format!("CEL evaluation failed for DeviceClass {class}: {why}"));
        let of_class = Query { selectors: self.class_selectors(request)?, counter: None };
        let query = Query {
            selectors: [of_class.selectors.clone(), texts(&request.selectors)].concat(),
            counter: None,
        };
        let found =
            self.find(&query, request.count().saturating_add(taken.len())).map_err(failure)?;
        let free = found
            .into_iter()
            .filter(|it| taken.insert(it.id.clone()))
            .take(request.count())
            .count();
        // A node that has yet to be made publishes no slice, so a class with no device at all proves nothing.
        if free == request.count() || self.find(&of_class, 1).map_err(failure)?.is_empty() {
            return Ok(());
        }
        Err((
            Shortage,
            format!(
                "insufficient matching devices for CEL selector in DeviceClass {class}: {}",
                request.shortfall(free)
            ),
        ))
    }

    fn class_selectors(&self, request: &ExactRequest) -> Result<Vec<Name>, Problem> {
        let name = &*request.device_class_name;
        let class = self.classes.get(name).ok_or_else(|| {
            (Unsatisfiable, format!("failed to get DeviceClass {name} (it does not exist)"))
        })?;
        Ok(texts(&class.spec.selectors))
    }
}

impl ExactRequest {
    fn count(&self) -> usize {
        self.count.unwrap_or(1).max(1).try_into().unwrap_or(usize::MAX)
    }

    fn shortfall(&self, found: usize) -> String {
        format!("{found} device(s) match in the cluster but {} requested", self.count())
    }
}

fn texts(selectors: &[Selector]) -> Vec<Name> {
    selectors.iter().map(|it| it.cel.expression.clone()).collect()
}
