//! The I/O of the MultiKueue manager. It has a thread of its own, which starts with the first check that needs it,
//! and for each cluster its own connections, watches and writes. So no worker delays another, or local work.

mod credentials;
mod external;
mod sender;
mod watches;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use kube::Client;
use sluice_controllers::Config;
use sluice_controllers::model::object::{Kind, ObjectRef};
use sluice_controllers::multi_kueue::{Manager, News, Progress, Site};
use sluice_crds::{ClusterSource, keys};
use sluice_engine::{Event, Name};
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinHandle, JoinSet};
use tokio::time::Instant;

use self::sender::{Completion, Sender};
use self::watches::{Outlet, Update};
use crate::Error;
use crate::connection::ApiServer;
use crate::leadership::LeaseGuard;
use crate::main_loop::{MAX_SLEEP, instant_of, on_own_thread};
use crate::writer::Reply;

const CHANNEL_CAPACITY: usize = 256;

/// What is needed to start the manager.
#[derive(Clone)]
pub(crate) struct Launcher {
    pub(crate) server: ApiServer,
    /// Where the Secrets are.
    pub(crate) namespace: String,
    pub(crate) lease_guard: LeaseGuard,
}

/// What the manager leaves to the operator.
pub(crate) enum Notice {
    Event(ObjectRef, Event),
    Progress(Progress),
}

/// Dropping this ends the manager.
pub(crate) struct Running {
    notices: mpsc::Receiver<Notice>,
    thread: JoinHandle<Result<(), Error>>,
}

impl Launcher {
    pub(crate) fn start(&self, config: Arc<Config>) -> Running {
        let (launcher, (outbox, notices)) = (self.clone(), mpsc::channel(CHANNEL_CAPACITY));
        let thread = on_own_thread(async move || {
            let client = launcher.server.client()?;
            loop {
                let external = external::discover(&client, &config).await;
                let kinds = external.iter().map(|it| it.kind).collect();
                let fleet = Fleet::new(
                    launcher.clone(),
                    config.clone(),
                    client.clone(),
                    kinds,
                    outbox.clone(),
                );
                tokio::select! {
                    outcome = fleet.run() => return outcome,
                    () = external::changed(&client, &config, &external) => {}
                }
            }
        });
        Running { notices, thread }
    }
}

impl Running {
    /// `None` once the lease guard has expired. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Result<Option<Notice>, Error> {
        match self.notices.recv().await {
            Some(notice) => Ok(Some(notice)),
            None => (&mut self.thread).await?.map(|()| None),
        }
    }
}

struct Fleet {
    launcher: Launcher,
    config: Arc<Config>,
    client: Client,
    manager: Manager,
    /// For each worker: its credentials, the number of the task that follows it, and that task.
    links: HashMap<Name, (ClusterSource, u64, AbortHandle)>,
    last_link: u64,
    tasks: JoinSet<()>,
    updates: (mpsc::Sender<Update>, mpsc::Receiver<Update>),
    /// A site has one while it is connected.
    senders: HashMap<Site, Sender>,
    requests: JoinSet<Completion>,
    outbox: mpsc::Sender<Notice>,
}

impl Fleet {
    fn new(
        launcher: Launcher,
        config: Arc<Config>,
        client: Client,
        external: Vec<&'static Kind>,
        outbox: mpsc::Sender<Notice>,
    ) -> Self {
        let manager = Manager::new(config.clone(), external, Timestamp::now());
        let (mut tasks, updates) = (JoinSet::new(), mpsc::channel(CHANNEL_CAPACITY));
        let outlet = Outlet { site: Site::Manager, link: 0, updates: updates.0.clone() };
        let (own, kinds) = (client.clone(), manager.kinds(&Site::Manager));
        tasks.spawn(async move { match watches::follow(&own, &kinds, None, &outlet).await {} });
        let (links, senders, requests) = Default::default();
        Self {
            launcher,
            config,
            client,
            manager,
            links,
            last_link: 0,
            tasks,
            updates,
            senders,
            requests,
            outbox,
        }
    }

