//! A cut that did harm is named, undone, and not proposed again.

use super::{advise_all, hold, numbered, rules, wasteful};
use crate::advice::{Advice, Doubt, Hold, Member, Policy, advise_with};
use crate::model::fixtures::{HOUR, Spec, inventory};
use crate::model::{Bytes, JobId, JobState, MemoryRequest, Resource, Run, ScriptFacts, Seconds};

fn of_one_script(runs: &[Run]) -> Vec<Run> {
    let script = Some(ScriptFacts { body_hash: "a".into(), ..ScriptFacts::default() });
    numbered(runs.iter().map(|run| Run { script: script.clone(), ..run.clone() }))
}

/// Returns the summary of the last of `runs`, which all ran one script.
pub fn summary_after(runs: &[Run]) -> Advice {
    let mut runs = of_one_script(runs);
    let last = runs.pop().unwrap();
    advise_with(
        &runs.into_iter().map(Member::of).collect::<Vec<_>>(),
        &last,
        &inventory(),
        &Policy::default(),
    )
}

fn with_memory(mib: u64) -> Spec {
    Spec { memory: MemoryRequest::PerNode(Bytes::mib(mib)), peak: Bytes::mib(1000), ..Spec::new() }
}

fn at_once(state: JobState, spec: Spec) -> Run {
    Spec { state, work: vec![(Seconds(2.0), 1.0)], ..spec }.run()
}

#[test]
fn each_kind_of_harm_restores_exactly_what_worked() {
    let killed = Spec { peak: Bytes::mib(1500), ..with_memory(1500) };
    let gpus = |count| Spec::with_gpus(count, &[0.9]);
    let slow = Spec { cpus_per_task: 2, work: vec![(HOUR * 1.7, 2.0)], ..Spec::new() };
    let timed_out = Spec { time_limit: HOUR, state: JobState::Timeout, ..Spec::new() };
    for (worked, harmed, restored) in [
        (with_memory(9001), at_once(JobState::Failed, with_memory(1500)), "--mem=9001M"),
        (with_memory(2001), at_once(JobState::OutOfMemory, killed), "--mem=2001M"),
        (gpus(2), at_once(JobState::Failed, gpus(1)), "--gres=gpu:a100:2"),
        (Spec::new(), slow.run(), "--cpus-per-task=4"),
        (Spec { time_limit: HOUR * 24.0, ..Spec::new() }, timed_out.run(), "--time=1-00:00:00"),
    ] {
        let runs = [worked.run(), harmed];
        for advice in [summary_after(&runs), advise_all(of_one_script(&runs)).advice] {
            assert_eq!(advice.options(), [restored]);
            assert!(rules(&advice).contains(&"cut-did-harm"), "{restored}");
        }
    }
}

#[test]
fn the_cut_is_not_proposed_again_until_it_has_gone_well() {
    let (worked, failed) = (with_memory(9000).run(), at_once(JobState::Failed, with_memory(1500)));
    let mut runs = vec![worked.clone(), failed];
    for more in [1, 100] {
        runs.extend(vec![worked.clone(); more]);
        let again = summary_after(&runs);
        assert_eq!(again.options(), [""; 0]);
        assert_eq!(hold(&again, Resource::Memory), Some(Hold::Doubt(Doubt::CutDidHarm(JobId::plain(2)))));
    }
    runs.extend([with_memory(1500).run(), worked]);
    assert!(rules(&summary_after(&runs)).contains(&"excess-memory"));
}

#[test]
fn a_cut_below_what_the_work_was_seen_to_use_does_not_rule_out_a_sound_one() {
    let killed = at_once(JobState::OutOfMemory, Spec { peak: Bytes::mib(600), ..with_memory(600) });
    let worked = with_memory(9000).run();
    assert_eq!(summary_after(&[worked.clone(), killed, worked]).options(), ["--mem=1500M"]);
}

#[test]
fn other_work_or_no_less_is_no_harm() {
    let mut other_input = at_once(JobState::Failed, with_memory(1500));
    other_input.submission.arguments = Some("large.dat".into());
    let shorter_limit = Spec { time_limit: HOUR * 1.5, ..with_memory(9000) };
    for failed in
        [other_input, at_once(JobState::Failed, with_memory(9000)), at_once(JobState::Failed, shorter_limit)]
    {
        let advice = summary_after(&[with_memory(9000).run(), failed]);
        assert_eq!((rules(&advice), advice.options()), (vec![], vec![]));
    }
}

#[test]
fn a_failed_run_gets_no_cut_on_the_word_of_earlier_ones() {
    let failed = Spec { state: JobState::Failed, ..wasteful() }.run();
    assert_eq!(summary_after(&[wasteful().run(), failed]).options(), [""; 0]);
}
