//! What the commands in centres' guides print: `sacct -l`, plain `sacct -j`, and columns too narrow for their values.

use serde_json::{Value, json};

use crate::{GIB, Printed, feed, jobs, rightsize, rules, sacct};

/// Prints rows as `sacct --format=FORMAT` does, where each column has its `%width`. The cells are parted by `|`.
fn fixed(format: &str, rows: &[&str]) -> String {
    let columns: Vec<(&str, usize)> = (format.split(','))
        .map(|column| {
            column.split_once('%').map_or((column, 10), |(name, width)| (name, width.parse().unwrap()))
        })
        .collect();
    let line = |cells: Vec<String>| cells.concat() + "\n";
    let header = line(columns.iter().map(|&(name, width)| format!("{name:>width$.width$} ")).collect());
    let rule = line(columns.iter().map(|&(_, width)| "-".repeat(width) + " ").collect());
    let cell = |(text, &(name, width)): (&str, &(&str, usize))| {
        if text.len() > width && name != "Elapsed" {
            format!("{}+ ", &text[..width - 1])
        } else {
            format!("{text:>width$} ")
        }
    };
    let rows = rows.iter().map(|row| line(row.split('|').zip(&columns).map(cell).collect()));
    [header, rule].into_iter().chain(rows).collect()
}

fn pick(jobs: &[Value], paths: &[&str]) -> Value {
    let figures =
        |job: &Value| paths.iter().map(|path| job.pointer(path).unwrap().clone()).collect::<Value>();
    jobs.iter().map(figures).collect()
}

fn command(arguments: &[&str], rows: &str) -> Printed {
    feed(rightsize(&[arguments, &["--sacct", "-"]].concat()), rows)
}

#[test]
fn columns_that_we_have_no_use_for_are_passed_over_and_strange_ones_are_named() {
    let rows = ["7||||||", "7.batch|2000000K|0|2000000K|0|0|0"];
    let printed = sacct(fixed("JobID,MaxRSS,MaxRSSTask,AveRSS,MaxPages,MaxPagesTask,AvePages", &rows), &[]);
    assert_eq!(printed.stderr.lines().count(), 1, "{}", printed.stderr);
    assert!(
        printed
            .stderr
            .contains("add State,Elapsed,Timelimit,AllocCPUS,ReqMem,TotalCPU, as this does: sacct -P")
    );
    assert!(printed.words().contains("Memory - 1.9 GiB"));

    let printed = sacct(fixed("JobID,MaxRSS,Colour,Taste,Smell,Weight,Height", &rows), &[]);
    assert!(
        printed.stderr.contains("columns \"Colour\", \"Taste\", \"Smell\" and 2 more are not understood")
    );
    assert!(printed.words().contains("Memory - 1.9 GiB"));
    let printed = sacct("JobID|State|Memory|AveRSS|\n7|COMPLETED|4G||\n", &[]);
    assert!(printed.stderr.contains("the column \"Memory\" is not understood"), "{}", printed.stderr);
}

#[test]
fn the_command_that_a_warning_gives_leaves_nothing_to_warn_of() {
    let warning = sacct("JobID|State\n7|COMPLETED\n", &[]).stderr;
    let header = warning.trim_end().rsplit(' ').next().unwrap().replace(',', "|");
    let rows = "7|a|COMPLETED|2026-01-01T00:00:00|01:00:00|02:00:00|cpu=1,mem=16G||59:00|\n\
                7.batch|batch|COMPLETED|2026-01-01T00:00:00|01:00:00||cpu=1,mem=16G|1|59:00|2G\n";
    let printed = sacct(format!("{header}\n{rows}"), &[]);
    assert_eq!(printed.stderr, "");
    assert!(printed.words().contains("#SBATCH --mem="));
}

/// Twelve runs that would get a cut if they were known to have lasted.
fn untimed_runs() -> String {
    let run = |id| {
        format!("{id}|a|COMPLETED|8|1-00:00:00|32G|01:00:00|\n{id}.batch|batch|COMPLETED|8|||01:00:00|1G\n")
    };
    "JobID|JobName|State|AllocCPUS|Timelimit|ReqMem|TotalCPU|MaxRSS\n".to_owned()
        + &(1..=12).map(run).collect::<String>()
}