    async fn run(mut self) -> Result<(), Error> {
        let mut batch = Vec::new();
        loop {
            let deadline = self.deadline();
            tokio::select! {
                () = self.outbox.closed() => return Ok(()),
                1.. = self.updates.1.recv_many(&mut batch, CHANNEL_CAPACITY) => {
                    self.manager.set_time(Timestamp::now());
                    batch.drain(..).for_each(|update| self.apply(update));
                }
                Some(joined) = self.requests.join_next() => match joined {
                    Ok(completion) => self.complete(completion),
                    Err(error) if error.is_panic() => return Err(error.into()),
                    Err(_) => {}
                },
                Some(Err(error)) = self.tasks.join_next() => if error.is_panic() { return Err(error.into()) },
                () = tokio::time::sleep_until(deadline) => {}
            }
            if !self.launcher.lease_guard.is_valid() || self.outbox.is_closed() {
                return Ok(());
            }
            self.step();
        }
    }

    fn apply(&mut self, Update { site, link, news, client }: Update) {
        if matches!(&site, Site::Worker(name) if self.links.get(name).is_none_or(|it| it.1 != link))
        {
            return;
        }
        if matches!(news, News::Interrupted(_)) {
            self.senders.remove(&site);
        }
        self.senders.extend(client.map(|it| (site.clone(), Sender::new(it))));
        if self.manager.observe(&site, news)
            && let Some(sources) = self.manager.sources()
        {
            self.follow_sources(sources);
        }
    }

    fn follow_sources(&mut self, sources: BTreeMap<Name, ClusterSource>) {
        for (name, (_, _, task)) in
            self.links.extract_if(|name, it| sources.get(name) != Some(&it.0))
        {
            task.abort();
            let site = Site::Worker(name);
            self.senders.remove(&site);
            self.manager.observe(&site, News::Interrupted(None));
        }
        for (name, source) in sources {
            if self.links.contains_key(&name) {
                continue;
            }
            self.last_link += 1;
            let outlet = Outlet {
                site: Site::Worker(name.clone()),
                link: self.last_link,
                updates: self.updates.0.clone(),
            };
            let kinds = self.manager.kinds(&outlet.site);
            let selector =
                format!("{}={}", keys::MULTI_KUEUE_ORIGIN, self.config.multi_kueue.origin());
            let loader = credentials::Loader {
                client: self.client.clone(),
                namespace: self.launcher.namespace.clone(),
                source: source.clone(),
            };
            let task = self.tasks.spawn(watches::follow_worker(loader, kinds, selector, outlet));
            self.links.insert(name, (source, self.last_link, task));
        }
    }

    fn step(&mut self) {
        let now = Instant::now();
        self.manager.set_time(Timestamp::now());
        for subject in self.senders.values_mut().flat_map(|it| it.take_due(now)) {
            self.manager.enqueue(subject);
        }
        while let Some((subject, writes)) = self.manager.reconcile() {
            for outgoing in writes {
                if let Some(sender) = self.senders.get_mut(&outgoing.site)
                    && sender.admits(&subject, &outgoing, now)
                {
                    self.manager.record_sent(&subject, &outgoing);
                    sender.send(subject.clone(), outgoing, &mut self.requests);
                }
            }
        }
    }

    fn complete(&mut self, completion: Completion) {
        if let Some(sender) = self.senders.get_mut(&completion.outgoing.site) {
            sender.complete(&completion, Instant::now());
        }
        let Completion { subject, outgoing, reply, .. } = completion;
        self.manager.set_time(Timestamp::now());
        match reply {
            Reply::Done => {
                let events = outgoing
                    .write
                    .events
                    .into_iter()
                    .map(|it| Notice::Event(outgoing.write.subject.clone(), it));
                events
                    .chain(outgoing.progress.map(Notice::Progress))
                    .for_each(|it| _ = self.outbox.try_send(it));
            }
            Reply::Stale if outgoing.write.is_create() => {
                self.manager.record_refusal(
                    &subject,
                    &outgoing,
                    "another object has that name",
                    true,
                );
            }
            Reply::Refused(why) => self.manager.record_refusal(&subject, &outgoing, &why, true),
            Reply::Failed(why) => self.manager.record_refusal(&subject, &outgoing, &why, false),
            // A kind with no status subresource answers so, and one that prunes a field seems to undo it.
            Reply::Gone | Reply::Undone => {
                self.manager.record_refusal(&subject, &outgoing, "", true)
            }
            Reply::Stale | Reply::Read(_) | Reply::Throttled(_) | Reply::Unknown(_) => {}
        }
    }

    fn deadline(&self) -> Instant {
        let own = self.manager.deadline().map(instant_of);
        self.senders
            .values()
            .filter_map(Sender::deadline)
            .chain(own)
            .fold(Instant::now() + MAX_SLEEP, Instant::min)
    }
}
