//! The executors that a driver will make, worked out from its `spark.properties` as Spark does.
//!
//! A driver needs an estimate only where its pod does not exist yet, as in a SparkApplication.

mod properties;
mod template;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

pub(crate) use self::properties::java_bytes;
use self::properties::{MIB, Properties};
pub(crate) use self::template::Template;
use crate::scope::EXECUTOR;

const DEFAULT_EXECUTORS: i32 = 2;
const DEFAULT_MEMORY_MIB: u64 = 1024;
const MIN_OVERHEAD_MIB: u64 = 384;
const JVM_OVERHEAD_FACTOR: f64 = 0.1;
const NON_JVM_OVERHEAD_FACTOR: f64 = 0.4;

#[derive(Debug)]
pub(crate) struct Sizing {
    pub(crate) executors: ExecutorCounts,
    /// The user wants to read the logs of executors that have ended.
    pub(crate) keeps_executors: bool,
    role: &'static str,
    /// What Spark sets in the role's container, as a merge patch.
    container: Value,
    /// Which container of a pod template is the role's, if not the first.
    container_name: Option<String>,
    node_selector: Value,
}

/// `min` and `initial` are equal without dynamic allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ExecutorCounts {
    pub(crate) min: i32,
    pub(crate) initial: i32,
}

impl Sizing {
    /// The error names the property that is at fault.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::of_role(Properties::parse(text)?.0, EXECUTOR)
    }

    pub(crate) fn of_role(
        properties: BTreeMap<String, String>,
        role: &'static str,
    ) -> Result<Self, String> {
        let properties = Properties(properties);
        // The other allocators have a controller make the executors, which then do not name their driver.
        properties.read("spark.kubernetes.allocation.pods.allocator", "direct", |allocator| {
            (allocator == "direct").then_some(())
        })?;
        let selectors =
            ["spark.kubernetes.node.selector.", &format!("spark.kubernetes.{role}.node.selector.")];
        let image = (properties.text(&format!("spark.kubernetes.{role}.container.image")))
            .or(properties.text("spark.kubernetes.container.image"));
        let container_name =
            properties.text(&format!("spark.kubernetes.{role}.podTemplateContainerName"));
        Ok(Self {
            role,
            executors: counts(&properties)?,
            keeps_executors: properties.flag("spark.kubernetes.executor.deleteOnTermination")?
                == Some(false),
            container: json!({"image": image, "resources": resources(&properties, role)?}),
            container_name: container_name.map(str::to_owned),
            node_selector: selectors.iter().flat_map(|prefix| properties.under(prefix)).collect(),
        })
    }
}

fn counts(properties: &Properties) -> Result<ExecutorCounts, String> {
    // A driver with a local master runs its tasks itself.
    if properties.text("spark.kubernetes.driver.master").is_some_and(|it| it.starts_with("local")) {
        return Ok(ExecutorCounts { min: 0, initial: 0 });
    }
    let instances = properties.count("spark.executor.instances")?;
    if properties.flag("spark.dynamicAllocation.enabled")? != Some(true) {
        let fixed = instances.unwrap_or(DEFAULT_EXECUTORS);
        return Ok(ExecutorCounts { min: fixed, initial: fixed });
    }
    let min = properties.count("spark.dynamicAllocation.minExecutors")?.unwrap_or(0);
    let max = properties.count("spark.dynamicAllocation.maxExecutors")?.unwrap_or(i32::MAX);
    let stated = properties.count("spark.dynamicAllocation.initialExecutors")?;
    let initial = stated.into_iter().chain(instances).fold(min, i32::max);
    if initial > max {
        return Err(format!(
            "spark.dynamicAllocation.maxExecutors is {max}, below the {initial} executors to start with"
        ));
    }
    // Drivers admitted with no executor could fill a queue, and then wait for executors for ever.
    Ok(ExecutorCounts { min, initial: initial.max(max.min(1)) })
}

fn resources(properties: &Properties, role: &str) -> Result<Value, String> {
    let cpu = match properties.quantity(&format!("spark.kubernetes.{role}.request.cores"))? {
        Some(request) => request.to_string(),
        None => properties.count(&format!("spark.{role}.cores"))?.unwrap_or(1).to_string(),
    };
    let memory = format!("{}Mi", memory_mib(properties, role)?);
    let mut limits = Map::from_iter([("memory".to_owned(), json!(memory))]);
    if let Some(limit) = properties.quantity(&format!("spark.kubernetes.{role}.limit.cores"))? {
        limits.insert("cpu".to_owned(), json!(limit));
    }
    let prefix = &format!("spark.{role}.resource.");
    for name in properties.under(prefix).filter_map(|(key, _)| key.strip_suffix(".amount")) {
        let amount = properties.count(&format!("{prefix}{name}.amount"))?.unwrap_or(0);
        if amount > 0 {
            let key = format!("{prefix}{name}.vendor");
            let vendor = properties.text(&key).filter(|vendor| !vendor.is_empty());
            let vendor = vendor.ok_or_else(|| format!("{key:?} is not set"))?;
            limits.insert(format!("{vendor}/{name}"), json!(amount.to_string()));
        }
    }
    Ok(json!({"requests": {"cpu": cpu, "memory": memory}, "limits": limits}))
}

/// No sum overflows, since each part is a number of bytes that was divided by [`MIB`].
fn memory_mib(properties: &Properties, role: &str) -> Result<u64, String> {
    let language = properties.text("spark.kubernetes.resource.type");
    let heap = properties.mib(&format!("spark.{role}.memory"), MIB)?.unwrap_or(DEFAULT_MEMORY_MIB);
    let is_jvm = !matches!(language, Some("python" | "r"));
    let factor = (properties.factor(&format!("spark.{role}.memoryOverheadFactor"))?)
        .or(properties.factor("spark.kubernetes.memoryOverheadFactor")?)
        .unwrap_or(if is_jvm { JVM_OVERHEAD_FACTOR } else { NON_JVM_OVERHEAD_FACTOR });
    let least = properties.mib(&format!("spark.{role}.minMemoryOverhead"), MIB)?;
    // Spark cuts the product to a 32-bit integer, which saturates as this cast does.
    let share = u64::from(((factor * heap as f64) as i32).unsigned_abs());
    let overhead = (properties.mib(&format!("spark.{role}.memoryOverhead"), MIB)?)
        .unwrap_or(share.max(least.unwrap_or(MIN_OVERHEAD_MIB)));
    let off_heap = match properties.flag("spark.memory.offHeap.enabled")? {
        Some(true) if role == EXECUTOR => properties.mib("spark.memory.offHeap.size", 1)?,
        _ => None,
    };
    let python = match language {
        Some("python") if role == EXECUTOR => {
            properties.mib("spark.executor.pyspark.memory", MIB)?
        }
        _ => None,
    };
    Ok(heap + overhead + off_heap.unwrap_or(0) + python.unwrap_or(0))
}
