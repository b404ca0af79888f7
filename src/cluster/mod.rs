//! Finding the cluster that a command talks to.

mod proxy;
mod source;

use std::io;
use std::path::PathBuf;
use std::pin::Pin;

use kube::config::InClusterError;
pub(crate) use sluice_views::Cluster;

use self::source::Source;
use crate::configuration;
use crate::terminal::{self, PrintError};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct Args {
    /// The cluster to use [default: $KUBECONFIG, else the pod's service account, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace of the jobs [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = dns_label)]
    namespace: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot use the kubeconfig {origin}")]
    Kubeconfig { origin: String, source: Box<dyn std::error::Error + Send + Sync> },
    #[error("the proxy in {0} is not a URL")]
    Proxy(&'static str),
    #[error("cannot use the pod's service account")]
    ServiceAccount(#[source] Box<InClusterError>),
    #[error("failed to start the runtime")]
    Runtime(#[source] io::Error),
    #[error(transparent)]
    Cluster(#[from] sluice_views::Error),
    /// The command line asks for what cannot be done.
    #[error("{0}")]
    Request(String),
    #[error(transparent)]
    Configuration(#[from] configuration::Error),
    #[error(transparent)]
    Settings(sluice_crds::config::Error),
    #[error(transparent)]
    Operator(#[from] sluice_operator::Error),
    #[error(transparent)]
    Dashboard(#[from] sluice_dashboard::Error),
    #[error(transparent)]
    Print(#[from] PrintError),
}

fn dns_label(text: &str) -> Result<String, &'static str> {
    let is_valid = sluice_crds::validation::is_dns_label(text);
    is_valid.then(|| text.to_owned()).ok_or("a namespace is a lowercase RFC 1123 label")
}

impl Args {
    /// The namespace that `-n` names.
    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(crate) fn run(
        &self,
        command: impl AsyncFnOnce(&Cluster) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let config = self.source().read()?;
        block_on(Box::pin(async {
            command(&Cluster::new(config, self.namespace(), terminal::note)?).await
        }))
    }

    pub(crate) fn source(&self) -> Source {
        sluice_operator::crypto_provider().install_default().ok();
        Source { kubeconfig: self.kubeconfig.clone(), context: self.context.clone() }
    }
}

/// The command is boxed so that the runtime's loop is compiled once.
pub(crate) fn block_on(
    command: Pin<Box<dyn Future<Output = Result<(), Error>> + '_>>,
) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(Error::Runtime)?;
    let outcome = runtime.block_on(command);
    // All state is in the API server, so there is nothing to wait for, least of all a DNS look-up.
    runtime.shutdown_background();
    outcome
}
