//! A statement about an object or a request, written once. Rust evaluates it, and the API server gets
//! it as CEL, in a webhook's `matchConditions`.

use std::fmt;
use std::ops::{BitAnd, BitOr, Not};

use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::field::{Field, Object, is_identifier};
use super::object::{controller, group_of};

/// Combine rules with `&`, `|` and `!`. A rule is about the new object, unless [`Rule::before`] says otherwise.
///
/// CEL that fails refuses the request. So every step into an object is optional, and a hook that sees
/// creates may use [`Rule::before`] and [`Field::changed`] only on the update side of [`Rule::on_create`].
#[derive(Clone, Debug)]
pub struct Rule(Node);

#[derive(Clone, Debug)]
enum Node {
    All(Vec<Rule>),
    Any(Vec<Rule>),
    Not(Box<Rule>),
    Before(Box<Rule>),
    OnCreate(Box<[Rule; 2]>),
    Field(Field, Test),
    /// Of that group and kind, if they are given.
    HasController(Option<(String, String)>),
    UserIn(&'static [&'static str]),
    IsResize,
}

#[derive(Clone, Debug)]
enum Test {
    /// An absent field counts as empty.
    Is(String),
    /// An absent field counts as empty.
    IsIn(Vec<String>),
    /// The field has the first value. An absent one counts as the second.
    Equals(Value, Value),
    IsPresent,
    Contains(&'static str),
    SameAs(Field),
    Lists(&'static str),
    /// The list has an item with these fields.
    HasItem(Vec<(&'static str, &'static str)>),
    Changed,
    LostItem,
}

#[derive(Clone, Copy)]
struct Request<'a> {
    old: Option<Object<'a>>,
    user: &'a str,
}

impl Rule {
    pub(crate) const ALWAYS: Self = Self(Node::All(Vec::new()));
    pub(crate) const NEVER: Self = Self(Node::Any(Vec::new()));
    pub(crate) const IS_RESIZE: Self = Self(Node::IsResize);
    pub(crate) const HAS_CONTROLLER: Self = Self(Node::HasController(None));

    pub(crate) fn any(rules: impl IntoIterator<Item = Self>) -> Self {
        let parts = |rule: Self| if let Node::Any(rules) = rule.0 { rules } else { vec![rule] };
        Self(Node::Any(rules.into_iter().flat_map(parts).collect()))
    }

    pub(crate) fn any_changed(fields: impl IntoIterator<Item = Field>) -> Self {
        Self::any(fields.into_iter().map(Field::changed))
    }

    pub(crate) fn on_create(create: Self, update: Self) -> Self {
        Self(Node::OnCreate(Box::new([create, update])))
    }

    pub(crate) fn controlled_by(group: &str, kind: &str) -> Self {
        Self(Node::HasController(Some((group.to_owned(), kind.to_owned()))))
    }

    pub(crate) fn user_in(names: &'static [&'static str]) -> Self {
        Self(Node::UserIn(names))
    }

    /// The same rule, for the object as it was before an update.
    pub(crate) fn before(self) -> Self {
        Self(Node::Before(Box::new(self)))
    }

    /// Never holds unless a setting is on.
    pub(crate) fn only_if(self, is_on: bool) -> Self {
        if is_on { self } else { Self::NEVER }
    }

