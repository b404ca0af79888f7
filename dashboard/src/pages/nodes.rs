//! A map of each topology, with who is where.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};
use serde::Deserialize;
use sluice_crds::{ResourceList, keys};
use sluice_engine::{DomainView, TopologyView};
use sluice_views::workloads::Row;

use super::context::{Context, Problem, parse_query};
use super::layout::Page;
use super::meters::bar;
use super::parts::{COLOURS, address, address_of, empty, is_device, name_of, short};

/// A domain with more nodes than this shows the domains in it as sums, each with a link.
const MAX_DRAWN: usize = 512;
const MAX_NAMED: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Place {
    flavor: String,
    /// The values of its levels, with a slash between them.
    domain: String,
}

struct Holder<'a> {
    row: &'a Row,
    pods: i32,
    amount: f64,
}

struct Map<'a> {
    view: &'a TopologyView,
    /// The one that the bars show.
    resource: &'a str,
    /// By the domain's path, or by a node's host name.
    holders: HashMap<String, Vec<Holder<'a>>>,
    /// Sorted. Their positions give them their colours.
    users: Vec<String>,
}

pub(crate) fn nodes(context: &Context<'_>, query: &str) -> Result<Page, Problem> {
    if !context.viewer.sees_nodes || context.state.snapshot().lacks("nodes") {
        return Err(Problem::forbidden("nodes, flavors and the pods on the nodes"));
    }
    let place: Place = parse_query(query)?;
    let mut maps = Vec::new();
    for view in context
        .state
        .topologies
        .iter()
        .filter(|it| place.flavor.is_empty() || it.flavor == place.flavor)
    {
        let mut names = place.domain.split('/').filter(|it| !it.is_empty());
        let domain = names
            .try_fold(&view.all, |above, name| above.children.iter().find(|it| it.name == name));
        maps.extend(domain.map(|it| Map::new(context, view).section(it, &place.domain)));
    }
    if maps.is_empty() && !place.flavor.is_empty() {
        return Err(Problem::not_found("There is no such flavor or domain."));
    }
    let body = html! {
        @if !place.flavor.is_empty() { p.trail { a href="/nodes" { "Nodes" } " / " (place.flavor) " / " (place.domain) } }
        h1 { "Nodes" }
        @if maps.is_empty() {
            section { (empty("No ResourceFlavor has a topologyName, so Sluice does not place work on nodes.")) }
        }
        @for map in maps { (map) }
    };
    Ok(Page::new("Nodes", "Nodes", body))
}

impl<'a> Map<'a> {
    fn new(context: &Context<'a>, view: &'a TopologyView) -> Self {
        let rank =
            |it: &&String| (!view.all.allocatable.contains_key(*it), !is_device(it), *it != "cpu");
        let resource = view.resources.iter().min_by_key(rank).map_or("cpu", String::as_str);
        let (snapshot, mut holders) = (context.state.snapshot(), HashMap::<_, Vec<_>>::new());
        for row in context.rows().filter(|it| it.holds_quota()) {
            let admission = snapshot.engine.workload(&row.key()).and_then(|it| it.reservation());
            for set in admission.into_iter().flat_map(|it| &it.pod_set_assignments) {
                let Some(places) = &set.topology_assignment else { continue };
                let each = amount(&set.resource_usage, resource)
                    / f64::from(set.count.unwrap_or(1).max(1));
                let by_host = places.levels.last().is_some_and(|it| it == keys::HOSTNAME);
                for mut it in places.domains() {
                    let key = if by_host {
                        it.values.pop().unwrap_or_default()
                    } else {
                        it.values.join("/")
                    };
                    holders.entry(key).or_default().push(Holder {
                        row,
                        pods: it.count,
                        amount: each * f64::from(it.count),
                    });
                }
            }
        }
        let users = BTreeSet::from_iter(holders.values().flatten().map(|it| it.row.user()));
        Self { view, resource, holders, users: users.into_iter().collect() }
    }

