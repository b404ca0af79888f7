//! What `sluice explain` says, for every cause of waiting.

use std::collections::BTreeSet;

use insta::assert_snapshot;
use sluice_crds::keys;
use strum::VariantNames;

use super::budgets::budget;
use super::fixture::*;
use super::min_runtime::min_runtime;
use super::{backfill, checks, holds, loops, slices};
use crate::model::Wait;
use crate::{Engine, ObjectKey, WorkloadRecord};

#[derive(Default)]
struct Transcript {
    text: String,
    causes: BTreeSet<String>,
}

impl Transcript {
    /// Explains the Workload `w`.
    fn add(&mut self, title: &str, objects: impl IntoIterator<Item = Object>) {
        let mut cluster = Cluster::new([]);
        cluster.apply_in_turn(objects);
        self.show(title, &mut cluster.engine, "w");
    }

    fn show(&mut self, title: &str, engine: &mut Engine, name: &str) {
        let namer = |record: &WorkloadRecord| Some(format!("Job {}", record.key.name));
        let explanation = engine.explain(&ObjectKey::new("default", name), &namer).unwrap();
        let cause = json!(explanation)["cause"].as_str().unwrap_or("none").to_owned();
        self.text += &format!("# {title} ({cause})\n");
        self.text.extend(
            explanation.lines().iter().map(|(heading, text)| format!("{heading}: {text}\n")),
        );
        self.text.push('\n');
        self.causes.insert(cause);
    }
}

fn w(cpu: i64) -> Object {
    job("w", "a", cpu).by("alice", &["research"])
}

fn bobs(name: &str, queue: &str, cpu: i64) -> Object {
    job(name, queue, cpu).by("bob", &["research"])
}

fn misconfigured(transcript: &mut Transcript) {
    let a = || queue("a", 4);
    transcript.add("no queue is named", [w(1).spec(json!({"queueName": ""}))]);
    transcript.add("no such LocalQueue", [w(1)]);
    transcript.add("a stopped LocalQueue", [a(), local_queue("a", "a").stop_policy("Hold"), w(1)]);
    transcript.add("no such ClusterQueue", [local_queue("a", "gone"), w(1)]);
    transcript.add("a stopped ClusterQueue", [a().stop_policy("Hold"), w(1)]);
    transcript.add(
        "another team's queue",
        [a().spec(json!({"namespaceSelector": {"matchLabels": {"team": "x"}}})), w(1)],
    );
    transcript.add("device claims", [a(), w(1).pod(json!({"resourceClaims": [{"name": "gpu"}]}))]);
    transcript
        .add("preemption gates", [a(), w(1).spec(json!({"preemptionGates": [{"name": "g"}]}))]);
    transcript.add("no pod sets", [a(), workload("w", "a", json!([]))]);
    transcript.add(
        "a topology",
        [a(), w(1).at("/spec/podSets/0", json!({"topologyRequest": {"required": "rack"}}))],
    );
    let resources = json!({"requests": {"cpu": 2}, "limits": {"cpu": 1}});
    transcript.add(
        "a request above its limit",
        [a(), w(1).pod(json!({"containers": [{"name": "c", "resources": resources}]}))],
    );
    let range = object("LimitRange", "r")
        .spec(json!({"limits": [{"type": "Container", "max": {"cpu": 1}}]}));
    transcript.add("a LimitRange", [a(), range, w(2)]);
    let gate =
        json!({"metadata": {"annotations": {keys::ADMISSION_GATED_BY: "example.com/budget"}}});
    transcript.add("a gate", [a(), w(1).with(gate)]);
}

