//! A topology assignment as a plain list of domains, to and from its compact slices.

use serde::{Deserialize, Serialize};

use super::{
    TopologyAssignment, TopologyAssignmentSlice as Slice,
    TopologyAssignmentSliceLevelIndividualValues as Individual,
    TopologyAssignmentSliceLevelValues as LevelValues,
    TopologyAssignmentSlicePodCounts as PodCounts,
};

/// The most that the schema allows.
const MAX_SLICE_DOMAINS: usize = 100_000;

/// So many pods go to the domain that has these label values, one for each level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssignedDomain {
    pub values: Vec<String>,
    pub count: i32,
}

impl TopologyAssignment {
    pub fn new(levels: Vec<String>, domains: &[AssignedDomain]) -> Self {
        let slices = domains.chunks(MAX_SLICE_DOMAINS).map(|it| Slice::new(it, levels.len()));
        Self { slices: slices.collect(), levels }
    }

    /// A slice can repeat one domain billions of times in a few bytes, so such a domain comes once, with the sum.
    pub fn domains(&self) -> impl Iterator<Item = AssignedDomain> {
        self.slices.iter().flat_map(|slice| {
            let is_repetition = slice.pod_counts.universal.is_some()
                && slice.values_per_level.iter().all(|it| it.individual.is_none());
            let (size, times) =
                if is_repetition { (1, slice.domain_count) } else { (slice.size(), 1) };
            let domains = (0..size).map_while(|index| slice.domain(index));
            domains.map(move |it| AssignedDomain { count: it.count.saturating_mul(times), ..it })
        })
    }
}

impl Slice {
    fn new(domains: &[AssignedDomain], levels: usize) -> Self {
        let values_at = |level| {
            let values = domains.iter().map(|it| it.values.get(level).map_or("", String::as_str));
            let values = Vec::from_iter(values);
            let universal = shared(&values).map(str::to_owned);
            LevelValues {
                individual: universal.is_none().then(|| Individual::new(&values)),
                universal,
            }
        };
        let counts: Vec<_> = domains.iter().map(|domain| domain.count).collect();
        let universal = shared(&counts);
        let individual = if universal.is_some() { Vec::new() } else { counts };
        Self {
            domain_count: domains.len().try_into().unwrap_or(i32::MAX),
            values_per_level: (0..levels).map(values_at).collect(),
            pod_counts: PodCounts { universal, individual },
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.domain_count.try_into().unwrap_or(0)
    }

    pub(crate) fn domain(&self, index: usize) -> Option<AssignedDomain> {
        let value = |level: &LevelValues| match &level.individual {
            Some(Individual { prefix, suffix, roots }) => {
                let [prefix, suffix] = [prefix, suffix].map(|it| it.as_deref().unwrap_or_default());
                Some(format!("{prefix}{}{suffix}", roots.get(index)?))
            }
            None => level.universal.clone(),
        };
        let PodCounts { universal, individual } = &self.pod_counts;
        Some(AssignedDomain {
            values: self.values_per_level.iter().map(value).collect::<Option<_>>()?,
            count: universal.or(individual.get(index).copied())?,
        })
    }
}

impl Individual {
    /// Takes out the longest common suffix, then the longest common prefix of what is left.
    fn new(values: &[&str]) -> Self {
        let mut roots = values.to_vec();
        let mut suffix = values.first().copied().unwrap_or_default();
        while !roots.iter().all(|it| it.ends_with(suffix)) {
            suffix = &suffix[suffix.ceil_char_boundary(1)..];
        }
        roots.iter_mut().for_each(|it| *it = &it[..it.len() - suffix.len()]);
        let mut prefix = roots.first().copied().unwrap_or_default();
        while !roots.iter().all(|it| it.starts_with(prefix)) {
            prefix = &prefix[..prefix.floor_char_boundary(prefix.len() - 1)];
        }
        let text = |affix: &str| Some(affix.to_owned()).filter(|it| !it.is_empty());
        let roots = roots.iter().map(|it| it[prefix.len()..].to_owned()).collect();
        Self { prefix: text(prefix), suffix: text(suffix), roots }
    }
}

fn shared<T: Copy + PartialEq>(all: &[T]) -> Option<T> {
    all.first().filter(|&first| all.iter().all(|other| other == first)).copied()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn common_affixes_are_stored_once_and_never_overlap() {
        for (hosts, stored) in [
            (
                ["gpu-1.lab", "gpu-22.lab"],
                json!({"prefix": "gpu-", "suffix": ".lab", "roots": ["1", "22"]}),
            ),
            (["aa", "aaa"], json!({"suffix": "aa", "roots": ["", "a"]})),
            (["é1", "è1"], json!({"suffix": "1", "roots": ["é", "è"]})),
        ] {
            let domains = hosts.map(|it| AssignedDomain { values: vec![it.into()], count: 2 });
            let assignment = TopologyAssignment::new(vec!["host".into()], &domains);
            assert_eq!(json!(assignment.slices[0].values_per_level[0].individual), stored);
            assert_eq!(Vec::from_iter(assignment.domains()), domains);
        }
    }

    #[test]
    fn a_domain_that_is_repeated_billions_of_times_is_read_at_once() {
        let slice = json!({"domainCount": i32::MAX, "valuesPerLevel": [{"universal": "a"}], "podCounts": {"universal": 2}});
        let assignment: TopologyAssignment =
            serde_json::from_value(json!({"levels": ["host"], "slices": [slice]})).unwrap();
        let whole = AssignedDomain { values: vec!["a".into()], count: i32::MAX };
        assert_eq!(Vec::from_iter(assignment.domains()), [whole]);
    }
}
