//! A Workload of the manager's cluster, with its jobs.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::{Value, json};
use sluice_crds::{CheckState, keys};
use sluice_engine::{ConditionSetter, Name, ObjectKey, Urgency, shortened};

use super::jobs::JobKind;
use super::objects::{Names, Object, text};
use super::plan::Progress;
use super::{Manager, WORKLOAD, clusters};
use crate::model::Write;
use crate::model::object::Kind;
use crate::prepare::{Preparation, items};

pub(super) struct Original<'a> {
    pub(super) workload: Object,
    /// The error says why no worker can run it.
    pub(super) kind: Result<JobKind<'a>, String>,
    /// One, or the pods of a group. Those that the watch has yet to show are missing.
    pub(super) jobs: Vec<Object>,
    /// The position of the MultiKueue check among the Workload's.
    check: Option<usize>,
    /// The check's workers, unless its config cannot be read.
    pub(super) clusters: Option<Vec<Name>>,
}

pub(super) fn may_have_copies(workload: &Object) -> bool {
    let status = &workload.json["status"];
    let is_checked =
        !status["admission"].is_null() && !items(&status["admissionChecks"]).is_empty();
    !workload.is(keys::FINISHED)
        && (is_checked || workload.annotation(keys::DISPATCHED_TO).is_some())
}

/// The Workload's jobs, and the slice that it replaces.
pub(super) fn named_by(manager: &Manager, workload: &Object) -> Names {
    let kind = kind_of(manager, workload).ok().map(JobKind::api);
    let jobs = references(workload).filter_map(|it| Some((kind?, text(&it["name"]).into())));
    jobs.chain(replaced_by(workload).map(|it| (WORKLOAD, it.name))).collect()
}

pub(super) fn replaced_by(slice: &Object) -> Option<ObjectKey> {
    let name = slice.annotation(keys::SLICE_REPLACES)?.rsplit('/').next()?;
    Some(slice.reference.key.sibling(name))
}

/// Whether the Workload holds quota under which its job is to run.
pub(super) fn is_to_run(workload: &Object) -> bool {
    let checks = items(&workload.json["status"]["admissionChecks"]);
    !workload.json["status"]["admission"].is_null()
        && workload.json["spec"]["active"] != false
        && !workload.is_deleting()
        && !workload.is(keys::EVICTED)
        && checks.iter().all(|it| it["state"] == "Pending" || it["state"] == "Ready")
}

/// Pods own a StatefulSet's Workload beside the set, and count only if there is no other owner.
fn references(workload: &Object) -> impl Iterator<Item = &Value> {
    let all = items(&workload.json["metadata"]["ownerReferences"]);
    let controller = all.iter().find(|it| it["controller"] == true);
    let job = controller.or_else(|| all.iter().find(|it| it["kind"] != "Pod"));
    job.map_or(all, std::slice::from_ref).iter()
}

fn kind_of<'a>(manager: &'a Manager, workload: &Object) -> Result<JobKind<'a>, String> {
    let owner = references(workload).next().ok_or("No multikueue adapter found")?;
    let (api_version, name) = (text(&owner["apiVersion"]), text(&owner["kind"]));
    let kind = JobKind::all(manager).find(|it| it.api().is(api_version, name));
    kind.ok_or_else(|| {
        format!("No multikueue adapter found for owner kind \"{api_version}, Kind={name}\"")
    })
}

impl<'a> Original<'a> {
    /// `None` for a Workload that is none of the manager's.
    pub(super) fn find(manager: &'a Manager, key: &ObjectKey) -> Option<Self> {
        let workload = manager.objects.get(WORKLOAD, key)?;
        let mut checks = items(&workload.json["status"]["admissionChecks"]).iter().enumerate();
        let check = checks
            .find_map(|(at, it)| Some((at, clusters::own_check(manager, text(&it["name"]))?)));
        if check.is_none() {
            workload.annotation(keys::DISPATCHED_TO)?;
        }
        let kind = kind_of(manager, &workload);
        let job = |owner: &Value| {
            let job = manager
                .objects
                .get(kind.as_ref().ok()?.api(), &key.sibling(text(&owner["name"])))?;
            (owner["uid"] == *job.reference.uid).then_some(job)
        };
        let jobs = references(&workload).filter_map(job).collect();
        let clusters = check.as_ref().and_then(|(_, it)| clusters::clusters_of(manager, it).ok());
        Some(Self { workload, kind, jobs, check: check.map(|(at, _)| at), clusters })
    }

