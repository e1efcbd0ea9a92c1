//! Arrays, heterogeneous jobs, and runs that are requeued, preempted or suspended.

use crate::harness::{Cluster, OWN_SAMPLER, Summary, assert_near};

#[test]
fn array_tasks_get_their_own_figures_and_no_request() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("--array=1-3 --mem=4G", "workload hold=$((SLURM_ARRAY_TASK_ID * 100)) sleep=3");
    for record in job.records(3) {
        let run = &record["parts"][0]["job"];
        let task = run["id"]["array"][1].as_f64().unwrap();
        let peak = run["nodes"][0]["report"]["sampled"]["memory"]["value"]["peak"].as_f64().unwrap();
        assert_near("a task's peak", peak / crate::harness::MIB, task * 100.0, 10.0);
        let summary = Summary::at_end_of(&job.file(&format!("slurm-{}_{task}.out", job.id)));
        summary
            .says(&format!("job {}_{task} ", job.id))
            .says("[excess-memory]")
            .says(&format!("rightsize {}", job.id))
            .lacks("#SBATCH");
    }
}

#[test]
fn an_array_with_one_output_file_gets_whole_summaries() {
    let cluster = Cluster::shared();
    let output = cluster.sbatch("--array=1-12 -o all.out --open-mode=append", "sleep 1").file("all.out");
    assert_eq!(Summary::count_in(&output), 12);
    for block in output
        .split_inclusive("==== end rightsize =============================================================\n")
    {
        Summary::at_end_of(block);
    }
}

#[test]
fn a_heterogeneous_job_gets_one_summary_with_a_part_for_each_component() {
    let cluster = Cluster::shared();
    let script = "srun --het-group=0 workload hold=100 sleep=5 : --het-group=1 bash -c 'workload hold=300 sleep=5 & gpu-load 90 5; wait'";
    let id = cluster.alice(&format!("cat >job <<'END'\n#!/bin/bash\n#SBATCH -w n1 --mem=2G\n#SBATCH hetjob\n#SBATCH -w n2 --mem=4G --gres=gpu:2\n{script}\nEND\nsbatch --parsable job"));
    let job = cluster.job("alice", &id);
    let summary = job.summary();
    let (first, second) = summary.text.split_once(&format!("---- component {}+1 ", job.id)).unwrap();
    assert!(first.contains("COMPLETED after") && first.contains("--mem=200M") && !first.contains("GPU"));
    assert!(
        second.contains("COMPLETED after")
            && second.contains("--mem=500M")
            && second.contains("--gres=gpu:1")
    );
    job.records(1);
}

#[test]
fn a_component_that_is_cancelled_alone_is_in_the_summary_at_the_end() {
    let cluster = Cluster::shared();
    let work =
        "srun --het-group=1 workload hold=300 sleep=3; echo started; until [ -e stop ]; do sleep 0.5; done";
    let job = cluster.sbatch("-w n1 : -w n2", work);
    job.wait_for("started");
    cluster.alice(&format!("scancel {}+1", job.id));
    cluster.wait_until("test -z \"$(squeue -h -w n2)\"");
    cluster.alice("touch stop");
    let summary = job.summary();
    let (first, second) = summary.text.split_once(&format!("---- component {}+1 ", job.id)).unwrap();
    assert!(
        first.contains("COMPLETED after") && second.contains("CANCELLED after") && second.contains(" 30")
    );
    summary.lacks("not measured");
}

#[test]
fn each_run_of_a_requeued_job_is_counted_alone() {
    let cluster = Cluster::shared();
    let script = "if [ -z $SLURM_RESTART_COUNT ]; then workload hold=400 sleep=3; echo waiting; sleep 600; else workload hold=100 sleep=3; fi";
    let job = cluster.sbatch("--open-mode=append --mem=2G", script);
    job.wait_for("waiting");
    cluster.alice(&format!("scontrol requeue {}", job.id));
    let output = job.output();
    let (first, second) = output.split_at(output.rfind("==== rightsize").unwrap());
    Summary::at_end_of(first).says("REQUEUED after 0:00:").says("2 GiB 40").lacks("Next time");
    Summary::at_end_of(second)
        .says("COMPLETED after 0:00:")
        .says("2 GiB 10")
        .says("carried on from an earlier run")
        .says("#SBATCH --mem=900M")
        .lacks("--time");
    job.records(2);
    // With both legs at hand, the memory goes by the larger, and the time limit stays.
    let both = cluster.json(&format!("rightsize --json {}", job.id));
    assert_eq!(both["jobs"][1]["next_request"], serde_json::json!(["--mem=900M"]));
}

