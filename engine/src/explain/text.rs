//! An explanation as a few lines.

use indexmap::IndexMap;

use super::obstacles::Holder;
use super::{Explanation, ObstacleView, State};
use crate::estimate::{Certainty, ExpectedStart};
use crate::model::PROTECTED;

/// Jobs and users beyond this number are counted, and not named.
const MAX_NAMED: usize = 4;

type Line = (&'static str, String);

impl Explanation {
    /// Each line with its heading. The text may hold whatever a user wrote.
    pub fn lines(&self) -> Vec<Line> {
        let outlook = "it can never fit as things are set up, however long it waits";
        let mut lines = Vec::from_iter(self.can_never_fit.then(|| ("Outlook", outlook.into())));
        lines.extend([("State", self.state_text()), ("Queue", self.queue_text())]);
        lines.extend(self.worker_cluster.clone().map(|name| ("Worker cluster", name)));
        lines.extend(self.expected_start_text().map(|text| ("Starts", text)));
        // The obstacles say the same, and more.
        let is_spelt_out = self.cause == Some("Unassignable") && !self.obstacles.is_empty();
        lines.extend(self.reason.clone().filter(|_| !is_spelt_out).map(|text| ("Why", text)));
        let is_protected =
            is_spelt_out && self.reason.as_ref().is_some_and(|it| it.starts_with(PROTECTED));
        lines.extend(
            is_protected.then(|| ("Protected", "nothing that would delay it may start".into())),
        );
        lines.extend(self.stored_reason.clone().map(|text| ("Last status", text)));
        if !self.waits_for.is_empty() {
            let jobs = some_of(self.waits_for.iter().cloned(), self.waits_for.len());
            lines.push(("Waits for", jobs));
        }
        let mut told = None;
        for obstacle in &self.obstacles {
            lines.extend(obstacle.line());
            // The same jobs tend to hold every resource of a flavor.
            let jobs: Vec<_> = obstacle.holders.iter().map(|holder| &holder.job).collect();
            if !jobs.is_empty() && told.as_ref() != Some(&jobs) {
                lines.extend(obstacle.holder_lines());
                told = Some(jobs);
            }
        }
        lines.extend(self.preempted_by.clone().map(|text| ("Preempted by", text)));
        lines.extend(self.pods_failing.clone().map(|text| ("Pods failing", text)));
        lines.extend(self.remedies.iter().map(|text| ("To start", text.clone())));
        lines
    }

    fn expected_start_text(&self) -> Option<String> {
        let ExpectedStart { time, kind, reason } = &self.expected_start;
        Some(match time.zip(*kind) {
            Some((time, Certainty::Promise)) => format!(
                "by {time}; a promise, which only a higher priority or lost capacity can break"
            ),
            Some((time, Certainty::Guess)) => {
                format!("about {time}; a guess, from what runs and waits now")
            }
            None => format!("no estimate: {}", reason.as_ref()?),
        })
    }

    fn state_text(&self) -> String {
        let state = match self.state {
            State::Pending => "waiting",
            State::QuotaReserved => "has quota, and is not yet admitted",
            State::Admitted => "admitted",
            State::Finished => "finished",
        };
        let by = self.submitter.as_ref().map(|user| format!("submitted by {user}"));
        let by = by.as_deref().unwrap_or("no known submitter");
        format!("{state}; {by}; Workload {}", self.workload)
    }

    fn queue_text(&self) -> String {
        let mut text =
            if self.local_queue.is_empty() { "none".into() } else { self.local_queue.clone() };
        text.extend(self.cluster_queue.as_ref().map(|name| format!(" (ClusterQueue {name})")));
        text += &format!("; priority {}", self.priority);
        text.extend(self.place.map(|it| format!("; number {} of {} in line", it.position, it.of)));
        text
    }
}

impl ObstacleView {
    /// A submitter's limit has no line of text, since the reason is all that there is to say of it.
    fn line(&self) -> Option<Line> {
        let pod_set = self.pod_set.as_deref()?;
        let of = if pod_set == "main" { String::new() } else { format!(" (pod set {pod_set})") };
        Some(match &self.flavor {
            Some(flavor) => ("Flavor", format!("{flavor}{of}: {}", self.message)),
            None => ("Why", format!("{}{of}", self.message)),
        })
    }

    fn holder_lines(&self) -> Vec<Line> {
        let describe = |Holder { job, submitter, amount, .. }: &Holder| match submitter {
            Some(user) => format!("{job} ({amount}, {user})"),
            None => format!("{job} ({amount})"),
        };
        let mut lines =
            vec![("Held by", some_of(self.holders.iter().map(describe), self.holder_count))];
        if self.holder_count > MAX_NAMED && !self.users.is_empty() {
            let users = self.users.iter().map(|part| format!("{} ({})", part.user, part.amount));
            lines.push(("By user", some_of(users, self.users.len())));
        }
        let mut spared = IndexMap::<_, Vec<_>>::new();
        for holder in &self.holders {
            spared.entry(holder.not_preempted_because).or_default().push(holder.job.clone());
        }
        for (why, jobs) in spared.into_iter().filter_map(|(why, jobs)| Some((why?, jobs))) {
            let count = jobs.len();
            let is_all = count == self.holders.len();
            let whom = if is_all { "any of them".into() } else { some_of(jobs.into_iter(), count) };
            lines.push(("Can't preempt", format!("{whom}: {why}")));
        }
        lines
    }
}

fn some_of(items: impl Iterator<Item = String>, count: usize) -> String {
    let named = items.take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    match count.saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