    pub(super) fn key(&self) -> &ObjectKey {
        &self.workload.reference.key
    }

    pub(super) fn api(&self) -> Option<&'static Kind> {
        self.kind.as_ref().ok().map(|it| it.api())
    }

    pub(super) fn is_group(&self) -> bool {
        matches!(self.kind, Ok(JobKind::Pod))
            && references(&self.workload).all(|it| it["controller"] != true)
    }

    /// The job, if this Workload is that of one of its groups.
    pub(super) fn set(&self) -> Option<&Object> {
        self.jobs.first().filter(|_| self.kind.as_ref().is_ok_and(|it| it.has_groups()))
    }

    pub(super) fn checks(&self) -> &[Value] {
        items(&self.workload.json["status"]["admissionChecks"])
    }

    pub(super) fn is_pending(&self) -> bool {
        self.check.is_some_and(|at| self.checks()[at]["state"] == "Pending")
    }

    pub(super) fn other_checks(&self) -> impl Iterator<Item = &Value> {
        self.checks().iter().enumerate().filter(|(at, _)| Some(*at) != self.check).map(|(_, it)| it)
    }

    /// Why no worker can be given the Workload.
    pub(super) fn refusal(&self) -> Option<String> {
        let step = self.workload.annotation(keys::PREPARE).and_then(Preparation::parse);
        match &self.kind {
            Err(why) => Some(why.clone()),
            Ok(_) if step.is_some_and(|it| it.has_step()) => {
                Some("The prepare step of its queue cannot be run on a worker cluster".into())
            }
            Ok(kind) => self.jobs.iter().find_map(|job| kind.refusal(job)),
        }
    }

    /// The stored status with the check changed. The same state keeps its time.
    pub(super) fn with_check(&self, state: CheckState, message: &str, now: Timestamp) -> Value {
        let mut status = self.workload.status();
        if let Some(check) = self.check.and_then(|at| status["admissionChecks"].get_mut(at)) {
            if check["state"] != json!(state) {
                (check["state"], check["lastTransitionTime"]) = (json!(state), json!(Time(now)));
            }
            check["message"] = json!(shortened(message));
        }
        status
    }

    /// Makes the condition true in `status`.
    pub(super) fn with_condition(
        mut status: Value,
        kind: &str,
        reason: &str,
        message: &str,
        now: Timestamp,
    ) -> Value {
        let mut all = Vec::deserialize(&status["conditions"]).unwrap_or_default();
        ConditionSetter { now, generation: None }.set(&mut all, kind, true, reason, message);
        status["conditions"] = json!(all);
        status
    }

    pub(super) fn finish(&self, reason: &str, message: &str, now: Timestamp) -> Option<Write> {
        self.write_status(&Self::with_condition(
            self.workload.status(),
            keys::FINISHED,
            reason,
            message,
            now,
        ))
    }

    pub(super) fn check_mut<'s>(&self, status: &'s mut Value) -> Option<&'s mut Value> {
        status["admissionChecks"].get_mut(self.check?)
    }

    pub(super) fn write_status(&self, wanted: &Value) -> Option<Write> {
        let stored = self.workload.status();
        (stored != *wanted).then(|| {
            Write::status(self.workload.reference.clone(), &stored, wanted, Urgency::Urgent)
        })
    }

    pub(super) fn set_dispatched_to(&self, worker: Option<&str>) -> Write {
        let patch = json!({"metadata": {"annotations": {keys::DISPATCHED_TO: worker}}});
        Write::patch(self.workload.reference.clone(), patch, Urgency::Urgent)
    }

    pub(super) fn progress(&self, worker: &Name, is_admission: bool) -> Option<Progress> {
        let cluster_queue =
            self.workload.json["status"]["admission"]["clusterQueue"].as_str()?.into();
        Some(Progress { is_admission, cluster_queue, worker: worker.clone() })
    }
}
