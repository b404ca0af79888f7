use std::sync::Arc;

use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::cache::Feed;
use sluice_controllers::model::Flow;
use sluice_controllers::reconcile;

use super::*;
use crate::writer::Planner;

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

#[test]
fn an_admission_that_is_held_back_keeps_its_quota_only_while_it_may_be_stored() {
    for is_in_flight in [true, false] {
        let (mut cache, mut failures, mut backlog) =
            (cache(), WriteFailures::default(), Backlog::default());
        let ([a, b], now) =
            (["a", "b"].map(|it| Task::Workload(ObjectKey::new("team", it))), Instant::now());
        reconcile::decide(&mut cache);
        let mut plan = reconcile::plan(&cache, &a);
        assert_eq!(plan.writes[0].purpose, Purpose::Reserve);
        (0..3).for_each(|_| failures.count(&mut cache, &a, &plan.writes[0], now));
        if is_in_flight {
            backlog.submit(&a, Flow::default(), plan.writes.clone());
            let planner = Planner { is_due: &|_| false, writes: &|_| plan.writes.clone() };
            backlog.pop(Urgency::Urgent, &|_| true, now, &planner).unwrap();
        }

        failures.amend(&mut cache, &backlog, &a, &mut plan, now);
        reconcile::decide(&mut cache);
        let reserves =
            reconcile::plan(&cache, &b).writes.iter().any(|it| it.purpose == Purpose::Reserve);
        assert_eq!((plan.writes.len(), reserves), (0, !is_in_flight));
    }
}
