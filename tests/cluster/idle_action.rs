//! `idle_action`: every abandoned job ends within a minute of its limit, and no working one does.

use crate::harness::{Cluster, Job, more_nodes, release};

const LIMIT: u32 = 16;
const SETTINGS: &str = "idle_limit = '16s'\ncheckpoint = '1s'\nidle_warning = 'off'\n";
/// A script that ends with this does nothing until the test lets it go.
const REST: &str = "until [ -e /home/alice/go ]; do sleep 1; done";
/// The nodes that this leaves out are kept for particular scenarios.
const USUAL_NODES: &str = "-x n[9-12]";

/// Each has a name, options and a script. None does more than a few seconds' work before it is abandoned.
#[rustfmt::skip]
const ABANDONED: [(&str, &str, &str); 17] = [
    ("never used", "-G1", "sleep 900"),
    ("finished but stays", "-G1", "gpu-load 90 3; sleep 900"),
    ("holds a model", "-G1", "gpu-load -m 30000 0 900"),
    ("idle notebook", "-G1", "python3 -m ipykernel_launcher -f kernel.json"),
    ("deadlocked R", "-G1", "sleep 900 | Rscript -e 'readLines(file(\"stdin\"))'"),
    ("polls for a file", "-G1", "while sleep 2; do date; done"),
    ("half a progress bar", "-G1", "printf '42%%'; sleep 900"),
    ("output is data", "-G1 -o result.json", "echo '{\"a\": 1}'; sleep 900"),
    ("empty output", "-G1 -o empty.out", "sleep 900"),
    ("output is off", "-G1 --rightsize=off", "sleep 900"),
    ("two nodes", "-N2 --gres=gpu:1", "srun sleep 900"),
    ("second node never used", "-N2 --gres=gpu:1", "sleep 900"),
    ("tries to hide", "-G1 --gpu-sample=off", "sleep 900"),
    ("samples seldom", "-G1 --gpu-sample=10m", "sleep 900"),
    ("saves on its signal", "-G1", "#SBATCH --signal=B:USR1@10\ntrap 'workload spin=3; echo saved' USR1; while sleep 1; do :; done"),
    ("step saves and exits", "-G1 --signal=USR2@10", "srun bash -c 'trap \"echo saved; exit\" USR2; sleep 900 & wait'"),
    ("steps of its own", "-G2 -n2", "srun -n1 -G1 --exact --mem=100M sleep 900 & srun -n1 -G1 --exact --mem=100M sleep 900"),
];

/// Each goes on for as long as the test does, and must then complete.
#[rustfmt::skip]
const SPARED: [(&str, &str, &str); 19] = [
    ("trains", "-G1", "gpu-load 90 900 &"),
    ("light load", "-G1", "gpu-load 2 900 &"),
    ("serves now and then", "-G1", "while sleep 9; do gpu-load 30 0.5; done &"),
    ("one of two GPUs", "-G2", "gpu-load -d 1 90 900 &"),
    ("one of two nodes", "-N2 --gres=gpu:1", "srun bash -c '[ $SLURM_NODEID = 0 ] || gpu-load 90 900' &"),
    ("compiles", "-G1", "echo 'class A {}' >A.java; while javac A.java; do sleep 2; done &"),
    ("computes on the other node", "-N2 --gres=gpu:1", "srun bash -c '[ $SLURM_NODEID = 0 ] || while workload cpu=1 sleep=2; do :; done' &"),
    ("downloads slowly", "-G1", "perl -e 'open F, \">/dev/null\"; while (1) { syswrite F, \"x\" x 300000; sleep 1 }' &"),
    ("streams over TCP", "-G1", r#"perl -MIO::Socket -e '$l = IO::Socket::INET->new(Listen => 1, LocalAddr => "127.0.0.1"); $c = IO::Socket::INET->new("127.0.0.1:" . $l->sockport); $s = $l->accept; while (1) { send $c, "x" x 30000, 0; recv $s, $b, 30000, 0; select undef, undef, undef, 0.1 }' &"#),
    ("fills memory", "-G1 --mem=2G", "perl -e 'while (1) { push @all, chr(rand 99) x 2500000; sleep 1 }' &"),
    ("wakes after its warning", "-G1", "(until grep -q 'will be cancelled' slurm-$SLURM_JOB_ID.out; do sleep 0.5; done; gpu-load 90 900) &"),
    ("has no GPU", "", ""),
    ("exempt account", "-G1 -A course", ""),
    ("exempt QOS", "-G1 -q debug", ""),
    ("exempt partition", "-G1 -p viz", ""),
    ("nobody waits", "-G1 -x n1 -w n9", ""),
    ("no driver", "-G1 -x n1 -w n10", ""),
    ("no driver on one node", "-N2 --gres=gpu:1 -x n1 -w n11,n10", "srun true"),
    ("loses one node's sampler", "-N2 --gres=gpu:1 -x n1 -w n11,n12", "srun true; echo started"),
];

/// Real programs are installed only beside the oldest release.
fn has_programs() -> bool {
    release() == "22.05"
}

fn can_run((.., script): &(&str, &str, &str)) -> bool {
    has_programs() || !["python3", "Rscript", "javac"].iter().any(|program| script.contains(program))
}

fn start<'a>(cluster: &'a Cluster, (name, options, script): (&str, &str, &str)) -> Job<'a> {
    cluster.sbatch(&format!("-J \"{name}\" {USUAL_NODES} {options}"), script)
}

