//! What the programs change: names in findings, heaps, sessions, ranks, growing memory and the split.

use super::{advise, advise_all, hold, request, rules, wasteful};
use crate::advice::{Doubt, Hold, Policy, advise_so_far, script, typed};
use crate::model::fixtures::{HOUR, Spec, known, program, series};
use crate::model::{
    Bytes, GpuScope, Heap, JobState, MemoryRequest, Program, Programs, Resource, Role, Run, Seconds, Stint,
};

fn running(spec: &Spec, named: &[Program]) -> Run {
    spec.run_with(|usage| usage.programs = Some(Programs { named: named.into(), other_memory_peak: None }))
}

fn with_memory(gib: u64, peak: Bytes) -> Spec {
    Spec { memory: MemoryRequest::PerNode(Bytes::gib(gib)), peak, ..Spec::new() }
}

fn java(peak: Bytes, fixed: Option<Bytes>) -> Program {
    let heap = Heap { fixed, share_of_limit: fixed.is_none().then_some(0.25), is_hidden: false };
    Program { heap, ..program("java Main", 0.0..1.0, 3.5, peak) }
}

fn with_script(mut job: Run, text: &str) -> Run {
    job.script = Some(script::facts(text.as_bytes(), &[]));
    job
}

#[test]
fn java_without_a_size_keeps_room_for_its_heap_and_is_cut_beyond_that() {
    let peak = Bytes::gib(1);
    let job = |gib| running(&with_memory(gib, peak), &[java(peak, None)]);
    // A wrapper hides Java from the script, and a script that names it no longer holds all the memory.
    for text in ["picard MarkDuplicates", "java Main", "java -XX:MaxRAMPercentage=25 Main"] {
        assert_eq!(request(&with_script(job(64), text)), "--mem=6G");
        let held = advise(&with_script(job(7), text));
        assert!(held.next_request.is_empty());
        let doubt = Doubt::JavaHeapOfLimit { heap: Bytes::mib(1600), would_do: Bytes::mib(2300) };
        assert_eq!(hold(&held, Resource::Memory), Some(Hold::Doubt(doubt)));
    }
    let mut hidden = java(peak, None);
    hidden.heap.is_hidden = true;
    assert_eq!(request(&running(&with_memory(64, peak), &[hidden])), "");
    let unseen = running(&with_memory(64, peak), &[program("sort", 0.0..1.0, 3.5, peak)]);
    assert_eq!(request(&with_script(unseen, "java Main; sort")), "");
}

#[test]
fn a_run_whose_programs_were_not_seen_had_the_same_heap() {
    let seen = running(&with_memory(64, Bytes::gib(1)), &[java(Bytes::gib(1), None)]);
    assert_eq!(advise_all([with_memory(64, Bytes::gib(3)).run(), seen]).advice.options(), ["--mem=18G"]);
}

#[test]
fn a_heap_that_a_wrapper_sized_may_fill_up_beside_what_else_runs() {
    let jvm = java(Bytes::gib(1), Some(Bytes::gib(8)));
    assert_eq!(request(&running(&with_memory(64, Bytes::gib(1)), std::slice::from_ref(&jvm))), "--mem=11G");
    let pair = Program { processes: 2, ..jvm.clone() };
    assert_eq!(request(&running(&with_memory(64, Bytes::gib(1)), &[pair])), "--mem=21G");
    let beside = [jvm, program("bwa mem", 0.0..1.0, 1.0, Bytes::gib(5))];
    assert_eq!(request(&running(&with_memory(64, Bytes::gib(6)), &beside)), "--mem=16G");
}

#[test]
fn a_kernel_is_a_session_unless_a_program_runs_the_notebook() {
    let with_role = |name, role| Program { role, ..program(name, 0.0..1.0, 0.0, Bytes::gib(1)) };
    let idle =
        Spec { work: vec![(HOUR * 0.2, 2.0), (HOUR * 0.8, 0.01)], state: JobState::Timeout, ..wasteful() };
    let session = running(&idle, &[with_role("ipykernel", Role::Kernel)]);
    let advice = advise(&session);
    assert_eq!(
        (rules(&advice), advice.options().len(), advice.held_back.len()),
        (vec!["idle-session"], 0, 0)
    );
    assert!(advise_all([session.clone(), session]).advice.next_request.is_empty());

    let busy = advise(&running(&wasteful(), &[with_role("rsession", Role::Workbench)]));
    assert!(busy.findings.is_empty() && busy.next_request.is_empty());
    let batch = [with_role("papermill", Role::NotebookRunner), with_role("ipykernel", Role::Kernel)];
    assert_eq!(request(&running(&wasteful(), &batch)), request(&wasteful().run()));
}

