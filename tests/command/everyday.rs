//! Finding one's way among many jobs: the ranked history, its filters, two jobs side by side, and jobs by name.

use std::fs;

use crate::terminal::on_terminal;
use crate::{Printed, feed, rightsize};

/// A run's script and arguments, its name, its folder, its minutes, and its cores and GiB, each held and used.
type Spec<'a> = (&'a str, &'a str, &'a str, u32, [u32; 2], [u32; 2]);

fn accounting(runs: &[Spec<'_>]) -> String {
    let rows = |(id, &(call, name, folder, minutes, cores, gib)): (u32, &Spec<'_>)| {
        let time = |minutes: u32| format!("{:02}:{:02}:00", minutes / 60, minutes % 60);
        let (elapsed, limit, cpu_time) = (time(minutes), time(minutes * 3 / 2), time(minutes * cores[1]));
        let start = format!("2026-12-01T{:02}:{:02}:00", id / 60, id % 60);
        format!(
            "{id}|{name}|sbatch {call}|{folder}|{start}|COMPLETED|{elapsed}|{limit}|cpu={},mem={}G,node=1|{cpu_time}|\n\
             {id}.batch|batch|||{start}|COMPLETED|{elapsed}|||{cpu_time}|{}G\n",
            cores[0], gib[0], gib[1]
        )
    };
    "JobID|JobName|SubmitLine|WorkDir|Start|State|Elapsed|Timelimit|AllocTRES|TotalCPU|MaxRSS\n".to_owned()
        + &(1..).zip(runs).map(rows).collect::<String>()
}

fn afternoon() -> String {
    let fitting: Vec<String> = (0..18).map(|index| format!("fit{index}.sh")).collect();
    let mut runs = vec![
        ("small.sh", "small", "/h/a", 60, [1, 1], [16, 1]),
        ("sweep.sh --lr 3", "first", "/h/a", 120, [32, 2], [8, 6]),
        (
            "sweep.sh --lr 5 --and a-very-long-list-of-further-arguments",
            "second",
            "/h/a",
            120,
            [32, 2],
            [8, 6],
        ),
        ("sweep.sh", "other", "/h/ab", 60, [8, 1], [8, 6]),
    ];
    runs.extend(fitting.iter().map(|script| (script.as_str(), "fit", "/h/c", 60, [2, 2], [8, 6])));
    accounting(&runs)
}

fn history(arguments: &[&str]) -> Printed {
    feed(rightsize(&[&["history", "--sacct", "-"], arguments].concat()), afternoon())
}

#[test]
fn history_is_one_ranked_screen_on_a_terminal_and_marked_blocks_in_a_pipe() {
    let shown = on_terminal("", "history", &afternoon());
    let rows: Vec<String> =
        shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        rows[1..5],
        [
            "Workload Runs CPU Mem Could free Chief finding",
            "/h/a/sweep.sh 2 6% 75% 117 core-h excess-cpus",
            "/h/ab/sweep.sh 1 13% 75% 6.6 core-h excess-cpus",
            "small.sh 1 100% 6% 14.6 GiB-h excess-memory",
        ],
        "{shown}"
    );
    assert!(shown.contains("--all also lists 18 with no advice.") && rows.len() <= 24, "{shown}");
    assert_eq!(on_terminal("", "history --all", &afternoon()).matches("\nfit").count(), 18);
    assert_eq!(history(&[]).ok().matches("==== rightsize: script /h/").count(), 21);
}

#[test]
fn gpus_that_were_not_measured_are_not_ranked_as_well_used() {
    let rows = accounting(&[("a.sh", "a", "/h", 60, [2, 2], [8, 6])]).replace("node=1", "node=1,gres/gpu=4");
    let words = on_terminal("", "history", &rows).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        words.contains("a.sh 1 ? 100% 75% not known") && words.contains("A ? was not measured."),
        "{words}"
    );
}

