//! Jobs that other jobs control. Their ancestor's controller starts them.

use std::cell::LazyCell;

use sluice_crds::keys;
use sluice_engine::Event;

use super::act::Reconcile;
use super::{Phase, count};
use crate::cache::Cache;
use crate::kinds::Job;
use crate::kinds::adapter::PodSetChange;
use crate::kinds::overlay::Overlay;
use crate::model::{Plan, Write};

impl Reconcile<'_> {
    /// The plan for a job that is a child, or may turn out to be one. Neither is given a Workload.
    pub(super) fn as_child(&self) -> Option<Plan> {
        let job = self.cache.owner(self.key)?.as_job()?;
        let parent = job.parent()?;
        let (mut plan, phase) = (Plan::default(), self.cache.job(parent).map(|it| it.phase));
        if phase.is_some() {
            self.cache.queued_ancestor(job)?;
            // A Workload of its own is from before the ancestor was queued.
            plan.writes.extend(self.workload.and_then(|workload| self.discard(workload)));
        } else if self.workload.is_some() {
            return None;
        }
        let why = match phase {
            None => "has not been seen",
            Some(Phase::Running) => "runs, and has not started it",
            Some(_) => return Some(plan),
        };
        if self.cache.manages(&job.submission) && job.phase == Phase::Suspended {
            let (kind, name) = (parent.key.kind.api().name, &parent.key.key.name);
            let message = format!("Waiting: its controller, {kind} {name}, {why}");
            plan.warn(&job.submission.object, Event::normal("Waiting", message));
        }
        Some(plan)
    }

    pub(super) fn start_children(&self) -> Plan {
        if self.owner.phase() != Phase::Running || self.workload.is_none() {
            return Plan::default();
        }
        Plan::of(self.cache.children_of(self.key).into_iter().filter_map(|it| self.start_again(it)))
    }

    /// Starts a child that has outlived its parent's stop. KubeRay keeps the cluster of a RayJob that waits for
    /// a job's id, and does not resume it. Such a cluster is a copy of its parent's templates.
    fn start_again(&self, child: &Job) -> Option<Write> {
        let parent = self.cache.job(child.parent().filter(|it| it.key == *self.key)?)?;
        let [own, theirs] = [child, parent].map(|it| it.submission.object.kind);
        let is_copy = own.name == "RayCluster" && own.group == theirs.group && own != theirs;
        if !is_copy || child.phase != Phase::Suspended || child.pod_sets.is_empty() {
            return None;
        }
        let changes = child.pod_sets.iter().map(|pod_set| {
            let from = &pod_set.template.overlay;
            let mut started =
                parent.pod_sets.iter().map(|it| &it.template.overlay).filter(|it| it.is_started());
            let name = from.pod_set()?;
            let to = started.find(|it| it.pod_set() == Some(name))?.clone();
            Some(PodSetChange { from, to, added: Overlay::default(), count: None })
        });
        child.view.start(child.submission.object.clone(), &changes.collect::<Option<Vec<_>>>()?)
    }

    /// Stops the children of a job that has stopped. Its controller may be down, or may not know a child for
    /// its own. And it only adds to a child's template, which would keep an earlier flavor's nodes.
    pub(super) fn stop_children(&self) -> Plan {
        let job = self.cache.owner(self.key).and_then(|it| it.as_job());
        if job.is_none_or(Job::is_gated) || !self.cache.manages(self.submission) {
            return Plan::default();
        }
        // What a finished job leaves, as a RayJob does its cluster, may run on within the job's reservation.
        let exceeds_reservation = LazyCell::new(|| {
            let declared = self.workload.iter().flat_map(|it| it.record.pod_sets());
            let pods = count(
                self.cache.pods().of(self.key).filter(|pod| pod.is_alive() && pod.is_ungated()),
            );
            pods > declared.map(|it| it.count).fold(0, i32::saturating_add)
        });
        let is_left_over = |child: &Job| {
            (child.custom.is_none() && child.parent().is_some_and(|it| it.key == *self.key))
                || *exceeds_reservation
        };
        let is_due = |child: &&Job| match (self.owner.phase(), child.phase) {
            (Phase::Draining, Phase::Running | Phase::Stopping)
            | (Phase::Stopping, Phase::Running) => true,
            (Phase::Finished, Phase::Running) => is_left_over(child),
            _ => false,
        };
        let stop = |child: &Job| {
            let restores = child.pod_sets.iter().map(|pod_set| {
                let from = &pod_set.template.overlay;
                // The labels stay, so that the child is still counted in its pod set.
                let mut to = without_flavors(self.cache, from);
                to.annotations.remove(keys::WORKLOAD);
                PodSetChange {
                    from,
                    to: to.prepared_by(None),
                    added: Overlay::default(),
                    count: None,
                }
            });
            let stopped = Event::normal("Suspended", "The job that controls it is not admitted");
            let object = child.submission.object.clone();
            child.view.stop(object, child.phase, &Vec::from_iter(restores), stopped)
        };
        Plan::of(self.cache.children_of(self.key).into_iter().filter(is_due).filter_map(stop))
    }
}

/// For a started template of which no copy from before the start is known.
pub(super) fn without_flavors(cache: &Cache, started: &Overlay) -> Overlay {
    let flavors = cache.objects().flavors.values();
    flavors.fold(started.clone().without_gate(keys::TOPOLOGY_GATE), |overlay, flavor| {
        overlay.without_flavor(&flavor.spec)
    })
}
