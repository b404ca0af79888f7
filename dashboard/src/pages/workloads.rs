//! The list of Workloads, with its filters.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use maud::{Markup, html};
use serde::Deserialize;
use sluice_views::workloads::Row;

use super::context::{Context, Problem, parse_query};
use super::layout::Page;
use super::parts::{
    Standing, address, amounts, badge, empty, job, name_of, queue_of, span, table, text, user,
};

const PAGE: usize = 50;
const MAX_CHOICES: usize = 1000;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filter {
    q: String,
    user: String,
    namespace: String,
    queue: String,
    state: String,
    page: usize,
}

impl Filter {
    fn keeps(&self, row: &Row, words: &[String]) -> bool {
        let is = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let has = |word: &String| {
            let submitter = row.submitter.as_deref().unwrap_or_default();
            [&row.name, &row.namespace, name_of(row), submitter, &row.reason]
                .iter()
                .any(|it| it.to_lowercase().contains(word))
        };
        is(&self.namespace, &row.namespace)
            && is(&self.state, Standing::of(row).word())
            && (is(&self.queue, &row.local_queue)
                || row.cluster_queue.as_ref() == Some(&self.queue))
            && (self.user.is_empty() || self.user == row.user())
            && words.iter().all(has)
    }

    fn address(&self, page: usize) -> String {
        let Self { q, user, namespace, queue, state, .. } = self;
        let page = page.to_string();
        address(
            "/workloads",
            &[
                ("q", q),
                ("user", user),
                ("namespace", namespace),
                ("queue", queue),
                ("state", state),
                ("page", &page),
            ],
        )
    }
}

pub(crate) fn workloads(context: &Context<'_>, query: &str) -> Result<Page, Problem> {
    let filter: Filter = parse_query(query)?;
    let words = Vec::from_iter(filter.q.split_whitespace().map(str::to_lowercase));
    let mut rows = Vec::from_iter(context.rows().filter(|it| filter.keeps(it, &words)));
    rows.sort_by_key(|it| (Standing::of(it) == Standing::Finished, Reverse(it.created)));
    let pages = rows.len().div_ceil(PAGE).max(1);
    let page = filter.page.clamp(1, pages);
    let cells = rows.iter().skip((page - 1) * PAGE).take(PAGE).map(|it| {
        let (age, why) = (text(span(it.created, context.now)), html! { span.why { (it.reason) } });
        [
            job(it),
            badge(it),
            user(&it.user()),
            queue_of(it),
            amounts(&it.resources),
            age,
            context.start_of(it),
            why,
        ]
    });
    let all = context.rows();
    let users = BTreeSet::from_iter(all.clone().map(Row::user));
    let body = html! {
        h1 { "Workloads " span.quiet { (rows.len()) } }
        form.filters role="search" action="/workloads" {
            label.wide { "Search" input type="search" name="q" value=(filter.q) placeholder="A name, a user or a reason"; }
            (choice("User", "user", &filter.user, users.iter().map(String::as_str)))
            (choice("Namespace", "namespace", &filter.namespace, BTreeSet::from_iter(all.clone().map(|it| &*it.namespace))))
            (choice("Queue", "queue", &filter.queue, BTreeSet::from_iter(all.clone().filter_map(|it| it.cluster_queue.as_deref()))))
            (choice("State", "state", &filter.state, Standing::ALL.map(Standing::word)))
            noscript { button { "Filter" } }
        }
        section #workloads {
            @if all.clone().next().is_none() {
                (empty("There are no Workloads that you may see. Give a job the label kueue.x-k8s.io/queue-name, and it shows here."))
            } @else if rows.is_empty() {
                p.empty { "No Workload matches. " a href="/workloads" { "Show all" } }
            } @else {
                (table(["Job", "State", "User", "Queue", "Resources", "Age", "Starts", "Why"], cells))
            }
            @if pages > 1 {
                nav.pages aria-label="Pages" {
                    span { @if page > 1 { a rel="prev" href=(filter.address(page - 1)) { "Newer" } } }
                    span.quiet { "Page " (page) " of " (pages) }
                    span { @if page < pages { a rel="next" href=(filter.address(page + 1)) { "Older" } } }
                }
            }
        }
    };
    Ok(Page::new("Workloads", "Workloads", body))
}

/// What the address chooses is offered even if no Workload has it.
fn choice<'a>(
    label: &str,
    name: &str,
    chosen: &'a str,
    values: impl IntoIterator<Item = &'a str>,
) -> Markup {
    let mut values = Vec::from_iter(values.into_iter().take(MAX_CHOICES));
    values.extend(Some(chosen).filter(|it| !it.is_empty() && !values.contains(it)));
    html! {
        label {
            (label)
            select name=(name) {
                option value="" selected[chosen.is_empty()] { "All" }
                @for value in values { option value=(value) selected[value == chosen] { (value) } }
            }
        }
    }
}
