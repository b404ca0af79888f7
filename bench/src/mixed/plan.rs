//! The queues, and what arrives in them when.

use std::time::Duration;

use serde_json::{Value, json};
use sluice_e2e::harness::{RACK, cluster_queue, workload};

use crate::topology;

pub(super) const QUEUES_IN_COHORT: usize = 6;
pub(super) const NOMINAL_CPUS: usize = 20;
const BORROWING_LIMIT: &str = "100";
const NODES_IN_RACK: usize = 64;

pub(super) struct Class {
    pub(super) name: &'static str,
    pub(super) cpus: usize,
    pub(super) runs_for: Duration,
    priority: i32,
    every: Duration,
    for_each_large: usize,
    /// On nodes, the CPUs are shared among so many pods. Half of them are a slice.
    pods: usize,
}

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[rustfmt::skip]
pub(super) const CLASSES: &[Class] = &[
    Class { name: "small", cpus: 1, runs_for: ms(200), priority: 50, every: ms(100), for_each_large: 7, pods: 2 },
    Class { name: "medium", cpus: 5, runs_for: ms(500), priority: 100, every: ms(500), for_each_large: 2, pods: 4 },
    Class { name: "large", cpus: 20, runs_for: ms(1000), priority: 200, every: ms(1200), for_each_large: 1, pods: 8 },
];

/// What a Workload asks of the topology.
#[derive(Clone, Copy)]
enum Request {
    Nothing,
    RequiredRack,
    PreferredRack,
    SlicesInRacks,
}

pub(crate) struct Plan {
    pub(super) cohorts: usize,
    /// Zero if the flavor has no topology.
    pub(super) racks: usize,
    /// In order of time. A Workload's name is its index here.
    pub(super) arrivals: Vec<Arrival>,
}

pub(super) struct Arrival {
    pub(super) at: Duration,
    pub(super) class: &'static Class,
    pub(super) queue: usize,
    request: Request,
}

impl Plan {
    /// `large` is the number of large Workloads in each queue. The other classes are in proportion.
    pub(crate) fn new(cohorts: usize, large: usize) -> Self {
        Self::with_streams(cohorts, large, &[Request::Nothing])
    }

    pub(crate) fn on_nodes(cohorts: usize, large: usize) -> Self {
        let requests = [Request::RequiredRack, Request::PreferredRack, Request::SlicesInRacks];
        Self { racks: 2 * cohorts, ..Self::with_streams(cohorts, large, &requests) }
    }

    /// Each class is divided among the requests, and each part arrives at the class's rate.
    fn with_streams(cohorts: usize, large: usize, requests: &[Request]) -> Self {
        let mut arrivals = Vec::new();
        for class in CLASSES {
            let times = (0..).map(|n| n * class.every);
            let all = times.flat_map(|at| requests.iter().map(move |&request| (at, request)));
            for (at, request) in all.take(large * class.for_each_large) {
                let queues = 0..cohorts * QUEUES_IN_COHORT;
                arrivals.extend(queues.map(|queue| Arrival { at, class, queue, request }));
            }
        }
        arrivals.sort_by_key(|arrival| arrival.at);
        Self { cohorts, racks: 0, arrivals }
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = Value> {
        let allocatable = || json!({"cpu": "96", "memory": "256Gi"});
        (0..self.racks * NODES_IN_RACK)
            .map(move |n| topology::node(n, n / NODES_IN_RACK, 0, allocatable()))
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
        let Class { cpus, pods, priority, .. } = *self.class;
        let request = match self.request {
            Request::Nothing => return manifest.cpu(&cpus.to_string()).priority(priority).into(),
            Request::RequiredRack => json!({"required": RACK}),
            Request::PreferredRack => json!({"preferred": RACK}),
            Request::SlicesInRacks => {
                json!({"podSetSliceRequiredTopology": RACK, "podSetSliceSize": pods / 2})
            }
        };
        let manifest = manifest.cpu(&format!("{}m", 1000 * cpus / pods)).priority(priority);
        manifest.pods(pods as i32).topology_request(request).into()
    }
}
