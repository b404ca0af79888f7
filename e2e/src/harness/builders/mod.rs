//! Short ways to write the objects that most tests need. [`Manifest::merge`] sets everything else.

mod owners;

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::Node;
use kube::Resource;
use serde_json::{Value, json};
use sluice_crds::{ClusterQueue, Cohort, LocalQueue, ResourceFlavor, Topology, Workload, keys};

pub use owners::*;

/// The label of the upper level of [`racks`].
pub const RACK: &str = "example.com/rack";

/// An object of kind `K` for [`Cluster::create`](super::Cluster::create). It is plain JSON, so it
/// can be as invalid as a test needs.
pub struct Manifest<K> {
    json: Value,
    kind: PhantomData<K>,
}

pub fn flavor(name: &str) -> Manifest<ResourceFlavor> {
    Manifest::new(name, json!({}))
}

/// The Topology `racks`, whose levels are [`RACK`] and the hostname.
pub fn racks() -> Manifest<Topology> {
    Manifest::new("racks", json!({"levels": [{"nodeLabel": RACK}, {"nodeLabel": keys::HOSTNAME}]}))
}

/// A ready node in the pool `reserved`, with 110 pod slots.
pub fn host(name: &str, rack: &str, allocatable: Value) -> Manifest<Node> {
    let status =
        json!({"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]});
    let node = Manifest::new(name, json!({})).label("pool", "reserved");
    let node = node.label(RACK, rack).label(keys::HOSTNAME, name);
    node.merge(json!({"status": {"allocatable": {"pods": "110"}}})).merge(json!({"status": status}))
}

/// Selects every namespace, and has no quota yet.
pub fn cluster_queue(name: &str) -> Manifest<ClusterQueue> {
    Manifest::new(name, json!({"namespaceSelector": {}}))
}

pub fn cohort(name: &str) -> Manifest<Cohort> {
    Manifest::new(name, json!({}))
}

pub fn local_queue(name: &str, cluster_queue: &str) -> Manifest<LocalQueue> {
    Manifest::new(name, json!({"clusterQueue": cluster_queue}))
}

/// A Workload with no owner, and one pod that requests nothing.
pub fn workload(name: &str, queue: &str) -> Manifest<Workload> {
    let pod_set = json!({"name": "main", "count": 1, "template": template()});
    Manifest::new(name, json!({"queueName": queue, "podSets": [pod_set]}))
}

fn template() -> Value {
    json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox"}]}})
}

impl<K: Resource<DynamicType = ()>> Manifest<K> {
    fn new(name: &str, spec: Value) -> Self {
        let json = json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"name": name},
            "spec": spec,
        });
        Self { json, kind: PhantomData }
    }

    /// Applies a JSON merge patch to the whole object.
    pub fn merge(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.json, &patch);
        self
    }

    /// Applies a JSON merge patch to `spec`.
    pub fn spec(self, patch: Value) -> Self {
        self.merge(json!({"spec": patch}))
    }

    pub fn namespace(self, namespace: &str) -> Self {
        self.merge(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn label(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Self {
        self.merge(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// The manifest as a document for kubectl, which reads JSON as YAML.
    pub fn text(&self) -> String {
        self.json.to_string()
    }

    /// Adds to the one resource group. Every flavor must be given its resources in the same order.
    fn add_quota(mut self, flavor: &str, resource: &str, nominal: &str) -> Self {
        let group = entry(&mut self.json["spec"]["resourceGroups"], json!({}), |_| true);
        entry(&mut group["coveredResources"], json!(resource), |name| name == resource);
        let quotas =
            entry(&mut group["flavors"], json!({"name": flavor}), |it| it["name"] == flavor);
        let quota = json!({"name": resource, "nominalQuota": nominal});
        entry(&mut quotas["resources"], quota, |_| false);
        self
    }

    fn limit_last_quota(mut self, field: &str, amount: &str) -> Self {
        let group = &mut self.json["spec"]["resourceGroups"][0];
        if let Some(quota) = last(&mut group["flavors"]).and_then(|it| last(&mut it["resources"])) {
            quota[field] = amount.into();
        }
        self
    }
}

impl<K> From<Manifest<K>> for Value {
    fn from(manifest: Manifest<K>) -> Self {
        manifest.json
    }
}

impl Manifest<ResourceFlavor> {
    pub fn node_label(self, key: &str, value: &str) -> Self {
        self.spec(json!({"nodeLabels": {key: value}}))
    }

    /// Has the Topology [`racks`] and the nodes of [`host`].
    pub fn in_racks(self) -> Self {
        self.node_label("pool", "reserved").spec(json!({"topologyName": "racks"}))
    }
}

impl Manifest<ClusterQueue> {
    pub fn quota(self, flavor: &str, resource: &str, nominal: &str) -> Self {
        self.add_quota(flavor, resource, nominal)
    }

    /// Quota of the flavor `default`.
    pub fn cpu(self, nominal: &str) -> Self {
        self.add_quota("default", "cpu", nominal)
    }

    /// Limits the quota that was added last.
    pub fn borrowing_limit(self, amount: &str) -> Self {
        self.limit_last_quota("borrowingLimit", amount)
    }

    /// Limits the quota that was added last.
    pub fn lending_limit(self, amount: &str) -> Self {
        self.limit_last_quota("lendingLimit", amount)
    }

    pub fn cohort(self, name: &str) -> Self {
        self.spec(json!({"cohortName": name}))
    }
}

impl Manifest<Cohort> {
    pub fn quota(self, flavor: &str, resource: &str, nominal: &str) -> Self {
        self.add_quota(flavor, resource, nominal)
    }

    /// Quota of the flavor `default`.
    pub fn cpu(self, nominal: &str) -> Self {
        self.add_quota("default", "cpu", nominal)
    }

    pub fn parent(self, name: &str) -> Self {
        self.spec(json!({"parentName": name}))
    }
}

impl Manifest<Workload> {
    /// What each pod requests.
    pub fn request(mut self, resource: &str, amount: &str) -> Self {
        set_request(&mut self.json["spec"]["podSets"][0]["template"], resource, amount);
        self
    }

    pub fn cpu(self, amount: &str) -> Self {
        self.request("cpu", amount)
    }

    pub fn pods(mut self, count: i32) -> Self {
        self.json["spec"]["podSets"][0]["count"] = count.into();
        self
    }

    pub fn topology_request(mut self, request: Value) -> Self {
        self.json["spec"]["podSets"][0]["topologyRequest"] = request;
        self
    }

    pub fn priority(self, priority: i32) -> Self {
        self.spec(json!({"priority": priority}))
    }
}

fn set_request(template: &mut Value, resource: &str, amount: &str) {
    let resources = &mut template["spec"]["containers"][0]["resources"];
    resources["requests"][resource] = amount.into();
    // Kubernetes refuses a request for an extended resource that has no equal limit.
    if resource.contains('/') {
        resources["limits"][resource] = amount.into();
    }
}

/// The first item of a list that `matches`, after appending `new` if none does.
fn entry(list: &mut Value, new: Value, matches: impl Fn(&Value) -> bool) -> &mut Value {
    let mut items = list.as_array().cloned().unwrap_or_default();
    let index = items.iter().position(matches).unwrap_or_else(|| {
        items.push(new);
        items.len() - 1
    });
    *list = items.into();
    &mut list[index]
}

fn last(list: &mut Value) -> Option<&mut Value> {
    list.as_array_mut()?.last_mut()
}
