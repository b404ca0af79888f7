//! A full judgement of one Workload, for a person. It decides nothing.

use std::mem;

use super::scan::{Positions, Scan};
use crate::Engine;
use crate::capacity::quota::Against;
use crate::model::ids::QueueId;
use crate::model::wait::{Cause, Obstacle};
use crate::model::workload::Demand;
use crate::queueing::pending_queue::Rank;
use crate::schedule::preempt::HeldQuota;

pub(crate) struct Diagnosis {
    /// Each cause, with the Workloads that hold what is short.
    pub(crate) causes: Vec<(Cause, Vec<HeldQuota>)>,
    pub(crate) fits_when_alone: bool,
}

impl Engine {
    /// `None` if the queue is inactive, or a limit forbids.
    pub(crate) fn diagnose(
        &mut self,
        queue: QueueId,
        rank: &Rank,
        demand: &Demand,
    ) -> Option<Diagnosis> {
        self.scan(queue, Some(rank), demand, Against::Planned, |scan| {
            let judgement = scan.judge(&Positions::new());
            let has_victims = !judgement.victims.is_empty();
            let with_holders = |cause: Cause| {
                let holders = match (&cause.obstacle, &scan.search) {
                    (&Obstacle::Short { pair, missing }, Some(search)) => {
                        search.holdings(scan.ledger, pair, missing, has_victims)
                    }
                    _ => Vec::new(),
                };
                (cause, holders)
            };
            let causes = judgement.attempt.causes.into_iter().map(with_holders).collect();
            Diagnosis { causes, fits_when_alone: scan.fits_when_alone() }
        })
    }
}

impl Scan<'_> {
    fn fits_when_alone(&mut self) -> bool {
        let mut alone = self.ledger.cleared();
        self.demand.base.iter().for_each(|base| alone.add(self.node, &base.usage));
        let ledger = mem::replace(self.ledger, alone);
        self.search = None;
        let assignment = self.judge(&Positions::new()).attempt.assignment;
        *self.ledger = ledger;
        assignment.is_some_and(|assignment| assignment.fits())
    }
}
