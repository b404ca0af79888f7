//! Whether the victims of one preemption were allowed, enough, and all needed.

use sluice_crds::{BorrowWithinCohortPolicy, Workload};

use super::rules::Rules;
use crate::ObjectKey;
use crate::tests::fixture::*;

/// Submits a Workload to a cluster at rest, and returns the number of victims that were checked.
pub(super) fn submit_and_check(cluster: &mut Cluster, workload: Object) -> usize {
    let (name, before) = (workload.name().to_owned(), cluster.charges());
    cluster.apply(workload);
    cluster.deliver();
    cluster.decide();
    let (rules, view) = (Rules::new(cluster), cluster.engine.queueing().view());
    let holds = view.workloads.iter().filter(|(_, entry)| entry.hold.is_some());
    // After any other decision, the usage that the preemptor was judged against is not known.
    let is_alone = rules.charges == before && holds.count() == 1;
    let entry = view.workloads.find(&ObjectKey::new("default", &name)).unwrap();
    let Some(hold) = entry.hold.as_ref().filter(|_| is_alone) else {
        return 0;
    };
    let usage = hold.grant.as_ref().unwrap().assignment.usage.iter();
    let amounts = usage.map(|(pair, amount)| {
        let flavor = view.catalog.names.flavors.name(pair.flavor).to_string();
        ((flavor, view.catalog.names.resources.name(pair.resource).to_string()), amount)
    });
    let request = Charge { queue: entry.record.queue_name.to_string(), amounts: amounts.collect() };
    let victims = hold.victims.iter().map(|&id| &*view.workloads[id].record.key.name);
    rules.assert_minimal(&cluster.seen[&name], &request, &Vec::from_iter(victims));
    hold.victims.len()
}

/// On what ground a candidate of another queue may be evicted, without fair sharing.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Hierarchy,
    Priority,
    OnlyWithoutBorrowing,
}

impl Rules<'_> {
    fn assert_minimal(&self, preemptor: &Workload, request: &Charge, victims: &[&str]) {
        let is_short = |pair: &&FlavorResource| {
            request.amounts[*pair] > self.model.at(&request.queue, pair).available()
        };
        let contested: Vec<_> = request.amounts.keys().filter(is_short).collect();
        let candidates = self.candidates(preemptor, &contested);
        for victim in victims {
            assert!(
                candidates.iter().any(|(name, _)| name == victim),
                "{victim} may not be evicted"
            );
        }
        let fits = |spared: Option<&&str>, is_strict: bool| {
            let gone = victims.iter().filter(|victim| Some(*victim) != spared);
            let model = self.model.clone().with(gone.map(|name| &self.charges[*name]), -1);
            let within_nominal = request.amounts.iter().all(|(pair, amount)| {
                let cell = model.at(&request.queue, pair);
                cell.used() + amount <= cell.own().nominal
            });
            model.fits(request) && (within_nominal || !is_strict)
        };

        let class = |name: &str| self.class(preemptor, request, &contested, name);
        let classes: Vec<_> = candidates.iter().filter_map(|(name, _)| class(name)).collect();
        let is_full = contested.iter().any(|pair| {
            let cell = self.model.at(&request.queue, pair);
            cell.used() >= cell.own().nominal
        });
        let strict_goes_first = !classes.is_empty()
            && !self.preempts_to_borrow(&request.queue)
            && !is_full
            && !classes.contains(&Class::Hierarchy);
        let needs_strict =
            victims.iter().any(|name| class(name) == Some(Class::OnlyWithoutBorrowing));
        let is_strict =
            !self.is_fair() && (needs_strict || (strict_goes_first && fits(None, true)));

        assert!(fits(None, is_strict), "{victims:?} are too few for {request:?}");
        for spared in victims {
            assert!(
                !fits(Some(spared), is_strict),
                "{request:?} does not need {spared} of {victims:?}"
            );
        }
    }

    /// There is none for the preemptor's own queue, or for a side of the tree that does not borrow.
    fn class(
        &self,
        preemptor: &Workload,
        request: &Charge,
        contested: &[&FlavorResource],
        name: &str,
    ) -> Option<Class> {
        let path =
            |queue| Vec::from_iter(self.model.at(queue, contested[0]).path().map(|cell| cell.node));
        let (mut ours, mut theirs) = (path(&request.queue), path(&self.charges[name].queue));
        while !ours.is_empty() && ours.last() == theirs.last() {
            ours.pop();
            theirs.pop();
        }
        let borrows = |&node| {
            let mut cells = contested.iter().map(|pair| self.model.cell(node, pair));
            cells.any(|cell| cell.used() > cell.quota())
        };
        if theirs.is_empty() || !theirs.iter().all(borrows) {
            return None;
        }
        let mut left = request.amounts.clone();
        for node in ours {
            let mut fits = true;
            for (pair, amount) in &mut left {
                let cell = self.model.cell(node, pair);
                fits &= cell.used() + *amount <= cell.quota();
                *amount = (*amount - cell.free()).max(0);
            }
            if fits {
                return Some(Class::Hierarchy);
            }
        }
        let priority = self.cluster.seen[name].spec.priority;
        let threshold =
            self.spec(&request.queue).preemption.borrow_within_cohort.max_priority_threshold;
        let is_outranked = self.preempts_to_borrow(&request.queue)
            && priority < preemptor.spec.priority
            && (threshold.is_none() || priority <= threshold);
        Some(if is_outranked { Class::Priority } else { Class::OnlyWithoutBorrowing })
    }

    fn preempts_to_borrow(&self, queue: &str) -> bool {
        self.spec(queue).preemption.borrow_within_cohort.policy != BorrowWithinCohortPolicy::Never
    }
}
