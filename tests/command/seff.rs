//! What `seff` prints, as people paste it.

use serde_json::{Value, json};

use crate::{GIB, jobs, rules, sacct};

const SEFF: &str = "\
Job ID: 7001
Cluster: north
User/Group: kim/physics
State: COMPLETED (exit code 0)
Nodes: 1
Cores per node: 8
CPU Utilized: 01:00:00
CPU Efficiency: 12.50% of 08:00:00 core-walltime
Job Wall-clock time: 01:00:00
Memory Utilized: 2.00 GB
Memory Efficiency: 6.25% of 32.00 GB
";

/// Returns the job that `SEFF` gives with some of its text replaced.
fn with(changes: &[(&str, &str)]) -> Value {
    jobs(changes.iter().fold(SEFF.to_owned(), |text, (old, new)| text.replace(old, new))).remove(0)
}

#[test]
fn seff_gives_the_figures_and_the_advice_that_sacct_does() {
    let by_sacct = "JobID|Cluster|User|State|Elapsed|AllocCPUS|ReqMem|TotalCPU|MaxRSS\n\
                    7001|north|kim|COMPLETED|01:00:00|8|32G|01:00:00|\n7001.batch|||COMPLETED|01:00:00|8||01:00:00|2G\n";
    let mut expected = jobs(by_sacct).remove(0);
    expected["steps"] = json!([]);
    assert_eq!(with(&[]), expected);
    assert_eq!(rules(&expected).len(), 2);
    assert!(
        sacct(SEFF, &[])
            .stderr
            .contains("seff shows no time limit, GPUs or steps; this gives them: sacct -P")
    );
}

#[test]
fn seff_is_found_among_other_text_in_any_dress() {
    let prefixed =
        |prefix: &str| SEFF.lines().map(|line| [prefix, line, "\r\n"].concat()).collect::<String>();
    for text in [
        format!(
            "Job ID: 6000\nNodes: n[1-2]\nloss: 0.5\n$ seff 7001\n{SEFF}{{'loss': 1}}\nNodes: 9\nState: tired\n"
        ),
        prefixed("> "),
        SEFF.replace(' ', "\u{a0}"),
        SEFF.replace("Memory", "\x1b[32mMemory").replace("GB", "GB\x1b[0m"),
        prefixed("#   "),
        SEFF.replace("Job Wall", "Wall").replace("Memory Utilized: 2.00 GB", "**Memory Utilized: 2.00 GB**"),
        SEFF.replace("2.00 GB\nMemory", "2.00 GB (estimated maximum)\nMemory")
            .replace("32.00 GB", "32.00 GB (4.00 GB/core)"),
        SEFF.replace("COMPLETED (exit code 0)", "RUNNING") + SEFF,
    ] {
        assert_eq!(jobs(&text), jobs(SEFF), "{text}");
    }
}

#[test]
fn the_tasks_of_an_array_get_one_request_that_covers_them_all() {
    let task = |index: u32| {
        let ids = format!("{}\nArray Job ID: 7000_{index}", 7000 + index);
        SEFF.replace("7001", &ids)
            .replace("Utilized: 2.00", if index == 150 { "Utilized: 9.00" } else { "Utilized: 2.00" })
    };
    let report = sacct((1..=200).map(task).collect::<String>(), &["--json"]).json();
    let group = &report["groups"][0];
    assert_eq!((&group["name"], &group["runs"]), (&json!("7000"), &json!(200)));
    let request = group["next_request"][0].as_str().unwrap();
    let mib: u32 = request.strip_prefix("--mem=").unwrap().strip_suffix('M').unwrap().parse().unwrap();
    assert!((10 << 10..32 << 10).contains(&mib), "{request}");
}

#[test]
fn the_zeros_that_seff_prints_for_the_unknown_are_unknown() {
    let running = with(&[
        ("COMPLETED (exit code 0)", "RUNNING"),
        ("Utilized: 01:00:00", "Utilized: 00:00:00"),
        ("Utilized: 2.00 GB", "Utilized: 0.00 MB (estimated maximum)"),
    ]);
    assert_eq!(
        [&running["cpu"]["time_s"], &running["memory"]["peak_bytes"], &running["findings"]],
        [&Value::Null, &Value::Null, &json!([])]
    );
    let unlimited = with(&[("6.25% of 32.00 GB", "0.00% of 0.00 MB (0.00 MB/node)")]);
    assert_eq!(
        (&unlimited["memory"]["allocated_bytes"], &unlimited["next_request"]),
        (&Value::Null, &json!([]))
    );
    assert_eq!(with(&[("Utilized: 2.00 GB", "Utilized: 16.00 EB")])["memory"]["peak_bytes"], Value::Null);
    let waiting = "Job ID: 7\nUser/Group: kim/physics\nState: PENDING\nCores: 1\nEfficiency not available.\n";
    assert!(sacct(waiting, &[]).words().contains("PENDING, and never ran"));
}

#[test]
fn what_seff_rounds_is_put_right() {
    assert_eq!(with(&[("32.00 GB", "3.91 GB")])["memory"]["allocated_bytes"], 4000_u64 << 20);
    assert_eq!(with(&[("32.00 GB", "1.00 TB")])["memory"]["allocated_bytes"], 1024 * GIB);
    let uneven = with(&[("Nodes: 1", "Nodes: 3"), ("node: 8", "node: 2")]);
    assert_eq!(uneven["cpu"]["allocated"], 8);
}

#[test]
fn memory_over_several_nodes_does_not_size_one_of_them() {
    let printed = sacct(SEFF.replace("Nodes: 1", "Nodes: 2").replace("node: 8", "node: 4"), &["--json"]);
    assert!(printed.stderr.contains("does not show the fullest of the 2 nodes"), "{}", printed.stderr);
    assert_eq!(printed.json()["jobs"][0]["next_request"], json!([]));
}

#[test]
fn many_runs_that_were_over_before_a_poll_get_no_cut() {
    let task = |index| SEFF.replace("7001", &format!("7000_{index}")).replace("01:00:00", "00:00:20");
    let report = sacct((1..=12).map(task).collect::<String>(), &["--json"]).json();
    assert_eq!(report["groups"][0]["next_request"], json!([]));
}

#[test]
fn a_paste_that_is_broken_is_refused_by_line() {
    let without_id = SEFF.split_once('\n').unwrap().1;
    sacct(without_id, &[]).refuses("line 6: these figures of seff's have no \"Job ID:\" line");
    sacct(format!("{SEFF}{without_id}"), &[]).refuses("line 17: these figures");
    sacct(SEFF.replace("Utilized: 2.00 GB", "Utilized: 2.0"), &[])
        .refuses("line 1: in seff's output, \"2.0\" is not a size");
}

#[test]
fn a_table_below_it_is_read_in_its_place() {
    let printed = sacct(format!("{SEFF}JobID|State\n8|FAILED\n"), &["--json"]);
    assert!(printed.stderr.contains("seff's output is skipped"), "{}", printed.stderr);
    assert_eq!(printed.json()["jobs"][0]["id"], "8");
}
