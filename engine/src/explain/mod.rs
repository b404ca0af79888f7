//! Why a Workload waits or fails, and who uses what, for people.
//!
//! An [`Explanation`] starts from what the Workload's status says. The engine, if the caller could
//! give it the queues, adds what is short and who holds it.

mod budgets;
mod obstacles;
mod outlook;
mod overview;
mod remedy;
mod status;
mod text;
mod topology;

use std::collections::HashMap;

use indexmap::IndexSet;
use serde::Serialize;
use sluice_crds::keys;

pub use self::budgets::BudgetView;
pub(crate) use self::budgets::budgets;
use self::obstacles::ObstacleView;
pub use self::outlook::NewWork;
pub(crate) use self::outlook::{foresee, lasting_obstacle};
pub(crate) use self::overview::quota_trees;
pub use self::overview::{QuotaNodeView, QuotaRow};
pub use self::status::State;
pub(crate) use self::topology::topologies;
pub use self::topology::{DomainView, TopologyView};
use crate::catalog::{Catalog, TopologyUse};
use crate::estimate::ExpectedStart;
use crate::model::{ObjectKey, QueueId, Wait, WorkloadId, WorkloadRecord, same_message};
use crate::queueing::{Entry, QueueState, Queueing, View, preemptor_uid};
use crate::schedule::{Diagnosis, diagnose};

/// No list of other jobs is longer than this.
const MAX_LISTED: usize = 100;

/// Gives a Workload the name by which people know it, such as `Job team-a/train`. `None` if they may not see it.
pub type Namer<'a> = &'a dyn Fn(&WorkloadRecord) -> Option<String>;

const UNSEEN: &str = "work that you may not see";

/// Its fields are the JSON of `sluice explain`.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    workload: String,
    state: State,
    submitter: Option<String>,
    local_queue: String,
    cluster_queue: Option<String>,
    /// The MultiKueue cluster that runs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    worker_cluster: Option<String>,
    priority: i32,
    place: Option<QueuePosition>,
    #[serde(flatten)]
    expected_start: ExpectedStart,
    cause: Option<&'static str>,
    reason: Option<String>,
    /// What the status says, where the engine finds otherwise.
    stored_reason: Option<String>,
    waits_for: Vec<String>,
    obstacles: Vec<ObstacleView>,
    can_never_fit: bool,
    preempted_by: Option<String>,
    pods_failing: Option<String>,
    remedies: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct QueuePosition {
    /// The first is 1.
    pub position: usize,
    pub of: usize,
}

impl Explanation {
    /// Whether the engine gives the reason that the status gives.
    pub fn agrees_with_status(&self) -> bool {
        self.stored_reason.is_none()
    }

    pub fn with_expected_start(self, expected_start: ExpectedStart) -> Self {
        Self { expected_start, ..self }
    }

    /// Whether it says what room there is on nodes.
    pub fn shows_nodes(&self) -> bool {
        self.obstacles.iter().any(|it| it.is_of_nodes)
    }

    /// For a caller who does not know the operator's settings, on which the rules of preemption depend.
    pub fn without_rules_of_preemption(mut self) -> Self {
        let holders = self.obstacles.iter_mut().flat_map(|it| &mut it.holders);
        holders.for_each(|it| it.not_preempted_because = None);
        self
    }

    /// For a caller who could not give the engine every pending Workload.
    pub fn without_position(self) -> Self {
        Self { place: None, ..self }
    }
}

/// What an explanation is worked out from.
struct Explainer<'a> {
    queueing: &'a Queueing,
    view: View<'a>,
    catalog: &'a Catalog,
    name: Namer<'a>,
}

/// Takes `queueing` mutably for a trial, and leaves it as it was.
pub(crate) fn explain(
    queueing: &mut Queueing,
    key: &ObjectKey,
    name: Namer<'_>,
) -> Option<Explanation> {
    let id = queueing.view().workloads.id(key)?;
    let diagnosis = match queueing.view().wait(&queueing.view().workloads[id]) {
        // A preemptor's own share is already in the ledger that it would be judged against.
        None | Some(Wait::Limited(_) | Wait::Preempting(_) | Wait::OverBudget(_)) => None,
        Some(_) => diagnose(queueing, id),
    };
    let view = queueing.view();
    Some(Explainer { queueing, view, catalog: view.catalog, name }.explain(id, diagnosis))
}

