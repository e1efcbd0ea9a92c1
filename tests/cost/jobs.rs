//! What the plugin adds to a job: its launch, its end, an array's throughput, and a computation's run time.

use crate::harness::Cluster;
use crate::{Pair, Sample, numbers};

/// A site's Epilog runs just after the plugin's hook, so its start marks our end.
pub const TIMED_EPILOG: &str = r"printf '#!/bin/bash\necho $EPOCHREALTIME >/home/epilog-$SLURM_JOB_ID' >epilog; chmod +x epilog; echo Epilog=/etc/slurm/epilog >>slurm.conf";
const DRAIN: &str = "while [ \"$(squeue -h)\" ]; do sleep 0.1; done";

/// From pairs of times in seconds.
fn milliseconds(printed: &str) -> Vec<f64> {
    numbers(printed).chunks(2).map(|pair| (pair[1] - pair[0]) * 1000.0).collect()
}

pub fn launch(pair: &Pair) {
    let srun = |options: &str| format!("echo $EPOCHREALTIME; srun {options} date +%s.%N; sleep 0.15");
    let first = |cluster: &Cluster| {
        milliseconds(
            &cluster
                .alice(&format!("for i in 1 2 3 4 5; do {}; {DRAIN}; done", srun("-Q -w n1 --gres=gpu:8"))),
        )
    };
    pair.compare("A new job's first step, from srun to the task", "ms", 12, first);
    pair.compare("A later step", "ms", 10, |cluster| {
        milliseconds(&cluster.alice(&format!(
            "salloc -Q -w n1 --gres=gpu:8 bash -c 'srun true; for i in $(seq 10); do {}; done'; {DRAIN}",
            srun("")
        )))
    });
    pair.with.node("n1", "gpu-sim fault=slow-init");
    pair.compare("A first step while NVML takes 2 s to start", "ms", 8, first);
    pair.with.node("n1", "gpu-sim fault=none");
}

pub fn epilogue(pair: &Pair) {
    let ending = |script: &'static str| {
        move |cluster: &Cluster| {
            milliseconds(&cluster.alice(&format!(
                "job=$(sbatch --parsable -w n1 --gres=gpu:8 --wrap '{script} sleep 1.3; date +%s.%N >ended')
                sleep 2.2; until [ -s /home/epilog-$job ]; do sleep 0.5; done; cat ended /home/epilog-$job"
            )))
        }
    };
    pair.compare("A short job, from its last command to the site's Epilog", "ms", 21, ending(""));
    with_an_empty_hook(pair, || {
        pair.compare("The same with an empty hook in our place", "ms", 11, ending(""))
    });
    pair.with.settings("min_runtime = '1s'");
    pair.compare("A job that is long enough for advice", "ms", 21, ending(""));
    pair.compare("The same with an srun step, which needs sacct", "ms", 21, ending("srun"));
    let sacct = pair.with.alice(
        "for i in $(seq 21); do echo $EPOCHREALTIME; sacct -j 1 -o JobID,MaxRSS >/dev/null; echo $EPOCHREALTIME; done",
    );
    println!("sacct, ms: {}", Sample::of(milliseconds(&sacct)));
}

pub fn array(pair: &Pair) {
    let compare = |what: &str, task: &str, at_once: u32| {
        pair.compare(&format!("{what}200 tasks of `{task}`, {at_once} at a time"), "s", 3, |cluster| {
            let times = cluster.alice(&format!("echo $EPOCHREALTIME; job=$(sbatch --parsable --array=1-200%{at_once} --wrap '{task}')
                while [ \"$(squeue -h)\" ]; do sleep 1; done; cat /home/epilog-* | sort -n | tail -n 1; rm slurm-$job*"));
            vec![milliseconds(&times)[0] / 1000.0]
        });
    };
    compare("", "sleep 1", 8);
    compare("", "true", 32);
    with_an_empty_hook(pair, || {
        compare("With an empty hook in our place, ", "sleep 1", 8);
        compare("With an empty hook in our place, ", "true", 32);
    });
}

/// Shows what Slurm itself takes to call a plugin at a job's end.
fn with_an_empty_hook(pair: &Pair, measure: impl FnOnce()) {
    pair.with.root("cd /etc/slurm; mv plugstack.conf ours; echo optional /usr/local/lib/sim/empty_hook.so >plugstack.conf");
    measure();
    pair.with.root("mv /etc/slurm/ours /etc/slurm/plugstack.conf");
}

pub fn compute(pair: &Pair) {
    let work = "echo $EPOCHREALTIME; for core in $(seq $(nproc)); do awk 'BEGIN {for (i = 0; i < 1e8; i++) sum += i}' & done; wait; echo $EPOCHREALTIME";
    pair.compare("A fixed computation on every core, with 8 GPUs", "s", 11, |cluster| {
        cluster.put("/home/alice/work", work);
        vec![
            milliseconds(&cluster.alice(&format!("srun -Q -w n1 --gres=gpu:8 bash work; {DRAIN}")))[0]
                / 1000.0,
        ]
    });
}
