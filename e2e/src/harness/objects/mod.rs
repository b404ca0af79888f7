//! Creating, reading and changing objects of any kind.

mod observe;
mod pods;
mod queueing;

use std::fmt;

use anyhow::{Context, Result, ensure};
use kube::api::{DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::discovery::pinned_kind;
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Cluster, cluster_queue, flavor, local_queue};
use crate::nodes::{FAIL, RUN_FOR};
pub(super) use observe::condition;
pub use pods::{PodState, Pods};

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
        self.create_with(&self.client(), manifest.into()).await
    }

    /// `creator` sends the request. The object is followed as the administrator.
    pub(super) async fn create_with(&self, creator: &Client, manifest: Value) -> Result<Object> {
        let manifest: DynamicObject = serde_json::from_value(manifest)?;
        let types = manifest.types.as_ref().context("the manifest has no apiVersion and kind")?;
        let namespace = manifest.namespace().unwrap_or_else(|| self.namespace().to_owned());
        let mut object = Object::find(self.client(), &types.try_into()?, &namespace, "").await?;
        let request =
            http::Request::post(format!("{}?fieldValidation=Strict", object.api.resource_url()))
                .header(http::header::CONTENT_TYPE, "application/json")
                .body(serde_json::to_vec(&manifest)?)?;
        let created = creator.request::<DynamicObject>(request).await;
        let context = || format!("failed to create {} {}", types.kind, manifest.name_any());
        object.name = created.with_context(context)?.name_any();
        Ok(object)
    }

    /// Creates the flavor `default` if it is missing, and a ClusterQueue with that much `cpu` of it
    /// and a LocalQueue, both called `name`. Returns the ClusterQueue.
    pub async fn create_queue(&self, name: &str, cpu: &str) -> Result<Object> {
        if !self.object::<sluice_crds::ResourceFlavor>("default").await?.exists().await? {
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

    /// Refers to the object that a manifest describes, in the test's namespace.
    pub async fn object_of(&self, manifest: &Value) -> Result<Object> {
        let manifest: DynamicObject = serde_json::from_value(manifest.clone())?;
        let types = manifest.types.as_ref().context("the manifest has no apiVersion and kind")?;
        Object::find(self.client(), &types.try_into()?, self.namespace(), &manifest.name_any())
            .await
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
        Ok(Self { client, api, kind: resource.kind, name: name.to_owned() })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The object as it is now: as its own type, or as a [`Value`].
    pub async fn get<K: DeserializeOwned>(&self) -> Result<K> {
        let object =
            self.api.get(&self.name).await.with_context(|| format!("failed to get {self}"))?;
        Ok(serde_json::from_value(json!(object))?)
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.api.get_opt(&self.name).await?.is_some())
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, patch: Value) -> Result<()> {
        let patched = self.api.patch(&self.name, &strict(), &Patch::Merge(patch)).await;
        patched.map(drop).with_context(|| format!("failed to patch {self}"))
    }

    /// Sends a JSON merge patch, which begins `{"status":`, to the status subresource.
    pub async fn patch_status(&self, patch: Value) -> Result<()> {
        let patched = self.api.patch_status(&self.name, &strict(), &Patch::Merge(patch)).await;
        patched.map(drop).with_context(|| format!("failed to patch the status of {self}"))
    }

    /// Asks for deletion as kubectl does, with dependents in the background, and does not wait.
    pub async fn delete(&self) -> Result<()> {
        let deleted = self.api.delete(&self.name, &DeleteParams::background()).await;
        deleted.map(drop).with_context(|| format!("failed to delete {self}"))
    }

    /// As [`delete`](Self::delete), but its dependents stay, as a Job's do when a client names no policy.
    pub async fn orphan(&self) -> Result<()> {
        let deleted = self.api.delete(&self.name, &DeleteParams::orphan()).await;
        deleted.map(drop).with_context(|| format!("failed to delete {self}"))
    }

    /// Makes this pod succeed now, or else all of this owner's pods, present and future.
    pub async fn succeed(&self) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {RUN_FOR: "0s"}}})).await
    }

    /// Makes this pod fail now.
    pub async fn fail(&self) -> Result<()> {
        ensure!(self.kind == "Pod", "{self} is not a pod");
        self.patch(json!({"metadata": {"annotations": {RUN_FOR: "0s", FAIL: "true"}}})).await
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