#[test]
fn preempted_runs_say_so() {
    let cluster = Cluster::with_site(
        "printf 'PreemptType=preempt/partition_prio\nPreemptMode=CANCEL\nPartitionName=urgent Nodes=ALL PriorityTier=9\nPartitionName=again Nodes=ALL PreemptMode=REQUEUE\n' >>slurm.conf",
    );
    let script = "[ -n \"$SLURM_RESTART_COUNT\" ] || { sleep 3; echo waiting; sleep 600; }";
    let jobs = ["main", "again"]
        .map(|partition| cluster.sbatch(&format!("-w n1 -c 8 --open-mode=append -p {partition}"), script));
    for job in &jobs {
        job.wait_for("waiting");
    }
    cluster.sbatch_as("bob", "-w n1 -c 16 -p urgent", "true").wait();
    jobs[0].summary().says("PREEMPTED after").lacks("Next time");
    let states: Vec<_> =
        jobs[1].records(2).iter().map(|record| record["parts"][0]["job"]["state"].to_string()).collect();
    assert!(
        ["\"PREEMPTED\"", "\"REQUEUED\""].contains(&states[0].as_str()) && states[1] == "\"COMPLETED\"",
        "{states:?}"
    );
}

pub fn check_suspension(cluster: &Cluster) {
    let job = cluster.sbatch("--gres=gpu:1", "echo started; gpu-load 90 20");
    job.wait_for("started");
    cluster.root(&format!("sleep 3; scontrol suspend {0}; sleep 15; scontrol resume {0}", job.id));
    let summary = job.summary();
    assert_near(
        "utilisation with a suspension",
        summary.says("suspended").lacks("gpu-idle-phase").percent("GPU 0"),
        90.0,
        10.0,
    );
    assert_near("suspended time", job.usage()[0]["suspended"].as_f64().unwrap(), 14.0, 4.0);
}

#[test]
fn core_suspended_time_is_not_idleness() {
    check_suspension(&Cluster::shared());
}

#[test]
fn whole_nodes_and_all_their_memory() {
    let cluster = Cluster::shared();
    let [exclusive, all_memory] = ["-w n1 --exclusive", "-w n2 --mem=0"]
        .map(|options| cluster.sbatch(options, "workload hold=100 sleep=3"));
    exclusive.summary().says("CPU 16 cores").says("without --exclusive").lacks("--cpus-per-task");
    all_memory.summary().says("Memory 62.5 GiB").says("--mem=200M");
}

#[test]
fn a_thousand_short_steps_leave_the_sampler_its_size() {
    let cluster = Cluster::shared();
    let sizes = format!("grep -h VmRSS /proc/{OWN_SAMPLER}/status | tr -dc '0-9\\n'");
    let steps = |count: u32| {
        format!("seq {count} | xargs -P4 -I{{}} srun -n1 --exact --gres=none workload cpu=0.005")
    };
    let job = cluster.sbatch(
        "-N1 -n4 --gres=gpu:1",
        &format!("{} 2>/dev/null; {sizes}; {} 2>/dev/null; {sizes}", steps(100), steps(900)),
    );
    cluster.wait_until(&format!("sacct -nj {}.500 | grep -q '\\.500'", job.id));
    let kib: Vec<f64> = job.summary().before.lines().map(|line| line.parse().unwrap()).collect();
    assert_near("the sampler's growth over 900 steps, KiB", kib[1] - kib[0], 0.0, 400.0);
    assert_eq!(job.usage()[0]["steps"], 1001);
    assert!(job.cpu_seconds() > 5.0);
}

#[test]
fn five_hundred_mixed_jobs_give_five_hundred_summaries() {
    let cluster = Cluster::shared();
    let submit = r#"kinds=("|true" "--gres=gpu:1|gpu-load 50 0.3" "-N2|srun true" "|exit 1" "--mem=50M|workload hold=100" "-N2 --gres=gpu:1|true"
        "--export=NONE|sleep 1" "-n2|srun true" "--gres=gpu:1 --gpu-sample=100ms --gpu-sample-log=log-%j|sleep 0.3" "|scancel \$SLURM_JOB_ID; sleep 30")
        for i in $(seq 0 499); do kind=${kinds[i % 10]}; sbatch -Q -c2 ${kind%|*} --wrap "${kind#*|}"; done"#;
    cluster.alice(submit);
    for left in ["300", "150", "0"] {
        cluster.wait_until(&format!("test $(squeue -h | wc -l) -le {left}"));
    }
    assert_eq!(
        cluster.alice("grep -hc '^==== rightsize: job' slurm-*.out | sort | uniq -c | xargs"),
        "500 1\n"
    );
    let jobs =
        r#"cat /home/alice/.local/state/rightsize/*.jsonl | grep -o '^{"format":1,"key":{"job":[0-9]*'"#;
    cluster.wait_until(&format!("test $({jobs} | wc -l) -ge 500"));
    assert_eq!(cluster.root(&format!("{jobs} | sort | uniq -d; {jobs} | wc -l")), "500\n");
    // The machine is overloaded many times over, so a summary may have had to do without a node. No record may.
    for line in cluster.root("cat /home/alice/.local/state/rightsize/*.jsonl").lines() {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        let run = &record["parts"][0]["job"];
        let is_whole = |node: &serde_json::Value| node["report"]["sampled"]["complete"] == true;
        assert!(
            run["nodes"].as_array().unwrap().iter().all(is_whole) && run["request"]["value"].is_object(),
            "{line}"
        );
    }
    assert!(!cluster.complaints("n?").contains("unmeasured"));
}
