//! The administrator's exclusions and transformations of what a pod requests.

use sluice_crds::ResourceList;
use sluice_crds::config::{Resources, TransformationStrategy};

use super::requests::add;

/// One pass: what a transformation yields is neither transformed again nor excluded.
pub(super) fn transform(mut requests: ResourceList, rules: &Resources) -> ResourceList {
    requests.retain(|name, _| {
        !rules.exclude_resource_prefixes.iter().any(|prefix| name.starts_with(prefix))
    });
    let (mut kept, mut generated) = (requests.clone(), ResourceList::new());
    for rule in &rules.transformations {
        let Some(&input) = requests.get(&rule.input) else { continue };
        let multiplier = rule.multiply_by.as_ref().and_then(|name| requests.get(name));
        let input = multiplier.map_or(input, |&multiplier| input.saturating_mul(multiplier));
        let outputs =
            rule.outputs.iter().map(|(name, &factor)| (name.clone(), input.saturating_mul(factor)));
        add(&mut generated, &outputs.collect());
        if rule.strategy == TransformationStrategy::Replace {
            kept.remove(&rule.input);
        }
    }
    generated.values_mut().for_each(|amount| *amount = (*amount).max(sluice_crds::Quantity::ZERO));
    add(&mut kept, &generated);
    kept
}
