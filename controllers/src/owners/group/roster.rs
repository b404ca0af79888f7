//! Who is in a pod group, role by role.

use std::collections::BTreeMap;
use std::sync::Arc;

use sluice_engine::Engine;

use crate::cache::WorkloadView;
use crate::owners::pod::{Membership, State};
use crate::owners::{OwnedPodSet, Pod};

/// A Workload has at most this many pod sets.
const MAX_ROLES: usize = 18;

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) pod: &'a Pod,
    pub(super) says: &'a Membership,
}

/// The members that fill one pod set of the Workload.
#[derive(Default)]
pub(super) struct Role<'a> {
    pub(super) count: i32,
    /// Those with the best claim first.
    pub(super) pods: Vec<&'a Pod>,
    /// Including those that have been deleted since.
    pub(super) succeeded: i32,
    /// Alive, and beyond what the role has room for.
    pub(super) excess: Vec<&'a Pod>,
}

impl Member<'_> {
    /// A serving group has no use for a member that has ended, however it ended.
    pub(super) fn has_succeeded(&self) -> bool {
        self.pod.state == State::Succeeded && !self.pod.is_condemned && !self.says.is_serving
    }

    pub(super) fn is_live(&self) -> bool {
        self.pod.is_alive() || self.has_succeeded()
    }

    /// The least has the best claim to a place: it has started, and came first.
    pub(super) fn seniority(&self) -> impl Ord + use<> {
        (
            !self.has_succeeded(),
            self.pod.state == State::Gated,
            self.pod.submission.created,
            self.pod.object().key.name.clone(),
        )
    }

    /// How a success is remembered once the pod is gone.
    pub(super) fn receipt(&self, role: &str) -> String {
        let uid = &self.pod.object().uid;
        format!("{role}/{}", &uid[..uid.floor_char_boundary(13)])
    }

    /// The index of its pod set. The error says why the Workload has no place for it.
    pub(super) fn place_in(
        &self,
        workload: WorkloadView<'_>,
        engine: &Engine,
    ) -> Result<usize, String> {
        let (record, pod_sets) = (workload.record, workload.record.pod_sets());
        let named = |name: &str| pod_sets.iter().position(|pod_set| *pod_set.name == *name);
        if self.pod.state != State::Gated && self.pod.state != State::Starting {
            let started_as = self.pod.overlay.pod_set().and_then(named);
            return started_as
                .or(named(&self.says.role))
                .ok_or_else(|| "the Workload has no pod set for its role".to_owned());
        }
        let total: i64 = pod_sets.iter().map(|pod_set| i64::from(pod_set.count)).sum();
        if self.says.total.map(i64::from) != Some(total) {
            return Err(format!("it disagrees with its group, whose size is {total}"));
        }
        if self.pod.submission.queue_name != record.queue_name
            && self.pod.submission.prebuilt.is_none()
        {
            return Err(format!(
                "it disagrees with its group, whose queue is {}",
                record.queue_name
            ));
        }
        let shapes = |index: usize| pod_sets[index].pod.as_ref().ok().zip(self.pod.shape());
        // Another operator may have given the same shape another name.
        let lookalike = || {
            (0..pod_sets.len()).find(|&index| shapes(index).is_some_and(|(role, pod)| role == pod))
        };
        let index = named(&self.says.role)
            .or_else(lookalike)
            .ok_or("the Workload has no pod set for its role")?;
        match shapes(index) {
            Some((role, pod)) if engine.would_cover(&record.key.namespace, role, pod) => Ok(index),
            _ => Err(format!("it requests more than its role {} does", self.says.role)),
        }
    }
}

impl Role<'_> {
    pub(super) fn alive(&self) -> i32 {
        self.pods.iter().filter(|pod| pod.is_alive()).count().try_into().unwrap_or(i32::MAX)
    }
}

