//! What is kept of Spark applications: the role of each pod, and the size that a driver's files give.

pub(crate) mod applications;
mod drivers;
pub(crate) mod sizing;
mod spark_pod;

pub(crate) use self::applications::Applications;
pub(crate) use self::sizing::java_bytes;
pub(crate) use self::spark_pod::{SparkPod, role};
