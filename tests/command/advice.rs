//! What accounting alone proves, and what it does not.

use serde_json::{Value, json};

use crate::{feed, jobs, rightsize, rules, sacct};

const HEADER: &str = "JobID|JobName|State|Start|Elapsed|Timelimit|AllocTRES|NTasks|TotalCPU|MaxRSS|ExitCode|SubmitLine|WorkDir\n";

/// One run of a day's limit and 64G on one core, with its batch step.
struct Ran<'a> {
    id: &'a str,
    name: &'a str,
    state: &'a str,
    day: u32,
    elapsed: &'a str,
    peak: &'a str,
    exit: &'a str,
    submit_line: &'a str,
    folder: &'a str,
}

const RAN: Ran<'static> = Ran {
    id: "1",
    name: "a",
    state: "COMPLETED",
    day: 1,
    elapsed: "00:20:00",
    peak: "2G",
    exit: "0:0",
    submit_line: "",
    folder: "/h",
};

impl Ran<'_> {
    fn rows(&self) -> String {
        let Self { id, name, state, day, elapsed, peak, exit, submit_line, folder } = self;
        let start = format!("2026-03-{day:02}T00:00:00");
        format!(
            "{id}|{name}|{state}|{start}|{elapsed}|1-00:00:00|cpu=1,mem=64G,node=1||{elapsed}||{exit}|{submit_line}|{folder}\n\
             {id}.batch|batch|{state}|{start}|{elapsed}||cpu=1,mem=64G,node=1|1|{elapsed}|{peak}|{exit}||\n"
        )
    }
}

