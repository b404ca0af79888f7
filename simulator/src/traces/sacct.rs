//! The output of Slurm's `sacct --parsable2`: a header, and then a job or one of its steps on each line.

use csv::{ReaderBuilder, StringRecord, Trim};
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::{Fault, Row, Trace};

const FORMAT: &str = "sacct --allocations --parsable2 --format=JobID,User,Account,Partition,Submit,Elapsed,Timelimit,ReqTRES";
const ID: [&str; 2] = ["JobID", "JobIDRaw"];
const SEPARATORS: [char; 4] = ['|', '\t', ';', ','];
const GPU: &str = "nvidia.com/gpu";

struct Line<'a> {
    header: &'a StringRecord,
    cells: &'a StringRecord,
}

pub(super) fn is_header(line: &str) -> bool {
    separator(line).is_some()
}

/// The first that sets a column of job IDs apart. `sacct --delimiter` can choose another than the bar.
fn separator(header: &str) -> Option<char> {
    let is_command = header.contains("--format") || header.contains(" -o");
    SEPARATORS
        .into_iter()
        .find(|&it| !is_command && header.contains(it) && header.split(it).any(is_id))
}

fn is_id(column: &str) -> bool {
    ID.iter().any(|id| column.trim_matches([' ', '"']).eq_ignore_ascii_case(id))
}

pub(super) fn parse(text: &str) -> Result<Trace, Fault> {
    let separator = text.lines().find_map(separator).unwrap_or('|');
    let mut builder = ReaderBuilder::new();
    // `sacct` itself quotes nothing, and a job's name may begin with a quote.
    builder
        .delimiter(separator as u8)
        .quoting(separator != '|')
        .comment(Some(b'#'))
        .trim(Trim::All)
        .flexible(true)
        .has_headers(false);
    let (mut trace, mut header) = (Trace::default(), None);
    for cells in builder.from_reader(text.as_bytes()).into_records() {
        let cells = cells.map_err(|error| {
            (error.position().map_or(1, csv::Position::line), error.to_string())
        })?;
        let number = cells.position().map_or(1, csv::Position::line);
        let cells = StringRecord::from_iter(cells.iter().map(|it| it.trim_matches('"')));
        let is_title = header.is_none() && !cells.iter().any(is_id);
        if is_title
            || cells.iter().all(str::is_empty)
            || *header.get_or_insert_with(|| cells.clone()) == cells
        {
            continue;
        }
        let line = Line { header: header.as_ref().unwrap_or(&cells), cells: &cells };
        match line.row().map_err(|why| (number, why))? {
            Some(row) => trace.rows.push(Row { line: number, ..row }),
            None => trace.skipped += 1,
        }
    }
    Ok(trace)
}

