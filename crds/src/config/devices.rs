//! `resources.deviceClassMappings`, which gives quota names to DRA device classes.

use serde::Deserialize;

use super::decode::or_default;
use super::rules::Rules;

const PATH: &str = "resources.deviceClassMappings";

/// What becomes of pods that have `resourceClaims`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum DeviceClaims {
    #[default]
    Charged,
    Refused,
    Free,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DeviceClassMapping {
    /// The logical resource.
    pub name: String,
    pub device_class_names: Vec<String>,
    #[serde(default, deserialize_with = "or_default")]
    sources: Vec<Source>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    counter: Option<CounterSource>,
    capacity: Option<CounterSource>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CounterSource {
    pub name: String,
    pub driver: String,
    device_selector: DeviceSelector,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct DeviceSelector {
    cel: Cel,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Cel {
    expression: String,
}

impl CounterSource {
    pub fn selector(&self) -> &str {
        &self.device_selector.cel.expression
    }
}

impl DeviceClassMapping {
    /// If there are any, what devices consume of them is charged in place of the number of devices.
    pub fn counters(&self) -> impl Iterator<Item = &CounterSource> {
        self.sources.iter().filter_map(|source| source.counter.as_ref())
    }

    pub(super) fn check_all(rules: &mut Rules, mappings: &[Self]) {
        rules.count(PATH, mappings.len(), 0..=16);
        rules.unique(format_args!("{PATH}[].name"), mappings.iter().map(|mapping| &mapping.name));
        for (index, mapping) in mappings.iter().enumerate() {
            let path = format!("{PATH}[{index}]");
            mapping.check(rules, &path);
            for earlier in &mappings[..index] {
                if let Some(class) = mapping.class_also_charged_by(earlier) {
                    let message = format_args!("{class:?} is already mapped to {:?}", earlier.name);
                    rules.refuse(format_args!("{path}.deviceClassNames"), message);
                }
            }
        }
    }

    fn check(&self, rules: &mut Rules, path: &str) {
        rules.label_key(format_args!("{path}.name"), &self.name);
        let classes = format!("{path}.deviceClassNames");
        rules.count(&classes, self.device_class_names.len(), 1..=8);
        rules.unique(&classes, &self.device_class_names);
        for class in &self.device_class_names {
            rules.subdomain(&classes, class);
        }
        for (index, source) in self.sources.iter().enumerate() {
            let path = format!("{path}.sources[{index}]");
            match (&source.counter, &source.capacity) {
                (Some(CounterSource { name, driver, device_selector }), None) => {
                    let parts = [name, driver, &device_selector.cel.expression];
                    let is_whole = parts.iter().all(|text| !text.is_empty());
                    let message = "needs a name, a driver and an expression";
                    rules.require(is_whole, format_args!("{path}.counter"), message);
                    if is_whole {
                        rules.dns_label(format!("{path}.counter.name"), name);
                        rules.subdomain(format!("{path}.counter.driver"), driver);
                    }
                }
                (None, Some(_)) => rules.refuse(
                    format_args!("{path}.capacity"),
                    "is not supported: Sluice lacks the alpha feature KueueDRAIntegrationConsumableCapacity",
                ),
                _ => rules.refuse(path, "must have exactly one of counter and capacity"),
            }
        }
    }

    /// Two mappings may share a class only when they charge different counters of it.
    fn class_also_charged_by(&self, other: &Self) -> Option<&String> {
        let (ours, theirs) = (self.counter_names(), other.counter_names());
        let distinct = !ours.is_empty()
            && !theirs.is_empty()
            && ours.iter().all(|counter| !theirs.contains(counter));
        let mut classes = self.device_class_names.iter();
        classes.find(|class| !distinct && other.device_class_names.contains(class))
    }

    fn counter_names(&self) -> Vec<&str> {
        self.counters().map(|counter| counter.name.as_str()).collect()
    }
}
