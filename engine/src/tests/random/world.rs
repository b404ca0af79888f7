//! Random queues, cohorts and Workloads. They are small, so that they contend.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::Value;

use crate::tests::fixture::*;

pub(super) const QUEUES: usize = 4;
pub(super) const COHORTS: usize = 3;
pub(super) const FLAVORS: [&str; 2] = ["default", "spot"];
const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// Nominal quota, borrowing limit and lending limit.
type Limits = (i64, Option<i64>, Option<i64>);

#[derive(Clone, Debug)]
pub(super) struct World {
    /// Empty without fair sharing.
    strategies: &'static [&'static str],
    queues: Vec<QueuePlan>,
    cohorts: Vec<Option<NodePlan>>,
}

/// What a ClusterQueue and a Cohort have in common.
#[derive(Clone, Debug)]
pub(super) struct NodePlan {
    parent: Option<usize>,
    /// For each flavor that it lists, and each resource.
    quotas: Vec<[Limits; 2]>,
    spot_first: bool,
    weight: &'static str,
}

#[derive(Clone, Debug)]
pub(super) struct QueuePlan {
    node: NodePlan,
    strict: bool,
    stop_policy: &'static str,
    preempts: &'static str,
    reclaims: &'static str,
    /// `borrowWithinCohort`, with its threshold.
    preempts_to_borrow: Option<Option<i32>>,
    /// An index into the legal combinations.
    fungibility: usize,
}

#[derive(Clone, Debug)]
pub(super) struct JobPlan {
    queue: usize,
    priority: i32,
    /// For each pod set: count, CPU, memory, and the flavor that it insists on.
    pod_sets: Vec<(i32, i64, i64, Option<&'static str>)>,
    may_shrink: bool,
    pub(super) stop_seconds: i64,
}

pub(super) fn world() -> impl Strategy<Value = World> {
    let cohorts = vec(weighted(0.7, node_plan(2)), COHORTS);
    let fair = vec![BOTH_STRATEGIES, &BOTH_STRATEGIES[..1], &BOTH_STRATEGIES[1..]];
    let strategies = prop_oneof![Just(&[][..]), select(fair)];
    (strategies, vec(queue_plan(), QUEUES), cohorts).prop_map(
        |(strategies, queues, mut cohorts)| {
            // A world starts without cycles. Events may close one later.
            for (index, cohort) in cohorts.iter_mut().enumerate() {
                if let Some(cohort) = cohort {
                    cohort.parent = cohort.parent.and_then(|parent| parent.checked_rem(index));
                }
            }
            World { strategies, queues, cohorts }
        },
    )
}

pub(super) fn node_plan(most: i64) -> impl Strategy<Value = NodePlan> {
    let quota = (0..=most, weighted(0.25, 0..5i64), weighted(0.25, 0..5i64));
    let quotas = vec([quota.clone(), quota], 1..=2);
    let parts = (
        weighted(0.9, 0..COHORTS),
        quotas,
        prop::bool::weighted(0.2),
        select(&["1", "1", "2", "500m", "0"][..]),
    );
    parts.prop_map(|(parent, quotas, spot_first, weight)| NodePlan {
        weight,
        parent,
        quotas,
        spot_first,
    })
}

pub(super) fn stop_policy() -> impl Strategy<Value = &'static str> {
    prop_oneof![20 => Just("None"), 1 => Just("Hold"), 1 => Just("HoldAndDrain")]
}

pub(super) fn queue_plan() -> impl Strategy<Value = QueuePlan> {
    let preemption = (
        select(&["Never", "LowerPriority", "LowerOrNewerEqualPriority"][..]),
        select(&["Never", "LowerPriority", "Any"][..]),
        weighted(0.3, weighted(0.5, 0..3)),
    );
    let parts = (
        node_plan(7),
        prop::bool::weighted(0.3),
        stop_policy(),
        preemption,
        prop_oneof![Just(0), 0..5usize],
    );
    parts.prop_map(|(node, strict, stop_policy, (preempts, reclaims, to_borrow), fungibility)| {
        QueuePlan {
            preempts,
            reclaims,
            preempts_to_borrow: to_borrow.filter(|_| reclaims != "Never"),
            fungibility,
            node,
            strict,
            stop_policy,
        }
    })
}

