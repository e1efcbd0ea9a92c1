//! Advice that rests on what only a real cluster gives: steps' ends, limits, scripts and arrays in the queue.

use serde_json::{Value, json};

use crate::harness::{Cluster, Job};

const WASTEFUL: &str = "#!/bin/bash\n#SBATCH --mem=8G\n#SBATCH --time=5:00:00";

fn submit<'a>(cluster: &'a Cluster, arguments: &str) -> Job<'a> {
    cluster.job("alice", &cluster.alice(&format!("sbatch --parsable {arguments}")))
}

fn write(cluster: &Cluster, file: &str, text: &str) {
    cluster.alice(&format!("cat >'{file}' <<'END-OF-FILE'\n{text}\nEND-OF-FILE"));
}

fn group_named(cluster: &Cluster, name: &str) -> Value {
    let history = cluster.json("rightsize history --json");
    history["groups"]
        .as_array()
        .unwrap()
        .iter()
        .find(|group| group["name"] == name)
        .cloned()
        .unwrap_or_default()
}

#[test]
fn core_the_summary_knows_the_script_and_the_code_that_it_names() {
    let cluster = Cluster::shared();
    write(&cluster, "inner.sh", "export OMP_NUM_THREADS=8\nworkload hold=100 sleep=3");
    write(
        &cluster,
        "job.sh",
        &format!("{WASTEFUL}\n#SBATCH -c 8 --signal=B:USR1@900\nsrun --mem=8G bash inner.sh"),
    );
    let job = submit(&cluster, "job.sh private-argument");
    let summary = job.summary();
    assert_eq!(summary.next_request(), ["--time=00:30:00"]);
    summary
        .says("Held back (memory): line 5 of the script (srun --mem=8G)")
        .says("This rests on 1 run")
        .lacks("private")
        .lacks("script was not read");
    summary.says("Held back (cores): line 1 of inner.sh (OMP_NUM_THREADS=8)");

    let stored = &job.records(1)[0]["parts"][0]["job"];
    assert_eq!(stored["submission"]["arguments"], "private-argument");
    assert_eq!(stored["script"]["body_hash"], cluster.alice("grep -v '^#SBATCH' job.sh | sha256sum")[..64]);
    let reported = &cluster.json(&format!("rightsize --json {}", job.id))["jobs"][0];
    assert_eq!(
        (&reported["based_on_runs"], &reported["held_back"][1]["resource"], &reported["cluster"]),
        (&json!(1), &json!("memory"), &json!("lab"))
    );
}

#[test]
fn a_named_file_is_read_as_the_user_and_cannot_stall_the_epilogue() {
    let cluster = Cluster::shared();
    cluster.root("echo 'work --threads 7' >/home/bob/secret.sh; chmod 600 /home/bob/secret.sh");
    cluster.alice("ln -s /home/bob/secret.sh link.sh; mkfifo pipe.sh");
    let summary = cluster.sbatch("-c 8", "true link.sh pipe.sh; sleep 3").summary();
    summary.says("--cpus-per-task=1").lacks("Held back");
}

#[test]
fn a_step_that_failed_in_a_script_that_completed_cuts_nothing() {
    for site in ["", "sed -i /^AccountingStorage/d slurm.conf"] {
        let cluster = Cluster::with_site(site);
        let job =
            cluster.sbatch("--mem=8G", "srun bash -c 'workload hold=100 sleep=3; exit 1' 2>/dev/null; true");
        job.summary().says("COMPLETED").says("a step failed").lacks("Next time").lacks("well sized");
    }
}

#[test]
fn a_program_that_crashes_at_once_keeps_its_whole_request() {
    let cluster = Cluster::shared();
    let summary = cluster.sbatch("--gres=gpu:1 -c 8 --mem=8G", "workload until=3; echo Traceback").summary();
    summary.says("may have crashed").lacks("Next time");
}

#[test]
fn a_crash_that_the_script_hides_cuts_nothing_until_a_run_gets_through() {
    let cluster = Cluster::shared();
    write(
        &cluster,
        "crash.sh",
        &format!("{WASTEFUL}\nsleep 3\n[ -e mended ] || sh -c 'kill -SEGV $$'\necho done"),
    );
    let request = || group_named(&cluster, "/home/alice/crash.sh")["next_request"].clone();
    let appending = "--open-mode=append -e kept.err crash.sh";
    for arguments in ["crash.sh", appending] {
        let job = submit(&cluster, arguments);
        job.summary().says("COMPLETED").says("shows a crash").lacks("Next time").lacks("well sized");
        job.records(1);
    }
    assert_eq!(request(), json!([]));

    // The earlier run's crash is still the last thing in the error file.
    cluster.alice("touch mended");
    let job = submit(&cluster, appending);
    job.summary().says("#SBATCH --mem=100M").lacks("crash,");
    job.records(1);
    assert_eq!(request(), json!(["--mem=100M", "--time=00:10:00"]));
}

