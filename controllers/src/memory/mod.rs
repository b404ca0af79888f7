//! An API server and an operator in memory, for `sluice simulate` and for tests.
//!
//! The hooks, the cache and the reconcilers are the operator's own. Every write is answered at once,
//! and none fails. Kubernetes' controllers and the kubelet are left to the caller.

mod api;
mod hooks;
mod takeover;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use sluice_crds::Workload;
use sluice_engine::{Engine, Event, Name, Urgency};

pub(crate) use self::api::Answer;
pub use self::api::{Api, Key, is_deleting, key_of};
#[cfg(test)]
pub(crate) use self::hooks::Request;
pub use self::takeover::{Action, Change, Takeover};
use crate::cache::{Cache, Feed, Findings};
use crate::model::object::ObjectRef;
use crate::model::{Body, OwnerKey, OwnerKind, Task, Warnings};
use crate::{provisioning, reconcile};

/// The operator's loop, without its I/O.
#[derive(Default)]
pub struct Operator {
    cache: Cache,
    feeds: HashMap<Name, Arc<Feed>>,
    warnings: HashMap<Task, Warnings>,
    /// The Events that the operator would have created, for the caller to take.
    pub events: Vec<(ObjectRef, Event)>,
    /// What a real operator would find out about the CRDs of the JobKinds.
    pub findings: Findings,
    /// While this is set, no waiting message or queue status is written.
    pub skips_background_writes: bool,
    /// While this is set, no time passes for the tasks that are put off for a moment.
    pub holds_debounced_tasks: bool,
    /// While this is set, a pod counts with the defaults that a real API server would have given it, and a job
    /// of a kind from a CRD is ready without pods.
    pub is_simulation: bool,
}

impl Operator {
    /// Starts as a real one does, from a list of all that is stored.
    pub fn start(api: &mut Api) -> Self {
        let mut operator = Self::default();
        operator.list(api);
        operator
    }

    fn list(&mut self, api: &mut Api) {
        api.follow_job_kinds();
        self.cache = Cache::new(api.config.clone(), api.managed_namespaces.clone());
        self.cache.abridge();
        self.feeds = Feed::all(&api.config)
            .into_iter()
            .map(|feed| (feed.kind.unique_name(), feed))
            .collect();
        self.warnings.clear();
        api.list_again();
        self.observe(api);
        self.cache.set_listed();
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// For a caller that keeps some Workloads in the engine alone.
    pub fn engine_mut(&mut self) -> &mut Engine {
        self.cache.engine_mut()
    }

    /// The Workload that the reconciler would create for a job, given as JSON. Neither is kept.
    pub fn workload_for(&mut self, kind: &str, job: &str) -> Option<Workload> {
        let feed = self.feeds.get(kind)?;
        let decoded = feed.decode(job).ok()?;
        let (key, change) = (decoded.key, decoded.change);
        self.cache.apply(feed, key.clone(), change, &mut |_, _, _| {});
        let owner = OwnerKey { kind: OwnerKind::Job(feed.kind), key: key.clone() };
        let plan = reconcile::plan(&self.cache, &Task::Owner(owner));
        self.cache.apply(feed, key, feed.removal(), &mut |_, _, _| {});
        serde_json::from_str(plan.writes.first()?.created()?).ok()
    }

    /// The warnings that hold now.
    pub fn warnings(&self) -> impl Iterator<Item = &(ObjectRef, Event)> {
        self.warnings.values().flat_map(Warnings::values)
    }

    /// Observes, decides, and sends the writes that are due. Returns false if there was nothing to do.
    pub fn take_turn(&mut self, api: &mut Api) -> bool {
        let changes = self.observe(api);
        if changes.iter().any(|(kind, _)| &**kind == "JobKind") && api.follow_job_kinds() {
            self.list(api);
        }
        self.cache.set_findings(self.findings.clone());
        let has_changes = !changes.is_empty();
        // The webhooks here see every namespace at once.
        if let Some(wanted) = self.cache.wanted_namespaces(None) {
            self.cache.set_registered_namespaces(wanted);
        }
        self.decide();
        if self.cache.take_obstacle_cleared() {
            self.warnings.keys().for_each(|task| self.cache.work_queue().add(task.clone()));
        }
        let tasks = self.take_tasks();
        tasks.iter().for_each(|task| self.reconcile(api, task));
        has_changes || !tasks.is_empty()
    }

    /// Lets the engine decide. This and the next three are the steps of a turn, for a caller that orders them itself.
    pub fn decide(&mut self) {
        reconcile::decide(&mut self.cache);
    }

    pub fn take_tasks(&mut self) -> Vec<Task> {
        if !self.holds_debounced_tasks {
            self.cache.work_queue().end_debounce();
        }
        self.cache.take_tasks(usize::MAX).into_keys().collect()
    }

    /// Brings the cache up to date, and returns the objects that have changed.
    pub fn observe(&mut self, api: &mut Api) -> IndexSet<Key> {
        self.cache.set_time(api.now);
        self.cache.set_simulated(self.is_simulation);
        let mut changes = api.take_changes();
        self.apply(api, &changes);
        if self.cache.take_need_for_nodes() == Some(true) {
            api.list_again();
            changes.extend(api.take_changes());
            self.apply(api, &changes);
            self.cache.set_nodes_listed();
        }
        if self.cache.needs_provisioning() {
            provisioning::KINDS
                .into_iter()
                .for_each(|kind| self.cache.set_provisioning_listed(kind, true));
        }
        changes
    }

    fn apply(&mut self, api: &Api, changes: &IndexSet<Key>) {
        for (kind, key) in changes {
            let Some(feed) = self.feeds.get(kind) else { continue };
            let Some(object) = api.get(&(kind.clone(), key.clone())) else {
                self.cache.apply(feed, key.clone(), feed.removal(), &mut |_, _, _| {});
                continue;
            };
            if let Err(why) = self.cache.insert(feed, object) {
                let metadata =
                    serde::Deserialize::deserialize(&object["metadata"]).unwrap_or_default();
                self.cache.set_undecodable(ObjectRef::new(feed.kind, &metadata), &metadata, &why);
            } else if self.is_simulation && &**kind == "Pod" {
                self.cache.assume_pod_defaults(key);
            }
        }
    }

    /// Sends the writes that the task calls for.
    pub fn reconcile(&mut self, api: &mut Api, task: &Task) {
        let mut plan = reconcile::plan(&self.cache, task);
        plan.writes.retain(|it| it.urgency < Urgency::Background || !self.skips_background_writes);
        for write in plan.writes {
            self.cache.record_sent(&write);
            match api.send(&write) {
                Answer::Done => {
                    self.events
                        .extend(write.events.into_iter().map(|it| (write.subject.clone(), it)));
                    self.events.extend(write.other_event.map(|it| *it));
                }
                Answer::Conflict => {}
                Answer::Gone => self.cache.record_gone(&write),
                Answer::Read(body) => self.cache.record_read(&write, Some(Body(body.to_string()))),
            }
        }
        let known = self.warnings.remove(task).unwrap_or_default();
        let is_new = |(uid, (_, event)): &(&Name, &(_, Event))| {
            known.get(*uid).is_none_or(|(_, it)| it != event)
        };
        self.events.extend(plan.warnings.iter().filter(is_new).map(|(_, it)| it.clone()));
        if !plan.warnings.is_empty() {
            self.warnings.insert(task.clone(), plan.warnings);
        }
    }
}
