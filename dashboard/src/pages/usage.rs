//! Resource-hours over a period, by queue and by user.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::Offset;
use maud::{Markup, html};
use serde::Deserialize;
use sluice_crds::UsageRecordSpec;
use sluice_views::usage::{By, Query, Totals, csv, midnight, unit_of};

use super::context::{Context, Problem, parse_query};
use super::layout::Page;
use super::meters::percent;
use super::parts::{COLOURS, address, empty, is_device, short};

/// Usage is kept no longer.
const MAX_DAYS: usize = 400;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    from: String,
    to: String,
    resource: String,
    by: By,
}

struct Period {
    /// Never empty.
    days: Vec<Date>,
    query: Query,
}

impl Period {
    fn new(context: &Context<'_>, choice: &Choice) -> Result<Self, Problem> {
        let date = |text: &str, default: Date| match text {
            "" => Ok(default),
            _ => {
                text.parse().ok().filter(|it: &Date| (1970..9000).contains(&it.year())).ok_or_else(
                    || Problem::malformed(format!("{text:?} is no date, such as 2027-01-31.")),
                )
            }
        };
        let last = date(&choice.to, Offset::UTC.to_datetime(context.now).date())?;
        let first = date(&choice.from, last.saturating_sub(29.days()))?;
        let [first, last] = [first.min(last), first.max(last)];
        let first = first.max(last.saturating_sub((MAX_DAYS as i64 - 1).days()));
        let query = Query {
            since: midnight(first),
            until: last.tomorrow().ok().and_then(midnight),
            namespace: None,
        };
        Ok(Self { days: first.series(1.day()).take_while(|it| *it <= last).collect(), query })
    }

    fn ends(&self) -> [String; 2] {
        [self.days.first(), self.days.last()].map(|it| it.map(Date::to_string).unwrap_or_default())
    }
}

fn records<'a>(context: &Context<'a>) -> Result<&'a [Arc<UsageRecordSpec>], Problem> {
    context
        .state
        .usage
        .as_deref()
        .filter(|_| context.viewer.sees_usage)
        .ok_or_else(|| Problem::forbidden("UsageRecords"))
}

pub(crate) fn usage_csv(context: &Context<'_>, query: &str) -> Result<String, Problem> {
    let choice: Choice = parse_query(query)?;
    let (period, mut totals) = (Period::new(context, &choice)?, Totals::new(choice.by));
    records(context)?.iter().for_each(|it| totals.add(&period.query, it));
    csv(choice.by.word(), &totals.rows()).map_err(|it| Problem::malformed(it.to_string()))
}

pub(crate) fn usage(context: &Context<'_>, query: &str) -> Result<Page, Problem> {
    let (records, choice) = (records(context)?, parse_query::<Choice>(query)?);
    let period = Period::new(context, &choice)?;
    let resources = BTreeSet::from_iter(
        records.iter().flat_map(|it| &it.users).flat_map(|it| it.seconds.keys()),
    );
    let resource = resources
        .iter()
        .min_by_key(|it| (***it != choice.resource, !is_device(it)))
        .map_or("", |it| it.as_str());
    let ([from, to], today) = (period.ends(), Offset::UTC.to_datetime(context.now).date());
    let body = html! {
        h1 { "Usage" }
        form.filters action="/usage" {
            label { "From" input type="date" name="from" value=(from); }
            label { "To" input type="date" name="to" value=(to); }
            label {
                "Resource"
                select name="resource" { @for it in &resources { option value=(it) selected[*it == resource] { (it) } } }
            }
            noscript { button { "Show" } }
            nav aria-label="Periods" {
                @for days in [7, 30, 90, 365] {
                    @let first = today.saturating_sub((days - 1).days()).to_string();
                    a href=(address("/usage", &[("from", &first), ("resource", resource)])) { (days) " days" }
                }
            }
        }
        @for by in [By::Queue, By::User] {
            section id=(by.word()) {
                div.heading {
                    h2 { "By " (by.word()) " " span.quiet { @if !resource.is_empty() { (unit_of(resource).1) " " (short(resource)) "-hours a day, in UTC" } } }
                    a download="usage.csv" href=(address("/usage.csv", &[("from", &from), ("to", &to), ("by", by.word())])) { "Download CSV" }
                }
                (chart(&period, series(records, &period, resource, by)))
            }
        }
    };
    Ok(Page::new("Usage", "Usage", body))
}

