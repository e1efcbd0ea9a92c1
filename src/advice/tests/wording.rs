//! A run for each rule that brings out that finding alone, and a snapshot of what it says.

use crate::advice::{Policy, RULES, Unstarted, advise};
use crate::model::fixtures::{HOUR, Spec, inventory, known, series};
use crate::model::{Bytes, Framework, GpuUsage, JobState, NodeReport, NodeShape, Partition, Run, Seconds};

fn with_gpu(load: f32, change: impl FnOnce(&mut GpuUsage)) -> Run {
    Spec { work: vec![(HOUR, 0.5)], cpus_per_task: 2, ..Spec::with_gpus(1, &[load]) }
        .run_with(|usage| change(&mut known(&mut usage.gpus)[0]))
}

fn holding(memory: Bytes) -> impl FnOnce(&mut GpuUsage) {
    move |gpu| (*known(&mut gpu.memory_peak), gpu.memory_series) = (memory, series([(HOUR, memory.as_f64())]))
}

fn example(rule: &str) -> Run {
    let base = Spec::new();
    match rule {
        "cut-did-harm" => base.run(),
        "excess-memory" => Spec { peak: Bytes::mib(1300), ..base }.run(),
        "out-of-memory" => {
            Spec { peak: Bytes::gib(8), ..base }.run_with(|usage| known(&mut usage.memory).oom_kills = 1)
        }
        "memory-thrashing" => Spec { peak: Bytes::mib(200), ..base }.run_with(|usage| {
            let memory = known(&mut usage.memory);
            memory.peak_with_cache = Some(Bytes::gib(8));
            memory.refaulted = Some(Bytes::gib(90));
            memory.files.as_mut().unwrap().open = Bytes::gib(20);
        }),
        "memory-tight" => Spec { peak: Bytes::mib(7700), ..base }.run(),
        "memory-growing" => base.run_with(|usage| {
            let slices =
                (1..=50).map(|slice| (HOUR / 50.0, Bytes::gib(5).as_f64() * f64::from(slice) / 50.0));
            known(&mut usage.memory).series = series(slices);
        }),
        "idle-session" => {
            let mut job = Spec { work: vec![(HOUR, 0.01)], ..Spec::with_gpus(1, &[]) }.run();
            job.submission.has_terminal = true;
            job
        }
        "excess-cpus" => Spec { cpus_per_task: 16, ..base }.run(),
        "serial-code" => Spec { work: vec![(HOUR, 1.0)], ..base }.run(),
        "io-bound" => Spec { work: vec![(HOUR, 0.2)], ..base }
            .run_with(|usage| known(&mut usage.cpu).threads.as_mut().unwrap().blocked = HOUR * 0.8),
        "oversubscribed" => {
            base.run_with(|usage| known(&mut usage.cpu).threads.as_mut().unwrap().runnable = vec![(64, HOUR)])
        }
        "unused-nodes" => {
            let mut job = Spec { nodes: 2, ..base }.run();
            job.nodes[1].report = NodeReport::NoStep;
            job
        }
        "imbalance" => Spec::with_gpus(2, &[0.95, 0.35]).run(),
        "excess-time" => Spec { time_limit: HOUR * 24.0, ..base }.run(),
        "timeout" => Spec { time_limit: HOUR, state: JobState::Timeout, ..base }.run(),
        "unused-gpu" => Spec::with_gpus(2, &[0.9]).run(),
        "gpu-starved" => Spec { work: vec![(HOUR, 4.0)], ..Spec::with_gpus(1, &[0.2]) }.run(),
        "gpu-waiting" => with_gpu(0.06, |_| ()),
        "gpu-idle-phase" => {
            with_gpu(0.25, |gpu| gpu.utilization_series = series([(HOUR * 0.7, 0.0), (HOUR * 0.3, 0.85)]))
        }
        "gpu-spinning" => {
            with_gpu(1.0, |gpu| gpu.power_series = series([(HOUR * 0.4, 350.0), (HOUR * 0.6, 80.0)]))
        }
        "smaller-gpu" => with_gpu(0.32, |gpu| {
            holding(Bytes::gib(9))(gpu);
            gpu.memory_activity = Some(0.1);
        }),
        "stranded-gpus" => Spec { cpus_per_task: 126, ..Spec::with_gpus(1, &[0.9]) }.run(),
        "gpu-preallocated" => with_gpu(0.9, |gpu| {
            holding(Bytes::gib(60))(gpu);
            gpu.frameworks = Some(vec![Framework::Jax]);
        }),
        "gpu-memory-tight" => with_gpu(0.9, |gpu| *known(&mut gpu.memory_peak) = Bytes::gib(78)),
        "gpu-unhealthy" => with_gpu(0.9, |gpu| gpu.health.slowed = HOUR * 0.3),
        "short-tasks" => Spec {
            work: vec![(Seconds(40.0), 3.5)],
            time_limit: Seconds(600.0),
            peak: Bytes::mib(6500),
            ..base
        }
        .run(),
        _ => panic!("{rule} has no example"),
    }
}

#[test]
fn each_rule_has_its_wording() {
    let mut inventory = inventory();
    let shape = NodeShape {
        gpus: vec![("3g.20gb".into(), 4), ("1g.10gb".into(), 7)],
        ..inventory.partitions[0].shapes[0].clone()
    };
    inventory.partitions.push(Partition {
        name: "slices".into(),
        open_to_all: true,
        shapes: vec![shape],
        ..Partition::default()
    });
    for rule in RULES {
        let job = example(rule.id.name());
        let advice = if rule.id.name() == "short-tasks" {
            let task =
                |index| Run { id: crate::model::JobId { array: Some((9, index)), ..job.id }, ..job.clone() };
            super::advise_group(&(0..200).map(task).collect::<Vec<_>>(), Unstarted::None, &inventory).advice
        } else if rule.id.name() == "cut-did-harm" {
            let slow = Spec { cpus_per_task: 2, work: vec![(HOUR * 1.7, 2.0)], ..Spec::new() };
            super::harm::summary_after(&[Spec::new().run(), slow.run()])
        } else {
            advise(&job, &inventory, &Policy::default())
        };
        // Idle cores or memory are what strands a GPU.
        let cause = (rule.id.name() == "stranded-gpus").then_some("excess-cpus");
        assert_eq!(
            super::rules(&advice),
            [cause, Some(rule.id.name())].into_iter().flatten().collect::<Vec<_>>()
        );
        let finding = &advice.findings[0];
        let text =
            format!("{:?}: {}\nNext: {}", finding.severity, finding.message, advice.options().join(" "));
        insta::with_settings!({ omit_expression => true, prepend_module_to_snapshot => false }, { insta::assert_snapshot!(rule.id.name(), text) });
    }
}

#[test]
fn a_request_for_more_cores_than_were_busy_says_why() {
    let said = |spec: Spec, threads| {
        let spec = Spec { cpus_per_task: 16, work: vec![(HOUR, 1.0)], ..spec };
        let advice = super::advise_on(&spec.run(), |inventory| {
            inventory.partitions[0].shapes[0].threads_per_core = threads
        });
        let finding = advice.findings.iter().find(|finding| finding.rule.name() == "serial-code").unwrap();
        format!("{} {}", finding.message, advice.options()[0])
    };
    assert!(said(Spec::new(), 1).ends_with("the program's threads. --cpus-per-task=1"));
    assert!(said(Spec::new(), 2).ends_with("each of a core's threads as a CPU. --cpus-per-task=2"));
    assert!(
        said(Spec::with_gpus(1, &[0.9]), 1).ends_with("Feeding the GPU takes one more. --cpus-per-task=2")
    );
}
