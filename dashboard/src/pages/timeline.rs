//! A queue's running and expected work over time.

use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use sluice_views::workloads::Row;

use super::context::Context;
use super::meters::percent;
use super::parts::{address_of, empty, name_of, span};

/// Of what runs, and of what waits.
const MAX_BARS: usize = 15;
/// The minutes that may be between two marks of the axis.
const STEPS: [i64; 11] = [5, 15, 30, 60, 120, 360, 720, 1440, 2880, 10_080, 43_200];

struct Bar<'a> {
    row: &'a Row,
    start: Timestamp,
    end: Option<Timestamp>,
}

pub(super) fn timeline(context: &Context<'_>, rows: &[&Row]) -> Markup {
    let (snapshot, now) = (context.state.snapshot(), context.now);
    let mut running = Vec::from_iter(rows.iter().filter(|it| it.holds_quota()).map(|&row| Bar {
        row,
        start: row.admitted.unwrap_or(now),
        end: snapshot.engine.expected_end(&row.key()),
    }));
    let mut expected = Vec::from_iter(rows.iter().filter_map(|&row| {
        let start = context.expected_start(row)?.time?.max(now);
        let end =
            snapshot.engine.expected_length(&row.key()).and_then(|it| start.checked_add(it).ok());
        Some(Bar { row, start, end })
    }));
    running.sort_by_key(|it| it.end.unwrap_or(Timestamp::MAX));
    expected.sort_by_key(|it| it.start);
    let bars = Vec::from_iter(running.iter().take(MAX_BARS).chain(expected.iter().take(MAX_BARS)));
    let Some(first) = bars.iter().map(|it| it.start).min() else {
        return empty(match context.sees_every_workload() {
            true => "Nothing runs, and no start can be foreseen.",
            false => {
                "None of the work that you may see runs here, or has a start that can be foreseen."
            }
        });
    };
    let last = bars.iter().map(|it| it.end.unwrap_or(it.start)).fold(now, Timestamp::max);
    let ahead = last
        .duration_since(now)
        .max(now.duration_since(first) / 4)
        .max(SignedDuration::from_mins(10));
    let behind = now.duration_since(first).clamp(ahead / 10, ahead);
    let at = |time: Timestamp| {
        let seconds = (time.duration_since(now) + behind).as_secs_f64();
        (seconds / (1.05 * (behind + ahead).as_secs_f64())).clamp(0.0, 1.0)
    };
    let step = STEPS
        .map(SignedDuration::from_mins)
        .into_iter()
        .find(|it| *it * 4 > ahead)
        .unwrap_or(ahead);
    let ticks =
        (0..4).filter(|it| step * *it <= ahead).filter_map(|it| now.checked_add(step * it).ok());
    let left_out = running.len() + expected.len() - bars.len();
    html! {
        div.timeline {
            span {}
            svg.axis aria-hidden="true" {
                @for tick in ticks {
                    text x=(percent(at(tick))) y="12" text-anchor="middle" { @if tick == now { "now" } @else { "+" (span(now, tick)) } }
                }
            }
            @for Bar { row, start, end } in bars {
                @let (from, to) = (at(*start), end.map_or(1.0, at));
                @let starts = if row.holds_quota() { "runs".into() } else { format!("starts in {}", span(now, *start)) };
                @let ends = end.map_or("its end is not known".into(), |it| format!("ends in {}", span(now, it)));
                a href=(address_of(row)) { bdi { (name_of(row)) } }
                svg role="img" aria-label={ (starts) ", and " (ends) } {
                    title { (row.user()) ": " (starts) ", and " (ends) }
                    rect.(if row.holds_quota() { "runs" } else { "expected" }).open[end.is_none()] x=(percent(from)) width=(percent((to - from).max(0.004))) y="4" height="14" rx="3" {}
                    line x1=(percent(at(now))) x2=(percent(at(now))) y2="100%" {}
                }
            }
        }
        p.quiet {
            i.runs {} "Runs. " i.expected {} "Is expected to. A faint bar has no known end."
            @if left_out > 0 { " " (left_out) " more start or end later." }
        }
    }
}
