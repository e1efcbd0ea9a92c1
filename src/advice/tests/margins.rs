//! Margins follow the evidence, and a shortlist of a long history gives the same request as all of it.

use proptest::prelude::*;

use super::{advise_all, hold, numbered};
use crate::advice::{
    Advice, Doubt, Hold, InProgress, Member, Policy, Sketch, StandIn, Track, advise_with, shortlist,
    threshold,
};
use crate::model::fixtures::{HOUR, Spec, inventory};
use crate::model::{Bytes, Inventory, JobState, MemoryRequest, Resource, Run, ScriptFacts, Seconds};

fn using(mib: u64) -> Run {
    Spec { memory: MemoryRequest::PerNode(Bytes::gib(64)), peak: Bytes::mib(mib), ..Spec::new() }.run()
}

fn lasting(hours: f64) -> Run {
    Spec { work: vec![(HOUR * hours, 3.5)], time_limit: HOUR * 40.0, peak: Bytes::gib(6), ..Spec::new() }
        .run()
}

fn summary_on(runs: impl IntoIterator<Item = Run>, inventory: &Inventory, policy: &Policy) -> Advice {
    let mut runs = numbered(runs);
    let last = runs.pop().unwrap();
    advise_with(&runs.into_iter().map(Member::of).collect::<Vec<_>>(), &last, inventory, policy)
}

fn summary(runs: impl IntoIterator<Item = Run>) -> Advice {
    summary_on(runs, &inventory(), &Policy::default())
}

#[test]
fn many_runs_earn_less_room_and_varied_ones_more() {
    let steady = |runs| summary(vec![using(4000); runs]);
    let requests = [1, 4, 5, 40].map(|runs| steady(runs).options().concat());
    assert_eq!(requests, ["--mem=6G", "--mem=6G", "--mem=5200M", "--mem=4700M"]);
    let varied = summary((0..40).map(|run| using(if run % 10 == 0 { 4000 } else { 1000 })));
    assert_eq!(varied.options(), ["--mem=5300M"]);
    assert_eq!(summary([using(4000), using(1000)]).options(), ["--mem=8G"]);

    assert_eq!(steady(1).risk.memory, None);
    assert!(steady(40).risk.memory < varied.risk.memory && steady(40).risk.memory < steady(5).risk.memory);
    assert_eq!(varied.based_on_runs, 40);
}

#[test]
fn a_tight_request_is_left_alone_once_it_is_taken() {
    let taken =
        Spec { memory: MemoryRequest::PerNode(Bytes::mib(4700)), peak: Bytes::mib(4000), ..Spec::new() };
    let advice = summary([vec![using(4000); 40], vec![taken.run(); 400]].concat());
    assert_eq!((advice.findings, advice.next_request), (vec![], vec![]));
}

#[test]
fn a_larger_run_rules_out_a_cut_but_raises_nothing() {
    assert_eq!(
        hold(&summary([using(50_000), using(1000)]), Resource::Memory),
        Some(Hold::Doubt(Doubt::LargerRun))
    );
    assert_eq!(summary([using(50_000), Spec::new().run()]).options(), [""; 0]);
}

#[test]
fn a_site_and_a_user_get_at_least_the_room_that_they_ask_for() {
    let request =
        |policy: &Policy| summary_on(vec![using(4000); 40], &inventory(), policy).options().join(" ");
    let mut site = Policy::default();
    site.values.insert((threshold::memory::HEADROOM.rule, "headroom"), 1.5);
    assert_eq!(request(&site), "--mem=6000M");
    assert_eq!(request(&Policy { min_change: Some(0.95), ..Policy::default() }), "");
    assert_eq!(request(&Policy { asked_headroom: Some(3.0), ..site }), "--mem=12000M --time=03:00:00");
}

#[test]
fn a_time_limit_is_cut_from_varied_runs_only_when_they_are_many() {
    let varied = |runs: u32| (0..runs).map(|run| lasting(if run == 0 { 2.0 } else { 1.0 }));
    let few = summary(varied(7));
    assert_eq!((few.options(), hold(&few, Resource::Time)), (vec![], Some(Hold::Doubt(Doubt::VariedTimes))));
    assert_eq!(advise_all(varied(7)).advice.options(), [""; 0]);
    assert_eq!(summary(varied(10)).options(), ["--time=03:45:00"]);
    assert_eq!(summary([lasting(2.0), lasting(1.9)]).options(), ["--time=03:00:00"]);

    let mut soft = inventory();
    soft.site.has_soft_limits = true;
    assert_eq!(summary_on(varied(7), &soft, &Policy::default()).options(), ["--time-min=01:00:00"]);
    assert_eq!(summary_on([lasting(2.0)], &soft, &Policy::default()).options(), ["--time=03:00:00"]);
}

#[test]
fn an_unknown_input_is_sized_only_from_several_runs_and_with_more_room_while_others_go_on() {
    let foreseen = |ended: usize, running: u32| {
        let mut track = Track::default();
        for run in vec![using(4000); ended] {
            track.add(&run, StandIn::ITSELF, &inventory(), &Policy::default());
        }
        let in_progress = InProgress { runs: running, longest: Seconds(1.0) };
        let forecast = track.foresee(&using(0), in_progress, &inventory(), &Policy::default());
        forecast.memory.map(|(_, memory)| memory.whole_mib())
    };
    assert_eq!([foreseen(1, 0), foreseen(2, 0), foreseen(200, 0)], [None, Some(9000), Some(4300)]);
    assert!(foreseen(20, 40) > foreseen(20, 0));
}

fn any_run() -> impl Strategy<Value = Run> {
    use JobState::{Cancelled, Completed, Failed, OutOfMemory, Timeout};
    let state = prop_oneof![40 => Just(Completed), 1 => Just(Failed), 1 => Just(Cancelled), 1 => Just(OutOfMemory), 1 => Just(Timeout)];
    (state, 100..3000_u64, 0.1..1.0_f64, prop::sample::select(vec![4, 64, 64]), 0..12_u32).prop_map(
        |(state, mib, hours, gib, input)| {
            let memory = MemoryRequest::PerNode(Bytes::gib(gib));
            let work = vec![(HOUR * hours, 3.5)];
            let mut run =
                Spec { state, peak: Bytes::mib(mib), work, memory, time_limit: HOUR * 9.0, ..Spec::new() }
                    .run();
            run.submission.arguments = Some(input.to_string());
            Run { script: Some(ScriptFacts { body_hash: "a".into(), ..ScriptFacts::default() }), ..run }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..crate::testing::seeded() })]

    #[test]
    fn a_shortlist_gives_the_request_of_the_whole_history(runs in prop::collection::vec(any_run(), 30..120)) {
        let (runs, policy) = (numbered(runs), Policy::default());
        let last = runs.len() - 1;
        let sketches: Vec<Sketch> = runs.iter().map(|run| Sketch::of_run(run, &policy)).collect();
        let listed = shortlist(&sketches, last, &policy);
        let others = listed.iter().filter(|kept| kept.position != last);
        let others: Vec<_> = others.map(|kept| Member { stand_in: kept.stand_in, ..Member::of(runs[kept.position].clone()) }).collect();
        let (short, whole) = (advise_with(&others, &runs[last], &inventory(), &policy), summary(runs));
        prop_assert_eq!((short.options(), short.based_on_runs), (whole.options(), whole.based_on_runs));
    }
}
