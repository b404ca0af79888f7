//! One ClusterQueue: its line, who holds its quota, and its limits.

use std::cmp::Reverse;

use maud::{Markup, html};
use sluice_crds::{Quantity, QueuePolicySpec, ResourceList, SubmitterLimit};
use sluice_engine::{BudgetView, QuotaNodeView};
use sluice_views::holders::by_user;
use sluice_views::usage::unit_of;
use sluice_views::workloads::Row;

use super::context::{Context, Problem};
use super::layout::Page;
use super::meters::{bar, legend, meter, scarcest_first};
use super::parts::{address, amounts, empty, job, short, span, table, text, user, when};
use super::timeline::timeline;

const MAX_LISTED: usize = 25;

pub(crate) fn queue(context: &Context<'_>, name: &str) -> Result<Page, Problem> {
    let path = context.trees().and_then(|roots| path_to(roots, name)).unwrap_or_default();
    let rows =
        Vec::from_iter(context.rows().filter(|it| it.cluster_queue.as_deref() == Some(name)));
    if path.is_empty() && rows.is_empty() {
        return Err(Problem::not_found(format!(
            "There is no ClusterQueue {name} that you may see."
        )));
    }
    let (node, cohorts) = (path.first().copied(), path.iter().skip(1).rev());
    let body = html! {
        p.trail { a href="/" { "Overview" } @for it in cohorts { " / " (it.name) } }
        h1 { (name) " " span.quiet { "ClusterQueue" } }
        @if let Some(why) = node.and_then(|it| it.inactive.as_ref()) { p.notice.bad { "It admits nothing: " (why) } }
        section #quota {
            div.heading { h2 { "Quota" } (legend()) }
            @match node.zip(path.last()) {
                Some((node, root)) => div.meters { @for row in scarcest_first(node, root) { (meter(row)) } },
                None if context.viewer.sees_queues => (empty("This ClusterQueue does not exist.")),
                None => (empty("You may not list ClusterQueues, cohorts and flavors.")),
            }
        }
        section #line { h2 { "In line" } (line(context, name, &rows, node)) }
        section #timeline { h2 { "Timeline" } (timeline(context, &rows)) }
        div.columns.even {
            section #holders { h2 { "Who holds it" } (holders(context, &rows, node)) }
            section #limits { h2 { "Limits and budgets" } (limits(context, name)) }
        }
    };
    Ok(Page::new("Overview", name, body))
}

/// From the queue up to its root.
fn path_to<'a>(nodes: &'a [QuotaNodeView], name: &str) -> Option<Vec<&'a QuotaNodeView>> {
    nodes.iter().find_map(|node| {
        let is_it = node.kind == "ClusterQueue" && node.name == name;
        let below = if is_it { Vec::new() } else { path_to(&node.children, name)? };
        Some([below, vec![node]].concat())
    })
}

fn line(context: &Context<'_>, name: &str, rows: &[&Row], node: Option<&QuotaNodeView>) -> Markup {
    let mut waiting = Vec::from_iter(rows.iter().filter(|it| it.waits()));
    waiting.sort_by_key(|it| {
        (it.position.unwrap_or(usize::MAX), Reverse(it.priority), it.waiting_since)
    });
    let all =
        node.filter(|_| !context.sees_every_workload()).map_or(0, |it| it.waiting.max(0) as usize);
    let cells = waiting.iter().take(MAX_LISTED).map(|it| {
        let position = it
            .position
            .filter(|_| context.viewer.sees_queues)
            .map_or("–".into(), |it| it.to_string());
        let waited = text(span(it.waiting_since, context.now));
        [
            text(position),
            job(it),
            user(&it.user()),
            amounts(&it.resources),
            waited,
            context.start_of(it),
            html! { span.why { (it.reason) } },
        ]
    });
    html! {
        @if !waiting.is_empty() { (table(["Place", "Job", "User", "Asks for", "Waited", "Starts", "Why"], cells)) }
        @else if all == 0 { (empty("Nothing waits.")) }
        @if waiting.len() > MAX_LISTED {
            p { a href=(address("/workloads", &[("queue", name), ("state", "waiting")])) { "All " (waiting.len()) " that wait" } }
        }
        @if all > waiting.len() { p.quiet { (all - waiting.len()) " more wait in namespaces that you may not see." } }
    }
}

