//! Stopping and resuming work and queues.

use std::collections::{BTreeSet, HashSet};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::{Value, json};
use sluice_controllers::Config;
use sluice_controllers::model::object::{Kind, key_of};
use sluice_crds::{StopPolicy, Submitter, Workload, keys};
use sluice_engine::ObjectKey;

use crate::api::{Cluster, Error, if_allowed, if_found};
use crate::pods;
use crate::snapshot::Owner;
use crate::target::{Target, built_in};

const POD: &Kind = Kind::of::<Pod>();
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
                && (it.spec.active != (self.policy == StopPolicy::None)
                    || it.annotations().contains_key(keys::STOP))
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
        if self.policy != StopPolicy::None && all.iter().flat_map(|it| &it.1).any(|it| it.0 == POD)
        {
            let (mut replicas, count) = (HashSet::new(), all.len());
            let add = &mut |pod: &Value| {
                let is_replica =
                    pod["metadata"]["annotations"][keys::SUSPENDING_PARENT] == "deployment";
                replicas.extend(
                    pod["metadata"]["uid"].as_str().filter(|_| is_replica).map(str::to_owned),
                );
            };
            if_allowed(
                self.cluster
                    .visit_json(POD, namespace, ListParams::default().labels(keys::MANAGED), add)
                    .await,
            )?;
            all.retain(|(_, objects)| !objects.iter().any(|it| replicas.contains(&it.1)));
            if all.len() < count {
                (self.cluster.note)(
                    "The pods of Deployments are left, since they would be replaced; use `kubectl scale`",
                );
            }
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

    /// Whoever may not change the Workload acts through the annotation on its owner. `is_whole_job` says that
    /// the owner's other Workloads, if it has any, are meant too.
    pub async fn workload(
        &self,
        ObjectKey { namespace, name }: &ObjectKey,
        is_whole_job: bool,
    ) -> Result<Change, Error> {
        let (namespace, is_active) = (Some(&**namespace), self.policy == StopPolicy::None);
        let stored: Workload = self.cluster.get(namespace, name).await?;
        let is_one_of_many = !is_whole_job && stored.annotations().contains_key(keys::GROUP_INDEX);
        if is_active && !is_one_of_many {
            self.resume_owners(&stored).await?;
        }
        let spec = json!({"active": is_active});
        let patch = json!({"metadata": {"annotations": {keys::STOP: null}}, "spec": spec});
        match self.patch(WORKLOAD, namespace, name, &patch).await {
            Err(Error::Forbidden(_)) if is_one_of_many => {
                return Err(Error::Forbidden(
                    "you may stop and resume only the whole job, and not one of its groups".into(),
                ));
            }
            Err(Error::Forbidden(refusal)) => self.through_owners(&stored, refusal).await?,
            outcome => outcome?,
        }
        Ok(self.change(WORKLOAD, namespace, name, spec))
    }

    async fn through_owners(&self, workload: &Workload, refusal: String) -> Result<(), Error> {
        let (owners, name) = (self.owners(workload).await?, workload.name_any());
        let is_owners_stop = workload.annotations().contains_key(keys::STOP);
        match (self.policy, &owners[..]) {
            (StopPolicy::None, _) if workload.spec.active => Ok(()),
            (StopPolicy::None, [_, ..]) if is_owners_stop => Ok(()),
            (StopPolicy::None, []) if is_owners_stop => Err(Error::Request(format!(
                "Workload {name} has no pods; create them, and then resume it"
            ))),
            (StopPolicy::None, _) => Err(Error::Forbidden(format!(
                "Workload {name} was deactivated by an administrator or by Sluice, which you may not undo; submit the job again"
            ))),
            (_, []) => Err(Error::Forbidden(refusal)),
            _ => {
                for (kind, name) in &owners {
                    self.annotate(workload, kind, name, json!("true")).await?;
                }
                Ok(())
            }
        }
    }

    async fn resume_owners(&self, workload: &Workload) -> Result<(), Error> {
        let is_owners_stop = workload.annotations().contains_key(keys::STOP);
        for (kind, name) in if_allowed(self.owners(workload).await)?.into_iter().flatten() {
            let owner = if_found(if_allowed(
                self.cluster.get_json(kind, workload.metadata.namespace.as_deref(), &name).await,
            ))?;
            let is_stopped = owner
                .flatten()
                .is_some_and(|it| it["metadata"]["annotations"][keys::STOP] == "true");
            // The pods of a group may be newer than its stop, and must then say that it is over.
            if is_stopped || (kind == POD && is_owners_stop) {
                self.annotate(workload, kind, &name, json!((kind == POD).then_some("false")))
                    .await?;
            }
        }
        Ok(())
    }

    /// Those whose annotation the operator follows.
    async fn owners(&self, workload: &Workload) -> Result<Vec<(&'static Kind, String)>, Error> {
        let references = Owner::among(workload.owner_references());
        let is_group = workload.annotations().contains_key(keys::IS_GROUP_WORKLOAD)
            && references.iter().all(|it| POD.is_target_of(it));
        if is_group {
            let cluster = self.cluster.in_namespace(&workload.namespace().unwrap_or_default());
            let members =
                pods::of(&cluster, &Target::workload(&workload.name_any())?, None).await?;
            return Ok(members.into_iter().map(|it| (POD, it.name)).collect());
        }
        let followed =
            || self.config.queued().map(|it| it.api).chain([POD, Kind::of::<StatefulSet>()]);
        let known = |it| followed().find(|kind| kind.is_target_of(it));
        // A caller who may not list the JobKinds knows their jobs by this label.
        let guessed = |it| {
            workload.labels().contains_key(keys::JOB_UID).then(|| Target::kind_of(&self.config, it))
        };
        Ok(references
            .iter()
            .filter_map(|it| Some((known(it).or_else(|| guessed(it))?, it.name.clone())))
            .collect())
    }

    async fn annotate(
        &self,
        workload: &Workload,
        kind: &Kind,
        name: &str,
        value: Value,
    ) -> Result<(), Error> {
        let patch = json!({"metadata": {"annotations": {keys::STOP: value}}});
        match self.patch(kind, workload.metadata.namespace.as_deref(), name, &patch).await {
            // The stop of one member deletes the others.
            Err(Error::NotFound(_)) if kind == POD => Ok(()),
            outcome => outcome,
        }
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
