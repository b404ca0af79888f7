//! Submitting, resizing and deleting one piece of work, as a user who tries until it is done.

use anyhow::Result;
use serde_json::{Value, json};
use sluice_crds::keys;
use sluice_e2e::eventually;
use sluice_e2e::harness::*;

use crate::spark::submit::{Application, driver};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Job,
    ElasticJob,
    Pod,
    PodGroup,
    StatefulSet,
    Deployment,
    Spark,
}

impl Kind {
    pub(super) const ALL: [Self; 7] = [
        Self::Job,
        Self::ElasticJob,
        Self::Pod,
        Self::PodGroup,
        Self::StatefulSet,
        Self::Deployment,
        Self::Spark,
    ];
}

pub(super) struct Order {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) queue: &'static str,
    pub(super) priority: &'static str,
    pub(super) pods: u32,
    pub(super) cpu: &'static str,
    /// For how long each pod runs, if it is of a kind that ends.
    pub(super) seconds: u32,
    /// A Parallel StatefulSet, or Spark with dynamic allocation.
    pub(super) is_variant: bool,
}

pub(super) struct Unit {
    pub(super) kind: Kind,
    objects: Vec<Object>,
    /// With the numbers of the executors that its driver has yet to create.
    spark: Option<(Application, Vec<u32>)>,
}

impl Order {
    fn queued<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        manifest.queue(self.queue).label("kueue.x-k8s.io/priority-class", self.priority)
    }

    fn sized<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        self.queued(manifest).cpu(self.cpu)
    }

    fn finite<K: RunsPods>(&self, manifest: Manifest<K>) -> Manifest<K> {
        self.sized(manifest).run_for(&format!("{}s", self.seconds))
    }

    fn manifests(&self) -> Vec<Value> {
        let Self { name, pods, .. } = self;
        let manifest = match self.kind {
            Kind::Job => {
                let counts = json!({"parallelism": pods, "completions": pods + 1});
                self.finite(plain_job(name)).spec(counts).into()
            }
            Kind::ElasticJob => {
                let job = self.sized(plain_job(name)).annotation(keys::ELASTIC_JOB, "true");
                job.run_for("3s").spec(json!({"parallelism": pods, "completions": 6})).into()
            }
            Kind::Pod => self.finite(plain_pod(name)).into(),
            Kind::PodGroup => {
                let member = |it| self.finite(plain_pod(&format!("{name}-{it}")));
                return (0..=*pods).map(|it| member(it).group(name, pods + 1).into()).collect();
            }
            Kind::StatefulSet => {
                let policy = if self.is_variant { "Parallel" } else { "OrderedReady" };
                self.sized(plain_stateful_set(name))
                    .policy(policy)
                    .spec(json!({"replicas": pods}))
                    .into()
            }
            Kind::Deployment => {
                self.sized(plain_deployment(name)).spec(json!({"replicas": pods})).into()
            }
            Kind::Spark => {
                self.queued(driver(name)).run_for(&format!("{}s", 2 * self.seconds)).into()
            }
        };
        vec![manifest]
    }

    fn spark_properties(&self) -> String {
        match self.is_variant {
            true => "dynamicAllocation.enabled=true dynamicAllocation.minExecutors=1".to_owned(),
            false => format!("executor.instances={}", self.pods),
        }
    }
}

impl Unit {
    pub(super) async fn submit(cluster: &Cluster, user: &Actor<'_>, order: &Order) -> Result<Self> {
        let mut unit = Self { kind: order.kind, objects: Vec::new(), spark: None };
        for manifest in order.manifests() {
            unit.objects.push(create(cluster, user, &manifest).await?);
        }
        if order.kind == Kind::Spark {
            let read = async || Application::of(unit.objects[0].clone()).await;
            let application = eventually("the driver to be read", read).await?;
            create(cluster, user, &application.configuration(&order.spark_properties())).await?;
            unit.spark = Some((application, (1..=order.pods).collect()));
        }
        Ok(unit)
    }

    /// Says whether it is of a kind that can be resized.
    pub(super) async fn resize(&self, size: u32) -> Result<bool> {
        let spec = match self.kind {
            Kind::StatefulSet | Kind::Deployment => json!({"replicas": size}),
            Kind::ElasticJob => json!({"parallelism": size.max(1)}),
            _ => return Ok(false),
        };
        let object = &self.objects[0];
        let patch = async || object.patch(json!({"spec": spec})).await;
        eventually(&format!("{object} to be resized"), patch).await.map(|()| true)
    }

    /// Does what a driver does once it runs, and returns how many it created. Like a driver, it
    /// leaves what fails for the next time.
    pub(super) async fn create_executors(&mut self, user: &Actor<'_>) -> usize {
        let Some((application, missing)) = self.spark.as_mut().filter(|it| !it.1.is_empty()) else {
            return 0;
        };
        if !application.driver.field("/status/phase").await.is_ok_and(|it| it == "Running") {
            return 0;
        }
        let before = missing.len();
        while let Some(&id) = missing.last() {
            match user.create(application.executor(id, "1")).await {
                Err(error) if !has_code(&error, 409) => break,
                _ => missing.pop(),
            };
        }
        before - missing.len()
    }

    pub(super) async fn delete(self) -> Result<()> {
        for object in self.objects {
            eventually(&format!("{object} to be deleted"), async || match object.delete().await {
                Err(error) if has_code(&error, 404) => Ok(()),
                outcome => outcome,
            })
            .await?;
        }
        Ok(())
    }
}

/// An attempt that seemed to fail may have been stored.
async fn create(cluster: &Cluster, user: &Actor<'_>, manifest: &Value) -> Result<Object> {
    let name = &manifest["metadata"]["name"];
    eventually(&format!("{name} to be created"), async || {
        match user.create(manifest.clone()).await {
            Err(error) if has_code(&error, 409) => cluster.object_of(manifest).await,
            outcome => outcome,
        }
    })
    .await
}
