//! What no amount of waiting can change. It only reads, so it can also judge work that is not stored yet.

use std::time::Duration;

use kube::core::SelectorExt;
use sluice_crds::{Quantity, Submitter};

use crate::catalog::{QueueConfig, TopologyUse, flavor_mismatch};
use crate::model::{
    Amount, Cause, ExceededLimit, FlavorId, FlavorResource, Identity, Measure, Misfit, ObjectKey,
    Obstacle, PodSetShape, PodShape, QueueId, Wait, format_duration,
};
use crate::queueing::{Entry, Queueing};

/// Work that is not stored yet.
pub struct NewWork {
    pub local_queue: ObjectKey,
    pub submitter: Option<Submitter>,
    pub time_limit: Option<Duration>,
    pub pod_sets: Vec<PodSetShape>,
}

/// The least that one pod set can be admitted with.
struct Least<'a> {
    pod: &'a PodShape,
    amounts: Vec<(String, Amount)>,
}

struct Limits<'a> {
    queueing: &'a Queueing,
    queue: QueueId,
    config: &'a QueueConfig,
}

/// Why the Workload waits, if only an edit of it or of the setup can end that.
pub(crate) fn lasting_obstacle(queueing: &Queueing, entry: &Entry) -> Option<String> {
    let (view, record) = (queueing.view(), &entry.record);
    let is_whatever_the_count = |it: &Cause| match &it.obstacle {
        Obstacle::Nodes(_, Misfit::NoRoom(it)) => it.oversized.is_some(),
        other => matches!(other, Obstacle::Mismatch(..) | Obstacle::Nodes(_, Misfit::Request(_))),
    };
    let wait = view.wait(entry).filter(|_| record.replaces.is_none())?;
    let lasts = match &wait {
        Wait::NoQueueName
        | Wait::NoLocalQueue(_)
        | Wait::NoClusterQueue(_)
        | Wait::NamespaceNotSelected
        | Wait::Invalid(_)
        | Wait::Unsupported(_)
        | Wait::RequestAboveLimit(_)
        | Wait::OutsideLimitRange(_)
        | Wait::AbovePolicy(_) => true,
        Wait::Limited(it) => it.can_never_fit(),
        Wait::OverBudget(it) => it.can_never_fit(),
        Wait::Unassignable(causes)
            if !causes.is_empty() && causes.iter().all(is_whatever_the_count) =>
        {
            true
        }
        Wait::Unassignable(causes)
            if causes.iter().any(|it| !matches!(it.obstacle, Obstacle::Short { .. })) =>
        {
            let queue = view.catalog.queue_of(entry.local_queue)?;
            return never_fits(queueing, queue, &record.key.namespace, record.pod_sets());
        }
        _ => false,
    };
    lasts.then(|| wait.message(&view.catalog.names))
}

/// Why work that is sent to the LocalQueue would wait for ever. `None` too if that leads to no ClusterQueue.
pub(crate) fn foresee(queueing: &Queueing, work: &NewWork) -> Option<String> {
    let NewWork { local_queue, pod_sets, .. } = work;
    let (catalog, namespace) = (queueing.view().catalog, &local_queue.namespace);
    let id = catalog.queue_of(catalog.local_queues.id(local_queue)?)?;
    let (queue, labels) = (&catalog.queues[id], catalog.namespace_labels.get(namespace));
    let selector = queue.config.as_ref()?.namespaces.as_ref();
    if labels.is_some_and(|labels| !selector.is_some_and(|it| it.matches(labels))) {
        let name = &queue.name;
        return Some(format!(
            "The namespaceSelector of ClusterQueue {name} leaves out {namespace}"
        ));
    }
    let limits = Limits { queueing, queue: id, config: queue.config.as_ref()? };
    never_fits(queueing, id, namespace, pod_sets)
        .or_else(|| limits.against_policy(work))
        .or_else(|| limits.against_nodes(work))
}

/// Finds no fault with whatever might fit. It goes by quota alone, with nothing else running.
fn never_fits(
    queueing: &Queueing,
    queue: QueueId,
    namespace: &str,
    pod_sets: &[PodSetShape],
) -> Option<String> {
    let catalog = queueing.view().catalog;
    let limits = Limits { queueing, queue, config: catalog.queues[queue].config.as_ref()? };
    queueing.capacity().position(queue)?;
    let all = Vec::from_iter(pod_sets.iter().filter_map(|it| limits.least(namespace, it)));
    let why = all.iter().find_map(|it| limits.against(it)).or_else(|| limits.against_sum(&all))?;
    Some(format!("It can never fit in ClusterQueue {}: {why}", catalog.queues[queue].name))
}

