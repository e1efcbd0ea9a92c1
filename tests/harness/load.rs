//! Counts what Slurm's daemons and its database are asked, from their own statistics.

use std::collections::BTreeMap;

use super::Cluster;

/// Slurm's own daemons send these, as do the commands that read the statistics.
const NOT_OURS_TO_CONTROLLER: [&str; 5] = ["COMPLETE", "REGISTRATION", "ACCOUNTING_", "PING", "STATS_INFO"];
/// With this, slurmd logs each message that it gets.
pub const LOG_MESSAGES: &str = "echo SlurmdDebug=debug2 >>slurm.conf";

#[derive(Debug, PartialEq)]
pub struct Load {
    /// How often the controller got each kind of query.
    pub controller: BTreeMap<String, u32>,
    /// The same for slurmdbd.
    pub slurmdbd: BTreeMap<String, u32>,
    /// The rows that the database read, for Slurm's own records of the job too.
    pub rows: u64,
}

/// Reads lines such as `REQUEST_PING ( 1008) count:2 ave_time:...`.
fn counts(statistics: &str, is_wanted: impl Fn(&str) -> bool) -> BTreeMap<String, u32> {
    let count = |line: &str| {
        let kind = line.split_whitespace().next().filter(|kind| kind.contains('_') && is_wanted(kind))?;
        let times: u32 = line.split_once("count:")?.1.split_whitespace().next()?.parse().ok()?;
        (times > 0).then(|| (kind.to_owned(), times))
    };
    statistics.lines().filter_map(count).collect()
}

/// Returns a site's lines that add real nodes, up to `n{last}`.
///
/// The controller takes a node that was slow to start for silent until its next ping, so pings are made frequent.
pub fn more_nodes(last: u32) -> String {
    format!(
        "for n in $(seq 3 {last}); do echo NodeName=n$n Port=$((17000 + n)) CPUs=16 RealMemory=64000 Gres=gpu:a100:4 Features=first; done >>slurm.conf
        echo SlurmdTimeout=90 >>slurm.conf"
    )
}

impl Cluster {
    fn rows_read(&self) -> u64 {
        self.root("mariadb -Ne \"show global status like 'Rows_read'\" | cut -f2").trim().parse().unwrap()
    }

    /// Runs a job, and returns its id and what was asked from its script's last command on.
    pub fn load_of_ending(&self, options: &str, script: &str) -> (u32, Load) {
        let job = self.sbatch(
            options,
            &format!("{script}; touch done; until [ -e go ]; do sleep 0.1; done; rm done go"),
        );
        self.wait_until("test -e /home/alice/done");
        (job.id, self.load_of(|| drop(self.root("touch /home/alice/go"))))
    }

    /// Returns what is asked between `end`, which must end a job of alice's, and the end of that job's epilogues.
    pub fn load_of(&self, end: impl FnOnce()) -> Load {
        let records = "cat /home/alice/.local/state/rightsize/*.jsonl 2>/dev/null | wc -l";
        let stored: u32 = self.root(records).trim().parse().unwrap();
        self.root("sdiag --reset; sacctmgr -i clear stats");
        let rows = self.rows_read();
        end();
        self.wait_until(&format!("test $({records}) -gt {stored} && ! pgrep -x rightsize-end"));
        let rows = self.rows_read() - rows;
        Load {
            controller: counts(&self.root("sdiag"), |kind| {
                !NOT_OURS_TO_CONTROLLER.iter().any(|word| kind.contains(word))
            }),
            slurmdbd: counts(&self.root("sacctmgr show stats"), |kind| {
                (kind.contains("_GET_") || kind.contains("_MODIFY_")) && !kind.contains("STATS")
            }),
            rows,
        }
    }

    /// Returns how many of our messages each slurmd has got since the logs were last emptied, and empties them.
    pub fn take_message_counts(&self) -> BTreeMap<String, u32> {
        let counted = self.root(
            "cd /var/log/slurm; grep -Hc 'Processing RPC: REQUEST_FORWARD_DATA' n*.log || true
            for log in n*.log; do grep 'rightsize: ' $log >kept || true; cat kept >$log; done",
        );
        let count =
            |line: &str| line.split_once(".log:").map(|(node, count)| (node.into(), count.parse().unwrap()));
        counted.lines().filter_map(count).filter(|&(_, count)| count > 0).collect()
    }

    /// Returns what the end of one task with an `srun` step asks, where accounting knows `tasks` of its array.
    pub fn load_of_array_task(&self, tasks: u32) -> Load {
        let script = "[ $SLURM_ARRAY_TASK_ID = 1 ] || exit 0; srun sleep 7; touch done; until [ -e go ]; do sleep 0.1; done; rm done go";
        let array = self.sbatch("-w n1 --array=1-2", script);
        self.wait_until("test -e /home/alice/done");
        self.add_array_rows(array.id, tasks - 2);
        self.load_of(|| drop(self.root("touch /home/alice/go")))
    }

    /// Adds rows to accounting as if `count` more tasks of the array had run.
    fn add_array_rows(&self, array: u32, count: u32) {
        self.root(&format!(
            "mariadb slurm_acct_db -e \"insert into lab_job_table
                (job_db_inx, id_job, id_array_job, id_array_task, time_submit, time_start, time_end, state, cpus_req, job_name, id_assoc, id_resv, id_wckey, id_user, id_group, het_job_id, het_job_offset, state_reason_prev, nodes_alloc, \\`partition\\`, priority)
                select {array} * 100000 + seq, {array} * 100000 + seq, {array}, 100 + seq, 1, 1, 2, 3, 1, 'task', 0, 0, 0, 2001, 2001, 0, 4294967294, 0, 1, 'main', 1 from seq_1_to_{count}\""
        ));
    }
}
