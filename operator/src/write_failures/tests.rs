use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::cache::Feed;
use sluice_controllers::model::Flow;
use sluice_controllers::reconcile;

use super::*;
use crate::writer::{Outcome, Planner};

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let namespace = ["LocalQueue", "Workload"].contains(&kind).then_some("team");
    let metadata =
        json!({"name": name, "namespace": namespace, "uid": name, "resourceVersion": "1"});
    json!({"kind": kind, "metadata": metadata, "spec": spec})
}

/// The Workloads `a` and `b`, in a queue with room for one.
fn cache() -> Cache {
    let config = Arc::new(Config::new(Default::default(), []));
    let flavor = json!({"name": "default", "resources": [{"name": "cpu", "nominalQuota": "1"}]});
    let group = json!({"coveredResources": ["cpu"], "flavors": [flavor]});
    let pod = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]});
    let workload = json!({"queueName": "q", "podSets": [{"name": "main", "count": 1, "template": {"spec": pod}}]});
    let objects = [
        object("Namespace", "team", json!({})),
        object("ResourceFlavor", "default", json!({})),
        object("ClusterQueue", "q", json!({"namespaceSelector": {}, "resourceGroups": [group]})),
        object("LocalQueue", "q", json!({"clusterQueue": "q"})),
        object("Workload", "a", workload.clone()),
        object("Workload", "b", workload),
    ];
    let (feeds, mut cache) = (Feed::all(&config), Cache::new(config, Default::default()));
    for mut object in objects {
        let feed = feeds.iter().find(|it| object["kind"] == *it.kind.name).unwrap();
        object.as_object_mut().unwrap().remove("kind");
        cache.insert(feed, &object).unwrap();
    }
    cache.set_listed();
    cache
}

fn reserves(cache: &Cache, task: &Task) -> bool {
    reconcile::plan(cache, task).writes.iter().any(|it| it.purpose == Purpose::Reserve)
}

#[test]
fn an_admission_in_a_loop_keeps_its_quota_for_as_long_as_it_may_be_stored() {
    // The version over which its last write was sent, if one was.
    for (sent_over, keeps_quota) in [(Some("1"), true), (Some("0"), false), (None, false)] {
        for is_answered in [false, true] {
            let (mut cache, mut failures, mut backlog) =
                (cache(), WriteFailures::default(), Backlog::default());
            let ([a, b], now) =
                (["a", "b"].map(|it| Task::Workload(ObjectKey::new("team", it))), Instant::now());
            reconcile::decide(&mut cache);
            let mut write = reconcile::plan(&cache, &a).writes.remove(0);
            (0..3).for_each(|_| failures.count(&mut cache, &a, &write, now));
            if let Some(version) = sent_over {
                write.target.version = version.into();
                backlog.submit(&a, Flow::default(), vec![write.clone()]);
                let planner = Planner { is_due: &|_| false, writes: &|_| vec![write.clone()] };
                let (slot, _) = backlog.pop(Urgency::Urgent, &|_| true, now, &planner).unwrap();
                if is_answered {
                    let done = Outcome {
                        reply: Reply::Done,
                        retry_after: Duration::ZERO,
                        should_give_up: false,
                    };
                    backlog.complete(slot, &write, &done, now, now);
                }
            }

            // The watch lags, and the Workload is reconciled more than once meanwhile.
            for _ in 0..3 {
                let mut plan = reconcile::plan(&cache, &a);
                failures.amend(&mut cache, &backlog, &a, &mut plan, now);
                backlog.submit(&a, plan.flow, plan.writes);
                reconcile::decide(&mut cache);
                assert_eq!(reserves(&cache, &b), !keeps_quota, "{sent_over:?} {is_answered}");
            }
        }
    }
}

#[test]
fn a_workload_that_is_preempted_as_it_is_admitted_time_and_again_is_in_no_loop() {
    let (mut cache, mut failures, now) = (cache(), WriteFailures::default(), Instant::now());
    let (key, task) = (ObjectKey::new("team", "a"), Task::Workload(ObjectKey::new("team", "a")));
    reconcile::decide(&mut cache);
    let admission = reconcile::plan(&cache, &task).writes.remove(0);
    let evicted = json!({"type": "Evicted", "status": "True", "reason": "Preempted", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let wanted = serde_json::from_value(json!({"conditions": [evicted]})).unwrap();
    let target = cache.workload(&key).unwrap().object();
    let both = Write::workload_status(target, &Default::default(), wanted, Urgency::Urgent)
        .for_purpose(Purpose::Reserve);
    for write in [&both, &both, &both, &admission, &admission, &both, &admission] {
        failures.count(&mut cache, &task, write, now);
    }
    assert!(!failures.loops.has_any(&task));
}
