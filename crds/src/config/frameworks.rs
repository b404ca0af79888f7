//! The kinds of job that `integrations` can name.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::decode::or_default;
use super::rules::Rules;

/// Which kinds of job are queued.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Integrations {
    #[serde(deserialize_with = "frameworks_or_default")]
    pub frameworks: Vec<Framework>,
    #[serde(deserialize_with = "or_default")]
    pub external_frameworks: Vec<ExternalFramework>,
    /// Keys of the job's labels that a new Workload receives.
    #[serde(deserialize_with = "or_default")]
    pub label_keys_to_copy: Vec<String>,
}

impl Default for Integrations {
    fn default() -> Self {
        let frameworks = vec![Framework::JOB];
        Self { frameworks, external_frameworks: Vec::new(), label_keys_to_copy: Vec::new() }
    }
}

impl Integrations {
    /// Whether `frameworks` lists this kind.
    pub fn has(&self, framework: Framework) -> bool {
        self.frameworks.contains(&framework)
    }

    /// Whether one of these references is to a controller of a kind in `externalFrameworks`.
    pub fn has_external_controller(&self, owners: &[OwnerReference]) -> bool {
        let mut controllers = owners.iter().filter(|owner| owner.controller == Some(true));
        controllers.any(|owner| {
            let group = owner.api_version.split_once('/').map_or("", |(group, _)| group);
            self.external_frameworks.iter().any(|it| it.kind == owner.kind && it.group == group)
        })
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        let names = self.frameworks.iter().map(|framework| framework.name);
        rules.unique("integrations.frameworks", names);
        let path = "integrations.externalFrameworks";
        let externals = self.external_frameworks.iter();
        ExternalFramework::check_all(rules, path, externals, &self.frameworks);
        for key in &self.label_keys_to_copy {
            rules.label_key("integrations.labelKeysToCopy", key);
        }
    }
}

fn frameworks_or_default<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Framework>, D::Error> {
    let listed = Option::<Vec<_>>::deserialize(deserializer)?.filter(|listed| !listed.is_empty());
    Ok(listed.unwrap_or_else(|| Integrations::default().frameworks))
}

/// A kind of job that Kueue has an integration for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Framework {
    /// As written in `integrations.frameworks`.
    pub name: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Framework {
    pub const JOB: Self = Self::new("batch/job", "batch", "v1", "Job", "jobs");
    pub const POD: Self = Self::new("pod", "", "v1", "Pod", "pods");
    pub const DEPLOYMENT: Self = Self::new("deployment", "apps", "v1", "Deployment", "deployments");
    pub const STATEFUL_SET: Self =
        Self::new("statefulset", "apps", "v1", "StatefulSet", "statefulsets");

    /// Every kind that Kueue can queue.
    #[rustfmt::skip]
    pub const ALL: &[Self] = &[
        Self::JOB,
        Self::POD,
        Self::DEPLOYMENT,
        Self::STATEFUL_SET,
        Self::new("jobset.x-k8s.io/jobset", "jobset.x-k8s.io", "v1alpha2", "JobSet", "jobsets"),
        Self::new("leaderworkerset.x-k8s.io/leaderworkerset", "leaderworkerset.x-k8s.io", "v1", "LeaderWorkerSet", "leaderworkersets"),
        Self::new("ray.io/rayjob", "ray.io", "v1", "RayJob", "rayjobs"),
        Self::new("ray.io/raycluster", "ray.io", "v1", "RayCluster", "rayclusters"),
        Self::new("ray.io/rayservice", "ray.io", "v1", "RayService", "rayservices"),
        Self::new("kubeflow.org/mpijob", "kubeflow.org", "v2beta1", "MPIJob", "mpijobs"),
        Self::new("kubeflow.org/paddlejob", "kubeflow.org", "v1", "PaddleJob", "paddlejobs"),
        Self::new("kubeflow.org/pytorchjob", "kubeflow.org", "v1", "PyTorchJob", "pytorchjobs"),
        Self::new("kubeflow.org/tfjob", "kubeflow.org", "v1", "TFJob", "tfjobs"),
        Self::new("kubeflow.org/xgboostjob", "kubeflow.org", "v1", "XGBoostJob", "xgboostjobs"),
        Self::new("kubeflow.org/jaxjob", "kubeflow.org", "v1", "JAXJob", "jaxjobs"),
        Self::new("trainer.kubeflow.org/trainjob", "trainer.kubeflow.org", "v1alpha1", "TrainJob", "trainjobs"),
        Self::new("workload.codeflare.dev/appwrapper", "workload.codeflare.dev", "v1beta2", "AppWrapper", "appwrappers"),
        Self::new("sparkoperator.k8s.io/sparkapplication", "sparkoperator.k8s.io", "v1beta2", "SparkApplication", "sparkapplications"),
    ];

    const fn new(
        name: &'static str,
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self { name, group, version, kind, plural }
    }
}

impl fmt::Display for Framework {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl<'de> Deserialize<'de> for Framework {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Self::ALL.iter().find(|known| known.name == name).copied().ok_or_else(|| {
            let known = Vec::from_iter(Self::ALL.iter().map(|known| known.name)).join(", ");
            D::Error::custom(format!("unknown framework {name:?}, expected one of {known}"))
        })
    }
}

/// A kind whose Workloads another controller makes, written `Kind.version.group`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct ExternalFramework {
    pub kind: String,
    pub version: String,
    pub group: String,
}

impl ExternalFramework {
    pub(super) fn check_all<'a>(
        rules: &mut Rules,
        path: &str,
        externals: impl Iterator<Item = &'a Self> + Clone,
        built_in: &[Framework],
    ) {
        rules.unique(path, externals.clone().map(ToString::to_string));
        for external in externals {
            let same = |framework: &&Framework| {
                (framework.kind, framework.version, framework.group)
                    == (&external.kind, &external.version, &external.group)
            };
            if let Some(framework) = built_in.iter().find(same) {
                rules
                    .refuse(path, format_args!("{external} is the built-in framework {framework}"));
            }
        }
    }
}

impl TryFrom<String> for ExternalFramework {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.splitn(3, '.').collect::<Vec<_>>()[..] {
            [kind, version, group] if !kind.is_empty() && !version.is_empty() => {
                Ok(Self { kind: kind.into(), version: version.into(), group: group.into() })
            }
            _ => Err(format!("{text:?} is not of the form Kind.version.group")),
        }
    }
}

impl fmt::Display for ExternalFramework {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.kind, self.version, self.group)
    }
}
