//! The object that a command line names, and the Workloads that stand for it.

use std::fmt;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference};
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{ObjectMeta, Selector};
use serde::Deserialize;
use serde_json::Value;
use sluice_controllers::Config;
use sluice_controllers::model::object::{Kind, controller, group_of};
use sluice_crds::config::Framework;
use sluice_crds::validation::is_subdomain;
use sluice_crds::{ClusterQueue, LocalQueue, Workload, keys};

use crate::api::{Cluster, Error, if_allowed, if_found, undecodable};

/// The kinds beside jobs that a command line can name, with their short names.
const OTHER_KINDS: [(&Kind, &[&str]); 6] = [
    (Kind::of::<Pod>(), &["po"]),
    (Kind::of::<Deployment>(), &["deploy"]),
    (Kind::of::<StatefulSet>(), &["sts"]),
    (Kind::of::<Workload>(), &["kwl", "kueueworkload", "kueueworkloads"]),
    (Kind::of::<LocalQueue>(), &["lq"]),
    (Kind::of::<ClusterQueue>(), &["cq"]),
];

/// How many controllers above a child are read.
const MAX_ANCESTORS: usize = 10;

pub struct Target {
    pub kind: &'static Kind,
    pub name: String,
    /// Has every kind of job that the caller can know of turned on.
    config: Config,
}

pub struct ResolvedTarget {
    /// Absent if the caller may not read the object.
    pub metadata: Option<ObjectMeta>,
    /// The target is a pod that is still gated, or a job that is suspended.
    pub is_held: bool,
    /// The UIDs of the objects that its Workloads may belong to.
    pub owners: Vec<String>,
    /// The names of the target's unfinished Workloads, or else of the latest finished one.
    pub workloads: Vec<String>,
}

/// Whether `GROUP` or `VERSION.GROUP` is the kind's. As for kubectl, a group's first labels are enough.
fn is_qualified_by(kind: &Kind, qualifier: &str) -> bool {
    let (first, rest) = qualifier.split_once('.').unwrap_or((qualifier, ""));
    let is_version =
        first == kind.version() || (kind.group == sluice_crds::GROUP && first == "v1beta1");
    let group = if is_version { rest } else { qualifier };
    let unmatched = kind.group.strip_prefix(group);
    group.is_empty() || unmatched.is_some_and(|it| it.is_empty() || it.starts_with('.'))
}

impl Target {
    /// Takes `job/a job/b` or `job a b`, as kubectl does, and returns each as KIND/NAME.
    pub fn split(words: &[String]) -> Result<Vec<String>, Error> {
        let has_kind = |word: &String| word.contains('/');
        match words {
            [kind, names @ ..] if !names.is_empty() && !words.iter().any(has_kind) => {
                Ok(names.iter().map(|name| format!("{kind}/{name}")).collect())
            }
            [_, _, ..] if !words.iter().all(has_kind) => Err(Error::Request(
                "write `job/a job/b` or `job a b`, and not a mix of the two".into(),
            )),
            _ => Ok(words.to_vec()),
        }
    }

    pub fn workload(name: &str) -> Result<Self, Error> {
        Self::parse(&format!("workload/{name}"), built_in(), &[]).map_err(Error::Request)
    }