#[test]
fn a_run_without_a_length_has_none_in_its_report() {
    let rows = untimed_runs();
    let text = sacct(&rows, &["1"]).words();
    for part in ["Time 1-00:00:00 not measured", "1:00:00 of CPU time", "how long the run took is not known"]
    {
        assert!(text.contains(part), "{part}: {text}");
    }
    let page = sacct(&rows, &["1", "--html", "-"]).ok();
    let many =
        "JobID|State\n".to_owned() + &(1..=40).map(|id| id.to_string() + "|COMPLETED\n").collect::<String>();
    for printed in [text, page, sacct(many, &[]).ok()] {
        assert!(!printed.contains(" 0:00:00") && !printed.contains(">0:00:00"), "{printed}");
    }
    assert_eq!(
        pick(
            &jobs(&rows)[..1],
            &["/elapsed_s", "/cpu/time_s", "/cpu/efficiency", "/findings", "/next_request"]
        ),
        json!([[null, 3600.0, null, [], []]])
    );
}

#[test]
fn runs_without_a_length_have_none_in_a_group_and_count_no_hours() {
    let rows = untimed_runs();
    let groups = command(&["history", "--json"], &rows).json()["groups"].clone();
    assert_eq!(
        pick(groups.as_array().unwrap(), &["/runs", "/elapsed_s", "/cores", "/next_request"]),
        json!([[12, null, null, []]])
    );
    let table = command(&["history", "--format", "csv"], &rows).ok();
    let [header, row] = [0, 1].map(|line| table.lines().nth(line).unwrap().split(','));
    assert!(header.zip(row).any(|cell| cell == ("elapsed_s_max", "")), "{table}");
    assert!(command(&["history"], &rows).words().contains("Time 1-00:00:00 not measured"));
    command(&["replay"], &rows).refuses("no run has a start and a length");
    command(&["cluster"], &rows).refuses("no run has a length");

    let some = command(
        &["cluster", "--json"],
        "JobID|State|Elapsed|AllocCPUS\n1|COMPLETED|02:00:00|4\n2|COMPLETED||4\n",
    );
    assert!(some.stderr.contains("1 run without a length left out"), "{}", some.stderr);
    assert_eq!(some.json()["total"]["jobs"], 1);
}

#[test]
fn a_timeout_without_a_length_or_a_limit_is_given_no_limit() {
    let found = jobs("JobID|State|Timelimit\n1|TIMEOUT|\n2|TIMEOUT|01:00:00\n");
    assert_eq!(pick(&found, &["/next_request"]), json!([[[]], [["--time=02:00:00"]]]));
}

#[test]
fn a_time_that_is_too_wide_for_its_column_pushes_the_rest_along() {
    let rows = fixed("JobID,Elapsed,AllocCPUS,MaxRSS", &["7|12-00:00:00|8|", "7.batch|12-00:00:00|8|2G"]);
    assert_eq!(
        pick(&jobs(rows), &["/elapsed_s", "/cpu/allocated", "/memory/peak_bytes"]),
        json!([[12 * 86_400, 8, 2 * GIB]])
    );
}

#[test]
fn a_table_that_was_copied_from_a_web_page_reads_the_same() {
    let rows = fixed("JobID,State,MaxRSS", &["7|FAILED|", "7.batch|FAILED|2G"]);
    assert_eq!(jobs(rows.replace(' ', "\u{a0}")), jobs(rows));
}

#[test]
fn a_count_in_json_may_be_written_as_text() {
    let document = r#"{"jobs": [{"job_id": "7", "tres": {"allocated": [{"type": "cpu", "count": "4"}]}}]}"#;
    assert_eq!(jobs(document)[0]["cpu"]["allocated"], 4);
}

const NARROW: &str = "JobID%12,JobName,State,MaxRSS";

#[test]
fn a_steps_cut_id_is_completed_from_the_row_above() {
    let tasks = [(1, 1), (10, 2), (100, 3)].map(|(task, gib)| {
        let id = format!("55500011_{task}");
        format!("{id}|align|COMPLETED|\n{id}.batch|batch|COMPLETED|{gib}G\n{id}.extern|extern|COMPLETED|0")
    });
    let rows = fixed(NARROW, &tasks.iter().flat_map(|task| task.lines()).collect::<Vec<_>>());
    assert!(rows.contains("55500011_1.+") && rows.contains("55500011_10+"));
    assert!(!sacct(&rows, &[]).stderr.contains("cut"));
    assert_eq!(
        pick(&jobs(rows), &["/id", "/memory/peak_bytes", "/steps/0/id", "/steps/1/id"]),
        json!([
            ["55500011_1", GIB, "batch", "extern"],
            ["55500011_10", 2 * GIB, "batch", "extern"],
            ["55500011_100", 3 * GIB, "batch", "extern"]
        ])
    );
}

