//! The members of a pod group, role by role.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use sluice_engine::{PodSetShape, Requests};

use crate::cache::WorkloadView;
use crate::kinds::adapter::MAX_POD_SETS;
use crate::kinds::pod::{Membership, State};
use crate::model::digest::short_sha256;
use crate::reconcile::owners::{OwnedPodSet, Pod, Submission, count};

/// The longest name of a pod set.
const MAX_NAME: usize = 63;
const SIZE_DIGITS: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) pod: &'a Pod,
    pub(super) membership: &'a Membership,
}

/// The members that fill one pod set of the Workload.
#[derive(Default)]
pub(super) struct Role<'a> {
    pub(super) count: i32,
    /// The members that have a place in the role, the best claim first.
    pub(super) pods: Vec<&'a Pod>,
    /// How many members have succeeded, including those that have been deleted since.
    pub(super) succeeded: i32,
    /// The alive members that the role has no room for.
    pub(super) excess: Vec<&'a Pod>,
    /// The members that have no place in the role, and still occupy a node.
    pub(super) leaving: Vec<&'a Pod>,
}

impl Member<'_> {
    /// A serving group has no use for a member that has ended, however it ended.
    pub(super) fn has_succeeded(&self) -> bool {
        self.pod.state == State::Succeeded
            && !self.pod.is_termination_target
            && !self.membership.is_serving
    }

    pub(super) fn is_live(&self) -> bool {
        self.pod.is_alive() || self.has_succeeded()
    }

    /// A sort key. The member that sorts first has the best claim to a place: it has started, and came first.
    pub(super) fn claim_order(&self) -> impl Ord + use<> {
        let Submission { created, object, .. } = &self.pod.submission;
        (!self.has_succeeded(), self.pod.state == State::Gated, *created, object.key.name.clone())
    }

    /// How a success is remembered once the pod is gone.
    pub(super) fn success_record(&self, role: &str) -> String {
        let uid = &self.pod.object().uid;
        format!("{role}/{}", &uid[..uid.floor_char_boundary(13)])
    }

    /// The index of the member's pod set. The error says why the Workload has no place for it.
    pub(super) fn place_in(&self, workload: WorkloadView<'_>) -> Result<usize, String> {
        let first = self.places_in(workload)?.first().copied();
        first.ok_or_else(|| "the Workload has no pod set for its role".to_owned())
    }

    /// The pod sets that the member could fill, those with the same requests first.
    fn places_in(&self, workload: WorkloadView<'_>) -> Result<Vec<usize>, String> {
        let (record, pod_sets) = (workload.record, workload.record.pod_sets());
        let all = |test: &dyn Fn(&PodSetShape) -> bool| -> Vec<usize> {
            (0..pod_sets.len()).filter(|&index| test(&pod_sets[index])).collect()
        };
        let mut of_its_role = all(&|it| is_of_role(&it.name, &self.membership.role));
        of_its_role.sort_by_key(|&index| !self.requests_like(&pod_sets[index]));
        if self.pod.state != State::Gated && self.pod.state != State::Starting {
            let started_as = all(&|it| Some(&*it.name) == self.pod.overlay.pod_set());
            return Ok(if started_as.is_empty() { of_its_role } else { started_as });
        }
        let total: i64 = pod_sets.iter().map(|pod_set| i64::from(pod_set.count)).sum();
        if self.membership.total.map(i64::from) != Some(total) {
            return Err(format!("it disagrees with its group, whose size is {total}"));
        }
        let (submission, queue) = (&self.pod.submission, &record.queue_name);
        if submission.queue_name != *queue && submission.prebuilt.is_none() {
            return Err(format!("it disagrees with its group, whose queue is {queue}"));
        }
        // Another operator may have given the same shape another name.
        let same_shape =
            || all(&|it| self.pod.shape().is_some_and(|pod| it.pod.as_ref() == Ok(pod)));
        Ok(if of_its_role.is_empty() { same_shape() } else { of_its_role })
    }

    fn requests_like(&self, pod_set: &PodSetShape) -> bool {
        let shapes = pod_set.pod.as_ref().ok().zip(self.pod.shape());
        shapes.is_some_and(|(role, pod)| role.same_requests(pod))
    }
}

/// The name of the pod set for the members of one size, in a role that has several sizes. Another
/// webhook can make that so, by changing some of them after they were given their role.
fn sized_role(role: &str, requests: &Requests) -> String {
    let size = short_sha256(&serde_json::json!(requests.to_list()).to_string(), SIZE_DIGITS);
    format!("{}-{size}", role_stem(role))
}

fn role_stem(role: &str) -> &str {
    &role[..role.floor_char_boundary(MAX_NAME - SIZE_DIGITS - 1)]
}

fn is_of_role(pod_set: &str, role: &str) -> bool {
    let size = pod_set.strip_prefix(role_stem(role)).and_then(|rest| rest.strip_prefix('-'));
    pod_set == role
        || size.is_some_and(|it| {
            it.len() == SIZE_DIGITS && it.bytes().all(|digit| digit.is_ascii_hexdigit())
        })
}

