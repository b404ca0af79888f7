//! `sluice usage`: resource-hours, from the UsageRecords.

use std::io;

use jiff::Timestamp;
use kube::api::ListParams;
use serde::Serialize;
use sluice_crds::UsageRecord;
use sluice_views::usage::{self, Query, Row, Totals, csv, time, unit_of};

use crate::cluster::{Cluster, Error};
use crate::terminal::{self, PrintError, Table};

#[derive(clap::Args)]
#[command(
    after_help = "TIME is a date (2027-01-31), a time (2027-01-31T12:00:00Z), or so long ago (7d, 36h). \
    Use is kept by the day in UTC, and each day counts that overlaps the span. With -n, only that namespace counts.\n\n\
    Example:\n  sluice usage --since 30d --by user -o csv"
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

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    if args.since.zip(args.until).is_some_and(|(since, until)| until <= since) {
        let why = "--until must be after --since; for one day, give that day and the next";
        return Err(Error::Request(why.into()));
    }
    let namespace = cluster.is_namespace_given.then(|| cluster.namespace.clone());
    let query = Query { since: args.since, until: args.until, namespace };
    let by = match args.by {
        By::Queue => usage::By::Queue,
        By::User => usage::By::User,
        By::Namespace => usage::By::Namespace,
    };
    let mut totals = Totals::new(by);
    cluster
        .visit(None, ListParams::default(), |it: UsageRecord| totals.add(&query, &it.spec))
        .await?;
    let (by, rows) = (by.word(), Rows { rows: totals.rows() });
    let text = match args.output {
        Format::Table => Ok(table(by, &rows.rows)),
        Format::Json => {
            serde_json::to_string_pretty(&rows).map(|it| it + "\n").map_err(io::Error::from)
        }
        Format::Csv => csv(by, &rows.rows),
    };
    Ok(terminal::print(&text.map_err(PrintError::from)?)?)
}

fn table(by: &str, rows: &[Row]) -> String {
    let mut table = Table::new(&[&by.to_uppercase(), "RESOURCE", "FLAVOR", "HOURS"]);
    for Row { name, resource, flavor, hours, .. } in rows {
        let (unit, suffix) = unit_of(resource);
        table.row(&[name, resource, flavor, &format!("{:.2}{suffix}", hours / unit)]);
    }
    table.text()
}