fn short_of_quota(transcript: &mut Transcript) {
    transcript.add("a full queue", [queue("a", 4), bobs("x", "a", 1), bobs("y", "a", 2), w(3)]);
    let many = (1..=6).map(|n| job(&format!("x{n}"), "a", 1).by(["bob", "carol"][n / 5], &[]));
    transcript.add("many holders", [queue("a", 6)].into_iter().chain(many).chain([w(1)]));
    transcript.add("too large", [queue("a", 4), bobs("x", "a", 1), w(5)]);
    transcript.add(
        "too large in all",
        [
            queue("a", 4),
            workload(
                "w",
                "a",
                json!([
                    pod_set("driver", 1, json!({"cpu": 2})),
                    pod_set("executor", 3, json!({"cpu": 1}))
                ]),
            ),
        ],
    );
    transcript.add(
        "a resource without quota",
        [queue("a", 4), asking("w", "a", json!({"example.com/gpu": 1}))],
    );
    let spot =
        flavor("spot").spec(json!({"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}));
    let three = queue("a", 0).flavors(&[("default", 2), ("spot", 8), ("arm", 8)]);
    let picky = w(2).pod(json!({"nodeSelector": {"pool": "x86"}}));
    transcript.add("three flavors", [spot, pool("arm"), three, bobs("x", "a", 1), picky]);

    let (a, b) = (|| queue("a", 4).cohort("all"), || queue("b", 4).cohort("all"));
    transcript.add(
        "a borrowing limit",
        [a().borrowing_limit(1), b(), bobs("x", "a", 4), bobs("y", "b", 1), w(2)],
    );
    transcript.add(
        "a lending limit",
        [a(), b().lending_limit(1), bobs("x", "a", 4), bobs("y", "b", 1), w(2)],
    );
    transcript.add("lent out", [a(), b(), bobs("x", "b", 7), w(2)]);
    let low = || a().preempts("LowerPriority").reclaims("LowerPriority");
    transcript.add(
        "outranked",
        [low(), b(), bobs("x", "a", 2).priority(5), bobs("y", "b", 6).priority(5), w(2)],
    );
    transcript.add(
        "too few victims",
        [
            low(),
            b(),
            bobs("x", "a", 1),
            bobs("y", "a", 3).priority(5),
            bobs("z", "b", 4),
            w(2).priority(1),
        ],
    );
    transcript.add(
        "it would borrow",
        [low(), queue("b", 0).cohort("all"), cohort("all", 4), bobs("x", "b", 4), w(6).priority(1)],
    );

    let capped = low().preempts_to_borrow(Some(10));
    let held = bobs("x", "b", 4).priority(50);
    transcript.add(
        "a threshold",
        [capped, queue("b", 0).cohort("all"), cohort("all", 4), held, w(6).priority(99)],
    );

    let limit = |limit| policy("a", json!([limit]));
    let each = || limit(json!({"users": ["*"], "maxResources": {"cpu": 3}}));
    transcript.add(
        "a user's limit",
        [queue("a", 9), each(), job("x", "a", 2).by("alice", &[]), bobs("y", "a", 3), w(2)],
    );
    transcript.add("above a user's limit", [queue("a", 9), each(), w(4)]);
    transcript.add(
        "a group's limit",
        [
            queue("a", 9),
            limit(json!({"groups": ["research"], "maxWorkloads": 1})),
            bobs("x", "a", 1),
            w(1),
        ],
    );
}

fn held_up_by_others(transcript: &mut Transcript) {
    transcript
        .add("StrictFIFO", [queue("a", 4).strict(), bobs("x", "a", 3), bobs("head", "a", 4), w(1)]);
    let claim = [
        queue("b", 4).strict().cohort("all"),
        queue("a", 0).cohort("all"),
        bobs("x", "a", 2),
        bobs("head", "b", 4),
        w(1),
    ];
    transcript.add("another queue's head", claim);

    let mut cluster = holds::half_way(30);
    transcript.show("a preemptor", &mut cluster.engine, "w");
    transcript.show("a victim that has stopped", &mut cluster.engine, "quick");
    transcript.show("a victim that is stopping", &mut cluster.engine, "slow");

    let mut cluster = Cluster::new([queue("a", 4).preempts("LowerPriority"), bobs("x", "a", 4)]);
    cluster.stop_takes("x", NEVER);
    cluster.apply_in_turn([bobs("urgent", "a", 2).priority(9), w(2)]);
    transcript.show("room behind a preemptor", &mut cluster.engine, "w");
    transcript.show("a loop of preemptions", &mut loops::preemption_loop().engine, "elastic");

    let mut cluster =
        Cluster::configured(json!({"waitForPodsReady": {"blockAdmission": true}}), [queue("a", 4)]);
    cluster.apply_in_turn([bobs("x", "a", 1), w(1)]);
    transcript.show("blockAdmission", &mut cluster.engine, "w");

    transcript
        .add("a slice of nothing", [queue("a", 1), slices::first(2), slices::slice("w", 3, 1)]);
    let pools = |names: &[(&str, i64)]| queue("a", 0).flavors(names);
    transcript.add(
        "a slice off its flavor",
        [
            flavor("x"),
            flavor("y"),
            pools(&[("x", 3)]),
            slices::first(3),
            pools(&[("y", 9)]),
            slices::slice("w", 4, 1),
        ],
    );

    let failed = json!([{"name": "budget", "state": "Rejected", "message": "", "lastTransitionTime": START}]);
    let mut cluster = Cluster::new([queue("a", 4)]);
    cluster.manual = true;
    cluster.apply(w(1).with(json!({"status": {"admissionChecks": failed}})));
    cluster.deliver();
    transcript.show("a failed check", &mut cluster.engine, "w");

    let mut cluster = Cluster::new([queue("a", 4)]);
    cluster.manual = true;
    cluster.apply(w(1));
    cluster.deliver();
    cluster.decide();
    transcript.show("not yet written", &mut cluster.engine, "w");
    cluster.send();
    cluster.refuse("denied by a policy");
    transcript.show("a refused write", &mut cluster.engine, "w");
}

fn short_of_nodes(transcript: &mut Transcript) {
    let setup = || {
        let nodes = ["b/r1/n1", "b/r1/n2", "b/r2/n3"].map(|path| node(path, 8));
        let spare =
            [node("b/r2/n4", 8).ready("False"), node("b/r2/n5", 8).label(RACK, json!(null))];
        let objects = [
            topology("default", &[BLOCK, RACK, HOST]),
            topology_flavor("default", "default"),
            queue("a", 99),
        ];
        objects.into_iter().chain(nodes).chain(spare)
    };
    let w = |count, cpu, level: &str| {
        placed("w", "a", count, cpu, json!({"required": level})).by("alice", &[])
    };
    let small = |name| placed(name, "a", 1, 5, json!({})).by("bob", &[]);
    let daemon = || bound_pod("daemon", "n1", json!({"cpu": 1}));
    transcript.add(
        "a rack in pieces",
        setup().chain([daemon(), small("x"), small("y"), small("z"), w(2, 4, RACK)]),
    );
    transcript.add("a pod that no node holds", setup().chain([small("x"), w(1, 9, RACK)]));
    transcript.add("more than any rack", setup().chain([w(3, 8, RACK)]));
    transcript.add("an unknown level", setup().chain([w(1, 1, "row")]));
    let deleted = daemon().with(json!({"metadata": {"deletionTimestamp": "2030-01-01T01:00:00Z"}}));
    transcript.add("a terminating pod", setup().chain([deleted, w(2, 8, RACK)]));
    transcript.add("no nodes", setup().take(3).chain([w(1, 1, RACK)]));
}

fn waiting_for_a_time(transcript: &mut Transcript) {
    let mut cluster = backfill::protecting();
    cluster.apply(w(3).time_limit(7200));
    transcript.show("protected", &mut cluster.engine, "wide");
    transcript.show("held back", &mut cluster.engine, "w");
    let preempting = queue("a", 4).preempts("LowerPriority");
    transcript.add(
        "a minimum runtime",
        [preempting, min_runtime("a", 600), bobs("x", "a", 4), w(2).priority(1)],
    );
    let with = |spec| [queue("a", 9), policy("a", json!([])).spec(spec)].into_iter();
    let hour = |job: Object| job.time_limit(3600);
    let weekly = json!({"limits": [{"groups": ["research"], "budget": budget("Week", 5)}]});
    transcript.add("a budget", with(weekly).chain([bobs("x", "a", 4), w(2)].map(hour)));
    transcript.add("maxRuntime", with(json!({"maxRuntime": "30m"})).chain([hour(w(1))]));
    let capped = json!({"limits": [{"users": ["*"], "maxPriority": 10}]});
    transcript.add("maxPriority", with(capped).chain([w(1).priority(11)]));
}

#[test]
fn every_cause_of_waiting_is_explained() {
    let mut causes = BTreeSet::new();
    let parts: [(_, fn(&mut Transcript)); 5] = [
        ("misconfigured", misconfigured),
        ("short_of_quota", short_of_quota),
        ("held_up_by_others", held_up_by_others),
        ("short_of_nodes", short_of_nodes),
        ("waiting_for_a_time", waiting_for_a_time),
    ];
    for (name, fill) in parts {
        let mut transcript = Transcript::default();
        fill(&mut transcript);
        assert_snapshot!(name, transcript.text);
        causes.extend(transcript.causes);
    }
    let missing: Vec<_> = Wait::VARIANTS.iter().filter(|it| !causes.contains(**it)).collect();
    assert!(missing.is_empty(), "no snapshot shows {missing:?}");
}

#[test]
fn what_is_not_in_line_is_explained_by_its_status() {
    let mut transcript = Transcript::default();
    let mut cluster = Cluster::new([queue("a", 4), w(1)]);
    let mut failing = condition(keys::PODS_FAILING, "OOMKilled");
    failing["message"] = json!("1 failure: container main of pod w-0 ended with exit code 137");
    let mut conditions = cluster.status("w")["conditions"].take();
    conditions.as_array_mut().unwrap().push(failing);
    cluster.edit("w", json!({"status": {"conditions": conditions}}));
    transcript.show("failing pods", &mut cluster.engine, "w");
    cluster.set_active("w", false);
    transcript.show("stopped", &mut cluster.engine, "w");

    let mut cluster = checks::reserved();
    checks::answer(&mut cluster, json!({"one": {"state": "Ready"}, "two": {"message": "asking"}}));
    transcript.show("checks", &mut cluster.engine, "w");
    checks::answer(&mut cluster, json!({"two": {"state": "Retry", "requeueAfterSeconds": 60}}));
    transcript.show("a retry", &mut cluster.engine, "w");
    cluster.finish("w");
    transcript.show("finished", &mut cluster.engine, "w");
    assert_snapshot!("by_status", transcript.text);
}

#[test]
fn quota_that_others_hold_unseen_is_still_counted() {
    let mut cluster = Cluster::new([queue("a", 4).preempts("LowerPriority")]);
    cluster.apply_in_turn([bobs("hidden", "a", 2), job("own", "a", 1), w(3)]);
    let mut engine = Engine::new(&cluster.config);
    engine.set_flavor("default", Some(&flavor("default").decode()));
    engine.set_cluster_queue("a", Some(&cluster.queues["a"]));
    cluster.local_queues.iter().for_each(|(key, queue)| engine.set_local_queue(key, Some(queue)));
    for name in ["own", "w"] {
        engine.set_workload(WorkloadRecord::new(cluster.workloads[name].clone()));
    }
    engine.charge_unseen(&cluster.queues["a"], false);
    engine.schedule(cluster.now);
    let mut transcript = Transcript::default();
    transcript.show("one namespace", &mut engine, "w");
    assert_snapshot!("unseen", transcript.text);
}

#[test]
fn the_overview_tells_free_quota_from_what_is_lent_or_kept_back() {
    let queues = [queue("a", 4).cohort("all"), queue("b", 6).cohort("all").lending_limit(4)];
    let cluster = Cluster::new(queues.into_iter().chain([job("x", "a", 7), job("y", "a", 2)]));
    let [all] = &cluster.engine.quota_trees()[..] else { panic!("there is one tree") };
    let figures = [all, &all.children[0], &all.children[1]].map(|node| {
        let line = &node.resources[0];
        (node.waiting, [line.quota, line.used, line.borrowed, line.free].map(|it| it.ceil_units()))
    });
    assert_eq!(figures, [(1, [10, 7, 0, 3]), (1, [4, 7, 3, 0]), (0, [6, 0, 0, 3])]);
}
