use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::{Context, Result};

/// Below the range that kernels give to outgoing connections, so that none of those takes the port
/// of a server that is being restarted.
const CANDIDATES: Range<u16> = 20_000..32_000;
const ATTEMPTS: usize = 5;

/// A free TCP port on loopback.
pub struct Port {
    number: u16,
    /// Other sandboxes skip a TCP port whose number is bound for UDP, even while nothing listens on it.
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Result<Self> {
        Self::claim_among(CANDIDATES)
    }

    pub(crate) fn claim_among(candidates: Range<u16>) -> Result<Self> {
        candidates
            .into_iter()
            .find_map(|number| {
                let address = (Ipv4Addr::LOCALHOST, number);
                let _claim = UdpSocket::bind(address).ok()?;
                TcpListener::bind(address).ok()?;
                Some(Self { number, _claim })
            })
            .context("found no free port on 127.0.0.1")
    }

    pub fn number(&self) -> u16 {
        self.number
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", Ipv4Addr::LOCALHOST, self.number)
    }
}

/// Runs `start` again if another program took one of the ports that it had claimed.
pub(crate) async fn retry_lost_ports<T>(mut start: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match start().await {
            Err(error) if is_lost_port(&error) => {}
            outcome => return outcome,
        }
    }
    start().await
}

fn is_lost_port(error: &anyhow::Error) -> bool {
    format!("{error:#}").to_lowercase().contains("address already in use")
}
