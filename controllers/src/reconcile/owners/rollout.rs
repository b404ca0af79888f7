//! A Deployment's rollout that waits for quota which its own old pods hold.
//!
//! Each replica is a plain Pod, so no Workload can say that. The Deployment is told with an Event.

use sluice_engine::ObjectKey;

use super::Pod;
use crate::cache::Cache;
use crate::kinds::Rollout;
use crate::kinds::pod::State;
use crate::model::Plan;

const REVISION_LABEL: &str = "pod-template-hash";

/// What a pod means to its rollout.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Replica<'a> {
    /// The pod waits in this ClusterQueue for quota that others hold.
    Short(&'a str),
    /// The pod waits for another reason, such as being behind a pod that is short of quota.
    Waiting,
    Running {
        queue: &'a str,
        is_ready: bool,
    },
    /// The pod is about to start, or to free its quota.
    Changing,
}

impl Rollout {
    /// What to change, if nothing else will move the rollout on. Each pod comes with whether it has
    /// the new template.
    fn advice(&self, pods: &[(bool, Replica<'_>)]) -> Option<String> {
        let queue = pods.iter().find_map(|pod| match pod {
            (true, Replica::Short(queue)) => Some(*queue),
            _ => None,
        })?;
        let (mut ready, mut is_held_by_old_pod) = (0, false);
        for pod in pods {
            match *pod {
                (_, Replica::Changing) | (true, Replica::Running { is_ready: false, .. }) => {
                    return None;
                }
                (is_new, Replica::Running { queue: holder, is_ready }) => {
                    ready += i32::from(is_ready);
                    is_held_by_old_pod |= !is_new && holder == queue;
                }
                (_, Replica::Short(_) | Replica::Waiting) => {}
            }
        }
        // A difference means that the Deployment has still to count a pod, and will then go on.
        (is_held_by_old_pod && ready == self.available).then(|| {
            format!(
                "The rollout is stuck: its new pods wait for quota in ClusterQueue {queue}, and its old pods keep theirs, since maxUnavailable comes to {} of {} replicas. Set spec.strategy.rollingUpdate.maxUnavailable to {} or more, or add quota",
                self.max_unavailable,
                self.replicas,
                self.replicas.saturating_sub(self.available).saturating_add(1),
            )
        })
    }
}

pub(crate) fn plan(cache: &Cache, key: &ObjectKey) -> Plan {
    let Some(rollout) = cache.rollout(key) else { return Plan::default() };
    let pods: Vec<_> = (cache.pods_named_after(key))
        .filter(|pod| pod.overlay.is_selected_by(&rollout.selector))
        .filter(|pod| pod.is_alive() || pod.occupies(cache.now()))
        .collect();
    // A ReplicaSet that is being scaled down makes pods only to replace those that it loses.
    let newest = pods.iter().filter(|pod| pod.state == State::Gated);
    let newest = newest.max_by_key(|pod| (pod.submission.created, &pod.object().version));
    let revision = newest.and_then(|pod| pod.overlay.label(REVISION_LABEL));
    let pods =
        pods.iter().map(|pod| (pod.overlay.label(REVISION_LABEL) == revision, replica(cache, pod)));
    let advice = rollout.advice(&pods.collect::<Vec<_>>());
    advice.map(|it| Plan::warning(&rollout.object, "RolloutStuck", it)).unwrap_or_default()
}

fn replica<'a>(cache: &'a Cache, pod: &'a Pod) -> Replica<'a> {
    let record = cache.workloads_of(&pod.owner).map(|it| it.record).find(|it| !it.is_finished());
    let queue = record.and_then(|it| cache.engine().cluster_queue_of(&it.key)).unwrap_or_default();
    match (pod.state, record) {
        _ if !pod.is_alive() => Replica::Changing,
        (State::Running, _) => Replica::Running { queue, is_ready: pod.is_ready },
        (State::Gated, Some(record)) if cache.engine().waits_for_held_quota(&record.key) => {
            Replica::Short(queue)
        }
        (State::Gated, Some(record)) if record.reservation().is_none() => Replica::Waiting,
        _ => Replica::Changing,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use sluice_crds::keys;

    use super::*;

    const OLD: (bool, Replica<'_>) = (false, Replica::Running { queue: "q", is_ready: true });
    const SHORT: (bool, Replica<'_>) = (true, Replica::Short("q"));

    /// Two old replicas and a new one, under the default strategy.
    fn rollout(change: Value) -> Option<Rollout> {
        let mut object = json!({
            "metadata": {"name": "web", "generation": 2},
            "spec": {
                "replicas": 2,
                "selector": {},
                "strategy": {"rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
                "template": {"metadata": {"annotations": {keys::SUSPENDING_PARENT: "deployment"}}},
            },
            "status": {"observedGeneration": 2, "replicas": 3, "updatedReplicas": 1, "availableReplicas": 2},
        });
        json_patch::merge(&mut object, &change);
        Rollout::new(serde_json::from_value(object).unwrap())
    }

    #[test]
    fn only_a_queued_rollout_that_may_stop_no_old_pod_is_kept() {
        let strategy = |it: Value| json!({"spec": {"strategy": {"rollingUpdate": it}}});
        assert!(rollout(json!({})).is_some());
        for change in [
            strategy(json!({"maxUnavailable": 1})),
            strategy(json!({"maxUnavailable": "50%"})),
            strategy(json!({"maxSurge": 0})),
            strategy(Value::Null),
            json!({"spec": {"paused": true}}),
            json!({"spec": {"template": {"metadata": {"annotations": null}}}}),
            json!({"status": {"updatedReplicas": 3}}),
            json!({"status": {"observedGeneration": 1}}),
        ] {
            assert!(rollout(change.clone()).is_none(), "{change}");
        }
    }

    #[test]
    fn the_advice_is_the_least_that_lets_an_old_pod_stop() {
        let advice = rollout(json!({})).unwrap().advice(&[OLD, OLD, SHORT]).unwrap();
        assert!(advice.contains("0 of 2 replicas") && advice.contains("to 1 or more"), "{advice}");

        // One of four replicas never had quota, and uses up the allowance.
        let short = rollout(json!({"spec": {"replicas": 4}, "status": {"availableReplicas": 3}}));
        let advice = short.unwrap().advice(&[OLD, OLD, OLD, SHORT, (true, Replica::Waiting)]);
        assert!(advice.unwrap().contains("to 2 or more"));
    }

    #[test]
    fn a_rollout_that_can_go_on_or_has_another_obstacle_gets_no_advice() {
        let running = |queue, is_ready| Replica::Running { queue, is_ready };
        let elsewhere = (false, running("other", true));
        for pods in [
            &[OLD, OLD, (true, Replica::Waiting)][..],
            &[OLD, OLD, SHORT, (false, Replica::Changing)],
            &[OLD, OLD, SHORT, (true, running("q", false))],
            &[OLD, OLD, SHORT, (true, running("q", true))],
            &[elsewhere, elsewhere, SHORT],
        ] {
            assert_eq!(rollout(json!({})).unwrap().advice(pods), None, "{pods:?}");
        }
    }
}