impl Explainer<'_> {
    fn explain(&self, id: WorkloadId, diagnosis: Option<Diagnosis>) -> Explanation {
        let entry = &self.view.workloads[id];
        let key = &entry.record.key;
        let mut it = Explanation::of_status(&entry.record);
        let preempted = entry.record.true_condition(keys::PREEMPTED);
        let mut records = self.view.workloads.iter().map(|(_, entry)| &entry.record);
        let preemptor = preempted
            .and_then(|it| preemptor_uid(&it.message))
            .and_then(|uid| records.find(|it| *it.uid == *uid));
        it.preempted_by = status::preemption(
            &entry.record,
            preemptor.map(|it| (self.name)(it).unwrap_or_else(|| UNSEEN.into())),
        );
        it.cluster_queue = cluster_queue_of(self.catalog, entry).map(str::to_owned);
        if it.state != State::Pending {
            return it;
        }
        let Some(wait) = self.view.wait(entry) else {
            if entry.grant().is_some() {
                it.stored_reason = it.reason.replace("It fits, and is next to be admitted".into());
                it.cause = Some("Fits");
                it.remedies = vec![remedy::IF_IT_LASTS.into()];
            }
            return it;
        };
        let message = self.view.wait_message(entry, &wait);
        it.stored_reason = it.reason.take().filter(|stored| !same_message(stored, &message));
        (it.cause, it.reason) = (Some((&wait).into()), Some(message));
        let queue = self.catalog.queue_of(entry.local_queue);
        it.place = queue
            .and_then(|id| Some(positions_in(self.queueing, id).find(|(at, _)| *at == key)?.1));
        let awaited = self.awaited(entry, &wait).into_iter().take(MAX_LISTED);
        it.waits_for =
            IndexSet::<_>::from_iter(awaited.map(|id| self.name_of(id))).into_iter().collect();
        it.remedies = Vec::from_iter(remedy::of(&wait, &entry.record));
        it.can_never_fit = matches!(&wait, Wait::OverBudget(it) if it.can_never_fit())
            || matches!(wait, Wait::AbovePolicy(_));
        if let (Wait::Limited(breach), Some(queue)) = (&wait, queue) {
            it.can_never_fit = breach.can_never_fit();
            it.obstacles.push(self.at_limit(queue, breach));
        } else if let Some(diagnosis) = diagnosis {
            self.add_obstacles(&mut it, diagnosis);
        }
        it
    }

    fn name_of(&self, id: WorkloadId) -> String {
        self.visible_name_of(id).unwrap_or_else(|| UNSEEN.into())
    }

    fn visible_name_of(&self, id: WorkloadId) -> Option<String> {
        let record = &self.view.workloads[id].record;
        match record.leftover {
            Some(_) => Some("pods that outlive their Workloads".into()),
            None if record.is_unseen() => None,
            None => (self.name)(record),
        }
    }

    /// The Workloads that must start, stop or become ready to end the wait, where no quota is short.
    fn awaited(&self, entry: &Entry, wait: &Wait) -> Vec<WorkloadId> {
        let QueueState::Waiting { queue, .. } = entry.queue_state else {
            return Vec::from_iter(self.view.predecessor(entry).map(|(id, _)| id));
        };
        let capacity = self.queueing.capacity();
        let tree = capacity.position(queue).map(|position| position.tree);
        let View { workloads, queues, .. } = self.view;
        let neighbours =
            tree.iter().flat_map(|&it| capacity.tree(it).queues()).map(|(_, id)| &queues[id]);
        let head_of = |id: QueueId| Some(queues[id].pending_queue.blocked_head()?.1.workload);
        let is_stopping =
            |id: &WorkloadId| workloads.get(*id).and_then(Entry::evicted_at).is_some();
        match wait {
            Wait::Behind(_) => Vec::from_iter(head_of(queue)),
            Wait::WouldDelay(delay) => Vec::from_iter(workloads.id(&delay.protected)),
            Wait::QuotaClaimed => {
                let claims = tree.iter().flat_map(|&it| self.queueing.claims(it).keys());
                claims.filter_map(|&id| head_of(id)).collect()
            }
            Wait::Preempting(_) => {
                entry.hold.iter().flat_map(|it| &it.victims).copied().filter(is_stopping).collect()
            }
            // Places are held across cohorts.
            Wait::HeldForPreemptor if self.catalog.queues[queue].topology != TopologyUse::None => {
                workloads.ids_where(|it| it.hold.is_some())
            }
            Wait::HeldForPreemptor => neighbours.flat_map(|it| &it.preemptors).copied().collect(),
            Wait::NodesClearing => {
                workloads.ids_where(|it| it.node_charge().is_some() && it.evicted_at().is_some())
            }
            Wait::VictimsStopping => {
                neighbours.flat_map(|it| &it.holders).copied().filter(is_stopping).collect()
            }
            Wait::PodsNotReady => {
                workloads.ids_where(|it| it.reservation().is_some_and(|held| !held.pods_ready))
            }
            _ => Vec::new(),
        }
    }
}

pub(crate) fn cluster_queue_of<'a>(catalog: &'a Catalog, entry: &'a Entry) -> Option<&'a str> {
    let leads_to = || Some(&*catalog.queues[catalog.queue_of(entry.local_queue)?].name);
    entry.record.reservation().and_then(|it| it.cluster_queue.as_deref()).or_else(leads_to)
}

/// Work that can never start has no position, unless it may hold up the rest.
pub(crate) fn positions_in(
    queueing: &Queueing,
    queue: QueueId,
) -> impl Iterator<Item = (&ObjectKey, QueuePosition)> {
    let (view, mut by_class) = (queueing.view(), HashMap::new());
    let mut order = view.queues[queue].pending_queue.order();
    order.retain(|&id| match view.workloads[id].queue_state {
        QueueState::Waiting { class, .. } if !view.catalog.queues[queue].is_strict() => *by_class
            .entry(class)
            .or_insert_with(|| lasting_obstacle(queueing, &view.workloads[id]).is_none()),
        _ => true,
    });
    let of = order.len();
    let keys = order.into_iter().map(move |id| &view.workloads[id].record.key);
    keys.zip((1..).map(move |position| QueuePosition { position, of }))
}