#[test]
fn oldest_real_programs_crashes_are_told_from_errors_that_they_survive() {
    let cluster = Cluster::with_programs("");
    write(
        &cluster,
        "Fail.java",
        "class Fail { public static void main(String[] none) { none[1].length(); } }",
    );
    write(
        &cluster,
        "survive.py",
        "import atexit, logging\n\
         def fetch():\n    try: {}[1]\n    except KeyError: logging.exception('retrying')\n\
         atexit.register(lambda: 1 / 0)\nfetch()",
    );
    let mpirun = "mpirun --mca if_base_retain_loopback 1 --mca oob_tcp_if_include lo --bind-to none -np 1";
    let crashes = [
        "python3 -c 'import numpy; numpy.ones(3)[7]'".to_owned(),
        "python3 -c 'import multiprocessing as m; m.Process(target=lambda: 1 / 0).start()'".into(),
        "python3 -c 'import os; os.abort()'".into(),
        "Rscript -e 'read.csv(\"missing.csv\")'".into(),
        "java Fail.java".into(),
        format!("{mpirun} false"),
        format!("{mpirun} lmp -in missing.lammps -log none"),
    ];
    let submit = |command: &str| cluster.sbatch("--mem=8G", &format!("sleep 3; {command}; echo done"));
    let survivor = submit("python3 survive.py");
    for job in crashes.map(|command| submit(&command)) {
        job.summary().says("COMPLETED").says("shows a crash").lacks("Next time");
    }
    let summary = survivor.summary();
    assert_eq!(summary.before.matches("Traceback").count(), 2, "{}", summary.before);
    summary.says("#SBATCH --mem=");
}

#[test]
fn an_array_gets_no_cut_until_all_its_tasks_have_ended() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch(
        "--array=1-3%1 --mem=8G",
        "sleep 3; until [ $SLURM_ARRAY_TASK_ID = 1 -o -e go ]; do sleep 0.2; done",
    );
    cluster.wait_until(&format!("sacct -n -X -j {}_2 -o state | grep RUNNING", job.id));
    let group = || cluster.json(&format!("rightsize --json {}", job.id))["groups"][0].clone();
    assert_eq!(group()["next_request"], json!([]));
    assert!(group()["held_back"][0]["reason"].as_str().unwrap().contains("have not run to their end"));
    cluster.alice("touch go");
    job.records(3);
    cluster.settle();
    assert_eq!(
        (&group()["next_request"], &group()["based_on_runs"]),
        (&json!(["--mem=100M", "--time=00:10:00"]), &json!(3))
    );
}

#[test]
fn a_smaller_input_that_completes_does_not_undo_a_kill() {
    let cluster = Cluster::shared();
    cluster.alice("mkdir 'My Project'");
    write(&cluster, "My Project/s.sh", "#!/bin/bash\n#SBATCH --mem=1G -t 10\nworkload hold=$1 sleep=3");
    for mib in [1500, 50] {
        submit(&cluster, &format!("'My Project/s.sh' {mib}")).records(1);
    }
    cluster.settle();
    assert_eq!(group_named(&cluster, "/home/alice/My Project/s.sh")["next_request"], json!(["--mem=2G"]));
    cluster.alice("rightsize fix --write 'My Project/s.sh'");
    assert_eq!(submit(&cluster, "'My Project/s.sh' 1500").outcome(), "COMPLETED 0:0");
}

#[test]
fn wrapped_jobs_are_grouped_by_their_program() {
    let cluster = Cluster::shared();
    let jobs = ["workload sleep=1", "workload sleep=2", "gzip --version"]
        .map(|command| submit(&cluster, &format!("--wrap '{command}'")));
    for job in &jobs {
        job.records(1);
    }
    cluster.settle();
    assert_eq!(
        ["wrap: workload", "wrap: gzip"].map(|name| group_named(&cluster, name)["runs"].clone()),
        [2, 1]
    );
}

#[test]
fn fix_says_why_a_run_does_not_stand_and_writes_only_if_it_is_named() {
    let cluster = Cluster::shared();
    let cases = [
        ("pilot.sh", "#SBATCH --array=0-3", "--array=0-1", 2, "ran only some of the tasks"),
        ("debug.sh", "", "--hold --mem=4G", 1, "memory: its command line overrode it"),
        ("edited.sh", "", "", 1, "before the script's body was changed"),
    ];
    let jobs = cases.map(|(file, header, options, ..)| {
        write(&cluster, file, &format!("{WASTEFUL}\n{header}\nworkload hold=100 sleep=3"));
        submit(&cluster, &format!("{options} {file}"))
    });
    jobs[1].release_once_accounted();
    cluster.alice("echo 'workload hold=5000' >>edited.sh");
    cluster.settle();
    jobs[0].records(2);
    jobs[2].records(1);
    assert_eq!(group_named(&cluster, "/home/alice/pilot.sh")["next_request"], json!([]));
    assert!(cluster.alice("rightsize history").contains("The script has been edited since"));
    for (job, (file, _, _, runs, why)) in jobs.iter().zip(cases) {
        job.records(runs);
        let refused = cluster.user("alice", &format!("rightsize fix --write {file}"));
        assert!(refused.status == 1 && refused.stderr.contains(why) && refused.stdout.is_empty());
        assert!(cluster.alice(&format!("cat {file}")).starts_with(WASTEFUL));
        assert!(
            cluster.user("alice", &format!("rightsize fix --write {file} {}", job.id)).stderr.contains(why)
        );
        assert!(cluster.alice(&format!("cat {file}")).contains("--mem=200M"));
    }
}

