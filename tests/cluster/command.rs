//! The `rightsize` command on a real cluster, as an ordinary user.

use serde_json::json;

use crate::harness::{Cluster, MIB, Summary, assert_near};

#[test]
fn a_job_is_found_by_id_by_file_and_as_the_latest() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch(
        "-J train -o train.log --gres=gpu:2 --mem=4G",
        "srun workload hold=100 sleep=4 & gpu-load 80 4; wait",
    );
    job.records(1);
    cluster.settle();
    let report = cluster.alice(&format!("rightsize {}", job.id));
    Summary::at_end_of(&report)
        .says("never used")
        .says("GPU 0: NVIDIA A100-SXM4-80GB, GPU-")
        .says("0 COMPLETED 0:00:")
        .says("#SBATCH --gres=gpu:1");
    for call in
        ["rightsize", "rightsize train.log", "SLURM_TIME_FORMAT=relative SACCT_FORMAT=account rightsize"]
    {
        assert_eq!(cluster.alice(call), report, "{call}");
    }
    let found = &cluster.json("rightsize --json")["jobs"][0];
    assert_eq!(
        (&found["id"], &found["user"], &found["gpus_allocated"]),
        (&json!(job.id.to_string()), &json!("alice"), &json!(2))
    );

    // Another user sees only what accounting shows.
    let others = cluster.user("bob", &format!("rightsize {}", job.id)).ok();
    Summary::at_end_of(&others).says("2 GPUs were not measured: the job was not sampled");
    let unknown = cluster.user("alice", "rightsize 9999999");
    assert!(unknown.status == 1 && unknown.stderr.contains("there is no job 9999999"));
}

#[test]
fn an_array_gets_one_request_that_every_task_completes_with() {
    let cluster = Cluster::shared();
    let script =
        "workload hold=$((SLURM_ARRAY_TASK_ID == 3 ? 900 : 110)) sleep=3; [ $SLURM_ARRAY_TASK_ID != 6 ]";
    let job = cluster.sbatch("--array=1-8 --mem=4G", script);
    job.records(8);
    cluster.settle();
    let text = cluster.alice(&format!("rightsize {}", job.id));
    for part in [
        "8 tasks: 1 FAILED, 7 COMPLETED",
        "FAILED: task 6",
        "driving the request: task 3",
        "#SBATCH --mem=1500M",
        "--array=1-2,4-8 --mem=150M",
        "--array=3 --mem=1400M",
    ] {
        assert!(text.contains(part), "{part}");
    }
    assert!(
        cluster.alice(&format!("rightsize {}_3", job.id)).contains("peak")
            && cluster.alice(&format!("rightsize slurm-{}_3.out", job.id)).contains("_3 (sbatch)")
    );

    let again = cluster.sbatch("--array=1-5 --mem=1500M --time=00:10:00", script);
    again.records(5);
    cluster.settle();
    let group = &cluster.json(&format!("rightsize --json {}", again.id))["groups"][0];
    assert_eq!((&group["states"], &group["next_request"]), (&json!({"COMPLETED": 5}), &json!([])));
}

#[test]
fn fix_and_history_go_by_every_run_of_a_script() {
    let cluster = Cluster::shared();
    cluster.alice("printf '#!/bin/bash\\n#SBATCH -c 4 --mem 8G\\n#SBATCH -t 5:00:00\\nworkload hold=$1 sleep=3\\n' >memory.sh");
    for (options, mib) in [("-J first", 300), ("-J second --time=6:00:00", 100)] {
        let job = cluster
            .job("alice", &cluster.alice(&format!("sbatch --parsable --hold {options} memory.sh {mib}")));
        job.release_once_accounted().records(1);
    }
    cluster.settle();
    assert!(cluster.alice("rightsize history --format sbatch").contains(
        "# script /home/alice/memory.sh (2 runs)\n#SBATCH --cpus-per-task=1\n#SBATCH --mem=600M\n"
    ));
    assert!(
        cluster
            .user("alice", "rightsize fix memory.sh --write")
            .stderr
            .contains("time limit: its command line overrode it")
    );
    assert_eq!(cluster.alice("sed -n 2,3p memory.sh"), "#SBATCH -c 1 --mem 600M\n#SBATCH -t 00:10:00\n");
    assert_eq!(
        cluster.job("alice", &cluster.alice("sbatch --parsable memory.sh 300")).outcome(),
        "COMPLETED 0:0"
    );
}

