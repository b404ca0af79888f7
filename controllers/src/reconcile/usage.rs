//! The writes to UsageRecords.

use serde_json::json;
use sluice_engine::Urgency;

use crate::cache::Cache;
use crate::model::Write;
use crate::model::object::ObjectRef;

pub(super) fn record(cache: &Cache, queue: &str) -> Option<Write> {
    let record = cache.engine().usage_update(queue)?;
    let target = ObjectRef::of(&record);
    // A write that waited behind a flood of waiting messages would put more than a minute at risk.
    Some(match record.metadata.resource_version {
        Some(_) => Write::patch(target, json!({"spec": record.spec}), Urgency::Normal),
        None => Write::create(target, &json!(record), Urgency::Normal),
    })
}

pub(super) fn expire(cache: &Cache) -> Option<Write> {
    Some(Write::delete(ObjectRef::of(&cache.engine().expired_usage_record()?), Urgency::Background))
}
