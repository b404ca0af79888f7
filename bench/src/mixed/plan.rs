//! The queues, and what arrives in them when.

use std::time::Duration;

use serde_json::{Value, json};
use sluice_e2e::harness::{cluster_queue, workload};

pub(super) const QUEUES_IN_COHORT: usize = 6;
pub(super) const NOMINAL_CPUS: usize = 20;
const BORROWING_LIMIT: &str = "100";

pub(super) struct Class {
    pub(super) name: &'static str,
    pub(super) cpus: usize,
    pub(super) runs_for: Duration,
    priority: i32,
    every: Duration,
    for_each_large: usize,
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[rustfmt::skip]
pub(super) const CLASSES: &[Class] = &[
    Class { name: "small", cpus: 1, runs_for: ms(200), priority: 50, every: ms(100), for_each_large: 7 },
    Class { name: "medium", cpus: 5, runs_for: ms(500), priority: 100, every: ms(500), for_each_large: 2 },
    Class { name: "large", cpus: 20, runs_for: ms(1000), priority: 200, every: ms(1200), for_each_large: 1 },
];

pub(super) struct Plan {
    pub(super) cohorts: usize,
    /// In order of time. A Workload's name is its index here.
    pub(super) arrivals: Vec<Arrival>,
}

pub(super) struct Arrival {
    pub(super) at: Duration,
    pub(super) class: &'static Class,
    pub(super) queue: usize,
}

impl Plan {
    pub(super) fn new(cohorts: usize, large: usize) -> Self {
        let mut arrivals = Vec::new();
        for class in CLASSES {
            for at in (0..).map(|n| n * class.every).take(large * class.for_each_large) {
                let queues = 0..cohorts * QUEUES_IN_COHORT;
                arrivals.extend(queues.map(|queue| Arrival { at, class, queue }));
            }
        }
        arrivals.sort_by_key(|arrival| arrival.at);
        Self { cohorts, arrivals }
    }

    pub(super) fn queues(&self) -> impl Iterator<Item = Value> {
        (0..self.cohorts * QUEUES_IN_COHORT).map(|n| {
            let preemption =
                json!({"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"});
            cluster_queue(&format!("q-{n}"))
                .cohort(&format!("c-{}", n / QUEUES_IN_COHORT))
                .cpu(&NOMINAL_CPUS.to_string())
                .borrowing_limit(BORROWING_LIMIT)
                .spec(json!({"preemption": preemption}))
                .into()
        })
    }

    pub(super) fn quota(&self) -> f64 {
        (self.cohorts * QUEUES_IN_COHORT * NOMINAL_CPUS) as f64
    }
}

impl Arrival {
    pub(super) fn manifest(&self, number: usize) -> Value {
        let manifest = workload(&number.to_string(), &format!("q-{}", self.queue));
        manifest.cpu(&self.class.cpus.to_string()).priority(self.class.priority).into()
    }
}
