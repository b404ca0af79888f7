//! The object that a command line names, and the Workloads that stand for it.

use std::fmt;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{DynamicObject, ObjectMeta, Selector};
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::validation::is_subdomain;
use sluice_crds::{Workload, keys};

use super::{Cluster, Error, Kind, if_allowed};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct TargetArgs {
    /// For instance job/train. `job train` means the same
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TargetKind {
    Job,
    Pod,
    StatefulSet,
    Deployment,
    Workload,
    LocalQueue,
    ClusterQueue,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) kind: TargetKind,
    pub(crate) name: String,
}

pub(crate) struct ResolvedTarget {
    /// Absent if the caller may not read the object.
    pub(crate) metadata: Option<ObjectMeta>,
    /// The target is a pod that is still gated, or a Job that is suspended.
    pub(crate) is_held: bool,
    /// The UIDs of the objects that its Workloads may belong to.
    pub(crate) owners: Vec<String>,
    /// The names of the target's unfinished Workloads, or else of the latest finished one.
    pub(crate) workloads: Vec<String>,
}

impl TargetArgs {
    pub(crate) fn parse(&self) -> Result<Target, Error> {
        Target::parse(&self.words.join("/")).map_err(Error::Request)
    }
}

impl TargetKind {
    fn group(self) -> &'static str {
        match self {
            Self::Job => "batch",
            Self::Pod => "",
            Self::StatefulSet | Self::Deployment => "apps",
            Self::Workload | Self::LocalQueue | Self::ClusterQueue => sluice_crds::GROUP,
        }
    }

    /// Whether `GROUP` or `VERSION.GROUP` is this kind's. As for kubectl, a group's first labels are enough.
    fn is_qualified_by(self, qualifier: &str) -> bool {
        let versions: &[&str] =
            if self.group() == sluice_crds::GROUP { &["v1beta1", "v1beta2"] } else { &["v1"] };
        let (first, rest) = qualifier.split_once('.').unwrap_or((qualifier, ""));
        let group = if versions.contains(&first) { rest } else { qualifier };
        let unmatched = self.group().strip_prefix(group);
        group.is_empty() || unmatched.is_some_and(|it| it.is_empty() || it.starts_with('.'))
    }
}

