//! The rollouts of queued Deployments that wait for a new pod. Any other Deployment is not kept.

use sluice_engine::{Name, ObjectKey};

use super::Cache;
use crate::kinds::{DeploymentObject, Pod, Rollout};
use crate::model::{OwnerKey, OwnerKind, Task};

/// How much of a Deployment's name the names of its pods are sure to begin with.
const KEPT_NAME_BYTES: usize = 58;

impl Cache {
    pub(crate) fn rollout(&self, key: &ObjectKey) -> Option<&Rollout> {
        self.rollouts.get(key)
    }

    /// The plain Pods that may be the Deployment's.
    pub(crate) fn pods_named_after(&self, deployment: &ObjectKey) -> impl Iterator<Item = &Pod> {
        let owners = self.pods.owners().filter(|it| is_named_after(it, deployment));
        owners.flat_map(|owner| self.pods.of(owner))
    }

    /// To be called with each reconcile of an owner. A rollout is judged a moment later, since each
    /// passes through states that look stuck, and so that its pods are looked for at most that often.
    pub(crate) fn review_rollouts(&mut self, owner: &OwnerKey) {
        let namespace = &owner.key.namespace;
        let first = ObjectKey { namespace: namespace.clone(), name: Name::default() };
        let deployments = self.rollouts.range(first..).map(|(key, _)| key);
        for deployment in deployments.take_while(|key| key.namespace == *namespace) {
            if is_named_after(owner, deployment) {
                self.work_queue.add_debounced(Task::Rollout(deployment.clone()));
            }
        }
    }

    pub(super) fn set_deployment(&mut self, key: ObjectKey, object: Option<DeploymentObject>) {
        if let Some(rollout) = object.and_then(Rollout::new) {
            self.rollouts.insert(key.clone(), rollout);
        } else if self.rollouts.remove(&key).is_none() {
            return;
        }
        self.work_queue.add_debounced(Task::Rollout(key));
    }
}

fn is_named_after(pod: &OwnerKey, ObjectKey { namespace, name }: &ObjectKey) -> bool {
    pod.kind == OwnerKind::Pod
        && pod.key.namespace == *namespace
        && pod.key.name.starts_with(&name[..name.floor_char_boundary(KEPT_NAME_BYTES)])
}
