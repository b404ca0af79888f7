//! A full judgement of one Workload, for a person. It decides nothing.

use super::HeldQuota;
use super::judge::Judgement;
use super::scan::{Positions, Scan};
use crate::capacity::Against;
use crate::model::{Cause, Obstacle, WorkloadId};
use crate::queueing::{QueueState, Queueing};

pub(crate) struct Diagnosis {
    /// Each cause, with the Workloads that hold what is short.
    pub(crate) causes: Vec<(Cause, Vec<HeldQuota>)>,
    pub(crate) fits_when_alone: bool,
}

/// `None` unless the Workload waits in an active queue, and no limit forbids.
pub(crate) fn diagnose(queueing: &mut Queueing, id: WorkloadId) -> Option<Diagnosis> {
    let view = queueing.view();
    let QueueState::Waiting { queue, class, ref rank } = view.workloads[id].queue_state else {
        return None;
    };
    let demand = view.queues[queue].pending_queue.class(class).demand.clone().ok()?;
    let rank = rank.clone();
    let mut scan = Scan::new(queueing, queue, Some(&rank), &demand, Against::Planned)?;
    let Judgement { attempt, victims } = scan.judge(&Positions::new());
    let with_holders = |cause: Cause| {
        let holders = match (&cause.obstacle, &scan.search) {
            (&Obstacle::Short { pair, missing }, Some(search)) => {
                search.holdings(&scan.trial, pair, missing, !victims.is_empty())
            }
            _ => Vec::new(),
        };
        (cause, holders)
    };
    let causes = attempt.causes.into_iter().map(with_holders).collect();
    let paid = demand.base.as_ref().map(|base| &base.usage);
    let alone = scan.trial.alone(scan.node, paid, |trial| {
        Scan { trial, search: None, ..scan }.judge(&Positions::new()).attempt.assignment
    });
    Some(Diagnosis { causes, fits_when_alone: alone.is_some_and(|assignment| assignment.fits()) })
}
