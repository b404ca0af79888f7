//! The life of one process: it serves webhooks throughout, and stands by and leads in turn.

use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use kube::Client;
use kube::core::Selector;
use sluice_controllers::Config;
use sluice_controllers::scope::WebhookNamespaces;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};
use sluice_engine::UnrecordedUsage;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{Instrument, info, warn};

use crate::connection::{ApiServer, with_repaired_times};
use crate::health::{self, Status};
use crate::job_kinds::{self, CurrentConfig, Versions};
use crate::leadership::{Election, LeaseGuard};
use crate::metrics_server::{self, Scrapes};
use crate::multi_kueue::Launcher;
use crate::operator::Channels;
use crate::operator_thread::OperatorThread;
use crate::questions::Questions;
use crate::webhooks::{self, Webhooks};
use crate::{Error, Options, visibility};

const SERVICE_ACCOUNT_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
/// How long a stop waits for the writes that have been sent, and then for the reviews under way.
const DRAIN: Duration = Duration::from_secs(5);

/// How long a replica that has not listed everything leaves the Lease to one that has. The wait is
/// bounded, since a list may need a conversion webhook that only a leader registers.
const WARM_UP: Duration = Duration::from_secs(10);

/// Half of what all annotations of an object may hold.
const MAX_PUBLISHED_BYTES: usize = 128 << 10;

pub(crate) struct Replica {
    server: ApiServer,
    client: Client,
    #[expect(
        dead_code,
        reason = "dropping the set ends the tasks that follow the credentials and the JobKinds"
    )]
    tasks: JoinSet<()>,
    config: CurrentConfig,
    job_kinds: watch::Receiver<Versions>,
    managed: Selector,
    namespace: String,
    webhooks: Webhooks,
    scrapes: Scrapes,
    questions: Questions,
    election: Option<Arc<Election>>,
    status: watch::Sender<Status>,
    /// Passes from each cache to the next.
    usage: UnrecordedUsage,
}

enum End {
    LostLease,
    Stopped,
}

impl Replica {
    pub(crate) async fn start(cluster: kube::Config, options: Options) -> Result<Self, Error> {
        let Options { config, published, webhook_url, reload } = options;
        let namespace = own_namespace(&config).await;
        config.check_own_namespace(&namespace)?;
        for warning in config.warnings() {
            warn!("{warning}");
        }
        let managed = config.managed_namespaces(&namespace).try_into()?;
        let status = watch::Sender::new(Status::Down);
        let (server, mut tasks) = (ApiServer::new(cluster), JoinSet::new());
        health::start(&config.health, status.subscribe(), server.connection_health()).await?;
        tasks.spawn(server.follow_credentials(reload));

        let (client, config) = (with_repaired_times(server.client()?), Arc::new(config));
        let election =
            config.leader_election().map(|it| Election::new(client.clone(), it, &namespace).into());
        let published =
            serde_json::to_string(&published).ok().filter(|it| it.len() <= MAX_PUBLISHED_BYTES);
        let settings = webhooks::Settings {
            namespace: namespace.clone(),
            url: webhook_url,
            config: config.clone(),
            published,
        };
        let questions = Questions::new();
        let ((configs, current), (versions, job_kinds)) =
            (watch::channel(None), watch::channel(Versions::new()));
        let follow =
            job_kinds::follow(client.clone(), Config::from((*config).clone()), configs, versions);
        tasks.spawn(async move { match follow.await {} });
        let mut webhooks =
            webhooks::start(client.clone(), settings, current.clone(), questions.clone())
                .instrument(tracing::error_span!("start", server = server.url()))
                .await?;
        let scrapes = metrics_server::start(client.clone(), &config, &mut webhooks).await?;
        if config.extensions.visibility {
            visibility::start(
                client.clone(),
                &config,
                questions.clone(),
                &mut webhooks,
                &mut tasks,
            )
            .await?;
        }
        Ok(Self {
            server,
            client,
            tasks,
            config: current,
            job_kinds,
            managed,
            namespace,
            webhooks,
            scrapes,
            questions,
            election,
            status,
            usage: UnrecordedUsage::default(),
        })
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

        loop {
            let config = tokio::select! {
                Ok(config) = self.config.wait_for(Option::is_some) => config.clone().unwrap_or_default(),
                () = &mut *stop => return Ok(End::Stopped),
            };
            if let Some(end) = self.operate(config, &lease_guard, &mut leading, stop).await? {
                return Ok(end);
            }
            info!("the kinds that are queued have changed; listing everything again");
        }
    }

    /// Returns `None` when a JobKind has changed what is to be watched. The Lease is kept meanwhile.
    async fn operate(
        &mut self,
        config: Arc<Config>,
        lease_guard: &LeaseGuard,
        leading: &mut JoinSet<()>,
        stop: &mut LocalBoxFuture<'_, ()>,
    ) -> Result<Option<End>, Error> {
        let (found, findings) = watch::channel(Default::default());
        let (webhook_namespaces, mut wanted) = watch::channel(WebhookNamespaces::default());
        let (registration, registered) = watch::channel(None);
        let channels = Channels {
            webhook_namespaces,
            registered,
            findings,
            status: self.status.clone(),
            scrapes: self.scrapes.connect(),
            questions: self.questions.connect(),
            lacks_multi_kueue: self.questions.lacks_multi_kueue.clone(),
            lease_guard: lease_guard.clone(),
            multi_kueue: Launcher {
                server: self.server.clone(),
                namespace: self.namespace.clone(),
                lease_guard: lease_guard.clone(),
            },
        };
        let mut operator = OperatorThread::spawn(
            self.server.clone(),
            config.clone(),
            self.managed.clone(),
            channels,
            std::mem::take(&mut self.usage),
        );
        let registrar = || self.webhooks.registrar(config.clone(), lease_guard.clone());
        let (keep_conversion, registrar) = (registrar().keep_conversion(), registrar());
        let probe = job_kinds::probe(self.client.clone(), self.job_kinds.clone(), found);
        // Only a leader publishes the webhooks' namespaces, and only after the lists: an earlier
        // registration would drop the default queues for a moment.
        let keep_registered = async {
            if wanted.changed().await.is_err() {
                return std::future::pending().await;
            }
            tokio::join!(registrar.run(wanted, registration), probe).0
        };
        tokio::select! {
            never = keep_registered => match never {},
            never = keep_conversion => match never {},
            error = self.webhooks.failure() => return Err(error.into()),
            Some(lost) = leading.join_next() => {
                self.usage = operator.stop(Duration::ZERO).await?;
                return Ok(lost.map(|()| Some(End::LostLease))?);
            }
            usage = operator.ended() => {
                self.usage = usage?;
                return Ok(Some(End::LostLease));
            }
            Ok(()) = self.config.changed() => {
                self.usage = operator.stop(DRAIN).await?;
                return Ok(None);
            }
            () = stop => {}
        }
        self.status.send_replace(Status::Down);
        operator.stop(DRAIN).await?;
        leading.shutdown().await;
        Ok(Some(End::Stopped))
    }
}

async fn own_namespace(config: &Configuration) -> String {
    if let Some(namespace) = &config.namespace {
        return namespace.clone();
    }
    let of_pod = tokio::fs::read_to_string(SERVICE_ACCOUNT_NAMESPACE).await;
    of_pod.as_deref().unwrap_or(DEFAULT_NAMESPACE).trim().to_owned()
}
