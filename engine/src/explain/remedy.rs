//! What would end a wait that is not for quota.

use sluice_crds::keys;

use crate::model::{Wait, WorkloadRecord};

pub(super) const IF_IT_LASTS: &str = "nothing. If this lasts, Sluice is not running, or has another configuration (pass it with --config)";

pub(super) fn of(wait: &Wait, record: &WorkloadRecord) -> Option<String> {
    let namespace = &record.key.namespace;
    Some(match wait {
        Wait::NoQueueName => format!("label the job with {}=QUEUE", keys::QUEUE_NAME),
        Wait::NoLocalQueue(name) => {
            format!("name one that `sluice list localqueue -n {namespace}` shows, or create {name}")
        }
        Wait::LocalQueueStopped(name) => format!("sluice resume localqueue {name} -n {namespace}"),
        Wait::NoClusterQueue(name) => format!("an administrator must create ClusterQueue {name}"),
        Wait::ClusterQueueInactive { queue, .. } => {
            format!("an administrator must resume or repair ClusterQueue {queue}")
        }
        Wait::NamespaceNotSelected => {
            format!(
                "use another queue, or have the ClusterQueue's namespaceSelector match {namespace}"
            )
        }
        Wait::Invalid(_) | Wait::RequestAboveLimit(_) | Wait::OutsideLimitRange(_) => {
            "correct the job, and submit it again".into()
        }
        Wait::Unsupported(feature) => format!("submit it again without {feature}"),
        Wait::Devices(_) => "mend the template, DeviceClass or mapping that is named; the job then goes on by itself".into(),
        Wait::Refused(_) => {
            "an administrator must remove what refuses it; Sluice keeps trying".into()
        }
        Wait::Behind(_) => {
            "the head of the line must start or go, or this job needs a higher priority".into()
        }
        Wait::QuotaClaimed => "the job for which the quota is kept must start or go".into(),
        Wait::Gated(_) => {
            format!("whoever set the annotation {} must clear it", keys::ADMISSION_GATED_BY)
        }
        Wait::CheckFailed(check) => format!("the controller of {check} must let it try again"),
        Wait::Preempting(_) | Wait::VictimsStopping | Wait::NodesClearing => {
            "nothing; it starts when those pods have stopped".into()
        }
        Wait::HeldForPreemptor => "more quota must be free once the preemptor has started".into(),
        Wait::PodsNotReady => {
            "the pods of the admitted jobs must become ready (blockAdmission)".into()
        }
        Wait::Stranded => "the Workload that it replaces must be admitted".into(),
        Wait::Limited(breach) if breach.can_never_fit() => {
            "ask for less, or have the limit raised".into()
        }
        Wait::Limited(_) => {
            "one of the jobs under that limit must end, or the limit be raised".into()
        }
        Wait::AbovePolicy(_) => "lower it, or have the QueuePolicy changed".into(),
        Wait::OverBudget(it) if it.can_never_fit() => {
            "ask for less or for a shorter time limit, or have the budget raised".into()
        }
        Wait::OverBudget(_) => "the budget must renew, or be raised".into(),
        Wait::WouldDelay(delay) => match delay.window() {
            Some(seconds) => format!(
                "wait for that job to start, or label this one with {}={seconds} or less",
                keys::MAX_EXEC_TIME
            ),
            None => "that job must start".into(),
        },
        Wait::MinRuntime(_) => "wait until then, when it preempts".into(),
        Wait::Unassignable(_) | Wait::ChainCut(_) => return None,
    })
}
