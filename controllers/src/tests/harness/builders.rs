//! Short ways to write the objects that most tests need. [`Manifest::merge`] sets everything else.
//!
//! Work has one pod, which requests nothing and runs until it is told to end. The builders whose names
//! begin with `plain_` set no queue.

use serde_json::{Value, json};
use sluice_crds::{API_VERSION, keys};

use super::RUN_FOR;
use crate::prepare::items;
use crate::tests::fixture::with;

pub(crate) struct Manifest(Value);

pub(crate) fn flavor(name: &str) -> Manifest {
    Manifest::new(API_VERSION, "ResourceFlavor", name, json!({}))
}

/// Selects every namespace, and has no quota yet.
pub(crate) fn cluster_queue(name: &str) -> Manifest {
    Manifest::new(API_VERSION, "ClusterQueue", name, json!({"namespaceSelector": {}}))
}

pub(crate) fn cohort(name: &str) -> Manifest {
    Manifest::new(API_VERSION, "Cohort", name, json!({}))
}

pub(crate) fn local_queue(name: &str, cluster_queue: &str) -> Manifest {
    Manifest::new(API_VERSION, "LocalQueue", name, json!({"clusterQueue": cluster_queue}))
}

pub(crate) fn priority_class(name: &str, value: i32) -> Manifest {
    Manifest::new(API_VERSION, "WorkloadPriorityClass", name, Value::Null)
        .merge(json!({"value": value}))
}

/// A Workload with no owner.
pub(crate) fn workload(name: &str, queue: &str) -> Manifest {
    let pod_set = json!({"name": "main", "count": 1, "template": template()});
    Manifest::new(API_VERSION, "Workload", name, json!({"queueName": queue, "podSets": [pod_set]}))
}

pub(crate) fn job(name: &str, queue: &str) -> Manifest {
    plain_job(name).queue(queue)
}

/// The Job's pods are not retried.
pub(crate) fn plain_job(name: &str) -> Manifest {
    Manifest::new("batch/v1", "Job", name, json!({"backoffLimit": 0, "template": template()}))
}

pub(crate) fn pod(name: &str, queue: &str) -> Manifest {
    plain_pod(name).queue(queue)
}

pub(crate) fn plain_pod(name: &str) -> Manifest {
    Manifest::new("v1", "Pod", name, template()["spec"].take())
}

pub(crate) fn stateful_set(name: &str, queue: &str) -> Manifest {
    plain_stateful_set(name).queue(queue)
}

pub(crate) fn plain_stateful_set(name: &str) -> Manifest {
    replicated("StatefulSet", name)
}

pub(crate) fn deployment(name: &str, queue: &str) -> Manifest {
    plain_deployment(name).queue(queue)
}

pub(crate) fn plain_deployment(name: &str) -> Manifest {
    replicated("Deployment", name)
}

fn replicated(kind: &str, name: &str) -> Manifest {
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template()});
    let manifest = Manifest::new("apps/v1", kind, name, spec);
    manifest.pod_label("app", name).pod_spec(json!({"restartPolicy": "Always"}))
}

fn template() -> Value {
    json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]}})
}

/// For any kind.
impl Manifest {
    fn new(api_version: &str, kind: &str, name: &str, spec: Value) -> Self {
        Self(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
            .spec(spec)
    }

    /// Applies a JSON merge patch to the whole object.
    pub(crate) fn merge(self, patch: Value) -> Self {
        Self(with(self.0, patch))
    }

    /// Applies a JSON merge patch to `spec`.
    pub(crate) fn spec(self, patch: Value) -> Self {
        self.merge(json!({"spec": patch}))
    }

    pub(crate) fn namespace(self, namespace: &str) -> Self {
        self.merge(json!({"metadata": {"namespace": namespace}}))
    }

    pub(crate) fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    pub(crate) fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// A queue's or a cohort's quota of the flavor `default`, or else what each pod requests.
    pub(crate) fn cpu(self, amount: &str) -> Self {
        match self.0["kind"].as_str() {
            Some("ClusterQueue" | "Cohort") => self.quota("default", "cpu", amount),
            _ => self.request("cpu", amount),
        }
    }
}

/// For flavors, queues and cohorts.
impl Manifest {
    pub(crate) fn node_label(self, key: &str, value: &str) -> Self {
        self.spec(json!({"nodeLabels": {key: value}}))
    }