fn table(runs: &[Ran<'_>]) -> String {
    HEADER.to_owned() + &runs.iter().map(Ran::rows).collect::<String>()
}

fn history(rows: &str, format: &str) -> crate::Printed {
    feed(rightsize(&["history", "--sacct", "-", "--format", format]), rows)
}

fn groups(rows: &str) -> Vec<Value> {
    history(rows, "json").json()["groups"].as_array().unwrap().clone()
}

fn reasons(advice: &Value) -> String {
    advice["held_back"].to_string()
}

#[test]
fn a_plain_run_is_cut_and_says_what_that_rests_on() {
    let job = &jobs(table(&[RAN]))[0];
    assert_eq!(
        (&job["next_request"], &job["based_on_runs"], &job["held_back"]),
        (&json!(["--mem=4G", "--time=00:30:00"]), &json!(1), &json!([]))
    );
    assert!(
        sacct(table(&[RAN]), &[])
            .words()
            .contains("This rests on 1 run, and holds for the same input. The script was not read")
    );
}

#[test]
fn a_failed_step_is_a_floor() {
    let rows = table(&[Ran { elapsed: "00:00:01", ..RAN }]).replacen("00:00:01|1-00", "00:20:00|1-00", 1)
        + "1.0|python|FAILED|2026-03-01T00:00:01|00:19:59||cpu=1,mem=64G,node=1|1|00:19:00|400M|1:0||\n";
    let job = &jobs(&rows)[0];
    assert!(job["next_request"] == json!([]) && reasons(job).contains("a step failed"), "{job}");
}

#[test]
fn an_array_with_running_or_waiting_tasks_is_not_cut() {
    let done = table(&[Ran { id: "5_1", ..RAN }]);
    for other in ["5_2|a|RUNNING|2026-03-01T00:00:00|09:00:00", "5_[2-9]|a|PENDING|Unknown|00:00:00"] {
        let rows = format!("{done}{other}|1-00:00:00|cpu=1,mem=64G,node=1||00:00:00||0:0||/h\n");
        for group in [&sacct(&rows, &["--json"]).json()["groups"][0], &groups(&rows)[0]] {
            assert!(
                group["next_request"] == json!([]) && reasons(group).contains("not run to their end"),
                "{group}"
            );
        }
    }
}

#[test]
fn a_task_that_left_no_row_is_still_missed() {
    let request = |submit_line| {
        let tasks = ["5_1", "5_3"].map(|id| Ran { id, submit_line, ..RAN });
        groups(&table(&tasks))[0]["next_request"].as_array().unwrap().len()
    };
    assert_eq!(["sbatch --array=1-5:2%2 a.sh", "sbatch --array=1-3:2 a.sh"].map(request), [0, 2]);
}

#[test]
fn a_small_input_does_not_settle_a_large_ones_kill_in_any_export() {
    let killed =
        Ran { name: "nf-SORT_(large)", state: "OUT_OF_MEMORY", elapsed: "05:00:00", peak: "64G", ..RAN };
    let rows = table(&[killed, Ran { id: "2", name: "nf-SORT_(small)", day: 2, ..RAN }]);
    assert_eq!(groups(&rows)[0]["next_request"], json!(["--mem=128G"]));
    assert!(
        history(&rows, "nextflow")
            .words()
            .contains("memory = { 1.MB * (131072 * task.attempt) } time = { 1.min * (1440 *")
    );
}

#[test]
fn a_short_last_leg_keeps_the_earlier_legs_memory_and_the_limit() {
    let requeued =
        table(&[Ran { state: "PREEMPTED", elapsed: "03:00:00", peak: "20G", ..RAN }, Ran { day: 2, ..RAN }]);
    assert_eq!(jobs(&requeued)[1]["next_request"], json!(["--mem=40G"]));
    let timed_out = |id, day| Ran { id, day, state: "TIMEOUT", elapsed: "1-00:00:00", peak: "20G", ..RAN };
    let chain = table(&[timed_out("1", 1), timed_out("2", 2), Ran { id: "3", day: 3, ..RAN }]);
    assert_eq!(groups(&chain)[0]["next_request"], json!(["--mem=40G"]));
}

#[test]
fn tasks_that_ended_between_polls_show_nothing_of_their_memory() {
    let ids: Vec<String> = (1..=12).map(|index| format!("6_{index}")).collect();
    let tasks: Vec<Ran<'_>> =
        ids.iter().map(|id| Ran { id, elapsed: "00:00:20", peak: "900K", ..RAN }).collect();
    let group = &groups(&table(&tasks))[0];
    assert!(
        group["next_request"] == json!(["--time=00:10:00"]) && reasons(group).contains("polled"),
        "{group}"
    );
}

#[test]
fn memory_on_many_nodes_holds_however_the_tasks_are_spread() {
    let request = |options: &str| {
        let rows = format!(
            "JobID|State|Elapsed|Timelimit|AllocTRES|ReqCPUS|NTasks|TotalCPU|MaxRSS|SubmitLine\n\
             1|COMPLETED|01:00:00|01:30:00|cpu=32,mem=128G,node=4|32||1-07:00:00||sbatch {options} a.sh\n\
             1.0|COMPLETED|01:00:00||cpu=32,mem=128G,node=4|32|32|1-07:00:00|400M|\n"
        );
        jobs(rows)[0]["next_request"].clone()
    };
    assert_eq!(request(""), json!(["--mem-per-cpu=800M"]));
    assert_eq!(request("-n 32 --mem=32G"), json!(["--mem=7G", "--ntasks-per-node=8"]));
    assert_eq!(request("--mem=32G"), json!([]));
}

#[test]
fn steps_that_do_not_add_up_to_their_job_show_that_rows_are_missing() {
    let rows = "JobID|State|Elapsed|Timelimit|AllocTRES|NTasks|TotalCPU|MaxRSS\n\
        1|COMPLETED|02:00:00|1-00:00:00|cpu=32,mem=64G,node=1||2-10:00:00|\n1.batch|COMPLETED|02:00:00|||1|00:00:01|4M\n";
    let job = &jobs(rows)[0];
    assert!(job["next_request"] == json!([]) && reasons(job).contains("lacks the rows"), "{job}");
}

#[test]
fn exit_code_137_at_the_memory_limit_is_a_kill_for_memory() {
    let job = &jobs(table(&[Ran { state: "FAILED", exit: "137:0", peak: "64900M", ..RAN }]))[0];
    assert_eq!((rules(job), &job["next_request"]), (vec!["out-of-memory"], &json!(["--mem=128G"])));
}

#[test]
fn a_job_that_shrank_is_not_cut() {
    let rows = table(&[Ran { state: "RESIZING", ..RAN }, Ran { day: 2, ..RAN }]);
    assert!(jobs(rows).iter().all(|job| job["next_request"] == json!([])));
}

#[test]
fn memory_and_time_are_judged_without_a_cpu_figure_or_a_count_of_tasks() {
    let rows = "JobID|State|Elapsed|Timelimit|AllocCPUS|ReqMem|MaxRSS\n1|COMPLETED|00:20:00|1-00:00:00|1|64G|\n1.0|COMPLETED|00:20:00||1||2G\n";
    assert_eq!(jobs(rows)[0]["next_request"], json!(["--mem=4G", "--time=00:30:00"]));
}

#[test]
fn workers_that_always_end_cancelled_are_cut_and_keep_their_time() {
    let scripts = ["sbatch /tmp/tmpk2j3h4g5.sh", "sbatch /tmp/tmp_0a9s8d7.sh", "sbatch /tmp/tmpzzx1c2v3.sh"];
    let worker = |(id, submit_line)| Ran { id, name: "dask-worker", state: "CANCELLED", submit_line, ..RAN };
    let workers: Vec<Ran<'_>> = ["1", "2", "3"].into_iter().zip(scripts).map(worker).collect();
    let all = groups(&table(&workers));
    assert_eq!(
        (all.len(), &all[0]["name"], &all[0]["next_request"]),
        (1, &json!("dask-worker"), &json!(["--mem=4G"]))
    );
}

#[test]
fn two_workflows_rules_of_one_name_are_two_groups_and_one_profile_covers_both() {
    let submit_line = "sbatch --comment rule_align --wrap=snakemake";
    let rule = |id, folder, peak| Ran { id, peak, submit_line, folder, ..RAN };
    let rows = table(&[rule("1", "/h/rna", "10G"), rule("2", "/h/dna", "1G")]);
    let mut found: Vec<_> = groups(&rows)
        .iter()
        .map(|group| format!("{} {}", group["folder"], group["next_request"][0]))
        .collect();
    found.sort();
    assert_eq!(found, [r#""/h/dna" "--mem=2G""#, r#""/h/rna" "--mem=20G""#]);
    assert_eq!(history(&rows, "snakemake").ok().matches("mem_mb: 20480").count(), 1);
}

#[test]
fn well_sized_is_not_said_of_what_accounting_cannot_show() {
    let report = sacct(table(&[Ran { elapsed: "20:00:00", peak: "50G", ..RAN }]), &[]).words();
    assert!(
        report.contains("Shown to fit: time. Not shown: cores and memory.") && !report.contains("well sized"),
        "{report}"
    );
}

#[test]
fn fix_allows_for_a_tie_that_has_grown_since_the_run() {
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "#!/bin/bash\n#SBATCH --time=1-00:00:00 --time-min=5:00:00\nwork\n").unwrap();
    let rows = table(&[Ran { submit_line: "sbatch --time-min=5 a.sh", ..RAN }]);
    let diff = feed(rightsize(&["fix", script.path().to_str().unwrap(), "1", "--sacct", "-"]), rows).ok();
    assert!(diff.contains("+#SBATCH --time=00:30:00 --time-min=00:30:00"), "{diff}");
}

#[test]
fn fix_changes_a_tie_with_its_option_or_names_the_line() {
    let directory = tempfile::tempdir().unwrap();
    let header = "#SBATCH --mem=64G\n#SBATCH --time=1-00:00:00\n";
    for (script, changed, said) in [
        (
            format!("{header}#SBATCH --time-min=2:00:00\nwork"),
            "--mem=4G --time=00:30:00 --time-min=00:30:00",
            "",
        ),
        (format!("{header}#SBATCH --signal=B:USR1@900\nwork"), "--mem=4G --time=00:50:00", ""),
        (format!("{header}java -Xmx60g -jar a.jar"), "--time=00:30:00", "line 4 of the script (-Xmx60g)"),
        (
            "#PBS -l walltime=24:00:00\n#PBS -l mem=64gb\nwork".into(),
            "",
            "line 3 of the script (#PBS mem=64gb) overrides",
        ),
        (format!("set -e\n{header}work"), "", "line 3 of the script (--mem=64G) comes after a command"),
        (
            format!("sbatch <<END\n#!/bin/bash\n{header}work\nEND"),
            "",
            "line 4 of the script (--mem=64G) belongs to a script that",
        ),
    ] {
        let path = directory.path().join("a.sh");
        std::fs::write(&path, format!("#!/bin/bash\n{script}\n")).unwrap();
        let printed = feed(rightsize(&["fix", path.to_str().unwrap(), "1", "--sacct", "-"]), table(&[RAN]));
        let added: Vec<&str> =
            printed.stdout.lines().filter_map(|line| line.strip_prefix("+#SBATCH ")).collect();
        assert_eq!((printed.status, added.join(" ").as_str()), (0, changed), "{script}");
        assert!(printed.stderr.contains(said), "{}", printed.stderr);
    }
}
