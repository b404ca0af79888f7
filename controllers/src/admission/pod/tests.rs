use serde_json::{Value, json};
use sluice_crds::keys::*;

use super::{MIRROR, give_default_queue, hold, validate};
use crate::admission::Verdict;
use crate::admission::testing::extended;
use crate::admission::testing::{
    Request, all, annotation, assert_refused, config, controlled_by, label, merged, patched,
    review, spec, user,
};
use crate::kinds::Config;

fn every_kind() -> Config {
    config(
        "integrations: {frameworks: [batch/job, pod, deployment, statefulset], externalFrameworks: [Run.v1.ci.example]}",
    )
}

fn cpu(amount: &str) -> Value {
    spec(json!({"containers": [{"resources": {"requests": {"cpu": amount}}}]}))
}

fn pod(changes: &[Value]) -> Value {
    let plain = json!({"metadata": {"name": "p", "namespace": "n"}});
    all(&[plain, cpu("1"), all(changes)])
}

fn queue() -> Value {
    label(QUEUE_NAME, "q")
}

fn member() -> Value {
    all(&[queue(), label(POD_GROUP_NAME, "g"), annotation(POD_GROUP_TOTAL_COUNT, "2")])
}

fn of_set() -> Value {
    all(&[controlled_by("apps/v1", "StatefulSet"), annotation(SUSPENDING_PARENT, "statefulset")])
}

fn of_other() -> Value {
    annotation(SUSPENDING_PARENT, "OtherController")
}

fn of_started_job() -> Value {
    all(&[controlled_by("batch/v1", "Job"), annotation(WORKLOAD, "w")])
}

fn gates(names: &[&str]) -> Value {
    let gates: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    spec(json!({"schedulingGates": gates}))
}

/// Runs a create through both phases, and returns what would be stored.
fn submit(config: &Config, asked: &Value) -> (Value, Verdict) {
    let mutation = review(config, hold, None, asked);
    let new = patched(asked, &mutation);
    if !mutation.faults.is_empty() {
        return (new, mutation);
    }
    let verdict = review(config, validate, None, &new);
    (new, verdict)
}

fn gated(change: Value) -> Value {
    submit(&every_kind(), &pod(&[change])).0
}

fn running(change: Value) -> Value {
    merged(&gated(change), &gates(&[]))
}

fn edit(old: &Value, change: &Value) -> Verdict {
    review(&every_kind(), validate, Some(old), &merged(old, change))
}

#[test]
fn a_plain_pod_is_held_by_a_patch_that_names_nothing_else() {
    let asked = pod(&[queue(), gates(&["own"]), spec(json!({"fromTheFuture": 1}))]);
    assert_eq!(
        json!(review(&every_kind(), hold, None, &asked).patch),
        json!([
            {"op": "add", "path": "/metadata/finalizers", "value": [MANAGED]},
            {"op": "add", "path": "/metadata/labels/kueue.x-k8s.io~1managed", "value": "true"},
            {"op": "add", "path": "/spec/schedulingGates/1", "value": {"name": ADMISSION_GATE}},
        ])
    );
    let (stored, verdict) = submit(&every_kind(), &asked);
    assert_eq!(stored["spec"]["fromTheFuture"], 1);
    assert_eq!(verdict, Verdict::default());
    assert_eq!(review(&every_kind(), hold, None, &stored), Verdict::default());
    assert_refused(&review(&every_kind(), validate, None, &asked), "another webhook");
}

#[test]
fn the_rule_decides_which_pods_are_gated_and_which_get_the_finalizer() {
    let everything = config("manageJobsWithoutQueueName: true\nintegrations: {frameworks: [pod]}");
    let sets_only = config("integrations: {frameworks: [statefulset]}");
    let of_deployment = all(&[
        controlled_by("apps/v1", "ReplicaSet"),
        annotation(SUSPENDING_PARENT, "deployment"),
        label(MANAGED, "true"),
    ]);
    let listed = every_kind();
    for (config, changes, gate, finalizer) in [
        (&listed, vec![], false, false),
        (&everything, vec![], true, true),
        (&everything, vec![annotation(MIRROR, "")], false, false),
        (&listed, vec![queue(), controlled_by("argoproj.io/v1alpha1", "Workflow")], true, true),
        (&listed, vec![queue(), controlled_by("apps/v1", "StatefulSet")], true, true),
        (&listed, vec![queue(), controlled_by("ci.example/v1", "Run")], false, false),
        (&listed, vec![queue(), of_deployment], true, false),
        (&sets_only, vec![of_set()], true, false),
        (&sets_only, vec![queue()], false, false),
    ] {
        let (stored, verdict) = submit(config, &pod(&changes));
        assert_eq!(verdict.faults, [], "{stored}");
        let found = (
            stored["spec"]["schedulingGates"] == json!([{"name": ADMISSION_GATE}]),
            stored["metadata"]["labels"][MANAGED] == "true",
            stored["metadata"]["finalizers"] == json!([MANAGED]),
        );
        assert_eq!(found, (gate, gate, finalizer), "{stored}");
    }
}

