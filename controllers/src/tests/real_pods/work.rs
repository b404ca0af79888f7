//! Running work of any kind that requests 2 CPUs in all, in a queue that has its name.

use sluice_crds::Workload;

use crate::tests::harness::*;
use crate::tests::spark::submit::{Application, driver};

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
    /// On what the user creates.
    pub(super) finalizer: Option<&'a str>,
}

pub(super) struct Work {
    name: String,
    /// What the user created.
    pub(super) owners: Vec<Object>,
    /// A driver comes before its executor.
    pub(super) pods: Vec<Object>,
}

impl Order<'_> {
    pub(super) fn run(&self, cluster: &Cluster) -> Work {
        let create = |manifest| cluster.create(manifest);
        let owners = cluster.at_once(|| {
            let owners = Vec::from_iter(self.manifests().into_iter().map(create));
            if self.kind == Kind::Spark {
                create(Application::of(owners[0].clone()).configuration("executor.instances=1"));
            }
            owners
        });
        if self.kind == Kind::Spark {
            let application = Application::of(owners[0].clone());
            application.driver.wait_for_field("/status/phase", "Running");
            cluster.create(self.graced(application.executor(1, "1")));
        }
        let pods = cluster.pods(self.name);
        let pods = match self.kind.has_one_pod() {
            true => pods.wait_for([Running]).to_vec(),
            false => pods.wait_for([Running; 2]).to_vec(),
        };
        Work { name: self.name.to_owned(), owners, pods }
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

    fn owner(&self, manifest: Manifest) -> Value {
        let finalizers = json!({"metadata": {"finalizers": self.finalizer.map(|it| [it])}});
        self.graced(manifest).queue(self.name).merge(finalizers).into()
    }

    fn graced(&self, manifest: Manifest) -> Manifest {
        match self.grace {
            Some(seconds) => manifest
                .pod_spec(json!({"terminationGracePeriodSeconds": seconds}))
                .pod_annotation(STOP_AFTER, "1h"),
            None => manifest,
        }
    }
}

impl Work {
    /// The one Workload of the queue that is admitted.
    pub(super) fn workload(&self, cluster: &Cluster) -> Object {
        let all = cluster.list("Workload");
        let admitted = all.iter().find(|it| it["status"]["admission"]["clusterQueue"] == self.name);
        cluster.object::<Workload>(admitted.unwrap()["metadata"]["name"].as_str().unwrap())
    }
}
