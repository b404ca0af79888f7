//! Jobs, and the second objects that some are sized from, such as a TrainJob's runtime.

use serde_json::Value;
use sluice_engine::ObjectKey;

use super::Cache;
use crate::kinds::{Integration, Job, JobObject, OwnerRecord, Phase};
use crate::model::object::Kind;
use crate::model::{OwnerKey, OwnerKind};

impl Cache {
    pub(super) fn set_job(&mut self, kind: &Integration, key: ObjectKey, job: Option<JobObject>) {
        let record = job.and_then(|job| self.new_job(kind, job)).map(OwnerRecord::Job);
        self.set_owner(OwnerKey { kind: OwnerKind::Job(kind.api), key }, record);
    }

    pub(super) fn new_job(&self, kind: &Integration, job: JobObject) -> Option<Job> {
        let job = match kind.adapter.reference(&job.object).and_then(|it| self.referenced.get(&it))
        {
            Some(spec) => JobObject::read(kind, job.object, Some(spec)).ok()?,
            None => job,
        };
        Some(Job::new(kind, job, &self.config))
    }

    pub(super) fn set_referenced(
        &mut self,
        kind: &'static Kind,
        key: ObjectKey,
        spec: Option<Value>,
    ) {
        let reference = (kind, key);
        if self.referenced.get(&reference) == spec.as_ref() {
            return;
        }
        let read_again = |(key, record): (&OwnerKey, &OwnerRecord)| {
            let old = record.as_job()?;
            let (_, object) =
                old.custom.as_ref()?.reference.as_deref().filter(|(it, _)| *it == reference)?;
            let kind = self.config.queued_kind(key.kind.api())?;
            let mut job = Job::new(
                kind,
                JobObject::read(kind, object.clone(), spec.as_ref()).ok()?,
                &self.config,
            );
            job.set_starting(&old.submission.object.version, old.phase == Phase::Starting);
            Some((key.clone(), job))
        };
        let jobs: Vec<_> = self.owners.iter().filter_map(read_again).collect();
        jobs.into_iter()
            .for_each(|(key, job)| self.replace_owner(key, Some(OwnerRecord::Job(job))));
        match spec {
            Some(spec) => self.referenced.insert(reference, spec),
            None => self.referenced.remove(&reference),
        };
    }
}