impl Limits<'_> {
    fn least<'a>(&self, namespace: &str, pod_set: &'a PodSetShape) -> Option<Least<'a>> {
        let (catalog, pod) = (self.queueing.view().catalog, pod_set.pod.as_ref().ok()?);
        let fewest = pod_set.min_count.filter(|_| catalog.settings.features.admits_partially);
        let count = Amount::from(fewest.unwrap_or(i32::MAX).min(pod_set.live_count()));
        let requests = catalog.pod_defaults.requests(namespace, pod).ok()?;
        let each = requests.into_iter().map(|(name, it)| (it.amount_of(&name), name));
        let pods = self.covers("pods").then(|| (1, "pods".to_owned()));
        let amounts = each.chain(pods).map(|(each, name)| (name, each.saturating_mul(count)));
        let counts = |(name, amount): &(String, Amount)| {
            *amount > 0 && (self.covers(name) || !catalog.settings.ignores_uncovered)
        };
        Some(Least { pod, amounts: amounts.filter(counts).collect() })
    }

    fn covers(&self, resource: &str) -> bool {
        let names = &self.queueing.view().catalog.names;
        names.resources.find(resource).is_some_and(|id| self.config.covers(id))
    }

    fn flavors_of(&self, resource: &str) -> &[FlavorId] {
        let id = self.queueing.view().catalog.names.resources.find(resource);
        let mut groups = self.config.groups.iter();
        groups
            .find(|it| id.is_some_and(|id| it.resources.contains(&id)))
            .map_or(&[], |it| &it.flavors)
    }

    /// The most that the queue could have, with all that it may borrow.
    fn most(&self, flavor: FlavorId, resource: &str) -> Amount {
        let (names, capacity) = (&self.queueing.view().catalog.names, self.queueing.capacity());
        let found = capacity.position(self.queue).zip(names.resources.find(resource));
        found.map_or(0, |(at, resource)| {
            capacity.tree(at.tree).bounds_of(at.node, FlavorResource { flavor, resource }).potential
        })
    }

    fn against(&self, Least { pod, amounts }: &Least<'_>) -> Option<String> {
        let catalog = self.queueing.view().catalog;
        amounts.iter().find_map(|(resource, _)| {
            let flavors = self.flavors_of(resource);
            let suits = |id: &&FlavorId| {
                catalog.flavors.get(id).is_none_or(|it| flavor_mismatch(it, pod).is_none())
            };
            let excess_in = |&flavor: &FlavorId| {
                let mut together = amounts.iter().filter(|it| self.flavors_of(&it.0) == flavors);
                let (name, amount) = together.find(|it| it.1 > self.most(flavor, &it.0))?;
                let most = excess(name, *amount, self.most(flavor, name));
                Some(format!("{most} of flavor {}", catalog.names.flavors.name(flavor)))
            };
            let all = flavors.iter().filter(suits).map(excess_in).collect::<Option<Vec<_>>>()?;
            Some(match all.into_iter().next() {
                Some(first) => first,
                None if flavors.is_empty() => format!("that has no quota for {resource}"),
                None => format!("its pods may run on no flavor that has {resource}"),
            })
        })
    }

    fn against_policy(&self, work: &NewWork) -> Option<String> {
        let (catalog, namespace) = (self.queueing.view().catalog, &work.local_queue.namespace);
        let queue = &catalog.queues[self.queue];
        if let Some((asked, most)) =
            work.time_limit.zip(queue.max_runtime()).filter(|it| it.0 > it.1)
        {
            let [asked, most] = [asked, most].map(|it| format_duration(it.as_secs_f64()));
            return Some(format!(
                "Its time limit of {asked} is above the maxRuntime of {most} in QueuePolicy {}",
                queue.name
            ));
        }
        let applied = queue.applied_limits(&Identity::of(work.submitter.clone(), namespace))?;
        let all = Vec::from_iter(work.pod_sets.iter().filter_map(|it| self.least(namespace, it)));
        let need = |measure: Measure| {
            let Some(name) = measure.resource().map(|id| catalog.names.resources.name(id)) else {
                return 1;
            };
            all.iter()
                .flat_map(|it| &it.amounts)
                .filter(|it| *it.0 == **name)
                .map(|it| it.1)
                .fold(0, Amount::saturating_add)
        };
        applied.limits.iter().find_map(|(account, limit)| {
            let &(measure, most) = limit.iter().find(|(measure, most)| need(*measure) > *most)?;
            let (queue, user, account) =
                (queue.name.clone(), applied.user.clone(), account.clone());
            Some(
                ExceededLimit { queue, user, account, measure, most, excess: Some(need(measure)) }
                    .message(&catalog.names),
            )
        })
    }

    fn against_nodes(&self, work: &NewWork) -> Option<String> {
        let (view, namespace) = (self.queueing.view(), &work.local_queue.namespace);
        if view.catalog.queues[self.queue].topology != TopologyUse::All
            || self.config.checks().next().is_some()
        {
            return None;
        }
        work.pod_sets.iter().filter(|it| it.live_count() > 0).find_map(|pod_set| {
            view.catalog.pod_defaults.node_requests(namespace, pod_set).amounts().find_map(|(name, asked)| {
                let id = view.catalog.names.resources.find(name)?;
                let nodes = view.nodes.all().filter_map(|it| it.record.as_ref());
                let largest = nodes.map(|it| it.allocatable.get(id)).max().filter(|it| (1..asked).contains(it))?;
                let [asked, largest] = [asked, largest].map(|it| Quantity::from_amount(name, it));
                Some(format!("It can never fit: a pod requests {asked} {name}, and the largest node has {largest}"))
            })
        })
    }

    fn against_sum(&self, all: &[Least<'_>]) -> Option<String> {
        let amounts = || all.iter().flat_map(|it| &it.amounts);
        amounts().find_map(|(name, _)| {
            let asked = amounts().filter(|it| it.0 == *name).map(|it| it.1);
            let most = self.flavors_of(name).iter().map(|&flavor| self.most(flavor, name));
            let (asked, most) =
                (asked.fold(0, Amount::saturating_add), most.fold(0, Amount::saturating_add));
            (asked > most).then(|| excess(name, asked, most))
        })
    }
}

fn excess(resource: &str, asked: Amount, most: Amount) -> String {
    let [asked, most] = [asked, most].map(|it| Quantity::from_amount(resource, it));
    format!("it needs {asked} {resource}, and the queue can have at most {most}")
}
