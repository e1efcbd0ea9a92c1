//! What a run proves, and what it only sets a floor for.

use super::{advise, advise_all, advise_on, hold, request, request_on, rules, wasteful};
use crate::advice::{Doubt, Hold, Member, Policy, Unstarted, advise_with};
use crate::model::fixtures::{HOUR, Spec, inventory, known, series};
use crate::model::{
    Association, Bytes, Caps, Exit, Inventory, JobId, JobState, Measured, MemoryRequest, Qos, Resource, Run,
    Seconds,
};

fn with_memory(gib: u64, peak: Bytes, state: JobState) -> Spec {
    Spec { memory: MemoryRequest::PerNode(Bytes::gib(gib)), peak, state, ..Spec::new() }
}

fn killed_at(gib: u64) -> Run {
    with_memory(gib, Bytes::gib(gib), JobState::OutOfMemory).run()
}

fn with_arguments(arguments: &str, mut run: Run) -> Run {
    run.submission.arguments = Some(arguments.into());
    run
}

#[test]
fn a_failed_task_in_a_script_that_completed_is_a_floor() {
    let advice = advise(&wasteful().run_with(|usage| usage.task_failed = true));
    assert_eq!(
        (advice.options().len(), hold(&advice, Resource::Memory)),
        (0, Some(Hold::Doubt(Doubt::StepFailed)))
    );
}

#[test]
fn a_crash_in_a_script_that_completed_is_a_floor() {
    let crashed = Run { shows_crash: true, ..wasteful().run() };
    let advice = advise(&crashed);
    assert_eq!(
        (advice.options().len(), hold(&advice, Resource::Memory)),
        (0, Some(Hold::Doubt(Doubt::Crashed)))
    );
}

#[test]
fn a_brief_or_idle_run_that_left_its_only_gpu_unused_is_at_fault_and_keeps_all() {
    for work in [(Seconds(90.0), 1.0), (HOUR * 0.5, 0.01)] {
        let advice = advise(&Spec { gpus_per_node: 1, work: vec![work], ..wasteful() }.run());
        assert_eq!((rules(&advice), advice.options().len()), (vec!["unused-gpu"], 0));
        assert!(advice.findings[0].message.contains("may have crashed"));
    }
}

#[test]
fn a_gpu_is_dropped_after_a_long_busy_run_or_several_brief_ones() {
    assert_eq!(request(&Spec::with_gpus(1, &[]).run()), "--gres=gpu:0");
    let brief = Spec { work: vec![(Seconds(200.0), 3.5)], ..Spec::with_gpus(1, &[]) }.run();
    assert_eq!(advise_all(vec![brief.clone(); 2]).advice.options(), [""; 0]);
    assert_eq!(advise_all(vec![brief; 3]).advice.options(), ["--gres=gpu:0"]);
}

#[test]
fn running_and_unstarted_tasks_bar_an_arrays_cuts_but_not_its_raises() {
    let advice = |states: &[JobState], unstarted| {
        let task = |(index, &state): (u32, &JobState)| {
            let run = if state == JobState::OutOfMemory {
                killed_at(8)
            } else {
                Spec { state, ..wasteful() }.run()
            };
            Run { id: JobId { raw: 9 + index, array: Some((9, index)), het: None }, ..run }
        };
        let tasks: Vec<_> = (0..).zip(states).map(task).collect();
        super::advise_group(&tasks, unstarted, &inventory()).advice
    };
    for held in [
        advice(&[JobState::Completed, JobState::Running], Unstarted::None),
        advice(&[JobState::Completed], Unstarted::SomeTasks),
    ] {
        assert_eq!(
            (held.options().len(), hold(&held, Resource::Time)),
            (0, Some(Hold::Doubt(Doubt::UnfinishedTasks)))
        );
    }
    assert_eq!(advice(&[JobState::OutOfMemory], Unstarted::SomeTasks).options(), ["--mem=16G"]);
}

