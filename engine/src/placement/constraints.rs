//! A topology request in the terms of one tree. A depth counts levels from the top, which is 1.

use sluice_crds::config::Features;

use crate::model::{Name, TopologyRequest};

#[derive(Clone, Debug)]
pub(super) struct Constraints {
    /// The depth at which one domain is looked for first.
    pub(super) start: usize,
    pub(super) fallback: Fallback,
    /// The fullest domains are used up first. Otherwise as few domains as possible are used.
    pub(super) is_least_free: bool,
    pub(super) is_balanced: bool,
    /// The layers of slices, outermost first. Each is deeper than the one before, and its size divides that one's.
    pub(super) layers: Vec<Layer>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Layer {
    pub(super) depth: usize,
    pub(super) size: i64,
}

/// What happens if no domain at the start holds all the pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fallback {
    Fail,
    /// Each level above is tried in turn, and then the pods are spread over the top.
    Climb,
    Spread,
}

impl Constraints {
    /// The error says why no nodes could meet the request.
    pub(super) fn new(
        request: &TopologyRequest,
        levels: &[Name],
        settings: Features,
    ) -> Result<Self, String> {
        let depth = |key: &Name| {
            let found = levels.iter().position(|level| level == key).map(|index| index + 1);
            found.ok_or_else(|| format!("the topology has no level {key}"))
        };
        let asked = request.required.as_ref().or(request.preferred.as_ref());
        let unasked = if request.layers.is_empty() { levels.len() } else { 1 };
        let start = asked.map_or(Ok(unasked), depth)?;
        let mut layers: Vec<Layer> = Vec::new();
        for (key, size) in &request.layers {
            let layer = Layer { depth: depth(key)?, size: (*size).into() };
            let key_at = |depth: usize| &levels[depth - 1];
            let why = match layers.last() {
                _ if layer.size < 1 => format!("slice size {size} must be greater than 0"),
                None if layer.depth < start => {
                    format!(
                        "podset slice topology {key} is above the podset topology {}",
                        key_at(start)
                    )
                }
                Some(outer) if layer.depth <= outer.depth => format!(
                    "additional slice layer topology {key} must be at a lower level than {}",
                    key_at(outer.depth)
                ),
                Some(outer) if outer.size % layer.size != 0 => {
                    format!(
                        "additional slice layer size {size} must evenly divide parent layer size {}",
                        outer.size
                    )
                }
                _ => {
                    layers.push(layer);
                    continue;
                }
            };
            return Err(why);
        }
        let is_unconstrained = request.is_unconstrained || asked.is_none();
        let fallback = match (&request.required, is_unconstrained) {
            (Some(_), _) => Fallback::Fail,
            (None, true) => Fallback::Spread,
            (None, false) => Fallback::Climb,
        };
        let is_least_free = is_unconstrained && settings.packs_unconstrained;
        let is_balanced = fallback == Fallback::Climb && settings.balances_domains;
        Ok(Self { start, fallback, is_least_free, is_balanced, layers })
    }

    /// For pods that complete a slice of one layer, and so must all go to one domain of its level.
    pub(super) fn completing(&self, layer: usize) -> Self {
        let (start, layers) = (self.layers[layer].depth, self.layers[layer + 1..].to_vec());
        Self { start, fallback: Fallback::Fail, is_balanced: false, layers, ..*self }
    }

    /// For a last slice of only `count` pods.
    pub(super) fn for_one_slice(self, count: i64) -> Self {
        let start = self.layers.first().map_or(self.start, |slice| slice.depth);
        Self { start, fallback: Fallback::Fail, is_balanced: false, ..self }.narrowed_to(count)
    }

    /// Makes each slice no larger than `count` pods need.
    pub(super) fn narrowed_to(mut self, count: i64) -> Self {
        let mut inner = 1;
        for layer in self.layers.iter_mut().rev() {
            layer.size = layer.size.min((count + inner - 1) / inner * inner);
            inner = layer.size;
        }
        self
    }

    /// The outermost layer. With no slices, each pod is a slice within a leaf.
    pub(super) fn slice(&self, leaf_depth: usize) -> Layer {
        self.layers.first().copied().unwrap_or(Layer { depth: leaf_depth, size: 1 })
    }

    /// The number of which a domain at this depth takes only multiples, as an inner layer demands.
    pub(super) fn unit(&self, depth: usize) -> i64 {
        let governing =
            self.layers.windows(2).find(|pair| pair[0].depth < depth && depth <= pair[1].depth);
        governing.map_or(1, |pair| pair[1].size)
    }
}
