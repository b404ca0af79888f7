//! The rollouts of queued Deployments that wait for a new pod. Any other Deployment is not kept.

use std::collections::HashMap;

use sluice_engine::{Name, ObjectKey};

use super::Cache;
use crate::kinds::{DeploymentObject, Pod, Rollout};
use crate::model::{OwnerKey, OwnerKind, Task};

/// How much of a Deployment's name the names of its pods are sure to begin with.
const KEPT_NAME_BYTES: usize = 58;

/// By namespace and name.
pub(super) type Rollouts = HashMap<Name, HashMap<Name, Rollout>>;

impl Cache {
    pub(crate) fn rollout(&self, key: &ObjectKey) -> Option<&Rollout> {
        self.rollouts.get(&key.namespace)?.get(&key.name)
    }

    /// The plain Pods that may be the Deployment's.
    pub(crate) fn pods_named_after(&self, deployment: &ObjectKey) -> impl Iterator<Item = &Pod> {
        let owners = self.pods.owners().filter(|it| is_named_after(it, deployment));
        owners.flat_map(|owner| self.pods.of(owner))
    }

    /// To be called with each reconcile of an owner. A rollout is judged a moment later, since each
    /// passes through states that look stuck, and so that its pods are looked for at most that often.
    pub(crate) fn review_rollouts(&mut self, owner: &OwnerKey) {
        for name in self.rollouts.get(&owner.key.namespace).into_iter().flat_map(HashMap::keys) {
            let deployment = ObjectKey { name: name.clone(), ..owner.key.clone() };
            if is_named_after(owner, &deployment) {
                self.work_queue.add_debounced(Task::Rollout(deployment));
            }
        }
    }

    pub(super) fn rollout_tasks(&self) -> Vec<Task> {
        let keys = self.rollouts.iter().flat_map(|(namespace, rollouts)| {
            rollouts.keys().map(move |name| ObjectKey::new(namespace, name))
        });
        keys.map(Task::Rollout).collect()
    }

    pub(super) fn set_deployment(&mut self, key: ObjectKey, object: Option<DeploymentObject>) {
        let rollout = object.and_then(Rollout::new);
        if rollout.is_none() && self.rollout(&key).is_none() {
            return;
        }
        let rollouts = self.rollouts.entry(key.namespace.clone()).or_default();
        match rollout {
            Some(rollout) => rollouts.insert(key.name.clone(), rollout),
            None => rollouts.remove(&key.name),
        };
        if rollouts.is_empty() {
            self.rollouts.remove(&key.namespace);
        }
        self.work_queue.add_debounced(Task::Rollout(key));
    }
}

fn is_named_after(pod: &OwnerKey, ObjectKey { namespace, name }: &ObjectKey) -> bool {
    pod.kind == OwnerKind::Pod
        && pod.key.namespace == *namespace
        && pod.key.name.starts_with(&name[..name.floor_char_boundary(KEPT_NAME_BYTES)])
}
