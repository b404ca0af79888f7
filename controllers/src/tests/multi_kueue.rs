//! A manager and two workers. A test named `mN_` is a failure that Kueue's users have reported.

use serde_json::{Value, json};
use sluice_crds::{API_VERSION, MULTI_KUEUE_CONTROLLER, keys};

use super::fixture::*;
use crate::memory::key_of;
use crate::multi_kueue::Site;

const TIMEOUT: i64 = 15 * 60;

/// The job fills `east`.
fn running_on_east() -> (Fleet, Value) {
    let mut fleet = Fleet::new();
    let train = fleet.submit(job("train", 4));
    assert_eq!(fleet.running("train"), [4, 0], "{}", fleet.check_of("train"));
    (fleet, train)
}

fn class(name: &str, value: i32) -> Value {
    with(
        cluster_scoped(API_VERSION, "WorkloadPriorityClass", name, Value::Null),
        json!({"value": value}),
    )
}

fn set_active(fleet: &mut Fleet, owner: &str, active: bool) {
    fleet.patch(&fleet.manager.workload_of(owner), json!({"spec": {"active": active}}));
}

fn fill_workers(fleet: &mut Fleet) {
    fleet.east.create(workload("own", 4, 1000));
    fleet.west.create(workload("own", 4, 1000));
}

#[track_caller]
fn assert_says(fleet: &Fleet, owner: &str, fragment: &str) {
    assert!(fleet.check_of(owner).contains(fragment), "{}", fleet.check_of(owner));
}

#[test]
fn m13_a_job_runs_on_one_worker_and_its_status_comes_back() {
    let (mut fleet, train) = running_on_east();
    let (original, workload) =
        (fleet.manager.get(&train).unwrap(), fleet.manager.workload_of("train"));
    assert_eq!(
        original["spec"],
        with(train["spec"].clone(), json!({"suspend": false, "managedBy": MULTI_KUEUE_CONTROLLER}))
    );
    assert_eq!(
        (&original["status"]["ready"], &workload["status"]["clusterName"]),
        (&json!(4), &json!("east"))
    );
    assert_eq!(fleet.check_of("train"), "Ready: The workload was admitted on \"east\"");
    assert_eq!(fleet.east.workload_of("train")["metadata"]["annotations"][keys::USER], "alice");
    assert_eq!((fleet.copies(), fleet.restart()), ([2, 0], 0));

    fleet.east.succeed("train");
    fleet.settle();
    assert!(is_true(&fleet.manager.get(&train).unwrap(), "Complete"));
    assert_eq!(state(&fleet.manager.workload_of("train"), keys::FINISHED), "True/Succeeded");
    assert_eq!((fleet.copies(), fleet.manager.reserved()), ([0, 0], json!("0")));
}

#[test]
fn every_kind_with_managed_by_is_run_stopped_and_run_again() {
    let frameworks = ["PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"];
    let others = [
        job_set("w", 1),
        ray_cluster("w", 1),
        ray_job("w", 1),
        ray_service("w", 1),
        train_job("w", 2),
        app_wrapper("w", &[job("w-inner", 2)]),
    ];
    for manifest in frameworks.map(|kind| kubeflow_job(kind, "w", 1)).into_iter().chain(others) {
        let (mut fleet, kind) = (Fleet::new(), manifest["kind"].clone());
        let runtime = manifest["spec"]["runtimeRef"]["name"].as_str().map(training_runtime);
        for cluster in [&mut fleet.manager, &mut fleet.east, &mut fleet.west] {
            runtime.iter().for_each(|it| drop(cluster.create(it.clone())));
        }
        let original = fleet.submit(manifest);
        let [pods, none] = fleet.running("");
        assert!(pods > 0 && none == 0, "{kind}: {}", fleet.check_of("w"));
        assert_eq!(
            fleet.manager.get(&original).unwrap()["status"],
            fleet.east.get(&original).unwrap()["status"],
            "{kind}"
        );
        set_active(&mut fleet, "w", false);
        assert_eq!(
            (fleet.running(""), fleet.copies(), fleet.manager.reserved()),
            ([0, 0], [0, 0], json!("0")),
            "{kind}"
        );
        set_active(&mut fleet, "w", true);
        assert_eq!(fleet.running(""), [pods, 0], "{kind}");
    }
}