#[test]
fn steps_with_no_name_are_numbered_with_a_warning() {
    let rows = ["55500011_10||", "55500011_10.batch|1|1G", "55500011_10.0|2|3G", "55500011_10.1|1|2G"];
    let printed = sacct(fixed("JobID%12,NTasks,MaxRSS", &rows), &["--json"]);
    assert!(printed.stderr.contains("numbered in their order"), "{}", printed.stderr);
    assert_eq!(
        pick(
            printed.json()["jobs"].as_array().unwrap(),
            &["/memory/peak_bytes", "/steps/0/id", "/steps/2/id"]
        ),
        json!([[6 * GIB, "batch", "1"]])
    );
}

#[test]
fn a_cut_id_that_could_be_another_jobs_is_refused() {
    let (task, its_step) = ("55500011_10|align|COMPLETED|", "55500011_10.batch|batch|COMPLETED|1G");
    let others_step = "55500011_100.batch|batch|COMPLETED|9G";
    for (rows, line) in [
        (&[task, its_step, "55500011_1000|align|COMPLETED|"][..], 5),
        (&[task, its_step, others_step], 5),
        (&[others_step], 3),
        (&["55500011_2|align|COMPLETED|", others_step], 4),
    ] {
        sacct(fixed(NARROW, rows), &[])
            .refuses(&format!("line {line}: sacct cut the JobID \"55500011_10+\" short"));
    }
}

#[test]
fn a_raw_id_tells_apart_the_jobs_whose_ids_are_cut() {
    let rows = [
        "55500011_1|55500012|align|",
        "55500011_1.batch|55500012.batch|batch|1G",
        "55500011_1000|55501011|align|",
        "55500011_1000.batch|55501011.batch|batch|2G",
    ];
    let printed = sacct(fixed("JobID%12,JobIDRaw%12,JobName,MaxRSS", &rows), &["--json"]);
    assert!(printed.stderr.contains("go by JobIDRaw"), "{}", printed.stderr);
    assert_eq!(
        pick(printed.json()["jobs"].as_array().unwrap(), &["/id", "/memory/peak_bytes"]),
        json!([["55500011_1", GIB], ["55501011", 2 * GIB]])
    );
}

#[test]
fn a_figure_that_is_cut_in_one_step_is_not_taken_from_the_others() {
    let rows = [
        "7|01:00:00|||100-00:00:00",
        "7.batch|01:00:00|1|20M|00:01:00",
        "7.0|01:00:00|1|90000000K|100-00:00:00",
    ];
    let found = jobs(fixed("JobID,Elapsed,NTasks,MaxRSS%8,TotalCPU", &rows));
    assert_eq!(pick(&found, &["/memory/peak_bytes", "/cpu/time_s"]), json!([[null, null]]));
}

#[test]
fn a_cut_heading_is_read_where_only_one_column_fits_and_else_is_named() {
    let rows = ["7|FAILED|00:40:00|8|", "7.batch|FAILED|00:40:00|8|2G"];
    let text = fixed("JobID,State%6,Elapsed%8,AllocCPUS%5,MaxRSS%5", &rows).replace(" Elapsed", "    Elap");
    let printed = sacct(text, &["--json"]);
    assert!(!printed.stderr.contains("left out"), "{}", printed.stderr);
    assert_eq!(
        pick(
            printed.json()["jobs"].as_array().unwrap(),
            &["/elapsed_s", "/cpu/allocated", "/memory/peak_bytes"]
        ),
        json!([[2400, 8, 2 * GIB]])
    );

    // Without a batch step, which is always on one node, these could as well be nodes.
    let printed = sacct(fixed("JobID,State,AllocCPUS%5", &["7|FAILED|8"]), &["--json"]);
    assert!(printed.stderr.contains("\"Alloc\" is left out, since it could be AllocCPUS or AllocNodes"));
    assert_eq!(printed.json()["jobs"][0]["cpu"]["allocated"], Value::Null);
}

