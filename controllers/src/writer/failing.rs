//! A write that keeps failing: what the user is told, and how long quota is held for it.

use std::time::Duration;

use sluice_engine::Note;
use tokio::time::Instant;

use super::{Purpose, Reply, Write};
use crate::object::ObjectRef;

/// A transient failure is not worth a warning before it has lasted this long.
const REPORT_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Failing {
    /// When the first attempt was sent.
    since: Instant,
    purpose: Purpose,
    pub(super) complaint: Option<(ObjectRef, Note)>,
}

impl Failing {
    /// Adds an attempt that was sent at `sent`, and has failed.
    pub(super) fn after(
        before: Option<Self>,
        write: &Write,
        reply: &Reply,
        sent: Instant,
        now: Instant,
    ) -> Self {
        let since = Self::since(before.as_ref(), write.purpose).unwrap_or(sent);
        let (action, why) = (write.action(), reply.failure().unwrap_or_default());
        let note = match reply {
            Reply::Undone => undone(write),
            Reply::Refused(_) => {
                Note::warning("WriteRefused", format!("The API server refused to {action}: {why}"))
            }
            _ => Note::warning(
                "WriteFailed",
                format!("The API server keeps failing to {action}: {why}"),
            ),
        };
        let told = before.and_then(|it| it.complaint).filter(|(_, it)| have_one_cause(it, &note));
        let is_due = !reply.may_pass() || now >= since + REPORT_AFTER;
        let complaint = told.or_else(|| is_due.then(|| (write.subject.clone(), note)));
        Self { since, purpose: write.purpose, complaint }
    }

    /// When the quota that is held for a write with this purpose should go to others.
    pub(super) fn limit(before: Option<&Self>, purpose: Purpose, now: Instant) -> Option<Instant> {
        let patience = match purpose {
            Purpose::Reserve | Purpose::Release => Duration::from_secs(5),
            Purpose::Start => Duration::from_secs(10),
            _ => return None,
        };
        Some(Self::since(before, purpose).unwrap_or(now) + patience)
    }

    fn since(before: Option<&Self>, purpose: Purpose) -> Option<Instant> {
        before.filter(|it| it.purpose == purpose).map(|it| it.since)
    }
}

/// The text of one cause can differ each time, as by a port or a request's id, and each text is an
/// Event. So only the webhook that the text names is compared, which the API server quotes.
fn have_one_cause(told: &Note, new: &Note) -> bool {
    let [told_of, new_of] =
        [told, new].map(|it| it.message.split("webhook \"").nth(1)?.split('"').next());
    told.reason == new.reason && told_of == new_of
}

/// The message does not name the verb, so that one cause is one Event whichever write meets it.
pub(crate) fn undone(write: &Write) -> Note {
    let message = format!(
        "Something, such as a mutating webhook, keeps undoing or altering what Sluice writes to {}. Sluice tries less and less often",
        write.target
    );
    Note::warning("WriteUndone", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_webhook_is_another_cause_and_another_port_is_not() {
        let note = |webhook: &str, port: u16| {
            Note::warning("WriteFailed", format!("failed calling webhook {webhook:?}: port {port}"))
        };
        assert!(have_one_cause(&note("a.example.com", 1), &note("a.example.com", 2)));
        assert!(!have_one_cause(&note("a.example.com", 1), &note("b.example.com", 1)));
    }
}
