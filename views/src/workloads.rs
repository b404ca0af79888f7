//! Workloads, with their owners, submitters, positions in queue and reasons.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use sluice_crds::{Quantity, ResourceList, keys};
use sluice_engine::{ExpectedStart, Explanation, Name, ObjectKey, State, WorkloadRecord};

use crate::snapshot::{Owner, Snapshot};

/// Its fields are the JSON of `sluice list`.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: Name,
    pub namespace: Name,
    pub owner: Option<Owner>,
    pub submitter: Option<String>,
    pub local_queue: Name,
    pub cluster_queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_cluster: Option<String>,
    pub state: State,
    pub position: Option<usize>,
    pub execution_seconds: Option<i64>,
    pub created: Timestamp,
    #[serde(flatten)]
    pub expected_start: ExpectedStart,
    pub reason: String,
    pub priority: i32,
    pub active: bool,
    /// What it holds, or else what it waits for.
    pub resources: ResourceList,
    pub flavors: BTreeSet<String>,
    /// Unless it or the setup is edited.
    #[serde(skip)]
    pub can_never_start: bool,
    #[serde(skip)]
    pub waiting_since: Timestamp,
    #[serde(skip)]
    pub admitted: Option<Timestamp>,
    /// Since when its pods fail, or when it ended in failure.
    #[serde(skip)]
    pub failing_since: Option<Timestamp>,
}

/// The rows have no expected starts, which are dear to work out.
pub fn rows(snapshot: &Snapshot, is_wanted: impl Fn(&ObjectKey) -> bool) -> Vec<Row> {
    let (engine, now) = (&snapshot.engine, Timestamp::now());
    let places =
        if snapshot.knows_positions() { engine.queue_positions() } else { Default::default() };
    let row = |(key, owner): (&ObjectKey, &Option<Owner>)| {
        let record = engine.workload(key).filter(|_| is_wanted(key))?;
        let since = |kind| record.true_condition(kind).map(|it| it.last_transition_time.0);
        let assignments = record.reservation().into_iter().flat_map(|it| &it.pod_set_assignments);
        let failed =
            record.true_condition(keys::FINISHED).filter(|it| it.reason.starts_with("Failed"));
        Some(Row {
            name: key.name.clone(),
            namespace: key.namespace.clone(),
            owner: owner.clone(),
            submitter: record.submitter().map(|it| it.user.clone()),
            local_queue: record.queue_name.clone(),
            cluster_queue: engine.cluster_queue_of(key).map(str::to_owned),
            worker_cluster: record.status.cluster_name.clone(),
            state: record.state(),
            position: places.get(key).map(|place| place.position),
            execution_seconds: execution_seconds(record, now),
            created: record.created,
            expected_start: ExpectedStart::default(),
            reason: reason(record),
            priority: record.priority,
            active: record.active,
            resources: resources(snapshot, record),
            flavors: assignments.flat_map(|it| it.flavors.values().cloned()).collect(),
            can_never_start: !places.contains_key(key) && engine.lasting_obstacle(key).is_some(),
            waiting_since: record.waiting_since(),
            admitted: since(keys::ADMITTED),
            failing_since: failed
                .map(|it| it.last_transition_time.0)
                .or(since(keys::PODS_FAILING).filter(|_| !record.is_finished())),
        })
    };
    snapshot.workloads.iter().filter_map(row).collect()
}

impl Row {
    pub fn key(&self) -> ObjectKey {
        ObjectKey { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// How people know it, such as `Job team-a/train`.
    pub fn title(&self) -> String {
        match &self.owner {
            Some(Owner { kind, name }) => format!("{kind} {}/{name}", self.namespace),
            None => format!("Workload {}", self.key()),
        }
    }

    /// The user whose limits it counts against.
    pub fn user(&self) -> String {
        self.submitter.clone().unwrap_or_else(|| format!("namespace:{}", self.namespace))
    }

    pub fn holds_quota(&self) -> bool {
        matches!(self.state, State::QuotaReserved | State::Admitted)
    }

    pub fn waits(&self) -> bool {
        self.state == State::Pending && self.active
    }
}

pub(crate) fn add(total: &mut ResourceList, resource: &str, amount: Quantity) {
    let total = total.entry(resource.to_owned()).or_insert(Quantity::ZERO);
    *total = total.saturating_add(amount);
}

fn reason(record: &WorkloadRecord) -> String {
    match (Explanation::of_status(record).summary(), &record.status.cluster_name) {
        ("", Some(worker)) => format!("On worker cluster {worker}"),
        (summary, _) => summary.to_owned(),
    }
}

fn resources(snapshot: &Snapshot, record: &WorkloadRecord) -> ResourceList {
    let mut total = ResourceList::new();
    snapshot.engine.charge(&record.key).for_each(|(name, it)| add(&mut total, name, it));
    if total.is_empty() {
        let given = record.reservation().into_iter().flat_map(|it| &it.pod_set_assignments);
        let asked =
            record.status.resource_requests.iter().filter(|_| record.reservation().is_none());
        let lists = given.map(|it| &it.resource_usage).chain(asked.map(|it| &it.resources));
        lists.flatten().for_each(|(name, it)| add(&mut total, name, *it));
    }
    total
}

fn execution_seconds(record: &WorkloadRecord, now: Timestamp) -> Option<i64> {
    let time_of = |kind| record.true_condition(kind).map(|it| it.last_transition_time.0);
    let end = time_of(keys::FINISHED).unwrap_or(now);
    let past = record.status.accumulated_past_execution_time_seconds.map(i64::from);
    let current = time_of(keys::ADMITTED).map(|start| end.duration_since(start).as_secs());
    [past, current].into_iter().flatten().reduce(i64::saturating_add)
}
