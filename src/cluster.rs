//! Finding the cluster that a command talks to.

use std::env;
use std::path::PathBuf;

use kube::Config;
use kube::config::{InClusterError, Kubeconfig, KubeconfigError};

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The cluster to use [default: $KUBECONFIG, else the pod's service account, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot use the kubeconfig {origin}")]
    Kubeconfig { origin: String, source: Box<KubeconfigError> },
    #[error("cannot use the pod's service account")]
    ServiceAccount(#[source] Box<InClusterError>),
}

impl Args {
    /// The first source that is present decides. A broken one is an error, since falling through
    /// to the next could mean acting on another cluster.
    pub(crate) fn client_config(&self) -> Result<Config, Error> {
        let (origin, kubeconfig) = if let Some(path) = &self.kubeconfig {
            (format!("{path:?}"), Kubeconfig::read_from(path))
        } else if let Some(kubeconfig) = Kubeconfig::from_env().transpose() {
            ("in $KUBECONFIG".to_owned(), kubeconfig)
        } else if env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty()) {
            return Config::incluster().map_err(|source| Error::ServiceAccount(source.into()));
        } else {
            ("~/.kube/config (name another with --kubeconfig)".to_owned(), Kubeconfig::read())
        };
        kubeconfig
            .and_then(Config::try_from)
            .map_err(|source| Error::Kubeconfig { origin, source: source.into() })
    }
}