pub(super) fn job_plan() -> impl Strategy<Value = JobPlan> {
    let pod_set = (
        select(&[1, 1, 1, 2, 2, 3, 4][..]),
        1..=2i64,
        select(&[0, 0, 1][..]),
        weighted(0.15, select(&FLAVORS[..])),
    );
    let pod_sets = prop_oneof![4 => vec(pod_set.clone(), 1), 1 => vec(pod_set, 2)];
    let parts = (0..QUEUES, 0..4, pod_sets, prop::bool::weighted(0.15), select(&[0, 0, 3, 20][..]));
    parts.prop_map(|(queue, priority, pod_sets, may_shrink, stop_seconds)| JobPlan {
        may_shrink,
        queue,
        priority,
        pod_sets,
        stop_seconds,
    })
}

impl World {
    /// A cluster at rest, whose further steps are the test's to take.
    pub(super) fn build(&self) -> Cluster {
        let queues = self.queues.iter().enumerate();
        let queues = queues.map(|(index, plan)| plan.build(index));
        let cohorts = self.cohorts.iter().enumerate();
        let cohorts = cohorts.filter_map(|(index, plan)| Some(plan.as_ref()?.build_cohort(index)));
        let mut config = json!({"featureGates": {"DisableWaitForPodsReady": true}});
        if !self.strategies.is_empty() {
            config = Object(config).with(fair_sharing(self.strategies)).0;
        }
        let mut cluster =
            Cluster::configured(config, queues.chain(cohorts).chain(FLAVORS.map(pool)));
        cluster.manual = true;
        cluster
    }
}

impl NodePlan {
    pub(super) fn build_cohort(&self, index: usize) -> Object {
        self.fill(cohort(&format!("c{index}"), 0))
    }

    fn fill(&self, object: Object) -> Object {
        let flavors = FLAVORS.iter().cycle().skip(self.spot_first.into());
        let flavors = flavors.zip(&self.quotas).map(|(flavor, quotas)| {
            let resources = RESOURCES.iter().zip(quotas).map(|(name, &(nominal, borrow, lend))| {
                json!({
                    "name": name,
                    "nominalQuota": nominal,
                    "borrowingLimit": self.parent.and(borrow),
                    "lendingLimit": self.parent.and(lend).map(|limit| limit.min(nominal)),
                })
            });
            json!({"name": flavor, "resources": Value::from_iter(resources)})
        });
        let group = json!({"coveredResources": RESOURCES, "flavors": Value::from_iter(flavors)});
        let object = object.weight(self.weight);
        match self.parent {
            Some(parent) => object.groups([group]).cohort(&format!("c{parent}")),
            None => object.groups([group]),
        }
    }
}

impl QueuePlan {
    pub(super) fn build(&self, index: usize) -> Object {
        let queue = self.node.fill(queue(&format!("q{index}"), 0));
        let fungibility = [
            json!({}),
            json!({"whenCanBorrow": "TryNextFlavor"}),
            json!({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}),
            json!({"whenCanBorrow": "TryNextFlavor", "whenCanPreempt": "MayStopSearch"}),
            json!({"whenCanPreempt": "MayStopSearch"}),
        ];
        let mut queue = (queue.stop_policy(self.stop_policy))
            .preempts(self.preempts)
            .reclaims(self.reclaims)
            .spec(json!({"flavorFungibility": fungibility[self.fungibility]}));
        if let Some(threshold) = self.preempts_to_borrow {
            queue = queue.preempts_to_borrow(threshold);
        }
        if self.strict { queue.strict() } else { queue }
    }
}

impl JobPlan {
    pub(super) fn build(&self, name: &str) -> Object {
        let pod_sets = self.pod_sets.iter().zip(["main", "workers"]);
        let pod_sets = pod_sets.map(|(&(count, cpu, memory, pool), name)| {
            let requests = json!({"cpu": cpu, "memory": (memory > 0).then_some(memory)});
            let pod_set = pod_set(name, count, Object(json!({})).with(requests).0);
            (Object(pod_set).at("/template/spec", json!({"nodeSelector": {"pool": pool}}))).0
        });
        workload(name, &format!("q{}", self.queue), pod_sets.collect())
            .priority(self.priority)
            .at("/spec/podSets/0", json!({"minCount": self.may_shrink.then_some(1)}))
    }
}
