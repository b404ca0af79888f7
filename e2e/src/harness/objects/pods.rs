//! Waiting for a set of pods to be in given states.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use super::Object;
use crate::eventually;
use crate::harness::Cluster;

/// The pods of a namespace whose names begin alike, whenever they are looked at.
pub struct Pods {
    client: Client,
    api: Api<DynamicObject>,
    prefix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodState {
    Running,
    /// Free of gates, and not running yet.
    Starting,
    Gated,
    Succeeded,
    Failed,
    /// Deleted, whatever its phase.
    Terminating,
}

impl Cluster {
    pub fn pods(&self, prefix: &str) -> Pods {
        self.pods_in(self.namespace(), prefix)
    }

    pub fn pods_in(&self, namespace: &str, prefix: &str) -> Pods {
        Pods {
            client: self.client(),
            api: Api::namespaced_with(self.client(), namespace, &ApiResource::erase::<Pod>(&())),
            prefix: prefix.to_owned(),
        }
    }
}

impl Pods {
    /// Waits until there is one pod for each state, and no other. Give the states in the order of
    /// [`PodState`]; the pods come back in that order, and then by name.
    pub async fn wait_for<const N: usize>(&self, states: [PodState; N]) -> Result<[Object; N]> {
        let what = format!("the pods {}* to be {states:?}", self.prefix);
        eventually(&what, async || {
            let pods = self.list().await?.into_iter();
            let mut pods: Vec<_> = pods.map(|pod| (state(&pod), pod.name_any())).collect();
            pods.sort();
            ensure!(pods.iter().map(|it| it.0).eq(states), "they are {pods:?}");
            let objects = pods.into_iter().map(|(_, name)| Object {
                client: self.client.clone(),
                api: self.api.clone(),
                kind: "Pod".to_owned(),
                name,
            });
            let objects: Vec<_> = objects.collect();
            objects.try_into().map_err(|it| anyhow!("they are {it:?}"))
        })
        .await
    }

    pub async fn uids(&self) -> Result<BTreeSet<String>> {
        let pods = self.list().await?;
        Ok(pods.iter().filter_map(ResourceExt::uid).collect())
    }

    /// Waits until none of the pods is one of `old`, which came from [`uids`](Self::uids).
    pub async fn wait_until_replaced(&self, old: &BTreeSet<String>) -> Result<()> {
        eventually(&format!("the pods {}* to go", self.prefix), async || {
            let left = self.uids().await?.intersection(old).count();
            ensure!(left == 0, "{left} of them are left");
            Ok(())
        })
        .await
    }

    async fn list(&self) -> Result<Vec<DynamicObject>> {
        let mut pods = self.api.list(&ListParams::default()).await?.items;
        pods.retain(|pod| pod.name_any().starts_with(&self.prefix));
        Ok(pods)
    }
}

fn state(pod: &DynamicObject) -> PodState {
    match pod.data["status"]["phase"].as_str() {
        _ if pod.metadata.deletion_timestamp.is_some() => PodState::Terminating,
        Some("Running") => PodState::Running,
        Some("Succeeded") => PodState::Succeeded,
        Some("Failed") => PodState::Failed,
        _ if pod.data["spec"]["schedulingGates"][0].is_null() => PodState::Starting,
        _ => PodState::Gated,
    }
}