#[test]
fn without_a_state_the_figures_are_shown_and_no_task_has_failed() {
    let task =
        |task| format!("5_{task}|00:48:00||32G|8|02:41:12\n5_{task}.batch|00:48:00|3500000K||8|02:41:12\n");
    let rows = "JobID|Elapsed|MaxRSS|ReqMem|AllocCPUS|TotalCPU\n".to_owned()
        + &(1..=3).map(task).collect::<String>();
    let printed = sacct(&rows, &[]);
    assert!(printed.stderr.contains("add State,Timelimit, as this does: sacct -P"), "{}", printed.stderr);
    let text = printed.words();
    assert!(
        text.contains("Memory 32 GiB 3.3 GiB") && text.contains("how the run ended is not known"),
        "{text}"
    );
    let group = &sacct(&rows, &["--json"]).json()["groups"][0];
    assert_eq!((&group["failed"], &group["next_request"]), (&json!([]), &json!([])));
}

#[test]
fn avecpu_gives_the_cpu_time_where_the_tasks_are_counted() {
    let rows = "JobID|AllocCPUS|NTasks|AveCPU|Elapsed|State\n7|16|||01:00:00|COMPLETED\n\
                7.batch|16|1|00:00:00|01:00:00|COMPLETED\n7.extern|16|1|213503982334-14:25:51|01:00:00|COMPLETED\n\
                7.0|16|4|00:30:00|01:00:00|COMPLETED\n";
    let job = &jobs(rows)[0];
    assert_eq!((&job["cpu"]["efficiency"], rules(job)), (&json!(0.125), vec!["excess-cpus"]));
    let uncounted = sacct(rows.replace("NTasks", "MaxPages"), &["--json"]);
    assert!(uncounted.stderr.contains("TotalCPU"));
    assert_eq!(uncounted.json()["jobs"][0]["cpu"]["time_s"], Value::Null);
}

#[test]
fn memory_that_was_never_polled_is_not_taken_from_what_starts_a_step() {
    let peak =
        |steps: &str| jobs(format!("JobID|NTasks|MaxRSS\n7||\n{steps}"))[0]["memory"]["peak_bytes"].clone();
    assert_eq!(peak("7.batch|1|0\n7.extern|1|92K\n"), Value::Null);
    assert_eq!(peak("7.batch|1|0\n7.extern|1|92K\n7.0|2|96K\n"), Value::Null);
    assert_eq!(peak("7.batch|1|0\n7.extern|1|92K\n7.0|1|1G\n"), GIB);
    assert_eq!(peak("7.extern|1|1G\n"), GIB);
}

#[test]
fn thousands_of_cores_fit_their_cell() {
    let rows = "JobID|State|Elapsed|NNodes|AllocCPUS|TotalCPU\n7|COMPLETED|01:00:00|16|2048|80-00:00:00\n";
    assert!(sacct(rows, &[]).words().contains("1920.0 cores (Slurm's) 94%"));
}

#[test]
fn a_group_is_too_short_only_if_all_its_runs_are() {
    let rows = |first| {
        format!("JobID|JobName|State|Elapsed\n1|probe|CANCELLED|{first}\n2|probe|CANCELLED|00:00:10\n")
    };
    assert!(command(&["history"], &rows("00:40:00")).words().contains("only a run that completes"));
    assert!(command(&["history"], &rows("00:00:20")).words().contains("Too short a run"));
}

#[test]
fn the_json_of_several_calls_is_all_read() {
    let call = |id| format!("{{\"jobs\": [{{\"steps\": null, \"job_id\": {id}}}]}}\n$ sacct --json\n");
    assert_eq!(pick(&jobs(call(7) + &call(8)), &["/id"]), json!([["7"], ["8"]]));
}

const COLUMNS: &str = "jobid,JobName%14,user,state,start,elapsed,alloccpus,totalcpu,reqmem,maxrss";
const ROWS: [&str; 4] = [
    "7|align|kim|COMPLETED|2026-01-01T00:00:00|01:00:00|8|01:00:00|32G|",
    "7.batch|batch||COMPLETED|2026-01-01T00:00:00|01:00:00|8|01:00:00||2G",
    "8|align|kim|COMPLETED|2026-01-02T00:00:00|01:00:00|8|01:00:00|32G|",
    "8.batch|batch||COMPLETED|2026-01-02T00:00:00|01:00:00|8|01:00:00||3G",
];

