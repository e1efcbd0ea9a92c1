use proptest::prelude::*;

use super::{report, rules_page, summary};
use crate::advice::{Assessment, Policy};
use crate::model::fixtures::{HOUR, Spec, inventory, known, program};
use crate::model::{Bytes, Measured, MemoryRequest, NodeReport, Program, Programs, Run, Seconds};

fn assessed(job: Run) -> [Assessment; 1] {
    [Assessment::of(job, &inventory(), &Policy::default())]
}

fn wasteful() -> Spec {
    Spec {
        cpus_per_task: 16,
        memory: MemoryRequest::PerNode(Bytes::gib(128)),
        time_limit: HOUR * 24.0,
        work: vec![(Seconds(1000.0), 1.0), (Seconds(10_000.0), 3.3), (Seconds(560.0), 4.0)],
        peak: Bytes::mib(21_914),
        ..Spec::with_gpus(2, &[0.88])
    }
}

#[test]
fn a_wasteful_job() {
    insta::assert_snapshot!(summary(&assessed(wasteful().run())));
}

#[test]
fn two_nodes_of_which_one_lost_its_gpus() {
    let job = Spec { nodes: 2, ..wasteful() }
        .run_with(|usage| usage.gpus = Measured::missing("the NVIDIA driver is not loaded"));
    insta::assert_snapshot!(summary(&assessed(job)));
}

#[test]
fn five_hundred_and_twelve_gpus_fit_forty_lines() {
    let spec = Spec { nodes: 64, gpus_per_node: 8, gpu_loads: vec![0.9; 7], ..wasteful() };
    let job = assessed(spec.run_with(|usage| *known(&mut known(&mut usage.gpus)[3].utilization) = 0.12));
    insta::assert_snapshot!(summary(&job));
    assert_eq!(report(&job).lines().filter(|line| line.starts_with("  GPU ")).count(), 512);
}

#[test]
fn a_script_of_stages() {
    let named = vec![
        program("nvidia-smi", 0.0..3.2, 0.0, Bytes::mib(20)),
        program("wget", 0.0..0.1, 0.1, Bytes::mib(8)),
        program("bwa mem", 0.1..1.0, 3.0, Bytes::gib(6)),
        program("samtools sort", 0.1..1.1, 0.3, Bytes::gib(2)),
        program("gzip", 1.1..1.15, 1.0, Bytes::mib(2)),
        Program { made_peak: true, ..program("java picard.jar", 1.15..1.2, 2.0, Bytes::mib(21_914)) },
        Program {
            gpus: vec![0],
            gpu_memory_peak: Some(Bytes::gib(31)),
            ..program("python train.py", 1.2..3.2, 3.3, Bytes::gib(9))
        },
    ];
    let job = assessed(
        wasteful().run_with(|usage| usage.programs = Some(Programs { named, other_memory_peak: None })),
    );
    insta::assert_snapshot!(summary(&job) + &report(&job));
}

#[test]
fn trivial_waste_gets_one_line_until_it_adds_up() {
    let small = || Spec {
        cpus_per_task: 2,
        memory: MemoryRequest::PerNode(Bytes::gib(4)),
        time_limit: HOUR / 2.0,
        work: vec![(Seconds(90.0), 1.0)],
        peak: Bytes::mib(200),
        ..Spec::new()
    };
    let mut job = assessed(small().run());
    let brief = summary(&job);
    assert!(
        brief.contains("Too little was wasted") && !brief.contains(['*', '[']) && !brief.contains("SBATCH"),
        "{brief}"
    );
    assert!(brief.lines().count() <= 12 && report(&job).contains("#SBATCH --mem="), "{brief}");

    job[0].advice.based_on_runs = 20;
    assert!(summary(&job).contains("#SBATCH --mem="));
    let larger = [
        Spec { cpus_per_task: 4, ..small() },
        Spec { memory: MemoryRequest::PerNode(Bytes::gib(8)), ..small() },
        Spec { time_limit: HOUR * 4.0, ..small() },
        Spec { work: vec![(HOUR / 3.0, 1.0)], ..small() },
        Spec { peak: Bytes::mib(4000), ..small() },
    ];
    for spec in larger {
        let text = summary(&assessed(spec.run()));
        assert!(text.contains("Next time") && !text.contains("core-hours"), "{text}");
    }
}

#[test]
fn the_table_calls_hardware_threads_threads() {
    let mut inventory = inventory();
    inventory.partitions[0].shapes[0].threads_per_core = 2;
    let text = summary(&[Assessment::of(wasteful().run(), &inventory, &Policy::default())]);
    assert!(text.contains("CPU       16 threads     3.1 threads, peak 4.0"), "{text}");
    assert!(text.contains("8 cores (16 threads)"), "{text}");
}

#[test]
fn the_rules_page_is_current() {
    assert!(
        rules_page() == include_str!("../../docs/rules.md"),
        "run: rightsize explain --markdown >docs/rules.md"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..crate::testing::seeded() })]

    #[test]
    fn any_job_and_any_text_stay_within_the_frame(
        text in "(.|\n|\r|\x1b|==== end rightsize|==== rightsize: job ){0,60}",
        nodes in 1..12_u32,
        gpus_per_node in 0..9_u32,
        is_missing: bool,
    ) {
        let mut job = Spec { nodes, gpus_per_node, ..wasteful() }.run_with(|usage| {
            let stage = |number: u32| {
                let hours = f64::from(number) / 2.0..f64::from(number + 1) / 2.0;
                let memory = Bytes::gib(if number == 2 { 21 } else { 1 });
                Program { made_peak: number == 2, ..program(&format!("{text}{number}"), hours, 3.0, memory) }
            };
            usage.programs = Some(Programs { named: (0..6).map(stage).collect(), other_memory_peak: None });
            for gpu in known(&mut usage.gpus) {
                gpu.identity.name = text.clone();
                gpu.interrupted = is_missing.then(|| text.clone().into());
            }
        });
        job.submission.name = Some(text.clone());
        job.nodes[0].name = text.clone();
        if is_missing && nodes > 1 {
            job.nodes[0].report = NodeReport::Missing(text.clone().into());
        }
        let summary = summary(&assessed(job));
        let lines: Vec<&str> = summary.lines().collect();
        prop_assert!(lines.iter().all(|line| line.len() <= 80 && line.bytes().all(|byte| (b' '..=b'~').contains(&byte))), "{summary}");
        let markers: Vec<usize> = (0..lines.len()).filter(|&index| lines[index].starts_with("==== ")).collect();
        prop_assert_eq!(markers, [0, lines.len() - 1], "{}", summary);
        prop_assert!(lines.len() <= 40 || text.len() > 40, "{summary}");
    }
}
