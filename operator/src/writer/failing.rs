//! A write that keeps failing: what the user is told, and how long quota is held for it.

use std::time::Duration;

use sluice_controllers::model::object::ObjectRef;
use sluice_controllers::model::{Purpose, Write};
use sluice_engine::Event;
use tokio::time::Instant;

use super::Reply;

/// A transient failure is not worth a warning before it has lasted this long.
const REPORT_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Failing {
    /// When the first attempt was sent.
    since: Instant,
    purpose: Purpose,
    pub(super) warning: Option<(ObjectRef, Event)>,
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
        let event = match reply {
            Reply::Undone => undone_warning(write),
            Reply::Refused(_) => {
                Event::warning("WriteRefused", format!("The API server refused to {action}: {why}"))
            }
            _ => Event::warning(
                "WriteFailed",
                format!("The API server keeps failing to {action}: {why}"),
            ),
        };
        let reported =
            before.and_then(|it| it.warning).filter(|(_, it)| have_one_cause(it, &event));
        let is_due = !reply.is_transient() || now >= since + REPORT_AFTER;
        let warning = reported.or_else(|| is_due.then(|| (write.subject.clone(), event)));
        Self { since, purpose: write.purpose, warning }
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
fn have_one_cause(reported: &Event, new: &Event) -> bool {
    let [reported_of, new_of] =
        [reported, new].map(|it| it.message.split("webhook \"").nth(1)?.split('"').next());
    reported.reason == new.reason && reported_of == new_of
}

/// The message does not name the verb, so that one cause is one Event whichever write meets it.
pub(crate) fn undone_warning(write: &Write) -> Event {
    let message = format!(
        "Something, such as a mutating webhook, keeps undoing or altering what Sluice writes to {}. Sluice tries less and less often",
        write.target
    );
    Event::warning("WriteUndone", message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_webhook_is_another_cause_and_another_port_is_not() {
        let event = |webhook: &str, port: u16| {
            Event::warning(
                "WriteFailed",
                format!("failed calling webhook {webhook:?}: port {port}"),
            )
        };
        assert!(have_one_cause(&event("a.example.com", 1), &event("a.example.com", 2)));
        assert!(!have_one_cause(&event("a.example.com", 1), &event("b.example.com", 1)));
    }
}