#[test]
fn only_a_pod_that_stands_for_itself_is_given_the_default_queue() {
    for (change, queue) in [
        (json!({}), json!("default")),
        (queue(), json!("q")),
        (of_set(), Value::Null),
        (of_other(), Value::Null),
        (start_marks(), Value::Null),
        (annotation(MIRROR, "x"), Value::Null),
        (controlled_by("ci.example/v1", "Run"), Value::Null),
    ] {
        let asked = pod(&[change]);
        let stored = patched(&asked, &review(&every_kind(), give_default_queue, None, &asked));
        assert_eq!(stored["metadata"]["labels"][QUEUE_NAME], queue, "{asked}");
    }
}

#[test]
fn a_pod_that_claims_a_job_is_held_unless_the_job_proves_managed() {
    let job = |uid, labels| json!({"kind": "Job", "metadata": {"name": "o", "uid": uid, "labels": labels}});
    let managed = job("1", json!({QUEUE_NAME: "q"}));
    let unlabelled = pod(&[of_started_job()]);
    let labelled = merged(&unlabelled, &queue());
    let controller = "system:kube-controller-manager";
    for (config, asker, job, is_spared) in [
        (every_kind(), controller, &managed, true),
        (every_kind(), "alice", &managed, false),
        (every_kind(), controller, &job("2", json!({QUEUE_NAME: "q"})), false),
        (every_kind(), controller, &job("1", json!({})), false),
        (config("integrations: {frameworks: [pod]}"), controller, &managed, false),
    ] {
        let request = Request { config, user: user(asker, &[]), stored: std::slice::from_ref(job) };
        assert_eq!(
            request.review(give_default_queue, None, &unlabelled).patch.is_empty(),
            is_spared,
            "{asker} {job}"
        );
        assert_eq!(request.review(hold, None, &labelled).patch.is_empty(), is_spared);
        assert_eq!(request.review(validate, None, &labelled).faults.is_empty(), is_spared);
    }
}

#[test]
fn a_member_gets_a_role_and_a_rank() {
    assert_eq!(gated(member())["metadata"]["annotations"][ROLE_HASH], "dc85db45");
    let stored = gated(all(&[
        member(),
        annotation(ROLE_HASH, "leader"),
        annotation(POD_GROUP_POD_INDEX_LABEL, "rank"),
        label("rank", "1"),
    ]));
    assert_eq!(stored["metadata"]["annotations"][ROLE_HASH], "leader");
    assert_eq!(stored["metadata"]["labels"][POD_GROUP_POD_INDEX], "1");
}

#[test]
fn a_malformed_or_forged_pod_is_refused() {
    let count = |count| annotation(POD_GROUP_TOTAL_COUNT, count);
    for (changes, fragment) in [
        (vec![queue(), spec(json!({"nodeName": "a"}))], "spec.nodeName"),
        (vec![label(MANAGED, "true")], "this is not one"),
        (vec![queue(), label(MANAGED, "false")], "must be \"true\""),
        (vec![annotation(SUSPENDING_PARENT, "statefulset")], "forged"),
        (vec![annotation(SUSPENDING_PARENT, "deployment")], "forged"),
        (vec![of_set(), annotation(SUSPENDING_PARENT, "deployment")], "no ReplicaSet"),
        (vec![of_other(), spec(json!({"nodeName": "a"}))], "spec.nodeName"),
        (vec![of_set(), member()], "queued through its statefulset"),
        (vec![label(QUEUE_NAME, "Q")], "subdomain"),
        (vec![queue(), label(MAX_EXEC_TIME, "0")], MAX_EXEC_TIME),
        (vec![queue(), annotation(ELASTIC_JOB, "true")], "not supported for"),
        (vec![queue(), annotation(POD_SET_SLICE_SIZE, "1")], "must be set"),
        (vec![queue(), label(POD_GROUP_NAME, "g")], "count]: should be set"),
        (vec![queue(), count("2")], "name]: should be set"),
        (vec![member(), count("0")], "integer from 1"),
        (vec![member(), annotation(POD_GROUP_NAME, "a b")], "subdomain"),
        (vec![member(), annotation(ROLE_HASH, "a.b")], "names a pod set"),
        (vec![member(), label(PREBUILT_WORKLOAD, "w")], "name of the pod's group"),
    ] {
        assert_refused(&submit(&every_kind(), &pod(&changes)).1, fragment);
    }
    let pods_only = config("integrations: {frameworks: [pod]}");
    assert_refused(&submit(&pods_only, &pod(&[queue(), of_set()])).1, "does not queue pods for");
}