fn with_header() -> String {
    format!("{}\n{}\n", COLUMNS.replace("%14", "").replace(',', "|"), ROWS.join("\n"))
}

#[test]
fn named_columns_stand_in_for_the_header_of_any_layout() {
    let widths = "JobID%12,JobName%14,User%9,State,Start%19,Elapsed,AllocCPUS,TotalCPU,ReqMem,MaxRSS";
    let padded = fixed(widths, &ROWS).lines().skip(2).collect::<Vec<_>>().join("\n");
    let trimmed = padded.lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let plain = ROWS.join("\n");
    let expected = sacct(with_header(), &["--json"]).json();
    for rows in [
        format!("$ sacct -n -P\n{plain}"),
        ROWS.join("|\n") + "|\n",
        plain.replace('|', "^|^"),
        plain.replace('|', ";"),
        with_header(),
        padded,
        trimmed,
    ] {
        assert_eq!(sacct(&rows, &["--json", "--sacct-columns", COLUMNS]).json(), expected, "{rows}");
    }
}

#[test]
fn every_command_that_reads_a_saved_file_takes_its_columns() {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "#!/bin/sh\n#SBATCH --mem=32G\ntrue\n").unwrap();
    let fix = ["fix", script.path().to_str().unwrap(), "7", "8"];
    for call in [&["history"][..], &["compare", "7", "8"], &["replay"], &["cluster"], &["digest"], &fix] {
        let named = command(&[call, &["--sacct-columns", COLUMNS]].concat(), &ROWS.join("\n"));
        assert_eq!(named.ok(), command(call, &with_header()).ok(), "{call:?}");
    }
}

#[test]
fn a_list_of_columns_that_does_not_fit_is_refused() {
    let rows = ROWS.join("\n");
    sacct(&rows, &[]).refuses("give its list of columns to --sacct-columns");
    for list in [COLUMNS.replace(",maxrss", ""), format!("{COLUMNS},ntasks")] {
        sacct(&rows, &["--sacct-columns", &list]).refuses("columns of --sacct-columns");
    }
    let without_id = sacct(&rows, &["--sacct-columns", "State,Elapsed"]);
    assert!(without_id.status == 2 && without_id.stderr.contains("JobID or JobIDRaw must be among"));
    assert_eq!(feed(rightsize(&["--sacct-columns", COLUMNS]), "").status, 2);
}

#[test]
fn a_value_that_the_file_or_the_screen_cut_off_is_left_out() {
    let read = |rows: &str| {
        let printed = sacct(rows, &["--json"]);
        let warnings = printed.stderr.clone();
        (warnings, printed.json()["jobs"][0].clone())
    };
    let start = "JobID|State|Elapsed|Timelimit|AllocCPUS|ReqMem|TotalCPU|MaxRSS\n\
                 5|COMPLETED|05:00:00|06:00:00|1|64G|04:59:00|\n5.batch|COMPLETED|05:00:00||1||04:59:00|";
    for cut in ["5", "58123", "5.8"] {
        let (warnings, job) = read(&format!("{start}{cut}"));
        assert!(warnings.contains("line 3: the file ends in the middle of MaxRSS"), "{warnings}");
        assert!(
            job["memory"]["peak_bytes"].is_null() && job["next_request"] == serde_json::json!([]),
            "{job}"
        );
    }
    // The other steps' memory is only a part of the job's.
    let (_, job) = read(&format!("{start}90000K\n5.0|COMPLETED|05:00:00||1||04:00:00|58123"));
    assert!(job["memory"]["peak_bytes"].is_null() && job["next_request"] == json!([]), "{job}");
    for whole in ["2097152K", "2147483648"] {
        let (warnings, job) = read(&format!("{start}{whole}"));
        assert_eq!((warnings.as_str(), job["memory"]["peak_bytes"].as_u64()), ("", Some(2 << 30)));
    }
    let (warnings, job) = read("JobID|State|Elapsed\n5|COMPLETED|1-09:00");
    assert!(warnings.contains("middle of Elapsed") && job["elapsed_s"].is_null(), "{warnings}");

    let (warnings, job) = read(
        "JobID           Elapsed  AllocCPUS   Total\n\
         ------------ ---------- ---------- -------\n\
         4410           05:00:00         16   09:00\n",
    );
    assert!(
        warnings.contains("cut off at its right edge") && job["cpu"]["time_s"].is_null(),
        "{warnings}{job}"
    );
}
