use std::collections::BTreeMap;

use serde_json::Value;

use super::snapshot::{fields, items};

/// Thousandths of a unit.
pub(crate) type Amount = i128;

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

/// The least that a pod with this `spec` needs: its containers together, or any one init container.
pub(super) fn requests(spec: &Value) -> BTreeMap<&str, Amount> {
    let mut needs = BTreeMap::<_, Amount>::new();
    for (list, is_concurrent) in [("containers", true), ("initContainers", false)] {
        let requested =
            items(&spec[list]).iter().flat_map(|it| fields(&it["resources"]["requests"]));
        for (resource, quantity) in requested {
            let request = amount(resource, quantity).unwrap_or(0);
            let need = needs.entry(resource).or_default();
            *need = if is_concurrent { *need + request } else { request.max(*need) };
        }
    }
    needs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