#[test]
fn guarded_changes_are_refused() {
    let elastic = pod(&[of_started_job(), gates(&[ELASTIC_JOB])]);
    let last_try = gated(all(&[member(), annotation(RETRIABLE_IN_GROUP, "false")]));
    let pod_level = spec(json!({"resources": {"requests": {"memory": "1Gi"}}}));
    for (old, change, fragment) in [
        (gated(queue()), gates(&[]), "by hand"),
        (gated(of_set()), gates(&[]), "by hand"),
        (elastic.clone(), gates(&[]), "by hand"),
        (elastic.clone(), cpu("8"), "cannot grow"),
        (elastic, label(sluice_crds::keys::POD_SET, "other"), "which quota"),
        (running(queue()), label(sluice_crds::keys::POD_SET, "other"), "which quota"),
        (pod(&[]), label(MANAGED, "true"), "managed]: field is immutable"),
        (gated(queue()), label(MANAGED, Value::Null), "managed]: field is immutable"),
        (pod(&[]), of_set(), "parent]: field is immutable"),
        (gated(of_set()), annotation(SUSPENDING_PARENT, Value::Null), "parent]"),
        (gated(member()), annotation(ROLE_HASH, "other"), "role-hash]"),
        (gated(member()), annotation(POD_GROUP_NAME, "other"), "name]: field is immutable"),
        (gated(queue()), member(), "name]: field is immutable"),
        (running(member()), annotation(POD_GROUP_TOTAL_COUNT, "3"), "unless the pod is gated"),
        (last_try, annotation(RETRIABLE_IN_GROUP, Value::Null), "withdrawn"),
        (running(queue()), label(QUEUE_NAME, "other"), "unless the pod is gated"),
        (gated(queue()), label(QUEUE_NAME, Value::Null), "cannot be removed"),
        (pod(&[]), queue(), "only a new pod can be gated"),
        (running(queue()), cpu("1001m"), "containers[0].resources.requests[cpu]"),
        (running(of_set()), pod_level, "spec.resources.requests[memory]"),
        (pod(&[of_started_job()]), cpu("2"), "cannot grow"),
        (pod(&[of_started_job()]), annotation(WORKLOAD, Value::Null), "workload]"),
    ] {
        assert_refused(&edit(&old, &change), fragment);
    }
}

#[test]
fn harmless_changes_pass() {
    let left_by_kueue = pod(&[of_set(), member(), label(MANAGED, "true")]);
    for (old, change) in [
        (gated(queue()), label(QUEUE_NAME, "other")),
        (gated(queue()), cpu("8")),
        (gated(all(&[queue(), gates(&["own"])])), gates(&[ADMISSION_GATE])),
        (gated(member()), annotation(POD_GROUP_TOTAL_COUNT, "3")),
        (running(member()), annotation(RETRIABLE_IN_GROUP, "false")),
        (running(queue()), cpu("500m")),
        (running(queue()), cpu("1000m")),
        (running(queue()), json!({"metadata": {"finalizers": null}})),
        (left_by_kueue, label("team", "a")),
        (pod(&[]), cpu("8")),
        (pod(&[controlled_by("batch/v1", "Job")]), cpu("8")),
        (pod(&[controlled_by("ci.example/v1", "Run")]), queue()),
    ] {
        assert_eq!(edit(&old, &change), Verdict::default(), "{old} {change}");
    }
}

