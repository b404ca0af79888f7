//! Stands in for the operator and the API server: whatever the engine wants is stored at once.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::json;
use sluice_crds::{Workload, WorkloadStatus};
use sluice_e2e::harness::{cluster_queue, cohort, flavor, local_queue, workload};
use sluice_engine::ObjectKey;

use crate::api::NAMESPACE;
use crate::driver::{Driver, typed};

/// How many Workloads fit in a queue at once.
pub(super) const ROOM: usize = 20;

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) queues: usize,
    pub(super) waiting: usize,
    pub(super) room: usize,
    pub(super) cohort_size: usize,
    /// With fair sharing the cohorts have all the quota, so that every admission borrows.
    pub(super) shares_fairly: bool,
    pub(super) shapes_differ: bool,
    /// Every queue has quota and may reclaim it, and only every second one has work.
    pub(super) half_borrow: bool,
}

impl Layout {
    pub(super) fn busy_queues(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.queues).step_by(if self.half_borrow { 2 } else { 1 })
    }
}

pub(super) struct World {
    pub(super) driver: Driver,
    layout: Layout,
    prototype: Workload,
    /// The queue and priority of each Workload. A Workload's name is its index here.
    submissions: Vec<(usize, i32)>,
    /// The numbers of the running Workloads, by queue.
    running: Vec<BTreeSet<usize>>,
}

impl World {
    /// Everything is submitted, and nothing is scheduled yet.
    pub(super) fn new(layout: Layout) -> Result<Self> {
        let config = json!({"fairSharing": layout.shares_fairly.then(|| json!({}))});
        let mut world = Self {
            driver: Driver::new(config)?,
            layout,
            prototype: typed(workload("", "").cpu("1"))?,
            submissions: Vec::new(),
            running: vec![BTreeSet::new(); layout.queues],
        };
        world.create_queues()?;
        for _ in 0..layout.waiting {
            layout.busy_queues().for_each(|queue| _ = world.submit(queue, 0));
        }
        Ok(world)
    }

    pub(super) fn submit(&mut self, queue: usize, priority: i32) -> usize {
        let number = self.submissions.len();
        self.submissions.push((queue, priority));
        self.store(number, None);
        number
    }

    pub(super) fn remove_oldest(&mut self, queue: usize) -> Result<()> {
        let number = self.running[queue].pop_first().context("nothing runs in a queue")?;
        self.driver.remove(number);
        Ok(())
    }

    /// Returns the number of admissions.
    pub(super) fn schedule(&mut self) -> u64 {
        self.driver.schedule();
        self.driver.engine.stats().reservations
    }

    pub(super) fn run_until_idle(&mut self) {
        loop {
            let wanted = self.driver.decide();
            if wanted.is_empty() {
                return;
            }
            wanted.into_iter().for_each(|(number, status)| self.store(number, Some(*status)));
        }
    }

    pub(super) fn running(&self) -> usize {
        self.running.iter().map(BTreeSet::len).sum()
    }

    pub(super) fn runs(&self, number: usize) -> bool {
        self.running[self.submissions[number].0].contains(&number)
    }

    fn create_queues(&mut self) -> Result<()> {
        let Layout { queues, room, cohort_size, shares_fairly, half_borrow, .. } = self.layout;
        let (own, shared) =
            if shares_fairly && !half_borrow { (0, room * cohort_size) } else { (room, 0) };
        self.driver.engine.set_flavor("default", Some(&typed(flavor("default"))?));
        let reclaim = if half_borrow { "Any" } else { "Never" };
        let preemption =
            json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": reclaim});
        for n in 0..queues {
            let (name, parent) = (format!("q-{n}"), format!("c-{}", n / cohort_size));
            let queue = cluster_queue(&name).cohort(&parent).cpu(&own.to_string());
            let queue = queue.quota("default", "memory", "1Ti");
            let queue = queue.spec(json!({"preemption": preemption}));
            self.driver.engine.set_cluster_queue(&name, Some(&typed(queue)?));
            let local = typed(local_queue(&name, &name))?;
            self.driver.engine.set_local_queue(&ObjectKey::new(NAMESPACE, &name), Some(&local));
            self.driver
                .engine
                .set_cohort(&parent, Some(&typed(cohort(&parent).cpu(&shared.to_string()))?));
        }
        Ok(())
    }

    fn store(&mut self, number: usize, status: Option<WorkloadStatus>) {
        let (queue, priority) = self.submissions[number];
        match status.as_ref().is_some_and(|status| status.admission.is_some()) {
            true => self.running[queue].insert(number),
            false => self.running[queue].remove(&number),
        };
        let mut workload = Workload { status, ..self.prototype.clone() };
        workload.spec.queue_name = format!("q-{queue}").into();
        workload.spec.priority = Some(priority);
        if self.layout.shapes_differ {
            let container = &mut workload.spec.pod_sets[0].template.0["spec"]["containers"][0];
            container["resources"]["requests"]["memory"] = (number + 1).to_string().into();
        }
        self.driver.store(number, workload);
    }
}
