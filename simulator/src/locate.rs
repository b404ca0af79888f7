//! Finds the line of a field in a YAML document.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// The shape of a document: each key or index, with its line and what is under it.
pub(super) struct Outline(Vec<(String, u64, Outline)>);

/// The line of the deepest part of `path` that the document has.
pub(super) fn line(document: &Spanned<Outline>, path: &str) -> u64 {
    let (mut outline, mut line, mut rest) = (&document.value, document.referenced.line(), path);
    loop {
        rest = rest.trim_start_matches(['.', '[', ']']);
        // A key may have dots in it, so it is matched against the path, which is not split.
        let ends_key = |after: &str| after.is_empty() || after.starts_with(['.', '[', ']']);
        let leads_on = |key: &str| rest.strip_prefix(key).is_some_and(ends_key);
        let steps = outline.0.iter().filter(|(key, ..)| !key.is_empty() && leads_on(key));
        let Some((key, at, inner)) = steps.max_by_key(|(key, ..)| key.len()) else { return line };
        (outline, line, rest) = (inner, *at, &rest[key.len()..]);
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

macro_rules! scalars {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E: Error>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("anything")
    }

    scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Spanned { value, referenced, .. }) = items.next_element()? {
            self.0.push((self.0.len().to_string(), referenced.line(), value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.push((key.value, key.referenced.line(), value));
        }
        Ok(self)
    }
}
