//! Starting and stopping pods, for the kinds that are held by scheduling gates.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use sluice_crds::keys;
use sluice_engine::{Event, Urgency};

use super::gated_pods::GatedPods;
use super::{Phase, Pod, StartContext, StopCause};
use crate::kinds::overlay::{Conflict, Overlay};
use crate::kinds::pod::{State, TERMINATION_TARGET};
use crate::model::{Plan, Purpose, Write};
use crate::reconcile::places::Choice;

/// Whether the pod is gated, and is not being deleted.
pub(super) fn is_waiting(pod: &Pod) -> bool {
    pod.is_alive() && pod.state == State::Gated
}

pub(super) fn phase<'a>(pods: impl Iterator<Item = &'a Pod> + Clone, now: Timestamp) -> Phase {
    let any_alive = |state| pods.clone().any(|pod| pod.is_alive() && pod.state == state);
    match (any_alive(State::Starting), any_alive(State::Running)) {
        (true, _) => Phase::Starting,
        (_, true) if any_alive(State::Gated) => Phase::Starting,
        (_, true) => Phase::Running,
        _ if pods.clone().any(|pod| pod.occupies(now)) => Phase::Draining,
        _ => Phase::Suspended,
    }
}

/// The gated pods of one pod set that the admission covers, and a plan with Events for the pods that wait.
pub(super) fn select_covered<'a>(
    context: &StartContext<'_>,
    index: usize,
    pods: &[&'a Pod],
    is_eligible: impl Fn(&Pod) -> bool,
) -> (Vec<&'a Pod>, Plan) {
    let capacity = context.pod_set_infos.get(index).map_or(0, |info| info.capacity);
    let gated_pods =
        GatedPods::new(context.cache, context.workload.record, index, pods, capacity, is_eligible);
    let mut plan = Plan::default();
    for (pod, why) in &gated_pods.too_large {
        plan.merge(not_covered(pod, why));
    }
    for pod in gated_pods.after_stops {
        let message = "The pod stays gated until a terminating pod has given up its quota";
        plan.warn(pod.object(), Event::normal("Waiting", message));
    }
    (gated_pods.next, plan)
}

/// Lifts the gates of as many pods of one pod set as the reservation covers, and sends each to its place in a topology.
pub(super) fn lift(
    context: &StartContext<'_>,
    index: usize,
    pods: &[&Pod],
    is_eligible: impl Fn(&Pod) -> bool,
) -> Result<Plan, Conflict> {
    let (record, Some(info)) = (context.workload.record, context.pod_set_infos.get(index)) else {
        return Ok(Plan::default());
    };
    let is_sound = |pod: &Pod| pod.has_requests;
    let (next, mut plan) =
        select_covered(context, index, pods, |pod| is_sound(pod) && is_eligible(pod));
    for pod in pods.iter().filter(|pod| is_waiting(pod) && !is_sound(pod)) {
        plan.merge(not_covered(pod, "its spec does not decode"));
    }
    let has_started = pods.iter().any(|pod| pod.state != State::Gated);
    let choice = Choice::new(context.cache, context.workload, index, pods, &next);
    for pod in next {
        match pod.overlay.with_pod_set_info(info) {
            Ok(marked) => {
                let placed = choice.place(pod, marked.in_queue(&record.queue_name), &mut plan);
                let start = |(overlay, place)| {
                    ungate(pod, &overlay).with_place(place).with_events([context.started()])
                };
                plan.writes.extend(placed.map(start));
            }
            // One conflicting pod is no reason to end the pods that run.
            Err(conflict) if has_started => plan.merge(not_covered(pod, &conflict.to_string())),
            Err(conflict) => return Err(conflict),
        }
    }
    Ok(plan)
}

/// Gives the pod `overlay`, less the gates that wait for quota.
pub(super) fn ungate(pod: &Pod, overlay: &Overlay) -> Write {
    let patch = pod.overlay.patch_to(&overlay.clone().ungated());
    Write::patch(pod.object().clone(), patch, Urgency::Urgent).for_purpose(Purpose::Start)
}

pub(super) fn not_covered(pod: &Pod, why: &str) -> Plan {
    Plan::warning(pod.object(), "PodNotCovered", format!("The pod stays gated: {why}"))
}

/// A pod cannot be paused. It is given a `TerminationTarget` condition, and then deleted.
pub(super) fn stop<'a>(
    pods: impl Iterator<Item = &'a Pod>,
    why: &StopCause,
    now: Timestamp,
) -> Vec<Write> {
    let next_write = |pod: &Pod| {
        if pod.is_termination_target {
            return delete(pod, &why.message, Urgency::Urgent);
        }
        let condition = json!({
            "type": TERMINATION_TARGET,
            "status": "True",
            "reason": why.reason,
            "message": why.message,
            "lastTransitionTime": Time(now),
        });
        let patch = json!({"status": {"conditions": [condition]}});
        Write::merge_status(pod.object().clone(), patch, Urgency::Urgent)
    };
    pods.filter(|pod| !pod.is_deleting()).map(next_write).collect()
}

pub(super) fn delete(pod: &Pod, why: &str, urgency: Urgency) -> Write {
    Write::delete(pod.object().clone(), urgency).with_events([Event::normal("Stopped", why)])
}

/// Removes the finalizer of Sluice, if the pod has it.
pub(super) fn remove_finalizer(pod: &Pod) -> Option<Write> {
    Write::finalizer(pod.object().clone(), &pod.finalizers, keys::MANAGED, false)
}
