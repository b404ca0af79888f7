//! Resource-hours, from the UsageRecords.

use std::collections::BTreeMap;
use std::io;

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{SpanRelativeTo, Timestamp};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use sluice_crds::{Quantity, UsageRecordSpec};

use crate::text::plain;

/// Use is kept by the day in UTC, and each day counts that overlaps the span.
#[derive(Clone, Default)]
pub struct Query {
    pub since: Option<Timestamp>,
    /// It is not part of the span.
    pub until: Option<Timestamp>,
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum By {
    #[default]
    Queue,
    User,
    Namespace,
}

/// What one user used of one resource on one day.
pub struct Use<'a> {
    pub day: Date,
    /// The queue, user or namespace.
    pub name: &'a str,
    pub resource: &'a str,
    pub flavor: &'a str,
    pub hours: f64,
}

/// Its fields are the JSON of `sluice usage`.
pub struct Row {
    by: &'static str,
    pub name: String,
    pub resource: String,
    pub flavor: String,
    pub hours: f64,
}

/// Hours, by name, resource and flavor.
pub struct Totals(By, BTreeMap<[String; 3], f64>);

impl Query {
    pub fn uses<'a>(
        &'a self,
        record: &'a UsageRecordSpec,
        by: By,
    ) -> impl Iterator<Item = Use<'a>> {
        let rows = record
            .users
            .iter()
            .filter(|it| self.namespace.as_ref().is_none_or(|own| *own == it.namespace));
        let days =
            rows.filter_map(|row| Some((row.day.parse().ok().filter(|it| self.covers(*it))?, row)));
        days.flat_map(move |(day, row)| {
            let name = match by {
                By::Queue => &record.cluster_queue,
                By::User => &row.user,
                By::Namespace => &row.namespace,
            };
            row.seconds.iter().map(move |(resource, it)| Use {
                day,
                name,
                resource,
                flavor: &row.flavor,
                hours: it.max(0.0) / 3600.0,
            })
        })
    }

    fn covers(&self, day: Date) -> bool {
        midnight(day).zip(day.tomorrow().ok().and_then(midnight)).is_some_and(|(start, end)| {
            self.since.is_none_or(|since| since < end)
                && self.until.is_none_or(|until| start < until)
        })
    }
}

impl By {
    pub fn word(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::User => "user",
            Self::Namespace => "namespace",
        }
    }
}

impl Totals {
    pub fn new(by: By) -> Self {
        Self(by, BTreeMap::new())
    }

    pub fn add(&mut self, query: &Query, record: &UsageRecordSpec) {
        for it in query.uses(record, self.0) {
            *self.1.entry([it.name, it.resource, it.flavor].map(str::to_owned)).or_default() +=
                it.hours;
        }
    }

    pub fn rows(self) -> Vec<Row> {
        let row = |([name, resource, flavor], hours): ([String; 3], f64)| Row {
            by: self.0.word(),
            name,
            resource,
            flavor,
            hours: (hours * 1e6).round() / 1e6,
        };
        self.1.into_iter().map(row).collect()
    }
}

/// The unit in which people read the resource, and its name.
pub fn unit_of(resource: &str) -> (f64, &'static str) {
    let is_in_bytes =
        resource == "memory" || resource.ends_with("storage") || resource.starts_with("hugepages-");
    if is_in_bytes { (Quantity::from_units(1 << 30).to_f64(), "Gi") } else { (1.0, "") }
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

/// Takes a date, a time, or how long ago.
pub fn time(text: &str) -> Result<Timestamp, &'static str> {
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

pub fn midnight(day: Date) -> Option<Timestamp> {
    Offset::UTC.to_timestamp(day.into()).ok()
}

pub fn csv(by: &str, rows: &[Row]) -> io::Result<String> {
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
    Vec::from_iter(plain(cell).split(';').map(guard)).join(";")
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
            let query = Query { since: time(since).ok(), until: time(until).ok(), namespace: None };
            ["2027-01-01", "2027-01-02", "2027-01-03"].map(|day| query.covers(day.parse().unwrap()))
        };
        assert_eq!(days("2027-01-02", "2027-01-03"), [false, true, false]);
        assert_eq!(days("2027-01-01T23:00:00Z", "2027-01-02T00:00:01Z"), [true, true, false]);
        assert_eq!(days("2027-01-02T23:00:00-02:00", ""), [false, false, true]);
        assert_eq!(time("7d").unwrap().duration_until(Timestamp::now()).as_hours(), 168);
        assert!(["01/02/2027", "7", "soon"].iter().all(|it| time(it).is_err()));
    }
}