#[test]
fn a_filter_keeps_whole_workloads() {
    let kept = |arguments: &[&str]| {
        let json = history(&[arguments, &["--json"]].concat()).json();
        json["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["id"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(kept(&["--script", "sweep.sh"]), "2 3 4");
    assert_eq!(kept(&["--script", "a/s*.sh"]), "1 2 3");
    assert_eq!(kept(&["--name", "second"]), "2 3");
    assert_eq!(kept(&["--folder", "/h/a"]), "1 2 3");
    assert_eq!(kept(&["--folder", "/h/ab/", "--script", "sweep.sh"]), "4");
    assert_eq!(kept(&["3"]), "2 3");
    assert_eq!(kept(&["--name", "nothing"]), "");
    history(&["--script", "swep.sh"]).refuses("no workload matches; did you mean sweep.sh?");
}

#[test]
fn an_opened_workload_has_a_row_for_each_run_with_its_arguments() {
    let shown = on_terminal("", "history a/sweep.sh", &afternoon());
    assert!(shown.lines().all(|line| line.len() <= 80), "{shown}");
    let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "2 12-01 00:02 COMPLETED 2:00:00 2.0/32 6 GiB --lr 3 3 12-01 00:03",
        "6 GiB --lr 5 --and a-very-long-list-of-further-arguments",
        "[excess-cpus]",
    ] {
        assert!(words.contains(part), "{part} is not in\n{shown}");
    }
    assert!(!shown.contains("/h/ab"));
}

#[test]
fn a_historys_page_begins_with_an_index_of_its_workloads() {
    let page = history(&["--html", "-"]).ok();
    let (index, rest) = page.split_once("</nav>").unwrap();
    assert!(
        index.contains("<a href=\"#part-1\">/h/a/sweep.sh</a>")
            && index.matches("href=\"#part-").count() == 21
    );
    assert!(
        rest.contains("id=\"part-1\"><article><h1>Script /h/a/sweep.sh") && rest.contains("id=\"part-21\"")
    );
}

#[test]
fn two_jobs_side_by_side_say_whether_more_cores_helped() {
    let rows = accounting(&[
        ("a.sh x", "a", "/h", 120, [4, 4], [8, 6]),
        ("a.sh x", "a", "/h", 64, [8, 8], [8, 6]),
        ("a.sh x", "a", "/h", 80, [16, 6], [8, 6]),
        ("a.sh x", "a", "/h", 119, [16, 4], [8, 6]),
        ("a.sh y", "a", "/h", 30, [16, 16], [8, 6]),
        ("a.sh x", "a", "/h", 120, [16, 15], [8, 6]),
        ("a.sh x", "a", "/h", 30, [8, 4], [8, 6]),
    ]);
    let compare =
        |jobs: &[&str], rows: &str| feed(rightsize(&[&["compare", "--sacct", "-"], jobs].concat()), rows);
    for (jobs, said) in [
        (
            ["1", "2"],
            "With 2 times the cores, job 2 was 1.88 times as fast as job 1, and held 1.07 times the core-hours.",
        ),
        (["2", "1"], "job 2 was 1.88 times as fast as job 1"),
        (["1", "2"], "the extra cores paid off."),
        (["1", "3"], "Elapsed 2:00:00 1:20:00 0.67"),
        (["1", "3"], "the extra cores helped, but at a high price."),
        (["1", "4"], "the extra cores were hardly used."),
        (["1", "6"], "the extra cores did not help."),
        (["1", "7"], "They differ in the work that they did, which may be the cause."),
        (["1", "5"], "core-hours. They differ in their arguments, which may be the cause. ===="),
        (["3", "4"], "Job 4 took 1.49 times as long as job 3. ===="),
    ] {
        let words = compare(&jobs, &rows).words();
        assert!(words.contains(said), "{said} is not in {words}");
    }
    let failed = compare(&["-j", "1,2"], &rows.replace("COMPLETED|01:04", "FAILED|01:04")).words();
    assert!(failed.contains("the times cannot be compared") && !failed.contains("as fast"), "{failed}");
    assert_eq!(compare(&["1"], &rows).status, 2);
    compare(&["1", "9"], &rows).refuses("there is no job 9");
}

#[test]
fn a_job_is_found_as_people_name_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("step1.sh"), "#!/bin/sh\n").unwrap();
    let here = folder.path().to_str().unwrap();
    let rows = accounting(&[
        ("other.sh", "train", "/h", 60, [1, 1], [8, 6]),
        ("step1.sh", "fit", here, 60, [1, 1], [8, 6]),
        ("step1.sh", "step1.sh", "/elsewhere", 60, [1, 1], [8, 6]),
        ("other.sh", "plot", "/h", 60, [1, 1], [8, 6]),
    ]);
    let call = |arguments: &[&str]| {
        let mut command = rightsize(&[arguments, &["--sacct", "-"]].concat());
        command.current_dir(&folder);
        feed(command, &rows)
    };
    for (arguments, job) in [
        (&["-j", "3"][..], 3),
        (&["--jobs=3"], 3),
        (&["step1.sh"], 2),
        (&["other.sh"], 4),
        (&["train"], 1),
        (&["-j", "fit"], 2),
    ] {
        assert!(call(arguments).ok().starts_with(&format!("==== rightsize: job {job} ")), "{arguments:?}");
    }
    fs::write(folder.path().join("saved.txt"), &rows).unwrap();
    assert!(call(&["saved.txt"]).stderr.contains("--sacct saved.txt"));
    assert!(call(&["history", "-j", "3"]).ok().contains("runs of script /elsewhere/step1.sh"));
    for since in ["today", "yesterday", "now-2hours", "2weeks", "2026-12-01T08:00"] {
        call(&["history", "--since", since]).ok();
    }
    for (word, meant) in
        [("histroy", "history"), ("chekup", "checkup"), ("trian", "train"), ("othr.sh", "other.sh")]
    {
        let printed = call(&[word]);
        assert!(
            printed.status == 2 && printed.stderr.contains(&format!("did you mean {meant}?")),
            "{}",
            printed.stderr
        );
    }
}
