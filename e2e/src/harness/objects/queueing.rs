//! What tests ask most often of Workloads, their owners and queues.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::Value;

use super::{Object, condition};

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