fn holders(context: &Context<'_>, rows: &[&Row], node: Option<&QuotaNodeView>) -> Markup {
    let mut users = by_user(rows.iter().copied().filter(|it| it.holds_quota()));
    let quotas = node.map(|it| scarcest_first(it, it)).unwrap_or_default();
    let mut others = ResourceList::new();
    for row in &quotas {
        let sum = others.entry(row.resource.clone()).or_insert(Quantity::ZERO);
        *sum = sum.saturating_add(row.used);
    }
    let scarcest = quotas.first().map_or("", |it| &it.resource);
    let part = |list: &ResourceList| list.get(scarcest).map_or(0.0, |it| it.to_f64());
    let whole = part(&others);
    others.retain(|name, rest| {
        let seen: i128 =
            users.iter().filter_map(|it| Some(it.resources.get(name)?.amount_of(name))).sum();
        *rest = Quantity::from_amount(name, (rest.amount_of(name) - seen).max(0));
        *rest != Quantity::ZERO
    });
    users.sort_by(|a, b| part(&b.resources).total_cmp(&part(&a.resources)));
    let holds =
        |list: &ResourceList| html! { (amounts(list)) (bar([("used", part(list))], whole)) };
    let rest =
        if context.sees_every_workload() { "Pods that no Workload covers" } else { "Others" };
    let rest =
        (!others.is_empty()).then(|| [html! { span.quiet { (rest) } }, html! {}, holds(&others)]);
    if users.is_empty() && rest.is_none() {
        return empty("Nobody.");
    }
    let cells = users
        .iter()
        .take(MAX_LISTED)
        .map(|it| [user(&it.user), text(it.running), holds(&it.resources)]);
    html! {
        (table(["User", "Jobs", "Holds"], cells.chain(rest)))
        @if users.len() > MAX_LISTED { p.quiet { "And " (users.len() - MAX_LISTED) " more users." } }
    }
}

fn limits(context: &Context<'_>, name: &str) -> Markup {
    let viewer = context.viewer;
    let Some(QueuePolicySpec { limits, backfill, min_runtime, max_runtime, .. }) =
        context.state.policies.get(name).filter(|_| viewer.sees_policies).map(|it| &it.spec)
    else {
        return empty(if viewer.sees_policies {
            "It has no QueuePolicy."
        } else {
            "You may not list QueuePolicies."
        });
    };
    let times = [
        ("Longest run", max_runtime.as_ref()),
        ("Not preempted for", min_runtime.as_ref()),
        ("First in line is protected after", backfill.as_ref().map(|it| &it.protect_after)),
    ];
    let budgets = context.state.snapshot().engine.budgets(name);
    let knows_use = context.state.usage.is_some();
    let is_shown = |it: &&BudgetView| {
        viewer.sees_usage || it.user.as_ref().is_none_or(|it| *it == viewer.name)
    };
    html! {
        div.meters { @for it in budgets.iter().filter(is_shown).take(MAX_LISTED) { (budget(context, it, knows_use)) } }
        dl {
            @for it in limits { dt { (whom(it)) } dd { (limit(it)) } }
            @for (name, time) in times { @if let Some(time) = time { dt { (name) } dd { (time.0) } } }
        }
    }
}

fn whom(limit: &SubmitterLimit) -> String {
    let users = limit
        .users
        .iter()
        .map(|it| if it == SubmitterLimit::EVERYONE { "Each user".into() } else { it.clone() });
    Vec::from_iter(users.chain(limit.groups.iter().map(|it| format!("Group {it}")))).join(", ")
}

fn limit(limit: &SubmitterLimit) -> String {
    let resources =
        limit.max_resources.iter().map(|(name, most)| format!("{most} {}", short(name)));
    let hours = limit.budget.iter().flat_map(|it| {
        it.resource_hours.iter().map(|(name, most)| {
            format!("{most} {}-hours a {}", short(name), format!("{:?}", it.period).to_lowercase())
        })
    });
    let others = [
        limit.max_workloads.map(|it| format!("{it} jobs")),
        limit.max_priority.map(|it| format!("priority {it}")),
    ];
    let all = Vec::from_iter(resources.chain(others.into_iter().flatten()).chain(hours));
    if all.is_empty() { "no limit".into() } else { format!("at most {}", all.join(", ")) }
}

fn budget(context: &Context<'_>, it: &BudgetView, knows_use: bool) -> Markup {
    let whose = it.user.clone().or(it.group.as_ref().map(|it| format!("Group {it}")));
    let (unit, suffix) = unit_of(&it.resource);
    let [used, most] =
        [it.used_hours, it.hours].map(|hours| format!("{:.0}{suffix}", hours / unit));
    html! {
        div.meter {
            div {
                span { b { bdi { (whose.as_deref().unwrap_or("The queue")) } } " " span.quiet { (short(&it.resource)) "-hours" } }
                span.figure { b { (if knows_use { &used } else { "?" }) } span.quiet { " / " (most) } }
            }
            (bar([(if it.used_hours < it.hours { "used" } else { "failing" }, it.used_hours)], it.hours))
            small { "Renews " (when(it.renewal, context.now)) }
        }
    }
}
