//! Creating, changing and waiting on objects.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
};
use kube::discovery::pinned_kind;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Cluster, cluster_queue, flavor, local_queue};
use crate::eventually;
use crate::nodes::{FAIL, RUN_FOR};

/// A reference to an object of any kind.
#[derive(Clone)]
pub struct Object {
    client: Client,
    api: Api<DynamicObject>,
    kind: String,
    name: String,
}

impl Cluster {
    /// Creates an object from a builder or from JSON. A misspelled field is an error.
    pub async fn create(&self, manifest: impl Into<Value>) -> Result<Object> {
        let manifest: DynamicObject = serde_json::from_value(manifest.into())?;
        let types = manifest
            .types
            .as_ref()
            .context("the manifest has no apiVersion and kind")?;
        let namespace = manifest
            .namespace()
            .unwrap_or_else(|| self.namespace().to_owned());
        let mut object = Object::find(self.client(), &types.try_into()?, &namespace, "").await?;
        let request = http::Request::post(format!(
            "{}?fieldValidation=Strict",
            object.api.resource_url()
        ))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(serde_json::to_vec(&manifest)?)?;
        let created = object.client.request::<DynamicObject>(request).await;
        let context = || format!("failed to create {} {}", types.kind, manifest.name_any());
        object.name = created.with_context(context)?.name_any();
        Ok(object)
    }

    /// Creates the flavor `default` if it is missing, and a ClusterQueue with that much `cpu` of it
    /// and a LocalQueue, both called `name`. Returns the ClusterQueue.
    pub async fn create_queue(&self, name: &str, cpu: &str) -> Result<Object> {
        if !self
            .object::<sluice_crds::ResourceFlavor>("default")
            .await?
            .exists()
            .await?
        {
            self.create(flavor("default")).await?;
        }
        let queue = self.create(cluster_queue(name).cpu(cpu)).await?;
        self.create(local_queue(name, name)).await?;
        Ok(queue)
    }

    /// Refers to a cluster-scoped object or one in the test's namespace, which need not exist yet.
    pub async fn object<K: Resource<DynamicType = ()>>(&self, name: &str) -> Result<Object> {
        self.object_in::<K>(self.namespace(), name).await
    }

    pub async fn object_in<K: Resource<DynamicType = ()>>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Object> {
        let kind = GroupVersionKind::gvk(&K::group(&()), &K::version(&()), &K::kind(&()));
        Object::find(self.client(), &kind, namespace, name).await
    }
}