    /// For a rule about one object.
    pub(crate) fn holds_for<'a>(&self, object: impl Into<Object<'a>>) -> bool {
        self.holds(Request { old: None, user: "" }, object.into())
    }

    /// For a request that is not to the subresource `resize`. `old` is `None` on create.
    pub(crate) fn matches(
        &self,
        new: &DynamicObject,
        old: Option<&DynamicObject>,
        user: &str,
    ) -> bool {
        self.holds(Request { old: old.map(Into::into), user }, new.into())
    }

    fn holds(&self, request: Request<'_>, object: Object<'_>) -> bool {
        let holds = |rule: &Self| rule.holds(request, object);
        match &self.0 {
            Node::All(rules) => rules.iter().all(holds),
            Node::Any(rules) => rules.iter().any(holds),
            Node::Not(rule) => !holds(rule),
            Node::Before(rule) => request.old.is_some_and(|old| rule.holds(request, old)),
            Node::OnCreate(rules) => holds(&rules[usize::from(request.old.is_some())]),
            Node::Field(field, test) => test.holds(field, object, request.old),
            Node::HasController(wanted) => is_controlled(object.metadata, wanted.as_ref()),
            Node::UserIn(names) => names.contains(&request.user),
            Node::IsResize => false,
        }
    }

    fn cel(&self, object: &str) -> String {
        let joined = |rules: &[Self], operator, empty: &str| {
            let parts: Vec<_> = rules.iter().map(|it| it.cel(object)).collect();
            match &parts[..] {
                [] => empty.to_owned(),
                [only] => only.clone(),
                _ => format!("({})", parts.join(operator)),
            }
        };
        match &self.0 {
            Node::All(rules) => joined(rules, " && ", "true"),
            Node::Any(rules) => joined(rules, " || ", "false"),
            Node::Not(rule) => format!("(!{})", rule.cel(object)),
            Node::Before(rule) => rule.cel("oldObject"),
            Node::OnCreate(rules) => {
                let [create, update] = rules.each_ref().map(|it| it.cel(object));
                format!("(request.operation == 'CREATE' ? {create} : {update})")
            }
            Node::Field(field, test) => format!("({})", test.cel(field, object)),
            Node::HasController(wanted) => {
                let of_kind = wanted.as_ref().map_or_else(String::new, |(group, kind)| {
                    let of_group = match group.as_str() {
                        "" => "!o.apiVersion.contains('/')".to_owned(),
                        _ => format!("o.apiVersion.startsWith({})", json!(format!("{group}/"))),
                    };
                    format!(" && o.kind == {} && {of_group}", json!(kind))
                });
                let references = format!("{object}.?metadata.?ownerReferences.orValue([])");
                format!("{references}.exists(o, o.?controller.orValue(false){of_kind})")
            }
            Node::UserIn(names) => format!("(request.userInfo.username in {})", json!(names)),
            Node::IsResize => "(request.?subResource.orValue('') == 'resize')".to_owned(),
        }
    }
}

impl Test {
    fn holds(&self, field: &Field, object: Object<'_>, old: Option<Object<'_>>) -> bool {
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let (value, before) = (field.read(object), || old.map(|old| field.read(old)));
        let text = value.as_str().unwrap_or_default();
        match self {
            Self::Is(wanted) => text == wanted,
            Self::IsIn(all) => all.iter().any(|it| it == text),
            Self::Equals(wanted, _) => *value == *wanted,
            Self::IsPresent => !value.is_null(),
            Self::Contains(part) => text.contains(part),
            Self::SameAs(other) => text == other.read(object).as_str().unwrap_or_default(),
            Self::Lists(item) => items(&value).contains(&json!(item)),
            Self::HasItem(fields) => {
                items(&value).iter().any(|item| fields.iter().all(|(key, it)| item[key] == *it))
            }
            Self::Changed => before().is_some_and(|before| before != value),
            Self::LostItem => before().is_some_and(|before| {
                let kept = items(&value);
                items(&before).iter().any(|item| !kept.contains(item))
            }),
        }
    }

