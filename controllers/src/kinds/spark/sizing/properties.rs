//! `spark.properties`, and the types that Spark reads its values as.

use std::collections::BTreeMap;

use java_properties::PropertiesIter;
use sluice_crds::Quantity;

pub(super) const MIB: u64 = 1 << 20;
const MAX_SHOWN_BYTES: usize = 100;

pub(super) struct Properties(pub(super) BTreeMap<String, String>);

impl Properties {
    /// Spark writes and reads the file as UTF-8, though the format's default is Latin-1.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let mut all = BTreeMap::new();
        PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
            .read_into(|key, value| drop(all.insert(key, value)))
            .map_err(|error| error.to_string())?;
        Ok(Self(all))
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|value| value.trim())
    }

    /// The properties whose keys begin with `prefix`, less the prefix.
    pub(super) fn under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let all = self.0.iter();
        all.filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.trim())))
    }

    pub(super) fn count(&self, key: &str) -> Result<Option<i32>, String> {
        self.read(key, "a whole number from 0 to 2147483647", |text| {
            text.parse().ok().filter(|&count| count >= 0)
        })
    }

    pub(super) fn flag(&self, key: &str) -> Result<Option<bool>, String> {
        self.read(key, "true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub(super) fn factor(&self, key: &str) -> Result<Option<f64>, String> {
        self.read(key, "a number such as 0.1", |text| {
            text.parse().ok().filter(|factor: &f64| factor.is_finite() && *factor >= 0.0)
        })
    }

    pub(super) fn quantity(&self, key: &str) -> Result<Option<Quantity>, String> {
        self.read(key, "a quantity such as 500m", |text| {
            text.parse().ok().filter(|quantity: &Quantity| !quantity.is_negative())
        })
    }

    /// A size, rounded down to MiB. A bare number counts in `unit` bytes.
    pub(super) fn mib(&self, key: &str, unit: u64) -> Result<Option<u64>, String> {
        self.read(key, "a size such as 512m or 4g", |text| Some(java_bytes(text, unit)? / MIB))
    }

    pub(super) fn read<T>(
        &self,
        key: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let refuse = |text: &str| {
            let shown = &text[..text.floor_char_boundary(MAX_SHOWN_BYTES)];
            format!("{} is {shown:?}, and must be {expected}", key.escape_debug())
        };
        self.text(key).map(|text| parse(text).ok_or_else(|| refuse(text))).transpose()
    }
}

/// A size as the JVM's tools write it. A bare number counts in `unit` bytes.
pub(crate) fn java_bytes(text: &str, unit: u64) -> Option<u64> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" => unit,
        "b" => 1,
        "k" | "kb" | "ki" | "kib" => 1 << 10,
        "m" | "mb" | "mi" | "mib" => MIB,
        "g" | "gb" | "gi" | "gib" => 1 << 30,
        "t" | "tb" | "ti" | "tib" => 1 << 40,
        "p" | "pb" | "pi" | "pib" => 1 << 50,
        _ => return None,
    };
    digits.parse::<u64>().ok()?.checked_mul(unit)
}