    /// Adds to the one resource group. Every flavor must be given its resources in the same order.
    pub(crate) fn quota(self, flavor: &str, resource: &str, nominal: &str) -> Self {
        let mut flavors = items(&self.0["spec"]["resourceGroups"][0]["flavors"]).to_vec();
        if flavors.iter().all(|it| it["name"] != flavor) {
            flavors.push(json!({"name": flavor, "resources": []}));
        }
        let quotas = &mut flavors.iter_mut().find(|it| it["name"] == flavor).unwrap()["resources"];
        quotas.as_array_mut().unwrap().push(json!({"name": resource, "nominalQuota": nominal}));
        let covered = Vec::from_iter(items(&flavors[0]["resources"]).iter().map(|it| &it["name"]));
        self.spec(json!({"resourceGroups": [{"coveredResources": covered, "flavors": flavors}]}))
    }

    pub(crate) fn cohort(self, name: &str) -> Self {
        self.spec(json!({"cohortName": name}))
    }

    pub(crate) fn parent(self, name: &str) -> Self {
        self.spec(json!({"parentName": name}))
    }
}

/// For work.
impl Manifest {
    /// Names a LocalQueue.
    pub(crate) fn queue(self, name: &str) -> Self {
        self.label(keys::QUEUE_NAME, name)
    }

    /// What each pod requests.
    pub(crate) fn request(mut self, resource: &str, amount: &str) -> Self {
        self.template()["spec"]["containers"][0]["resources"]["requests"][resource] = json!(amount);
        self
    }

    /// For a Job, sets both parallelism and completions.
    pub(crate) fn pods(self, count: i32) -> Self {
        match self.0["kind"].as_str() {
            Some("Job") => self.spec(json!({"parallelism": count, "completions": count})),
            _ => self.spec(json!({"replicas": count})),
        }
    }

    /// Of a Workload.
    pub(crate) fn priority(self, priority: i32) -> Self {
        self.spec(json!({"priority": priority}))
    }

    /// Of a StatefulSet: `OrderedReady`, which is the default, or `Parallel`.
    pub(crate) fn policy(self, policy: &str) -> Self {
        self.spec(json!({"podManagementPolicy": policy}))
    }

    /// Each pod succeeds after this duration.
    pub(crate) fn run_for(self, duration: &str) -> Self {
        self.annotation(RUN_FOR, duration)
    }

    /// Applies a JSON merge patch to the pods' `spec`.
    pub(crate) fn pod_spec(self, patch: Value) -> Self {
        self.merge_template(&json!({"spec": patch}))
    }

    pub(crate) fn pod_label(self, key: &str, value: &str) -> Self {
        self.merge_template(&json!({"metadata": {"labels": {key: value}}}))
    }

    pub(crate) fn pod_annotation(self, key: &str, value: &str) -> Self {
        self.merge_template(&json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Makes the pods members of a group of that size.
    pub(crate) fn group(self, name: &str, size: u32) -> Self {
        self.pod_label(keys::POD_GROUP_NAME, name)
            .pod_annotation(keys::POD_GROUP_TOTAL_COUNT, &size.to_string())
    }

    fn merge_template(mut self, patch: &Value) -> Self {
        json_patch::merge(self.template(), patch);
        self
    }

    /// The part that has the pods' `metadata` and `spec`.
    fn template(&mut self) -> &mut Value {
        match self.0["kind"].as_str() {
            Some("Pod") => &mut self.0,
            Some("Workload") => &mut self.0["spec"]["podSets"][0]["template"],
            _ => &mut self.0["spec"]["template"],
        }
    }
}

impl From<Manifest> for Value {
    fn from(manifest: Manifest) -> Self {
        manifest.0
    }
}
