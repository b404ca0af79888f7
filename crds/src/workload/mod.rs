mod admission;
mod domains;
mod rules;
mod spec;
mod status;
mod topology;

pub use admission::*;
pub use domains::AssignedDomain;
pub(crate) use rules::was_reserved;
pub use spec::*;
pub use status::*;
pub use topology::*;

use crate::kind::kind;

kind! {
    /// A Workload is a job's request for quota, and the record of what became of it. Sluice creates
    /// one for each job that names a queue.
    #[schemars(transform = rules::across_spec_and_status)]
    Workload {
        plural: "workloads",
        scope: NamespaceResourceScope,
        spec: WorkloadSpec,
        status: WorkloadStatus,
    }
}

impl Workload {
    /// Whether the condition of this type is present and `True`.
    pub fn has_condition(&self, type_: &str) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|condition| condition.type_ == type_ && condition.status == "True")
    }
}

fn default_pod_set_name() -> String {
    "main".to_owned()
}
