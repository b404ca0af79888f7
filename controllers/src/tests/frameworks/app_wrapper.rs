use super::*;

#[test]
fn k12_pod_sets_get_valid_names_whatever_the_wrapper_is_called() {
    for (wrapper, expected) in
        [("v1.2".to_owned(), "v1-2-0".to_owned()), ("w".repeat(70), "w".repeat(61) + "-0")]
    {
        let mut cluster = Cluster::new(1);
        cluster.create(queued(app_wrapper(&wrapper, &[job("load", 1)])));
        assert_eq!(pod_sets(&cluster), format!("{expected}:1"));
        assert_runs(&cluster, 1, "1");
    }
}

#[test]
fn k26_a_component_is_charged_as_it_would_be_by_itself() {
    let sidecar = json!({"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "250m"}}});
    let hosts =
        json!({"workerGroupSpecs": [with(worker_group("tpu", 1), json!({"numOfHosts": 4}))]});
    for (component, reserved) in [
        (with(pod("db"), spec(json!({"initContainers": [sidecar]}))), "1250m"),
        (with(ray_cluster("ray", 0), spec(hosts)), "5"),
        (with(ray_job("ray", 1), spec(json!({"submissionMode": null}))), "2500m"),
    ] {
        let mut cluster = by_hand(9);
        let wrapper = cluster.create(queued(app_wrapper("app", &[component])));
        assert_eq!(cluster.reserved(), reserved);
        // The controller wants one entry for each pod set that it infers.
        let infos =
            items(&cluster.get(&wrapper).unwrap()["spec"]["components"][0]["podSetInfos"]).len();
        assert_eq!(infos, if reserved == "1250m" { 1 } else { 2 });
        assert_eq!(cluster.restart(), 0);
    }
}

#[test]
fn only_sluice_writes_the_lists_and_a_bad_declaration_is_refused() {
    let mut cluster = Cluster::new(1);
    let mut manifest = queued(app_wrapper("app", &[job("load", 1)]));
    manifest["spec"]["components"][0]["podSetInfos"] =
        json!([{"annotations": {keys::WORKLOAD: "other"}}]);
    let wrapper = cluster.create(manifest.clone());
    assert_eq!(wrapper["spec"]["components"][0].get("podSetInfos"), None);
    let started = cluster.get(&wrapper).unwrap();
    cluster.patch(&wrapper, &manifest).unwrap();
    assert_eq!(cluster.get(&wrapper).unwrap()["spec"], started["spec"]);

    manifest["metadata"]["name"] = json!("other");
    manifest["spec"]["components"][0]["podSets"] = json!([{"path": "template.spec.absent"}]);
    assert_refused(cluster.try_create(manifest), "spec.components[0].podSets");
}
