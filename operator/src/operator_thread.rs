//! Gives the operator a thread and connections of its own.
//!
//! However long a step takes, the Lease and the webhooks go on. And between a watch event and the
//! write that it leads to, no other thread has to be woken.

use std::sync::Arc;
use std::time::Duration;

use kube::core::Selector;
use sluice_controllers::Config;
use sluice_controllers::cache::Cache;
use sluice_engine::UnrecordedUsage;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::Error;
use crate::connection::ApiServer;
use crate::main_loop::on_own_thread;
use crate::operator::{Channels, Operator};
use crate::watches::Watches;
use crate::writer::Writer;

/// Dropping this handle ends the operator, with no wait for replies.
pub(crate) struct OperatorThread {
    /// Carries how long to wait for the writes that have been sent.
    stop: oneshot::Sender<Duration>,
    thread: JoinHandle<Result<UnrecordedUsage, Error>>,
}

impl OperatorThread {
    pub(crate) fn spawn(
        server: ApiServer,
        config: Arc<Config>,
        managed: Selector,
        channels: Channels,
        usage: UnrecordedUsage,
    ) -> Self {
        let (stop, stopped) = oneshot::channel();
        let thread = on_own_thread(async move || {
            let mut cache = Cache::new(config, managed);
            cache.abridge();
            cache.inherit_usage(usage);
            operate(server, cache, channels, stopped).await
        });
        Self { stop, thread }
    }

    /// Waits until the operator's lease guard has expired, or the operator has failed. Safe to cancel.
    pub(crate) async fn ended(&mut self) -> Result<UnrecordedUsage, Error> {
        (&mut self.thread).await?
    }

    /// Nothing is sent after this has returned.
    pub(crate) async fn stop(self, grace: Duration) -> Result<UnrecordedUsage, Error> {
        self.stop.send(grace).ok();
        self.thread.await?
    }
}

async fn operate(
    server: ApiServer,
    cache: Cache,
    channels: Channels,
    stopped: oneshot::Receiver<Duration>,
) -> Result<UnrecordedUsage, Error> {
    let client = server.client()?;
    let (watches, mut tasks) = Watches::spawn(&cache, &client, &server);
    let writer = Writer::new(client, &cache.config().client_connection);
    let mut operator = Operator::new(cache, watches, writer, channels);
    let grace = tokio::select! {
        biased;
        grace = stopped => grace.unwrap_or_default(),
        Some(Err(error)) = tasks.join_next() => return Err(error.into()),
        ended = operator.run() => ended.map(|()| Duration::ZERO)?,
    };
    // Even a zero timeout would let out the requests that are spawned and not yet sent.
    if !grace.is_zero() {
        timeout(grace, operator.drain()).await.ok();
    }
    Ok(operator.into_unrecorded_usage())
}
