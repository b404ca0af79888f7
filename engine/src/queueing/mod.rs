//! Where each Workload stands, and the order of those that wait.

mod backfill;
mod chain;
mod consumption;
mod decisions;
mod dormant;
mod eligibility;
mod entry;
mod eviction_order;
mod hold;
mod lengths;
mod limit_checks;
mod node_charge;
mod nodes;
mod pending_queue;
mod preemption;
mod readiness;
mod real_pods;
mod reconfigure;
mod refusal;
mod reserving;
mod revision;
mod slice;
mod stand_in;
mod timers;
mod touched;
mod transitions;
mod trees;
mod usage;
mod worklist;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;

use indexmap::IndexSet;
use jiff::Timestamp;
use sluice_crds::{Admission, PodSetRequest, WorkloadStatus};

pub(crate) use self::backfill::Front;
use self::chain::ReplacedChains;
pub(crate) use self::dormant::Need;
pub(crate) use self::entry::{Entry, QueueState};
use self::entry::{LocalQueueEntry, QueueEntry};
pub(crate) use self::eviction_order::Seniority;
pub(crate) use self::hold::HOLD_LIMIT;
pub(crate) use self::lengths::End;
use self::lengths::History;
use self::nodes::NodeTracking;
pub(crate) use self::pending_queue::{PendingQueue, Rank};
pub(crate) use self::preemption::{Reason, Victim, preemptor_uid};
use self::readiness::Readiness;
pub(crate) use self::refusal::RefusedWrite;
pub(crate) use self::revision::Revision;
pub use self::revision::{Place, Places};
pub use self::stand_in::Leftover;
use self::timers::TimerKind;
pub use self::touched::Subject;
use self::touched::Touched;
use self::trees::Trees;
pub(crate) use self::worklist::{QueueClass, Worklist};
use crate::accounting::Accounting;
use crate::capacity::{Against, Capacity, Nodes, Trial};
use crate::catalog::Catalog;
use crate::model::{
    Identity, LocalQueueId, Name, ObjectKey, Pool, QueueId, Shape, SideTable, Table, TreeId,
    WorkloadId,
};

/// Every Workload, kept in step with the catalog and with what it is charged.
///
/// The catalog and the capacity change only through this type, since each change to them can move a
/// Workload. The layers above read a [`View`], and the scheduler acts through a few methods.
#[derive(Clone, Debug, Default)]
pub(crate) struct Queueing {
    catalog: Catalog,
    capacity: Capacity,
    now: Timestamp,
    /// Reservations found before the first [`Queueing::advance`] are taken as they are.
    started: bool,
    workloads: Table<ObjectKey, WorkloadId, Entry>,
    /// By the Workload that they replace, oldest first.
    slices: HashMap<ObjectKey, Vec<WorkloadId>>,
    shapes: Pool<Shape>,
    identities: Pool<Identity>,
    queue_names: Pool<str>,
    statuses: Pool<WorkloadStatus>,
    admissions: Pool<Admission>,
    requests: Pool<[PodSetRequest]>,
    /// Nobody writes why a Workload waits, so a change of that touches nothing.
    are_verdicts_unread: bool,
    queues: SideTable<QueueId, QueueEntry>,
    local_queues: SideTable<LocalQueueId, LocalQueueEntry>,
    trees: Trees,
    timers: BTreeSet<(Timestamp, WorkloadId, TimerKind)>,
    /// When each queue's waiting work is to be tried again, though nothing else may have changed.
    retries: BTreeSet<(Timestamp, QueueId)>,
    protecting: BTreeSet<QueueId>,
    /// Of each queue's preemptors that wait for a minimum runtime, the first.
    awaiting_min_runtime: BTreeMap<QueueId, WorkloadId>,
    history: History,
    accounting: Accounting,
    /// Reservations that somebody else wrote, still to be checked against quota.
    unverified: Vec<WorkloadId>,
    /// Reservations that may differ from their real pods.
    to_resize: IndexSet<WorkloadId>,
    node_tracking: NodeTracking,
    readiness: Readiness,
    replaced_chains: ReplacedChains,
    /// When the usage of LocalQueues is next sampled.
    next_sample: Option<Timestamp>,
    /// The namespaces in which no reservation can be stored, each with the message that says so.
    deferred_namespaces: HashMap<Name, String>,
    touched: Touched,
}

/// The catalog, the Workloads and the nodes, read-only. It has no ledger of quota, so it can be read during a trial.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) now: Timestamp,
    pub(crate) catalog: &'a Catalog,
    pub(crate) workloads: &'a Table<ObjectKey, WorkloadId, Entry>,
    pub(crate) queues: &'a SideTable<QueueId, QueueEntry>,
    pub(crate) nodes: &'a Nodes,
    history: &'a History,
    slices: &'a HashMap<ObjectKey, Vec<WorkloadId>>,
    deferred_namespaces: &'a HashMap<Name, String>,
}

impl Queueing {
    pub(crate) fn new(catalog: Catalog) -> Self {
        Self { catalog, ..Self::default() }
    }

    pub(crate) fn view(&self) -> View<'_> {
        let Self { now, catalog, workloads, queues, history, slices, deferred_namespaces, .. } =
            self;
        let nodes = &self.capacity.nodes;
        View { now: *now, catalog, workloads, queues, nodes, history, slices, deferred_namespaces }
    }

    /// Lends a tree to a search, together with all that the search reads.
    pub(crate) fn trial(&mut self, tree: TreeId, against: Against) -> (View<'_>, Trial<'_>) {
        let Self { now, catalog, workloads, queues, history, slices, deferred_namespaces, .. } =
            self;
        let (nodes, trial) = self.capacity.trial(tree, against);
        (
            View {
                now: *now,
                catalog,
                workloads,
                queues,
                nodes,
                history,
                slices,
                deferred_namespaces,
            },
            trial,
        )
    }

    pub(crate) fn capacity(&self) -> &Capacity {
        &self.capacity
    }

    pub(crate) fn local_queue(&self, id: LocalQueueId) -> &LocalQueueEntry {
        &self.local_queues[id]
    }

    /// Does all that is due by `now`, short of admitting.
    pub(crate) fn advance(&mut self, now: Timestamp) {
        self.now = now;
        self.accounting.set_time(now);
        self.build_trees();
        self.recharge_on_nodes();
        self.verify_reservations();
        if !mem::replace(&mut self.started, true) {
            self.rebuild_holds();
            self.restore_protection();
        }
        self.resize_reservations();
        self.sample_consumption();
        self.run_timers();
        self.follow_nodes();
        self.resume_paused_trees();
    }
}
