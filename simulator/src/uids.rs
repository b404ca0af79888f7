//! The UIDs of simulated objects, which say what job each belongs to.

use serde_json::Value;

use crate::schema::text;

/// How the UIDs of a job's objects and Workloads begin. The engine breaks ties by UID, and so by the input's order.
pub(crate) fn uid_of(job: usize) -> String {
    format!("job-{job:06}")
}

pub(crate) fn index_of(uid: &str) -> Option<usize> {
    uid.strip_prefix("job-")?.get(..6)?.parse().ok()
}

/// A pod or a Workload may be made again, and must then have another UID.
pub(crate) fn new_uid(object: &Value, number: u64) -> String {
    let metadata = &object["metadata"];
    match metadata["uid"].as_str() {
        Some(own) if object["kind"] != "Pod" => own.to_owned(),
        own => format!("{}-{number}", own.unwrap_or(text(&metadata["ownerReferences"][0]["uid"]))),
    }
}
