//! `sluice check`: finds what would block replacing Kueue, and what would change. The command only reads.

mod helm;
mod install;
mod monitors;
mod report;
mod settings;
#[cfg(test)]
mod tests;
mod usage;

use std::fs;
use std::path::{Path, PathBuf};

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::Value;
use sluice_controllers::model::object::Kind;
use sluice_crds::config::{Configuration, DEFAULT_NAMESPACE};
use sluice_crds::{GROUP, Workload};
use sluice_views::settings::{CONFIG_MAP, published, stored_file};
use sluice_views::{Error as ApiError, Typed, if_found, takeover};

use self::report::{Level, Report};
use self::usage::{Queues, WorkloadChecker};
use crate::cluster::{Cluster, Error};
use crate::configuration;
use crate::terminal::Output;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  sluice check --helm-upgrade")]
pub(crate) struct Args {
    /// The Configuration file that Sluice is to run with [default: Kueue's ConfigMap]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check for a switch by `helm upgrade` of Kueue's release, which stops Kueue and replaces its objects itself
    #[arg(long)]
    helm_upgrade: bool,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn main(cluster: &Cluster, args: Args) -> Result<(), Error> {
    let given = args.config.as_deref().map(read_file).transpose()?;
    let mut report = Report::default();

    let managers = managers(cluster).await?;
    if args.helm_upgrade {
        helm::check_release(managers.first(), &mut report);
    } else {
        check_leftovers(cluster, &managers, &mut report).await?;
    }
    monitors::check(cluster, managers.first(), args.helm_upgrade, &mut report).await?;
    let finds_overlay = args.helm_upgrade && managers.first().is_some_and(helm::is_of_release);
    let mut has_overlay = false;
    for name in sluice_crds::definitions().iter().map(ResourceExt::name_any) {
        let stored = cluster.get_json(Kind::of::<CustomResourceDefinition>(), None, &name).await;
        let Some(stored) = if_found(stored)? else { continue };
        install::check_versions(&stored, &mut report);
        if !finds_overlay {
            install::check_overlay(&stored, &mut report);
        }
        if !args.helm_upgrade {
            helm::check_definition(&stored, &mut report);
        }
        has_overlay |= name == format!("workloads.{GROUP}")
            && (install::has_overlay(&stored)
                || (finds_overlay && install::stores_v1beta1(&stored)));
    }

    let file = match given {
        Some(file) => Some(file),
        None => read_config_map(cluster, managers.first()).await?,
    };
    let config = settings::check(file, managers.first(), &mut report);
    if let Some(config) = config.as_ref().filter(|_| !managers.iter().any(install::is_sluice)) {
        if !managers.is_empty() {
            install::check_election(config, &mut report);
        }
        if !args.helm_upgrade {
            install::check_names(config, &mut report);
        }
    }

    read_all::<sluice_crds::ResourceFlavor>(cluster, &mut report).await?;
    let queues = Queues {
        queues: read_all(cluster, &mut report).await?,
        cohorts: read_all(cluster, &mut report).await?,
        checks: read_all(cluster, &mut report).await?,
    };
    queues.check(&mut report);
    read_all::<sluice_crds::LocalQueue>(cluster, &mut report).await?;
    let work = WorkloadChecker { config: config.as_ref(), has_overlay };
    visit(cluster, &mut report, |workload: Workload, report| work.check(workload, report)).await?;
    if !report.has("InvalidConfiguration") {
        let config = settings::as_installed(config.unwrap_or_default(), managers.first());
        foresee(cluster, config, &mut report).await?;
    }

    args.output.print(&report, Report::text)?;
    match report.blockers() {
        0 => Ok(()),
        1 => Err(Error::Request("1 problem stands in the way".into())),
        count => Err(Error::Request(format!("{count} problems stand in the way"))),
    }
}

/// What an apply of Sluice's manifests would leave of Kueue's install.
async fn check_leftovers(
    cluster: &Cluster,
    managers: &[Deployment],
    report: &mut Report,
) -> Result<(), Error> {
    managers.iter().for_each(|manager| install::check_manager(manager, report));
    let all = ListParams::default;
    let serves_visibility = match managers.first() {
        Some(manager) => install::is_sluice(manager) && install::has_flag(manager, "--visibility"),
        None => if_found(published(cluster).await)?.flatten().is_some_and(|it| it.visibility),
    };
    let check = &mut |json: &Value| install::check_api_service(json, serves_visibility, report);
    cluster.visit_json(Kind::of::<APIService>(), None, all(), check).await?;
    for name in install::SERVICES {
        let service = cluster.get_json(Kind::of::<Service>(), Some(DEFAULT_NAMESPACE), name).await;
        if_found(service)?
            .iter()
            .for_each(|service| install::check_service(service, managers.first(), report));
    }
    let check = &mut |json: &Value| install::check_webhooks(json, report);
    cluster.visit_json(Kind::of::<MutatingWebhookConfiguration>(), None, all(), check).await?;
    Ok(cluster.visit_json(Kind::of::<ValidatingWebhookConfiguration>(), None, all(), check).await?)
}

/// What cannot be read is a finding, so that the rest of the report is still made.
async fn foresee(
    cluster: &Cluster,
    config: Configuration,
    report: &mut Report,
) -> Result<(), Error> {
    match takeover::changes(cluster, config).await {
        Ok(changes) => report.changes = Some(changes),
        Err(error @ (ApiError::Forbidden(_) | ApiError::Refused { .. } | ApiError::Request(_))) => {
            let problem = format!("What would change is not known: {error}");
            let remedy = "Check again as an administrator of the cluster, while Kueue runs";
            report.add(Level::Warning, "ChangesUnknown", problem, remedy, "the cluster");
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// The Deployments of Kueue or Sluice. Helm may give Kueue's any name and namespace.
async fn managers(cluster: &Cluster) -> Result<Vec<Deployment>, Error> {
    let mut all = Vec::<Deployment>::new();
    let name = format!("metadata.name={}", install::MANAGER);
    let labels = "control-plane=controller-manager,app.kubernetes.io/component!=dashboard";
    for params in [ListParams::default().fields(&name), ListParams::default().labels(labels)] {
        let mut found = cluster.list::<Deployment>(None, params).await?;
        found.retain(|it| {
            install::is_manager(it) && all.iter().all(|known| known.uid() != it.uid())
        });
        all.extend(found);
    }
    Ok(all)
}

fn read_file(path: &Path) -> Result<settings::File, configuration::Error> {
    let bytes = fs::read(path)
        .map_err(|source| configuration::Error::Read { path: path.into(), source })?;
    Ok(settings::File { origin: path.display().to_string(), bytes })
}

async fn read_config_map(
    cluster: &Cluster,
    manager: Option<&Deployment>,
) -> Result<Option<settings::File>, Error> {
    let namespace = manager.and_then(ResourceExt::namespace);
    let namespace = namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
    let pod = manager.and_then(|it| it.spec.as_ref()?.template.spec.as_ref());
    let volumes = pod.into_iter().flat_map(|pod| pod.volumes.iter().flatten());
    let mounted = volumes.filter_map(|volume| Some(volume.config_map.as_ref()?.name.as_str()));
    for name in mounted.chain([CONFIG_MAP]) {
        if let Some(text) = if_found(stored_file(cluster, namespace, name).await)?.flatten() {
            let origin = format!("ConfigMap {namespace}/{name}");
            return Ok(Some(settings::File { origin, bytes: text.into_bytes() }));
        }
    }
    Ok(None)
}

async fn read_all<K: Typed>(cluster: &Cluster, report: &mut Report) -> Result<Vec<K>, Error> {
    let mut all = Vec::new();
    visit(cluster, report, |object, _| all.push(object)).await.map(|()| all)
}

/// What cannot be read is a finding, so that the rest of the report is still made.
async fn visit<K: Typed>(
    cluster: &Cluster,
    report: &mut Report,
    mut visit: impl FnMut(K, &mut Report) + Send,
) -> Result<(), Error> {
    let decode = &mut |json: &Value| match K::deserialize(json) {
        Ok(object) => visit(object, report),
        Err(error) => report.blocker(
            "Undecodable",
            format!("Sluice cannot decode an object: {error}"),
            "Correct or delete it",
            format!("{} {}", K::KIND, json["metadata"]["name"].as_str().unwrap_or_default()),
        ),
    };
    match cluster.visit_json(Kind::of::<K>(), None, ListParams::default(), decode).await {
        Ok(()) | Err(ApiError::MissingCrd(_)) => {}
        Err(ApiError::Refused { message, .. }) if message.contains("conversion webhook") => {
            let problem =
                "Objects that are stored as v1beta1 cannot be read, since nothing converts them";
            let remedy = "Check again while Kueue or Sluice runs";
            report.blocker("Unreadable", problem, remedy, K::plural(&()));
        }
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