    /// Every JSON string is also a CEL string with the same value.
    fn cel(&self, field: &Field, object: &str) -> String {
        let (place, before) = (select(object, field), select("oldObject", field));
        match self {
            Self::Is(wanted) => format!("{place}.orValue('') == {}", json!(wanted)),
            Self::IsIn(all) => format!("{place}.orValue('') in {}", json!(all)),
            Self::Equals(wanted, other) => format!("{place}.orValue({other}) == {wanted}"),
            Self::IsPresent => format!("{place}.hasValue()"),
            Self::Contains(part) => format!("{place}.orValue('').contains({})", json!(part)),
            Self::SameAs(other) => {
                format!("{place}.orValue('') == {}.orValue('')", select(object, other))
            }
            Self::Lists(item) => format!("{} in {place}.orValue([])", json!(item)),
            Self::HasItem(fields) => {
                let tests = fields.iter().map(|(key, it)| format!("i.{key} == {}", json!(it)));
                format!("{place}.orValue([]).exists(i, {})", Vec::from_iter(tests).join(" && "))
            }
            Self::Changed => format!("{place} != {before}"),
            Self::LostItem => {
                format!("{before}.orValue([]).exists(i, !(i in {place}.orValue([])))")
            }
        }
    }
}

fn select(object: &str, field: &Field) -> String {
    field.steps().fold(object.to_owned(), |so_far, step| match is_identifier(step) {
        true => format!("{so_far}.?{step}"),
        false => format!("{so_far}[?{}]", json!(step)),
    })
}

fn is_controlled(metadata: &ObjectMeta, wanted: Option<&(String, String)>) -> bool {
    let Some(owner) = controller(metadata) else { return false };
    wanted.is_none_or(|(group, kind)| owner.kind == *kind && group_of(&owner.api_version) == group)
}

#[expect(clippy::wrong_self_convention, reason = "each method makes a rule that owns the field")]
impl Field {
    pub(crate) fn is(self, text: &str) -> Rule {
        Rule(Node::Field(self, Test::Is(text.to_owned())))
    }

    /// The field holds text that is not empty.
    pub(crate) fn is_set(self) -> Rule {
        !self.is("")
    }

    pub(crate) fn is_in<'a>(self, texts: impl IntoIterator<Item = &'a str>) -> Rule {
        let texts: Vec<_> = texts.into_iter().map(str::to_owned).collect();
        if texts.is_empty() { Rule::NEVER } else { Rule(Node::Field(self, Test::IsIn(texts))) }
    }

    /// `other` is any other value of the same type.
    pub(crate) fn equals(self, wanted: Value, other: Value) -> Rule {
        Rule(Node::Field(self, Test::Equals(wanted, other)))
    }

    pub(crate) fn is_present(self) -> Rule {
        Rule(Node::Field(self, Test::IsPresent))
    }

    pub(crate) fn contains(self, part: &'static str) -> Rule {
        Rule(Node::Field(self, Test::Contains(part)))
    }

    pub(crate) fn has_text_of(self, other: Self) -> Rule {
        Rule(Node::Field(self, Test::SameAs(other)))
    }

    pub(crate) fn lists(self, item: &'static str) -> Rule {
        Rule(Node::Field(self, Test::Lists(item)))
    }

    pub(crate) fn has_item(self, fields: &[(&'static str, &'static str)]) -> Rule {
        Rule(Node::Field(self, Test::HasItem(fields.to_vec())))
    }

    pub(crate) fn changed(self) -> Rule {
        Rule(Node::Field(self, Test::Changed))
    }

    /// An update takes an item out of the list.
    pub(crate) fn lost_item(self) -> Rule {
        Rule(Node::Field(self, Test::LostItem))
    }
}

/// The rule in CEL.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cel("object"))
    }
}

impl BitAnd for Rule {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        let parts = |rule: Self| if let Node::All(rules) = rule.0 { rules } else { vec![rule] };
        Self(Node::All([self, other].into_iter().flat_map(parts).collect()))
    }
}

impl BitOr for Rule {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::any([self, other])
    }
}

impl Not for Rule {
    type Output = Self;

    fn not(self) -> Self {
        match self.0 {
            Node::Not(rule) => *rule,
            Node::Any(rules) if rules.is_empty() => Self::ALWAYS,
            _ => Self(Node::Not(Box::new(self))),
        }
    }
}
