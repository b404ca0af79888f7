//! Random nodes, requests and events: no node is overbooked, every request is honoured, the engine's room equals
//! a recount, and nothing waits that could be placed.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;

use super::{CheckCount, LULL_SECONDS, config};
use crate::tests::fixture::*;

const LEVELS: [&str; 3] = [BLOCK, RACK, HOST];
/// `a` and `b` are in one cohort, and `c` is alone, in a second flavor of the same nodes.
const QUEUES: [&str; 3] = ["a", "b", "c"];
const NODES: usize = 12;

#[derive(Clone, Debug)]
struct Request {
    queue: usize,
    priority: i32,
    cpu: i64,
    /// The pods are so many slices of `slice_size`.
    slices: i32,
    slice_size: i32,
    /// Positions in `LEVELS`. The slices' level is never above the other.
    level: Option<usize>,
    slice_level: Option<usize>,
    is_required: bool,
    leader_cpu: Option<i64>,
    stop_seconds: i64,
}

#[derive(Clone, Debug)]
enum Event {
    Submit(Request),
    Finish(usize),
    SetReady(usize, bool),
    /// A pod of no queue is bound to a node, if it fits there.
    Bind(usize, i64),
    Unbind(usize),
    Wait(i64),
    Restart,
}

prop_compose! {
    fn request()(
        (queue, priority, cpu, slices, size) in (0..QUEUES.len(), 0..3, 1..4_i64, 1..5, 1..4),
        (level, slice_level) in (proptest::option::of(0..3_usize), proptest::option::weighted(0.3, 0..3_usize)),
        (is_required, leader_cpu) in (any::<bool>(), proptest::option::weighted(0.3, 1..4_i64)),
        stop_seconds in prop_oneof![Just(0), 1..20_i64],
    ) -> Request {
        let slice_level = slice_level.map(|it| it.max(level.unwrap_or(0)));
        let slice_size = if slice_level.is_some() { size } else { 1 };
        // Of two pod sets with one pod each, the second would be the leader.
        let leader_cpu = leader_cpu.filter(|_| level.is_some() && slice_level.is_none() && slices > 1);
        Request { queue, priority, cpu, slices, slice_size, level, slice_level, is_required, leader_cpu, stop_seconds }
    }
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        8 => request().prop_map(Event::Submit),
        3 => any::<usize>().prop_map(Event::Finish),
        3 => (0..NODES, any::<bool>()).prop_map(|(node, is_ready)| Event::SetReady(node, is_ready)),
        1 => (0..NODES, 1..4_i64).prop_map(|(node, cpu)| Event::Bind(node, cpu)),
        1 => (0..NODES).prop_map(Event::Unbind),
        2 => (1..30_i64).prop_map(Event::Wait),
        1 => Just(Event::Restart),
    ]
}

/// Two blocks of two racks of three hosts.
fn path(node: usize) -> [String; 3] {
    [format!("b{}", node / 6), format!("r{}", node / 3 % 2), node.to_string()]
}

impl Request {
    fn workload(&self, name: &str) -> Object {
        let mode = if self.is_required { "required" } else { "preferred" };
        let request = json!({
            mode: self.level.map(|it| LEVELS[it]),
            "podSetSliceRequiredTopology": self.slice_level.map(|it| LEVELS[it]),
            "podSetSliceSize": self.slice_level.map(|_| self.slice_size),
            "podSetGroupName": self.leader_cpu.map(|_| "g"),
        });
        let workers = placed_set("main", self.slices * self.slice_size, self.cpu, request.clone());
        let leader = self.leader_cpu.map(|cpu| placed_set("leader", 1, cpu, request));
        workload(name, QUEUES[self.queue], [workers].into_iter().chain(leader).collect())
            .priority(self.priority)
    }

    /// How many values of a path all the pods must share.
    fn shared_levels(&self) -> usize {
        self.level.filter(|_| self.is_required).map_or(0, |level| level + 1)
    }

    /// Tries every domain, and every host for the leader.
    fn could_be_placed(&self, free: &BTreeMap<usize, i64>) -> bool {
        let holds = |domain: &[String], leader: Option<usize>| {
            let mut pods = BTreeMap::<_, i64>::new();
            for (&node, &free) in free.iter().filter(|(node, _)| path(**node).starts_with(domain)) {
                let left = free - self.leader_cpu.filter(|_| leader == Some(node)).unwrap_or(0);
                *pods.entry(path(node)[..=self.slice_level.unwrap_or(2)].to_vec()).or_default() +=
                    left.max(0) / self.cpu;
            }
            pods.values().map(|pods| pods / i64::from(self.slice_size)).sum::<i64>()
                >= self.slices.into()
        };
        let mut seats =
            free.iter().filter(|(_, free)| self.leader_cpu.is_none_or(|cpu| cpu <= **free));
        seats.any(|(&node, _)| holds(&path(node)[..self.shared_levels()], Some(node)))
    }

