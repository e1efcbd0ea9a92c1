//! Real Snakemake, submitit and dask run, take their advice as it is printed, and finish again with a larger input.

use serde_json::Value;

use crate::harness::{Cluster, Summary};

/// Returns the indented lines that follow `heading`, as a person would paste them.
#[track_caller]
fn pasted(text: &str, heading: &str) -> String {
    assert!(!text.contains("#SBATCH"), "{text}");
    let (_, rest) = text.split_once(heading).unwrap_or_else(|| panic!("{heading:?} is not in\n{text}"));
    let lines = rest.lines().skip(1).map_while(|line| line.strip_prefix("  "));
    lines.collect::<Vec<_>>().join("\n")
}

/// Returns alice's jobs in the order of their ids, once `count` are stored.
fn ended_jobs(cluster: &Cluster, count: usize) -> Vec<Value> {
    cluster.settle();
    cluster.wait_until(&format!("test $(cat /home/alice/.local/state/rightsize/*.jsonl | wc -l) = {count}"));
    let mut jobs = cluster.json("rightsize history --json")["jobs"].as_array().unwrap().clone();
    jobs.sort_by_key(|job| {
        job["id"].as_str().unwrap().split('_').map(|part| part.parse().unwrap()).collect::<Vec<u32>>()
    });
    for job in &jobs {
        eprintln!("job {}: {} {:?}", job["id"], job["state"], sizes(job));
    }
    jobs
}

/// Returns the job's GPUs, cores, memory in MiB and time limit in minutes.
fn sizes(job: &Value) -> [u64; 4] {
    let [gpus, cores, memory, time] = [
        &job["gpus_allocated"],
        &job["cpu"]["allocated"],
        &job["memory"]["allocated_bytes"],
        &job["time_limit_s"],
    ]
    .map(|figure| figure.as_u64().unwrap_or(0));
    [gpus, cores, memory >> 20, time / 60]
}

