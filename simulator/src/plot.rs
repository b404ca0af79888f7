//! Use against quota over time: a row of charts for each queue, and a chart for each resource.

use std::path::Path;
use std::{fs, io};

use plotters::coord::Shift;
use plotters::prelude::*;

use super::simulation::{Outcome, Series};

const CHART: (u32, u32) = (440, 210);
const LEGEND_HEIGHT: u32 = 28;
const MAX_COLUMNS: usize = 4;
const MAX_CHARTS: usize = 400;
/// More changes than this are merged, each run of them into its peak.
const MAX_STEPS: usize = 1000;
const FONT: &str = "sans-serif";
const USED: RGBColor = RGBColor(66, 133, 180);
const BORROWED: RGBColor = RGBColor(240, 170, 60);
const QUOTA: RGBColor = RGBColor(190, 40, 40);

type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Returns a remark if charts were left out.
pub(super) fn draw(path: &Path, outcome: &Outcome) -> io::Result<Option<String>> {
    let mut rows = Vec::new();
    for (name, queue) in &outcome.queues {
        rows.extend(queue.series.chunks(MAX_COLUMNS).map(|row| (name, row)));
    }
    let columns = rows.iter().map(|(_, row)| row.len()).max().unwrap_or(1);
    let left_out = rows.split_off(rows.len().min(MAX_CHARTS / columns));
    // What runs for ever shows in the margin after the last change.
    let end = (outcome.end.as_secs_f64() * 1.04).max(1.0);
    let mut svg = String::new();
    let size = (CHART.0 * columns as u32, CHART.1 * rows.len() as u32 + LEGEND_HEIGHT);
    let page = |page: Area<'_>| -> Drawn {
        page.fill(&WHITE)?;
        let (top, charts) = page.split_vertically(LEGEND_HEIGHT);
        legend(&top)?;
        let grid = charts.split_evenly((rows.len().max(1), columns));
        for (areas, (queue, row)) in grid.chunks(columns).zip(&rows) {
            for (area, series) in areas.iter().zip(*row) {
                chart(area, queue, series, end)?;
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
    let entries = [("used", USED, 5), ("above the quota", BORROWED, 5), ("quota", QUOTA, 1)];
    for ((label, colour, half), x) in entries.into_iter().zip([56, 136, 286]) {
        area.draw(&Rectangle::new([(x, 14 - half), (x + 18, 14 + half)], colour.filled()))?;
        area.draw(&Text::new(label, (x + 24, 8), (FONT, 16)))?;
    }
    Ok(())
}

fn chart(area: &Area<'_>, queue: &str, series: &Series, end: f64) -> Drawn {
    let top = series.steps.iter().map(|step| step.1).fold(series.quota, f64::max);
    let is_bytes = series.resource.contains("memory")
        || series.resource.contains("storage")
        || series.resource.starts_with("hugepages-");
    let [mib, gib, tib] = [20, 30, 40].map(|power| 2f64.powi(power));
    let sizes = [(4.0 * tib, tib, ", TiB"), (gib, gib, ", GiB"), (0.0, mib, ", MiB")];
    let (_, scale, unit) =
        sizes.into_iter().find(|it| is_bytes && top >= it.0).unwrap_or((0.0, 1.0, ""));
    let times =
        [(432_000.0, 86_400.0, "days"), (18_000.0, 3600.0, "hours"), (300.0, 60.0, "minutes")];
    let (_, tick, time_unit) =
        times.into_iter().find(|it| end >= it.0).unwrap_or((0.0, 1.0, "seconds"));
    let (end, quota) = (end / tick, series.quota / scale);
    let height = if top > 0.0 { top / scale * 1.1 } else { 1.0 };

    let mut chart = ChartBuilder::on(area)
        .caption(format!("{queue}: {} ({}{unit})", series.resource, series.flavor), (FONT, 18))
        .margin(8)
        .x_label_area_size(36)
        .y_label_area_size(44)
        .build_cartesian_2d(0.0..end, 0.0..height)?;
    let number = |value: &f64| format!("{}", (value * 1e3).round() / 1e3);
    let mut axes = chart.configure_mesh();
    axes.disable_mesh().x_labels(8).y_labels(6).x_desc(time_unit).label_style((FONT, 15));
    axes.x_label_formatter(&number).y_label_formatter(&number).draw()?;
    let runs = series.steps.chunks(series.steps.len().div_ceil(MAX_STEPS));
    let peak = |run: &[(f64, f64)]| run.iter().map(|it| it.1).fold(0.0, f64::max);
    let steps: Vec<_> = runs.map(|run| (run[0].0 / tick, peak(run) / scale)).collect();
    for (colour, ceiling) in [(BORROWED, f64::MAX), (USED, quota)] {
        let ends = steps.iter().skip(1).map(|step| step.0).chain([end]);
        let spans = steps.iter().zip(ends);
        let corners =
            spans.flat_map(|(&(from, used), to)| [from, to].map(|x| (x, used.min(ceiling))));
        chart.draw_series(AreaSeries::new(corners, 0.0, colour))?;
    }
    let quota_line = LineSeries::new([(0.0, quota), (end, quota)], QUOTA.stroke_width(2));
    chart.draw_series(quota_line).map(drop)
}
