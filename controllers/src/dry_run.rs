//! What the operator would make of manifests, with no cluster: the same hooks, and the same reconcile.

use std::sync::Arc;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE, Framework, NAMESPACE_NAME_LABEL};
use sluice_crds::validation::FieldError;
use sluice_crds::{Workload, keys};
use sluice_engine::Engine;

use crate::InvalidSelector;
use crate::admission::OfflineHooks;
use crate::cache::{Cache, Feed};
use crate::kinds::registry;
use crate::model::object::{Kind, key_of};
use crate::model::{OwnerKey, OwnerKind};
use crate::reconcile::owners;

/// Takes every object for [`set_up`](Self::set_up) first, and then the work. Each object must have
/// passed its schema, and work must have a UID.
pub struct DryRun {
    cache: Cache,
    webhooks: OfflineHooks,
}

/// What becomes of a piece of work.
#[non_exhaustive]
pub struct Submitted {
    /// Set for a member of a pod group, whose Workload comes with its last member.
    pub group: Option<String>,
    pub queue: String,
    /// For a Deployment, the Workload of one replica. The error says why none is made.
    pub workload: Result<Workload, String>,
}

impl DryRun {
    pub fn new(config: Configuration) -> Result<Self, InvalidSelector> {
        let own = config.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let managed = config.managed_namespaces(own).try_into()?;
        let (webhooks, mut cache) =
            (OfflineHooks::new(&config), Cache::new(Arc::new(config), managed));
        cache.set_listed();
        Ok(Self { cache, webhooks })
    }

    /// Stores a queue, a flavor or the like. Any other kind is ignored.
    pub fn set_up(&mut self, object: &Value) -> Result<(), FieldError> {
        let Some(feed) = object["kind"].as_str().and_then(Feed::of_admin_kind) else {
            return Ok(());
        };
        let kind = feed.kind;
        let mut stored = self.webhooks.admit(self.cache.config(), kind, object, false)?;
        if kind == Kind::of::<Namespace>() {
            let name = stored.name_any();
            stored.labels_mut().insert(NAMESPACE_NAME_LABEL.to_owned(), name);
        }
        self.cache.insert(feed, &json!(stored)).map_err(undecodable)?;
        self.webhooks.store(kind, stored);
        Ok(())
    }

    /// `None` for what Sluice would leave alone. A namespace that was not set up is taken to exist.
    pub fn submit(&mut self, object: &Value) -> Result<Option<Submitted>, FieldError> {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
        if self.cache.manages_namespace(namespace).is_none() {
            self.set_up(
                &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
            )?;
        }
        let is_managed = self.cache.manages_namespace(namespace) == Some(true);
        let config = self.cache.config().clone();
        let admit = |kind| self.webhooks.admit(&config, kind, object, is_managed);
        let owner = registry::owner_kinds(&config).find(|kind| object["kind"] == kind.api().name);
        match (object["kind"].as_str(), owner) {
            (Some("Workload"), _) => {
                let workload: Workload =
                    serde_json::from_value(json!(admit(Kind::of::<Workload>())?))
                        .map_err(undecodable)?;
                let queue = workload.spec.queue_name.clone().unwrap_or_default();
                Ok(Some(Submitted { group: None, queue, workload: Ok(workload) }))
            }
            (Some("Deployment"), _) if config.integrations.has(Framework::DEPLOYMENT) => {
                let replica = replica_of(&admit(Kind::of::<Deployment>())?);
                self.submit(&replica)
                    .map_err(|it| FieldError { path: format!("spec.template.{}", it.path), ..it })
            }
            (_, Some(kind)) if is_managed => self.reconcile(kind, &admit(kind.api())?),
            _ => Ok(None),
        }
    }

    /// An engine that knows all that was set up, and no Workload.
    pub fn into_engine(self) -> Engine {
        self.cache.into_engine()
    }

    fn reconcile(
        &mut self,
        kind: OwnerKind,
        stored: &DynamicObject,
    ) -> Result<Option<Submitted>, FieldError> {
        let key = key_of(&stored.metadata);
        let feed = Feed::all(self.cache.config()).find(|feed| feed.kind == kind.api());
        feed.map(|feed| self.cache.insert(feed, &json!(stored)))
            .transpose()
            .map_err(undecodable)?;
        let owner = match kind {
            OwnerKind::Pod => self.cache.pods().owner_of(&key).cloned(),
            _ => Some(OwnerKey { kind, key }),
        };
        let Some(owner) = owner else { return Ok(None) };
        let plan = owners::plan(&self.cache, &owner);
        let group = (owner.kind == OwnerKind::Group).then(|| owner.key.name.to_string());
        let created = plan.writes.iter().find(|write| write.is_create());
        if created.is_some() || group.is_none() {
            self.cache.forget_work(&owner);
        }
        let workload = match (created, plan.warnings.into_values().next()) {
            (Some(write), _) => Ok(serde_json::from_value(write.body()).map_err(undecodable)?),
            (None, Some((_, event))) => Err(event.message),
            (None, None) if group.is_some() => Err("Its group lacks pods".to_owned()),
            (None, None) => return Ok(None),
        };
        let queue = stored.labels().get(keys::QUEUE_NAME).cloned().unwrap_or_default();
        Ok(Some(Submitted { group, queue, workload }))
    }
}

/// A pod as the Deployment's ReplicaSet would make it.
fn replica_of(deployment: &DynamicObject) -> Value {
    let (name, uid) = (deployment.name_any(), deployment.uid());
    let parent = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid, "controller": true});
    let mut pod = deployment.data["spec"]["template"].clone();
    let metadata = json!({
        "name": name,
        "namespace": deployment.namespace(),
        "uid": uid,
        "ownerReferences": [parent],
        "annotations": {keys::SUBMITTER: deployment.annotations().get(keys::SUBMITTER)},
    });
    json_patch::merge(&mut pod, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}));
    pod
}

fn undecodable(error: impl ToString) -> FieldError {
    FieldError { path: "spec".to_owned(), message: error.to_string() }
}