impl Line<'_> {
    /// `None` for a step, or for a job that never ran.
    fn row(&self) -> Result<Option<Row>, String> {
        if self.cells.len() != self.header.len() {
            let (count, expected) = (self.cells.len(), self.header.len());
            return Err(format!(
                "it has {count} fields, and the header has {expected}; if names have the separator in them, leave out JobName"
            ));
        }
        let id = self.cell(&ID).map_or("", |(_, id)| id);
        if id.contains('.') {
            return Ok(None);
        }
        let submitted = self.required(&["Submit"], |_, text| time(text))?;
        let length = match (
            self.cell(&["Start"]),
            self.cell(&["End"]),
            self.cell(&["Elapsed", "ElapsedRaw"]),
        ) {
            (Some((_, start)), Some((_, end)), None) => {
                time(end).zip(time(start)).and_then(|(end, start)| u64::try_from(end - start).ok())
            }
            _ => Some(self.required(&["ElapsedRaw", "Elapsed"], |name, text| {
                if name == "Elapsed" { duration(text) } else { text.parse().ok() }
            })?),
        };
        let Some(length) = length.filter(|it| *it > 0) else { return Ok(None) };
        let limit = self.optional(&["Timelimit", "TimelimitRaw"], |name, text| match text {
            "UNLIMITED" | "Partition_Limit" | "INVALID" => Some(0),
            _ if name == "Timelimit" => duration(text),
            _ => text.parse::<u64>().ok()?.checked_mul(60),
        })?;
        let tres = self
            .optional(&["AllocTRES", "ReqTRES"], |_, text| resources(text))?
            .unwrap_or_default();
        let of_tres =
            |wanted: &str| tres.iter().find(|(name, _)| name == wanted).map(|(_, amount)| *amount);
        let cpus = of_tres("cpu").map_or_else(
            || self.required(&["AllocCPUS", "NCPUS", "ReqCPUS"], |_, text| amount(text)),
            Ok,
        )?;
        if cpus == 0 {
            return Ok(None);
        }
        let nodes =
            of_tres("node").or(self.optional(&["NNodes", "AllocNodes"], |_, text| amount(text))?);
        let typed_gpus = || {
            tres.iter()
                .filter(|(name, _)| name.starts_with("gres/gpu:"))
                .fold(0_u64, |sum, (_, it)| sum.saturating_add(*it))
        };
        let text = |name| self.cell(&[name]).map(|(_, it)| it.to_owned());
        Ok(Some(Row {
            line: 0,
            id: id.to_owned(),
            submitted,
            length,
            limit: limit.filter(|it| *it > 0),
            user: text("User"),
            queues: ["Account", "Partition"].into_iter().filter_map(text).collect(),
            pods: nodes.unwrap_or(1).max(1),
            requests: vec![
                ("cpu", cpus),
                ("memory", of_tres("mem").unwrap_or(0)),
                (GPU, of_tres("gres/gpu").unwrap_or_else(typed_gpus)),
            ],
        }))
    }

    /// The first of these columns that is not empty, with its name.
    fn cell(&self, names: &[&'static str]) -> Option<(&'static str, &str)> {
        names.iter().find_map(|&name| {
            let text =
                self.cells.get(self.header.iter().position(|it| it.eq_ignore_ascii_case(name))?)?;
            (!text.is_empty()).then_some((name, text))
        })
    }

    fn optional<T>(
        &self,
        names: &[&'static str],
        read: impl Fn(&str, &str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let read = |(name, text)| {
            read(name, text)
                .ok_or_else(|| format!("{name} {text:.80?} is not as sacct writes it by default"))
        };
        self.cell(names).map(read).transpose()
    }

    fn required<T>(
        &self,
        names: &[&'static str],
        read: impl Fn(&str, &str) -> Option<T>,
    ) -> Result<T, String> {
        self.optional(names, read)?.ok_or_else(|| {
            format!("it has no {}; export the trace with {FORMAT}", names.join(" or "))
        })
    }
}

/// As in `2027-01-31T12:00:00`, or in seconds since 1970. The time zone plays no part.
fn time(text: &str) -> Option<i64> {
    let seconds = text.parse::<u32>().ok().map(i64::from);
    seconds.or_else(|| {
        Some(
            Offset::UTC
                .to_timestamp(text.parse::<DateTime>().ok().filter(|_| text.contains(':'))?)
                .ok()?
                .as_second(),
        )
    })
}

/// `[DAYS-][HOURS:]MINUTES:SECONDS`.
fn duration(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Vec<u32> = clock.split(':').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let seconds = matches!(parts.len(), 2 | 3)
        .then(|| parts.iter().fold(0, |sum, part| sum * 60 + u64::from(*part)))?;
    Some(u64::from(days.parse::<u32>().ok()?) * 86_400 + seconds)
}

/// As in `cpu=8,mem=64G,node=1,gres/gpu=2`.
fn resources(text: &str) -> Option<Vec<(String, u64)>> {
    let entry = |entry: &str| {
        entry.split_once('=').and_then(|(name, it)| Some((name.to_owned(), amount(it)?)))
    };
    text.split(',').map(entry).collect()
}

/// Each suffix is 1,024 times the one before.
fn amount(text: &str) -> Option<u64> {
    let number = text.trim_end_matches(['K', 'M', 'G', 'T', 'P']);
    let power = ["", "K", "M", "G", "T", "P"].iter().position(|it| **it == text[number.len()..])?;
    let number = number.parse::<f64>().ok().filter(|it| it.is_finite() && *it >= 0.0)?;
    Some((number * 1024_f64.powi(power as i32)).round() as u64)
}
