//! What the operator would do if it took over a cluster now. It runs on a copy of the cluster's objects.
//!
//! No time passes and no pod stops, so a preemption shows as its evictions, and not as the admission that follows them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use sluice_crds::config::Configuration;
use sluice_crds::{Quantity, ResourceList, WorkloadStatus, keys};
use sluice_engine::{Engine, Name, ObjectKey, WorkloadRecord};

use super::{Api, Operator};
use crate::cache::Feed;
use crate::model::object::{Kind, ObjectRef};
use crate::model::{Purpose, Verb};
use crate::prepare::items;
use crate::reconcile::owners;
use crate::scope::InvalidSelector;

/// Far more than the longest chain of writes takes. It ends a run in which two writes undo each other.
const MAX_TURNS: usize = 100;

pub struct Takeover(Api);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Change {
    pub action: Action,
    /// `Workload`, or the kind of an owner that has none.
    pub kind: &'static str,
    pub namespace: Name,
    pub name: Name,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Action {
    Evict,
    Charge,
    Admit,
}

/// A Workload as it is stored.
struct Stored {
    status: Arc<WorkloadStatus>,
    is_reserved: bool,
    is_stopping: bool,
    charge: ResourceList,
}

impl Takeover {
    pub fn new(config: Configuration, now: Timestamp) -> Result<Self, InvalidSelector> {
        Api::new(config, now).map(Self)
    }

    /// The kinds that are to be added. They depend on the JobKinds, so those are added first.
    pub fn feeds(&mut self) -> Vec<Arc<Feed>> {
        self.0.follow_job_kinds();
        Feed::all(self.0.config())
    }

    pub fn add(&mut self, kind: &Kind, mut object: Value) {
        let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else {
            return;
        };
        metadata.remove("managedFields");
        // The items of a list need not name their kind.
        (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(kind.name));
        self.0.restore(object);
    }

    /// The objects of other kinds that the operator would read, such as a Spark driver's ConfigMap. They are added last.
    pub fn unread(&mut self) -> Vec<ObjectRef> {
        let operator = Operator::start(&mut self.0);
        let cache = operator.cache();
        let writes = cache.owner_keys().flat_map(|owner| owners::plan(cache, &owner).writes);
        let reads = writes.filter(|it| it.purpose == Purpose::Read && it.verb() == Verb::Get);
        let is_missing =
            |it: &ObjectRef| self.0.get(&(it.kind.unique_name(), it.key.clone())).is_none();
        reads.map(|it| it.target).filter(is_missing).collect()
    }

