//! Waiting for what others do to an object: its status, its events and its dependents.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Object;
use crate::eventually;

impl Object {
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
            ensure!(holds(&object), "it is:\n{}", serde_saphyr::to_string(&json)?);
            Ok(object)
        })
        .await
    }

    /// Waits until the JSON `pointer`, such as `/status/pendingWorkloads`, has the value `wanted`.
    pub async fn wait_for_field(&self, pointer: &str, wanted: impl Into<Value>) -> Result<()> {
        let wanted = wanted.into();
        let holds = |object: &Value| object.pointer(pointer).unwrap_or(&Value::Null) == &wanted;
        self.wait_until(&format!("have {pointer} = {wanted}"), holds).await.map(drop)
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
        let object = self.wait_until(&format!("be {name}={status} with {text:?}"), holds).await?;
        Ok(serde_json::from_value(condition(&object, name).clone())?)
    }

    pub async fn wait_until_gone(&self) -> Result<()> {
        eventually(&format!("{self} to go"), async || match self.api.get_opt(&self.name).await? {
            Some(object) => bail!("it has the finalizers {:?}", object.finalizers()),
            None => Ok(()),
        })
        .await
    }

    /// The events about this object so far.
    pub async fn events(&self) -> Result<Vec<Event>> {
        let mut about =
            format!("involvedObject.kind={},involvedObject.name={}", self.kind, self.name);
        about += &format!(",involvedObject.namespace={}", self.api.namespace().unwrap_or_default());
        let events = Api::<Event>::all(self.client.clone());
        Ok(events.list(&ListParams::default().fields(&about)).await?.items)
    }

    /// Waits for an event with this reason, and returns its message.
    pub async fn wait_for_event(&self, reason: &str) -> Result<String> {
        eventually(&format!("the event {reason} on {self}"), async || {
            let events = self.events().await?.into_iter();
            let seen: Vec<_> = events.filter_map(|event| event.reason.zip(event.message)).collect();
            let found = seen.iter().find(|(seen, _)| seen == reason);
            Ok(found.with_context(|| format!("it has {seen:#?}"))?.1.clone())
        })
        .await
    }

    /// The Workloads that name this object as an owner, now.
    pub async fn workloads(&self) -> Result<Vec<Object>> {
        self.owned(&ApiResource::erase::<sluice_crds::Workload>(&()), "").await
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
        eventually(&format!("{self} to have {count} running pods"), async || {
            let pods = self.owned(&ApiResource::erase::<Pod>(&()), "status.phase=Running").await?;
            ensure!(pods.len() == count, "it has {pods:?}");
            Ok(pods)
        })
        .await
    }

    async fn owned(&self, kind: &ApiResource, fields: &str) -> Result<Vec<Object>> {
        let uid = self.api.get(&self.name).await?.uid();
        let namespace = self.api.namespace().with_context(|| format!("{self} has no namespace"))?;
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, kind);
        let listed = api.list(&ListParams::default().fields(fields)).await?;
        let owned = listed.iter().filter(|object| {
            object.owner_references().iter().any(|owner| Some(&owner.uid) == uid.as_ref())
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

/// The condition of that type, or null.
pub(in crate::harness) fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}
