//! Puts saved objects straight into etcd, as the restore of a backup does. Unlike a create, that keeps
//! their UIDs, generations, status and deletion.

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Sandbox;

/// Of objects up to 40 KB, so many fit in one request to etcd.
const PUTS_AT_ONCE: usize = 32;

impl Sandbox {
    /// The control plane is down meanwhile, so no controller sees an owner without its pods.
    pub(crate) async fn restore(&mut self, objects: &[DynamicObject]) -> Result<()> {
        self.stop_api_server();
        self.store_in_etcd(objects.iter().cloned()).await?;
        self.start_api_server().await
    }

    /// Many times faster than creates, and calls no webhook.
    pub async fn store_in_etcd(
        &self,
        objects: impl IntoIterator<Item = DynamicObject>,
    ) -> Result<()> {
        let put = |object: DynamicObject| {
            let (key, value) =
                (ByteString(key(&object)?.into()), ByteString(serde_json::to_vec(&object)?));
            Ok(json!({"requestPut": {"key": key, "value": value}}))
        };
        let mut puts = objects.into_iter().map(put).peekable();
        while puts.peek().is_some() {
            let batch: Value = puts.by_ref().take(PUTS_AT_ONCE).collect::<Result<_>>()?;
            self.commit(json!({"success": batch}).to_string())
                .await
                .context("failed to write to etcd")?;
        }
        Ok(())
    }

    async fn commit(&self, body: String) -> Result<()> {
        let mut etcd = TcpStream::connect(self.etcd_ports[0].to_string()).await?;
        let head = format!("POST /v3/kv/txn HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len());
        etcd.write_all((head + &body).as_bytes()).await?;
        let mut reply = String::new();
        etcd.read_to_string(&mut reply).await?;
        ensure!(reply.split(' ').nth(1) == Some("200"), "{reply}");
        Ok(())
    }
}

/// Only the keys of custom kinds have the group in them.
fn key(object: &DynamicObject) -> Result<String> {
    let kind: GroupVersionKind = object.types.as_ref().context("it has no kind")?.try_into()?;
    let ApiResource { group, plural, .. } = ApiResource::from_gvk(&kind);
    let group = Some(group).filter(|group| group.contains('.'));
    let parts = [group, Some(plural), object.namespace(), Some(object.name_any())];
    Ok(parts.into_iter().flatten().fold("/registry".to_owned(), |key, part| key + "/" + &part))
}
