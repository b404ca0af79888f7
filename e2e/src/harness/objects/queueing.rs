//! What tests ask most often of Workloads, their owners and queues.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::Value;

use super::{Object, condition};
use crate::harness::invariants::amount::amount;

impl Object {
    /// Waits until this Workload, or that of this owner, says that it waits because of `cause`.
    pub async fn wait_until_waiting(&self, cause: &str) -> Result<Condition> {
        let workload = match self.kind.as_str() {
            "Workload" => self.clone(),
            _ => self.workload().await?,
        };
        workload.wait_for_message("QuotaReserved", "False", cause).await
    }

    /// Waits until this queue reports `amount` reserved of its first flavor's first resource.
    pub async fn wait_for_reserved(&self, amount: &str) -> Result<()> {
        self.wait_for_field("/status/flavorsReservation/0/resources/0/total", amount).await
    }

    /// Waits until this queue reports at least these amounts reserved, by resource, of its first flavor.
    pub async fn wait_for_reserved_at_least(&self, amounts: &[(&str, &str)]) -> Result<()> {
        let holds = |queue: &Value| {
            let reserved = &queue["status"]["flavorsReservation"][0]["resources"];
            amounts.iter().all(|&(resource, least)| {
                let mut reserved = reserved.as_array().into_iter().flatten();
                let total = reserved.find(|it| it["name"] == resource).map(|it| &it["total"]);
                let total = total.and_then(|it| amount(resource, it));
                total
                    .zip(amount(resource, &least.into()))
                    .is_some_and(|(total, least)| total >= least)
            })
        };
        self.wait_until(&format!("reserve at least {amounts:?}"), holds).await.map(drop)
    }

    /// Whether the condition is true now.
    pub async fn is(&self, name: &str) -> Result<bool> {
        Ok(condition(&self.get().await?, name)["status"] == "True")
    }

    /// The value that a JSON pointer has now, or null.
    pub async fn field(&self, pointer: &str) -> Result<Value> {
        let object: Value = self.get().await?;
        Ok(object.pointer(pointer).cloned().unwrap_or_default())
    }
}
