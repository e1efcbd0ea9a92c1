//! What a workload's earlier runs change: in a summary, after a cut that did harm, and at submission.

use crate::harness::{Cluster, Job, Summary, eventually};

const STORE: &str = "/home/alice/.local/state/rightsize";

fn save_script(cluster: &Cluster, options: &str, body: &str) {
    cluster.alice(&format!("cat >job.sh <<'END'\n#!/bin/bash\n#SBATCH {options}\n{body}\nEND"));
}

/// Runs `job.sh` with each of `words` side by side, and waits until all are stored.
fn run_all<'a>(cluster: &'a Cluster, words: &[&str]) -> Vec<Job<'a>> {
    let submit = |words| cluster.job("alice", &cluster.alice(&format!("sbatch --parsable {words}")));
    let jobs: Vec<Job<'_>> = words.iter().map(submit).collect();
    for job in &jobs {
        job.records(1);
    }
    jobs
}

fn run(cluster: &Cluster, words: &str) -> Summary {
    run_all(cluster, &[words])[0].summary()
}

fn memory_request(summary: &Summary) -> u32 {
    let option = summary.next_request().into_iter().find_map(|option| option.strip_prefix("--mem="));
    option.unwrap().trim_end_matches('M').parse().unwrap()
}

/// Returns what `sbatch` says on a terminal, having checked that its output and status are as ever.
fn hint(cluster: &Cluster, words: &str) -> String {
    let said =
        cluster.alice(&format!("script -qec 'sbatch --hold {words} >printed' /dev/null; scancel --me"));
    let printed = cluster.alice("cat printed");
    assert!(printed.strip_prefix("Submitted batch job ").is_some_and(|id| id.trim().parse::<u32>().is_ok()));
    said.trim().into()
}

/// On a busy machine the store can be late, and `sbatch` then rightly says nothing.
fn first_hint(cluster: &Cluster, words: &str) -> String {
    eventually("sbatch's line", || Some(hint(cluster, words)).filter(|line| !line.is_empty()))
}

#[test]
fn a_summary_goes_by_all_the_workloads_runs_and_says_the_risk() {
    let cluster = Cluster::with_site("");
    save_script(&cluster, "--mem=8G -t 10", "workload hold=$1 sleep=2");
    let first = run_all(&cluster, &["job.sh 600"]).remove(0);
    let alone = first.summary();
    alone.says("This rests on 1 run, and holds for the same input.");
    let smaller = run(&cluster, "job.sh 100");
    assert!(memory_request(&smaller) >= memory_request(&alone));

    // Copies stand in for a long history, which the job's end finds without an index, and then indexes.
    let mut record = first.records(1).remove(0);
    let copy = |id: u32| {
        record["parts"][0]["job"]["id"]["raw"] = id.into();
        record["key"]["job"] = id.into();
        record["key"]["submitted"] = id.into();
        record.to_string() + "\n"
    };
    cluster.put(&format!("{STORE}/2020-01.other.jsonl"), (900_000..900_060).map(copy).collect::<String>());
    let many = run(&cluster, "job.sh 590");
    many.says("This rests on 63 runs; about 1 in").says("may need more memory");
    assert!((680..memory_request(&alone)).contains(&memory_request(&many)));
    cluster.wait_until(&format!("ls {STORE}/.index/*"));
    assert_eq!(Summary::at_end_of(&cluster.alice("rightsize")).next_request(), many.next_request());
    assert!(
        cluster.alice("rightsize fix job.sh").contains(&format!("+#SBATCH {} -t", many.next_request()[0]))
    );
    assert!(memory_request(&Summary::at_end_of(&cluster.alice("rightsize --headroom 2"))) > 1200);

    cluster.alice(&format!("truncate -s 1000 {STORE}/.index/*"));
    run(&cluster, "job.sh 590").says("This rests on 64 runs");
}

#[test]
fn a_cut_that_did_harm_is_named_undone_and_not_made_again() {
    // `fix` also goes by accounting, which a shared cluster has other tests' runs in.
    let cluster = Cluster::with_site("");
    // The program insists on its memory in a way that nothing in the script shows.
    cluster.alice("echo '(( $(squeue -h -o %m --noconvert -j $SLURM_JOB_ID | tr -d M) > 2000 ))' >.check");
    save_script(&cluster, "--mem=8500M -t 10", "bash -c \"$(cat .che*)\" && workload hold=100 sleep=3");
    let original = cluster.alice("cat job.sh");
    run(&cluster, "job.sh").says("[excess-memory]");
    cluster.alice("rightsize fix job.sh --write");

    let harmed = run(&cluster, "job.sh");
    assert_eq!((harmed.findings(), harmed.next_request()), (vec!["cut-did-harm"], vec!["--mem=8500M"]));
    assert!(cluster.alice("rightsize fix job.sh").contains("+#SBATCH --mem=8500M"));
    cluster.alice("rightsize fix --undo");
    assert_eq!(cluster.alice("cat job.sh"), original);

    let again = run(&cluster, "job.sh");
    assert_eq!(again.says("went badly after such a cut").next_request(), [""; 0]);
    assert_eq!(cluster.alice("rightsize fix job.sh"), "");
    assert_eq!(hint(&cluster, "job.sh"), "");
}

