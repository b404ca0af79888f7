use std::collections::HashSet;

use serde_json::json;
use sluice_crds::Quantity;

fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn prints_the_canonical_form_of_kubernetes() {
    #[rustfmt::skip]
    let cases = [
        ("0", "0"), ("0Gi", "0"), ("-0", "0"), ("0e9", "0"), ("+1", "1"), ("007", "7"), ("1.", "1"),
        (".5", "500m"), ("1.5", "1500m"), ("1000m", "1"), ("1000", "1k"), ("1024", "1024"),
        ("0.000001", "1u"), ("1200000k", "1200M"), ("-1.5k", "-1500"), ("1E", "1E"),
        ("1024Mi", "1Gi"), ("1.5Gi", "1536Mi"), ("1000Ki", "1000Ki"), ("0.5Ki", "512"),
        ("0.9765625Ki", "1k"), ("1.953125Ki", "2000"), ("0.1Gi", "107374182400m"), ("-2048Ki", "-2Mi"),
        ("1e3", "1e3"), ("1E+4", "10e3"), ("12e-1", "1200e-3"), ("1e2", "100"), ("1e-9", "1e-9"),
    ];
    for (text, canonical) in cases {
        assert_eq!(q(text).to_string(), canonical, "{text}");
        assert_eq!(q(canonical), q(text), "{text}");
    }
}

#[test]
fn compares_and_hashes_by_value() {
    let spellings = ["128000", "128k", "125Ki", "128e3", "0.128M", "128000000m"];
    assert_eq!(HashSet::from(spellings.map(q)).len(), 1);
    assert!(["-1Ki", "0", "1n", "999m", "1", "1G", "1Gi"].map(q).is_sorted_by(|a, b| a < b));
}

#[test]
fn is_exact_beyond_the_precision_of_a_float() {
    assert_eq!(q("9007199254740993").ceil_units(), (1 << 53) + 1);
    assert_eq!(q("16Ei").ceil_units(), 1 << 64);
    let two_to_the_minus_60 = "0.000000000000000000867361737988403547205962240695953369140625";
    assert_eq!(q(&format!("{two_to_the_minus_60}Ei")), q("1"));
}

#[test]
fn rounds_away_from_zero() {
    for (text, rounded) in [
        ("0.1n", "1n"),
        ("-0.1n", "-1n"),
        ("1.0000000001", "1000000001n"),
        ("1e-1000000", "1n"),
        ("1e-99999999999999999999", "1n"),
    ] {
        assert_eq!(q(text), q(rounded), "{text}");
    }
    assert_eq!(q("1001m").ceil_units(), 2);
    assert_eq!(q("-1m").ceil_units(), -1);
    assert_eq!(q("1001u").ceil_millis(), 2);
}

#[test]
fn saturates_rather_than_overflows() {
    let max = Quantity::from_units(i128::MAX);
    for huge in ["1e30", "1e1000000", "1e99999999999999999999", &"9".repeat(100_000)] {
        assert_eq!(q(huge), max);
    }
    assert_eq!(q(&max.to_string()), max);
    assert_eq!(q("0e1000000"), Quantity::ZERO);
    assert_eq!(max.saturating_add(q("1")), max);
    assert_eq!(max.saturating_mul(max), max);
    assert_eq!(max.saturating_mul(q("-2")), q("-1e1000000"));
    assert!(Quantity::from_units(i128::MIN).ceil_millis() < 0);
    assert_eq!(q("1e24").saturating_mul(q("1")).ceil_units(), 10i128.pow(24));
}

#[test]
fn refuses_what_is_not_a_quantity() {
    #[rustfmt::skip]
    let cases = [
        "", ".", "-", "Gi", "1K", "1ki", "1GB", "1 Gi", " 1", "1,5", "1.2.3", "--1", "1e", "1e+",
        "1e1.5", "1e99999999999x", "1e3k", "0x10", "NaN", "１",
    ];
    for text in cases {
        let error = text.parse::<Quantity>().unwrap_err().to_string();
        assert!(error.starts_with(&format!("{text:?} is not a quantity")), "{error}");
    }
}

#[test]
fn adds_and_multiplies_exactly() {
    assert_eq!(q("0.1").saturating_add(q("0.2")), q("0.3"));
    assert_eq!(Quantity::ZERO.saturating_add(q("1Gi")).to_string(), "1Gi");
    for (left, right, product) in [
        ("1.5", "2.5", "3750m"),
        ("4Gi", "0.25", "1Gi"),
        ("-3", "500m", "-1500m"),
        ("1n", "1n", "1n"),
        ("1P", "1k", "1E"),
    ] {
        assert_eq!(q(left).saturating_mul(q(right)).to_string(), product);
    }
}

#[test]
fn an_amount_is_written_as_a_status_writes_its_resource() {
    for (resource, amount, text) in [
        ("cpu", 1500, "1500m"),
        ("cpu", 8000, "8"),
        ("memory", 0, "0"),
        ("memory", 128_000, "125Ki"),
        ("memory", 1_000_000_000, "1G"),
        ("ephemeral-storage", 1 << 30, "1Gi"),
        ("hugepages-2Mi", 4 << 20, "4Mi"),
        ("nvidia.com/gpu", 2048, "2048"),
        ("pods", 2000, "2k"),
    ] {
        assert_eq!(Quantity::from_amount(resource, amount).to_string(), text);
        assert_eq!(q(text).amount_of(resource), amount);
    }
}

#[test]
fn converts_floats_to_the_nearest_milli_unit() {
    assert_eq!(q("1500m").to_f64(), 1.5);
    assert_eq!(Quantity::from_f64(0.1 + 0.2), q("300m"));
    assert_eq!(Quantity::from_f64(f64::NAN), Quantity::ZERO);
    assert_eq!(Quantity::from_f64(f64::INFINITY), q("1e100"));
}

#[test]
fn decodes_from_a_string_or_a_number_and_encodes_as_a_string() {
    let decoded: Vec<Quantity> = serde_json::from_value(json!(["1Gi", 2, -3, 0.1, 1e20])).unwrap();
    assert_eq!(json!(decoded), json!(["1Gi", "2", "-3", "100m", "100E"]));
    assert!(serde_json::from_value::<Quantity>(json!(true)).is_err());
}
