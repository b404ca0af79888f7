//! A service mesh and a policy engine, whose webhooks are sometimes down.

use std::cell::Cell;

use anyhow::Result;
use serde_json::json;
use sluice_e2e::harness::{Answer, Cluster, Hook, Review, Webhook};
use tokio::time::sleep;

use super::Tally;
use super::random::Random;

/// The annotation, `true` or `false`, by which a pod asks for a sidecar.
pub(super) const SIDECAR: &str = "example.com/sidecar";

type Decide = fn(&Review) -> Answer;

/// Each with its name, and its answer while it is up.
pub(super) struct Webhooks(Vec<(&'static str, Webhook, Decide)>);

impl Webhooks {
    pub(super) async fn register(cluster: &Cluster) -> Result<Self> {
        let policy =
            |name, resources| Hook::validating(name, resources).operations(&["CREATE", "UPDATE"]);
        let hooks: [(_, _, Decide); 3] = [
            ("InjectorDown", Hook::mutating("sidecar-injector", &["pods"]), inject),
            (
                "WorkloadPolicyDown",
                policy("workload-policy", &["workloads", "workloads/status"]),
                allow,
            ),
            ("OwnerPolicyDown", policy("owner-policy", &["jobs", "pods"]), allow),
        ];
        let mut webhooks = Vec::new();
        for (name, hook, decide) in hooks {
            webhooks.push((name, cluster.webhook(hook, decide).await?, decide));
        }
        Ok(Self(webhooks))
    }

    /// Takes one after the other down for a moment, and counts the calls that failed.
    pub(super) async fn upset(
        &self,
        random: &mut Random,
        is_over: &Cell<bool>,
        tally: &Tally,
    ) -> Result<()> {
        for (name, webhook, decide) in self.0.iter().cycle().take_while(|_| !is_over.get()) {
            let before = webhook.calls();
            webhook.answer(|_| Answer::Down);
            sleep(random.millis(500..=2500)).await;
            tally.add(*name, webhook.calls() - before);
            webhook.answer(*decide);
            sleep(random.millis(3000..=7000)).await;
        }
        Ok(())
    }
}

/// The sidecar's size goes by the pod's name, so that in some sets no pod is the largest.
fn inject(review: &Review) -> Answer {
    if review.object["metadata"]["annotations"][SIDECAR] != "true" {
        return Answer::Allow;
    }
    review.add_sidecar(&match review.name.ends_with("-1") {
        true => json!({"cpu": "100m", "memory": "512Mi"}),
        false => json!({"cpu": "250m", "memory": "128Mi"}),
    })
}

fn allow(_: &Review) -> Answer {
    Answer::Allow
}
