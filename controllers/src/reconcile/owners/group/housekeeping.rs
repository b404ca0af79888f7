//! A group's finalizers, owner references and surplus members.
//!
//! A deleted member keeps its finalizer until its Workload has recorded what must outlive it, and for as long
//! as [`vacancies`](super::vacancies) says.

use std::collections::HashSet;

use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{Event, Urgency};

use super::Group;
use super::members::{self, Member};
use crate::cache::WorkloadView;
use crate::kinds::pod::State;
use crate::model::{Plan, Write};
use crate::reconcile::owners::wrap::reference;
use crate::reconcile::owners::{Pod, gates};

/// The UIDs of the Workload's owners.
pub(super) fn referenced(workload: WorkloadView<'_>) -> HashSet<&str> {
    let references = workload.details.references.iter();
    references.map(|reference| reference.uid.as_str()).collect()
}

impl<'a> Group<'a> {
    /// Evicted members are left out, or the garbage collector would delete the Workload with them.
    pub(super) fn references(&self) -> Vec<Value> {
        let staying = self.pods().filter(|pod| !pod.is_termination_target);
        staying.map(|pod| reference(pod.object(), false)).collect()
    }

    pub(super) fn plan_housekeeping(&self) -> Plan {
        let Some(workload) = self.workload.filter(WorkloadView::is_alive) else {
            let is_over = self.workload.is_some() || self.outcome().is_some();
            let done = self.members.iter().filter(|member| {
                member.pod.is_deleting() || !member.is_live() || (is_over && !member.pod.is_alive())
            });
            let mut plan = Plan::of(done.filter_map(|member| gates::remove_finalizer(member.pod)));
            plan.merge(self.without_workload());
            return plan;
        };
        if self.outcome().is_some() {
            return Plan::default();
        }
        let referenced = referenced(workload);
        let is_referenced = |pod: &Pod| referenced.contains(&*pod.object().uid);
        let has_wrong_reference = |pod: &Pod| {
            if pod.is_termination_target {
                is_referenced(pod)
            } else {
                !pod.is_deleting() && !is_referenced(pod)
            }
        };
        let is_outdated = self.pods().any(has_wrong_reference);
        // Without an owner that stays, the garbage collector would delete the Workload that a new member needs.
        let has_lasting_owner = self.pods().any(|pod| !pod.is_deleting() && is_referenced(pod));
        let is_needed = |pod: &Pod| {
            is_referenced(pod) && (pod.is_termination_target || (is_outdated && !has_lasting_owner))
        };
        let unreplaced = self.unreplaced(workload);
        let mut success_records = Vec::new();
        let mut plan = Plan::default();
        for member in &self.members {
            let pod = member.pod;
            if let Some(success_record) = self.missing_success_record(member, workload) {
                success_records.push(success_record);
            } else if pod.is_termination_target && !pod.is_deleting() {
                // The operator set `TerminationTarget` and stopped before the delete. The pod could never
                // count as a success.
                plan.writes.push(Write::delete(pod.object().clone(), Urgency::Urgent));
            } else if !unreplaced.contains(&*pod.object().uid)
                && if pod.is_deleting() { !is_needed(pod) } else { pod.state == State::Failed }
            {
                plan.writes.extend(gates::remove_finalizer(pod));
            }
        }
        if !success_records.is_empty() || is_outdated {
            plan.writes.push(self.record(workload, &success_records));
        }
        if self.submission.prebuilt.is_none() {
            let excess = self.roles.iter().flat_map(|role| role.excess.iter().copied());
            plan.merge(self.delete_excess(excess));
        }
        for member in self.members.iter().filter(|member| gates::is_waiting(member.pod)) {
            if let Err(why) = member.place_in(workload) {
                plan.merge(gates::not_covered(member.pod, &why));
            }
        }
        plan
    }

    pub(super) fn reject_foreign_pods(&self) -> Plan {
        let user = self.submission.user.as_deref().unwrap_or_default();
        let why = format!("the group {} belongs to another user, {user:?}", self.name);
        let mut plan = Plan::default();
        for &Member { pod, .. } in &self.foreign_pods {
            plan.merge(match pod.is_alive() {
                true => gates::not_covered(pod, &why),
                false => Plan::of(gates::remove_finalizer(pod)),
            });
        }
        plan
    }

    fn without_workload(&self) -> Plan {
        let live = self.live();
        match (self.workload, live.iter().find(|member| member.pod.state == State::Gated)) {
            (Some(workload), Some(member)) if !workload.record.deleting => {
                let message = format!(
                    "The group's Workload {} has finished; delete it, or use another name",
                    workload.record.key
                );
                Plan::warning(member.pod.object(), "WorkloadNameConflict", message)
            }
            (None, _) if self.submission.prebuilt.is_none() => {
                let surplus = live.iter().skip(members::agreed_total(&live).unwrap_or(usize::MAX));
                self.delete_excess(surplus.map(|member| member.pod).filter(|pod| pod.is_alive()))
            }
            _ => Plan::default(),
        }
    }

    /// The record of a member that succeeded and is about to be deleted, unless the Workload has it.
    fn missing_success_record(
        &self,
        member: &Member<'_>,
        workload: WorkloadView<'_>,
    ) -> Option<String> {
        if !member.has_succeeded() || !member.pod.is_deleting() {
            return None;
        }
        let index = member.place_in(workload).ok()?;
        Some(member.success_record(&workload.record.pod_sets()[index].name))
            .filter(|success_record| !workload.details.succeeded_members.contains(success_record))
    }

    fn record(&self, workload: WorkloadView<'_>, success_records: &[String]) -> Write {
        let others = workload.details.references.iter().filter(|reference| reference.kind != "Pod");
        let references: Vec<_> =
            others.map(|reference| json!(reference)).chain(self.references()).collect();
        let mut metadata = json!({"ownerReferences": references});
        if !success_records.is_empty() {
            let all = workload.details.succeeded_members.iter().chain(success_records);
            let all: Vec<&str> = all.map(String::as_str).collect();
            metadata["annotations"] = json!({keys::SUCCEEDED_MEMBERS: all.join(",")});
        }
        let added = references.len().saturating_sub(workload.details.references.len());
        let event =
            Event::normal("OwnerReferencesAdded", format!("Added {added} owner reference(s)"));
        workload.patch(json!({"metadata": metadata})).with_events((added > 0).then_some(event))
    }

    fn delete_excess(&self, excess: impl Iterator<Item = &'a Pod>) -> Plan {
        let is_managed = self.cache.manages(&self.submission);
        Plan::of(excess.filter(|_| is_managed).map(|pod| {
            let message = "Deleted, since its group has enough pods of its role";
            Write::delete(pod.object().clone(), Urgency::Normal)
                .with_events([Event::normal("ExcessPodDeleted", message)])
        }))
    }
}