#[test]
fn sbatch_on_a_terminal_warns_of_large_waste_or_a_likely_kill() {
    let cluster = Cluster::shared();
    save_script(&cluster, "--mem=4G", "workload hold=$1 sleep=2");
    assert_eq!(hint(&cluster, "job.sh 300"), "");
    let job = run_all(&cluster, &["job.sh 300"]).remove(0);
    let waste = first_hint(&cluster, "job.sh 300");
    assert!(waste.starts_with("rightsize: this job asks for 4 GiB of memory"), "{waste}");
    assert!(waste.ends_with("Run: rightsize fix job.sh") && waste.lines().count() == 1, "{waste}");
    let kill = first_hint(&cluster, "--mem=200M -J \"two words\" job.sh 300");
    assert!(
        kill.contains("run out of memory") && kill.ends_with(&format!("Run: rightsize {}", job.id)),
        "{kill}"
    );
    assert_eq!(hint(&cluster, "--mem=600M job.sh 300"), "");

    assert_eq!(cluster.user("alice", "sbatch --hold job.sh 300; scancel --me").stderr, "");
    cluster.settings("submit_hint = false");
    assert_eq!(hint(&cluster, "job.sh 300"), "");
}

#[test]
fn a_store_that_hangs_costs_the_history_and_nothing_else() {
    let cluster = Cluster::with_site(
        "chmod 666 /dev/fuse; install -d /home/real /home/slow; install -d -o alice /home/real/alice; bindfs /home/real /home/slow",
    );
    cluster.settings("store_dir = '/home/slow/%u'");
    save_script(&cluster, "--mem=4G", "workload hold=100 sleep=2; date +%s.%N >ended");
    cluster.root("pkill -STOP -x bindfs");
    assert_eq!(hint(&cluster, "job.sh"), "");
    let job = cluster.job("alice", &cluster.alice("sbatch --parsable -w n1 job.sh"));
    job.assert_nodes_released_in_time("n1");
    job.summary()
        .says("history could not be read: the store did not answer in time")
        .says("This rests on 1 run");
    cluster.root("pkill -CONT -x bindfs");
    cluster.complaints("n1");
}

fn time_options_where_soft_limits_are_set() -> Vec<String> {
    let cluster = Cluster::with_site("sed -i 's/^SchedulerParameters=/&time_min_as_soft_limit,/' slurm.conf");
    // The least limit is what makes a run of seconds far shorter than its next hard limit.
    cluster.settings("[rules.excess-time]\nmin_limit = '1h'");
    let summary = cluster.sbatch("-t 600", "sleep 3").summary();
    let options: Vec<String> = summary.next_request().into_iter().map(Into::into).collect();
    assert_eq!(cluster.sbatch(&options.join(" "), "true").outcome(), "COMPLETED 0:0");
    options
}

#[test]
fn newer_time_min_is_offered_where_it_is_a_soft_limit() {
    assert_eq!(time_options_where_soft_limits_are_set(), ["--time=01:00:00", "--time-min=00:05:00"]);
}

#[test]
fn oldest_time_min_is_not_offered_where_slurm_would_lower_the_hard_limit() {
    assert_eq!(time_options_where_soft_limits_are_set(), ["--time=01:00:00"]);
}

#[test]
fn what_sacct_prints_for_people_reads_like_what_it_prints_for_programs() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("--hold -J saved --mem=1G", "srun workload hold=100 sleep=2");
    job.release_once_accounted().records(1);
    cluster.settle();
    let read = |options: &str, more: &str| {
        let printed = cluster
            .user("alice", &format!("sacct -j {} {options} | rightsize --json --sacct - {more}", job.id));
        assert!(!printed.stderr.contains("not understood"), "{options}: {}", printed.stderr);
        let found = &serde_json::from_str::<serde_json::Value>(&printed.ok()).unwrap()["jobs"][0];
        ["/state", "/cpu/allocated", "/elapsed_s", "/memory/allocated_bytes", "/steps/0/id"]
            .map(|path| found.pointer(path).unwrap().clone())
    };
    let whole = read("-P -o ALL", "");
    assert!(whole[2].as_u64() >= Some(2) && whole[3] == 1 << 30 && whole[4] == "batch", "{whole:?}");
    for options in ["-l", "-l -P", "-o ALL"] {
        assert_eq!(read(options, ""), whole, "{options}");
    }
    let columns = "jobid,jobname%20,user,start,nodelist,state%-12,alloccpus,ntasks,elapsed,reqmem,maxrss";
    for options in ["-n", "-n -P", "-n -p"] {
        assert_eq!(
            read(&format!("{options} -o {columns}"), &format!("--sacct-columns {columns}")),
            whole,
            "{options}"
        );
    }
    let plain = read("", "");
    assert!(plain[..2] == whole[..2] && plain[2].is_null() && plain[3].is_null(), "{plain:?}");
}