#[test]
fn only_the_same_work_shows_that_a_kill_is_over() {
    let completed =
        |arguments| with_arguments(arguments, with_memory(1, Bytes::mib(50), JobState::Completed).run());
    let after_kill = |later| advise_all([with_arguments("1500", killed_at(1)), later]).advice;
    assert_eq!(after_kill(completed("50")).options(), ["--mem=2G"]);
    assert_eq!(rules(&after_kill(completed("50"))), ["out-of-memory"]);
    assert_eq!(after_kill(completed("1500")).options(), [""; 0]);

    let exporting = |variable: &str, mut run: Run| {
        run.submission.command_line = Some(format!("sbatch --export=ALL,{variable} a.sh"));
        run
    };
    let by_environment = advise_all([exporting("MB=1500", killed_at(1)), exporting("MB=50", completed(""))]);
    assert_eq!(by_environment.advice.options(), ["--mem=2G"]);

    let mut edited = completed("1500");
    edited.script.as_mut().unwrap().body_hash = "other".into();
    assert_eq!(after_kill(edited).options(), ["--mem=2G"]);
}

#[test]
fn what_a_cancelled_run_used_is_a_floor() {
    let cancelled =
        Spec { work: vec![(Seconds(300.0), 3.5)], ..with_memory(64, Bytes::gib(20), JobState::Cancelled) };
    let small = with_memory(64, Bytes::gib(1), JobState::Completed);
    assert_eq!(advise_all([cancelled.run(), small.run()]).advice.options(), ["--mem=40G"]);
}

#[test]
fn a_last_leg_keeps_the_earlier_legs_memory_and_the_time_limit() {
    let leg = |hours, gib, state| {
        Spec {
            work: vec![(HOUR * hours, 3.5)],
            time_limit: HOUR * 24.0,
            ..with_memory(256, Bytes::gib(gib), state)
        }
        .run()
    };
    let last = leg(0.3, 2, JobState::Completed);
    let resumed = advise_with(
        &[Member::of(leg(20.0, 50, JobState::Preempted))],
        &last,
        &inventory(),
        &Policy::default(),
    );
    assert_eq!(resumed.options(), ["--mem=100G"]);
    assert_eq!(hold(&resumed, Resource::Time), Some(Hold::Doubt(Doubt::Resumed)));
    let after_brief_leg =
        advise_with(&[Member::of(leg(0.5, 2, JobState::Requeued))], &last, &inventory(), &Policy::default());
    assert_eq!(hold(&after_brief_leg, Resource::Time), Some(Hold::Doubt(Doubt::Resumed)));

    let chain =
        advise_all([leg(24.0, 50, JobState::Timeout), leg(24.0, 50, JobState::Timeout), last.clone()]);
    assert_eq!(chain.advice.options(), ["--mem=100G"]);
    assert_eq!(request(&Run { restarts: Some(1), ..last }), "");
}

#[test]
fn a_long_steady_run_that_was_stopped_counts_for_all_but_time() {
    let checkpoints = Spec {
        work: vec![(HOUR * 24.0, 2.5)],
        time_limit: HOUR * 24.0,
        state: JobState::Timeout,
        memory: MemoryRequest::PerNode(Bytes::gib(32)),
        peak: Bytes::mib(202),
        ..Spec::with_gpus(2, &[0.9])
    };
    assert_eq!(request(&checkpoints.run()), "--gres=gpu:a100:1 --mem=500M --time=2-00:00:00");
    let growing = checkpoints
        .run_with(|usage| known(&mut usage.memory).series = series([(HOUR * 18.0, 1e7), (HOUR * 6.0, 2e8)]));
    assert_eq!(request(&growing), "--time=2-00:00:00");
}

#[test]
fn workers_that_always_end_cancelled_get_their_cut() {
    let worker =
        Spec { work: vec![(Seconds(900.0), 3.5)], ..with_memory(64, Bytes::gib(1), JobState::Cancelled) }
            .run();
    assert_eq!(request(&worker), "");
    assert_eq!(advise_all(vec![worker; 4]).advice.options(), ["--mem=2G"]);
}

#[test]
fn a_run_that_was_watched_only_at_its_end_proves_nothing() {
    let mut late = Spec { work: vec![(Seconds(3.0), 1.0)], gpus_per_node: 1, ..wasteful() }.run();
    late.elapsed = HOUR * 10.0;
    late.script = None;
    late.check_coverage();
    let advice = advise(&late);
    assert_eq!((rules(&advice), advice.options().len()), (vec![], 0));
}

#[test]
fn a_job_that_changed_its_size_is_not_cut() {
    assert_eq!(request(&Run { resized: true, ..wasteful().run() }), "");
}

