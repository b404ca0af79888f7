//! One YAML document, read so that no more than one object of limited size is ever held parsed.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::MAX_BYTES;

/// Several times what the largest CRDs have. A parsed value takes up to 700 bytes.
const MAX_VALUES: usize = 100_000;

pub(super) struct Document {
    /// Without its items, if it is a List.
    pub(super) head: Value,
    /// The items of a List as JSON, one on a line.
    pub(super) items: Option<String>,
}

/// Builds a [`Value`] as its own `Deserialize` does, and counts what it holds.
struct Reader<'a> {
    count: &'a mut usize,
    place: Place<'a>,
}

enum Place<'a> {
    /// The document itself. Its `items` go here.
    Top(&'a mut Option<String>),
    Items(&'a mut Option<String>),
    Other,
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut count, mut items) = (0, None);
        let mut head = Reader { count: &mut count, place: Place::Top(&mut items) }
            .deserialize(deserializer)?;
        let is_list = head["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if let Some(lines) = items.take_if(|_| !is_list) {
            let item = |line| {
                Reader::inner(&mut count).deserialize(&mut serde_json::Deserializer::from_str(line))
            };
            head["items"] =
                lines.lines().map(item).collect::<Result<_, _>>().map_err(D::Error::custom)?;
        }
        Ok(Self { head, items })
    }
}

impl<'a> Reader<'a> {
    fn inner(count: &'a mut usize) -> Self {
        Self { count, place: Place::Other }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        *self.count += 1;
        if *self.count > MAX_VALUES {
            return Err(D::Error::custom(format_args!(
                "the object is above the limit of {MAX_VALUES} values"
            )));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident($value:ty)),*) => {$(
        fn $visit<E: Error>(self, value: $value) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let Place::Items(lines) = self.place else {
            let next = || items.next_element_seed(Reader::inner(self.count)).transpose();
            return std::iter::from_fn(next).collect();
        };
        let lines = lines.insert(String::new());
        while let Some(item) = items.next_element_seed(Reader::inner(&mut 0))? {
            lines.extend([item.to_string().as_str(), "\n"]);
            if lines.len() as u64 > MAX_BYTES {
                return Err(A::Error::custom(super::Error::TooLarge));
            }
        }
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = fields.next_key::<String>()? {
            let place = match &mut self.place {
                Place::Top(lines) if key == "items" => Place::Items(lines),
                _ => Place::Other,
            };
            map.insert(key, fields.next_value_seed(Reader { count: self.count, place })?);
        }
        Ok(map.into())
    }
}
