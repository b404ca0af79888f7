//! Jobs that have a Workload for each group of their pods, such as a LeaderWorkerSet.
//!
//! All groups share one copy of the set, and so one worker. The first group chooses that worker. A group runs there
//! for as long as the copy of its own Workload does, and the set's copy stays while any group is to run there.

use sluice_crds::keys;
use sluice_engine::{Name, ObjectKey};

use super::jobs::JobKind;
use super::objects::Object;
use super::plan::Plan;
use super::{Manager, copies, original};
use crate::model::object::Kind;

/// Keeps each copy of the set in line with it, or deletes the copy. A group's own reconcile creates it.
pub(super) fn plan(manager: &Manager, api: &'static Kind, key: &ObjectKey) -> Plan {
    let mut plan = Plan::default();
    let kind = JobKind::of(manager, api).filter(|it| it.has_groups());
    let Some(kind) = kind.filter(|_| !manager.unserved.contains(api)) else { return plan };
    let set = manager.objects.get(api, key);
    for (name, worker) in manager.connected() {
        let Some(copy) = worker.objects.get(api, key) else { continue };
        let write = match set.as_ref().filter(|it| is_in_use(manager, it, name, &copy, None)) {
            Some(set) => copies::update_job(kind, &copy, set, None),
            None => copies::delete_job(&copy),
        };
        plan.on_worker(name, write);
    }
    plan
}

/// Whether a group, other than the one with the Workload `except`, is to run in this copy of the set.
pub(super) fn is_in_use(
    manager: &Manager,
    set: &Object,
    worker: &str,
    copy: &Object,
    except: Option<&ObjectKey>,
) -> bool {
    let is_there = |group: &Object| {
        let named = group.json["status"]["clusterName"].as_str();
        group.annotation(keys::DISPATCHED_TO).or(named) == Some(worker)
            && except != Some(&group.reference.key)
    };
    !set.is_deleting()
        && !copy.is_deleting()
        && copies::is_copy_of(copy, set)
        && groups_to_run(manager, set).any(|it| is_there(&it))
}

/// The only workers that a group may be offered to. `None` if it is the one to choose for the set.
pub(super) fn workers_for(manager: &Manager, set: &Object, group: &ObjectKey) -> Option<Vec<Name>> {
    let chosen = manager.connected().find(|(name, worker)| {
        let copy = worker.objects.get(set.reference.kind, &set.reference.key);
        copy.is_some_and(|copy| is_in_use(manager, set, name, &copy, None))
    });
    let is_first =
        || groups_to_run(manager, set).next().is_some_and(|it| it.reference.key == *group);
    (chosen.is_some() || !is_first()).then(|| Vec::from_iter(chosen.map(|(name, _)| name.clone())))
}

/// Whether the set may be running on a worker other than `winner`, or has yet to go from that one.
pub(super) fn has_other_copy(manager: &Manager, set: &Object, winner: &Name) -> bool {
    let (kind, key) = (set.reference.kind, &set.reference.key);
    let all = manager.connected().filter_map(|(name, it)| Some((name, it.objects.get(kind, key)?)));
    match &Vec::from_iter(all)[..] {
        [] => {
            manager.objects.naming(kind, key).any(|it| it.annotation(keys::DISPATCHED_TO).is_some())
        }
        [(name, copy)] => *name != winner || !is_in_use(manager, set, name, copy, None),
        _ => true,
    }
}

/// In the order of their names, which puts group 0 first.
fn groups_to_run(manager: &Manager, set: &Object) -> impl Iterator<Item = Object> {
    manager.objects.naming(set.reference.kind, &set.reference.key).filter(original::is_to_run)
}
