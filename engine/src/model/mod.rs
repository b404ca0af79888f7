//! The data that the rest of the engine works on: ids, settings, Workloads and reasons for waiting.

pub(crate) mod conditions;
pub(crate) mod ids;
pub(crate) mod key;
pub(crate) mod pool;
pub(crate) mod settings;
pub(crate) mod wait;
pub(crate) mod workload;
