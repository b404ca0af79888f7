//! Kueue's Configuration file, `config.kueue.x-k8s.io/v1beta2` or `v1beta1`.
//!
//! [`Configuration::parse`] decodes a file and checks every rule, so that the
//! rest of the operator reads plain values with the defaults filled in.

mod decode;
mod devices;
mod election;
mod extensions;
mod frameworks;
mod gates;
mod inert;
mod metrics;
mod multi_kueue;
mod operator;
mod policy;
mod published;
mod rules;
mod selector;
#[cfg(test)]
mod tests;
mod tls;
mod v1beta1;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub(crate) use self::decode::parse_duration;
use self::decode::{non_empty, or_default};
pub use self::devices::{CounterSource, DeviceClaims, DeviceClassMapping};
pub use self::election::LeaderElection;
pub use self::extensions::Extensions;
pub use self::frameworks::{ExternalFramework, Framework, Integrations};
pub use self::gates::{FeatureGates, Features};
pub use self::metrics::{CustomLabel, Metrics, SourceKind};
pub use self::multi_kueue::{Dispatcher, MultiKueue};
pub use self::operator::{
    BindAddress, ClientConnection, Health, InternalCertManagement, VisibilityServer, Webhook,
};
pub use self::policy::{
    AdmissionFairSharing, FairSharing, ObjectRetentionPolicies, PreemptionStrategy,
    QuotaCheckStrategy, RequeuingStrategy, RequeuingTimestamp, Resources, Transformation,
    TransformationStrategy, WaitForPodsReady, WorkloadRetention,
};
pub use self::published::Published;
use self::rules::Rules;
pub use self::selector::NAMESPACE_NAME_LABEL;
use self::selector::Selector;
pub use self::tls::{Tls, TlsVersion};

/// The operator's namespace when neither the file nor a service account names one.
pub const DEFAULT_NAMESPACE: &str = "kueue-system";

const SYSTEM_NAMESPACE: &str = "kube-system";

/// Why a configuration was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Malformed YAML, or a field that is unknown, repeated or of the wrong type.
    #[error("{0}")]
    Decode(String),
    #[error("expected one YAML document, found {0}")]
    DocumentCount(usize),
    /// A v1beta1 file whose `apiVersion` alone was changed.
    #[error(
        "v1beta2 has no waitForPodsReady.enable, fairSharing.enable, queueVisibility or integrations.podOptions; remove them, or set apiVersion to config.kueue.x-k8s.io/v1beta1"
    )]
    V1beta1,
    #[error("{field} must be {expected:?}, found {found:?}")]
    NotAConfiguration { field: &'static str, expected: &'static str, found: String },
    /// Every broken rule, each with its field's path.
    #[error("{}", .0.join("; "))]
    Invalid(Vec<String>),
    #[error("feature gates are set both by --feature-gates and in the configuration file")]
    GatesSetTwice,
}

/// The operator's settings. The default is what an omitted `--config` means.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Configuration {
    /// Where the operator keeps its Secret. `None` means the service account's
    /// namespace, else [`DEFAULT_NAMESPACE`].
    #[serde(deserialize_with = "non_empty")]
    pub namespace: Option<String>,
    pub manage_jobs_without_queue_name: bool,
    #[serde(deserialize_with = "or_default")]
    pub webhook: Webhook,
    #[serde(deserialize_with = "or_default")]
    pub health: Health,
    #[serde(deserialize_with = "or_default")]
    pub tls: Tls,
    #[serde(deserialize_with = "or_default")]
    pub internal_cert_management: InternalCertManagement,
    #[serde(deserialize_with = "or_default")]
    pub client_connection: ClientConnection,
    #[serde(deserialize_with = "or_default")]
    pub integrations: Integrations,
    /// Present when fair sharing is on.
    pub fair_sharing: Option<FairSharing>,
    /// Present when admission fair sharing is on.
    pub admission_fair_sharing: Option<AdmissionFairSharing>,
    #[serde(deserialize_with = "or_default")]
    pub resources: Resources,
    #[serde(deserialize_with = "or_default")]
    pub object_retention_policies: ObjectRetentionPolicies,
    #[serde(deserialize_with = "or_default")]
    pub visibility_server: VisibilityServer,
    #[serde(deserialize_with = "or_default")]
    pub multi_kueue: MultiKueue,
    #[serde(skip)]
    pub extensions: Extensions,

    // These fields are read through methods, because their meaning depends on something else.
    managed_jobs_namespace_selector: Option<Selector>,
    wait_for_pods_ready: Option<policy::WaitForPodsReadyFields>,
    #[serde(deserialize_with = "or_default")]
    feature_gates: FeatureGates,
    #[serde(deserialize_with = "or_default")]
    leader_election: election::Fields,
    #[serde(deserialize_with = "or_default")]
    metrics: metrics::Fields,

    // These fields are validated, and have no effect.
    #[serde(skip)]
    retired: Vec<&'static str>,
    api_version: IgnoredAny,
    kind: IgnoredAny,
    pprof_bind_address: Option<BindAddress>,
    controller: Option<inert::Controller>,
}

