//! Where every job has a time limit, a protected Workload starts no later than it was promised.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{CheckCount, config};
use crate::Certainty;
use crate::tests::fixture::*;

const TICK: i64 = 10;
const USERS: [&str; 3] = ["alice", "bob", "carol"];

#[derive(Clone, Debug)]
struct Setting {
    has_two_flavors: bool,
    has_nodes: bool,
    has_user_limit: bool,
    is_fair: bool,
    preempts: bool,
    has_budget: bool,
    has_min_runtime: bool,
    /// Whether two more queues are in the first one's cohort, and whether one of them backfills.
    neighbour: Option<bool>,
}

#[derive(Clone, Debug)]
struct Plan {
    /// Times are in ticks.
    pause: i64,
    limit: i64,
    length: i64,
    is_neighbours: bool,
    user: usize,
    count: i32,
    cpu: i64,
    memory: i64,
    in_one_rack: bool,
    /// No priority is above that of the work whose promises are held.
    is_low: bool,
}

fn setting() -> impl Strategy<Value = Setting> {
    any::<([bool; 7], Option<bool>)>().prop_map(
        |(
            [
                has_two_flavors,
                has_nodes,
                has_user_limit,
                is_fair,
                preempts,
                has_budget,
                has_min_runtime,
            ],
            neighbour,
        )| Setting {
            has_two_flavors,
            has_nodes,
            has_user_limit,
            is_fair,
            preempts,
            has_budget,
            has_min_runtime,
            neighbour,
        },
    )
}

fn plan() -> impl Strategy<Value = Plan> {
    let times = (0..3_i64, 1..20_i64, 1..30_i64);
    let size = (1..4_i32, 1..4_i64, 0..3_i64);
    (times, size, 0..USERS.len(), [prop::bool::weighted(0.25); 3]).prop_map(
        |(
            (pause, limit, length),
            (count, cpu, memory),
            user,
            [is_neighbours, in_one_rack, is_low],
        )| Plan {
            pause,
            limit,
            length,
            is_neighbours,
            user,
            count,
            cpu,
            memory,
            in_one_rack,
            is_low,
        },
    )
}

impl Setting {
    fn build(&self) -> Cluster {
        let config = if self.is_fair { fair_sharing(BOTH_STRATEGIES) } else { json!({}) };
        let mut cluster = Cluster::configured(config, [flavor("spot")]);
        let flavors: &[(&str, &[&str])] = &[("default", &["10", "8"]), ("spot", &["4", "4"])];
        let mut first = queue("a", 0)
            .cohort("all")
            .groups([group(&["cpu", "memory"], &flavors[..=usize::from(self.has_two_flavors)])]);
        if self.preempts {
            first = first.preempts("LowerPriority").reclaims("LowerPriority");
        }
        let limit = self
            .has_user_limit
            .then(|| json!({"users": ["*"], "maxResources": {"cpu": 9}, "maxWorkloads": 2}));
        let budget =
            self.has_budget.then(|| json!({"period": "Day", "resourceHours": {"cpu": "1500m"}}));
        let min_runtime = self.has_min_runtime.then(|| format!("{}s", 5 * TICK));
        let policy =
            json!({"limits": Vec::from_iter(limit), "budget": budget, "minRuntime": min_runtime});
        cluster.apply_all([first, backfill("a", TICK).spec(policy)]);
        if self.has_nodes {
            let nodes = ["b/r1/n1", "b/r1/n2", "b/r2/n3"]
                .map(|path| node(path, 4).allocatable(json!({"memory": "9"})));
            cluster.apply_all(
                [topology("default", &[BLOCK, RACK, HOST]), topology_flavor("default", "default")]
                    .into_iter()
                    .chain(nodes),
            );
        }
        if let Some(backfills) = self.neighbour {
            let quota = || [group(&["cpu", "memory"], &[("default", &["3", "3"])])];
            let others = ["b", "c"].map(|name| queue(name, 0).cohort("all").groups(quota()));
            cluster.apply_all(others.into_iter().chain(backfills.then(|| backfill("b", TICK))));
        }
        cluster
    }

    fn job(&self, name: &str, plan: &Plan) -> Object {
        let queue = if plan.is_neighbours && self.neighbour.is_some() {
            ["b", "b", "c"][plan.user]
        } else {
            "a"
        };
        let request = (self.has_nodes && plan.in_one_rack).then(|| json!({"required": RACK}));
        asking(name, queue, json!({"cpu": plan.cpu, "memory": plan.memory}))
            .count(plan.count)
            .at("/spec/podSets/0", json!({"topologyRequest": request}))
            .time_limit(plan.limit * TICK)
            .priority(-i32::from(plan.is_low))
            .by(USERS[plan.user], &[])
    }
}

#[derive(Default)]
struct Observer {
    /// The earliest promise of each Workload that waits.
    promises: BTreeMap<String, Timestamp>,
    lengths: BTreeMap<String, SignedDuration>,
    kept: usize,
}

impl Observer {
    fn tick(&mut self, cluster: &mut Cluster) {
        cluster.advance(TICK);
        let has_ended = |name: &&str| {
            let admitted = find(&cluster.workloads[*name], "Admitted").unwrap();
            admitted.last_transition_time.0 + self.lengths[*name] <= cluster.now
        };
        for name in
            Vec::from_iter(cluster.running().into_iter().filter(has_ended).map(str::to_owned))
        {
            self.look(cluster);
            cluster.delete(&name);
        }
        self.look(cluster);
    }

    fn look(&mut self, cluster: &Cluster) {
        let holders = cluster.holders();
        self.kept +=
            self.promises.extract_if(.., |name, _| holders.contains(&name.as_str())).count();
        for (name, promised) in &self.promises {
            assert!(
                cluster.now < *promised,
                "{name} was promised {promised}: {}",
                cluster.message(name, "QuotaReserved")
            );
        }
        for (name, workload) in &cluster.workloads {
            if workload.spec.priority == Some(0)
                && cluster.message(name, "QuotaReserved").starts_with("It is protected")
            {
                let expected = cluster.expected_start(name);
                if let Some(time) =
                    expected.time.filter(|_| expected.kind == Some(Certainty::Promise))
                {
                    self.promises
                        .entry(name.clone())
                        .and_modify(|it| *it = time.min(*it))
                        .or_insert(time);
                }
            }
        }
    }
}

#[test]
fn no_protected_workload_starts_later_than_it_was_promised() {
    let kept = CheckCount::default();
    proptest!(config(32), |(setting in setting(), plans in vec(plan(), 10..30), restart in 0..30_usize)| {
        let (mut cluster, mut observer) = (setting.build(), Observer::default());
        for (index, plan) in plans.iter().enumerate() {
            (0..plan.pause).for_each(|_| observer.tick(&mut cluster));
            if index == restart {
                cluster.restart();
            }
            let name = format!("w{index}");
            observer.lengths.insert(name.clone(), SignedDuration::from_secs(plan.length * TICK));
            cluster.apply(setting.job(&name, plan));
            observer.look(&cluster);
        }
        for _ in 0..20 {
            observer.tick(&mut cluster);
        }
        kept.add(observer.kept);
    });
    kept.assert_some();
}
