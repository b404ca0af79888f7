//! Why a pod set finds no place on a flavor's nodes.

use std::sync::Arc;

use super::{Amount, Name, Names, ResourceId};

/// What follows this in a message moves with every pod that starts or ends.
pub(super) const NO_ROOM: &str = "topology \"";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Misfit {
    /// The nodes and their pods are still being listed.
    Unlisted,
    /// No set of nodes could meet the request. The text says why.
    Request(String),
    /// The flavor has no node that is ready and has a label for every level.
    NoDomains(Name),
    NoRoom(Arc<NoRoom>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct NoRoom {
    pub(crate) topology: Name,
    /// For each layer of slices, or for the pods if there are none: its level, how many fit, and how many are wanted.
    pub(crate) counts: Vec<(Name, i64, i64)>,
    pub(crate) is_sliced: bool,
    /// The pods would fit but for their leader.
    pub(crate) lacks_leader: bool,
    pub(crate) leaves: usize,
    /// How many leaves hold no pod, by cause.
    pub(crate) excluded: Vec<(String, usize)>,
    pub(crate) oversized: Option<Oversized>,
    pub(crate) best: BestDomain,
}

/// A pod requests more of a resource than any of the nodes has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Oversized {
    pub(crate) resource: ResourceId,
    pub(crate) request: Amount,
    pub(crate) largest: Amount,
}

/// The domain that comes closest to holding the pod set.
#[derive(Debug, PartialEq)]
pub(crate) struct BestDomain {
    /// Empty for the whole tree.
    pub(crate) path: Vec<Name>,
    pub(crate) pods: i64,
    pub(crate) wanted: i64,
    /// The resource that allows the fewest pods there, with what one pod requests of it.
    pub(crate) resource: ResourceId,
    pub(crate) request: Amount,
    pub(crate) free: Amount,
    pub(crate) most_in_one_leaf: Amount,
}

impl Misfit {
    /// The counts move with every pod, so they are not part of the cause.
    pub(super) fn same_cause(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::NoRoom(ours), Self::NoRoom(theirs)) => ours.oversized == theirs.oversized,
            _ => self == other,
        }
    }

    pub(crate) fn describe(&self, names: &Names) -> String {
        match self {
            Self::Unlisted => "the nodes are still being listed".into(),
            Self::Request(why) => why.clone(),
            Self::NoDomains(level) => format!("no topology domains at level: {level}"),
            Self::NoRoom(it) => match it.oversized {
                Some(oversized) => format!("{}, so {}", oversized.describe(names), it.describe()),
                None => it.describe(),
            },
        }
    }
}

impl Oversized {
    pub(crate) fn describe(self, names: &Names) -> String {
        let [request, largest] =
            [self.request, self.largest].map(|it| names.quantity(self.resource, it));
        let resource = names.resources.name(self.resource);
        format!(
            "a pod is larger than any node: it requests {request} {resource} and the largest has {largest}"
        )
    }
}

impl NoRoom {
    /// The wording is Kueue's.
    fn describe(&self) -> String {
        let unit = if self.is_sliced { "slice(s)" } else { "pod(s)" };
        let verdict = match &self.counts[..] {
            [(_, _, wanted)] if self.lacks_leader => {
                format!("doesn't allow to fit the leader beside {wanted} {unit}")
            }
            [(_, 0, wanted)] => format!("doesn't allow to fit any of {wanted} {unit}"),
            [(_, fit, wanted)] => format!("allows to fit only {fit} out of {wanted} {unit}"),
            layers => {
                layers.iter().fold("doesn't allow to fit".into(), |text, (level, fit, wanted)| {
                    format!("{text}; {fit}/{wanted} {unit} fit on level {level}")
                })
            }
        };
        let mut text = format!("{NO_ROOM}{}\" {verdict}", self.topology);
        if !self.excluded.is_empty() {
            let causes =
                Vec::from_iter(self.excluded.iter().map(|(why, count)| format!("{why}: {count}")));
            text += &format!(". Total nodes: {}; excluded: {}", self.leaves, causes.join(", "));
        }
        text
    }
}