    pub fn changes(self) -> Vec<Change> {
        let Self(mut api) = self;
        let mut operator = Operator::start(&mut api);
        // Before the first turn, the engine knows nothing of the real pods.
        let before = stored(&operator);
        let mut workloads_by_owner = owned(&api);
        for _ in 0..MAX_TURNS {
            if !operator.take_turn(&mut api) {
                break;
            }
        }
        workloads_by_owner.extend(owned(&api));

        let (cache, mut changes) = (operator.cache(), Vec::new());
        for record in cache.all_workloads().map(|it| it.record) {
            let change = compare(cache.engine(), before.get(&record.key), record);
            changes.extend(
                change.map(|(action, why)| Change::new(action, "Workload", &record.key, why)),
            );
        }
        for (owner, key) in cache.leftovers() {
            let charge = total(cache.engine().charge(key));
            let why =
                format!("Its pods run under no reservation, and are charged {}", amounts(&charge));
            let change = Change::new(Action::Charge, owner.kind.api().name, &owner.key, why);
            changes.extend((!charge.is_empty()).then_some(change));
        }
        // Work is also stopped with no eviction, as when its Workload does not describe it.
        let evicted = changes.iter().filter(|it| it.action == Action::Evict);
        let evicted =
            HashSet::<_>::from_iter(evicted.map(|it| ObjectKey::new(&it.namespace, &it.name)));
        let is_known =
            |key| evicted.contains(key) || before.get(key).is_some_and(|it| it.is_stopping);
        for (owner, event) in operator.events.iter().filter(|(_, it)| it.reason == "Stopped") {
            let (kind, key) = match workloads_by_owner.get(&*owner.uid) {
                Some(key) if is_known(key) => continue,
                Some(key) => ("Workload", key),
                None => (owner.kind.name, &owner.key),
            };
            changes.push(Change::new(Action::Evict, kind, key, event.message.clone()));
        }
        changes.sort();
        changes.dedup();
        changes
    }
}

impl Change {
    fn new(action: Action, kind: &'static str, key: &ObjectKey, why: String) -> Self {
        Self { action, kind, namespace: key.namespace.clone(), name: key.name.clone(), why }
    }
}

fn stored(operator: &Operator) -> HashMap<ObjectKey, Stored> {
    let cache = operator.cache();
    let of = |record: &WorkloadRecord| Stored {
        status: record.status.clone(),
        is_reserved: holds_quota(record),
        is_stopping: is_stopping(record),
        charge: total(cache.engine().charge(&record.key)),
    };
    cache.all_workloads().map(|it| (it.record.key.clone(), of(it.record))).collect()
}

/// The Workloads by the UIDs of their owners, and of the pods that those control.
fn owned(api: &Api) -> HashMap<String, ObjectKey> {
    let owners = |object: &Value| {
        let references = items(&object["metadata"]["ownerReferences"]).iter();
        Vec::from_iter(references.filter_map(|it| it["uid"].as_str().map(str::to_owned)))
    };
    let mut all = HashMap::new();
    for workload in api.all("Workload") {
        let (_, key) = super::key_of(workload);
        all.extend(owners(workload).into_iter().map(|uid| (uid, key.clone())));
    }
    for pod in api.all("Pod") {
        let key = owners(pod).iter().find_map(|uid| all.get(uid)).cloned();
        all.extend(pod["metadata"]["uid"].as_str().map(str::to_owned).zip(key));
    }
    all
}

fn holds_quota(record: &WorkloadRecord) -> bool {
    record.reservation().is_some() && !record.is_finished()
}

fn is_stopping(record: &WorkloadRecord) -> bool {
    !record.active || record.deleting || record.true_condition(keys::EVICTED).is_some()
}

fn compare(
    engine: &Engine,
    before: Option<&Stored>,
    after: &WorkloadRecord,
) -> Option<(Action, String)> {
    let charge = total(engine.charge(&after.key));
    let Some(before) = before.filter(|it| it.is_reserved) else {
        return compare_waiting(before.map(|it| &*it.status), after, &charge);
    };
    if before.is_stopping {
        return None;
    }
    if let Some(evicted) = after.true_condition(keys::EVICTED) {
        let preemptor =
            engine.preemptor_of(&after.key).map(|it| format!("Preempted for Workload {}", it.key));
        return Some((Action::Evict, preemptor.unwrap_or_else(|| evicted.message.clone())));
    }
    let cause = match after.true_condition(keys::FINISHED) {
        Some(finished) => format!("It has finished: {}", finished.message),
        None if charge.iter().any(|(name, amount)| Some(amount) > before.charge.get(name)) => {
            "Its pods request more than it reserves".to_owned()
        }
        None => "It needs less than it reserves".to_owned(),
    };
    difference(&before.charge, &charge).map(|it| (Action::Charge, format!("{it}. {cause}")))
}

fn compare_waiting(
    before: Option<&WorkloadStatus>,
    after: &WorkloadRecord,
    charge: &ResourceList,
) -> Option<(Action, String)> {
    if let Some(admission) = after.reservation().filter(|_| holds_quota(after)) {
        let mut conditions = before.iter().flat_map(|it| &it.conditions);
        let waits = conditions.find(|it| it.type_ == keys::QUOTA_RESERVED);
        let waits =
            waits.map(|it| format!(". Its status says: {}", it.message)).unwrap_or_default();
        let queue = admission.cluster_queue.as_deref().unwrap_or_default();
        return Some((
            Action::Admit,
            format!("ClusterQueue {queue} has room for {}{waits}", amounts(charge)),
        ));
    }
    let requests = |status: &WorkloadStatus| {
        let all = status.resource_requests.iter().flat_map(|it| &it.resources);
        Some(total(all.map(|(name, amount)| (&**name, *amount)))).filter(|it| !it.is_empty())
    };
    let difference = difference(&requests(before?)?, &requests(&after.status)?)?;
    Some((
        Action::Charge,
        format!("{difference}. It waits, and that is what its pods will request"),
    ))
}

fn total<'a>(amounts: impl Iterator<Item = (&'a str, Quantity)>) -> ResourceList {
    let mut sums = ResourceList::new();
    for (name, amount) in amounts.filter(|(_, it)| !it.is_zero()) {
        sums.entry(name.to_owned())
            .and_modify(|it| *it = it.saturating_add(amount))
            .or_insert(amount);
    }
    sums
}

fn amounts(list: &ResourceList) -> String {
    Vec::from_iter(list.iter().map(|(name, amount)| format!("{name} {amount}"))).join(", ")
}

fn difference(before: &ResourceList, after: &ResourceList) -> Option<String> {
    let names = before.keys().chain(after.keys().filter(|it| !before.contains_key(*it)));
    let changed = Vec::from_iter(names.filter_map(|name| {
        let [from, to] = [before, after].map(|it| it.get(name).copied().unwrap_or_default());
        (from != to).then(|| format!("{name} from {from} to {to}"))
    }));
    (!changed.is_empty()).then(|| changed.join(", "))
}
