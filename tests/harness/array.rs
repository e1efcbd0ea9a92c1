//! An array of uneven tasks that asks for ten times too much memory, on nodes that have room for four such tasks.

use std::time::{Duration, Instant};

use super::Cluster;

/// One task needs far more than any before it, so that it is killed and must be rescued.
const SCRIPT: &str = r"#!/bin/bash
#SBATCH --mem=6000M
#SBATCH --output=out/%a.log
task=$SLURM_ARRAY_TASK_ID
workload hold=$((task == 37 ? 1000 : 60 + task * 37 % 200)) sleep=$((3 + task % 3))
status=$?
((status == 0)) && touch done/$task
exit $status
";

pub struct ArrayRun {
    pub time: Duration,
    /// How many tasks ran with less than was asked for, and how many were requeued.
    pub cut: usize,
    pub requeued: usize,
    /// How many changes of a job the controller was asked for.
    pub updates: usize,
}

impl Cluster {
    pub fn with_little_memory() -> Self {
        Self::with_site("sed -i 's/RealMemory=64000/RealMemory=12800/' slurm.conf")
    }

    /// Runs the array as a workload of its own `name`, and checks that every task did its work and the dependent ran.
    /// `meanwhile` is a command that root runs ten times a second until then.
    pub fn run_uneven_array(&self, name: &str, tasks: usize, options: &str, meanwhile: &str) -> ArrayRun {
        self.alice(&format!("mkdir -p {name}/out {name}/done"));
        self.put(&format!("/home/alice/{name}/array.sh"), SCRIPT);
        let count_updates = || {
            self.root("grep -c _slurm_rpc_update_job /var/log/slurm/slurmctld.log || true")
                .trim()
                .parse::<usize>()
                .unwrap()
        };
        let updates_before = count_updates();
        let began = Instant::now();
        let array = self.alice(&format!(
            "cd {name}; array=$(sbatch --parsable --array=1-{tasks} {options} array.sh); echo $array
            sbatch -Q --dependency=afterok:$array --kill-on-invalid-dep=yes --wrap 'ls done | wc -l >after'"
        ));
        self.root(&format!(
            "while [ -n \"$(squeue -h)\" ]; do for _ in 1 2 3 4 5; do {{ {meanwhile}; }} || true; sleep 0.1; done; done"
        ));
        let time = began.elapsed();

        assert_eq!(self.alice(&format!("cat {name}/after")).trim(), tasks.to_string());
        self.settle();
        let rows = self.root(&format!("sacct -nPDX -o State,ReqMem -j {}", array.trim()));
        assert_eq!(rows.lines().filter(|row| row.starts_with("COMPLETED")).count(), tasks, "{rows}");
        ArrayRun {
            time,
            cut: rows.lines().filter(|row| !row.ends_with("|6000M")).count(),
            requeued: rows.matches("REQUEUED").count(),
            updates: count_updates() - updates_before,
        }
    }
}
