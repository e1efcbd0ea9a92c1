//! Jobs that use GPUs as real programs do, each on a node of its own, get the right finding and no wrong one.

use crate::harness::{Cluster, Job};

/// A node's GPUs, a job on it, the findings about GPUs that are right, and words that the summary must have.
struct Scenario {
    node: &'static str,
    options: &'static str,
    script: &'static str,
    findings: &'static [&'static str],
    says: &'static [&'static str],
}

const fn on(node: &'static str, options: &'static str, script: &'static str) -> Scenario {
    Scenario { node, options, script, findings: &[], says: &[] }
}

impl Scenario {
    const fn finds(self, findings: &'static [&'static str]) -> Self {
        Self { findings, ..self }
    }

    const fn says(self, says: &'static [&'static str]) -> Self {
        Self { says, ..self }
    }
}

const UNUSED: &[&str] = &["unused-gpu"];
const SPINNING: &[&str] = &["gpu-spinning"];
const SMALLER: &[&str] = &["smaller-gpu"];
const UNHEALTHY: &[&str] = &["gpu-unhealthy"];

#[rustfmt::skip]
const NVIDIA: [Scenario; 23] = [
    on("model=h100", "-G2", "gpu-load -m 50000 95 12 & gpu-load -d 1 -m 50000 95 12"),
    on("model=h100", "-G4", "gpu-load -m 50000 -c 527 92 12").finds(UNUSED).says(&["3 of your 4 GPUs did no work", "#SBATCH --gpus=1"]),
    on("model=a100", "-G2", "gpu-load -m 30000 -c 21800 92 12").finds(UNUSED).says(&["(GPU 1) did no work", "Fewer are worth trying"]),
    on("model=a100", "-G2", "gpu-load -m 30000 92 12 & sleep 5; gpu-load -d 1 -m 15 5 0.3").finds(UNUSED),
    on("model=t4 first_percent=10", "-G2", "gpu-load -m 9000 92 12").finds(UNUSED).says(&["1 of your 2 GPUs was never used"]),
    on("fault=slow-init init_seconds=8", "-G2", "gpu-load -m 30000 92 12").finds(UNUSED).says(&["#SBATCH --gpus=1"]),
    on("model=a100", "-G2", "gpu-load -m 30000 92 12 & sleep 3; gpu-sim fault=hang; sleep 4; gpu-sim fault=none").finds(UNUSED),
    on("model=h100 cap=500", "-G2", "for d in 0 1; do (gpu-load -d $d -m 50000 -w 480 100 4; gpu-load -d $d -m 50000 -w 152 -a 0 -s 18 100 8) & done").finds(SPINNING).says(&["waiting for other GPUs"]),
    on("model=t4", "-G1", "gpu-load -m 9000 -w 68 100 4; gpu-load -m 9000 -w 29 -a 0 100 8").finds(SPINNING).says(&["likely hung"]),
    on("model=l40s", "-G2", "gpu-load -m 30000 100 12 & gpu-load -d 1 -m 30000 -w 98 -a 0 100 12").finds(SPINNING).says(&["GPU 1 looked busy"]),
    on("model=h100", "-G1", "gpu-load -m 2048 -w 160 -a 3 -s 6 99 12").finds(SMALLER).says(&["kernels fill little", "--gres=gpu:l4:1"]),
    on("model=h100", "-G1", "gpu-load -m 2048 -w 170 -a 3 -s 8 -f 6 40 12"),
    on("model=a100", "-G1", "gpu-load -m 2048 -a 35 40 12"),
    on("model=h100 fault=gpm-off", "-G1", "gpu-load -m 50000 100 12"),
    on("model=a100", "-G1", "gpu-load -m 74500 95 12"),
    on("model=a100", "-G1", "mkdir -p site-packages/jaxlib; cp /usr/local/lib/sim/empty_hook.so site-packages/jaxlib/; gpu-load -l site-packages/jaxlib/empty_hook.so -m 62500 95 12").finds(&["gpu-preallocated"]).says(&["JAX takes"]),
    on("model=a6000 celsius=83", "-G1", "gpu-load -m 30000 95 12 & sleep 3; gpu-sim xid=63"),
    on("model=h100 celsius=89", "-G1", "gpu-load -m 50000 95 12").finds(UNHEALTHY).says(&["(GPU-51a00000) on n18 ran hot"]),
    on("model=gb200", "-G2", "gpu-load -m 2048 60 12").finds(UNUSED).says(&["2 GiB or more", "never used"]),
    on("model=gb10-zeros", "-G1 --mem=8G", "gpu-load -m 3072 60 12").says(&["3 GiB", "works in the node's own memory"]),
    on("model=a100", "-G1 -c15", "gpu-load -m 30000 95 12").finds(&["stranded-gpus"]).says(&["15 of the node's 16 cores"]),
    on("model=a100", "-G1 --export=ALL,CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=50", "gpu-load -m 30000 -w 100 8 12").finds(&["gpu-waiting"]).says(&[" W "]),
    on("fault=slow-init init_seconds=16", "-G2", "gpu-load -m 30000 92 20").finds(UNUSED),
];

