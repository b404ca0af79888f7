//! The Events of the Workloads that one viewer looks at.
//!
//! To find them, the API server reads every Event of the namespace. So a page does not wait long for a
//! list, and a list that was slow is not repeated soon.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use sluice_engine::Name;
use sluice_views::workloads::Row;
use sluice_views::{Cluster, Error};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

const LONGEST_WAIT: Duration = Duration::from_millis(150);
/// A list is repeated no sooner than after this many times as long as it took.
const PAUSE_AFTER_LIST: u32 = 40;
/// No longer than a viewer's rights are remembered.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_LIST: Duration = Duration::from_secs(60);
const MEMORY: Duration = Duration::from_secs(120);

/// The error says why there are none.
pub(crate) type Listed = Arc<Result<Vec<Event>, String>>;

/// By the Workload's UID.
#[derive(Clone, Default)]
pub(crate) struct Events(Arc<Mutex<HashMap<Name, Lookup>>>);

struct Lookup {
    started: Instant,
    /// Closed once another list may follow.
    latest: watch::Receiver<Listed>,
}

impl Events {
    pub(crate) async fn of(&self, cluster: &Cluster, row: &Row, uid: &Name) -> Listed {
        let (mut latest, is_new) = {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|_, it| it.started.elapsed() < MEMORY);
            match all.get(uid).map(|it| it.latest.clone()) {
                Some(latest) if latest.has_changed().is_ok() => (latest, false),
                old => {
                    let none = || Arc::new(Err("they are still being read".to_owned()));
                    let (publish, latest) =
                        watch::channel(old.map_or_else(none, |it| it.borrow().clone()));
                    tokio::spawn(look_up(cluster.clone(), selectors(row, uid), publish));
                    all.insert(
                        uid.clone(),
                        Lookup { started: Instant::now(), latest: latest.clone() },
                    );
                    (latest, true)
                }
            }
        };
        if is_new {
            timeout(LONGEST_WAIT, latest.changed()).await.ok();
        }
        latest.borrow().clone()
    }
}

fn selectors(row: &Row, uid: &str) -> Vec<String> {
    // An owner reference may hold any text, and this goes into a selector.
    let is_plain =
        |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    let owner = row.owner.as_ref().filter(|it| is_plain(&it.name) && is_plain(&it.kind));
    let of_owner = owner.map(|it| {
        format!("involvedObject.kind={},involvedObject.name={},source=sluice", it.kind, it.name)
    });
    [format!("involvedObject.uid={uid}")].into_iter().chain(of_owner).collect()
}

async fn look_up(cluster: Cluster, selectors: Vec<String>, publish: watch::Sender<Listed>) {
    let start = Instant::now();
    let listed = match timeout(LONGEST_LIST, list(&cluster, selectors)).await {
        Ok(listed) => listed.map_err(|error| error.to_string()),
        Err(_) => Err("the cluster did not list them in time".to_owned()),
    };
    publish.send_replace(listed.into());
    sleep(LONGEST_PAUSE.min(start.elapsed() * PAUSE_AFTER_LIST)).await;
}

async fn list(cluster: &Cluster, selectors: Vec<String>) -> Result<Vec<Event>, Error> {
    let mut all = Vec::new();
    for fields in selectors {
        let params = ListParams::default().fields(&fields);
        all.extend(cluster.list::<Event>(Some(&cluster.namespace), params).await?);
    }
    Ok(all)
}