#[test]
fn a_job_that_the_plugin_joined_late_is_not_judged() {
    let cluster = Cluster::with_site("");
    cluster.root("cd /etc/slurm; mv plugstack.conf later; : >plugstack.conf");
    let job = cluster.sbatch(
        "--gres=gpu:1 --mem=8G",
        "gpu-load 90 18; echo worked; until [ -e go ]; do sleep 0.2; done; srun sleep 3",
    );
    job.wait_for("worked");
    cluster.root("cd /etc/slurm; mv later plugstack.conf; touch /home/alice/go");
    job.records(1);
    let report = cluster.alice(&format!("rightsize {}", job.id));
    assert!(
        report.contains("sampling began after")
            && !report.contains("[unused-gpu]")
            && !report.contains("Next time")
    );
}

#[test]
fn a_job_that_gave_up_a_node_is_not_cut() {
    // The site has no extern steps, since Slurm's own can hang on the node that is given up, and drain it.
    let cluster = Cluster::with_site("sed -i '/^PrologFlags/d' slurm.conf");
    let job = cluster.sbatch(
        "-N2 --mem=8G",
        "srun sleep 3; scontrol update JobId=$SLURM_JOB_ID NumNodes=1 >/dev/null; sleep 4",
    );
    job.summary().says("changed its size").lacks("Next time");
}

#[test]
fn a_raise_stays_within_the_limit_that_slurm_applies_and_is_accepted() {
    let cluster = Cluster::with_site("echo AccountingStorageEnforce=limits,qos >>slurm.conf");
    cluster.root(
        "sacctmgr -i add qos part MaxTRES=mem=350M Flags=DenyOnLimit; sacctmgr -i add qos big MaxTRES=mem=520M Flags=OverPartQOS,DenyOnLimit
        sacctmgr -i modify qos normal set Flags=DenyOnLimit; sacctmgr -i add account lab
        sacctmgr -i add user alice account=lab qos=normal,big DefaultQOS=normal MaxTRES=mem=450M
        scontrol create PartitionName=capped Nodes=n1,n2 QOS=part
        await as-user alice sbatch --test-only --mem=300M --wrap true",
    );
    for (options, raised) in
        [("-p capped", "--mem=350M"), ("-p capped --qos=big", "--mem=520M"), ("", "--mem=450M")]
    {
        let killed =
            cluster.sbatch(&format!("-J to{raised} --mem=300M -t 10 {options}"), "workload hold=320");
        assert_eq!(killed.summary().next_request(), [raised]);
        assert_eq!(
            cluster.sbatch(&format!("{raised} -t 10 {options}"), "workload hold=320").outcome(),
            "COMPLETED 0:0"
        );
    }
}

#[test]
fn limits_that_cannot_be_read_are_said_to_hold_the_request_back() {
    let cluster = Cluster::with_site("");
    cluster.root(r#"mv /usr/bin/scontrol /usr/bin/scontrol.real
        printf '#!/bin/sh\n[ "$4" != partition ] && exec /usr/bin/scontrol.real "$@"' >/usr/bin/scontrol; chmod +x /usr/bin/scontrol"#);
    let summary = cluster.sbatch("--mem=8G", "workload hold=100 sleep=3").summary();
    assert_eq!(
        summary.says("Held back (memory): the cluster's limits could not be read").next_request(),
        ["--time=00:10:00"]
    );
    cluster.assert_logged("n1", "the cluster's limits could not be read");
}

#[test]
fn a_job_that_is_short_of_cache_is_told_so_and_then_has_room() {
    let cluster = Cluster::shared();
    cluster.alice("head -c 400M /dev/urandom >table; sync table");
    let run = |memory: &str| {
        cluster.alice("dd if=table iflag=nocache count=0 status=none");
        cluster
            .sbatch(
                &format!("{memory} -t 10"),
                // Cache that fills the limit and is dropped before any sample has seen it counts as the job's own.
                "exec 3<table; head -c 100M table >/dev/null; sleep 2; for pass in 1 2 3 4; do cat table >/dev/null; sleep 1; done",
            )
            .summary()
    };
    let short = run("--mem=150M");
    assert!(short.findings().contains(&"memory-thrashing"));
    let roomy = run(short.next_request()[0]);
    assert_eq!((roomy.findings(), roomy.next_request()), (vec![], vec![]));
}

#[test]
fn a_stored_job_gets_its_advice_worked_out_anew() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("--mem=8G -t 10", "workload hold=100 sleep=3");
    assert_eq!(job.records(1)[0]["parts"][0]["advice"]["next_request"], json!(["--mem=200M"]));
    cluster.settings("min_memory = '1G'");
    assert_eq!(
        cluster.json(&format!("rightsize --json {}", job.id))["jobs"][0]["next_request"],
        json!(["--mem=1100M"])
    );
}
