//! Drives the engine as the operator does, and times it. A Workload is known by a number.

use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sluice_crds::{Workload, WorkloadStatus};
use sluice_engine::{Engine, ObjectKey, OwnerReport, Subject, WorkloadChange, WorkloadRecord};

use crate::api::NAMESPACE;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

pub(crate) struct Driver {
    pub(crate) engine: Engine,
    version: u64,
    /// The time spent inside the engine.
    pub(crate) busy: Duration,
}

impl Driver {
    pub(crate) fn new(config: Value) -> Result<Self> {
        let mut engine = Engine::new(&typed(config)?);
        engine.set_namespace(NAMESPACE, Some(&Namespace::default()));
        Ok(Self { engine, version: 0, busy: Duration::ZERO })
    }

    /// A Workload with a higher number is younger.
    pub(crate) fn store(&mut self, number: usize, mut workload: Workload) {
        self.version += 1;
        let age = SignedDuration::from_hours(1000) - SignedDuration::from_secs(number as i64);
        workload.metadata.creation_timestamp = Some(Time(NOW - age));
        workload.metadata.namespace = Some(NAMESPACE.into());
        workload.metadata.name = Some(number.to_string());
        workload.metadata.uid = Some(number.to_string());
        workload.metadata.resource_version = Some(self.version.to_string());
        self.timed(|engine| engine.set_workload(WorkloadRecord::new(workload)));
    }

    pub(crate) fn remove(&mut self, number: usize) {
        let key = ObjectKey::new(NAMESPACE, &number.to_string());
        self.timed(|engine| engine.remove_workload(&key));
    }

    pub(crate) fn schedule(&mut self) {
        self.timed(|engine| engine.schedule(NOW));
    }

    /// Schedules, and returns the statuses that the engine wants stored.
    pub(crate) fn decide(&mut self) -> Vec<(usize, Box<WorkloadStatus>)> {
        self.schedule();
        self.timed(wanted_statuses)
    }

    fn timed<T>(&mut self, work: impl FnOnce(&mut Engine) -> T) -> T {
        let start = Instant::now();
        let result = work(&mut self.engine);
        self.busy += start.elapsed();
        result
    }
}

fn wanted_statuses(engine: &mut Engine) -> Vec<(usize, Box<WorkloadStatus>)> {
    // A job that stops the moment it is evicted.
    let owner = OwnerReport { stopped: true, ..OwnerReport::default() };
    let mut wanted = Vec::new();
    while let Some(subject) = engine.poll_touched() {
        if let Subject::Workload(key) = subject
            && let Some(update) = engine.workload_update(&key, &owner)
            && let WorkloadChange::Status(status) = update.change
        {
            wanted.extend(key.name.parse().map(|number| (number, status)));
        }
    }
    wanted
}

pub(crate) fn typed<T: DeserializeOwned>(manifest: impl Into<Value>) -> Result<T> {
    Ok(serde_json::from_value(manifest.into())?)
}