#[test]
fn exit_code_137_with_memory_full_is_a_kill_for_memory() {
    let failed = |peak| {
        advise(&Run {
            exit: Some(Exit::Code(137)),
            ..with_memory(8, Bytes::mib(peak), JobState::Failed).run()
        })
    };
    assert_eq!(
        (rules(&failed(8110)), failed(8110).options()),
        (vec!["out-of-memory"], vec!["--mem=16G".into()])
    );
    assert_eq!(rules(&failed(2000)), [""; 0]);
}

#[test]
fn each_resource_is_judged_on_its_own_evidence() {
    assert_eq!(
        request(&wasteful().run_with(|usage| usage.cpu = Measured::missing("gone"))),
        "--mem=1600M --time=01:30:00"
    );
    assert_eq!(
        request(&wasteful().run_with(|usage| usage.memory = Measured::missing("gone"))),
        "--cpus-per-task=4 --time=01:30:00"
    );
}

#[test]
fn limits_follow_slurms_precedence_and_never_clamp_below_use() {
    let capped = |name: &str, gib| Qos {
        name: name.into(),
        caps: Caps { memory: Some(Bytes::gib(gib)), ..Caps::default() },
        ..Qos::default()
    };
    let site = |is_above_partitions| {
        move |inventory: &mut Inventory| {
            inventory.partitions[0].qos = Some("part".into());
            inventory.qos =
                Some(vec![capped("part", 128), Qos { is_above_partitions, ..capped("big", 450) }]);
        }
    };
    let in_big = |mut run: Run| {
        run.submission.qos = Some("big".into());
        run
    };
    assert_eq!(request_on(&in_big(killed_at(100)), site(false)), "--mem=128G");
    assert_eq!(request_on(&in_big(killed_at(100)), site(true)), "--mem=200G");
    for overrides in [false, true] {
        assert_eq!(
            request_on(
                &in_big(with_memory(440, Bytes::gib(200), JobState::Completed).run()),
                site(overrides)
            ),
            "--mem=300G"
        );
    }
}

#[test]
fn an_associations_limit_bounds_a_raise() {
    let mut job = Spec { time_limit: HOUR, state: JobState::Timeout, ..Spec::new() }.run();
    job.submission.user = Some("u".into());
    job.submission.account = Some("lab".into());
    let caps = Caps { time: Some(HOUR * 1.5), ..Caps::default() };
    let association =
        Association { account: "lab".into(), user: Some("u".into()), caps, ..Association::default() };
    assert_eq!(
        request_on(&job, |inventory| inventory.associations = Some(vec![association])),
        "--time=01:30:00"
    );
}

#[test]
fn unread_limits_hold_back_what_depends_on_them() {
    let cut = advise_on(&wasteful().run(), |inventory| inventory.is_unreadable = true);
    assert_eq!(
        (cut.options(), hold(&cut, Resource::Memory)),
        (vec!["--time=01:30:00".into()], Some(Hold::LimitsUnread))
    );
    let raise = advise_on(&killed_at(8), |inventory| inventory.associations = None);
    assert_eq!((raise.options().len(), hold(&raise, Resource::Memory)), (0, Some(Hold::LimitsUnread)));
}

#[test]
fn cores_are_not_cut_from_a_run_that_nearly_timed_out() {
    let advice = advise(&Spec { cpus_per_task: 16, time_limit: HOUR * 1.02, ..Spec::new() }.run());
    assert_eq!((advice.options().len(), hold(&advice, Resource::Cores)), (0, Some(Hold::CloseToTimeLimit)));
}

#[test]
fn a_size_fits_only_where_the_figures_show_it() {
    let unshown = |run: &Run| {
        advise(run)
            .fits
            .into_iter()
            .filter_map(|(resource, fits)| (!fits).then_some(resource))
            .collect::<Vec<_>>()
    };
    assert_eq!(unshown(&Spec::with_gpus(1, &[0.9]).run()), []);
    assert_eq!(
        unshown(&Spec { default_memory: true, peak: Bytes::mib(100), ..Spec::new() }.run()),
        [Resource::Memory]
    );
    assert_eq!(
        unshown(&Spec::with_gpus(1, &[0.9]).run_with(|usage| usage.gpus = Measured::missing("no driver"))),
        [Resource::Gpus]
    );
}
