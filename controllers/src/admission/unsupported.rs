//! A configured framework that Sluice cannot queue. Its objects would run at once, outside any
//! quota, so one that asks for a queue is refused.

use sluice_crds::keys;

use super::{Hook, Review, Scope, TEMPLATE_METADATA, Verdict, fault};
use crate::model::Rule;
use crate::model::object::Kind;
use crate::scope::names_queue;

const PLACES: [&str; 2] = ["metadata", TEMPLATE_METADATA];

/// An object that named a queue before is not seen again, so that it can be edited and deleted.
pub(super) fn hook(kind: &'static Kind) -> Hook {
    let asks = || Rule::any(PLACES.map(names_queue));
    let condition = Rule::on_create(asks(), asks() & !asks().before());
    let mut hook = Hook::validating(kind, Scope::Managed, condition, refuse);
    hook.rule.api_versions = Some(vec!["*".to_owned()]);
    hook
}

fn refuse(&Review { new, old, .. }: &Review<'_>) -> Verdict {
    let place = |object| PLACES.into_iter().find(|place| names_queue(place).holds_for(object));
    let kind = new.types.as_ref().map_or("object", |types| &types.kind);
    let Some(metadata) = place(new).filter(|_| old.and_then(place).is_none()) else {
        return Verdict::default();
    };
    let remedy = "remove the label to run it outside any quota, or use a Job";
    let path = format!("{metadata}.labels[{}]", keys::QUEUE_NAME);
    Verdict::refusing(vec![fault(path, format!("Sluice cannot queue a {kind} yet; {remedy}"))])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::admission::testing::{assert_refused, create, update};

    #[test]
    fn an_object_that_starts_to_name_a_queue_is_refused() {
        let labels = json!({"labels": {keys::QUEUE_NAME: "q"}});
        let ray = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": labels});
        assert_refused(&create(refuse, &ray), "cannot queue a RayJob");
        assert_eq!(update(refuse, &ray, &ray), Verdict::default());

        let plain = json!({"metadata": {}});
        let templated = json!({"metadata": {}, "spec": {"template": {"metadata": labels}}});
        assert_refused(&update(refuse, &plain, &templated), "spec.template.metadata.labels");
        assert_eq!(create(refuse, &plain), Verdict::default());
    }
}
