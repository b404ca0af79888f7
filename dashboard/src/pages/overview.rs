//! The cohort trees, what waits longest, and what fails.

use std::cmp::Reverse;

use maud::{Markup, html};
use sluice_engine::QuotaNodeView;

use super::context::Context;
use super::layout::Page;
use super::meters::{legend, meter, scarcest_first};
use super::parts::{Standing, address, badge, empty, job, span, table, text, user, when};

const MAX_LISTED: usize = 6;
const MAX_METERS: usize = 3;

pub(crate) fn overview(context: &Context<'_>) -> Page {
    let counted = [Standing::Running, Standing::Waiting, Standing::Failing, Standing::Stopped];
    let body = html! {
        h1 { "Overview" }
        @if !context.sees_every_workload() {
            p.notice { "You see the work of your own namespaces. That of others counts only in the sums of each queue." }
        }
        div.tiles {
            @for standing in counted {
                @let count = context.rows().filter(|it| Standing::of(it) == standing).count();
                a.tile.(standing.word()).zero[count == 0] href=(address("/workloads", &[("state", standing.word())])) {
                    b { (count) } span { (standing.word()) }
                }
            }
        }
        section #quota {
            div.heading { h2 { "Quota" } (legend()) }
            @match context.trees() {
                None => (empty("You may not list ClusterQueues, cohorts and flavors. The role kueue-queue-reader-role allows that.")),
                Some([]) => (empty("There are no ClusterQueues yet. Apply one with a ResourceFlavor and a LocalQueue, and it shows here.")),
                Some(roots) => ul.tree { @for root in roots { (branch(root, root)) } },
            }
        }
        div.columns {
            section #longest { h2 { "Waiting longest" } (longest(context)) }
            section #failing { h2 { "Failing" } (failing(context)) }
        }
    };
    Page::new("Overview", "Overview", body)
}

fn branch(node: &QuotaNodeView, root: &QuotaNodeView) -> Markup {
    let (rows, is_queue) = (scarcest_first(node, root), node.kind == "ClusterQueue");
    html! {
        li {
            div.node {
                div.name {
                    @if is_queue { a href={ "/queues/" (node.name) } { (node.name) } } @else { b { (node.name) } }
                    small {
                        @if !is_queue { "cohort · " }
                        @if node.waiting > 0 { span.is-waiting { (node.waiting) " waiting" } } @else { "none waiting" }
                        @if rows.len() > MAX_METERS { " · " (rows.len() - MAX_METERS) " more quotas" }
                    }
                    @if let Some(why) = &node.inactive { small.is-failing { "Admits nothing: " (why) } }
                }
                div.meters { @for row in rows.iter().take(MAX_METERS) { (meter(row)) } }
            }
            @if !node.children.is_empty() { ul { @for child in &node.children { (branch(child, root)) } } }
        }
    }
}

fn longest(context: &Context<'_>) -> Markup {
    let mut rows = Vec::from_iter(context.rows().filter(|it| it.waits()));
    rows.sort_by_key(|it| it.waiting_since);
    let cells = rows.iter().take(MAX_LISTED).map(|it| {
        [
            job(it),
            user(&it.user()),
            text(span(it.waiting_since, context.now)),
            context.start_of(it),
            html! { span.why { (it.reason) } },
        ]
    });
    if rows.is_empty() {
        empty("Nothing waits.")
    } else {
        table(["Job", "User", "For", "Starts", "Why"], cells)
    }
}

fn failing(context: &Context<'_>) -> Markup {
    let mut rows = Vec::from_iter(context.rows().filter_map(|it| Some((it.failing_since?, it))));
    rows.sort_by_key(|(since, it)| (!it.holds_quota(), Reverse(*since)));
    let cells = rows.iter().take(MAX_LISTED).map(|(since, it)| {
        [
            job(it),
            html! { (badge(it)) small { (when(*since, context.now)) } },
            html! { span.why { (it.reason) } },
        ]
    });
    if rows.is_empty() { empty("Nothing fails.") } else { table(["Job", "State", "Why"], cells) }
}
