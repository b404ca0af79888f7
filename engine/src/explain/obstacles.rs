//! What keeps a Workload from each flavor: which quota, limit or taint, and who holds what is short.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use sluice_crds::{Quantity, keys};

use super::remedy::IF_IT_LASTS;
use super::topology::{describe_best, describe_left_out};
use super::{Explainer, Explanation, MAX_LISTED};
use crate::capacity::{Against, TreePosition, TreeUsage};
use crate::model::{
    Amount, Cause, ExceededLimit, FlavorId, FlavorResource, Misfit, Mismatch, Obstacle, QueueId,
    QuotaNodeId,
};
use crate::schedule::{Diagnosis, HeldQuota};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ObstacleView {
    pub(super) pod_set: Option<String>,
    pub(super) flavor: Option<String>,
    pub(super) resource: Option<String>,
    pub(super) short: Option<Quantity>,
    pub(super) message: String,
    /// The largest first.
    pub(super) holders: Vec<Holder>,
    pub(super) holder_count: usize,
    pub(super) users: Vec<UserPart>,
    #[serde(skip)]
    pub(super) is_of_nodes: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Holder {
    pub(super) job: String,
    pub(super) submitter: Option<String>,
    pub(super) amount: Quantity,
    pub(super) not_preempted_because: Option<&'static str>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct UserPart {
    pub(super) user: String,
    pub(super) amount: Quantity,
}

impl Explainer<'_> {
    pub(super) fn add_obstacles(&self, it: &mut Explanation, mut diagnosis: Diagnosis) {
        it.can_never_fit = !diagnosis.fits_when_alone;
        let is_oversized = |cause: &Cause| matches!(&cause.obstacle, Obstacle::Nodes(_, Misfit::NoRoom(it)) if it.oversized.is_some());
        diagnosis.causes.sort_by_key(|(cause, _)| !is_oversized(cause));
        for (cause, holdings) in diagnosis.causes {
            let (obstruction, remedy) = self.obstruction(diagnosis.position, &cause);
            // No amount of waiting helps a Workload that would not fit alone.
            let is_futile = it.can_never_fit && matches!(cause.obstacle, Obstacle::Short { .. });
            let ObstacleView { flavor, resource, .. } = &obstruction;
            let overlaps = |it: &ObstacleView| {
                resource.is_none() || it.resource.is_none() || it.resource == *resource
            };
            let is_alternative = !it.remedies.is_empty()
                && it.obstacles.last().is_some_and(|last| last.flavor != *flavor)
                && it.obstacles.iter().any(overlaps);
            let remedy = if is_alternative { format!("or {remedy}") } else { remedy };
            if !is_futile && !it.remedies.contains(&remedy) {
                it.remedies.push(remedy);
            }
            let holdings = if is_oversized(&cause) { Vec::new() } else { holdings };
            it.obstacles.push(self.held_by(obstruction, holdings));
        }
    }

    pub(super) fn at_limit(&self, queue: QueueId, breach: &ExceededLimit) -> ObstacleView {
        let holdings = self.view.queues[queue].holders.iter().filter_map(|&workload| {
            let amount = self.view.workloads[workload].reservation()?.part_of(breach);
            let protection = Some("a job at a limit preempts nobody");
            (amount > 0).then_some(HeldQuota { workload, amount, protection })
        });
        let names = &self.catalog.names;
        let resource = breach.measure.resource().map(|id| names.resources.name(id).to_string());
        let message = breach.message(names);
        self.held_by(ObstacleView { resource, message, ..Default::default() }, holdings.collect())
    }

    /// Describes the obstacle, and what would remove it.
    fn obstruction(&self, position: TreePosition, cause: &Cause) -> (ObstacleView, String) {
        let ledger = self.queueing.capacity().usage(position.tree, Against::Planned);
        let queue = &ledger.tree().node(position.node).name;
        let (flavor, resource) = match cause.obstacle {
            Obstacle::NotCovered(resource) => (None, Some(resource)),
            Obstacle::TopologyFlavors(_) => (None, None),
            Obstacle::Nodes(id, Misfit::NoRoom(ref it)) => {
                (Some(id), Some(it.oversized.map_or(it.best.resource, |it| it.resource)))
            }
            Obstacle::FlavorWithdrawn(id) | Obstacle::Mismatch(id, _) | Obstacle::Nodes(id, _) => {
                (Some(id), None)
            }
            Obstacle::AboveCapacity { pair, .. } | Obstacle::Short { pair, .. } => {
                (Some(pair.flavor), Some(pair.resource))
            }
        };
        let flavor = flavor.map(|id| self.catalog.names.flavors.name(id).to_string());
        let resource = resource.map(|id| self.catalog.names.resources.name(id).to_string());
        let [on, what] = [&flavor, &resource].map(|name| name.as_deref().unwrap_or_default());
        let quantity = |amount| Quantity::from_amount(what, amount);
        let (short, message, remedy) = match &cause.obstacle {
            Obstacle::NotCovered(_) => (
                None,
                format!("ClusterQueue {queue} has no quota for {what}"),
                format!("do not request {what}, or use a queue that has it"),
            ),
            Obstacle::FlavorWithdrawn(_) => (
                None,
                format!("its pods run on it, and ClusterQueue {queue} no longer has it"),
                format!("put flavor {on} back, or submit the job again"),
            ),
            Obstacle::Mismatch(_, Mismatch::Taint(taint)) => (
                None,
                format!("the pods do not tolerate its taint {taint}"),
                format!("tolerate {taint}, to use flavor {on}"),
            ),
            Obstacle::Mismatch(_, Mismatch::Affinity) => (
                None,
                "the pods' nodeSelector or affinity rules out its nodeLabels".into(),
                format!("let the pods run on the nodes of flavor {on}"),
            ),
            Obstacle::Mismatch(_, Mismatch::NoTopology) => (
                None,
                "the pods ask for a topology, and it has none".into(),
                "take the topology annotations off the pods, or use a flavor that has a topologyName".into(),
            ),
            Obstacle::Mismatch(_, Mismatch::OnlyTopology) => (
                None,
                "it has a topology, and the pods ask for none".into(),
                format!("annotate the pods with {}=true, to use flavor {on}", keys::POD_SET_UNCONSTRAINED_TOPOLOGY),
            ),
            Obstacle::Mismatch(_, Mismatch::NoLevel(level)) => (
                None,
                format!("its Topology has no level {level}"),
                format!("ask for a level that the Topology of flavor {on} has"),
            ),
            obstacle @ Obstacle::TopologyFlavors(_) => (
                None,
                obstacle.describe(&self.catalog.names),
                "request resources of exactly one flavor that has a topology".into(),
            ),
            Obstacle::Nodes(id, misfit) => {
                let (message, remedy) = self.describe_misfit(*id, misfit);
                (None, message, remedy)
            }
            &Obstacle::AboveCapacity { pair, request, capacity } => {
                let bound = self.bound(&ledger.cleared(), position.node, pair);
                let (short, request, capacity) =
                    (quantity(request - capacity), quantity(request), quantity(capacity));
                (
                    Some(short),
                    format!(
                        "{what} is {short} short even with nothing else running, since it asks for {request}: {bound}"
                    ),
                    format!(
                        "ask for at most {capacity} {what}, or have the quota of flavor {on} raised by {short}"
                    ),
                )
            }
            &Obstacle::Short { pair, missing } => {
                let (left, short) = (ledger.bottleneck(position.node, pair).1, quantity(missing));
                let to_free = quantity(missing - left.min(0));
                let bound = self.bound(ledger, position.node, pair);
                let remedy =
                    format!("{to_free} {what} of flavor {on} must be freed, or added to the quota");
                (Some(short), format!("{what} is {short} short: {bound}"), remedy)
            }
        };
        let pod_set = Some(cause.pod_set.to_string());
        let is_of_nodes = matches!(cause.obstacle, Obstacle::Nodes(..));
        (
            ObstacleView {
                pod_set,
                flavor,
                resource,
                short,
                message,
                is_of_nodes,
                ..Default::default()
            },
            remedy,
        )
    }

    /// What keeps the pods off the flavor's nodes, and what would let them on.
    fn describe_misfit(&self, flavor: FlavorId, misfit: &Misfit) -> (String, String) {
        let names = &self.catalog.names;
        let (on, left_out) = (names.flavors.name(flavor), describe_left_out(self.view, flavor));
        match misfit {
            Misfit::Unlisted => (misfit.describe(names), IF_IT_LASTS.into()),
            Misfit::Request(why) => {
                (why.clone(), "correct the job's topology annotations, and submit it again".into())
            }
            Misfit::NoDomains(_) => (
                format!("it has no node to place pods on{left_out}"),
                format!("flavor {on} needs ready nodes with a label for each level"),
            ),
            Misfit::NoRoom(it) if let Some(oversized) = it.oversized => (
                oversized.describe(names) + &left_out,
                format!("ask for less in each pod, or have larger nodes added to flavor {on}"),
            ),
            Misfit::NoRoom(it) => {
                let message = format!(
                    "{}. {}{left_out}",
                    describe_best(self.view, flavor, &it.best),
                    misfit.describe(names)
                );
                let remedy = match it.best.wanted - it.best.pods {
                    ..=0 => "room for the leader must be freed or added beside its workers".into(),
                    missing => format!(
                        "room for {missing} more pod(s) must be freed or added on those nodes"
                    ),
                };
                (message, remedy)
            }
        }
    }

    /// Names the quota or limit that leaves the queue the least.
    fn bound(&self, ledger: &TreeUsage, queue: QuotaNodeId, pair: FlavorResource) -> String {
        let tree = ledger.tree();
        let quantity = |amount| self.catalog.names.quantity(pair.resource, amount);
        let (id, _) = ledger.bottleneck(queue, pair);
        let (node, used) = (tree.node(id), ledger.used(id, pair));
        let kind = if node.queue.is_some() { "ClusterQueue" } else { "cohort" };
        let quota = quantity(ledger.headroom(id, pair) + used);
        let mut text = format!("{kind} {} has a quota of {quota}", node.name);
        if let Some(limit) = node.parent.and(tree.bounds_of(id, pair).declared.borrowing_limit) {
            text += &format!(" and a borrowingLimit of {}", quantity(limit));
        }
        if used > 0 {
            text += &format!(", with {} in use", quantity(used));
        }
        for (other, lender) in tree.nodes() {
            let idle = ledger.unlent_and_free(other, pair);
            let is_apart = !tree.is_within(queue, other);
            if idle > 0 && is_apart && tree.is_within(other, id) {
                let (name, idle) = (&lender.name, quantity(idle));
                text += &format!("; the lendingLimit of {name} keeps back {idle} more");
            }
        }
        text
    }

    fn held_by(&self, obstruction: ObstacleView, mut holdings: Vec<HeldQuota>) -> ObstacleView {
        let resource = obstruction.resource.as_deref().unwrap_or_default();
        let quantity = |amount| Quantity::from_amount(resource, amount);
        let record = |holding: &HeldQuota| &self.view.workloads[holding.workload].record;
        let is_seen = |holding: &HeldQuota| self.visible_name_of(holding.workload).is_some();
        let user = |holding: &HeldQuota| {
            record(holding).submitter().filter(|_| is_seen(holding)).map(|it| it.user.clone())
        };
        let unseen = holdings.extract_if(.., |it| !is_seen(it)).reduce(|sum, it| HeldQuota {
            amount: sum.amount + it.amount,
            protection: sum.protection.filter(|_| sum.protection == it.protection),
            ..sum
        });
        holdings.extend(unseen);
        holdings.sort_by_key(|holding| (Reverse(holding.amount), &record(holding).key));
        let mut totals = BTreeMap::<_, Amount>::new();
        for (user, holding) in holdings.iter().filter_map(|it| Some((user(it)?, it))) {
            *totals.entry(user).or_default() += holding.amount;
        }
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|&(_, amount)| Reverse(amount));
        let holders = holdings.iter().take(MAX_LISTED).map(|holding| Holder {
            job: self.name_of(holding.workload),
            submitter: user(holding),
            amount: quantity(holding.amount),
            not_preempted_because: holding.protection,
        });
        let part = |(user, amount)| UserPart { user, amount: quantity(amount) };
        let users = totals.into_iter().take(MAX_LISTED).map(part);
        let (holders, users) = (holders.collect(), users.collect());
        ObstacleView { holders, users, holder_count: holdings.len(), ..obstruction }
    }
}
