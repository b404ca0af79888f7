//! Finds the line of a field in a YAML document.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// The shape of a document: each key or index, followed by what is under it. It is flat, since a List may have millions.
#[derive(Default)]
pub(super) struct Outline {
    /// All keys, one after the other.
    keys: String,
    steps: Vec<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    line: u32,
    key_bytes: u32,
    /// How many of the steps that follow are under this one, and the bytes of their keys.
    under: (u32, u32),
}

/// The line of the deepest part of `path` that the document has.
pub(super) fn line(document: &Spanned<Outline>, path: &str) -> u64 {
    let Outline { keys, steps } = &document.value;
    let (mut level, mut line, mut rest) =
        ((&keys[..], &steps[..]), document.referenced.line(), path);
    loop {
        rest = rest.trim_start_matches(['.', '[', ']']);
        // A key may have dots in it, so it is matched against the path, which is not split.
        let ends_key = |after: &str| after.is_empty() || after.starts_with(['.', '[', ']']);
        let leads_on = |key: &str| rest.strip_prefix(key).is_some_and(ends_key);
        let steps = children(level).filter(|(key, ..)| !key.is_empty() && leads_on(key));
        let Some((key, at, inner)) = steps.max_by_key(|(key, ..)| key.len()) else { return line };
        (level, line, rest) = (inner, at.into(), &rest[key.len()..]);
    }
}

type Level<'a> = (&'a str, &'a [Step]);

fn children(mut level: Level<'_>) -> impl Iterator<Item = (&str, u32, Level<'_>)> {
    std::iter::from_fn(move || {
        let (step, steps) = level.1.split_first()?;
        let (key, keys) = level.0.split_at_checked(step.key_bytes as usize)?;
        let (steps, keys) = (
            steps.split_at_checked(step.under.0 as usize)?,
            keys.split_at_checked(step.under.1 as usize)?,
        );
        level = (keys.1, steps.1);
        Some((key, step.line, (keys.0, steps.0)))
    })
}

impl Outline {
    fn push(&mut self, key: &str, line: u64, inner: &Self) {
        let under = (inner.steps.len() as u32, inner.keys.len() as u32);
        self.steps.push(Step { line: line as u32, key_bytes: key.len() as u32, under });
        self.steps.extend(&inner.steps);
        self.keys.extend([key, &inner.keys]);
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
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
        let mut index = 0_usize;
        while let Some(Spanned { value, referenced, .. }) = items.next_element()? {
            self.push(&index.to_string(), referenced.line(), &value);
            index += 1;
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.push(&key.value, key.referenced.line(), &value);
        }
        Ok(self)
    }
}
