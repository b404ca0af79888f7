//! Batch Jobs, and Workloads with no owner. Neither needs pods, so the simulator reports on them as their owner would.
//!
//! These Workloads are kept in the engine alone. A trace has tens of thousands of Jobs, and most of their time would
//! otherwise go into JSON.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use sluice_crds::{CheckState, Workload};
use sluice_engine::{Outcome, OwnerReport, Urgency, WorkloadChange, WorkloadRecord};

use super::Simulation;
use crate::uids::uid_of;

impl Simulation {
    /// `None` for another kind, and for a Job that the operator gives no Workload.
    pub(super) fn submit_to_engine(&mut self, job: usize) -> Option<()> {
        let run = &mut self.outcome.runs[job];
        let ((kind, _), (_, json)) = run.job.objects.first()?;
        let mut workload: Workload = match &**kind {
            "Workload" => serde_json::from_str(json).ok()?,
            "Job" => self.operator.workload_for(kind, json)?,
            _ => return None,
        };
        let metadata = &mut workload.metadata;
        (metadata.uid, metadata.generation) = (Some(uid_of(job)), Some(1));
        metadata.namespace = Some(run.job.namespace.to_string());
        metadata.creation_timestamp = Some(Time(self.api.now));
        metadata.owner_references = None;
        run.is_in_engine_alone = true;
        self.store_in_engine(job, WorkloadRecord::new(workload));
        Some(())
    }

    /// Makes the change that the engine wants of the job's Workload, but for a waiting message.
    pub(super) fn step_in_engine(&mut self, job: usize) -> Option<()> {
        let (engine, run) = (self.operator.cache().engine(), &self.outcome.runs[job]);
        let key = run.workload.clone()?;
        let outcome = run.finished.map(|_| Outcome { reason: "Succeeded", message: String::new() });
        let report = OwnerReport {
            outcome,
            stopped: !run.is_running,
            pods_ready: Some(run.is_running),
            ..OwnerReport::default()
        };
        let update =
            engine.workload_update(&key, &report).filter(|it| it.urgency < Urgency::Background)?;
        let mut record = engine.workload(&key)?.clone();
        update.events.into_iter().for_each(|event| self.take_event(job, event));
        match update.change {
            WorkloadChange::Status(status) => record.status = status.into(),
            WorkloadChange::Deactivate => record.active = false,
            WorkloadChange::AddRequests(_)
            | WorkloadChange::Delete
            | WorkloadChange::DeleteOwner => return None,
        }
        self.store_in_engine(job, record);
        Some(())
    }

    fn store_in_engine(&mut self, job: usize, mut record: WorkloadRecord) {
        if record.reservation().is_some() {
            Arc::make_mut(&mut record.status)
                .admission_checks
                .iter_mut()
                .for_each(|it| it.state = CheckState::Ready);
        }
        self.engine_writes += 1;
        record.version = self.engine_writes.to_string().into();
        let key = ("Workload".into(), record.key.clone());
        self.operator.engine_mut().set_workload(record);
        self.follow_workload(job, &key);
    }
}
