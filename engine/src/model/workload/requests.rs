//! What one pod will request once Kubernetes has applied its defaults, and what it is charged for that.

use std::collections::HashMap;

use sluice_crds::config::TransformationStrategy;
use sluice_crds::{Quantity, ResourceList, config};

use super::devices::{ClaimCharge, ClaimProblem, Devices, PodDevices};
use super::limit_range::{LimitRanges, Rules};
use super::pod::Resources;
use super::{PodSetShape, PodShape};
use crate::model::{Amount, Name, Requests, Wait};

/// What the cluster adds to a pod's requests, and how the administrator has them transformed.
#[derive(Clone, Debug, Default)]
pub(crate) struct PodDefaults {
    /// By namespace.
    pub(crate) limit_ranges: HashMap<Name, LimitRanges>,
    /// By RuntimeClass.
    pub(crate) overheads: HashMap<Name, ResourceList>,
    pub(crate) resources: config::Resources,
    pub(crate) devices: Devices,
}

impl PodDefaults {
    /// What a pod is charged that is made in the namespace.
    pub(crate) fn requests(&self, namespace: &str, pod: &PodShape) -> Result<ResourceList, Wait> {
        let ranges = self.limit_ranges.get(namespace);
        let (list, problems) =
            self.charge((namespace, pod), self.untransformed(namespace, pod)?, ranges, &|_| None);
        let mut problems = problems.into_iter().filter(|(kind, _)| *kind > ClaimProblem::Shortage);
        problems.next().map_or(Ok(list), |(_, why)| Err(Wait::Devices(why)))
    }

    /// A real pod has had the defaults of its namespace applied already, so it is given none. `claims` gives the
    /// claim that was made for an entry of its `resourceClaims`. Where that is not known, its template counts.
    pub(crate) fn of_real_pod<'a>(
        &'a self,
        namespace: &str,
        pod: &PodShape,
        claims: &dyn Fn(&str) -> Option<&'a ClaimCharge>,
    ) -> Requests {
        let list = pod_requests(pod, None, None).unwrap_or_default();
        let (list, problems) = self.charge((namespace, pod), list, None, claims);
        Requests::with_problems(&list, &problems)
    }

    /// Logical resources are added last, so they are neither excluded nor transformed.
    fn charge<'a>(
        &'a self,
        place @ (_, pod): (&str, &PodShape),
        untransformed: ResourceList,
        ranges: Option<&LimitRanges>,
        claims: &dyn Fn(&str) -> Option<&'a ClaimCharge>,
    ) -> (ResourceList, Vec<(ClaimProblem, String)>) {
        let containers = || containers_requests(pod, ranges).unwrap_or_default();
        let PodDevices { amounts, replaced, problems } =
            self.devices.of_pod(place, containers, &self.resources, claims);
        let mut list = transform(untransformed, &self.resources, &replaced);
        add(&mut list, &amounts);
        (list, problems)
    }

    /// Whether the resource is a number of devices.
    pub(crate) fn counts_devices(&self, resource: &str) -> bool {
        self.resources
            .device_class_mappings
            .iter()
            .any(|it| it.name == resource && it.counters().next().is_none())
    }

    pub(crate) fn is_logical(&self, resource: &str) -> bool {
        self.resources.device_class_mappings.iter().any(|it| it.name == resource)
    }

    /// What each pod of the set takes on its node: its template's requests, and its share of what real pods add.
    pub(crate) fn node_requests(&self, namespace: &str, pod_set: &PodSetShape) -> Requests {
        // A LimitRange that was made later does not shrink the pods that run.
        let of_template = |pod| {
            self.untransformed(namespace, pod).or_else(|_| pod_requests(pod, None, None)).ok()
        };
        let mut list = pod_set.pod.as_ref().ok().and_then(of_template).unwrap_or_default();
        let is_generated = |name: &str| {
            self.resources.transformations.iter().any(|it| it.outputs.contains_key(name))
        };
        let count = Amount::from(pod_set.count.max(1));
        let added = pod_set.added.amounts().filter(|(name, _)| {
            !is_generated(name) && (!self.is_logical(name) || list.contains_key(&***name))
        });
        let shares = added.map(|(name, it)| {
            (name.to_string(), Quantity::from_amount(name, (it + count - 1) / count))
        });
        let shares = shares.collect();
        add(&mut list, &shares);
        Requests::from_list(1, &list)
    }

    fn untransformed(&self, namespace: &str, pod: &PodShape) -> Result<ResourceList, Wait> {
        let overhead = pod.runtime_class_name.as_deref().and_then(|it| self.overheads.get(it));
        pod_requests(pod, self.limit_ranges.get(namespace), overhead)
    }

    pub(crate) fn estimate(&self, namespace: &str, pod: &PodShape) -> Option<Requests> {
        let (list, ranges) =
            (self.untransformed(namespace, pod).ok()?, self.limit_ranges.get(namespace));
        let (list, problems) = self.charge((namespace, pod), list, ranges, &|_| None);
        Some(Requests::with_problems(&list, &problems))
    }
}

pub(crate) fn pod_requests(
    pod: &PodShape,
    ranges: Option<&LimitRanges>,
    class_overhead: Option<&ResourceList>,
) -> Result<ResourceList, Wait> {
    let mut total = containers_requests(pod, ranges)?;
    check(&pod.resources, "the pod")?;
    total.extend(pod_level_requests(pod));
    let overhead = class_overhead.filter(|_| pod.overhead.is_empty()).unwrap_or(&pod.overhead);
    check_not_negative(overhead, "overhead")?;
    add(&mut total, overhead);

    Rules::of(ranges, "Pod").check(&total, "the pod")?;
    Ok(total)
}

