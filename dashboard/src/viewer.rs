//! Who asks for a page, and what Kubernetes lets them see.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream, try_join};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::core::v1::Node;
use ring::digest::{SHA256, digest};
use ring::rand::{SystemRandom, generate};
use serde_json::json;
use sluice_controllers::model::object::Kind;
use sluice_crds::{ClusterQueue, Cohort, QueuePolicy, ResourceFlavor, UsageRecord, Workload};
use sluice_engine::Name;
use sluice_views::{Cluster, Error};

use crate::Audience;
use crate::events::Events;
use crate::state::State;

/// A right that is taken away holds for at most so long.
const MEMORY: Duration = Duration::from_secs(30);
const MAX_REMEMBERED: usize = 1000;
const CONCURRENT_REVIEWS: usize = 16;

pub(crate) struct Viewer {
    pub(crate) name: String,
    /// Has the viewer's own credentials.
    pub(crate) cluster: Cluster,
    /// Where they may list Workloads. `None` is everywhere.
    namespaces: Option<BTreeSet<Name>>,
    pub(crate) sees_queues: bool,
    pub(crate) sees_policies: bool,
    pub(crate) sees_nodes: bool,
    pub(crate) sees_usage: bool,
    pub(crate) events: Events,
}

pub(crate) struct Viewers {
    cluster: Cluster,
    /// Set unless each viewer has a token of the cluster.
    secret: Option<String>,
    /// By the hash of the token.
    known: Mutex<HashMap<Vec<u8>, Known>>,
}

#[derive(Clone)]
struct Known {
    since: Instant,
    viewer: Arc<Viewer>,
    /// The namespaces that were asked about.
    asked: Arc<BTreeSet<Name>>,
}

impl Viewer {
    pub(crate) fn sees(&self, namespace: &str) -> bool {
        self.namespaces.as_ref().is_none_or(|it| it.contains(namespace))
    }

    pub(crate) fn sees_everywhere(&self) -> bool {
        self.namespaces.is_none()
    }

    async fn new(cluster: Cluster, candidates: &BTreeSet<Name>) -> Result<Self, Error> {
        let identity = cluster.review(Kind::of::<SelfSubjectReview>(), None).await?;
        let may_list = |kind| may_list(&cluster, kind, "".into());
        let (workloads, queues, cohorts, flavors, sees_policies, nodes, sees_usage) = try_join!(
            may_list(Kind::of::<Workload>()),
            may_list(Kind::of::<ClusterQueue>()),
            may_list(Kind::of::<Cohort>()),
            may_list(Kind::of::<ResourceFlavor>()),
            may_list(Kind::of::<QueuePolicy>()),
            may_list(Kind::of::<Node>()),
            may_list(Kind::of::<UsageRecord>()),
        )?;
        Ok(Self {
            name: identity["userInfo"]["username"].as_str().unwrap_or_default().into(),
            namespaces: if workloads {
                None
            } else {
                Some(allowed_among(&cluster, candidates).await?)
            },
            sees_queues: queues && cohorts && flavors,
            sees_policies,
            sees_nodes: nodes && flavors,
            sees_usage,
            events: Events::default(),
            cluster,
        })
    }
}

async fn may_list(cluster: &Cluster, kind: &Kind, namespace: Name) -> Result<bool, Error> {
    let request = json!({"verb": "list", "group": kind.group, "resource": kind.plural, "namespace": namespace});
    let spec = json!({"resourceAttributes": request});
    Ok(cluster.review(Kind::of::<SelfSubjectAccessReview>(), Some(spec)).await?["allowed"] == true)
}

async fn allowed_among(
    cluster: &Cluster,
    namespaces: &BTreeSet<Name>,
) -> Result<BTreeSet<Name>, Error> {
    let ask = |name: Name| async move {
        Ok::<_, Error>(
            may_list(cluster, Kind::of::<Workload>(), name.clone()).await?.then_some(name),
        )
    };
    let answers = stream::iter(namespaces.clone()).map(ask).buffer_unordered(CONCURRENT_REVIEWS);
    Ok(answers.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
}

impl Viewers {
    pub(crate) fn new(cluster: &Cluster, audience: Audience) -> Result<Self, crate::Error> {
        let random = generate(&SystemRandom::new()).map_err(|_| crate::Error::Randomness)?;
        let secret = format!("{:032x}", u128::from_le_bytes(random.expose()));
        let secret = (audience == Audience::Caller).then_some(secret);
        Ok(Self { cluster: cluster.clone(), secret, known: Mutex::default() })
    }

    pub(crate) fn secret(&self) -> Option<&str> {
        self.secret.as_deref()
    }

    /// `None` if the token is neither the secret nor one that the cluster accepts.
    pub(crate) async fn identify(
        &self,
        token: &str,
        state: &State,
    ) -> Result<Option<Arc<Viewer>>, Error> {
        // Hashes are compared, so that the time of a comparison says nothing about the token.
        let hash = |text: &str| digest(&SHA256, text.as_bytes()).as_ref().to_vec();
        let key = hash(token);
        if self.secret().is_some_and(|it| hash(it) != key) {
            return Ok(None);
        }
        let known = self.known.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        let is_current = |it: &&Known| {
            it.since.elapsed() < MEMORY
                && (it.viewer.sees_everywhere() || state.namespaces.is_subset(&it.asked))
        };
        if let Some(known) = known.as_ref().filter(is_current) {
            return Ok(Some(known.viewer.clone()));
        }
        let cluster = match (&known, &self.secret) {
            (Some(known), _) => known.viewer.cluster.clone(),
            (None, Some(_)) => self.cluster.clone(),
            (None, None) => self.cluster.with_token(token)?,
        };
        let viewer = match (Viewer::new(cluster, &state.namespaces).await, known) {
            (Ok(viewer), None) => Arc::new(viewer),
            (Ok(viewer), Some(known)) => {
                Arc::new(Viewer { events: known.viewer.events.clone(), ..viewer })
            }
            (Err(Error::Unauthorized), _) if self.secret.is_none() => return Ok(None),
            // The state was read with the caller's own rights, so they may go on seeing it while the cluster is away.
            (Err(_), Some(known)) if self.secret.is_some() => known.viewer,
            (Err(error), _) => return Err(error),
        };
        let mut all = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let has_room = all.len() < MAX_REMEMBERED;
        all.retain(|_, it| has_room && it.since.elapsed() < 2 * MEMORY);
        all.insert(
            key,
            Known {
                since: Instant::now(),
                viewer: viewer.clone(),
                asked: state.namespaces.clone().into(),
            },
        );
        Ok(Some(viewer))
    }
}