#[test]
fn m1_a_job_that_deletes_itself_as_it_ends_runs_once() {
    let mut fleet = Fleet::new();
    let train =
        fleet.submit(with(job("train", 1), json!({"spec": {"ttlSecondsAfterFinished": 0}})));
    assert_eq!(fleet.east.get(&train).unwrap()["spec"]["ttlSecondsAfterFinished"], Value::Null);
    assert_eq!(fleet.manager.get(&train).unwrap()["spec"]["ttlSecondsAfterFinished"], 0);
}

#[test]
fn m2_copies_that_are_deleted_on_the_worker_are_made_again() {
    let (mut fleet, train) = running_on_east();
    let old = fleet.east.get(&train).unwrap();
    fleet.east.delete(&train);
    fleet.settle();
    assert_eq!(fleet.running("train"), [4, 0], "{}", fleet.check_of("train"));
    assert_ne!(fleet.east.get(&train).unwrap()["metadata"]["uid"], old["metadata"]["uid"]);
    assert!(!is_finished(&fleet.manager.workload_of("train")));
}

#[test]
fn m3_a_workload_that_names_another_users_job_neither_removes_nor_repeats_it() {
    let (mut fleet, train) = running_on_east();
    let copy = fleet.east.get(&train);
    let claim = json!({"metadata": {"annotations": {keys::JOB_OWNER_GVK: "batch/v1, Kind=Job", keys::JOB_OWNER_NAME: "train"}}});
    for forged in [
        with(workload("by-name", 1, 0), claim),
        controlled_by(workload("by-reference", 1, 0), &train),
    ] {
        fleet.manager.api.create_as(&authenticate("bob"), forged.clone()).unwrap();
        fleet.settle();
        fleet.manager.delete(&forged);
        fleet.settle();
    }
    assert_eq!((fleet.east.get(&train), fleet.copies()), (copy, [2, 0]));
}

#[test]
fn m4_a_workers_own_job_of_that_name_is_untouched_and_named() {
    let mut fleet = Fleet::new();
    fleet.east.create(job("train", 1));
    fleet.west.create(workload("own", 4, 1000));
    let own = fleet.east.get(&job("train", 1));
    fleet.submit(job("train", 4));
    assert_says(&fleet, "train", "east: cannot create Job default/train");
    assert_says(&fleet, "train", "west: couldn't assign flavors");
    assert_eq!(fleet.east.reserved(), "0");
    fleet.west.delete(&workload("own", 4, 1000));
    fleet.settle();
    assert_eq!((fleet.east.get(&job("train", 1)), fleet.running("train")), (own, [1, 4]));
}

#[test]
fn m5_a_short_outage_late_in_a_job_changes_nothing() {
    let (mut fleet, _) = running_on_east();
    fleet.pass(3600);
    let before = fleet.manager.workload_of("train");
    fleet.cut("east");
    fleet.pass(TIMEOUT - 1);
    fleet.restore("east");
    fleet.pass(TIMEOUT);
    assert_eq!((fleet.manager.workload_of("train"), fleet.running("train")), (before, [4, 0]));
}

#[test]
fn m6_a_lost_worker_is_given_up_despite_a_restart_and_its_copy_stops_when_it_returns() {
    let (mut fleet, _) = running_on_east();
    fleet.may_run_twice = true;
    fleet.cut("east");
    fleet.pass(TIMEOUT - 1);
    fleet.restart();
    assert_eq!(fleet.running("train"), [4, 0]);
    fleet.pass(1);
    assert_eq!(fleet.running("train"), [4, 4], "{}", fleet.check_of("train"));
    fleet.restore("east");
    assert_eq!((fleet.running("train"), fleet.copies()), ([0, 4], [0, 2]));
}

#[test]
fn a_job_that_finished_out_of_reach_does_not_run_again() {
    let (mut fleet, train) = running_on_east();
    fleet.cut("east");
    set_active(&mut fleet, "train", false);
    fleet.east.succeed("train");
    set_active(&mut fleet, "train", true);
    fleet.restore("east");
    assert!(is_true(&fleet.manager.get(&train).unwrap(), "Complete"));
    assert_eq!((fleet.running("train"), fleet.copies()), ([0, 0], [0, 0]));
}

#[test]
fn m7_m18_a_deleted_job_goes_with_its_pods_when_the_worker_returns() {
    let (mut fleet, train) = running_on_east();
    fleet.cut("east");
    fleet.manager.delete(&train);
    fleet.settle();
    assert_eq!((fleet.running("train"), fleet.manager.all("Workload")), ([4, 0], vec![]));
    fleet.restore("east");
    assert_eq!((fleet.east.all("Pod"), fleet.copies()), (vec![], [0, 0]));
}

