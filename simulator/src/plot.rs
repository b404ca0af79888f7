//! Use against quota over time: a row of charts for each queue, with one for each resource and one for the jobs that wait.

use std::path::Path;
use std::{fs, io};

use plotters::coord::Shift;
use plotters::prelude::*;

use super::simulation::{Outcome, Series};

const CHART: (u32, u32) = (440, 210);
const LEGEND_HEIGHT: u32 = 28;
const MAX_COLUMNS: usize = 4;
const MAX_CHARTS: usize = 400;
/// A chart with more changes than this shows the mean of each of so many equal times.
const MAX_STEPS: usize = 380;
const FONT: &str = "sans-serif";
const USED: RGBColor = RGBColor(66, 133, 180);
const BORROWED: RGBColor = RGBColor(240, 170, 60);
const WAITING: RGBColor = RGBColor(130, 110, 170);
const QUOTA: RGBColor = RGBColor(190, 40, 40);

type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

type Steps = [(f64, f64)];

#[derive(Clone, Copy)]
enum Chart<'a> {
    Use(&'a Series),
    Waiting(&'a Steps),
}

/// Returns a remark if charts were left out.
pub(super) fn draw(path: &Path, outcome: &Outcome) -> io::Result<Option<String>> {
    let mut rows = Vec::new();
    for (name, queue) in &outcome.queues {
        let charts = queue.series.iter().map(Chart::Use).chain([Chart::Waiting(&queue.waiting)]);
        rows.extend(Vec::from_iter(charts).chunks(MAX_COLUMNS).map(|row| (name, row.to_vec())));
    }
    let columns = rows.iter().map(|(_, row)| row.len()).max().unwrap_or(1);
    let left_out = rows.split_off(rows.len().min(MAX_CHARTS / columns));
    // What runs for ever shows in the margin after the last change.
    let last_change = outcome.end.as_secs_f64();
    let times = [last_change, (last_change * 1.04).max(1.0)];
    let mut svg = String::new();
    let size = (CHART.0 * columns as u32, CHART.1 * rows.len() as u32 + LEGEND_HEIGHT);
    let page = |page: Area<'_>| -> Drawn {
        page.fill(&WHITE)?;
        let (top, charts) = page.split_vertically(LEGEND_HEIGHT);
        legend(&top)?;
        let grid = charts.split_evenly((rows.len().max(1), columns));
        for (areas, (queue, row)) in grid.chunks(columns).zip(&rows) {
            for (area, it) in areas.iter().zip(row) {
                chart(area, queue, *it, times)?;
            }
        }
        page.present()
    };
    page(SVGBackend::with_string(&mut svg, size).into_drawing_area()).map_err(io::Error::other)?;
    fs::write(path, svg)?;
    let Some((queue, _)) = left_out.first() else { return Ok(None) };
    Ok(Some(format!("The plot ends before {queue}: it has room for {MAX_CHARTS} charts")))
}

fn legend(area: &Area<'_>) -> Drawn {
    let entries = [
        ("used", USED, 5),
        ("above the quota", BORROWED, 5),
        ("quota", QUOTA, 1),
        ("waiting", WAITING, 5),
    ];
    for ((label, colour, half), x) in entries.into_iter().zip([56, 136, 286, 370]) {
        area.draw(&Rectangle::new([(x, 14 - half), (x + 18, 14 + half)], colour.filled()))?;
        area.draw(&Text::new(label, (x + 24, 8), (FONT, 16)))?;
    }
    Ok(())
}