#[test]
fn snakemake_rules_are_known_though_accounting_keeps_no_comments() {
    let cluster = Cluster::shared();
    let by_command_line = cluster.sbatch("--hold -J 3f2a --comment rule_sort_wildcards_a", "sleep 3");
    by_command_line.release_once_accounted().records(1);
    cluster.alice("find . -name '*.jsonl' -delete");
    cluster.alice("printf '#!/bin/bash\n#SBATCH -J 3f2a --comment=rule_align\nsleep 3\n' >rule.sh");
    cluster.job("alice", &cluster.alice("sbatch --parsable rule.sh")).records(1);
    cluster.settle();
    assert_eq!(cluster.alice("sacct -nX -o comment").trim(), "");
    let profile = cluster.alice("rightsize history --format snakemake");
    assert!(profile.contains("  \"align\": 1\n") && profile.contains("# sort: "));
}

#[test]
fn the_latest_job_is_found_whenever_the_store_was_last_written() {
    let cluster = Cluster::with_site("");
    let latest =
        || cluster.json("rightsize --json")["jobs"][0]["id"].as_str().unwrap().parse::<u32>().unwrap();
    let stored = cluster.sbatch("", "true");
    // The record becomes that of a run three days ago. Pruning can write to its file later.
    let mut record = stored.records(1).remove(0);
    for time in ["/key/ended_at", "/parts/0/job/started_at"] {
        let time = record.pointer_mut(time).unwrap();
        *time = json!(time.as_f64().unwrap() - 3.0 * 86_400.0);
    }
    cluster.alice("rm .local/state/rightsize/*.jsonl");
    let file = "/home/alice/.local/state/rightsize/2020-01.n1.jsonl";
    cluster.put(file, format!("{record}\n"));
    cluster.root("daemon stop slurmdbd");
    for written in ["3 days ago", "now", "tomorrow"] {
        cluster.root(&format!("touch -d '{written}' {file}"));
        assert_eq!(latest(), stored.id, "{written}");
    }

    cluster.root(&format!("daemon start slurmdbd; touch -d '3 days ago' {file}"));
    cluster.settings("enabled = false");
    let only_accounted = cluster.sbatch("--hold", "sleep 1");
    only_accounted.release_once_accounted();
    cluster.wait_until(&format!("sacct -nX -o state -j {} | grep -q COMPLETED", only_accounted.id));
    assert_eq!(latest(), only_accounted.id);
}

#[test]
fn without_the_plugin_it_works_from_sacct_in_any_form() {
    let cluster = Cluster::with_site(": >plugstack.conf; echo JobAcctGatherFrequency=1 >>slurm.conf");
    let job =
        cluster.sbatch("-J $'a|b\\nc' -N1 -n2 --mem-per-cpu=2G", "srun workload hold=200 until=2 sleep=3");
    cluster.settle();
    Summary::at_end_of(&cluster.alice("rightsize"))
        .says("(a|b?c)")
        .says("(Slurm's figure)")
        .says("can include file cache")
        .says("--mem-per-cpu=");
    let figures = |call: &str| {
        let found = &cluster.json(call)["jobs"][0];
        (
            found["memory"]["allocated_bytes"].as_f64().unwrap(),
            found["memory"]["peak_bytes"].as_f64().unwrap(),
            found["cpu"]["time_s"].as_f64().unwrap(),
        )
    };
    let live = figures(&format!("rightsize --json {}", job.id));
    assert_near("accounting's memory", live.1 / MIB, 400.0, 60.0);
    let columns = "-o JobID,State,Start,Elapsed,ReqMem,NTasks,MaxRSS%20,TotalCPU";
    for form in [
        format!("-P {columns},JobName,NNodes"),
        format!("-p --delimiter=';' {columns}"),
        columns.into(),
        "--json".into(),
        "-P -o ALL".into(),
    ] {
        let saved = figures(&format!("sacct -j {} {form} | rightsize --json --sacct -", job.id));
        assert_near(&form, saved.0, live.0, 0.0);
        assert_near(&form, saved.1, live.1, live.1 * 0.1);
        assert_near(&form, saved.2, live.2, 0.1);
    }
}

#[test]
fn node_lists_are_expanded_as_slurm_expands_them() {
    let cluster = Cluster::shared();
    for list in ["n[008-011,7]", "a1,b[9-10],c", "r[1-2]n[01-02]", "gpu-a[098-101]"] {
        let report = cluster.json(&format!(
            "printf 'JobID|State|NodeList\\n1|COMPLETED|{list}\\n' | rightsize --json --sacct -"
        ));
        let names =
            report["jobs"][0]["nodes"].as_array().unwrap().iter().map(|node| node["name"].as_str().unwrap());
        assert_eq!(
            names.collect::<Vec<_>>(),
            cluster.alice(&format!("scontrol show hostnames '{list}'")).lines().collect::<Vec<_>>()
        );
    }
}

