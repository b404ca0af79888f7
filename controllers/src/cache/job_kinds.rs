//! JobKinds, and what the API server says of the kinds that they name.

use std::collections::BTreeMap;

use sluice_crds::JobKind;
use sluice_engine::{Name, ObjectKey};

use super::{Cache, deleting};
use crate::kinds::Phase;
use crate::model::object::Kind;
use crate::model::{OwnerKind, Task};

/// What was found out about a JobKind's CRD, in the JobKind's version.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    NotServed,
    NotNamespaced,
    Served { kind: String, forbidden_verbs: Vec<&'static str> },
}

/// By the name of the JobKind, each with the version that was looked for.
pub type Findings = BTreeMap<Name, (String, Finding)>;

impl Cache {
    pub fn job_kinds(&self) -> impl Iterator<Item = &JobKind> {
        self.objects.job_kinds.values()
    }

    pub fn set_findings(&mut self, findings: Findings) {
        let news = findings.iter().filter(|(name, it)| self.findings.get(*name) != Some(it));
        news.for_each(|(name, _)| self.work_queue.add_now(Task::JobKind(name.clone())));
        self.findings = findings;
    }

    pub(crate) fn finding(&self, name: &str, version: &str) -> Option<&Finding> {
        self.findings.get(name).filter(|(it, _)| it == version).map(|(_, finding)| finding)
    }

    /// Whether a job of the kind waits or runs, or has a Workload that Sluice has yet to finish with.
    pub(crate) fn is_kind_in_use(&self, kind: &'static Kind) -> bool {
        let kind = OwnerKind::Job(kind);
        let mut jobs = self
            .owners
            .iter()
            .filter(|(key, _)| key.kind == kind)
            .filter_map(|(_, it)| it.as_job());
        let mut workloads = self
            .all_workloads()
            .filter(|it| it.details.link().is_some_and(|link| link.owner.kind == kind));
        jobs.any(|job| self.manages(&job.submission) && job.phase != Phase::Finished)
            || workloads.any(|it| !it.record.is_finished() || it.release().is_some())
    }

    pub(super) fn set_job_kind(&mut self, key: ObjectKey, job_kind: Option<JobKind>) {
        self.store(|it| &mut it.job_kinds, key.name, job_kind, Task::JobKind);
    }

    /// To be called when a kind may have ceased to be in use.
    pub(super) fn review_job_kinds(&mut self) {
        deleting(&self.objects.job_kinds)
            .for_each(|name| self.work_queue.add_debounced(Task::JobKind(name)));
    }
}