#[test]
fn m8_a_worker_that_is_away_or_lacks_the_namespace_or_queue_is_named_and_holds_up_no_other() {
    let mut fleet = Fleet::new();
    fleet.cut("east");
    let check = &fleet.manager.all("AdmissionCheck")[0];
    assert_eq!(condition(check, keys::ACTIVE)["message"], "Inactive clusters: [east]");
    fleet.submit(job("first", 4));
    fleet.submit(job("second", 4));
    assert_eq!(fleet.running("first"), [0, 4]);
    assert_says(
        &fleet,
        "second",
        "east: not connected (ClientConnectionFailed); west: couldn't assign",
    );

    let namespace = fleet.east.all("Namespace").remove(0);
    fleet.east.api.remove(&key_of(&namespace));
    fleet.east.delete(&local_queue(QUEUE));
    fleet.restore("east");
    assert_says(&fleet, "second", "namespaces \"default\" not found");
    fleet.east.create(namespace);
    fleet.pass(30);
    assert_says(&fleet, "second", "east: LocalQueue team doesn't exist");
    fleet.east.create(local_queue(QUEUE));
    fleet.settle();
    assert_eq!(fleet.running("second"), [4, 0]);
}

#[test]
fn m10_the_managers_quota_is_freed_only_when_the_pods_have_stopped() {
    let (mut fleet, train) = running_on_east();
    fleet.patch(&cluster_queue(4), json!({"spec": cluster_queue(4)["spec"]}));
    fleet.manager.create(class("high", 100));
    fleet.east.are_pods_slow_to_stop = true;
    fleet.submit(with(job("urgent", 4), label(keys::PRIORITY_CLASS, "high")));
    let victim = fleet.manager.workload_of("train");
    assert!(is_true(&victim, keys::EVICTED) && is_true(&victim, keys::QUOTA_RESERVED));
    assert_eq!((fleet.running("train"), fleet.running("urgent")), ([4, 0], [0, 0]));
    fleet.east.are_pods_slow_to_stop = false;
    fleet.settle();
    assert_eq!((fleet.running("train"), fleet.running("urgent")), ([0, 0], [4, 0]));
    assert_eq!(fleet.manager.get(&train).unwrap()["status"]["active"], Value::Null);
}

#[test]
fn m11_a_job_that_its_worker_preempts_is_offered_to_all() {
    let (mut fleet, _) = running_on_east();
    fleet.east.create(workload("own", 4, 1000));
    fleet.settle();
    assert_eq!(fleet.running("train"), [0, 4], "{}", fleet.check_of("train"));
    assert_eq!(fleet.manager.workload_of("train")["status"]["clusterName"], "west");
}

#[test]
fn a_job_that_is_deactivated_on_its_worker_stays_stopped() {
    let (mut fleet, _) = running_on_east();
    fleet
        .east
        .patch(&fleet.east.workload_of("train"), &json!({"spec": {"active": false}}))
        .unwrap();
    fleet.settle();
    assert_eq!(
        (fleet.copies(), &fleet.manager.workload_of("train")["spec"]["active"]),
        ([0, 0], &json!(false))
    );
}

#[test]
fn m12_no_copy_is_made_while_another_check_is_pending() {
    let mut fleet = Fleet::new();
    let other = fleet.manager.create(cluster_scoped(
        API_VERSION,
        "AdmissionCheck",
        "other",
        json!({"controllerName": "example.com/c"}),
    ));
    let active = json!({"type": "Active", "status": "True", "reason": "A", "message": "", "lastTransitionTime": fleet.manager.api.now});
    fleet.manager.set_status(&other, json!({"conditions": [active]}));
    fleet.patch(&cluster_queue(8), with_checks(&["other", "workers"]));
    fleet.submit(job("train", 1));
    let workload = fleet.manager.workload_of("train");
    assert_eq!((is_true(&workload, keys::QUOTA_RESERVED), fleet.copies()), (true, [0, 0]));
    let mut checks = workload["status"]["admissionChecks"].clone();
    checks[0]["state"] = json!("Ready");
    fleet.manager.set_status(&workload, json!({"admissionChecks": checks}));
    fleet.settle();
    assert_eq!(fleet.running("train"), [1, 0]);
}

