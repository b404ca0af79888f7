//! Everything that can happen to a cluster, down to the single steps of the operator.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;

use super::world::*;
use crate::tests::fixture::*;

#[derive(Clone, Debug)]
pub(super) enum Event {
    Submit(JobPlan),
    /// Picks among the stored Workloads, counting round.
    Change(usize, Change),
    Queue(usize, Option<QueuePlan>),
    Cohort(usize, Option<NodePlan>),
    /// Sets the queue's stop policy, or deletes the queue.
    LocalQueue(usize, Option<&'static str>),
    Flavor(usize, bool),
    Deliver,
    Decide,
    Send,
    Land,
    LoseRequest,
    LoseReply,
    Refuse,
    Restart,
    Advance(i64),
    Settle,
}

#[derive(Clone, Debug)]
pub(super) enum Change {
    Finish,
    Delete,
    Active(bool),
    Priority(i32),
    Relabel,
    OnePodDone,
}

pub(super) fn events() -> impl Strategy<Value = Vec<Event>> {
    let change = prop_oneof![
        Just(Change::Finish),
        Just(Change::Delete),
        any::<bool>().prop_map(Change::Active),
        (0..4).prop_map(Change::Priority),
        Just(Change::Relabel),
        Just(Change::OnePodDone),
    ];
    let configure = prop_oneof![
        3 => (0..QUEUES, weighted(0.8, queue_plan())).prop_map(|(i, plan)| Event::Queue(i, plan)),
        2 => (0..COHORTS, weighted(0.7, node_plan(2))).prop_map(|(i, plan)| Event::Cohort(i, plan)),
        2 => (0..QUEUES, weighted(0.8, stop_policy())).prop_map(|(i, stop)| Event::LocalQueue(i, stop)),
        1 => (0..FLAVORS.len(), prop::bool::weighted(0.8)).prop_map(|(i, exists)| Event::Flavor(i, exists)),
    ];
    let fault = prop::sample::select(vec![
        Event::LoseRequest,
        Event::LoseReply,
        Event::Refuse,
        Event::Restart,
    ]);
    let step = prop::sample::select(vec![Event::Deliver, Event::Decide, Event::Send, Event::Land]);
    let event = prop_oneof![
        10 => job_plan().prop_map(Event::Submit),
        5 => (0..64usize, change).prop_map(|(pick, change)| Event::Change(pick, change)),
        2 => configure,
        14 => step,
        2 => fault,
        3 => (1..8i64).prop_map(Event::Advance),
        5 => Just(Event::Settle),
    ];
    vec(event, 0..200)
}

impl Event {
    /// `index` names a new Workload.
    pub(super) fn play(&self, index: usize, cluster: &mut Cluster) {
        match self {
            Self::Submit(plan) => {
                let name = format!("w{index:03}");
                cluster.apply(plan.build(&name));
                cluster.stop_takes(&name, plan.stop_seconds);
            }
            Self::Change(pick, change) => {
                if let Some(name) = cluster.workloads.keys().cycle().nth(*pick).cloned() {
                    change.play(&name, cluster);
                }
            }
            Self::Queue(i, Some(plan)) => cluster.apply(plan.build(*i)),
            Self::Queue(i, None) => cluster.remove("ClusterQueue", &format!("q{i}")),
            Self::Cohort(i, Some(plan)) => cluster.apply(plan.build_cohort(*i)),
            Self::Cohort(i, None) => cluster.remove("Cohort", &format!("c{i}")),
            Self::LocalQueue(i, Some(policy)) => {
                let name = format!("q{i}");
                cluster.apply(local_queue(&name, &name).stop_policy(policy));
            }
            Self::LocalQueue(i, None) => cluster.remove("LocalQueue", &format!("q{i}")),
            Self::Flavor(i, true) => cluster.apply(pool(FLAVORS[*i])),
            Self::Flavor(i, false) => cluster.remove("ResourceFlavor", FLAVORS[*i]),
            Self::Deliver => _ = cluster.deliver(),
            Self::Decide => cluster.decide(),
            Self::Send => cluster.send(),
            Self::Land => _ = cluster.land(),
            Self::LoseRequest => cluster.lose_request(),
            Self::LoseReply => cluster.lose_reply(),
            Self::Refuse => cluster.refuse("no"),
            Self::Restart => cluster.restart(),
            Self::Advance(seconds) => cluster.advance(*seconds),
            Self::Settle => cluster.settle(),
        }
    }
}

impl Change {
    fn play(&self, name: &str, cluster: &mut Cluster) {
        match self {
            Self::Finish => cluster.finish(name),
            Self::Delete => cluster.delete(name),
            Self::Active(active) => cluster.set_active(name, *active),
            Self::Priority(value) => cluster.edit(name, json!({"spec": {"priority": value}})),
            Self::Relabel => cluster.edit(name, json!({"metadata": {"labels": {"a": "b"}}})),
            Self::OnePodDone => {
                let done = json!([{"name": "main", "count": 1}]);
                if cluster.workloads[name].spec.pod_sets[0].count > 1 {
                    cluster.edit(name, json!({"status": {"reclaimablePods": done}}));
                }
            }
        }
    }
}
