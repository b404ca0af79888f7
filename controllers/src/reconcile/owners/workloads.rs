//! The Workloads that name one owner, sorted by the part that each plays.

use sluice_crds::keys;

use super::{OWNER_NOT_FOUND, Owner};
use crate::cache::{Cache, WorkloadView};
use crate::model::{OwnerKey, OwnerKind};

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
        let is_own = |it: &WorkloadView<'_>| owner.is_some_and(|owner| it.is_owned_by(owner.uid()));
        let (mut own, ownerless_workloads): (Vec<_>, Vec<_>) =
            cache.workloads_of(key).partition(is_own);
        // Anybody who may write a Workload can point it at an owner. A group goes by its Workload's user.
        let claimant = owner.filter(|_| key.kind != OwnerKind::Group).map(Owner::submission);
        let is_foreign = |workload: &mut WorkloadView<'_>| {
            claimant.is_some_and(|it| it.is_foreign_to(workload.details.user.as_ref()))
        };
        let mut foreign: Vec<_> = own.extract_if(.., is_foreign).collect();
        // A job seems to be gone while its CRD is not served, as in an upgrade. It needs a new Workload afterwards.
        let is_back = key.kind.is_custom_job() && claimant.is_some_and(|it| !it.is_deleting);
        let was_given_up = |it: &mut WorkloadView<'_>| {
            is_back
                && it
                    .record
                    .true_condition(keys::FINISHED)
                    .is_some_and(|it| it.reason == OWNER_NOT_FOUND)
        };
        foreign.extend(own.extract_if(.., was_given_up));
        let prebuilt = owner.and_then(|owner| owner.submission().prebuilt.as_ref());
        let unfinished = own.iter().filter(|workload| !workload.record.is_finished());
        let running: Vec<_> = unfinished.map(|workload| &workload.record.key).collect();
        let is_pending_slice = |workload: &WorkloadView<'_>| {
            workload.record.replaces.as_ref().is_some_and(|old| running.contains(&old))
        };

        // Of several Workloads, the one that holds quota is the one to keep.
        own.sort_by_key(|workload| (workload.record.is_finished(), !workload.is_reserved()));
        let mut take = |test: &dyn Fn(&WorkloadView<'_>) -> bool| {
            own.iter().position(test).map(|index| own.remove(index))
        };
        let is_eligible = |workload: &WorkloadView<'_>| match prebuilt {
            // The job of a manager cluster is told of a new slice a moment before or after that takes over.
            Some(_) if workload.details.is_copy && workload.details.first_slice.is_some() => true,
            Some(prebuilt) => *prebuilt == workload.record.key,
            None => !workload.details.is_adopted || key.kind == OwnerKind::Group,
        };
        let replaces = |new: &WorkloadView<'_>, old: &WorkloadView<'_>| {
            new.record.replaces.as_ref() == Some(&old.record.key)
        };
        let current = take(&|it| !it.was_replaced() && !is_pending_slice(it) && is_eligible(it));
        let slice = current.and_then(|current| take(&|other| replaces(other, &current)));
        let replaced = current.and_then(|current| take(&|other| replaces(&current, other)));
        own.extend(foreign);
        Self { current, slice, replaced, surplus: own, ownerless_workloads }
    }
}