#[test]
fn a_pod_of_another_controller_stays_gated_until_it_is_handed_over() {
    let handover = all(&[member(), label(MANAGED, "true")]);
    for change in [json!({}), gates(&[ADMISSION_GATE]), queue()] {
        let (waiting, verdict) = submit(&every_kind(), &pod(&[of_other(), change]));
        assert_eq!(verdict, Verdict::default());
        assert_eq!(waiting["spec"]["schedulingGates"], json!([{"name": ADMISSION_GATE}]));
        assert_eq!(waiting["metadata"]["annotations"][ROLE_HASH], "dc85db45");
        assert_eq!(waiting["metadata"]["labels"][MANAGED], Value::Null);
        for change in [&handover, &merged(&handover, &annotation(ROLE_HASH, "leader"))] {
            assert_eq!(edit(&waiting, change), Verdict::default());
        }
    }
    let waiting = gated(of_other());
    let handed_over = merged(&waiting, &handover);
    for (old, change, fragment) in [
        (&waiting, gates(&[]), "by hand"),
        (&waiting, merged(&handover, &gates(&[])), "by hand"),
        (&waiting, annotation(SUSPENDING_PARENT, Value::Null), "parent]: field is immutable"),
        (&waiting, label(POD_GROUP_NAME, "g"), "count]: should be set"),
        (&handed_over, label(MANAGED, Value::Null), "managed]: field is immutable"),
        (&handed_over, label(POD_GROUP_NAME, "other"), "name]: field is immutable"),
        (&pod(&[of_other()]), handover.clone(), "managed]: field is immutable"),
    ] {
        assert_refused(&edit(old, &change), fragment);
    }
}

fn start_marks() -> Value {
    all(&[label(POD_SET, "main"), label(LOCAL_QUEUE_NAME, "q"), annotation(WORKLOAD, "old")])
}

#[test]
fn a_restored_pod_is_held_anew_in_the_queue_that_it_ran_in() {
    let held =
        |parent| all(&[queue(), label(MANAGED, "true"), annotation(SUSPENDING_PARENT, parent)]);
    let of_kueues_set = all(&[held("statefulset"), member(), label(PREBUILT_WORKLOAD, "g")]);
    for (marks, like) in [
        (held("deployment"), held("deployment")),
        (held("statefulset"), held("statefulset")),
        (of_kueues_set, held("statefulset")),
        (all(&[queue(), label(MANAGED, "true")]), queue()),
        // A Job's pod has only the marks of the start.
        (json!({}), queue()),
    ] {
        let copy = pod(&[marks, start_marks(), spec(json!({"nodeName": "a"}))]);
        let (stored, verdict) = submit(&every_kind(), &copy);
        assert_eq!(verdict, Verdict::default(), "{copy}");
        assert_eq!(stored["spec"]["schedulingGates"], json!([{"name": ADMISSION_GATE}]));
        assert_eq!(stored, merged(&gated(like), &json!({"metadata": {"annotations": {}}})));
    }
    let unqueueable = pod(&[start_marks()]);
    assert_eq!(
        submit(&config("integrations: {frameworks: [deployment]}"), &unqueueable).0,
        unqueueable
    );
}

#[test]
fn a_stateful_sets_pod_is_given_the_queue_of_the_set() {
    let set = json!({"kind": "StatefulSet", "metadata": {"name": "o", "uid": "1"}});
    let stored = &[merged(&set, &queue())];
    let request = Request { config: every_kind(), stored, ..Request::default() };
    for asked in [pod(&[of_set()]), pod(&[of_set(), label(QUEUE_NAME, "other")])] {
        let held = patched(&asked, &request.review(hold, None, &asked));
        assert_eq!(held["metadata"]["labels"][QUEUE_NAME], "q");
    }
}

fn spark_role(role: &str) -> Value {
    label("spark-role", role)
}

/// Runs a create through both phases under `--spark`, beside a stored pod that is called `o`.
fn submit_beside(config: Config, other: &Value, asked: &Value) -> (Value, Verdict) {
    let config = extended(&config, |it| it.spark = true);
    let stored =
        [merged(other, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "o"}}))];
    let request = Request { config, stored: &stored, ..Request::default() };
    let held = request.review(hold, None, asked);
    let new = patched(asked, &held);
    let verdict = if held.faults.is_empty() { request.review(validate, None, &new) } else { held };
    (new, verdict)
}

