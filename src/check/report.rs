//! The findings, with the objects that share one gathered under it, and what would change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};
use sluice_controllers::memory::Change;

use crate::terminal::{BOLD, Table, plain, styled};

/// How many of a finding's objects the text output names.
const MAX_SHOWN: usize = 5;
/// How many changes of each action the text output lists.
const MAX_CHANGES_SHOWN: usize = 20;

#[derive(Default)]
pub(super) struct Report {
    findings: BTreeMap<Finding, BTreeSet<String>>,
    /// Sorted by action. `None` if they are not known.
    pub(super) changes: Option<Vec<Change>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Finding {
    level: Level,
    /// A stable identifier, for the JSON output.
    reason: &'static str,
    problem: String,
    remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Level {
    Blocker,
    Warning,
}

impl Report {
    pub(super) fn add(
        &mut self,
        level: Level,
        reason: &'static str,
        problem: impl Into<String>,
        remedy: impl Into<String>,
        object: impl Into<String>,
    ) {
        let finding = Finding { level, reason, problem: problem.into(), remedy: remedy.into() };
        self.findings.entry(finding).or_default().insert(object.into());
    }

    pub(super) fn blocker(
        &mut self,
        reason: &'static str,
        problem: impl Into<String>,
        remedy: impl Into<String>,
        object: impl Into<String>,
    ) {
        self.add(Level::Blocker, reason, problem, remedy, object);
    }

    pub(super) fn has(&self, reason: &str) -> bool {
        self.findings.keys().any(|finding| finding.reason == reason)
    }

    pub(super) fn blockers(&self) -> usize {
        self.findings.keys().filter(|finding| finding.level == Level::Blocker).count()
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        for (Finding { level, problem, remedy, .. }, objects) in &self.findings {
            let mut shown: Vec<_> = objects.iter().take(MAX_SHOWN).cloned().collect();
            if objects.len() > MAX_SHOWN {
                shown.push(format!("and {} more, which -o json shows", objects.len() - MAX_SHOWN));
            }
            let level = styled(BOLD, &format!("{level:?}"));
            let [problem, found, remedy] = [problem, &shown.join(", "), remedy].map(|it| plain(it));
            text += &format!("{level}  {problem}\n  Found  {found}\n  To do  {remedy}\n\n");
        }
        text.extend(self.changes.as_deref().map(changes_text));
        if self.blockers() == 0 {
            text += "Nothing stands in the way of Sluice.\n";
        }
        text
    }
}

fn changes_text(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "If Sluice took over now, it would admit and evict nothing, and charge the same.\n"
            .into();
    }
    let mut table = Table::new(&["WOULD", "OBJECT", "WHY"]);
    for alike in changes.chunk_by(|a, b| a.action == b.action) {
        for Change { action, kind, namespace, name, why } in alike.iter().take(MAX_CHANGES_SHOWN) {
            table.row(&[&format!("{action:?}"), &format!("{kind} {namespace}/{name}"), why]);
        }
        if let Some(more @ 1..) = alike.len().checked_sub(MAX_CHANGES_SHOWN) {
            table.row(&["", &format!("and {more} more"), "-o json shows them"]);
        }
    }
    format!("If Sluice took over now:\n{}\n", table.text())
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Item<'a> {
            #[serde(flatten)]
            finding: &'a Finding,
            objects: &'a BTreeSet<String>,
        }
        #[derive(Serialize)]
        struct Whole<'a> {
            ready: bool,
            findings: Vec<Item<'a>>,
            changes: &'a Option<Vec<Change>>,
        }
        let findings =
            self.findings.iter().map(|(finding, objects)| Item { finding, objects }).collect();
        Whole { ready: self.blockers() == 0, findings, changes: &self.changes }
            .serialize(serializer)
    }
}
