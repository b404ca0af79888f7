//! `sluice dashboard`: the commands' answers as pages.
//!
//! ```text
//! watches ─► state (a thread of its own) ─► pages ◄─ viewer (who asks, and what they may see) ◄─ server
//! ```
//!
//! A page is made from the latest state, so it costs the API server nothing but what is asked with the viewer's own rights.

mod events;
mod pages;
mod server;
mod state;
mod viewer;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;

use axum::Router;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use sluice_crds::config::Configuration;
use sluice_views::Cluster;

use self::state::States;
use self::viewer::Viewers;

const DEFAULT_PORT: u16 = 8470;

pub struct Options {
    /// `None` is loopback.
    pub address: Option<SocketAddr>,
    pub audience: Audience,
    /// A folder with `tls.crt` and `tls.key`.
    pub certificates: Option<PathBuf>,
    /// Stands for the operator's settings.
    pub config: Option<Configuration>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// Whoever has the secret in the address, with the rights of the kubeconfig.
    Caller,
    /// Whoever has a bearer token, with its rights.
    Team,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] sluice_views::Error),
    #[error("failed to listen on {address}")]
    Listen { address: SocketAddr, source: io::Error },
    #[error("cannot use the tls.crt and tls.key in {folder:?}")]
    Certificates { folder: PathBuf, source: io::Error },
    #[error("the system gave no random numbers")]
    Randomness,
    #[error("the dashboard stopped")]
    Stopped(#[source] io::Error),
}

pub struct Dashboard {
    listener: TcpListener,
    tls: Option<RustlsConfig>,
    router: Router,
    url: String,
}

impl Dashboard {
    /// Returns once the cluster has been read.
    pub async fn start(cluster: &Cluster, options: Options) -> Result<Self, Error> {
        let address = options.address.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into());
        let bound = match TcpListener::bind(address) {
            Err(_) if options.address.is_none() => TcpListener::bind((address.ip(), 0)),
            bound => bound,
        };
        let bound =
            bound.and_then(|it| it.set_nonblocking(true).and(it.local_addr()).map(|at| (it, at)));
        let (listener, address) = bound.map_err(|source| Error::Listen { address, source })?;
        let mut tls = None;
        if let Some(folder) = options.certificates {
            let read =
                RustlsConfig::from_pem_file(folder.join("tls.crt"), folder.join("tls.key")).await;
            tls = Some(read.map_err(|source| Error::Certificates { folder, source })?);
        }
        let viewers = Viewers::new(cluster, options.audience)?;
        let states = States::start(cluster, options.config).await?;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let query = viewers.secret().map(|it| format!("?token={it}")).unwrap_or_default();
        let url = format!("{scheme}://{address}/{query}");
        Ok(Self { listener, tls, router: server::router(states, viewers), url })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn serve(self) -> Result<(), Error> {
        let server = axum_server::from_tcp(self.listener).map_err(Error::Stopped)?;
        let service = self.router.into_make_service();
        let ended = match self.tls {
            Some(tls) => {
                server
                    .acceptor(RustlsAcceptor::new(tls).acceptor(NoDelayAcceptor))
                    .serve(service)
                    .await
            }
            None => server.acceptor(NoDelayAcceptor).serve(service).await,
        };
        ended.map_err(Error::Stopped)
    }
}