#[test]
fn m14_a_copy_that_is_out_of_sync_is_dispatched_again() {
    let (mut fleet, _) = running_on_east();
    let copy = fleet.east.workload_of("train");
    let finished = json!({"type": "Finished", "status": "True", "reason": "OutOfSync", "message": "", "lastTransitionTime": fleet.east.api.now});
    let conditions =
        [copy["status"]["conditions"].as_array().unwrap().clone(), vec![finished]].concat();
    fleet.east.set_status(&copy, json!({"conditions": conditions}));
    fleet.settle();
    assert_eq!(fleet.running("train"), [0, 0]);
    fleet.pass(10);
    assert_eq!(fleet.running("train"), [4, 0]);
}

#[test]
fn m15_an_elastic_job_grows_and_shrinks_where_it_runs() {
    let mut fleet = Fleet::new();
    let elastic = with(
        with(job("train", 2), annotation(keys::ELASTIC_JOB, "true")),
        json!({"spec": {"completions": 100}}),
    );
    let train = fleet.submit(elastic);
    let names = |fleet: &Fleet| {
        Vec::from_iter(fleet.east.running_pods("train").iter().map(|it| name(it).to_owned()))
    };
    let first = names(&fleet);
    for size in [3, 4, 2] {
        fleet.patch(&train, json!({"spec": {"parallelism": size}}));
        assert_eq!(fleet.running("train"), [size, 0]);
        assert!(first.len() == 2 && first.iter().all(|it| names(&fleet).contains(it)));
        assert_eq!(
            [fleet.manager.reserved(), fleet.east.reserved()],
            [json!(size.to_string()), json!(size.to_string())]
        );
    }
}

#[test]
fn m16_copies_that_wait_follow_the_priority() {
    let mut fleet = Fleet::new();
    fill_workers(&mut fleet);
    [class("low", 1), class("high", 100)].into_iter().for_each(|it| drop(fleet.manager.create(it)));
    let train = fleet.submit(with(job("train", 1), label(keys::PRIORITY_CLASS, "low")));
    fleet.patch(&train, label(keys::PRIORITY_CLASS, "high"));
    let original = fleet.manager.workload_of("train");
    assert_eq!(
        [&fleet.east, &fleet.west].map(|it| it.get(&original).unwrap()["spec"]["priority"].clone()),
        [100, 100]
    );
}

#[test]
fn m17_a_pod_shows_that_it_is_scheduled_and_never_that_it_cannot_be() {
    let mut fleet = Fleet::new();
    fleet.east.api.store(with(host("other", "r", 4), label("pool", "other")));
    let original = fleet.submit(pod("solo"));
    assert_eq!(condition(&fleet.east.get(&original).unwrap(), "PodScheduled")["status"], "False");
    assert_ne!(
        condition(&fleet.manager.get(&original).unwrap(), "PodScheduled")["reason"],
        "Unschedulable"
    );
    fleet.east.api.store(host("free", "r", 4));
    fleet.settle();
    assert!(is_true(&fleet.manager.get(&original).unwrap(), "PodScheduled"));

    set_active(&mut fleet, "solo", false);
    assert_eq!(
        (fleet.copies(), &fleet.manager.get(&original).unwrap()["status"]["phase"]),
        ([0, 0], &json!("Pending"))
    );
    set_active(&mut fleet, "solo", true);
    fleet.east.succeed("solo");
    fleet.settle();
    assert_eq!(
        (fleet.copies(), &fleet.manager.get(&original).unwrap()["status"]["phase"]),
        ([0, 0], &json!("Succeeded"))
    );
}

#[test]
fn m19_the_pods_of_a_deployment_are_copied_with_no_owners() {
    let mut fleet = Fleet::new();
    fleet.submit(deployment("web", 5));
    assert_eq!(fleet.running("web").iter().sum::<usize>(), 5);
    assert!(fleet.east.all("Pod").iter().all(|it| it["metadata"]["ownerReferences"].is_null()));
}

#[test]
fn a_pod_group_runs_whole_on_one_worker() {
    let mut fleet = Fleet::new();
    ["a", "b"].into_iter().for_each(|suffix| drop(fleet.submit(member("group", suffix, 2))));
    assert_eq!(fleet.running("group"), [2, 0], "{}", fleet.check_of("group-a"));
    fleet.east.succeed("group");
    fleet.settle();
    assert_eq!(
        (fleet.copies(), state(&fleet.manager.all("Workload")[0], keys::FINISHED)),
        ([0, 0], "True/Succeeded".into())
    );
}

