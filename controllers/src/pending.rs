//! The lists of pending Workloads that the visibility API serves.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use sluice_engine::{Name, ObjectKey};

use crate::cache::{Cache, WorkloadView};

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 100_000;

pub enum Queue {
    Cluster(String),
    Local(ObjectKey),
}

#[derive(Clone, Copy)]
pub struct Page {
    offset: usize,
    limit: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingWorkload {
    metadata: Metadata,
    priority: i32,
    local_queue_name: Name,
    position_in_cluster_queue: usize,
    position_in_local_queue: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Name,
    namespace: Name,
    creation_timestamp: Timestamp,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    owner_references: Vec<Owner>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
}

impl Page {
    /// Takes the values of the query, where 0 stands for none.
    pub fn new(offset: i64, limit: i64) -> Self {
        let clamped = |it: i64| usize::try_from(it.max(0)).unwrap_or(usize::MAX);
        let limit = if limit == 0 { DEFAULT_LIMIT } else { clamped(limit).min(MAX_LIMIT) };
        Self { offset: clamped(offset), limit }
    }
}

/// `None` if there is no such queue.
pub fn list(cache: &Cache, queue: &Queue, page: Page) -> Option<Vec<PendingWorkload>> {
    let objects = cache.objects();
    let (name, only) = match queue {
        Queue::Cluster(name) => (objects.cluster_queues.get(&**name).map(|_| &**name)?, None),
        Queue::Local(key) => {
            let name = objects.local_queues.get(key)?.spec.cluster_queue.as_deref();
            (
                name.filter(|it| objects.cluster_queues.contains_key(*it)).unwrap_or_default(),
                Some(key),
            )
        }
    };
    let mut counts = HashMap::<_, usize>::new();
    let all = cache.engine().pending_in(name).into_iter().enumerate().map(|(position, record)| {
        let count = counts.entry((&record.key.namespace, &record.queue_name)).or_default();
        (record, position, std::mem::replace(count, *count + 1))
    });
    let wanted = all.filter(|(record, ..)| {
        only.is_none_or(|it| it.namespace == record.key.namespace && it.name == record.queue_name)
    });
    let items = wanted.skip(page.offset).take(page.limit).map(|(record, in_cluster, in_local)| {
        let ObjectKey { namespace, name } = record.key.clone();
        let owner_references = cache.workload(&record.key).map(owners).unwrap_or_default();
        PendingWorkload {
            metadata: Metadata {
                name,
                namespace,
                creation_timestamp: record.created,
                owner_references,
            },
            priority: record.priority,
            local_queue_name: record.queue_name.clone(),
            position_in_cluster_queue: in_cluster,
            position_in_local_queue: in_local,
        }
    });
    Some(items.collect())
}

fn owners(WorkloadView { details, .. }: WorkloadView<'_>) -> Vec<Owner> {
    let owner = |[api_version, kind, name, uid]: [&str; 4]| Owner {
        api_version: api_version.into(),
        kind: kind.into(),
        name: name.into(),
        uid: uid.into(),
    };
    match details.link().filter(|it| details.references.is_empty() && !it.uid.is_empty()) {
        Some(link) => {
            let it = link.object();
            vec![owner([it.kind.api_version, it.kind.name, &it.key.name, &it.uid])]
        }
        None => {
            let references = details.references.iter();
            references.map(|it| owner([&it.api_version, &it.kind, &it.name, &it.uid])).collect()
        }
    }
}
