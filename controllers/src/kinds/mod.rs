//! The kinds of work, and what is kept of each object between reconciles.

pub(crate) mod adapter;
mod config;
mod deployment;
mod job;
pub(crate) mod overlay;
pub(crate) mod pod;
pub(crate) mod pod_set;
pub(crate) mod registry;
pub(crate) mod spark;
mod stateful_set;
mod submission;
pub(crate) mod suspend;

use sluice_engine::ObjectKey;

pub use self::config::Config;
pub(crate) use self::deployment::{DeploymentObject, Rollout};
pub(crate) use self::job::{Job, JobObject};
use self::overlay::Overlay;
pub(crate) use self::pod::{Pod, PodObject};
pub(crate) use self::pod_set::{OwnedPodSet, TemplateDigest};
pub use self::registry::Integration;
pub(crate) use self::spark::Applications;
pub(crate) use self::stateful_set::{StatefulSet, StatefulSetObject};
pub(crate) use self::submission::Submission;
use crate::model::object::ObjectRef;

/// The name of the pod set of an owner that has one.
pub(crate) const MAIN: &str = "main";

/// An owner that is one object of the API, as it is kept between reconciles.
#[derive(Debug)]
pub(crate) enum OwnerRecord {
    Job(Job),
    StatefulSet(StatefulSet),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Held, as it was submitted, and with nothing running.
    Suspended,
    /// Held, and its pods are terminating.
    Draining,
    /// Some pods may be running, and some are still to be started.
    Starting,
    Running,
    /// Held, but still carrying the changes that a start made.
    Stopping,
    Finished,
}

/// Where the pods of one pod set are to run.
#[derive(Debug)]
pub(crate) struct PodSetInfo {
    /// The size for the owner to take.
    pub(crate) count: i32,
    /// How many of its pods may run at once.
    pub(crate) capacity: i32,
    pub(crate) additions: Vec<Overlay>,
}

impl OwnerRecord {
    pub(crate) fn object(&self) -> &ObjectRef {
        &self.submission().object
    }

    pub(crate) fn wants_queue(&self) -> bool {
        self.submission().wants_queue
    }

    pub(crate) fn prebuilt(&self) -> Option<ObjectKey> {
        self.submission().prebuilt.clone()
    }

    pub(crate) fn as_job(&self) -> Option<&Job> {
        if let Self::Job(job) = self { Some(job) } else { None }
    }

    fn submission(&self) -> &Submission {
        match self {
            Self::Job(job) => &job.submission,
            Self::StatefulSet(set) => &set.submission,
        }
    }
}
