//! `--rightsize-auto`: memory is sized from the history, and a job for which that was too little is run again.

use crate::harness::{Cluster, Job, Summary};

/// Saves a script whose `body` holds as many MiB as its argument says, and submits two small runs of it.
fn start_history<'a>(cluster: &'a Cluster, name: &str, options: &str, body: &str) -> [Job<'a>; 2] {
    cluster.put(&format!("/home/alice/{name}"), format!("#!/bin/bash\n#SBATCH {options}\n{body}\n"));
    [50, 60].map(|mib| submit(cluster, &format!("{name} {mib}")))
}

fn with_history(cluster: &Cluster, name: &str, options: &str, body: &str) {
    for job in start_history(cluster, name, options, body) {
        job.records(1);
    }
}

fn submit<'a>(cluster: &'a Cluster, words: &str) -> Job<'a> {
    cluster.job("alice", &cluster.alice(&format!("sbatch --parsable {words}")))
}

fn memory_of(cluster: &Cluster, job: &Job<'_>) -> String {
    cluster.root(&format!("squeue -h -o %m -j {}", job.id)).trim().into()
}

#[test]
fn core_a_job_that_is_killed_for_our_cut_runs_again_and_nobody_sees_it_end() {
    let cluster = Cluster::shared();
    with_history(
        &cluster,
        "job.sh",
        "--mem=1G",
        "echo \"try ${SLURM_RESTART_COUNT:-0}\"; workload hold=$1 sleep=2",
    );
    cluster.alice("echo 'an earlier job' >job.log");
    let job = submit(&cluster, "--hold --rightsize-auto -o job.log job.sh 500");
    let dependent =
        cluster.sbatch(&format!("--dependency=afterok:{} --kill-on-invalid-dep=yes", job.id), "true");
    cluster.alice(&format!("scontrol release {}", job.id));

    assert_eq!((dependent.outcome(), job.outcome()), ("COMPLETED 0:0".into(), "COMPLETED 0:0".into()));
    let output = job.file("job.log");
    let (first, second) = output.split_at(output.find("try 1\n").unwrap());
    assert!(first.starts_with("try 0\n") && !second.contains("try 2"));
    Summary::at_end_of(first)
        .says("--rightsize-auto cut the memory from 1 GiB to")
        .says("the job was requeued with 1 GiB")
        .lacks("#SBATCH");
    Summary::at_end_of(second)
        .says("gave this run the full 1 GiB")
        .lacks("cut-did-harm")
        .lacks("#SBATCH --mem");
    job.records(2);
    let next = submit(&cluster, "--hold --rightsize-auto job.sh 500");
    let mib: u32 = memory_of(&cluster, &next).trim_end_matches(['M', 'G']).parse().unwrap();
    assert!(mib == 1 || mib > 550, "{mib}");
    cluster.alice(&format!("scancel {}", next.id));
}

#[test]
fn steps_and_pools_that_hang_are_rescued_too_and_results_on_standard_output_stay_whole() {
    let cluster = Cluster::shared();
    cluster.settings("checkpoint = '1s'");
    let kinds = [
        ("step.sh", "-n2 --mem-per-cpu=1G", "srun workload hold=$1 sleep=2; echo finished"),
        ("pool.sh", "--mem=1G", "workload hold=$1 sleep=2 || sleep 600; echo finished"),
        ("data.sh", "--mem=1G -o %j.csv", "echo a,b; workload hold=$1 sleep=2 2>/dev/null && echo 1,2"),
        ("late.sh", "--mem=1G -o %j.txt -e %j.err", "workload hold=$1 sleep=2 && printf '>s1\\nACGT\\n'"),
        ("bare.sh", "--mem=1G -o %j.txt", "seq 3; workload hold=$1 sleep=2 && seq 4 5"),
        ("wide.sh", "--mem=1G -N2", "srun workload hold=$1 sleep=2"),
    ];
    let pilots = kinds.map(|(name, options, body)| start_history(&cluster, name, options, body));
    for job in pilots.iter().flatten() {
        job.records(1);
    }
    let jobs = kinds.map(|(name, ..)| submit(&cluster, &format!("--rightsize-auto {name} 700")));
    for job in &jobs {
        assert_eq!(job.outcome(), "COMPLETED 0:0");
        let states: Vec<_> =
            job.records(2).iter().map(|record| record["parts"][0]["job"]["state"].clone()).collect();
        assert!(states.contains(&"REQUEUED".into()) && states.contains(&"COMPLETED".into()), "{states:?}");
    }
    let [step, _, data, late, bare, _] = jobs;
    assert_eq!(late.file(&format!("{}.txt", late.id)), ">s1\nACGT\n");
    assert_eq!(bare.file(&format!("{}.txt", bare.id)), "1\n2\n3\n4\n5\n");
    assert!(step.output().contains("1 GiB a core"));
    assert_eq!(data.file(&format!("{}.csv", data.id)), "a,b\n1,2\n");
    assert!(data.file(&format!("{0}.csv.before-requeue-{0}", data.id)).starts_with("a,b\n"));
}

