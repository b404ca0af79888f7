//! A configured framework that Sluice cannot queue. Its objects would run at once, outside any
//! quota, so one that asks for a queue is refused.

use sluice_crds::config::Framework;
use sluice_crds::keys;

use super::cel::{self, IS_CREATE, NEW, OLD};
use super::{
    CREATE_AND_UPDATE, Hook, Phase, Review, Scope, TEMPLATE_METADATA, Verdict, fault, field, label,
    label_path, resource_of,
};

/// An object that named a queue before is not seen again, so that it can be edited and deleted.
pub(super) fn hook(framework: Framework) -> Hook {
    let names_queue =
        |object| cel::any(["metadata", TEMPLATE_METADATA].map(|at| cel::names_queue(object, at)));
    let condition = format!("{} && ({IS_CREATE} || !{})", names_queue(NEW), names_queue(OLD));
    let mut hook = Hook::new(
        Phase::Validating,
        &resource_of(framework),
        CREATE_AND_UPDATE,
        Scope::Managed,
        condition,
        refuse,
    );
    hook.rule.api_versions = Some(vec!["*".to_owned()]);
    hook
}

fn refuse(&Review { new, old, .. }: &Review<'_>) -> Verdict {
    let queue_label_path = |object| {
        let in_template = field(object, TEMPLATE_METADATA)["labels"][keys::QUEUE_NAME].as_str();
        let path = label_path(keys::QUEUE_NAME);
        match (label(object, keys::QUEUE_NAME), in_template) {
            (Some(_), _) => Some(path),
            (None, None | Some("")) => None,
            (None, Some(_)) => Some(format!("spec.template.{path}")),
        }
    };
    let kind = new.types.as_ref().map_or("object", |types| &types.kind);
    match queue_label_path(new) {
        Some(path) if old.and_then(queue_label_path).is_none() => Verdict::refusing(vec![fault(
            path,
            format_args!(
                "Sluice cannot queue a {kind} yet; remove the label to run it outside any quota, or use a Job"
            ),
        )]),
        _ => Verdict::default(),
    }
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
