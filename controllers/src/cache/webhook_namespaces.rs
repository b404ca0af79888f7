//! The namespaces in which the webhooks must see work that names no queue, and those in which they do.

use sluice_engine::ObjectKey;

use super::Cache;
use crate::model::Task;
use crate::scope::{DEFAULT_QUEUE, WebhookNamespaces};

impl Cache {
    /// `None` if they are still those of `known`.
    pub fn wanted_namespaces(
        &self,
        known: Option<&WebhookNamespaces>,
    ) -> Option<WebhookNamespaces> {
        let (default_queue, drivers) = (&self.default_queue_namespaces, &self.spark.drivers);
        let is_known = known.is_some_and(|it| {
            it.default_queue == *default_queue && it.executors.iter().eq(drivers.namespaces())
        });
        (!is_known).then(|| WebhookNamespaces {
            default_queue: default_queue.clone(),
            executors: drivers.namespaces().map(|(name, it)| (name.clone(), *it)).collect(),
        })
    }

    /// Takes in what the API server is known to send to the webhooks.
    pub fn set_registered_namespaces(&mut self, registered: WebhookNamespaces) {
        for namespace in registered.default_queue.difference(&self.defaulted_namespaces) {
            self.work_queue.add_now(Task::LocalQueue(ObjectKey::new(namespace, DEFAULT_QUEUE)));
        }
        self.defaulted_namespaces = registered.default_queue;
        if !std::mem::replace(&mut self.are_webhooks_registered, true) {
            self.objects
                .job_kinds
                .keys()
                .for_each(|name| self.work_queue.add_now(Task::JobKind(name.clone())));
        }
        for driver in self.spark.drivers.set_covered(registered.executors) {
            self.work_queue.add(Task::Owner(driver));
        }
    }

    pub(crate) fn are_webhooks_registered(&self) -> bool {
        self.are_webhooks_registered
    }

    /// Whether the webhooks give the namespace's unlabelled work the default queue.
    pub(crate) fn is_defaulted(&self, namespace: &str) -> bool {
        self.defaulted_namespaces.contains(namespace)
    }
}