#[test]
fn an_executor_is_held_for_its_driver_only_if_that_very_pod_is_a_queued_one() {
    let uid = |uid: &str| json!({"metadata": {"uid": uid}});
    let volumes = spec(json!({"volumes": [{"name": "spark-conf-volume-driver"}]}));
    let unqueued = pod(&[spark_role("driver"), uid("1"), volumes]);
    let (driver, _) = submit_beside(config(""), &unqueued, &merged(&unqueued, &queue()));
    let executor = pod(&[spark_role("executor"), controlled_by("v1", "Pod")]);
    let labelled = merged(&executor, &label(QUEUE_NAME, "other"));
    let marked = merged(&executor, &annotation(SPARK_ROLE, "executor"));

    for (config, asked) in [(config(""), &executor), (every_kind(), &labelled)] {
        let (held, verdict) = submit_beside(config, &driver, asked);
        assert_eq!(verdict, Verdict::default());
        for (held, role) in [(&driver, "driver"), (&held, "executor")] {
            assert_eq!(held["metadata"]["annotations"][SPARK_ROLE], role);
            assert_eq!(held["metadata"]["labels"][QUEUE_NAME], "q");
            assert_eq!(held["metadata"]["finalizers"], Value::Null);
            assert_eq!(held["spec"]["schedulingGates"][0]["name"], ADMISSION_GATE);
            let policy = &held["spec"]["containers"][0]["terminationMessagePolicy"];
            assert_eq!(policy, "FallbackToLogsOnError");
        }
    }
    let namesake = merged(&driver, &uid("2"));
    for asked in [&executor, &marked] {
        assert_refused(&submit_beside(every_kind(), &namesake, asked).1, "no longer exists");
    }
    let (plain, _) = submit_beside(every_kind(), &namesake, &labelled);
    assert_eq!(plain["metadata"]["finalizers"], json!([MANAGED]));
    for other in [&unqueued, &merged(&gated(queue()), &uid("1"))] {
        assert_eq!(submit_beside(every_kind(), other, &executor).0, executor);
        let (unmarked, _) = submit_beside(every_kind(), other, &marked);
        assert_eq!(unmarked["metadata"]["annotations"], json!({}));
        let (plain, _) = submit_beside(every_kind(), other, &labelled);
        assert_eq!(plain["metadata"]["finalizers"], json!([MANAGED]));
    }
    let (_, verdict) = submit_beside(every_kind(), &driver, &merged(&executor, &member()));
    assert_refused(&verdict, "cannot be set on a Spark executor");
    let without_flag = gated(all(&[queue(), spark_role("driver")]));
    assert_eq!(without_flag["metadata"]["finalizers"], json!([MANAGED]));
}

#[test]
fn the_executors_of_a_queued_driver_in_client_mode_are_pods_in_its_queue() {
    let bare = pod(&[spark_role("driver"), json!({"metadata": {"uid": "1"}})]);
    let asked = all(&[bare.clone(), queue(), label(PRIORITY_CLASS, "high")]);
    let (plain, verdict) = submit_beside(config(""), &bare, &asked);
    assert_eq!(verdict, Verdict::default());
    assert_eq!(plain["metadata"]["finalizers"], json!([MANAGED]));
    let replica = all(&[bare.clone(), of_set(), queue(), label(MANAGED, "true")]);
    let of_job = all(&[bare, controlled_by("batch/v1", "Job"), start_marks()]);
    let executor = pod(&[spark_role("executor"), controlled_by("v1", "Pod")]);
    let elsewhere = merged(&executor, &label(QUEUE_NAME, "other"));

    for (driver, priority) in
        [(plain, json!("high")), (replica, json!(null)), (of_job, json!(null))]
    {
        for (asked, queue) in [(&executor, "q"), (&elsewhere, "other")] {
            let (held, verdict) = submit_beside(config(""), &driver, asked);
            assert_eq!(verdict, Verdict::default());
            assert_eq!(held["metadata"]["labels"][QUEUE_NAME], queue);
            assert_eq!(held["metadata"]["labels"][PRIORITY_CLASS], priority);
            assert_eq!(held["metadata"]["annotations"][SPARK_ROLE], Value::Null);
            assert_eq!(held["spec"]["schedulingGates"], json!([{"name": ADMISSION_GATE}]));
        }
    }
}
