use std::collections::BTreeMap;

use serde_json::Value;

use super::snapshot::{fields, items};

/// Thousandths of a unit.
pub(crate) type Amount = i128;

/// By resource.
pub(super) type Amounts = BTreeMap<String, Amount>;

pub(super) const UNIT: Amount = 1000;

/// Reads a Kubernetes quantity, rounded up as quota is: `cpu` to a thousandth, the rest to a unit.
/// Gives `None` for one that is malformed, negative or beyond 64 bits.
pub(crate) fn amount(resource: &str, quantity: &Value) -> Option<Amount> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, suffix) = text.split_at(digits.unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let position = |suffixes: &[&str]| suffixes.iter().position(|it| *it == suffix);
    let (twos, tens) = if let Some(index) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * (index + 1), 0)
    } else if let Some(index) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * (i32::try_from(index).ok()? - 3))
    } else {
        (0, suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into())
    };

    let (step, decimals) = if resource == "cpu" { (1, 3) } else { (UNIT, 0) };
    let tens = tens + decimals - i32::try_from(fraction.len()).ok()?;
    let mantissa = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << twos)?;
    let scale = 10_u128.checked_pow(tens.unsigned_abs())?;
    let steps = if tens < 0 { mantissa.div_ceil(scale) } else { mantissa.checked_mul(scale)? };
    Some(Amount::from(i64::try_from(steps).ok()?) * step)
}

/// What a pod with this `spec` requests, as the scheduler counts it.
pub(super) fn requests(spec: &Value) -> Amounts {
    let read = |list: &Value| -> Amounts {
        fields(list).map(|(name, it)| (name.to_owned(), amount(name, it).unwrap_or(0))).collect()
    };
    let of = |holder: &Value| read(&holder["resources"]["requests"]);

    // An init container runs beside the sidecars before it, and the containers beside all of them.
    let (mut running, mut stages) = (Amounts::new(), Vec::new());
    for container in items(&spec["initContainers"]) {
        let stage = total([&running, &of(container)]);
        if container["restartPolicy"] == "Always" {
            running.clone_from(&stage);
        }
        stages.push(stage);
    }
    let containers: Vec<_> = items(&spec["containers"]).iter().map(of).collect();
    let mut needs = total(containers.iter().chain([&running]));
    for (resource, request) in stages.into_iter().flatten() {
        let need = needs.entry(resource).or_default();
        *need = request.max(*need);
    }
    needs.extend(of(spec));
    total([&needs, &read(&spec["overhead"])])
}

pub(super) fn total<'a>(parts: impl IntoIterator<Item = &'a Amounts>) -> Amounts {
    let mut total = Amounts::new();
    for (resource, amount) in parts.into_iter().flatten() {
        *total.entry(resource.clone()).or_default() += amount;
    }
    total
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_requests_its_largest_stage_and_its_overhead() {
        let cpu = |amount: &str| json!({"resources": {"requests": {"cpu": amount}}});
        let mut sidecar = cpu("1");
        sidecar["restartPolicy"] = "Always".into();
        let mut spec = json!({
            "initContainers": [cpu("5"), sidecar],
            "containers": [cpu("2"), cpu("3")],
            "overhead": {"cpu": "250m"},
        });
        assert_eq!(requests(&spec)["cpu"], 6250);
        spec["initContainers"] = json!([sidecar, cpu("6")]);
        assert_eq!(requests(&spec)["cpu"], 7250);
        json_patch::merge(&mut spec, &cpu("9"));
        assert_eq!(requests(&spec)["cpu"], 9250);
    }

    #[test]
    fn quantities_are_read_exactly_and_rounded_up() {
        assert_eq!(amount("cpu", &json!("3250m")), Some(3250));
        assert_eq!(amount("cpu", &json!("0.0001")), Some(1));
        assert_eq!(amount("cpu", &json!(4)), Some(4000));
        assert_eq!(amount("memory", &json!("1.5Gi")), Some((3 << 29) * UNIT));
        assert_eq!(amount("memory", &json!("100m")), Some(UNIT));
        assert_eq!(amount("memory", &json!("2e3")), amount("memory", &json!("2k")));
        for bad in [json!("-1"), json!("lots"), json!("10E"), json!("1e99"), Value::Null] {
            assert_eq!(amount("memory", &bad), None, "{bad}");
        }
    }
}