/// The hours of each day, for the largest users of the resource and then for the rest together.
fn series(
    records: &[Arc<UsageRecordSpec>],
    period: &Period,
    resource: &str,
    by: By,
) -> Vec<(String, Vec<f64>)> {
    let (mut all, unit) = (BTreeMap::<_, Vec<_>>::new(), unit_of(resource).0);
    let columns = HashMap::<_, _>::from_iter(period.days.iter().zip(0..));
    for it in records
        .iter()
        .flat_map(|it| period.query.uses(it, by))
        .filter(|it| it.resource == resource && it.hours > 0.0)
    {
        if let Some(&column) = columns.get(&it.day) {
            all.entry(it.name).or_insert_with(|| vec![0.0; columns.len()])[column] +=
                it.hours / unit;
        }
    }
    let mut all = Vec::from_iter(all.into_iter().map(|(name, days)| (name.to_owned(), days)));
    all.sort_by(|a, b| b.1.iter().sum::<f64>().total_cmp(&a.1.iter().sum()));
    let rest = all.split_off(all.len().min(COLOURS));
    let sums = (0..columns.len()).map(|column| rest.iter().map(|it| it.1[column]).sum());
    all.extend((!rest.is_empty()).then(|| (format!("{} others", rest.len()), sums.collect())));
    all
}

fn chart(period: &Period, series: Vec<(String, Vec<f64>)>) -> Markup {
    if series.is_empty() {
        return empty("Nothing was used in this period. Use is recorded once a minute.");
    }
    let below = |layer: usize, day: usize| series[..layer].iter().map(|it| it.1[day]).sum::<f64>();
    let highest = (0..period.days.len()).map(|day| below(series.len(), day)).fold(0.0, f64::max);
    let step = 10f64.powf(highest.log10().floor());
    let (top, width) = ((highest / step).ceil() * step, 1.0 / period.days.len() as f64);
    let class = |layer| if layer < COLOURS { format!("c{layer}") } else { "others".into() };
    let ([from, to], total) = (period.ends(), series.iter().flat_map(|it| &it.1).sum::<f64>());
    html! {
        div.chart {
            div.plot {
                div.scale { span { (number(top)) } span { (number(top / 2.0)) } span { "0" } }
                svg role="img" aria-label="Hours on each day. The list beside it has the sums." {
                    @for y in ["0.5", "50%", "100%"] { line x2="100%" y1=(y) y2=(y) {} }
                    @for (layer, (name, days)) in series.iter().enumerate() {
                        @for (day, hours) in days.iter().enumerate().filter(|it| *it.1 > 0.0) {
                            rect class=(class(layer)) x=(percent((day as f64 + 0.1) * width)) width=(percent(width * 0.8))
                                y=(percent(1.0 - below(layer + 1, day) / top)) height=(percent(hours / top)) {
                                title { (period.days[day]) ", " (name) ": " (number(*hours)) }
                            }
                        }
                    }
                }
                div.days { span { (from) } span { (to) } }
            }
            ol.sums {
                @for (layer, (name, days)) in series.iter().enumerate() {
                    @let sum = days.iter().sum::<f64>();
                    li { i class=(class(layer)) {} bdi { (name) } b { (number(sum)) } span.quiet { (format!("{:.0}%", sum / total * 100.0)) } }
                }
            }
        }
    }
}

fn number(hours: f64) -> String {
    let factor = if hours < 10.0 { 100.0 } else { 1.0 };
    ((hours * factor).round() / factor).to_string()
}
