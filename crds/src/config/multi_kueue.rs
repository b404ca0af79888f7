//! The `multiKueue` section.

use std::time::Duration;

use serde::Deserialize;

use crate::config::decode::{non_empty, optional_duration, or_default};
use crate::config::rules::Rules;
use crate::config::{ExternalFramework, Framework};

const ALL_AT_ONCE_DISPATCHER: &str = "kueue.x-k8s.io/multikueue-dispatcher-all-at-once";
const INCREMENTAL_DISPATCHER: &str = "kueue.x-k8s.io/multikueue-dispatcher-incremental";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct MultiKueue {
    #[serde(deserialize_with = "optional_duration")]
    gc_interval: Option<Duration>,
    origin: Option<String>,
    #[serde(deserialize_with = "optional_duration")]
    worker_lost_timeout: Option<Duration>,
    #[serde(deserialize_with = "non_empty")]
    dispatcher_name: Option<String>,
    incremental_dispatcher_config: Option<IncrementalDispatcher>,
    #[serde(deserialize_with = "or_default")]
    external_frameworks: Vec<NamedFramework>,
    #[serde(deserialize_with = "or_default")]
    cluster_profile: ClusterProfile,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct IncrementalDispatcher {
    step_size: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct NamedFramework {
    name: ExternalFramework,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct ClusterProfile {
    #[serde(deserialize_with = "or_default")]
    access_providers: Vec<AccessProvider>,
    #[serde(deserialize_with = "or_default")]
    credentials_providers: Vec<AccessProvider>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct AccessProvider {
    name: String,
    exec_config: ExecConfig,
}

/// The `exec` block of a kubeconfig.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ExecConfig {
    command: String,
    args: Option<Vec<String>>,
    env: Option<Vec<EnvVar>>,
    api_version: Option<String>,
    install_hint: Option<String>,
    provide_cluster_info: Option<bool>,
    interactive_mode: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct EnvVar {
    name: String,
    value: Option<String>,
}

/// What chooses the workers that are offered a Workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dispatcher {
    AllAtOnce,
    /// So many more in each round.
    Incremental(usize),
    /// Another controller.
    External,
}

impl MultiKueue {
    /// The value of the label that marks this manager's copies.
    pub fn origin(&self) -> &str {
        self.origin.as_deref().filter(|it| !it.is_empty()).unwrap_or("multikueue")
    }

    pub fn worker_lost_timeout(&self) -> Duration {
        self.worker_lost_timeout.unwrap_or(Duration::from_mins(15))
    }

    pub fn dispatcher(&self) -> Dispatcher {
        let step = self.incremental_dispatcher_config.as_ref().and_then(|it| it.step_size);
        match self.dispatcher_name.as_deref() {
            None | Some(ALL_AT_ONCE_DISPATCHER) => Dispatcher::AllAtOnce,
            Some(INCREMENTAL_DISPATCHER) => {
                Dispatcher::Incremental(step.and_then(|it| it.try_into().ok()).unwrap_or(3))
            }
            Some(_) => Dispatcher::External,
        }
    }

    pub fn external_frameworks(&self) -> impl Iterator<Item = &ExternalFramework> + Clone {
        self.external_frameworks.iter().map(|it| &it.name)
    }

    pub(super) fn check(&self, rules: &mut Rules) {
        if let Some(origin) = &self.origin {
            rules.label_value("multiKueue.origin", origin);
        }
        if let Some(dispatcher) = &self.incremental_dispatcher_config {
            let path = "multiKueue.incrementalDispatcherConfig";
            let is_chosen = self.dispatcher_name.as_deref() == Some(INCREMENTAL_DISPATCHER);
            let message = format_args!("needs the dispatcherName {INCREMENTAL_DISPATCHER}");
            rules.require(is_chosen, path, message);
            let is_positive = dispatcher.step_size.is_none_or(|size| size >= 1);
            rules.require(is_positive, format_args!("{path}.stepSize"), "must be at least 1");
        }
        let names = self.external_frameworks();
        ExternalFramework::check_all(rules, "multiKueue.externalFrameworks", names, Framework::ALL);
        let ClusterProfile { access_providers, credentials_providers } = &self.cluster_profile;
        let lacks_one = access_providers.is_empty() || credentials_providers.is_empty();
        let message = "must not have both accessProviders and credentialsProviders";
        rules.require(lacks_one, "multiKueue.clusterProfile", message);
    }
}
