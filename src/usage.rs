//! `sluice usage`: resource-hours, from the UsageRecords.

use std::collections::BTreeMap;
use std::io;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SpanRelativeTo, Timestamp};
use kube::api::ListParams;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use sluice_crds::{Quantity, UsageRecord};

use crate::cluster::{Cluster, Error};
use crate::terminal::{self, PrintError, Table};

#[derive(clap::Args)]
#[command(
    after_help = "TIME is a date (2027-01-31), a time (2027-01-31T12:00:00Z), or so long ago (7d, 36h). \
    Use is kept by the day in UTC, and each day counts that overlaps the span. With -n, only that namespace counts."
)]
pub(crate) struct Args {
    /// The start of the span [default: the oldest record]
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// The end of the span, which is not part of it [default: the newest record]
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
    /// What the first column is
    #[arg(long, value_name = "WHOM", default_value = "queue")]
    by: By,
    /// A table for people, JSON for programs, or CSV for a spreadsheet
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Queue,
    User,
    Namespace,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

#[derive(Serialize)]
struct Rows {
    rows: Vec<Row>,
}

struct Row {
    by: &'static str,
    name: String,
    resource: String,
    flavor: String,
    hours: f64,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    if args.since.zip(args.until).is_some_and(|(since, until)| until <= since) {
        let why = "--until must be after --since; for one day, give that day and the next";
        return Err(Error::Request(why.into()));
    }
    let mut seconds = BTreeMap::<_, f64>::new();
    let add = |UsageRecord { spec, .. }| {
        let is_in_namespace =
            |namespace: &str| !cluster.is_namespace_given || namespace == cluster.namespace;
        for row in
            spec.users.iter().filter(|it| args.covers(&it.day) && is_in_namespace(&it.namespace))
        {
            let name = match args.by {
                By::Queue => &spec.cluster_queue,
                By::User => &row.user,
                By::Namespace => &row.namespace,
            };
            for (resource, amount) in &row.seconds {
                *seconds.entry([name, resource, &row.flavor].map(String::clone)).or_default() +=
                    amount.max(0.0);
            }
        }
    };
    cluster.visit(None, ListParams::default(), add).await?;
    let by = args.by.word();
    let row = |([name, resource, flavor], seconds): ([String; 3], f64)| Row {
        by,
        name,
        resource,
        flavor,
        hours: (seconds / 3600.0 * 1e6).round() / 1e6,
    };
    let rows = Rows { rows: seconds.into_iter().map(row).collect() };
    let text = match args.output {
        Format::Table => Ok(table(by, &rows.rows)),
        Format::Json => {
            serde_json::to_string_pretty(&rows).map(|it| it + "\n").map_err(io::Error::from)
        }
        Format::Csv => csv(by, &rows.rows),
    };
    Ok(terminal::print(&text.map_err(PrintError::from)?)?)
}

impl Args {
    fn covers(&self, day: &str) -> bool {
        let Some((start, end)) =
            day.parse::<Date>().ok().and_then(|it| midnight(it).zip(midnight(it.tomorrow().ok()?)))
        else {
            return false;
        };
        self.since.is_none_or(|since| since < end) && self.until.is_none_or(|until| start < until)
    }
}

impl By {
    fn word(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::User => "user",
            Self::Namespace => "namespace",
        }
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for (key, text) in
            [(self.by, &self.name), ("resource", &self.resource), ("flavor", &self.flavor)]
        {
            map.serialize_entry(key, text)?;
        }
        map.serialize_entry("hours", &self.hours)?;
        map.end()
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        let span = text
            .parse::<jiff::Span>()
            .ok()?
            .to_duration(SpanRelativeTo::days_are_24_hours())
            .ok()?;
        Timestamp::now().checked_sub(span.abs()).ok()
    };
    let civil = || Offset::UTC.to_timestamp(text.parse().ok()?).ok();
    text.parse()
        .ok()
        .or_else(civil)
        .or_else(ago)
        .ok_or("write it as 2027-01-31, 2027-01-31T12:00:00Z, 7d or 36h")
}

fn midnight(day: Date) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(day.into()).ok()
}

fn table(by: &str, rows: &[Row]) -> String {
    let mut table = Table::new(&[&by.to_uppercase(), "RESOURCE", "FLAVOR", "HOURS"]);
    for Row { name, resource, flavor, hours, .. } in rows {
        let is_in_bytes = resource == "memory"
            || resource.ends_with("storage")
            || resource.starts_with("hugepages-");
        let hours = match is_in_bytes {
            true => format!("{:.2}Gi", hours / Quantity::from_units(1 << 30).to_f64()),
            false => format!("{hours:.2}"),
        };
        table.row(&[name, resource, flavor, &hours]);
    }
    table.text()
}

fn csv(by: &str, rows: &[Row]) -> io::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record([by, "resource", "flavor", "hours"])?;
    for Row { name, resource, flavor, hours, .. } in rows {
        writer.write_record([
            as_text(name),
            as_text(resource),
            as_text(flavor),
            hours.to_string(),
        ])?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().map_err(io::Error::other)?).into_owned())
}

/// A spreadsheet takes a cell that begins with an apostrophe for text. It may also split a line at semicolons.
fn as_text(cell: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    Vec::from_iter(terminal::plain(cell).split(';').map(guard)).join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_name_stays_text_in_a_spreadsheet() {
        let row = |name: &str| Row {
            by: "user",
            name: name.into(),
            resource: "cpu".into(),
            flavor: "f".into(),
            hours: 1.5,
        };
        let text =
            csv("user", &["=1+1", " @x", "a,\"b\"", "\t-1", "a;+1", "bob@example.com"].map(row))
                .unwrap();
        let names = Vec::from_iter(
            text.lines().skip(1).map(|line| line.strip_suffix(",cpu,f,1.5").unwrap()),
        );
        assert_eq!(names, ["'=1+1", "' @x", r#""a,""b""""#, r"\t-1", "a;'+1", "bob@example.com"]);
    }

    #[test]
    fn a_day_counts_if_it_overlaps_the_span() {
        let days = |since, until| {
            let args = Args {
                since: time(since).ok(),
                until: time(until).ok(),
                by: By::Queue,
                output: Format::Csv,
            };
            ["2027-01-01", "2027-01-02", "2027-01-03"].map(|day| args.covers(day))
        };
        assert_eq!(days("2027-01-02", "2027-01-03"), [false, true, false]);
        assert_eq!(days("2027-01-01T23:00:00Z", "2027-01-02T00:00:01Z"), [true, true, false]);
        assert_eq!(days("2027-01-02T23:00:00-02:00", ""), [false, false, true]);
        assert_eq!(time("7d").unwrap().duration_until(Timestamp::now()).as_hours(), 168);
        assert!(["01/02/2027", "7", "soon"].iter().all(|it| time(it).is_err()));
    }
}
