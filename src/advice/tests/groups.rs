use super::{advise_group, rules};
use crate::advice::{GroupAdvice, Unstarted, typed};
use crate::model::fixtures::{HOUR, Spec, inventory};
use crate::model::{Bytes, JobId, JobState, MemoryRequest, Run, Seconds};
use crate::words::index_ranges;

fn group(specs: &[Spec], is_array: bool) -> GroupAdvice {
    let run = |(raw, spec): (u32, &Spec)| Run {
        id: JobId { raw, array: is_array.then_some((500, raw)), het: None },
        ..spec.run()
    };
    advise_group(&(1..).zip(specs).map(run).collect::<Vec<_>>(), Unstarted::None, &inventory())
}

fn using(mib: u64) -> Spec {
    Spec { memory: MemoryRequest::PerNode(Bytes::gib(64)), peak: Bytes::mib(mib), ..Spec::new() }
}

#[test]
fn one_request_covers_the_largest_task() {
    let advice = group(&[using(1000), using(1200), using(900)], true);
    assert_eq!((advice.advice.options().join(" "), advice.split), ("--mem=1800M".into(), None));
    assert_eq!(advice.advice.findings[0].message, "No run used more than 1.2 GiB of its 64 GiB of memory.");
    assert_eq!(advice.memory.map(|spread| spread.median), Some(Bytes::mib(1000).as_f64()));
}

#[test]
fn a_task_that_needed_its_request_stops_the_cut_and_its_finding() {
    let advice = group(&[using(1000), using(1000), using(40_000)], true).advice;
    assert_eq!((rules(&advice), advice.next_request.len()), (vec![], 0));
}

#[test]
fn a_few_large_tasks_are_named_and_split_off() {
    let mut specs = vec![using(1000); 12];
    specs[3] = using(20_000);
    specs[4] = using(19_000);
    specs[9] = using(21_000);
    let advice = group(&specs, true);
    assert_eq!(advice.advice.options(), ["--mem=34G"]);
    let parts = advice
        .split
        .unwrap()
        .map(|part| format!("{} {}", index_ranges(&part.indices), typed(&part.next_request).join(" ")));
    assert_eq!(parts, ["1-3,6-9,11-12 --mem=1250M", "4-5,10 --mem=31G"]);
}

#[test]
fn a_killed_task_raises_the_request_and_is_named() {
    let killed = Spec { state: JobState::OutOfMemory, ..using(65_536) };
    let advice = group(&[using(1000), killed.clone(), using(1000)], true);
    assert_eq!(
        (rules(&advice.advice), advice.advice.options().join(" ")),
        (vec!["out-of-memory"], "--mem=128G".into())
    );
    assert_eq!(advice.failed.iter().map(|(id, _)| id.to_string()).collect::<Vec<_>>(), ["500_2"]);

    // Among runs of a script, a later one that completed settles it.
    let mended = Spec { memory: MemoryRequest::PerNode(Bytes::gib(128)), ..using(90_000) };
    assert_eq!(group(&[killed, mended], false).advice.next_request.len(), 0);
}

#[test]
fn an_earlier_run_that_merely_asked_for_more_raises_nothing() {
    let generous =
        Spec { time_limit: HOUR * 1.9, memory: MemoryRequest::PerNode(Bytes::gib(9)), ..Spec::new() };
    assert_eq!(group(&[generous, Spec::new()], false).advice.next_request.len(), 0);
}

#[test]
fn many_short_runs_are_evidence_and_a_few_are_not() {
    let short = Spec { work: vec![(Seconds(20.0), 3.5)], ..using(1000) };
    assert_eq!(group(&vec![short.clone(); 3], true).advice.next_request.len(), 0);
    assert_eq!(group(&vec![short; 10], true).advice.options(), ["--mem=1250M", "--time=00:10:00"]);
}
