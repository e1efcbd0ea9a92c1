//! What must stop a rule, and what keeps a request consistent as a whole.

use super::{advise, request, request_on, rules, wasteful};
use crate::advice::{Basis, Policy};
use crate::model::fixtures::{HOUR, Spec, inventory, known};
use crate::model::{Bytes, Caps, GpuScope, Inventory, JobState, Measured, MemoryRequest, Qos, Seconds};
use crate::settings::Setting;

#[test]
fn well_sized_runs_get_nothing() {
    for spec in [Spec::new(), Spec::with_gpus(4, &[0.9; 4]), Spec { nodes: 3, ..Spec::new() }] {
        let advice = advise(&spec.run());
        assert_eq!((advice.basis, rules(&advice), advice.next_request.len()), (Basis::Whole, vec![], 0));
    }
}

#[test]
fn cuts_come_only_from_whole_runs() {
    assert_eq!(request(&wasteful().run()), "--cpus-per-task=4 --mem=1600M --time=01:30:00");
    assert_eq!(request(&Spec { work: vec![(Seconds(59.0), 1.0)], ..wasteful() }.run()), "");
    assert_eq!(request(&Spec { state: JobState::Failed, ..wasteful() }.run()), "");
    assert_eq!(request(&Spec { nodes: 2, ..wasteful() }.run_with(|usage| usage.complete = false)), "");
}

#[test]
fn one_loader_thread_starving_a_gpu_is_one_finding_and_no_cut() {
    let advice =
        advise(&Spec { cpus_per_task: 16, work: vec![(HOUR, 1.0)], ..Spec::with_gpus(1, &[0.15]) }.run());
    assert_eq!((rules(&advice), advice.next_request.len()), (vec!["gpu-starved"], 0));
}

#[test]
fn a_gpu_that_was_not_watched_throughout_is_not_cut_nor_are_its_cores() {
    let spec = Spec { cpus_per_task: 16, ..Spec::with_gpus(2, &[0.9]) };
    assert_eq!(request(&spec.run()), "--gres=gpu:a100:1 --cpus-per-task=4");
    assert_eq!(request(&spec.run_with(|usage| known(&mut usage.gpus)[1].observed = HOUR * 0.2)), "");
    assert_eq!(request(&spec.run_with(|usage| usage.gpus = Measured::missing("no driver"))), "");
}

#[test]
fn a_parallel_phase_or_burst_keeps_its_cores() {
    let brief = |share: f64| Spec {
        cpus_per_task: 16,
        work: vec![(HOUR * (1.0 - share), 1.0), (HOUR * share, 16.0)],
        ..Spec::new()
    };
    assert_eq!(request(&brief(0.1).run()), "");
    assert_eq!(request(&brief(0.01).run()), "--cpus-per-task=4");
    let bursts = |usage: &mut crate::model::NodeUsage| {
        known(&mut usage.cpu).threads.as_mut().unwrap().runnable = vec![(0, HOUR * 0.9), (16, HOUR * 0.1)]
    };
    assert_eq!(request(&Spec { work: vec![(HOUR, 1.6)], ..brief(0.0) }.run_with(bursts)), "");
}

#[test]
fn no_blame_for_what_could_not_be_asked_less_of() {
    let mut one_thread = Spec { cpus_per_task: 2, work: vec![(HOUR, 0.99)], ..Spec::new() }.run();
    let asked = known(&mut one_thread.request);
    asked.cpus = Some(1);
    asked.cpus_per_task = Some(1);
    assert_eq!(rules(&advise(&one_thread)), [""; 0]);
    assert_eq!(
        request_on(&wasteful().run(), |inventory| inventory.partitions[0].whole_nodes = true),
        "--time=01:30:00"
    );
    assert_eq!(request(&Spec { default_memory: true, peak: Bytes::mib(100), ..Spec::new() }.run()), "");
}