    fn section(&self, domain: &DomainView, path: &str) -> Markup {
        let TopologyView { flavor, topology, left_out, overbooked, .. } = self.view;
        html! {
            section {
                div.heading {
                    h2 { (flavor) " " span.quiet { "in Topology " (topology) } }
                    span.quiet { (domain.nodes) " nodes · " (self.free(domain)) }
                }
                @if domain.nodes == 0 { (empty("It has no ready node with a label for each level.")) }
                @else { (self.inside(domain, path, domain.nodes <= MAX_DRAWN)) }
                p.quiet { "A colour stands for a user. Grey is taken by other pods." }
                @if !left_out.is_empty() || !overbooked.is_empty() {
                    details {
                        summary { (left_out.len() + overbooked.len()) " node(s) need attention" }
                        dl {
                            @for (node, why) in left_out.iter().take(MAX_DRAWN) { dt { (node) } dd { "Left out: " (why) } }
                            @for node in overbooked.keys().take(MAX_DRAWN) { dt { (node) } dd { "Its allocatable is below its use" } }
                        }
                    }
                }
            }
        }
    }

    fn inside(&self, domain: &DomainView, path: &str, is_whole: bool) -> Markup {
        let path_of = |child: &DomainView| {
            if path.is_empty() { child.name.clone() } else { format!("{path}/{}", child.name) }
        };
        let has_groups = is_whole && domain.children.iter().any(|it| !it.children.is_empty());
        html! {
            @if has_groups {
                @for child in &domain.children {
                    div.domain {
                        h3 { (child.name) " " span.quiet { (short(child.level.as_deref().unwrap_or_default())) " · " (self.free(child)) } }
                        (self.inside(child, &path_of(child), true))
                    }
                }
            } @else {
                div.hosts { @for child in &domain.children { (self.tile(child, &path_of(child))) } }
            }
        }
    }

    fn tile(&self, domain: &DomainView, path: &str) -> Markup {
        let by_host = domain.level.as_deref() == Some(keys::HOSTNAME);
        let holders = self
            .holders
            .get(if by_host { &*domain.name } else { path })
            .map_or(&[][..], Vec::as_slice);
        let [whole, free] = [&domain.allocatable, &domain.free].map(|it| amount(it, self.resource));
        let colour = |it: &Holder<'_>| {
            format!("c{}", self.users.binary_search(&it.row.user()).unwrap_or(0) % COLOURS)
        };
        let others = whole - free - holders.iter().map(|it| it.amount).sum::<f64>();
        let parts =
            holders.iter().map(|it| (colour(it), it.amount)).chain([("others".into(), others)]);
        let below = address("/nodes", &[("flavor", &self.view.flavor), ("domain", path)]);
        html! {
            div.host {
                @if domain.children.is_empty() { b title=(domain.name) { (domain.name) } } @else { a href=(below) { (domain.name) } }
                (bar(parts, whole))
                small { (self.free(domain)) }
                @for it in holders.iter().take(MAX_NAMED) {
                    a.plain href=(address_of(it.row)) title={ (it.row.title()) " of " (it.row.user()) ", " (it.pods) " pod(s)" } {
                        i class=(colour(it)) {} bdi { (name_of(it.row)) } " " span.quiet { bdi { (it.row.user()) } }
                    }
                }
                @if holders.len() > MAX_NAMED { small { "and " (holders.len() - MAX_NAMED) " more" } }
            }
        }
    }

    fn free(&self, domain: &DomainView) -> String {
        let [free, whole] = [&domain.free, &domain.allocatable]
            .map(|it| it.get(self.resource).copied().unwrap_or_default());
        format!("{free} of {whole} {} free", short(self.resource))
    }
}

fn amount(list: &ResourceList, resource: &str) -> f64 {
    list.get(resource).map_or(0.0, |it| it.to_f64())
}
