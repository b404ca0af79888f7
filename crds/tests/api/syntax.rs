use sluice_crds::validation::{admission_gates, is_dns_label, is_label_key, is_subdomain};

use crate::fixtures::assert_refused;

#[test]
fn names_follow_the_syntax_of_kubernetes() {
    let of_length = |length| "a".repeat(length);
    // The text, and whether it is a DNS label, a subdomain and a label key.
    for (text, expected) in [
        ("a-1", (true, true, true)),
        ("a.b", (false, true, true)),
        ("A_b", (false, false, true)),
        ("a..b", (false, false, true)),
        ("example.com/Gpu", (false, false, true)),
        (&of_length(63), (true, true, true)),
        (&of_length(64), (false, true, false)),
        (&of_length(253), (false, true, false)),
    ] {
        let found = (is_dns_label(text), is_subdomain(text), is_label_key(text));
        assert_eq!(found, expected, "{text}");
    }
    for text in ["", "-a", "a-", "a b", "é", "/a", "a/", "a/b/c", "A/b", &of_length(254)] {
        assert!(!(is_dns_label(text) || is_subdomain(text) || is_label_key(text)), "{text}");
    }
}

#[test]
fn gates_can_be_set_at_creation_and_removed_later() {
    for (new, old) in [
        (None, None),
        (Some(""), None),
        (Some("a.io/x, a.io/y/z"), None),
        (Some("a.io/y"), Some(Some("a.io/x,a.io/y"))),
        (None, Some(Some("a.io/x"))),
        (Some("stored badly"), Some(Some("stored badly"))),
    ] {
        assert_eq!(admission_gates("gates", new, old), []);
    }
}

#[test]
fn a_malformed_or_late_gate_is_refused() {
    let long = format!("a.io/{}", "x".repeat(59));
    for (new, old, fragment) in [
        ("a.io/x,", None, "empty"),
        ("a.io/x,a.io/x", None, "duplicate"),
        (&long, None, "at most 63"),
        ("x", None, "domain-prefixed"),
        ("A.io/x", None, "domain-prefixed"),
        ("a.io/x\ny", None, r#""a.io/x\ny" must be"#),
        ("a.io/x", Some(None), "only be removed"),
        ("a.io/x,a.io/y", Some(Some("a.io/x")), r#""a.io/y" cannot be added"#),
    ] {
        assert_refused(&admission_gates("gates", Some(new), old), "gates", fragment);
    }
}
