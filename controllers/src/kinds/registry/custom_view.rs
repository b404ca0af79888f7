//! What all kinds from a CRD share: how their phase follows from their state, and how they are written.
//!
//! Every write is a JSON patch that names only what changes, so no field that Sluice does not know is lost.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_engine::{Event, Outcome, Urgency};

use crate::kinds::Phase;
use crate::kinds::adapter::{PodSetChange, PodSetSource, View};
use crate::kinds::suspend::Suspend;
use crate::model::Write;
use crate::model::field::Field;
use crate::model::object::{ObjectRef, annotation};

/// JSON pointers, each with its new value. Null removes a field.
pub(super) type Edits = Vec<(String, Value)>;

/// Where a kind takes what a start adds to its pods.
pub(super) trait Placer: Debug + Send + Sync {
    fn start(&self, changes: &[PodSetChange<'_>]) -> Edits;

    fn restore(&self, changes: &[PodSetChange<'_>]) -> Edits;

    /// Whether the kind refuses a restore until the job is no longer active.
    fn restores_last(&self) -> bool {
        false
    }

    fn repair(&self) -> Edits {
        Edits::new()
    }
}

/// What a job's status says.
#[derive(Debug, Default)]
pub(super) struct State {
    /// The job's controller has yet to finish with a suspend.
    pub(super) is_active: bool,
    pub(super) is_ready: bool,
    pub(super) is_on_hold: bool,
    pub(super) outcome: Option<Outcome>,
    /// For each pod set, or empty.
    pub(super) reclaimable: Vec<i32>,
}

/// The maps that a job lacks, and that a write into one must create first.
#[derive(Debug, Default)]
pub(super) struct MissingMaps(BTreeSet<Box<str>>);

#[derive(Debug)]
pub(super) struct CustomView {
    suspend: Option<Arc<Suspend>>,
    state: State,
    phase: Phase,
    is_suspended: bool,
    has_stopping_annotation: bool,
    missing: MissingMaps,
    placer: Box<dyn Placer>,
}

impl MissingMaps {
    /// Takes in that a write may go into this map.
    pub(super) fn add(&mut self, job: &DynamicObject, map: &Field) {
        let is_missing = |it: &Field| it.steps().count() > 1 && it.read(job.into()).is_null();
        let missing = map.lineage().filter(is_missing);
        self.0.extend(missing.map(|it| it.pointer().as_str().into()));
    }

    /// The edits, each after the creation of the maps that it lies in. A map that they set whole is there from then on.
    fn before(&self, edits: Edits) -> Edits {
        let (mut all, mut made) = (Edits::new(), BTreeSet::new());
        let lies_in =
            |path: &str, map: &str| path.strip_prefix(map).is_some_and(|it| it.starts_with('/'));
        for (path, value) in edits {
            let absent = self.0.iter().filter(|map| lies_in(&path, map) && !made.contains(map));
            let absent = Vec::from_iter(absent);
            if value.is_null() && !absent.is_empty() {
                continue;
            }
            all.extend(absent.iter().map(|map| (map.to_string(), json!({}))));
            made.extend(absent);
            let is_set = |map: &str| {
                map.strip_prefix(path.as_str()).is_some_and(|rest| value.pointer(rest).is_some())
            };
            made.extend(self.0.iter().filter(|map| is_set(map)));
            all.push((path, value));
        }
        all
    }
}

impl CustomView {
    pub(super) fn boxed(
        job: &DynamicObject,
        suspend: Option<&Arc<Suspend>>,
        pod_sets: &[PodSetSource],
        state: State,
        mut missing: MissingMaps,
        placer: impl Placer + 'static,
    ) -> Box<dyn View> {
        for (field, _) in suspend.iter().flat_map(|it| it.values(true)) {
            field.lineage().filter(|it| it != field).for_each(|map| missing.add(job, &map));
        }
        let is_suspended = suspend.is_some_and(|it| it.holds(job));
        let has_stopping_annotation = annotation(&job.metadata, keys::STOPPING).is_some();
        let phase = if state.outcome.is_some() {
            Phase::Finished
        } else if !is_suspended {
            Phase::Running
        } else if has_stopping_annotation || pod_sets.iter().any(|it| it.is_started(&job.data)) {
            Phase::Stopping
        } else if state.is_active {
            Phase::Draining
        } else {
            Phase::Suspended
        };
        let (suspend, placer) = (suspend.cloned(), Box::new(placer));
        Box::new(Self {
            suspend,
            state,
            phase,
            is_suspended,
            has_stopping_annotation,
            missing,
            placer,
        })
    }

    /// One write, since a kind may let its templates change only together with its suspend field. The value
    /// by which somebody else holds the job stays.
    fn write(&self, job: ObjectRef, mut edits: Edits, is_held: bool) -> Option<Write> {
        let values =
            self.suspend.as_ref()?.values(is_held).filter(|_| is_held != self.is_suspended);
        edits.extend(values.map(|(field, value)| (field.pointer().to_string(), value.clone())));
        (!edits.is_empty()).then(|| Write::set(job, self.missing.before(edits), Urgency::Urgent))
    }
}

impl View for CustomView {
    fn phase(&self) -> Phase {
        self.phase
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.state.outcome.as_ref()
    }

    fn is_ready(&self, _: i32) -> bool {
        self.state.is_ready
    }

    fn is_on_hold(&self) -> bool {
        self.state.is_on_hold
    }

    fn reclaimable(&self, index: usize, count: i32) -> i32 {
        self.state.reclaimable.get(index).map_or(0, |pods| count.min(*pods))
    }

    fn repair(&self, job: ObjectRef) -> Option<Write> {
        self.write(job, self.placer.repair(), self.is_suspended)
    }

    fn start(&self, job: ObjectRef, changes: &[PodSetChange<'_>]) -> Option<Write> {
        self.write(job, self.placer.start(changes), false)
    }

    fn stop(
        &self,
        job: ObjectRef,
        phase: Phase,
        changes: &[PodSetChange<'_>],
        stopped: Event,
    ) -> Option<Write> {
        // A start that may be on its way is for the stored version, and fails once there is another.
        if phase == Phase::Starting || self.has_stopping_annotation {
            let mark = (!self.has_stopping_annotation).then_some("true");
            let patch = json!({"metadata": {"annotations": {keys::STOPPING: mark}}});
            return Some(Write::patch(job, patch, Urgency::Urgent));
        }
        let must_wait = self.placer.restores_last() && (!self.is_suspended || self.state.is_active);
        let restore = if must_wait { Edits::new() } else { self.placer.restore(changes) };
        Some(
            self.write(job, restore, true)?
                .with_events((phase != Phase::Stopping).then_some(stopped)),
        )
    }
}
