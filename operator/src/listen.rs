//! Binding the operator's ports.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::TcpListener;

#[derive(Debug, thiserror::Error)]
#[error("failed to listen for {purpose} on {host}:{port}")]
pub struct Error {
    purpose: &'static str,
    host: String,
    port: u16,
    source: io::Error,
}

/// Listens on `host`, or on every interface if there is none.
pub(crate) async fn bind(
    purpose: &'static str,
    host: Option<&str>,
    port: u16,
) -> Result<TcpListener, Error> {
    let bound = match host {
        Some(host) => TcpListener::bind((host, port)).await,
        None => {
            // The first address takes both IP families; the second is for a machine without IPv6.
            let anywhere: [SocketAddr; 2] =
                [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
            TcpListener::bind(&anywhere[..]).await
        }
    };
    let host = host.unwrap_or_default().to_owned();
    let listener = bound.map_err(|source| Error { purpose, host, port, source })?;
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, "listening for {purpose}");
    }
    Ok(listener)
}
