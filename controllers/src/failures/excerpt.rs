//! The last lines of a log, which the kubelet reports because Sluice asked it to.
//!
//! More people may read a Workload or an Event than a pod, so these lines are stored on pods alone.
//! A failure's message names that pod, and `sluice explain` reads it with its caller's rights.

use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use sluice_crds::keys;
use sluice_crds::validation::is_subdomain;

use super::PodStatus;
use super::symptom::tail;
use crate::model::object::{annotation, controller};
use crate::prepare::Preparation;
use crate::scope::EXECUTOR;

const POINTER: &str = "; its last log lines are shown by kubectl describe pod ";
/// `kubectl describe` cuts an annotation's lines at 138 bytes.
const MAX_LINE_BYTES: usize = 130;

/// Whether Sluice set `FallbackToLogsOnError` on the container. The pod's status does not say
/// whether a message then came from the log, so every message is assumed to.
pub(super) fn is_from_log(pod: &ObjectMeta, container: &str, is_init: bool) -> bool {
    if !is_init {
        return annotation(pod, keys::SPARK_ROLE).is_some();
    }
    let step = Preparation::of(pod).and_then(|copy| copy.step());
    step.is_some_and(|step| step.init_containers.iter().any(|it| it["name"] == container))
}

/// The clause that stands for the lines in a message. Spark deletes a failed executor within
/// seconds, so its lines are copied to its driver.
pub(super) fn pointer(pod: &ObjectMeta) -> String {
    let driver = controller(pod).filter(|_| annotation(pod, keys::SPARK_ROLE) == Some(EXECUTOR));
    let log_holder = driver.map(|driver| &driver.name).or(pod.name.as_ref());
    format!("{POINTER}{}", log_holder.map_or("", String::as_str))
}

/// The failure, and under it the lines, without anything that would steer a terminal.
pub(super) fn compose(failure: &str, log: &str) -> String {
    let mut lines = Vec::new();
    for line in format!("{failure}:\n{}", tail(log)).lines() {
        let mut plain = String::new();
        for character in line.chars() {
            match character {
                '\t' => plain.push_str("    "),
                '"' | '\'' | '\\' => plain.push(character),
                _ => plain.extend(character.escape_debug()),
            }
        }
        let mut rest = plain.as_str();
        while rest.len() > MAX_LINE_BYTES {
            let most = rest.floor_char_boundary(MAX_LINE_BYTES);
            let (head, next) = rest.split_at(rest[..most].rfind(' ').map_or(most, |at| at + 1));
            lines.push(head.to_owned());
            rest = next;
        }
        lines.push(rest.to_owned());
    }
    lines.join("\n")
}

/// The pods that hold the log lines which a message of `PodsFailing` leaves out.
pub fn pods_with_log_lines(message: &str) -> Vec<&str> {
    let names = message.split(POINTER).skip(1).filter_map(|rest| rest.split([' ', ';']).next());
    let mut names: Vec<_> = names.map(|name| name.trim_end_matches('.')).collect();
    names.retain(|name| is_subdomain(name));
    names.dedup();
    names
}

/// The log lines that a pod holds: those of its last failed executor, and then its own. Each text begins
/// with the failure that it belongs to.
pub fn log_lines(pod: &Value) -> Vec<String> {
    let metadata = ObjectMeta::deserialize(&pod["metadata"]).unwrap_or_default();
    let status = PodStatus::deserialize(&pod["status"]).unwrap_or_default();
    let own = status.examine(&metadata).and_then(|(symptom, _)| symptom.log);
    annotation(&metadata, keys::EXECUTOR_LOG).map(str::to_owned).into_iter().chain(own).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_plain_text_that_kubectl_shows_whole() {
        assert_eq!(
            compose("it failed", "a \"b\"\r\n\tc\x1b[2J\n"),
            "it failed:\na \"b\"\n    c\\u{1b}[2J"
        );
        for log in ["word ".repeat(100), "é".repeat(300), " ".repeat(200) + "x"] {
            let text = compose("it failed", &format!("x{log}x"));
            assert!(text.lines().all(|line| line.len() <= MAX_LINE_BYTES), "{text}");
            assert_eq!(text.replace('\n', ""), format!("it failed:x{log}x"));
        }
    }
}
