//! `sluice run`: the operator.

mod logging;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use sluice_crds::config::{FeatureGates, Published};
use sluice_operator::{Options, Reload, WebhookUrl};
use tokio::signal::unix::{SignalKind, signal};

use crate::cluster::{self, Error};
use crate::configuration;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  sluice run --config controller_manager_config.yaml --spark")]
pub(crate) struct Args {
    /// Kueue's Configuration file [default: every setting at its default]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Have the API server call the webhooks at https://HOST:PORT in place of the Service
    #[arg(long, value_name = "URL")]
    webhook_url: Option<WebhookUrl>,
    /// Kueue's feature gates, as A=true,B=false
    #[arg(long, value_name = "GATES", value_parser = gates)]
    feature_gates: Option<String>,
    /// Queue a Spark driver and its executors as one Workload
    #[arg(long)]
    spark: bool,
    /// Serve the visibility API. Its APIServices are the install's to create
    #[arg(long)]
    visibility: bool,
    /// Users whose creations inherit their owner's submitter, besides Kubernetes' own controllers
    #[arg(long, value_name = "USER,...", value_delimiter = ',')]
    trusted_controllers: Vec<String>,
    /// Users, such as Airflow's service account, who may state the submitter of what they create
    #[arg(long, value_name = "USER,...", value_delimiter = ',')]
    trusted_gateways: Vec<String>,
    #[command(flatten)]
    logging: logging::Args,
}

pub(crate) fn main(args: Args, cluster: &cluster::Args) -> Result<(), Error> {
    let file = args.config.as_deref().map(configuration::read_file).transpose()?;
    let (bytes, mut config) = file.map_or_else(Default::default, |(bytes, it)| (Some(bytes), it));
    if let Some(gates) = args.feature_gates.as_deref().and_then(|it| it.parse().ok()) {
        config = config.with_feature_gates(gates).map_err(Error::Settings)?;
    }
    if args.visibility && !config.features().allows_visibility {
        return Err(Error::Request(
            "--visibility cannot be used with VisibilityOnDemand=false".into(),
        ));
    }
    config.extensions.visibility = args.visibility;
    config.extensions.spark = args.spark;
    config.extensions.trusted_controllers = args.trusted_controllers;
    config.extensions.gateways = args.trusted_gateways;
    let published =
        Published::new(bytes.as_deref(), args.feature_gates, &config).map_err(Error::Settings)?;
    args.logging.start();

    let mut source = cluster.source();
    let cluster = source.read()?;
    let reload: Reload = Box::new(move || Ok(source.read()?));
    let options = Options { config, published, webhook_url: args.webhook_url, reload };

    // This runtime serves the webhooks, the Lease and the probes. The operator starts a thread of its own.
    cluster::block_on(Box::pin(run_until_signalled(cluster, options)))
}

/// The text is kept, to be published.
fn gates(text: &str) -> Result<String, <FeatureGates as std::str::FromStr>::Err> {
    text.parse::<FeatureGates>().map(|_| text.to_owned())
}

/// Under the name `manager`, the program takes the command line of Kueue's Deployment, whose flags
/// may have one dash. So does `sluice run`.
pub(crate) fn normalize_args(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.first().is_some_and(|program| Path::new(program).ends_with("manager")) {
        words.insert(1, "run".into());
    }
    if words.get(1).is_some_and(|command| command == "run") {
        let go_flags = ["-config", "-kubeconfig", "-feature-gates", "-zap-"];
        let is_go_flag = |word: &str| go_flags.iter().any(|it| word.starts_with(it));
        for word in words.iter_mut().filter(|word| word.to_str().is_some_and(is_go_flag)) {
            *word = [OsString::from("-"), std::mem::take(word)].into_iter().collect();
        }
    }
    words
}

async fn run_until_signalled(cluster: kube::Config, options: Options) -> Result<(), Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::Runtime)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Runtime)?;
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => tracing::info!("stopping on SIGTERM"),
            _ = interrupt.recv() => tracing::info!("stopping on SIGINT"),
        }
    };
    Ok(sluice_operator::run_until(cluster, options, Box::pin(stop)).await?)
}
