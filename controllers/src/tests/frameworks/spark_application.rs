use super::*;

#[test]
fn k27_cores_and_the_memory_overhead_are_charged() {
    let mut cluster = by_hand(2);
    cluster.create(queued(with(
        spark_application("pi", 0),
        spec(json!({"driver": {"cores": 2, "memory": "1g"}})),
    )));
    let usage =
        &only_workload(&cluster)["status"]["admission"]["podSetAssignments"][0]["resourceUsage"];
    assert_eq!(*usage, json!({"cpu": "2", "memory": "1408Mi"}));
}

#[test]
fn k28_the_applications_node_selector_steers_the_flavor_and_is_back_after_a_stop() {
    let on = |pool| {
        queued(with(
            spark_application(pool, 1),
            spec(json!({"nodeSelector": {"pool": pool, "disk": "ssd"}})),
        ))
    };
    let mut cluster = Cluster::new(9);
    let elsewhere = cluster.create(on("spot"));
    assert_runs(&cluster, 0, "0");
    cluster.delete(&elsewhere);

    let application = cluster.create(on("reserved"));
    let started = cluster.get(&application).unwrap();
    assert_eq!(
        (started["spec"].get("nodeSelector"), &started["spec"]["executor"]["nodeSelector"]["disk"]),
        (None, &json!("ssd"))
    );
    // Any change of the spec would make the Spark Operator run the application again.
    let roles = json!({"labels": null, "annotations": null, "nodeSelector": null});
    let mut again = on("reserved");
    again["spec"]["driver"] = roles;
    cluster.patch(&application, &again).unwrap();
    assert_eq!(cluster.get(&application).unwrap()["spec"], started["spec"]);

    set_active(&mut cluster, false);
    let stopped = cluster.get(&application).unwrap();
    assert_eq!(
        (&stopped["spec"]["nodeSelector"], stopped["spec"]["driver"].get("nodeSelector")),
        (&application["spec"]["nodeSelector"], None)
    );
    assert_eq!(stopped["metadata"]["annotations"], application["metadata"]["annotations"]);
}

#[test]
fn k29_executors_in_the_configuration_are_charged_and_dynamic_allocation_is_refused() {
    let configured = |conf| {
        queued(with(
            spark_application("pi", 0),
            spec(json!({"executor": {"instances": null}, "sparkConf": conf})),
        ))
    };
    let mut cluster = by_hand(0);
    assert_refused(
        cluster.try_create(configured(json!({"spark.dynamicAllocation.enabled": "TRUE"}))),
        "spec.sparkConf[spark.dynamicAllocation.enabled]",
    );
    assert_refused(
        cluster.try_create(configured(json!({"spark.executor.memory": "lots"}))),
        "spark.executor.memory is \"lots\"",
    );
    cluster.create(configured(json!({"spark.executor.instances": "5"})));
    assert_eq!(pod_sets(&cluster), "driver:1 executor:5");
}

#[test]
fn a_failed_submission_ends_an_application_only_if_it_is_not_tried_again() {
    for (policy, reserved) in [("Never", "0"), ("OnFailure", "2")] {
        let mut cluster = by_hand(2);
        let application = cluster.create(queued(with(
            spark_application("pi", 1),
            spec(json!({"restartPolicy": {"type": policy}})),
        )));
        cluster
            .set_status(&application, json!({"applicationState": {"state": "SUBMISSION_FAILED"}}));
        assert_eq!(cluster.reserved(), reserved);
    }
}
