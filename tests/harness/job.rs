//! A submitted batch job.

use std::collections::HashMap;
use std::time::{Instant, SystemTime};

use serde_json::Value;

use super::{Cluster, Summary, after_release, deadline, eventually};

pub struct Job<'a> {
    cluster: &'a Cluster,
    user: &'a str,
    pub id: u32,
}

impl Cluster {
    pub fn sbatch(&self, options: &str, script: &str) -> Job<'_> {
        self.sbatch_as("alice", options, script)
    }

    pub fn sbatch_as<'a>(&'a self, user: &'a str, options: &str, script: &str) -> Job<'a> {
        let options = self.as_a_workload_of_its_own(options, script);
        let command =
            format!("sbatch --parsable {options} <<'END-OF-JOB'\n#!/bin/bash\n{script}\nEND-OF-JOB");
        self.job(user, &self.user(user, &command).ok())
    }

    /// Jobs with one name share a history, so their summaries would depend on which ended first. Only a test's first
    /// unnamed job keeps Slurm's default name. A test that wants a history names its jobs.
    fn as_a_workload_of_its_own(&self, options: &str, script: &str) -> String {
        let directives = script.lines().filter(|line| line.starts_with("#SBATCH"));
        if directives.chain([options]).any(|text| text.contains("-J") || text.contains("--job-name")) {
            return options.into();
        }
        match self.unnamed_jobs.replace(self.unnamed_jobs.get() + 1) {
            0 => options.into(),
            earlier => format!("-J case{earlier} {options}"),
        }
    }

    pub fn job<'a>(&'a self, user: &'a str, id: &str) -> Job<'a> {
        Job { cluster: self, user, id: id.trim().parse().unwrap() }
    }
}

impl Job<'_> {
    /// Waits until the job has written `text` to its output.
    pub fn wait_for(&self, text: &str) -> &Self {
        self.cluster.wait_until(&format!("grep -q '{text}' /home/{}/slurm-{}.out", self.user, self.id));
        self
    }

    /// Waits until the job's nodes have been released, which is after the epilogue.
    pub fn wait(&self) -> &Self {
        self.cluster.wait_until(&format!("jobs=$(squeue -h -j {}); test -z \"$jobs\"", self.id));
        self
    }

    pub fn file(&self, name: &str) -> String {
        self.wait().cluster.user(self.user, &format!("cat '{name}'")).ok()
    }

    pub fn output(&self) -> String {
        self.file(&format!("slurm-{}.out", self.id))
    }

    pub fn summary(&self) -> Summary {
        Summary::at_end_of(&self.output())
    }

    /// Returns the summary, or where that leaves out trivial waste, the full report that it points to.
    pub fn summary_with_advice(&self) -> Summary {
        let summary = self.summary();
        if !summary.mentions("Too little was wasted") {
            return summary;
        }
        Summary { text: self.cluster.user(self.user, &format!("rightsize {}", self.id)).ok(), ..summary }
    }

    /// Slurm's own state and exit code for the job.
    pub fn outcome(&self) -> String {
        let fields = format!(
            "scontrol show job {} | grep -oE '\\b(JobState|ExitCode)=[^ ]+' | cut -d= -f2 | xargs",
            self.id
        );
        self.wait().cluster.root(&fields).trim().to_owned()
    }

    /// The stored records of the job's runs and tasks, once there are `count`.
    pub fn records(&self, count: usize) -> Vec<Value> {
        let read = format!(
            "grep -h '\"submitted\":{},' /home/{}/.local/state/rightsize/*.jsonl || true",
            self.id, self.user
        );
        self.wait();
        let end = Instant::now() + after_release();
        let lines = eventually("the job's record", || {
            Some(self.cluster.root(&read))
                .filter(|lines| lines.lines().count() >= count || Instant::now() > end)
        });
        assert_eq!(lines.lines().count(), count, "records of job {}", self.id);
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// What was measured on each node.
    pub fn usage(&self) -> Vec<Value> {
        let nodes = self.records(1)[0]["parts"][0]["job"]["nodes"].as_array().unwrap().clone();
        nodes.iter().map(|node| node["report"]["sampled"].clone()).collect()
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.usage().iter().filter_map(|node| node["cpu"]["value"]["time"].as_f64()).sum()
    }

    /// Returns the CPU time that the job's own shells counted, each by ending with `times >>spent-$SLURM_JOB_ID`.
    pub fn cpu_seconds_by_its_shells(&self) -> f64 {
        let seconds = |time: &str| {
            let (minutes, seconds) = time.trim_end_matches('s').split_once('m').unwrap();
            minutes.parse::<f64>().unwrap() * 60.0 + seconds.parse::<f64>().unwrap()
        };
        self.file(&format!("spent-{}", self.id)).split_whitespace().map(seconds).sum()
    }

    /// Lets a job that was submitted with `--hold` go, once accounting has its command line. A job that is over
    /// within 5 s of its submission can otherwise leave a row with neither that nor its user.
    pub fn release_once_accounted(&self) -> &Self {
        self.cluster.wait_until(&format!("sacct -nX -j {} -o submitline%200 | grep sbatch", self.id));
        self.cluster.root(&format!("scontrol release {}", self.id));
        self
    }

    pub fn peak_mib(&self) -> f64 {
        self.usage()
            .iter()
            .filter_map(|node| node["memory"]["value"]["peak"].as_f64())
            .fold(f64::NAN, f64::max)
            / super::MIB
    }

    pub fn gpus(&self) -> Vec<Value> {
        self.usage()
            .iter()
            .flat_map(|node| node["gpus"]["value"].as_array().cloned().unwrap_or_default())
            .collect()
    }

    /// Checks the first promise. The job must end with `date +%s.%N >ended`, and be waited for from before then.
    pub fn assert_nodes_released_in_time(&self, nodes: &str) {
        // Slurm takes a moment to start the process that runs our hook, and longer to end the job around it.
        const HOOK_START: f64 = 0.25;
        const SLURMS_OWN: f64 = 2.0;
        let sightings = self.cluster.root(&format!(
            "(while sleep 0.05; do echo $EPOCHREALTIME $(pgrep -f '[s]lurmstepd spank epilog'); done) &
            until test -s /home/alice/ended && ! squeue -h -w {nodes} | grep -q .; do sleep 0.1; done; kill $!"
        ));
        let released = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
        let ended: f64 =
            self.cluster.root("cat /home/alice/ended; rm /home/alice/ended").trim().parse().unwrap();
        let in_hook = longest_life(&sightings);
        eprintln!("our hook ran for {in_hook:.2} s, and the node was held for {:.1} s", released - ended);
        assert!(in_hook <= deadline() + HOOK_START && released - ended <= deadline() + SLURMS_OWN);
    }
}

/// Each line of `sightings` is a time and the processes that were alive then.
fn longest_life(sightings: &str) -> f64 {
    let mut first_seen = HashMap::new();
    let mut longest: f64 = 0.0;
    for line in sightings.lines() {
        let mut words = line.split(' ');
        let now: f64 = words.next().unwrap().parse().unwrap();
        for process in words {
            longest = longest.max(now - *first_seen.entry(process).or_insert(now));
        }
    }
    longest
}
