//! Bars. They are SVG, since the pages allow no inline style.

use maud::{Markup, html};
use sluice_crds::Quantity;
use sluice_engine::{QuotaNodeView, QuotaRow};

use super::parts::{is_device, short};

pub(super) fn percent(share: f64) -> String {
    format!("{:.2}%", if share.is_finite() { share.clamp(0.0, 1.0) * 100.0 } else { 0.0 })
}

/// Each part has its class and its amount. The rest of `whole` is free.
pub(super) fn bar<C: AsRef<str>>(parts: impl IntoIterator<Item = (C, f64)>, whole: f64) -> Markup {
    let placed = parts.into_iter().filter(|it| it.1 > 0.0).scan(0.0, |end, (class, amount)| {
        Some((class, std::mem::replace(end, *end + amount), amount))
    });
    html! {
        svg.bar aria-hidden="true" {
            @for (class, start, amount) in placed {
                rect class=(class.as_ref()) x=(percent(start / whole)) width=(percent(amount / whole)) height="100%" {}
            }
        }
    }
}

pub(super) fn share(row: &QuotaRow) -> f64 {
    row.used.to_f64() / row.quota.to_f64().max(f64::MIN_POSITIVE)
}

/// Devices come first, and then what is most used in the whole tree, so that every queue of it has one order.
pub(super) fn scarcest_first<'a>(
    node: &'a QuotaNodeView,
    root: &QuotaNodeView,
) -> Vec<&'a QuotaRow> {
    let in_tree = |row: &QuotaRow| {
        root.resources
            .iter()
            .find(|it| it.flavor == row.flavor && it.resource == row.resource)
            .map_or(0.0, share)
    };
    let mut rows =
        Vec::from_iter(node.resources.iter().map(|it| (is_device(&it.resource), in_tree(it), it)));
    rows.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    rows.into_iter().map(|it| it.2).collect()
}

pub(super) fn meter(row: &QuotaRow) -> Markup {
    let [quota, used, borrowed, free] =
        [row.quota, row.used, row.borrowed, row.free].map(Quantity::to_f64);
    let whole = (quota + borrowed).max(used);
    html! {
        div.meter {
            div {
                span title=(row.resource) { b { (short(&row.resource)) } " " span.quiet { (row.flavor) } }
                span.figure { b { (row.used) } span.quiet { " / " (row.quota) } }
            }
            (bar([("used", used - borrowed), ("borrowed", borrowed), ("lent", whole - free - used)], whole))
            small {
                @if borrowed > 0.0 { span.is-borrowed { (row.borrowed) " borrowed" } " · " }
                (row.free) " free"
            }
        }
    }
}

pub(super) fn legend() -> Markup {
    html! { ul.legend { @for part in ["used", "borrowed", "lent", "free"] { li { i class=(part) {} (part) } } } }
}