#[test]
fn oldest_slow_snakemake_takes_its_advice_and_larger_samples_finish() {
    const HEADING: &str = "Next time, in the workflow's Snakemake profile:";
    const SNAKEMAKE: &str = "snakemake --executor slurm --jobs 4 --slurm-no-account --slurm-keep-successful-logs \
        --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 1";
    let cluster = Cluster::with_workflow_tools();
    cluster.root("install -d -g lab -m 2750 /home/site");
    cluster.settings("site_store = '/home/site'\n[digest]\ngpu_hours = 0");
    cluster.put("/home/alice/Snakefile", include_str!("workflows/Snakefile"));
    cluster.alice(
        "mkdir samples exported summary
        for sample in small:1 medium:3 odd:1 large:15 larger:20; do truncate -s ${sample#*:}M \"samples/${sample%:*} reads\"; done",
    );
    cluster.alice(&format!("{SNAKEMAKE} done/small done/medium model"));
    let mut before: Vec<_> = ended_jobs(&cluster, 3).iter().map(sizes).collect();
    before.sort_unstable();
    assert_eq!(before, [[0, 4, 3000, 120], [0, 4, 5000, 120], [2, 2, 8000, 120]]);

    // The first job to end knew of no other sample.
    let log =
        cluster.alice("cat $(grep -l 'rests on 1 run' .snakemake/slurm_logs/rule_align/*/*.log | head -n1)");
    let summary = Summary::at_end_of(&log);
    summary.says("(align) ===");
    cluster.put("/home/alice/summary/config.yaml", pasted(&summary.text, HEADING));
    cluster.alice("rightsize history --format snakemake | tee exported/config.yaml");
    for text in [cluster.alice("rightsize history"), cluster.root("rightsize digest")] {
        assert!(
            pasted(&text, HEADING).contains("set-resources:") && text.contains("input.size_mb"),
            "{text}"
        );
    }

    cluster.alice(&format!(
        "{SNAKEMAKE} --nolock --profile summary done/larger & first=$!
        rm model; {SNAKEMAKE} --nolock --profile exported --retries 1 done/large done/odd model; wait $first"
    ));
    let after = &ended_jobs(&cluster, 8)[3..];
    let (completed, killed): (Vec<&Value>, Vec<&Value>) =
        after.iter().partition(|job| job["state"] == "COMPLETED");
    // Only the sample that its size belies is killed, and its retry has as much as it would have had before.
    assert!(matches!(killed[..], [odd] if sizes(odd)[2] < 1000), "{killed:?}");
    assert!(sizes(&after[4])[2] >= 6000);
    let mut completed: Vec<_> = completed.into_iter().map(sizes).collect();
    completed.sort_unstable();
    let is_cut =
        matches!(completed[..], [[0, ..=3, ..], [0, ..=3, ..], [0, ..=3, ..], [1, ..=2, ..=1000, ..=15]]);
    assert!(is_cut && completed.iter().all(|sizes| sizes[2] < 15_000), "{completed:?}");
}

#[test]
fn oldest_each_submitit_function_takes_its_own_advice() {
    const HEADING: &str = "Next time, after the executor's other parameters:";
    let cluster = Cluster::with_workflow_tools();
    cluster.put("/home/alice/submit.py", include_str!("workflows/submit.py"));
    let ids = cluster.alice("python3 submit.py 1 train=/dev/null score=/dev/null");
    ended_jobs(&cluster, 3);
    let [train, task, _] = ids.split_whitespace().collect::<Vec<_>>()[..] else { panic!("{ids}") };
    let history = cluster.alice("rightsize history");
    assert!(history.contains("submit.py:train, in /home/alice") && history.contains("submit.py:score, in"));

    let summary = Summary::at_end_of(&cluster.alice(&format!("cat 'my logs'/{train}/*_log.out")));
    cluster.put("/home/alice/train", pasted(&summary.text, HEADING));
    let array = cluster.alice(&format!("rightsize {}", task.trim_end_matches("_0")));
    cluster.put("/home/alice/score", pasted(&array, HEADING));
    cluster.alice("cat train score; python3 submit.py 1.3 train=train score=score");
    let after: Vec<_> = ended_jobs(&cluster, 6)[3..].iter().map(sizes).collect();
    assert!(matches!(after[..], [[1, _, 1300..=1700, ..=15], [0, ..=2, ..=600, ..=15], _]), "{after:?}");
}

#[test]
fn oldest_slow_each_dask_cluster_takes_its_own_advice_and_no_worker_pauses() {
    const HEADING: &str = "Next time, change these arguments of SLURMCluster(...):";
    let cluster = Cluster::with_workflow_tools();
    cluster.settings("min_runtime = 1");
    cluster.put("/home/alice/workers.py", include_str!("workflows/workers.py"));
    cluster.alice("python3 workers.py 3 1 100 10 /dev/null & first=$!; python3 workers.py 3 2 600 10 /dev/null; wait $first");
    ended_jobs(&cluster, 6);
    for log in cluster.alice("ls slurm-*.out").lines() {
        Summary::at_end_of(&cluster.alice(&format!("cat {log}")))
            .says("other workers may need more")
            .lacks("job_mem");
    }
    let history = cluster.alice("rightsize history");
    let block_of = |workers| history.split("end rightsize").find(|block| block.contains(workers)).unwrap();
    for (file, workers) in [("one", "1 worker with 4 threads"), ("two", "2 workers with 2 threads")] {
        cluster.put(&format!("/home/alice/{file}"), pasted(block_of(workers), HEADING));
    }

    // A worker pauses at 80% of its limit.
    let shares = cluster
        .alice("python3 workers.py 1 1 130 0 one & first=$!; python3 workers.py 1 2 780 0 two; wait $first");
    assert!(shares.lines().map(|share| share.parse::<f64>().unwrap()).all(|share| share < 0.8), "{shares}");
    let mut after: Vec<_> = ended_jobs(&cluster, 8)[6..].iter().map(sizes).collect();
    after.sort_by_key(|sizes| sizes[2]);
    assert!(matches!(after[..], [[0, ..=4, ..=900, 120], [0, ..=4, 2000..=3072, 120]]), "{after:?}");
}
