//! The one place where a client's configuration is made.

use std::env;
use std::path::PathBuf;

use kube::Config;
use kube::config::{ExecAuthCluster, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{Error, proxy};

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Source {
    pub(super) kubeconfig: Option<PathBuf>,
    /// Set by the first read, so that `kubectl config use-context` does not move a running operator.
    pub(super) context: Option<String>,
}

impl Source {
    pub(crate) fn read(&mut self) -> Result<Config, Error> {
        let (mut config, proxy_url) = self.read_first_present()?;
        let variable = |name: &str| env::var(name).ok();
        config.proxy_url = proxy::choose(&config.cluster_url, proxy_url.as_deref(), variable)?;
        Ok(config)
    }

    /// A source that is broken is an error, since falling through to the next could mean acting on
    /// another cluster.
    fn read_first_present(&mut self) -> Result<(Config, Option<String>), Error> {
        let (origin, kubeconfig) = if let Some(path) = &self.kubeconfig {
            (format!("{path:?}"), Kubeconfig::read_from(path))
        } else if let Some(kubeconfig) = Kubeconfig::from_env().transpose() {
            ("in $KUBECONFIG".to_owned(), kubeconfig)
        } else if self.context.is_none()
            && env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty())
        {
            let config = Config::incluster();
            return Ok((config.map_err(|source| Error::ServiceAccount(source.into()))?, None));
        } else {
            ("~/.kube/config (name another with --kubeconfig)".to_owned(), Kubeconfig::read())
        };
        let config = kubeconfig.map_err(Cause::from).and_then(|it| self.resolve(it));
        config.map_err(|source| Error::Kubeconfig { origin, source })
    }

    /// Returns the `proxy-url` too. kube's own conversion fails on values of `NO_PROXY` that kubectl
    /// takes, such as one with a comma at its end.
    fn resolve(&mut self, file: Kubeconfig) -> Result<(Config, Option<String>), Cause> {
        self.context = self.context.take().or(file.current_context);
        let name = self.context.clone().ok_or(KubeconfigError::CurrentContextNotSet)?;
        let context = file.contexts.into_iter().find(|it| it.name == name);
        let context =
            context.and_then(|it| it.context).ok_or(KubeconfigError::LoadContext(name))?;
        let cluster = file.clusters.into_iter().find(|it| it.name == context.cluster);
        let cluster = (cluster.and_then(|it| it.cluster))
            .ok_or(KubeconfigError::LoadClusterOfContext(context.cluster))?;
        let user = file.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());

        // This form of the cluster has the certificate authority loaded, from its file or from base64.
        let loaded = ExecAuthCluster::try_from(&cluster)?;
        let server = cluster.server.ok_or(KubeconfigError::MissingClusterUrl)?;
        let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
        if let Some(pem) = &loaded.certificate_authority_data {
            let certificates = CertificateDer::pem_slice_iter(pem).map(|it| Ok(it?.to_vec()));
            config.root_cert = Some(certificates.collect::<Result<_, Cause>>()?);
        }
        config.default_namespace = context.namespace.unwrap_or(config.default_namespace);
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        config.tls_server_name = cluster.tls_server_name;
        config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
        if let Some(exec) = config.auth_info.exec.as_mut().filter(|it| it.provide_cluster_info) {
            exec.cluster = Some(loaded);
        }
        Ok((config, cluster.proxy_url))
    }
}
