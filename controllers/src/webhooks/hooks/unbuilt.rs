//! A configured framework that Sluice cannot queue. Its objects would run at once, outside any
//! quota, so one that asks for a queue is refused.

use sluice_crds::config::Framework;
use sluice_crds::keys;

use super::cel::{self, IS_CREATE, NEW, OLD};
use super::{
    CREATE_AND_UPDATE, Hook, Phase, Review, Scope, Verdict, fault, field, label, label_path,
    resource_of,
};

const TEMPLATE_METADATA: &str = "spec.template.metadata";

/// An object that named a queue before is not seen again, so that it can be edited and deleted.
pub(super) fn hook(framework: Framework) -> Hook {
    let names_queue =
        |object| cel::any(["metadata", TEMPLATE_METADATA].map(|at| cel::names_queue(object, at)));
    let mut condition = format!(
        "{} && ({IS_CREATE} || !{})",
        names_queue(NEW),
        names_queue(OLD)
    );
    if framework == Framework::POD {
        let Framework { group, kind, .. } = Framework::JOB;
        condition = format!("{condition} && !{}", cel::controlled_by(NEW, group, kind));
    }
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
    let is_pod_of_job = kind == Framework::POD.kind
        && new.metadata.owner_references.iter().flatten().any(|owner| {
            owner.controller == Some(true)
                && owner.kind == Framework::JOB.kind
                && owner.api_version == "batch/v1"
        });
    match queue_label_path(new) {
        Some(path) if !is_pod_of_job && old.and_then(queue_label_path).is_none() => {
            Verdict::refusing(vec![fault(
                path,
                format_args!(
                    "Sluice cannot queue a {kind} yet; remove the label to run it outside any quota, or use a Job"
                ),
            )])
        }
        _ => Verdict::default(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::webhooks::hooks::testing::{assert_refused, create, update};

    #[test]
    fn an_object_that_starts_to_name_a_queue_is_refused() {
        let labels = json!({"labels": {keys::QUEUE_NAME: "q"}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": labels});
        assert_refused(&create(refuse, &pod), "cannot queue a Pod");
        assert_eq!(update(refuse, &pod, &pod), Verdict::default());

        let plain = json!({"metadata": {}});
        let deployment = json!({"metadata": {}, "spec": {"template": {"metadata": labels}}});
        assert_refused(
            &update(refuse, &plain, &deployment),
            "spec.template.metadata.labels",
        );
        assert_eq!(create(refuse, &plain), Verdict::default());
    }

    #[test]
    fn a_jobs_pod_is_exempt() {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {
            "labels": {keys::QUEUE_NAME: "q"},
            "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "1", "controller": true}],
        }});
        assert_eq!(create(refuse, &pod), Verdict::default());
    }
}