impl<'a> Role<'a> {
    /// The pods that use the role's quota, or wait to.
    pub(super) fn quota_users(&self) -> Vec<&'a Pod> {
        [&self.pods[..], &self.leaving].concat()
    }

    pub(super) fn alive(&self) -> i32 {
        count(self.pods.iter().filter(|pod| pod.is_alive()))
    }
}

/// Sorts the members into the Workload's pod sets. `members` is sorted by claim to a place, the best first.
pub(super) fn roles<'a>(
    members: &[Member<'a>],
    workload: WorkloadView<'_>,
    now: Timestamp,
) -> Vec<Role<'a>> {
    let (pod_sets, success_records) =
        (workload.record.pod_sets(), &workload.details.succeeded_members);
    let role = |pod_set: &PodSetShape| {
        let is_its_own = |record: &&String| record.split('/').next() == Some(&pod_set.name);
        let succeeded = count(success_records.iter().filter(is_its_own));
        Role { count: pod_set.count, succeeded, ..Role::default() }
    };
    let mut roles: Vec<Role<'a>> = pod_sets.iter().map(role).collect();
    let mut filled = vec![0_i32; roles.len()];
    let mut placed: Vec<_> =
        members.iter().map(|it| (it, it.places_in(workload).unwrap_or_default())).collect();
    // A gated member of another size takes only a place that no member of the right size wants.
    placed.sort_by_key(|(member, places)| {
        member.pod.state == State::Gated
            && !places.first().is_some_and(|&it| member.requests_like(&pod_sets[it]))
    });
    for (member, places) in placed {
        let has_room = |&&index: &&usize| {
            roles[index].succeeded.saturating_add(filled[index]) < roles[index].count
        };
        let Some(&index) = places.iter().find(has_room).or(places.first()) else {
            continue;
        };
        if !member.is_live() {
            roles[index].leaving.extend(member.pod.occupies(now).then_some(member.pod));
            continue;
        }
        let role = &mut roles[index];
        if member.has_succeeded() {
            role.succeeded +=
                i32::from(!success_records.contains(&member.success_record(&pod_sets[index].name)));
        } else if role.succeeded.saturating_add(filled[index]) < role.count {
            filled[index] += 1;
        } else {
            role.excess.push(member.pod);
            role.leaving.extend(member.pod.occupies(now).then_some(member.pod));
            continue;
        }
        role.pods.push(member.pod);
    }
    roles
}

/// The size that the live members agree on. The error says what they disagree about.
pub(super) fn agreed_total(live: &[Member<'_>]) -> Result<usize, String> {
    let first = live.first().ok_or("the group has fewer runnable pods than expected: none")?;
    let agree_on = |what: &str, same: &dyn Fn(&Member<'_>) -> bool| {
        let Some(other) = live.iter().find(|member| !same(member)) else { return Ok(()) };
        let (one, other) = (&first.pod.object().key.name, &other.pod.object().key.name);
        Err(format!("pods {one} and {other} of the group disagree on {what}"))
    };
    let (total, submission) = (first.membership.total, &first.pod.submission);
    agree_on("its size, in pod-group-total-count", &|it| it.membership.total == total)?;
    agree_on("the queue", &|it| it.pod.submission.queue_name == submission.queue_name)?;
    agree_on("the labels to copy", &|it| it.pod.submission.labels == submission.labels)?;
    let total = total.and_then(|total| total.try_into().ok());
    total.ok_or_else(|| "pod-group-total-count must be a number above 0".to_owned())
}

/// One pod set for each role and size, by name. The error says why the group is not ready for a Workload.
pub(super) fn compose(live: &[Member<'_>]) -> Result<Vec<Arc<OwnedPodSet>>, String> {
    let total = agreed_total(live)?;
    if !live.iter().any(|member| member.pod.is_alive()) {
        return Err("the group has no pod that is still to run".to_owned());
    }
    let mut by_role: BTreeMap<String, (Member<'_>, i32)> = BTreeMap::new();
    match live {
        [first, ..] if first.membership.is_fast => {
            let Membership { role, total, .. } = first.membership;
            by_role.insert(role.clone(), (*first, total.unwrap_or(1)));
        }
        _ if live.len() < total => {
            return Err(format!(
                "the group has fewer runnable pods than expected: its size is {total}"
            ));
        }
        // The last members are those still gated, whose specs no start has added to.
        _ => {
            let mut sizes: HashMap<&str, HashSet<&Requests>> = HashMap::new();
            for member in &live[..total] {
                sizes.entry(&member.membership.role).or_default().insert(&member.pod.requests);
            }
            for member in live[..total].iter().rev() {
                let role = &member.membership.role;
                let is_uniform = sizes.get(&**role).is_none_or(|sizes| sizes.len() == 1);
                let name =
                    if is_uniform { role.clone() } else { sized_role(role, &member.pod.requests) };
                by_role.entry(name).or_insert((*member, 0)).1 += 1;
            }
        }
    }
    let roles = by_role.len();
    if roles > MAX_POD_SETS {
        return Err(format!("the group has {roles} roles, and the limit is {MAX_POD_SETS}"));
    }
    let pod_sets = by_role.into_iter().filter_map(|(role, (model, count))| {
        Some(Arc::new(model.pod.pod_set.as_ref()?.resized(&role, count)))
    });
    Ok(pod_sets.collect())
}
