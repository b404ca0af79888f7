//! Empties a sandbox between tests.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, future, stream};
use k8s_openapi::api::admissionregistration::v1 as admission;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Event, LimitRange, Namespace, Node, Pod, ResourceQuota, Secret};
use k8s_openapi::api::node::v1::RuntimeClass;
use k8s_openapi::api::resource::v1 as resource;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use sluice_crds as crds;

use super::cluster::{Cluster, NAMESPACE_PREFIX};
use crate::eventually;
use crate::nodes::POOLS;
use crate::sandbox::{OPERATOR_NAMESPACE, RealNode};

const CONCURRENT_DELETES: usize = 8;

/// Whatever a test may create that could affect the next one.
static KINDS: LazyLock<Vec<ApiResource>> = LazyLock::new(|| {
    let mut kinds = vec![
        ApiResource::erase::<admission::ValidatingAdmissionPolicyBinding>(&()),
        ApiResource::erase::<admission::ValidatingAdmissionPolicy>(&()),
        ApiResource::erase::<CronJob>(&()),
        ApiResource::erase::<Job>(&()),
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<ReplicaSet>(&()),
        ApiResource::erase::<StatefulSet>(&()),
        ApiResource::erase::<Pod>(&()),
        ApiResource::erase::<LimitRange>(&()),
        ApiResource::erase::<ResourceQuota>(&()),
        ApiResource::erase::<RuntimeClass>(&()),
        ApiResource::erase::<PriorityClass>(&()),
        ApiResource::erase::<resource::DeviceClass>(&()),
        ApiResource::erase::<resource::ResourceClaim>(&()),
        ApiResource::erase::<resource::ResourceClaimTemplate>(&()),
        ApiResource::erase::<resource::ResourceSlice>(&()),
        ApiResource::erase::<Namespace>(&()),
        ApiResource::erase::<Node>(&()),
    ];
    kinds.extend(crds::definitions().into_iter().filter_map(|crd| {
        let version = crd.spec.versions.into_iter().find(|version| version.storage)?.name;
        Some(ApiResource {
            api_version: format!("{}/{version}", crd.spec.group),
            group: crd.spec.group,
            version,
            kind: crd.spec.names.kind,
            plural: crd.spec.names.plural,
        })
    }));
    kinds
});

/// Deletes the objects of all `KINDS` and waits for them to go. No finalizer is touched, so this is also the
/// check that the operator removes all of its finalizers.
pub(super) async fn delete_everything(cluster: &Cluster) -> Result<()> {
    eventually("everything to be deleted", async || {
        let left = delete_once(cluster).await?;
        ensure!(left.is_empty(), "these are left:\n{}", left.join("\n"));
        Ok(())
    })
    .await
}

/// Asks for the deletion of the objects of all `KINDS`, and describes those that it found.
pub(super) async fn delete_once(cluster: &Cluster) -> Result<Vec<String>> {
    let client = cluster.client();
    Ok(future::try_join_all(KINDS.iter().map(|kind| delete_all(&client, kind))).await?.concat())
}

/// Deletes what an operator that has been stopped leaves behind, and any webhooks of the test's.
pub(super) async fn delete_leftovers(cluster: &Cluster) -> Result<()> {
    let (now, all) = (DeleteParams::default(), ListParams::default());
    let leftovers = [
        (ApiResource::erase::<admission::MutatingWebhookConfiguration>(&()), None),
        (ApiResource::erase::<admission::ValidatingWebhookConfiguration>(&()), None),
        (ApiResource::erase::<Lease>(&()), Some(OPERATOR_NAMESPACE)),
        (ApiResource::erase::<crds::UsageRecord>(&()), None),
        // Events about cluster-scoped objects, whose names the next test may use again.
        (ApiResource::erase::<Event>(&()), Some("default")),
    ];
    for (kind, namespace) in leftovers {
        api(&cluster.client(), &kind, namespace).delete_collection(&now, &all).await?;
    }
    Ok(())
}

/// The certificate outlasts a test, since a new one would have the next operator rewrite the CRDs.
pub(super) async fn delete_certificate(cluster: &Cluster) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(cluster.client(), OPERATOR_NAMESPACE);
    secrets.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
    Ok(())
}

fn stays(kind: &ApiResource, object: &PartialObjectMeta<DynamicObject>) -> bool {
    let name = object.name_any();
    match kind.kind.as_str() {
        "Node" => {
            name == RealNode::NAME
                || name.strip_suffix("-1").is_some_and(|pool| POOLS.contains(&pool))
        }
        "PriorityClass" => name.starts_with("system-"),
        // Deleting a namespace takes seconds, and no test is given a generated name a second time.
        "Namespace" => {
            ["default", OPERATOR_NAMESPACE].contains(&name.as_str())
                || ["kube-", NAMESPACE_PREFIX].iter().any(|prefix| name.starts_with(prefix))
        }
        _ => false,
    }
}

/// Asks for the deletion of every object of a kind, and describes those that it found.
async fn delete_all(client: &Client, kind: &ApiResource) -> Result<Vec<String>> {
    // Kubernetes 1.30 leaves `items` out of some empty lists, but not out of a list of metadata.
    let mut objects = match api(client, kind, None).list_metadata(&ListParams::default()).await {
        // Kubernetes serves the kinds for devices from 1.34.
        Err(kube::Error::Api(status)) if status.code == 404 && kind.group == "resource.k8s.io" => {
            Vec::new()
        }
        listed => listed?.items,
    };
    objects.retain(|object| object.metadata.deletion_timestamp.is_some() || !stays(kind, object));

    // With no grace period, so that a pod that was told to stop slowly holds nothing up.
    let params = DeleteParams::background().grace_period(0);
    let undeleted = objects.iter().filter(|object| {
        let meta = &object.metadata;
        meta.deletion_timestamp.is_none() || meta.deletion_grace_period_seconds > Some(0)
    });
    stream::iter(undeleted)
        .map(Ok)
        .try_for_each_concurrent(CONCURRENT_DELETES, async |object| {
            let api = api(client, kind, object.metadata.namespace.as_deref());
            api.delete_opt(&object.name_any(), &params).await.map(drop)
        })
        .await?;

    let describe = |object: &PartialObjectMeta<DynamicObject>| {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        format!("{} {namespace}/{name} with finalizers {:?}", kind.kind, object.finalizers())
    };
    Ok(objects.iter().map(describe).collect())
}

fn api(client: &Client, kind: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, kind),
        None => Api::all_with(client.clone(), kind),
    }
}
