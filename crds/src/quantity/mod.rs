//! Kubernetes quantities, in exact integers.

mod text;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

pub use text::ParseQuantityError;

/// Quantities by resource name.
pub type ResourceList = BTreeMap<String, Quantity>;

const NANOS_PER_UNIT: u128 = 1_000_000_000;
const NANOS_PER_MILLI: u128 = 1_000_000;

/// An amount such as `500m` or `2Gi`.
///
/// Quantities compare by value, whatever their spelling. As in Kubernetes, rounding "up" is away
/// from zero. Magnitudes saturate at about 1.7e29.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    format: Format,
}

/// The family of suffixes that a quantity prints with.
#[derive(Clone, Copy, Default, PartialEq)]
enum Format {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

impl Quantity {
    pub const ZERO: Self = Self::from_units(0);
    /// `1n`, which every smaller positive amount rounds up to.
    pub(crate) const SMALLEST: Self = Self::decimal(1);

    pub const fn from_units(units: i128) -> Self {
        Self::decimal(units.saturating_mul(NANOS_PER_UNIT as i128))
    }

    pub const fn from_millis(millis: i128) -> Self {
        Self::decimal(millis.saturating_mul(NANOS_PER_MILLI as i128))
    }

    /// The nearest whole number of milli-units. NaN is zero.
    pub fn from_f64(units: f64) -> Self {
        Self::from_millis((units * 1e3).round() as i128)
    }

    /// The inverse of [`amount_of`](Self::amount_of), spelled as a status spells that resource.
    pub fn from_amount(resource: &str, amount: i128) -> Self {
        if resource == "cpu" {
            return Self::from_millis(amount);
        }
        let is_bytes = matches!(resource, "memory" | "ephemeral-storage")
            || resource.starts_with("hugepages-");
        // Any other resource may be in bytes too, as the counter of a device's memory is.
        let unit = if is_bytes { 1 << 10 } else { 1 << 20 };
        let format = if amount % unit == 0 { Format::Binary } else { Format::Decimal };
        Self { format, ..Self::from_units(amount) }
    }

    /// The integer that quota is counted in: milli-units for `cpu`, else whole units, rounded up.
    pub fn amount_of(self, resource: &str) -> i128 {
        if resource == "cpu" { self.ceil_millis() } else { self.ceil_units() }
    }

    pub fn ceil_units(self) -> i128 {
        self.ceil_to(NANOS_PER_UNIT)
    }

    pub fn ceil_millis(self) -> i128 {
        self.ceil_to(NANOS_PER_MILLI)
    }

    pub fn to_f64(self) -> f64 {
        self.nanos as f64 / NANOS_PER_UNIT as f64
    }

    pub fn is_negative(self) -> bool {
        self.nanos < 0
    }

    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// The sum, spelled like `self` unless that is zero.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        let format = if self.is_zero() { other.format } else { self.format };
        Self { nanos: self.nanos.saturating_add(other.nanos), format }
    }

    /// The product, rounded up to a nano-unit and spelled like `self`.
    #[must_use]
    pub fn saturating_mul(self, other: Self) -> Self {
        // Whole and fractional parts are multiplied apart, so that no step overflows unless the
        // result does.
        let (left, right) = (self.nanos.unsigned_abs(), other.nanos.unsigned_abs());
        let (whole, fraction) = (left / NANOS_PER_UNIT, left % NANOS_PER_UNIT);
        let magnitude = whole
            .saturating_mul(right)
            .saturating_add(fraction * (right / NANOS_PER_UNIT))
            .saturating_add((fraction * (right % NANOS_PER_UNIT)).div_ceil(NANOS_PER_UNIT));
        Self { nanos: signed(magnitude, self.is_negative() != other.is_negative()), ..self }
    }

    const fn decimal(nanos: i128) -> Self {
        Self { nanos, format: Format::Decimal }
    }

    fn ceil_to(self, step: u128) -> i128 {
        signed(self.nanos.unsigned_abs().div_ceil(step), self.is_negative())
    }
}

fn signed(magnitude: u128, negative: bool) -> i128 {
    let magnitude = i128::try_from(magnitude).unwrap_or(i128::MAX);
    if negative { -magnitude } else { magnitude }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}
