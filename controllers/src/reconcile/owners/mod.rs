//! Owners: what users submit. One lifecycle serves every kind.
//!
//! A kind implements [`Owner`]. [`lifecycle`] and [`resize`] pick the next step from plain facts,
//! and [`act`] turns it into writes. A pod is never reconciled by itself: the reconcile of its owner
//! sees all of the owner's pods and Workloads, also when the owner is gone.

mod act;
mod charges;
mod children;
mod compose;
pub(crate) mod copies;
mod gated_pods;
mod gates;
mod group;
mod job;
mod lifecycle;
mod matching;
mod plain_pod;
mod pod_summary;
mod prebuilt;
mod prepare;
mod replica_size;
mod resize;
pub(crate) mod rollout;
mod slices;
mod spark;
mod start_context;
mod stateful_set;
mod workloads;
mod wrap;

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use sluice_engine::{Event, Outcome, OwnerReport, PodSetShape, Requests, Urgency, WorkloadRecord};

pub(crate) use self::act::plan;
use self::charges::Growth;
pub(crate) use self::charges::{update_charges, update_some_charges};
use self::group::Group;
use self::job::{CustomJob, ElasticJob, GatedJob};
use self::plain_pod::PlainPod;
pub(crate) use self::pod_summary::pod_summary;
use self::resize::Size;
use self::spark::Application;
use self::start_context::StartContext;
use self::stateful_set::Replicas;
use crate::cache::{Cache, OwnerLink, WorkloadView};
use crate::kinds::overlay::Conflict;
use crate::kinds::{MAIN, OwnedPodSet, OwnerRecord, Phase, Pod, PodSetInfo, Submission, pod_set};
use crate::model::{OwnerKey, OwnerKind, Plan, Write};

const OWNER_NOT_FOUND: &str = "OwnerNotFound";

trait Owner {
    fn submission(&self) -> &Submission;

    /// The UID by which the owner's Workloads refer to it.
    fn uid(&self) -> &str {
        &self.submission().object.uid
    }

    /// The names that a new Workload may have. The first that is free is taken.
    fn workload_names(&self) -> Vec<String> {
        vec![wrap::workload_name(&self.submission().object, None)]
    }

    /// The metadata that makes a Workload this owner's.
    fn ownership_metadata(&self) -> Value {
        wrap::ownership_metadata(&self.submission().object)
    }

    /// False while the owner's pod sets are still unknown. Its Workloads are then left as they are.
    fn is_sized(&self) -> bool {
        true
    }

    /// The owner's pod sets as they would be put in a Workload. The error says why none can be made yet.
    fn pod_sets(&self) -> Result<Vec<Arc<OwnedPodSet>>, String>;

    /// Whether the Workload stands for the owner as it is now.
    fn is_described_by(&self, workload: WorkloadView<'_>) -> bool;

    fn phase(&self) -> Phase;

    /// Whether the owner is not to run, whatever its Workload says.
    fn is_on_hold(&self) -> bool {
        false
    }

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport;

    /// Whether a pod that should exist by now does not. `None` while that is unknown.
    fn is_short_of_pods(&self) -> Option<bool> {
        None
    }

    /// Starts as much of the owner as the admission covers.
    fn start(&self, context: &StartContext<'_>) -> Result<Plan, Conflict>;

    /// The next writes towards [`Phase::Suspended`], undoing a start from `workload` if there is one.
    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &StopCause) -> Vec<Write>;

    /// Set for a kind that changes size without stopping.
    fn size(&self, _: WorkloadView<'_>) -> Option<Size> {
        None
    }

    /// What the owner's real pods are known to request beyond the template of one of its pod sets.
    fn added_to(&self, _: &PodSetShape) -> Requests {
        Requests::default()
    }

    /// The index of a pod's pod set, for a kind that has several.
    fn pod_set_of(&self, _: &Pod) -> Option<usize> {
        None
    }

    /// The gated pods for which the reservation is to grow in place. `slice` is to replace the Workload.
    fn growth(&self, _: WorkloadView<'_>, _slice: Option<WorkloadView<'_>>) -> Growth<'_> {
        Growth::default()
    }

    /// Whether a user who deletes the Workload means to delete the owner too.
    fn is_deleted_with_workload(&self) -> bool {
        false
    }

    /// The writes that are due whatever the step, such as removing the finalizers of pods that have ended.
    fn housekeeping(&self, _: Option<WorkloadView<'_>>) -> Plan {
        Plan::default()
    }
}

/// Why an owner is stopped.
struct StopCause {
    reason: String,
    message: String,
}

