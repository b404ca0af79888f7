//! What it costs the operator that one pod of a large StatefulSet turns ready, or unready. There is no cluster.

use std::time::Instant;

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

const EVENTS: usize = 200;

pub(crate) fn run(pods: usize) -> Result<Vec<Figure>> {
    let (small, large) = (cost(pods)?, cost(pods * GROWTH)?);
    Ok(vec![
        figure("One event, µs", small * 1e6),
        figure("One event in the larger set, µs", large * 1e6),
        figure("Larger over smaller", large / small).at_most(2.0),
    ])
}

fn cost(count: usize) -> Result<f64> {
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
    let mut times = Vec::new();
    for (pod, is_ready) in
        pods.iter().skip(1).cycle().flat_map(|it| [(it, false), (it, true)]).take(EVENTS)
    {
        set_ready(&mut api, pod, is_ready);
        let start = Instant::now();
        while operator.take_turn(&mut api) {}
        times.push(start.elapsed().as_secs_f64());
    }
    Ok(median(&times))
}

fn create(api: &mut Api, object: &Value) -> Result<Key> {
    let admitted =
        api.admit(&Default::default(), object).map_err(|fault| anyhow::anyhow!("{fault}"))?;
    api.store(admitted);
    Ok(key_of(object))
}