#[test]
fn a_stateful_set_follows_its_template_and_its_size() {
    let mut fleet = Fleet::new();
    let set = fleet.submit(stateful_set("db", 2));
    assert_eq!(
        (fleet.running("db"), fleet.east.all("Workload").len()),
        ([2, 0], 1),
        "{}",
        fleet.check_of("db")
    );
    fleet.patch(&set, json!({"spec": {"template": annotation("version", "2")}}));
    assert_eq!(
        fleet.east.get(&set).unwrap()["spec"]["template"]["metadata"]["annotations"]["version"],
        "2"
    );
    for size in [3, 0, 1] {
        fleet.patch(&set, json!({"spec": {"replicas": size}}));
        fleet.pass(2);
        assert_eq!(
            (fleet.running("db"), fleet.manager.reserved()),
            ([size, 0], json!(size.to_string()))
        );
    }
}

#[test]
fn m20_a_worker_that_is_added_is_offered_what_waits_and_one_that_is_taken_off_is_emptied() {
    let mut fleet = Fleet::new();
    fleet.patch(&worker_list(&[]), worker_list(&["east"]));
    fleet.submit(job("first", 4));
    fleet.submit(job("second", 4));
    fleet.patch(&worker_list(&[]), worker_list(&WORKERS));
    assert_eq!([fleet.running("first"), fleet.running("second")], [[4, 0], [0, 4]]);
    fleet.patch(&worker_list(&[]), worker_list(&["west"]));
    assert_eq!((fleet.running("first"), fleet.copies()[0]), ([0, 0], 0));
}

#[test]
fn the_incremental_dispatcher_adds_workers_by_the_stored_time() {
    let dispatcher = "kueue.x-k8s.io/multikueue-dispatcher-incremental";
    let mut fleet = Fleet::configured(&format!(
        "multiKueue: {{dispatcherName: {dispatcher}, incrementalDispatcherConfig: {{stepSize: 1}}}}"
    ));
    fleet.east.create(workload("own", 4, 1000));
    fleet.submit(job("train", 1));
    fleet.pass(299);
    assert_eq!(fleet.restart(), 0);
    assert_says(&fleet, "train", "west: not nominated");
    fleet.pass(1);
    assert_eq!(fleet.running("train"), [0, 1]);
}

#[test]
fn another_dispatcher_chooses_the_workers() {
    let mut fleet = Fleet::configured("multiKueue: {dispatcherName: example.com/mine}");
    fleet.submit(job("train", 1));
    assert_eq!(fleet.copies(), [0, 0]);
    fleet.manager.set_status(
        &fleet.manager.workload_of("train"),
        json!({"nominatedClusterNames": ["west"]}),
    );
    fleet.settle();
    assert_eq!(fleet.running("train"), [0, 1]);
}

#[test]
fn the_worker_places_the_pods_of_a_flavor_with_a_topology() {
    let mut fleet = Fleet::new();
    let levels = json!({"levels": [{"nodeLabel": keys::HOSTNAME}]});
    fleet.manager.create(cluster_scoped(API_VERSION, "Topology", "hosts", levels));
    fleet.patch(&flavor(), json!({"spec": {"topologyName": "hosts"}}));
    fleet.submit(job("train", 2));
    let workload = fleet.manager.workload_of("train");
    let delay = &workload["status"]["admission"]["podSetAssignments"][0]["delayedTopologyRequest"];
    assert_eq!(
        (fleet.running("train"), is_true(&workload, keys::ADMITTED), delay),
        ([2, 0], true, &json!("Ready"))
    );
}

#[test]
fn work_that_no_worker_can_run_is_rejected_and_local_work_goes_on() {
    let mut fleet = Fleet::new();
    fleet.submit(with(job("other", 1), json!({"spec": {"managedBy": "example.com/runner"}})));
    fleet.submit(spark_application("spark", 1));
    for (owner, why) in [
        ("other", "not \"example.com/runner\""),
        ("spark", "No multikueue adapter found for owner kind"),
    ] {
        let workload = fleet.manager.workload_of(owner);
        let evicted = condition(&workload, keys::EVICTED)["message"].as_str().unwrap();
        assert!(evicted.contains(why) && workload["spec"]["active"] == false, "{evicted}");
    }

    fleet.manager.create(with(cluster_queue(4), json!({"metadata": {"name": "here"}})));
    fleet.manager.create(with(local_queue("here"), json!({"spec": {"clusterQueue": "here"}})));
    fleet.manager.create(with(job("local", 1), label(keys::QUEUE_NAME, "here")));
    assert_eq!(fleet.manager.running_pods("local").len(), 1);
    fill_workers(&mut fleet);
    let train = fleet.submit(job("train", 1));
    let refusal = fleet.manager.patch(&train, &label(keys::QUEUE_NAME, "here")).unwrap_err();
    assert!(refusal.contains("must name a queue with a MultiKueue check"), "{refusal}");
}

