//! `rightsize replay`.

use crate::{feed, rightsize};

const HEADER: &str =
    "JobID|JobName|User|State|Submit|Start|End|ElapsedRaw|TimelimitRaw|AllocTRES|NTasks|MaxRSS\n";
const GIB: u64 = 1 << 30;

/// A run of `name` that asks for 16 GiB and ten hours, starts at once at that minute, and takes `minutes`.
fn rows(id: u32, name: &str, minute: u32, minutes: u32, mib: u32) -> String {
    let [start, end] = [minute, minute + minutes].map(|minute| 1_700_000_000 + minute * 60);
    let times = format!("COMPLETED|{start}|{start}|{end}|{}", minutes * 60);
    format!(
        "{id}|{name}|ann|{times}|600|cpu=2,mem=16G,node=1||\n{id}.batch|batch||{times}||cpu=2,mem=16G,node=1|1|{mib}M\n"
    )
}

fn replay(options: &[&str], rows: &[String]) -> crate::Printed {
    feed(rightsize(&[&["replay", "--sacct", "-"], options].concat()), format!("{HEADER}{}", rows.concat()))
}

/// Returns each run's id, memory and time limit.
fn sizes(options: &[&str], rows: &[String]) -> Vec<[u64; 3]> {
    let table = replay(&[&["--format", "csv"], options].concat(), rows).ok();
    assert!(table.starts_with("job,memory_bytes,time_limit_s,"));
    let cells = |line: &str| line.split(',').take(3).map(|cell| cell.parse().unwrap()).collect::<Vec<u64>>();
    table.lines().skip(1).map(|line| cells(line).try_into().unwrap()).collect()
}

fn one_after_another(runs: u32) -> Vec<String> {
    (1..=runs).map(|id| rows(id, "align", id * 100, 30, 1000)).collect()
}

#[test]
fn it_holds_back_while_the_history_is_thin_and_then_tightens() {
    let sizes = sizes(&[], &one_after_another(60));
    assert_eq!(sizes[..2], [[1, 16 * GIB, 36_000], [2, 16 * GIB, 36_000]]);
    assert!(sizes[2][1] < 4 * GIB && sizes[2][2] == 36_000, "{:?}", sizes[2]);
    assert_eq!(sizes[59], [60, 1150 << 20, 3000]);
    assert!(sizes.is_sorted_by(|earlier, later| earlier[1] >= later[1]));
}

#[test]
fn it_never_looks_ahead_whatever_the_order_of_the_rows() {
    let history = one_after_another(10);
    let with_a_long_run = |mib| {
        let mut all =
            [history.clone(), vec![rows(99, "align", 50, 2000, mib), rows(100, "align", 2100, 1, 1)]]
                .concat();
        all.reverse();
        sizes(&[], &all)
    };
    let (small, large) = (with_a_long_run(10), with_a_long_run(9000));
    assert_eq!(small[..11], large[..11]);
    assert!(small[11][1] < 2 * GIB && large[11][1] > 9 * GIB);
    // A run that has outlasted all that ended is a reason to leave the limit alone.
    assert!(small[..11].iter().all(|&[_, _, limit]| limit == 36_000));
}

#[test]
fn a_run_that_would_have_failed_is_charged_twice() {
    let all = [one_after_another(2), vec![rows(3, "align", 300, 60, 8192), rows(4, "other", 400, 60, 8192)]]
        .concat();
    let given = sizes(&[], &all)[2][1] as f64 / GIB as f64;
    let memory = &replay(&["--json"], &all).json()["memory"];
    assert_eq!([&memory["runs"], &memory["runs_cut"], &memory["runs_failed"]], [4, 1, 1]);
    let lost = memory["unused_with_advice"].as_f64().unwrap() - memory["unused"].as_f64().unwrap();
    assert!((lost - given).abs() < 1e-5);
    assert!(replay(&[], &all).words().contains("Would have failed 1 run (25.00%)"));
}

#[test]
fn headroom_is_a_floor_and_never_a_raise() {
    let last = |headroom| sizes(&["--headroom", headroom], &one_after_another(30))[29];
    assert_eq!([last("3"), last("200%")], [[30, 3200 << 20, 5400]; 2]);
    assert_eq!(last("40"), [30, 16 * GIB, 36_000]);
}

#[test]
fn a_file_without_times_is_refused_with_the_columns_that_it_lacks() {
    feed(rightsize(&["replay", "--sacct", "-"]), "JobID|State|Elapsed\n1|COMPLETED|01:00:00\n")
        .refuses("columns Start");
}

#[test]
fn a_long_file_loses_no_run_between_its_batches() {
    let all: Vec<String> = (1..=20_000).map(|id| rows(id, &format!("w{}", id % 5000), id, 1, 100)).collect();
    assert_eq!(replay(&["--json"], &all).json()["memory"]["runs"], 20_000);
}
