//! Who uses each ClusterQueue.

use std::collections::BTreeMap;

use serde::Serialize;
use sluice_crds::ResourceList;

use crate::workloads::{Row, add};

/// Its fields are the JSON of `sluice queues --by user`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct UserRow {
    pub cluster_queue: String,
    pub user: String,
    pub running: usize,
    pub waiting: usize,
    pub resources: ResourceList,
}

pub fn by_user<'a>(workloads: impl IntoIterator<Item = &'a Row>) -> Vec<UserRow> {
    let mut rows = BTreeMap::new();
    for it in workloads.into_iter().filter(|it| it.holds_quota() || it.waits()) {
        let (cluster_queue, user) = (it.cluster_queue.clone().unwrap_or_default(), it.user());
        let key = (cluster_queue.clone(), user.clone());
        let row = rows.entry(key).or_insert(UserRow { cluster_queue, user, ..UserRow::default() });
        if it.holds_quota() {
            row.running += 1;
            it.resources.iter().for_each(|(name, amount)| add(&mut row.resources, name, *amount));
        } else {
            row.waiting += 1;
        }
    }
    rows.into_values().collect()
}
