//! Compiles the CEL expressions of a JobKind, and the selectors of devices.

use std::sync::OnceLock;
use std::thread;

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators,
};
use cel::parser::Parser;

/// Bounds the stack that an evaluation needs.
const MAX_DEPTH: usize = 50;
/// The parser recurses deeply, and has large frames. Only the pages that it touches take memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// Called at each step of a loop. No expression can spell this name.
pub(crate) const STEP: &str = "@step";

/// What a JobKind may call: some of CEL's own functions, and those that its evaluation adds.
#[rustfmt::skip]
const FUNCTIONS: [&str; 23] = [
    "contains", "double", "endsWith", "hasValue", "int", "matches", "max", "min", "none", "of", "or",
    "orValue", "size", "startsWith", "string", "value",
    "holds", "javaBytes", "lowerAscii", "messageOf", "perJob", "sum", STEP,
];

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    JobKind,
    /// The API server has checked its functions.
    DeviceSelector,
}

/// Compiled at its first use, so that a kind with no objects costs no memory.
pub(crate) struct Expression {
    /// Where the JobKind has it.
    pub(crate) field: String,
    text: String,
    dialect: Dialect,
    /// The variables that it may use.
    names: Vec<String>,
    compiled: OnceLock<Result<IdedExpr, CompileError>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CompileError {
    #[error("must have at most {0} bytes, and be nested at most {MAX_DEPTH} deep")]
    TooLarge(usize),
    #[error("is not valid CEL: {0}")]
    Syntax(String),
    #[error("uses {0:?}, which is no variable here; text must be in quotes")]
    UnknownVariable(String),
    #[error("calls {0:?}, which is no known function")]
    UnknownFunction(String),
}

impl Dialect {
    fn max_bytes(self) -> usize {
        match self {
            Self::JobKind => 4 << 10,
            Self::DeviceSelector => 10 << 10,
        }
    }
}

impl Expression {
    pub(crate) fn new(field: String, text: &str, names: Vec<String>) -> Self {
        Self {
            field,
            text: text.to_owned(),
            dialect: Dialect::JobKind,
            names,
            compiled: OnceLock::new(),
        }
    }

    pub(crate) fn device_selector(text: &str) -> Self {
        Self {
            dialect: Dialect::DeviceSelector,
            ..Self::new(String::new(), text, vec!["device".to_owned()])
        }
    }

    pub(crate) fn compiled(&self) -> Result<&IdedExpr, &CompileError> {
        let on_large_stack = || {
            let builder = thread::Builder::new().stack_size(PARSER_STACK_BYTES);
            let outcome = thread::scope(|scope| {
                builder.spawn_scoped(scope, || self.compile()).ok()?.join().ok()
            });
            outcome.unwrap_or_else(|| Err(CompileError::Syntax("the parser failed".to_owned())))
        };
        self.compiled.get_or_init(on_large_stack).as_ref()
    }