#[test]
fn each_busy_thread_keeps_a_whole_core() {
    let request = request_on(&Spec { cpus_per_task: 32, ..Spec::new() }.run(), |inventory| {
        inventory.partitions[0].shapes[0].threads_per_core = 2
    });
    assert_eq!(request, "--cpus-per-task=8");
}

#[test]
fn cutting_cores_does_not_cut_the_memory_that_follows_them() {
    let spec = Spec { cpus_per_task: 16, memory: MemoryRequest::PerCpu(Bytes::mib(500)), ..Spec::new() };
    assert_eq!(request(&spec.run()), "--cpus-per-task=4 --mem-per-cpu=2000M");
    assert_eq!(
        request(&Spec { default_memory: true, peak: Bytes::gib(2), ..spec.clone() }.run()),
        "--cpus-per-task=4 --mem=3G"
    );
    assert_eq!(
        request(&Spec { default_memory: true, peak: Bytes::gib(1), ..spec }.run()),
        "--cpus-per-task=4"
    );
}

#[test]
fn cutting_gpus_keeps_the_cores_and_other_resources_that_came_with_them() {
    let mut job = Spec::with_gpus(2, &[0.9]).run();
    let asked = known(&mut job.request);
    asked.cpus_per_gpu = Some(2);
    asked.other_gres = vec!["nvme:1".into()];
    assert_eq!(request(&job), "--gres=gpu:a100:1,nvme:1 --cpus-per-gpu=4");
    known(&mut job.request).gpus.as_mut().unwrap().scope = GpuScope::PerSocket;
    assert_eq!(request(&job), "");
}

#[test]
fn the_clusters_limits_bound_raises_and_cuts() {
    let qos = |qos: Qos| {
        move |inventory: &mut Inventory| {
            (inventory.partitions[0].qos, inventory.qos) = (Some(qos.name.clone()), Some(vec![qos]))
        }
    };
    let timed_out = Spec { time_limit: HOUR, state: JobState::Timeout, ..Spec::new() }.run();
    assert_eq!(
        request_on(
            &timed_out,
            qos(Qos {
                caps: Caps { time: Some(Seconds::minutes(70.0)), ..Caps::default() },
                ..Qos::default()
            })
        ),
        "--time=01:10:00"
    );
    assert_eq!(
        request_on(&Spec::with_gpus(2, &[]).run(), qos(Qos { min_gpus: Some(1), ..Qos::default() })),
        "--gres=gpu:a100:1"
    );
    let killed = Spec {
        memory: MemoryRequest::PerNode(Bytes::gib(400)),
        peak: Bytes::gib(400),
        state: JobState::OutOfMemory,
        ..Spec::new()
    };
    assert_eq!(request(&killed.run()), "--mem=500000M");
    // Slurm would hand the cores back for the memory.
    let per_core =
        |inventory: &mut Inventory| inventory.partitions[0].max_memory_per_cpu = Some(Bytes::gib(1));
    assert_eq!(request_on(&Spec { cpus_per_task: 16, ..Spec::new() }.run(), per_core), "--cpus-per-task=8");
}

#[test]
fn cache_that_was_read_again_gets_room() {
    let job = Spec { peak: Bytes::gib(1), ..Spec::new() }
        .run_with(|usage| known(&mut usage.memory).reread_cache = Bytes::gib(3));
    assert_eq!(request(&job), "--mem=5G");
}

#[test]
fn a_site_can_tune_silence_and_annotate_a_rule() {
    let mut policy = Policy::default();
    for (rule, key, value) in [
        ("excess-time", "enabled", "false"),
        ("excess-cpus", "below", "0.1"),
        ("excess-memory", "note", "See the wiki."),
    ] {
        crate::settings::policy::set(&mut policy, &["rules", rule, key], &Setting::One(value.into()))
            .unwrap();
    }
    let advice = crate::advice::advise(&wasteful().run(), &inventory(), &policy);
    assert_eq!(rules(&advice), ["excess-memory"]);
    assert!(advice.findings[0].message.ends_with(" See the wiki."));
}
