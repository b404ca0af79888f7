//! The settings that a leader stores in the cluster, so that the commands judge by the same ones.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Configuration, Error, decode};

/// These say how one process is reached and how it connects. They decide nothing, and may differ between replicas.
const LEFT_OUT: [&str; 10] = [
    "clientConnection",
    "controller",
    "health",
    "internalCertManagement",
    "leaderElection",
    "metrics",
    "pprofBindAddress",
    "tls",
    "visibilityServer",
    "webhook",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Published {
    /// Absent if there is no Configuration file.
    file: Option<Map<String, Value>>,
    /// The value of `--feature-gates`.
    feature_gates: Option<String>,
    spark: bool,
    pub visibility: bool,
}

impl Published {
    /// `config` is what `file`, `feature_gates` and the other flags have come to.
    pub fn new(
        file: Option<&[u8]>,
        feature_gates: Option<String>,
        config: &Configuration,
    ) -> Result<Self, Error> {
        let mut file = file.map(decode::only_document::<Map<_, _>>).transpose()?;
        file.iter_mut().for_each(|it| it.retain(|key, _| !LEFT_OUT.contains(&key.as_str())));
        let (spark, visibility) = (config.extensions.spark, config.extensions.visibility);
        Ok(Self { file, feature_gates, spark, visibility })
    }

    pub fn configuration(&self) -> Result<Configuration, Error> {
        let file =
            self.file.as_ref().map(|it| Configuration::parse(json!(it).to_string().as_bytes()));
        let mut config = file.transpose()?.unwrap_or_default();
        if let Some(gates) = &self.feature_gates {
            let gates =
                gates.parse().map_err(|_| Error::Decode("malformed feature gates".into()))?;
            config = config.with_feature_gates(gates)?;
        }
        (config.extensions.spark, config.extensions.visibility) = (self.spark, self.visibility);
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_decides_is_kept_and_what_only_connects_is_not() {
        let policy = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n\
            fairSharing: {preemptionStrategies: [LessThanInitialShare]} # A comment.\n\
            waitForPodsReady: {timeout: 5m}\n";
        let gates = "PartialAdmission=false";
        let mut config = Configuration::parse(policy.as_bytes()).unwrap();
        config = config.with_feature_gates(gates.parse().unwrap()).unwrap();
        config.extensions.spark = true;
        let file = format!("{policy}webhook: {{port: 1234}}");
        let published = Published::new(Some(file.as_bytes()), Some(gates.into()), &config).unwrap();
        let stored = json!(published).to_string();
        assert!(!stored.contains("1234") && !stored.contains("comment"), "{stored}");
        let read: Published = serde_json::from_str(&stored).unwrap();
        assert_eq!(read.configuration().unwrap(), config);
    }
}
