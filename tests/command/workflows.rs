//! Requests in the words of Snakemake, Nextflow, submitit and dask, from accounting alone.

use serde_json::json;

use crate::{Printed, feed, rightsize, sacct};

/// One run of an hour on two busy cores, with a limit of eight.
#[derive(Clone, Copy)]
struct Ran<'a> {
    name: &'a str,
    comment: &'a str,
    state: &'a str,
    asked_gib: u32,
    peak_gib: u32,
    /// What follows `sbatch` on its command line.
    submitted: &'a str,
    folder: &'a str,
}

const RAN: Ran<'static> = Ran {
    name: "3f2a-uuid",
    comment: "",
    state: "COMPLETED",
    asked_gib: 32,
    peak_gib: 2,
    submitted: "--ntasks=1 --cpus-per-task=2 --wrap=snakemake",
    folder: "/h",
};

fn rule(comment: &str) -> Ran<'_> {
    Ran { comment, ..RAN }
}

fn process(name: &str) -> Ran<'_> {
    Ran { name, submitted: ".command.run", ..RAN }
}

fn table(runs: &[Ran<'_>]) -> String {
    let rows = |(id, run): (u32, &Ran<'_>)| {
        let Ran { name, comment, state, asked_gib, peak_gib, submitted, folder } = run;
        let ran = format!("{state}|2026-03-{id:02}T00:00:00|01:00:00");
        format!(
            "{id}|{name}|{comment}|{ran}|08:00:00|cpu=2,mem={asked_gib}G,node=1|01:50:00||sbatch {submitted}|{folder}\n\
             {id}.batch|batch||{ran}|||01:50:00|{peak_gib}G||\n"
        )
    };
    "JobID|JobName|Comment|State|Start|Elapsed|Timelimit|AllocTRES|TotalCPU|MaxRSS|SubmitLine|WorkDir\n"
        .to_owned()
        + &(1..).zip(runs).map(rows).collect::<String>()
}

fn history(format: &str, runs: &[Ran<'_>]) -> Printed {
    feed(rightsize(&["history", "--sacct", "-", "--format", format]), table(runs))
}

#[test]
fn a_retry_gets_what_it_had_before_times_its_attempt() {
    let runs = [
        rule("rule_align_wildcards_a"),
        Ran { name: "snakejob.align.7.sh", peak_gib: 3, ..RAN },
        Ran { peak_gib: 1, ..process("nf-RNA_FASTQC_(s1)") },
        process("nf-RNA_FASTQC_(s2)"),
    ];
    let profile = r#"# Give Snakemake --retries 1 or more, so that a job that needs more gets it.
set-threads:
  "align": 2
set-resources:
  "align":
    mem_mb: 6144 if attempt == 1 else attempt * 32768
    runtime: 90 if attempt == 1 else attempt * 480
"#;
    assert_eq!(history("snakemake", &runs).ok(), profile);
    let config = "// Set errorStrategy = 'retry', so that a task that needs more gets it.
process {
  withName: 'RNA[_:]FASTQC' {
    cpus = 2
    memory = { task.attempt == 1 ? 5120.MB :
        1.MB * (32768 * task.attempt) }
    time = { task.attempt == 1 ? 90.min :
        1.min * (480 * task.attempt) }
  }
}
";
    assert_eq!(history("nextflow", &runs).ok(), config);
    history("nextflow", &runs[..2]).refuses("none of these jobs is a finished Nextflow process");
}

#[test]
fn requests_that_varied_get_a_factor_and_no_constant() {
    let small = Ran { asked_gib: 8, peak_gib: 1, ..rule("rule_align_wildcards_a") };
    let large = Ran { asked_gib: 100, peak_gib: 20, ..rule("rule_align_wildcards_b") };
    for runs in [[small, large], [large, small]] {
        let profile = history("snakemake", &runs).ok();
        let note = "# align: Multiply the rule's own mem_mb by 0.4, since it differs from job to job. Give no less than 2048 MB.\n";
        assert!(
            profile.starts_with(note) && !profile.contains("mem_mb:") && profile.contains("runtime:"),
            "{profile}"
        );
        assert!(history("text", &runs).words().contains("Multiply the rule's own mem_mb by 0.4"));
    }
}

#[test]
fn one_input_of_unknown_size_gets_no_constant_unless_its_rule_has_no_other() {
    let report = sacct(table(&[process("nf-SORT_(a)")]), &[]).words();
    assert!(report.contains("Multiply the process's own memory by 0.13, since it may differ"), "{report}");
    assert!(!report.contains("withName"));
    assert!(sacct(table(&[process("nf-MULTIQC")]), &[]).ok().contains("task.attempt == 1 ? 4096.MB"));
    assert!(history("snakemake", &[rule("rule_a_wildcards_b")]).ok().contains("# a: Multiply"));
}

#[test]
fn a_retry_is_no_variation() {
    let killed = Ran { state: "OUT_OF_MEMORY", asked_gib: 8, peak_gib: 8, ..process("nf-SORT_(a)") };
    let retried = Ran { asked_gib: 16, peak_gib: 10, ..process("nf-SORT_(a)") };
    let config = history("nextflow", &[killed, retried, Ran { asked_gib: 8, ..process("nf-SORT_(b)") }]).ok();
    assert!(config.contains("memory = { 1.MB * (16384 * task.attempt) }"), "{config}");
}

#[test]
fn memory_for_each_core_keeps_its_spelling() {
    let submitted = "--mem-per-cpu 16384 --ntasks=1 --cpus-per-task=2 --wrap=snakemake";
    let profile = history("snakemake", &[Ran { submitted, ..rule("rule_index") }]).ok();
    assert!(profile.contains("    mem_mb_per_cpu: 2048 if attempt == 1 else attempt * 16384\n"), "{profile}");
}

#[test]
fn a_profile_has_the_gpus_or_says_why_not_and_what_was_held_back() {
    let profile = |format, run| {
        let rows = table(&[run]).replace("cpu=2,", "cpu=2,gres/gpu=2,");
        feed(rightsize(&["history", "--sacct", "-", "--format", format]), rows).ok()
    };
    assert!(
        profile("snakemake", Ran { submitted: "--gpus=2 --wrap=s", ..rule("rule_a") })
            .contains("    gpu: 2\n")
    );
    let gres = Ran { submitted: "--gres=gpu:a100:2 --wrap=s", ..rule("rule_a") };
    assert!(profile("snakemake", gres).contains("    gres: \"gpu:a100:2\"\n"));
    let config = profile("nextflow", Ran { state: "FAILED", ..process("nf-A") });
    assert!(
        config.contains("// A: The GPUs ") && config.contains("// A: Held back (memory and time): "),
        "{config}"
    );
}

#[test]
fn rules_of_one_name_are_set_only_as_suits_every_workflow() {
    let rna = Ran { folder: "/h/rna", peak_gib: 10, ..rule("rule_align") };
    let dna = Ran { folder: "/h/dna", asked_gib: 64, ..rule("rule_align") };
    let profile = history("snakemake", &[rna, dna]).ok();
    assert!(profile.contains("# align: The workflows in /h/rna and /h/dna share this name"), "{profile}");
    assert!(profile.contains("    mem_mb: 20480 if attempt == 1 else attempt * 65536\n"), "{profile}");

    let profile = history("snakemake", &[rna, Ran { comment: "rule_align_wildcards_a", ..dna }]).ok();
    assert!(
        profile.contains("No one setting of memory suits them") && profile.ends_with("\n{}\n"),
        "{profile}"
    );
}

#[test]
fn names_match_only_themselves_and_stay_text() {
    let config = |name| history("nextflow", &[process(name)]).ok();
    assert!(config("nf-ДА").contains(r"withName: '\\x{414}\\x{410}' {"));
    assert!(config("nf-!a.b'+$c").contains(r"withName: '\\x{21}a\\x{2e}b\\x{27}\\x{2b}\\x{24}c' {"));
    assert!(config(r"nf-a\u000aevil_(1)").starts_with("// a?u000aevil: "));

    let profile = |comment| history("snakemake", &[rule(comment)]).ok();
    assert!(profile("rule_да\" #").contains(r#"  "\u0434\u0430\u0022\u0020#": 2"#));
    let refused = profile("rule_a:mem_mb=evil()");
    assert!(refused.lines().all(|line| line.starts_with("# ") || line == "{}"), "{refused}");
}

#[test]
fn every_report_speaks_the_tools_words() {
    let dask = Ran { name: "dask-worker", submitted: "/tmp/tmpk2j3h4g5.sh", ..RAN };
    let submitit = Ran { name: "fit", submitted: "/h/logs/.submission_file_0f3a9c1d2b4e4f6a8b7c.sh", ..RAN };
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("page.html");
    for (run, words) in [
        (rule("rule_index"), "mem_mb: 4096 if attempt"),
        (process("nf-INDEX"), "? 4096.MB"),
        (submitit, "executor.update_parameters(mem_gb=4, timeout_min=90)"),
        // Either of its two cores may have had a process that held it all.
        (dask, "7168MiB"),
    ] {
        let as_page = |arguments: &[&str]| {
            let call = [arguments, &["--sacct", "-", "--html", page.to_str().unwrap()]].concat();
            feed(rightsize(&call), table(&[run])).ok();
            std::fs::read_to_string(&page).unwrap()
        };
        let mut reports = ["text", "sbatch", "json"].map(|format| history(format, &[run]).ok()).to_vec();
        reports.push(as_page(&["history"]));
        // One of dask's workers does not speak for the others.
        if run.name != "dask-worker" {
            reports.extend([sacct(table(&[run]), &[]).ok(), as_page(&[])]);
        }
        for report in reports {
            assert!(report.contains(words) && !report.contains("#SBATCH"), "{words} is not in\n{report}");
        }
    }
    let job = &sacct(table(&[submitit]), &["--json"]).json()["jobs"][0];
    assert_eq!(job["next_request"], json!(["--mem=4G", "--time=01:30:00"]));
    assert_eq!(job["tool_request"]["tool"], "submitit");
    assert_eq!(history("json", &[dask]).json()["groups"][0]["next_request"], json!(["--mem=7G"]));
}

#[test]
fn a_snakemake_job_is_titled_by_its_rule() {
    assert!(
        sacct(table(&[rule("rule_align_wildcards_a")]), &[])
            .ok()
            .starts_with("==== rightsize: job 1 (align) =")
    );
}

#[test]
fn what_only_looks_like_a_rule_or_process_gets_slurms_options() {
    let launcher = Ran { name: "nf-rnaseq", submitted: "launch.sh", ..RAN };
    assert!(history("text", &[launcher]).ok().contains("#SBATCH --mem=4G"));
    let submitted = "--output /h/.snakemake/slurm_logs/group_g_a_b/%j.log --wrap=snakemake";
    let group = history("text", &[Ran { submitted, ..rule("rule_g_a_b") }]).words();
    assert!(group.contains("change these options that the workflow gives Slurm: --mem=4G"), "{group}");
}
