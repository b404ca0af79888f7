//! Users who keep two queues of one cohort oversubscribed.

use std::cell::Cell;

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{Actor, Cluster, cluster_queue, flavor, local_queue};
use tokio::time::sleep;

use super::random::Random;
use super::units::{Kind, Order, Orphans, Unit};
use super::{Flavor, Tally, nodes};

const QUEUES: [&str; 2] = ["a", "b"];
const PRIORITIES: [&str; 3] = ["low", "medium", "high"];
/// Together they ask for about twice the cohort's quota.
const MOST_UNITS: usize = 16;
/// Orphans cannot be preempted, so more would leave little to contest.
const MOST_ORPHANED: usize = 2;

pub(super) struct Work<'a> {
    cluster: &'a Cluster,
    flavor: Flavor,
    user: Actor<'a>,
    random: Random,
    tally: &'a Tally,
    series: Vec<Kind>,
    units: Vec<Unit>,
    orphans: Vec<Orphans>,
    submitted: usize,
}

impl<'a> Work<'a> {
    pub(super) async fn prepare(
        cluster: &'a Cluster,
        kind: Flavor,
        random: Random,
        tally: &'a Tally,
    ) -> Result<Self> {
        let mut default = flavor("default").node_label("pool", "reserved");
        if kind == Flavor::InRacks {
            nodes::create(cluster).await?;
            default = default.in_racks();
        }
        cluster.create(default).await?;
        let preemption =
            json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"});
        for name in QUEUES {
            let queue = cluster_queue(name).cohort("all").cpu("7").borrowing_limit("4");
            let queue = queue.quota("default", "memory", "10Gi").borrowing_limit("6Gi");
            cluster.create(queue.spec(json!({"preemption": preemption}))).await?;
            cluster.create(local_queue(name, name)).await?;
        }
        for (value, name) in PRIORITIES.iter().enumerate() {
            let class = json!({
                "apiVersion": "kueue.x-k8s.io/v1beta2",
                "kind": "WorkloadPriorityClass",
                "metadata": {"name": name},
                "value": value,
            });
            cluster.create(class).await?;
        }
        let user = cluster.user("alice").await?;
        Ok(Self {
            cluster,
            flavor: kind,
            user,
            random,
            tally,
            series: Vec::new(),
            units: Vec::new(),
            orphans: Vec::new(),
            submitted: 0,
        })
    }

    pub(super) async fn go_on(&mut self, is_over: &Cell<bool>) -> Result<()> {
        while !is_over.get() {
            if self.units.len() >= MOST_UNITS {
                self.delete().await?;
            }
            self.submit().await?;
            sleep(self.random.millis(50..=450)).await;

            let (chosen, size) = (self.random.index(self.units.len()), self.random.among(0..=4));
            if self.units[chosen].resize(size).await? {
                self.tally.add(format!("{:?} resizes", self.units[chosen].order.kind), 1);
            }
            for unit in &mut self.units {
                self.tally.add("Spark executors", unit.create_executors(&self.user).await);
            }
            sleep(self.random.millis(50..=450)).await;
        }
        Ok(())
    }

    async fn delete(&mut self) -> Result<()> {
        let unit = self.units.remove(self.random.index(MOST_UNITS / 2));
        if self.random.index(3) > 0 || !unit.order.kind.can_leave_orphans() {
            self.tally.add("deletions", 1);
            return unit.delete().await;
        }
        self.tally.add("orphaning deletions", 1);
        self.orphans.push(unit.orphan().await?);
        if self.orphans.len() > MOST_ORPHANED {
            self.orphans.remove(0).delete(self.cluster).await?;
        }
        Ok(())
    }

    async fn submit(&mut self) -> Result<()> {
        let kind = self.series.pop().unwrap_or_else(|| {
            let [first, rest @ ..] = self.random.shuffled(Kind::ALL);
            self.series.extend(rest);
            first
        });
        self.submitted += 1;
        // The busier queue changes now and then, so that what was lent is claimed back.
        let busier = QUEUES[self.submitted / 20 % 2];
        let order = Order {
            kind,
            name: format!("{kind:?}-{}", self.submitted).to_lowercase(),
            queue: self.random.pick(&[QUEUES[0], QUEUES[1], busier, busier]),
            priority: self.random.pick(&PRIORITIES),
            pods: self.random.among(1..=3),
            cpu: self.random.pick(&["500m", "1", "1", "2"]),
            memory: self.random.pick(&["512Mi", "1Gi", "2Gi", "3Gi"]),
            is_meshed: self.random.pick(&[false, false, true]),
            stops_after: self.random.pick(&["0s", "0s", "1s", "2s", "5s"]),
            seconds: self.random.among(1..=6),
            is_variant: self.random.pick(&[false, true]),
            wants_one_rack: self.flavor == Flavor::InRacks
                && !kind.can_grow()
                && self.random.pick(&[false, true]),
        };
        self.units.push(Unit::submit(self.cluster, &self.user, &order).await?);
        self.tally.add(format!("{kind:?}"), 1);
        Ok(())
    }
}