#[test]
fn only_a_job_that_asks_and_can_be_requeued_is_changed_and_only_in_its_memory() {
    let cluster = Cluster::shared();
    let body = "workload hold=$1 sleep=2; [ -z \"$2\" ] || sbatch --parsable --hold job.sh 50 >inner";
    with_history(&cluster, "job.sh", "--mem=4G -c4 -t 600", body);
    let request = |words: &str| {
        let run =
            cluster.user("alice", &format!("squeue -h -o '%m %C %l' -j $(sbatch --parsable --hold {words})"));
        (run.stdout.trim().to_owned(), run.stderr)
    };
    let (as_asked, cut) = ("4G 4 10:00:00", "400M 4 10:00:00");
    assert_eq!(request("--rightsize-auto job.sh 50"), (cut.into(), String::new()));
    assert_eq!(request("job.sh 50"), (as_asked.into(), String::new()));
    assert_eq!(request("--rightsize-auto --mem=90M job.sh 50").0, "90M 4 10:00:00");
    assert_eq!(request("--rightsize-auto -c8 job.sh 50").0, "4G 8 10:00:00");
    let (unchanged, said) = request("--rightsize-auto --no-requeue job.sh 50");
    assert!(unchanged == as_asked && said.contains("it cannot be requeued"), "{said}");

    submit(&cluster, "--rightsize-auto job.sh 50 nested")
        .summary()
        .says("--rightsize-auto cut the memory from 4 GiB");
    assert_eq!(memory_of(&cluster, &cluster.job("alice", &cluster.alice("cat inner"))), "4G");
    cluster.root("echo 'workload hold=3000' >>/home/alice/job.sh");
    assert_eq!(request("--rightsize-auto job.sh 50").0, as_asked);

    cluster.root("sed -i '$d' /home/alice/job.sh");
    cluster.settings("auto = false");
    let (unchanged, said) = request("--rightsize-auto job.sh 50");
    assert!(unchanged == as_asked && said.contains("this site has turned it off"), "{said}");
    cluster.alice("scancel --me");
}

#[test]
fn a_kill_with_all_that_was_asked_for_is_not_requeued() {
    let cluster = Cluster::shared();
    with_history(&cluster, "job.sh", "--mem=600M", "workload hold=$1 sleep=2");
    let job = submit(&cluster, "--rightsize-auto job.sh 900");
    assert!(job.outcome().starts_with("OUT_OF_MEMORY"));
    job.records(2);
}

#[test]
fn a_first_ever_array_is_resized_in_a_few_calls_and_loses_no_task() {
    let cluster = Cluster::with_little_memory();
    let run = cluster.run_uneven_array("array", 44, "--rightsize-auto");
    assert!(run.cut >= 25 && run.requeued == 1, "{} cut, {} requeued", run.cut, run.requeued);
    assert!(run.updates <= 8, "{}", run.updates);
    assert!(cluster.alice("rightsize 1").contains("44 tasks: 44 COMPLETED"));
}

#[test]
fn a_resizing_that_is_killed_midway_is_made_by_a_later_task() {
    let cluster = Cluster::with_little_memory();
    cluster.kill_helpers_midway();
    let run = cluster.run_uneven_array("array", 24, "--rightsize-auto");
    assert!(cluster.helpers_killed("resizing") >= 1);
    assert!(run.cut >= 10, "{} cut", run.cut);
}

#[test]
fn a_rescue_that_is_killed_midway_is_finished_by_the_next() {
    let cluster = Cluster::with_site("");
    with_history(&cluster, "job.sh", "--mem=1G", "workload hold=$1 sleep=2");
    cluster.kill_helpers_midway();
    let job = submit(&cluster, "--rightsize-auto job.sh 500");
    assert_eq!(job.outcome(), "COMPLETED 0:0");
    assert_eq!(cluster.helpers_killed("rescue"), 1);
    job.records(2);
}