impl Object {
    async fn find(
        client: Client,
        kind: &GroupVersionKind,
        namespace: &str,
        name: &str,
    ) -> Result<Self> {
        let (resource, capabilities) = pinned_kind(&client, kind).await?;
        let api = Api::dynamic(client.clone(), &resource, &capabilities.scope).constrain(namespace);
        Ok(Self {
            client,
            api,
            kind: resource.kind,
            name: name.to_owned(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The object as it is now: as its own type, or as a [`Value`].
    pub async fn get<K: DeserializeOwned>(&self) -> Result<K> {
        let object = self
            .api
            .get(&self.name)
            .await
            .with_context(|| format!("failed to get {self}"))?;
        Ok(serde_json::from_value(json!(object))?)
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.api.get_opt(&self.name).await?.is_some())
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, patch: Value) -> Result<()> {
        let patched = self
            .api
            .patch(&self.name, &strict(), &Patch::Merge(patch))
            .await;
        patched
            .map(drop)
            .with_context(|| format!("failed to patch {self}"))
    }

    /// Sends a JSON merge patch, which begins `{"status":`, to the status subresource.
    pub async fn patch_status(&self, patch: Value) -> Result<()> {
        let patched = self
            .api
            .patch_status(&self.name, &strict(), &Patch::Merge(patch))
            .await;
        patched
            .map(drop)
            .with_context(|| format!("failed to patch the status of {self}"))
    }

    /// Asks for deletion as kubectl does, with dependents in the background, and does not wait.
    pub async fn delete(&self) -> Result<()> {
        let deleted = self
            .api
            .delete(&self.name, &DeleteParams::background())
            .await;
        deleted
            .map(drop)
            .with_context(|| format!("failed to delete {self}"))
    }

    /// Waits until `holds`, and returns the object as it was then. `what` completes "waiting for
    /// the object to ...".
    pub async fn wait_until<K: DeserializeOwned>(
        &self,
        what: &str,
        holds: impl Fn(&K) -> bool,
    ) -> Result<K> {
        eventually(&format!("{self} to {what}"), async || {
            let mut json: Value = self.get().await?;
            json["metadata"]["managedFields"].take();
            let object = K::deserialize(&json)?;
            ensure!(
                holds(&object),
                "it is:\n{}",
                serde_saphyr::to_string(&json)?
            );
            Ok(object)
        })
        .await
    }

    /// Waits until the JSON `pointer`, such as `/status/pendingWorkloads`, has the value `wanted`.
    pub async fn wait_for_field(&self, pointer: &str, wanted: impl Into<Value>) -> Result<()> {
        let wanted = wanted.into();
        let holds = |object: &Value| object.pointer(pointer).unwrap_or(&Value::Null) == &wanted;
        self.wait_until(&format!("have {pointer} = {wanted}"), holds)
            .await
            .map(drop)
    }

    /// Waits for a condition to be `"True"` or `"False"`, and returns it.
    pub async fn wait_for_condition(&self, name: &str, status: &str) -> Result<Condition> {
        self.wait_for_message(name, status, "").await
    }

    /// Waits for a condition with this status and a message that contains `text`.
    pub async fn wait_for_message(
        &self,
        name: &str,
        status: &str,
        text: &str,
    ) -> Result<Condition> {
        let holds = |object: &Value| {
            let found = condition(object, name);
            found["status"] == status
                && found["message"].as_str().unwrap_or_default().contains(text)
        };
        let object = self
            .wait_until(&format!("be {name}={status} with {text:?}"), holds)
            .await?;
        Ok(serde_json::from_value(condition(&object, name).clone())?)
    }

    pub async fn wait_until_gone(&self) -> Result<()> {
        eventually(&format!("{self} to go"), async || {
            match self.api.get_opt(&self.name).await? {
                Some(object) => bail!("it has the finalizers {:?}", object.finalizers()),
                None => Ok(()),
            }
        })
        .await
    }

    /// The events about this object so far.
    pub async fn events(&self) -> Result<Vec<Event>> {
        let mut about = format!(
            "involvedObject.kind={},involvedObject.name={}",
            self.kind, self.name
        );
        about += &format!(
            ",involvedObject.namespace={}",
            self.api.namespace().unwrap_or_default()
        );
        let events = Api::<Event>::all(self.client.clone());
        Ok(events
            .list(&ListParams::default().fields(&about))
            .await?
            .items)
    }

    /// Waits for an event with this reason, and returns its message.
    pub async fn wait_for_event(&self, reason: &str) -> Result<String> {
        eventually(&format!("the event {reason} on {self}"), async || {
            let events = self.events().await?.into_iter();
            let seen: Vec<_> = events
                .filter_map(|event| event.reason.zip(event.message))
                .collect();
            let found = seen.iter().find(|(seen, _)| seen == reason);
            Ok(found
                .with_context(|| format!("it has {seen:#?}"))?
                .1
                .clone())
        })
        .await
    }

    /// The Workloads that name this object as an owner, now.
    pub async fn workloads(&self) -> Result<Vec<Object>> {
        self.owned(&ApiResource::erase::<sluice_crds::Workload>(&()), "")
            .await
    }

    /// Waits until this object owns exactly one Workload, and returns it.
    pub async fn workload(&self) -> Result<Object> {
        eventually(&format!("{self} to have one Workload"), async || {
            let mut workloads = self.workloads().await?;
            ensure!(workloads.len() < 2, "it has {workloads:?}");
            workloads.pop().context("it has none")
        })
        .await
    }

    /// Waits until this object owns exactly `count` running pods, and returns them.
    pub async fn wait_for_running_pods(&self, count: usize) -> Result<Vec<Object>> {
        eventually(
            &format!("{self} to have {count} running pods"),
            async || {
                let pods = self
                    .owned(&ApiResource::erase::<Pod>(&()), "status.phase=Running")
                    .await?;
                ensure!(pods.len() == count, "it has {pods:?}");
                Ok(pods)
            },
        )
        .await
    }

    /// Makes this pod succeed now, or else all of this owner's pods, present and future.
    pub async fn succeed(&self) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {RUN_FOR: "0s"}}}))
            .await
    }

    /// Makes this pod fail now.
    pub async fn fail(&self) -> Result<()> {
        ensure!(self.kind == "Pod", "{self} is not a pod");
        self.patch(json!({"metadata": {"annotations": {RUN_FOR: "0s", FAIL: "true"}}}))
            .await
    }

    async fn owned(&self, kind: &ApiResource, fields: &str) -> Result<Vec<Object>> {
        let uid = self.api.get(&self.name).await?.uid();
        let namespace = self
            .api
            .namespace()
            .with_context(|| format!("{self} has no namespace"))?;
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, kind);
        let listed = api.list(&ListParams::default().fields(fields)).await?;
        let owned = listed.iter().filter(|object| {
            object
                .owner_references()
                .iter()
                .any(|owner| Some(&owner.uid) == uid.as_ref())
        });
        let refer = |object: &DynamicObject| Self {
            client: self.client.clone(),
            api: api.clone(),
            kind: kind.kind.clone(),
            name: object.name_any(),
        };
        Ok(owned.map(refer).collect())
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.api.namespace() {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn strict() -> PatchParams {
    PatchParams::default().validation_strict()
}

/// The condition of that type, or null.
pub(super) fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}
