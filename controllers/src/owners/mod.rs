//! Owners: what users submit. One lifecycle serves every kind.
//!
//! A kind implements [`Owner`]. [`lifecycle`] picks the next step from plain facts, and [`act`]
//! turns the step into writes.

mod act;
mod amend;
mod job;
mod lifecycle;
mod overlay;
mod pod_set;
mod prebuilt;
mod wrap;

use k8s_openapi::api::batch::v1 as batch;
use sluice_crds::config::{Configuration, Framework};
use sluice_engine::{Note, ObjectKey, Outcome, OwnerReport, Urgency, WorkloadRecord};

pub(crate) use self::act::plan;
pub(crate) use self::job::{Job, JobObject};
use self::overlay::{Conflict, Overlay};
use self::pod_set::OwnedPodSet;
pub(crate) use self::pod_set::TemplateDigest;
use self::wrap::Submission;
use crate::cache::{Cache, OwnerLink, WorkloadView};
use crate::object::{Kind, ObjectRef};
use crate::writer::Write;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum OwnerKind {
    Job,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OwnerKey {
    pub(crate) kind: OwnerKind,
    pub(crate) key: ObjectKey,
}

trait Owner {
    fn submission(&self) -> &Submission;

    /// As they would be put in a Workload. Empty once the owner has finished.
    fn pod_sets(&self) -> &[OwnedPodSet];

    fn phase(&self) -> Phase;

    fn report(&self, workload: &WorkloadRecord) -> OwnerReport;

    /// Lets it run, with one placement for each pod set.
    fn start(&self, placements: &[Placement]) -> Result<Vec<Write>, Conflict>;

    /// The next writes towards [`Phase::Suspended`], undoing a start from `workload` if there is one.
    fn stop(&self, workload: Option<WorkloadView<'_>>, why: &str) -> Vec<Write>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Held, as it was submitted, and without pods.
    Suspended,
    /// Held, and its pods are on their way out.
    Draining,
    /// A start was sent, and its result has not been seen.
    Starting,
    Running,
    /// Held, but still carrying what a start put on it.
    Stopping,
    Finished,
}

/// Where the pods of one pod set are to run.
#[derive(Debug)]
struct Placement {
    count: i32,
    additions: Vec<Overlay>,
}

impl OwnerKind {
    pub(crate) fn enabled(config: &Configuration) -> impl Iterator<Item = Self> {
        config
            .integrations
            .frameworks
            .contains(&Framework::JOB)
            .then_some(Self::Job)
            .into_iter()
    }

    pub(crate) fn api(self) -> &'static Kind {
        match self {
            Self::Job => Kind::of::<batch::Job>(),
        }
    }
}

impl OwnerKey {
    /// The owner that a write goes to.
    pub(crate) fn of(object: &ObjectRef, config: &Configuration) -> Option<Self> {
        let kind = OwnerKind::enabled(config).find(|kind| kind.api() == object.kind)?;
        Some(Self {
            kind,
            key: object.key.clone(),
        })
    }
}

fn find<'a>(cache: &'a Cache, owner: &OwnerKey) -> Option<&'a dyn Owner> {
    match owner.kind {
        OwnerKind::Job => Some(cache.jobs.get(&owner.key)?),
    }
}

fn linked<'a>(cache: &'a Cache, link: &OwnerLink) -> Option<&'a dyn Owner> {
    find(cache, &link.owner).filter(|owner| owner.submission().object.uid == link.uid)
}

/// Deletes an owner whose Workload was deactivated by Sluice, and has been kept long enough.
pub(crate) fn delete(cache: &Cache, link: &OwnerLink) -> Option<Write> {
    let submission = linked(cache, link)?.submission();
    let note = Note::normal(
        "Deleted",
        "Deleted, since its Workload was deactivated and its retention period is over",
    );
    (!submission.is_deleting)
        .then(|| Write::delete(submission.object.clone(), Urgency::Normal).noting([note]))
}

/// What a Workload's owner has to say to the engine.
pub(crate) fn report(cache: &Cache, link: &OwnerLink, workload: &WorkloadRecord) -> OwnerReport {
    match linked(cache, link) {
        Some(owner) if owner.submission().is_deleting && owner.phase() != Phase::Finished => {
            not_found()
        }
        Some(owner) => owner.report(workload),
        None if link.is_gone => not_found(),
        None => OwnerReport::default(),
    }
}

pub(crate) fn not_found() -> OwnerReport {
    ended(
        "OwnerNotFound",
        "The workload's owner no longer exists".into(),
    )
}

fn ended(reason: &'static str, message: String) -> OwnerReport {
    OwnerReport {
        outcome: Some(Outcome { reason, message }),
        ..OwnerReport::default()
    }
}

/// Records that a start is on its way to `target`.
pub(crate) fn expect_start(cache: &mut Cache, target: &ObjectRef) {
    if let Some(job) = cache.jobs.get_mut(&target.key) {
        job.expect_start(&target.version);
    }
}
