//! The status that a job on the manager takes from its copy.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use sluice_engine::Urgency;

use super::jobs::JobKind;
use super::objects::{Object, time};
use super::resume;
use crate::model::Write;
use crate::prepare::items;

/// A Job has one of these from when its outcome is settled. Kubernetes lets nobody take them off again.
const SETTLED: [&str; 2] = ["SuccessCriteriaMet", "FailureTarget"];

/// How a Job will end and since when that is known, if it has only to wait for its pods to go.
pub(super) fn ending(copy: &Object) -> Option<(&'static str, Timestamp)> {
    let mut all = SETTLED.into_iter().zip(["Succeeded", "Failed"]);
    let (kind, reason) = all.find(|(kind, _)| copy.is(kind) && !copy.is_deleting())?;
    Some((reason, time(&copy.condition(kind)["lastTransitionTime"])?))
}

pub(super) fn follow(kind: JobKind<'_>, original: &Object, copy: &Object) -> Option<Write> {
    let has_ended = kind.outcome(copy).is_some();
    if original.is_deleting()
        || kind.outcome(original).is_some()
        || (copy.is_deleting() && !has_ended)
    {
        return None;
    }
    let wanted = match kind {
        // The set's own controller would overwrite it.
        JobKind::Groups(_) | JobKind::StatefulSet => return None,
        JobKind::Pod if copy.is("TerminationTarget") => return None,
        JobKind::Pod => of_pod(original, copy),
        // A job that shows pods while it is suspended would count as one that is still stopping.
        JobKind::Managed(_) if kind.is_held(original) && !has_ended => return None,
        JobKind::Managed(_) if kind.is_batch_job() => of_job(original, copy, has_ended),
        JobKind::Managed(_) | JobKind::External(_) => copy.status(),
    };
    write(original, wanted)
}

/// For when the copy has gone before its end, so that the job shows nothing running.
pub(super) fn reset(kind: JobKind<'_>, original: &Object, now: Timestamp) -> Option<Write> {
    let mut wanted = original.status();
    match kind {
        _ if original.is_deleting() || kind.outcome(original).is_some() => return None,
        JobKind::Groups(_) | JobKind::StatefulSet => return None,
        JobKind::Pod if wanted["startTime"].is_null() && wanted["phase"] != "Running" => {
            return None;
        }
        JobKind::Pod => {
            let gated =
                json!({"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"});
            wanted =
                json!({"phase": "Pending", "conditions": [gated], "qosClass": wanted["qosClass"]});
        }
        JobKind::Managed(_) if kind.is_batch_job() => {
            let is_kept = |field: &str| field == "conditions" || resume::COUNTS.contains(&field);
            wanted.as_object_mut()?.retain(|field, _| is_kept(field));
            let conditions =
                wanted.get_mut("conditions").and_then(Value::as_array_mut).into_iter().flatten();
            for condition in
                conditions.filter(|it| it["type"] == "Suspended" && it["status"] != "True")
            {
                *condition = json!({
                    "type": "Suspended", "status": "True", "lastTransitionTime": Time(now),
                    "reason": "MultiKueueAdapter", "message": "Set by MultiKueue adapter",
                });
            }
        }
        _ if wanted == json!({}) => return None,
        // A CRD may require fields of any status that is there.
        JobKind::Managed(_) | JobKind::External(_) => {
            return Some(Write::status(
                original.reference.clone(),
                &wanted,
                &Value::Null,
                Urgency::Urgent,
            ));
        }
    }
    write(original, wanted)
}

/// For when the copy has ended and gone unseen, so that only its Workload says how. A kind from a CRD is left as it is.
pub(super) fn conclude(
    kind: JobKind<'_>,
    original: &Object,
    (reason, message): (&str, &str),
    now: Timestamp,
) -> Option<Write> {
    let (mut wanted, has_succeeded) = (original.status(), reason == "Succeeded");
    if original.is_deleting() || kind.outcome(original).is_some() {
        return None;
    } else if matches!(kind, JobKind::Pod) {
        wanted["phase"] = json!(if has_succeeded { "Succeeded" } else { "Failed" });
    } else if kind.is_batch_job() {
        wanted.as_object_mut()?.retain(|field, _| resume::COUNTS.contains(&field.as_str()));
        let started = time(&original.json["status"]["startTime"]);
        wanted["startTime"] = json!(Time(started.unwrap_or(now)));
        wanted["completionTime"] =
            json!(has_succeeded.then(|| Time(started.unwrap_or(now).max(now))));
        let kinds = if has_succeeded { [SETTLED[0], "Complete"] } else { [SETTLED[1], "Failed"] };
        wanted["conditions"] = Value::from_iter(kinds.map(|kind| {
            json!({"type": kind, "status": "True", "reason": "MultiKueueAdapter", "message": message, "lastTransitionTime": Time(now)})
        }));
    } else {
        return None;
    }
    write(original, wanted)
}

/// Kubernetes lets a Job's counts only rise, and its start time not change. A second copy may start from nothing.
fn of_job(original: &Object, copy: &Object, has_ended: bool) -> Value {
    let (own, mut wanted) = (&original.json["status"], copy.status());
    for count in ["succeeded", "failed"] {
        if own[count].as_i64() > wanted[count].as_i64() {
            wanted[count] = own[count].clone();
        }
    }
    if !own["startTime"].is_null() {
        wanted["startTime"] = own["startTime"].clone();
    }
    if let Some(conditions) =
        wanted.get_mut("conditions").and_then(Value::as_array_mut).filter(|_| !has_ended)
    {
        conditions.retain(|it| SETTLED.iter().all(|kind| it["type"] != *kind || original.is(kind)));
    }
    wanted
}

/// An unschedulable original would have the manager's autoscaler buy a node.
fn of_pod(original: &Object, copy: &Object) -> Value {
    let (own, mut wanted) = (original.status(), copy.status());
    if !copy.is("PodScheduled") && !copy.json["spec"]["nodeName"].is_string() {
        return own;
    }
    for local in ["qosClass", "observedGeneration", "nominatedNodeName"] {
        wanted[local] = own[local].clone();
    }
    let is_scheduling = |it: &&Value| it["type"] == "PodScheduled" && it["status"] != "True";
    wanted["conditions"] =
        items(&wanted["conditions"]).iter().filter(|it| !is_scheduling(it)).cloned().collect();
    wanted
}

fn write(original: &Object, mut wanted: Value) -> Option<Write> {
    // An API server stores neither, so they would differ for ever.
    let is_void = |it: &Value| it.is_null() || it.as_array().is_some_and(Vec::is_empty);
    let mut stored = original.status();
    for status in [&mut stored, &mut wanted] {
        status.as_object_mut()?.retain(|_, it| !is_void(it));
    }
    (stored != wanted)
        .then(|| Write::status(original.reference.clone(), &stored, &wanted, Urgency::Normal))
}
