use jiff::tz::TimeZone;

use super::digest::Digest;
use super::row::row_of;
use super::*;
use crate::advice::{Policy, advise};
use crate::format::row_v1;
use crate::model::fixtures::{HOUR, Spec, inventory};
use crate::model::{Bytes, Holding, JobState, Measured, MemoryRequest, Run, Seconds, UnixTime};

/// A Monday's first second, in UTC.
const MONDAY: f64 = 1_796_601_600.0;
const DAY: f64 = 86_400.0;

/// Returns the line of a run that began that many days after [`MONDAY`], with its advice as given.
fn line(user: &str, name: &str, day: f64, mut job: Run) -> String {
    job.id = JobId::plain((day * 1000.0 + 100_000.0) as u32);
    job.started_at = UnixTime(MONDAY + day * DAY);
    job.submission.user = Some(user.into());
    job.submission.account = Some("lab".into());
    job.submission.script = Some(format!("/h/{name}"));
    let (inventory, policy) = (inventory(), Policy::default());
    let advice = advise(&job, &inventory, &policy);
    row_v1::write(&RunRow { was_given: true, ..row_of(&job, &advice, &inventory, &policy) })
}

fn fleet_of(lines: &[String], period: Period) -> Fleet {
    let mut fleet = Fleet::new(By::User, period, 3, TimeZone::UTC);
    for line in lines {
        fleet.add(&row_v1::read(line).unwrap());
    }
    fleet
}

fn days(since: f64, until: f64) -> Period {
    Period { since: Some(UnixTime(MONDAY + since * DAY)), until: Some(UnixTime(MONDAY + until * DAY)) }
}

fn lasting(hours: f64, spec: Spec) -> Spec {
    Spec { work: vec![(HOUR * hours, spec.work[0].1)], time_limit: HOUR * hours * 1.5, ..spec }
}

fn with_memory(gib: u64) -> Spec {
    Spec { memory: MemoryRequest::PerNode(Bytes::gib(gib)), ..Spec::new() }
}

#[test]
fn a_gpu_that_was_not_measured_is_held_but_neither_used_nor_wasted() {
    let spec = Spec::with_gpus(2, &[0.7]);
    let unseen = spec.run_with(|usage| usage.gpus = Measured::missing("no driver"));
    let lines = [line("ana", "seen", 0.0, spec.run()), line("ana", "unseen", 1.0, unseen)];
    let fleet = fleet_of(&lines, Period::default());
    assert_eq!(fleet.total.gpus, Held { hours: 4.0, measured: 2.0, used: 0.7, freeable: 1.0 });
    assert_eq!((fleet.total.jobs, fleet.total.measured_jobs), (2, 1));
    assert_eq!(row_v1::read(&lines[1]).unwrap().gpus, Holding { held: Some(2.0), measured: None });
}

#[test]
fn many_small_idle_scripts_outrank_large_busy_jobs_and_any_number_of_cores() {
    let busy = lasting(1000.0, Spec::with_gpus(4, &[0.95; 4])).run();
    let mut lines: Vec<_> =
        (0..30).map(|user| line(&format!("busy{user}"), "train", 0.0, busy.clone())).collect();
    let idle = lasting(12.0, Spec::with_gpus(1, &[])).run();
    lines.extend((0..200).map(|script| line("idler", &format!("s{script}"), 0.0, idle.clone())));
    let serial = Spec { cpus_per_task: 32, work: vec![(HOUR * 5000.0, 1.0)], ..lasting(5000.0, Spec::new()) };
    lines.push(line("serial", "solve", 0.0, serial.run()));

    let fleet = fleet_of(&lines, Period::default());
    let ranked = fleet.lines();
    assert_eq!([ranked[0].0, ranked[1].0], ["idler", "serial"]);
    assert_eq!((ranked[0].1.tally.gpus.freeable as u32, fleet.total.gpus.freeable as u32), (2400, 2400));
    let workloads = fleet.workloads.most_wasteful(10);
    assert_eq!([&*workloads[9].user, &*workloads[10].user], ["idler", "serial"]);
    let (rule, cost) = fleet.costliest_findings()[0];
    assert_eq!((rule, cost.0[0] as u32), (RuleId::UnusedGpu, 2400));
}