fn find<'a>(cache: &'a Cache, key: &'a OwnerKey) -> Option<Box<dyn Owner + 'a>> {
    let split = key.is_group_of_job().then(|| key.split());
    let record = cache.owner(split.as_ref().map_or(key, |(job, _)| job));
    let is_own = move |pod: &&Pod| record.is_none_or(|it| pod.owner_uid == it.object().uid);
    let pods = cache.pods().of(key).filter(is_own);
    Some(match (key.kind, record) {
        (OwnerKind::Pod, _) => {
            // The executors of a Spark driver are filed with it.
            let pod = pods.into_iter().find(|pod| pod.object().key == key.key)?;
            match Application::new(cache, pod) {
                Some(application) => Box::new(application),
                None => Box::new(PlainPod { cache, pod }),
            }
        }
        (OwnerKind::Group, _) => Box::new(Group::new(cache, key)?),
        (_, Some(OwnerRecord::StatefulSet(set))) => Box::new(Replicas::new(cache, set, pods)),
        (_, Some(OwnerRecord::Job(job))) if job.is_gated() => {
            Box::new(GatedJob::new(cache, job, split.and_then(|(_, group)| group), pods.collect()))
        }
        (_, Some(OwnerRecord::Job(job))) => {
            let pods: Vec<_> = pods.collect();
            let job = job.with_pods(&pods, &cache.children_of(key), cache.now());
            if job.custom.is_some() {
                Box::new(CustomJob::new(cache, job, pods))
            } else if job.is_elastic() {
                Box::new(ElasticJob::new(cache, job, pods))
            } else {
                Box::new(job)
            }
        }
        (_, None) => return None,
    })
}

fn linked<'a>(cache: &'a Cache, link: &'a OwnerLink) -> Option<Box<dyn Owner + 'a>> {
    find(cache, &link.owner).filter(|owner| *owner.uid() == *link.uid)
}

/// When the owner was created, if it has had no Workload before.
pub(crate) fn first_submitted(cache: &Cache, link: &OwnerLink) -> Option<Timestamp> {
    let owner = linked(cache, link).filter(|_| cache.workloads_of(&link.owner).next().is_none())?;
    Some(owner.submission()).filter(|it| it.generation <= 1).map(|it| it.created)
}

/// Whether a finished Workload is all that keeps its owner from being queued again.
pub(crate) fn still_needs(cache: &Cache, workload: WorkloadView<'_>) -> bool {
    let owner = workload.details.link().and_then(|link| linked(cache, link));
    !workload.was_replaced() && owner.is_some_and(|owner| owner.phase() != Phase::Finished)
}

/// Deletes an owner whose Workload was deactivated by Sluice, and has been kept long enough.
pub(crate) fn delete(cache: &Cache, workload: WorkloadView<'_>) -> Option<Write> {
    let link = workload.details.link().filter(|_| !is_pending_slice(cache, workload.record))?;
    let owner = linked(cache, link).filter(|owner| !owner.submission().is_deleting)?;
    // A group is not an API object. Deleting its Workload deletes its pods.
    let object = match link.owner.kind {
        OwnerKind::Group => workload.object(),
        _ => owner.submission().object.clone(),
    };
    let message = "Deleted, since its Workload was deactivated and its retention period is over";
    Some(Write::delete(object, Urgency::Normal).with_events([Event::normal("Deleted", message)]))
}

/// The state of a Workload's owner, as the engine needs it.
pub fn report(cache: &Cache, link: &OwnerLink, workload: &WorkloadRecord) -> OwnerReport {
    let Some(owner) = linked(cache, link) else {
        return if link.is_gone { not_found() } else { OwnerReport::default() };
    };

    if owner.submission().is_deleting && owner.phase() != Phase::Finished {
        not_found()
    } else if is_pending_slice(cache, workload) {
        // Nothing runs under a slice until it has taken over.
        let outcome = owner.report(workload).outcome;
        OwnerReport { outcome, stopped: true, ..OwnerReport::default() }
    } else if cache.is_simulated() && link.owner.kind.is_custom_job() {
        OwnerReport {
            pods_ready: Some(cache.engine().admission(&workload.key).is_some()),
            ..owner.report(workload)
        }
    } else {
        owner.report(workload)
    }
}

fn is_pending_slice(cache: &Cache, workload: &WorkloadRecord) -> bool {
    let predecessor = workload.replaces.as_ref().and_then(|key| cache.engine().workload(key));
    predecessor.is_some_and(|predecessor| !predecessor.is_finished())
}

/// A count of pods, in the type that the API has for one.
fn count(pods: impl Iterator) -> i32 {
    pods.count().try_into().unwrap_or(i32::MAX)
}

pub(crate) fn not_found() -> OwnerReport {
    ended(OWNER_NOT_FOUND, "The workload's owner no longer exists".into())
}

fn ended(reason: &'static str, message: String) -> OwnerReport {
    OwnerReport { outcome: Some(Outcome { reason, message }), ..OwnerReport::default() }
}

/// The owner's admitted Workload, if nothing of the owner runs or may be starting.
pub fn unstarted<'a>(cache: &'a Cache, key: &'a OwnerKey) -> Option<WorkloadView<'a>> {
    // An elastic Job is resumed first, and its gates still hold every pod then.
    let is_elastic = matches!(cache.owner(key), Some(OwnerRecord::Job(job)) if job.is_elastic());
    find(cache, key).filter(|owner| owner.phase() == Phase::Suspended || is_elastic)?;
    let admitted =
        cache.workloads_of(key).find(|it| cache.engine().admission(&it.record.key).is_some());
    admitted.filter(|&workload| !cache.has_live_pods(workload))
}