#[test]
fn work_that_kueue_has_dispatched_is_taken_over_as_it_runs() {
    let (mut fleet, train) = running_on_east();
    let pods = fleet.east.running_pods("train");
    let workload = fleet.manager.workload_of("train");
    fleet.manager.api.store(with(workload.clone(), annotation(keys::DISPATCHED_TO, Value::Null)));
    for copy in [&workload, &train].map(|it| fleet.east.get(it).unwrap()) {
        fleet.east.api.store(with(copy, annotation(keys::ORIGINAL_UID, Value::Null)));
    }
    assert_eq!((fleet.restart(), fleet.east.running_pods("train")), (1, pods));
}

#[test]
fn a_queue_is_inactive_with_two_such_checks_or_one_for_some_flavors() {
    let mut fleet = Fleet::new();
    let second = json!({"metadata": {"name": "second", "uid": null, "resourceVersion": null}});
    fleet.manager.create(with(fleet.manager.all("AdmissionCheck").remove(0), second));
    let limited = json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "workers", "onFlavors": ["default"]}]}}});
    let mut groups = cluster_queue(8)["spec"]["resourceGroups"].clone();
    let flavors = groups[0]["flavors"].as_array_mut().unwrap();
    flavors.push(with(flavors[0].clone(), json!({"name": "other"})));
    fleet.manager.create(with(flavor(), json!({"metadata": {"name": "other"}})));
    let limited = with(limited, json!({"spec": {"resourceGroups": groups}}));
    for (patch, reason) in [
        (with_checks(&["workers", "second"]), "MultipleMultiKueueAdmissionChecks"),
        (limited, "MultiKueueAdmissionCheckAppliedPerFlavor"),
    ] {
        fleet.patch(&cluster_queue(8), patch);
        assert_eq!(
            condition(&fleet.manager.all("ClusterQueue")[0], keys::ACTIVE)["reason"],
            reason
        );
    }
}

#[test]
fn a_job_that_failed_and_was_cleaned_up_out_of_reach_does_not_run_again() {
    let (mut fleet, train) = running_on_east();
    fleet.cut("east");
    let failed = json!({"type": "Failed", "status": "True", "message": "no luck"});
    fleet.east.set_status(&train, json!({"conditions": [failed]}));
    let orphan =
        with(fleet.east.workload_of("train"), json!({"metadata": {"ownerReferences": null}}));
    fleet.east.api.store(orphan);
    fleet.east.delete(&train);
    fleet.restore("east");
    assert_eq!(
        (state(&fleet.manager.workload_of("train"), keys::FINISHED), fleet.copies()),
        ("True/Failed".into(), [0, 0])
    );
    let original = fleet.manager.get(&train).unwrap();
    assert!(is_true(&original, "Failed") && original["status"]["active"].is_null(), "{original}");
}

#[test]
fn a_member_that_succeeded_just_before_an_eviction_does_not_run_again() {
    let mut fleet = Fleet::new();
    let [first, _] = ["a", "b"].map(|suffix| fleet.submit(member("group", suffix, 2)));
    fleet.cut("east");
    fleet.east.succeed("group-a");
    set_active(&mut fleet, "group-a", false);
    fleet.restore("east");
    assert_eq!(
        (&fleet.manager.get(&first).unwrap()["status"]["phase"], fleet.copies()),
        (&json!("Succeeded"), [0, 0])
    );
}

#[test]
fn a_job_whose_queue_has_lost_its_check_says_so_and_holds_no_quota() {
    let mut fleet = Fleet::new();
    fleet.patch(&cluster_queue(8), json!({"spec": {"stopPolicy": "Hold"}}));
    fleet.submit(job("train", 1));
    fleet.patch(
        &cluster_queue(8),
        json!({"spec": {"stopPolicy": "None", "admissionChecksStrategy": null}}),
    );
    assert_eq!(
        (state(&fleet.manager.workload_of("train"), keys::FINISHED), fleet.manager.reserved()),
        ("True/FailedToStart".into(), json!("0"))
    );
}

