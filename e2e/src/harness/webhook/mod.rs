//! Admission webhooks of a test's own, which stand in for a service mesh or a policy engine.

mod registration;
mod server;

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::Cluster;
use crate::eventually;
pub use registration::Hook;
use registration::Registration;
use server::{Behaviour, Server};

/// What the API server asks a webhook.
#[derive(Clone, Debug)]
pub struct Review {
    /// `CREATE`, `UPDATE` or `DELETE`.
    pub operation: String,
    /// The plural, with any subresource: `jobs`, `workloads/status`.
    pub resource: String,
    pub namespace: String,
    /// Empty if the name is yet to be generated.
    pub name: String,
    pub user: String,
    /// Null in a delete.
    pub object: Value,
    /// Null in a create.
    pub old_object: Value,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Allow,
    /// The request goes on with this object in place of its own. Only for a mutating webhook.
    Mutate(Value),
    /// The client gets this HTTP status and message, and any `Retry-After`, in whole seconds.
    Refuse {
        code: u16,
        message: String,
        retry_after: Option<Duration>,
    },
    /// There is no answer until the API server gives up, or [`Webhook::answer`] gives another.
    Hang,
    /// The connection breaks.
    Down,
}

impl Answer {
    pub fn refuse(code: u16, message: &str) -> Self {
        Self::Refuse { code, message: message.to_owned(), retry_after: None }
    }

    /// A refusal with the status 429.
    pub fn retry_after(delay: Duration) -> Self {
        Self::Refuse { code: 429, message: "try again later".to_owned(), retry_after: Some(delay) }
    }
}

impl Review {
    /// The answer that makes this change to the object.
    pub fn mutate(&self, change: impl FnOnce(&mut Value)) -> Answer {
        let mut object = self.object.clone();
        change(&mut object);
        Answer::Mutate(object)
    }

    /// The answer that gives a pod the container `sidecar`, with requests such as
    /// `{"cpu": "100m"}`, unless it has it.
    pub fn add_sidecar(&self, requests: &Value) -> Answer {
        let sidecar =
            json!({"name": "sidecar", "image": "proxy", "resources": {"requests": requests}});
        self.mutate(|pod| {
            if let Some(containers) = pod["spec"]["containers"].as_array_mut()
                && !containers.iter().any(|it| it["name"] == sidecar["name"])
            {
                containers.push(sidecar);
            }
        })
    }
}

/// A webhook that the API server calls. Once this is dropped it allows everything, and a moment
/// later its configuration is deleted.
#[must_use]
pub struct Webhook {
    behaviour: Arc<Behaviour>,
    _lasts: oneshot::Sender<()>,
}

impl Cluster {
    /// Starts and registers a webhook, and waits until the API server calls it.
    pub async fn webhook(
        &self,
        hook: Hook,
        answer: impl Fn(&Review) -> Answer + Send + Sync + 'static,
    ) -> Result<Webhook> {
        let behaviour = Arc::new(Behaviour::new(answer));
        let server = Server::start(behaviour.clone()).await?;
        let registration = Registration::create(self, &hook, &server).await?;
        let (lasts, dropped) = oneshot::channel();
        self.webhooks.lock().unwrap_or_else(PoisonError::into_inner).spawn(async move {
            dropped.await.ok();
            // The webhook fails closed, so its server must outlast its configuration.
            let removed = registration.delete().await;
            drop(server);
            removed
        });
        Ok(Webhook { behaviour, _lasts: lasts })
    }

    /// Gives each new pod of the test's namespace a sidecar that requests so much CPU. It is called
    /// after Sluice's `kueue-mutating-webhook-configuration`.
    pub async fn sidecar_injector(&self, cpu: &str) -> Result<Webhook> {
        let requests = json!({"cpu": cpu});
        let hook = Hook::mutating("sidecar-injector", &["pods"]);
        self.webhook(hook, move |review| review.add_sidecar(&requests)).await
    }

    /// Waits until the API server has stopped calling the webhooks, which must have been dropped.
    pub(super) async fn wait_until_webhooks_are_gone(&self) -> Result<()> {
        let mut removals =
            std::mem::take(&mut *self.webhooks.lock().unwrap_or_else(PoisonError::into_inner));
        while let Some(removed) = removals.join_next().await {
            removed.context("failed to remove a webhook")??;
        }
        Ok(())
    }
}

impl Webhook {
    /// Answers this way from now on, also the calls that hang.
    pub fn answer(&self, answer: impl Fn(&Review) -> Answer + Send + Sync + 'static) {
        self.behaviour.switch(answer);
    }

    /// How often the webhook has been called, whatever it answered.
    pub fn calls(&self) -> usize {
        self.behaviour.calls()
    }

    pub async fn wait_for_calls(&self, count: usize) -> Result<()> {
        eventually(&format!("the webhook to be called {count} times"), async || {
            ensure!(self.calls() >= count, "it has been called {} times", self.calls());
            Ok(())
        })
        .await
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.answer(|_| Answer::Allow);
    }
}
