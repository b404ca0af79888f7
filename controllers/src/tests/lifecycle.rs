//! Every kind is created, started, placed on nodes, evicted, finished and deleted.

use std::time::Duration;

use serde_json::{Value, json};
use sluice_crds::keys;

use self::Kind::*;
use super::fixture::*;

/// Work of each kind has the name `work`, and two pods of 1 CPU.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Job,
    ElasticJob,
    JobSet,
    RayCluster,
    RayJob,
    RayService,
    /// A PyTorchJob or one of its like.
    Kubeflow(&'static str),
    TrainJob,
    LeaderWorkerSet,
    AppWrapper,
    SparkApplication,
    /// A kind from a JobKind, which is held by gates.
    VolcanoJob,
    /// Two of them.
    Pod,
    Group,
    StatefulSet,
    Deployment,
    Spark,
}

impl Kind {
    /// Returns what the user created.
    pub(super) fn submit(self, cluster: &mut Cluster) -> Vec<Value> {
        let manifests = match self {
            Self::Job => vec![job("work", 2)],
            Self::ElasticJob => vec![with(job("work", 2), annotation(keys::ELASTIC_JOB, "true"))],
            Self::JobSet => vec![job_set("work", 1)],
            Self::RayCluster => vec![ray_cluster("work", 1)],
            Self::RayJob => vec![ray_job("work", 1)],
            Self::RayService => vec![ray_service("work", 1)],
            Self::Kubeflow(kind) => vec![kubeflow_job(kind, "work", 2)],
            Self::TrainJob => {
                cluster.create(training_runtime("work"));
                vec![train_job("work", 2)]
            }
            Self::LeaderWorkerSet => vec![leader_worker_set("work", 1)],
            Self::AppWrapper => vec![app_wrapper("work", &[job("work-a", 1), job("work-b", 1)])],
            Self::SparkApplication => vec![spark_application("work", 1)],
            Self::VolcanoJob => {
                cluster.add_job_kind(sample("job-kinds/volcano-job/1-kind.yaml").remove(0), "Job");
                let task =
                    json!({"name": "main", "replicas": 2, "template": template("work", "Never")});
                vec![object("batch.volcano.sh/v1alpha1", "Job", "work", json!({"tasks": [task]}))]
            }
            Self::Pod => vec![pod("work-a"), pod("work-b")],
            Self::Group => vec![member("work", "a", 2), member("work", "b", 2)],
            Self::StatefulSet => vec![stateful_set("work", 2)],
            Self::Deployment => vec![deployment("work", 2)],
            Self::Spark => {
                cluster.create(spark_properties("work", 1));
                vec![spark_driver("work")]
            }
        };
        let owners: Vec<_> = manifests.into_iter().map(|it| cluster.create(queued(it))).collect();
        self.let_driver_work(cluster);
        owners
    }

    /// A driver makes its executor once it runs.
    fn let_driver_work(self, cluster: &mut Cluster) {
        if let (Self::Spark, [driver]) = (self, &cluster.running_pods("work")[..]) {
            cluster.create(spark_executor("work", 1, driver));
        }
    }

    /// Whether something makes new pods after an eviction.
    fn runs_again(self) -> bool {
        !matches!(self, Self::Pod | Self::Group | Self::Spark)
    }
}

fn workloads(cluster: &Cluster) -> Vec<Value> {
    let mut all = cluster.all("Workload");
    all.retain(|workload| name(workload).contains("work"));
    assert!(!all.is_empty());
    all
}

#[track_caller]
fn assert_state(cluster: &Cluster, condition: &str, expected: &str) {
    for workload in workloads(cluster) {
        assert_eq!(state(&workload, condition), expected, "{workload}");
    }
}

#[track_caller]
fn assert_runs(cluster: &Cluster, pods: usize, reserved: &str) {
    assert_eq!((cluster.running_pods("work").len(), cluster.reserved()), (pods, json!(reserved)));
}

fn waits_without_quota(kind: Kind) {
    let mut cluster = Cluster::new(0);
    kind.submit(&mut cluster);
    assert_state(&cluster, keys::QUOTA_RESERVED, "False/Pending");
    assert_runs(&cluster, 0, "0");
    for workload in workloads(&cluster) {
        let submitter = &workload["metadata"]["annotations"][keys::SUBMITTER];
        assert!(submitter.to_string().contains("alice"), "{submitter}");
    }
    assert_eq!(cluster.restart(), 0);
}

fn starts_on_its_flavor_once_there_is_quota(kind: Kind) {
    let mut cluster = Cluster::new(2);
    let blocker = cluster.create(workload("blocker", 2, 0));
    kind.submit(&mut cluster);
    assert_runs(&cluster, 0, "2");
    cluster.delete(&blocker);
    kind.let_driver_work(&mut cluster);
    assert_runs(&cluster, 2, "2");
    assert_state(&cluster, keys::PODS_READY, "True/Started");
    for pod in cluster.running_pods("work") {
        assert_eq!(pod["spec"]["nodeSelector"], json!({"pool": "reserved"}));
    }
    assert_eq!(cluster.restart(), 0);
}

