//! An array of uneven tasks that asks for ten times too much memory, on nodes that have room for four such tasks.

use std::time::{Duration, Instant};

use super::Cluster;

/// The request is ten times the largest of the ordinary tasks. One other needs far more than any before it, so that it
/// is killed and must be rescued.
const SCRIPT: &str = r"#!/bin/bash
#SBATCH --mem=2600M
#SBATCH --output=out/%a.log
task=$SLURM_ARRAY_TASK_ID
workload hold=$((task == 37 ? 1000 : 60 + task * 37 % 200)) sleep=$((3 + task % 3))
status=$?
((status == 0)) && touch done/$task
exit $status
";

/// Every other resizing is killed when it has listed the tasks and has yet to change them.
const SQUEUE_THAT_KILLS: &str = r#"#!/bin/bash
/usr/local/real/squeue "$@" || exit
[[ $* = *--Format=ArrayTaskID* ]] || exit 0
if mkdir /home/alice/spare-the-next 2>/dev/null; then
  echo resizing >>/home/alice/kills
  kill -9 $PPID
else
  rmdir /home/alice/spare-the-next
fi
"#;

/// The first rescue is killed at the worst moment: the job has been requeued, and still has too little.
const SCONTROL_THAT_KILLS: &str = r#"#!/bin/bash
/usr/local/real/scontrol "$@" || exit
if [[ $1 = requeue ]] && mkdir /home/alice/rescue-was-killed 2>/dev/null; then
  echo rescue >>/home/alice/kills
  kill -9 $PPID
fi
"#;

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
        Self::with_site("sed -i 's/RealMemory=64000/RealMemory=5600/' slurm.conf")
    }

    /// From now on, helpers of automatic sizing are killed in the middle of their work.
    pub fn kill_helpers_midway(&self) {
        self.root("mkdir /usr/local/real; cp /usr/bin/scontrol /usr/bin/squeue /usr/local/real");
        self.put("/usr/bin/squeue", SQUEUE_THAT_KILLS);
        self.put("/usr/bin/scontrol", SCONTROL_THAT_KILLS);
    }

    /// Returns how many helpers were killed in this kind of `work`, which is "resizing" or "rescue".
    pub fn helpers_killed(&self, work: &str) -> usize {
        self.alice("cat kills").lines().filter(|line| *line == work).count()
    }

    /// Runs the array as a workload of its own `name`, and checks that every task did its work and the dependent ran.
    pub fn run_uneven_array(&self, name: &str, tasks: usize, options: &str) -> ArrayRun {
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
        self.root(r#"while [ -n "$(squeue -h)" ]; do sleep 0.5; done"#);
        let time = began.elapsed();

        assert_eq!(self.alice(&format!("cat {name}/after")).trim(), tasks.to_string());
        self.settle();
        let rows = self.root(&format!("sacct -nPDX -o State,ReqMem -j {}", array.trim()));
        assert_eq!(rows.lines().filter(|row| row.starts_with("COMPLETED")).count(), tasks, "{rows}");
        ArrayRun {
            time,
            cut: rows.lines().filter(|row| !row.ends_with("|2600M")).count(),
            requeued: rows.matches("REQUEUED").count(),
            updates: count_updates() - updates_before,
        }
    }
}