fn chart(area: &Area<'_>, queue: &str, chart: Chart<'_>, [last_change, end]: [f64; 2]) -> Drawn {
    let (steps, quota, resource) = match chart {
        Chart::Use(it) => (&it.steps[..], it.quota, &it.resource[..]),
        Chart::Waiting(steps) => (steps, 0.0, ""),
    };
    let steps = merged(steps, last_change);
    let top = steps.iter().map(|step| step.1).fold(quota, f64::max);
    let is_bytes = resource.contains("memory")
        || resource.contains("storage")
        || resource.starts_with("hugepages-");
    let [mib, gib, tib] = [20, 30, 40].map(|power| 2f64.powi(power));
    let sizes = [(4.0 * tib, tib, ", TiB"), (gib, gib, ", GiB"), (0.0, mib, ", MiB")];
    let (_, scale, unit) =
        sizes.into_iter().find(|it| is_bytes && top >= it.0).unwrap_or((0.0, 1.0, ""));
    let times =
        [(432_000.0, 86_400.0, "days"), (18_000.0, 3600.0, "hours"), (300.0, 60.0, "minutes")];
    let (_, tick, time_unit) =
        times.into_iter().find(|it| end >= it.0).unwrap_or((0.0, 1.0, "seconds"));
    let (end, quota) = (end / tick, quota / scale);
    let height = if top > 0.0 { top / scale * 1.1 } else { 1.0 };
    let (caption, layers) = match chart {
        Chart::Use(it) => {
            (format!("{resource} ({}{unit})", it.flavor), vec![(BORROWED, f64::MAX), (USED, quota)])
        }
        Chart::Waiting(_) => ("jobs that wait".into(), vec![(WAITING, f64::MAX)]),
    };

    let mut chart = ChartBuilder::on(area)
        .caption(format!("{queue}: {caption}"), (FONT, 18))
        .margin(8)
        .x_label_area_size(36)
        .y_label_area_size(44)
        .build_cartesian_2d(0.0..end, 0.0..height)?;
    let number = |value: &f64| format!("{}", (value * 1e3).round() / 1e3);
    let mut axes = chart.configure_mesh();
    axes.disable_mesh().x_labels(8).y_labels(6).x_desc(time_unit).label_style((FONT, 15));
    axes.x_label_formatter(&number).y_label_formatter(&number).draw()?;
    let steps = Vec::from_iter(steps.iter().map(|(from, value)| (from / tick, value / scale)));
    for (colour, ceiling) in layers {
        let ends = steps.iter().skip(1).map(|step| step.0).chain([end]);
        let spans = steps.iter().zip(ends);
        let corners =
            spans.flat_map(|(&(from, used), to)| [from, to].map(|x| (x, used.min(ceiling))));
        chart.draw_series(AreaSeries::new(corners, 0.0, colour))?;
    }
    let quota_line = LineSeries::new([(0.0, quota), (end, quota)], QUOTA.stroke_width(2));
    if resource.is_empty() { Ok(()) } else { chart.draw_series(quota_line).map(drop) }
}

/// Keeps the area under the steps, so that the charts of queues that share a quota still add up to at most that.
fn merged(steps: &Steps, end: f64) -> Vec<(f64, f64)> {
    let Some(&(_, last)) = steps.last().filter(|_| steps.len() > MAX_STEPS) else {
        return steps.into();
    };
    let width = end / MAX_STEPS as f64;
    let mut means = Vec::from_iter((0..MAX_STEPS).map(|column| (column as f64 * width, 0.0)));
    for (&(from, value), to) in steps.iter().zip(steps.iter().skip(1).map(|it| it.0).chain([end])) {
        for (left, mean) in
            means.iter_mut().skip((from / width) as usize).take_while(|it| it.0 < to)
        {
            *mean += value * (to.min(*left + width) - from.max(*left)).max(0.0) / width;
        }
    }
    means.into_iter().chain([(end, last)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_peaks_do_not_become_plateaus_nor_outlast_the_end() {
        let peaks = (0..10_000)
            .flat_map(|it| [(f64::from(it) * 100.0, 128.0), (f64::from(it) * 100.0 + 1.0, 0.0)]);
        let steps = merged(&Vec::from_iter(peaks), 1e6);
        assert_eq!(steps.last(), Some(&(1e6, 0.0)));
        assert!(steps[..MAX_STEPS].iter().all(|(_, mean)| (1.2..1.4).contains(mean)), "{steps:?}");
    }
}
