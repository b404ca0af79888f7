//! Work of every kind goes on while everything that can fail does, and the four promises hold.
//!
//! A seed fixes the choices of work and faults. It cannot fix how they interleave.

mod faults;
mod nodes;
pub(crate) mod random;
mod units;
mod webhooks;
mod work;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{env, fmt};

use anyhow::{Context, Result, ensure};
use sluice_e2e::harness::{Scenario, StandIn};

use random::Random;
use webhooks::Webhooks;
use work::Work;

/// The least time for which faults go on before the cluster may come to rest.
const ROUND: Duration = Duration::from_secs(60);
const KINDS: &str = "integrations: {frameworks: [batch/job, pod, deployment, statefulset, jobset.x-k8s.io/jobset, leaderworkerset.x-k8s.io/leaderworkerset]}";
const STAND_INS: [StandIn; 2] = [StandIn::JobSet, StandIn::LeaderWorkerSet];
const ELECTION: &str = "leaderElection: {leaseDuration: 6s, renewDeadline: 4s, retryPeriod: 1s}";
/// Nothing else deletes the Workloads of orphans.
const RETENTION: &str = "objectRetentionPolicies: {workloads: {afterFinished: 3s}}";

#[test]
fn the_promises_hold_under_faults() -> Result<()> {
    soak(Flavor::Plain)
}

#[test]
fn the_promises_hold_on_a_topology_whose_nodes_fail() -> Result<()> {
    soak(Flavor::InRacks)
}

#[derive(Clone, Copy, PartialEq)]
enum Flavor {
    Plain,
    InRacks,
}

fn soak(flavor: Flavor) -> Result<()> {
    let seed = setting("SLUICE_SOAK_SEED")?.unwrap_or(1);
    let length = Duration::from_secs(60 * setting("SLUICE_SOAK_MINUTES")?.unwrap_or(1));
    println!("seed {seed}");
    let config = format!("{KINDS}\n{ELECTION}\n{RETENTION}");
    Scenario::default().config(&config).flag("--spark").replicas(2).proxied().run(async |cluster| {
        let mut seeds = Random::new(seed);
        let [
            work_random,
            mut process_random,
            mut network_random,
            mut webhook_random,
            mut node_random,
        ] = [(); 5].map(|()| seeds.split());
        let (done, faults) = (Tally::default(), Tally::default());
        let mut work = Work::prepare(cluster, flavor, work_random, &done).await?;
        let webhooks = Webhooks::register(cluster).await?;
        let observer = cluster.observer(&STAND_INS).await?;

        let rounds = async {
            let mut elapsed = Duration::ZERO;
            while elapsed < length || !observer.saw_quota_contested() || faults.has_a_zero() {
                ensure!(
                    elapsed < length + 5 * ROUND,
                    "a fault hit nothing, nothing was preempted, or nothing borrowed"
                );
                let start = Instant::now();
                let is_over = Cell::new(false);
                let processes = async {
                    let until = start + ROUND;
                    faults::upset_processes(cluster, &mut process_random, until, &faults).await?;
                    is_over.set(true);
                    Ok(())
                };
                let network =
                    faults::upset_network(cluster, &mut network_random, &is_over, &faults);
                let outages = webhooks.upset(&mut webhook_random, &is_over, &faults);
                let nodes = async {
                    match flavor {
                        Flavor::Plain => Ok(()),
                        Flavor::InRacks => {
                            nodes::upset(cluster, &mut node_random, &is_over, &faults).await
                        }
                    }
                };
                tokio::try_join!(processes, network, outages, nodes, work.go_on(&is_over))?;
                elapsed += start.elapsed();
                cluster.leader().await?;
                observer.wait_for_rest(cluster).await?;
                println!("at rest after {} s of faults", elapsed.as_secs());
            }
            observer.check_usage().await
        };
        let observed = async {
            tokio::select! {
                outcome = rounds => outcome,
                Err(breach) = observer.watch_quota() => Err(breach),
            }
        };
        let outcome = cluster.with_stand_ins(&STAND_INS, Box::pin(observed)).await;
        println!("seed {seed}\nwork:{done}\nfaults:{faults}\nchecks: {observer}");
        outcome
    })
}

pub(crate) fn setting(variable: &str) -> Result<Option<u64>> {
    let value = env::var(variable).ok().map(|text| text.parse());
    value.transpose().with_context(|| format!("{variable} is not a whole number"))
}

/// How often each thing has happened.
#[derive(Default)]
struct Tally(RefCell<BTreeMap<String, usize>>);

impl Tally {
    fn has_a_zero(&self) -> bool {
        self.0.borrow().values().any(|&count| count == 0)
    }

    fn add(&self, what: impl Into<String>, count: usize) {
        *self.0.borrow_mut().entry(what.into()).or_default() += count;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.borrow().iter().try_for_each(|(what, count)| write!(f, "\n{count:>8} {what}"))
    }
}
