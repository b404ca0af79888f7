//! Compiles the CEL expressions of a JobKind.

use std::sync::OnceLock;
use std::thread;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};
use cel::parser::Parser;

const MAX_BYTES: usize = 4096;
/// Bounds the stack that an evaluation needs.
const MAX_DEPTH: usize = 50;
/// The parser recurses deeply, and has large frames. Only the pages that it touches take memory.
const PARSER_STACK_BYTES: usize = 64 << 20;

/// Called at each step of a loop. No expression can spell this name.
pub(super) const STEP: &str = "@step";

/// CEL's own functions that may be called, and those of [`super::evaluation`].
#[rustfmt::skip]
const FUNCTIONS: [&str; 23] = [
    "contains", "double", "endsWith", "hasValue", "int", "matches", "max", "min", "none", "of", "or",
    "orValue", "size", "startsWith", "string", "value",
    "holds", "javaBytes", "lowerAscii", "messageOf", "perJob", "sum", STEP,
];

/// Compiled at its first use, so that a kind with no objects costs no memory.
pub(super) struct Expression {
    /// Where the JobKind has it.
    pub(super) field: String,
    text: String,
    /// The variables that it may use.
    names: Vec<String>,
    compiled: OnceLock<Result<IdedExpr, CompileError>>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum CompileError {
    #[error("must have at most {MAX_BYTES} bytes, and be nested at most {MAX_DEPTH} deep")]
    TooLarge,
    #[error("is not valid CEL: {0}")]
    Syntax(String),
    #[error("uses {0:?}, which is no variable here; text must be in quotes")]
    UnknownVariable(String),
    #[error("calls {0:?}, which is no known function")]
    UnknownFunction(String),
}

impl Expression {
    pub(super) fn new(field: String, text: &str, names: Vec<String>) -> Self {
        Self { field, text: text.to_owned(), names, compiled: OnceLock::new() }
    }

    pub(super) fn compiled(&self) -> Result<&IdedExpr, &CompileError> {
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
        if self.text.len() > MAX_BYTES {
            return Err(CompileError::TooLarge);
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
        adapt(&mut tree, &mut self.names.clone(), 0).map(|()| tree)
    }
}

/// Checks the names in a tree, makes each step of a loop count, and turns the selection of a field into a
/// look-up by key. The crate's own selection copies the value, takes a field of a scalar for false, and fails
/// on a missing key even after `.?`.
fn adapt(node: &mut IdedExpr, names: &mut Vec<String>, depth: usize) -> Result<(), CompileError> {
    if depth > MAX_DEPTH {
        return Err(CompileError::TooLarge);
    }
    let call =
        |name: &str, args| Expr::Call(CallExpr { func_name: name.to_owned(), target: None, args });
    let leaf = |expr| IdedExpr { id: 0, expr };
    let outer_names = names.len();
    match &mut node.expr {
        Expr::Literal(_) => {}
        Expr::Ident(name) if name == "optional" || names.contains(name) => {}
        Expr::Ident(name) => return Err(CompileError::UnknownVariable(name.clone())),
        Expr::Select(select) => {
            adapt(&mut select.operand, names, depth + 1)?;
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
            } else if func_name.starts_with(char::is_alphabetic)
                && !FUNCTIONS.contains(&func_name.as_str())
            {
                return Err(CompileError::UnknownFunction(func_name.clone()));
            }
            let mut operands = target.as_deref_mut().into_iter().chain(args);
            operands.try_for_each(|it| adapt(it, names, depth + 1))?;
        }
        Expr::List(list) => {
            list.elements.iter_mut().try_for_each(|it| adapt(it, names, depth + 1))?
        }
        Expr::Map(map) => {
            for entry in &mut map.entries {
                let EntryExpr::MapEntry(entry) = &mut entry.expr else { continue };
                adapt(&mut entry.key, names, depth + 1)?;
                adapt(&mut entry.value, names, depth + 1)?;
            }
        }
        Expr::Comprehension(it) => {
            adapt(&mut it.iter_range, names, depth + 1)?;
            names.extend([it.iter_var.clone(), it.accu_var.clone()]);
            for part in [&mut it.accu_init, &mut it.loop_cond, &mut it.loop_step, &mut it.result] {
                adapt(part, names, depth + 1)?;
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
