//! Reading and writing quantities.

use std::borrow::Cow;
use std::fmt;
use std::num::IntErrorKind;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Format, NANOS_PER_UNIT, Quantity, signed};

/// Powers of 1000, from a nano-unit up.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Powers of 1024, from a unit up.
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// Kubernetes' pattern, less the fractional exponent (`1e1.5`) that Kubernetes cannot parse.
const PATTERN: &str =
    r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?[0-9]+))?$";

/// The text is not a quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a quantity such as 2, 500m or 4Gi")]
pub struct ParseQuantityError(String);

impl FromStr for Quantity {
    type Err = ParseQuantityError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(text).ok_or_else(|| ParseQuantityError(text.chars().take(64).collect()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, rest) = split_digits(unsigned);
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (format, factor, exponent) = parse_suffix(suffix)?;
    let digits = whole.bytes().chain(fraction.bytes());
    let shift = i64::from(exponent) + 9 - i64::try_from(fraction.len()).ok()?;
    let magnitude = shift_rounding_up(&multiply(digits, factor), shift);
    Some(Quantity { nanos: signed(magnitude, text.starts_with('-')), format })
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The format of a suffix, and its value as a factor and a power of ten.
fn parse_suffix(suffix: &str) -> Option<(Format, u128, i32)> {
    if let Some((_, power)) = DECIMAL_SUFFIXES.iter().zip(-3..).find(|s| *s.0 == suffix) {
        return Some((Format::Decimal, 1, 3 * power));
    }
    if let Some(power) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
        return Some((Format::Binary, 1 << (10 * power), 0));
    }
    let exponent = suffix.strip_prefix(['e', 'E'])?;
    let (_, trailing) = split_digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent));
    let exponent = match exponent.parse::<i32>() {
        Ok(exponent) => exponent,
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => i32::MAX,
        Err(error) if *error.kind() == IntErrorKind::NegOverflow => i32::MIN,
        Err(_) => return None,
    };
    trailing.is_empty().then_some((Format::Exponent, 1, exponent))
}

/// Long multiplication of ASCII digits, since there may be more of them than any integer holds.
/// The product has its least significant digit first.
fn multiply(digits: impl DoubleEndedIterator<Item = u8>, factor: u128) -> Vec<u8> {
    let mut product = Vec::new();
    let mut carry = 0;
    for digit in digits.rev() {
        carry += u128::from(digit - b'0') * factor;
        product.push((carry % 10) as u8);
        carry /= 10;
    }
    while carry > 0 {
        product.push((carry % 10) as u8);
        carry /= 10;
    }
    product
}

/// `digits`, least significant first, times ten to the power `shift`.
fn shift_rounding_up(digits: &[u8], shift: i64) -> u128 {
    let to_drop = usize::try_from(-shift).unwrap_or(0);
    let (dropped, kept) = digits.split_at(to_drop.min(digits.len()));
    let scale = 10u128.saturating_pow(u32::try_from(shift).unwrap_or(0));
    kept.iter()
        .rfold(0u128, |sum, digit| sum.saturating_mul(10).saturating_add(u128::from(*digit)))
        .saturating_mul(scale)
        .saturating_add(u128::from(dropped.iter().any(|digit| *digit != 0)))
}

/// The canonical form: a whole number with the largest suffix of its family that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNIT: i128 = NANOS_PER_UNIT as i128;

        let whole_units = (self.nanos % UNIT == 0).then_some(self.nanos / UNIT);
        let text = match (self.format, whole_units) {
            (_, Some(0)) => "0".to_owned(),
            (Format::Binary, Some(units)) if units.abs() >= 1024 => {
                let (number, power) = factor_out(units, 1024, BINARY_SUFFIXES.len() - 1);
                format!("{number}{}", BINARY_SUFFIXES[power])
            }
            (Format::Exponent, _) => match factor_out(self.nanos, 1000, usize::MAX) {
                (number, 3) => number.to_string(),
                (number, power) => format!("{number}e{}", 3 * power as i64 - 9),
            },
            _ => {
                let (number, power) = factor_out(self.nanos, 1000, DECIMAL_SUFFIXES.len() - 1);
                format!("{number}{}", DECIMAL_SUFFIXES[power])
            }
        };
        f.pad(&text)
    }
}

/// Divides a non-zero `number` by `base` while that is exact, at most `limit` times.
fn factor_out(mut number: i128, base: i128, limit: usize) -> (i128, usize) {
    let mut power = 0;
    while power < limit && number % base == 0 {
        number /= base;
        power += 1;
    }
    (number, power)
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(StringOrNumber)
    }
}

struct StringOrNumber;

impl de::Visitor<'_> for StringOrNumber {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as 2, 500m or 4Gi")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(number.into()))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        Ok(Quantity::from_units(number.into()))
    }

    // The shortest text that gives this float is the one its author wrote, so `0.1` stays exact.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-int-or-string": true, "pattern": PATTERN })
    }
}
