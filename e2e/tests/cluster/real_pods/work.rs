//! Running work of any kind that requests 2 CPUs in all, in a queue that has its name.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::harness::PodState::Running;
use sluice_e2e::harness::*;
use sluice_e2e::nodes::STOP_AFTER;

use crate::spark::submit::{Application, driver};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Job,
    ElasticJob,
    Pod,
    Group,
    StatefulSet,
    Deployment,
    Spark,
}

impl Kind {
    pub(super) const ALL: [Self; 7] = [
        Self::Job,
        Self::ElasticJob,
        Self::Pod,
        Self::Group,
        Self::StatefulSet,
        Self::Deployment,
        Self::Spark,
    ];

    /// The others have two pods of 1 CPU.
    pub(super) fn has_one_pod(self) -> bool {
        matches!(self, Self::Pod | Self::Deployment)
    }
}

pub(super) struct Order<'a> {
    pub(super) kind: Kind,
    pub(super) name: &'a str,
    /// If set, the pods have this grace period in seconds, and never stop by themselves.
    pub(super) grace: Option<u32>,
}

pub(super) struct Work {
    /// What the user created.
    pub(super) owners: Vec<Object>,
    /// A driver comes before its executor.
    pub(super) pods: Vec<Object>,
}

impl Order<'_> {
    pub(super) async fn run(&self, cluster: &Cluster) -> Result<Work> {
        let mut owners = Vec::new();
        for manifest in self.manifests() {
            owners.push(cluster.create(manifest).await?);
        }
        if self.kind == Kind::Spark {
            let application = Application::of(owners[0].clone()).await?;
            cluster.create(application.configuration("executor.instances=1")).await?;
            application.driver.wait_for_field("/status/phase", "Running").await?;
            cluster.create(self.graced(application.executor(1, "1"))).await?;
        }
        let pods = cluster.pods(self.name);
        let pods = match self.kind.has_one_pod() {
            true => pods.wait_for([Running]).await?.to_vec(),
            false => pods.wait_for([Running; 2]).await?.to_vec(),
        };
        Ok(Work { owners, pods })
    }

    fn manifests(&self) -> Vec<Value> {
        let name = self.name;
        let job = || plain_job(name).cpu("1").pods(2);
        let member = |it| self.owner(plain_pod(&format!("{name}-{it}")).cpu("1").group(name, 2));
        vec![match self.kind {
            Kind::Job => self.owner(job()),
            Kind::ElasticJob => self.owner(job().annotation(keys::ELASTIC_JOB, "true")),
            Kind::Pod => self.owner(plain_pod(name).cpu("2")),
            Kind::Group => return ["a", "b"].map(member).into(),
            Kind::StatefulSet => {
                self.owner(plain_stateful_set(name).policy("Parallel").cpu("1").pods(2))
            }
            Kind::Deployment => self.owner(plain_deployment(name).cpu("2")),
            Kind::Spark => self.owner(driver(name)),
        }]
    }

    fn owner<K: RunsPods>(&self, manifest: Manifest<K>) -> Value {
        self.graced(manifest).queue(self.name).into()
    }

    fn graced<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        match self.grace {
            Some(seconds) => manifest
                .pod_spec(json!({"terminationGracePeriodSeconds": seconds}))
                .pod_annotation(STOP_AFTER, "1h"),
            None => manifest,
        }
    }
}
