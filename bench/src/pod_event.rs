//! What it costs the operator that one pod of a large StatefulSet turns ready, or unready. There is no cluster.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};
use sluice_controllers::memory::{Api, Key, Operator, key_of};
use sluice_crds::keys;
use sluice_e2e::harness::{cluster_queue, flavor, local_queue, stateful_set};

use crate::GROWTH;
use crate::api::NAMESPACE;
use crate::driver::typed;
use crate::report::{Figure, figure, median};

/// They are taken to come within one second.
const EVENTS: usize = 100;
const SECONDS: usize = 5;

/// In seconds.
struct Cost {
    /// With its share of the reconcile that the events of a second have in common.
    in_burst: f64,
    alone: f64,
}

pub(crate) fn run(pods: usize) -> Result<Vec<Figure>> {
    let (small, large) = (cost(pods)?, cost(pods * GROWTH)?);
    Ok(vec![
        figure("One of 100 events in a second, µs", small.in_burst * 1e6),
        figure("The same, larger over smaller", large.in_burst / small.in_burst).at_most(2.0),
        figure("The only event in a second, µs", small.alone * 1e6),
        figure("That, larger over smaller", large.alone / small.alone).at_most(2.0),
    ])
}

fn cost(count: usize) -> Result<Cost> {
    let config = typed(json!({"integrations": {"frameworks": ["pod", "statefulset"]}}))?;
    let mut api = Api::new(config, Timestamp::UNIX_EPOCH)?;
    api.trust_submitters();
    api.store(json!({"kind": "Namespace", "metadata": {"name": NAMESPACE}}));
    api.store(flavor("default").into());
    api.store(cluster_queue("q").cpu(&count.to_string()).into());
    api.store(local_queue("q", "q").namespace(NAMESPACE).into());
    let set = stateful_set("db", "q").namespace(NAMESPACE).cpu("1").pods(count.try_into()?);
    let set = create(&mut api, &set.into())?;
    let set = api.get(&set).context("the set is not stored")?.clone();
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": set["metadata"]["uid"], "controller": true});
    let pod = |n| {
        let mut pod = set["spec"]["template"].clone();
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
        let metadata = &mut pod["metadata"];
        (metadata["name"], metadata["namespace"]) = (json!(format!("db-{n}")), json!(NAMESPACE));
        metadata["ownerReferences"] = json!([owner]);
        create(&mut api, &pod)
    };
    let pods = (0..count).map(pod).collect::<Result<Vec<_>>>()?;
    let mut operator = Operator::start(&mut api);
    while operator.take_turn(&mut api) {}
    let has_started = |pod| {
        api.get(pod).is_some_and(|it| it["metadata"]["annotations"][keys::WORKLOAD].is_string())
    };
    ensure!(pods.iter().all(has_started), "a pod is still gated");

    let set_ready = |api: &mut Api, pod, is_ready| {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": api.now});
        api.set_status(pod, &json!({"phase": "Running", "conditions": [ready]}));
    };
    // One pod stays unready, so that no event changes the Workload.
    pods.iter().skip(1).for_each(|pod| set_ready(&mut api, pod, true));
    while operator.take_turn(&mut api) {}
    let mut events = pods.iter().skip(1).cycle().flat_map(|it| [(it, false), (it, true)]);
    let mut play_second = |count: usize| {
        let mut busy = Duration::ZERO;
        for (number, (pod, is_ready)) in events.by_ref().take(count).enumerate() {
            set_ready(&mut api, pod, is_ready);
            operator.holds_debounced_tasks = number + 1 < count;
            let start = Instant::now();
            while operator.take_turn(&mut api) {}
            busy += start.elapsed();
        }
        busy.as_secs_f64() / count as f64
    };
    let [in_burst, alone] =
        [EVENTS, 1].map(|count| median(&[count; SECONDS].map(&mut play_second)));
    Ok(Cost { in_burst, alone })
}

fn create(api: &mut Api, object: &Value) -> Result<Key> {
    let admitted =
        api.admit(&Default::default(), object).map_err(|fault| anyhow::anyhow!("{fault}"))?;
    api.store(admitted);
    Ok(key_of(object))
}