#[test]
fn run_measures_a_command_inside_a_job_with_no_plugin() {
    let cluster = Cluster::with_site(": >plugstack.conf");
    let neighbour = cluster.sbatch_as("bob", "-w n1 --gres=gpu:2", "gpu-load 100 600 & echo started; wait");
    neighbour.wait_for("started");
    let job = cluster.sbatch(
        "-w n1 --gpus=2 --mem=4G",
        "rightsize run -- sh -c 'workload hold=110 sleep=10 & gpu-load 80 10; wait'",
    );
    assert_near(
        "GPU 0",
        job.summary().says("never used").says("#SBATCH --gpus=1").says("--mem=300M").percent("GPU 0"),
        80.0,
        3.0,
    );
    cluster.root("scancel -u bob");
}

#[test]
fn our_own_sample_log_reads_back() {
    let cluster = Cluster::shared();
    cluster
        .sbatch("--gres=gpu:1 --gpu-sample=200ms --gpu-sample-log=gpu.csv", "gpu-load -m 1234 70 8")
        .wait();
    let gpu = &cluster.json("rightsize --json --gpu-log gpu.csv")["jobs"][0]["gpus"][0];
    assert_near("utilisation", gpu["utilization"].as_f64().unwrap(), 0.7, 0.04);
    assert_eq!(gpu["memory_peak_bytes"], 1234 << 20);
}

#[test]
fn with_slurmdbd_dead_it_says_so_and_shows_what_is_stored() {
    let cluster = Cluster::with_site("");
    let job = cluster.sbatch("", "sleep 2");
    job.records(1);
    cluster.root("daemon stop slurmdbd");
    let (stored, other) = (
        cluster.user("alice", &format!("rightsize {}", job.id)),
        cluster.user("bob", &format!("rightsize {}", job.id)),
    );
    assert!(
        stored.status == 0
            && stored.stdout.contains("COMPLETED")
            && stored.stderr.contains("slurmdbd is not running")
    );
    assert!(other.status == 1 && other.stderr.contains("slurmdbd is not running"));
}

const SCRIPT: &str = "#!/bin/bash\n#SBATCH --mem=8G\nworkload hold=50 sleep=3\n";

#[test]
fn oldest_a_job_is_found_by_its_script_and_fixed_by_its_id_where_slurmdbd_limits_queries() {
    let cluster = Cluster::with_site("echo MaxQueryTimeRange=7-0 >>/etc/slurm/slurmdbd.conf");
    // Bob owns the script, and lets his group change it.
    cluster.put("/script", SCRIPT);
    cluster
        .root("install -d -g lab -m 2775 /home/lab; install -o bob -g lab -m 664 /script /home/lab/step9.sh");
    let id = cluster.alice("cd /home/lab; sbatch --parsable step9.sh").trim().to_owned();
    let unstored = cluster.alice("sbatch --parsable -J old --wrap true").trim().to_owned();
    cluster.job("alice", &id).records(1);
    cluster.job("alice", &unstored).records(1);
    cluster.settle();
    // The second job is left to accounting alone, and is made three days long, so that it lies in several slices.
    cluster.alice("sed -i '/\"name\":\"old\"/d' .local/state/rightsize/*.jsonl");
    cluster.root(&format!(
        "mariadb slurm_acct_db -e 'update lab_job_table set time_start = time_start - 1123200, \
         time_end = time_end - 864000, time_eligible = time_start, time_submit = time_start where id_job = {unstored}'"
    ));
    assert!(cluster.user("alice", "sacct -S now-30days").stderr.contains("Too wide"));

    let ids = |call: &str| {
        let printed = cluster.user("alice", &format!("rightsize {call} --json"));
        assert_eq!(printed.stderr, "", "{call}");
        let json: serde_json::Value = serde_json::from_str(&printed.ok()).unwrap();
        json["jobs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|job| job["id"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(ids("history"), [id.as_str(), &unstored]);
    assert_eq!(ids("history --since $(date -d '5 days ago' +%F)"), [id.as_str()]);
    assert_eq!(ids("/home/lab/step9.sh"), [id.as_str()]);
    assert_eq!(ids("old"), [unstored.as_str()]);
    assert_eq!(cluster.alice("rightsize replay --format csv").lines().count(), 3);

    let as_root = cluster.root(&format!("! rightsize fix {id} --write 2>&1"));
    assert!(as_root.contains("not known to be yours"), "{as_root}");
    let fixed = cluster.user("alice", &format!("rightsize fix {id} --write"));
    assert!(fixed.stderr.contains("in place") && !fixed.stderr.contains("accounting"), "{}", fixed.stderr);
    assert_eq!(cluster.root("stat -c '%U %G %a' /home/lab/step9.sh"), "bob lab 664\n");
    assert_eq!(cluster.root("cat /home/lab/step9.sh"), SCRIPT.replace("8G", "100M\n#SBATCH --time=00:10:00"));
}
