//! Small pieces that several pages have.

use jiff::Timestamp;
use maud::{Markup, html};
use sluice_crds::ResourceList;
use sluice_engine::{ExpectedStart, State, format_duration};
use sluice_views::workloads::Row;

use super::context::Context;

/// How many colours `dashboard.css` has for telling users and queues apart.
pub(super) const COLOURS: usize = 8;

/// The states that people tell apart, as they are written in an address.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Waiting,
    Reserved,
    Running,
    Failing,
    Stopped,
    Finished,
}

impl Standing {
    pub(super) const ALL: [Self; 6] = [
        Self::Waiting,
        Self::Reserved,
        Self::Running,
        Self::Failing,
        Self::Stopped,
        Self::Finished,
    ];

    pub(super) fn of(row: &Row) -> Self {
        match row.state {
            State::Finished | State::Admitted if row.failing_since.is_some() => Self::Failing,
            State::Finished => Self::Finished,
            _ if !row.active => Self::Stopped,
            State::Admitted => Self::Running,
            State::QuotaReserved => Self::Reserved,
            _ => Self::Waiting,
        }
    }

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Reserved => "reserved",
            Self::Running => "running",
            Self::Failing => "failing",
            Self::Stopped => "stopped",
            Self::Finished => "finished",
        }
    }
}

pub(super) fn badge(row: &Row) -> Markup {
    let word = Standing::of(row).word();
    let has_failed = row.state == State::Finished && row.failing_since.is_some();
    html! { span class={ "badge " (word) } { (if has_failed { "failed" } else { word }) } }
}

pub(super) fn address(path: &str, query: &[(&str, &str)]) -> String {
    let given = Vec::from_iter(query.iter().filter(|it| !it.1.is_empty()));
    let query = serde_urlencoded::to_string(given).unwrap_or_default();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub(super) fn address_of(row: &Row) -> String {
    format!("/workloads/{}/{}", row.namespace, row.name)
}

pub(super) fn name_of(row: &Row) -> &str {
    row.owner.as_ref().map_or(&row.name, |it| &it.name)
}

pub(super) fn job(row: &Row) -> Markup {
    let kind = row.owner.as_ref().map_or("Workload", |it| &it.kind);
    html! { a href=(address_of(row)) { bdi { (name_of(row)) } } small { bdi { (kind) } " in " (row.namespace) } }
}

pub(super) fn user(name: &str) -> Markup {
    html! { a.plain href=(address("/workloads", &[("user", name)])) { bdi { (name) } } }
}

pub(super) fn queue_of(row: &Row) -> Markup {
    html! {
        @match &row.cluster_queue {
            Some(name) => a.plain href={ "/queues/" (name) } { (name) },
            None => span.quiet { (row.local_queue) },
        }
    }
}

/// Devices, such as GPUs, are known by the domain in their name.
pub(super) fn is_device(resource: &str) -> bool {
    resource.contains('/')
}

pub(super) fn short(resource: &str) -> &str {
    resource.rsplit('/').next().unwrap_or(resource)
}

pub(super) fn amounts(list: &ResourceList) -> Markup {
    let mut all = Vec::from_iter(list);
    all.sort_by_key(|(name, _)| !is_device(name));
    html! { span.amounts { @for (name, amount) in all { span.device[is_device(name)] title=(name) { (amount) " " (short(name)) } " " } } }
}

pub(super) fn span(from: Timestamp, to: Timestamp) -> String {
    let seconds = to.duration_since(from).as_secs().max(0);
    // Seconds that tick on every row would only draw the eye.
    format_duration(if seconds < 60 { seconds } else { seconds / 60 * 60 } as f64)
}

pub(super) fn when(time: Timestamp, now: Timestamp) -> Markup {
    html! {
        time datetime={ (format!("{time:.0}")) } title=(time.strftime("%Y-%m-%d %H:%M:%S UTC")) {
            @if time > now { "in " (span(now, time)) } @else { (span(time, now)) " ago" }
        }
    }
}

impl Context<'_> {
    /// It depends on the quota, and so is for those who may read that.
    pub(super) fn expected_start(&self, row: &Row) -> Option<&ExpectedStart> {
        self.estimates.get(&row.key()).filter(|_| row.waits() && self.viewer.sees_queues)
    }

    pub(super) fn start_of(&self, row: &Row) -> Markup {
        html! {
            @match self.expected_start(row) {
                Some(ExpectedStart { time: Some(time), kind: Some(kind), .. }) => {
                    @if *time > self.now { (when(*time, self.now)) } @else { "any moment" }
                    small { "a " (kind) }
                }
                Some(ExpectedStart { reason: Some(why), .. }) if row.can_never_start => span.is-failing title=(why) { "never" },
                Some(ExpectedStart { reason: Some(why), .. }) => span.quiet title=(why) { "unknown" },
                _ => {}
            }
        }
    }
}

pub(super) fn empty(text: &str) -> Markup {
    html! { p.empty { (text) } }
}

/// At phone width each row is a card, and each cell shows its heading.
pub(super) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
) -> Markup {
    html! {
        table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody {
                @for row in rows {
                    tr { @for (heading, cell) in headings.iter().zip(row) { td data-heading=(heading) { div { (cell) } } } }
                }
            }
        }
    }
}

pub(super) fn text(text: impl std::fmt::Display) -> Markup {
    html! { (text.to_string()) }
}
