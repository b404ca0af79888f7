//! The life of one process: it serves webhooks throughout, and stands by and leads in turn.

use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use kube::core::Selector;
use sluice_controllers::WorkKind;
use sluice_controllers::scope::WebhookNamespaces;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{Instrument, warn};

use crate::connection::{ApiServer, with_repaired_times};
use crate::health::{self, Status};
use crate::leadership::{Election, LeaseGuard};
use crate::metrics_server::{self, Scrapes};
use crate::operator::Channels;
use crate::operator_thread::OperatorThread;
use crate::webhooks::{self, Webhooks};
use crate::{Error, Options};

const SERVICE_ACCOUNT_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// How long a stop waits for the writes that have been sent, and then for the reviews under way.
const DRAIN: Duration = Duration::from_secs(5);

/// How long a replica that has not listed everything leaves the Lease to one that has. The wait is
/// bounded, since a list may need a conversion webhook that only a leader registers.
const WARM_UP: Duration = Duration::from_secs(10);

pub(crate) struct Replica {
    server: ApiServer,
    #[expect(dead_code, reason = "dropping the set ends the task that follows the credentials")]
    credentials: JoinSet<()>,
    config: Arc<Configuration>,
    managed: Selector,
    webhooks: Webhooks,
    scrapes: Scrapes,
    election: Option<Arc<Election>>,
    status: watch::Sender<Status>,
}

enum End {
    LostLease,
    Stopped,
}

impl Replica {
    pub(crate) async fn start(cluster: kube::Config, options: Options) -> Result<Self, Error> {
        let Options { config, webhook_url, reload } = options;
        let namespace = own_namespace(&config).await;
        config.check_own_namespace(&namespace)?;
        for warning in WorkKind::warnings(&config).chain(config.warnings()) {
            warn!("{warning}");
        }
        let managed = config.managed_namespaces(&namespace).try_into()?;
        let status = watch::Sender::new(Status::Down);
        let (server, mut credentials) = (ApiServer::new(cluster), JoinSet::new());
        health::start(&config.health, status.subscribe(), server.connection_health()).await?;
        credentials.spawn(server.follow_credentials(reload));

        let (client, config) = (with_repaired_times(server.client()?), Arc::new(config));
        let election =
            config.leader_election().map(|it| Election::new(client.clone(), it, &namespace).into());
        let settings = webhooks::Settings { namespace, url: webhook_url, config: config.clone() };
        let mut webhooks = webhooks::start(client.clone(), settings)
            .instrument(tracing::error_span!("start", server = server.url()))
            .await?;
        let scrapes = metrics_server::start(client, &config, &mut webhooks).await?;
        Ok(Self { server, credentials, config, managed, webhooks, scrapes, election, status })
    }

    pub(crate) async fn run(mut self, stop: &mut LocalBoxFuture<'_, ()>) -> Result<(), Error> {
        while let End::LostLease = self.term(stop).await? {
            warn!("lost the Lease, and stopped writing");
        }
        if let Some(election) = &self.election {
            election.release().await;
        }
        self.webhooks.drain(DRAIN).await;
        Ok(())
    }

    /// Each term starts with an empty cache, since a leader's cache holds decisions that its successor may undo.
    async fn term(&mut self, stop: &mut LocalBoxFuture<'_, ()>) -> Result<End, Error> {
        self.status.send_replace(Status::Serving);
        let mut leading = JoinSet::new();
        let lease_guard = self.election.clone().map_or(LeaseGuard::Unlimited, |election| {
            let (grant, until) = watch::channel(None);
            let mut status = self.status.subscribe();
            leading.spawn(async move {
                timeout(WARM_UP, status.wait_for(|it| *it == Status::Ready)).await.ok();
                election.lead(grant).await;
            });
            LeaseGuard::Leased(until)
        });

        let (webhook_namespaces, mut wanted) = watch::channel(WebhookNamespaces::default());
        let (registration, registered) = watch::channel(None);
        let channels = Channels {
            webhook_namespaces,
            registered,
            status: self.status.clone(),
            scrapes: self.scrapes.connect(),
            lease_guard: lease_guard.clone(),
        };
        let (server, config) = (self.server.clone(), self.config.clone());
        let mut operator = OperatorThread::spawn(server, config, self.managed.clone(), channels);
        let keep_conversion = self.webhooks.registrar(lease_guard.clone()).keep_conversion();
        let registrar = self.webhooks.registrar(lease_guard);
        // Only a leader publishes the webhooks' namespaces, and only after the lists: an earlier
        // registration would drop the default queues for a moment.
        let keep_registered = async {
            if wanted.changed().await.is_err() {
                return std::future::pending().await;
            }
            registrar.run(wanted, registration).await
        };
        tokio::select! {
            never = keep_registered => match never {},
            never = keep_conversion => match never {},
            error = self.webhooks.failure() => return Err(error.into()),
            Some(lost) = leading.join_next() => {
                operator.stop(Duration::ZERO).await?;
                return Ok(lost.map(|()| End::LostLease)?);
            }
            lost = operator.ended() => return lost.map(|()| End::LostLease),
            () = stop => {}
        }
        self.status.send_replace(Status::Down);
        operator.stop(DRAIN).await?;
        leading.shutdown().await;
        Ok(End::Stopped)
    }
}

async fn own_namespace(config: &Configuration) -> String {
    if let Some(namespace) = &config.namespace {
        return namespace.clone();
    }
    let of_pod = tokio::fs::read_to_string(SERVICE_ACCOUNT_NAMESPACE).await;
    of_pod.as_deref().unwrap_or(DEFAULT_NAMESPACE).trim().to_owned()
}
