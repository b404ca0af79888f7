//! Puts saved objects straight into etcd, as the restore of a backup does. Unlike a create, that keeps
//! their UIDs, generations, status and deletion.

use anyhow::{Context, Result, ensure};
use k8s_openapi::ByteString;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Sandbox;

impl Sandbox {
    /// The control plane is down meanwhile, so no controller sees an owner without its pods.
    pub(crate) async fn restore(&mut self, objects: &[DynamicObject]) -> Result<()> {
        self.stop_api_server();
        for object in objects {
            let key = key(object)?;
            self.put(&key, object).await.with_context(|| format!("failed to store {key}"))?;
        }
        self.start_api_server().await
    }

    async fn put(&self, key: &str, object: &DynamicObject) -> Result<()> {
        let (key, value) = (ByteString(key.into()), ByteString(serde_json::to_vec(object)?));
        let body = json!({"key": key, "value": value}).to_string();
        let mut etcd = TcpStream::connect(self.etcd_ports[0].to_string()).await?;
        let head = format!("POST /v3/kv/put HTTP/1.0\r\nContent-Length: {}\r\n\r\n", body.len());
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
