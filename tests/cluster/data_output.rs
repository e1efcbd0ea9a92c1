//! Output that is data stays exactly as the job wrote it.

use crate::harness::{Cluster, Summary};

const FASTA: &str = r"printf '>seq1\nACGT\n'";

#[test]
fn the_summary_goes_to_the_error_file_or_only_to_the_store() {
    let cluster = Cluster::shared();
    let cases = [
        ("seq.fa", FASTA, ">seq1\nACGT\n"),
        ("seq.out", FASTA, ">seq1\nACGT\n"),
        ("empty.vcf", "true", ""),
        ("result", r#"printf '{"a": 1}'"#, r#"{"a": 1}"#),
        ("table.txt", r"printf 'a,b\n1,2\n'", "a,b\n1,2\n"),
        ("stdout", "echo done", "done\n"),
    ];
    let jobs = cases.map(|(name, script, _)| {
        let with_errors = cluster.sbatch(&format!("-o {name} -e {name}.err"), script);
        (with_errors, cluster.sbatch(&format!("-D /home/alice -o alone/{name} --hold"), script))
    });
    let held: Vec<String> = jobs.iter().map(|(_, alone)| alone.id.to_string()).collect();
    cluster.alice(&format!("mkdir alone; scontrol release {}", held.join(",")));
    for ((with_errors, alone), (name, _, content)) in jobs.iter().zip(cases) {
        assert_eq!([with_errors.file(name), alone.file(&format!("alone/{name}"))], [content; 2]);
        Summary::at_end_of(&with_errors.file(&format!("{name}.err")));
        alone.records(1);
    }
}

#[test]
fn a_file_that_was_renamed_and_a_workflow_engines_files_are_data() {
    let cluster = Cluster::shared();
    let renamed = cluster.sbatch("-o draft", "echo some words; mv draft words.json");
    let task = cluster.sbatch("-J cromwell_1a2b_count -o out -e err", "echo some words");
    task.records(1);
    assert_eq!(
        [renamed.file("words.json"), task.file("out"), task.file("err")],
        ["some words\n", "some words\n", ""]
    );
}

#[test]
fn the_jobs_own_option_forces_it_and_the_sites_setting_does_not() {
    let cluster = Cluster::shared();
    let forced = cluster.sbatch("-o forced.fa -e err --rightsize=stdout", FASTA);
    assert_eq!(Summary::at_end_of(&forced.file("forced.fa")).before, ">seq1\nACGT\n");
    assert_eq!(cluster.sbatch("-o both.fa --rightsize=stderr", FASTA).file("both.fa"), ">seq1\nACGT\n");
    for setting in ["stdout", "stderr"] {
        cluster.settings(&format!("output = '{setting}'"));
        assert_eq!(cluster.sbatch("-o seq.fa", FASTA).file("seq.fa"), ">seq1\nACGT\n");
    }
}

#[test]
fn a_log_that_cannot_be_read_back_still_gets_it() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("", "printf unended; chmod 200 slurm-$SLURM_JOB_ID.out");
    job.wait();
    let output = cluster.root(&format!("cat /home/alice/slurm-{}.out", job.id));
    assert_eq!(Summary::at_end_of(&output).before, "unended\n");
}

#[test]
fn the_idle_warning_keeps_out_of_data_and_never_splits_a_line() {
    let cluster = Cluster::shared();
    cluster.settings("idle_warning = '2s'\ncheckpoint = '300ms'");
    let submit = |options: &str, script| cluster.sbatch(&format!("--gres=gpu:1 {options}"), script);
    let mid_line = submit("", "printf 'half a '; sleep 6; echo line; sleep 3");
    let table = submit("-o table -e table.err", r"printf 'a,b\n1,2\n'; sleep 6; echo 3,4");
    let still_empty = submit("-o late", r#"sleep 6; echo '{"a": 1}'"#);

    let before = mid_line.summary().before;
    assert!(before.starts_with("half a line\nrightsize: ") && before.lines().count() == 2, "{before}");
    assert_eq!([table.file("table"), still_empty.file("late")], ["a,b\n1,2\n3,4\n", "{\"a\": 1}\n"]);
    assert!(Summary::at_end_of(&table.file("table.err")).before.contains("has been idle"));
}
