//! Which Workload each of an owner's real pods is charged to, and which pods are left over.

use std::collections::{BTreeMap, BTreeSet};

use sluice_crds::{Submitter, keys};
use sluice_engine::{IfTooLarge, Leftover, Name, ObjectKey, RealPodSet, RealPods};

use super::workloads::OwnerWorkloads;
use super::{MAIN, Owner, Phase, Pod, find, is_pending_slice, linked};
use crate::cache::{Cache, Charges, Ownership, WorkloadView};
use crate::model::{OwnerKey, OwnerKind};

/// The gated pods for which a reservation is to grow in place, and what follows if it cannot.
#[derive(Default)]
pub(super) struct Growth<'a> {
    pub(super) gated: Vec<&'a Pod>,
    pub(super) if_too_large: IfTooLarge,
}

/// Tells the engine of the real pods of every owner that has changed. To be called before it decides anything.
pub(crate) fn update_charges(cache: &mut Cache) {
    // One owner's charges can make another's stale, once.
    for _ in 0..2 {
        update_some_charges(cache, usize::MAX);
    }
}

pub(crate) fn update_some_charges(cache: &mut Cache, most: usize) {
    for owner in cache.take_stale_charges(most) {
        let charges = charges(cache, &owner);
        cache.set_charges(owner, charges);
    }
}

fn charges(cache: &Cache, key: &OwnerKey) -> Charges {
    let mut by_uid: BTreeMap<&Name, Vec<&Pod>> = BTreeMap::new();
    for pod in cache.pods().of(key).filter(|pod| pod.occupies(cache.now())) {
        by_uid.entry(&pod.owner_uid).or_default().push(pod);
    }
    if !by_uid.values().flatten().any(|pod| pod.ran_by_admission())
        && !cache.workloads_of(key).any(|it| it.is_reserved())
    {
        let real_pods = cache.workloads_of(key).map(|it| (it.record.key.clone(), None)).collect();
        return Charges { real_pods, ..Charges::default() };
    }
    let mut charges = Charges::default();
    let owner = find(cache, key);
    let OwnerWorkloads { current, slice, ownerless_workloads, .. } =
        OwnerWorkloads::new(cache, key, owner.as_deref());
    for workload in cache.workloads_of(key) {
        let is = |other: &WorkloadView<'_>| other.record.key == workload.record.key;
        let is_current = current.as_ref().is_some_and(is);
        let uid = workload.details.link().map(|link| &link.uid).filter(|_| {
            holds_quota(workload)
                && (is_current
                    || ownerless_workloads.iter().any(is)
                        && !is_pending_slice(cache, workload.record))
        });
        let real = uid.map(|uid| {
            let pods = by_uid.remove(uid).unwrap_or_default();
            real_pods(cache, workload, owner.as_deref().filter(|_| is_current), slice, &pods)
        });
        charges.real_pods.push((workload.record.key.clone(), real));
    }
    for (uid, pods) in by_uid {
        let leftover = leftover(cache, key, uid, &pods, &mut charges.first_slices);
        charges.leftovers.extend(leftover.map(|leftover| (leftover_key(key, uid), leftover)));
    }
    charges.adoption = current.zip(owner).map(|(current, owner)| {
        let own = leftover_key(key, owner.uid());
        let has_adopted = key.kind == OwnerKind::StatefulSet
            && charges.leftovers.iter().any(|(key, it)| *key == own && it.leaving_since.is_none());
        (current.record.key.clone(), has_adopted.then_some(own))
    });
    charges
}

fn holds_quota(workload: WorkloadView<'_>) -> bool {
    workload.is_reserved() && !workload.record.is_finished()
}

/// No real Workload has a slash in its name.
fn leftover_key(owner: &OwnerKey, uid: &str) -> ObjectKey {
    owner.key.sibling(&format!("{}/{}/{uid}", owner.kind.api().name, owner.key.name))
}

