//! The queues and the work that need what Sluice lacks.

use jiff::Timestamp;
use kube::ResourceExt;
use sluice_crds::config::{Configuration, Framework};
use sluice_crds::{
    AdmissionCheck, ClusterQueue, Cohort, MULTI_KUEUE_CONTROLLER, ResourceFlavor, Workload, keys,
    v1beta1,
};
use sluice_engine::{Engine, WorkloadRecord};

use super::install::USE_OVERLAY;
use super::report::{Level, Report};

/// The reasons for which Sluice marks a ClusterQueue inactive that is active under Kueue.
const SLUICE_ONLY_REASONS: [&str; 3] = ["Unsupported", "Invalid", "CohortCycle"];

pub(super) struct Queues {
    pub(super) queues: Vec<ClusterQueue>,
    pub(super) cohorts: Vec<Cohort>,
    pub(super) checks: Vec<AdmissionCheck>,
}

impl Queues {
    /// Asks the engine which queues are inactive, after removing the temporary causes that it would name first.
    pub(super) fn check(mut self, report: &mut Report) {
        for check in
            self.checks.iter().filter(|it| it.spec.controller_name == MULTI_KUEUE_CONTROLLER)
        {
            let problem = "A MultiKueue manager needs rights that the default install lacks";
            let remedy = "Set multiKueue.enabled in the chart, or add config/components/multikueue";
            let object = format!("AdmissionCheck {}", check.name_any());
            report.add(Level::Warning, "NeedsMultiKueueRights", problem, remedy, object);
        }
        let mut engine = Engine::new(&Configuration::default());
        for queue in &mut self.queues {
            queue.spec.stop_policy = Default::default();
            let flavors = queue.spec.resource_groups.iter().flat_map(|group| &group.flavors);
            for flavor in flavors {
                engine.set_flavor(&flavor.name, Some(&ResourceFlavor::default()));
            }
            let rules = queue.spec.admission_checks_strategy.iter();
            for rule in rules.flat_map(|strategy| &strategy.admission_checks) {
                let stored = self.checks.iter().find(|check| check.name_any() == rule.name);
                engine.set_admission_check(&rule.name, activated(stored).as_ref());
            }
            engine.set_cluster_queue(&queue.name_any(), Some(queue));
        }
        self.cohorts.iter().for_each(|it| engine.set_cohort(&it.name_any(), Some(it)));
        engine.schedule(Timestamp::UNIX_EPOCH);

        for queue in &self.queues {
            let conditions = engine.cluster_queue_status(queue).unwrap_or_default().conditions;
            let active = conditions.into_iter().find(|it| it.type_ == keys::ACTIVE);
            let active = active.filter(|it| SLUICE_ONLY_REASONS.contains(&it.reason.as_str()));
            if let Some(active) = active {
                let why = active.message.split_once(": ").map_or(&*active.message, |it| it.1);
                let problem = format!("A queue would admit nothing: {why}");
                let remedy = "Take that out of the queue, or stay with Kueue";
                let object = format!("ClusterQueue {}", queue.name_any());
                report.blocker("InactiveQueue", problem, remedy, object);
            }
        }
    }
}

fn activated(check: Option<&AdmissionCheck>) -> Option<AdmissionCheck> {
    let active = serde_json::json!({
        "type": keys::ACTIVE, "status": "True", "reason": "", "message": "",
        "lastTransitionTime": Timestamp::UNIX_EPOCH,
    });
    let status = serde_json::from_value(serde_json::json!({"conditions": [active]})).ok()?;
    Some(AdmissionCheck { status, ..check.cloned().unwrap_or_default() })
}

pub(super) struct WorkloadChecker<'a> {
    pub(super) config: Option<&'a Configuration>,
    pub(super) has_overlay: bool,
}

impl WorkloadChecker<'_> {
    /// A finished Workload is only a warning: it blocks nothing, but more like it may be submitted.
    pub(super) fn check(&self, workload: Workload, report: &mut Report) {
        let is_finished = workload.has_condition(keys::FINISHED);
        let level = if is_finished { Level::Warning } else { Level::Blocker };
        let namespace = workload.namespace().unwrap_or_default();
        let object = format!("Workload {namespace}/{}", workload.name_any());
        let remedy = "Let that work end and submit no more of it, or stay with Kueue";

        match framework_of(&workload) {
            Some(framework) if self.is_external(framework) => {}
            Some(framework) if !self.is_enabled(framework) => {
                let problem = format!("The configuration does not have {}s queued", framework.kind);
                let remedy = format!("Add {framework} to integrations.frameworks");
                report.add(level, "FrameworkNotEnabled", problem, remedy, &object);
            }
            _ => {}
        }
        let mut written_as = workload.managed_fields().iter().flat_map(|it| &it.api_version);
        if !self.has_overlay && written_as.any(|it| it == v1beta1::API_VERSION) {
            let problem =
                "Workloads are written as v1beta1, which the default install does not serve";
            report.add(level, "NeedsOverlay", problem, USE_OVERLAY, &object);
        }
        if let Some(feature) = WorkloadRecord::new(workload).unsupported_feature() {
            let problem = format!("Sluice does not support {feature}");
            report.add(level, "UnsupportedFeature", problem, remedy, object);
        }
    }

    fn is_external(&self, framework: Framework) -> bool {
        let mut all = self.config.iter().flat_map(|it| &it.integrations.external_frameworks);
        all.any(|it| it.group == framework.group && it.kind == framework.kind)
    }

    /// A Deployment's Workloads are owned by its pods.
    fn is_enabled(&self, framework: Framework) -> bool {
        self.config.is_none_or(|Configuration { integrations, .. }| {
            integrations.has(framework)
                || (framework == Framework::POD && integrations.has(Framework::DEPLOYMENT))
        })
    }
}

/// Pods own a Workload beside the set that they belong to, and count only if there is none.
fn framework_of(workload: &Workload) -> Option<Framework> {
    let frameworks = workload.owner_references().iter().filter_map(|owner| {
        let group = owner.api_version.split_once('/').map_or("", |it| it.0);
        Framework::ALL.iter().find(|it| it.group == group && it.kind == owner.kind).copied()
    });
    frameworks.min_by_key(|framework| *framework == Framework::POD)
}
