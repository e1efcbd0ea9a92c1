use proptest::prelude::*;

use super::*;

/// Each tie as `resource kind amount`, with memory in MiB.
fn ties(body: &str) -> String {
    let facts = facts(format!("#!/bin/bash\n{body}\n").as_bytes(), &[]);
    let describe = |tie: &Tie| {
        let unit = if tie.resource == crate::model::Resource::Memory { 1 << 20 } else { 1 };
        let amount = tie.amount.map(|amount| format!(" {}", amount / unit)).unwrap_or_default();
        format!("{:?} {:?}{amount}", tie.resource, tie.kind)
    };
    facts.ties.iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn assert_ties(cases: &[(&str, &str)]) {
    let wrong: Vec<_> = cases
        .iter()
        .map(|(body, expected)| (body, expected, ties(body)))
        .filter(|(_, expected, found)| found != *expected)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn sizes_written_into_commands_are_ties() {
    assert_ties(&[
        ("export OMP_NUM_THREADS=6", "Cores Size 6"),
        ("THREADS=12\nSTAR --runThreadN $THREADS \\\n  --genomeDir g", "Cores Size 12"),
        ("tool --threads=\"${2:-8}\"", "Cores Size 8"),
        ("bwa mem -t 16 ref.fa a.fq", "Cores PossibleSize 16"),
        ("python - <<E\nwith Pool(4) as pool: pass\nE", "Cores Size 4"),
        ("java -Xmx7g -jar tool.jar", "Memory Size 7168"),
        ("HEAP=3G\ngatk --java-options \"-Xmx${HEAP}\" Call", "Memory Size 3072"),
        ("sort -S 2G big.txt", "Memory Size 2048"),
        ("node --max-old-space-size=4096 a.js", "Memory Size 4096"),
        ("torchrun --nproc_per_node=4 train.py", "Gpus Size 4"),
        ("python a.py --device cuda:1", "Gpus Size 2"),
        ("CUDA_VISIBLE_DEVICES=0,3 ./a", "Gpus Size 4"),
        ("train --gpus 0,1", "Gpus Size 2"),
    ]);
}

#[test]
fn steps_tie_what_they_name() {
    assert_ties(&[
        ("srun -c 8 work", "Cores StepShare 8"),
        ("srun --mem=8G work", "Memory StepShare 8192"),
        ("srun --mem-per-cpu 2G work", "Memory StepShare"),
        ("srun --gres=gpu:2 work", "Gpus StepShare 2"),
        ("export SRUN_CPUS_PER_TASK=4\nsrun work", "Cores Size 4"),
        ("export SLURM_CPUS_PER_TASK=4\nsrun -c $SLURM_CPUS_PER_TASK work", "Cores Size 4"),
        (
            "OPTS=(-c 8 --mem=6G)\nsrun \"${OPTS[@]}\" work",
            "Memory Size 6144, Cores StepShare 8, Memory StepShare 6144",
        ),
        (
            "run([\"srun\", \"-n\", \"1\", \"-c\", \"4\", \"--mem\", \"3G\", \"work\"])",
            "Cores StepShare 4, Memory StepShare 3072",
        ),
        ("srun -n 4 work", "Cores TotalCores 4"),
        ("srun -c $WHATEVER work", "Cores StepShare"),
        ("srun --mem=1G a &\nsrun --mem=1G b &\nwait", "Memory StepShare, Cores ConcurrentSteps"),
        ("for i in 1 2; do srun --exact a $i > log 2>&1 & done; wait", "Cores ConcurrentSteps"),
        ("mpirun --bind-to core -np 8 ./a.out -n 3", "Cores TotalCores 8"),
    ]);
}

#[test]
fn computing_with_the_allocation_is_a_tie() {
    assert_ties(&[
        ("tool -w $((SLURM_CPUS_PER_TASK - 1))", "Cores Arithmetic"),
        ("N=${SLURM_CPUS_PER_TASK:-1}\ntool -w $(( N/2 ))", "Cores Arithmetic"),
        ("tool -w $(expr $(nproc) - 2)", "Cores Arithmetic"),
        ("python -c 'Pool(int(os.environ[\"SLURM_CPUS_PER_TASK\"]) - 1)'", "Cores Arithmetic"),
        ("n = int(os.environ.get('SLURM_CPUS_PER_TASK', '1'))\nPool(n-1)", "Cores Arithmetic"),
        ("n <- as.integer(Sys.getenv(\"SLURM_CPUS_PER_TASK\"))\nmakeCluster(n - 1)", "Cores Arithmetic"),
        ("[ \"$SLURM_CPUS_PER_TASK\" -ge 8 ] || exit 1", "Cores Arithmetic"),
        ("xargs -n1 -P $SLURM_CPUS_PER_TASK wget < urls", "Cores Workers"),
        ("python -c \"import os; n=int(os.environ['SLURM_CPUS_PER_TASK']); Pool(n-1)\"", "Cores Arithmetic"),
        (
            "Rscript -e 'n <- as.integer(Sys.getenv(\"SLURM_CPUS_PER_TASK\")); f(mc.cores = n - 1)'",
            "Cores Arithmetic",
        ),
        ("HALF=$(echo \"$SLURM_CPUS_PER_TASK\" | awk '{print int($1/2)}')", "Cores Arithmetic"),
        ("LEFT=$(squeue -h -j $SLURM_JOB_ID -o %L)", "Time Arithmetic"),
        ("cat urls | parallel curl -O", "Cores Workers"),
        ("tool --budget $((SLURM_MEM_PER_NODE - 2000))", "Memory Arithmetic"),
        ("java -jar tool.jar", "Memory DefaultHeap"),
    ]);
}

#[test]
fn good_practice_comments_and_other_jobs_are_no_ties() {
    let bodies = [
        "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK",
        "export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}\nsrun work",
        "export OMP_NUM_THREADS=1",
        "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK",
        "srun -c $SLURM_CPUS_PER_TASK work 2>&1 && srun more",
        "bowtie2 -p $SLURM_CPUS_PER_TASK -1 a.fq -2 b.fq",
        "N=$SLURM_CPUS_PER_TASK\ntool --threads $N -n 5 --out runs/$N/result > log",
        "tool --threads $SLURM_CPUS_PER_TASK > 1.log",
        "# java -Xmx7g\nwork # was srun -c 8",
        "echo \"memory: $SLURM_MEM_PER_NODE, with --threads 8\"",
        "sbatch --mem=64G -c 32 next.sh",
        "torchrun --nproc_per_node=$SLURM_GPUS_ON_NODE train.py",
        "module load java 17\njava -version",
        "srun --mem=0 --time=60 work",
    ];
    assert_ties(&bodies.map(|body| (body, "")));
}

#[test]
fn directives_that_undo_or_ignore_a_change_are_ties() {
    assert_ties(&[
        ("#PBS -l walltime=08:00:00,mem=8gb\nwork", "Memory ForeignDirective, Time ForeignDirective"),
        ("#BSUB -W 4:00\nwork", "Time ForeignDirective"),
        ("#SBATCH --ignore-pbs\n#PBS -l walltime=08:00:00\nwork", ""),
        ("set -e\n#SBATCH --mem=8G\nwork", "Memory IgnoredDirective"),
        ("#SBATCH --mem=8G\nset -e\n#SBATCH --mem=9G\nwork", ""),
        ("sbatch <<END\n#!/bin/bash\n#SBATCH -t 5\nwork\nEND", "Time InnerScript"),
    ]);
}

#[test]
fn a_tie_names_its_file_and_line_and_quotes_nothing_else() {
    let script = b"#!/bin/bash\r\ncd code\r\nTOKEN=secret python \"my fit.py\" --threads 4\r\n";
    assert_eq!(named_files(script), ["code/my fit.py"]);
    let named = NamedFile { name: "fit.py".into(), text: b"import os\n\nmodel.to('cuda:1')\n".into() };
    let found: Vec<_> =
        facts(script, &[named]).ties.into_iter().map(|tie| (tie.file, tie.line, tie.text)).collect();
    assert_eq!(found, [(None, 3, "--threads 4".into()), (Some("fit.py".into()), 3, "cuda:1".into())]);
}

#[test]
fn a_programs_arguments_are_the_cores_only_if_the_script_passes_those() {
    let quoted = |command: &str| {
        let named = NamedFile { name: "a.py".into(), text: b"n = int(sys.argv[1])\nPool(n - 1)\n".into() };
        facts(command.as_bytes(), &[named]).ties.into_iter().map(|tie| tie.text).collect::<Vec<_>>()
    };
    assert_eq!(quoted("python a.py $SLURM_CPUS_PER_TASK"), ["n - 1"]);
    assert_eq!(quoted("OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK python a.py $SLURM_ARRAY_TASK_ID"), [""; 0]);
    assert_eq!(named_files(b"python3 -u -m pkg.train"), ["pkg/train.py", "pkg/train/__main__.py"]);
}

#[test]
fn the_body_hash_leaves_out_only_the_sbatch_lines() {
    let hash = |script: &str| facts(script.as_bytes(), &[]).body_hash;
    assert_eq!(
        hash("#!/bin/sh\n#SBATCH -c 8\nwork 1\n"),
        hash("#!/bin/sh\n#SBATCH -c 2\n#SBATCH -t 5\nwork 1\n")
    );
    assert_ne!(hash("#!/bin/sh\nwork 1\n"), hash("#!/bin/sh\nwork 2\n"));
}

#[test]
fn the_program_is_named_without_its_arguments() {
    for (script, expected) in [
        ("module load x\ncd /data && srun -n 2 ./bin/lmp -in a", "lmp"),
        ("export A=1\nA=2 time /opt/bin/python3 -u train.py --seed 4", "python3 train.py"),
        ("python -m distributed.cli.dask_worker tcp://10.0.0.1:4", "python distributed.cli.dask_worker"),
        ("python -c 'secret()'", "python"),
    ] {
        assert_eq!(program(script.as_bytes()).as_deref(), Some(expected));
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_text_can_be_searched(script in r#"(srun |-c|--mem=|\$\(\(|\$\{?N\}?|N=|SLURM_CPUS_PER_TASK|#PBS |mem=|#SBATCH |cuda:|[-0-9 \n\\"'é&|;\x01]){0,40}"#) {
        let facts = facts(script.as_bytes(), &[]);
        prop_assert!(facts.ties.len() <= MAX_TIES);
        prop_assert!(facts.ties.iter().all(|tie| (1..=script.lines().count()).contains(&(tie.line as usize))));
    }
}
