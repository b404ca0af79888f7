//! Stopping and resuming work and queues.

use std::collections::{BTreeSet, HashSet};

use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::model::object::{Kind, key_of};
use sluice_crds::{StopPolicy, Submitter, Workload, keys};
use sluice_engine::ObjectKey;

use crate::api::{Cluster, Error, if_allowed, if_found};
use crate::snapshot::Owner;
use crate::target::{Target, built_in};

const WORKLOAD: &Kind = Kind::of::<Workload>();

#[derive(Clone, Copy, PartialEq)]
pub enum DryRun {
    None,
    /// The API server checks the change.
    Server,
    Client,
}

/// Its fields are the JSON of `sluice stop` and `sluice resume`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub kind: &'static str,
    pub name: String,
    pub namespace: Option<String>,
    pub spec: Value,
    pub dry_run: bool,
}

pub struct Stopper<'a> {
    cluster: &'a Cluster,
    config: Config,
    policy: StopPolicy,
    dry_run: DryRun,
}

/// Chooses Workloads. What is absent leaves none out.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    pub namespace: Option<&'a str>,
    /// Of the Workload's owner.
    pub kind: Option<&'static Kind>,
    /// Is matched against the Workload and against its owner.
    pub labels: Option<&'a str>,
    pub user: Option<&'a str>,
}

impl<'a> Stopper<'a> {
    /// [`StopPolicy::None`] resumes.
    pub async fn new(
        cluster: &'a Cluster,
        policy: StopPolicy,
        dry_run: DryRun,
    ) -> Result<Self, Error> {
        let config = built_in().with_job_kinds(cluster.job_kinds().await?.iter().flatten());
        Ok(Self { cluster, config, policy, dry_run })
    }

    /// The unfinished Workloads that are chosen, and are not yet as they are to be.
    pub async fn select(&self, selection: &Selection<'_>) -> Result<Vec<ObjectKey>, Error> {
        let (Selection { namespace, kind, labels, user }, mut all) = (*selection, Vec::new());
        let add = |it: Workload| {
            let owners = Owner::among(it.owner_references()).iter();
            let owners = Vec::from_iter(
                owners.map(|it| (Target::kind_of(&self.config, it), it.uid.clone())),
            );
            let own = Submitter::of(&it.metadata).map(|it| it.user);
            let own =
                own.unwrap_or_else(|| format!("namespace:{}", it.namespace().unwrap_or_default()));
            if !it.has_condition(keys::FINISHED)
                && it.spec.active != (self.policy == StopPolicy::None)
                && user.is_none_or(|user| user == own)
                && kind.is_none_or(|kind| kind == WORKLOAD || owners.iter().any(|it| it.0 == kind))
            {
                let itself = (WORKLOAD, it.uid().unwrap_or_default());
                all.push((key_of(&it.metadata), [owners, vec![itself]].concat()));
            }
        };
        self.cluster.visit(namespace, ListParams::default(), add).await?;
        if let Some(labels) = labels {
            let mut matching = HashSet::new();
            for kind in BTreeSet::from_iter(all.iter().flat_map(|it| &it.1).map(|it| it.0)) {
                let add = &mut |it: &Value| {
                    matching.extend(it["metadata"]["uid"].as_str().map(str::to_owned))
                };
                self.cluster
                    .visit_json(kind, namespace, ListParams::default().labels(labels), add)
                    .await?;
            }
            all.retain(|(_, objects)| objects.iter().any(|it| matching.contains(&it.1)));
        }
        Ok(all.into_iter().map(|(key, _)| key).collect())
    }

    pub async fn queue(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Change, Error> {
        let spec = json!({"stopPolicy": self.policy});
        self.patch(kind, namespace, name, &json!({"spec": spec})).await?;
        Ok(self.change(kind, namespace, name, spec))
    }

    /// Whoever may not change the Workload acts through the annotation on its owner.
    pub async fn workload(
        &self,
        ObjectKey { namespace, name }: &ObjectKey,
    ) -> Result<Change, Error> {
        let (namespace, is_active) = (Some(&**namespace), self.policy == StopPolicy::None);
        let stored: Workload = self.cluster.get(namespace, name).await?;
        let was_annotated = is_active && self.clear_owners(&stored).await?;
        let spec = json!({"active": is_active});
        let patch = json!({"metadata": {"annotations": {keys::STOP: null}}, "spec": spec});
        match self.patch(WORKLOAD, namespace, name, &patch).await {
            Err(Error::Forbidden(_)) if is_active => {
                let is_owners = was_annotated && stored.annotations().contains_key(keys::STOP);
                if !stored.spec.active && !is_owners {
                    return Err(Error::Forbidden(format!(
                        "Workload {name} was deactivated by an administrator or by Sluice, which you may not undo; submit the job again"
                    )));
                }
            }
            Err(Error::Forbidden(_)) if !stored.owner_references().is_empty() => {
                for it in Owner::among(stored.owner_references()) {
                    let patch =
                        json!({"metadata": {"uid": it.uid, "annotations": {keys::STOP: "true"}}});
                    if_found(
                        self.patch(Target::kind_of(&self.config, it), namespace, &it.name, &patch)
                            .await,
                    )?;
                }
            }
            outcome => outcome?,
        }
        Ok(self.change(WORKLOAD, namespace, name, spec))
    }

    /// Returns whether any had the annotation.
    async fn clear_owners(&self, workload: &Workload) -> Result<bool, Error> {
        let (namespace, mut was_annotated) = (workload.metadata.namespace.as_deref(), false);
        for reference in Owner::among(workload.owner_references()) {
            let kind = Target::kind_of(&self.config, reference);
            let owner = match if_found(if_allowed(
                self.cluster.get_json(kind, namespace, &reference.name).await,
            )) {
                Err(Error::MissingCrd(_)) => None,
                owner => owner?.flatten(),
            };
            if owner.is_some_and(|it| it["metadata"]["annotations"][keys::STOP].is_string()) {
                let patch = json!({"metadata": {"annotations": {keys::STOP: null}}});
                self.patch(kind, namespace, &reference.name, &patch).await?;
                was_annotated = true;
            }
        }
        Ok(was_annotated)
    }

    async fn patch(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        name: &str,
        patch: &Value,
    ) -> Result<(), Error> {
        match self.dry_run {
            DryRun::Client => self.cluster.get_json(kind, namespace, name).await.map(drop),
            it => self.cluster.patch(kind, namespace, name, patch, it == DryRun::Server).await,
        }
    }

    fn change(&self, kind: &Kind, namespace: Option<&str>, name: &str, spec: Value) -> Change {
        let (namespace, dry_run) = (namespace.map(str::to_owned), self.dry_run != DryRun::None);
        Change { kind: kind.name, name: name.to_owned(), namespace, spec, dry_run }
    }
}