impl Target {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let (kind, name) = text
            .split_once('/')
            .ok_or_else(|| format!("{text:?} is not KIND/NAME, such as job/train"))?;
        let (written, lowercase) = (kind, kind.to_lowercase());
        let (short, qualifier) = lowercase.split_once('.').unwrap_or((&lowercase, ""));
        let kind = match short {
            "job" | "jobs" => TargetKind::Job,
            "pod" | "pods" | "po" => TargetKind::Pod,
            "statefulset" | "statefulsets" | "sts" => TargetKind::StatefulSet,
            "deployment" | "deployments" | "deploy" => TargetKind::Deployment,
            "workload" | "workloads" | "kwl" | "kueueworkload" | "kueueworkloads" => {
                TargetKind::Workload
            }
            "localqueue" | "localqueues" | "lq" => TargetKind::LocalQueue,
            "clusterqueue" | "clusterqueues" | "cq" => TargetKind::ClusterQueue,
            _ => {
                return Err(format!(
                    "unknown kind {kind:?}; use job, pod, statefulset, deployment or workload"
                ));
            }
        };
        if !kind.is_qualified_by(qualifier) {
            let group = Some(kind.group()).filter(|group| !group.is_empty()).unwrap_or("core");
            return Err(format!(
                "unknown kind {written:?}; the only {kind:?} that Sluice knows is of the API group {group}"
            ));
        }
        match is_subdomain(name) {
            true => Ok(Self { kind, name: name.to_owned() }),
            false => Err(format!("{name:?} cannot be the name of a {kind:?}")),
        }
    }

    pub(crate) async fn find(&self, cluster: &Cluster) -> Result<ResolvedTarget, Error> {
        let namespace = Some(cluster.namespace.as_str());
        let (mut owners, mut names, mut is_held) = (Vec::new(), Vec::new(), false);
        let metadata = match self.kind {
            TargetKind::Job => self.read::<Job>(cluster).await?.map(|job| {
                is_held = job.data["spec"]["suspend"] == true;
                job.metadata
            }),
            TargetKind::StatefulSet => {
                self.read::<StatefulSet>(cluster).await?.map(|it| it.metadata)
            }
            TargetKind::Workload => {
                let workload = cluster.get::<Workload>(namespace, &self.name).await?;
                return Ok(ResolvedTarget {
                    metadata: Some(workload.metadata),
                    is_held,
                    owners,
                    workloads: vec![self.name.clone()],
                });
            }
            TargetKind::Pod => self.read::<Pod>(cluster).await?.map(|pod| {
                // The pod of a Job, a StatefulSet or a Spark driver runs under its controller's Workload.
                let parent = pod.owner_references().iter().find(|it| it.controller == Some(true));
                owners.extend(parent.map(|it| it.uid.clone()));
                let group = [pod.annotations(), pod.labels()]
                    .into_iter()
                    .find_map(|it| it.get(keys::POD_GROUP_NAME));
                names.extend(group.cloned());
                is_held = !pod.data["spec"]["schedulingGates"][0].is_null();
                pod.metadata
            }),
            TargetKind::Deployment => {
                let deployment = self.get::<Deployment>(cluster).await?;
                owners = self.pods_of(cluster, &deployment).await?;
                Some(deployment.metadata)
            }
            TargetKind::LocalQueue | TargetKind::ClusterQueue => {
                return Err(Error::Request(format!("{self} is no job; see `sluice queues`")));
            }
        };
        owners.extend(metadata.as_ref().and_then(|it| it.uid.clone()));
        let kind = format!("{:?}", self.kind);
        let mut found = Vec::new();
        let keep = |workload: Workload| {
            let is_owned = workload.owner_references().iter().any(|owner| match metadata {
                Some(_) => owners.contains(&owner.uid),
                None => {
                    let group = owner.api_version.split_once('/').map_or("", |it| it.0);
                    owner.kind == kind && group == self.kind.group() && owner.name == self.name
                }
            });
            if is_owned || names.contains(&workload.name_any()) {
                found.push((
                    workload.has_condition(keys::FINISHED),
                    workload.creation_timestamp(),
                    workload.name_any(),
                ));
            }
        };
        cluster.visit(namespace, ListParams::default(), keep).await?;
        found.sort();
        let (finished, mut open): (Vec<_>, Vec<_>) = found.into_iter().partition(|it| it.0);
        if open.is_empty() {
            open.extend(finished.into_iter().last());
        }
        let workloads = open.into_iter().map(|it| it.2).collect();
        Ok(ResolvedTarget { metadata, is_held, owners, workloads })
    }

    async fn read<K: Kind>(&self, cluster: &Cluster) -> Result<Option<DynamicObject>, Error> {
        if_allowed(self.get::<K>(cluster).await)
    }

    /// Untyped, since only a few fields are read and a pod spec's decoder is slow to compile.
    async fn get<K: Kind>(&self, cluster: &Cluster) -> Result<DynamicObject, Error> {
        let json = cluster.get_json::<K>(Some(&cluster.namespace), &self.name).await?;
        DynamicObject::deserialize(&json)
            .map_err(|why| Error::Undecodable { kind: K::kind(&()).into(), why: why.to_string() })
    }

    /// The UIDs of the Deployment's pods. A Deployment names each of its ReplicaSets after itself.
    async fn pods_of(
        &self,
        cluster: &Cluster,
        deployment: &DynamicObject,
    ) -> Result<Vec<String>, Error> {
        let selector = LabelSelector::deserialize(&deployment.data["spec"]["selector"]).ok();
        let selector = selector.and_then(|it| Selector::try_from(it).ok());
        let params = ListParams::default().labels_from(&selector.unwrap_or_default());
        let mut uids = Vec::new();
        let keep = |pod: &Value| {
            let pod = ObjectMeta::deserialize(&pod["metadata"]).unwrap_or_default();
            let mut parents = pod.owner_references.iter().flatten();
            if parents.any(|it| it.name.rsplit_once('-').is_some_and(|it| it.0 == self.name)) {
                uids.extend(pod.uid);
            }
        };
        cluster.visit_json::<Pod>(Some(&cluster.namespace), params, keep).await?;
        Ok(uids)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}", self.kind, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_may_be_qualified_only_by_its_own_group_and_version() {
        let parse = |kind: &str| Target::parse(&format!("{kind}/x")).map(|it| it.kind);
        for (written, kind) in [
            ("Job.batch", TargetKind::Job),
            ("jobs.v1.batch", TargetKind::Job),
            ("pods.v1.", TargetKind::Pod),
            ("sts.apps", TargetKind::StatefulSet),
            ("workloads.kueue", TargetKind::Workload),
            ("cq.v1beta1.kueue.x-k8s.io", TargetKind::ClusterQueue),
        ] {
            assert_eq!(parse(written), Ok(kind));
        }
        for written in [
            "jobs.batch.volcano.sh",
            "jobs.v1alpha1.batch",
            "pods.metrics.k8s.io",
            "statefulsets.apps.kruise.io",
            "workloads.scheduling.k8s.io",
            "workloads.k",
        ] {
            assert!(parse(written).unwrap_err().contains(written));
        }
    }
}