#[test]
fn busy_ranks_are_not_called_a_good_fit_but_a_pool_is() {
    let fits = |ranks| {
        let lmp = Program { processes: 4, ranks, ..program("lmp", 0.0..1.0, 3.5, Bytes::gib(5)) };
        let advice = advise(&running(&Spec::new(), &[lmp]));
        (advice.fits.contains(&(Resource::Cores, true)), advice.ranks_may_spin)
    };
    assert_eq!([fits(4), fits(0)], [(false, true), (true, false)]);
}

#[test]
fn only_a_steady_climb_towards_the_limit_is_growing_memory() {
    let shaped = |share_at: fn(f64) -> f64| {
        let limit = Bytes::gib(8).as_f64();
        let slices = (1..=100).map(|slice| (HOUR / 100.0, limit * share_at(f64::from(slice) / 100.0)));
        Spec { time_limit: HOUR * 2.0, ..Spec::new() }
            .run_with(|usage| known(&mut usage.memory).series = series(slices))
    };
    let warning = |job: &Run| {
        let findings = advise_so_far(job, &Policy::default()).findings;
        findings
            .into_iter()
            .find(|finding| finding.rule.name() == "memory-growing")
            .map(|finding| finding.message)
    };
    let steady = warning(&shaped(|time| 0.84 * time)).unwrap();
    assert!(
        steady.contains("to 84% of your 8 GiB. At this rate it is full in about 11 minutes."),
        "{steady}"
    );
    assert!(warning(&shaped(|time| 0.2 + 0.6 * time - 0.05 * (time * 10.0).fract())).is_some());
    assert!(warning(&shaped(|time| 0.3 + 1.0 * (time - 0.5).max(0.0))).is_some());
    let harmless: [fn(f64) -> f64; 5] = [
        |_| 0.84,
        |time| 0.84 * (time * 2.0).min(1.0),
        |time| if time < 0.6 { 0.2 } else { 0.84 },
        |time| 0.84 * (1.0 - (-6.0 * time).exp()),
        |time| 0.2 * time,
    ];
    assert_eq!(harmless.map(|shape| warning(&shaped(shape))), [const { None }; 5]);
}

#[test]
fn a_climb_counts_after_a_higher_stage_and_against_the_next_request() {
    let gib = |count: f64| Bytes::gib(1) * count;
    let message = |limit| {
        let leak = (1..=40).map(|slice| (HOUR / 50.0, gib(f64::from(slice) / 8.0).as_f64()));
        let named = vec![
            Program { made_peak: true, ..program("sort", 0.0..0.2, 1.0, gib(6.0)) },
            program("python leak.py", 0.2..1.0, 1.0, gib(5.0)),
        ];
        let job = with_memory(limit, gib(6.0)).run_with(|usage| {
            known(&mut usage.memory).series =
                series([(HOUR * 0.2, gib(6.0).as_f64())].into_iter().chain(leak));
            usage.programs = Some(Programs { named, other_memory_peak: None });
        });
        advise(&job)
            .findings
            .into_iter()
            .find(|finding| finding.rule.name() == "memory-growing")
            .unwrap()
            .message
    };
    assert!(message(8).starts_with("The memory of python leak.py climbed"), "{}", message(8));
    assert!(message(200).contains("and the next request in about"), "{}", message(200));
}

#[test]
fn runs_that_each_take_more_than_the_last_are_no_climb() {
    let is_growing = |longest_life| {
        let steps = (1..=20).map(|round| (HOUR / 20.0, Bytes::mib(300 * round).as_f64()));
        let fit =
            Program { made_peak: true, longest_life, ..program("fit", 0.0..1.0, 1.0, Bytes::mib(6000)) };
        let job = with_memory(8, Bytes::mib(6000)).run_with(|usage| {
            known(&mut usage.memory).series = series(steps);
            usage.programs = Some(Programs { named: vec![fit], other_memory_peak: None });
        });
        advise(&job).findings.iter().any(|finding| finding.rule.name() == "memory-growing")
    };
    assert_eq!([HOUR, HOUR / 20.0].map(is_growing), [true, false]);
}

