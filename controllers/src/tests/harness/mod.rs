//! Scenarios on the cluster in memory, in the words of the end-to-end harness.
//!
//! Every write returns once nothing is left to do, and takes no time. A wait that does not hold by then
//! lets virtual time pass, and fails the test after two minutes of it.

mod builders;
mod cluster;
mod invariants;
mod object;
mod recording;
mod recount;
mod steps;
mod waits;

pub(super) use serde_json::{Value, json};
pub(super) use sluice_crds::keys;

pub(super) use self::builders::*;
pub(super) use self::cluster::{Actor, Cluster};
pub(super) use self::object::Object;
pub(super) use self::recording::Recording;
pub(super) use self::steps::*;
pub(super) use self::waits::PodState::*;
use super::fixture::configuration;
pub(super) use super::fixture::node::{HANDS_OFF, RUN_FOR, STOP_AFTER, UNREADY};

const EVERY_KIND: &str = "integrations:\n  frameworks: [batch/job, pod, deployment, statefulset]\n";

/// Runs `body` on an empty cluster with an operator, then checks the invariants.
pub(super) fn scenario(body: impl FnOnce(&Cluster)) {
    Scenario::default().run(body);
}

pub(super) fn every_kind() -> Scenario {
    every_kind_and("")
}

pub(super) fn every_kind_and(config: &str) -> Scenario {
    Scenario::default().config(&format!("{EVERY_KIND}{config}"))
}

/// A [`scenario`] with settings.
#[derive(Default)]
pub(super) struct Scenario {
    config: String,
    queues_spark: bool,

    starts_stopped: bool,
    checks_conditions: bool,
}

impl Scenario {
    /// Top-level fields of the operator's Configuration file.
    pub(super) fn config(self, yaml: &str) -> Self {
        Self { config: yaml.to_owned(), ..self }
    }

    /// As `--spark`.
    pub(super) fn spark(self) -> Self {
        Self { queues_spark: true, ..self }
    }

    /// Begins with no operator and no webhooks, so that the body can store anything before it calls
    /// [`Cluster::start_operator`].
    pub(super) fn operator_stopped(self) -> Self {
        Self { starts_stopped: true, ..self }
    }

    /// Also evaluates the CEL of each hook's `matchConditions`, for every request.
    pub(super) fn checking_conditions(self) -> Self {
        Self { checks_conditions: true, ..self }
    }

    pub(super) fn run(self, body: impl FnOnce(&Cluster)) {
        let mut config = configuration(&self.config);
        config.extensions.spark = self.queues_spark;

        let cluster = Cluster::new(config);
        cluster.state().api.webhooks.check_conditions = self.checks_conditions;
        if !self.starts_stopped {
            cluster.start_operator();
        }
        body(&cluster);
        invariants::check(&cluster);
    }
}
