//! A simulation's report, for people.

use sluice_crds::Quantity;
use sluice_engine::format_duration;
use sluice_simulator::report::{Report, ResourceRow, Seconds, SkippedRow, Waits, WorkloadRow};

use crate::terminal::{Table, plain};

/// A table of jobs that would be longer is cut short.
pub(super) const MAX_ROWS: usize = 40;

pub(super) fn text(report: &Report<'_>) -> String {
    let count = |test: fn(&&WorkloadRow<'_>) -> bool| report.workloads.iter().filter(test).count();
    let mut summary = format!(
        "{} jobs in {}: {} finished, {} never started\n",
        report.workloads.len(),
        time(Some(report.duration)),
        count(|it| it.finished.is_some()),
        count(|it| it.admitted.is_none()),
    );
    for SkippedRow { kind, count, reason } in &report.skipped {
        summary += &format!("Skipped {count} {}: {reason}\n", plain(kind));
    }
    let headings = ["QUEUE", "SUBMITTED", "ADMITTED", "FINISHED", "PREEMPTIONS"];
    let timeline = jobs_table(&headings, report.workloads.iter(), |it| {
        let [submitted, admitted, finished] =
            [Some(it.submitted), it.admitted, it.finished].map(time);
        vec![it.queue.to_owned(), submitted, admitted, finished, it.preemptions.to_string()]
    });
    let stuck = report.workloads.iter().filter(|it| it.reason.is_some());
    let stuck = jobs_table(&["NEVER", "WHY"], stuck, |it| {
        let never = if it.admitted.is_some() { "finishes" } else { "starts" };
        vec![never.to_owned(), it.reason.unwrap_or_default().to_owned()]
    });
    let placed = report.workloads.iter().filter(|it| !it.places.is_empty());
    let placed = jobs_table(&["PODS BY DOMAIN"], placed, |it| vec![places_text(it)]);
    let sections =
        [timeline, placed, queues_table(report), waits_table(report), stuck, Some(summary)];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn places_text(row: &WorkloadRow<'_>) -> String {
    const MAX_DOMAINS: usize = 8;
    let domains = row.places.values().flatten();
    let shown =
        domains.clone().take(MAX_DOMAINS).map(|it| format!("{}={}", it.values.join("/"), it.count));
    let more = domains.count().checked_sub(MAX_DOMAINS).filter(|more| *more > 0);
    Vec::from_iter(shown.chain(more.map(|more| format!("and {more} more")))).join(" ")
}

fn queues_table(report: &Report<'_>) -> Option<String> {
    let of_queue = ["CLUSTERQUEUE", "JOBS", "STARTED", "MEAN WAIT", "MAX WAIT", "PREEMPTIONS"];
    let of_resource = ["FLAVOR", "RESOURCE", "QUOTA", "PEAK", "MEAN USE"];
    let mut table = Table::new(&[&of_queue[..], &of_resource[..]].concat());
    for queue in &report.queues {
        let [mean_wait, max_wait] = mean_and_longest(&queue.waits);
        let mut own = [
            queue.name.to_owned(),
            queue.workloads.to_string(),
            queue.waits.started.to_string(),
            mean_wait,
            max_wait,
            queue.preemptions.to_string(),
        ];
        let lines = queue.resources.iter().map(resource_cells);
        for cells in lines.chain(queue.resources.is_empty().then(Default::default)) {
            table.styled_row(std::mem::take(&mut own).iter().chain(&cells).map(|it| plain(it)));
        }
    }
    (!report.queues.is_empty()).then(|| table.text())
}

/// A mean over the few that started would hide the many that never do.
pub(super) fn mean_and_longest(waits: &Waits) -> [String; 2] {
    match (waits.started, waits.never_started) {
        (_, 0) => [waits.mean_wait, waits.max_wait].map(time),
        (0, _) => ["for ever", "for ever"].map(String::from),
        (started, never) => [
            format!("for ever for {never}, {} for {started}", time(waits.mean_wait)),
            "for ever".into(),
        ],
    }
}

/// Over the jobs that started. Left out if none of them waited.
fn waits_table(report: &Report<'_>) -> Option<String> {
    let has_errors = report.queues.iter().any(|it| it.waits.median_estimate_error.is_some());
    let headings = [
        "CLUSTERQUEUE",
        "SIZE",
        "STARTED",
        "SLOWDOWN",
        "MEAN WAIT",
        "MEDIAN",
        "90%",
        "99%",
        "MAX",
        "ESTIMATE ERROR",
    ];
    let columns = headings.len() - usize::from(!has_errors);
    let mut table = Table::new(&headings[..columns]);
    let queues = Vec::from_iter(
        report.queues.iter().filter(|it| it.waits.max_wait.is_some_and(|it| !it.0.is_zero())),
    );
    for queue in &queues {
        let sizes =
            queue.sizes.iter().filter(|_| queue.sizes.len() > 1).map(|it| ("", it.size, &it.waits));
        for (name, size, it) in [(queue.name, "all", &queue.waits)].into_iter().chain(sizes) {
            let slowdown = it.slowdown.map_or("-".into(), |it| format!("{it:.1}"));
            let times = [
                it.mean_wait,
                it.median_wait,
                it.p90_wait,
                it.p99_wait,
                it.max_wait,
                it.median_estimate_error,
            ];
            let cells = [plain(name), size.into(), it.started.to_string(), slowdown]
                .into_iter()
                .chain(times.map(time));
            table.styled_row(cells.take(columns));
        }
    }
    (!queues.is_empty()).then(|| table.text())
}

pub(super) fn resource_cells(row: &ResourceRow<'_>) -> [String; 5] {
    let quantity = |units: f64| {
        let amount = (units * Quantity::from_units(1).amount_of(row.resource) as f64).round();
        Quantity::from_amount(row.resource, amount as i128).to_string()
    };
    let share =
        if row.quota > 0.0 { format!("{:.0}%", row.mean / row.quota * 100.0) } else { "-".into() };
    [row.flavor.to_owned(), row.resource.to_owned(), quantity(row.quota), quantity(row.peak), share]
}

fn jobs_table<'a>(
    headings: &[&str],
    rows: impl Iterator<Item = &'a WorkloadRow<'a>>,
    cells: impl Fn(&WorkloadRow<'_>) -> Vec<String>,
) -> Option<String> {
    let rows: Vec<_> = rows.collect();
    let mut table = Table::new(&[&["JOB"], headings].concat());
    for row in rows.iter().take(MAX_ROWS) {
        let name = format!("{} {}/{}", row.kind, row.namespace, row.name);
        table.styled_row([name].iter().chain(&cells(row)).map(|it| plain(it)));
    }
    let more = match rows.len().saturating_sub(MAX_ROWS) {
        0 => String::new(),
        more => format!("and {more} more, which -o json shows\n"),
    };
    (!rows.is_empty()).then(|| table.text() + &more)
}

pub(super) fn time(seconds: Option<Seconds>) -> String {
    seconds.map_or("-".into(), |it| format_duration(it.0.as_secs_f64()))
}
