//! Winning, renewing and giving up the Lease. These requests bypass the writer, so no backlog delays them.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client};
use ring::rand::{SystemRandom, generate};
use sluice_crds::config::LeaderElection;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::{info, warn};

use super::lease::{self, ObservedLease};
use crate::api::{self, Failure};
use crate::watch::changes;
use crate::with_causes;

/// A stop is not held up for longer, since the Lease ends by itself.
const RELEASE_DEADLINE: Duration = Duration::from_secs(3);

pub(crate) struct Election {
    leases: Api<Lease>,
    settings: LeaderElection,
    identity: String,
}

/// What came of one try.
enum Attempt {
    /// Holds when the write was sent. Other replicas count the Lease's duration from a later time.
    Won(Instant),
    /// Holds when the Lease may be free.
    Taken(Instant),
}

impl Election {
    pub(crate) fn new(client: Client, settings: LeaderElection, own_namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "sluice".to_owned());
        let random = generate(&SystemRandom::new()).map(|it| u64::from_le_bytes(it.expose()));
        let identity = format!("{host}_{:016x}", random.unwrap_or(std::process::id().into()));
        let namespace = settings.namespace.as_deref().unwrap_or(own_namespace);
        Self { leases: Api::namespaced(client, namespace), settings, identity }
    }

    /// Wins the Lease and keeps it. Returns once it is lost.
    pub(crate) async fn lead(self: Arc<Self>, lease_guard: watch::Sender<Option<Instant>>) {
        let LeaderElection { renew_deadline, retry_period, .. } = self.settings;
        let mut until = self.campaign().await + renew_deadline;
        info!("leading as {}", self.identity);
        let (mut observed, mut pause) = (None, retry_period);
        lease_guard.send_replace(Some(until));
        loop {
            let renewal = async {
                sleep(pause).await;
                // One request that hangs must leave time for another.
                self.attempt(&mut observed, renew_deadline / 2).await
            };
            match timeout_at(until, renewal).await {
                Ok(Ok(Attempt::Won(sent))) => {
                    (until, pause) = (sent + renew_deadline, retry_period);
                    lease_guard.send_replace(Some(until));
                }
                Ok(Err(error)) => {
                    warn!(error = with_causes(&error), "failed to renew the Lease");
                    pause = retry_period / 4;
                }
                Ok(Ok(Attempt::Taken(_))) | Err(_) => break,
            }
        }
        lease_guard.send_replace(None);
    }

    /// To be called once nothing more is written, so that a standby need not wait.
    pub(crate) async fn release(&self) {
        let name = &self.settings.name;
        let release = async {
            loop {
                let stored = self.leases.get_opt(name).await?;
                let is_ours =
                    |it: &Lease| it.spec.as_ref().and_then(lease::holder) == Some(&self.identity);
                let Some(mut stored) = stored.filter(is_ours) else { return Ok(()) };
                stored.spec = stored.spec.map(lease::released);
                match self.leases.replace(name, &api::own_write(), &stored).await {
                    // A renewal that was on its way has been stored since.
                    Err(kube::Error::Api(status)) if status.code == 409 => {}
                    outcome => return outcome.map(drop),
                }
            }
        };
        if let Err(error) = api::within(RELEASE_DEADLINE, release).await {
            warn!(error = with_causes(&error), "failed to release the Lease");
        }
    }

    async fn campaign(&self) -> Instant {
        let LeaderElection { name, renew_deadline, retry_period, .. } = &self.settings;
        let (mut changes, mut observed, mut has_said) =
            (pin!(changes(self.leases.clone(), name)), None, false);
        loop {
            // The watch makes a handover prompt. Polling still works if the watch fails.
            let mut next = Instant::now() + *retry_period;
            match self.attempt(&mut observed, *renew_deadline / 2).await {
                Ok(Attempt::Won(sent)) => return sent,
                Ok(Attempt::Taken(free)) => next = next.min(free),
                Err(Failure::Refused { code: 409, .. }) => {}
                Err(error) => {
                    warn!(error = with_causes(&error), "failed to take the Lease {name}; retrying")
                }
            }
            if !std::mem::replace(&mut has_said, true) {
                info!("standing by as {}", self.identity);
            }
            tokio::select! {
                Some(()) = changes.next() => {}
                () = sleep_until(next) => {}
            }
        }
    }

    async fn attempt(
        &self,
        observed: &mut Option<ObservedLease>,
        deadline: Duration,
    ) -> Result<Attempt, Failure> {
        let (name, params) = (&self.settings.name, api::own_write());
        api::within(deadline, async {
            let stored = self.leases.get_opt(name).await?;
            if let Some(stored) = &stored {
                let spec = stored.spec.clone().unwrap_or_default();
                *observed = Some(ObservedLease::new(&spec, observed.take(), Instant::now()));
            }
            // Deleting a Lease does not stop its holder, so the Lease as last observed still counts.
            let free = observed.as_ref().map(|it| it.free_at(&self.identity));
            if let Some(free) = free.filter(|&free| free > Instant::now()) {
                return Ok(Attempt::Taken(free));
            }
            let (exists, mut lease, sent) =
                (stored.is_some(), stored.unwrap_or_default(), Instant::now());
            let old = lease.spec.unwrap_or_default();
            let duration = self.settings.lease_duration;
            lease.spec = Some(lease::claimed(old, &self.identity, duration, Timestamp::now()));
            lease.metadata.name = Some(name.clone());
            match exists {
                true => self.leases.replace(name, &params, &lease).await?,
                false => self.leases.create(&params, &lease).await?,
            };
            Ok(Attempt::Won(sent))
        })
        .await
    }
}
