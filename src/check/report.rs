//! The findings, with the objects that share one gathered under it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use crate::terminal::{BOLD, plain, styled};

/// How many of a finding's objects the text output names.
const MAX_SHOWN: usize = 5;

#[derive(Default)]
pub(super) struct Report(BTreeMap<Finding, BTreeSet<String>>);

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
        self.0.entry(finding).or_default().insert(object.into());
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

    pub(super) fn blockers(&self) -> usize {
        self.0.keys().filter(|finding| finding.level == Level::Blocker).count()
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        for (Finding { level, problem, remedy, .. }, objects) in &self.0 {
            let mut shown: Vec<_> = objects.iter().take(MAX_SHOWN).cloned().collect();
            if objects.len() > MAX_SHOWN {
                shown.push(format!("and {} more, which -o json shows", objects.len() - MAX_SHOWN));
            }
            let level = styled(BOLD, &format!("{level:?}"));
            let [problem, found, remedy] = [problem, &shown.join(", "), remedy].map(|it| plain(it));
            text += &format!("{level}  {problem}\n  Found  {found}\n  To do  {remedy}\n\n");
        }
        if self.blockers() == 0 {
            text += "Nothing stands in the way of Sluice.\n";
        }
        text
    }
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
        }
        let findings = self.0.iter().map(|(finding, objects)| Item { finding, objects }).collect();
        Whole { ready: self.blockers() == 0, findings }.serialize(serializer)
    }
}
