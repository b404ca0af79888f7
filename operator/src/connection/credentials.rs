//! Takes up a client certificate, a token or an authority that has been replaced.

use std::time::Duration;

use axum::BoxError;
use kube::Config;
use serde_json::{Value, json};
use tracing::{info, warn};

use super::{ApiServer, ConnectionState, connect};

const CHECK: Duration = Duration::from_secs(2);

/// Reads the client's configuration again, from where it first came.
pub type Reload = Box<dyn FnMut() -> Result<Config, BoxError> + Send>;

impl ApiServer {
    /// To be called before a client is made, so that no change falls in between. The future never completes.
    pub(crate) fn follow_credentials(
        &self,
        mut reload: Reload,
    ) -> impl Future<Output = ()> + use<> {
        let (server, mut in_use) = (self.clone(), credentials(&self.config.borrow()));
        async move {
            let mut has_warned = false;
            loop {
                tokio::time::sleep(CHECK).await;
                let outcome = reload().and_then(|config| server.adopt(config, &mut in_use));
                if let (Err(error), false) = (&outcome, has_warned) {
                    // A kubeconfig's own error is its source, and may quote a secret.
                    warn!(%error, "failed to reload the credentials, and keeps the old ones");
                }
                has_warned = outcome.is_err();
            }
        }
    }

    fn adopt(&self, config: Config, in_use: &mut Value) -> Result<(), BoxError> {
        if config.cluster_url != self.config.borrow().cluster_url {
            return Err("they are for another server, which takes a restart".into());
        }
        let found = credentials(&config);
        if found != *in_use {
            // A certificate and its key are two files, of which only one may be new so far.
            connect(config.clone())?;
            info!("using new credentials");
            *in_use = found;
            self.config.send_replace(config);
        } else if config.auth_info.exec.is_some()
            && self.connection_health.connection_state() == ConnectionState::Rejected
        {
            // A plugin is asked for a certificate only when a client is made.
            self.reconnect();
        }
        Ok(())
    }
}

/// All that a client reads once. kube follows a token's file by itself.
fn credentials(config: &Config) -> Value {
    let user = &config.auth_info;
    let files = [&user.client_certificate, &user.client_key]
        .map(|path| std::fs::read_to_string(path.as_ref()?).ok());
    json!([user, files, config.root_cert])
}