fn accounted(cluster: &Cluster, job: &str, field: &str) -> String {
    cluster.root(&format!("sacct -nPX -j {job} -o {field}")).trim().to_owned()
}

#[test]
fn every_abandoned_job_is_cancelled_and_no_working_one() {
    let site = format!("{}\necho PartitionName=viz Nodes=ALL >>slurm.conf", more_nodes(15));
    let cluster = if has_programs() { Cluster::with_programs(&site) } else { Cluster::with_site(&site) };
    cluster.root("sacctmgr -i add qos debug; on n10 gpu-sim fault=no-driver");
    cluster.settings(&format!(
        "{SETTINGS}idle_action = 'cancel'\ngpu_sampling = 'forced'\nidle_exempt_users = ['bob']\n\
         idle_exempt_accounts = ['course']\nidle_exempt_qos = ['debug']\nidle_exempt_partitions = ['viz']"
    ));
    let mut spared = Vec::new();
    for (name, options, script) in SPARED.into_iter().filter(can_run) {
        spared.push(start(&cluster, (name, options, &format!("{script}\n{REST}"))));
    }
    spared.last().unwrap().wait_for("started");
    cluster.node("n12", r#"sleep 9; kill -KILL $(pgrep -f '[r]ightsize-sampler job .*"node":"n12"')"#);
    spared.push(cluster.sbatch_as("bob", &format!("-G1 {USUAL_NODES}"), "until [ -e go ]; do sleep 1; done"));
    let abandoned: Vec<_> =
        ABANDONED.into_iter().filter(can_run).map(|scenario| start(&cluster, scenario)).collect();
    let array = cluster.sbatch(
        &format!("-G1 -a 1-2 {USUAL_NODES}"),
        &format!("[ $SLURM_ARRAY_TASK_ID = 2 ] || gpu-load 90 900 &\n{REST}"),
    );
    let sessions = [
        ("salloc", "-G1 sleep 900"),
        (
            "srun",
            "-N2 --gres=gpu:1 --signal=USR1@5 bash -c 'trap \"echo saved\" USR1; while sleep 1; do :; done'",
        ),
    ];
    for (command, rest) in sessions {
        cluster.alice(&format!("setsid -f {command} -J {command} {USUAL_NODES} {rest} >{command}.txt 2>&1"));
    }
    cluster.wait_until("test $(squeue -h -n salloc,srun -t running | wc -l) = 2");
    let waiter = cluster.sbatch("-N14 --gres=gpu:4 -x n9", "true");

    let session_ids =
        sessions.map(|(name, _)| cluster.root(&format!("squeue -h -n {name} -o %i")).trim().to_owned());
    let ids =
        abandoned.iter().map(|job| job.id.to_string()).chain([format!("{}_2", array.id)]).chain(session_ids);
    for id in ids {
        cluster.wait_until(&format!("sacct -nX -j {id} -o state | grep -qE 'CANC|COMPLETED|FAILED'"));
        let [name, elapsed, comment] =
            ["jobname", "elapsedraw", "admincomment"].map(|field| accounted(&cluster, &id, field));
        eprintln!("{name}: ended after {elapsed} s, with {comment:?}");
        assert!((LIMIT..LIMIT + 60).contains(&elapsed.parse().unwrap()), "{name}");
        assert!(comment.starts_with("rightsize: ") && comment.contains("been idle for 0:00:16"), "{name}");
    }
    for (job, (name, options, script)) in abandoned.iter().zip(ABANDONED.into_iter().filter(can_run)) {
        let beside = || job.file(&format!("rightsize-{}.txt", job.id));
        let told = match options.split_once("-o ") {
            Some((_, "result.json")) => beside(),
            Some((_, empty)) => beside() + &job.file(empty),
            None => job.output(),
        };
        let (before, after) = told.split_once("cancelled: its ").unwrap_or_else(|| panic!("{name}: {told}"));
        assert!(
            before.contains("Unless it goes back to work")
                && after.contains("saved\n") == script.contains("saved"),
            "{name}: {told}"
        );
    }
    assert!(!cluster.alice("cat result.json").contains("rightsize"));
    assert!(cluster.alice("cat empty.out").contains(" is cancelled: "));
    for (name, _) in sessions {
        let told = cluster.alice(&format!("cat {name}.txt"));
        assert!(told.contains("Unless it goes back to work") && told.contains("cancelled: its "), "{told}");
        assert_eq!(told.contains("saved\n"), name == "srun", "{told}");
    }

    cluster.root(&format!(
        "scancel {}; touch /home/alice/go /home/bob/go; pkill -u alice -x salloc || true",
        waiter.id
    ));
    for job in &spared {
        assert_eq!(job.outcome(), "COMPLETED 0:0", "{}", accounted(&cluster, &job.id.to_string(), "jobname"));
    }
    cluster.settle();
    assert_eq!(accounted(&cluster, &format!("{}_1", array.id), "state"), "COMPLETED");
    let log = cluster.complaints("n*");
    for cause in
        ["user is exempt", "account is exempt", "QOS is exempt", "partition is exempt", "while nobody waits"]
    {
        assert!(log.contains(cause), "{cause}: {log}");
    }
}

#[test]
fn a_dry_run_only_logs_and_a_site_can_drop_both_conditions() {
    let cluster = Cluster::shared();
    let settings =
        "idle_limit = '5s'\ncheckpoint = '500ms'\nidle_needs_waiting = false\nidle_spare_busy = false";
    cluster.settings(&format!("{settings}\nidle_action = 'dry-run'"));
    let job = cluster.sbatch(
        "-w n1 -G1 --signal=B:USR1@1",
        "trap 'echo signalled' USR1; while workload cpu=0.3 sleep=0.7; do :; done",
    );
    cluster.assert_logged(
        "n1",
        &format!("job {}: dry run: it would be cancelled, since its GPUs were idle for 0:00:05", job.id),
    );
    assert_eq!(
        cluster.alice(&format!("cat slurm-{0}.out; squeue -h -j {0} -O state:,admin_comment:", job.id)),
        "RUNNING(null)\n"
    );

    for (mistake, logged) in [
        ("partitions = ['mian']", "which is no partition"),
        ("users = ['alcie']", "whom this node does not know"),
    ] {
        cluster.settings(&format!("{settings}\nidle_action = 'cancel'\nidle_exempt_{mistake}"));
        cluster.assert_logged("n1", logged);
    }

    cluster.root(&format!("scontrol update jobid={} admincomment='ticket 7'", job.id));
    cluster.settings(&format!("{settings}\nidle_action = 'cancel'"));
    assert!(job.outcome().starts_with("CANCELLED") && job.summary().before.contains("signalled\n"));
    cluster.settle();
    let reason =
        "ticket 7; rightsize: cancelled: its GPU has been idle for 0:00:05 or more, which is the limit here";
    assert_eq!(accounted(&cluster, &job.id.to_string(), "admincomment"), reason);
    cluster.assert_logged("n1", &format!("job {}: it was cancelled", job.id));
}
