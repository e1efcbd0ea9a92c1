//! The table, fed with made-up looks a second apart.

use super::look::{Ended, Findings, GpuHolding, JobFigures, JobMemory, Seen};
use super::table::Table;
use crate::format::encode;
use crate::model::{Bytes, Heap, Program, Seconds};

#[derive(Default)]
struct Job {
    table: Table,
    now: Seconds,
    cpu_time: Seconds,
}

/// A running program of `processes`, which each have `mib` and keep a core busy.
fn running(processes: u32, mib: u64) -> Seen {
    let each = Bytes::mib(mib);
    Seen {
        cpu_time: Seconds(processes.into()),
        processes,
        memory_sum: each.times(processes),
        highest_sum: each.times(processes),
        largest: each,
        process_peak: each,
        ..Seen::default()
    }
}

fn ended(mib: u64, was_just_now: bool, age: f64) -> Seen {
    let process = Ended { cores: 1.0, threads: 1, age: Seconds(age), was_just_now, was_worker: false };
    Seen { highest_sum: Bytes::mib(mib), ended: vec![process], ..Seen::default() }
}

impl Job {
    /// `mib` is what the job holds now, and the most since the last look.
    fn findings(&mut self, cpu_time: f64, mib: [u64; 2], programs: &[(&str, Seen)]) -> Findings {
        let since = self.now;
        self.now += Seconds(1.0);
        self.cpu_time += Seconds(cpu_time);
        let [held, highest] = mib.map(Bytes::mib);
        let memory = Some(JobMemory { held, highest, limit: None });
        Findings {
            job: JobFigures { now: self.now, cpu_time: self.cpu_time, memory, oom_kills: 0 },
            programs: programs
                .iter()
                .map(|(name, seen)| ((*name).to_owned(), Seen { since, ..seen.clone() }))
                .collect(),
            ..Findings::default()
        }
    }

    fn look(&mut self, cpu_time: f64, mib: [u64; 2], programs: &[(&str, Seen)]) -> &mut Self {
        let findings = self.findings(cpu_time, mib, programs);
        self.table.add(findings);
        self
    }

    fn program(&self, name: &str) -> Program {
        self.table.programs().named.into_iter().find(|program| program.name == name).unwrap()
    }

    fn figures(&self, name: &str) -> (f64, u64) {
        let whole = self.program(name).whole();
        (whole.cpu_time.0, whole.memory_peak.whole_mib())
    }
}

#[test]
fn a_program_gets_what_it_did_after_it_was_last_seen() {
    let mut job = Job::default();
    job.look(1.0, [100, 100], &[("a", running(1, 100))]).look(
        0.75,
        [0, 900],
        &[("a", ended(100, true, 1.0))],
    );
    assert_eq!(job.figures("a"), (1.75, 900));
    assert!(job.program("a").made_peak && job.table.programs().other_memory_peak.is_none());
}

#[test]
fn a_program_that_is_not_yet_reaped_gets_its_last_spike_too() {
    let mut job = Job::default();
    let unreaped = Seen { cpu_time: Seconds(0.5), ..ended(50, true, 1.0) };
    job.look(1.0, [50, 50], &[("a", running(1, 50))]).look(0.5, [0, 300], &[("a", unreaped)]);
    assert_eq!(job.figures("a"), (1.5, 300));
}

#[test]
fn a_program_that_ends_while_it_is_looked_at_keeps_its_peak() {
    let caught = |seen: Seen| Seen { has_unread_memory: true, cpu_time: Seconds::ZERO, ..seen };
    let gone_while_rising = ([220, 220], caught(ended(30, true, 1.0)), [0, 300]);
    let giving_memory_back = ([250, 300], caught(running(1, 30)), [0, 250]);
    for (mib, seen, mib_after) in [gone_while_rising, giving_memory_back] {
        let mut job = Job::default();
        job.look(1.0, [30, 30], &[("a", running(1, 30))]).look(0.1, mib, &[("a", seen)]);
        job.look(0.0, mib_after, &[("a", caught(ended(30, true, 2.0)))]);
        assert_eq!(job.figures("a").1, 300);
        assert_eq!(job.table.programs().other_memory_peak, None);
    }
}

