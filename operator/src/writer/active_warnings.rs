//! The warnings that still apply, and when the Event of each is next checked.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use sluice_controllers::model::object::ObjectRef;
use sluice_controllers::model::{Task, Warnings};
use sluice_engine::{Event, Name};
use tokio::time::Instant;

/// The first check comes soon, since the Event may have been lost, or be an old one from before a restart.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const USUAL_PAUSE: Duration = Duration::from_mins(1);
/// The pause grows by this for each warning, so that many of them do not load the API server.
const SPACING: Duration = Duration::from_millis(100);
/// This pause plus the age at which an Event is renewed is less than an Event's time to live.
const LONGEST_PAUSE: Duration = Duration::from_mins(15);

#[derive(Debug, Default)]
pub(crate) struct ActiveWarnings {
    /// Most tasks have one, and a map has room for eleven.
    by_task: HashMap<Task, BTreeMap<Name, Box<ActiveWarning>>>,
    schedule: BTreeSet<(Instant, Task, Name)>,
}

#[derive(Debug)]
struct ActiveWarning {
    subject: ObjectRef,
    event: Event,
    due: Instant,
    pause: Duration,
}

impl ActiveWarnings {
    /// Replaces the task's warnings, and returns those that are new.
    pub(super) fn set(
        &mut self,
        task: &Task,
        warnings: Warnings,
        now: Instant,
    ) -> Vec<(ObjectRef, Event)> {
        let mut active_warnings = self.by_task.remove(task).unwrap_or_default();
        active_warnings.retain(|uid, reported| {
            let stands = warnings.get(uid).is_some_and(|(_, event)| *event == reported.event);
            if !stands {
                self.schedule.remove(&(reported.due, task.clone(), uid.clone()));
            }
            stands
        });
        let mut news = Vec::new();
        for (uid, (subject, event)) in warnings {
            active_warnings.entry(uid).or_insert_with_key(|uid| {
                // A warning applies to every version of its subject, so a restart gives its Event the same name.
                let subject = ObjectRef { version: Name::default(), ..subject };
                let due = now + self.stretched(FIRST_PAUSE);
                self.schedule.insert((due, task.clone(), uid.clone()));
                news.push((subject.clone(), event.clone()));
                Box::new(ActiveWarning { subject, event, due, pause: FIRST_PAUSE })
            });
        }
        if !active_warnings.is_empty() {
            self.by_task.insert(task.clone(), active_warnings);
        }
        news
    }

    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.by_task.keys()
    }

    pub(super) fn ready_at(&self, is_open: &dyn Fn(&str) -> bool) -> Option<Instant> {
        self.first(is_open).map(|(due, ..)| *due)
    }

    /// A warning whose Event is due for a check. The next check is scheduled whatever the outcome of this one.
    pub(super) fn pop(
        &mut self,
        now: Instant,
        is_open: &dyn Fn(&str) -> bool,
    ) -> Option<(ObjectRef, Event)> {
        let first = self.first(is_open).filter(|(due, ..)| *due <= now)?.clone();
        let (_, task, uid) = self.schedule.take(&first)?;
        let pause = USUAL_PAUSE.min(self.by_task.get(&task)?.get(&uid)?.pause * 2);
        let due = now + self.stretched(pause);
        let warning = self.by_task.get_mut(&task)?.get_mut(&uid)?;
        (warning.due, warning.pause) = (due, pause);
        self.schedule.insert((due, task, uid));
        Some((warning.subject.clone(), warning.event.clone()))
    }

    fn first(&self, is_open: &dyn Fn(&str) -> bool) -> Option<&(Instant, Task, Name)> {
        self.schedule.iter().find(|(_, task, uid)| {
            let warning = self.by_task.get(task).and_then(|of_task| of_task.get(uid));
            warning.is_some_and(|it| is_open(&it.subject.key.namespace))
        })
    }

    fn stretched(&self, pause: Duration) -> Duration {
        let count = self.schedule.len().try_into().unwrap_or(u32::MAX);
        SPACING.saturating_mul(count).clamp(pause, LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use sluice_crds::Workload;
    use sluice_engine::ObjectKey;

    use super::*;
    use sluice_controllers::model::Plan;
    use sluice_controllers::model::object::Kind;

    #[test]
    fn a_warning_is_new_once_and_is_checked_for_as_long_as_it_applies() {
        let (mut active_warnings, start) = (ActiveWarnings::default(), Instant::now());
        let subject = ObjectRef::by_name(Kind::of::<Workload>(), ObjectKey::new("team", "a"));
        let task = Task::Workload(subject.key.clone());
        let warning = |text: &str| Plan::warning(&subject, "Why", text.to_owned()).warnings;
        let news =
            ["a", "a", "b"].map(|text| active_warnings.set(&task, warning(text), start).len());
        assert_eq!(news, [1, 0, 1]);

        assert_eq!(active_warnings.ready_at(&|namespace| namespace != "team"), None);
        let looks = [(); 6].map(|()| {
            let due = active_warnings.ready_at(&|_| true).unwrap();
            assert_eq!(active_warnings.pop(due, &|_| true).unwrap().1.message, "b");
            (due - start).as_secs()
        });
        assert_eq!(looks, [5, 15, 35, 75, 135, 195]);

        active_warnings.set(&task, Warnings::new(), start);
        assert_eq!((active_warnings.schedule.len(), active_warnings.tasks().count()), (0, 0));
    }
}
