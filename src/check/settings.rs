//! Whether Sluice would start with the Configuration file and with the gates on Kueue's command line.

use k8s_openapi::api::apps::v1::Deployment;
use sluice_crds::config::{Configuration, Error, FeatureGates};

use super::install::{has_flag, is_sluice};
use super::report::{Level, Report};

pub(super) struct File {
    pub(super) origin: String,
    pub(super) bytes: Vec<u8>,
}

/// Returns the configuration, if there is a valid one.
pub(super) fn check(
    file: Option<File>,
    manager: Option<&Deployment>,
    report: &mut Report,
) -> Option<Configuration> {
    for gates in manager.into_iter().flat_map(gate_flags) {
        let gates = gates.parse::<FeatureGates>().map_err(Error::Decode);
        if let Err(error) = gates.and_then(|it| Configuration::default().with_feature_gates(it)) {
            refuse(error, "Kueue's Deployment", report);
        }
    }
    let Some(File { origin, bytes }) = file else {
        let problem = "No Configuration file was found, so none was checked";
        let remedy = "Name the one that Sluice is to run with in --config";
        report.add(Level::Warning, "NoConfiguration", problem, remedy, "no ConfigMap of Kueue's");
        return None;
    };
    let config = Configuration::parse(&bytes).map_err(|it| refuse(it, &origin, report)).ok()?;
    for warning in config.warnings() {
        let remedy = "Nothing, unless you rely on it";
        report.add(Level::Warning, "IgnoredSetting", warning, remedy, &origin);
    }
    Some(config)
}

/// The configuration with the gates of the Deployment's command line, and with `--spark` as the install has it.
pub(super) fn as_installed(
    mut config: Configuration,
    manager: Option<&Deployment>,
) -> Configuration {
    for gates in manager.into_iter().flat_map(gate_flags).filter_map(|it| it.parse().ok()) {
        // Gates are refused here only if the file has them already.
        config = config.clone().with_feature_gates(gates).unwrap_or(config);
    }
    config.extensions.spark = manager.is_none_or(|it| !is_sluice(it) || has_flag(it, "--spark"));
    config
}

fn refuse(error: Error, origin: &str, report: &mut Report) {
    let faults = match error {
        Error::Invalid(faults) => faults,
        other => vec![other.to_string()],
    };
    for fault in faults {
        let problem = format!("Sluice would not start: {fault}");
        report.blocker("InvalidConfiguration", problem, "Correct or remove the setting", origin);
    }
}

/// Go's flags take one or two dashes, and `=` or a space before the value.
fn gate_flags(manager: &Deployment) -> Vec<&str> {
    let pod = manager.spec.iter().flat_map(|spec| &spec.template.spec);
    let containers = pod.flat_map(|pod| &pod.containers);
    let mut words = containers.flat_map(|it| it.command.iter().chain(&it.args).flatten());
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        match word.trim_start_matches('-').strip_prefix("feature-gates") {
            Some("") => flags.extend(words.next().map(String::as_str)),
            Some(rest) => flags.extend(rest.strip_prefix('=')),
            None => {}
        }
    }
    flags
}