    fn compile(&self) -> Result<IdedExpr, CompileError> {
        if self.text.len() > self.dialect.max_bytes() {
            return Err(CompileError::TooLarge(self.dialect.max_bytes()));
        }
        let mut tree =
            Parser::new().enable_optional_syntax(true).parse(&self.text).map_err(|all| {
                let first = all.errors.first();
                CompileError::Syntax(
                    first
                        .map(|it| format!("{}, at column {}", it.msg, it.pos.1))
                        .unwrap_or_default(),
                )
            })?;
        adapt(&mut tree, self.dialect, &mut self.names.clone(), 0).map(|()| tree)
    }
}

/// Checks the names in a tree, makes each step of a loop count, and turns the selection of a field into a
/// look-up by key. The crate's own selection copies the value, takes a field of a scalar for false, and fails
/// on a missing key even after `.?`.
fn adapt(
    node: &mut IdedExpr,
    dialect: Dialect,
    names: &mut Vec<String>,
    depth: usize,
) -> Result<(), CompileError> {
    if depth > MAX_DEPTH {
        return Err(CompileError::TooLarge(dialect.max_bytes()));
    }
    let call =
        |name: &str, args| Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args });
    let leaf = |expr| IdedExpr { id: 0, expr };
    let outer_names = names.len();
    if dialect == Dialect::DeviceSelector
        && let Some(expanded) = expand(&node.expr)
    {
        node.expr = expanded;
    }
    match &mut node.expr {
        Expr::Literal(_) => {}
        Expr::Ident(name) if name == "optional" || names.contains(name) => {}
        Expr::Ident(name) => return Err(CompileError::UnknownVariable(name.clone())),
        Expr::Select(select) => {
            adapt(&mut select.operand, dialect, names, depth + 1)?;
            let key = leaf(Expr::Literal(LiteralValue::String(select.field.as_str().into())));
            let operand = std::mem::take(&mut *select.operand);
            node.expr = match select.test {
                true => call(operators::IN, vec![key, operand]),
                false => call(operators::INDEX, vec![operand, key]),
            };
        }
        Expr::Call(CallExpr { func_name, target, args }) => {
            if func_name == operators::OPT_SELECT {
                operators::OPT_INDEX.clone_into(func_name);
            } else if dialect == Dialect::JobKind
                && func_name.starts_with(char::is_alphabetic)
                && !FUNCTIONS.contains(&func_name.as_str())
            {
                return Err(CompileError::UnknownFunction(func_name.clone()));
            }
            let mut operands = target.as_deref_mut().into_iter().chain(args);
            operands.try_for_each(|it| adapt(it, dialect, names, depth + 1))?;
        }
        Expr::List(list) => {
            list.elements.iter_mut().try_for_each(|it| adapt(it, dialect, names, depth + 1))?
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                let EntryExpr::MapEntry(entry) = &mut entry.expr else { continue };
                adapt(&mut entry.key, dialect, names, depth + 1)?;
                adapt(&mut entry.value, dialect, names, depth + 1)?;
            }
        }
        Expr::Comprehension(it) => {
            adapt(&mut it.iter_range, dialect, names, depth + 1)?;
            names.extend([it.iter_var.clone(), it.accu_var.clone()]);
            for part in [&mut it.accu_init, &mut it.loop_cond, &mut it.loop_step, &mut it.result] {
                adapt(part, dialect, names, depth + 1)?;
            }
            let step = leaf(call(STEP, Vec::new()));
            it.loop_cond =
                leaf(call(operators::LOGICAL_AND, vec![step, std::mem::take(&mut it.loop_cond)]));
        }
        Expr::Struct(_) | Expr::Unspecified => {
            return Err(CompileError::Syntax("there are no message types".to_owned()));
        }
    }
    names.truncate(outer_names);
    Ok(())
}

/// Spells out what Kubernetes adds to CEL's syntax: `cel.bind`, and the empty map of a domain that a device lacks.
fn expand(expr: &Expr) -> Option<Expr> {
    let Expr::Call(call @ CallExpr { func_name, target, args }) = expr else { return None };
    let leaf = |expr| IdedExpr { id: 0, expr };
    let is_named =
        |node: &IdedExpr, name: &str| matches!(&node.expr, Expr::Ident(it) if it == name);
    match (func_name.as_str(), &args[..]) {
        ("bind", [IdedExpr { expr: Expr::Ident(name), .. }, value, body])
            if is_named(target.as_ref()?, "cel") =>
        {
            Some(Expr::Comprehension(Box::new(ComprehensionExpr {
                iter_range: leaf(Expr::List(Default::default())),
                iter_var: STEP.to_owned(),
                iter_var2: None,
                accu_var: name.clone(),
                accu_init: value.clone(),
                loop_cond: leaf(Expr::Literal(LiteralValue::Boolean(false.into()))),
                loop_step: leaf(Expr::Ident(name.clone())),
                result: body.clone(),
            })))
        }
        (operators::INDEX, [IdedExpr { expr: Expr::Select(domains), .. }, _])
            if is_named(&domains.operand, "device") =>
        {
            let lookup = CallExpr { func_name: operators::OPT_INDEX.to_owned(), ..call.clone() };
            Some(Expr::Call(CallExpr {
                func_name: "orValue".to_owned(),
                target: Some(Box::new(leaf(Expr::Call(lookup)))),
                args: vec![leaf(Expr::Map(Default::default()))],
            }))
        }
        _ => None,
    }
}
