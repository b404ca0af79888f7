//! `sluice dashboard`.

use std::net::SocketAddr;
use std::path::PathBuf;

use sluice_dashboard::{Audience, Dashboard, Options};

use crate::cluster::{Cluster, Error};
use crate::{configuration, terminal};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  sluice dashboard\n  sluice dashboard --team --listen 0.0.0.0:8080 --behind-proxy"
)]
pub(crate) struct Args {
    /// The address to listen on. Any but loopback needs --team [default: 127.0.0.1:8470, or a free port]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<SocketAddr>,
    /// Serve a team: each person signs in with a bearer token, and has their own rights
    #[arg(long)]
    team: bool,
    /// Serve HTTPS, with the tls.crt and tls.key in this folder
    #[arg(long, value_name = "FOLDER")]
    tls_dir: Option<PathBuf>,
    /// Allow plain HTTP beyond loopback, since a proxy in front serves HTTPS
    #[arg(long, requires = "team")]
    behind_proxy: bool,
    /// The operator's Configuration file [default: the settings that the operator runs with]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    if args.listen.is_some_and(|it| !it.ip().is_loopback()) {
        if !args.team {
            return Err(Error::Request(
                "only --team may listen beyond loopback, or others would act with your rights"
                    .into(),
            ));
        } else if args.tls_dir.is_none() && !args.behind_proxy {
            return Err(Error::Request(
                "tokens would cross the network unencrypted; give --tls-dir or --behind-proxy"
                    .into(),
            ));
        }
    }
    let options = Options {
        address: args.listen,
        audience: if args.team { Audience::Team } else { Audience::Caller },
        certificates: args.tls_dir,
        config: configuration::read(args.config.as_deref())?,
    };
    let dashboard = Dashboard::start(cluster, options).await?;
    terminal::print(&format!("{}\n", dashboard.url()))?;
    terminal::note("The dashboard is at that address until you press Ctrl-C");
    Ok(dashboard.serve().await?)
}
