//! All of Sluice's I/O: the watches, the writer, the Lease and the servers, and the loop that joins them.
//!
//! ```text
//! watches ─► cache ─► engine ─► reconcilers ─► writer ─► API server ─► webhooks
//! ```
//!
//! One task, the operator, owns everything from the cache to the writer, so nothing is locked and every
//! plan is made from one consistent state. The webhooks share no state with that task.

mod api;
mod connection;
mod health;
mod job_kinds;
mod leadership;
mod listen;
mod main_loop;
mod metrics_server;
mod multi_kueue;
mod observer;
mod operator;
mod operator_thread;
mod questions;
mod replica;
mod reviews;
mod turns;
mod visibility;
mod watch;
mod watches;
mod webhooks;
mod write_failures;
mod writer;

use futures::future::LocalBoxFuture;
use sluice_crds::config::{self, Configuration, Published};

pub use self::connection::Reload;
pub use self::observer::{Observed, Observer};
use self::replica::Replica;
pub use self::reviews::bearer_token;
pub use self::webhooks::{WebhookUrl, crypto_provider};

/// How the operator is to run.
pub struct Options {
    pub config: Configuration,
    pub published: Published,
    /// The address that the API server calls in place of the webhooks' Service.
    pub webhook_url: Option<WebhookUrl>,
    /// Where credentials that replace the first ones are found.
    pub reload: Reload,
}

/// Why the operator could not start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("invalid configuration")]
    Config(#[from] config::Error),
    #[error("failed to build a client for the cluster")]
    Client(#[source] Box<kube::Error>),
    #[error(transparent)]
    Listen(#[from] listen::Error),
    #[error(transparent)]
    Webhooks(#[from] webhooks::Error),
    #[error("invalid managedJobsNamespaceSelector")]
    Selector(#[from] kube::core::ParseExpressionError),
    #[error("a task of the operator failed")]
    Task(#[from] tokio::task::JoinError),
}

/// Runs the operator until it fails or `stop` resolves. It then finishes what it has begun, and hands
/// the Lease over.
///
/// The futures are boxed so that the operator is compiled in this crate, and not in its caller's.
pub fn run_until(
    cluster: kube::Config,
    options: Options,
    mut stop: LocalBoxFuture<'_, ()>,
) -> LocalBoxFuture<'_, Result<(), Error>> {
    Box::pin(async move {
        tokio::select! {
            replica = Replica::start(cluster, options) => replica?.run(&mut stop).await,
            () = &mut stop => Ok(()),
        }
    })
}

/// An error as a field of a log line, which then shows its causes too.
fn with_causes<E: std::error::Error + 'static>(error: &E) -> &(dyn std::error::Error + 'static) {
    error
}
