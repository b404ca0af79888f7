//! A worker's kubeconfig. Whoever writes one must not make the operator run a program, give away a file of its
//! own, or send a credential to a server that has not proved who it is. No message quotes the text.

use std::pin::Pin;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client};
use sluice_crds::validation::is_subdomain;
use sluice_crds::{ClusterSource, KubeConfig, LocationType};
use tokio::time::timeout;

use crate::api::{self, Failure};
use crate::connection::ApiServer;
use crate::watch;

const KEY: &str = "kubeconfig";
/// As much as a Secret holds.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// For a file, and for a Secret that could not be read.
const POLL: Duration = Duration::from_secs(2);
const READ_DEADLINE: Duration = Duration::from_secs(10);

/// The reason and the message of the cluster's condition.
pub(super) type Refusal = (&'static str, String);
pub(super) type Loaded = Result<String, Refusal>;

pub(super) struct Loader {
    pub(super) client: Client,
    pub(super) namespace: String,
    pub(super) source: ClusterSource,
}

impl Loader {
    fn secret_name(&self) -> Option<&str> {
        let KubeConfig { location, location_type } = self.source.kube_config.as_ref()?;
        (*location_type == LocationType::Secret && is_subdomain(location)).then_some(location)
    }

    fn secrets(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub(super) fn changes(&self) -> impl Stream<Item = ()> + use<> {
        let changes = self.secret_name().map(|name| watch::changes(self.secrets(), name));
        stream::iter(changes).flatten().chain(stream::pending())
    }

    /// Waits until the kubeconfig is other than `known`.
    pub(super) async fn next(
        &self,
        known: Option<&Loaded>,
        changes: &mut Pin<&mut impl Stream<Item = ()>>,
    ) -> Loaded {
        let mut is_watched = self.secret_name().is_some() && known.is_some_and(Result::is_ok);
        let mut is_first = known.is_none();
        loop {
            if is_watched {
                changes.next().await;
            } else if !std::mem::take(&mut is_first) {
                timeout(POLL, changes.next()).await.ok();
            }
            match self.load().await {
                Some(loaded) if Some(&loaded) != known => return loaded,
                Some(loaded) => is_watched = self.secret_name().is_some() && loaded.is_ok(),
                None => is_watched = false,
            }
        }
    }

    /// `None` while the manager's own API server gives no answer.
    async fn load(&self) -> Option<Loaded> {
        let bad = |why: String| ("BadKubeConfig", format!("load client config failed: {why}"));
        let Some(KubeConfig { location, location_type }) = &self.source.kube_config else {
            let message =
                "load client config failed: Sluice reads no ClusterProfile; give a kubeConfig";
            return Some(Err(("MultiKueueClusterProfileFeatureDisabled", message.into())));
        };
        if *location_type == LocationType::Path {
            return Some(
                read_file(location)
                    .await
                    .map_err(|why| bad(format!("cannot read {location:?}: {why}"))),
            );
        }
        let secret = match self.secret_name() {
            Some(name) => api::within(READ_DEADLINE, self.secrets().get_opt(name)).await,
            None => Ok(None),
        };
        let name = format!("{}/{location}", self.namespace);
        let text = match secret {
            Ok(None) => Err(format!("there is no Secret {name:?}")),
            Ok(Some(secret)) => {
                let text = secret.data.and_then(|mut it| String::from_utf8(it.remove(KEY)?.0).ok());
                text.ok_or_else(|| format!("the Secret {name:?} has no text under the key {KEY}"))
            }
            Err(Failure::Refused { code: 403, .. }) => Err(format!(
                "the operator may not read the Secret {name:?}; set multiKueue.enabled in the chart, or add config/components/multikueue"
            )),
            Err(_) => return None,
        };
        Some(text.map_err(bad))
    }
}

async fn read_file(path: &str) -> std::io::Result<String> {
    let metadata = tokio::fs::metadata(path).await?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(std::io::Error::other("it is no regular file of at most 1 MiB"));
    }
    tokio::fs::read_to_string(path).await
}

pub(super) async fn client(text: &str) -> Result<Client, Refusal> {
    let refusal = |reason, why: &str| (reason, format!("load client config failed: {why}"));
    let kubeconfig = checked(text).map_err(|why| refusal("InsecureKubeConfig", &why))?;
    let unusable = || refusal("BadKubeConfig", "a certificate, a key or the token cannot be used");
    let config =
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    ApiServer::new(config.map_err(|_| unusable())?).client().map_err(|_| unusable())
}

/// Comes before a client is made, since that is what reads the files and runs the programs.
fn checked(text: &str) -> Result<Kubeconfig, String> {
    let config = Kubeconfig::from_yaml(text).map_err(|_| "it is not a kubeconfig")?;
    let context =
        config.contexts.iter().find(|it| Some(&it.name) == config.current_context.as_ref());
    let context = context.and_then(|it| it.context.as_ref()).ok_or("it has no current context")?;
    for named in &config.auth_infos {
        let (Some(user), is_used) = (&named.auth_info, context.user.as_ref() == Some(&named.name))
        else {
            continue;
        };
        first_of([
            (user.token_file.is_some(), "tokenFile is not allowed"),
            (is_used && user.exec.is_some(), "exec plugins are not allowed"),
            (is_used && user.auth_provider.is_some(), "auth providers are not allowed"),
            (
                is_used && (user.username.is_some() || user.password.is_some()),
                "basic auth is not allowed",
            ),
            (
                is_used && (user.client_certificate.is_some() || user.client_key.is_some()),
                "client-certificate and client-key file paths are not allowed",
            ),
        ])?;
    }
    for named in &config.clusters {
        let (name, cluster) = (&named.name, named.cluster.clone().unwrap_or_default());
        let server =
            cluster.server.ok_or_else(|| format!("server URL is required for cluster {name}"))?;
        let server = server.parse::<http::Uri>().ok().filter(|it| it.scheme_str() == Some("https"));
        let is_trusted = server.as_ref().and_then(http::Uri::authority).is_some_and(|it| {
            let host = it.host().trim_matches(['[', ']']).to_lowercase();
            !it.as_str().contains('@')
                && (is_subdomain(&host) || host.parse::<std::net::IpAddr>().is_ok())
        });
        let is_used = *name == context.cluster;
        first_of([
            (
                cluster.insecure_skip_tls_verify == Some(true),
                &format!("insecure TLS verification is not allowed for cluster {name}"),
            ),
            (
                cluster.certificate_authority.is_some(),
                "certificate-authority file paths are not allowed",
            ),
            (is_used && cluster.proxy_url.is_some(), "proxy-url is not allowed"),
            (
                is_used && !is_trusted,
                "untrusted server endpoint: it must be https:// and a host name or an IP address",
            ),
        ])?;
    }
    first_of([(
        config.clusters.iter().all(|it| it.name != context.cluster),
        "its current context names no cluster",
    )])?;
    Ok(config)
}

fn first_of<const N: usize>(faults: [(bool, &str); N]) -> Result<(), String> {
    faults
        .into_iter()
        .find(|(is_fault, _)| *is_fault)
        .map_or(Ok(()), |(_, why)| Err(why.to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kubeconfig(cluster: Value, user: Value) -> String {
        let mut parts =
            json!({"cluster": {"server": "https://127.0.0.1:6443"}, "user": {"token": "s3cret"}});
        json_patch::merge(&mut parts, &json!({"cluster": cluster, "user": user}));
        let context = json!({"name": "x", "context": {"cluster": "c", "user": "u"}});
        let [clusters, users] = [
            json!([{"name": "c", "cluster": parts["cluster"]}]),
            json!([{"name": "u", "user": parts["user"]}]),
        ];
        json!({"clusters": clusters, "users": users, "contexts": [context], "current-context": "x"})
            .to_string()
    }

    #[test]
    fn m9_whatever_runs_a_program_reads_a_file_or_skips_tls_is_refused() {
        let of_user = |user| kubeconfig(json!({}), user);
        let of_cluster = |cluster| kubeconfig(cluster, json!({}));
        for (text, fragment) in [
            (of_user(json!({"exec": {"command": "true"}})), "exec plugins"),
            (of_user(json!({"auth-provider": {"name": "gcp", "config": {}}})), "auth providers"),
            (of_user(json!({"tokenFile": "token"})), "tokenFile"),
            (of_user(json!({"client-key": "key"})), "file paths"),
            (of_user(json!({"client-certificate": "certificate"})), "file paths"),
            (of_user(json!({"username": "a", "password": "s3cret"})), "basic auth"),
            (of_cluster(json!({"insecure-skip-tls-verify": true})), "insecure TLS"),
            (of_cluster(json!({"certificate-authority": "ca"})), "file paths"),
            (of_cluster(json!({"proxy-url": "http://127.0.0.1:1"})), "proxy-url"),
            (of_cluster(json!({"server": "http://127.0.0.1:6443"})), "untrusted server"),
            (of_cluster(json!({"server": "https://a:s3cret@127.0.0.1"})), "untrusted server"),
            (of_cluster(json!({"server": null})), "server URL is required"),
            ("users: s3cret: [".to_owned(), "not a kubeconfig"),
        ] {
            let why = checked(&text).map(drop).unwrap_err();
            assert!(why.contains(fragment) && !why.contains("s3cret"), "{text}: {why}");
        }
    }

    #[test]
    fn a_kubeconfig_is_read_as_editors_save_it() {
        let clean = kubeconfig(json!({}), json!({}));
        for text in
            [format!("\u{feff}{clean}"), format!("# The east.\r\n---\r\n{clean}\r\n\r\n"), clean]
        {
            assert_eq!(checked(&text).unwrap().current_context.as_deref(), Some("x"));
        }
    }
}
