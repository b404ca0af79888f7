//! What `sluice simulate` makes of other schedulers' logs.

use serde_json::{Value, json};

use super::simulate::QUEUE;
use super::{Home, assert_fails, printed};

const BACKFILL: &str = "apiVersion: sluice.dev/v1alpha1\nkind: QueuePolicy\nmetadata: {name: q}\nspec: {backfill: {protectAfter: 10s}}\n";

/// The second job needs the whole queue, the third would delay it, and the fourth ends in time. The fifth never ran.
const SWF: &str = "\
; MaxProcs: 4
1 500 0 100 2 -1 -1 2 120 -1 1 7 1 -1 -1 -1 -1 -1
2 501 0 60 4 -1 -1 -1 60 -1 1 7 1 -1 -1 -1 -1 -1
3 520 0 900 1 -1 -1 1 600 -1 1 8 1 -1 -1 -1 -1 -1
4 530 0 5 1 -1 -1 1 60 -1 1 8 1 -1 -1 -1 -1 -1
5 540 0 -1 1 -1 -1 1 60 -1 5 8 1 -1 -1 -1 -1 -1
";

/// The same jobs.
const SACCT: &str = "\
JobID|User|Partition|Submit|Elapsed|Timelimit|AllocTRES
1|ann|main|2027-01-31T23:59:50|00:01:40|00:02:00|cpu=2,mem=8G,node=1
1.batch||main|2027-01-31T23:59:50|00:01:40||cpu=2,mem=8G,node=1
2|ann|main|2027-01-31T23:59:51|00:01:00|00:01:00|cpu=4,gres/gpu=2,node=2
3|bob|main|2027-02-01T00:00:10|00:15:00|0-00:10:00|cpu=1,node=1
4|bob|main|2027-02-01T00:00:20|00:05|01:00|cpu=1,node=1
5|bob|main|2027-02-01T00:00:30|00:00:00|UNLIMITED|
";

fn play(trace: &str, flags: &str) -> Value {
    let home = Home::with(&[("q.yaml", QUEUE), ("p.yaml", BACKFILL), ("trace", trace)]);
    serde_json::from_str(&printed(
        &mut home.sluice(&format!("simulate trace q.yaml -o json {flags}")),
    ))
    .unwrap()
}

fn times(report: &Value) -> Value {
    let rows = report["workloads"].as_array().unwrap().iter();
    rows.map(|it| json!([it["submitted"], it["admitted"], it["finished"]])).collect()
}

#[test]
fn both_formats_are_played_however_they_were_saved() {
    let expected = json!([[0, 0, 100], [1, 100, 160], [20, 160, 760], [30, 30, 35]]);
    for trace in [SWF, SACCT] {
        let saved = format!("\u{feff}# exported\r\n\r\n{}\r\n", trace.replace('\n', "\r\n\r\n"));
        for text in [trace, &saved, &trace.replace([' ', '|'], "\t")] {
            assert_eq!(times(&play(text, "p.yaml")), expected, "{text}");
        }
    }
}

#[test]
fn titles_quotes_repeated_ids_and_years_of_jobs_are_no_obstacle() {
    let quoted = SACCT.lines().map(|line| format!("\"{}\"\n", line.replace('|', "\"|\"")));
    let titled =
        format!("$ sacct --format=User,JobID,Submit\nJanuary\n{}", String::from_iter(quoted));
    assert_eq!(times(&play(&titled, "p.yaml")), times(&play(SACCT, "p.yaml")));
    let again = format!("{SWF}1 100000500 0 7 1 -1 -1 1 60 -1 1 8 1 -1 -1 -1 -1 -1\n");
    assert_eq!(times(&play(&again, "p.yaml"))[4], json!([100_000_000, 100_000_000, 100_000_007]));
}

#[test]
fn the_report_has_slowdown_and_waits_by_size_and_the_error_of_estimates() {
    let queue = &play(SWF, "p.yaml --estimates")["queues"][0];
    let slowdown = (1.0 + 159.0 / 60.0 + 740.0 / 600.0 + 1.0) / 4.0;
    assert!((queue["slowdown"].as_f64().unwrap() - slowdown).abs() < 1e-9, "{queue}");
    let waits = ["medianWait", "p90Wait", "maxWait", "medianEstimateError"].map(|it| &queue[it]);
    assert_eq!(json!(waits), json!([0, 140, 140, 20]));
    let sizes = queue["sizes"].as_array().unwrap().iter();
    let sizes = Value::from_iter(sizes.map(|it| json!([it["size"], it["started"], it["maxWait"]])));
    assert_eq!(sizes, json!([["medium", 3, 140], ["wide", 1, 99]]));
}

#[test]
fn the_wide_job_is_passed_without_backfill_and_nothing_passes_it_without_limits() {
    assert_eq!(times(&play(SWF, "--trace-queue default/q"))[1], json!([1, 620, 680]));
    assert_eq!(times(&play(SWF, "p.yaml --trace-without-limits"))[3], json!([30, 160, 165]));
}

#[test]
fn a_fault_in_a_trace_is_named_with_its_line() {
    for (trace, flags, fragments) in [
        (SWF.replace("3 520", "3 soon"), "q.yaml", ["trace:4", "soon"]),
        (SWF.replace(" -1\n3", "\n3"), "q.yaml", ["trace:3", "18"]),
        (SACCT.replace("00:15:00", "15 min"), "q.yaml", ["trace:5", "Elapsed"]),
        (SACCT.replace("|Submit", "|Eligible"), "q.yaml", ["trace:2", "no Submit"]),
        (SWF.into(), "q.yaml --trace-queue other", ["no LocalQueue", "other"]),
        (SWF.into(), "p.yaml", ["trace:2", "queues"]),
    ] {
        let home = Home::with(&[("q.yaml", QUEUE), ("p.yaml", BACKFILL), ("trace", &trace)]);
        assert_fails(&mut home.sluice(&format!("simulate trace {flags}")), &fragments);
    }
}