/// Sorts the members into the Workload's pod sets. `members` is in order of seniority.
pub(super) fn roles<'a>(
    members: &[Member<'a>],
    workload: WorkloadView<'_>,
    engine: &Engine,
) -> Vec<Role<'a>> {
    let (pod_sets, receipts) = (workload.record.pod_sets(), &workload.details.succeeded_members);
    let role = |pod_set: &sluice_engine::PodSetShape| {
        let remembered = receipts
            .iter()
            .filter(|receipt| receipt.split('/').next() == Some(&pod_set.name))
            .count();
        Role {
            count: pod_set.count,
            succeeded: remembered.try_into().unwrap_or(i32::MAX),
            ..Role::default()
        }
    };
    let mut roles: Vec<Role<'a>> = pod_sets.iter().map(role).collect();
    let mut seated = vec![0; roles.len()];
    for member in members.iter().filter(|member| member.is_live()) {
        let Ok(index) = member.place_in(workload, engine) else {
            continue;
        };
        let role = &mut roles[index];
        if member.has_succeeded() {
            role.succeeded += i32::from(!receipts.contains(&member.receipt(&pod_sets[index].name)));
        } else if role.succeeded.saturating_add(seated[index]) < role.count {
            seated[index] += 1;
        } else {
            role.excess.push(member.pod);
            continue;
        }
        role.pods.push(member.pod);
    }
    roles
}

/// The size that the live members agree on. The error says what they disagree about.
pub(super) fn agreed_total(live: &[Member<'_>]) -> Result<usize, String> {
    let first = live.first().ok_or("the group has fewer runnable pods than expected: none")?;
    let differs = |what: &str, same: &dyn Fn(&Member<'_>) -> bool| match live
        .iter()
        .find(|member| !same(member))
    {
        Some(other) => Err(format!(
            "pods {} and {} of the group disagree on {what}",
            first.pod.object().key.name,
            other.pod.object().key.name
        )),
        None => Ok(()),
    };
    differs("its size, in pod-group-total-count", &|other| other.says.total == first.says.total)?;
    differs("the queue", &|other| {
        other.pod.submission.queue_name == first.pod.submission.queue_name
    })?;
    differs("the labels to copy", &|other| {
        other.pod.submission.labels == first.pod.submission.labels
    })?;
    first
        .says
        .total
        .and_then(|total| total.try_into().ok())
        .ok_or_else(|| "pod-group-total-count must be a number above 0".to_owned())
}

/// One pod set for each role, by name. The error says why the group is not ready for a Workload.
pub(super) fn compose(live: &[Member<'_>]) -> Result<Vec<Arc<OwnedPodSet>>, String> {
    let total = agreed_total(live)?;
    if !live.iter().any(|member| member.pod.is_alive()) {
        return Err("the group has no pod that is still to run".to_owned());
    }
    let mut by_role: BTreeMap<&str, (Member<'_>, i32)> = BTreeMap::new();
    match live {
        [first, ..] if first.says.is_fast => {
            by_role.insert(&first.says.role, (*first, first.says.total.unwrap_or(1)));
        }
        _ if live.len() < total => {
            return Err(format!(
                "the group has fewer runnable pods than expected: its size is {total}"
            ));
        }
        // The last are those still gated, whose specs no start has added to.
        _ => {
            for member in live[..total].iter().rev() {
                let (model, count) = by_role.entry(&member.says.role).or_insert((*member, 0));
                *count += 1;
                if !model
                    .pod
                    .shape()
                    .zip(member.pod.shape())
                    .is_none_or(|(model, pod)| model.same_requests(pod))
                {
                    let names = [model, member].map(|member| &member.pod.object().key.name);
                    return Err(format!(
                        "pods {} and {} have the same role-hash and different requests",
                        names[0], names[1]
                    ));
                }
            }
        }
    }
    if by_role.len() > MAX_ROLES {
        return Err(format!("the group has {} roles, and the limit is {MAX_ROLES}", by_role.len()));
    }
    let pod_sets = by_role.into_iter().filter_map(|(role, (model, count))| {
        Some(Arc::new(model.pod.pod_set.as_ref()?.resized(role, count)))
    });
    Ok(pod_sets.collect())
}
