use serde_json::{Value, json};

use super::{ExecutorCounts, Sizing, Template};

/// Takes properties with spaces between them, and without their `spark.`.
fn parse(properties: &str) -> Result<Sizing, String> {
    let lines: Vec<_> = properties.split_whitespace().map(|it| format!("spark.{it}")).collect();
    Sizing::parse(&lines.join("\n"))
}

fn executor(properties: &str) -> Value {
    Template::default().pod(&parse(properties).unwrap())
}

#[test]
fn the_defaults_are_two_executors_of_one_cpu_and_1408_mib() {
    assert_eq!(parse("").unwrap().executors, ExecutorCounts { min: 2, initial: 2 });
    assert_eq!(
        executor("")["containers"],
        json!([{"name": "spark-kubernetes-executor", "resources": {
            "requests": {"cpu": "1", "memory": "1408Mi"},
            "limits": {"memory": "1408Mi"},
        }}])
    );
}

#[test]
fn dynamic_allocation_starts_with_the_largest_of_three_numbers_and_at_least_one() {
    let (min, max) = ("dynamicAllocation.minExecutors", "dynamicAllocation.maxExecutors");
    let (on, initial) = ("dynamicAllocation.enabled=TRUE", "dynamicAllocation.initialExecutors");
    for (properties, [min, initial]) in [
        (format!("executor.instances=5 {min}=1 {max}=3"), [5, 5]),
        (on.to_owned(), [0, 1]),
        (format!("{on} {min}=3 {initial}=1"), [3, 3]),
        (format!("{on} {min}=1 {initial}=4 executor.instances=2 {max}=9"), [1, 4]),
        (format!("{on} {initial}=1 executor.instances=2"), [0, 2]),
    ] {
        assert_eq!(parse(&properties).unwrap().executors, ExecutorCounts { min, initial });
    }
}

#[test]
fn a_driver_with_a_local_master_has_no_executors() {
    for (properties, count) in [
        ("kubernetes.driver.master=local[*]", 0),
        ("kubernetes.driver.master=local executor.instances=5", 0),
        ("kubernetes.driver.master=local[2] dynamicAllocation.enabled=true", 0),
        ("kubernetes.driver.master=https://kubernetes.default.svc", 2),
    ] {
        let counts = ExecutorCounts { min: count, initial: count };
        assert_eq!(parse(properties).unwrap().executors, counts, "{properties}");
    }
}

#[test]
fn memory_is_the_heap_with_its_overhead_and_what_lies_outside_it() {
    let python = "kubernetes.resource.type=python";
    for (properties, mib) in [
        ("executor.memory=512m", 896),
        ("executor.memory=512", 896),
        ("executor.memory=1048577K", 1408),
        ("executor.memory=8GB", 8192 + 819),
        ("executor.memory=8g executor.memoryOverhead=100", 8292),
        ("executor.memory=8g kubernetes.memoryOverheadFactor=0.5", 12288),
        (
            "executor.memory=8g kubernetes.memoryOverheadFactor=0.5 executor.memoryOverheadFactor=0.25",
            10240,
        ),
        ("executor.minMemoryOverhead=1g", 2048),
        ("executor.minMemoryOverhead=10m", 1024 + 102),
        (python, 1024 + 409),
        ("kubernetes.resource.type=r executor.pyspark.memory=1g", 1024 + 409),
        (&format!("{python} kubernetes.memoryOverheadFactor=0.1 executor.pyspark.memory=1g"), 2432),
        ("memory.offHeap.size=1g", 1408),
        ("memory.offHeap.enabled=true memory.offHeap.size=2097152", 1410),
        ("executor.memory=1p executor.memoryOverheadFactor=1e300", (1_u64 << 30) + 2_147_483_647),
    ] {
        let requests = &executor(properties)["containers"][0]["resources"]["requests"];
        assert_eq!(requests["memory"], format!("{mib}Mi"), "{properties}");
    }
}