#[test]
fn programs_that_take_turns_are_one_stage_and_a_helper_between_stages_joins_none() {
    let repeated = |name, first: f64, length: f64, period: f64| {
        let turn = |round: u32| {
            let start = first + period * f64::from(round);
            program(name, start..start + length, 1.0, Bytes::gib(1)).stints[0]
        };
        // The sampler has joined all but the last of the turns.
        let turns: Vec<Stint> = (0..5).map(turn).collect();
        Program {
            stints: vec![Stint::whole(&turns[..4]), turns[4]],
            ..program(name, 0.0..1.0, 0.0, Bytes::ZERO)
        }
    };
    let stages = |named: &[Program]| {
        let job = running(&Spec::new(), named);
        let programs = job.programs();
        assert!(advise(&job).stage_split.is_none() || named.len() > 2);
        job.stages(&programs).iter().map(|stage| stage.names().join(" + ")).collect::<Vec<_>>()
    };
    let in_turns = [repeated("a", 0.0, 0.15, 0.2), repeated("b", 0.15, 0.05, 0.2)];
    assert_eq!(stages(&in_turns), ["a + b"]);
    assert!((in_turns[1].whole().run_time().hours() - 0.25).abs() < 1e-6);
    let once = |name, hours| program(name, hours, 1.0, Bytes::gib(1));
    assert_eq!(
        stages(&[repeated("gzip", 0.0, 0.01, 0.24), once("a", 0.02..0.47), once("b", 0.5..0.95)]),
        ["a", "b", "gzip"]
    );
}

/// Half an hour of one small serial program, and then half an hour of a large parallel one on the GPU.
fn two_stages(change: impl FnOnce(&mut Vec<Program>)) -> Run {
    let half = HOUR / 2.0;
    let spec = Spec {
        cpus_per_task: 8,
        memory: MemoryRequest::PerNode(Bytes::gib(64)),
        peak: Bytes::gib(40),
        work: vec![(half, 1.0), (half, 7.5)],
        ..Spec::with_gpus(1, &[0.45])
    };
    let train =
        Program { gpus: vec![0], made_peak: true, ..program("python train.py", 0.5..1.0, 7.5, spec.peak) };
    let mut named = vec![program("Rscript tidy.R", 0.0..0.5, 1.0, Bytes::mib(1600)), train];
    change(&mut named);
    spec.run_with(|usage| {
        usage.programs = Some(Programs { named, other_memory_peak: None });
        known(&mut usage.memory).series =
            series([(half, Bytes::mib(1600).as_f64()), (half, spec.peak.as_f64())]);
        let gpu = &mut known(&mut usage.gpus)[0];
        gpu.utilization_series = series([(half, 0.0), (half, 0.9)]);
        gpu.memory_series = series([(half, 0.0), (half, Bytes::gib(30).as_f64())]);
    })
}

fn split(job: &Run) -> Vec<String> {
    let parts = advise(job).stage_split.into_iter().flat_map(|split| split.parts);
    let mark = |drops: bool| if drops { " (no GPU)" } else { "" };
    parts
        .map(|(part, _)| {
            format!(
                "{}: {}{}",
                part.programs,
                typed(&part.next_request).join(" "),
                mark(part.drops_gpu_options)
            )
        })
        .collect()
}

#[test]
fn a_split_has_a_request_for_each_part() {
    let job = two_stages(|_| ());
    let light = "--cpus-per-task=1 --mem=3G --time=00:45:00";
    assert_eq!(
        split(&job),
        [format!("Rscript tidy.R: --gres=gpu:0 {light}"), "python train.py: --time=00:45:00".into()]
    );
    let advice = advise(&job);
    assert!(advice.findings.iter().any(|finding| finding.message.contains("while Rscript tidy.R ran")));
    let freed = advice.stage_split.unwrap().parts[0].1;
    assert_eq!(
        (freed.gpus, freed.cores, freed.memory, freed.during),
        (1, 7, Bytes::gib(61), Seconds(1800.0))
    );

    let mut by_job = job;
    known(&mut by_job.request).gpus.as_mut().unwrap().scope = GpuScope::PerJob;
    assert_eq!(split(&by_job)[0], format!("Rscript tidy.R: {light} (no GPU)"));
}

#[test]
fn a_part_keeps_its_heap_and_its_gpu_and_a_run_that_proves_nothing_is_not_split() {
    let with_heap = two_stages(|named| named[0].heap.share_of_limit = Some(0.25));
    assert!(split(&with_heap)[0].contains("--mem=10G"));
    assert!(!split(&two_stages(|named| named[0].gpus = vec![0]))[0].contains("gpu:0"));
    let driven = two_stages(|named| named.push(program("python all.py", 0.0..1.0, 0.5, Bytes::gib(1))));
    assert!(split(&driven).is_empty());
    assert!(split(&Run { state: JobState::Failed, ..two_stages(|_| ()) }).is_empty());
}

#[test]
fn the_stage_that_was_serial_is_named() {
    let spec = Spec { cpus_per_task: 16, work: vec![(HOUR * 0.75, 1.0), (HOUR * 0.25, 4.0)], ..Spec::new() };
    let named =
        [program("gzip", 0.0..0.75, 1.0, Bytes::mib(5)), program("bwa mem", 0.75..1.0, 4.0, spec.peak)];
    let message = &advise(&running(&spec, &named)).findings[0].message;
    assert!(message.contains("For 0:45:00, gzip ran on one core."), "{message}");
}
