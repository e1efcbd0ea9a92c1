//! What must hold of the next request for any usage.

use proptest::prelude::*;

use super::advise;
use crate::model::fixtures::{Spec, inventory, known};
use crate::model::{Bytes, JobState, Measured, MemoryRequest, NodeReport, Resource, Seconds};

prop_compose! {
    fn any_run()(
        nodes in 1..4_u32,
        tasks_per_node in prop_oneof![Just(1_u32), 1..4_u32],
        cpus_per_task in 1..33_u32,
        gpus_per_node in prop_oneof![Just(0_u32), 1..9_u32],
        spelling in 0..5_u8,
        mib in prop_oneof![200..4000_u64, 4000..480_000_u64],
        fullness in 0.0..1.0_f64,
        work in prop::collection::vec((prop_oneof![1.0..100.0, 100.0..20_000.0], prop_oneof![0.0..1.1, 0.0..8.0, 0.0..100.0]), 1..4),
        spare_time in 1.0..30.0_f64,
        mut gpu_loads in prop::collection::vec(0.01..1.0_f32, 0..9),
        state in prop::sample::select(vec![JobState::Completed, JobState::Completed, JobState::Completed, JobState::Timeout, JobState::OutOfMemory, JobState::Failed]),
    ) -> Spec {
        let cpus = tasks_per_node * cpus_per_task;
        let memory = match spelling {
            0 | 1 => MemoryRequest::PerCpu(Bytes::mib(mib / u64::from(cpus) + 1)),
            2 if gpus_per_node > 0 => MemoryRequest::PerGpu(Bytes::mib(mib / u64::from(gpus_per_node))),
            3 => MemoryRequest::WholeNode,
            _ => MemoryRequest::PerNode(Bytes::mib(mib)),
        };
        gpu_loads.truncate(gpus_per_node as usize);
        let work = work.into_iter().map(|(length, cores): (f64, f64)| (Seconds(length), cores.min(cpus.into()))).collect();
        let spec = Spec { nodes, tasks_per_node, cpus_per_task, memory, default_memory: spelling == 0, gpus_per_node, state, work, gpu_loads, ..Spec::new() };
        let time_limit = (spec.elapsed() * spare_time).round_up_to(Seconds(60.0)).min(inventory().partitions[0].max_time.unwrap());
        Spec { peak: spec.memory_per_node() * fullness, time_limit, ..spec }
    }
}

/// The same work, submitted with the options in place of the old ones.
fn resubmitted(spec: &Spec) -> Spec {
    amended(spec, &advise(&spec.run()).options())
}

fn amended(spec: &Spec, options: &[String]) -> Spec {
    let mut next = spec.clone();
    for option in options {
        let (name, value) = option.split_once('=').unwrap();
        match name {
            "--gres" => next.gpus_per_node = value.rsplit(':').next().unwrap().parse().unwrap(),
            "--cpus-per-task" => next.cpus_per_task = value.parse().unwrap(),
            "--ntasks-per-node" => assert_eq!(value.parse(), Ok(spec.tasks_per_node)),
            "--time" => {
                let parts = value.rsplit(['-', ':']).zip([1.0, 60.0, 3600.0, 86_400.0]);
                next.time_limit =
                    parts.map(|(part, unit)| Seconds(part.parse::<f64>().unwrap() * unit)).sum();
            }
            _ => {
                let size = Bytes::parse(value).unwrap();
                let kinds = [
                    ("--mem", MemoryRequest::PerNode(size)),
                    ("--mem-per-cpu", MemoryRequest::PerCpu(size)),
                    ("--mem-per-gpu", MemoryRequest::PerGpu(size)),
                ];
                next.memory = kinds.iter().find(|(known, _)| *known == name).unwrap().1;
                next.default_memory = false;
            }
        }
    }
    next
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, ..crate::testing::seeded() })]

    #[test]
    fn the_request_is_never_below_the_measured_need(spec in any_run()) {
        let next = resubmitted(&spec);
        prop_assert!(next.memory_per_node() >= (spec.peak * 1.5).min(spec.memory_per_node()), "{next:?}");
        prop_assert!(next.gpus_per_node as usize >= spec.gpu_loads.len());
        prop_assert!(next.elapsed() <= spec.elapsed() * 1.1, "{next:?}");
        prop_assert!(next.time_limit >= next.elapsed() || next.time_limit >= spec.time_limit, "{next:?}");
    }

    #[test]
    fn the_request_is_never_beyond_the_clusters_limits(spec in any_run()) {
        let next = resubmitted(&spec);
        let partition = &inventory().partitions[0];
        prop_assert!(next.memory_per_node() <= partition.shapes[0].memory, "{next:?}");
        prop_assert!((1..=partition.shapes[0].cpus).contains(&next.cpus_per_node()));
        prop_assert!(Some(next.time_limit) <= partition.max_time);
        prop_assert!(next.gpus_per_node > 0 || !matches!(next.memory, MemoryRequest::PerGpu(_)));
    }

    #[test]
    fn the_request_is_stable(spec in any_run().prop_map(|spec| Spec { state: JobState::Completed, ..spec })) {
        let next = resubmitted(&spec);
        let again = resubmitted(&next);
        prop_assert!(again.cpus_per_task >= next.cpus_per_task && again.gpus_per_node >= next.gpus_per_node, "{next:?}\n{again:?}");
        prop_assert!(again.memory_per_node() >= next.memory_per_node() && again.time_limit >= next.time_limit, "{next:?}\n{again:?}");
    }

    #[test]
    fn no_cut_rests_on_an_unmeasured_figure(spec in any_run().prop_map(|spec| Spec { state: JobState::Completed, ..spec }), gap in 0..6) {
        let mut job = spec.run_with(|usage| match gap {
            0 => usage.cpu = Measured::missing("gone"),
            1 => usage.memory = Measured::missing("gone"),
            2 => usage.complete = false,
            3 => usage.gpus = Measured::missing("gone"),
            _ => known(&mut usage.gpus).iter_mut().for_each(|gpu| gpu.utilization = Measured::missing("gone")),
        });
        if gap == 5 {
            job.nodes[0].report = NodeReport::Missing("gone".into());
        }
        let advice = advise(&job);
        let (rules, resources): (&[&str], &[Resource]) = match gap {
            0 => (&["excess-cpus", "serial-code"], &[Resource::Cores]),
            1 => (&["excess-memory"], &[Resource::Memory]),
            3 | 4 if spec.gpus_per_node == 0 => (&[], &[]),
            // The other nodes' unused GPUs are still a fact.
            3 | 4 if spec.nodes > 1 => (&["excess-cpus", "serial-code"], &[Resource::Gpus, Resource::Cores]),
            3 | 4 => (&["unused-gpu", "excess-cpus", "serial-code"], &[Resource::Gpus, Resource::Cores]),
            _ => (&["excess-memory", "excess-cpus", "serial-code", "excess-time"], &Resource::ALL),
        };
        let found = advice.findings.iter().find(|finding| rules.contains(&finding.rule.name()));
        prop_assert!(found.is_none(), "{found:?}");
        let next = amended(&spec, &advice.options());
        for resource in resources {
            prop_assert!(match resource {
                Resource::Gpus => next.gpus_per_node >= spec.gpus_per_node,
                Resource::Cores => next.cpus_per_task >= spec.cpus_per_task,
                Resource::Memory => next.memory_per_node() >= spec.memory_per_node(),
                Resource::Time => next.time_limit >= spec.time_limit,
            }, "{resource:?}: {next:?}");
        }
    }
}