    fn assert_honoured_by(&self, places: &str) {
        let parse = |place: &str| {
            place
                .split_once(':')
                .map(|(node, count)| (path(node.parse().unwrap()), count.parse::<i32>().unwrap()))
        };
        let pod_sets = Vec::from_iter(
            places.split(" | ").map(|it| Vec::from_iter(it.split(' ').filter_map(parse))),
        );
        let domains = BTreeSet::from_iter(
            pod_sets.iter().flatten().map(|(path, _)| &path[..self.shared_levels()]),
        );
        assert_eq!(domains.len(), 1, "{self:?} has {places}");
        let mut by_slice_domain = BTreeMap::<_, i32>::new();
        for (path, count) in &pod_sets[0] {
            *by_slice_domain.entry(&path[..=self.slice_level.unwrap_or(2)]).or_default() += count;
        }
        assert!(
            by_slice_domain.values().all(|count| count % self.slice_size == 0),
            "{self:?} has {places}"
        );
        assert_eq!(
            by_slice_domain.values().sum::<i32>(),
            self.slices * self.slice_size,
            "{self:?} has {places}"
        );
        assert_eq!(pod_sets.get(1).map(Vec::len), self.leader_cpu.map(|_| 1));
    }
}

struct Run {
    cluster: Cluster,
    sizes: Vec<i64>,
    ready: BTreeSet<usize>,
    requests: BTreeMap<String, Request>,
}

impl Run {
    fn new(config: Value, sizes: Vec<i64>) -> Self {
        let member =
            |name, cpu| queue(name, cpu).cohort("all").preempts("LowerPriority").reclaims("Any");
        let alone = queue("c", 0).flavors(&[("other", 1000)]).preempts("LowerPriority");
        let flavors = ["default", "other"].map(|name| topology_flavor(name, "default"));
        let setup = [topology("default", &LEVELS), member("a", 1000), member("b", 8), alone]
            .into_iter()
            .chain(flavors);
        let mut run = Self {
            cluster: Cluster::configured(config, setup),
            sizes,
            ready: BTreeSet::new(),
            requests: BTreeMap::new(),
        };
        (0..NODES).for_each(|node| run.apply(0, Event::SetReady(node, true)));
        run
    }

    fn apply(&mut self, number: usize, event: Event) {
        let cluster = &mut self.cluster;
        match event {
            Event::Submit(request) => {
                let name = format!("w{number:02}");
                cluster.apply(request.workload(&name));
                cluster.stop_takes(&name, request.stop_seconds);
                self.requests.insert(name, request);
            }
            Event::Finish(index)
                if let Some(name) =
                    self.requests.keys().nth(index % self.requests.len().max(1)).cloned() =>
            {
                cluster.finish(&name);
                self.requests.remove(&name);
            }
            Event::SetReady(index, is_ready) => {
                _ = if is_ready { self.ready.insert(index) } else { self.ready.remove(&index) };
                cluster.apply(node(&path(index).join("/"), self.sizes[index]).ready(if is_ready {
                    "True"
                } else {
                    "False"
                }));
            }
            Event::Bind(node, cpu) if cluster.recount_hosts()[&node.to_string()] >= 1000 * cpu => {
                cluster.apply(bound_pod(
                    &format!("pod-{node}"),
                    &node.to_string(),
                    json!({"cpu": cpu}),
                ));
            }
            Event::Unbind(node) => cluster.remove("Pod", &format!("pod-{node}")),
            Event::Wait(seconds) => cluster.advance(seconds),
            Event::Restart => cluster.restart(),
            Event::Finish(_) | Event::Bind(..) => {}
        }
    }

    fn assert_sound(&self) {
        let free = self.cluster.recount_hosts();
        assert!(free.values().all(|free| *free >= 0), "a node is overbooked: {free:?}");
        for name in self.cluster.holders() {
            self.requests[name].assert_honoured_by(&self.cluster.places(name));
        }
    }

    /// Returns how many Workloads wait.
    fn assert_nothing_placeable_waits(&self) -> usize {
        let (recount, holders) = (self.cluster.recount_hosts(), self.cluster.holders());
        let free =
            self.ready.iter().map(|&node| (node, recount[&node.to_string()] / 1000)).collect();
        let waiting = self.requests.iter().filter(|(name, _)| !holders.contains(&name.as_str()));
        let assert_blocked = |(name, request): &(&String, &Request)| {
            assert!(
                !request.could_be_placed(&free),
                "{name} waits: {}",
                self.cluster.message(name, "QuotaReserved")
            );
        };
        waiting.inspect(assert_blocked).count()
    }
}

#[test]
fn no_node_is_overbooked_and_nothing_waits_that_could_be_placed() {
    let [waiting, evictions, replacements] = <[CheckCount; 3]>::default();
    proptest!(config(60), |(sizes in vec(1..7_i64, NODES), events in vec(event(), 10..40), switches in any::<[bool; 3]>())| {
        let [shares_fairly, fails_fast, balances] = switches;
        let config = if shares_fairly { fair_sharing(BOTH_STRATEGIES) } else { json!({}) };
        let gates = json!({"TASFailedNodeReplacementFailFast": fails_fast, "TASBalancedPlacement": balances});
        let mut run = Run::new(Object(config).with(json!({"featureGates": gates})).0, sizes);
        for (number, event) in events.into_iter().enumerate() {
            run.apply(number, event);
            run.assert_sound();
        }
        run.cluster.advance(LULL_SECONDS);
        run.assert_sound();
        waiting.add(run.assert_nothing_placeable_waits());
        evictions.add(run.cluster.evictions().len());
        replacements.add(run.requests.keys().filter(|it| run.cluster.events(it).contains(&"NodesReplaced")).count());
    });
    [waiting, evictions, replacements].iter().for_each(CheckCount::assert_some);
}