#[rustfmt::skip]
const BOTH_VENDORS: [Scenario; 12] = [
    on("model=a100", "-G2", "gpu-load -m 30000 92 12").finds(UNUSED).says(&["A100"]),
    on("model=mi210", "-G1", "gpu-load -m 40000 85 12").says(&["MI210"]),
    on("model=mi300x", "-G2", "gpu-load -m 100000 90 12").finds(UNUSED).says(&["never used", "#SBATCH --gpus=1"]),
    on("model=mi300x", "-G4", "gpu-load -m 100000 -c 600 90 12").finds(UNUSED).says(&["3 of your 4 GPUs did no work", "#SBATCH --gpus=1"]),
    on("model=mi300x", "-G1", "gpu-load -m 100000 100 4; gpu-load -m 100000 -w 170 -a 0 100 8").finds(SPINNING),
    on("model=mi250x", "-G4", "for d in 0 1 2 3; do (gpu-load -d $d -m 40000 100 4; gpu-load -d $d -m 40000 -w 110 -a 0 100 8) & done").finds(SPINNING).says(&["4 GPUs looked busy"]),
    on("model=mi300x revision=9", "-G1", "gpu-load -m 8000 8 12").finds(&["gpu-waiting", "smaller-gpu"]).says(&["--gres=gpu:mi210:1"]),
    on("model=mi300x celsius=95", "-G1", "gpu-load -m 100000 95 12 & sleep 4; gpu-sim fault=reset; sleep 1; gpu-sim fault=none"),
    on("model=mi210", "-G1", "gpu-load -m 40000 95 12 & sleep 4; gpu-sim ecc=2").finds(UNHEALTHY).says(&["2 uncorrected memory errors"]),
    on("model=mi300a", "-G1 --mem=8G", "gpu-load -m 20480 90 12").says(&["20 GiB", "works in the node's own memory"]),
    on("model=mi300x mig=1", "-G1", "gpu-load -m 5120 5 12").says(&["MI300X part", "load not measured, 5 GiB"]),
    on("model=mi210", "-G1", "gpu-load -m 40000 0 8; gpu-load -m 40000 90 4").finds(&["gpu-idle-phase"]),
];

/// Slurm calls every GPU here a "card". Two more nodes, which never run, offer smaller types.
fn site(scenarios: &[Scenario]) -> String {
    let mut lines = vec![
        "sed -i '/^NodeName/d; /^PartitionName/d' slurm.conf; : >gres.conf; echo SlurmdTimeout=90 >>slurm.conf".to_owned(),
        "node() { echo NodeName=n$1 Port=$((17000 + $1)) CPUs=16 RealMemory=64000 Gres=gpu:$2:4 >>slurm.conf; }".into(),
        "node 98 l4; node 99 mi210; echo PartitionName=small Nodes=n[98-99] >>slurm.conf".into(),
    ];
    for (number, scenario) in (1..).zip(scenarios) {
        let is_amd = scenario.node.starts_with("model=mi");
        let (files, program) =
            if is_amd { ("dri/renderD[128-131]", "/cluster/amd-node") } else { ("nvidia[0-3]", "gpu-sim") };
        lines.push(format!(
            "node {number} card; echo n{number} >>/cluster/nodes
            echo 'NodeName=n{number} Name=gpu Type=card File=/dev/{files}' >>gres.conf
            echo '[ $HOSTNAME != n{number} ] || {program} {}' >>/cluster/node-site",
            scenario.node
        ));
    }
    lines.push(format!("echo PartitionName=main Nodes=n[1-{}] Default=YES >>slurm.conf", scenarios.len()));
    lines.join("\n")
}

fn check(scenarios: &[Scenario]) {
    let cluster = Cluster::with_site(&site(scenarios));
    let submit = |(number, scenario): (u32, &Scenario)| {
        cluster.sbatch(
            &format!("-J n{number} -w n{number} -N1 {}", scenario.options),
            &format!("{}\nwait", scenario.script),
        )
    };
    let jobs: Vec<Job<'_>> = (1..).zip(scenarios).map(submit).collect();
    let mut wrong = Vec::new();
    for (job, scenario) in jobs.iter().zip(scenarios) {
        let summary = job.summary();
        if summary.gpu_findings() != scenario.findings
            || !scenario.says.iter().all(|words| summary.mentions(words))
        {
            wrong.push(format!(
                "{}: {}\n{:?} {:?}\n{}",
                scenario.node, scenario.script, scenario.findings, scenario.says, summary.text
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    // A stall that a checkpoint sees is logged.
    cluster.complaints("n1");
}

#[test]
fn on_nvidia_gpus() {
    check(&NVIDIA);
}

#[test]
fn on_a_cluster_with_amd_gpus_beside_nvidias() {
    check(&BOTH_VENDORS);
}
