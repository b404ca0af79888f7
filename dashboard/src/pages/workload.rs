//! One Workload: its explanation, history, pods and failures.

use std::cmp::Reverse;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use maud::{Markup, html};
use sluice_crds::keys;
use sluice_engine::{Explanation, ObjectKey, State, WorkloadRecord};
use sluice_views::explain::read_logs;
use sluice_views::pods::{self, PodRow};
use sluice_views::workloads::Row;
use sluice_views::{Error, Target};

use super::context::{Context, Problem};
use super::layout::Page;
use super::parts::{
    address_of, amounts, badge, empty, name_of, queue_of, span, table, text, user, when,
};

const MAX_PODS: usize = 100;
const MAX_HISTORY: usize = 30;

struct Happening {
    time: Timestamp,
    reason: String,
    message: String,
    is_warning: bool,
}

pub(crate) async fn workload(context: &Context<'_>, key: &ObjectKey) -> Result<Page, Problem> {
    let row = context.row(key)?;
    let (record, explanation) =
        explain(context, row).ok_or_else(|| Problem::not_found("It has just been deleted."))?;
    let (cluster, target) =
        (context.viewer.cluster.in_namespace(&key.namespace), Target::workload(&key.name)?);
    let failures =
        Vec::from_iter(record.true_condition(keys::PODS_FAILING).map(|it| it.message.clone()));
    let mut left_out = Vec::new();
    let (pods, events, logs) = futures::join!(
        pods::of(&cluster, &target, None),
        context.viewer.events.of(&cluster, row, &record.uid),
        read_logs(&cluster, &failures, &mut left_out)
    );
    let (kind, name) = (row.owner.as_ref().map_or("Workload", |it| &it.kind), name_of(row));
    let body = html! {
        p.trail { a href="/workloads" { "Workloads" } " / " (row.namespace) }
        div.heading {
            h1 { bdi { (name) } " " span.quiet { bdi { (kind) } } " " (badge(row)) }
            @if row.state != State::Finished { (action(row)) }
        }
        dl.facts {
            div { dt { "User" } dd { (user(&row.user())) } }
            div { dt { "Queue" } dd { (queue_of(row)) } }
            div { dt { (if row.holds_quota() { "Holds" } else { "Resources" }) } dd { (amounts(&row.resources)) } }
            div { dt { "Submitted" } dd { (when(row.created, context.now)) } }
            @if context.expected_start(row).is_some() { div { dt { "Starts" } dd { (context.start_of(row)) } } }
            @if let Some(time) = row.admitted { div { dt { "Started" } dd { (when(time, context.now)) } } }
        }
        section #explanation {
            h2 { "Explanation" }
            dl {
                @for (heading, text) in explanation.lines() {
                    dt { (heading) } dd.is-failing[matches!(heading, "Outlook" | "Pods failing")] { (text) }
                }
                @for log in logs.iter().flatten() { dt { "Log" } dd { pre { (log) } } }
            }
        }
        div.columns.even {
            section #pods { h2 { "Pods" } (pod_table(context, pods)) }
            section #history { h2 { "History" } (history(context, &record, &events)) }
        }
    };
    Ok(Page::new("Workloads", name, body))
}

fn explain(context: &Context<'_>, row: &Row) -> Option<(WorkloadRecord, Explanation)> {
    let (mut snapshot, key) = (context.state.snapshot(), row.key());
    let record = snapshot.engine.workload(&key)?.clone();
    let viewer = context.viewer;
    let full = snapshot.explain(&key, &|namespace| viewer.sees(namespace))?;
    let may_see = viewer.sees_queues && (viewer.sees_nodes || !full.shows_nodes());
    let explanation = if may_see { full } else { Explanation::of_status(&record) };
    Some((
        record,
        explanation.with_expected_start(context.expected_start(row).cloned().unwrap_or_default()),
    ))
}

fn action(row: &Row) -> Markup {
    let (verb, label) = if row.active { ("stop", "Stop") } else { ("resume", "Resume") };
    let question =
        row.holds_quota().then(|| format!("Stop {}? Its pods are deleted.", row.title()));
    html! {
        form method="post" action={ (address_of(row)) "/" (verb) } data-confirm=[question.filter(|_| row.active)] {
            button #action .primary[!row.active] { (label) }
        }
    }
}

/// Events expire, so the conditions are always a part of it.
fn history(
    context: &Context<'_>,
    record: &WorkloadRecord,
    events: &Result<Vec<Event>, String>,
) -> Markup {
    let created = Happening {
        time: record.created,
        reason: "Submitted".into(),
        message: String::new(),
        is_warning: false,
    };
    let held =
        record.status.conditions.iter().filter(|it| it.status == "True").map(|it| Happening {
            time: it.last_transition_time.0,
            reason: it.type_.clone(),
            message: it.message.clone(),
            is_warning: it.type_ == keys::PODS_FAILING,
        });
    let mut all = Vec::from_iter([created].into_iter().chain(held));
    let told = events.iter().flatten().filter_map(|it| {
        Some(Happening {
            time: it.last_timestamp.as_ref().or(it.metadata.creation_timestamp.as_ref())?.0,
            reason: it.reason.clone()?,
            message: it.message.clone().unwrap_or_default(),
            is_warning: it.type_.as_deref() == Some("Warning")
                && it.reason.as_deref() != Some("Pending"),
        })
    });
    let is_new = |it: &Happening| {
        it.time >= record.created
            && it.reason != "CreatedWorkload"
            && !all.iter().any(|known| (&known.reason, known.time) == (&it.reason, it.time))
    };
    all.extend(Vec::from_iter(told.filter(is_new)));
    all.reverse();
    all.sort_by_key(|it| Reverse(it.time));
    let evictions = record.status.scheduling_stats.iter().flat_map(|it| &it.evictions);
    html! {
        @for it in evictions { p.notice { "Evicted " (it.count) " time(s): " (it.reason) " " (it.underlying_cause) } }
        ol.history {
            @for it in all.iter().take(MAX_HISTORY) {
                li { span.quiet { (when(it.time, context.now)) } div { b.is-failing[it.is_warning] { (it.reason) } small { (it.message) } } }
            }
        }
        @if let Err(error) = events { p.quiet { "Events are left out: " (error) } }
    }
}

fn pod_table(context: &Context<'_>, pods: Result<Vec<PodRow>, Error>) -> Markup {
    let mut pods = match pods {
        Ok(pods) if pods.is_empty() => return empty("It has no pods."),
        Ok(pods) => pods,
        Err(Error::Forbidden(_)) => return empty("You may not list the pods of this namespace."),
        Err(error) => return empty(&format!("The pods cannot be listed: {error}")),
    };
    pods.sort_by_key(|it| ["Running", "Completed"].iter().position(|word| *word == it.status));
    let cells = pods.iter().take(MAX_PODS).map(|it| {
        let age = it.created.map(|it| span(it, context.now)).unwrap_or_default();
        let status =
            html! { (it.status) @if it.restarts > 0 { small { (it.restarts) " restart(s)" } } };
        [text(&it.name), status, text(it.node.as_deref().unwrap_or_default()), text(age)]
    });
    html! {
        (table(["Pod", "Status", "Node", "Age"], cells))
        @if pods.len() > MAX_PODS { p.quiet { "And " (pods.len() - MAX_PODS) " more." } }
    }
}
