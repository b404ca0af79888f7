//! Pods that name a group, and start together under one Workload of that name.

mod housekeeping;
mod members;
mod vacancies;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};
use sluice_crds::{ReclaimablePod, keys};
use sluice_engine::{IfTooLarge, Outcome, OwnerReport, PodSetShape, WorkloadRecord};

use self::members::{Member, Role};
use super::gated_pods::GatedPods;
use super::{
    Growth, OwnedPodSet, Owner, Phase, Pod, StartContext, StopCause, Submission, gates, not_found,
};
use crate::cache::{Cache, WorkloadView};
use crate::kinds::overlay::Conflict;
use crate::kinds::pod::State;
use crate::model::{OwnerKey, Plan, Write};

pub(super) struct Group<'a> {
    cache: &'a Cache,
    name: &'a str,
    /// Sorted by their claim to a place in a role, the best first.
    members: Vec<Member<'a>>,
    /// The pods that name the group, and are another user's. They are not members.
    foreign_pods: Vec<Member<'a>>,
    workload: Option<WorkloadView<'a>>,
    /// Empty while there is no Workload.
    roles: Vec<Role<'a>>,
    /// The index of each pod's role, by its UID.
    role_of: HashMap<&'a str, usize>,
    submission: Submission,
}

impl<'a> Group<'a> {
    /// A group exists for as long as it has a pod or a Workload.
    pub(super) fn new(cache: &'a Cache, key: &'a OwnerKey) -> Option<Self> {
        let member = |pod: &'a Pod| Some(Member { pod, membership: pod.membership.as_deref()? });
        let mut members: Vec<_> = cache.pods().of(key).filter_map(member).collect();
        members.sort_by_cached_key(Member::claim_order);
        let workload = cache.workloads_of(key).next();
        let user = match workload {
            Some(workload) => workload.details.user.as_ref(),
            None => representative(&members).and_then(|pod| pod.submission.user.as_ref()),
        };
        // Another user's pod that runs stays a member, so that it is counted and can be stopped.
        let (foreign_pods, members): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| {
            member.pod.submission.is_foreign_to(user) && !member.pod.is_ungated()
        });
        // A stop deletes the members that asked for it, so it lasts until a member says otherwise.
        let asked = members.iter().filter_map(|it| it.pod.submission.stop).max();
        let stop = asked.or(workload.map(|it| it.details.is_stopped_by_owner));
        let submission = match representative(&members) {
            Some(pod) => Submission { is_deleting: false, stop, ..pod.submission.clone() },
            None => Submission::of_workload(workload?),
        };
        let roles =
            workload.map(|it| members::roles(&members, it, cache.now())).unwrap_or_default();
        let mut role_of = HashMap::new();
        for (index, role) in roles.iter().enumerate() {
            role_of.extend(role.quota_users().into_iter().map(|pod| (&*pod.object().uid, index)));
        }
        let name = &key.key.name;
        Some(Self { cache, name, members, foreign_pods, workload, roles, role_of, submission })
    }

    fn pods(&self) -> impl Iterator<Item = &'a Pod> + Clone {
        self.members.iter().map(|member| member.pod)
    }

    fn live(&self) -> Vec<Member<'a>> {
        self.members.iter().copied().filter(Member::is_live).collect()
    }

    /// Under fast admission the members come one by one, and each role needs only its first.
    fn lacks_pods(&self) -> bool {
        let is_fast = self.members.iter().any(|member| member.membership.is_fast);
        self.roles.iter().any(|role| {
            let to_run = role.count - role.succeeded.min(role.count);
            role.alive() < if is_fast { to_run.min(1) } else { to_run }
        })
    }

    /// Whether the group goes on without a member that has failed. Under fast admission, a member that is
    /// absent may be still to come.
    fn continues_without_failed(&self) -> bool {
        let memberships = || self.members.iter().map(|member| member.membership);
        memberships().any(|it| !it.is_retriable)
            && memberships().all(|it| !it.is_fast && !it.is_serving)
    }

    fn has_started(&self) -> bool {
        self.roles.iter().any(|role| role.succeeded > 0)
            || self.pods().any(|pod| pod.state != State::Gated)
    }

    fn outcome(&self) -> Option<Outcome> {
        let (succeeded, total) = match self.workload {
            Some(_) => self.roles.iter().fold((0, 0), |(done, total), role| {
                (done + i64::from(role.succeeded), total + i64::from(role.count))
            }),
            None => (
                self.members.iter().filter(|member| member.has_succeeded()).count() as i64,
                self.members.first()?.membership.total?.into(),
            ),
        };
        let is_final = |Member { pod, membership }: &Member<'_>| {
            !membership.is_retriable && !membership.is_serving && !pod.is_termination_target
        };
        let message = format!("Pods succeeded: {succeeded}/{total}.");
        if succeeded >= total {
            Some(Outcome { reason: "Succeeded", message })
        } else if self.pods().all(Pod::is_terminal) && self.members.iter().any(is_final) {
            Some(Outcome { reason: "Failed", message })
        } else {
            not_found().outcome.filter(|_| self.is_abandoned())
        }
    }

    /// Whether every pod was deleted, other than by an eviction, after which replacements are awaited.
    fn is_abandoned(&self) -> bool {
        let awaits_replacements = self.workload.is_some_and(|workload| {
            self.cache.engine().eviction(&workload.record.key).is_some()
                && (workload.details.references.is_empty()
                    || self.pods().any(|pod| pod.is_termination_target))
        });
        self.pods().all(Pod::is_deleting) && !awaits_replacements
    }
}

