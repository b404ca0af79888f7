//! Stands in for the Service through which the API server calls the webhooks of several replicas.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::ports::{Port, retry_lost_ports};

/// The port on which a replica takes calls, if it does.
type Route = watch::Receiver<Option<u16>>;

/// One replica's entry in the balancer, which runs until the last endpoint is dropped.
pub(crate) struct Endpoint {
    balancer: Arc<Balancer>,
    route: watch::Sender<Option<u16>>,
}

struct Balancer {
    port: Port,
    _server: JoinSet<()>,
}

impl Endpoint {
    /// Starts a balancer with so many endpoints, all closed.
    pub(crate) async fn balanced(count: usize) -> Result<Vec<Self>> {
        let (listener, port) = retry_lost_ports(async || {
            let port = Port::claim()?;
            Ok((TcpListener::bind(port.to_string()).await?, port))
        })
        .await?;
        let (senders, routes): (Vec<_>, _) = (0..count).map(|_| watch::channel(None)).unzip();
        let mut server = JoinSet::new();
        server.spawn(serve(listener, routes));
        let balancer = Arc::new(Balancer { port, _server: server });
        Ok(senders.into_iter().map(|route| Self { balancer: balancer.clone(), route }).collect())
    }

    /// What the API server is told to call.
    pub(crate) fn address(&self) -> &Port {
        &self.balancer.port
    }

    pub(super) fn open(&self, port: &Port) {
        self.open_to(port.number());
    }

    pub(crate) fn open_to(&self, port: u16) {
        self.route.send_replace(Some(port));
    }

    /// Also cuts the open connections, to which the API server would keep sending its calls.
    pub(crate) fn close(&self) {
        self.route.send_replace(None);
    }
}

async fn serve(listener: TcpListener, mut routes: Vec<Route>) {
    let mut connections = JoinSet::new();
    loop {
        if let Ok((caller, _)) = listener.accept().await {
            routes.rotate_left(1);
            connections.spawn(forward(caller, routes.clone()));
        }
        while connections.try_join_next().is_some() {}
    }
}

/// Joins the caller to the first replica that answers.
async fn forward(mut caller: TcpStream, routes: Vec<Route>) {
    for mut route in routes {
        let Some(port) = *route.borrow_and_update() else {
            continue;
        };
        let Ok(mut replica) = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await else {
            continue;
        };
        let _ = (caller.set_nodelay(true), replica.set_nodelay(true));
        tokio::select! {
            _ = copy_bidirectional(&mut caller, &mut replica) => return,
            _ = route.changed() => return,
        }
    }
}