fn real_pods(
    cache: &Cache,
    workload: WorkloadView<'_>,
    owner: Option<&dyn Owner>,
    slice: Option<WorkloadView<'_>>,
    occupying: &[&Pod],
) -> RealPods {
    let declared = workload.record.pod_sets();
    let new = |name: &Name| RealPodSet { name: name.clone(), ..RealPodSet::default() };
    let mut pod_sets: Vec<_> = declared.iter().map(|it| new(&it.name)).collect();
    let index_of = |pod: &Pod| {
        let labelled = || declared.iter().position(|it| Some(&*it.name) == pod.overlay.pod_set());
        owner.and_then(|owner| owner.pod_set_of(pod)).or_else(labelled).unwrap_or(0)
    };
    let mut first = vec![None; pod_sets.len()];
    for pod in occupying {
        let index = index_of(pod);
        let Some(pod_set) = pod_sets.get_mut(index) else { continue };
        // A StatefulSet replaces the pods that it made before it was queued.
        let is_replaced = pod.owner.kind == OwnerKind::StatefulSet && !pod.ran_by_admission();
        if pod.is_deleting() || is_replaced {
            pod_set.stopping.add(&pod.requests);
        } else {
            pod_set.running.add(&pod.requests);
            pod_set.is_mixed |= **first[index].get_or_insert(&pod.requests) != pod.requests;
        }
    }
    let growth = owner.map(|owner| owner.growth(workload, slice)).unwrap_or_default();
    for pod in growth.gated {
        let index = index_of(pod);
        let Some(pod_set) = pod_sets.get_mut(index) else { continue };
        pod_set.gated.add(&pod.requests);
        pod_set.is_mixed |= **first[index].get_or_insert(&pod.requests) != pod.requests;
    }
    // Orphans that nothing replaces, as of a Job that is being deleted, take only their own places.
    let left = cache.pods_that_left(&workload.record.key).filter(|pod| pod.is_alive()).count();
    let places = declared.iter().map(|it| usize::try_from(it.live_count()).unwrap_or(0)).sum();
    let kind = workload.details.link().map(|link| link.owner.kind);
    let running = occupying.iter().filter(|pod| !pod.is_deleting()).count();
    RealPods {
        has_extra_pods: kind.is_some_and(OwnerKind::is_custom_job) && running > places,
        has_replaced_leftovers: kind.is_some_and(OwnerKind::is_job)
            && left > 0
            && left + occupying.len() > places,
        pod_sets,
        if_too_large: growth.if_too_large,
        is_stopped: owner.is_some_and(|owner| owner.phase() == Phase::Suspended),
        is_slow_to_stop: occupying.iter().any(|pod| pod.is_slow_to_stop(cache.now())),
    }
}

/// The charge for pods whose owner has no Workload that holds quota. `None` if Sluice let none of them run, or
/// another owner's reservation covers them.
fn leftover(
    cache: &Cache,
    key: &OwnerKey,
    uid: &Name,
    pods: &[&Pod],
    first_slices: &mut BTreeSet<ObjectKey>,
) -> Option<Leftover> {
    let own = cache
        .workloads_of(key)
        .find(|it| it.is_owned_by(uid) && it.is_reserved() && !it.was_replaced());
    let has_run = |pod: &&&Pod| (own.is_some() || pod.ran_by_admission()) && !pod.waits_for_place();
    let pods: Vec<_> = pods.iter().filter(has_run).collect();
    let newest = pods.iter().max_by_key(|pod| pod.submission.created)?;
    let source = own.or_else(|| {
        first_slices.extend(pods.iter().filter_map(|pod| pod.first_slice()));
        let slices = cache.slices_of(&newest.first_slice()?);
        slices.filter(WorkloadView::is_reserved).min_by_key(WorkloadView::was_replaced)
    });
    let owner_of = |source: WorkloadView<'_>| {
        let owner = linked(cache, source.details.link()?)?;
        Some((owner.submission().is_deleting, owner.phase()))
    };
    // If an owner is known and is not being deleted, its reservation is for the pods that it still has.
    let is_paying = |source: WorkloadView<'_>| {
        holds_quota(source)
            && (source.record.active || source.details.link().is_some())
            && owner_of(source).is_none_or(|(is_deleting, _)| is_deleting)
    };
    if own.is_none() && source.is_some_and(is_paying) {
        return None;
    }
    let are_left_behind = source.is_none_or(|source| match source.details.ownership {
        Ownership::Known(_) => {
            own.is_none() || owner_of(source).is_some_and(|(_, it)| it != Phase::Finished)
        }
        _ => true,
    });
    let are_leaving = !are_left_behind || pods.iter().all(|pod| pod.is_deleting());
    let Pod { overlay, submission, .. } = newest;
    let local_queue =
        overlay.label(keys::LOCAL_QUEUE_NAME).or(overlay.annotation(keys::LOCAL_QUEUE));
    let mut leftover = Leftover {
        workload: source.map(|source| source.record.key.clone()),
        local_queue: local_queue.map_or(submission.queue_name.clone(), Name::from),
        node_selector: overlay.node_selector().clone(),
        submitter: submission.annotations.get(keys::SUBMITTER).and_then(|it| Submitter::parse(it)),
        leaving_since: are_leaving.then_some(cache.now()),
        ..Leftover::default()
    };
    for pod in pods {
        let name = pod.overlay.pod_set().unwrap_or(MAIN);
        leftover.pod_sets.entry(name.into()).or_default().add(&pod.requests);
    }
    Some(leftover)
}
