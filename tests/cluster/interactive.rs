//! `srun` and `salloc` that own their allocation.

use crate::harness::{Cluster, Summary};

#[test]
fn srun_prints_the_summary_on_stderr_with_the_request_as_flags() {
    let cluster = Cluster::shared();
    let run = cluster
        .user("alice", "srun --gres=gpu:2 --mem=4G --gpu-sample=200ms sh -c 'gpu-load 80 4; echo result'");
    assert_eq!((run.status, run.stdout.as_str()), (0, "result\n"));
    Summary::at_end_of(&run.stderr)
        .says("COMPLETED")
        .says("--gres=gpu:1 --mem=100M --time=00:10:00")
        .lacks("#SBATCH")
        .lacks("Step");
}

#[test]
fn salloc_prints_one_summary_and_an_inner_srun_none() {
    let cluster = Cluster::shared();
    let run = cluster.user(
        "alice",
        "salloc -Q -N2 sh -c 'srun --gpu-sample sleep 3; srun -N1 -n1 -w n2 echo result; exit 7'",
    );
    assert_eq!((run.status, run.stdout.as_str()), (7, "result\n"));
    Summary::at_end_of(&run.stderr).says("on n1 and n2").lacks("not measured");
}

#[test]
fn a_short_run_is_silent_unless_it_asks() {
    let cluster = Cluster::shared();
    cluster.settings("min_runtime = '60s'");
    let summaries = |command: &str| Summary::count_in(&cluster.user("alice", command).stderr);
    assert_eq!(["srun true", "salloc srun true", "srun --rightsize=off true"].map(summaries), [0; 3]);
    assert_eq!(["srun --rightsize=stderr true", "salloc --gpu-sample srun true"].map(summaries), [1; 2]);
}

#[test]
fn an_srun_that_joins_a_job_prints_nothing() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("", "echo started; until [ -e go ]; do sleep 0.1; done");
    job.wait_for("started");
    assert_eq!(
        cluster
            .user("alice", &format!("srun --jobid={} --overlap --rightsize=stderr sleep 2; touch go", job.id))
            .stderr,
        ""
    );
    job.summary();
}

#[test]
fn with_no_record_coming_the_client_gives_up() {
    let cluster = Cluster::shared();
    cluster.alice("touch .local");
    let run = cluster.user("alice", "timeout 60 srun --rightsize=stderr echo result");
    assert_eq!((run.status, run.stdout.as_str(), run.stderr.as_str()), (0, "result\n", ""));
    cluster.assert_logged("n*", "no record was stored");
}

#[test]
fn a_waiting_srun_opens_one_file_of_the_store_and_lists_none() {
    let cluster = Cluster::shared();
    cluster
        .alice("mkdir -p .local/state/rightsize; touch .local/state/rightsize/2026-01.lab.c{1..500}.jsonl");
    let run = cluster.user("alice", "strace -f -o calls -e trace=%file srun --rightsize=stderr true");
    Summary::at_end_of(&run.stderr);
    let named = |pattern| cluster.alice(&format!("grep -oP '{pattern}' calls | sort -u | wc -l"));
    assert_eq!([r#"open.*"\K[^"]*state/rightsize[^"]*"#, r"[^/]*\.jsonl"].map(named), ["1\n", "0\n"]);
}
