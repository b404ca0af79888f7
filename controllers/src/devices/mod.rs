//! What claims for devices cost, in the logical resources of `deviceClassMappings`.

mod inventory;
mod objects;
mod price;
mod selector;

pub(crate) use self::inventory::Inventory;
pub(crate) use self::objects::{Claim, ClaimSpec, ClaimTemplate, Class, Slice};
pub use self::selector::check_counter_selectors;