#[test]
fn a_runs_hours_are_cut_to_the_period_and_shared_among_its_weeks() {
    let lines = [line("ana", "long", 5.0, lasting(240.0, Spec::with_gpus(1, &[])).run())];
    let weekly = |period| {
        let fleet = fleet_of(&lines, period);
        let weeks = fleet
            .weeks
            .all()
            .map(|week| (week.monday.to_string(), week.tally.gpus.hours.round() as u32, week.is_partial));
        (fleet.total.gpus.hours.round() as u32, weeks.collect::<Vec<_>>())
    };
    let week = |monday: &str, hours, is_partial| (monday.to_owned(), hours, is_partial);
    let whole =
        vec![week("2026-12-07", 48, false), week("2026-12-14", 168, false), week("2026-12-21", 24, false)];
    assert_eq!(weekly(Period::default()), (240, whole));
    assert_eq!(
        weekly(days(6.0, 14.0)),
        (192, vec![week("2026-12-07", 24, true), week("2026-12-14", 168, false)])
    );
    assert_eq!(weekly(days(15.0, 20.0)), (0, vec![]));
}

#[test]
fn advice_counts_as_taken_only_by_a_later_run_with_less_than_ever() {
    let killed = Spec { state: JobState::OutOfMemory, peak: Bytes::gib(8), ..with_memory(8) };
    let mut lines = vec![
        // The advice comes before the period, and the runs are read in any order.
        line("ana", "takes", 3.0, with_memory(8).run()),
        line("ana", "takes", -5.0, with_memory(64).run()),
        line("ana", "takes", 1.0, with_memory(8).run()),
        line("ben", "ignores", 1.0, with_memory(64).run()),
        line("ben", "ignores", 2.0, with_memory(60).run()),
        line("cho", "once", 1.0, with_memory(64).run()),
        line("dev", "harmed", 1.0, with_memory(64).run()),
        line("dev", "harmed", 2.0, killed.run()),
        line("eve", "overlaps", 1.0, with_memory(64).run()),
        line("eve", "overlaps", 1.01, with_memory(8).run()),
    ];
    lines.extend(
        [(1.0, 8), (2.0, 64), (3.0, 8)].map(|(day, gib)| line("fay", "varies", day, with_memory(gib).run())),
    );
    let mut fleet = fleet_of(&lines, days(0.0, 7.0));
    let taken = fleet.follow_advice().unwrap();
    let expected = Uptake { advised: 6, ran_again: 4, taken: 2, runs: 3, harmed_runs: 1, freed: 112.0 };
    assert_eq!(taken.by_resource[Resource::Memory as usize], expected);
    let takers: Vec<_> =
        taken.cuts.iter().map(|cut| &*fleet.workloads.tagged(cut.name).unwrap().user).collect();
    assert_eq!(takers, ["dev", "ana"]);
}

#[test]
fn the_worst_workloads_outlast_a_flood_of_names() {
    let worst = line("ana", "worst", 0.0, lasting(50.0, Spec::with_gpus(1, &[])).run());
    let small = line("ben", "small", 0.0, Spec::with_gpus(1, &[]).run());
    let mut fleet = fleet_of(&[worst], Period::default());
    let row = row_v1::read(&small).unwrap();
    for name in 0..60_000 {
        fleet.add(&RunRow { workload: name.to_string().into(), ..row.clone() });
    }
    assert!(fleet.workloads.is_thinned && &*fleet.workloads.most_wasteful(1)[0].name == "/h/worst");
    assert_eq!(fleet.total.gpus.freeable as u32, 60_050);
}

#[test]
fn a_digest_goes_to_who_passes_a_threshold_and_has_not_mended_it() {
    let two_gpus = lasting(30.0, Spec::with_gpus(2, &[0.9]));
    let one_gpu = lasting(30.0, Spec::with_gpus(1, &[0.9]));
    let crash = Spec { state: JobState::Failed, work: vec![(Seconds(5.0), 1.0)], ..one_gpu.clone() };
    let lines = [
        line("ana", "train", 0.0, two_gpus.run()),
        line("ana", "train", 2.0, crash.run()),
        line("ben", "mended", 0.0, two_gpus.run()),
        line("ben", "mended", 2.0, one_gpu.run()),
        line("cho", "little", 0.0, Spec::with_gpus(2, &[0.9]).run()),
    ];
    let mut digest = Digest::new(days(0.0, 7.0));
    for line in &lines {
        digest.add(&row_v1::read(line).unwrap());
    }
    let messages = digest
        .messages([24.0, 1e6, 1e6], &[("lab".to_owned(), vec!["ana".to_owned(), "dev".to_owned()])].into());
    let sections: Vec<_> =
        messages.iter().map(|message| (message.reader.as_str(), message.sections.len())).collect();
    assert_eq!(sections, [("ana", 2), ("dev", 1)]);
    assert_eq!(messages[0].sections[0].items[0].latest.next_request[0].to_string(), "--gres=gpu:a100:1");
    let named: Vec<_> = messages[1].sections[0].items.iter().map(|item| item.user.as_str()).collect();
    assert_eq!(named, ["ana", "cho"]);
}