fn holds_its_quota_through_an_eviction_until_its_pods_have_stopped(kind: Kind) {
    let mut cluster = Cluster::new(2);
    kind.submit(&mut cluster);
    cluster.are_pods_slow_to_stop = true;
    let urgent = cluster.create(workload("urgent", 2, 9));
    let is_admitted = |cluster: &Cluster| {
        state(&cluster.get(&urgent).unwrap(), keys::ADMITTED).starts_with("True")
    };
    assert!(workloads(&cluster).iter().any(|it| state(it, keys::EVICTED) == "True/Preempted"));
    cluster.restart();
    assert_runs(&cluster, 2, "2");
    assert!(!is_admitted(&cluster));

    cluster.are_pods_slow_to_stop = false;
    cluster.run_until_idle();
    assert_runs(&cluster, 0, "2");
    assert!(is_admitted(&cluster));
    cluster.delete(&urgent);
    if kind.runs_again() {
        assert_runs(&cluster, 2, "2");
    } else {
        assert_runs(&cluster, 0, "0");
    }
}

fn frees_its_quota_when_it_ends(kind: Kind) {
    let mut cluster = Cluster::new(2);
    let owners = kind.submit(&mut cluster);
    assert_runs(&cluster, 2, "2");
    if matches!(kind, Kind::StatefulSet | Kind::Deployment | Kind::LeaderWorkerSet) {
        cluster.patch(&owners[0], &json!({"spec": {"replicas": 0}})).unwrap();
    } else if matches!(kind, Kind::RayCluster | Kind::RayService) {
        // These never end by themselves.
        cluster.patch(&workloads(&cluster)[0], &json!({"spec": {"active": false}})).unwrap();
    } else {
        cluster.succeed("work");
        assert!(workloads(&cluster).iter().all(is_finished));
    }
    assert_runs(&cluster, 0, "0");
    assert!(cluster.all("Pod").iter().all(|it| it["metadata"]["finalizers"][0].is_null()));
    assert_eq!(cluster.restart(), 0);
}

fn leaves_nothing_behind_when_it_is_deleted(kind: Kind) {
    for quota in [0, 2] {
        let mut cluster = Cluster::new(quota);
        let owners = kind.submit(&mut cluster);
        cluster.are_pods_slow_to_stop = true;
        owners.iter().for_each(|owner| cluster.delete(owner));
        assert_runs(&cluster, quota as usize, &quota.to_string());

        cluster.are_pods_slow_to_stop = false;
        cluster.run_until_idle();
        assert_runs(&cluster, 0, "0");
        // A deleted member of a group waits that long for a replacement.
        cluster.advance(Duration::from_secs(10));
        let left = [cluster.all("Workload"), cluster.all("Pod")].concat();
        assert!(left.is_empty(), "{left:?}");
    }
}

/// The scheduler would put every pod on `a`, which is full.
fn runs_on_the_nodes_of_its_assignment_and_is_placed_afresh_after_an_eviction(kind: Kind) {
    let mut cluster = Cluster::with_hosts(["a", "b", "c"].map(|name| host(name, "r1", 1)));
    let unmanaged = cluster.create(pod("unmanaged"));
    kind.submit(&mut cluster);
    assert_eq!(cluster.nodes_of("work"), ["b", "c"]);
    assert_eq!(cluster.restart(), 0);

    let urgent = cluster.create(workload("urgent", 2, 9));
    assert!(is_true(&cluster.get(&urgent).unwrap(), keys::ADMITTED));
    assert_runs(&cluster, 0, "2");
    cluster.delete(&host("b", "r1", 1));
    cluster.delete(&unmanaged);
    cluster.delete(&urgent);
    cluster.advance(Duration::from_secs(1));
    if kind.runs_again() {
        assert_eq!(cluster.nodes_of("work"), ["a", "c"]);
    }
    assert_eq!(cluster.restart(), 0);
}

macro_rules! for_each_kind {
    ($($module:ident: $kind:expr),*) => {
        pub(super) const KINDS: &[Kind] = &[$($kind),*];
        $(mod $module {
            use super::Kind::*;
            for_each_kind!(
                @tests $kind,
                waits_without_quota,
                starts_on_its_flavor_once_there_is_quota,
                holds_its_quota_through_an_eviction_until_its_pods_have_stopped,
                runs_on_the_nodes_of_its_assignment_and_is_placed_afresh_after_an_eviction,
                frees_its_quota_when_it_ends,
                leaves_nothing_behind_when_it_is_deleted
            );
        })*
    };
    (@tests $kind:expr, $($test:ident),*) => {$(
        #[test]
        fn $test() {
            super::$test($kind);
        }
    )*};
}

for_each_kind!(
    a_job: Job,
    an_elastic_job: ElasticJob,
    a_job_set: JobSet,
    a_ray_cluster: RayCluster,
    a_ray_job: RayJob,
    a_ray_service: RayService,
    a_pytorch_job: Kubeflow("PyTorchJob"),
    a_tf_job: Kubeflow("TFJob"),
    an_xgboost_job: Kubeflow("XGBoostJob"),
    a_paddle_job: Kubeflow("PaddleJob"),
    a_jax_job: Kubeflow("JAXJob"),
    an_mpi_job: Kubeflow("MPIJob"),
    a_train_job: TrainJob,
    a_leader_worker_set: LeaderWorkerSet,
    an_app_wrapper: AppWrapper,
    a_spark_operators_application: SparkApplication,
    a_volcano_job: VolcanoJob,
    a_pod: Pod,
    a_pod_group: Group,
    a_stateful_set: StatefulSet,
    a_deployment: Deployment,
    a_spark_application: Spark
);
