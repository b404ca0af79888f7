//! Short digests for names. They tell things apart, and protect nothing.

use ring::digest::{Digest, SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};

/// The first `digits` hex digits of the SHA-1 of `fields`, joined by newlines.
pub fn short_sha1(fields: &[&str], digits: usize) -> String {
    let sum = digest(&SHA1_FOR_LEGACY_USE_ONLY, fields.join("\n").as_bytes());
    leading_hex(&sum, digits)
}

/// The first `digits` hex digits of the SHA-256 of `text`.
pub(crate) fn short_sha256(text: &str, digits: usize) -> String {
    leading_hex(&digest(&SHA256, text.as_bytes()), digits)
}

fn leading_hex(sum: &Digest, digits: usize) -> String {
    let nibbles = sum.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    nibbles.take(digits).filter_map(|nibble| char::from_digit(nibble.into(), 16)).collect()
}
