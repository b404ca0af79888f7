//! The cluster as the pages show it, made anew from the watches whenever that has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use futures::executor::block_on;
use sluice_crds::config::Configuration;
use sluice_crds::{QueuePolicy, UsageRecordSpec};
use sluice_engine::{ExpectedStart, Name, ObjectKey, QuotaNodeView, TopologyView};
use sluice_views::workloads::{self, Row};
use sluice_views::{Cluster, Live, Snapshot};
use tokio::sync::{oneshot, watch};

use crate::Error;

const LEAST_PAUSE: Duration = Duration::from_millis(500);
/// Time alone moves expected ends and budgets.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A pause is this many times as long as the work before it, which bounds the share of a core that the work takes.
const PAUSE_AFTER_STATE: u32 = 20;
const PAUSE_AFTER_ESTIMATES: u32 = 30;

pub(crate) type Estimates = HashMap<ObjectKey, ExpectedStart>;

pub(crate) struct State {
    /// An explanation takes the engine for a trial.
    snapshot: Mutex<Snapshot>,
    /// By namespace and name.
    pub(crate) rows: Vec<Row>,
    pub(crate) namespaces: BTreeSet<Name>,
    pub(crate) trees: Vec<QuotaNodeView>,
    pub(crate) topologies: Vec<TopologyView>,
    pub(crate) policies: BTreeMap<Name, QueuePolicy>,
    pub(crate) usage: Option<Vec<Arc<UsageRecordSpec>>>,
    pub(crate) sees_every_workload: bool,
    pub(crate) is_interrupted: bool,
}

pub(crate) struct States {
    states: watch::Receiver<Arc<State>>,
    estimates: watch::Receiver<Arc<Estimates>>,
}

impl State {
    fn of(live: &mut Live) -> Self {
        let snapshot = live.snapshot();
        let rows = workloads::rows(&snapshot, |_| true);
        Self {
            namespaces: rows.iter().map(|it| it.namespace.clone()).collect(),
            rows,
            trees: snapshot.engine.quota_trees(),
            topologies: snapshot.engine.topologies(),
            policies: live.policies(),
            usage: live.usage(),
            sees_every_workload: snapshot.sees_every_workload,
            is_interrupted: live.is_interrupted(),
            snapshot: snapshot.into(),
        }
    }

    pub(crate) fn snapshot(&self) -> MutexGuard<'_, Snapshot> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn row(&self, key: &ObjectKey) -> Option<&Row> {
        self.rows.binary_search_by(|it| it.key().cmp(key)).ok().map(|index| &self.rows[index])
    }
}

impl States {
    pub(crate) async fn start(
        cluster: &Cluster,
        config: Option<Configuration>,
    ) -> Result<Self, Error> {
        let (cluster, (first, started)) = (cluster.clone(), oneshot::channel());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(Error::Stopped)?;
        thread::spawn(move || {
            runtime.block_on(async {
                match async { Live::start(&cluster.reconnected()?, config).await }.await {
                    Ok(mut live) => {
                        let (publish, states) = watch::channel(State::of(&mut live).into());
                        first.send(Ok(states)).ok();
                        follow(live, publish).await;
                    }
                    Err(error) => _ = first.send(Err(error)),
                }
            });
        });
        let states = started.await.map_err(|it| Error::Stopped(io::Error::other(it)))??;
        let ((publish, estimates), latest) = (watch::channel(Arc::default()), states.clone());
        thread::spawn(move || estimate(latest, publish));
        Ok(Self { states, estimates })
    }

    /// The estimates may be of an older state.
    pub(crate) fn latest(&self) -> (Arc<State>, Arc<Estimates>) {
        (self.states.borrow().clone(), self.estimates.borrow().clone())
    }
}

async fn follow(mut live: Live, publish: watch::Sender<Arc<State>>) {
    let mut pause = LEAST_PAUSE;
    while !publish.is_closed() {
        let has_failed = live.follow(pause, LONGEST_PAUSE).await.is_err();
        let start = Instant::now();
        let mut state = State::of(&mut live);
        state.is_interrupted |= has_failed;
        publish.send_replace(state.into());
        pause = LEAST_PAUSE.max(start.elapsed() * PAUSE_AFTER_STATE);
    }
}

fn estimate(mut states: watch::Receiver<Arc<State>>, publish: watch::Sender<Arc<Estimates>>) {
    loop {
        let (state, start) = (states.borrow_and_update().clone(), Instant::now());
        let keys = Vec::from_iter(state.rows.iter().filter(|it| it.waits()).map(Row::key));
        let snapshot = state.snapshot().clone();
        drop(state);
        publish.send_replace(snapshot.expected_starts(&keys).into());
        drop(snapshot);
        thread::sleep(start.elapsed() * PAUSE_AFTER_ESTIMATES);
        if block_on(states.changed()).is_err() {
            return;
        }
    }
}
