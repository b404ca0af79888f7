//! What a reconcile wants done.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use sluice_engine::{Event, Name};

use super::Write;
use super::object::ObjectRef;

/// At most one warning for each object, by the object's UID.
pub type Warnings = BTreeMap<Name, (ObjectRef, Event)>;

#[derive(Debug, Default)]
pub struct Plan {
    /// At most one write for each object.
    pub writes: Vec<Write>,
    /// What stands in the way, where no condition can say so.
    /// Each has one Event, which is kept stored for as long as the plan has the warning.
    pub warnings: Warnings,
    /// The flow in which the writer's fair queue puts the writes.
    pub flow: Flow,
}

impl Plan {
    pub fn of(writes: impl IntoIterator<Item = Write>) -> Self {
        Self { writes: writes.into_iter().collect(), ..Self::default() }
    }

    /// Adds what `other` wants of the objects that this plan leaves alone. The rest waits for the next reconcile.
    pub fn merge(&mut self, other: Self) {
        if !other.writes.is_empty() {
            let target = |write: &Write| (write.target.kind, write.target.key.clone());
            let mut taken: HashSet<_> = self.writes.iter().map(target).collect();
            self.writes
                .extend(other.writes.into_iter().filter(|write| taken.insert(target(write))));
        }
        for (subject, event) in other.warnings.into_values() {
            self.warn(&subject, event);
        }
    }

    pub fn warning(subject: &ObjectRef, reason: &str, message: String) -> Self {
        let mut plan = Self::default();
        plan.warn(subject, Event::warning(reason, message));
        plan
    }

    /// Adds a warning, unless the object has one.
    pub fn warn(&mut self, subject: &ObjectRef, event: Event) {
        self.warnings.entry(subject.uid.clone()).or_insert_with(|| (subject.clone(), event));
    }
}

/// The LocalQueue that a write is for. The default is for writes that belong to no LocalQueue's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow(pub u64);

impl Flow {
    pub fn of(namespace: &str, local_queue: &str) -> Self {
        Self::hashed((namespace, local_queue))
    }

    /// A separate flow, so that a queue's starts and evictions do not wait behind its own admissions.
    pub fn for_admissions(self) -> Self {
        Self::hashed(self.0)
    }

    /// Two sources with the same hash would only share their turns.
    fn hashed(source: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        source.hash(&mut hasher);
        Self(hasher.finish())
    }
}
