//! A tied option changes with its part of the request, and a part that the body ties is held back.

use super::{advise, hold, request, rules, wasteful};
use crate::advice::{Doubt, Hold, script};
use crate::model::fixtures::{HOUR, Spec, known};
use crate::model::{Bytes, GpuScope, JobState, MemoryRequest, Request, Resource, Run, Seconds};
use crate::slurm::options::OptionName;

fn asking(spec: &Spec, change: impl FnOnce(&mut Request)) -> Run {
    let mut job = spec.run();
    change(known(&mut job.request));
    job
}

fn running(spec: &Spec, body: &str) -> Run {
    Run { script: Some(script::facts(format!("#!/bin/bash\n{body}\n").as_bytes(), &[])), ..spec.run() }
}

fn long_limit() -> Spec {
    Spec { time_limit: HOUR * 8.0, ..Spec::new() }
}

#[test]
fn time_min_comes_down_with_the_limit() {
    assert_eq!(
        request(&asking(&long_limit(), |request| request.time_min = Some(HOUR * 2.0))),
        "--time=01:30:00 --time-min=01:30:00"
    );
    assert_eq!(request(&asking(&long_limit(), |request| request.time_min = Some(HOUR))), "--time=01:30:00");
}

#[test]
fn a_signal_keeps_its_lead() {
    assert_eq!(
        request(&asking(&long_limit(), |request| request.signal_lead = Some(Seconds(900.0)))),
        "--time=02:00:00"
    );
    let advice = advise(&asking(&long_limit(), |request| request.signal_lead = Some(HOUR * 6.0)));
    assert_eq!(
        (advice.options().len(), hold(&advice, Resource::Time)),
        (0, Some(Hold::Option(OptionName::Signal)))
    );
}

#[test]
fn tasks_for_each_gpu_change_with_the_gpus_or_hold_them() {
    let per_gpu = |gpus, loads: &[f32]| {
        let spec = Spec {
            tasks_per_node: gpus,
            cpus_per_task: 1,
            work: vec![(HOUR, 1.9)],
            ..Spec::with_gpus(gpus, loads)
        };
        advise(&asking(&spec, |request| {
            request.tasks_per_gpu = Some(1);
            request.gpus.as_mut().unwrap().scope = GpuScope::PerJob;
        }))
    };
    assert_eq!(per_gpu(2, &[0.9]).options(), ["--gpus=a100:1", "--ntasks-per-gpu=2"]);
    assert_eq!(hold(&per_gpu(3, &[0.9, 0.9]), Resource::Gpus), Some(Hold::Option(OptionName::TasksPerGpu)));
}

#[test]
fn mincpus_comes_down_with_the_cores() {
    let job =
        asking(&Spec { cpus_per_task: 16, ..Spec::new() }, |request| request.min_cpus_per_node = Some(16));
    assert_eq!(request(&job), "--cpus-per-task=4 --mincpus=4");
}

#[test]
fn an_option_that_is_refused_without_a_gpu_keeps_one() {
    assert_eq!(
        request(&asking(&Spec::with_gpus(2, &[]), |request| request.has_gpu_options = true)),
        "--gres=gpu:a100:1"
    );
}

#[test]
fn a_program_on_a_later_gpu_keeps_those_before_it() {
    let on_second =
        |gpus| advise(&Spec::with_gpus(gpus, &[0.9]).run_with(|usage| known(&mut usage.gpus).swap(0, 1)));
    assert_eq!(
        (on_second(2).options().len(), hold(&on_second(2), Resource::Gpus)),
        (0, Some(Hold::Doubt(Doubt::UsedGpu(1))))
    );
    assert_eq!(on_second(4).options(), ["--gres=gpu:a100:2"]);
}

#[test]
fn a_pool_of_waiting_workers_keeps_its_cores() {
    let spec = Spec { cpus_per_task: 8, work: vec![(HOUR, 0.1)], ..Spec::new() };
    let advice =
        advise(&spec.run_with(|usage| known(&mut usage.cpu).threads.as_mut().unwrap().workers = Some(8)));
    assert_eq!(
        (advice.options().len(), hold(&advice, Resource::Cores)),
        (0, Some(Hold::Doubt(Doubt::WaitingWorkers(8))))
    );
}

#[test]
fn the_body_holds_back_only_the_part_that_it_ties_and_the_line_is_named() {
    let spec = Spec { gpus_per_node: 4, gpu_loads: vec![0.9], work: vec![(HOUR, 2.5)], ..wasteful() };
    let cuts = ["--gres=gpu:a100:1", "--cpus-per-task=4", "--mem=1600M", "--time=01:30:00"];
    for (line, resource, instead) in [
        ("srun -c 16 work", Resource::Cores, None),
        ("export OMP_NUM_THREADS=6", Resource::Cores, Some("--cpus-per-task=6")),
        ("work -t 16", Resource::Cores, None),
        ("work -w $((SLURM_CPUS_PER_TASK - 1))", Resource::Cores, None),
        ("xargs -P $SLURM_CPUS_PER_TASK wget", Resource::Cores, None),
        ("srun --mem=8G work", Resource::Memory, None),
        ("java -Xmx7g -jar a.jar", Resource::Memory, None),
        ("java -Xmx2g -jar a.jar", Resource::Memory, Some("--mem=3G")),
        ("torchrun --nproc_per_node=2 a.py", Resource::Gpus, Some("--gres=gpu:a100:2")),
        ("#PBS -l walltime=24:00:00", Resource::Time, None),
        ("work --until $SLURM_JOB_END_TIME", Resource::Time, None),
        ("#SBATCH --mem=8G", Resource::Memory, None),
    ] {
        let advice = advise(&running(&spec, &format!("set -e\n{line}")));
        let expected = Resource::ALL
            .into_iter()
            .zip(cuts)
            .filter_map(|(part, cut)| if part == resource { instead } else { Some(cut) });
        assert_eq!(advice.options(), expected.collect::<Vec<_>>(), "{line}");
        assert!(matches!(hold(&advice, resource), Some(Hold::Line(tie)) if tie.line == 3), "{line}");
        assert_eq!((advice.held_back.len(), rules(&advice).len()), (1, 4), "{line}");
    }
    for line in ["export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK", "work -t 12", "srun -c 2 work"] {
        let advice = advise(&running(&spec, line));
        assert_eq!((advice.options(), advice.held_back), (cuts.map(String::from).into(), vec![]), "{line}");
    }
}

#[test]
fn a_raise_that_a_step_would_not_get_is_held_back() {
    let killed = Spec { peak: Bytes::gib(8), state: JobState::OutOfMemory, ..Spec::new() };
    let advice = advise(&running(&killed, "srun --mem=8G work"));
    assert!(advice.options().is_empty() && matches!(hold(&advice, Resource::Memory), Some(Hold::Line(_))));
    assert_eq!(request(&running(&killed, "java -Xmx7g -jar a.jar")), "--mem=16G");
}

#[test]
fn cores_stay_if_the_memory_that_follows_them_cannot_be_written_anew() {
    let spec = Spec { cpus_per_task: 16, memory: MemoryRequest::PerCpu(Bytes::mib(500)), ..Spec::new() };
    let advice = advise(&running(&spec, "work --budget $SLURM_MEM_PER_CPU"));
    assert!(advice.options().is_empty() && matches!(hold(&advice, Resource::Cores), Some(Hold::Line(_))));
}
