//! Limits on users and groups, against a recount from the objects.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;
use sluice_crds::{Submitter, SubmitterLimit, Workload};

use super::events::{Event, events};
use super::rules::{Rules, live_count};
use super::world::{QUEUES, world};
use super::{CheckCount, come_to_rest, config};
use crate::tests::fixture::*;

const USERS: [(&str, &[&str]); 3] = [("ann", &["x"]), ("ben", &["x", "y"]), ("cy", &["y"])];

/// The CPU of each user, the Workloads of `ben`, and the CPU of each group.
type Plan = (i64, i32, i64);

fn build(queue: usize, (each, workloads, group): Plan) -> Object {
    let limits = json!([
        {"users": ["*"], "maxResources": {"cpu": each}},
        {"users": ["ben"], "maxWorkloads": workloads},
        {"groups": ["x", "y"], "maxResources": {"cpu": group}},
    ]);
    policy(&format!("q{queue}"), limits)
}

fn cpu(charge: &Charge) -> i128 {
    charge.amounts.iter().filter(|(pair, _)| pair.1 == "cpu").map(|(_, amount)| amount).sum()
}

impl Rules<'_> {
    /// Whether even the smallest admission of a waiting Workload would exceed a limit.
    pub(super) fn is_at_a_limit(&self, workload: &Workload) -> bool {
        let least = workload.spec.pod_sets[0].min_count.unwrap_or(live_count(workload));
        let counts = [least].into_iter().chain(workload.spec.pod_sets[1..].iter().map(|s| s.count));
        let need = workload.spec.pod_sets.iter().zip(counts).map(|(pod_set, count)| {
            let requests = &pod_set.template.0["spec"]["containers"][0]["resources"]["requests"];
            i128::from(requests["cpu"].as_i64().unwrap() * 1000) * i128::from(count)
        });
        self.passes_a_limit(workload, 1, need.sum())
    }

    /// With so many more Workloads and so much more CPU than its submitter is charged for.
    fn passes_a_limit(&self, workload: &Workload, workloads: i32, more: i128) -> bool {
        let queue = workload.spec.queue_name.as_deref().unwrap();
        let Some(policy) = self.cluster.policies.get(queue) else {
            return false;
        };
        let who = account_of(workload);
        let passes = |limit: &SubmitterLimit, counts: &dyn Fn(&Submitter) -> bool| {
            let (count, used) = self.used(queue, counts);
            limit.max_workloads.is_some_and(|most| count + workloads > most)
                || limit
                    .max_resources
                    .get("cpu")
                    .is_some_and(|most| used + more > most.ceil_millis())
        };
        let limits = &policy.spec.limits;
        passes(&limits[usize::from(who.user == "ben")], &|other| other.user == who.user)
            || who
                .groups
                .iter()
                .any(|group| passes(&limits[2], &|other| other.groups.contains(group)))
    }

    fn used(&self, queue: &str, counts: &dyn Fn(&Submitter) -> bool) -> (i32, i128) {
        let theirs = self.charges.iter().filter(|(name, charge)| {
            charge.queue == queue && counts(&account_of(&self.cluster.seen[*name]))
        });
        theirs.fold((0, 0), |(count, used), (_, charge)| (count + 1, used + cpu(charge)))
    }

    fn assert_usage_by_user(&self) {
        for queue in (0..QUEUES).map(|index| format!("q{index}")) {
            let reported = self.cluster.engine.usage_by_user(&queue);
            for (user, _) in USERS {
                let row = reported.iter().find(|row| row.user == user);
                let row = row.map_or((0, 0), |row| {
                    (row.workloads, row.resources.get("cpu").map_or(0, |cpu| cpu.ceil_millis()))
                });
                assert_eq!(row, self.used(&queue, &|who| who.user == user), "{user} in {queue}");
            }
        }
    }

    /// Returns the number that are at a limit.
    fn assert_limits_are_told(&self) -> usize {
        let waiting = self.cluster.seen.iter().filter(|(name, workload)| {
            !self.charges.contains_key(*name) && self.open_queue(workload).is_some()
        });
        let told = waiting.filter(|(name, workload)| {
            let message = self.cluster.message(name, "QuotaReserved");
            assert_eq!(
                message.starts_with("QueuePolicy"),
                self.is_at_a_limit(workload),
                "{name}: {message}"
            );
            self.is_at_a_limit(workload)
        });
        told.count()
    }
}

fn account_of(workload: &Workload) -> Submitter {
    let namespace = || Submitter { user: "namespace:default".into(), groups: Vec::new() };
    Submitter::of(&workload.metadata).unwrap_or_else(namespace)
}

#[test]
fn submitters_stay_within_their_limits_and_wait_for_them_only_when_they_must() {
    let (admissions, limited) = (CheckCount::default(), CheckCount::default());
    let plans = vec((1..6i64, 0..3, 2..8i64), 2 * QUEUES);
    proptest!(config(32), |(world in world(), events in events(), plans in plans, shrinks: bool)| {
        let mut cluster = world.build();
        cluster.apply_all((0..QUEUES).map(|queue| build(queue, plans[queue])));
        let (admissions, mut before) = (admissions.clone(), BTreeSet::new());
        cluster.after_each_step = Some(Box::new(move |cluster, step| {
            let rules = Rules::new(cluster);
            rules.assert_usage_by_user();
            for name in rules.charges.keys() {
                if step == Step::Decided && !before.contains(name) {
                    assert!(!rules.passes_a_limit(&cluster.seen[name], 0, 0), "{name}");
                    admissions.add(1);
                }
            }
            before = rules.charges.into_keys().collect();
        }));
        for (index, event) in events.iter().chain([&Event::Settle]).enumerate() {
            match (event, USERS.get(index % 4)) {
                (Event::Submit(plan), Some((user, groups))) => {
                    let name = format!("w{index:03}");
                    let rigid = if shrinks { json!({}) } else { json!({"minCount": null}) };
                    cluster.apply(plan.build(&name).by(user, groups).at("/spec/podSets/0", rigid));
                    cluster.stop_takes(&name, plan.stop_seconds);
                }
                (Event::Settle, _) if index % 3 == 0 || index == events.len() => {
                    come_to_rest(&mut cluster);
                    let rules = Rules::new(&cluster);
                    limited.add(rules.assert_limits_are_told());
                    // The recount of flavors does not know of counts that a limit has cut.
                    if !shrinks {
                        rules.assert_nothing_fits();
                    }
                }
                (Event::Advance(1), _) => {
                    cluster.apply(build(index % QUEUES, plans[index % plans.len()]));
                }
                _ => event.play(index, &mut cluster),
            }
        }
    });
    admissions.assert_some();
    limited.assert_some();
}