/// The pod whose labels and submitter are the group's.
fn representative<'a>(members: &[Member<'a>]) -> Option<&'a Pod> {
    members.iter().find(|member| member.pod.is_alive()).or(members.first()).map(|member| member.pod)
}

impl Owner for Group<'_> {
    fn submission(&self) -> &Submission {
        &self.submission
    }

    fn uid(&self) -> &str {
        ""
    }

    fn workload_names(&self) -> Vec<String> {
        vec![self.name.to_owned()]
    }

    fn ownership_metadata(&self) -> Value {
        json!({"annotations": {keys::IS_GROUP_WORKLOAD: "true"}, "ownerReferences": self.references()})
    }

    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String> {
        members::compose(&self.live())
    }

    /// While the Workload waits it follows the group exactly. Once it holds quota, members that do
    /// not fit it are left gated, so that one mismatched pod cannot end the others.
    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool {
        let record = workload.record;
        if workload.is_reserved() || self.submission.prebuilt.is_some() {
            return !self.pods().any(Pod::is_alive)
                || self.roles.iter().any(|role| !role.pods.is_empty());
        }
        let Ok(pod_sets) = self.pod_sets() else {
            return true;
        };
        let same = |(ours, theirs): (&Arc<OwnedPodSet>, &PodSetShape)| {
            let same_pod = match (&ours.shape.pod, &theirs.pod) {
                (Ok(pod), Ok(role)) if !ours.template.overlay.is_gated() => pod.same_requests(role),
                (pod, role) => pod == role,
            };
            ours.shape.name == theirs.name && ours.shape.count == theirs.count && same_pod
        };
        record.queue_name == self.submission.queue_name
            && record.max_execution_seconds == self.submission.max_execution_seconds
            && pod_sets.len() == record.pod_sets().len()
            && pod_sets.iter().zip(record.pod_sets()).all(same)
    }

    fn phase(&self) -> Phase {
        match gates::phase(self.pods(), self.cache.now()) {
            Phase::Suspended | Phase::Draining if self.outcome().is_some() => Phase::Finished,
            phase => phase,
        }
    }

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport {
        let is_up = |role: &Role<'_>| {
            let ready = role.pods.iter().filter(|pod| pod.is_alive() && pod.is_ready).count();
            ready as i64 + i64::from(role.succeeded) >= i64::from(role.count)
        };
        let reclaimable = |(pod_set, role): (&PodSetShape, &Role<'_>)| ReclaimablePod {
            name: pod_set.name.to_string(),
            count: role.succeeded.min(role.count),
        };
        let rest = || self.roles.iter().flat_map(|role| &role.pods).filter(|pod| pod.is_alive());
        let is_rest_up = self.continues_without_failed()
            && rest().next().is_some()
            && rest().all(|pod| pod.is_ready);
        OwnerReport {
            outcome: self.outcome(),
            stopped: !self.pods().any(|pod| pod.occupies(self.cache.now())),
            pods_ready: Some(is_rest_up || self.roles.iter().all(is_up)),
            lacks_pods: self.submission.prebuilt.is_none().then(|| self.lacks_pods()),
            reclaimable: workload.pod_sets().iter().zip(&self.roles).map(reclaimable).collect(),
            ..OwnerReport::default()
        }
    }

    fn is_short_of_pods(&self) -> Option<bool> {
        let is_short = |role: &Role<'_>| role.alive().saturating_add(role.succeeded) < role.count;
        Some(!self.continues_without_failed() && self.roles.iter().any(is_short))
    }

    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict> {
        let mut plan = Plan::default();
        if self.has_started() || !self.lacks_pods() || self.submission.prebuilt.is_some() {
            // The write that adds a new member to the Workload's owners fails if the group was ended
            // meanwhile, so it goes first.
            let referenced = housekeeping::referenced(context.workload);
            let is_referenced = |pod: &Pod| referenced.contains(&*pod.object().uid);
            for (index, role) in self.roles.iter().enumerate() {
                plan.merge(gates::lift(context, index, &role.quota_users(), is_referenced)?);
            }
        }
        Ok(plan)
    }

    fn pod_set_of(&self, pod: &Pod) -> Option<usize> {
        self.role_of.get(&*pod.object().uid).copied()
    }

    /// A member that comes late, or in place of another, may be larger than its role.
    fn growth(&self, workload: WorkloadView<'_>, _: Option<WorkloadView<'_>>) -> Growth<'_> {
        let placed = self.roles.iter().enumerate().flat_map(|(index, role)| {
            let pods = role.quota_users();
            GatedPods::new(self.cache, workload.record, index, &pods, role.count, |_| true).placed
        });
        let runs = self.pods().any(|pod| pod.is_alive() && pod.is_ungated());
        let if_too_large = if runs { IfTooLarge::Wait } else { IfTooLarge::Requeue };
        Growth { gated: placed.collect(), if_too_large }
    }

    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write> {
        let spares_none = workload.is_some_and(|workload| workload.record.deleting);
        let pods = self.pods().filter(|pod| spares_none || pod.is_ungated());
        gates::stop(pods, why, self.cache.now())
    }

    fn is_deleted_with_workload(&self) -> bool {
        self.pods().any(|pod| !pod.is_deleting())
    }

    fn housekeeping(&self, _: Option<WorkloadView<'_>>) -> Plan {
        let mut plan = self.plan_housekeeping();
        plan.merge(self.reject_foreign_pods());
        plan
    }
}
