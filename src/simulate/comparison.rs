//! Two simulations of the same work, side by side.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::Serialize;
use sluice_simulator::report::{QueueRow, Report, WorkloadRow};

use super::tables::{MAX_ROWS, mean_and_longest, resource_cells, time};
use crate::terminal::Table;

#[derive(Serialize)]
pub(super) struct Comparison<'a> {
    pub(super) before: Report<'a>,
    pub(super) after: Report<'a>,
}

impl Comparison<'_> {
    pub(super) fn text(&self) -> String {
        let [before, after] = [&self.before, &self.after].map(|it| time(Some(it.duration)));
        format!(
            "{}\n{}The last change is at {before} before, and at {after} after\n",
            self.queues(),
            self.jobs()
        )
    }

    fn queues(&self) -> String {
        let mut all = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, report) in [&self.before, &self.after].into_iter().enumerate() {
            report.queues.iter().for_each(|it| all.entry(it.name).or_default()[side] = figures(it));
        }
        let mut table = Table::new(&["CLUSTERQUEUE", "", "BEFORE", "AFTER"]);
        for (mut name, sides) in all {
            let is_new = |it: &&(String, String)| sides[0].iter().all(|old| old.0 != it.0);
            for (figure, _) in sides[0].iter().chain(sides[1].iter().filter(is_new)) {
                let [before, after] = sides
                    .each_ref()
                    .map(|all| all.iter().find(|it| it.0 == *figure).map_or("-", |it| &it.1));
                table.row(&[std::mem::take(&mut name), figure, before, after]);
            }
        }
        table.text()
    }

    /// Those whose start has moved most come first.
    fn jobs(&self) -> String {
        // The replicas of a Deployment have one name.
        let mut after = HashMap::<_, VecDeque<_>>::new();
        self.after
            .workloads
            .iter()
            .for_each(|it| after.entry(title(it)).or_default().push_back(it));
        let start = |it: &WorkloadRow<'_>| it.admitted.map_or(std::time::Duration::MAX, |it| it.0);
        let pairs = self
            .before
            .workloads
            .iter()
            .filter_map(|it| Some([it, after.get_mut(&title(it))?.pop_front()?]));
        let mut changed = Vec::from_iter(
            pairs.filter(|[a, b]| (start(a), a.preemptions) != (start(b), b.preemptions)),
        );
        changed.sort_by_key(|[a, b]| std::cmp::Reverse(start(a).abs_diff(start(b))));
        let mut table =
            Table::new(&["JOB", "ADMITTED BEFORE", "AFTER", "PREEMPTIONS BEFORE", "AFTER"]);
        for pair in changed.iter().take(MAX_ROWS) {
            let [a, b] = pair.map(|it| it.admitted.map_or("never".into(), |it| time(Some(it))));
            let [c, d] = pair.map(|it| it.preemptions.to_string());
            table.row(&[&title(pair[0]), &a, &b, &c, &d]);
        }
        match changed.len() {
            0 => "Every job starts when it did, and is preempted as often\n".into(),
            1..=MAX_ROWS => table.text() + "\n",
            count => {
                format!("{}and {} more, which -o json shows\n\n", table.text(), count - MAX_ROWS)
            }
        }
    }
}

fn title(job: &WorkloadRow<'_>) -> String {
    format!("{} {}/{}", job.kind, job.namespace, job.name)
}

fn figures(queue: &QueueRow<'_>) -> Vec<(String, String)> {
    let [mean, longest] = mean_and_longest(&queue.waits);
    let own = [
        ("jobs started", format!("{} of {}", queue.waits.started, queue.workloads)),
        ("mean wait", mean),
        ("longest wait", longest),
        ("preemptions", queue.preemptions.to_string()),
    ];
    let uses =
        queue.resources.iter().map(resource_cells).map(|[flavor, resource, quota, _, share]| {
            (format!("mean use of {resource} ({flavor})"), format!("{share} of {quota}"))
        });
    own.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(uses).collect()
}