fn containers_requests(pod: &PodShape, ranges: Option<&LimitRanges>) -> Result<ResourceList, Wait> {
    let rules = Rules::of(ranges, "Container");
    let (mut running, mut peak) = (ResourceList::new(), ResourceList::new());
    for (index, container) in pod.init_containers.iter().enumerate() {
        let path = format!("initContainers[{index}]");
        let mut requests = container_requests(&container.resources, &rules, &path)?;
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        if is_sidecar {
            add(&mut running, &requests);
        } else {
            add(&mut requests, &running);
            merge(&mut peak, &requests, Ord::max);
        }
    }
    for (index, container) in pod.containers.iter().enumerate() {
        let path = format!("containers[{index}]");
        add(&mut running, &container_requests(&container.resources, &rules, &path)?);
    }
    merge(&mut running, &peak, Ord::max);
    Ok(running)
}

/// As in a real pod, a container's own limit comes before a LimitRange's default request.
fn container_requests(own: &Resources, rules: &Rules, path: &str) -> Result<ResourceList, Wait> {
    let Resources { requests, limits } = own;
    let layers = [&rules.default_limits, &rules.default_requests, limits, requests];
    let resources = Resources {
        requests: layers.into_iter().flat_map(ResourceList::clone).collect(),
        limits: [&rules.default_limits, limits].into_iter().flat_map(ResourceList::clone).collect(),
    };
    check(&resources, path)?;
    rules.check(&resources.requests, path)?;
    rules.check(&resources.limits, path)?;
    Ok(resources.requests)
}

/// A pod-level limit stands in for a missing request, unless containers ask for that CPU or memory.
fn pod_level_requests(pod: &PodShape) -> impl Iterator<Item = (String, Quantity)> {
    let is_huge_pages = |resource: &str| resource.starts_with("hugepages-");
    let containers_ask = |resource: &str| {
        let mut all = pod.containers.iter().chain(&pod.init_containers).map(|it| &it.resources);
        all.any(|own| own.requests.contains_key(resource) || own.limits.contains_key(resource))
    };
    let stands_in = move |name: &str| is_huge_pages(name) || !containers_ask(name);
    let is_pod_level = move |name: &str| matches!(name, "cpu" | "memory") || is_huge_pages(name);
    let limits = pod.resources.limits.iter().filter(move |(name, _)| stands_in(name));
    let all = limits.chain(&pod.resources.requests).filter(move |(name, _)| is_pod_level(name));
    all.map(|(name, amount)| (name.clone(), *amount))
}

fn check(resources: &Resources, path: &str) -> Result<(), Wait> {
    check_not_negative(&resources.requests, path)?;
    for (resource, request) in &resources.requests {
        if let Some(limit) = resources.limits.get(resource).filter(|limit| request > limit) {
            return Err(Wait::RequestAboveLimit(format!(
                "{path}: the {resource} request of {request} is above its limit of {limit}"
            )));
        }
    }
    Ok(())
}

fn check_not_negative(amounts: &ResourceList, path: &str) -> Result<(), Wait> {
    let negative = amounts.iter().find(|(_, amount)| amount.is_negative());
    let Some((name, amount)) = negative else { return Ok(()) };
    Err(Wait::Invalid(format!("{path}: {name} is negative ({amount})")))
}

pub(super) fn merge(
    total: &mut ResourceList,
    amounts: &ResourceList,
    combine: fn(Quantity, Quantity) -> Quantity,
) {
    for (resource, &amount) in amounts {
        let known = total.entry(resource.clone());
        known.and_modify(|known| *known = combine(*known, amount)).or_insert(amount);
    }
}

fn add(total: &mut ResourceList, amounts: &ResourceList) {
    merge(total, amounts, Quantity::saturating_add);
}

/// One pass: what a transformation yields is neither transformed again nor excluded. `replaced` is still an input, but is
/// not charged itself.
fn transform(
    mut requests: ResourceList,
    rules: &config::Resources,
    replaced: &ResourceList,
) -> ResourceList {
    let excluded = &rules.exclude_resource_prefixes;
    requests.retain(|name, _| !excluded.iter().any(|prefix| name.starts_with(prefix)));
    let (mut kept, mut generated) = (requests.clone(), ResourceList::new());
    for rule in &rules.transformations {
        let Some(&input) = requests.get(&rule.input) else { continue };
        let multiplier = rule.multiply_by.as_ref().and_then(|name| requests.get(name));
        let input = multiplier.map_or(input, |&multiplier| input.saturating_mul(multiplier));
        let outputs =
            rule.outputs.iter().map(|(name, &factor)| (name.clone(), input.saturating_mul(factor)));
        add(&mut generated, &outputs.collect());
        if rule.strategy == TransformationStrategy::Replace {
            kept.remove(&rule.input);
        }
    }
    for (name, amount) in replaced {
        let rest = kept.remove(name).map(|all| all.amount_of(name) - amount.amount_of(name));
        kept.extend(
            rest.filter(|it| *it > 0).map(|it| (name.clone(), Quantity::from_amount(name, it))),
        );
    }
    generated.values_mut().for_each(|amount| *amount = (*amount).max(Quantity::ZERO));
    add(&mut kept, &generated);
    kept
}
