//! The next step for an owner and its Workload.

use super::Phase;

#[derive(Clone, Copy, Debug)]
pub(super) struct WorkloadFacts {
    pub(super) state: State,
    pub(super) is_deleting: bool,
    /// The Workload describes the owner as the owner is now.
    pub(super) matches: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Waiting,
    /// The Workload has a reservation under which nothing may run: not yet, or no longer.
    Reserved,
    Admitted,
    Finished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Wait,
    CreateWorkload,
    /// Make a Workload that holds no quota describe the owner again.
    RewriteWorkload,
    DeleteWorkload,
    /// Remove the Workload's finalizer.
    ReleaseWorkload,
    Start,
    Stop(StopReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopReason {
    NoMatchingWorkload,
    WorkloadDeleted,
    NotAdmitted,
}

/// Quota is given up only after the owner has stopped, and nothing starts without it.
pub(super) fn next_step(phase: Phase, workload: Option<WorkloadFacts>) -> Step {
    let Some(workload) = workload else {
        return match phase {
            Phase::Suspended => Step::CreateWorkload,
            Phase::Draining | Phase::Finished => Step::Wait,
            Phase::Starting | Phase::Running | Phase::Stopping => {
                Step::Stop(StopReason::NoMatchingWorkload)
            }
        };
    };
    let stop_reason = if workload.is_deleting {
        Some(StopReason::WorkloadDeleted)
    } else if !workload.matches {
        Some(StopReason::NoMatchingWorkload)
    } else {
        (workload.state != State::Admitted).then_some(StopReason::NotAdmitted)
    };
    match (phase, stop_reason) {
        (Phase::Running, None) => Step::Wait,
        (Phase::Suspended | Phase::Draining | Phase::Starting, None) => Step::Start,
        (Phase::Starting | Phase::Running | Phase::Stopping, _) => {
            Step::Stop(stop_reason.unwrap_or(StopReason::NotAdmitted))
        }
        _ if workload.state == State::Finished => Step::ReleaseWorkload,
        (Phase::Draining, _) => Step::Wait,
        (_, Some(StopReason::WorkloadDeleted)) => Step::ReleaseWorkload,
        (Phase::Finished, _) | (_, Some(StopReason::NotAdmitted)) => Step::Wait,
        _ if workload.state == State::Waiting => Step::RewriteWorkload,
        _ => Step::DeleteWorkload,
    }
}

/// The step for a Workload that no longer stands for anything that Sluice manages. While its owner has pods
/// it stays, so that they stay counted.
pub(super) fn retire(phase: Phase, workload: WorkloadFacts) -> Step {
    match phase {
        _ if workload.is_deleting || workload.state == State::Finished => Step::ReleaseWorkload,
        Phase::Suspended | Phase::Stopping => Step::DeleteWorkload,
        _ => Step::Wait,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PHASES: [Phase; 6] = [
        Phase::Suspended,
        Phase::Draining,
        Phase::Starting,
        Phase::Running,
        Phase::Stopping,
        Phase::Finished,
    ];

    fn facts(state: State) -> WorkloadFacts {
        WorkloadFacts { state, is_deleting: false, matches: true }
    }

    fn every_workload() -> impl Iterator<Item = WorkloadFacts> {
        let flags = [(false, false), (false, true), (true, false), (true, true)];
        [State::Waiting, State::Reserved, State::Admitted, State::Finished].into_iter().flat_map(
            move |state| {
                flags.map(|(is_deleting, matches)| WorkloadFacts { state, is_deleting, matches })
            },
        )
    }

    #[test]
    fn a_job_is_wrapped_started_and_released_in_turn() {
        assert_eq!(next_step(Phase::Suspended, None), Step::CreateWorkload);
        assert_eq!(next_step(Phase::Suspended, Some(facts(State::Waiting))), Step::Wait);
        assert_eq!(next_step(Phase::Suspended, Some(facts(State::Admitted))), Step::Start);
        assert_eq!(next_step(Phase::Running, Some(facts(State::Admitted))), Step::Wait);
        assert_eq!(next_step(Phase::Finished, Some(facts(State::Admitted))), Step::Wait);
        assert_eq!(next_step(Phase::Finished, Some(facts(State::Finished))), Step::ReleaseWorkload);
        assert_eq!(next_step(Phase::Finished, None), Step::Wait);
    }

    #[test]
    fn nothing_starts_or_keeps_running_without_a_matching_admission() {
        for workload in every_workload().map(Some).chain([None]) {
            let is_covered =
                workload.is_some_and(|w| w.state == State::Admitted && w.matches && !w.is_deleting);
            for phase in PHASES.into_iter().filter(|_| !is_covered) {
                let step = next_step(phase, workload);
                assert_ne!(step, Step::Start, "{phase:?} {workload:?}");
                if matches!(phase, Phase::Starting | Phase::Running) {
                    assert!(matches!(step, Step::Stop(_)), "{phase:?} {workload:?}");
                }
            }
        }
    }

    #[test]
    fn a_reservation_outlives_the_pods_and_the_restore() {
        for workload in every_workload().filter(|workload| workload.state != State::Finished) {
            for phase in [Phase::Draining, Phase::Starting, Phase::Running, Phase::Stopping] {
                let step = next_step(phase, Some(workload));
                assert!(
                    matches!(step, Step::Wait | Step::Start | Step::Stop(_)),
                    "{phase:?} {workload:?}"
                );
            }
        }
    }

    #[test]
    fn an_edited_job_gets_its_workload_rewritten_unless_that_holds_quota() {
        let edited = |state| {
            next_step(Phase::Suspended, Some(WorkloadFacts { matches: false, ..facts(state) }))
        };
        assert_eq!(edited(State::Waiting), Step::RewriteWorkload);
        assert_eq!(edited(State::Reserved), Step::DeleteWorkload);
        assert_eq!(edited(State::Admitted), Step::DeleteWorkload);
    }

    #[test]
    fn the_workload_of_a_job_that_left_the_queue_goes_once_the_job_has_no_pods() {
        assert_eq!(retire(Phase::Running, facts(State::Admitted)), Step::Wait);
        assert_eq!(retire(Phase::Suspended, facts(State::Waiting)), Step::DeleteWorkload);
        assert_eq!(retire(Phase::Finished, facts(State::Finished)), Step::ReleaseWorkload);
    }
}