#[test]
fn a_job_that_is_dispatched_again_repeats_no_completion_if_the_worker_allows() {
    for (mode, forbids_status, done) in
        [("NonIndexed", false, 2), ("Indexed", false, 2), ("Indexed", true, 0)]
    {
        let mut fleet = Fleet::new();
        fleet.forbids_status = forbids_status;
        let spec = json!({"completions": 3, "completionMode": mode});
        let train = fleet.submit(with(job("train", 2), json!({"spec": spec})));
        fleet.cut("east");
        fleet.east.succeed("train");
        fleet.patch(&worker_list(&[]), worker_list(&["west"]));
        fleet.restore("east");
        let copy = fleet.west.get(&train).unwrap();
        assert_eq!(copy["status"]["succeeded"].as_i64().unwrap_or(0), done, "{mode}");
        assert_eq!(fleet.running("train"), [0, if forbids_status { 2 } else { 1 }], "{mode}");
        fleet.west.succeed("train");
        fleet.settle();
        assert_eq!(is_true(&fleet.manager.get(&train).unwrap(), "Complete"), !forbids_status);
    }
}

#[test]
fn the_groups_of_a_leader_worker_set_share_a_worker_and_come_and_go_by_themselves() {
    let mut fleet = Fleet::new();
    let set = fleet.submit(leader_worker_set("serve", 2));
    let state = |fleet: &Fleet| (fleet.running("serve"), fleet.copies(), fleet.manager.reserved());
    assert_eq!((state(&fleet), fleet.restart()), (([4, 0], [3, 0], json!("4")), 0));

    // The third group finds no room beside the others, and does not go to the other worker.
    fleet.patch(&set, json!({"spec": {"replicas": 3}}));
    assert_eq!(state(&fleet), ([4, 0], [4, 0], json!("6")));
    let mut newer = set["spec"]["leaderWorkerTemplate"].clone();
    newer["workerTemplate"]["spec"]["containers"][0]["image"] = json!("newer");
    fleet.patch(&set, json!({"spec": {"leaderWorkerTemplate": newer}}));
    assert!(!fleet.east.all("Workload").iter().any(is_finished));
    let first_pods = fleet.east.running_pods("serve-0");
    let second = fleet.manager.all("Workload")[1].clone();
    fleet.patch(&second, json!({"spec": {"active": false}}));
    assert_eq!((state(&fleet), fleet.running("serve-1")), (([4, 0], [3, 0], json!("4")), [0, 0]));
    fleet.patch(&set, json!({"spec": {"replicas": 1}}));
    assert_eq!(state(&fleet), ([2, 0], [2, 0], json!("2")));
    assert_eq!(fleet.east.running_pods("serve-0"), first_pods);

    fleet.patch(&set, json!({"spec": {"replicas": 2}}));
    fleet.patch(&worker_list(&[]), worker_list(&["west"]));
    assert_eq!(state(&fleet), ([0, 4], [0, 3], json!("4")));
    fleet.manager.delete(&set);
    fleet.settle();
    assert_eq!(state(&fleet), ([0, 0], [0, 0], json!("0")));
}