#[test]
fn cores_devices_and_selectors_are_read() {
    assert_eq!(executor("executor.cores=4")["containers"][0]["resources"]["requests"]["cpu"], "4");
    let spec = executor(
        "executor.cores=4 kubernetes.executor.request.cores=0.5 kubernetes.executor.limit.cores=2
         executor.resource.gpu.amount=2 executor.resource.gpu.vendor=nvidia.com
         executor.resource.fpga.amount=0 driver.resource.tpu.amount=1
         kubernetes.node.selector.pool=a kubernetes.node.selector.zone=z
         kubernetes.executor.node.selector.pool=b kubernetes.driver.node.selector.disk=ssd",
    );
    assert_eq!(
        spec["containers"][0]["resources"],
        json!({
            "requests": {"cpu": "500m", "memory": "1408Mi"},
            "limits": {"cpu": "2", "memory": "1408Mi", "nvidia.com/gpu": "2"},
        })
    );
    assert_eq!(spec["nodeSelector"], json!({"pool": "b", "zone": "z"}));
}

#[test]
fn a_file_may_have_a_bom_crlf_comments_escapes_and_any_character() {
    let text = "\u{feff}spark.executor.instances : \\\r\n  3 \r\n#Sat Dec 26\r\n\r\nspark.kubernetes.container.image=é\\:4\r\n";
    let sizing = Sizing::parse(text).unwrap();
    assert_eq!(sizing.executors.initial, 3);
    assert_eq!(Template::default().pod(&sizing)["containers"][0]["image"], "é:4");
}

#[test]
fn a_fault_names_its_property() {
    for (properties, fault) in [
        ("executor.instances=two", r#"spark.executor.instances is "two""#),
        ("executor.instances=-1", "spark.executor.instances"),
        ("executor.instances=2147483648", "spark.executor.instances"),
        ("executor.memory=1.5g", r#"spark.executor.memory is "1.5g", and must be a size"#),
        ("executor.memory=99999999999p", "spark.executor.memory"),
        ("executor.memoryOverheadFactor=NaN", "spark.executor.memoryOverheadFactor"),
        ("kubernetes.executor.request.cores=-1", "request.cores"),
        ("executor.resource.gpu.amount=1", r#""spark.executor.resource.gpu.vendor" is not set"#),
        ("dynamicAllocation.enabled=yes", "true or false"),
        (
            "dynamicAllocation.enabled=true executor.instances=3 dynamicAllocation.maxExecutors=2",
            "maxExecutors is 2",
        ),
        ("kubernetes.allocation.pods.allocator=statefulset", "must be direct"),
        (r"app.name=\u12", "line_number = 1"),
    ] {
        let error = parse(properties).unwrap_err();
        assert!(error.contains(fault), "{error}");
    }
}

#[test]
fn any_text_gives_a_size_or_a_short_error() {
    let long = "9".repeat(500);
    let pieces = ["", "\\", "\\u", "\n", "\r", "\u{a0}", "=", "#", "é", "g", "-", "1e", &long];
    for key in ["", "spark.executor.memory=", "spark.kubernetes.executor.request.cores="] {
        for (first, second) in pieces.iter().flat_map(|first| pieces.map(|second| (first, second)))
        {
            let error = Sizing::parse(&format!("{key}{first}{second}")).err().unwrap_or_default();
            assert!(error.len() < 300, "{error}");
        }
    }
}

#[test]
fn a_pod_template_is_built_on() {
    let template = "\u{feff}# Executors\r\nspec:\r
  nodeSelector: {pool: a, zone: z}
  tolerations: [{key: spot, operator: Exists}]
  containers:
    - {name: logs, resources: {requests: {cpu: 100m}}}
    - {name: own, resources: {requests: {cpu: 9, ephemeral-storage: 1Gi}}}
";
    let sizing =
        parse("kubernetes.executor.podTemplateContainerName=own kubernetes.node.selector.pool=b");
    let spec = Template::parse(template).unwrap().pod(&sizing.unwrap());
    assert_eq!(spec["nodeSelector"], json!({"pool": "b", "zone": "z"}));
    assert_eq!(spec["tolerations"][0]["key"], "spot");
    assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": "100m"}));
    assert_eq!(
        spec["containers"][1]["resources"]["requests"],
        json!({"cpu": "1", "memory": "1408Mi", "ephemeral-storage": "1Gi"})
    );
    assert_eq!(Template::parse("").unwrap().pod(&parse("").unwrap()), executor(""));
    assert!(Template::parse("spec: {containers: 3}").unwrap_err().contains("containers"));
    assert!(Template::parse("spec: [").is_err());
}
