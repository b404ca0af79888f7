//! The kinds that users submit. Each has one pod that requests nothing and runs until told to end.
//! The builders whose names begin with `plain_` set no queue.

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use serde_json::{Value, json};

use super::{Manifest, set_request, template};
use crate::nodes::RUN_FOR;

/// A kind that is a pod or has a pod template.
pub trait RunsPods: Resource<DynamicType = ()> {
    /// The part of a manifest that has the pods' `metadata` and `spec`.
    fn template(manifest: &mut Value) -> &mut Value {
        &mut manifest["spec"]["template"]
    }
}

impl RunsPods for Job {}
impl RunsPods for StatefulSet {}
impl RunsPods for Deployment {}

impl RunsPods for Pod {
    fn template(manifest: &mut Value) -> &mut Value {
        manifest
    }
}

pub fn job(name: &str, queue: &str) -> Manifest<Job> {
    plain_job(name).queue(queue)
}

/// The Job's pods are not retried.
pub fn plain_job(name: &str) -> Manifest<Job> {
    Manifest::new(name, json!({"backoffLimit": 0, "template": template()}))
}

pub fn pod(name: &str, queue: &str) -> Manifest<Pod> {
    plain_pod(name).queue(queue)
}

pub fn plain_pod(name: &str) -> Manifest<Pod> {
    Manifest::new(name, template()["spec"].take())
}

pub fn stateful_set(name: &str, queue: &str) -> Manifest<StatefulSet> {
    plain_stateful_set(name).queue(queue)
}

pub fn plain_stateful_set(name: &str) -> Manifest<StatefulSet> {
    replicated(name)
}

pub fn deployment(name: &str, queue: &str) -> Manifest<Deployment> {
    plain_deployment(name).queue(queue)
}

pub fn plain_deployment(name: &str) -> Manifest<Deployment> {
    replicated(name)
}

fn replicated<K: RunsPods>(name: &str) -> Manifest<K> {
    let selector = json!({"matchLabels": {"app": name}});
    Manifest::new(name, json!({"selector": selector, "template": template()}))
        .pod_label("app", name)
        .pod_spec(json!({"restartPolicy": "Always"}))
}

impl<K: RunsPods> Manifest<K> {
    /// Names a LocalQueue.
    pub fn queue(self, name: &str) -> Self {
        self.label("kueue.x-k8s.io/queue-name", name)
    }

    /// What each pod requests.
    pub fn request(mut self, resource: &str, amount: &str) -> Self {
        set_request(K::template(&mut self.json), resource, amount);
        self
    }

    pub fn cpu(self, amount: &str) -> Self {
        self.request("cpu", amount)
    }

    /// Each pod succeeds after this Go duration.
    pub fn run_for(self, duration: &str) -> Self {
        self.annotation(RUN_FOR, duration)
    }

    /// Applies a JSON merge patch to the pods' `spec`.
    pub fn pod_spec(self, patch: Value) -> Self {
        self.merge_template(&json!({"spec": patch}))
    }

    pub fn pod_label(self, key: &str, value: &str) -> Self {
        self.merge_template(&json!({"metadata": {"labels": {key: value}}}))
    }

    /// Annotates the pods, for instance with one of the keys in [`nodes`](crate::nodes).
    pub fn pod_annotation(self, key: &str, value: &str) -> Self {
        self.merge_template(&json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Makes the pods members of a group of that size.
    pub fn group(self, name: &str, size: u32) -> Self {
        self.pod_label("kueue.x-k8s.io/pod-group-name", name)
            .pod_annotation("kueue.x-k8s.io/pod-group-total-count", &size.to_string())
    }

    fn merge_template(mut self, patch: &Value) -> Self {
        json_patch::merge(K::template(&mut self.json), patch);
        self
    }
}

impl Manifest<Job> {
    /// Sets both parallelism and completions.
    pub fn pods(self, count: i32) -> Self {
        self.spec(json!({"parallelism": count, "completions": count}))
    }
}

impl Manifest<StatefulSet> {
    pub fn pods(self, count: i32) -> Self {
        self.spec(json!({"replicas": count}))
    }

    /// `OrderedReady`, which is the default, or `Parallel`.
    pub fn policy(self, policy: &str) -> Self {
        self.spec(json!({"podManagementPolicy": policy}))
    }
}

impl Manifest<Deployment> {
    pub fn pods(self, count: i32) -> Self {
        self.spec(json!({"replicas": count}))
    }
}