#[test]
fn a_leader_worker_set_rolls_out_on_its_worker_with_no_surge() {
    let mut fleet = Fleet::new();
    let rollout = |surge, unavailable| json!({"rollingUpdateConfiguration": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let set = fleet.submit(with(
        leader_worker_set("serve", 1),
        json!({"spec": {"rolloutStrategy": rollout(1, 0)}}),
    ));
    let newer = json!({"workerTemplate": annotation("version", "2")});
    fleet.patch(&set, json!({"spec": {"leaderWorkerTemplate": newer}}));
    fleet.manager.set_status(&set, json!({"replicas": 2, "updatedReplicas": 0}));
    fleet.settle();
    assert_eq!(fleet.east.get(&set).unwrap()["spec"]["rolloutStrategy"], rollout(0, 1));
    assert_eq!(
        fleet.east.running_pods("serve-0-worker")[0]["metadata"]["annotations"]["version"],
        "2"
    );
    assert_eq!((fleet.running("serve"), fleet.manager.reserved()), ([2, 0], json!("2")));
}

#[test]
fn no_group_goes_to_another_worker_until_that_of_its_set_is_lost() {
    let mut fleet = Fleet::new();
    fleet.submit(leader_worker_set("serve", 2));
    let first = fleet.manager.all("Workload")[0].clone();
    fleet.patch(&first, json!({"spec": {"active": false}}));
    fleet.cut("east");
    fleet.patch(&first, json!({"spec": {"active": true}}));
    assert_eq!(fleet.running("serve"), [2, 0]);
    fleet.restore("east");
    assert_eq!((fleet.running("serve"), fleet.copies()), ([4, 0], [3, 0]));

    fleet.cut("east");
    fleet.may_run_twice = true;
    fleet.pass(TIMEOUT);
    fleet.restore("east");
    assert_eq!((fleet.running("serve"), fleet.copies()), ([0, 4], [0, 3]));
}

#[test]
fn a_kind_that_another_controller_queues_is_copied_and_its_last_status_comes_back() {
    let name = "PipelineRun.v1.ci.example.com";
    let mut fleet =
        Fleet::configured(&format!("multiKueue: {{externalFrameworks: [{{name: {name}}}]}}"));
    let spec = json!({"managedBy": MULTI_KUEUE_CONTROLLER, "steps": 3});
    let run = fleet.manager.create(object("ci.example.com/v1", "PipelineRun", "build", spec));
    let own = fleet.manager.create(controlled_by(workload("build", 1, 0), &run));
    fleet.settle();
    let copy = fleet.east.get(&run).unwrap();
    assert_eq!(
        (&copy["spec"], &copy["metadata"]["annotations"][keys::PREBUILT_WORKLOAD]),
        (&json!({"steps": 3}), &json!("build"))
    );

    let mut conditions = fleet.east.get(&own).unwrap()["status"]["conditions"].clone();
    let finished = json!({"type": keys::FINISHED, "status": "True", "reason": "StepFailed", "message": "", "lastTransitionTime": fleet.east.api.now});
    conditions.as_array_mut().unwrap().push(finished);
    fleet.east.set_status(&own, json!({"conditions": conditions}));
    fleet.settle();
    fleet.east.set_status(&run, json!({"failedStep": 2}));
    fleet.pass(2);
    assert_eq!(fleet.manager.get(&run).unwrap()["status"], json!({"failedStep": 2}));
    assert_eq!(
        (state(&fleet.manager.get(&own).unwrap(), keys::FINISHED), fleet.copies()),
        ("True/StepFailed".into(), [0, 0])
    );
}

#[test]
fn a_kind_that_cannot_be_listed_at_either_end_is_left_running() {
    for site in [Site::Manager, Site::Worker("east".into())] {
        let (mut fleet, _) = running_on_east();
        let pods = fleet.east.running_pods("train");
        fleet.stop_serving_jobs(site);
        fleet.pass(TIMEOUT - 1);
        assert_eq!((fleet.east.running_pods("train"), fleet.copies()), (pods, [2, 0]));
    }
}

#[test]
fn a_pod_that_exits_with_0_as_its_worker_stops_it_runs_again() {
    let mut fleet = Fleet::new();
    let original = fleet.submit(pod("solo"));
    fleet.cut("east");
    let stopped = conditions(&[("TerminationTarget", true)]);
    fleet.east.set_status(&original, json!({"phase": "Succeeded", "conditions": stopped}));
    fleet.restore("east");
    assert_eq!(fleet.running("solo").iter().sum::<usize>(), 1, "{}", fleet.check_of("solo"));
    assert!(!is_finished(&fleet.manager.workload_of("solo")));
}

#[test]
fn a_job_whose_outcome_is_settled_is_not_run_again_although_its_pods_never_stop() {
    let (mut fleet, train) = running_on_east();
    let settled = json!({"type": "FailureTarget", "status": "True", "lastTransitionTime": fleet.east.api.now});
    fleet.east.set_status(&train, json!({"conditions": [settled]}));
    fleet.patch(&worker_list(&[]), worker_list(&["west"]));
    assert_eq!((fleet.copies(), fleet.manager.reserved()), ([2, 0], json!("4")));
    fleet.pass(TIMEOUT);
    assert_eq!(
        (state(&fleet.manager.workload_of("train"), keys::FINISHED), fleet.copies()),
        ("True/Failed".into(), [0, 0])
    );
}

#[test]
fn a_job_that_grows_as_it_runs_is_sent_anew_at_its_new_size() {
    let mut fleet = Fleet::new();
    let train = fleet.submit(with(job("train", 2), json!({"spec": {"completions": 9}})));
    assert_eq!(fleet.running("train"), [2, 0]);
    fleet.patch(&train, json!({"spec": {"parallelism": 3}}));
    fleet.pass(5);
    assert_eq!(fleet.running("train").iter().sum::<usize>(), 3, "{}", fleet.check_of("train"));
    assert_eq!(fleet.manager.reserved(), "3");
}
