//! The cluster's objects as plain JSON, and the facts about them that the checks share.

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{LimitRange, Namespace, Pod};
use kube::{Client, Resource};
use serde_json::Value;
use sluice_crds::{ClusterQueue, LocalQueue, QueuePolicy, ResourceFlavor, Workload};

use super::amount::{Amount, amount};
use super::reservation::{LivePod, Reservation};
use crate::harness::objects::condition;
use crate::harness::stand_ins::MADE_FOR;

/// On a Workload: what its real pods request beyond their templates, by pod set.
pub(super) const ADDED_REQUESTS: &str = "sluice.dev/added-requests";

#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub(super) now: Timestamp,
    pub(super) namespaces: Vec<Value>,
    pub(super) limit_ranges: Vec<Value>,
    pub(super) flavors: Vec<Value>,
    pub(super) cluster_queues: Vec<Value>,
    pub(super) local_queues: Vec<Value>,
    pub(super) policies: Vec<Value>,
    pub(super) workloads: Vec<Value>,
    pub(super) jobs: Vec<Value>,
    pub(super) stateful_sets: Vec<Value>,
    pub(super) pods: Vec<Value>,
}

impl Snapshot {
    pub(super) async fn take(client: &Client) -> Result<Self> {
        Ok(Self {
            namespaces: list::<Namespace>(client).await?,
            limit_ranges: list::<LimitRange>(client).await?,
            flavors: list::<ResourceFlavor>(client).await?,
            cluster_queues: list::<ClusterQueue>(client).await?,
            local_queues: list::<LocalQueue>(client).await?,
            policies: list::<QueuePolicy>(client).await?,
            workloads: list::<Workload>(client).await?,
            jobs: list::<Job>(client).await?,
            stateful_sets: list::<StatefulSet>(client).await?,
            pods: list::<Pod>(client).await?,
            now: Timestamp::now(),
        })
    }

    pub(super) fn namespace_of(&self, object: &Value) -> Option<&Value> {
        named(&self.namespaces, namespace(object))
    }

    pub(super) fn reservations(&self) -> Vec<(&Value, Reservation)> {
        self.workloads.iter().filter_map(|it| Some((it, Reservation::of(it)?))).collect()
    }

    pub(super) fn live_pods(&self) -> Vec<(&Value, LivePod)> {
        let pods = self.pods.iter().filter_map(|it| Some((it, LivePod::of(it)?)));
        pods.filter(|(_, pod)| pod.counts_at(self.now)).collect()
    }
}

pub(super) async fn list<K: Resource<DynamicType = ()>>(client: &Client) -> Result<Vec<Value>> {
    let request = http::Request::get(K::url_path(&(), None)).body(Vec::new())?;
    Ok(items(&client.request::<Value>(request).await?["items"]).to_vec())
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn fields(map: &Value) -> impl Iterator<Item = (&str, &Value)> {
    map.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// See [`MADE_FOR`].
pub(super) fn made_for(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][MADE_FOR].as_str()
}

pub(super) fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(super) fn named<'a>(objects: &'a [Value], wanted: &str) -> Option<&'a Value> {
    objects.iter().find(|object| name(object) == wanted)
}

/// The item of a list whose `name` field is `wanted`, or null.
pub(super) fn entry<'a>(list: &'a Value, wanted: &str) -> &'a Value {
    items(list).iter().find(|item| item["name"] == wanted).unwrap_or(&Value::Null)
}

pub(super) fn is(object: &Value, condition_type: &str) -> bool {
    condition(object, condition_type)["status"] == "True"
}

pub(super) fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(super) fn is_live(workload: &Value) -> bool {
    workload["spec"]["active"] != false && !is(workload, "Finished")
}

pub(super) fn holds_quota(workload: &Value) -> bool {
    is_live(workload) && is(workload, "QuotaReserved")
}

pub(super) fn is_in(workload: &Value, local_queue: &Value) -> bool {
    namespace(workload) == namespace(local_queue)
        && workload["spec"]["queueName"] == name(local_queue)
}

/// Each flavor and resource that a ClusterQueue lists, with its nominal quota.
pub(super) fn quotas(queue: &Value) -> impl Iterator<Item = ((&str, &str), Option<Amount>)> {
    let groups = items(&queue["spec"]["resourceGroups"]).iter();
    groups.flat_map(|group| items(&group["flavors"])).flat_map(|flavor| {
        items(&flavor["resources"]).iter().map(|quota| {
            let resource = text(&quota["name"]);
            ((text(&flavor["name"]), resource), amount(resource, &quota["nominalQuota"]))
        })
    })
}

/// The pods that an assignment was made for, and those of them that are still charged.
pub(super) fn pod_counts(workload: &Value, assignment: &Value) -> (Amount, Amount) {
    let pod_set = text(&assignment["name"]);
    let count = |holder: &Value| holder["count"].as_i64().map(Amount::from);
    let wanted = count(entry(&workload["spec"]["podSets"], pod_set)).unwrap_or(1);
    let reclaimable = count(entry(&workload["status"]["reclaimablePods"], pod_set)).unwrap_or(0);
    let assigned = count(assignment).unwrap_or(wanted);
    (assigned, assigned.min(wanted - reclaimable).max(0))
}

pub(super) fn owns(owner: &Value, object: &Value) -> bool {
    let references = items(&object["metadata"]["ownerReferences"]);
    references.iter().any(|reference| reference["uid"] == owner["metadata"]["uid"])
}

/// Whether a Job or a pod has succeeded or failed.
pub(super) fn has_ended(owner: &Value) -> bool {
    let phase = &owner["status"]["phase"];
    phase == "Succeeded" || phase == "Failed" || is(owner, "Complete") || is(owner, "Failed")
}

/// Whether a pod has no gate and has not ended.
pub(super) fn is_released(pod: &Value) -> bool {
    !has_ended(pod) && items(&pod["spec"]["schedulingGates"]).is_empty()
}