    /// The kind that an owner reference names. One that no known kind matches is taken to have a regular plural.
    pub(crate) fn kind_of(config: &Config, reference: &OwnerReference) -> &'static Kind {
        let mut known =
            OTHER_KINDS.map(|it| it.0).into_iter().chain(config.queued().map(|it| it.api));
        known.find(|kind| kind.is_target_of(reference)).unwrap_or_else(|| {
            let (name, api_version) = (&reference.kind, &reference.api_version);
            let version = api_version.rsplit('/').next().unwrap_or_default();
            Kind::named(name, group_of(api_version), version, &format!("{}s", name.to_lowercase()))
        })
    }

    pub async fn resolve(cluster: &Cluster, text: &str) -> Result<Self, Error> {
        // A mistake in the words is told even if the cluster cannot be reached.
        let job_kinds = match (cluster.job_kinds().await, Self::parse(text, built_in(), &[])) {
            (Err(_), Err(why)) => return Err(Error::Request(why)),
            (job_kinds, _) => job_kinds?,
        };
        let config = built_in().with_job_kinds(job_kinds.iter().flatten());
        let mut owning = Vec::new();
        if job_kinds.is_none() && Self::parse(text, config.clone(), &[]).is_err() {
            // A caller who may not list the JobKinds still sees their kinds among the owners of Workloads.
            let add = |workload: Workload| {
                owning.extend(controller(&workload.metadata).map(|it| Self::kind_of(&config, it)))
            };
            cluster.visit(Some(&cluster.namespace), ListParams::default(), add).await?;
        }
        Self::parse(text, config, &owning).map_err(Error::Request)
    }

    fn parse(text: &str, config: Config, more: &[&'static Kind]) -> Result<Self, String> {
        let malformed = || format!("{text:?} is not KIND/NAME, such as job/train");
        let (written, name) = text.split_once('/').ok_or_else(malformed)?;
        let lowercase = written.to_lowercase();
        let (short, qualifier) = lowercase.split_once('.').unwrap_or((&lowercase, ""));
        let jobs = || config.queued().map(|it| it.api).chain(more.iter().copied());
        let known =
            OTHER_KINDS.into_iter().chain(jobs().map(|kind| {
                (kind, if kind.name == "LeaderWorkerSet" { &["lws"][..] } else { &[] })
            }));
        let named = known.filter(|(kind, short_names)| {
            kind.name.eq_ignore_ascii_case(short)
                || kind.plural == short
                || short_names.contains(&short)
        });
        let named: Vec<_> = named.map(|(kind, _)| kind).collect();
        let kind = match (named.iter().find(|kind| is_qualified_by(kind, qualifier)), named.first())
        {
            (Some(kind), _) => kind,
            (None, Some(kind)) => {
                let group = Some(kind.group).filter(|group| !group.is_empty()).unwrap_or("core");
                return Err(format!(
                    "unknown kind {written:?}; the {} that Sluice knows is of the API group {group}",
                    kind.name
                ));
            }
            (None, None) => {
                return Err(format!(
                    "unknown kind {written:?}; use job, pod, deployment, statefulset, workload, or another kind that is queued, such as jobset"
                ));
            }
        };
        match is_subdomain(name) {
            true => Ok(Self { kind, name: name.to_owned(), config }),
            false => Err(format!("{name:?} cannot be the name of a {}", kind.name)),
        }
    }

    pub async fn find(&self, cluster: &Cluster) -> Result<ResolvedTarget, Error> {
        let namespace = Some(cluster.namespace.as_str());
        let (mut owners, mut group, mut is_held) = (Vec::new(), None, false);
        if self.kind == Kind::of::<Workload>() {
            let metadata = Some(cluster.get::<Workload>(namespace, &self.name).await?.metadata);
            let workloads = vec![self.name.clone()];
            return Ok(ResolvedTarget { metadata, is_held, owners, workloads });
        }
        if self.kind.group == sluice_crds::GROUP {
            return Err(Error::Request(format!("{self} is no job; see `sluice queues`")));
        }
        // Untyped, since only a few fields are read and a pod spec's decoder is slow to compile.
        let object = cluster.get_json(self.kind, namespace, &self.name).await;
        let is_needed = self.kind == Kind::of::<Deployment>();
        let object = if is_needed { Some(object?) } else { if_allowed(object)? };
        let metadata =
            object.as_ref().map(|it| ObjectMeta::deserialize(&it["metadata"])).transpose();
        let metadata = metadata.map_err(undecodable(self.kind))?;
        match object.as_ref().zip(metadata.as_ref()) {
            None => {}
            Some((pod, metadata)) if self.kind == Kind::of::<Pod>() => {
                // The pod of a job, a StatefulSet or a Spark driver runs under its controller's Workload.
                owners.extend(controller(metadata).map(|it| it.uid.clone()));
                let mut maps = [&metadata.annotations, &metadata.labels].into_iter().flatten();
                group = maps.find_map(|it| it.get(keys::POD_GROUP_NAME).cloned());
                // A job may make its pods through other objects, and then only the pod's marks name the Workload.
                let marks =
                    metadata.annotations.as_ref().filter(|_| controller(metadata).is_some());
                group = group.or_else(|| marks?.get(keys::WORKLOAD).cloned());
                is_held = !pod["spec"]["schedulingGates"][0].is_null();
            }
            Some((deployment, _)) if is_needed => {
                owners = self.pods_of(cluster, deployment).await?
            }
            Some((object, metadata)) => {
                owners = self.ancestors_of(cluster, metadata.clone()).await?;
                is_held =
                    self.config.queued().any(|it| it.api == self.kind && it.is_suspended(object));
            }
        }
        let gated_for = metadata.as_ref().and_then(|it| self.config.job_named_by(it));
        owners.extend(metadata.as_ref().and_then(|it| it.uid.clone()));
        let (mut open, mut finished) = (Vec::new(), Vec::new());
        let keep = |workload: Workload| {
            let is_owned = workload.owner_references().iter().any(|owner| match metadata {
                Some(_) => owners.contains(&owner.uid),
                None => self.kind.is_target_of(owner) && owner.name == self.name,
            });
            let is_named = gated_for.is_some_and(|(kind, name, group)| {
                workload
                    .owner_references()
                    .iter()
                    .any(|it| kind.api.is_target_of(it) && it.name == name)
                    && workload.annotations().get(keys::GROUP_INDEX)
                        == group.map(|it| it.to_string()).as_ref()
            });
            if is_owned || is_named || group == workload.metadata.name {
                let list =
                    if workload.has_condition(keys::FINISHED) { &mut finished } else { &mut open };
                list.push((workload.creation_timestamp(), workload.name_any()));
            }
        };
        cluster.visit(namespace, ListParams::default(), keep).await?;
        open.sort();
        if open.is_empty() {
            open.extend(finished.into_iter().max());
        }
        let workloads = open.into_iter().map(|(_, name)| name).collect();
        Ok(ResolvedTarget { metadata, is_held, owners, workloads })
    }

    /// The UIDs of the jobs above a child, as far as the caller may read them.
    async fn ancestors_of(
        &self,
        cluster: &Cluster,
        mut child: ObjectMeta,
    ) -> Result<Vec<String>, Error> {
        let mut uids = Vec::new();
        while let Some(reference) =
            controller(&child).filter(|it| uids.len() < MAX_ANCESTORS && is_subdomain(&it.name))
            && let Some(kind) = self.config.parent_named_by(reference)
        {
            uids.push(reference.uid.clone());
            let parent =
                cluster.get_json(kind.api, Some(&cluster.namespace), &reference.name).await;
            let parent = if_found(if_allowed(parent))?.flatten().unwrap_or_default();
            child = ObjectMeta::deserialize(&parent["metadata"]).unwrap_or_default();
        }
        Ok(uids)
    }

    /// The UIDs of the Deployment's pods. A Deployment names each of its ReplicaSets after itself.
    async fn pods_of(&self, cluster: &Cluster, deployment: &Value) -> Result<Vec<String>, Error> {
        let selector = LabelSelector::deserialize(&deployment["spec"]["selector"]).ok();
        let selector = selector.and_then(|it| Selector::try_from(it).ok());
        let params = ListParams::default().labels_from(&selector.unwrap_or_default());
        let mut uids = Vec::new();
        let mut keep = |pod: &Value| {
            let pod = ObjectMeta::deserialize(&pod["metadata"]).unwrap_or_default();
            let mut parents = pod.owner_references.iter().flatten();
            if parents.any(|it| it.name.rsplit_once('-').is_some_and(|it| it.0 == self.name)) {
                uids.extend(pod.uid);
            }
        };
        cluster.visit_json(Kind::of::<Pod>(), Some(&cluster.namespace), params, &mut keep).await?;
        Ok(uids)
    }
}

pub(crate) fn built_in() -> Config {
    Config::default().with_frameworks(Framework::ALL.iter().copied())
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn several_targets_are_written_as_for_kubectl() {
        let split =
            |line: &str| Target::split(&Vec::from_iter(line.split(' ').map(String::from))).ok();
        assert_eq!(split("job/a pod/b").unwrap(), ["job/a", "pod/b"]);
        assert_eq!(split("job a b").unwrap(), ["job/a", "job/b"]);
        assert_eq!([split("job/a b"), split("job pod/b")], [None, None]);
    }

    #[test]
    fn a_kind_may_be_qualified_only_by_its_own_group_and_version() {
        let parse = |kind: &str| {
            Target::parse(&format!("{kind}/x"), built_in(), &[]).map(|it| it.kind.name)
        };
        for (written, kind) in [
            ("Job.batch", "Job"),
            ("jobs.v1.batch", "Job"),
            ("pods.v1.", "Pod"),
            ("jobsets.v1alpha2.jobset", "JobSet"),
            ("sts.apps", "StatefulSet"),
            ("workloads.kueue", "Workload"),
            ("cq.v1beta1.kueue.x-k8s.io", "ClusterQueue"),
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