#[test]
fn the_next_command_takes_nothing_from_the_last_ones_peak() {
    let mut job = Job::default();
    job.look(1.0, [100, 100], &[("a", running(1, 100))]);
    let mut findings = job.findings(1.5, [30, 900], &[("a", ended(100, true, 1.0)), ("b", running(1, 30))]);
    findings.programs.get_mut("b").unwrap().since = job.now - Seconds(0.01);
    job.table.add(findings);
    assert_eq!([job.figures("a").1, job.figures("b").1], [900, 30]);
}

#[test]
fn what_came_and_went_unseen_is_nobodys() {
    let mut job = Job::default();
    job.look(1.0, [100, 100], &[("a", running(1, 100))]).look(2.0, [100, 900], &[("a", running(1, 100))]);
    // Its end was not watched, so the second spike may have come after it.
    job.look(4.0, [0, 700], &[("a", ended(100, false, 2.0))]);
    assert_eq!(job.figures("a"), (3.25, 100));
    assert!(!job.program("a").made_peak);
    assert_eq!(job.table.programs().other_memory_peak, Some(Bytes::mib(800)));
}

#[test]
fn a_pool_has_what_the_job_holds_less_the_other_programs() {
    let mut job = Job::default();
    job.look(9.0, [700, 700], &[("pool", running(8, 400)), ("b", running(1, 100))]);
    assert_eq!([job.figures("pool"), job.figures("b")], [(8.0, 600), (1.0, 100)]);
}

#[test]
fn a_pool_that_replaces_its_workers_gets_the_time_of_those_that_were_never_seen() {
    let mut job = Job::default();
    job.look(3.5, [200, 200], &[("pool", Seen { new_workers: 2, ..running(2, 100) })]);
    assert_eq!(job.figures("pool"), (3.5, 200));
}

#[test]
fn a_kill_is_not_laid_on_a_small_program_that_ended_meanwhile() {
    for (mib, was_killed) in [(800, true), (50, false)] {
        let mut job = Job::default();
        job.look(1.0, [mib, mib], &[("a", running(1, mib))]);
        let findings = job.findings(1.0, [0, 1000], &[("a", ended(mib, false, 1.0))]);
        job.table.add(Findings { has_new_kill: true, ..findings });
        assert_eq!(job.program("a").was_killed, was_killed);
    }
}

#[test]
fn a_kill_is_laid_on_a_program_that_was_slow_to_die_but_not_on_one_that_began_after_it() {
    for (began, was_killed) in [(0.0, true), (1.8, false)] {
        let mut job = Job::default();
        job.look(1.0, [2, 2], &[("a", running(1, 2))]);
        let looks = [([100, 300], running(1, 100), true), ([0, 100], ended(100, true, 1.0), false)];
        for (mib, seen, has_new_kill) in looks {
            let mut findings = job.findings(1.0, mib, &[("b", seen)]);
            findings.programs.get_mut("b").unwrap().since = Seconds(began);
            job.table.add(Findings { has_new_kill, ..findings });
        }
        assert_eq!(job.program("b").was_killed, was_killed);
    }
}

#[test]
fn twenty_five_stages_are_all_kept() {
    let mut job = Job::default();
    for second in 0..250 {
        let name = format!("python stage_{:02}.py", second / 10);
        let mut findings = job.findings(1.0, [500, 500], &[(&name, running(1, 500))]);
        // One process runs through each stage.
        findings.programs.get_mut(&name).unwrap().since = Seconds(f64::from(second / 10 * 10));
        job.table.add(findings);
    }
    assert_eq!(job.table.programs().named.len(), 25);
}

#[test]
fn a_thousand_programs_with_the_longest_names_fit_2_kb_and_the_one_that_matters_stays() {
    let mut job = Job::default();
    for _ in 0..100 {
        job.look(1.0, [9000, 9000], &[("main", running(1, 9000))]);
    }
    for second in 0..20_000 {
        let name = format!("{:\"<48}", second / 4 % 1000);
        let heap = Heap { fixed: (second % 4000 < 8).then_some(Bytes::gib(900)), ..Heap::default() };
        let findings = job.findings(1.0, [10, 10], &[(&name, Seen { heap, ..running(1, 10) })]);
        let holding = |gpu| (name.clone(), GpuHolding { gpu, process: 1, memory: Some(Bytes::gib(80)) });
        job.table.add(Findings { gpu_samples: vec![(0..8).map(holding).collect()], ..findings });
    }
    assert!(encode(&job.table.programs()).len() <= 2000);
    assert_eq!(job.figures("main"), (100.0, 9000));
}