impl Configuration {
    /// Decodes the contents of a configuration file and checks its rules.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let config = decode::configuration(bytes)?;
        Rules::run(|rules| config.check(rules))?;
        config.without_what_is_off()
    }

    /// Applies `--feature-gates`, which is an alternative to the file's `featureGates`.
    pub fn with_feature_gates(self, feature_gates: FeatureGates) -> Result<Self, Error> {
        if self.feature_gates != FeatureGates::default() {
            return Err(Error::GatesSetTwice);
        }
        Rules::run(|rules| feature_gates.check(rules, "--feature-gates"))?;
        Self { feature_gates, ..self }.without_what_is_off()
    }

    pub fn features(&self) -> &Features {
        &self.feature_gates.features
    }

    /// Drops the sections that a feature gate turns off.
    fn without_what_is_off(mut self) -> Result<Self, Error> {
        let features = *self.features();
        self.admission_fair_sharing.take_if(|_| !features.has_admission_fair_sharing);
        if !features.reads_tls_options {
            self.tls = Tls::default();
        }
        Rules::run(|rules| self.resources.apply(&features, rules))?;
        Ok(self)
    }

    /// The readiness timers, or `None` under the gate `DisableWaitForPodsReady` and for a
    /// v1beta1 file that does not enable them.
    pub fn wait_for_pods_ready(&self) -> Option<WaitForPodsReady> {
        let is_implicit = self.wait_for_pods_ready.is_none();
        let fields = self.wait_for_pods_ready.clone().unwrap_or_default();
        (!self.features().ignores_readiness && !fields.is_off)
            .then(|| WaitForPodsReady { is_implicit, ..fields.resolve() })
    }

    /// `None` under `leaderElect: false`.
    pub fn leader_election(&self) -> Option<LeaderElection> {
        self.leader_election.resolve()
    }

    pub fn metrics(&self) -> Metrics {
        self.metrics.resolve(self.features())
    }

    /// The labels that metrics take from objects of that kind.
    pub fn custom_labels(&self, kind: SourceKind) -> impl Iterator<Item = &CustomLabel> {
        self.all_custom_labels().filter(move |it| it.source_kind == kind)
    }

    pub fn all_custom_labels(&self) -> impl Iterator<Item = &CustomLabel> {
        self.metrics.custom_labels().iter().filter(|_| self.features().has_custom_metric_labels)
    }

    /// Selects the namespaces whose jobs are managed.
    pub fn managed_namespaces(&self, own_namespace: &str) -> LabelSelector {
        match &self.managed_jobs_namespace_selector {
            Some(selector) => selector.to_label_selector(),
            None => Selector::all_but(&[SYSTEM_NAMESPACE, own_namespace]).to_label_selector(),
        }
    }

    /// Checks the one rule that `parse` cannot when the file names no namespace:
    /// the operator must not manage its own.
    pub fn check_own_namespace(&self, own_namespace: &str) -> Result<(), Error> {
        Rules::run(|rules| self.check_unmanaged(rules, own_namespace))
    }

    /// What the file asks for and does not get, one line each.
    pub fn warnings(&self) -> Vec<String> {
        let retired =
            self.retired.iter().map(|field| format!("{field} has no effect, as in Kueue"));
        retired.chain(inert::warnings(self)).chain(self.tls.warnings()).collect()
    }

    fn check(&self, rules: &mut Rules) {
        if let Some(selector) = &self.managed_jobs_namespace_selector {
            selector.check(rules, "managedJobsNamespaceSelector");
        }
        self.check_unmanaged(rules, SYSTEM_NAMESPACE);
        if let Some(namespace) = &self.namespace {
            rules.dns_label("namespace", namespace);
            self.check_unmanaged(rules, namespace);
        }
        self.webhook.check(rules);
        self.health.check(rules);
        self.leader_election.check(rules);
        self.metrics.check(rules);
        self.tls.check(rules);
        self.internal_cert_management.check(rules);
        self.client_connection.check(rules);
        self.integrations.check(rules);
        if let Some(wait_for_pods_ready) = &self.wait_for_pods_ready {
            wait_for_pods_ready.check(rules);
        }
        if let Some(fair_sharing) = &self.fair_sharing {
            fair_sharing.check(rules);
        }
        if let Some(admission_fair_sharing) = &self.admission_fair_sharing {
            admission_fair_sharing.check(rules);
        }
        self.resources.check(rules);
        self.feature_gates.check(rules, "featureGates");
        self.visibility_server.check(rules);
        self.multi_kueue.check(rules);
    }

    fn check_unmanaged(&self, rules: &mut Rules, namespace: &str) {
        if let Some(selector) = &self.managed_jobs_namespace_selector {
            let is_managed = selector.matches_namespace(namespace);
            let message = format_args!("must not match the namespace {namespace:?}");
            rules.require(!is_managed, "managedJobsNamespaceSelector", message);
        }
    }
}
