//! The Workloads that name one owner, sorted by the part that each plays.

use sluice_engine::ObjectKey;

use super::Owner;
use crate::cache::{Cache, WorkloadView};
use crate::model::{OwnerKey, OwnerKind};

#[derive(Default)]
pub(super) struct OwnerWorkloads<'a> {
    /// The Workload that the owner runs under, or waits with.
    pub(super) current: Option<WorkloadView<'a>>,
    /// The slice that is to replace `current`.
    pub(super) slice: Option<WorkloadView<'a>>,
    /// The Workload that `current` replaced, which is kept as a record.
    pub(super) replaced: Option<WorkloadView<'a>>,
    pub(super) surplus: Vec<WorkloadView<'a>>,
    /// The Workloads of another object of the same name, which may be gone or may not have been seen yet.
    pub(super) ownerless_workloads: Vec<WorkloadView<'a>>,
}

impl<'a> OwnerWorkloads<'a> {
    pub(super) fn new(cache: &'a Cache, key: &'a OwnerKey, owner: Option<&dyn Owner>) -> Self {
        let is_own = |workload: &WorkloadView<'_>| {
            workload.details.link().map(|link| &*link.uid) == owner.map(Owner::uid)
        };
        let (mut own, ownerless_workloads): (Vec<_>, Vec<_>) =
            cache.workloads_of(key).partition(is_own);
        // Anybody who may write a Workload can point it at an owner. A group goes by its Workload's user.
        let claimant = owner.filter(|_| key.kind != OwnerKind::Group).map(Owner::submission);
        let is_foreign = |workload: &mut WorkloadView<'_>| {
            claimant.is_some_and(|it| it.is_foreign_to(workload.details.user.as_ref()))
        };
        let foreign: Vec<_> = own.extract_if(.., is_foreign).collect();
        let prebuilt = owner.and_then(|owner| owner.submission().prebuilt.as_ref());
        let running: Vec<&ObjectKey> = own
            .iter()
            .map(|workload| workload.record)
            .filter(|record| !record.is_finished())
            .map(|record| &record.key)
            .collect();
        let is_pending_slice = |workload: &WorkloadView<'_>| {
            workload.record.replaces.as_ref().is_some_and(|old| running.contains(&old))
        };

        // Of several Workloads, the one that holds quota is the one to keep.
        own.sort_by_key(|workload| {
            (workload.record.is_finished(), workload.record.reservation().is_none())
        });
        let mut take = |test: &dyn Fn(&WorkloadView<'_>) -> bool| {
            own.iter().position(test).map(|index| own.remove(index))
        };
        let current = take(&|workload| {
            !workload.was_replaced()
                && !is_pending_slice(workload)
                && prebuilt
                    .map_or(!workload.details.is_adopted || key.kind == OwnerKind::Group, |key| {
                        *key == workload.record.key
                    })
        });
        let slice = current.and_then(|current| {
            take(&|other| other.record.replaces.as_ref() == Some(&current.record.key))
        });
        let replaced = current.and_then(|current| {
            take(&|other| current.record.replaces.as_ref() == Some(&other.record.key))
        });
        own.extend(foreign);
        Self { current, slice, replaced, surplus: own, ownerless_workloads }
    }
}
