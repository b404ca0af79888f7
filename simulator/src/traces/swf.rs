//! The Standard Workload Format: one job a line, in 18 numbers, of which -1 is not known.

use super::{Fault, Row, Trace};

const FIELDS: usize = 18;

pub(super) fn is_first_line(line: &str) -> bool {
    line.starts_with(';') || numbers(line).is_ok()
}

pub(super) fn parse(text: &str) -> Result<Trace, Fault> {
    let mut trace = Trace::default();
    for (line, content) in (1..).zip(text.lines()) {
        let content = content.split([';', '#']).next().unwrap_or_default();
        if content.trim().is_empty() {
            continue;
        }
        let fields = numbers(content).map_err(|why| (line, why))?;
        // Counted from 1, as the format does.
        let positive = |field: usize| Some(fields[field - 1].round() as u64).filter(|it| *it > 0);
        let (Some(length), Some(processors)) = (positive(4), positive(8).or(positive(5))) else {
            trace.skipped += 1;
            continue;
        };
        trace.rows.push(Row {
            line,
            id: fields[0].to_string(),
            submitted: fields[1].round() as i64,
            length,
            limit: positive(9),
            user: (fields[11] >= 0.0).then(|| format!("user-{}", fields[11])),
            queues: Vec::new(),
            pods: processors,
            requests: vec![("cpu", processors)],
        });
    }
    Ok(trace)
}

fn numbers(line: &str) -> Result<[f64; FIELDS], String> {
    let number = |(field, text): (usize, &str)| {
        text.parse::<f64>()
            .ok()
            .filter(|it| it.is_finite())
            .ok_or_else(|| format!("field {field}, {text:.40?}, is not a number"))
    };
    let all: Vec<_> = (1..).zip(line.split_whitespace()).map(number).collect::<Result<_, _>>()?;
    let count = all.len();
    all.try_into().map_err(|_| {
        format!(
            "a job of the Standard Workload Format has {FIELDS} fields, and this line has {count}"
        )
    })
}
